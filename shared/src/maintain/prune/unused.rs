//! Compares the store's listing with the marks. An object without a mark is unused, and a marked
//! one has to exist.

use std::collections::BTreeSet;

use super::damage::DamageMarkers;
use super::history;
use super::marks::{Mark, MarkBuffer, MarkMerge};
use super::select::LockLookup;
use super::state::{PrunePhase, PrunePlan, PruneState};
use crate::error::{Error, Result};
use crate::jobs::Step;
use crate::model::KeepReason;
use crate::repository::{InventoryKind, InventoryPage, StoredObject};
use crate::util::in_parallel;

/// A listed version takes about this many times the memory of a mark.
const MARKS_PER_VERSION: usize = 20;

/// Plans the deletion of unused objects until one kind of object is done, or time or memory is used
/// up. Returns the next phase. Fails with `Corrupt` if a blob that a restore needs, or a kept
/// file's index, is missing or damaged.
pub async fn find_unused(
    step: &Step<'_>,
    run: &mut PruneState,
    space: InventoryKind,
    mut after: Option<String>,
    buffer: &mut MarkBuffer,
) -> Result<PrunePhase> {
    if space == InventoryKind::Manifests {
        plan_manifests(step, run).await?;
        plan_sidecars(step, run).await?;
        return Ok(phase_after(run, space));
    }
    let locks = LockLookup::new(step);
    let mut marks = std::mem::take(&mut run.plan.marks);
    let mut merge = marks.merge(step, space, after.as_deref(), buffer).await?;
    let limit = match space {
        // Each is read too.
        InventoryKind::Indexes => step.limits.items_per_round,
        _ => step.limits.keys_in_memory / MARKS_PER_VERSION,
    };
    loop {
        let listing = step.repository.inventory(space, after.as_deref(), limit).await?;
        let mut markers = match space {
            InventoryKind::Blobs => {
                DamageMarkers::between(step, after.as_deref(), listing.next.as_deref()).await?
            }
            _ => DamageMarkers::default(),
        };
        after.clone_from(&listing.next);
        let Compared { marked, unmarked } =
            compare(step, &mut run.plan, space, listing, &mut merge, &mut markers).await?;
        let locked =
            in_parallel(step.limits.requests_at_once, unmarked.iter().map(|it| locks.until(it)))
                .await?;
        let mut unused = Vec::new();
        let mut spared = Vec::new();
        for (object, until) in unmarked.into_iter().zip(locked) {
            if until.is_some() || run.held.contains(&object.key) {
                run.plan.retain(&object, until);
                spared.push(object);
            } else if space == InventoryKind::Indexes && object.is_hidden() {
                // Its file may be one that is kept. Until the marker is undone or the index
                // expires, there is no telling.
                spared.push(object);
            } else {
                unused.push(object);
            }
        }
        if space == InventoryKind::Indexes {
            history::mark_kept_files(step, run, &marked, buffer).await?;
            history::mark_spared(step, &spared, buffer).await?;
        }
        plan_deletion(step, run, space, &unused).await?;
        // Markers are deleted after their blobs, or a backup could come to rely on a damaged one.
        for (space, markers) in markers.into_unused(&spared) {
            plan_deletion(step, run, space, &markers).await?;
        }
        if after.is_none()
            || buffer.len() >= step.limits.keys_in_memory
            || step.yield_if_late().is_err()
        {
            break;
        }
    }
    merge.end(buffer);
    run.plan.marks = marks;
    Ok(if after.is_some() {
        PrunePhase::FindingUnused { space, after }
    } else {
        phase_after(run, space)
    })
}

fn phase_after(run: &PruneState, space: InventoryKind) -> PrunePhase {
    match InventoryKind::OF_BACKUPS.into_iter().find(|next| *next > space) {
        Some(space) => PrunePhase::FindingUnused { space, after: None },
        None if run.plan.has_work() => PrunePhase::Removing,
        None => PrunePhase::Done,
    }
}

