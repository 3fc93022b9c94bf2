//! Searching an owner's snapshots, newest first. At most the first is read in full: what an older
//! one shares with a newer one has been searched already.

use std::cmp::Reverse;
use std::collections::HashSet;

use futures::future::join_all;

use super::drive_search::{DriveSearch, ItemIdentity, Match};
use super::fate::{LaterSnapshots, is_recoverable};
use super::sieve::{Sieve, SnapshotSieve};
use super::{Query, SNAPSHOTS_AT_ONCE, item, newest_first};
use crate::error::{Error, Result};
use crate::format::{Manifest, SnapshotDate, Timeline, fold_name};
use crate::model::{FindResult, ItemFate, MAX_LISTED, Sighting};
use crate::repository::{DriveSelection, Repository};

/// Returns the items that match in any snapshot. A damaged snapshot is skipped and listed in the
/// result's errors. Fails with `NotFound` if there is no snapshot.
pub async fn find(repository: &Repository, query: &Query) -> Result<FindResult> {
    let repository = &repository.with_shared_page_reads();
    let timeline = &repository.timeline().await?;
    if timeline.0.is_empty() {
        return Err(Error::not_found(format!(
            "There is no snapshot of {} yet.",
            repository.owner()
        )));
    }
    let effort = Effort { max_matches: MAX_LISTED, snapshots_at_once: SNAPSHOTS_AT_ONCE };
    let sieve = Sieve::default();
    let mut search = SnapshotSearch::new(repository, query, &sieve, effort);
    search.run(timeline, &timeline.0).await?;
    Ok(search.finish().0)
}

/// What bounds the memory and the requests of one owner's search.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub max_matches: usize,
    pub snapshots_at_once: usize,
}

async fn dated_manifest(
    repository: &Repository,
    timeline: &Timeline,
    snapshot_id: &str,
) -> Result<Option<Manifest>> {
    Ok(repository.find_manifest(snapshot_id).await?.map(|manifest| manifest.dated_by(timeline)))
}

/// Puts a state of a drive in the place of the one that it can be compared with, and returns that.
fn note_searched(
    searched: &mut Vec<DriveSelection>,
    selection: &DriveSelection,
    query: &Query,
) -> Option<DriveSelection> {
    let is_comparable = |other: &DriveSelection| {
        (&other.tree.drive.id, &other.scope) == (&selection.tree.drive.id, &selection.scope)
            && (other.top_folder == selection.top_folder || !query.is_about_folders())
    };
    let newer = searched.iter().position(is_comparable).map(|index| searched.remove(index));
    searched.push(selection.clone());
    newer
}

/// One pass through an owner's snapshots.
pub(super) struct SnapshotSearch<'a> {
    repository: &'a Repository,
    query: &'a Query,
    sieve: &'a Sieve,
    effort: Effort,
    /// Whether only the Recoverable Items of the first snapshot are searched.
    skims_newest: bool,
    later: LaterSnapshots,
    /// For each drive and scope, the state that was searched last.
    searched: Vec<DriveSelection>,
    seen: HashSet<ItemIdentity>,
    result: FindResult,
}

/// What the search of one drive of a snapshot has found, and whether it got to the end.
struct DriveMatches {
    selection: DriveSelection,
    matches: Vec<Match>,
    outcome: Result<()>,
}

impl<'a> SnapshotSearch<'a> {
    /// Prepares a search. The repository should share its page reads.
    pub fn new(
        repository: &'a Repository,
        query: &'a Query,
        sieve: &'a Sieve,
        effort: Effort,
    ) -> Self {
        let result = FindResult {
            owner: repository.owner().clone(),
            matches: Vec::new(),
            is_truncated: false,
            snapshots_searched: 0,
            errors: Vec::new(),
        };
        let (later, searched, seen) = Default::default();
        Self {
            repository,
            query,
            sieve,
            effort,
            skims_newest: false,
            later,
            searched,
            seen,
            result,
        }
    }

    /// Passes over what the newest snapshot holds, since that is not deleted. Damage to that
    /// snapshot is then taken for damage to the older ones.
    pub fn skimming_newest(self) -> Self {
        Self { skims_newest: true, ..self }
    }

    /// Searches these snapshots of the timeline, which are oldest first, as far back as the sieve
    /// needs. The matches up to an error are kept.
    pub async fn run(&mut self, timeline: &Timeline, dates: &[SnapshotDate]) -> Result<()> {
        let since = self.sieve.since;
        let too_old = since.map_or(0, |since| dates.partition_point(|it| it.taken_at < since));
        // The last one before `since` was in force then. Older ones only matter if it is damaged
        // or holds a single folder.
        let (older, needed) = dates.split_at(too_old.saturating_sub(1));
        let groups: Vec<_> =
            needed.rchunks(self.effort.snapshots_at_once).chain(older.rchunks(1)).collect();
        for group in groups {
            let ids: Vec<String> = group.iter().rev().map(|it| it.snapshot_id.clone()).collect();
            let manifests =
                join_all(ids.iter().map(|id| dated_manifest(self.repository, timeline, id))).await;
            self.search_group(&ids, &manifests).await?;
            if self.result.is_truncated || since.is_some_and(|it| self.later.reach_back_before(it))
            {
                break;
            }
        }
        Ok(())
    }

