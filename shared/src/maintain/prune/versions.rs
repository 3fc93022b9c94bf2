//! Applies the rules for versions to a file's index.
//!
//! Clients set the dates of versions, so neither their order nor their age goes by those. A version
//! is placed by the snapshot that stored it, or else by its number, and its age counts from the
//! first snapshot that has a later one.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::PruneCandidate;
use crate::crypto::Checksum;
use crate::format::{
    FileIndex, IndexRow, PrunedEntries, VersionMark, snapshot_time, version_number,
};

/// The rules for versions, as they were settled when the snapshots were chosen.
#[derive(Clone, Serialize, Deserialize)]
pub struct VersionRules {
    /// How many of each file's newest versions stay.
    pub keep_newest: u32,
    /// A version that was current after this time stays.
    pub since: Option<Timestamp>,
    /// So does one that was current after this snapshot.
    pub oldest_locked: Option<String>,
    /// The snapshot that the next backup builds on. It may have been deleted.
    pub cursor_snapshot: Option<String>,
}

/// What is to be pruned from one file's index.
#[derive(Default, Serialize, Deserialize)]
pub struct ExpiredVersions {
    pub entries: Vec<PrunedEntries>,
    /// Entries with the same content count once.
    pub count: u64,
}

/// Finds the versions that neither a rule nor a snapshot keeps.
pub struct VersionSelector {
    rules: VersionRules,
    /// The id and the time of every snapshot, oldest first.
    dates: Vec<(String, Timestamp)>,
    kept_ids: BTreeSet<String>,
}

impl VersionSelector {
    /// `snapshots` must be newest first.
    pub fn new(rules: VersionRules, snapshots: &[PruneCandidate]) -> Self {
        let id = |candidate: &PruneCandidate| candidate.snapshot.snapshot_id.clone();
        let kept = snapshots.iter().filter(|candidate| !candidate.reasons.is_empty());
        Self {
            dates: snapshots.iter().rev().map(|it| (id(it), it.snapshot.created_at)).collect(),
            kept_ids: kept.map(id).chain(rules.cursor_snapshot.clone()).collect(),
            rules,
        }
    }

    /// Returns what has expired of a file's history, in every drive.
    pub fn expired(&self, index: &FileIndex) -> ExpiredVersions {
        let mut expired = ExpiredVersions::default();
        for drive_id in BTreeSet::from_iter(index.rows.iter().map(|row| &row.drive_id)) {
            let kept = self.kept_content(index, drive_id);
            let mut gone = HashSet::new();
            let mut entries = PrunedEntries { drive_id: drive_id.clone(), ..Default::default() };
            let is_gone = |checksum: &Checksum| !kept.contains(checksum);
            for row in index.rows.iter().filter(|row| row.drive_id == *drive_id) {
                if let Some(checksum) = row.checksum.filter(is_gone) {
                    gone.insert(checksum);
                    entries.snapshot_ids.push(row.snapshot_id.clone());
                }
            }
            for stored in index.versions.iter().filter(|stored| stored.drive_id == *drive_id) {
                if let Some(checksum) = stored.checksum.filter(is_gone) {
                    gone.insert(checksum);
                    entries.version_ids.push(stored.version.version_id.clone());
                }
            }
            if !gone.is_empty() {
                expired.count += gone.len() as u64;
                expired.entries.push(entries);
            }
        }
        expired
    }

    /// Returns the checksums that stay. Several entries can have one, as after a rename, and they
    /// stay or go together.
    fn kept_content(&self, index: &FileIndex, drive_id: &str) -> HashSet<Checksum> {
        let rows = Vec::from_iter(index.rows.iter().filter(|row| row.drive_id == drive_id));
        let mut kept = HashSet::new();
        // A row sorts after the older versions that it is the successor of.
        let mut in_order = Vec::new();
        for (place, row) in rows.iter().enumerate() {
            let Some(checksum) = row.checksum else { continue };
            in_order.push(((place, true, None), checksum));
            if rows.get(place + 1).is_none_or(|next| {
                self.is_recent(&next.snapshot_id) || self.keeps_snapshot_between(row, next)
            }) {
                kept.insert(checksum);
            }
        }
        for stored in index.versions.iter().filter(|stored| stored.drive_id == drive_id) {
            let Some(checksum) = stored.checksum else { continue };
            let successor = successor_of(&stored.version, &rows);
            let number = version_number(&stored.version.version_id);
            in_order.extend(successor.map(|place| ((place, false, number), checksum)));
            if successor.is_none_or(|place| self.is_recent(&rows[place].snapshot_id)) {
                kept.insert(checksum);
            }
        }
        in_order.sort_by_key(|(order, _)| *order);
        let mut newest = HashSet::new();
        while newest.len() < self.rules.keep_newest as usize
            && let Some((_, checksum)) = in_order.pop()
        {
            newest.insert(checksum);
        }
        kept.extend(newest);
        kept
    }

    /// Returns whether a snapshot stays that has the file as `row` recorded it.
    fn keeps_snapshot_between(&self, row: &IndexRow, next: &IndexRow) -> bool {
        let first_kept = self.kept_ids.range::<String, _>(&row.snapshot_id..).next();
        first_kept.is_some_and(|id| *id < next.snapshot_id)
    }

    /// Returns whether the versions stay that this snapshot was the first to find replaced.
    fn is_recent(&self, snapshot_id: &str) -> bool {
        if self.rules.oldest_locked.as_deref().is_some_and(|locked| locked < snapshot_id) {
            return true;
        }
        let Some(since) = self.rules.since else { return false };
        let place = self.dates.partition_point(|(id, _)| id.as_str() < snapshot_id);
        match self.dates.get(place) {
            Some((id, taken_at)) if id == snapshot_id => *taken_at > since,
            // The snapshot is gone. A wrong clock may have dated it, but it preceded the next.
            next => {
                snapshot_time(snapshot_id).is_none_or(|recorded| recorded > since)
                    && next.is_none_or(|(_, taken_at)| *taken_at > since)
            }
        }
    }
}

/// Returns the place of the first row that is known to be later than an older version, if any is.
fn successor_of(older: &VersionMark, rows: &[&IndexRow]) -> Option<usize> {
    let number = version_number(&older.version_id);
    let is_later =
        |place: usize| Some(version_number(&rows[place].version.as_ref()?.version_id)? > number?);
    let first = (0..rows.len()).rfind(|&at| is_later(at) == Some(false)).map_or(0, |at| at + 1);
    (first..rows.len()).find(|&at| is_later(at) == Some(true)).or_else(|| {
        // Without numbers it takes the last content, which gives the least age. The dates can only
        // keep the version.
        let last = (first..rows.len()).rfind(|&at| rows[at].checksum.is_some())?;
        (older.last_modified_at <= rows[last].last_modified_at).then_some(last)
    })
}
