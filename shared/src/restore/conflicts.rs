//! Deciding how an upload goes on after an attempt has failed.

use std::time::Duration;

use super::holder::{MAX_NAMES, NameHolder};
use super::item_failure::ItemFailure;
use super::progress::{AttemptCause, FailedAttempt, RestoreProgress, UploadError, UploadFindings};
use super::temporary::name_is_held;
use super::upload::Uploader;
use super::upload_task::UploadTask;
use crate::clock::TimeExt;
use crate::jobs::{Checkpointer, Halt};
use crate::model::{Conflict, WaitReason};
use crate::source::CheckOutState;

const MAX_SESSIONS: u32 = 3;
/// Failed attempts under one name: more than it takes to get round every known fault in turn.
const MAX_FAILED_ATTEMPTS: u32 = 12;
/// Longer than the passing 404 of a live file lasts.
const WAIT_FOR_HOLDER: Duration = Duration::from_secs(5);
/// How often a locked file is looked for, to check it out.
const ATTEMPTS_FOR_HIDDEN_FILE: u32 = 5;

impl Uploader<'_> {
    /// Settles the file if an earlier attempt has uploaded it after all, or else prepares the next
    /// attempt. Fails if there can be none.
    pub(super) async fn recover(
        &self,
        file: &UploadTask,
        failed: &FailedAttempt,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        if progress.failed_attempts >= MAX_FAILED_ATTEMPTS {
            return Err(ItemFailure::error(format!(
                "its upload keeps failing ({})",
                failed.reason
            ))
            .into());
        }
        progress.findings.is_in_doubt |= failed.is_in_doubt && !progress.is_staging();
        match failed.cause {
            AttemptCause::NameTaken if progress.is_staging() => {
                self.after_taken_temporary_name(file, progress).await?
            }
            AttemptCause::NameTaken => {
                self.after_taken_name(file, failed, progress, checkpointer).await?
            }
            AttemptCause::UploadGone => self.after_lost_upload(file, failed, progress).await?,
            AttemptCause::Unanswered => {
                let holder = progress.search.examine(self.step, file, true).await?;
                if !holder.is_ok_and(|holder| progress.accept(&holder, file)) {
                    return Err(ItemFailure::error(&failed.reason).into());
                }
            }
            AttemptCause::SessionDenied => {
                self.start_over(progress).await?;
                progress.findings.is_session_denied = true;
            }
            AttemptCause::SessionNotOpened => {
                self.start_over(progress).await?;
                progress.findings.are_sessions_failing = true;
            }
            AttemptCause::OverwriteRefused => {
                self.start_over(progress).await?;
                progress.findings.is_overwrite_refused = true;
            }
            AttemptCause::NotFound => self.after_not_found(file, failed, progress).await?,
            AttemptCause::Locked => {
                self.start_over(progress).await?;
                self.check_out(file, progress, checkpointer).await?;
            }
            AttemptCause::TemporaryNameTooLong => {
                self.start_over(progress).await?;
                progress.findings.is_temporary_name_too_long = true;
            }
        }
        progress.last_failure = None;
        progress.failed_attempts += 1;
        if !progress.is_settled() {
            // A job that has ended cleans up. Then this cannot be saved, and no new attempt is
            // begun.
            checkpointer.checkpoint(progress, 0).await?;
        }
        Ok(())
    }

    /// The temporary name has the finished upload of an earlier attempt, or is held by a session
    /// whose URL was lost.
    async fn after_taken_temporary_name(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
    ) -> Result<(), UploadError> {
        self.release_session(progress).await?;
        if !self.find_staged(file, progress).await? {
            self.start_over(progress).await?;
            progress.temporary_names += 1;
            progress.findings.are_sessions_failing |= progress.temporary_names >= MAX_SESSIONS;
        }
        Ok(())
    }

    async fn after_taken_name(
        &self,
        file: &UploadTask,
        failed: &FailedAttempt,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        let may_overwrite = file.may_overwrite(progress.search.number);
        let is_in_doubt = progress.findings.is_in_doubt;
        // In a folder that the job has made, a name can only be held by another file of the same
        // restore.
        let holder = if is_in_doubt || !file.folder.is_new || may_overwrite {
            progress.search.examine(self.step, file, is_in_doubt).await??
        } else {
            NameHolder::OtherFile
        };
        if progress.accept(&holder, file) {
            return Ok(());
        }
        if progress.leftovers.moved.is_some() && matches!(holder, NameHolder::Nobody) {
            // An invocation that has crashed has set the live file aside, so the name is free now.
            return Ok(());
        }
        if is_in_doubt
            && matches!(holder, NameHolder::Nobody)
            && !progress.findings.has_waited_for_holder
        {
            progress.findings.has_waited_for_holder = true;
            let until = self.step.now().after(WAIT_FOR_HOLDER);
            return Err(Halt::Wait { until, reason: WaitReason::Retrying }.into());
        }
        let has_freed_name = self.release_session(progress).await?;
        let is_staged = progress.staged.is_some();
        let is_to_be_overwritten = may_overwrite && matches!(holder, NameHolder::OtherFile);
        // Nothing that can be seen stands in the way, so it is an unfinished upload.
        let is_held = !is_staged && (is_to_be_overwritten || matches!(holder, NameHolder::Nobody));
        let may_be_numbered = match file.conflict {
            Conflict::Rename => true,
            Conflict::Replace => !may_overwrite || matches!(holder, NameHolder::Folder),
            Conflict::Fail => false,
        };

        if is_held && has_freed_name {
            progress.findings.are_sessions_failing |= progress.failed_attempts >= MAX_SESSIONS;
        } else if is_held && !progress.findings.is_name_held {
            progress.findings.is_name_held = true;
        } else if is_staged && is_to_be_overwritten && progress.findings.is_overwrite_refused {
            self.set_aside(file, progress, checkpointer).await?;
        } else if is_staged && is_to_be_overwritten && progress.leftovers.moved.is_none() {
            // A file has taken the name during the upload. Only an upload over it makes ours a
            // version of it.
            self.start_over(progress).await?;
        } else if may_be_numbered && progress.search.number < MAX_NAMES {
            progress.search.number += 1;
            progress.has_looked = false;
            progress.findings = UploadFindings {
                is_name_taken: false,
                is_name_held: false,
                is_in_doubt: false,
                has_waited_for_holder: false,
                ..progress.findings.clone()
            };
            progress.sessions = 0;
            progress.failed_attempts = 0;
        } else if is_held {
            return Err(name_is_held().into());
        } else {
            return Err(ItemFailure::error(format!("its name is taken ({})", failed.reason)).into());
        }
        Ok(())
    }

    /// The repeat of an upload whose reply was lost overwrites that upload, which may be refused
    /// with a 404. If no file has the name, the 404 means what it says.
    async fn after_not_found(
        &self,
        file: &UploadTask,
        failed: &FailedAttempt,
        progress: &mut RestoreProgress,
    ) -> Result<(), UploadError> {
        let holder = progress.search.examine(self.step, file, failed.is_in_doubt).await??;
        if progress.accept(&holder, file) || matches!(holder, NameHolder::OtherFile) {
            Ok(())
        } else {
            Err(ItemFailure::error(&failed.reason).into())
        }
    }

    /// A session is also gone once it has made its file, so that is looked for first.
    async fn after_lost_upload(
        &self,
        file: &UploadTask,
        failed: &FailedAttempt,
        progress: &mut RestoreProgress,
    ) -> Result<(), UploadError> {
        if let Some(id) = &progress.staged {
            let name = file.numbered_name(progress.search.number);
            let holder =
                self.step.target().child(&file.folder.drive_id, &file.folder.id, &name).await?;
            if let Some(item) = holder.filter(|item| item.id == *id) {
                progress.record_arrival(&item, file, !file.has_its_times(&item));
                return Ok(());
            }
        }
        progress.staged = None;
        let is_found = self.find_staged(file, progress).await? || {
            let holder = progress.search.examine(self.step, file, true).await??;
            progress.accept(&holder, file)
        };
        if is_found {
            progress.session = None;
            return Ok(());
        }
        self.start_over(progress).await?;
        if progress.sessions < MAX_SESSIONS {
            return Ok(());
        }
        if self.step.target().fits_one_request(file.blob.size) {
            progress.findings.are_sessions_failing = true;
        } else if progress.is_overwriting(file) {
            progress.findings.is_overwrite_refused = true;
            progress.sessions = 0;
        } else {
            return Err(ItemFailure::error(format!(
                "its upload sessions keep ending ({})",
                failed.reason
            ))
            .into());
        }
        Ok(())
    }

    /// A library that requires check-out refuses to overwrite a file without. If the lock is
    /// someone else's, this is refused too, and the next attempt reports it.
    async fn check_out(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        let live = self.live_file(file).await?;
        let mut is_hidden = live.is_none();
        if let Some(live) = live {
            let may_be_ours_already = progress.leftovers.checked_out.is_some()
                && live.check_out_state != CheckOutState::CheckedIn;
            // It is checkpointed first, so that a crash does not leave the file checked out.
            progress.leftovers.checked_out = Some(live.id.clone());
            checkpointer.save(progress, 0).await?;
            let outcome = self.step.target().check_out(&file.folder.drive_id, &live.id).await;
            is_hidden = outcome.as_ref().is_err_and(|error| error.is_not_found());
            match outcome {
                Err(error) if !error.is_local() => return Err(error.into()),
                Err(error) if !error.may_have_taken_effect() && !may_be_ours_already => {
                    progress.leftovers.checked_out = None;
                }
                _ => {}
            }
        }
        // A file that is locked exists, so a 404 for it will pass.
        progress.findings.has_tried_check_out =
            !is_hidden || progress.failed_attempts >= ATTEMPTS_FOR_HIDDEN_FILE;
        if !progress.findings.has_tried_check_out {
            self.step.clock.sleep(WAIT_FOR_HOLDER).await;
        }
        Ok(())
    }
}
