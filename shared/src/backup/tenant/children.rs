//! The jobs that a tenant's backup starts: one at a time for each owner, in a few slots for each
//! lane.

use std::time::Duration;

use super::state::{Lane, OwnerJob, TenantBackupState};
use super::{leavers, results};
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::jobs::{ChildJob, JobRecord, JobStep, start_child};
use crate::model::{Action, Owner, VersionPolicy};
use crate::util::in_parallel;

/// An owner that has taken this long goes on beside the others and gives up its slot, so that large
/// owners do not keep the small ones waiting.
const SLOW_AFTER: Duration = Duration::from_secs(10 * 60);
/// How many owners may be under way for each slot, slow ones included.
const OWNERS_PER_SLOT: usize = 8;

/// Returns how many more owners of a lane may be started now.
pub fn free_slots(step: &JobStep<'_>, run: &TenantBackupState, lane: Lane) -> usize {
    let is_recent = |child: &&OwnerJob| step.now() < child.began_at.after(SLOW_AFTER);
    let slots = step.limits.owners_at_once;
    let room = (slots * OWNERS_PER_SLOT).saturating_sub(run.children_in(lane).count());
    slots.saturating_sub(run.children_in(lane).filter(is_recent).count()).min(room)
}

/// Counts the jobs that have ended, and starts the next job of each of their owners.
pub async fn advance(step: &JobStep<'_>, run: &mut TenantBackupState) -> Result<()> {
    let moves = run.children.iter().map(|child| async {
        let job = JobRecord::load(step, &child.job_id(step.job.id())).await?;
        if job.status.state.has_ended() {
            let is_erased = job.is_erased;
            let outcome = results::ChildOutcome::read(step, child, job).await?;
            let next = if is_erased {
                None
            } else if child.history_round == 0 {
                next_stage(step, run, child).await?
            } else if outcome.has_more_history() && !run.has_handed_over {
                let next = child.clone().next_history();
                start(step, run, &next).await.map(|()| Some(next))?
            } else {
                None
            };
            return Ok((Some(outcome), next));
        }
        if job.is_overdue(step) {
            start(step, run, child).await?;
        }
        Ok::<_, Error>((None, Some(child.clone())))
    });
    let (outcomes, children): (Vec<_>, Vec<_>) =
        in_parallel(step.limits.requests_at_once, moves).await?.into_iter().unzip();
    let wants_history = run.policy.versions != VersionPolicy::None && !run.has_handed_over;
    for outcome in outcomes.into_iter().flatten() {
        if wants_history && outcome.has_left_history() {
            run.histories.push_back(outcome.number());
        }
        outcome.count_into(&mut run.result);
    }
    run.children = children.into_iter().flatten().collect();
    Ok(())
}

/// Starts the owner's next job, however the last one ended. All of them need a snapshot to work on.
pub async fn next_stage(
    step: &JobStep<'_>,
    run: &TenantBackupState,
    child: &OwnerJob,
) -> Result<Option<OwnerJob>> {
    let mut rest: Vec<(usize, Action)> = (1..).zip(run.upkeep()).skip(child.stage).collect();
    rest.retain(|(_, action)| !child.selected.has_left || leavers::get(action));
    if rest.is_empty() || !has_snapshots(step, &child.selected.owner).await? {
        return Ok(None);
    }
    for (stage, action) in rest {
        let next = OwnerJob { stage, action, ..child.clone() };
        if !is_under_way(step, run, &next).await? {
            return start(step, run, &next).await.map(|()| Some(next));
        }
    }
    Ok(None)
}

/// Queues a job. A repeat only sends its message again.
pub async fn start(step: &JobStep<'_>, run: &TenantBackupState, child: &OwnerJob) -> Result<()> {
    let child = ChildJob {
        job_id: child.job_id(step.job.id()),
        owner: child.selected.owner.clone(),
        action: child.action.clone(),
        requested_by: run.requested_by.clone(),
    };
    start_child(step, step.job, child).await
}

/// Returns whether an earlier run is still doing the same for this owner. Any two backups count as
/// the same, and a history job as nothing, since it gives way.
pub async fn is_under_way(
    step: &JobStep<'_>,
    run: &TenantBackupState,
    child: &OwnerJob,
) -> Result<bool> {
    for (run_id, other) in run.earlier_children.iter().filter(|(_, other)| {
        other.selected.owner == child.selected.owner && other.history_round == 0
    }) {
        if (other.action == child.action || other.stage + child.stage == 0)
            && JobRecord::find(step, &other.job_id(run_id))
                .await?
                .is_some_and(|job| job.is_live(step))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns whether an owner has any snapshot.
pub async fn has_snapshots(step: &JobStep<'_>, owner: &Owner) -> Result<bool> {
    Ok(!step.bucket.repository(owner.clone()).snapshot_ids().await?.is_empty())
}
