//! Records that an owner has been erased, or has been asked for again.
//!
//! The ledger keeps an encrypted copy of each event, so that a bucket that is lost before any
//! replica has heard of an erasure is still rebuilt without that owner.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{JobStep, Services, parent_of, rows};
use crate::error::Result;
use crate::ledger::RowKey;
use crate::model::TenantId;
use crate::repository::{
    ErasureDetails, ErasureEventKind, ErasureHistory, Repository, SealedErasureEvent,
};

/// Well within the size of a DynamoDB item. It takes some 20,000 snapshots that are asked back at
/// once to exceed it.
const MAX_COPY_BYTES: usize = 256 << 10;

fn partition(tenant: &TenantId) -> String {
    format!("erasures/{tenant}")
}

/// Writes an event to the ledger and the store, dated after those of `history`.
pub async fn record(
    step: &JobStep<'_>,
    repository: &Repository,
    history: &ErasureHistory,
    kind: ErasureEventKind,
    details: &ErasureDetails,
) -> Result<()> {
    let event = repository.seal_erasure_event(kind, history.next_time(step.now()), details)?;
    // The ledger goes first: once the store has the event, nothing comes back to write it.
    if event.bytes.len() <= MAX_COPY_BYTES {
        let key = RowKey::new(partition(&step.job.status.tenant_id), &event.key);
        step.ledger
            .put(&key, rows::encode(&BASE64_STANDARD.encode(&event.bytes))?, None, None)
            .await?;
    }
    repository.add_erasure_event(&event).await
}

/// Records that the step's job has named an erased owner, and which erased snapshots it brings
/// back.
pub async fn resume(
    step: &JobStep<'_>,
    repository: &Repository,
    history: &ErasureHistory,
    snapshot_ids: Vec<String>,
) -> Result<()> {
    let details = ErasureDetails {
        owner: repository.owner().clone(),
        job_id: step.job.id().to_owned(),
        snapshot_ids: snapshot_ids.into_iter().collect(),
        replicas: Default::default(),
    };
    record(step, repository, history, ErasureEventKind::Resumed, &details).await
}

/// Returns the ledger's copies of the tenant's events, from any of its stores. It skips a row that
/// cannot be read.
pub async fn copies(services: &Services, tenant: &TenantId) -> Result<Vec<SealedErasureEvent>> {
    let rows = rows::read_partition(&*services.ledger, &partition(tenant)).await?;
    let events = rows.into_iter().filter_map(|row| {
        let bytes = BASE64_STANDARD.decode(rows::decode::<String>(&row).ok()?).ok()?;
        Some(SealedErasureEvent { key: row.name, bytes: bytes.into() })
    });
    Ok(events.collect())
}

/// Returns whether a job was started by another, so that nobody has asked for its owner by name.
pub async fn is_child_job(services: &Services, job_id: &str) -> Result<bool> {
    Ok(parent_of(services, job_id).await?.is_some())
}
