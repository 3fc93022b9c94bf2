//! Restoring one file. Nothing is created until its content has proved whole, and no repeat makes a
//! second copy.
//!
//! An attempt sends the content (`content`), perhaps to a temporary name (`temporary`). If it
//! fails, `conflicts` decides how the next one is made. The file then gets its times, and is
//! checked in.

use async_trait::async_trait;
use jiff::Timestamp;

use super::check_in::{CheckIns, WriteKind};
use super::item_failure::{ItemFailure, failure_of, outcome_of, tolerating};
use super::permissions::staging::StagingFolders;
use super::progress::{AttemptCause, FailedAttempt, RestoreProgress, UploadError};
use super::stats::{Count, Receipt, RestoreStats, UploadedItem};
use super::upload_task::UploadTask;
use crate::error::Error;
use crate::jobs::{Checkpointer, Halt, JobRecord, Step, StepResult, Worker, unfinished_files};
use crate::model::DriveAction;
use crate::source::{CheckOutState, Placement, SourceItem};

/// Uploads the files of a batch.
pub struct Uploader<'a> {
    pub(super) step: &'a Step<'a>,
    pub(super) began_at: Timestamp,
    check_ins: CheckIns<'a>,
    staging: StagingFolders<'a>,
}

#[async_trait]
impl Worker for Uploader<'_> {
    type File = UploadTask;
    type Progress = RestoreProgress;
    type Outcome = RestoreStats;

    async fn work(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> StepResult<RestoreStats> {
        progress.leftovers.folder = Some(file.folder.clone());
        // A job that is resumed goes over all its files again, and then decides anew.
        if !progress.is_settled()
            && !file.is_still_safe(self.step, progress.session.is_some()).await?
        {
            let reason = "its sharing may have changed while the job was interrupted";
            return self.give_up(file, progress.clone(), reason).await;
        }
        match self.place(file, progress, checkpointer).await {
            Ok(()) => {}
            Err(UploadError::Item(failure)) => progress.failure = Some(failure),
            Err(UploadError::Failed(error) | UploadError::NoSession(error)) => {
                match failure_of(error) {
                    Ok(failure) => progress.failure = Some(failure),
                    Err(halt) => return self.clean_up(progress).await.and(Err(halt)),
                }
            }
            Err(UploadError::Halted(Halt::Failed(damage))) if damage.is_unreadable_content() => {
                progress.failure = Some(ItemFailure::error(damage));
            }
            Err(UploadError::Halted(Halt::Failed(error))) if !error.is_transient() => {
                return self.clean_up(progress).await.and(Err(error.into()));
            }
            Err(UploadError::Halted(halt)) => return Err(halt),
        }
        self.clean_up(progress).await?;
        self.restore_times(file, progress).await?;
        self.check_in(file, progress, checkpointer.may_have_a_duplicate()).await?;
        let mut stats = self.stats(file, progress);
        if progress.failure.is_none() {
            let new_id = match &progress.item {
                Some(item) if progress.search.holder(file) != Some(&item.id) => Some(&*item.id),
                // An upload whose reply was lost has been found under the name.
                Some(item) if !file.is_itself(&item.id) && !progress.is_overwriting(file) => {
                    Some(&*item.id)
                }
                _ => None,
            };
            stats.add(file.report_sharing(self.step, &progress.search, new_id).await?);
        }
        Ok(stats)
    }

    async fn give_up(
        &self,
        file: &UploadTask,
        mut progress: RestoreProgress,
        reason: &str,
    ) -> StepResult<RestoreStats> {
        self.clean_up(&mut progress).await?;
        self.check_in(file, &mut progress, true).await?;
        progress.failure = progress.failure.or(Some(ItemFailure::error(reason)));
        Ok(self.stats(file, &progress))
    }
}

impl<'a> Uploader<'a> {
    pub fn new(step: &'a Step<'a>) -> Self {
        Self {
            step,
            began_at: step.now(),
            check_ins: CheckIns::new(step),
            staging: StagingFolders::new(step),
        }
    }

