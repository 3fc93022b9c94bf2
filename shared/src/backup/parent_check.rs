//! Getting past damage to what a run builds on: the last run's cursor and trees.
//!
//! Reading a whole tree on each run would cost too much. A run reads it with `--full`, when verify
//! has marked a snapshot, and when it has met damage itself, for which it begins again.

use jiff::Timestamp;

use super::state::{BackupFindings, BackupPhase, BackupState, DriveStage, DriveState};
use crate::error::Result;
use crate::format::{Cursor, DriveCursor};
use crate::jobs::{Checkpoint, Halt, Step, StepResult};
use crate::model::BackupSummary;

/// Returns the cursor as it was read or, in place of a corrupt one, what the snapshots can give.
pub async fn usable_cursor(
    step: &Step<'_>,
    read: Result<Cursor>,
    summary: &mut BackupSummary,
) -> Result<Option<Cursor>> {
    match read {
        Err(damage) if damage.is_corrupt() => {
            let cursor = step.repository.cursor_from_snapshots().await?;
            let start = if cursor.is_some() { "the last snapshot" } else { "nothing" };
            summary.warn(format!("{damage} The backup has started from {start}."));
            Ok(cursor)
        }
        read => read.map(Some),
    }
}

/// Returns the snapshots that verify has marked, and names them in the summary.
pub async fn damaged_snapshots(
    step: &Step<'_>,
    summary: &mut BackupSummary,
) -> Result<Vec<String>> {
    let ids = step.repository.damaged_snapshots().await?;
    for id in &ids {
        summary.warn(format!(
            "Verify has found snapshot {id} damaged, and this backup's snapshot does without the \
             damaged part. If {id} still fails verification, rehydrate it from a replica or delete \
             it."
        ));
    }
    Ok(ids)
}

/// Reads the tree that a drive is to build on, if that is due. Starts the drive from nothing if any
/// of it is damaged.
pub async fn check_base(
    step: &Step<'_>,
    drive: &mut DriveState,
    findings: &mut BackupFindings,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    let repository = &step.repository;
    while let Some(walk) = drive.base_check.as_mut().filter(|walk| !walk.is_over()) {
        match walk.advance(repository, repository.tree(None), step.limits.items_per_round).await {
            Ok(_) => {}
            Err(damage) if damage.is_corrupt() => {
                let name = drive.name();
                summary.warn(format!("{damage} The backup of {name} has started from nothing."));
                start_from_nothing(drive);
                findings.has_lost_base = true;
            }
            Err(error) => return Err(error.into()),
        }
        step.yield_if_late()?;
    }
    Ok(())
}

fn start_from_nothing(drive: &mut DriveState) {
    drive.damaged_base = drive.base.tree.root_page;
    drive.base = DriveCursor::empty(drive.tree.drive.clone());
    drive.tree = drive.base.tree.clone();
    drive.is_new = true;
    drive.base_check = None;
    if drive.is_planned() {
        return;
    }
    let stage = drive.stage.clone();
    drive.start_full_listing();
    if let DriveStage::Repairing { after, .. } = stage {
        drive.stage = DriveStage::Repairing { after, then: Box::new(DriveStage::Listing) };
    }
}

/// If a step has failed on damage, takes the run back to its beginning, once. Any other outcome is
/// returned as it is.
pub async fn restart_after_damage<T>(step: &Step<'_>, outcome: StepResult<T>) -> StepResult<T> {
    let damage = match outcome {
        Err(Halt::Failed(damage)) if damage.is_corrupt() => damage,
        outcome => return outcome,
    };
    let mut checkpoint = Checkpoint::<BackupState>::load(step).await?;
    let run = &mut checkpoint.state;
    if run.is_second_attempt || !matches!(run.phase, BackupPhase::Running(_)) {
        return Err(damage.into());
    }
    tracing::warn!(%damage, "the backup begins again");
    run.is_second_attempt = true;
    // Only a backup can do without a damaged tree.
    run.options.history_only = false;
    run.phase = BackupPhase::Waiting;
    run.summary = run.first_summary.take().unwrap_or_default();
    // The list of drives has been used up, and this has it read again.
    run.discovered_at = Timestamp::UNIX_EPOCH;
    checkpoint.save(step).await?;
    Err(Halt::Continue)
}
