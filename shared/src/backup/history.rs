//! Filling in history after a first snapshot.
//!
//! Listing versions takes two thirds of a backup's Graph units, so a drive's first backup stores
//! only current content, and marks each file as lacking its history. *History jobs* then store the
//! older versions. Each is a backup that reads no changes and makes no snapshot. It holds the
//! owner lock for a few minutes, commits what it has, and starts the next.

use std::time::Duration;

use super::state::{BackupPhase, BackupState};
use crate::error::Result;
use crate::jobs::{ChildJob, JobRecord, Step, child_id, start_child};
use crate::model::{Action, BackupOptions, VersionPolicy};

/// The Graph budget can be spent for hours, which a history job does not wait out under the lock.
pub const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Whether a backup with these options goes on to history that is lacking.
pub fn is_followed_by_history(options: &BackupOptions) -> bool {
    !options.defer_history && options.versions != VersionPolicy::None
}

/// Returns the options of the history jobs that follow a backup.
pub fn history_options(backup: &BackupOptions) -> BackupOptions {
    let (force_full, include_subsites) = (false, false);
    BackupOptions { history_only: true, force_full, include_subsites, ..backup.clone() }
}

/// Starts the next history job after a run that has committed, if one is due. It is a child of the
/// backup that has begun the series. Safe to repeat.
pub async fn start_next(step: &Step<'_>, run: &BackupState) -> Result<()> {
    let BackupPhase::Committing(commit) = &run.phase else { return Ok(()) };
    // Whoever has resumed an interrupted run has a backup of their own to follow it with.
    if !is_followed_by_history(&run.options) || run.runner != step.job.runner {
        return Ok(());
    }
    let (parent_id, number) = if run.options.history_only {
        let Some((parent_id, number)) = step.job.id().rsplit_once('.') else { return Ok(()) };
        let Ok(number) = number.parse::<u32>() else { return Ok(()) };
        (parent_id, number.saturating_add(1))
    } else {
        (step.job.id(), run.subsite_jobs + 1)
    };
    let is_due = if run.options.history_only {
        run.summary.has_more_history_to_try()
    } else {
        run.summary.history_pending > 0
    };
    if !is_due {
        return Ok(());
    }
    let Some(parent) = JobRecord::find(step, parent_id).await? else { return Ok(()) };
    // A later backup has begun a series of its own.
    let last_run_at = commit.cursor.runs.recent.last().map(|run| run.at);
    if parent.status.ended_at.is_some_and(|at| last_run_at > Some(at)) {
        return Ok(());
    }
    let child = ChildJob {
        job_id: child_id(parent_id, number),
        owner: step.repository.owner().clone(),
        action: Action::Backup(history_options(&run.options)),
        requested_by: None,
    };
    start_child(step, &parent, child).await?;
    let count = |job: &mut JobRecord| job.status.child_jobs = job.status.child_jobs.max(number);
    JobRecord::update(step, parent_id, count).await.map(drop)
}