    /// Returns the result in the order in which it is shown, and the identities of its matches.
    pub fn finish(mut self) -> (FindResult, HashSet<ItemIdentity>) {
        self.result.matches.sort_by_cached_key(|Sighting { item, last_seen_at, .. }| {
            (newest_first(item), Reverse(*last_seen_at), fold_name(&item.path))
        });
        (self.result, self.seen)
    }

    /// Searches some snapshots side by side, each against the one before it, and adds their matches
    /// in order.
    async fn search_group(
        &mut self,
        ids: &[String],
        manifests: &[Result<Option<Manifest>>],
    ) -> Result<()> {
        let mut ahead = Vec::new().into_iter();
        let mut at_once = manifests.len();
        for (index, (id, manifest)) in ids.iter().zip(manifests).enumerate() {
            if ahead.len() == 0 {
                ahead = self.search_ahead(&manifests[index..index + at_once]).await.into_iter();
            }
            let drives = ahead.next().unwrap_or_default();
            let outcome = match manifest {
                Ok(Some(manifest)) => self.add_snapshot(manifest, drives).await,
                Ok(None) => Ok(()),
                Err(error) => Err(error.clone()),
            };
            match outcome {
                Err(damage) if damage.is_unreadable() => {
                    self.result.errors.push(format!("{id} was not searched. {damage}"));
                    // The searches after it have left out what they share with it. They are made
                    // again, one at a time, since a damaged page is usually in many snapshots.
                    (ahead, at_once) = (Vec::new().into_iter(), 1);
                }
                outcome => outcome?,
            }
            if self.result.is_truncated {
                break;
            }
        }
        Ok(())
    }

    /// Returns the matches in each snapshot, on the assumption that those before it can be searched
    /// to the end.
    async fn search_ahead(&self, manifests: &[Result<Option<Manifest>>]) -> Vec<Vec<DriveMatches>> {
        let &Self { repository, query, sieve, .. } = self;
        let (mut searched, mut later) = (self.searched.clone(), self.later.clone());
        let mut searches = Vec::new();
        for manifest in manifests {
            let plan = manifest.as_ref().ok().and_then(Option::as_ref).map(|manifest| {
                let mut drives = Vec::new();
                for selection in manifest.selections() {
                    if selection.never_read().is_none() {
                        drives.push((note_searched(&mut searched, &selection, query), selection));
                    }
                }
                let taken_at = manifest.created_at;
                let sieve =
                    SnapshotSieve { repository, query, sieve, taken_at, later: later.clone() };
                later.add(manifest);
                (sieve, drives)
            });
            searches.push(async move {
                let Some((sieve, drives)) = plan else { return Vec::new() };
                self.search_drives(sieve, drives).await
            });
        }
        join_all(searches).await
    }

    /// Searches each drive, given with the newer state of it that has been searched, if any.
    async fn search_drives(
        &self,
        sieve: SnapshotSieve<'_>,
        drives: Vec<(Option<DriveSelection>, DriveSelection)>,
    ) -> Vec<DriveMatches> {
        let (mut found, mut count, most) = (Vec::new(), 0, self.effort.max_matches);
        for (newer, selection) in drives {
            let mut search = DriveSearch::new(&sieve, &selection, &self.seen, most);
            let outcome = if self.skims_newest && sieve.later.is_empty() {
                search.run_in_recoverable_items().await
            } else {
                search.run(newer.as_ref()).await
            };
            let matches = search.into_matches();
            count += matches.len();
            let is_last = outcome.is_err() || count > most;
            found.push(DriveMatches { selection, matches, outcome });
            if is_last {
                break;
            }
        }
        found
    }

    async fn add_snapshot(&mut self, manifest: &Manifest, drives: Vec<DriveMatches>) -> Result<()> {
        if self.later.is_empty() {
            for drive in manifest.selections().iter().filter_map(DriveSelection::never_read) {
                let error = format!("{} was not searched: {}.", drive.path, drive.reason);
                self.result.errors.push(error);
            }
        }
        for DriveMatches { selection, matches, outcome } in drives {
            for found in matches {
                self.add_match(manifest, &selection, found).await?;
            }
            if self.result.is_truncated {
                return Ok(());
            }
            outcome?;
            note_searched(&mut self.searched, &selection, self.query);
        }
        self.later.add(manifest);
        self.result.snapshots_searched += 1;
        Ok(())
    }

    async fn add_match(
        &mut self,
        manifest: &Manifest,
        selection: &DriveSelection,
        Match { identity, record, place }: Match,
    ) -> Result<()> {
        if self.seen.contains(&identity) {
            return Ok(());
        }
        if self.result.matches.len() == self.effort.max_matches {
            self.result.is_truncated = true;
            return Ok(());
        }
        let drive_id = &selection.tree.drive.id;
        let (fate, current_path) =
            self.later.fate(self.repository, drive_id, &record.id, &place).await?;
        let next = self.later.next_covering(drive_id, &place.path);
        self.seen.insert(identity);
        self.result.matches.push(Sighting {
            item: item(selection, &record, &place.path),
            last_snapshot_id: manifest.snapshot_id.clone(),
            last_seen_at: manifest.created_at,
            gone_by: next.filter(|_| fate != ItemFate::Present).map(|next| next.taken_at),
            fate,
            current_path,
            is_recoverable_item: is_recoverable(&place),
        });
        Ok(())
    }
}