    /// Cleans up after the files of a job that has ended early, as far as Graph allows that now.
    /// Such a job has no report, so its error says what is left. An error names no file.
    pub async fn release_all(&self) -> Result<(), Error> {
        let mut left = 0;
        for mut progress in unfinished_files::<Self>(self.step).await? {
            let is_clean = self.clean_up(&mut progress).await.is_ok();
            let is_checked_in = self.check_in_unfinished(&progress).await.unwrap_or(false);
            if !is_clean
                || !is_checked_in
                || progress.leftovers.moved.is_some()
                || !progress.warnings.is_empty()
            {
                left += 1;
            }
        }
        if left == 0 {
            return Ok(());
        }
        let note = format!(
            "Of the files that were under way, {left} may be left checked out, or with \"(svc \
             upload\" or \"(replaced\" in the name. Run the command again to finish them."
        );
        let add_note = |job: &mut JobRecord| {
            if let Some(error) =
                job.status.error.as_mut().filter(|error| !error.to_string().contains(&note))
            {
                *error = Error::new(error.kind(), format!("{error} {note}"));
            }
        };
        JobRecord::update(self.step.context, self.step.job.id(), add_note).await.map(drop)
    }

    /// Returns `false` if the file may still be checked out.
    async fn check_in_unfinished(&self, progress: &RestoreProgress) -> StepResult<bool> {
        let (Some(folder), Some(pending)) = (&progress.leftovers.folder, &progress.check_in) else {
            return Ok(true);
        };
        let is_needed = match pending.state {
            CheckOutState::CheckedOut => true,
            CheckOutState::CheckedIn => false,
            CheckOutState::Unknown => progress.item.is_some(),
        };
        Ok(!is_needed
            || tolerating(self.step.target().check_in(&folder.drive_id, &pending.id).await)?
                .is_some())
    }

    /// Uploads under the first name that is free, as far as the conflict mode allows.
    async fn place(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        while !progress.is_settled() {
            if let Some(failed) = progress.last_failure.clone() {
                self.recover(file, &failed, progress, checkpointer).await?;
            } else if file.may_be_there() && !progress.has_looked && progress.staged.is_none() {
                let holder = progress
                    .search
                    .find(self.step, file, checkpointer.may_have_a_duplicate())
                    .await??;
                progress.accept(&holder, file);
                progress.has_looked = true;
            } else {
                progress.last_failure = match self.attempt(file, progress, checkpointer).await {
                    Ok(()) => None,
                    Err(UploadError::Failed(error)) => Some(
                        FailedAttempt::of(
                            &error,
                            file,
                            progress,
                            checkpointer.may_have_a_duplicate(),
                        )
                        .ok_or(error)?,
                    ),
                    Err(UploadError::NoSession(error)) => {
                        let cause = if error.is_denial() {
                            AttemptCause::SessionDenied
                        } else {
                            AttemptCause::SessionNotOpened
                        };
                        Some(FailedAttempt { cause, reason: error.to_string(), is_in_doubt: false })
                    }
                    Err(error) => return Err(error),
                };
            }
        }
        Ok(())
    }

