//! Searching every snapshot, newest first. Only the first is read in full: what an older one shares
//! with a newer one has been searched already.

use std::cmp::Reverse;
use std::collections::HashSet;

use futures::future::join_all;

use super::drive_search::{DriveSearch, ItemIdentity, Match};
use super::{Query, SNAPSHOTS_AT_ONCE, item, newest_first};
use crate::error::{Error, Result};
use crate::format::{MailFolder, Manifest, Timeline, fold_name};
use crate::model::{FindResult, ItemFate, MAX_LISTED, Sighting};
use crate::repository::{DriveSelection, Paths, Place, Repository};

/// Returns the items that match in any snapshot. A damaged snapshot is skipped and listed in the
/// result's errors. Fails with `NotFound` if there is no snapshot.
pub async fn find(repository: &Repository, query: &Query) -> Result<FindResult> {
    let repository = &repository.with_shared_page_reads();
    let timeline = &repository.timeline().await?;
    let ids: Vec<String> = timeline.0.iter().rev().map(|date| date.snapshot_id.clone()).collect();
    if ids.is_empty() {
        return Err(Error::not_found(format!(
            "There is no snapshot of {} yet.",
            repository.owner()
        )));
    }
    let owner = repository.owner().clone();
    let result = FindResult {
        owner,
        matches: Vec::new(),
        is_truncated: false,
        snapshots_searched: 0,
        errors: Vec::new(),
    };
    let mut search = SnapshotSearch {
        repository,
        query,
        newest: Vec::new(),
        searched: Vec::new(),
        seen: HashSet::new(),
        result,
    };
    for group in ids.chunks(SNAPSHOTS_AT_ONCE) {
        let manifests =
            join_all(group.iter().map(|id| dated_manifest(repository, timeline, id))).await;
        search.search_group(group, &manifests).await?;
        if search.result.is_truncated {
            break;
        }
    }
    search.result.matches.sort_by_cached_key(|Sighting { item, last_seen_at, .. }| {
        (newest_first(item), Reverse(*last_seen_at), fold_name(&item.path))
    });
    Ok(search.result)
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

fn is_recoverable(place: &Place) -> bool {
    place.role.as_deref() == Some(MailFolder::RECOVERABLE)
}

struct SnapshotSearch<'a> {
    repository: &'a Repository,
    query: &'a Query,
    /// The newest snapshot of each scope, newest first.
    newest: Vec<Manifest>,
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

impl SnapshotSearch<'_> {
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
        let (mut searched, mut searches) = (self.searched.clone(), Vec::new());
        for manifest in manifests {
            let mut drives = Vec::new();
            for selection in manifest.iter().flatten().flat_map(Manifest::selections) {
                if selection.never_read().is_none() {
                    drives.push((note_searched(&mut searched, &selection, self.query), selection));
                }
            }
            searches.push(self.search_drives(drives));
        }
        join_all(searches).await
    }

    /// Searches each drive, given with the newer state of it that has been searched, if any.
    async fn search_drives(
        &self,
        drives: Vec<(Option<DriveSelection>, DriveSelection)>,
    ) -> Vec<DriveMatches> {
        let (mut found, mut count) = (Vec::new(), 0);
        for (newer, selection) in drives {
            let mut search = DriveSearch::new(self.repository, self.query, &selection, &self.seen);
            let outcome = search.run(newer.as_ref()).await;
            let matches = search.into_matches();
            count += matches.len();
            let is_last = outcome.is_err() || count > MAX_LISTED;
            found.push(DriveMatches { selection, matches, outcome });
            if is_last {
                break;
            }
        }
        found
    }

    async fn add_snapshot(&mut self, manifest: &Manifest, drives: Vec<DriveMatches>) -> Result<()> {
        if self.newest.is_empty() {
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
        if !self.newest.iter().any(|newer| newer.scope == manifest.scope) {
            self.newest.push(manifest.clone());
        }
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
        if self.result.matches.len() == MAX_LISTED {
            self.result.is_truncated = true;
            return Ok(());
        }
        let is_recoverable_item = is_recoverable(&place);
        let (fate, current_path) = if is_recoverable_item {
            (ItemFate::Deleted, None)
        } else {
            self.fate(&selection.tree.drive.id, &record.id, &place.path).await?
        };
        self.seen.insert(identity);
        self.result.matches.push(Sighting {
            item: item(selection, &record, &place.path),
            last_snapshot_id: manifest.snapshot_id.clone(),
            last_seen_at: manifest.created_at,
            fate,
            current_path,
            is_recoverable_item,
        });
        Ok(())
    }

    /// Returns what has become of an item, and its new path if it has moved. A newer snapshot of
    /// another folder, or one that could not read the drive, says nothing about it.
    async fn fate(
        &self,
        drive_id: &str,
        id: &str,
        path: &str,
    ) -> Result<(ItemFate, Option<String>)> {
        let covers = |manifest: &&Manifest| {
            manifest.scope.as_ref().is_none_or(|scope| scope.contains(path))
                && !manifest
                    .drives
                    .iter()
                    .any(|tree| tree.drive.id == drive_id && tree.never_read().is_some())
        };
        let Some(newest) = self.newest.iter().find(covers) else {
            return Ok((ItemFate::Present, None));
        };
        if let Some(selection) =
            newest.selections().iter().find(|selection| selection.tree.drive.id == drive_id)
            && let Some(record) = self.repository.tree(selection.tree.root_page).get(id).await?
        {
            let now = Paths::new(self.repository, &selection.tree).of(&record).await?;
            // A draft or an event can stop matching where it is.
            if record.mail.is_some() && now.path == path {
                return Ok((ItemFate::Present, None));
            }
            if !is_recoverable(&now) {
                return Ok((ItemFate::Moved, Some(selection.path(&now.path))));
            }
        }
        Ok((ItemFate::Deleted, None))
    }
}
