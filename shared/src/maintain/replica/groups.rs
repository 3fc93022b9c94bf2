//! Copies several small snapshots as one round, since each alone would mostly wait for the store.
//!
//! Each is walked where it differs from the one before it, and no manifest is written until the
//! objects of all are there. A snapshot that is large, damaged or gone ends the group, and is then
//! handled alone.

use std::collections::{BTreeSet, HashSet};

use super::copier::{Copier, CopyCheckpoint, unless_damaged};
use super::state::{CopyPhase, FIRST_GROUP_SIZE, OwnerWork};
use crate::error::Result;
use crate::format::{DriveTree, Manifest};
use crate::jobs::StepResult;
use crate::repository::{ReachableWalk, Reached, Repository};
use crate::util::in_parallel;

const MAX_GROUP_SIZE: usize = 16;
/// How many small snapshots have as many files as one round of a walk.
const SNAPSHOTS_PER_ROUND: usize = 8;
/// Even one changed file comes with the pages above it.
const MIN_OBJECTS: usize = 16;
/// Each walk makes many requests at once, so fewer walks than requests run side by side.
const REQUESTS_PER_WALK: usize = 4;

impl Copier<'_> {
    /// Returns the next snapshots to try as a group, or `None` if the next goes alone. The newest
    /// always does, since its backup may not have finished.
    pub fn next_group(&self, work: &mut OwnerWork) -> Option<Vec<String>> {
        let older = work.snapshots.iter().take(work.snapshots.len().saturating_sub(1));
        let absent = older.take_while(|id| work.absent.contains(*id));
        let group = Vec::from_iter(absent.take(work.group_size).cloned());
        if group.len() > 1 && !self.options.full {
            return Some(group);
        }
        work.group_size = FIRST_GROUP_SIZE;
        None
    }

    /// Copies all but the manifests of as many of these snapshots as are small, and returns the
    /// next phase.
    pub async fn copy_group(
        &self,
        run: &mut CopyCheckpoint,
        mut snapshot_ids: Vec<String>,
    ) -> StepResult<CopyPhase> {
        // A group saves nothing until its end, which may be why the task has died.
        if self.step.crashes > 0 {
            run.state.work.group_size = 1;
            return Ok(CopyPhase::Choosing);
        }
        let (manifests, mut round) = self.read_group(&run.state.work, &snapshot_ids).await?;
        self.withhold_erased_history(&run.state.work, &mut round).await?;
        self.copy_blobs(run, &round).await?;

        let work = &mut run.state.work;
        work.group_size = 1;
        if manifests.is_empty()
            || !self.source_has_all(&snapshot_ids).await?
            || unless_damaged(self.copy_metadata(work, &round).await)?.is_err()
        {
            return Ok(CopyPhase::Choosing);
        }
        let changes = manifests.iter().map(|it| (&*it.snapshot_id, &*it.changes.entries));
        self.copy_deletions(run, &Vec::from_iter(changes)).await?;
        let work = &mut run.state.work;
        // Groups only grow while they succeed, so that little is read in vain.
        if manifests.len() == snapshot_ids.len() {
            work.group_size = MAX_GROUP_SIZE.min(2 * manifests.len());
        }
        snapshot_ids.truncate(manifests.len());
        work.snapshots.retain(|id| !snapshot_ids.contains(id));
        Ok(CopyPhase::WritingManifests { snapshot_ids })
    }

    /// Returns whether none of these snapshots has been removed from the source.
    pub async fn source_has_all(&self, snapshot_ids: &[String]) -> Result<bool> {
        let present = BTreeSet::from_iter(self.mirror.source.snapshot_ids().await?);
        Ok(snapshot_ids.iter().all(|id| present.contains(id)))
    }

    /// Returns the manifests up to the first that has to go alone, and all that they add.
    async fn read_group(
        &self,
        work: &OwnerWork,
        snapshot_ids: &[String],
    ) -> StepResult<(Vec<Manifest>, Reached)> {
        let (source, limits) = (&self.mirror.source, &self.step.limits);
        let most = MIN_OBJECTS.max(limits.items_per_round / SNAPSHOTS_PER_ROUND);
        let reads = snapshot_ids
            .iter()
            .map(|id| async move { unless_damaged(source.find_manifest(id).await) });
        let found = in_parallel(limits.requests_at_once, reads).await?;
        let is_small =
            |it: &Manifest| it.changes.pages.is_empty() && it.changes.count <= most as u64;
        let mut manifests: Vec<Manifest> =
            found.into_iter().map_while(|it| it.ok().flatten().filter(is_small)).collect();
        let Some(first) = manifests.first() else { return Ok(Default::default()) };

        let base = self.base_for(work, Some(&first.snapshot_id)).await?;
        let base = base.map(|base| base.trees).unwrap_or_default();
        let mut before = (&self.mirror.target, &base[..]);
        let mut walks = Vec::new();
        for manifest in &manifests {
            walks.push(self.walk_if_small(manifest, before.0, before.1, most));
            before = (source, &manifest.drives[..]);
        }
        let walked = in_parallel(limits.requests_at_once / REQUESTS_PER_WALK, walks).await?;
        let walked: Vec<Vec<Reached>> = walked.into_iter().map_while(|rounds| rounds).collect();
        manifests.truncate(walked.len());
        Ok((manifests, as_one_round(walked.into_iter().flatten())))
    }

    /// Returns the rounds of a snapshot's walk, or `None` if it meets damage, or more than `most`
    /// indexes and pages.
    async fn walk_if_small(
        &self,
        manifest: &Manifest,
        of_base: &Repository,
        base: &[DriveTree],
        most: usize,
    ) -> StepResult<Option<Vec<Reached>>> {
        let mut walk = ReachableWalk::of_snapshot(manifest).beyond(base);
        let (mut rounds, mut objects) = (Vec::new(), 0);
        while objects <= most {
            match unless_damaged(walk.next_between(&self.mirror.source, of_base, most).await)? {
                Ok(None) => return Ok(Some(rounds)),
                Ok(Some(round)) if round.damaged_indexes.is_empty() => {
                    // A round of files without content has nothing to show, and counts too.
                    objects += (round.indexes.len() + round.pages.len()).max(1);
                    rounds.push(round);
                }
                _ => break,
            }
        }
        Ok(None)
    }
}

/// Joins rounds, with each object once and without their manifests.
fn as_one_round(rounds: impl Iterator<Item = Reached>) -> Reached {
    let mut all = Reached::default();
    for round in rounds {
        all.blobs.extend(round.blobs);
        all.indexes.extend(round.indexes);
        all.pages.extend(round.pages);
    }
    // A blob that is one snapshot's content and another's history counts as content.
    all.blobs.sort_by_key(|blob| !blob.is_content);
    let mut seen = HashSet::new();
    all.blobs.retain(|blob| seen.insert(blob.key.clone()));
    all.indexes.retain(|index| seen.insert(index.key.clone()));
    all.pages.retain(|page| seen.insert(page.clone()));
    all
}
