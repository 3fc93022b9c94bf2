//! Ends jobs. The outcome is one write to the job's row. The clean-up follows, and anyone can
//! repeat it.

use std::time::Duration;

use super::step::run_objects;
use super::{
    Context, JobRecord, JobStep, Services, TaskId, Tasks, acknowledgement_of, audit, deletions,
    notify,
};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{JobReport, JobState, JobStatus, Progress};
use crate::repository::{Bucket, KeyCache};

/// A handler that was wrongly taken for dead may write after the clean-up, and then really die. So
/// a job is cleaned up once more, this long after its end.
const FINAL_CLEAN_UP_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Ends a job that has produced its report, and returns its row.
pub(super) async fn finish(
    services: &Services,
    job_id: &str,
    report: &JobReport,
) -> Result<JobRecord> {
    tracing::info!(job_id, exit_code = report.exit_code(), "job finished");
    end(services, job_id, |job| {
        job.status.state = JobState::Finished;
        job.status.exit_code = Some(report.exit_code());
        job.status.snapshot_id = report.snapshot_id().map(str::to_owned);
        job.status.open_incidents = report.open_incidents();
        if job.status.kind.erases() {
            job.report = Some(report.clone());
        }
    })
    .await
}

/// Ends a job that admission found to have nothing to do, unless a duplicate invocation has started
/// it meanwhile.
pub(super) async fn finish_unstarted(
    services: &Services,
    job_id: &str,
    sealed_report: &str,
) -> Result<JobRecord> {
    tracing::info!(job_id, exit_code = 0, "job finished");
    end(services, job_id, |job| {
        if job.status.state == JobState::Queued {
            job.status.state = JobState::Finished;
            job.status.exit_code = Some(0);
            job.sealed_report = Some(sealed_report.to_owned());
            job.admission = Default::default();
        }
    })
    .await
}

/// Ends a running job whose step has failed. If it has been asked to stop, it ends as stopped,
/// since that may have caused the failure.
pub(super) async fn fail(context: &Context<'_>, job: &JobRecord, error: Error) -> Result<()> {
    let mut job = JobRecord::load(context, job.id()).await?;
    if job.status.state == JobState::Running && job.stop.is_some() {
        job = stop(context, job).await?;
    }
    end_unless_reported(context, &job, error).await.map(drop)
}

/// Ends a running job with an error, unless a duplicate invocation or a successor has finished it.
async fn end_unless_reported(
    context: &Context<'_>,
    job: &JobRecord,
    error: Error,
) -> Result<JobRecord> {
    if job.status.state.has_ended() {
        return Ok(job.clone());
    }
    let report = async { JobStep::open(context, job).await?.objects.report().await };
    match unless_permanent(report.await)?.flatten() {
        Some(report) => finish(context, job.id(), &report).await,
        None => end_in_error(context, job, error, JobState::Running).await,
    }
}

/// Ends a job that has not been admitted.
pub(super) async fn refuse(
    services: &Services,
    job: &JobRecord,
    error: Error,
) -> Result<JobRecord> {
    end_in_error(services, job, error, JobState::Queued).await
}

/// Asks a job to stop with the error `why`, and returns its row. A queued job ends at once, and a
/// running one when it handles the message that this sends.
pub async fn request_stop(services: &Services, job: &JobRecord, why: Error) -> Result<JobRecord> {
    let job = refuse(services, job, why.clone()).await?;
    let job = JobRecord::update(services, job.id(), |job| {
        if job.status.state == JobState::Running {
            job.stop.get_or_insert_with(|| why.clone());
        }
    })
    .await?;
    Tasks::new(services, &job).enqueue(&[TaskId::Plan], Duration::ZERO).await?;
    Ok(job)
}

/// Acts on a request to stop. If it is too late to abandon the job, drops the request.
pub(super) async fn stop(context: &Context<'_>, job: JobRecord) -> Result<JobRecord> {
    let abandoned = async {
        (context.workflows)(job.status.kind).abandon(&JobStep::open(context, &job).await?).await
    };
    match (unless_permanent(abandoned.await)?, job.stop.clone()) {
        (Some(true) | None, Some(why)) => end_unless_reported(context, &job, why).await,
        _ => JobRecord::update(context, job.id(), |job| job.stop = None).await,
    }
}