    /// Makes one attempt at giving the content the name that the search has come to.
    async fn attempt(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> Result<(), UploadError> {
        let name = file.numbered_name(progress.search.number);
        if progress.staged.is_none() {
            let method = self.method_for(file, progress)?;
            self.check_ins.before_upload(&file.folder.drive_id, write_kind(file, progress)).await?;
            if progress.session.is_none() {
                self.choose_temporary_name(
                    file,
                    method,
                    progress,
                    checkpointer.may_have_a_duplicate(),
                )?;
            }
            let is_overwriting = progress.is_overwriting(file);
            let holder = progress.search.holder(file).map(str::to_owned);
            if is_overwriting && let Some(holder) = &holder {
                let checked = file.check_overwrite(self.step, &self.staging, holder).await;
                outcome_of(checked)??;
            }
            let temporary = progress.leftovers.temporary.clone();
            if temporary.as_ref().is_some_and(|it| !it.is_trial) && file.protection.must_close() {
                let staging = outcome_of(file.staging_folder(self.step, &self.staging).await)??;
                progress.leftovers.staging = Some(staging);
            }
            let staging = progress.leftovers.staging.clone();
            let placement = match &temporary {
                Some(temporary) => {
                    staging.as_ref().unwrap_or(&file.folder).placement(&temporary.name, false)
                }
                // An upload to the name would make a new, open file if that one were gone.
                None if file.protection.must_close() => {
                    if !is_overwriting || holder.is_none() {
                        return Err(ItemFailure::error("it cannot be closed").into());
                    }
                    Placement { item: holder.as_deref(), ..file.folder.placement(&name, true) }
                }
                None if self.step.target().is_unsafe_in_path(&name) => {
                    file.folder.placement(&name, is_overwriting)
                }
                None => file.folder.placement(&name, file.may_overwrite(progress.search.number)),
            };
            if temporary.as_ref().is_some_and(|temporary| temporary.is_trial) {
                return self.try_session(file, &placement, progress, checkpointer).await;
            }
            let item = self.send_content(file, method, &placement, progress, checkpointer).await?;
            if temporary.is_none() {
                record_upload(&item, file, progress, progress.lacks_times);
                return Ok(());
            }
            progress.staged = Some(item.id);
        }
        if let Some(id) = &progress.staged {
            let times = progress.lacks_times.then_some(file.blob.times);
            let target = self.step.target();
            let placement = file.folder.placement(&name, false);
            let item = if progress.leftovers.staging.is_some() {
                match Box::pin(file.close(self.step, &self.staging, id)).await {
                    Err(error) if error.is_not_found() => return Err(error.into()),
                    closed => outcome_of(closed)??,
                }
                target.move_upload(id, &placement, times).await?
            } else {
                target.rename(id, &placement, times).await?
            };
            progress.staged = None;
            progress.leftovers.temporary = None;
            record_upload(&item, file, progress, false);
        }
        Ok(())
    }

    async fn restore_times(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
    ) -> StepResult<()> {
        let Some(upload) = &progress.item else { return Ok(()) };
        if !progress.lacks_times {
            return Ok(());
        }
        match self.step.target().set_times(&file.folder.drive_id, &upload.id, file.blob.times).await
        {
            Ok(item) => {
                progress.item = Some(UploadedItem::of(&item));
                if let Some(pending) = &mut progress.check_in {
                    pending.state = item.check_out_state;
                }
            }
            Err(error) if error.is_local() => {
                progress.warnings.push(format!(
                    "{} has the time of its restore, and not its own ({error}).",
                    file.path
                ));
            }
            Err(error) => return Err(error.into()),
        }
        progress.lacks_times = false;
        Ok(())
    }

    async fn check_in(
        &self,
        file: &UploadTask,
        progress: &mut RestoreProgress,
        may_have_a_duplicate: bool,
    ) -> StepResult<()> {
        let drive = &file.folder.drive_id;
        let kind = write_kind(file, progress);
        let Some(pending) = &mut progress.check_in else { return Ok(()) };
        pending.is_fresh &= !may_have_a_duplicate;
        let outcome = if progress.is_unchanged {
            self.check_ins
                .finish_earlier_upload(drive, WriteKind::of(&pending.id, &file.file_id), pending)
                .await?
        } else {
            self.check_ins.finish_upload(drive, kind, pending).await?
        };
        match outcome {
            Ok(warning) => {
                progress.warnings.extend(warning.map(|warning| format!("{} {warning}.", file.path)))
            }
            Err(failure) => progress.failure = progress.failure.take().or(Some(failure)),
        }
        progress.check_in = None;
        Ok(())
    }

    fn stats(&self, file: &UploadTask, progress: &RestoreProgress) -> RestoreStats {
        let number = progress.search.number;
        let mut stats = match &progress.failure {
            Some(failure) => file.missed(failure.clone()),
            None if progress.is_unchanged => file.unchanged(number),
            None => file.arrived(
                self.step,
                number,
                file.may_overwrite(number) && file.is_taken == Some(true),
            ),
        };
        stats.receipt =
            progress.item.clone().map(|upload| Receipt { file_key: file.key(), upload });
        stats.warnings.extend(progress.warnings.iter().cloned());
        if let Some(moved) = &progress.leftovers.moved {
            stats.count(Count::SetAside, u64::from(file.aside.is_some()));
            stats.list(
                DriveAction::SetAside,
                moved.path.clone(),
                Some(file.folder.path_of(&moved.name)),
            );
            let what = if progress.item.is_some() {
                "could not be overwritten"
            } else {
                "could not be moved back"
            };
            stats.warnings.push(format!(
                "The file that was at {} {what}. It is now {}, with its versions, links and \
                 sharing.",
                file.folder.path_of(&moved.name),
                moved.path
            ));
        }
        stats
    }
}

/// Takes note of an item that this very attempt has made.
fn record_upload(
    item: &SourceItem,
    file: &UploadTask,
    progress: &mut RestoreProgress,
    lacks_times: bool,
) {
    progress.record_arrival(item, file, lacks_times);
    if let Some(pending) = &mut progress.check_in {
        pending.is_fresh = true;
    }
}

fn write_kind(file: &UploadTask, progress: &RestoreProgress) -> WriteKind {
    if progress.is_overwriting(file) { WriteKind::Overwrite } else { WriteKind::NewFile }
}
