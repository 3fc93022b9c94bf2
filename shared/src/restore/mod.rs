//! Restore and verify: two ways of reading a snapshot back. Both walk it and hand its files out in batches; one
//! uploads each file, and the other only checks it.

mod check;
mod destination;
mod itinerary;
mod recognition;
mod state;
mod tally;
mod upload;

use async_trait::async_trait;

use self::state::{Goal, Reading, Tally};
use crate::error::{Error, Result};
use crate::jobs::{Admission, Admitted, BatchId, Checkpoint, JobStep, StepResult, Workflow, run_batch};
use crate::model::{Action, JobKind, JobReport, JobState};
use crate::repository::Manifest;

pub struct ReadBack;

#[async_trait]
impl Workflow for ReadBack {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let (reference, options) = match &admission.job.action {
            Action::Restore(options) => (&options.snapshot_id, Some(options)),
            Action::Verify(options) => (&options.snapshot_id, None),
            _ => return Err(Error::internal("a restore was handed another kind of job").into()),
        };
        let repository = admission.open().await?;
        let manifest = repository.manifest(reference).await?;
        let goal = match options {
            Some(options) => Goal::Restore(destination::choose(admission, options, &manifest).await?),
            None => Goal::Verify,
        };
        let tally = Tally { warnings: manifest.caveats(reference), ..Tally::default() };
        let Manifest { snapshot_id, scope, drives, .. } = manifest;
        let reading =
            Reading { snapshot_id, scope, drives, goal, position: Default::default(), pages: 0, tallied: 0, tally };
        Ok(Admitted::new(&repository, Some(repository.owner()), &reading)?)
    }

    async fn plan(&self, step: &JobStep<'_>) -> StepResult<()> {
        let step = &step.of_owner()?;
        let mut reading = Checkpoint::<Reading>::load(step).await?;
        let planned = itinerary::plan(step, &mut reading.state).await;
        reading.save_after(step, planned).await
    }

    async fn work(&self, step: &JobStep<'_>, batch: BatchId) -> StepResult<()> {
        let step = &step.of_owner()?;
        match step.job.status.kind {
            JobKind::Restore => run_batch(step, batch, &upload::Uploader { step }).await,
            _ => run_batch(step, batch, &check::Checker { step }).await,
        }
    }

    async fn finish(&self, step: &JobStep<'_>) -> StepResult<Option<JobReport>> {
        let step = &step.of_owner()?;
        let mut reading = Checkpoint::<Reading>::load(step).await?;
        match tally::tally(step, &mut reading).await {
            Ok(Some(report)) => Ok(Some(report)),
            unfinished => reading.save_after(step, unfinished).await,
        }
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        if step.job.status.kind == JobKind::Restore && step.job.status.state != JobState::Finished {
            upload::Uploader { step: &step.of_owner()? }.release_all().await?;
        }
        step.objects.remove_all().await
    }
}
