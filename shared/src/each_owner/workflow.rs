//! Starts a child job for each owner, a few at a time, and gathers their outcomes.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::listing::{Assignment, Assignments};
use crate::error::{Error, Result};
use crate::jobs::{
    self, Admission, Admitted, Checkpoint, ChildJob, Halt, JobRecord, JobStep, PhasedJob,
    StateMachine, StepResult, StoreSlot, drive,
};
use crate::model::{Action, JobReport, JobUsage, OwnerResult, TenantProgress, TenantResult};
use crate::repository::Slot;
use crate::store::Put;
use crate::util::in_parallel;

const ASSIGNMENTS: Slot = Slot::Page(0);

/// What one kind of job does for each owner.
#[async_trait]
pub trait OwnerWork: Send + Sync {
    /// What was asked for, as admission has settled it.
    type Request: Serialize + DeserializeOwned + Send + Sync;
    /// What an owner's row says.
    type Counts: Clone + Serialize + DeserializeOwned + Send + Sync;

    /// Checks the request.
    async fn request(&self, admission: &Admission<'_>) -> StepResult<Self::Request>;

    /// Lists what is to be done for whom.
    async fn assign(
        &self,
        step: &JobStep<'_>,
        request: &Self::Request,
    ) -> Result<Assignments<Self::Counts>>;

    /// Fills in an owner's row from the report of its job. It must be safe to repeat.
    async fn count(
        &self,
        step: &JobStep<'_>,
        row: &mut OwnerResult<Self::Counts>,
        report: JobReport,
    ) -> Result<()>;

    /// Checks what an owner's job has done. After a halt it is called again, with the row as it
    /// has left it.
    async fn inspect(
        &self,
        _step: &JobStep<'_>,
        _job: (&Action, &JobRecord),
        _row: &mut OwnerResult<Self::Counts>,
    ) -> StepResult<()> {
        Ok(())
    }

    /// Cleans up once every owner is done, and returns what has failed. It must be safe to repeat.
    async fn conclude(&self, _: &JobStep<'_>, _: &Self::Request) -> StepResult<Vec<String>> {
        Ok(Vec::new())
    }

    /// Cleans up, as far as it can, after a job that has ended early.
    async fn release(&self, _step: &JobStep<'_>) {}

    /// Returns how many files and bytes a row stands for.
    fn volume(&self, counts: &Self::Counts) -> (u64, u64);

    /// Turns the rows into the job's report.
    async fn report(
        &self,
        step: &JobStep<'_>,
        request: Self::Request,
        result: TenantResult<Self::Counts>,
    ) -> Result<JobReport>;
}

/// The workflow of the jobs that do `W`.
pub struct EachOwner<W>(pub W);

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct EachOwnerState<W: OwnerWork> {
    request: W::Request,
    requested_by: Option<String>,
    /// How many assignments have been taken from the list.
    taken: usize,
    /// The places of those whose job is under way.
    running: Vec<usize>,
    /// The rows of those that are done, by their places.
    rows: BTreeMap<usize, OwnerResult<W::Counts>>,
    /// The rows of running ones whose inspection has halted.
    halted: BTreeMap<usize, OwnerResult<W::Counts>>,
    errors: Vec<String>,
    usage: JobUsage,
    is_done: bool,
}

#[async_trait]
impl<W: OwnerWork> PhasedJob for EachOwner<W> {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let state = EachOwnerState::<W> {
            request: self.0.request(admission).await?,
            requested_by: admission.job.requested_by.clone(),
            taken: 0,
            running: Vec::new(),
            rows: BTreeMap::new(),
            halted: BTreeMap::new(),
            errors: Vec::new(),
            usage: JobUsage::default(),
            is_done: false,
        };
        Ok(Admitted::new(&admission.existing_bucket()?, None, &state)?)
    }

    async fn run(&self, step: &JobStep<'_>) -> StepResult<()> {
        let mut run = Checkpoint::<EachOwnerState<W>>::load(step).await?;
        let assignments = self.assignments(step, &run.state.request).await?;
        drive(step, &Dispatcher { work: &self.0, assignments: assignments.owners }, &mut run).await
    }

    async fn report(&self, step: &JobStep<'_>) -> Result<Option<JobReport>> {
        let run = Checkpoint::<EachOwnerState<W>>::load(step).await?.state;
        if !run.is_done {
            return Ok(None);
        }
        let mut result = TenantResult {
            errors: [self.assignments(step, &run.request).await?.errors, run.errors].concat(),
            owners: run.rows.into_values().collect(),
            usage: run.usage,
            ..TenantResult::new(step.job.status.tenant_id.clone(), false)
        };
        step.bucket.drop_erased(&mut result.owners, |it| &it.owner).await?;
        self.0.report(step, run.request, result).await.map(Some)
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        if let Some(why) = &step.job.status.error
            && let Some(run) =
                Checkpoint::<EachOwnerState<W>>::find(&step.objects, Slot::State).await?
        {
            // The last round may have started jobs that the checkpoint does not show.
            let unsaved = run.state.taken..run.state.taken + step.limits.owners_at_once;
            for place in run.state.running.into_iter().chain(unsaved) {
                let child = JobRecord::find(step, &child_id(step, place)).await?;
                if let Some(child) = child.filter(|child| !child.status.state.has_ended()) {
                    jobs::request_stop(step, &child, why.clone()).await?;
                }
            }
            self.0.release(step).await;
        }
        step.objects.remove_all().await
    }
}

impl<W: OwnerWork> EachOwner<W> {
    /// Returns the stored list, and makes it if there is none yet.
    async fn assignments(
        &self,
        step: &JobStep<'_>,
        request: &W::Request,
    ) -> Result<Assignments<W::Counts>> {
        if let Some((stored, _)) = step.objects.read(ASSIGNMENTS).await? {
            return Ok(stored);
        }
        let ours = self.0.assign(step, request).await?;
        if step.objects.write(ASSIGNMENTS, &ours, None).await? == Put::Rejected {
            return Ok(step.objects.require(ASSIGNMENTS).await?.0);
        }
        Ok(ours)
    }
}

/// Returns the id of the job for the owner at this place in the list. It is the same for every
/// invocation, so that no job is started twice.
fn child_id(step: &JobStep<'_>, place: usize) -> String {
    format!("{}.{}", step.job.id(), place + 1)
}

/// One step's part of the work.
struct Dispatcher<'a, W: OwnerWork> {
    work: &'a W,
    assignments: Vec<Assignment<W::Counts>>,
}

