//! The steps that make up a kind of job, and the context that each step is given.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;

use super::tasks::{CLAIM_MARGIN, TaskRow};
use super::{
    Admission, Admitted, BatchId, ClockCheck, Context, Halt, JobRecord, Limits, Services,
    StepResult, Tasks, Tenant, authority,
};
use crate::clock::{TimeExt, only_until};
use crate::error::{Error, Result};
use crate::graph::{Graph, GraphClient};
use crate::model::{JobKind, JobReport, Owner};
use crate::repository::{Bucket, Repository, RunObjects};
use crate::source::Priority;

/// A step that ends in order resets the count of crashes. So after this many, a step does only one
/// piece of work, and a job that is getting on is not ended for its bad luck.
const CRASHES_BEFORE_SHORT_STEPS: u32 = 10;

/// The steps of one kind of job. Any of them may be cut short at any await, and may run twice,
/// late, or at the same time as a duplicate invocation.
#[async_trait]
pub trait Workflow: Send + Sync {
    /// Checks the request, changing nothing if it is bad, and makes the job's first checkpoint.
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted>;

    /// Hands out batches until there is no more work.
    async fn plan(&self, step: &JobStep<'_>) -> StepResult<()>;

    /// Does one batch that `plan` has handed out.
    async fn work(&self, step: &JobStep<'_>, batch: BatchId) -> StepResult<()>;

    /// Returns the job's report, or `None` if it has found work undone and has handed that out
    /// again.
    async fn finish(&self, step: &JobStep<'_>) -> StepResult<Option<JobReport>>;

    /// Makes sure that the job will never take effect. Returns `false` if it is too late for that.
    async fn abandon(&self, _step: &JobStep<'_>) -> Result<bool> {
        Ok(true)
    }

    /// Is told of an error that has halted the job without ending it, so that it can still be
    /// resumed.
    async fn stalled(&self, _step: &JobStep<'_>, _error: &Error) {}

    /// Gives up whatever a job that has ended still holds.
    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        step.objects.remove_all().await
    }

    /// Returns the bucket in which the job takes its owner lock.
    async fn locked_bucket(&self, step: &JobStep<'_>) -> Result<Bucket> {
        Ok(step.bucket.clone())
    }

    /// Saves what it can of the work of a dead job of this kind, whose run objects cannot be read
    /// and are about to be removed.
    async fn salvage(&self, _successor: &Step<'_>) -> StepResult<()> {
        Ok(())
    }

    /// Settles what a job of this kind left when it lost the owner's lock. `successor` is about to
    /// take it.
    async fn supersede(&self, successor: &Step<'_>, job_id: &str) -> StepResult<()> {
        Ok(successor.objects_of(job_id).remove_all().await?)
    }
}

/// The context of one step of any job.
pub struct JobStep<'a> {
    pub context: &'a Context<'a>,
    pub job: &'a JobRecord,
    pub bucket: Bucket,
    pub objects: RunObjects,
    pub graph: Graph,
    /// Those of the process, fitted to the job's workload.
    pub limits: Limits,
    /// How many invocations in a row have died at this task.
    pub crashes: u32,
    /// Whether an earlier invocation may have done things that the checkpoint does not show.
    pub follows_a_fault: bool,
    pub(super) progressed: AtomicBool,
}

impl<'a> JobStep<'a> {
    /// Opens a job's objects, for something other than one of its tasks.
    pub async fn open(context: &'a Context<'a>, job: &'a JobRecord) -> Result<Self> {
        Self::for_task(context, job, &TaskRow::default()).await
    }

    pub(super) async fn for_task(
        context: &'a Context<'a>,
        job: &'a JobRecord,
        task: &TaskRow,
    ) -> Result<Self> {
        let tenant = context.tenants.get(&job.status.tenant_id).await?;
        let key = match job.status.kind {
            JobKind::Purge => tenant.key_cache.open_unless_gone(&*tenant.store).await?,
            _ => tenant.key_cache.open(&*tenant.store).await?,
        };
        let limits = context.limits_for(job.status.owner.as_ref());
        let bucket = Bucket::new(tenant.store.clone(), key, limits.requests_at_once);
        let bucket = bucket.with_page_bytes(limits.page_bytes).with_clock(context.clock.clone());
        let deadline = Some(context.deadline.clone());
        Ok(Self {
            context,
            job,
            objects: run_objects(context, job, &bucket).await?,
            bucket,
            graph: Graph::new(
                graph_client(context, &tenant, job).await?,
                priority(job.status.kind),
                deadline,
                task.attempts.clone(),
            )
            .with_requests_at_once(limits.requests_at_once),
            limits,
            crashes: task.crashes,
            follows_a_fault: task.has_had_a_fault,
            progressed: AtomicBool::new(false),
        })
    }

    /// Returns the step with the repository of the job's owner. Fails for a job that has none.
    pub fn of_owner(&self) -> Result<Step<'_>> {
        let owner = self
            .job
            .status
            .owner
            .clone()
            .ok_or_else(|| Error::internal("a job has begun without an owner"))?;
        Ok(self.of(owner))
    }

    /// Returns the step with any owner's repository.
    pub fn of(&self, owner: Owner) -> Step<'_> {
        Step { base: self, repository: self.bucket.repository(owner) }
    }