/// Releases everything that an ended job holds. It is safe to repeat, and should be repeated after
/// an error.
pub async fn clean_up(context: &Context<'_>, job: &JobRecord) -> Result<()> {
    if job.may_have_objects {
        let released = async {
            (context.workflows)(job.status.kind).release(&JobStep::open(context, job).await?).await
        };
        if let Err(error) = released.await {
            if error.is_transient() {
                return Err(error);
            }
            unless_permanent(clear_if_purged(context, job).await)?;
            tracing::warn!(
                job_id = job.id(),
                %error,
                "a job's working objects could not be removed"
            );
        }
    }
    Tasks::new(context, job).clear().await?;
    if !job.is_cleaned_up {
        record_and_notify(context, job).await?;
    }
    // An embedded runner's ledger may have no sweep, and its handlers end with it.
    let may_have_late_handlers =
        job.runner.is_none() && (job.may_have_objects || job.sealed_report.is_none());
    if may_have_late_handlers
        && !job.is_cleaned_up
        && let Some(at) = job.status.ended_at.map(|at| at.after(FINAL_CLEAN_UP_AFTER))
        && at > context.now()
    {
        job.reactivate_at(context, at).await?;
    }
    JobRecord::update_with_usage(context, job.id(), |job| job.is_cleaned_up = true).await?;
    JobRecord::retire(context, job.id()).await
}

/// Writes the job's end to the audit trail, the event sink and the policy's webhook. A crash repeats
/// this, so each gets it at least once.
async fn record_and_notify(context: &Context<'_>, job: &JobRecord) -> Result<()> {
    let recorded = if job.may_have_objects { audit::end(context, job).await } else { Ok(()) };
    let acknowledged = acknowledgement_of(context, job).await.is_some();
    let status = JobStatus { acknowledged, ..job.status.clone() };
    let notified = match &context.events {
        Some(events) => events.job_has_ended(&status).await,
        None => Ok(()),
    };
    for error in [recorded, notified].into_iter().filter_map(Result::err) {
        if error.is_transient() {
            return Err(error);
        }
        tracing::warn!(job_id = job.id(), %error, "the end of a job could not be made known");
    }
    notify::job_has_ended(context, job, &status).await;
    Ok(())
}

/// Removes the run objects of a job of another ledger that has outlasted a purge. They would look
/// like backups that have lost their key.
async fn clear_if_purged(services: &Services, job: &JobRecord) -> Result<()> {
    let tenant = services.tenants.get(&job.status.tenant_id).await?;
    if !KeyCache::is_gone(&*tenant.store).await? {
        return Ok(());
    }
    let key = tenant.key_cache.open_unless_gone(&*tenant.store).await?;
    run_objects(services, job, &Bucket::new(tenant.store.clone(), key, 1)).await?.remove_all().await
}

/// Ends the job if it is in the state `from`.
async fn end_in_error(
    services: &Services,
    job: &JobRecord,
    error: Error,
    from: JobState,
) -> Result<JobRecord> {
    // The secret may have been corrected since it was read. It also holds the store's keys.
    if matches!(
        error.kind(),
        ErrorKind::Auth
            | ErrorKind::WrongPassphrase
            | ErrorKind::PermissionDenied
            | ErrorKind::Storage
    ) {
        services.tenants.forget(&job.status.tenant_id);
    }
    let error = deletions::explain(services, job, error).await;
    let state =
        if error.kind() == ErrorKind::Cancelled { JobState::Cancelled } else { JobState::Failed };
    let job = end(services, job.id(), |JobRecord { status, .. }| {
        if status.state == from {
            status.state = state;
            status.exit_code = Some(1);
            status.error = Some(error.clone());
        }
    })
    .await?;
    if job.status.state == JobState::Failed {
        tracing::error!(job_id = job.id(), code = error.kind().code(), %error, "job failed");
    }
    Ok(job)
}

/// Applies `outcome` unless the job has ended already.
async fn end(
    services: &Services,
    job_id: &str,
    outcome: impl Fn(&mut JobRecord),
) -> Result<JobRecord> {
    let now = services.now();
    let job = JobRecord::update_with_usage(services, job_id, |job| {
        if !job.status.state.has_ended() {
            outcome(job);
            if job.status.state.has_ended() {
                job.status.waiting_for = None;
                job.status.progress = None;
                job.status.ended_at = Some(now);
            }
        }
    })
    .await?;
    if job.status.ended_at == Some(now) {
        services.report_progress(Progress::Ended(Box::new(job.status.clone())));
    }
    Ok(job)
}

/// Turns a permanent error into `None`, since a job must be able to end even if its store can no
/// longer be opened.
fn unless_permanent<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_transient() => Err(error),
        outcome => Ok(outcome.ok()),
    }
}
