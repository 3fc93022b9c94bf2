//! Keeping the downloads of a run that ends early, or whose listing of a drive fails, and using
//! them in the next run.
//!
//! The next run lists as if they were not there. It only takes one in place of a download when the
//! file is listed with the same content and its blobs are still stored. So they can neither add a
//! file to a snapshot nor remove one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::state::{BackupPhase, BackupState, KeptDownloads, scope_of};
use super::work::{FetchOutcome, FetchTask};
use crate::error::{Error, Result};
use crate::jobs::{Checkpoint, Outcomes, Step, StepResult};
use crate::model::{BackupOptions, VersionPolicy};
use crate::repository::{KeptDownload, KeptName, KeptRound, RunObjects, Slot, Workspace};
use crate::util::in_parallel;

/// Reads what earlier runs have kept into this run's map. It comes before any work is handed out.
pub async fn gather(step: &Step<'_>, kept: &mut KeptDownloads) -> StepResult<()> {
    let workspace = step.objects.workspace(step.repository.owner());
    while !kept.is_gathered {
        let KeptRound { files, has_objects, next } =
            step.repository.kept_downloads(kept.after.as_deref()).await?;
        if has_objects {
            let map = kept.map.get_or_insert_default();
            for file in files {
                map.put(map_key(&file.drive_id, &file.file_id), &file)?;
            }
            map.flush(&workspace).await?;
        }
        kept.is_gathered = next.is_none();
        kept.after = next;
        if !kept.is_gathered {
            step.yield_if_late()?;
        }
    }
    Ok(())
}

fn map_key(drive_id: &str, file_id: &str) -> String {
    format!("{drive_id}/{file_id}")
}

/// Returns what has been kept of a file, if all its blobs are still stored.
pub async fn find(
    step: &Step<'_>,
    workspace: &Workspace,
    task: &FetchTask,
) -> Result<Option<KeptDownload>> {
    let Some(map) = &task.kept else { return Ok(None) };
    let key = map_key(&task.drive_id, &task.record.id);
    let kept = match map.get::<KeptDownload>(workspace, &key).await {
        Err(error) if error.is_unreadable() => None,
        kept => kept?,
    };
    let Some(kept) = kept.filter(|kept| kept.was_forced || !task.force) else { return Ok(None) };
    for checksum in kept.blobs() {
        if !step.repository.has_blob(&checksum).await? {
            return Ok(None);
        }
    }
    Ok(Some(kept))
}

/// Keeps the downloads that an ended run has not committed, and discards the kept ones that it has
/// made needless. Call it under the owner's lock, before the run's objects are removed. It is safe
/// to repeat, and fails only with a transient error.
pub async fn hand_over(step: &Step<'_>, objects: &RunObjects) -> Result<()> {
    match update_kept(step, objects).await {
        // The lock has to be freed all the same, for the prune that makes room, say.
        Err(error) if !error.is_transient() => {
            tracing::warn!(%error, "the downloads of a backup could not be kept");
            Ok(())
        }
        outcome => outcome,
    }
}

async fn update_kept(step: &Step<'_>, objects: &RunObjects) -> Result<()> {
    let Some(checkpoint) = Checkpoint::<BackupState>::find(objects, Slot::State).await? else {
        return Ok(());
    };
    let BackupState { options, phase, has_kept_downloads, .. } = &checkpoint.state;
    let BackupPhase::Committing(commit) = phase else {
        return keep(step, objects, options, &BTreeSet::new()).await;
    };
    let drives = &commit.cursor.drives;
    let listed = drives.iter().filter(|drive| drive.tree.stale.is_none());
    let listed: BTreeSet<&str> = listed.map(|drive| drive.tree.drive.id.as_str()).collect();
    let has_listed_all = listed.len() == drives.len();
    if !has_listed_all {
        keep(step, objects, options, &listed).await?;
    }
    if !has_kept_downloads {
        return Ok(());
    }
    let is_scoped = scope_of(options).is_some();
    if has_listed_all && !is_scoped {
        return step.repository.discard_all_kept_downloads().await;
    }
    for drive_id in listed {
        step.repository.discard_kept_downloads(drive_id, is_scoped).await?;
    }
    Ok(())
}

/// Keeps every finished file, but for those of the `committed` drives.
async fn keep(
    step: &Step<'_>,
    objects: &RunObjects,
    options: &BackupOptions,
    committed: &BTreeSet<&str>,
) -> Result<()> {
    // A batch's outcomes take the place of its checkpoint.
    let mut batches = BTreeMap::new();
    for slot in objects.progress_slots().await?.into_iter().chain(objects.outcome_slots().await?) {
        if let Slot::Progress(page, batch) | Slot::Outcomes(page, batch) = slot {
            batches.insert((page, batch), slot);
        }
    }
    let batches = Vec::from_iter(batches);
    let is_long = batches.len() > step.limits.items_per_round;
    let is_scoped = scope_of(options).is_some();
    let writes = batches.into_iter().map(|((page, batch), slot)| async move {
        let mut files = finished_files(objects, slot).await?;
        files.retain(|file| !committed.contains(file.drive_id.as_str()));
        let files: Vec<_> = files.into_iter().filter_map(|it| download_of(it, options)).collect();
        step.repository.keep_downloads(KeptName { is_scoped, page, batch }, &files).await?;
        // There is no checkpoint here. This lets a repeat go on where an invocation is cut short.
        if is_long {
            objects.remove(Slot::Progress(page, batch)).await?;
            objects.remove(Slot::Outcomes(page, batch)).await?;
        }
        Ok::<_, Error>(())
    });
    in_parallel(step.limits.requests_at_once, writes).await.map(drop)
}

/// A batch's checkpoint, read only for the files that are done.
#[derive(Serialize, Deserialize)]
struct UnfinishedBatch {
    files: Vec<UnfinishedBatchFile>,
}

#[derive(Serialize, Deserialize)]
struct UnfinishedBatchFile {
    outcome: Option<FetchOutcome>,
}

/// Returns no files for a batch that cannot be read.
async fn finished_files(objects: &RunObjects, slot: Slot) -> Result<Vec<FetchOutcome>> {
    let files = if let Slot::Outcomes(..) = slot {
        let found = objects.read::<Outcomes<FetchOutcome>>(slot).await;
        found.map(|found| found.map(|(outcomes, _)| outcomes.files))
    } else {
        let done = |batch: Checkpoint<UnfinishedBatch>| {
            batch.state.files.into_iter().filter_map(|file| file.outcome).collect()
        };
        Checkpoint::find(objects, slot).await.map(|found| found.map(done))
    };
    match files {
        Err(error) if error.is_unreadable() => Ok(Vec::new()),
        files => Ok(files?.unwrap_or_default()),
    }
}

/// Returns `None` unless the run has stored the file's content.
fn download_of(file: FetchOutcome, options: &BackupOptions) -> Option<KeptDownload> {
    let record = file.edit.as_ref()?.record()?;
    // The next run would not know that it is only a stand-in.
    if record.failure.as_ref().is_some_and(|failure| failure.is_fallback) {
        return None;
    }
    Some(KeptDownload {
        drive_id: file.drive_id,
        file_id: record.id.clone(),
        content: record.content.clone()?,
        put_outcome: file.stats.content?,
        versions: file.stats.versions,
        new_bytes: file.stats.new_bytes,
        versions_done: match record.failure {
            Some(_) => None,
            None if record.lacks_history => Some(VersionPolicy::None),
            None => Some(options.versions),
        },
        was_forced: options.force_full,
    })
}
