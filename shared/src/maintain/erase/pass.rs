//! The order of an erasure: whose objects come next, under which lock, and when to stop.

use std::mem;

use super::batches::Batches;
use super::clear::{abort_uploads, clear_batches};
use super::state::{Clearing, ClearingGroup, ErasurePhase, ErasureState};
use super::{ErasureCheckpoint, record, refuse_if_last_clean};
use crate::error::Result;
use crate::jobs::deletions::{self, DeletionStage};
use crate::jobs::{Halt, JobStep, Step, StepResult, erasure_block, lock};
use crate::model::Owner;
use crate::repository::{ErasureArea, ErasureRole, KeyCache, SharedRecords};
use crate::util::in_parallel;

/// An undisturbed purge takes three: the backups, the audit trail with the key, and a final check.
const MAX_PASSES: u32 = 10;
/// Their areas are all in the checkpoint, which has to fit in a ledger row.
const OWNERS_PER_GROUP: usize = 32;

/// Does one piece of work, and returns the next phase.
pub async fn advance(
    step: &JobStep<'_>,
    run: &mut ErasureCheckpoint,
    batches: &mut Batches,
) -> StepResult<ErasurePhase> {
    Ok(match run.state.phase.clone() {
        ErasurePhase::Stopping { after } => {
            erasure_block::create(step).await?;
            match erasure_block::clear_jobs(step, after.as_deref()).await? {
                None => {
                    if run.state.result.owner.is_none() {
                        record::collect_earlier_replicas(step, &mut run.state).await?;
                    }
                    run.state.start_pass()
                }
                after => ErasurePhase::Stopping { after },
            }
        }
        ErasurePhase::FindingOwners { after } => {
            find_owners(step, &mut run.state, after.as_ref()).await?
        }
        ErasurePhase::Clearing(mut group) if group.clearings.is_empty() => {
            begin_clearings(step, &mut run.state, &mut group).await?;
            ErasurePhase::Clearing(group)
        }
        ErasurePhase::Clearing(group) => clear(step, run, group, batches).await?,
        ErasurePhase::NotifyingReplicas => {
            record::notify_replicas(&step.of_owner()?, &mut run.state).await?;
            ErasurePhase::Redacting { records: SharedRecords::AuditTrail, after: None }
        }
        ErasurePhase::Redacting { records, after } => {
            record::redact_batch(&step.of_owner()?, &mut run.state, records, after).await?
        }
        ErasurePhase::Done => ErasurePhase::Done,
    })
}

/// Records in the ledger how far the deletion of one snapshot has got. Does nothing for any other
/// erasure.
async fn note_deletion(
    step: &JobStep<'_>,
    erasure: &ErasureState,
    stage: DeletionStage,
) -> Result<()> {
    match &erasure.result.snapshot_id {
        Some(snapshot_id) => deletions::note(step, &erasure.reference, snapshot_id, stage).await,
        None => Ok(()),
    }
}

/// Renews the locks at the start of a step. If one has been lost, the pass starts again, since a
/// backup may have built on what was left.
pub async fn keep_locks(step: &JobStep<'_>, erasure: &mut ErasureState) -> StepResult<()> {
    let ErasurePhase::Clearing(group) = &erasure.phase else { return Ok(()) };
    let owners = Vec::from_iter(group.locked().cloned());
    if owners.is_empty() || KeyCache::is_gone(step.bucket.store()).await? {
        return Ok(());
    }
    let renewals = owners.iter().map(|owner| async move {
        let step = &step.of(owner.clone());
        let is_held = lock::holder(step).await?.as_deref() == Some(step.job.id());
        if is_held { lock::take(step).await.map(|()| true) } else { Ok(false) }
    });
    if in_parallel(step.limits.requests_at_once, renewals).await?.contains(&false) {
        // Where the lease is gone, the row may still be ours.
        release_locks(step, &erasure.current_owners()).await?;
        erasure.phase = erasure.start_pass();
    }
    Ok(())
}

/// Releases those of the owners' locks that the job holds.
pub async fn release_locks(step: &JobStep<'_>, owners: &[Owner]) -> Result<()> {
    let releases = owners
        .iter()
        .map(|owner| async move { lock::release(&step.of(owner.clone()), false).await });
    in_parallel(step.limits.requests_at_once, releases).await.map(drop)
}

async fn find_owners(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
    after: Option<&Owner>,
) -> Result<ErasurePhase> {
    if let Some(owner) = &erasure.result.owner {
        let is_a_repeat = erasure.result.finishes_job.is_some();
        note_deletion(
            step,
            erasure,
            if is_a_repeat { DeletionStage::Deleting } else { DeletionStage::Chosen },
        )
        .await?;
        let waiting = vec![owner.clone()];
        return Ok(ErasurePhase::Clearing(ClearingGroup { waiting, ..ClearingGroup::default() }));
    }
    let limit = OWNERS_PER_GROUP.min(step.limits.items_per_round);
    let waiting = step.bucket.next_owners_with_remains(after, limit).await?;
    if waiting.is_empty() {
        abort_uploads(step, erasure, None).await?;
        return Ok(ErasurePhase::clearing([ErasureArea::remainder()]));
    }
    let last = waiting.last().cloned();
    Ok(ErasurePhase::Clearing(ClearingGroup { waiting, clearings: Vec::new(), last }))
}