async fn plan_manifests(step: &Step<'_>, run: &mut PruneState) -> Result<()> {
    let mut unused = Vec::new();
    for candidate in run.snapshots.iter().rev().filter(|candidate| !candidate.is_removed) {
        match candidate.reasons[..] {
            [] => unused.push(candidate.manifest.clone()),
            [KeepReason::Locked] => run.plan.retain(&candidate.manifest, candidate.locked_until),
            _ => {}
        }
    }
    plan_deletion(step, run, InventoryKind::Manifests, &unused).await
}

/// Plans the deletion of the status sidecars of the snapshots that are removed now, or were
/// earlier.
async fn plan_sidecars(step: &Step<'_>, run: &mut PruneState) -> Result<()> {
    let kept = run.snapshots.iter().filter(|candidate| !candidate.reasons.is_empty());
    let kept: BTreeSet<_> = kept.map(|candidate| candidate.snapshot.snapshot_id.clone()).collect();
    let limit = step.limits.keys_in_memory / MARKS_PER_VERSION;
    let mut after = None;
    loop {
        let InventoryPage { mut objects, next } = step
            .repository
            .inventory(InventoryKind::ReplicationStatuses, after.as_deref(), limit)
            .await?;
        objects.retain(|sidecar| !kept.contains(sidecar.parent()));
        plan_deletion(step, run, InventoryKind::ReplicationStatuses, &objects).await?;
        after = next;
        if after.is_none() {
            return Ok(());
        }
    }
}

/// Adds objects to the plan. A dry run only counts them.
async fn plan_deletion(
    step: &Step<'_>,
    run: &mut PruneState,
    space: InventoryKind,
    objects: &[StoredObject],
) -> Result<()> {
    objects.iter().for_each(|object| run.plan.unused.add(object.volume()));
    if run.options.dry_run {
        return Ok(());
    }
    for batch in objects.chunks(step.limits.items_per_round) {
        run.plan.batches.push_back((space, run.spill_store.put(&step.objects, &batch).await?));
    }
    Ok(())
}

/// One page of a listing, split by whether its objects have a mark.
#[derive(Default)]
struct Compared {
    marked: Vec<StoredObject>,
    unmarked: Vec<StoredObject>,
}

/// Splits one page of the listing, and checks every mark in its range.
async fn compare(
    step: &Step<'_>,
    plan: &mut PrunePlan,
    space: InventoryKind,
    listing: InventoryPage,
    merge: &mut MarkMerge<'_>,
    markers: &mut DamageMarkers,
) -> Result<Compared> {
    let mut compared = Compared::default();
    let checks = listing.objects.iter().map(|object| step.repository.is_readable(object));
    let readable = in_parallel(step.limits.requests_at_once, checks).await?;
    for (object, is_readable) in listing.objects.into_iter().zip(readable) {
        let name = object.name();
        let mut is_marked = false;
        while let Some(mark) = merge.next_up_to(Some(name)).await? {
            is_marked = mark.0 == name;
            check(step, plan, space, markers, mark, is_marked && is_readable).await?;
        }
        // An index that cannot be read by its key is dealt with as any other that is hidden.
        if is_marked && (is_readable || space != InventoryKind::Indexes) {
            compared.marked.push(object);
        } else {
            compared.unmarked.push(object);
        }
    }
    while let Some(mark) = merge.next_up_to(listing.next.as_deref()).await? {
        check(step, plan, space, markers, mark, false).await?;
    }
    Ok(compared)
}

async fn check(
    step: &Step<'_>,
    plan: &mut PrunePlan,
    space: InventoryKind,
    markers: &mut DamageMarkers,
    mark: Mark,
    is_there: bool,
) -> Result<()> {
    match (space, mark) {
        (InventoryKind::Indexes, (name, true)) if !is_there => {
            let directory = step.repository.directory_of(space);
            Err(Error::corrupt(format!("The index {directory}{name} is missing.")))
        }
        // A file that was never stored need not have one.
        (InventoryKind::Indexes, _) => Ok(()),
        (_, mark) => markers.check(step, plan, mark, is_there).await,
    }
}
