//! The lane of mailboxes. Graph has no list of them, so each user whose mail has no snapshot is
//! asked for theirs, at the cost of one request.

use futures::future::join_all;

use super::children::{free_slots, has_snapshots, is_under_way, start};
use super::discover;
use super::dispatch::Round;
use super::state::{Lane, OwnerJob, TenantBackupState};
use crate::jobs::{JobStep, StepResult};
use crate::model::Workload;
use crate::source::{MailGap, Presence, SourceError};

/// One mailbox that keeps failing must not hold up those behind it.
const PROBE_ATTEMPTS: u32 = 3;

/// Whether a user from the queue gets a backup of their mail, or why not.
enum Eligibility {
    Due,
    WithoutMailbox,
    Forbidden,
    StillRunning,
}

/// Starts as many mailboxes as there is room for.
pub async fn advance(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<Round> {
    let (queue, free) = (run.mailboxes.queue, free_slots(step, run, Lane::Mail));
    if queue.next == queue.length {
        return Ok(Round::after_queue(run, Lane::Mail));
    }
    if free == 0 {
        return Ok(Round::Busy);
    }
    let owners = (queue.next + 1..).zip(discover::next_owners(step, queue, free).await?);
    let children: Vec<_> =
        owners.map(|(number, owner)| OwnerJob::backup(owner, number, step.now(), run)).collect();
    let checks = join_all(children.iter().map(|child| check_eligibility(step, run, child))).await;
    // The backups that start next may run in other processes.
    step.leave_mailboxes().await;
    for (child, eligibility) in children.into_iter().zip(checks) {
        match eligibility? {
            Eligibility::Due => {
                start(step, run, &child).await?;
                run.children.push(child);
                run.result.summary.mailboxes_found += 1;
            }
            Eligibility::StillRunning => {
                run.result.summary.mailboxes_found += 1;
                run.result.summary.still_running += 1;
            }
            Eligibility::WithoutMailbox => run.result.summary.without_mailbox += 1,
            Eligibility::Forbidden => run.mailboxes.forbidden.add(&child.selected.name),
        }
        run.mailboxes.queue.next += 1;
    }
    Ok(Round::Advanced)
}

/// Puts into the result what the application was not allowed to read.
pub fn conclude(run: &mut TenantBackupState) {
    let (forbidden, result) = (&run.mailboxes.forbidden, &mut run.result);
    result.summary.mailboxes_forbidden = forbidden.count;
    match forbidden.gap(&run.policy.selection(), result.summary.mailboxes_found > 0) {
        // It goes first, since a long list of warnings is cut short.
        Some(MailGap::Warning(warning)) => result.warnings.insert(0, warning),
        Some(MailGap::Error(error)) => result.errors.push(error),
        None => {}
    }
}

async fn check_eligibility(
    step: &JobStep<'_>,
    run: &TenantBackupState,
    child: &OwnerJob,
) -> StepResult<Eligibility> {
    if is_under_way(step, run, child).await? {
        return Ok(Eligibility::StillRunning);
    }
    let (owner, is_known) = (&child.selected.owner, child.number <= run.mailboxes.first_new);
    // One that has snapshots and is gone or forbidden is given a backup, which fails and says so.
    if is_known && has_snapshots(step, owner).await? {
        return Ok(Eligibility::Due);
    }
    if child.selected.is_guest {
        return Ok(Eligibility::WithoutMailbox);
    }
    match step.source_for(Workload::Mail).briefly(PROBE_ATTEMPTS).presence(owner).await {
        Ok(Presence::Missing) => Ok(Eligibility::WithoutMailbox),
        Ok(Presence::Forbidden | Presence::Refused) => Ok(Eligibility::Forbidden),
        // A known one may be in the middle of its first backup, which can take hours.
        Err(wait @ SourceError::Wait { .. }) if !is_known => Err(wait.into()),
        // Any other trouble is for the mailbox's own job to meet and to report.
        Ok(Presence::Present) | Err(_) => Ok(Eligibility::Due),
    }
}
