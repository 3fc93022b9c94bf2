//! The work that waits until everyone's nightly backup has been started: first backups while the
//! Graph budget is spent, and then history.
//!
//! More owners at once get no more of a spent budget, and would all finish late together. So they
//! then go a few at a time.

use std::time::Duration;

use super::discover;
use super::state::{Lane, OwnerJob, OwnerQueue, TenantBackupState};
use crate::clock::TimeExt;
use crate::error::Result;
use crate::jobs::{Budget, Checkpoint, JobRecord, JobStep, StepResult, successors};
use crate::repository::{RunObjects, Slot};

/// Enough to use the whole budget while some of them wait for something else.
const TURNS: usize = 4;
/// A job that has taken this long goes on beside the others, so that a few very large owners do not
/// keep the rest waiting for days.
const LONGEST_TURN: Duration = Duration::from_secs(3600);

/// Returns whether the tenant's jobs have lately had to wait for the budget.
pub async fn is_budget_spent(step: &JobStep<'_>) -> Result<bool> {
    Budget::is_spent(step, &step.job.status.tenant_id).await
}

/// Takes up to `free` owners whose turn has come off their list, and returns their jobs.
pub async fn take(
    step: &JobStep<'_>,
    run: &mut TenantBackupState,
    queue: OwnerQueue,
    mut free: usize,
) -> StepResult<Vec<OwnerJob>> {
    if is_budget_spent(step).await? {
        let has_a_turn = |child: &&OwnerJob| {
            child.is_long_work() && step.now() < child.began_at.after(LONGEST_TURN)
        };
        let taken = run.children_in(Lane::Files).filter(has_a_turn).count();
        free = free.min(TURNS.saturating_sub(taken));
    }
    let is_history = run.first_backups.is_empty();
    if is_history && run.children_in(Lane::Files).any(OwnerJob::is_backup) {
        return Ok(Vec::new());
    }
    if is_history && has_earlier_first_backup(step, run).await? {
        // That may take days, and this run's result must not wait for it.
        run.histories.clear();
    }
    let list = if is_history { &run.histories } else { &run.first_backups };
    let mut jobs = Vec::new();
    for &number in list.iter().take(free) {
        let place = OwnerQueue { next: number - 1, ..queue };
        for selected in discover::next_owners(step, place, 1).await? {
            let backup = OwnerJob::backup(selected, number, step.now(), run);
            jobs.push(if is_history {
                backup.next_history()
            } else {
                OwnerJob { is_first: true, ..backup }
            });
        }
    }
    let list = if is_history { &mut run.histories } else { &mut run.first_backups };
    list.drain(..free.min(list.len()));
    Ok(jobs)
}

/// Leaves what is waiting to a later run of the same owners, if one has begun. Its nightly backups
/// go first, and it then finds the same work for itself.
pub async fn hand_over(step: &JobStep<'_>, run: &mut TenantBackupState) -> Result<()> {
    let has_files =
        run.has_waiting_owners() || run.children.iter().any(|child| child.history_round > 0);
    let mailboxes = run.mailboxes.queue.length - run.mailboxes.queue.next;
    if !run.has_started_everyone() || (!has_files && mailboxes == 0) {
        return Ok(());
    }
    let Some(job_id) = later_run(step, run).await? else { return Ok(()) };
    if !run.first_backups.is_empty() {
        let count = run.first_backups.len();
        run.result.errors.push(format!(
            "{count} first backup(s) had not had their turn, and are left to job {job_id}."
        ));
    }
    if mailboxes > 0 {
        run.result.warnings.push(format!(
            "{mailboxes} user(s) whose mail has no backup yet are left to job {job_id}."
        ));
    }
    run.mailboxes.queue.next = run.mailboxes.queue.length;
    run.first_backups.clear();
    run.histories.clear();
    run.has_handed_over |= has_files;
    Ok(())
}

async fn later_run(step: &JobStep<'_>, run: &TenantBackupState) -> Result<Option<String>> {
    for job_id in successors(step, step.job).await? {
        let objects = RunObjects::new(&step.bucket, None, &job_id);
        let later = Checkpoint::<TenantBackupState>::find(&objects, Slot::State).await?;
        if later.is_some_and(|later| run.is_taken_over_by(&later.state)) {
            return Ok(Some(job_id));
        }
    }
    Ok(None)
}

async fn has_earlier_first_backup(step: &JobStep<'_>, run: &TenantBackupState) -> Result<bool> {
    for (run_id, child) in &run.earlier_children {
        if child.is_first
            && child.is_backup()
            && JobRecord::find(step, &child.job_id(run_id))
                .await?
                .is_some_and(|it| it.is_live(step))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
