//! The lane of OneDrives and sites: takes the next from their queue, and then those that wait for
//! their turn.

use futures::future::join_all;

use super::children::{free_slots, has_snapshots, is_under_way, start};
use super::dispatch::Round;
use super::state::{Lane, OwnerJob, OwnerQueue, SelectedOwner, TenantBackupState, TenantPhase};
use super::{discover, turns};
use crate::jobs::{JobStep, StepResult};
use crate::model::Owner;
use crate::source::{Presence, SourceError};

/// Whether an owner from the queue gets a backup, or why not.
enum Eligibility {
    Due(Box<OwnerJob>),
    Guest,
    WithoutDrive,
    Refused,
    StillRunning(Owner),
}

/// Starts as many owners as there is room for.
pub async fn advance(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<Round> {
    let TenantPhase::Dispatching(queue) = run.phase else { return Ok(Round::Finished) };
    let free = free_slots(step, run, Lane::Files);
    if queue.next < queue.length {
        if free == 0 {
            return Ok(Round::Busy);
        }
        start_next_owners(step, run, queue, free).await?;
        return Ok(Round::Advanced);
    }
    if !run.has_waiting_owners() {
        return Ok(Round::after_queue(run, Lane::Files));
    }
    let due = turns::take(step, run, queue, free).await?;
    if due.is_empty() && run.has_waiting_owners() {
        return Ok(Round::Busy);
    }
    for child in due {
        start(step, run, &child).await?;
        run.children.push(child);
    }
    Ok(Round::Advanced)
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
