//! Prune removes the snapshots and the versions that a policy does not keep, and then every object
//! that nothing kept can reach.
//!
//! The whole plan is made before anything is deleted, so damage stops a prune while it has still
//! done nothing. Manifests are then deleted first, indexes are rewritten or deleted next, and blobs
//! go last, so whatever is left at any moment has all that it refers to.
//!
//! It may import `maintain::deleting`, `jobs`, `repository` and the modules below them.

mod damage;
mod due;
mod history;
mod mark;
mod marks;
mod policy;
mod remove;
mod select;
mod spill;
mod state;
mod unused;
mod versions;

use async_trait::async_trait;

use self::marks::MarkBuffer;
use self::state::{PrunePhase, PruneState};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{
    Admission, Admitted, Checkpoint, Halt, JobStep, PhasedJob, StateMachine, Step, StepResult,
    StoreSlot, drive, lock,
};
use crate::model::{Action, JobReport, WaitReason};
use crate::repository::{InventoryKind, Repository};

/// The workflow of a prune.
pub struct Prune;

#[async_trait]
impl PhasedJob for Prune {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let Action::Prune(options) = &admission.job.action else {
            return Err(Error::internal("a prune was handed another kind of job").into());
        };
        let repository = admission.open().await?;
        if let Some(result) = due::deferral(admission, &repository, options).await? {
            return Ok(Admitted::done(&repository, |_| JobReport::Prune(result)));
        }
        match repository.refuse_if_held(Some(repository.owner())).await {
            // A hold is no failure of the night's upkeep.
            Err(held) if held.kind() == ErrorKind::Held && options.when_due => {
                let mut result =
                    PruneState::new(options.clone()).into_result(repository.owner().clone());
                result.snapshots_kept = repository.snapshot_ids().await?.len() as u64;
                result.warnings.push(held.to_string());
                return Ok(Admitted::done(&repository, |_| JobReport::Prune(result)));
            }
            outcome => outcome?,
        }
        if !has_backups(&repository).await? {
            let owner = repository.owner();
            return Err(Error::not_found(format!(
                "Nothing is stored for {owner}. `svc stats` lists what is."
            ))
            .into());
        }
        if !admission.job.action.is_read_only() {
            admission.known_store.require_conditions(repository.store()).await?;
        }
        Ok(Admitted::new(&repository, Some(repository.owner()), &PruneState::new(options.clone()))?)
    }

    async fn run(&self, step: &JobStep<'_>) -> StepResult<()> {
        let mut run = Checkpoint::<PruneState>::load(step).await?;
        if let Some(why) = run.state.fenced {
            return Err(step.job.stop.clone().unwrap_or(why).into());
        }
        drive(step, self, &mut run).await
    }

    async fn report(&self, step: &JobStep<'_>) -> Result<Option<JobReport>> {
        let run = Checkpoint::<PruneState>::load(step).await?.state;
        if !Self::is_done(&run) {
            return Ok(None);
        }
        Ok(Some(JobReport::Prune(run.into_result(step.of_owner()?.repository.owner().clone()))))
    }

    async fn abandon(&self, step: &JobStep<'_>) -> Result<bool> {
        remove::fence(step, &step.objects).await.map(|_| true)
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        let step = &step.of_owner()?;
        let is_unsettled = remove::fence(step, &step.objects).await?.is_some();
        if !step.job.is_read_only {
            lock::release(step, is_unsettled).await?;
        }
        if is_unsettled { Ok(()) } else { step.objects.remove_all().await }
    }

    async fn supersede(&self, successor: &Step<'_>, job_id: &str) -> StepResult<()> {
        let objects = successor.objects_of(job_id);
        match remove::fence(successor, &objects).await? {
            Some(until) => Err(Halt::Wait { until, reason: WaitReason::Locked }),
            None => Ok(objects.remove_all().await?),
        }
    }
}

#[async_trait]
impl StateMachine for Prune {
    type State = PruneState;
    type Slot = StoreSlot;
    const SAVES_ON_WAIT: bool = false;

    fn is_done(run: &PruneState) -> bool {
        matches!(run.phase, PrunePhase::Done)
    }

    async fn advance(
        &self,
        step: &JobStep<'_>,
        run: &mut Checkpoint<PruneState>,
    ) -> StepResult<()> {
        let step = &step.of_owner()?;
        let next = match run.state.phase {
            PrunePhase::Removing => remove::remove(step, run).await,
            _ => plan(step, &mut run.state).await,
        };
        run.state.phase = next.map_err(explain_damage)?;
        if Self::is_done(&run.state) {
            due::record(step, &run.state).await?;
        }
        Ok(())
    }
}

async fn has_backups(repository: &Repository) -> Result<bool> {
    for space in InventoryKind::OF_BACKUPS {
        let listing = repository.inventory(space, None, 2).await?;
        if !listing.objects.is_empty() || listing.next.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What has been spilled since the last checkpoint is written again after a failure.
const SPILLS_PER_CHECKPOINT: u32 = 8;

/// Plans until the plan is made, or memory or time is used up, and returns the next phase. Only
/// then are the marks spilled and the checkpoint saved, so a small prune writes no marks at all.
async fn plan(step: &Step<'_>, run: &mut PruneState) -> StepResult<PrunePhase> {
    let mut buffer = MarkBuffer::default();
    let mut phase = run.phase.clone();
    let spills_until = run.spill_store.slots_used().saturating_add(SPILLS_PER_CHECKPOINT);
    loop {
        phase = match phase {
            PrunePhase::Waiting => begin(step, run).await?,
            PrunePhase::ReadingManifests { after } => {
                select::read_manifests(step, run, after.as_deref()).await?
            }
            PrunePhase::Marking(marking) => mark::mark(step, run, marking, &mut buffer).await?,
            PrunePhase::FindingUnused { space, after } => {
                unused::find_unused(step, run, space, after, &mut buffer).await?
            }
            planned @ (PrunePhase::Removing | PrunePhase::Done) => return Ok(planned),
        };
        let is_full = buffer.len() >= step.limits.keys_in_memory
            || run.spill_store.slots_used() >= spills_until;
        if is_full || step.yield_if_late().is_err() {
            run.plan.marks.spill(step, &mut run.spill_store, buffer).await?;
            return Ok(phase);
        }
    }
}

/// Takes the lock, unless this is a dry run. That finishes a dead backup that had begun to commit,
/// and fences any other. So every backup's work is then under a root, or among the kept downloads,
/// or of no use to anyone.
async fn begin(step: &Step<'_>, run: &mut PruneState) -> StepResult<PrunePhase> {
    if !run.options.dry_run {
        lock::take(step).await?;
    } else if let Some(job_id) = lock::holder(step).await? {
        let warning = format!(
            "Job {job_id} has not ended. What it has stored so far is counted as unneeded."
        );
        run.warnings.push(warning);
    }
    Ok(PrunePhase::ReadingManifests { after: None })
}

/// Adds to an error about damage what it means for a prune.
fn explain_damage(halt: Halt) -> Halt {
    match halt {
        Halt::Failed(damage) if damage.kind() == ErrorKind::Corrupt => {
            Halt::Failed(Error::corrupt(format!(
                "{damage} Damaged backups are not pruned: what would go may be the last good copy. \
                 Verify the snapshots, back up to repair what that finds, and delete those that \
                 still fail."
            )))
        }
        halt => halt,
    }
}
