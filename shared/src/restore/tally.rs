//! Adding up what came of every page, into the job's result.

use serde::de::IgnoredAny;

use super::itinerary::Notes;
use super::state::{Goal, Reading, Tally};
use crate::jobs::{Checkpoint, Outcomes, Page, Step, StepResult, TaskId};
use crate::model::{JobReport, RestoreResult, VerifyResult};
use crate::repository::Slot;

/// `None` if something is not done yet, and has been handed out again.
pub async fn tally(step: &Step<'_>, checkpoint: &mut Checkpoint<Reading>) -> StepResult<Option<JobReport>> {
    let reading = &mut checkpoint.state;
    if !reading.is_planned() {
        step.tasks().start(&[TaskId::Plan]).await?;
        return Ok(None);
    }
    while reading.tallied < reading.pages {
        let (page, _) = step.objects.require::<Page<IgnoredAny, Notes>>(Slot::Page(reading.tallied)).await?;
        let batches = Outcomes::<Tally>::collect(step, page.batch_ids(reading.tallied).collect()).await?;
        let Some(batches) = batches else { return Ok(None) };
        reading.tally.add(page.notes.tally);
        for batch in batches {
            checkpoint.cost.add(&batch.cost);
            batch.files.into_iter().for_each(|file| reading.tally.add(file));
        }
        reading.tallied += 1;
        step.yield_if_late()?;
    }

    let Tally { files, bytes, folders, files_missed, errors, skipped, warnings } = std::mem::take(&mut reading.tally);
    let (owner, snapshot_id, graph_cost) =
        (step.repository.owner().clone(), reading.snapshot_id.clone(), checkpoint.cost.clone());
    Ok(Some(match &reading.goal {
        Goal::Verify => JobReport::Verify(VerifyResult {
            owner,
            snapshot_id,
            total_checked: files + files_missed,
            passed: files,
            bytes_checked: bytes,
            failed_file_ids: errors.iter().map(|problem| problem.file_id.clone()).collect(),
            failures: errors,
            warnings,
            graph_cost,
        }),
        Goal::Restore(destination) => JobReport::Restore(RestoreResult {
            owner,
            snapshot_id,
            target_id: destination.target_id.clone(),
            destination: if destination.folder.is_empty() { "/".to_owned() } else { destination.folder.clone() },
            files_restored: files,
            bytes_restored: bytes,
            folders_created: folders,
            errors,
            skipped,
            files_not_restored: files_missed,
            warnings,
            graph_cost,
        }),
    }))
}
