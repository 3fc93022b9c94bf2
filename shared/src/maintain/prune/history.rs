//! Reads the indexes that stay, to mark the blobs that they name, and takes the expired versions
//! out of them.
//!
//! Planning only does that in memory. The indexes are rewritten after the manifests have been
//! deleted and before any blob is, so no index ever names a blob that a prune has deleted.

use serde::{Deserialize, Serialize};

use super::marks::MarkBuffer;
use super::select::OtherReaders;
use super::spill::SpillId;
use super::state::{PrunePhase, PruneState};
use super::versions::{ExpiredVersions, VersionSelector};
use crate::error::{Error, Result};
use crate::format::FileIndex;
use crate::jobs::{Step, StepResult, lock};
use crate::repository::{Expected, InventoryKind, StoredObject};
use crate::util::in_parallel;

/// The planned change to one file's index.
#[derive(Serialize, Deserialize)]
struct IndexEdit {
    file_id: String,
    expired: ExpiredVersions,
}

/// Marks the versions that stay of files that a root has, and plans the removal of the others.
/// Fails with `Corrupt` if an index cannot be read.
pub async fn mark_kept_files(
    step: &Step<'_>,
    run: &mut PruneState,
    indexes: &[StoredObject],
    buffer: &mut MarkBuffer,
) -> Result<()> {
    let selector =
        &run.version_rules.clone().map(|rules| VersionSelector::new(rules, &run.snapshots));
    let reads = indexes.iter().map(|object| async move {
        let file_id = object.file_id();
        let mut index = step.repository.index(&file_id).await?;
        let expired = selector.as_ref().map(|it| it.expired(&index)).unwrap_or_default();
        index.prune(&expired.entries);
        Ok::<_, Error>((Vec::from_iter(index.blobs()), IndexEdit { file_id, expired }))
    });
    let mut edits = Vec::new();
    for (blobs, edit) in in_parallel(step.limits.requests_at_once, reads).await? {
        blobs.iter().for_each(|(checksum, _)| buffer.add_history(checksum));
        if edit.expired.count > 0 {
            run.plan.expired_versions += edit.expired.count;
            edits.push(edit);
        }
    }
    if !run.options.dry_run && !edits.is_empty() {
        run.plan.index_edits.push_back(run.spill_store.put(&step.objects, &edits).await?);
    }
    Ok(())
}

/// Marks the blobs of indexes that are unused and cannot be deleted. Should such a file come back,
/// the versions that its index names will not be fetched again.
pub async fn mark_spared(
    step: &Step<'_>,
    indexes: &[StoredObject],
    buffer: &mut MarkBuffer,
) -> Result<()> {
    let reads = indexes.iter().map(|index| step.repository.read_listed::<FileIndex>(index));
    for index in in_parallel(step.limits.requests_at_once, reads).await?.into_iter().flatten() {
        index.blobs().for_each(|(checksum, _)| buffer.add_history(&checksum));
    }
    Ok(())
}

/// Rewrites the first planned batch of indexes, and returns the next phase. A late write does no
/// harm: it is conditional, and only touches the entries that the plan names.
pub async fn rewrite_indexes(
    step: &Step<'_>,
    run: &mut PruneState,
    batch: SpillId,
) -> StepResult<PrunePhase> {
    // Planning may have taken hours, and a restore may have begun since.
    if OtherReaders::find(step).await?.may_read_versions() {
        run.postpone_versions();
        return Ok(run.plan_again());
    }
    let edits: Vec<IndexEdit> = batch.fetch(&step.objects).await?;
    if lock::holder(step).await?.as_deref() != Some(step.job.id()) {
        return Err(lock::taken_over().into());
    }
    let writes = edits.iter().map(|IndexEdit { file_id, expired }| async move {
        let prune = |index: &mut FileIndex| index.prune(&expired.entries);
        if step.repository.update_index(file_id, Expected::Existing, prune).await? {
            return Ok(());
        }
        let directory = step.repository.directory_of(InventoryKind::Indexes);
        Err(Error::corrupt(format!("The index of {file_id} in {directory} has become unreadable.")))
    });
    let writes = in_parallel(step.limits.requests_at_once, writes);
    step.while_claimed(async { Ok(writes.await?) }).await?;
    run.versions_removed += edits.iter().map(|edit| edit.expired.count).sum::<u64>();
    run.plan.index_edits.pop_front();
    Ok(PrunePhase::Removing)
}
