//! Deletes batches of versions, and accounts for each that stays.

use super::ErasureCheckpoint;
use super::batches::{Batch, Batches};
use super::state::{Clearing, ErasureState};
use crate::error::Result;
use crate::format::snapshot_id_in;
use crate::jobs::{JobStep, StepResult};
use crate::maintain::deleting;
use crate::model::{Owner, RetainedSnapshot};
use crate::repository::ErasureRole;
use crate::store::{ObjectLock, ObjectVersion, Removal};
use crate::util::in_parallel;

const MAX_SNAPSHOTS_LISTED: usize = 100;

/// Deletes or spares the next batch of each of some clearings, and drops the areas that this ends.
/// A version that cannot be deleted is counted in the result, and is no error.
pub async fn clear_batches(
    step: &JobStep<'_>,
    run: &mut ErasureCheckpoint,
    clearings: &mut [Clearing],
    batches: &mut Batches,
) -> StepResult<()> {
    let (spared, unspared): (Vec<_>, Vec<_>) =
        batches.next(step, clearings).await?.into_iter().partition(|(place, batch)| {
            batch.versions.is_empty() || clearings[*place].spares(batch.role)
        });
    let removals = delete(step, run, &unspared).await?;
    for ((place, batch), removals) in unspared.iter().zip(removals) {
        count_removals(step, &mut run.state, &mut clearings[*place], batch, removals).await?;
    }
    for (place, Batch { role, versions, .. }) in &spared {
        clearings[*place].has_content |= *role == ErasureRole::Content && !versions.is_empty();
        run.state.result.spared_objects +=
            versions.iter().filter(|version| !version.is_delete_marker).count() as u64;
    }
    for (place, batch) in spared.into_iter().chain(unspared) {
        let clearing = &mut clearings[place];
        clearing.after = batch.next;
        if clearing.after.is_none() {
            clearing.areas.pop_front();
        }
    }
    Ok(())
}

/// Announces the batches in the checkpoint and deletes them. Returns what came of each version.
async fn delete(
    step: &JobStep<'_>,
    run: &mut ErasureCheckpoint,
    batches: &[(usize, Batch)],
) -> StepResult<Vec<Vec<Removal>>> {
    if batches.is_empty() {
        return Ok(Vec::new());
    }
    step.bucket.refuse_if_held(run.state.result.owner.as_ref()).await?;
    let until = deleting::deadline(step);
    run.state.deleting_until = Some(until);
    run.save(step).await?;
    let deletes =
        batches.iter().map(|(_, batch)| deleting::delete_by(step, &batch.versions, until));
    let deletes = in_parallel(step.limits.requests_at_once, deletes);
    let removals = step.while_claimed(async { Ok(deletes.await?) }).await?;
    run.state.deleting_until = None;
    Ok(removals)
}

async fn count_removals(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
    clearing: &mut Clearing,
    batch: &Batch,
    removals: Vec<Removal>,
) -> Result<()> {
    let is_content = batch.role == ErasureRole::Content;
    let mut retained = Vec::new();
    for (version, removal) in batch.versions.iter().zip(removals).rev() {
        clearing.has_content |= is_content && removal != Removal::Deleted;
        match removal {
            Removal::Deleted => count_deleted(erasure, batch.role, version),
            Removal::Retained => retained.push(version),
            Removal::Failed(error) => {
                erasure.fail(format!("{} was not deleted. {error}", version.key));
                clearing.must_spare |= !is_content;
            }
        }
    }
    count_retained(step, erasure, clearing, batch.role, &retained).await
}

fn count_deleted(erasure: &mut ErasureState, role: ErasureRole, version: &ObjectVersion) {
    // The erasure writes leases itself, on every pass.
    if role == ErasureRole::Lease {
        return;
    }
    erasure.has_removed = true;
    if !version.is_delete_marker {
        let result = &mut erasure.result;
        if role == ErasureRole::Manifest && snapshot_id_in(&version.key).is_some() {
            result.deleted_manifests += 1;
        } else {
            result.deleted_objects += 1;
        }
        result.deleted_bytes += version.size;
    }
}

async fn count_retained(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
    clearing: &mut Clearing,
    role: ErasureRole,
    versions: &[&ObjectVersion],
) -> Result<()> {
    let result = &mut erasure.result;
    let checks =
        versions.iter().map(|version| examine(step, clearing.owner.as_ref(), role, version));
    let findings = in_parallel(step.limits.requests_at_once, checks).await?;
    for (version, (lock, is_whole)) in versions.iter().zip(findings) {
        let retained_until = lock.map(|lock| lock.until);
        result.retained_until = result.retained_until.max(retained_until);
        if role == ErasureRole::Manifest {
            result.retained_manifests += 1;
        } else {
            result.retained_objects += 1;
        }
        clearing.has_locked_snapshot |= is_whole;
        clearing.must_spare |= match role {
            ErasureRole::Cursor => true,
            ErasureRole::Manifest => !is_whole,
            ErasureRole::Index => !clearing.has_locked_snapshot,
            _ => false,
        };
        if let (ErasureRole::Manifest, Some(owner)) = (role, &clearing.owner)
            && result.retained_snapshots.len() < MAX_SNAPSHOTS_LISTED
            && let Some(snapshot_id) = snapshot_id_in(&version.key)
        {
            result.retained_snapshots.push(RetainedSnapshot {
                owner: owner.clone(),
                snapshot_id,
                retained_until,
            });
        }
    }
    Ok(())
}

/// Returns the lock in force on a version, and whether it is a manifest that is locked with all it
/// needs.
async fn examine(
    step: &JobStep<'_>,
    owner: Option<&Owner>,
    role: ErasureRole,
    version: &ObjectVersion,
) -> Result<(Option<ObjectLock>, bool)> {
    let lock = step.bucket.store().lock_of(&version.key, version.version_id.as_deref()).await?;
    let lock = lock.filter(|lock| lock.until > step.now());
    let is_whole = match (role, owner, lock) {
        (ErasureRole::Manifest, Some(owner), Some(lock)) => {
            step.bucket.repository(owner.clone()).is_locked_whole(version, lock).await?
        }
        _ => false,
    };
    Ok((lock, is_whole))
}

/// Aborts the open multipart uploads of one owner, or all of them. A lasting failure is counted in
/// the result.
pub async fn abort_uploads(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
    owner: Option<&Owner>,
) -> Result<()> {
    for open in step.bucket.uploads_of(owner).await? {
        match step.bucket.store().abort_upload(&open.upload).await {
            Ok(()) => {
                erasure.result.aborted_uploads += 1;
                erasure.has_removed = true;
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                erasure.fail(format!("An upload to {} was not aborted. {error}", open.upload.key))
            }
        }
    }
    Ok(())
}
