//! Publishing a run: manifest, index, locks, cursor. Every write can be repeated, by the run or by its successor.

use super::fetch::Fetched;
use super::retain::retain;
use super::state::{BaseCursor, Phase, Publication, Run};
use crate::error::{Error, Result};
use crate::jobs::{Checkpoint, JobStep, Outcomes, Step, StepResult};
use crate::model::{BackupResult, BackupSummary, JobReport};
use crate::repository::{ChangeType, Cursor, EndedRun, FileIndex, IndexRow, Manifest, RunObjects, Slot};
use crate::store::Put;
use crate::util::in_parallel;

pub async fn publish(step: &Step<'_>, run: &mut Checkpoint<Run>) -> StepResult<JobReport> {
    let objects = run.objects().clone();
    let Phase::Publishing(publication) = &mut run.state.phase else {
        return Err(Error::internal("a run was published before it was ready").into());
    };
    if let Err(halt) = write(step, &objects, publication, &mut run.state.summary).await {
        return run.save_after(step, Err(halt)).await;
    }
    Ok(JobReport::Backup(vec![BackupResult {
        owner: step.repository.owner().clone(),
        snapshot: publication.snapshot(),
        healthy: run.state.summary.errors == 0 && run.state.summary.lock_failure.is_none(),
        summary: run.state.summary.clone(),
        graph_cost: run.cost.clone(),
        usage: Default::default(),
    }]))
}

/// Bars a run from publishing. If it has begun to, it is answered instead, since it has to be finished.
pub async fn abandon(step: &JobStep<'_>, objects: &RunObjects) -> Result<Option<Checkpoint<Run>>> {
    while let Some(mut run) = Checkpoint::<Run>::find(objects, Slot::State).await? {
        if matches!(run.state.phase, Phase::Publishing(_)) {
            return Ok(Some(run));
        }
        run.state.phase = Phase::Abandoned;
        if run.try_save(step).await? {
            break;
        }
    }
    Ok(None)
}

async fn write(
    step: &Step<'_>,
    objects: &RunObjects,
    publication: &mut Publication,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    // These create what is absent. Long after a twin has, that could bring back what a prune has removed since.
    step.while_claimed(write_snapshot(step, objects, publication)).await?;
    retain(step, publication, summary).await?;
    log_run(&mut publication.cursor, summary);
    advance_cursor(step, publication).await
}

/// If another job has replaced the cursor, then this write was made already, and that job has built on it.
async fn advance_cursor(step: &Step<'_>, Publication { cursor, base, .. }: &Publication) -> StepResult<()> {
    let repository = &step.repository;
    let Some(BaseCursor { job_id, etag }) = base else {
        // The first cursor has no ETag to go by, and its absence could also be an erasure's work.
        return step.while_claimed(async { Ok(repository.replace_cursor(cursor, None).await.map(drop)?) }).await;
    };
    if repository.replace_cursor(cursor, Some(etag.clone())).await? != Put::Rejected {
        return Ok(());
    }
    let over_a_renewal = async {
        while let Some(etag) = repository.cursor_of(job_id).await?
            && repository.replace_cursor(cursor, Some(etag)).await? == Put::Rejected
        {}
        Ok(())
    };
    step.while_claimed(over_a_renewal).await
}

fn log_run(cursor: &mut Cursor, summary: &BackupSummary) {
    let failures = summary.errors + u64::from(summary.lock_failure.is_some());
    let items = summary.failed_items.iter().map(ToString::to_string);
    let problems = summary.lock_failure.iter().chain(&summary.failed_drives).cloned().chain(items);
    cursor.runs.record(EndedRun { at: cursor.updated_at, failures }, problems);
}

async fn write_snapshot(step: &Step<'_>, objects: &RunObjects, publication: &mut Publication) -> StepResult<()> {
    if let Some(manifest) = &publication.manifest {
        if publication.next_change_page == 0 {
            step.repository.publish(manifest).await?;
        }
        // Without its cursor a run takes every file for new, though earlier snapshots may have indexed it.
        let has_forgotten = publication.base.is_none()
            && step.repository.snapshot_ids().await?.iter().any(|id| *id != manifest.snapshot_id);
        while index_changes(step, manifest, publication.next_change_page, has_forgotten).await? {
            publication.next_change_page += 1;
            step.yield_if_late()?;
        }
    }
    while let Some(id) = publication.batches_with_versions.last() {
        let (outcomes, _) = objects.require(Slot::Outcomes(id.page, id.batch)).await?;
        index_versions(step, outcomes).await?;
        publication.batches_with_versions.pop();
        step.yield_if_late()?;
    }
    Ok(())
}

/// `false` if there is no such page of changes.
async fn index_changes(step: &Step<'_>, manifest: &Manifest, page: usize, has_forgotten: bool) -> Result<bool> {
    let Some(changes) = manifest.changes.page(&step.repository, page).await? else { return Ok(false) };
    let writes = changes.iter().filter(|change| change.record.is_file()).map(|change| async move {
        let row = FileIndex { rows: vec![IndexRow::new(&manifest.snapshot_id, change)], ..FileIndex::default() };
        let likely_new = change.change_type == ChangeType::Created && !has_forgotten;
        step.repository.add_to_index(&change.record.id, &row, likely_new).await
    });
    in_parallel(step.limits.requests_at_once, writes).await?;
    Ok(true)
}

async fn index_versions(step: &Step<'_>, outcomes: Outcomes<Fetched>) -> Result<()> {
    let files = outcomes.files.into_iter().filter_map(|file| Some((file.edit?, file.haul.versions)));
    let writes = files.filter(|(_, versions)| !versions.is_empty()).map(|(edit, versions)| async move {
        step.repository.add_to_index(edit.id(), &FileIndex { versions, ..FileIndex::default() }, false).await
    });
    in_parallel(step.limits.requests_at_once, writes).await.map(drop)
}
