//! The folder that a drill restores into, and its removal.
//!
//! It holds other people's data, so it is noted in the store before it is made, and is deleted for
//! good. If its drill dies, the next one removes it.

use std::time::Duration;

use super::DrillRequest;
use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::error::{ErrorKind, Result};
use crate::format::{DrillFolderRecord, MailTree};
use crate::jobs::{JobRecord, JobStep, StepResult};
use crate::model::{Owner, Workload};
use crate::source::{SourceError, SourceResult, WantedMailFolder};

/// A drill that another machine has left running has ended by then.
const LONGEST_DRILL: Duration = Duration::from_secs(24 * 3600);
/// A folder that is out of reach for so long has been reported enough, and may well be gone.
const GIVE_UP_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// The top folder of one drill, in the test account's OneDrive and in its mailbox.
pub struct DrillFolder(DrillFolderRecord);

impl DrillFolder {
    pub fn of(step: &JobStep<'_>, request: &DrillRequest) -> Self {
        Self(DrillFolderRecord {
            job_id: step.job.id().to_owned(),
            began_at: step.job.status.created_at,
            user_id: request.user_id.clone(),
            is_in_drive: false,
            is_in_mailbox: false,
        })
    }

    pub fn user_id(&self) -> &str {
        &self.0.user_id
    }

    /// Returns a name that no folder has but this one, which is what makes it safe to delete.
    pub fn name(&self) -> String {
        let DrillFolderRecord { job_id, began_at, .. } = &self.0;
        let job = Checksum::of(format!("{job_id} {began_at}").as_bytes()).short();
        format!("svc-drill-{}-{job}", began_at.strftime("%F"))
    }

    /// Notes in the store that the samples of these owners are about to be put there.
    pub async fn announce(
        mut self,
        step: &JobStep<'_>,
        owners: impl Iterator<Item = &Owner>,
    ) -> Result<()> {
        for owner in owners {
            match owner.workload() {
                Workload::Mail => self.0.is_in_mailbox = true,
                _ => self.0.is_in_drive = true,
            }
        }
        step.bucket.update_drill_log(|log| log.announce(self.0.clone())).await
    }

    /// Deletes it for good. Returns a sentence for each place where it may still be.
    async fn remove(&self, step: &JobStep<'_>) -> StepResult<Vec<String>> {
        let mut outcomes = Vec::new();
        if self.0.is_in_drive {
            outcomes.push(("OneDrive", self.remove_from_drive(step).await));
        }
        if self.0.is_in_mailbox {
            outcomes.push(("mailbox", self.remove_from_mailbox(step).await));
        }
        let mut errors = Vec::new();
        for (place, outcome) in outcomes {
            match outcome {
                Ok(()) => {}
                // An account without a OneDrive or a mailbox has no folder there.
                Err(error) if error.is_not_found() => {}
                Err(SourceError::Fatal(error)) if error.kind() == ErrorKind::NotFound => {}
                Err(SourceError::Fatal(error)) if error.is_transient() => return Err(error.into()),
                Err(wait @ SourceError::Wait { .. }) => return Err(wait.into()),
                Err(error) => errors.push(format!(
                    "The folder {} may still be in the {place} of user {}. Delete it, if the next \
                     drill cannot. {error}",
                    self.name(),
                    self.user_id()
                )),
            }
        }
        Ok(errors)
    }

    async fn remove_from_drive(&self, step: &JobStep<'_>) -> SourceResult<()> {
        let target = step.of(Owner::User(self.0.user_id.clone())).target();
        let drive = target.primary_drive(self.user_id()).await?.id;
        match target.child(&drive, &target.root_id(&drive).await?, &self.name()).await? {
            Some(folder) => target.delete_for_good(&drive, &folder.id).await,
            None => Ok(()),
        }
    }

    async fn remove_from_mailbox(&self, step: &JobStep<'_>) -> SourceResult<()> {
        let target = step.of(Owner::Mailbox(self.0.user_id.clone())).mail_target(self.user_id());
        match target.find_child_folder(&mail_folder(None, &self.name())).await? {
            Some(id) => target.delete_folder_for_good(&id).await,
            None => Ok(()),
        }
    }
}

/// Describes an ordinary mail folder by its name.
pub fn mail_folder<'a>(parent_id: Option<&'a str>, name: &'a str) -> WantedMailFolder<'a> {
    let tree = MailTree::Messages;
    WantedMailFolder { tree, parent_id, name, role: None, id: None, is_hidden: false }
}

/// Removes this drill's folder, and those that earlier drills have left. Returns what has failed.
pub async fn remove_finished(step: &JobStep<'_>) -> StepResult<Vec<String>> {
    let mut errors = Vec::new();
    for record in step.bucket.drill_log().await?.folders {
        let is_own = record.job_id == step.job.id();
        let is_older_than = |age| record.began_at.after(age) < step.now();
        let (is_old, is_hopeless) = (is_older_than(LONGEST_DRILL), is_older_than(GIVE_UP_AFTER));
        let has_ended = match JobRecord::find(step, &record.job_id).await? {
            Some(job) => is_own || job.status.state.has_ended() || (job.runner.is_some() && is_old),
            None => is_old,
        };
        if !has_ended {
            continue;
        }
        let folder = DrillFolder(record);
        let failures = folder.remove(step).await?;
        if failures.is_empty() || is_hopeless {
            step.bucket.update_drill_log(|log| log.folders.retain(|it| *it != folder.0)).await?;
        }
        errors.extend(failures);
    }
    Ok(errors)
}

/// Removes the folder of a drill that has been stopped. It stays noted, since a restore that has
/// not stopped yet may make it again.
pub async fn try_to_remove_own(step: &JobStep<'_>) {
    let folders = step.bucket.drill_log().await.unwrap_or_default().folders;
    for record in folders.into_iter().filter(|it| it.job_id == step.job.id()) {
        if !DrillFolder(record).remove(step).await.is_ok_and(|errors| errors.is_empty()) {
            tracing::warn!("A stopped drill's folder is left for the next drill to remove.");
        }
    }
}
