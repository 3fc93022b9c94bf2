//! A walk that goes through several drives, one after the other.

use serde::{Deserialize, Serialize};

use super::{DriveSelection, Repository, Visit, Walk};
use crate::error::{Error, Result};
use crate::model::FileProblem;

/// A position in a snapshot, which can be checkpointed. The caller keeps a `T` with each folder
/// that the walker is inside.
#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotWalker<T> {
    selection: usize,
    walk: Option<Walk<T>>,
}

/// What the walker has come to. It stays there until it is told how to go on, so the caller can be
/// interrupted in between.
pub enum WalkEntry<'e, T> {
    /// Goes on with [`SnapshotWalker::begin`] or [`SnapshotWalker::skip_drive`].
    Drive(&'e DriveSelection),
    /// With the data of the item's folder. Goes on with [`SnapshotWalker::pass`] or
    /// [`SnapshotWalker::enter`].
    Item(&'e DriveSelection, Box<Visit>, T),
    End,
}

impl<T> Default for SnapshotWalker<T> {
    fn default() -> Self {
        Self { selection: 0, walk: None }
    }
}

impl<T: Clone> SnapshotWalker<T> {
    /// Returns the drive or item that the walker has come to. Fails if a tree page is unreadable.
    pub async fn next<'e>(
        &mut self,
        repository: &Repository,
        selections: &'e [DriveSelection],
    ) -> Result<WalkEntry<'e, T>> {
        while let Some(selection) = selections.get(self.selection) {
            let Some(walk) = &mut self.walk else { return Ok(WalkEntry::Drive(selection)) };
            match selection.peek(repository, walk).await? {
                Some((visit, data)) => {
                    return Ok(WalkEntry::Item(selection, Box::new(visit), data));
                }
                None => self.skip_drive(),
            }
        }
        Ok(WalkEntry::End)
    }

    /// As [`Self::next`], but a damaged tree page only costs what it lists. Each folder that loses
    /// items is reported.
    pub async fn next_readable<'e>(
        &mut self,
        repository: &Repository,
        selections: &'e [DriveSelection],
        mut unreadable: impl FnMut(FileProblem),
    ) -> Result<WalkEntry<'e, T>> {
        loop {
            match self.next(repository, selections).await {
                Err(damage) if damage.is_unreadable() => {
                    unreadable(self.skip_damage(repository, selections, damage).await?)
                }
                entry => return entry,
            }
        }
    }

    /// Moves past the damage that [`Self::next`] has met, and returns what to report of the folder
    /// that it is in.
    pub async fn skip_damage(
        &mut self,
        repository: &Repository,
        selections: &[DriveSelection],
        damage: Error,
    ) -> Result<FileProblem> {
        let (Some(walk), Some(selection)) = (&mut self.walk, selections.get(self.selection)) else {
            return Err(damage);
        };
        let (file_id, path) = walk.skip_damage(repository, &selection.tree).await?;
        walk.salvage_folders();
        let path = selection.path(if path.is_empty() { "/" } else { &path });
        Ok(FileProblem {
            file_id,
            path,
            reason: format!("some of what it holds cannot be listed. {damage}"),
        })
    }

    /// Returns the index of the drive selection that the walker is in.
    pub fn index(&self) -> usize {
        self.selection
    }

    /// Moves into the drive that the walker has come to, and keeps `data` with its root.
    pub fn begin(&mut self, selection: &DriveSelection, data: T) {
        self.walk = Some(Walk::new(&selection.tree, data));
    }

    /// Moves on to the next drive.
    pub fn skip_drive(&mut self) {
        *self = Self { selection: self.selection + 1, walk: None };
    }

    /// Moves past an item, and past whatever it holds.
    pub fn pass(&mut self, visit: &Visit) {
        if let Some(walk) = &mut self.walk {
            walk.pass(visit);
        }
    }

    /// Moves into a folder, and keeps `data` with it.
    pub fn enter(&mut self, visit: Visit, data: T) {
        if let Some(walk) = &mut self.walk {
            walk.enter(visit, data);
        }
    }

    /// As [`Walk::split_off`]. The new walker goes on with the next drive once that folder ends.
    pub fn split_off(&mut self, visit: Visit, data: T) -> Self {
        let walk = self.walk.as_mut().map(|walk| walk.split_off(visit, data));
        Self { selection: self.selection, walk }
    }

    /// Returns whether the item is wanted itself, rather than for something that it holds.
    pub fn wants(&self, selection: &DriveSelection, visit: &Visit) -> bool {
        self.walk.as_ref().is_some_and(|walk| selection.wants(walk, visit))
    }
}

/// Returns the first `limit` selected files, each with the index of its drive selection.
pub async fn first_files(
    repository: &Repository,
    selections: &[DriveSelection],
    limit: usize,
) -> Result<Vec<(usize, Visit)>> {
    let (mut walker, mut files) = (SnapshotWalker::default(), Vec::new());
    while files.len() < limit {
        match walker.next(repository, selections).await? {
            WalkEntry::Drive(selection) => walker.begin(selection, ()),
            WalkEntry::Item(_, visit, ()) if visit.file.is_none() => walker.enter(*visit, ()),
            WalkEntry::Item(_, visit, ()) => {
                walker.pass(&visit);
                files.push((walker.index(), *visit));
            }
            WalkEntry::End => break,
        }
    }
    Ok(files)
}
