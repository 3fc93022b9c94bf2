//! Tells a policy's webhook of failures, new incidents and each day's backups, and pings its
//! address after a success. Nothing here can fail a job.

mod notice;
mod post;

use std::time::Duration;

use jiff::Timestamp;

use self::notice::{Event, Notice};
use super::rows::{self, RowChange};
use super::{Context, JobRecord, JobStep, Services, parent_of};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::RowKey;
use crate::model::{
    BackupAllResult, Job, JobKind, JobReport, JobState, JobStatus, TenantId, TenantPolicy,
};

const PARTITION: &str = "notices";
/// Less than a day, so that a nightly backup that ends early still has its summary.
const SUMMARY_EVERY: Duration = Duration::from_secs(16 * 3600);
/// One attack opens many incidents, and one fault fails the copy of every owner.
const ALIKE_EVERY: Duration = Duration::from_secs(3600);

/// Sends what the tenant's policy wants to hear of a job that has ended.
pub(super) async fn job_has_ended(context: &Context<'_>, job: &JobRecord, status: &JobStatus) {
    if let Err(error) = tell(context, job, status).await {
        tracing::warn!(job_id = job.id(), "The policy's webhook was not told. {error}");
    }
}

/// Tells the webhook of an error that has stopped an embedded job without ending it.
pub async fn job_has_stopped(services: &Services, job: &Job, error: &Error) {
    let kind = job.action.kind();
    if !is_watched(kind, job.action.is_read_only()) || error.kind() == ErrorKind::Interrupted {
        return;
    }
    if let Ok(policy) = services.tenants.policy(&job.tenant_id).await {
        let notice = Notice::of_error(&job.tenant_id, kind, error);
        send(services, &policy, &notice).await;
    }
}

/// Whether this is work that a schedule may do while nobody looks.
fn is_watched(kind: JobKind, is_read_only: bool) -> bool {
    use JobKind::*;
    match kind {
        Backup | BackupAll | Verify | VerifyAll | Replicate | Drill => true,
        Prune | PruneAll => !is_read_only,
        _ => false,
    }
}

async fn tell(context: &Context<'_>, job: &JobRecord, status: &JobStatus) -> Result<()> {
    // Whoever has typed the command sees that.
    let is_mistyped = job.runner.is_some()
        && status.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::InvalidInput);
    if !is_watched(status.kind, job.is_read_only)
        || status.state == JobState::Cancelled
        || is_mistyped
    {
        return Ok(());
    }
    let mut has_failed = status.exit_code != Some(0) && !status.acknowledged;
    let parent = if has_failed { parent_of(context, job.id()).await? } else { None };
    // A job that waits for those that it has started speaks for them.
    has_failed &= !parent.as_ref().is_some_and(|parent| parent.status.kind.polls_children());
    if !has_failed && status.kind != JobKind::BackupAll && status.open_incidents == 0 {
        return Ok(());
    }
    let policy = match context.tenants.policy(&status.tenant_id).await {
        // Whatever needs the policy reports that.
        Err(error) if error.kind() == ErrorKind::Config => return Ok(()),
        policy => policy?,
    };
    if policy.webhook.is_none() && policy.ping_url.is_none() {
        return Ok(());
    }
    // A failure is told even if the store is what has failed.
    let report = async { JobStep::open(context, job).await?.report().await };
    let report = if status.error.is_none() { report.await.ok().flatten() } else { None };
    let notice = Notice::of_job(status, report.as_ref());
    if let Some(JobReport::BackupAll(result)) = &report {
        return tell_of_tenant(context, &policy, result, &notice).await;
    }
    let is_news = has_new_incident(status, report.as_ref())
        && is_due(context, &status.tenant_id, Event::Incident, ALIKE_EVERY).await?;
    if has_failed && parent.is_some() {
        has_failed = is_due(context, &status.tenant_id, Event::Failure, ALIKE_EVERY).await?;
    }
    if has_failed || is_news {
        send(context, &policy, &notice).await;
    }
    Ok(())
}

async fn tell_of_tenant(
    services: &Services,
    policy: &TenantPolicy,
    result: &BackupAllResult,
    notice: &Notice,
) -> Result<()> {
    // A run for a few owners must not hide that the schedule has stopped.
    let is_success = result.healthy && !result.partial;
    if let Some(url) = policy.ping_url.as_ref().filter(|_| is_success)
        && let Err(error) = post::ping(services, url).await
    {
        tracing::warn!("The policy's ping_url was not reached. {error}");
    }
    if !result.healthy
        || (is_success
            && is_due(services, &result.tenant_id, Event::Summary, SUMMARY_EVERY).await?)
    {
        send(services, policy, notice).await;
    }
    Ok(())
}

fn has_new_incident(status: &JobStatus, report: Option<&JobReport>) -> bool {
    let Some(JobReport::Backup(results)) = report else { return false };
    let mut incidents = results.iter().filter_map(|result| result.summary.incident.as_ref());
    incidents.any(|incident| incident.opened_at >= status.created_at)
}

/// Returns whether no such message has gone out within `every`, and if so notes that one does now.
async fn is_due(
    services: &Services,
    tenant: &TenantId,
    event: Event,
    every: Duration,
) -> Result<bool> {
    let (now, mut is_due) = (services.now(), false);
    let key = RowKey::new(PARTITION, format!("{tenant}/{event:?}"));
    let note = |last: Option<&Timestamp>| {
        is_due = last.is_none_or(|last| last.after(every) <= now || last.lies_ahead_of(now));
        if is_due { RowChange::PutUntil(now, now.after(every)) } else { RowChange::Keep }
    };
    rows::update(&*services.ledger, &key, note).await?;
    Ok(is_due)
}

async fn send(services: &Services, policy: &TenantPolicy, notice: &Notice) {
    if let Some(webhook) = &policy.webhook
        && let Err(error) = post::post(services, &webhook.url, &notice.body(webhook.format)).await
    {
        tracing::warn!("The policy's webhook was not told. {error}");
    }
}
