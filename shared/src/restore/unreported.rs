//! Restores that finished, but whose process ended before it could say so.
//!
//! Whoever runs that command again means the same restore. The job cannot be resumed, since its
//! checkpoints may be gone, so a new one goes over the same destination. A ledger row marks each
//! run until its result is returned.

use std::time::Duration;

use jiff::Timestamp;

use crate::clock::TimeExt;
use crate::error::Result;
use crate::jobs::{self, Admission, Context, JobRecord, JobStep, Services};
use crate::ledger::RowKey;
use crate::model::{Job, JobKind, JobReport, JobState, RestoreOptions};
use crate::repository::{Repository, RunObjects};

const PARTITION: &str = "unreported";
const MAX_ROWS: usize = 10_000;
/// After this, running a command again no longer means going on with it. Backups have no such
/// limit.
pub const RESUMABLE_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether a second run of the job would make second copies.
pub fn makes_copies(job: &Job) -> bool {
    matches!(job.action.kind(), JobKind::Restore | JobKind::RestoreVersion)
        && !job.action.is_read_only()
}

/// Marks a job until its result is returned, or until it can no longer be resumed.
pub async fn mark_unreported(services: &Services, job_id: &str) -> Result<()> {
    let expires_at = services.now().after(RESUMABLE_FOR);
    services
        .ledger
        .put(&RowKey::new(PARTITION, job_id), "{}".to_owned(), None, Some(expires_at))
        .await
        .map(drop)
}

/// Removes the mark of a job whose result is about to be returned, and those of the runs that it
/// repeats.
pub async fn mark_reported(context: &Context<'_>, job_id: &str, job: &Job) -> Result<()> {
    let record = JobRecord::load(context, job_id).await?;
    if record.status.state == JobState::Finished {
        // If the store has stopped responding, the caller will get an error in place of the result.
        JobStep::open(context, &record).await?.report().await?;
        for earlier in unreported_runs(context, job).await? {
            if !earlier.is_cleaned_up {
                jobs::clean_up(context, &earlier).await?;
            }
            context.ledger.delete(&RowKey::new(PARTITION, earlier.id())).await?;
        }
    }
    context.ledger.delete(&RowKey::new(PARTITION, job_id)).await
}

/// Returns the first unreported run in this store that was asked the same as the job being
/// admitted, with its report.
pub async fn repeated_run(
    admission: &Admission<'_>,
    repository: &Repository,
) -> Result<Option<(JobRecord, JobReport)>> {
    if admission.services.runner.is_none() || !makes_copies(admission.job) {
        return Ok(None);
    }
    for run in unreported_runs(admission.services, admission.job).await? {
        match RunObjects::new(repository, Some(repository.owner()), run.id()).report().await {
            Ok(Some(report)) => return Ok(Some((run, report))),
            Err(error) if !error.is_unreadable() => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// If a restore repeats an unreported one, gives its `options` that run's snapshot and destination,
/// and returns when that run began.
pub async fn repeat_unreported_restore(
    admission: &Admission<'_>,
    repository: &Repository,
    options: &mut RestoreOptions,
) -> Result<Option<Timestamp>> {
    let Some((run, JobReport::Restore(result))) = repeated_run(admission, repository).await? else {
        return Ok(None);
    };
    if repository.find_manifest(&result.snapshot_id).await?.is_none() {
        return Ok(None);
    }
    options.snapshot_id = result.snapshot_id;
    if !options.in_place {
        options.destination = Some(result.destination);
    }
    Ok(Some(run.status.created_at))
}

/// Returns the finished, unreported runs of the same request, the oldest first.
async fn unreported_runs(services: &Services, job: &Job) -> Result<Vec<JobRecord>> {
    let mut runs = Vec::new();
    for row in services.ledger.list(PARTITION, None, MAX_ROWS).await? {
        let Some(run) = JobRecord::find(services, &row.name).await? else { continue };
        let is_unattended =
            run.runner == services.runner || run.runner.as_deref().is_some_and(&services.is_dead);
        if is_unattended
            && run.request == job.fingerprint()
            && run.status.state == JobState::Finished
            && services.now() < run.status.created_at.after(RESUMABLE_FOR)
        {
            runs.push(run);
        }
    }
    runs.sort_by_key(|run| run.status.created_at);
    Ok(runs)
}
