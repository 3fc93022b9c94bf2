//! What one difference between two trees says of an attack. Moves, renamed folders and new files
//! say nothing.

use crate::backup::state::FolderCounts;
use crate::error::Result;
use crate::format::{
    Content, DriveEvidence, Evidence, Form, Incidents, MailFolder, Record, Renames, Scope,
};
use crate::repository::{Difference, Paths};

/// The folders that restores and rollbacks make. What is in them is a copy, or has been set aside.
const OWN_FOLDERS: [&str; 2] = ["/Restore-20", "/Rollback-20"];

/// Adds the differences of one drive to the run's evidence.
pub struct EvidenceCollector<'a> {
    pub drive: &'a mut DriveEvidence,
    pub scrambled_paths: &'a mut Vec<String>,
    pub lost_paths: &'a mut Vec<String>,
    pub is_beyond_scope: &'a mut bool,
    pub scope: Option<&'a Scope>,
    pub folder: &'a mut FolderCounts,
    pub history: &'a Incidents,
    pub old_paths: Paths<'a>,
    pub new_paths: Paths<'a>,
}

/// A stored file that is not empty, and is the owner's own.
struct StoredFile<'r> {
    name: &'r str,
    path: String,
    content: &'r Content,
    /// If not, the content is an older one, which says nothing of the file as it is now.
    is_current: bool,
    /// In lower case, and empty if there is none.
    extension: String,
    /// Records of release 0.1 have none, and are taken to be what their name says.
    form: Option<Form>,
}

impl<'r> StoredFile<'r> {
    async fn of(record: Option<&'r Record>, paths: &mut Paths<'_>) -> Result<Option<Self>> {
        let Some(record) = record else { return Ok(None) };
        let Some(content) = record.content.as_ref().filter(|content| content.size > 0) else {
            return Ok(None);
        };
        let place = paths.of(record).await?;
        // What is in these has been thrown away already.
        if matches!(place.role.as_deref(), Some(MailFolder::JUNK | MailFolder::RECOVERABLE)) {
            return Ok(None);
        }
        let extension = match record.name.rsplit_once('.') {
            Some((_, extension)) if record.mail.is_none() => extension.to_lowercase(),
            _ => String::new(),
        };
        let form = content.form.or(Form::expected_of(&extension));
        Ok(Some(Self {
            name: &record.name,
            path: place.path,
            content,
            is_current: record.is_current(),
            extension,
            form,
        }))
    }

    fn is_in_own_folder(&self) -> bool {
        OWN_FOLDERS.iter().any(|folder| self.path.starts_with(folder))
    }

    fn is_unsound(&self) -> bool {
        self.form.is_some_and(|form| !form.is_sound())
    }

    /// Only a file of the same type makes up for a deleted one. Ciphertext under a document's name
    /// does not.
    fn file_type(&self) -> String {
        format!("{}{}", self.extension, if self.is_unsound() { "?" } else { "" })
    }
}

impl EvidenceCollector<'_> {
    /// Counts one difference. They must come folder by folder.
    pub async fn add(&mut self, difference: Difference) -> Result<()> {
        let old = difference.old.as_ref();
        let new = difference.new.as_ref();
        if let Some(record) = new.or(old).filter(|record| record.parent_id != self.folder.id) {
            self.leave_folder();
            self.folder.id.clone_from(&record.parent_id);
        }
        let old = StoredFile::of(old, &mut self.old_paths).await?;
        let new = StoredFile::of(new, &mut self.new_paths).await?;
        match (old, new) {
            (Some(old), Some(new)) => self.add_change(&old, &new),
            (Some(old), None) if !old.is_in_own_folder() && !self.was_attacked(&old) => {
                self.add_deletion(&old)
            }
            (None, Some(new)) if !new.is_in_own_folder() => self.add_creation(&new),
            _ => {}
        }
        Ok(())
    }

    /// Clearing away what an earlier attack has left is no new one.
    fn was_attacked(&self, file: &StoredFile<'_>) -> bool {
        file.is_unsound()
            && self.history.all().iter().any(|incident| incident.spans(&file.content.snapshot_id))
    }

    fn add_change(&mut self, old: &StoredFile<'_>, new: &StoredFile<'_>) {
        if let Some((before, after)) = old.form.zip(new.content.form)
            && new.is_current
            && old.content.checksum != new.content.checksum
        {
            if after < before {
                self.drive.scrambled += 1;
                Evidence::add_example(self.scrambled_paths, &new.path);
            } else if after > before {
                self.drive.scrambled -= 1;
            }
        }
        let is_strange = Form::expected_of(&new.extension).is_none() && !new.extension.is_empty();
        // Taking an extension off again is how an attack is undone.
        if is_strange && new.extension != old.extension && !old.name.starts_with(new.name) {
            let is_new_here = self.folder.last_new_extension.as_ref() != Some(&new.extension);
            self.folder.last_new_extension = Some(new.extension.clone());
            self.drive.count_renamed(
                &new.extension,
                Renames { files: 1, folders: u64::from(is_new_here) },
            );
            Evidence::add_example(self.lost_paths, &new.path);
        }
    }

    fn add_deletion(&mut self, old: &StoredFile<'_>) {
        self.drive.count_lost(&old.file_type(), 1);
        Evidence::add_example(self.lost_paths, &old.path);
        *self.is_beyond_scope |= self.scope.is_some_and(|scope| !scope.contains(&old.path));
        let Some(form) = old.form.filter(|form| *form != Form::Random) else {
            self.folder.more_random -= 1;
            return;
        };
        self.folder.deleted_readable += 1;
        self.folder.deleted_typed += i64::from(form == Form::Typed);
        self.folder.more_malformed -= i64::from(form == Form::Malformed);
        self.folder.deleted_path.get_or_insert_with(|| old.path.clone());
    }

    fn add_creation(&mut self, new: &StoredFile<'_>) {
        self.drive.count_lost(&new.file_type(), -1);
        self.folder.more_random += i64::from(new.form == Some(Form::Random));
        self.folder.more_malformed += i64::from(new.form == Some(Form::Malformed));
    }

    /// Counts as scrambled each deleted file in whose place an unreadable one has come.
    pub fn leave_folder(&mut self) {
        let folder = std::mem::take(self.folder);
        let malformed = folder.more_malformed.clamp(0, folder.deleted_typed);
        let replaced = (folder.more_random.max(0) + malformed).min(folder.deleted_readable);
        self.drive.scrambled += replaced;
        if replaced > 0
            && let Some(path) = folder.deleted_path
        {
            Evidence::add_example(self.scrambled_paths, &path);
        }
    }
}
