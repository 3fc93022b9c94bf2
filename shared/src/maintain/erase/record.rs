//! What an erasure does besides deleting: it records itself, notifies the replicas, and redacts the
//! tenant's records.

use std::collections::BTreeSet;

use super::state::{ErasurePhase, ErasureState};
use crate::error::{Error, Result};
use crate::jobs::{JobStep, Step, erasures};
use crate::model::{Owner, RemainingReplica};
use crate::repository::{
    ErasureDetails, ErasureEventKind, KeyCache, RedactedBatch, ReplicaNote, SharedRecords,
};
use crate::store::Removal;
use crate::util::in_parallel;

/// Older snapshots are known to be erased by their date.
const MAX_SNAPSHOTS_RECORDED: usize = 1000;
/// The result is kept in a ledger row, which has to stay small.
const MAX_REPLICAS_LISTED: usize = 50;

/// For a purge, collects the replicas that these owners' backups have gone to.
pub async fn collect_replicas(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
    owners: &[Owner],
) -> Result<()> {
    let reads = owners
        .iter()
        .map(|owner| async move { step.bucket.repository(owner.clone()).noted_replicas().await });
    let replicas = in_parallel(step.limits.requests_at_once, reads).await?;
    add_replicas(erasure, replicas.into_iter().flatten().collect());
    Ok(())
}

/// Collects the owner's replicas, and records that the owner is erased. It must come before any
/// deletion.
pub async fn record_erasure(step: &Step<'_>, erasure: &mut ErasureState) -> Result<()> {
    let repository = &step.repository;
    let replicas = repository.noted_replicas().await?;
    add_replicas(erasure, replicas.clone());
    let history = repository.erasure_history().await?;
    add_replicas(erasure, history.replicas());
    let snapshots = repository.snapshot_ids().await?.into_iter().rev().take(MAX_SNAPSHOTS_RECORDED);
    let snapshot_ids: BTreeSet<String> = snapshots.collect();
    let is_on_record = history.erased_since().is_some()
        && replicas.is_subset(&history.replicas())
        && snapshot_ids.iter().all(|id| history.covers(id, false));
    if is_on_record {
        return Ok(());
    }
    let owner = repository.owner().clone();
    let details =
        ErasureDetails { owner, job_id: step.job.id().to_owned(), snapshot_ids, replicas };
    erasures::record(step, repository, &history, ErasureEventKind::Erased, &details).await
}

/// For a purge, collects the replicas that only the records of earlier erasures still name.
pub async fn collect_earlier_replicas(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
) -> Result<()> {
    let bucket = &step.bucket;
    let keys = bucket.erasure_keys().await?;
    let reads = keys.iter().map(|key| async move {
        let details =
            bucket.erasure_event(key).await?.and_then(|event| bucket.open_erasure_event(&event));
        Ok::<_, Error>(details.map(|details| details.replicas))
    });
    let replicas = in_parallel(step.limits.requests_at_once, reads).await?;
    add_replicas(erasure, replicas.into_iter().flatten().flatten().collect());
    Ok(())
}

fn add_replicas(erasure: &mut ErasureState, more: BTreeSet<ReplicaNote>) {
    for replica in more {
        if erasure.replicas.len() < MAX_REPLICAS_LISTED {
            erasure.replicas.insert(replica);
        }
    }
}

/// Lists in the result the replicas that may still hold the owner, and notifies those that this job
/// can reach. One that cannot be reached is no error.
pub async fn notify_replicas(step: &Step<'_>, erasure: &mut ErasureState) -> Result<()> {
    let is_replica = step.bucket.is_replica().await?;
    let here = [step.bucket.store().address(), step.bucket.store().location()];
    let mut remaining = Vec::new();
    for note in &erasure.replicas {
        if is_replica && note.location.as_ref().is_some_and(|location| here.contains(location)) {
            continue;
        }
        let mut replica = remaining_replica(note, Some(step.repository.owner()));
        // The erasure here is complete whatever a replica does, and the result says which were not
        // told.
        match notify(step, note).await {
            Ok(ReplicaContents::HoldsNothing) => continue,
            Ok(ReplicaContents::StillHolds) => replica.was_told = true,
            Ok(ReplicaContents::Elsewhere) => {}
            Err(error) => {
                tracing::info!(replica = note.name, %error, "a replica was not told of an erasure")
            }
        }
        remaining.push(replica);
    }
    erasure.result.replicas = remaining;
    Ok(())
}

/// What a replica turned out to hold.
enum ReplicaContents {
    HoldsNothing,
    StillHolds,
    /// The name now means another store, or its disk is not mounted.
    Elsewhere,
}

/// Gives a replica the records of erasures.
async fn notify(step: &Step<'_>, note: &ReplicaNote) -> Result<ReplicaContents> {
    let store = step.tenants.replica(&step.job.status.tenant_id, &note.name).await?.store;
    let is_the_same = note
        .location
        .as_ref()
        .is_none_or(|noted| [store.address(), store.location()].contains(noted));
    if !is_the_same || KeyCache::is_gone(&*store).await? {
        return Ok(ReplicaContents::Elsewhere);
    }
    let replica = step.bucket.in_store(store).repository(step.repository.owner().clone());
    step.bucket.copy_erasure_events(&replica).await?;
    Ok(if replica.holds_backups().await? {
        ReplicaContents::StillHolds
    } else {
        ReplicaContents::HoldsNothing
    })
}

/// Describes a replica for the result, with the command that erases it. `owner` is `None` for a
/// purge.
pub fn remaining_replica(note: &ReplicaNote, owner: Option<&Owner>) -> RemainingReplica {
    let command = RemainingReplica::command(&note.name, owner);
    RemainingReplica {
        name: note.name.clone(),
        location: note.location.clone(),
        command,
        was_told: false,
    }
}

/// Redacts one batch, and returns the next phase. An old version that cannot be deleted still holds
/// what was to go, and counts as left.
pub async fn redact_batch(
    step: &Step<'_>,
    erasure: &mut ErasureState,
    records: SharedRecords,
    after: Option<String>,
) -> Result<ErasurePhase> {
    let redacted =
        step.repository.redact(records, &erasure.names, after, step.limits.items_per_round).await?;
    let RedactedBatch { superseded, next } = redacted;
    for (version, removal) in superseded {
        match removal {
            Removal::Deleted => {}
            Removal::Retained => {
                let lock = step
                    .bucket
                    .store()
                    .lock_of(&version.key, version.version_id.as_deref())
                    .await?;
                let until = lock.map(|lock| lock.until).filter(|until| *until > step.now());
                erasure.result.retained_until = erasure.result.retained_until.max(until);
                erasure.result.retained_objects += 1;
            }
            Removal::Failed(error) => {
                erasure.fail(format!("{} was not deleted. {error}", version.key))
            }
        }
    }
    Ok(match (records, next) {
        (records, Some(next)) => ErasurePhase::Redacting { records, after: Some(next) },
        (SharedRecords::AuditTrail, None) => {
            ErasurePhase::Redacting { records: SharedRecords::TenantReports, after: None }
        }
        (SharedRecords::TenantReports, None) => ErasurePhase::Done,
    })
}
