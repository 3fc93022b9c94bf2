//! Adding a run's changes and older versions to the files' indexes, in one write for each file
//! where that can be done.

use std::collections::BTreeMap;

use super::history;
use super::repair::rebuild_index;
use crate::backup::state::PendingCommit;
use crate::backup::work::{FetchOutcome, outcomes_of};
use crate::error::Result;
use crate::format::{Change, FileIndex, IndexRow, StoredVersion};
use crate::jobs::{BatchId, Step, StepResult};
use crate::model::{BackupSummary, ChangeType};
use crate::repository::{Expected, IndexDamage, RunObjects};
use crate::util::in_parallel;

/// Older versions by file id.
type VersionsByFile = BTreeMap<String, Vec<StoredVersion>>;

/// What an invocation reads ahead, to write with the rows. The versions of any more batches get a
/// write of their own.
const MAX_BATCHES_READ_AHEAD: usize = 64;
const MAX_VERSIONS_READ_AHEAD: usize = 20_000;

/// Adds the manifest's changes and the fetched versions to the indexes. Safe to repeat. A lost
/// index is rebuilt, and one of a newer format makes the run unhealthy.
pub async fn update_indexes(
    step: &Step<'_>,
    objects: &RunObjects,
    pending: &mut PendingCommit,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    if !step.repository.has_indexes() {
        return Ok(());
    }
    let PendingCommit {
        manifest,
        next_change_page,
        batches_with_versions: batches,
        base,
        has_lost_base,
        cursor,
        is_history,
        ..
    } = pending;
    if let Some(manifest) = manifest {
        // Without its cursor or its tree a run takes every file for new, though earlier snapshots
        // may have indexed it.
        let has_forgotten = (base.is_none() || *has_lost_base)
            && step.repository.snapshot_ids().await?.iter().any(|id| *id != manifest.snapshot_id);
        // A continuation cannot tell which versions went with the rows before it, so it leaves them
        // all for later.
        let readable = if *next_change_page == 0 { &batches[..] } else { &[] };
        let (mut versions, batches_read) = read_ahead(objects, readable).await?;
        while let Some(changes) = manifest.changes.page(&step.repository, *next_change_page).await?
        {
            let writes = changes.iter().filter(|change| change.record.is_file()).map(|change| {
                let rows = vec![IndexRow::new(&manifest.snapshot_id, change)];
                let more = FileIndex {
                    rows,
                    versions: versions.remove(&change.record.id).unwrap_or_default(),
                };
                add_change(step, &manifest.snapshot_id, change, more, has_forgotten)
            });
            report(in_parallel(step.limits.requests_at_once, writes).await?, summary);
            *next_change_page += 1;
            step.yield_if_late()?;
        }
        if versions.is_empty() {
            batches.drain(..batches_read);
        }
    }
    while let Some(batch) = batches.last() {
        let (additions, expected) = if *is_history {
            (history::additions(step, objects, cursor, *batch).await?, Expected::Existing)
        } else {
            let files = versions_of(objects, *batch).await?.into_iter();
            let index = |versions| FileIndex { versions, rows: Vec::new() };
            (files.map(|(file, versions)| (file, index(versions))).collect(), Expected::Unknown)
        };
        let writes = additions
            .into_iter()
            .map(|(file, more)| async move { add(step, &file, more, expected).await });
        report(in_parallel(step.limits.requests_at_once, writes).await?, summary);
        batches.pop();
        step.yield_if_late()?;
    }
    Ok(())
}

/// Adds the index rows of a run that wrote its manifest and whose checkpoint cannot be read. With
/// nowhere to save its progress, it stops when the deadline is near. Verify then finds the rows
/// that are missing, and marks their indexes for the next backup to rebuild.
pub async fn index_without_checkpoint(step: &Step<'_>) -> StepResult<()> {
    let repository = &step.repository;
    let Some(snapshot_id) = repository.snapshot_ids().await?.pop() else { return Ok(()) };
    if !repository.is_being_indexed(&snapshot_id).await? {
        return Ok(());
    }
    let manifest = repository.manifest(&snapshot_id).await?;
    let mut page = 0;
    while !step.context.deadline.is_near()
        && let Some(changes) = manifest.changes.page(repository, page).await?
    {
        let writes = changes.iter().filter(|change| change.record.is_file()).map(|change| {
            let rows = vec![IndexRow::new(&snapshot_id, change)];
            add_change(step, &snapshot_id, change, FileIndex { rows, versions: Vec::new() }, true)
        });
        in_parallel(step.limits.requests_at_once, writes).await?;
        page += 1;
    }
    Ok(())
}

