//! Backs up a whole tenant: lists its users and sites, and starts a backup for each OneDrive,
//! mailbox and site, followed by its upkeep. The history that first backups have left for
//! afterwards comes last, and then the policy's drill.
//!
//! The job outlives those that it starts, and keeps in its checkpoint only those that are under
//! way.
//!
//! It may import the rest of `backup`, `jobs` and the modules below them.

mod children;
mod discover;
mod dispatch;
mod drill;
mod files;
mod leavers;
mod mailboxes;
mod results;
mod state;
mod turns;

use async_trait::async_trait;

use self::state::{TenantBackupState, TenantPhase};
use super::provision::{check_retention, provision};
use crate::error::{Error, Result};
use crate::jobs::{
    self, Admission, Admitted, Checkpoint, JobRecord, JobStep, PhasedJob, StateMachine, StepResult,
    StoreSlot, drive,
};
use crate::model::{Action, JobReport, JobState};
use crate::repository::Slot;
use crate::source::DirectoryListing;

/// The workflow of a tenant's backup.
pub struct BackupAll;

#[async_trait]
impl PhasedJob for BackupAll {
    /// What would make every owner's backup fail shows here, before the bucket or the key is made.
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let Admission { services, job, .. } = admission;
        let Action::BackupAll(options) = &job.action else {
            return Err(Error::internal("a tenant's backup was handed another kind of job").into());
        };
        let policy = services.tenants.policy(&job.tenant_id).await?.amended_by(options);
        policy.validate()?;
        let key = admission.key.clone()?;
        let backup = policy.backup_options();
        let warnings = check_retention(admission, &backup).await?;
        let mut listing = DirectoryListing::of(&policy.selection().covered_workloads());
        listing.advance(admission.directory()).await?;

        let key = provision(admission, &backup, key).await?;
        let mut run = TenantBackupState::new(job, policy, options, listing);
        run.result.warnings = warnings;
        if options.upkeep
            && job.scheduled_time.is_none()
            && run.upkeep().count() == 0
            && run.policy.drill.is_none()
        {
            let why = "the tenant has no policy to prune, replicate or verify. Add \"policy\" to \
                svc.config.json or, with a stack, run `svc tenant add`";
            run.result.warnings.push(format!("There is no upkeep to do: {why}."));
        }
        Ok(Admitted::new(&admission.bucket(key), None, &run)?)
    }

    async fn run(&self, step: &JobStep<'_>) -> StepResult<()> {
        drive(step, self, &mut Checkpoint::load(step).await?).await
    }

    async fn report(&self, step: &JobStep<'_>) -> Result<Option<JobReport>> {
        let Checkpoint { state: TenantBackupState { phase, mut result, .. }, cost, .. } =
            Checkpoint::<TenantBackupState>::load(step).await?;
        if !matches!(phase, TenantPhase::Done) {
            return Ok(None);
        }
        result.graph_cost.add(&cost);
        result.incidents = step.bucket.tenant_incidents().await?;
        let has_trouble = !result.errors.is_empty()
            || !result.failures.is_empty()
            || !result.incidents.is_empty();
        result.healthy = result.gave_way_to.is_none() && !has_trouble;
        step.bucket.drop_erased(&mut result.failures, |it| &it.owner).await?;
        step.bucket.drop_erased(&mut result.acknowledged, |it| &it.failure.owner).await?;
        Ok(Some(JobReport::BackupAll(result)))
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        if step.job.status.state == JobState::Cancelled
            && let Some(why) = &step.job.status.error
            && let Some(run) =
                Checkpoint::<TenantBackupState>::find(&step.objects, Slot::State).await?
        {
            let children = run.state.children.iter().map(|child| child.job_id(step.job.id()));
            for id in Vec::from_iter(children.chain([drill::job_id(step.job.id())])) {
                // What a dead runner had started is left for whoever comes to that owner next, who
                // resumes it.
                let is_ours = |job: &JobRecord| {
                    !job.status.state.has_ended() && job.runner == step.job.runner
                };
                if let Some(job) = JobRecord::find(step, &id).await?.filter(is_ours) {
                    jobs::request_stop(step, &job, why.clone()).await?;
                }
            }
        }
        step.objects.remove_all().await
    }
}

#[async_trait]
impl StateMachine for BackupAll {
    type State = TenantBackupState;
    type Slot = StoreSlot;
    const SAVES_ON_WAIT: bool = true;

    fn is_done(run: &TenantBackupState) -> bool {
        matches!(run.phase, TenantPhase::Done)
    }

    async fn advance(
        &self,
        step: &JobStep<'_>,
        run: &mut Checkpoint<TenantBackupState>,
    ) -> StepResult<()> {
        let run = &mut run.state;
        match run.phase {
            TenantPhase::Starting(_) => discover::check_predecessors(step, run).await,
            TenantPhase::Listing(_) | TenantPhase::AddingUnlisted(_) => {
                discover::list(step, run).await
            }
            TenantPhase::Listed(_) => discover::write_queue(step, run).await,
            TenantPhase::Dispatching(_) => dispatch::dispatch(step, run).await,
            TenantPhase::Drilling => drill::advance(step, run).await,
            TenantPhase::Done => Ok(()),
        }
    }
}
