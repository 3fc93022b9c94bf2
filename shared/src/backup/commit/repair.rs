//! The repairs that change a tree or an index, and that therefore wait for the end of the run.

use std::collections::BTreeMap;

use crate::backup::state::{DriveState, PendingCommit};
use crate::backup::work::{FetchOutcome, PendingRepair, outcomes_of};
use crate::error::Result;
use crate::format::{Content, FileIndex};
use crate::jobs::{BatchId, Step, StepResult};
use crate::model::BackupSummary;
use crate::repository::{Edit, Expected, IndexDamage, RunObjects};
use crate::util::in_parallel;

const MAX_VERSIONS_NAMED: usize = 20;

/// Notes the repairs of one batch in the records of their files, and gives those their new
/// downloads.
pub async fn apply_repairs(
    step: &Step<'_>,
    drive: &mut DriveState,
    snapshot_id: &str,
    batch: BatchId,
) -> Result<()> {
    let tree = step.repository.tree(drive.tree.root_page);
    let mut edits = BTreeMap::new();
    for file in outcomes_of(&step.objects, batch).await? {
        let Some(repair) = file.stats.repair else { continue };
        if file.drive_id != drive.id() {
            continue;
        }
        let file_id = match &repair {
            PendingRepair::Index { damage, .. } => damage.record.id.clone(),
            PendingRepair::Replace { file_id, .. } | PendingRepair::DropPatch { file_id, .. } => {
                file_id.clone()
            }
        };
        // A file can have several repairs.
        let edited = edits.get(&file_id).and_then(Edit::record).cloned();
        let Some(mut record) = edited.or(tree.get(&file_id).await?) else { continue };
        record.repaired_in = Some(snapshot_id.to_owned());
        if let PendingRepair::Replace { damaged, content, .. } = repair
            && let Some(old) = record.content.take_if(|old| old.checksum == damaged)
        {
            record.content =
                Some(Content { snapshot_id: snapshot_id.to_owned(), tags: old.tags, ..*content });
        }
        edits.insert(file_id, Edit::Put(Box::new(record)));
    }
    drive.tree.root_page = tree.apply(edits).await?;
    Ok(())
}

/// Brings the indexes and the marks up to date with the run's repairs. Safe to repeat.
pub async fn commit_repairs(
    step: &Step<'_>,
    objects: &RunObjects,
    pending: &mut PendingCommit,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    while let Some(batch) = pending.batches_with_repairs.last() {
        let files = outcomes_of(objects, *batch).await?;
        let repairs = files.into_iter().map(|file| async move {
            match commit_repair(step, file).await {
                Err(error) if error.is_unreadable() => {
                    Ok(Some(format!("A version index was not repaired. {error}")))
                }
                warning => warning,
            }
        });
        let warnings = in_parallel(step.limits.requests_at_once, repairs).await?;
        for warning in warnings.into_iter().flatten() {
            summary.warn(warning);
        }
        pending.batches_with_repairs.pop();
        step.yield_if_late()?;
    }
    while let Some(snapshot_id) = pending.damaged_snapshots.last() {
        step.repository.clear_snapshot_damage(snapshot_id).await?;
        pending.damaged_snapshots.pop();
    }
    Ok(())
}

/// Returns the warning for the job's result, if the repair calls for one.
async fn commit_repair(step: &Step<'_>, file: FetchOutcome) -> Result<Option<String>> {
    let repository = &step.repository;
    match file.stats.repair {
        None => Ok(None),
        Some(PendingRepair::Replace { file_id, damaged, content, patch }) => {
            let replace =
                |index: &mut FileIndex| index.replace_blob(&file.drive_id, damaged, &content);
            repository.update_index(&file_id, Expected::Unknown, replace).await?;
            repository.rule_out(&patch.unwrap_or(damaged), &file_id).await?;
            Ok(None)
        }
        Some(PendingRepair::DropPatch { file_id, patch }) => {
            repository.update_index(&file_id, Expected::Unknown, |it| it.drop_patch(patch)).await?;
            repository.rule_out(&patch, &file_id).await?;
            Ok(None)
        }
        Some(PendingRepair::Index { damage, has_all_versions }) => {
            let fetched = FileIndex { versions: file.stats.versions, ..FileIndex::default() };
            let warning = rebuild_index(step, &damage, fetched).await?;
            if has_all_versions {
                repository.clear_index_damage(&damage.record.id).await?;
            }
            Ok(Some(warning))
        }
    }
}

/// Writes a lost index anew, from `known` and what can be recovered. Returns the warning that names
/// what it holds.
pub async fn rebuild_index(
    step: &Step<'_>,
    damage: &IndexDamage,
    mut known: FileIndex,
) -> Result<String> {
    known.merge(&step.repository.recover_index(damage).await?);
    step.repository
        .update_index(&damage.record.id, Expected::Lost, |index| index.merge(&known))
        .await?;

    let rows = known.rows.iter().filter(|row| row.checksum.is_some());
    let versions = known.versions.iter().filter(|stored| stored.checksum.is_some());
    let mut labels: Vec<&str> = rows
        .map(|row| row.version.as_ref().map_or(row.snapshot_id.as_str(), |mark| &mark.version_id))
        .chain(versions.map(|stored| stored.version.version_id.as_str()))
        .collect();
    labels.sort_by_key(|label| (label.len(), *label));
    labels.dedup();
    let count = labels.len();
    if count == 0 {
        return Ok(format!(
            "The version index of {} was damaged, and no stored version of it is left.",
            damage.path
        ));
    }
    if count > MAX_VERSIONS_NAMED {
        labels.truncate(MAX_VERSIONS_NAMED);
        labels.push("...");
    }
    Ok(format!(
        "The version index of {} was damaged, and has been rebuilt with {count} version(s): {}. \
         Any other version of it that Microsoft 365 no longer has is lost.",
        damage.path,
        labels.join(", ")
    ))
}
