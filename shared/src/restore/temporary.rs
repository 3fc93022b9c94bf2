//! Temporary names, and cleaning up after an upload.
//!
//! An upload session blocks its name for a day if its URL is lost, so a new file's session gets a
//! name that nobody needs. The same way leads round a name that is blocked already, and one that
//! Graph might decode twice.
//!
//! A live file never gets a temporary name, since a blocked name might not let it back.

use super::content::UploadMethod;
use super::item_failure::{ItemFailure, outcome_of, tolerating};
use super::live_folder::LiveFolder;
use super::names::{is_temporary, replaced_name, temporary_file_name};
use super::progress::{MovedFile, RestoreProgress, TemporaryName, UploadError};
use super::recognition::{has_same_content, is_written_since, may_be_upload_of};
use super::sharing::keep_list;
use super::upload::Uploader;
use super::upload_task::UploadTask;
use crate::jobs::{Checkpointer, StepResult};
use crate::source::{CheckOutState, SourceItem, SourceResult};

/// Returns the failure of a file whose name is blocked by an unfinished upload.
pub fn name_is_held() -> ItemFailure {
    ItemFailure::error(
        "an unfinished upload holds its name, for up to a day; run the command again then",
    )
}

impl Uploader<'_> {
    /// Chooses a temporary name, if the attempt needs one.
    pub(super) fn choose_temporary_name(
        &self,
        file: &UploadTask,
        method: UploadMethod,
        progress: &mut RestoreProgress,
        may_be_a_repeat: bool,
    ) -> Result<(), ItemFailure> {
        let findings = &progress.findings;
        let is_overwriting = progress.is_overwriting(file);
        if findings.is_overwrite_refused && findings.is_temporary_name_too_long {
            return Err(ItemFailure::error(
                "it cannot be overwritten, and its path is too long to set it aside",
            ));
        }
        if findings.is_overwrite_refused && findings.is_name_held {
            // Once the live file was set aside, neither it nor its replacement might get the name.
            return Err(name_is_held());
        }
        let is_needed = if is_overwriting {
            // A session that does not admit the app cannot be cancelled either, and would block the
            // file's name.
            method == UploadMethod::Session && !self.step.target().do_sessions_work()
        } else {
            method == UploadMethod::Session
                || file.protection.must_close()
                || findings.is_name_held
                || findings.is_overwrite_refused
                || self.step.target().is_unsafe_in_path(&file.name)
        };
        let temporary = TemporaryName {
            name: temporary_name(file, progress.temporary_names, is_overwriting),
            is_trial: is_overwriting,
        };
        if is_needed && !findings.is_temporary_name_too_long {
            progress.leftovers.temporary = Some(temporary);
        } else {
            // A session that is no longer needed may have been opened before a wait or a crash.
            if let Some(trial) = progress.leftovers.temporary.take_if(|earlier| earlier.is_trial) {
                progress.leftovers.abandoned.push(trial.name);
            } else if may_be_a_repeat && file.blob.size > self.step.limits.small_upload {
                progress.leftovers.abandoned.push(temporary.name);
            }
        }
        Ok(())
    }

    /// Looks for a finished upload under the temporary name. Returns whether there is one, which is
    /// then staged.
    pub(super) async fn find_staged(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
    ) -> SourceResult<bool> {
        let Some(temporary) = &progress.leftovers.temporary else { return Ok(false) };
        let folder = progress.leftovers.staging.as_ref().unwrap_or(&file.folder);
        let item = self.step.target().child(&folder.drive_id, &folder.id, &temporary.name).await?;
        let began_at = file.first_run_at.unwrap_or(self.step.job.status.created_at);
        // Nothing else is uploaded to this name, so a file that SharePoint has rewritten needs no
        // further proof.
        let is_rewritten = |item: &SourceItem| {
            item.size != Some(0)
                && may_be_upload_of(item, &file.name, file.blob.size)
                && is_written_since(item, began_at)
        };
        let Some(item) = item.filter(|item| has_same_content(item, file) || is_rewritten(item))
        else {
            return Ok(false);
        };
        progress.lacks_times = !file.has_its_times(&item);
        progress.staged = Some(item.id);
        Ok(true)
    }

    /// Moves the file that cannot be overwritten off its name: into the folder of a rollback, or
    /// else beside it.
    pub(super) async fn set_aside(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        let Some(live) = self.live_file(file).await? else { return Ok(()) };
        let name = replaced_name(&file.name, &live.id);
        let mut folder = file.folder.clone();
        if let Some(aside) = &file.aside {
            if aside.keeps_list {
                outcome_of(keep_list(self.step, &folder.drive_id, &live.id).await)??;
            }
            folder = aside.root.clone();
            for name in aside.path.split('/') {
                // Where the path cannot be made in full, the part that can be will do.
                match tolerating(
                    self.step.target().ensure_folder(&folder.drive_id, &folder.id, name).await,
                )?
                .flatten()
                {
                    Some((id, _)) => folder = folder.child(&id, name),
                    None => break,
                }
            }
        }
        let path = folder.path_of(&name);
        progress.leftovers.moved =
            Some(MovedFile { id: live.id.clone(), name: file.name.clone(), path });
        // The move is checkpointed first, so that it can be undone, and so that a superseded
        // invocation does not make it.
        checkpointer.save(progress, 0).await?;
        Ok(self.step.target().move_item(&live.id, &folder.placement(&name, false), None).await?)
    }

    /// Returns the live file that has the file's own name.
    pub(super) async fn live_file(&self, file: &UploadTask) -> SourceResult<Option<SourceItem>> {
        let item =
            self.step.target().child(&file.folder.drive_id, &file.folder.id, &file.name).await?;
        Ok(item.filter(SourceItem::is_file))
    }

    /// Leaves the drive with the restored file, if it has arrived, and otherwise as it was.
    pub(super) async fn clean_up(&self, progress: &mut RestoreProgress) -> StepResult<()> {
        self.start_over(progress).await?;
        let (Some(folder), Some(id)) =
            (&progress.leftovers.folder, &progress.leftovers.checked_out)
        else {
            return Ok(());
        };
        match &mut progress.check_in {
            Some(pending) if pending.id == *id => pending.state = CheckOutState::CheckedOut,
            _ if tolerating(self.step.target().check_in(&folder.drive_id, id).await)?.is_some() => {
            }
            _ => progress
                .warnings
                .push(format!("A file in {} may have been left checked out.", folder.path_of(""))),
        }
        progress.leftovers.checked_out = None;
        Ok(())
    }

    /// Ends the session, removes what is under a temporary name, and gives a live file its name
    /// back.
    pub(super) async fn start_over(&self, progress: &mut RestoreProgress) -> StepResult<()> {
        self.release_session(progress).await?;
        let Some(folder) = progress.leftovers.folder.clone() else { return Ok(()) };
        if let Some(temporary) = &progress.leftovers.temporary
            && let Some(folder) = progress.leftovers.temporary_folder()
            && tolerating(self.delete_temporary_file(folder, &temporary.name).await)?.is_none()
        {
            progress
                .warnings
                .push(format!("{} may have been left behind.", folder.path_of(&temporary.name)));
        }
        progress.leftovers.temporary = None;
        progress.staged = None;

        let Some(moved) = &progress.leftovers.moved else { return Ok(()) };
        let is_back = match &progress.item {
            Some(item) => item.id == moved.id,
            None => tolerating(self.move_back(&folder, moved).await)?.is_some(),
        };
        if is_back {
            progress.leftovers.moved = None;
        }
        Ok(())
    }

    async fn move_back(&self, folder: &LiveFolder, moved: &MovedFile) -> SourceResult<()> {
        let target = self.step.target();
        // It may never have left, and then it may be locked.
        if target
            .child(&folder.drive_id, &folder.id, &moved.name)
            .await?
            .is_some_and(|item| item.id == moved.id)
        {
            return Ok(());
        }
        target.move_item(&moved.id, &folder.placement(&moved.name, false), None).await
    }

    /// Goes by the name, since a duplicate invocation may have given the item its real one.
    async fn delete_temporary_file(&self, folder: &LiveFolder, name: &str) -> SourceResult<()> {
        match self.step.target().child(&folder.drive_id, &folder.id, name).await? {
            Some(item) if item.is_file() => {
                self.step.target().delete_unless_changed(&folder.drive_id, &item).await
            }
            _ => Ok(()),
        }
    }

    /// Cancels the open session, and ends the abandoned ones by deleting the `~tmp` files that
    /// stand for them. Returns whether there was such a file.
    pub(super) async fn release_session(&self, progress: &mut RestoreProgress) -> StepResult<bool> {
        let leftovers = &mut progress.leftovers;
        if let Some(session) = &progress.session {
            if tolerating(self.step.target().cancel_session(session).await)?.is_none() {
                leftovers.abandoned.extend(leftovers.session_name.take());
                progress.findings.is_name_held |= leftovers.temporary.is_none();
            }
            progress.session = None;
            progress.position = Default::default();
        }
        if leftovers.abandoned.is_empty() {
            return Ok(false);
        }
        let mut has_deleted = false;
        for folder in leftovers.folder.iter().chain(&leftovers.staging) {
            let deleted = self.delete_placeholders(folder, &leftovers.abandoned).await;
            has_deleted |= tolerating(deleted)? == Some(true);
        }
        leftovers.abandoned.clear();
        if has_deleted && leftovers.temporary.is_none() {
            progress.findings.is_name_held = false;
        }
        Ok(has_deleted)
    }

    async fn delete_placeholders(
        &self,
        folder: &LiveFolder,
        names: &[String],
    ) -> SourceResult<bool> {
        let mut has_deleted = false;
        for (name, item) in
            self.step.target().upload_placeholders(&folder.drive_id, &folder.id).await?
        {
            // Under any other name, an older one may be someone else's.
            let is_new =
                item.size == Some(0) && is_written_since(&item, self.step.job.status.created_at);
            if names.contains(&name) && (is_temporary(&name) || is_new) {
                self.step.target().delete_unless_changed(&folder.drive_id, &item).await?;
                has_deleted = true;
            }
        }
        Ok(has_deleted)
    }
}

/// Returns a name that is the same for every job that restores this content to this place, so that
/// each finds what an earlier one has left.
fn temporary_name(file: &UploadTask, number: u32, is_trial: bool) -> String {
    let UploadTask { folder, name, file_id, blob, .. } = file;
    let identity = format!("{}/{name}/{file_id}/{}/{number}", folder.id, blob.checksum);
    // A trial is made in the file's own folder, where others may see its name.
    let is_secret = is_trial && file.protection.must_close();
    temporary_file_name(if is_secret { "" } else { name }, &identity)
}
