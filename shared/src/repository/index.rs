//! The version index: one object per file id, with the file's history across snapshots.
//!
//! An id is only unique within a drive, so every entry names its drive.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Change, ChangeType, Repository};
use crate::crypto::Checksum;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::Identity;
use crate::model::JobKind;
use crate::store::{ETag, Put};

/// Files of several drives can share an id, so every write that a step has in flight, and its twin's, may be after one
/// index. Each race has a winner.
pub(super) const MAX_RACES: u32 = 64;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileIndex {
    /// One for each snapshot in which the file changed.
    pub rows: Vec<IndexRow>,
    /// Versions that were no longer current when a backup first saw them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<StoredVersion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IndexRow {
    pub snapshot_id: String,
    pub drive_id: String,
    pub change_type: ChangeType,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quick_xor_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<VersionMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_by: Option<Identity>,
}

impl IndexRow {
    pub fn new(snapshot_id: &str, change: &Change) -> Self {
        let content = change.record.content.as_ref();
        Self {
            snapshot_id: snapshot_id.to_owned(),
            drive_id: change.drive_id.clone(),
            change_type: change.change_type,
            path: change.path.clone(),
            checksum: content.map(|content| content.checksum),
            size: content.map(|content| content.size),
            quick_xor_hash: content.map(|content| content.quick_xor_hash.clone()),
            version: content.and_then(|content| content.version.clone()),
            last_modified_at: change.record.last_modified_at,
            last_modified_by: change.record.last_modified_by.clone(),
        }
    }
}

/// A version as Graph listed it. The id alone does not identify content: the current version can be saved over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionMark {
    pub version_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredVersion {
    pub drive_id: String,
    pub version: VersionMark,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_by: Option<Identity>,
    /// `None` if Microsoft 365 no longer had the content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quick_xor_hash: Option<String>,
}

impl FileIndex {
    pub fn row(&self, drive_id: &str, snapshot_id: &str) -> Option<&IndexRow> {
        self.rows.iter().find(|row| row.drive_id == drive_id && row.snapshot_id == snapshot_id)
    }

    /// Whether there is no need to download a version: it was downloaded, or was stored while it was current.
    pub fn has_captured(&self, drive_id: &str, version: &VersionMark) -> bool {
        self.has_downloaded(drive_id, &version.version_id)
            || self.rows.iter().any(|row| row.drive_id == drive_id && row.version.as_ref() == Some(version))
    }

    fn has_downloaded(&self, drive_id: &str, version_id: &str) -> bool {
        self.versions.iter().any(|stored| stored.drive_id == drive_id && stored.version.version_id == version_id)
    }

    /// Answers whether anything was new.
    pub(super) fn merge(&mut self, more: &Self) -> bool {
        let before = self.rows.len() + self.versions.len();
        for row in &more.rows {
            if self.row(&row.drive_id, &row.snapshot_id).is_none() {
                self.rows.push(row.clone());
            }
        }
        // A copy from another store can bring rows that are older than those here.
        self.rows.sort_by(|a, b| a.snapshot_id.cmp(&b.snapshot_id));
        for stored in &more.versions {
            if !self.has_downloaded(&stored.drive_id, &stored.version.version_id) {
                self.versions.push(stored.clone());
            }
        }
        self.rows.len() + self.versions.len() > before
    }
}

impl Repository {
    pub async fn index(&self, file_id: &str) -> Result<FileIndex> {
        Ok(self.read_unhidden(&self.layout.index(file_id)).await?.unwrap_or_default())
    }

    /// The current index and its ETag. A corrupt one reads as empty.
    pub async fn usable_index(&self, file_id: &str) -> Result<Option<(FileIndex, ETag)>> {
        let found = self.read_to_replace(&self.layout.index(file_id)).await?;
        Ok(found.etag.map(|etag| (found.body.unwrap_or_default(), etag)))
    }

    /// What to add to, and the ETag of the current object. A new one shadows any that is locked behind a delete
    /// marker, so it has to start from that.
    pub(super) async fn index_to_extend(&self, file_id: &str) -> Result<(FileIndex, Option<ETag>)> {
        if let Some((index, etag)) = self.usable_index(file_id).await? {
            return Ok((index, Some(etag)));
        }
        if !self.has_locks().await? {
            return Ok(Default::default());
        }
        match self.index(file_id).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => Ok(Default::default()),
            hidden => Ok((hidden?, None)),
        }
    }

    /// Whether a snapshot's manifest is written, and its run has yet to finish with the index.
    pub async fn is_being_indexed(&self, snapshot_id: &str) -> Result<bool> {
        let last = self.cursor().await?.and_then(|(cursor, _)| cursor.snapshot);
        Ok(last.is_none_or(|last| *last.snapshot_id < *snapshot_id)
            && self.lease().await?.0.holder.is_some_and(|holder| holder.kind == JobKind::Backup))
    }

    /// Adds what an index lacks. Safe to repeat. `likely_new` saves the first read when the guess is right, and
    /// must not be given where the index may be behind a delete marker.
    pub async fn add_to_index(&self, file_id: &str, more: &FileIndex, likely_new: bool) -> Result<()> {
        let key = self.layout.index(file_id);
        let mut current = if likely_new { Default::default() } else { self.index_to_extend(file_id).await? };
        for _ in 0..MAX_RACES {
            let (mut index, etag) = current;
            if !index.merge(more) || self.write(&key, &index, etag).await? != Put::Rejected {
                return Ok(());
            }
            current = self.index_to_extend(file_id).await?;
        }
        Err(Error::unavailable(format!("{key} keeps being changed by another writer.")))
    }
}
