//! Preparing a commit, up to the point of no return: building each drive's tree, and deciding what
//! to write.

use super::deletions::check_deletions;
use super::detect::detect;
use super::diff::TreeDiff;
use super::history::check_history;
use super::look_ups::{look_up_deletions, look_up_missing};
use super::repair::apply_repairs;
use super::sharing::record_sharing;
use crate::backup::apply::{Applied, apply_pages};
use crate::backup::later_changes::LaterChanges;
use crate::backup::state::{
    AttackWatch, BackupFindings, BackupPhase, BackupState, DeletionCheck, DriveOutcome, DriveStage,
    DriveState, HistoryParams, Locking, PendingCommit, RunParams, RunProgress, SharingStage,
};
use crate::error::Result;
use crate::format::{Cursor, DriveCursor, LastSnapshot, Manifest};
use crate::jobs::{Checkpoint, Step, StepResult, TaskId, lock};
use crate::model::{BackupOptions, BackupSummary, NoSnapshotReason};
use crate::repository::ReachableWalk;

/// How far preparing has got.
pub enum Prepared {
    /// The checkpoint holds everything that is to be written.
    Ready,
    /// Something has turned out not to be done, and has been handed out again.
    WorkRemains,
}

/// Takes the run to [`BackupPhase::Committing`]. The caller saves that. Fails if the run has been
/// abandoned.
pub async fn prepare(step: &Step<'_>, run: &mut Checkpoint<BackupState>) -> StepResult<Prepared> {
    let BackupState { options, summary, phase, .. } = &mut run.state;
    let progress = match phase {
        BackupPhase::Committing(_) => return Ok(Prepared::Ready),
        BackupPhase::Abandoned => {
            return Err(step.job.stop.clone().unwrap_or_else(lock::taken_over).into());
        }
        BackupPhase::Running(it) if it.drives.iter().all(DriveState::is_planned) => it,
        BackupPhase::Waiting | BackupPhase::Running(_) => {
            step.tasks().start(&[TaskId::Plan]).await?;
            return Ok(Prepared::WorkRemains);
        }
    };
    let RunProgress { params, drives, findings, .. } = &mut **progress;
    for drive in drives {
        while !matches!(drive.stage, DriveStage::Done) {
            if matches!(drive.stage, DriveStage::Planned)
                && apply_pages(step, drive, findings, summary, &mut run.cost).await? != Applied::All
            {
                return Ok(Prepared::WorkRemains);
            }
            drive.stage = advance(step, options, params, drive, findings, summary).await?;
            step.yield_if_late()?;
        }
    }
    if let Some(history) = progress.params.history {
        let commit = history_commit(step, progress, options, history, summary);
        *phase = BackupPhase::Committing(Box::new(commit));
        return Ok(Prepared::Ready);
    }
    let watch = detect(step, progress, summary).await?;
    summarize(progress, summary);
    if let Some(incident) = watch.incident.as_ref().filter(|incident| incident.is_open()) {
        let incident = step.repository.describe_incident(incident).await?;
        summary.snapshot_before_mass_change.clone_from(&incident.last_clean_snapshot);
        summary.warn(incident.to_string());
        summary.incident = Some(incident);
    }
    let is_healthy = summary.errors == 0;
    let no_snapshot = why_no_snapshot(step, progress, options, is_healthy).await?;
    // A reason is only given for a healthy run.
    summary.no_snapshot_reason = if is_healthy { no_snapshot } else { None };
    let commit = pending_commit(step, progress, options, watch, no_snapshot.is_none(), is_healthy);
    summary.history_pending = commit.cursor.files_lacking_history();
    *phase = BackupPhase::Committing(Box::new(commit));
    Ok(Prepared::Ready)
}

