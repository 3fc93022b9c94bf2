//! Keeps a few owners under way. When an owner's job has ended it starts their next, and when there
//! is room it takes the next owner from the queue.

use std::time::Duration;

use futures::future::join_all;

use super::state::{OwnerJob, OwnerQueue, SelectedOwner, TenantBackupState, TenantPhase};
use super::{discover, results, turns};
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::jobs::{ChildJob, Halt, JobRecord, JobStep, StepResult, start_child};
use crate::model::{Action, JobState, Owner, VersionPolicy};
use crate::source::{Presence, SourceError, everyone_refused};
use crate::util::in_parallel;

/// An owner that has taken this long goes on beside the others and gives up its slot, so that large
/// owners do not keep the small ones waiting.
const SLOW_AFTER: Duration = Duration::from_secs(10 * 60);
/// How many owners may be under way for each slot, slow ones included.
const OWNERS_PER_SLOT: usize = 8;
/// A job's message can be lost, and only whoever started the job can send it again.
const RESEND_AFTER: Duration = Duration::from_secs(30 * 60);

/// Whether an owner from the queue gets a backup, or why not.
enum Eligibility {
    Due(Box<OwnerJob>),
    Guest,
    WithoutDrive,
    Refused,
    StillRunning(Owner),
}

/// Does one round, and halts to poll if there is nothing to start. Whatever it starts has a fixed
/// id, so a round that is not saved can be done again.
pub async fn dispatch(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<()> {
    let TenantPhase::Dispatching(queue) = run.phase else { return Ok(()) };
    let has_history = run.children.iter().any(|child| child.history_round > 0);
    if queue.next == queue.length && (has_history || run.has_waiting_owners()) {
        turns::hand_over(step, run).await?;
    }
    advance_children(step, run).await?;
    let recent =
        run.children.iter().filter(|child| step.now() < child.began_at.after(SLOW_AFTER)).count();
    let slots = step.limits.owners_at_once;
    let free = slots
        .saturating_sub(recent)
        .min((slots * OWNERS_PER_SLOT).saturating_sub(run.children.len()));
    match (queue.next < queue.length, run.children.is_empty()) {
        (true, _) if free > 0 => start_next_owners(step, run, queue, free).await,
        (false, _) if run.has_waiting_owners() => {
            let due = turns::take(step, run, queue, free).await?;
            if due.is_empty() && run.has_waiting_owners() {
                return Err(Halt::Poll(None));
            }
            for child in due {
                start(step, run, &child).await?;
                run.children.push(child);
            }
            Ok(())
        }
        (false, true) => {
            if run.has_refused_user && !run.has_other_user {
                run.result.errors.push(everyone_refused().to_string());
            }
            run.phase = TenantPhase::Done;
            Ok(())
        }
        _ => Err(Halt::Poll(None)),
    }
}

/// Counts the jobs that have ended, and starts the next job of each of their owners.
async fn advance_children(step: &JobStep<'_>, run: &mut TenantBackupState) -> Result<()> {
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
        if job.status.state == JobState::Queued
            && job.status.created_at.after(RESEND_AFTER) < step.now()
        {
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
async fn next_stage(
    step: &JobStep<'_>,
    run: &TenantBackupState,
    child: &OwnerJob,
) -> Result<Option<OwnerJob>> {
    let rest: Vec<(usize, Action)> = run.actions().enumerate().skip(child.stage + 1).collect();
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

async fn start_next_owners(
    step: &JobStep<'_>,
    run: &mut TenantBackupState,
    mut queue: OwnerQueue,
    most: usize,
) -> StepResult<()> {
    let owners = discover::next_owners(step, queue, most).await?;
    let is_spent = turns::is_budget_spent(step).await?;
    let checks = (queue.next + 1..)
        .zip(owners)
        .map(|(number, selected)| check_eligibility(step, run, number, selected, is_spent));
    // Those before one that has to wait for Graph's budget are not asked about again.
    for eligibility in join_all(checks).await {
        let eligibility = eligibility?;
        run.has_refused_user |= matches!(eligibility, Eligibility::Refused);
        run.has_other_user |= matches!(eligibility, Eligibility::WithoutDrive);
        match eligibility {
            Eligibility::Due(child) => {
                run.has_other_user |= matches!(child.selected.owner, Owner::User(_));
                if child.is_first && is_spent {
                    run.first_backups.push_back(child.number);
                } else {
                    start(step, run, &child).await?;
                    run.children.push(*child);
                }
            }
            Eligibility::Guest | Eligibility::WithoutDrive | Eligibility::Refused => {
                run.result.summary.without_drive += 1
            }
            Eligibility::StillRunning(owner) => {
                run.has_other_user |= matches!(owner, Owner::User(_));
                run.result.summary.still_running += 1;
            }
        }
        queue.next += 1;
        run.phase = TenantPhase::Dispatching(queue);
    }
    Ok(())
}

async fn check_eligibility(
    step: &JobStep<'_>,
    run: &TenantBackupState,
    number: usize,
    selected: SelectedOwner,
    is_budget_spent: bool,
) -> StepResult<Eligibility> {
    let mut child = OwnerJob::backup(selected, number, step.now(), run);
    if is_under_way(step, run, &child).await? {
        return Ok(Eligibility::StillRunning(child.selected.owner));
    }
    // Someone who has snapshots and no drive is given a backup, which fails and says so.
    let is_user = matches!(child.selected.owner, Owner::User(_));
    child.is_first =
        (is_user || is_budget_spent) && !has_snapshots(step, &child.selected.owner).await?;
    if is_user && child.is_first {
        if child.selected.is_guest {
            return Ok(Eligibility::Guest);
        }
        match step.source_for(child.selected.owner.workload()).presence(&child.selected.owner).await
        {
            Ok(Presence::Missing) => return Ok(Eligibility::WithoutDrive),
            Ok(Presence::Refused) => return Ok(Eligibility::Refused),
            Err(wait @ SourceError::Wait { .. }) => return Err(wait.into()),
            // Any other trouble is for the user's own job to meet and to report.
            _ => {}
        }
    }
    Ok(Eligibility::Due(Box::new(child)))
}

async fn start(step: &JobStep<'_>, run: &TenantBackupState, child: &OwnerJob) -> Result<()> {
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
async fn is_under_way(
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

async fn has_snapshots(step: &JobStep<'_>, owner: &Owner) -> Result<bool> {
    Ok(!step.bucket.repository(owner.clone()).snapshot_ids().await?.is_empty())
}