#[async_trait]
impl<W: OwnerWork> StateMachine for Dispatcher<'_, W> {
    type State = EachOwnerState<W>;
    type Slot = StoreSlot;
    const SAVES_ON_WAIT: bool = true;

    fn is_done(run: &Self::State) -> bool {
        run.is_done
    }

    async fn advance(
        &self,
        step: &JobStep<'_>,
        run: &mut Checkpoint<Self::State>,
    ) -> StepResult<()> {
        let run = &mut run.state;
        self.gather(step, run).await?;
        let free = step.limits.owners_at_once.saturating_sub(run.running.len());
        let next = run.taken..self.assignments.len().min(run.taken + free);
        let starts = next.clone().map(|place| self.start(step, run, place));
        in_parallel(step.limits.requests_at_once, starts).await?;
        let mut has_room = false;
        for (place, assignment) in next.clone().zip(&self.assignments[next.clone()]) {
            if assignment.action.is_some() {
                run.running.push(place);
            } else {
                run.rows.insert(place, assignment.row.clone());
                has_room = true;
            }
        }
        run.taken = next.end;
        step.report_owners(self.progress(step, run)).await?;
        if run.rows.len() == self.assignments.len() {
            run.errors = self.work.conclude(step, &run.request).await?;
            run.is_done = true;
        }
        if run.is_done || has_room { Ok(()) } else { Err(Halt::Poll(None)) }
    }
}

impl<W: OwnerWork> Dispatcher<'_, W> {
    /// Makes the rows of the jobs that have ended. If one of them halts, the others are kept.
    async fn gather(&self, step: &JobStep<'_>, run: &mut EachOwnerState<W>) -> StepResult<()> {
        let state = &*run;
        let checks = run.running.iter().map(|&place| async move {
            let job = JobRecord::load(step, &child_id(step, place)).await?;
            if job.status.state.has_ended() {
                let row = state.halted.get(&place).unwrap_or(&self.assignments[place].row);
                let mut row = row.clone();
                let filled = self.fill_in(step, place, &job, &mut row).await;
                return Ok(Some((place, row, filled.map(|()| job.status.usage))));
            }
            if job.is_overdue(step) {
                self.start(step, state, place).await?;
            }
            Ok::<_, Error>(None)
        });
        let mut outcome = Ok(());
        for (place, row, filled) in
            in_parallel(step.limits.requests_at_once, checks).await?.into_iter().flatten()
        {
            match filled {
                Ok(usage) => {
                    run.halted.remove(&place);
                    run.rows.insert(place, row);
                    run.usage.add(usage);
                }
                Err(halt) => {
                    run.halted.insert(place, row);
                    outcome = Err(halt);
                }
            }
        }
        run.running.retain(|place| !run.rows.contains_key(place));
        outcome
    }

    async fn fill_in(
        &self,
        step: &JobStep<'_>,
        place: usize,
        job: &JobRecord,
        row: &mut OwnerResult<W::Counts>,
    ) -> StepResult<()> {
        row.job_id = Some(job.id().to_owned());
        if let Some(error) = &job.status.error {
            row.problem = Some(error.to_string());
            return Ok(());
        }
        let filled = async {
            let report = jobs::report_of_child(step, job).await?;
            let report = report.ok_or_else(|| Error::corrupt("The job's result is gone."))?;
            self.work.count(step, row, report).await?;
            let action = self.assignments[place].action.as_ref().ok_or_else(wrong_kind)?;
            self.work.inspect(step, (action, job), row).await
        };
        match filled.await {
            Err(Halt::Failed(error)) if !error.is_transient() => {
                row.problem.get_or_insert(error.to_string());
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Queues an owner's job, if it has one. A repeat only sends its message again.
    async fn start(&self, step: &JobStep<'_>, run: &EachOwnerState<W>, place: usize) -> Result<()> {
        let Assignment { row, action } = &self.assignments[place];
        let Some(action) = Option::<Action>::clone(action) else { return Ok(()) };
        let child = ChildJob {
            job_id: child_id(step, place),
            owner: row.owner.clone(),
            action,
            requested_by: run.requested_by.clone(),
        };
        jobs::start_child(step, step.job, child).await
    }

    fn progress(&self, step: &JobStep<'_>, run: &EachOwnerState<W>) -> TenantProgress {
        let volumes = || run.rows.values().map(|row| self.work.volume(&row.counts));
        TenantProgress {
            began_at: step.job.status.created_at,
            owners: self.assignments.len() as u64,
            owners_started: run.taken as u64,
            owners_done: run.rows.len() as u64,
            files: volumes().map(|(files, _)| files).sum(),
            bytes: volumes().map(|(_, bytes)| bytes).sum(),
            graph_units: run.usage.graph_units,
        }
    }
}

/// Returns the error for a job whose action or whose child's report is of another kind.
pub fn wrong_kind() -> Error {
    Error::internal("a job for each owner was handed another kind of job")
}
