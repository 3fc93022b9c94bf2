//! What of a mailbox goes into an archive. All of a folder's items come before its subfolders, so
//! that an mbox file is written in one go.

use std::slice;

use crate::browse::mail::{MailFilter, date_of, tree_of};
use crate::error::{Error, Result};
use crate::format::{MailDetails, MailFolder, MailTree, Manifest, Record};
use crate::model::{MailFormat, SaveOptions, SaveResult, extend_listed};
use crate::repository::{DriveSelection, Repository, SnapshotWalker, Visit, WalkEntry};
use crate::save::contents::{ArchiveEntry, Contents};
use crate::save::names::EntryNames;

/// Many programs on Windows cannot open a path of more than 260 characters.
const MAX_SUBJECT_CHARS: usize = 60;

/// The folders and items that a search picks.
pub struct MailContents<'a> {
    repository: &'a Repository,
    snapshot_id: &'a str,
    filter: MailFilter,
    format: MailFormat,
    /// The folder that is being listed, with the name of its mbox file if it has one.
    current: Option<(Folder<'a>, Option<String>)>,
    /// The folders still to be listed, the next one last.
    pending: Vec<Folder<'a>>,
    has_picked: bool,
    /// The ids of the search that no item has had yet.
    missing_ids: Vec<&'a str>,
}

struct Folder<'a> {
    selection: &'a DriveSelection,
    /// Ends with this folder.
    walker: SnapshotWalker<()>,
    name: String,
    /// Within its tree.
    path: String,
    /// That of the archive's folder which holds it.
    depth: usize,
}

impl<'a> MailContents<'a> {
    /// Starts a walk over a snapshot's trees.
    pub async fn new(
        repository: &'a Repository,
        manifest: &'a Manifest,
        selections: &'a [DriveSelection],
        options: &'a SaveOptions,
    ) -> Result<Self> {
        let filter = MailFilter::new(&options.search).with_roles(repository, manifest).await?;
        let mut pending = Vec::new();
        for selection in selections.iter().rev() {
            if filter.may_hold(tree_of(&selection.tree), "", None) {
                let (mut walker, name) =
                    (SnapshotWalker::default(), selection.tree.drive.name.clone());
                walker.begin(selection, ());
                pending.push(Folder { selection, walker, name, path: String::new(), depth: 0 });
            }
        }
        Ok(Self {
            repository,
            snapshot_id: &manifest.snapshot_id,
            filter,
            format: options.format,
            current: None,
            pending,
            has_picked: false,
            missing_ids: options.search.ids.iter().map(|id| id.trim()).collect(),
        })
    }

    /// Makes a folder the current one, and returns its entry if it is wanted even when empty.
    fn open(&mut self, folder: Folder<'a>, names: &mut EntryNames) -> Option<ArchiveEntry> {
        let Folder { selection, name, path, depth, .. } = &folder;
        let tree = tree_of(&selection.tree);
        let has_mbox = self.format == MailFormat::Mbox && tree == MailTree::Messages;
        let mbox = has_mbox.then(|| names.file(*depth, &format!("{name}.mbox")));
        let directory = names.folder(*depth, name);
        // The top of the tree seldom holds messages, and only gets an mbox file if it does.
        let entry = match mbox.clone().filter(|_| *depth > 0) {
            Some(mbox) => ArchiveEntry {
                is_mbox: true,
                ..ArchiveEntry::new(selection.path(path), mbox, None)
            },
            None => ArchiveEntry::new(selection.path(path), directory, None),
        };
        let is_wanted = self.filter.picks_folder(tree, path, None);
        self.current = Some((folder, mbox.map(|(name, _)| name)));
        is_wanted.then_some(entry)
    }