/// What came of adding to one index.
enum IndexOutcome {
    Added,
    /// It was lost. The warning says what has been recovered.
    Rebuilt(String),
    /// It is of a newer format, and has been left alone.
    Refused(String),
}

fn report(outcomes: Vec<IndexOutcome>, summary: &mut BackupSummary) {
    for outcome in outcomes {
        match outcome {
            IndexOutcome::Added => {}
            IndexOutcome::Rebuilt(warning) => summary.warn(warning),
            IndexOutcome::Refused(problem) => summary.fail(problem),
        }
    }
}

async fn add_change(
    step: &Step<'_>,
    snapshot_id: &str,
    change: &Change,
    more: FileIndex,
    has_forgotten: bool,
) -> Result<IndexOutcome> {
    let expected = match change.change_type {
        ChangeType::Created if has_forgotten => Expected::Unknown,
        ChangeType::Created => Expected::New,
        _ => Expected::Existing,
    };
    let file = IndexDamage {
        snapshot_id: snapshot_id.to_owned(),
        drive_id: change.drive_id.clone(),
        path: change.path.clone(),
        record: change.record.clone(),
    };
    add(step, &file, more, expected).await
}

/// `file` describes the file in case its index turns out to be lost.
async fn add(
    step: &Step<'_>,
    file: &IndexDamage,
    more: FileIndex,
    expected: Expected,
) -> Result<IndexOutcome> {
    match step.repository.update_index(&file.record.id, expected, |index| index.merge(&more)).await
    {
        Ok(true) => return Ok(IndexOutcome::Added),
        Ok(false) => {}
        Err(error) if error.is_unreadable() => {
            return Ok(IndexOutcome::Refused(format!(
                "The version index of {} was not updated. {error}",
                file.path
            )));
        }
        Err(error) => return Err(error),
    }
    // A file that this run has fetched came with all its versions, and a deleted one has none left.
    if file.record.content.is_none() || file.record.was_fetched_for(&file.snapshot_id) {
        return Ok(IndexOutcome::Rebuilt(rebuild_index(step, file, more).await?));
    }
    step.repository.mark_index_damaged(file).await?;
    let warning = rebuild_index(step, file, more).await?;
    Ok(IndexOutcome::Rebuilt(format!("{warning} The next backup fetches those that it has.")))
}

/// Returns the versions of the first few batches, and how many batches that is.
async fn read_ahead(objects: &RunObjects, batches: &[BatchId]) -> Result<(VersionsByFile, usize)> {
    let mut by_file = VersionsByFile::new();
    let mut versions_read = 0;
    let mut batches_read = 0;
    for batch in batches.iter().take(MAX_BATCHES_READ_AHEAD) {
        if versions_read >= MAX_VERSIONS_READ_AHEAD {
            break;
        }
        for (file, versions) in versions_of(objects, *batch).await? {
            versions_read += versions.len();
            by_file.entry(file.record.id).or_default().extend(versions);
        }
        batches_read += 1;
    }
    Ok((by_file, batches_read))
}

/// Returns each file of a batch that has older versions, with those.
async fn versions_of(
    objects: &RunObjects,
    id: BatchId,
) -> Result<Vec<(IndexDamage, Vec<StoredVersion>)>> {
    let described = |file: FetchOutcome| {
        let drive_id = file.stats.versions.first()?.drive_id.clone();
        let record = file.edit?.record()?.clone();
        let snapshot_id =
            record.content.as_ref().map(|content| content.snapshot_id.clone()).unwrap_or_default();
        Some((
            IndexDamage { snapshot_id, drive_id, path: record.name.clone(), record },
            file.stats.versions,
        ))
    };
    Ok(outcomes_of(objects, id).await?.into_iter().filter_map(described).collect())
}
