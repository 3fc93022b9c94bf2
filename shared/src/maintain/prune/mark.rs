//! Marks the pages of the roots, and the content and the index of every file in them. What the
//! indexes name is marked later, as they are listed, so that each is read once.

use super::marks::MarkBuffer;
use super::state::{Marking, PrunePhase, PruneState};
use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::format::Manifest;
use crate::jobs::Step;
use crate::repository::{InventoryKind, KeptDownload, KeptRound};
use crate::util::in_parallel;

/// How many roots are walked together. The walk's memory grows with it.
const ROOTS_AT_ONCE: usize = 64;

/// The pages that a root names itself.
#[derive(Default)]
struct RootPages {
    of_trees: Vec<Checksum>,
    of_changes: Vec<Checksum>,
}

/// Does one round of marking, and returns the next phase. Fails with `Corrupt` if a page cannot be
/// read.
pub async fn mark(
    step: &Step<'_>,
    run: &PruneState,
    mut marking: Marking,
    buffer: &mut MarkBuffer,
) -> Result<PrunePhase> {
    let roots = run.snapshots.len() + 1;
    if !marking.walk.is_over() {
        let is_marked = |page: &Checksum| buffer.has(InventoryKind::Pages, &page.to_string());
        let found = marking.walk.advance(&step.repository, is_marked).await?;
        for page in &found.pages {
            buffer.add(InventoryKind::Pages, &page.to_string(), false);
        }
        for file in &found.files {
            if step.repository.has_indexes() {
                let is_needed = file.content.is_some() && !run.is_being_indexed;
                buffer.add(
                    InventoryKind::Indexes,
                    &step.repository.index_name(&file.id),
                    is_needed,
                );
            }
            if let Some(content) = &file.content {
                buffer.add(InventoryKind::Blobs, &content.checksum.to_string(), true);
            }
        }
    } else if marking.begun < roots {
        let places = marking.begun..roots.min(marking.begun + ROOTS_AT_ONCE);
        marking.begun = places.end;
        let reads = places.map(|place| root(step, run, place));
        for pages in in_parallel(step.limits.requests_at_once, reads).await? {
            pages.of_trees.into_iter().for_each(|page| marking.walk.add_tree(page));
            for page in pages.of_changes {
                buffer.add(InventoryKind::Pages, &page.to_string(), false);
            }
        }
    } else {
        let KeptRound { files, next, .. } =
            step.repository.kept_downloads(marking.kept_after.as_deref()).await?;
        files.iter().flat_map(KeptDownload::blobs).for_each(|blob| buffer.add_history(&blob));
        if next.is_none() {
            return Ok(PrunePhase::FindingUnused { space: InventoryKind::Manifests, after: None });
        }
        marking.kept_after = next;
    }
    Ok(PrunePhase::Marking(marking))
}

/// Reads a root. Root 0 is the cursor, and the others are the snapshots. There are no pages if
/// there is no cursor, or the snapshot is to be removed.
async fn root(step: &Step<'_>, run: &PruneState, place: usize) -> Result<RootPages> {
    let Some(candidate) = place.checked_sub(1).map(|place| &run.snapshots[place]) else {
        // The next backup builds on the cursor's trees, which no snapshot need have.
        let drives = step.repository.cursor().await?.into_iter().flat_map(|(it, _)| it.drives);
        let of_trees = drives.filter_map(|drive| drive.tree.root_page).collect();
        return Ok(RootPages { of_trees, of_changes: Vec::new() });
    };
    if candidate.reasons.is_empty() {
        return Ok(RootPages::default());
    }
    let manifest: Manifest =
        step.repository.read_listed(&candidate.manifest).await?.ok_or_else(|| {
            let id = &candidate.snapshot.snapshot_id;
            Error::not_found(format!(
                "The snapshot {id} was to be kept, but something else has removed it. Prune again."
            ))
        })?;
    Ok(RootPages {
        of_trees: manifest.drives.iter().filter_map(|tree| tree.root_page).collect(),
        of_changes: manifest.changes.pages().to_vec(),
    })
}