/// Does one round of work on a drive whose pages have been applied. Returns its next stage.
async fn advance(
    step: &Step<'_>,
    options: &BackupOptions,
    params: &RunParams,
    drive: &mut DriveState,
    findings: &mut BackupFindings,
    summary: &mut BackupSummary,
) -> StepResult<DriveStage> {
    let workload = step.repository.owner().workload();
    let source = &*step.source_covering(options);
    // A drive without a feed of changes is listed until its listing is sure to be whole.
    let has_unproved_deletions = workload.looks_up_deletions()
        && !drive.has_looked_up_deletions
        && source.has_change_feed(drive.id());
    Ok(match drive.stage.clone() {
        DriveStage::Planned if has_unproved_deletions => {
            drive.has_looked_up_deletions = true;
            DriveStage::LookingUpDeletions { position: None }
        }
        DriveStage::LookingUpDeletions { position } => {
            match look_up_deletions(step, source, drive, position.as_deref()).await? {
                None => DriveStage::Planned,
                position => DriveStage::LookingUpDeletions { position },
            }
        }
        DriveStage::Planned if drive.has_files_not_found && workload.looks_up_deletions() => {
            drive.has_files_not_found = false;
            DriveStage::LookingUpMissing { after: None }
        }
        DriveStage::LookingUpMissing { after } => {
            match look_up_missing(step, source, drive, after.as_deref()).await? {
                None => DriveStage::Planned,
                after => DriveStage::LookingUpMissing { after },
            }
        }
        DriveStage::Planned if drive.is_history_unchecked => {
            let changes = LaterChanges::since(drive.id(), drive.base.delta_link.as_deref());
            DriveStage::CheckingHistory(Box::new(DeletionCheck { changes, after: None }))
        }
        DriveStage::CheckingHistory(check) => {
            match check_history(step, drive, *check, summary).await? {
                Some(check) => DriveStage::CheckingHistory(Box::new(check)),
                None => DriveStage::Diffing { position: None },
            }
        }
        DriveStage::Planned if drive.has_files_not_found => {
            DriveStage::CheckingDeletions(Box::new(DeletionCheck::begin(drive)))
        }
        DriveStage::CheckingDeletions(check) => {
            match check_deletions(step, params, drive, *check).await? {
                Some(check) => DriveStage::CheckingDeletions(Box::new(check)),
                None => {
                    drive.has_files_not_found = false;
                    DriveStage::Planned
                }
            }
        }
        DriveStage::Planned
            if workload.has_sharing() && drive.sharing.stage != SharingStage::Done =>
        {
            record_sharing(step, params, drive, findings, summary).await?;
            DriveStage::Planned
        }
        DriveStage::Planned if findings.batches_with_repairs.is_empty() => {
            DriveStage::Diffing { position: None }
        }
        DriveStage::Planned => DriveStage::ApplyingRepairs { done: 0 },
        DriveStage::ApplyingRepairs { done } => match findings.batches_with_repairs.get(done) {
            Some(batch) => {
                apply_repairs(step, drive, &params.snapshot_id, *batch).await?;
                DriveStage::ApplyingRepairs { done: done + 1 }
            }
            None => DriveStage::Diffing { position: None },
        },
        DriveStage::Diffing { position } => {
            let mut diff = TreeDiff::new(step, params, drive, findings, summary);
            match diff.note_changes(position.as_deref()).await? {
                None => DriveStage::ReportingFailures { after: None },
                position => DriveStage::Diffing { position },
            }
        }
        DriveStage::ReportingFailures { after } => {
            let mut diff = TreeDiff::new(step, params, drive, findings, summary);
            match diff.note_failures(after.as_deref()).await? {
                None => DriveStage::Done,
                after => DriveStage::ReportingFailures { after },
            }
        }
        _ => DriveStage::Done,
    })
}

/// Adds what can only be said of the run as a whole.
fn summarize(progress: &RunProgress, summary: &mut BackupSummary) {
    let RunProgress { params, findings, drives, .. } = progress;
    if let Some(scope) = &params.scope
        && !findings.scope_was_found
        && summary.problems.is_empty()
    {
        summary
            .fail(format!("{scope}: there is no such folder. Check the path that --folder names."));
    }
    for drive in drives.iter().filter(|drive| drive.outcome == DriveOutcome::Gone) {
        let name = drive.name();
        summary.warn(format!("{name} no longer exists. Earlier snapshots still hold its files."));
    }
    summary.notebooks = findings.notebooks.len() as u64;
    for notebook in findings.notebooks.values() {
        summary.notebook_files_stored += notebook.stored;
        if !notebook.failed.is_empty() {
            summary.warn(format!(
                "Notebook {} is INCOMPLETE: {} of its files are not backed up ({}).",
                notebook.path,
                notebook.failed.len(),
                notebook.failed.join(", ")
            ));
        }
    }
}

/// Returns `None` if a snapshot is to be written: when something has changed, and whenever the last
/// one no longer tells the truth.
async fn why_no_snapshot(
    step: &Step<'_>,
    progress: &RunProgress,
    options: &BackupOptions,
    is_healthy: bool,
) -> Result<Option<NoSnapshotReason>> {
    let RunProgress { params, drives, findings, .. } = progress;
    let has_repaired =
        !findings.damaged_snapshots.is_empty() || !findings.batches_with_repairs.is_empty();
    // Older versions that have been caught up on are only locked with a snapshot.
    let has_caught_up = !findings.batches_with_versions.is_empty();
    if findings.changes.count > 0 || has_repaired || has_caught_up {
        return Ok(None);
    }
    let Some(last) = &params.last_snapshot else {
        let is_wanted = is_healthy && has_anything_to_show(step, drives).await?;
        return Ok(if is_wanted { None } else { Some(NoSnapshotReason::NoContent) });
    };
    let drives_differ = drives.iter().any(|drive| match drive.outcome {
        DriveOutcome::Listed { .. } => drive.is_new || drive.tree.drive != drive.base.tree.drive,
        DriveOutcome::Gone => true,
        DriveOutcome::Pending | DriveOutcome::Failed(_) => false,
    });
    let has_new_scope = (params.scope_has_changed || last.is_outdated)
        && (params.scope.is_none() || findings.scope_was_found);
    let is_wanted = options.force_full
        || drives_differ
        || findings.sharing_has_changed
        || has_new_scope
        || (is_healthy && !last.healthy)
        || !step.repository.has_sound_manifest(&last.snapshot_id).await?;
    Ok(if is_wanted { None } else { Some(NoSnapshotReason::NoChanges) })
}

