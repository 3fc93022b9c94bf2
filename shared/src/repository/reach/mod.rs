//! Everything that a snapshot reaches: the walk behind retention and replication. A prune marks
//! the same objects, for many snapshots at once.
//!
//! That is its tree pages, the content of every file in them, each such file's version index, the
//! blobs that the index names, its pages of changes, and its manifest. A scope does not narrow it:
//! a scoped snapshot's trees also hold what earlier runs stored outside the scope, and a run with a
//! wider scope will build on that without fetching it again.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Repository;
use super::tree::PageWalk;
use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::format::{Cursor, DriveTree, FileIndex, Manifest, Record, StoredVersion};
use crate::util::in_parallel;

/// What is left of a walk. It can be checkpointed between any two rounds, and is worthless after an
/// error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReachableWalk {
    /// The last is the one being walked.
    drives: Vec<DriveWalk>,
    change_pages: Vec<Checksum>,
    snapshot_id: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct DriveWalk {
    drive_id: String,
    root: Option<Checksum>,
    base: Option<Checksum>,
    phase: DriveWalkPhase,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum DriveWalkPhase {
    Waiting,
    Pages(PageWalk),
    Failures { after: Option<String> },
}

/// One round of a walk. Whatever an object names comes in an earlier field or an earlier round, so
/// copying in that order never leaves a name without its object. An object that several files share
/// may come in several rounds.
#[derive(Debug, Default)]
pub struct Reached {
    pub blobs: Vec<ReachedBlob>,
    /// A file that has no index has no entry here.
    pub indexes: Vec<ReachedIndex>,
    /// Keys of tree pages, which have been read and checked, and of pages of changes, which have
    /// not.
    pub pages: Vec<String>,
    /// The manifest's key, alone in the last round.
    pub manifest: Option<String>,
    /// By file id, indexes that are missing or cannot be read, so that what they name is unknown.
    /// The caller decides whether to go on.
    pub damaged_indexes: Vec<(String, Error)>,
}

/// A blob that a record or an index names. The walk has not checked that it exists.
#[derive(Debug)]
pub struct ReachedBlob {
    pub key: String,
    pub checksum: Checksum,
    /// The size of the plaintext.
    pub size: u64,
    /// Whether a record names it, so that a restore needs it. If not, only a file's history does.
    pub is_content: bool,
}

/// A version index that has been read.
#[derive(Debug)]
pub struct ReachedIndex {
    pub key: String,
    pub file_id: String,
    /// As it is now, which includes the rows of later snapshots.
    pub index: FileIndex,
    /// The object that it was read from.
    pub sealed: Bytes,
}

impl Reached {
    /// Returns the key of every object, in the order of the fields.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let (blobs, indexes) =
            (self.blobs.iter().map(|blob| &blob.key), self.indexes.iter().map(|index| &index.key));
        blobs.chain(indexes).chain(&self.pages).chain(&self.manifest).map(String::as_str)
    }
}

impl ReachableWalk {
    /// Starts a walk through everything that a snapshot needs.
    pub fn of_snapshot(manifest: &Manifest) -> Self {
        let (change_pages, snapshot_id) =
            (manifest.changes.pages().to_vec(), Some(manifest.snapshot_id.clone()));
        Self { change_pages, snapshot_id, ..Self::of_trees(&manifest.drives) }
    }

    /// Starts a walk through the cursor's trees. The cursor's own object is not included.
    pub fn of_cursor(cursor: &Cursor) -> Self {
        Self::of_trees(cursor.drives.iter().map(|drive| &drive.tree))
    }

    /// Starts a walk through some trees, without a manifest.
    pub fn of_trees<'a>(trees: impl IntoIterator<Item = &'a DriveTree>) -> Self {
        let walk = |tree: &DriveTree| DriveWalk {
            drive_id: tree.drive.id.clone(),
            root: tree.root_page,
            base: None,
            phase: DriveWalkPhase::Waiting,
        };
        Self {
            drives: trees.into_iter().map(walk).collect(),
            change_pages: Vec::new(),
            snapshot_id: None,
        }
    }

    /// Leaves out the pages and records that `base` has too, so that the cost follows what differs.
    /// The base may be older or newer, and its pages must be in the repository that is walked, or
    /// be given to [`Self::next_between`].
    ///
    /// An index can grow while its file's record stays the same, when a later run catches up on
    /// versions that had failed. So files with a failure are visited even if the base has them.
    /// What an index has gained from trees that are neither these nor the base is only sure to be
    /// found by walking those, or by a walk without a base.
    #[must_use]
    pub fn beyond<'a>(mut self, base: impl IntoIterator<Item = &'a DriveTree>) -> Self {
        for tree in base {
            if let Some(walk) = self.drives.iter_mut().find(|walk| walk.drive_id == tree.drive.id) {
                walk.base = tree.root_page;
            }
        }
        self
    }

    /// Returns the next round, of about `limit` files, or `None` at the end. A round may be empty.
    pub async fn next(&mut self, repository: &Repository, limit: usize) -> Result<Option<Reached>> {
        self.next_between(repository, repository, limit).await
    }

    /// As [`Self::next`], where the base's pages are in another repository.
    pub async fn next_between(
        &mut self,
        repository: &Repository,
        of_base: &Repository,
        limit: usize,
    ) -> Result<Option<Reached>> {
        let limit = limit.max(1);
        let (files, pages) = if let Some(walk) = self.drives.last_mut() {
            let (files, pages, is_over) = walk.advance(repository, of_base, limit).await?;
            if is_over {
                self.drives.pop();
            }
            (files, pages)
        } else if !self.change_pages.is_empty() {
            (Vec::new(), self.change_pages.split_off(self.change_pages.len().saturating_sub(limit)))
        } else {
            let manifest = self.snapshot_id.take().map(|id| repository.layout.manifest(&id));
            return Ok(manifest.map(|key| Reached { manifest: Some(key), ..Reached::default() }));
        };
        let pages =
            pages.iter().map(|page| format!("{}{page}", repository.layout.pages())).collect();
        let mut reached = Reached { pages, ..repository.reached_by(&files).await? };
        self.note_missing_indexes(repository, &files, &mut reached).await?;
        Ok(Some(reached))
    }

    /// Reports files that have content and no index, unless their snapshot is still being committed
    /// or has just been pruned.
    async fn note_missing_indexes(
        &self,
        repository: &Repository,
        files: &[Record],
        reached: &mut Reached,
    ) -> Result<()> {
        let damaged = reached.damaged_indexes.iter().map(|(file_id, _)| file_id);
        let found: BTreeSet<&String> =
            reached.indexes.iter().map(|it| &it.file_id).chain(damaged).collect();
        let missing: Vec<_> = files
            .iter()
            .filter(|file| file.content.is_some() && !found.contains(&file.id))
            .collect();
        if missing.is_empty() || !repository.has_indexes() {
            return Ok(());
        }
        if let Some(id) = &self.snapshot_id
            && (repository.find_manifest(id).await?.is_none()
                || repository.is_being_indexed(id).await?)
        {
            return Ok(());
        }
        for file in missing {
            let damage = Error::corrupt(format!(
                "The index {} is missing.",
                repository.layout.index(&file.id)
            ));
            reached.damaged_indexes.push((file.id.clone(), damage));
        }
        Ok(())
    }
}

