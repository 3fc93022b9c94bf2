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
use crate::jobs::{Admission, Admitted, BatchId, Checkpoint, Step, StepResult, Workflow, run_batch};
use crate::model::{Action, JobKind, JobReport, JobState};
use crate::repository::{Manifest, is_latest};

pub struct ReadBack;

#[async_trait]
impl Workflow for ReadBack {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let Admission { job, tenant, graph, .. } = admission;
        let (reference, options) = match &job.action {
            Action::Restore(options) => (&options.snapshot_id, Some(options)),
            Action::Verify(options) => (&options.snapshot_id, None),
            Action::Backup(_) => return Err(Error::internal("a restore was handed a backup").into()),
        };
        let key = tenant.vault.open(&*tenant.store).await?;
        let repository = admission.repository(key, graph.resolve(job.workload, &job.owner).await?);
        let manifest = repository.manifest(reference).await?;
        let goal = match options {
            Some(options) => Goal::Restore(destination::choose(admission, options, &manifest).await?),
            None => Goal::Verify,
        };
        let tally = Tally { warnings: caveats(&manifest, is_latest(reference)), ..Tally::default() };
        let Manifest { snapshot_id, scope, drives, .. } = manifest;
        let reading =
            Reading { snapshot_id, scope, drives, goal, position: Default::default(), pages: 0, tallied: 0, tally };
        Ok(Admitted::new(repository, &reading)?)
    }

    async fn plan(&self, step: &Step<'_>) -> StepResult<()> {
        let mut reading = Checkpoint::<Reading>::load(step).await?;
        let planned = itinerary::plan(step, &mut reading.state).await;
        reading.save_after(step, planned).await
    }

    async fn work(&self, step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        match step.job.status.kind {
            JobKind::Restore => run_batch(step, batch, &upload::Uploader { step }).await,
            _ => run_batch(step, batch, &check::Checker { step }).await,
        }
    }

    async fn finish(&self, step: &Step<'_>) -> StepResult<Option<JobReport>> {
        let mut reading = Checkpoint::<Reading>::load(step).await?;
        match tally::tally(step, &mut reading).await {
            Ok(Some(report)) => Ok(Some(report)),
            unfinished => reading.save_after(step, unfinished).await,
        }
    }

    async fn release(&self, step: &Step<'_>) -> Result<()> {
        if step.job.status.kind == JobKind::Restore && step.job.status.state != JobState::Finished {
            upload::Uploader { step }.release_all().await?;
        }
        step.objects.remove_all().await
    }
}

/// What someone who counts on this snapshot should know of it.
fn caveats(manifest: &Manifest, is_latest: bool) -> Vec<String> {
    let mut caveats = Vec::new();
    if let Some(scope) = manifest.scope.as_ref().filter(|_| is_latest) {
        caveats.push(format!("The latest snapshot only holds the folder {scope}. list-snapshots shows the others."));
    }
    if is_latest && !manifest.healthy {
        caveats.push("The latest snapshot is from a backup that could not store everything.".to_owned());
    }
    caveats.extend(manifest.drives.iter().filter_map(|drive| {
        let (name, reason) = (&drive.drive.name, drive.stale.as_ref()?);
        Some(format!(
            "{name} could not be read for this snapshot ({reason}), which holds it as an earlier backup saw it."
        ))
    }));
    caveats
}