    /// Moves past a subfolder, and keeps it for later if the search may pick anything in it.
    async fn put_off(
        &mut self,
        parent: &mut Folder<'a>,
        visit: Visit,
        result: &mut SaveResult,
    ) -> Result<()> {
        let (selection, drive) = (parent.selection, &parent.selection.tree);
        let has_record = !visit.is_salvaged && !visit.id.is_empty();
        let record = if parent.depth == 0 && has_record {
            self.repository.tree(drive.root_page).get_near(&visit.id, &drive.root_id).await?
        } else {
            None
        };
        let role = record.as_ref().and_then(Record::role);
        if self.filter.may_hold(tree_of(drive), &visit.path, role) {
            let (name, path) = (visit.name.clone(), visit.path.clone());
            let walker = parent.walker.split_off(visit, ());
            self.pending.push(Folder { selection, walker, name, path, depth: parent.depth + 1 });
            return Ok(());
        }
        parent.walker.pass(&visit);
        if role == Some(MailFolder::RECOVERABLE) && !self.filter.is_about_folders() {
            let warning = "The snapshot has Recoverable Items, which are only saved on request.";
            extend_listed(&mut result.warnings, [warning.to_owned()]);
        }
        Ok(())
    }

    /// A mistyped search must not give an archive that looks whole. Damage may hide what it names.
    fn check_picks(&self, result: &SaveResult) -> Result<()> {
        let snapshot = self.snapshot_id;
        let lead = match self.missing_ids.first() {
            _ if !result.is_complete() => return Ok(()),
            Some(id) => format!("Nothing with the id {id} in snapshot {snapshot} matches"),
            None if !self.has_picked => format!("Nothing in snapshot {snapshot} matches"),
            None => return Ok(()),
        };
        Err(Error::not_found(format!(
            "{lead} the search. No archive was written. `svc mail find` searches every snapshot."
        )))
    }
}

impl Contents for MailContents<'_> {
    async fn next(
        &mut self,
        limit: usize,
        names: &mut EntryNames,
        result: &mut SaveResult,
    ) -> Result<Vec<ArchiveEntry>> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let Some((mut folder, mbox)) = self.current.take() else {
                let Some(folder) = self.pending.pop() else { break };
                match folder.selection.never_read() {
                    Some(tree) => result.add_skipped(tree),
                    None => entries.extend(self.open(folder, names)),
                }
                continue;
            };
            let (selection, unreadable) = (folder.selection, |it| result.add_unreadable(it));
            let next = folder.walker.next_readable(
                self.repository,
                slice::from_ref(selection),
                unreadable,
            );
            let WalkEntry::Item(_, mut visit, ()) = next.await? else { continue };
            let Some(record) = visit.file.take() else {
                self.put_off(&mut folder, *visit, result).await?;
                self.current = Some((folder, mbox));
                continue;
            };
            folder.walker.pass(&visit);
            if self.filter.picks(tree_of(&selection.tree), &folder.path, &record) {
                self.missing_ids.retain(|id| *id != record.id);
                let own_name = || names.file(folder.depth + 1, &file_name(&record)).0;
                entries.push(ArchiveEntry {
                    path: selection.path(&visit.path),
                    name: mbox.clone().unwrap_or_else(own_name),
                    is_renamed: false,
                    file: Some(record),
                    is_mbox: mbox.is_some(),
                });
            }
            self.current = Some((folder, mbox));
        }
        self.has_picked |= !entries.is_empty();
        if entries.is_empty() {
            self.check_picks(result)?;
        }
        Ok(entries)
    }
}

/// Subjects repeat, so the date comes first. It is in UTC, and makes the files sort by age.
fn file_name(record: &Record) -> String {
    let extension = match record.mail {
        Some(MailDetails::Event(_)) => "ics",
        Some(MailDetails::Contact(_)) => "vcf",
        _ => "eml",
    };
    let date = date_of(record).map(|date| date.strftime("%Y-%m-%d %H%M%S ").to_string());
    let subject: String = record.name.trim().chars().take(MAX_SUBJECT_CHARS).collect();
    format!("{}{}.{extension}", date.unwrap_or_default(), subject.trim_end())
}
