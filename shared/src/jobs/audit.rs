//! Writes the audit trail's records of a job's beginning, end or refusal.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Context, JobRecord, JobStep, Services, erasure_block, lookup};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{
    Action, AuditOutcome, AuditRecord, DeleteOptions, Job, JobKind, ReplicaOptions, TenantPolicy,
    fields_of,
};
use crate::repository::{AuditKey, Bucket, KeyCache};

const MAX_REQUESTER_CHARS: usize = 500;
/// Longer than a queue takes to deliver a message again, so that a second attempt at admission
/// finds the first one's record.
const MAX_BACKDATING: Duration = Duration::from_secs(3600);

fn key_of(job: &JobRecord, began_at: Timestamp) -> AuditKey {
    AuditKey { began_at, operation: job.status.kind.name().to_owned(), id: job.id().to_owned() }
}

/// Returns whether a job gets a record. It does if it restores, changes or removes data, or if a
/// message asks for a copy or a retention that the tenant's registered policy does not. So a
/// scheduled night records only the prunes that were due.
pub(super) async fn is_due(services: &Services, job: &Job, has_work: bool) -> Result<bool> {
    let kind = job.action.kind();
    if kind.writes_to_drives() || kind.erases() || (kind == JobKind::Prune && has_work) {
        return Ok(!job.action.is_read_only());
    }
    if services.authority.is_none() || !has_work {
        return Ok(false);
    }
    match &job.action {
        Action::Backup(options) if options.retention().is_some() => {
            let differs =
                |policy: &TenantPolicy| options.retention() != policy.backup_options().retention();
            departs_from_policy(services, job, differs).await
        }
        Action::BackupAll(options) => {
            let differs = |policy: &TenantPolicy| {
                policy.backup_options().retention()
                    != policy.clone().amended_by(options).backup_options().retention()
            };
            departs_from_policy(services, job, differs).await
        }
        Action::Replicate(options) if job.subject.is_some() => {
            let differs = |policy: &TenantPolicy| {
                !policy.replicate_to.iter().any(|name| *options == ReplicaOptions::new(name))
            };
            departs_from_policy(services, job, differs).await
        }
        Action::Replicate(_) | Action::Rehydrate(_) => Ok(true),
        _ => Ok(false),
    }
}

/// Returns whether a job `differs` from its tenant's policy. Nearly every job follows it, so the
/// secret is read again only for one that differs from the cached copy.
async fn departs_from_policy(
    services: &Services,
    job: &Job,
    differs: impl Fn(&TenantPolicy) -> bool,
) -> Result<bool> {
    if services.tenants.cached_policy(&job.tenant_id).is_some_and(|policy| !differs(&policy)) {
        return Ok(false);
    }
    match services.tenants.policy(&job.tenant_id).await {
        Err(error) if !error.is_transient() => Ok(differs(&TenantPolicy::default())),
        policy => Ok(differs(&policy?)),
    }
}

/// Returns the time for the record of a job that is being admitted. Whoever queues jobs can write
/// their rows, so a function accepts a time from there only if it is near its own.
pub(super) fn time_of(services: &Services, record: &JobRecord) -> Timestamp {
    let (claimed, now) = (record.audited_at.unwrap_or(record.status.created_at), services.now());
    let is_near = !claimed.lies_ahead_of(now) && now <= claimed.after(MAX_BACKDATING);
    if is_near || services.authority.is_none() { claimed } else { now }
}

/// Returns a record of who asked, and for whose backups. The sender comes from the delivery, never
/// from the row.
fn entry_for(key: &AuditKey, record: &JobRecord, job: &Job) -> AuditRecord {
    // The end is kept, since it holds the sender that SQS reported.
    let requested_by = job.requested_by.as_ref().map(|who| {
        who.chars().skip(who.chars().count().saturating_sub(MAX_REQUESTER_CHARS)).collect()
    });
    let (sender, owner) = (job.sender.clone(), record.status.owner.clone());
    AuditRecord { requested_by, sender, owner, ..key.bare_record() }
}