impl DriveWalk {
    /// Returns the next files and pages, and whether they were the last.
    async fn advance(
        &mut self,
        repository: &Repository,
        of_base: &Repository,
        limit: usize,
    ) -> Result<(Vec<Record>, Vec<Checksum>, bool)> {
        let (tree, base) = (repository.tree(self.root), of_base.tree(self.base));
        let mut page_walk = match &mut self.phase {
            DriveWalkPhase::Waiting => PageWalk::new(tree, base),
            DriveWalkPhase::Pages(page_walk) => std::mem::take(page_walk),
            DriveWalkPhase::Failures { after } => {
                let files = tree.failures(after.as_deref(), limit).await?;
                *after = files.get(limit - 1).map(|last| last.id.clone());
                return Ok((files, Vec::new(), after.is_none()));
            }
        };
        let found = page_walk.advance(repository, base, limit).await?;
        let is_over = page_walk.is_over() && self.base.is_none();
        self.phase = if page_walk.is_over() {
            DriveWalkPhase::Failures { after: None }
        } else {
            DriveWalkPhase::Pages(page_walk)
        };
        Ok((found.files, found.pages, is_over))
    }
}

impl Repository {
    /// The content, the indexes and the history of some files.
    async fn reached_by(&self, files: &[Record]) -> Result<Reached> {
        let file_ids: Vec<_> = files.iter().map(|file| file.id.clone()).collect();
        let content = files
            .iter()
            .flat_map(|file| &file.content)
            .map(|content| (content.checksum, content.size));
        self.reached_with(&file_ids, content.collect()).await
    }

    /// Returns the indexes of some files, and the blobs that those name.
    pub async fn history_of(&self, file_ids: &[String]) -> Result<Reached> {
        self.reached_with(file_ids, Vec::new()).await
    }

    async fn reached_with(
        &self,
        file_ids: &[String],
        content: Vec<(Checksum, u64)>,
    ) -> Result<Reached> {
        let file_ids = if self.has_indexes() { file_ids } else { &[] };
        let reads = file_ids.iter().map(|file_id| async {
            let key = self.layout.index(file_id);
            let Some(sealed) = self.store.get_unhidden(&key).await? else { return Ok(Ok(None)) };
            match self.decode(&key, sealed.clone()) {
                Err(error) if !error.is_unreadable() => Err(error),
                read => Ok(read.map(|index| {
                    Some(ReachedIndex { key, file_id: file_id.clone(), index, sealed })
                })),
            }
        });
        let mut reached = Reached::default();
        for (file_id, read) in file_ids.iter().zip(in_parallel(self.width, reads).await?) {
            match read {
                Ok(index) => reached.indexes.extend(index),
                Err(damage) => reached.damaged_indexes.push((file_id.clone(), damage)),
            }
        }
        let history =
            reached.indexes.iter().flat_map(|found| found.index.blobs()).map(|blob| (blob, false));
        let content = content.into_iter().map(|blob| (blob, true));
        let blobs: BTreeMap<String, _> =
            history.chain(content).map(|blob| (self.layout.blob(&blob.0.0), blob)).collect();
        reached.blobs = blobs
            .into_iter()
            .map(|(key, ((checksum, size), is_content))| ReachedBlob {
                key,
                checksum,
                size,
                is_content,
            })
            .collect();
        Ok(reached)
    }
}

impl FileIndex {
    /// Returns the checksum and the size of every blob that it names, some perhaps more than once.
    pub fn blobs(&self) -> impl Iterator<Item = (Checksum, u64)> {
        let rows = self.rows.iter().filter_map(|row| Some((row.checksum?, row.size.unwrap_or(0))));
        let versions = self.versions.iter().flat_map(StoredVersion::blobs);
        rows.chain(versions.map(|blob| (blob.checksum, blob.size)))
    }
}