/// A run with another scope may have seen folders and made no snapshot of them. And where the
/// cursor has been lost, an empty drive is news if some snapshot still shows files.
async fn has_anything_to_show(step: &Step<'_>, drives: &[DriveState]) -> Result<bool> {
    for DriveState { tree, .. } in drives {
        if step.repository.tree(tree.root_page).next_child(&tree.root_id, None).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(!step.repository.snapshot_ids().await?.is_empty())
}

fn pending_commit(
    step: &Step<'_>,
    progress: &mut RunProgress,
    options: &BackupOptions,
    watch: AttackWatch,
    wants_snapshot: bool,
    healthy: bool,
) -> PendingCommit {
    let findings = std::mem::take(&mut progress.findings);
    let params = &progress.params;
    let drives: Vec<DriveCursor> =
        progress.drives.iter().filter_map(|drive| drive_cursor(drive, params)).collect();
    let mut manifest = None;
    let mut snapshot = params.last_snapshot.clone();
    if wants_snapshot {
        let snapshot_id = params.snapshot_id.clone();
        let created_at = params.started_at;
        manifest = Some(Manifest {
            owner: step.repository.owner().clone(),
            snapshot_id: snapshot_id.clone(),
            created_at,
            healthy,
            scope: params.scope.clone(),
            drives: drives.iter().map(|drive| drive.tree.clone()).collect(),
            changes: findings.changes,
            notes: Default::default(),
        });
        snapshot = Some(LastSnapshot { snapshot_id, created_at, healthy, is_outdated: false });
    } else if let Some(last) = &mut snapshot {
        last.is_outdated |= params.scope_has_changed;
    }
    PendingCommit {
        manifest,
        next_change_page: 0,
        batches_with_versions: findings.batches_with_versions,
        locking: options.retention().map(Locking::Due),
        cursor: Cursor {
            job_id: step.job.id().to_owned(),
            updated_at: step.now(),
            scope: params.scope.clone(),
            snapshot,
            drives,
            lock: None,
            runs: params.earlier_runs.clone(),
            suspicions: watch.suspicions,
            incident: watch.incident,
        },
        base: params.base.clone(),
        has_lost_base: findings.has_lost_base,
        batches_with_repairs: findings.batches_with_repairs,
        damaged_snapshots: findings.damaged_snapshots,
        is_history: params.history.is_some(),
    }
}

/// A history job makes no snapshot. What it has added to the last backup's snapshot gets the same
/// Object Lock.
fn history_commit(
    step: &Step<'_>,
    progress: &mut RunProgress,
    options: &BackupOptions,
    history: HistoryParams,
    summary: &mut BackupSummary,
) -> PendingCommit {
    let watch = progress.params.watch.clone();
    let mut commit = pending_commit(step, progress, options, watch, false, true);
    // Without a lock in the cursor, the next backup that asks for one goes through everything.
    let lock = history.lock.filter(|lock| lock.until > step.now() && commit.locking.is_some());
    commit.locking = lock.map(|lock| {
        let base = progress.drives.iter().map(|drive| &drive.base.tree);
        let walk = ReachableWalk::of_cursor(&commit.cursor).beyond(base);
        Locking::Walking { lock, walk, missing: 0, moves_date: false }
    });
    summary.history_pending = commit.cursor.files_lacking_history();
    summary.no_snapshot_reason = (summary.errors == 0).then_some(NoSnapshotReason::HistoryOnly);
    commit
}

/// Returns where the next run starts on a drive, or `None` if the drive is gone.
fn drive_cursor(drive: &DriveState, params: &RunParams) -> Option<DriveCursor> {
    if drive.outcome == DriveOutcome::Gone {
        return None;
    }
    let mut cursor = DriveCursor { tree: drive.tree.clone(), ..drive.base.clone() };
    cursor.has_fallbacks = drive.has_fallbacks;
    if let Some(link) = drive.new_delta_link() {
        cursor.delta_link = Some(link.to_owned());
        cursor.unresolved = drive.malformed.by_id.keys().cloned().collect();
        cursor.sharing_feed = Some(drive.sharing.feed);
        cursor.has_unread_sharing = drive.sharing.is_unfinished;
        if drive.is_in_doubt {
            cursor.enumerated_at = None;
        } else if drive.is_full_listing {
            cursor.enumerated_at = Some(params.started_at);
        }
    } else if params.scope_has_changed {
        // The link was made for another scope. Going on from it would never fetch what has come
        // into this one.
        cursor.delta_link = None;
    }
    Some(cursor)
}