/// Records that a job begins, if it is audited. Call it before the job does anything.
pub(super) async fn begin(bucket: &Bucket, record: &JobRecord, job: &Job) -> Result<()> {
    let Some(key) = record.audited_at.map(|at| key_of(record, at)) else { return Ok(()) };
    // Only a purge gets this far without a key, and nobody could read what it wrote.
    if record.status.kind.erases() && KeyCache::is_gone(bucket.store()).await? {
        return Ok(());
    }
    let mut request = fields_of(json!(job.action));
    request.remove("type");
    // These may hold addresses, which no erasure would look for in a record of the whole tenant.
    if record.status.kind.polls_children() {
        request.retain(|name, value| !value.is_array() && name != "target_owner");
    }
    // An erasure's own record names the owner only by id, since a bucket may lock it.
    if let Some(subject) = &job.subject
        && job.action != Action::Delete(DeleteOptions::everything())
    {
        request.insert(subject.workload.owner_noun().to_owned(), json!(subject.owner));
    }
    bucket.audit_beginning(&key, &AuditRecord { request, ..entry_for(&key, record, job) }).await
}

/// Records a job of any kind that the stack has refused to start. The refusal stands even if that
/// cannot be done.
pub(super) async fn refusal(context: &Context<'_>, record: &JobRecord, job: &Job) -> Result<()> {
    let is_refused =
        record.status.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::NotAllowed);
    if !is_refused || record.is_cleaned_up || record.may_have_objects {
        return Ok(());
    }
    match write_refusal(context, record, job).await {
        Err(error) if !error.is_transient() => {
            tracing::warn!(
                job_id = record.id(),
                %error,
                "a refused job could not be recorded in the audit trail"
            );
            Ok(())
        }
        written => written,
    }
}

async fn write_refusal(context: &Context<'_>, record: &JobRecord, job: &Job) -> Result<()> {
    let step = JobStep::open(context, record).await?;
    // A purge must leave no object.
    if KeyCache::is_gone(step.bucket.store()).await?
        || erasure_block::is_purging(context, step.bucket.store()).await?
    {
        return Err(Error::new(ErrorKind::NoBackups, "The store is empty, or is being purged."));
    }
    let (key, status) = (key_of(record, time_of(context, record)), &record.status);
    let mut entry = entry_for(&key, record, job);
    if let Some(subject) = &job.subject
        && entry.owner.is_none()
    {
        let (bucket, graph, name) = (&step.bucket, &step.graph, &subject.owner);
        entry.owner = match &job.action {
            Action::Restore(options) if options.target_tenant.is_some() => {
                lookup::restore_source(bucket, graph, subject.workload, name, options).await.ok()
            }
            _ => lookup::stored_owner(bucket, graph, subject.workload, name).await.ok(),
        };
    }
    // No address or path is kept: if the owner is not known here, no erasure would find them.
    entry.request = fields_of(json!(job.action));
    entry
        .request
        .retain(|name, value| value.is_number() || value.is_boolean() || name == "target_tenant");
    step.bucket.audit_beginning(&key, &entry).await?;
    let outcome = AuditOutcome::new(
        status.ended_at.unwrap_or(status.created_at),
        1,
        status.error.clone(),
        Value::Null,
    );
    step.bucket.audit_end(&key, &outcome).await
}

/// Records how an audited job has ended. After a purge it writes nothing: there is no key, and no
/// object may be left.
pub(super) async fn end(context: &Context<'_>, job: &JobRecord) -> Result<()> {
    let Some((began_at, ended_at)) = job.audited_at.zip(job.status.ended_at) else { return Ok(()) };
    if KeyCache::is_gone(&*context.tenants.get(&job.status.tenant_id).await?.store).await? {
        return Ok(());
    }
    let step = JobStep::open(context, job).await?;
    let report = step.report().await?;
    // A report is its result under the name of its kind.
    let result = fields_of(json!(report)).into_values().next().unwrap_or(Value::Null);
    let outcome = AuditOutcome::new(
        ended_at,
        job.status.exit_code.unwrap_or(1),
        job.status.error.clone(),
        result,
    );
    step.bucket.audit_end(&key_of(job, began_at), &outcome).await
}
