//! What has become of an item, going by the snapshots that came after the one that had it.

use std::sync::Arc;

use jiff::Timestamp;

use crate::error::Result;
use crate::format::{MailFolder, Manifest, Record, Scope};
use crate::model::ItemFate;
use crate::repository::{DriveSelection, Paths, Place, Repository};

/// Whether a place lies in a mailbox's Recoverable Items.
pub(super) fn is_recoverable(place: &Place) -> bool {
    place.role.as_deref() == Some(MailFolder::RECOVERABLE)
}

/// A snapshot, without its list of changes.
pub(super) struct SnapshotState {
    pub taken_at: Timestamp,
    scope: Option<Scope>,
    drives: Vec<DriveSelection>,
}

impl SnapshotState {
    /// Keeps what it takes to look items up.
    pub fn of(manifest: &Manifest) -> Self {
        let (taken_at, scope) = (manifest.created_at, manifest.scope.clone());
        Self { taken_at, scope, drives: manifest.selections() }
    }

    /// Returns an item's drive, record and place, if the snapshot has it.
    pub async fn locate(
        &self,
        repository: &Repository,
        drive_id: &str,
        id: &str,
    ) -> Result<Option<(&DriveSelection, Record, Place)>> {
        let Some(drive) = self.drive(drive_id) else { return Ok(None) };
        let Some(record) = repository.tree(drive.tree.root_page).get(id).await? else {
            return Ok(None);
        };
        let place = Paths::new(repository, &drive.tree).of(&record).await?;
        Ok(Some((drive, record, place)))
    }

    fn drive(&self, drive_id: &str) -> Option<&DriveSelection> {
        self.drives.iter().find(|selection| selection.tree.drive.id == drive_id)
    }

    /// A snapshot of another folder, or one that could not read the drive, says nothing of a path.
    fn covers(&self, drive_id: &str, path: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.contains(path))
            && self.drive(drive_id).is_none_or(|drive| drive.tree.never_read().is_none())
    }
}

/// The snapshots that a search has passed on its way back in time. Of each scope it keeps two.
#[derive(Clone, Default)]
pub(super) struct LaterSnapshots {
    /// The newest of each scope, newest first.
    newest: Vec<Arc<SnapshotState>>,
    /// The oldest of each scope, newest first.
    oldest: Vec<Arc<SnapshotState>>,
}

impl LaterSnapshots {
    /// Whether the search is still at its first snapshot.
    pub fn is_empty(&self) -> bool {
        self.newest.is_empty()
    }

    /// Adds a snapshot that is older than all the others.
    pub fn add(&mut self, manifest: &Manifest) {
        let state = Arc::new(SnapshotState::of(manifest));
        if !self.newest.iter().any(|newer| newer.scope == state.scope) {
            self.newest.push(state.clone());
        }
        self.oldest.retain(|newer| newer.scope != state.scope);
        self.oldest.push(state);
    }

    /// Whether one of them holds everything, and was taken before this time.
    pub fn reach_back_before(&self, time: Timestamp) -> bool {
        self.oldest.iter().any(|state| state.scope.is_none() && state.taken_at < time)
    }

    /// Returns the first of them that covers a path.
    pub fn next_covering(&self, drive_id: &str, path: &str) -> Option<&SnapshotState> {
        self.oldest.iter().rev().find(|state| state.covers(drive_id, path)).map(Arc::as_ref)
    }

    /// Returns what has become of the item that was at `place`, and its new path if it has moved.
    pub async fn fate(
        &self,
        repository: &Repository,
        drive_id: &str,
        id: &str,
        place: &Place,
    ) -> Result<(ItemFate, Option<String>)> {
        if is_recoverable(place) {
            return Ok((ItemFate::Deleted, None));
        }
        let Some(newest) = self.newest.iter().find(|state| state.covers(drive_id, &place.path))
        else {
            return Ok((ItemFate::Present, None));
        };
        Ok(match newest.locate(repository, drive_id, id).await? {
            // A draft or an event can stop matching where it is.
            Some((_, record, now)) if record.mail.is_some() && now.path == place.path => {
                (ItemFate::Present, None)
            }
            Some((drive, _, now)) if !is_recoverable(&now) => {
                (ItemFate::Moved, Some(drive.path(&now.path)))
            }
            _ => (ItemFate::Deleted, None),
        })
    }
}
