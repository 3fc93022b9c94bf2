//! One file on its way into a drive.

use serde::{Deserialize, Serialize};

use super::hands::{Folder, Hands};
use super::rehearsal::Rehearser;
use super::setback::Setback;
use super::tally::{Count, Tally};
use super::upload::Uploader;
use crate::browse::Version;
use crate::crypto::Checksum;
use crate::graph::FileSystemInfo;
use crate::jobs::{BatchId, Step, StepResult, Weighed, run_batch};
use crate::model::{Conflict, DriveAction, DriveChange, JobKind};
use crate::repository::{Extent, Record, fold_name};

/// Content as it is stored, and the times that go with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    pub checksum: Checksum,
    pub size: u64,
    pub quick_xor_hash: Option<String>,
    pub times: FileSystemInfo,
}

impl Parcel {
    /// A file's stored content. If that is older than the snapshot, there is a warning.
    pub fn of(record: &Record, path: &str, tally: &mut Tally) -> Result<Self, Setback> {
        let why = record.why_not_stored();
        let Some(content) = &record.content else {
            tally.count(Count::NeverStored, 1);
            return Err(Setback::skip(format!("it was never stored: {why}")));
        };
        if !record.is_current() {
            tally.count(Count::Stale, 1);
            let from = &content.snapshot_id;
            tally.warnings.push(format!("{path} is an older copy, from {from}. The newer one was not stored: {why}."));
        }
        let quick_xor_hash = Some(content.quick_xor_hash.clone());
        Ok(Self { checksum: content.checksum, size: content.size, quick_xor_hash, times: record.content_times() })
    }

    pub fn of_version(version: &Version, record: &Record) -> Self {
        let times = FileSystemInfo { modified_at: version.saved_at, ..record.file_system_info };
        Self { checksum: version.checksum, size: version.size, quick_xor_hash: version.quick_xor_hash.clone(), times }
    }

    /// Whether a live file of this size and hash has this content. Graph gives an empty file no hash.
    pub fn matches(&self, size: u64, quick_xor_hash: Option<&str>) -> bool {
        size == self.size
            && (size == 0 || (quick_xor_hash.is_some() && quick_xor_hash == self.quick_xor_hash.as_deref()))
    }
}

/// The folder that a file is in, in the tree of its snapshot.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub root_page: Option<Checksum>,
    pub folder_id: String,
}

impl Origin {
    pub fn of(extent: &Extent, record: &Record) -> Self {
        Self { root_page: extent.tree.root_page, folder_id: record.parent_id.clone() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    /// The file's id and path in the snapshot.
    pub file_id: String,
    pub path: String,
    pub origin: Origin,
    pub parcel: Parcel,
    pub folder: Folder,
    pub name: String,
    pub conflict: Conflict,
    /// Whether the planner has seen a file of that name, if it has looked.
    pub is_taken: Option<bool>,
}

impl Weighed for Delivery {
    fn bytes(&self) -> u64 {
        self.parcel.size
    }
}

impl Delivery {
    /// `report.txt`, then `report 1.txt` and so on, as OneDrive itself numbers them.
    pub fn numbered_name(&self, number: u32) -> String {
        if number == 0 { self.name.clone() } else { with_suffix(&self.name, &number.to_string()) }
    }

    /// The tally of the file once it is there, under its own name or with a `number` after it.
    pub fn arrived(&self, step: &Step<'_>, number: u32, overwrites: bool) -> Tally {
        let mut tally = Tally::default();
        tally.count(Count::Files, 1);
        tally.count(Count::Bytes, self.parcel.size);
        tally.count(Count::Renamed, u64::from(number > 0));
        tally.count(Count::Overwritten, u64::from(overwrites));
        if number > 0 || lists_every_change(step) {
            tally.changes.push(DriveChange {
                action: if overwrites { DriveAction::Overwrite } else { DriveAction::Upload },
                path: self.folder.path_of(&self.numbered_name(number)),
                previous_path: (number > 0).then(|| self.folder.path_of(&self.name)),
                size: Some(self.parcel.size),
            });
        }
        tally
    }

    pub fn missed(&self, setback: Setback) -> Tally {
        let mut tally = Tally::default();
        tally.miss(&self.file_id, &self.path, setback);
        tally
    }
}

/// Two ids can share a path: Graph never told of a deletion, or one file has followed the other. The newer file gets
/// the name, and the older one must not overwrite it.
pub fn keep_apart(file: &mut Delivery, hands: &mut Hands<'_>) {
    let (name, folder) = (fold_name(&file.name), &file.folder);
    let is_twin = |other: &&mut Delivery| {
        (&other.folder.id, &other.folder.drive_id) == (&folder.id, &folder.drive_id)
            && fold_name(&other.name) == name
            // The folders that a dry run imagines have no ids.
            && fold_name(&other.folder.path) == fold_name(&folder.path)
    };
    let Some(twin) = hands.work.iter_mut().find(is_twin) else { return };
    // The first to come has seen what holds the name.
    (file.conflict, file.is_taken) = (twin.conflict, twin.is_taken);
    let older = if twin.parcel.times.modified_at < file.parcel.times.modified_at { twin } else { file };
    (older.name, older.conflict, older.is_taken) = (with_suffix(&older.name, "(duplicate)"), Conflict::Rename, None);
    let warning = format!("There are two files for {}. The older one is restored as {}.", older.path, older.name);
    hands.tally.warnings.push(warning);
}

/// Uploads a batch or, in a dry run, finds out what that would do.
pub async fn deliver(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
    if step.job.is_read_only {
        run_batch(step, batch, &Rehearser { step }).await
    } else {
        run_batch(step, batch, &Uploader { step }).await
    }
}

/// A restore's changes are the snapshot's listing over again.
pub fn lists_every_change(step: &Step<'_>) -> bool {
    step.job.is_read_only || step.job.status.kind != JobKind::Restore
}

/// Puts a word between a name and its extension.
pub fn with_suffix(name: &str, suffix: &str) -> String {
    match name.rsplit_once('.') {
        Some((stem, extension)) if !stem.is_empty() => format!("{stem} {suffix}.{extension}"),
        _ => format!("{name} {suffix}"),
    }
}
