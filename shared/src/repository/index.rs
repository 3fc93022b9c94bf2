//! Reading and updating a file's version index.

use bytes::Bytes;

use super::document::{FIRST_FORMAT, NEWEST_FORMAT};
use super::update::Replacement;
use super::{Replaceable, Repository};
use crate::error::Result;
use crate::format::FileIndex;
use crate::model::JobKind;
use crate::store::{ETag, Put};

/// What a writer knows of an index before it reads it.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    /// There is probably none, which saves the first read. Not for one that may be behind a delete
    /// marker.
    New,
    /// There has to be one, so its absence is damage.
    Existing,
    /// There may be one or not.
    Unknown,
    /// It is known to be lost, and is written over.
    Lost,
}

impl Repository {
    /// Returns whether the owner's items have indexes. If not, every index reads as empty, and
    /// none is written.
    pub fn has_indexes(&self) -> bool {
        self.owner.workload().has_versions()
    }

    /// Returns a file's index, which is empty if there is none. Fails if it is unreadable.
    pub async fn index(&self, file_id: &str) -> Result<FileIndex> {
        if !self.has_indexes() {
            return Ok(FileIndex::default());
        }
        Ok(self.read_unhidden(&self.layout.index(file_id)).await?.unwrap_or_default())
    }

    /// Returns the current index and its ETag. A corrupt one reads as empty.
    pub async fn usable_index(&self, file_id: &str) -> Result<Option<(FileIndex, ETag)>> {
        let found = self.read_to_replace(&self.layout.index(file_id)).await?;
        Ok(found.etag.map(|etag| (found.body.unwrap_or_default(), etag)))
    }

    /// Encrypts an index. Release 0.1 has to refuse one with a patch, whose blobs it would
    /// prune, and one with a tombstone, which it would take for a deletion.
    pub(super) fn encode_index(&self, key: &str, index: &FileIndex) -> Result<Bytes> {
        let is_new = index.rows.iter().any(|row| row.pruned)
            || index.versions.iter().any(|stored| stored.pruned || stored.patch.is_some());
        self.encode_as(if is_new { NEWEST_FORMAT } else { FIRST_FORMAT }, key, index)
    }

    /// Fills in an absent index from a version that is locked behind a delete marker. A new object
    /// would shadow that version, so it has to start from it.
    pub(super) async fn or_hidden_index(
        &self,
        key: &str,
        mut found: Replaceable<FileIndex>,
    ) -> Result<Replaceable<FileIndex>> {
        if found.etag.is_none() && self.has_locks().await? {
            match self.read_unhidden(key).await {
                Err(damage) if damage.is_corrupt() => found.damage = Some(damage),
                hidden => found.body = hidden?,
            }
        }
        Ok(found)
    }

    /// Returns whether a snapshot's manifest is written, and its run has yet to finish with the
    /// index.
    pub async fn is_being_indexed(&self, snapshot_id: &str) -> Result<bool> {
        let last = self.read_cursor().await?.and_then(|(cursor, _)| cursor.ok()?.snapshot);
        Ok(last.is_none_or(|last| *last.snapshot_id < *snapshot_id)
            && self.lease().await?.0.holder.is_some_and(|holder| holder.kind == JobKind::Backup))
    }

    /// Applies `change`, which returns whether it has changed anything, and must be safe to repeat.
    /// Returns `false`, and writes nothing, if the index turns out to be lost.
    pub async fn update_index(
        &self,
        file_id: &str,
        expected: Expected,
        change: impl Fn(&mut FileIndex) -> bool,
    ) -> Result<bool> {
        if !self.has_indexes() {
            return Ok(true);
        }
        let (key, change) = (&self.layout.index(file_id), &change);
        if expected == Expected::New {
            let mut index = FileIndex::default();
            if !change(&mut index)
                || self.write_sealed(key, self.encode_index(key, &index)?, None).await?
                    != Put::Rejected
            {
                return Ok(true);
            }
        }
        let updated = self.update(key, |found| async move {
            let found = self.or_hidden_index(key, found).await?;
            let is_lost =
                found.damage.is_some() || (found.body.is_none() && expected == Expected::Existing);
            if is_lost && expected != Expected::Lost {
                return Ok(Replacement::Keep(false));
            }
            let mut index = found.body.unwrap_or_default();
            if !change(&mut index) {
                return Ok(Replacement::Keep(true));
            }
            Ok(Replacement::Write(self.encode_index(key, &index)?, true))
        });
        let is_updated = updated.await?;
        if expected == Expected::Lost {
            self.keep_locked(key).await?;
        }
        Ok(is_updated)
    }
}
