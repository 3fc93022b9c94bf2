//! The start of a history job, which builds on the cursor and leaves its links alone.

use crate::backup::erased;
use crate::backup::state::{
    AttackWatch, BackupFindings, BackupPhase, BackupState, BaseCursor, DriveStage, DriveState,
    HistoryParams, KeptDownloads, RunParams, RunProgress, SharingStage,
};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{DriveCursor, new_snapshot_id};
use crate::jobs::{Admitted, Step, StepResult, lock};
use crate::model::{NoSnapshotReason, Progress};
use crate::repository::Repository;

/// Returns the job as done if no history is lacking. A cursor that cannot be read is left to the
/// next backup.
pub async fn finish_if_filled(
    repository: &Repository,
    run: &mut BackupState,
) -> Result<Option<Admitted>> {
    let cursor = repository.read_cursor().await?.and_then(|(cursor, _)| cursor.ok());
    if cursor.is_some_and(|cursor| cursor.files_lacking_history() > 0) {
        return Ok(None);
    }
    Ok(Some(run.end_early(repository, NoSnapshotReason::HistoryOnly)))
}

/// As [`begin`](super::begin), for a history job.
pub async fn begin_history(step: &Step<'_>, run: &mut BackupState) -> StepResult<()> {
    lock::take_last(step).await?;
    let owner_was_erased = erased::resume(step, run).await?;
    let Some((Ok(cursor), etag)) = step.repository.read_cursor().await? else {
        let message = "The last backup's cursor is gone or damaged. The next backup goes on.";
        return Err(Error::new(ErrorKind::Cancelled, message).into());
    };
    step.report_progress(Progress::FillingHistory { files: cursor.files_lacking_history() });
    let started_at = step.now();
    let previous = cursor.snapshot.as_ref().map(|last| last.snapshot_id.clone());
    let workload = step.repository.owner().workload();
    let params = RunParams {
        // No snapshot gets this id. It only marks the records whose index has grown.
        snapshot_id: new_snapshot_id(workload, started_at, step.job.id(), previous.as_deref()),
        started_at,
        scope: cursor.scope.clone(),
        scope_has_changed: false,
        base: Some(BaseCursor { job_id: cursor.job_id.clone(), etag }),
        last_snapshot: cursor.snapshot.clone(),
        previous_snapshot_id: previous,
        earlier_runs: cursor.runs.clone(),
        watch: AttackWatch::of(&cursor),
        owner_was_erased,
        history: Some(HistoryParams {
            until: started_at.after(step.limits.history_time),
            lock: cursor.lock,
        }),
    };
    let listed = std::mem::take(&mut run.discovery).covered;
    let start = |base: DriveCursor| {
        let tree = base.tree.clone();
        let is_due =
            tree.files_lacking_history > 0 && listed.iter().any(|it| it.id == tree.drive.id);
        let mut drive = DriveState::new(tree.drive.clone(), Some(base), None);
        drive.tree = tree;
        drive.sharing.stage = SharingStage::Done;
        drive.stage =
            if is_due { DriveStage::FillingHistory { after: None } } else { DriveStage::Done };
        drive.is_history_unchecked = is_due;
        drive
    };
    run.first_summary = Some(run.summary.clone());
    run.phase = BackupPhase::Running(Box::new(RunProgress {
        params,
        drives: cursor.drives.into_iter().map(start).collect(),
        next_page: 0,
        batches: 0,
        findings: BackupFindings::default(),
        // What unfinished backups have kept is for the next one that lists the drive.
        kept: KeptDownloads { is_gathered: true, ..KeptDownloads::default() },
    }));
    Ok(())
}
