//! Every run builds on the last one's cursor and trees, so damage to those would stop all backups. `--full` gets past it.

use super::state::{Findings, Pass};
use crate::error::{Error, ErrorKind};
use crate::jobs::{Halt, Step, StepResult};
use crate::model::BackupSummary;
use crate::repository::DriveCursor;

/// Reads the tree that a pass is to build on, and starts the drive from nothing if any of it is damaged.
pub async fn check_base(
    step: &Step<'_>,
    pass: &mut Pass,
    findings: &mut Findings,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    let repository = &step.repository;
    while let Some(descent) = pass.unchecked.as_mut().filter(|descent| !descent.is_over()) {
        match descent.advance(repository, repository.tree(None), step.limits.items_per_round).await {
            Err(damage) if damage.kind() == ErrorKind::Corrupt => {
                summary.warn(format!("{damage} The backup of {} has started from nothing.", pass.tree.drive.name));
                pass.base = DriveCursor::empty(pass.tree.drive.clone());
                (pass.tree, pass.is_new, pass.unchecked) = (pass.base.tree.clone(), true, None);
                findings.has_lost_base = true;
            }
            read => read.map(drop)?,
        }
        step.yield_if_late()?;
    }
    Ok(())
}

/// Adds the way out to damage.
pub fn advising_full(halt: Halt) -> Halt {
    match halt {
        Halt::Failed(damage) if damage.kind() == ErrorKind::Corrupt => {
            Error::corrupt(format!("{damage} A backup with --full does without a damaged cursor or tree.")).into()
        }
        halt => halt,
    }
}
