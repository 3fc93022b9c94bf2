//! Pruned versions. Each stays in its index as a tombstone: an entry that names no blob, and that
//! keeps backups from fetching the version again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FileIndex;

/// The entries to prune from the history of a file in one drive.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PrunedEntries {
    pub drive_id: String,
    /// Of rows.
    pub snapshot_ids: Vec<String>,
    /// Of older versions.
    pub version_ids: Vec<String>,
}

impl FileIndex {
    /// Turns entries into tombstones. Returns whether any was not one yet.
    pub fn prune(&mut self, entries: &[PrunedEntries]) -> bool {
        let mut has_changed = false;
        for PrunedEntries { drive_id, snapshot_ids, version_ids } in entries {
            for row in &mut self.rows {
                if row.drive_id == *drive_id && snapshot_ids.contains(&row.snapshot_id) {
                    has_changed |= row.checksum.take().is_some();
                    row.size = None;
                    row.quick_xor_hash = None;
                    row.last_modified_by = None;
                    row.replaces.clear();
                    row.pruned = true;
                }
            }
            for stored in &mut self.versions {
                if stored.drive_id == *drive_id && version_ids.contains(&stored.version.version_id)
                {
                    has_changed |= stored.checksum.take().is_some();
                    stored.size = None;
                    stored.quick_xor_hash = None;
                    stored.last_modified_by = None;
                    stored.replaces.clear();
                    stored.patch = None;
                    stored.pruned = true;
                }
            }
        }
        has_changed
    }

    /// Returns when the last pruned version was saved, of those that were saved by `cutoff`.
    pub fn last_pruned_by(&self, drive_id: &str, cutoff: Timestamp) -> Option<Timestamp> {
        let rows = self.rows.iter().filter(|row| row.pruned && row.drive_id == drive_id);
        let versions = self.versions.iter().filter(|it| it.pruned && it.drive_id == drive_id);
        rows.map(|row| {
            row.version.as_ref().and_then(|mark| mark.last_modified_at).or(row.last_modified_at)
        })
        .chain(versions.map(|stored| stored.version.last_modified_at))
        .flatten()
        .filter(|saved_at| *saved_at <= cutoff)
        .max()
    }
}

/// Reads a version's id as the `major.minor` by which Microsoft 365 counts versions.
pub fn version_number(version_id: &str) -> Option<(u64, u64)> {
    let (major, minor) = version_id.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}
