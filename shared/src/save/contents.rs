//! What goes into an archive, in order and under which names.

use super::names::EntryNames;
use crate::error::Result;
use crate::format::{Content, Record};
use crate::model::{FileProblem, SaveResult, extend_listed};
use crate::repository::{DriveSelection, Repository, SnapshotWalker, WalkEntry};

/// A file or folder on its way into the archive.
pub struct ArchiveEntry {
    /// In the snapshot.
    pub path: String,
    /// In the archive. A folder's ends with a slash.
    pub name: String,
    /// Whether the last part of `name` differs from the item's own name.
    pub is_renamed: bool,
    /// `None` for a folder.
    pub file: Option<Record>,
    /// Whether `name` is that of an mbox file, which a folder and its messages share.
    pub is_mbox: bool,
}

impl ArchiveEntry {
    /// Makes an entry of its own, with a name from [`EntryNames`].
    pub fn new(path: String, (name, is_renamed): (String, bool), file: Option<Record>) -> Self {
        Self { path, name, is_renamed, file, is_mbox: false }
    }

    /// Returns the stored content, or `None` for a folder or a file that was never stored.
    pub fn content(&self) -> Option<&Content> {
        self.file.as_ref()?.content.as_ref()
    }
}

/// Goes through what is to be saved, parents first, and names each entry.
pub trait Contents {
    /// Returns about `limit` entries, or an empty list at the end. Whatever cannot be listed is
    /// recorded in `result`.
    async fn next(
        &mut self,
        limit: usize,
        names: &mut EntryNames,
        result: &mut SaveResult,
    ) -> Result<Vec<ArchiveEntry>>;
}

impl SaveResult {
    /// Records a file that cannot be read, or a folder that cannot be listed in full.
    pub(super) fn add_unreadable(&mut self, folder: FileProblem) {
        self.files_not_saved += 1;
        extend_listed(&mut self.errors, [folder]);
    }

    /// Records a file or a drive of which no backup has stored anything.
    pub(super) fn add_skipped(&mut self, item: FileProblem) {
        self.files_not_saved += 1;
        extend_listed(&mut self.skipped, [item]);
    }
}

/// The selected parts of a snapshot's drives.
pub struct DriveContents<'a> {
    repository: &'a Repository,
    selections: &'a [DriveSelection],
    /// Keeps with each folder its depth in the archive.
    walker: SnapshotWalker<usize>,
}

impl<'a> DriveContents<'a> {
    /// Starts a walk over the selected parts of each drive.
    pub fn new(repository: &'a Repository, selections: &'a [DriveSelection]) -> Self {
        Self { repository, selections, walker: SnapshotWalker::default() }
    }
}

impl Contents for DriveContents<'_> {
    async fn next(
        &mut self,
        limit: usize,
        names: &mut EntryNames,
        result: &mut SaveResult,
    ) -> Result<Vec<ArchiveEntry>> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let unreadable = |folder| result.add_unreadable(folder);
            match self.walker.next_readable(self.repository, self.selections, unreadable).await? {
                WalkEntry::End => break,
                WalkEntry::Drive(selection) => match selection.never_read() {
                    Some(drive) => {
                        result.add_skipped(drive);
                        self.walker.skip_drive();
                    }
                    None => {
                        let top = selection.top_folder.as_ref().map(|name| {
                            ArchiveEntry::new(selection.path(""), names.folder(0, name), None)
                        });
                        self.walker.begin(selection, usize::from(top.is_some()));
                        entries.extend(top);
                    }
                },
                WalkEntry::Item(selection, mut visit, depth) => {
                    let (path, file) = (selection.path(&visit.path), visit.file.take());
                    let name;
                    if file.is_some() {
                        name = names.file(depth, &visit.name);
                        self.walker.pass(&visit);
                    } else {
                        name = names.folder(depth, &visit.name);
                        self.walker.enter(*visit, depth + 1);
                    }
                    entries.push(ArchiveEntry::new(path, name, file));
                }
            }
        }
        Ok(entries)
    }
}
