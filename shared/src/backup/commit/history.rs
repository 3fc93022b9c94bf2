//! Committing a history job: which of its findings stand, and their way into the indexes.
//!
//! A worker takes the stored content for the version that it lists as current. That is only proved
//! if the file has not been saved since its backup, which delta shows once all versions are listed.

use std::collections::BTreeMap;

use crate::backup::history::LONGEST_WAIT;
use crate::backup::state::{DeletionCheck, DriveState};
use crate::backup::work::outcomes_of;
use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::{Cursor, FileIndex, IndexRow};
use crate::jobs::{BatchId, Halt, Step, StepResult};
use crate::model::BackupSummary;
use crate::repository::{Difference, Edit, IndexDamage, Paths, RunObjects};

/// Does one round of the check, and returns what is left to do. Afterwards, only the files that
/// have been deleted since their backup have a failure that is `not_found`. Those are not named,
/// and the next backup removes them, or tries again if they have come back.
pub async fn check_history(
    step: &Step<'_>,
    drive: &mut DriveState,
    mut check: DeletionCheck,
    summary: &mut BackupSummary,
) -> StepResult<Option<DeletionCheck>> {
    if !check.changes.is_read() {
        match check.changes.read_page(step).await {
            Err(Halt::Wait { until, .. }) if until > step.now().after(LONGEST_WAIT) => {
                // Without the proof, a file that changes later costs one more download.
                check.changes.give_up()
            }
            outcome => outcome?,
        }
        return Ok(Some(check));
    }
    let limit = step.limits.items_per_round;
    let tree = step.repository.tree(drive.tree.root_page);
    let base = step.repository.tree(drive.base.tree.root_page);
    let differences = tree.differences(base, check.after.as_deref(), limit).await?;
    let after = differences.get(limit - 1).map(|last| last.position.clone());
    let mut edits = BTreeMap::new();
    let mut filled = 0;
    for Difference { old, new, .. } in differences {
        let (Some(old), Some(mut new)) = (old, new) else { continue };
        filled += u64::from(!new.lacks_history);
        if let Some(failure) = new.failure.as_mut().filter(|failure| failure.not_found) {
            let deleted = check.changes.deleted_with(step, &drive.tree, &new.id).await?;
            failure.not_found = deleted.is_some();
        }
        if !check.changes.is_whole()
            || drive.base.unresolved.contains(&new.id)
            || check.changes.mentions(step, &new.id).await?
        {
            new.content = old.content;
        }
        edits.insert(new.id.clone(), Edit::Put(Box::new(new)));
    }
    drive.tree.root_page = tree.apply(edits).await?;
    summary.history_filled += filled;
    Ok(after.map(|after| DeletionCheck { after: Some(after), ..check }))
}

/// Returns what one batch adds to the index of each of its files: the older versions, and which
/// version the content is.
pub async fn additions(
    step: &Step<'_>,
    objects: &RunObjects,
    cursor: &Cursor,
    batch: BatchId,
) -> Result<Vec<(IndexDamage, FileIndex)>> {
    let files = outcomes_of(objects, batch).await?;
    let drive_id = files.first().map(|file| &file.drive_id);
    let mut trees = cursor.drives.iter().map(|drive| &drive.tree);
    let Some(drive) = trees.find(|tree| Some(&tree.drive.id) == drive_id) else {
        return Ok(Vec::new());
    };
    let tree = step.repository.tree(drive.root_page);
    let mut paths = Paths::new(&step.repository, drive);
    let mut additions = Vec::new();
    for file in files {
        let Some(fetched) = file.edit.as_ref().and_then(Edit::record) else { continue };
        let Some(record) = tree.get_near(&fetched.id, &fetched.parent_id).await? else { continue };
        let path = paths.of(&record).await?.path;
        let Some(row) = IndexRow::of_content(&file.drive_id, path.clone(), record.clone()) else {
            continue;
        };
        let snapshot_id = row.snapshot_id.clone();
        let more = FileIndex { rows: vec![row], versions: file.stats.versions };
        additions.push((IndexDamage { snapshot_id, drive_id: file.drive_id, path, record }, more));
    }
    Ok(additions)
}
