//! Adding a run's changes and older versions to the files' indexes, in one write for each file where that can be done.

use std::collections::BTreeMap;

use super::fetch::Fetched;
use super::state::Publication;
use crate::error::Result;
use crate::jobs::{BatchId, Outcomes, Step, StepResult};
use crate::repository::{Change, ChangeType, FileIndex, IndexRow, RunObjects, Slot, StoredVersion};
use crate::util::in_parallel;

/// Older versions by file id.
type Versions = BTreeMap<String, Vec<StoredVersion>>;

/// What an invocation reads ahead, to write with the rows. The versions of any more batches get a write of their own.
const BATCHES_AT_HAND: usize = 64;
const VERSIONS_AT_HAND: usize = 20_000;

pub async fn index(step: &Step<'_>, objects: &RunObjects, publication: &mut Publication) -> StepResult<()> {
    let Publication { manifest, next_change_page, batches_with_versions: batches, base, has_lost_base, .. } =
        publication;
    if let Some(manifest) = manifest {
        // Without its cursor or its tree a run takes every file for new, though earlier snapshots may have indexed it.
        let has_forgotten = (base.is_none() || *has_lost_base)
            && step.repository.snapshot_ids().await?.iter().any(|id| *id != manifest.snapshot_id);
        // A continuation cannot tell which versions went with the rows before it, so it leaves them all for later.
        let at_hand = if *next_change_page == 0 { &batches[..] } else { &[] };
        let (mut versions, batches_read) = read_ahead(objects, at_hand).await?;
        while let Some(changes) = manifest.changes.page(&step.repository, *next_change_page).await? {
            let writes = changes.iter().filter(|change| change.record.is_file()).map(|change| {
                let rows = vec![IndexRow::new(&manifest.snapshot_id, change)];
                let more = FileIndex { rows, versions: versions.remove(&change.record.id).unwrap_or_default() };
                add(step, change, more, has_forgotten)
            });
            in_parallel(step.limits.requests_at_once, writes).await?;
            *next_change_page += 1;
            step.yield_if_late()?;
        }
        if versions.is_empty() {
            batches.drain(..batches_read);
        }
    }
    while let Some(batch) = batches.last() {
        let writes = versions_of(objects, *batch).await?.into_iter().map(|(id, versions)| async move {
            step.repository.add_to_index(&id, &FileIndex { versions, ..FileIndex::default() }, false).await
        });
        in_parallel(step.limits.requests_at_once, writes).await?;
        batches.pop();
        step.yield_if_late()?;
    }
    Ok(())
}

async fn add(step: &Step<'_>, change: &Change, more: FileIndex, has_forgotten: bool) -> Result<()> {
    let likely_new = change.change_type == ChangeType::Created && !has_forgotten;
    step.repository.add_to_index(&change.record.id, &more, likely_new).await
}

/// The versions of the first few batches, and how many batches that is.
async fn read_ahead(objects: &RunObjects, batches: &[BatchId]) -> Result<(Versions, usize)> {
    let (mut at_hand, mut count, mut read) = (Versions::new(), 0, 0);
    while let Some(batch) = batches.get(read).filter(|_| read < BATCHES_AT_HAND && count < VERSIONS_AT_HAND) {
        for (id, versions) in versions_of(objects, *batch).await? {
            count += versions.len();
            at_hand.entry(id).or_default().extend(versions);
        }
        read += 1;
    }
    Ok((at_hand, read))
}

async fn versions_of(objects: &RunObjects, id: BatchId) -> Result<Vec<(String, Vec<StoredVersion>)>> {
    let (outcomes, _) = objects.require::<Outcomes<Fetched>>(Slot::Outcomes(id.page, id.batch)).await?;
    let files = outcomes.files.into_iter().filter(|file| !file.haul.versions.is_empty());
    Ok(files.filter_map(|file| Some((file.edit?.id().to_owned(), file.haul.versions))).collect())
}
