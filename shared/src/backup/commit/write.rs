//! Writing a prepared commit: manifest, indexes, Object Locks, cursor. Every write can be repeated,
//! by the run or by its successor.

use super::indexing::update_indexes;
use super::repair::commit_repairs;
use super::retention::lock_snapshot;
use crate::backup::state::{BackupPhase, BackupState, BaseCursor, PendingCommit};
use crate::error::{Error, Result};
use crate::format::{Cursor, EndedRun};
use crate::jobs::{Checkpoint, JobStep, Step, StepResult, StoreSlot};
use crate::model::{BackupResult, BackupSummary, JobReport};
use crate::repository::RunObjects;
use crate::store::Put;

/// Writes what a prepared run has left to write, and returns its report. On a halt it saves how far
/// it has got.
pub async fn commit(step: &Step<'_>, run: &mut Checkpoint<BackupState>) -> StepResult<JobReport> {
    let objects = run.objects().clone();
    let BackupState { phase: BackupPhase::Committing(pending), summary, .. } = &mut run.state
    else {
        return Err(Error::internal("a run was committed before it was ready").into());
    };
    if let Err(halt) = write(step, &objects, pending, summary).await {
        return run.save_after(step, Err(halt)).await;
    }
    Ok(JobReport::Backup(vec![BackupResult {
        owner: step.repository.owner().clone(),
        snapshot: pending.snapshot(),
        healthy: summary.errors == 0 && summary.lock_failure.is_none(),
        summary: summary.clone(),
        graph_cost: run.cost.clone(),
        usage: Default::default(),
    }]))
}

/// Marks a run as abandoned, so that it can never commit. If its commit has already started,
/// changes nothing and returns its checkpoint: the caller must finish it.
pub async fn abandon(
    step: &JobStep<'_>,
    objects: &RunObjects,
) -> Result<Option<Checkpoint<BackupState>>> {
    let is_committing = |run: &BackupState| matches!(run.phase, BackupPhase::Committing(_));
    let fenced = Checkpoint::update(step, StoreSlot::state_of(objects), |run: &mut BackupState| {
        if !is_committing(run) {
            run.phase = BackupPhase::Abandoned;
        }
    });
    Ok(fenced.await?.filter(|run| is_committing(&run.state)))
}

async fn write(
    step: &Step<'_>,
    objects: &RunObjects,
    pending: &mut PendingCommit,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    // These create what is absent. Long after a duplicate invocation has done so, that could bring
    // back what a prune has removed since.
    let snapshot = async {
        if let Some(manifest) = &pending.manifest
            && pending.next_change_page == 0
        {
            step.repository.publish(manifest).await?;
        }
        step.repository.record_incidents(pending.cursor.incident.as_slice()).await?;
        commit_repairs(step, objects, pending, summary).await?;
        update_indexes(step, objects, pending, summary).await
    };
    step.while_claimed(snapshot).await?;
    lock_snapshot(step, pending, summary).await?;
    write_cursor(step, &with_log(pending, summary), pending.base.as_ref()).await
}

/// If another job has replaced the cursor, then this write was made already, and that job has built
/// on it. A run without changes only renews the cursor, and is written over.
async fn write_cursor(
    step: &Step<'_>,
    cursor: &Cursor,
    base: Option<&BaseCursor>,
) -> StepResult<()> {
    let repository = &step.repository;
    let Some(BaseCursor { job_id, etag }) = base else {
        // The first cursor has no ETag to go by, and its absence could also be an erasure's work.
        let create = async { Ok(repository.replace_cursor(cursor, None).await.map(drop)?) };
        return step.while_claimed(create).await;
    };
    if repository.replace_cursor(cursor, Some(etag.clone())).await? != Put::Rejected {
        return Ok(());
    }
    step.while_claimed(async { Ok(repository.replace_cursor_of(job_id, cursor).await?) }).await
}

/// Returns the cursor with the run in its log. A history job counts as part of the last backup.
fn with_log(pending: &PendingCommit, summary: &BackupSummary) -> Cursor {
    let mut cursor = pending.cursor.clone();
    let failures = summary.errors + u64::from(summary.lock_failure.is_some());
    let items = summary.failed_items.iter().map(ToString::to_string);
    let problems = summary.lock_failure.iter().chain(&summary.problems).cloned().chain(items);
    if pending.is_history {
        cursor.runs.add_failures(failures, problems);
    } else {
        cursor.runs.record(EndedRun { at: cursor.updated_at, failures }, problems);
    }
    cursor
}