/// Begins to clear the waiting owners whose locks are free. Halts if none is.
async fn begin_clearings(
    step: &JobStep<'_>,
    erasure: &mut ErasureState,
    group: &mut ClearingGroup,
) -> StepResult<()> {
    let locked = take_locks(step, &mut group.waiting).await?;
    // Waiting for a lock may have taken long, and an owner on hold must not be recorded as erased.
    if let Some(owner) = &erasure.result.owner {
        step.bucket.refuse_if_held(Some(owner)).await?;
    }
    if erasure.result.owner.is_none() {
        record::collect_replicas(step, erasure, &locked).await?;
    }
    for owner in locked {
        let areas = areas_to_clear(&step.of(owner.clone()), erasure).await?;
        group.clearings.push(Clearing::new(Some(owner), areas));
    }
    Ok(())
}

/// Takes the locks that are free, which keep out the jobs of other ledgers, and moves their owners
/// from `waiting` to the result. It only waits while it has none, or two purges could wait for each
/// other. Without a data key no job can run, so no lock is needed.
async fn take_locks(step: &JobStep<'_>, waiting: &mut Vec<Owner>) -> StepResult<Vec<Owner>> {
    let owners = mem::take(waiting);
    if KeyCache::is_gone(step.bucket.store()).await? {
        return Ok(owners);
    }
    let takes = owners.iter().map(|owner| async move {
        match lock::take(&step.of(owner.clone())).await {
            Err(Halt::Failed(error)) => Err(error),
            outcome => Ok(outcome.err()),
        }
    });
    let halts = in_parallel(step.limits.requests_at_once, takes).await?;
    let (mut locked, mut first_halt) = (Vec::new(), None);
    for (owner, halt) in owners.into_iter().zip(halts) {
        if halt.is_some() {
            waiting.push(owner);
            first_halt = first_halt.or(halt);
        } else {
            locked.push(owner);
        }
    }
    match first_halt {
        Some(halt) if locked.is_empty() => Err(halt),
        _ => Ok(locked),
    }
}

/// Records the erasure of an owner whose lock the job holds, and returns the areas to clear.
async fn areas_to_clear(step: &Step<'_>, erasure: &mut ErasureState) -> Result<Vec<ErasureArea>> {
    let repository = &step.repository;
    let owner = repository.owner();
    if let Some(snapshot_id) = &erasure.result.snapshot_id {
        // The backup that this job has waited for may have opened an incident.
        refuse_if_last_clean(repository, snapshot_id).await?;
        note_deletion(step, erasure, DeletionStage::Deleting).await?;
        return Ok(vec![repository.snapshot_area(snapshot_id)]);
    }
    let mut areas = repository.backup_areas();
    // A purge keeps no record, and comes to the other areas with the rest of the bucket.
    if erasure.result.owner.is_some() {
        record::record_erasure(step, erasure).await?;
        abort_uploads(step, erasure, Some(owner)).await?;
        areas.extend(repository.other_areas().await?);
    }
    if let Some(scratch) = &step.scratch {
        repository.in_store(scratch.clone()).repository(owner.clone()).discard_jobs().await?;
    }
    areas.push(repository.lease_area());
    Ok(areas)
}

/// Clears the next batches, releases the locks of the clearings that are over, and returns the next
/// phase.
async fn clear(
    step: &JobStep<'_>,
    run: &mut ErasureCheckpoint,
    mut group: ClearingGroup,
    batches: &mut Batches,
) -> StepResult<ErasurePhase> {
    let role = group.clearings.first().and_then(|it| it.areas.front()).map(|area| area.role);
    clear_batches(step, run, &mut group.clearings, batches).await?;
    let over = group.clearings.extract_if(.., |clearing| clearing.areas.is_empty());
    let owners = Vec::from_iter(over.flat_map(|clearing| clearing.owner));
    let is_over = group.clearings.is_empty() && group.waiting.is_empty();
    if is_over && run.state.result.is_complete() {
        note_deletion(step, &run.state, DeletionStage::Gone).await?;
    }
    // This only writes if a lease was not to go, or could not.
    release_locks(step, &owners).await?;
    Ok(match group.last {
        _ if !is_over => ErasurePhase::Clearing(group),
        Some(last) => ErasurePhase::FindingOwners { after: Some(last) },
        None => after_clearing(&mut run.state, role),
    })
}

/// Returns the phase that follows the clearing of one owner, or of what belongs to none. Its last
/// area had the role `last`.
fn after_clearing(erasure: &mut ErasureState, last: Option<ErasureRole>) -> ErasurePhase {
    // The first pass proves nothing: a crash may have wiped out the memory of what it removed.
    let is_settled = erasure.passes > 0 && !erasure.has_removed;
    let is_complete = erasure.result.is_complete();
    match last {
        Some(ErasureRole::Other) if is_complete && is_settled => {
            return ErasurePhase::clearing(ErasureArea::before_key());
        }
        Some(ErasureRole::Audit) if is_complete => {
            return ErasurePhase::clearing([ErasureArea::data_key()]);
        }
        _ => {}
    }
    if is_settled || erasure.result.snapshot_id.is_some() {
        return erasure.after_passes();
    }
    erasure.passes += 1;
    erasure.has_removed = false;
    if erasure.passes < MAX_PASSES {
        return erasure.start_pass();
    }
    erasure.fail(
        "New objects keep appearing. Stop whatever writes them, such as a schedule elsewhere."
            .to_owned(),
    );
    erasure.after_passes()
}
