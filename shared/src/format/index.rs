//! The version index: one object per file id, with the file's history across snapshots.
//!
//! An id is only unique within a drive, so every entry names its drive.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BlobId, Change, Content, Identity, Patch, Record};
use crate::crypto::Checksum;
use crate::model::ChangeType;
use crate::util::is_default;

/// A file's history: what each snapshot recorded, and the older versions that were downloaded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileIndex {
    /// One for each snapshot in which the file changed.
    pub rows: Vec<IndexRow>,
    /// Versions that were no longer current when a backup first saw them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<StoredVersion>,
}

/// What one snapshot recorded of a file that changed.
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
    /// The damaged blobs that it named before the same version came again as other bytes. The
    /// snapshot has the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Checksum>,
    /// Whether a prune has removed the content, so that it has no checksum.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pruned: bool,
}

impl IndexRow {
    /// Returns the row that records a snapshot's change to a file.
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
            replaces: Vec::new(),
            pruned: false,
        }
    }

    /// Returns the row of the snapshot that stored a record's content, if it has any.
    pub fn of_content(drive_id: &str, path: String, record: Record) -> Option<Self> {
        let snapshot_id = record.content.as_ref()?.snapshot_id.clone();
        let (change_type, drive_id) = (ChangeType::Updated, drive_id.to_owned());
        let change = Change { change_type, drive_id, path, previous_path: None, record };
        Some(Self::new(&snapshot_id, &change))
    }
}

/// A version as Graph listed it. The id alone does not identify content: the current version can be
/// saved over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionMark {
    pub version_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_at: Option<Timestamp>,
}

/// An older version of a file, which no snapshot has as its content.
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
    /// As in [`IndexRow`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Checksum>,
    /// As in [`IndexRow`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub pruned: bool,
    /// If it is stored as a patch, there is no blob under its own checksum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Patch>,
}

impl StoredVersion {
    /// Returns the blobs that its content is read from.
    pub fn blobs(&self) -> Vec<BlobId> {
        match (self.patch, self.checksum) {
            (Some(patch), _) => vec![patch.blob, patch.base],
            (None, Some(checksum)) => vec![BlobId { checksum, size: self.size.unwrap_or(0) }],
            (None, None) => Vec::new(),
        }
    }
}

impl FileIndex {
    /// Returns the row of one snapshot for the file in one drive.
    pub fn row(&self, drive_id: &str, snapshot_id: &str) -> Option<&IndexRow> {
        self.rows.iter().find(|row| row.drive_id == drive_id && row.snapshot_id == snapshot_id)
    }

    /// Returns whether there is no need to download a version: it was downloaded, or was stored
    /// while it was current.
    pub fn has_captured(&self, drive_id: &str, version: &VersionMark) -> bool {
        self.has_downloaded(drive_id, &version.version_id)
            || self
                .rows
                .iter()
                .any(|row| row.drive_id == drive_id && row.version.as_ref() == Some(version))
    }

    /// Drops the rows that precede the file's latest `Created` row in a drive.
    pub fn drop_rows_before_creation(&mut self, drive_id: &str) {
        let is_creation =
            |row: &IndexRow| row.drive_id == drive_id && row.change_type == ChangeType::Created;
        self.rows.drain(..self.rows.iter().rposition(is_creation).unwrap_or(0));
    }

    fn has_downloaded(&self, drive_id: &str, version_id: &str) -> bool {
        self.versions
            .iter()
            .any(|stored| stored.drive_id == drive_id && stored.version.version_id == version_id)
    }

    /// Puts a new download of a version in the place of a damaged blob. Returns whether any entry
    /// named that blob.
    pub fn replace_blob(&mut self, drive_id: &str, damaged: Checksum, new: &Content) -> bool {
        let before = self.clone();
        for row in self
            .rows
            .iter_mut()
            .filter(|row| row.drive_id == drive_id && row.checksum == Some(damaged))
        {
            row.replaces.push(damaged);
            row.checksum = Some(new.checksum);
            row.size = Some(new.size);
            row.quick_xor_hash = Some(new.quick_xor_hash.clone());
        }
        for stored in self
            .versions
            .iter_mut()
            .filter(|it| it.drive_id == drive_id && it.checksum == Some(damaged))
        {
            stored.replaces.push(damaged);
            stored.patch = None;
            stored.checksum = Some(new.checksum);
            stored.size = Some(new.size);
            stored.quick_xor_hash = Some(new.quick_xor_hash.clone());
        }
        *self != before
    }

    /// Notes that content which was a patch has been stored whole. Returns whether any entry had
    /// that patch.
    pub fn drop_patch(&mut self, patch: Checksum) -> bool {
        let is_it = |stored: &mut Patch| stored.blob.checksum == patch;
        self.versions.iter_mut().filter_map(|it| it.patch.take_if(is_it)).count() > 0
    }

    /// Adds the rows and versions of `more`, and takes over its repairs. Content takes the place of
    /// a tombstone and never the reverse, since deletions are not copied. Returns whether anything
    /// changed.
    pub fn merge(&mut self, more: &Self) -> bool {
        let mut has_changed = false;
        for row in &more.rows {
            match self
                .rows
                .iter_mut()
                .find(|it| it.drive_id == row.drive_id && it.snapshot_id == row.snapshot_id)
            {
                None => self.rows.push(row.clone()),
                Some(ours) if ours.pruned && row.checksum.is_some() => *ours = row.clone(),
                Some(ours) if ours.checksum.is_some_and(|old| row.replaces.contains(&old)) => {
                    *ours = row.clone()
                }
                Some(ours)
                    if ours.version.is_none()
                        && row.version.is_some()
                        && ours.checksum == row.checksum =>
                {
                    ours.version.clone_from(&row.version)
                }
                Some(_) => continue,
            }
            has_changed = true;
        }
        // A copy from another store can bring rows that are older than those here.
        self.rows.sort_by(|a, b| a.snapshot_id.cmp(&b.snapshot_id));
        for stored in &more.versions {
            let id = &stored.version.version_id;
            match self
                .versions
                .iter_mut()
                .find(|it| it.drive_id == stored.drive_id && it.version.version_id == *id)
            {
                None => self.versions.push(stored.clone()),
                Some(ours) if ours.pruned && stored.checksum.is_some() => *ours = stored.clone(),
                Some(ours) if ours.checksum.is_some_and(|old| stored.replaces.contains(&old)) => {
                    *ours = stored.clone()
                }
                // A repair has stored it whole.
                Some(ours)
                    if ours.patch.is_some()
                        && stored.patch.is_none()
                        && ours.checksum == stored.checksum =>
                {
                    ours.patch = None
                }
                Some(_) => continue,
            }
            has_changed = true;
        }
        has_changed
    }
}
