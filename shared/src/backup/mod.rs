//! Backup, in the three steps that the functions run: `plan` lists what has changed, `transfer`
//! stores content, and `commit` makes a snapshot of it. `tenant` starts a backup for every owner.
//!
//! The steps do not import each other. What several of them need is in the files beside them. It
//! reads through `source`, and may import `jobs`, `repository`, `format` and what lies below those,
//! but never `graph` or `m365`.

mod apply;
mod commit;
mod erased;
mod failed_runs;
mod history;
mod kept_downloads;
mod later_changes;
mod parent_check;
mod plan;
mod provision;
mod records;
mod state;
mod status;
mod subsites;
mod tenant;
mod transfer;
mod work;

use async_trait::async_trait;

pub use self::status::check_status;
pub use self::tenant::BackupAll;

use self::commit::Prepared;
use self::parent_check::restart_after_damage;
use self::state::{BackupPhase, BackupState, scope_of};
use crate::error::{Error, Result};
use crate::jobs::{
    Admission, Admitted, BatchId, Checkpoint, Halt, JobStep, Step, StepResult, Workflow, lock,
};
use crate::model::{Action, BackupOptions, JobReport, JobState};
use crate::repository::{RunObjects, Slot};

/// The backup of one user or site.
pub struct Backup;

#[async_trait]
impl Workflow for Backup {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let Action::Backup(options) = &admission.job.action else {
            return Err(Error::internal("a backup was handed another kind of job").into());
        };
        let mut owner = None;
        let admitted = plan::admit(admission, options, &mut owner).await;
        if let Err(Halt::Failed(error)) = &admitted {
            failed_runs::note_refusal(admission, owner, error).await;
        }
        admitted
    }

    async fn plan(&self, step: &JobStep<'_>) -> StepResult<()> {
        let step = &step.of_owner()?;
        let mut run = Checkpoint::<BackupState>::load(step).await?;
        if matches!(run.state.phase, BackupPhase::Waiting) {
            let begun = if run.state.options.history_only {
                plan::begin_history(step, &mut run.state).await
            } else {
                plan::begin(step, &mut run.state).await
            };
            run.save_after(step, begun).await?;
        }
        let planned = plan::hand_out_work(step, &mut run).await;
        restart_after_damage(step, run.save_after(step, planned).await).await
    }

    async fn work(&self, step: &JobStep<'_>, batch: BatchId) -> StepResult<()> {
        transfer::transfer_batch(&step.of_owner()?, batch).await
    }

    async fn finish(&self, step: &JobStep<'_>) -> StepResult<Option<JobReport>> {
        let step = &step.of_owner()?;
        let mut run = Checkpoint::<BackupState>::load(step).await?;
        let prepared = commit::prepare(step, &mut run).await;
        // Saving a prepared commit is the point of no return: nothing of the snapshot is written
        // before it, and all of it is written after it.
        match restart_after_damage(step, run.save_after(step, prepared).await).await? {
            Prepared::Ready => {
                let report = commit::commit(step, &mut run).await?;
                history::start_next(step, &run.state).await?;
                Ok(Some(report))
            }
            Prepared::WorkRemains => Ok(None),
        }
    }

    async fn abandon(&self, step: &JobStep<'_>) -> Result<bool> {
        Ok(commit::abandon(step, &step.objects).await?.is_none())
    }

    async fn stalled(&self, step: &JobStep<'_>, error: &Error) {
        failed_runs::note_stall(step, error).await;
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        let step = &step.of_owner()?;
        failed_runs::note_ending(step).await;
        let is_unfinished =
            step.job.status.state != JobState::Finished && !self.abandon(step).await?;
        step.repository.clear_staging(step.job.id()).await?;
        let holder = lock::holder(step).await?;
        // Copies to blobs do not say whose they are. While another job holds the lock, they are
        // left to that job.
        if holder.as_deref().is_none_or(|holder| holder == step.job.id()) {
            step.repository.abort_promotions().await?;
        }
        if holder.as_deref() == Some(step.job.id()) {
            if !is_unfinished && !step.job.is_erased {
                kept_downloads::hand_over(step, &step.objects).await?;
            }
            lock::release(step, is_unfinished).await?;
            if is_unfinished {
                return Ok(());
            }
        }
        step.objects.remove_all().await
    }

    async fn salvage(&self, successor: &Step<'_>) -> StepResult<()> {
        successor.while_claimed(commit::index_without_checkpoint(successor)).await
    }

    /// A run that had begun to commit is finished. Any other is marked so that it never can.
    async fn supersede(&self, successor: &Step<'_>, job_id: &str) -> StepResult<()> {
        let objects = successor.objects_of(job_id);
        if objects.report().await?.is_none()
            && let Some(mut unfinished) = commit::abandon(successor, &objects).await?
        {
            match commit::commit(successor, &mut unfinished).await {
                // The run has come back, or another successor was quicker, and what we were reading
                // has been cleared away.
                Err(Halt::Failed(_)) if objects.report().await?.is_some() => {}
                report => objects.write_report(&report?).await?,
            }
        }
        kept_downloads::hand_over(successor, &objects).await?;
        successor.repository.clear_staging(job_id).await?;
        Ok(objects.remove_all().await?)
    }
}

/// Whether an interrupted backup is worth finishing: it has begun to commit, or it is doing what
/// `options` ask for, if there are any.
pub async fn is_worth_resuming(
    objects: &RunObjects,
    options: Option<&BackupOptions>,
) -> Result<bool> {
    let run = match Checkpoint::<BackupState>::find(objects, Slot::State).await {
        Err(damage) if damage.is_corrupt() => None,
        run => run?,
    };
    let Some(Checkpoint { state: run, .. }) = run else { return Ok(false) };
    Ok(match run.phase {
        BackupPhase::Waiting | BackupPhase::Abandoned => false,
        BackupPhase::Running(_) if run.options.history_only => false,
        BackupPhase::Running(_) => options.is_none_or(|options| {
            scope_of(&run.options) == scope_of(options) && run.options.versions == options.versions
        }),
        BackupPhase::Committing(_) => true,
    })
}
