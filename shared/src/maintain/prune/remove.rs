//! Deletes the unused objects, in batches that cannot outlast the owner lock.

use jiff::Timestamp;

use super::history;
use super::select::OtherReaders;
use super::state::{PrunePhase, PruneState};
use crate::error::{Error, Result};
use crate::jobs::{Checkpoint, JobStep, Step, StepResult, StoreSlot, lock};
use crate::maintain::deleting;
use crate::model::{KeepReason, MAX_LISTED};
use crate::repository::{InventoryKind, RunObjects, StoredObject};
use crate::store::Removal;

/// Deletes or rewrites the next batch, and returns the next phase. Fails if the job has lost the
/// lock, if the owner has been put on hold, or if a delete fails for any reason but Object Lock.
pub async fn remove(
    step: &Step<'_>,
    checkpoint: &mut Checkpoint<PruneState>,
) -> StepResult<PrunePhase> {
    if checkpoint.state.plan.has_work() {
        step.repository.refuse_if_held(Some(step.repository.owner())).await?;
    }
    let next = checkpoint.state.plan.batches.front().copied();
    if next.is_none_or(|(space, _)| space != InventoryKind::Manifests)
        && let Some(&batch) = checkpoint.state.plan.index_edits.front()
    {
        return history::rewrite_indexes(step, &mut checkpoint.state, batch).await;
    }
    let Some((space, spill_id)) = next else { return Ok(PrunePhase::Done) };
    // Planning may have taken hours, and a restore may have begun since.
    let is_untouched = checkpoint.state.deleting_until.is_none();
    if space == InventoryKind::Manifests
        && is_untouched
        && OtherReaders::find(step).await?.keep_their_snapshots(&mut checkpoint.state)
    {
        return Ok(checkpoint.state.plan_again());
    }
    let batch: Vec<StoredObject> = spill_id.fetch(&step.objects).await?;
    if lock::holder(step).await?.as_deref() != Some(step.job.id()) {
        return Err(lock::taken_over().into());
    }
    let until = deleting::deadline(step);
    checkpoint.state.deleting_until = Some(until);
    checkpoint.save(step).await?;
    let removals = step.while_claimed(async { Ok(delete(step, &batch, until).await?) }).await?;

    let run = &mut checkpoint.state;
    run.deleting_until = None;
    run.plan.batches.pop_front();
    if let Err(error) =
        batch.iter().zip(removals).try_for_each(|(object, it)| record(run, space, object, it))
    {
        // The batch is over, so nobody need wait for it. A duplicate invocation must not go on with
        // the next, though.
        run.fenced = Some(error.clone());
        checkpoint.save(step).await?;
        return Err(error.into());
    }
    if run.plan.is_outdated && run.plan.batches.front().is_none_or(|(next, _)| *next != space) {
        return Ok(run.plan_again());
    }
    Ok(if run.plan.has_work() { PrunePhase::Removing } else { PrunePhase::Done })
}

/// Counts the outcome for one object, and adjusts the plan if the object stays.
fn record(
    run: &mut PruneState,
    space: InventoryKind,
    object: &StoredObject,
    removal: Removal,
) -> Result<()> {
    let candidates =
        if space == InventoryKind::Manifests { &mut run.snapshots[..] } else { &mut [] };
    let place = candidates.binary_search_by(|candidate| object.key.cmp(&candidate.manifest.key));
    let candidate = place.ok().map(|place| &mut candidates[place]);
    match (removal, space) {
        (Removal::Deleted, _) => {
            run.freed.add(object.volume());
            if let Some(candidate) = candidate {
                candidate.is_removed = true;
            }
        }
        (Removal::Retained, InventoryKind::Blobs) => {
            run.plan.retain(object, None);
            // Without its marker, a backup could rely on a blob that is damaged.
            run.plan
                .batches
                .retain(|(space, _)| !matches!(space, InventoryKind::Damage | InventoryKind::Gaps));
        }
        (
            Removal::Retained,
            InventoryKind::Pages
            | InventoryKind::Damage
            | InventoryKind::Gaps
            | InventoryKind::ReplicationStatuses,
        ) => {
            run.plan.retain(object, None);
        }
        (Removal::Retained, InventoryKind::Indexes) if run.held.len() >= MAX_LISTED => {
            let message = format!(
                "Over {MAX_LISTED} version indexes are under a legal hold. Prune once it is lifted."
            );
            return Err(Error::storage(message));
        }
        (Removal::Retained, InventoryKind::Manifests | InventoryKind::Indexes) => {
            if let Some(candidate) = candidate {
                candidate.reasons.push(KeepReason::Locked);
            }
            run.held.insert(object.key.clone());
            run.plan.is_outdated = true;
        }
        (Removal::Failed(error), _) => {
            let advice = "Every snapshot that is left is whole. Prune again once that is fixed.";
            return Err(Error::new(
                error.kind(),
                format!("{} was not deleted. {error} {advice}", object.key),
            ));
        }
    }
    Ok(())
}

/// Returns the outcome for each object, which is the worst outcome of any of its versions.
async fn delete(
    step: &JobStep<'_>,
    batch: &[StoredObject],
    until: Timestamp,
) -> Result<Vec<Removal>> {
    // Oldest first, so that an old version does not become the current one on the way.
    let versions: Vec<_> =
        batch.iter().flat_map(|object| object.versions.iter().rev().cloned()).collect();
    let mut removals = deleting::delete_by(step, &versions, until).await?.into_iter();
    let severity = |removal: &Removal| match removal {
        Removal::Deleted => 0,
        Removal::Retained => 1,
        Removal::Failed(_) => 2,
    };
    let worst =
        |object: &StoredObject| removals.by_ref().take(object.versions.len()).max_by_key(severity);
    let removals: Option<_> = batch.iter().map(worst).collect();
    removals.ok_or_else(|| Error::internal("the store has not said what came of a deletion"))
}

/// Keeps a prune from beginning another batch. If one may still be under way, returns the time by
/// which it is certainly over.
pub async fn fence(step: &JobStep<'_>, objects: &RunObjects) -> Result<Option<Timestamp>> {
    let fenced = Checkpoint::update(step, StoreSlot::state_of(objects), |run: &mut PruneState| {
        run.fenced.get_or_insert_with(lock::taken_over);
    });
    let Some(Checkpoint { state: PruneState { deleting_until, plan, .. }, .. }) = fenced.await?
    else {
        return Ok(None);
    };
    let Some((until, (_, spill_id))) = deleting_until.zip(plan.batches.front()) else {
        return Ok(None);
    };
    // A version that is gone cannot be deleted late. Only some IAM roles may delete, and the others
    // have to wait.
    let finish = async { delete(step, &spill_id.fetch::<Vec<_>>(objects).await?, until).await };
    let is_over = deleting::settled_at(until) <= step.now()
        || finish
            .await
            .is_ok_and(|removals| removals.iter().all(|removal| *removal == Removal::Deleted));
    Ok(if is_over { None } else { Some(deleting::settled_at(until)) })
}
