//! Putting a job on the audit trail.

use serde_json::{Value, json};

use super::{Context, JobRecord, JobStep};
use crate::error::Result;
use crate::model::{Action, AuditOutcome, AuditRecord, DeleteOptions, Job, fields_of};
use crate::repository::{AuditKey, Bucket, Vault};

const MAX_REQUESTER_CHARS: usize = 500;

/// `None` for a job that is not recorded.
fn key_of(job: &JobRecord) -> Option<AuditKey> {
    let operation = job.status.kind.name();
    let is_recorded = !job.is_read_only && AuditRecord::OPERATIONS.contains(&operation);
    is_recorded.then(|| AuditKey {
        began_at: job.status.created_at,
        operation: operation.to_owned(),
        id: job.id().to_owned(),
    })
}

/// Comes before the job does anything.
pub(super) async fn begin(bucket: &Bucket, record: &JobRecord, job: &Job) -> Result<()> {
    let Some(key) = key_of(record) else { return Ok(()) };
    // Only a purge gets this far without a key, and nobody could read what it wrote.
    if record.status.kind.erases() && Vault::is_gone(bucket.store()).await? {
        return Ok(());
    }
    let mut request = fields_of(json!(job.action));
    request.remove("type");
    // An erasure's own record goes by id from the start, since a bucket may lock it.
    if let Some(subject) = &job.subject
        && job.action != Action::Delete(DeleteOptions::everything())
    {
        request.insert(subject.workload.owner_noun().to_owned(), json!(subject.owner));
    }
    // The end is kept, since that is where SQS's word stands.
    let requested_by = job
        .requested_by
        .as_ref()
        .map(|who| who.chars().skip(who.chars().count().saturating_sub(MAX_REQUESTER_CHARS)).collect());
    let entry = AuditRecord { requested_by, owner: record.status.owner.clone(), request, ..key.bare_record() };
    bucket.audit_beginning(&key, &entry).await
}

/// A purge that has done its work leaves no key to write with, and must leave no object.
pub(super) async fn end(context: &Context<'_>, job: &JobRecord) -> Result<()> {
    let (Some(key), Some(ended_at)) = (key_of(job), job.status.ended_at) else { return Ok(()) };
    if Vault::is_gone(&*context.tenants.get(&job.status.tenant_id).await?.store).await? {
        return Ok(());
    }
    let step = JobStep::open(context, job).await?;
    let report = step.report().await?;
    // A report is its result under the name of its kind.
    let result = fields_of(json!(report)).into_values().next().unwrap_or(Value::Null);
    let outcome = AuditOutcome::new(ended_at, job.status.exit_code.unwrap_or(1), job.status.error.clone(), result);
    step.bucket.audit_end(&key, &outcome).await
}