    /// Returns the step as a lock in another bucket sees it: whoever held that lock before has left
    /// its objects there.
    pub async fn in_bucket(&self, bucket: Bucket) -> Result<Self> {
        let graph = Graph::unhurried(self.graph.client());
        Ok(Self {
            bucket,
            objects: self.objects.clone(),
            graph,
            limits: self.limits.clone(),
            progressed: AtomicBool::new(false),
            ..*self
        })
    }

    /// Reads the job's report from the ledger or the store. Returns `None` if it has none.
    pub async fn report(&self) -> Result<Option<JobReport>> {
        match (&self.job.report, &self.job.sealed_report) {
            (Some(report), _) => Ok(Some(report.clone())),
            (None, Some(sealed)) => self.objects.open_report(sealed).map(Some),
            (None, None) => self.objects.report().await,
        }
    }

    /// Fails if this machine's clock is wrong. It can have been changed since the job began.
    pub async fn check_clock(&self) -> Result<ClockCheck> {
        let tenant = self.tenants.get(&self.job.status.tenant_id).await?;
        tenant.check_clock_by(self.graph.client(), &*self.clock).await
    }

    pub fn tasks(&self) -> Tasks<'a> {
        Tasks::new(self.context, self.job)
    }

    /// Halts with [`Halt::Continue`] if the deadline is near, or the task keeps crashing. Call it
    /// after each piece of work and never before the first, so that every invocation makes
    /// progress.
    pub fn yield_if_late(&self) -> StepResult<()> {
        if self.context.deadline.is_near() || self.crashes >= CRASHES_BEFORE_SHORT_STEPS {
            return Err(Halt::Continue);
        }
        Ok(())
    }

    /// Runs `work`, but gives it up before another invocation can claim the task. A function has
    /// been ended by then, but a process may only have slept.
    pub async fn while_claimed<T>(
        &self,
        work: impl Future<Output = StepResult<T>>,
    ) -> StepResult<T> {
        let until = self.context.deadline.ends_at().after(CLAIM_MARGIN / 2);
        only_until(&*self.clock, until, work).await.unwrap_or(Err(Halt::Continue))
    }
}

impl Deref for JobStep<'_> {
    type Target = Services;

    fn deref(&self) -> &Services {
        self.context
    }
}

/// A step of a job that is about one owner or site.
pub struct Step<'a> {
    base: &'a JobStep<'a>,
    pub repository: Repository,
}

impl Step<'_> {
    /// Returns the run objects of another job of the same owner.
    pub fn objects_of(&self, job_id: &str) -> RunObjects {
        RunObjects::new(&self.bucket, Some(self.repository.owner()), job_id)
    }
}

impl<'a> Deref for Step<'a> {
    type Target = JobStep<'a>;

    fn deref(&self) -> &JobStep<'a> {
        self.base
    }
}

/// Returns the client of the tenant that a job talks to. A restore into another tenant can be read,
/// cancelled and cleaned up without that one's settings: only its calls to Graph fail then.
async fn graph_client(
    services: &Services,
    tenant: &Tenant,
    job: &JobRecord,
) -> Result<Arc<GraphClient>> {
    let Some(target) = &job.status.target_tenant_id else { return Ok(tenant.graph.clone()) };
    let client = async {
        authority::check_target_tenant(services, Some(target))?;
        services.tenants.graph_for(&job.status.tenant_id, Some(target)).await
    };
    match client.await {
        Err(error) if !error.is_transient() => Ok(Arc::new(tenant.graph.refusing(error))),
        client => client,
    }
}

/// Returns where a job keeps its run objects. An embedded job that only reads the store keeps them
/// in the scratch store.
pub(super) async fn run_objects(
    services: &Services,
    job: &JobRecord,
    bucket: &Bucket,
) -> Result<RunObjects> {
    let home = match &services.scratch {
        Some(scratch) if job.is_read_only && job.runner.is_some() => {
            scratch.provision().await?;
            bucket.in_store(scratch.clone())
        }
        _ => bucket.clone(),
    };
    Ok(RunObjects::new(&home, job.status.owner.as_ref(), job.id()))
}

/// Restores go ahead of other jobs in the Graph budget.
pub(super) fn priority(kind: JobKind) -> Priority {
    if kind.writes_to_drives() { Priority::Urgent } else { Priority::Background }
}
