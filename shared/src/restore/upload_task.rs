//! The task of uploading one file: its stored content, and where and how it is to be put.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::item_failure::ItemFailure;
use super::live_folder::{FolderAccess, LiveFolder};
use super::names::with_suffix;
use super::permissions::protection::ItemProtection;
use super::stats::{Count, RestoreStats, UploadedItem};
use crate::browse::MergedVersion;
use crate::crypto::Checksum;
use crate::format::{BlobId, FileSystemInfo, Patch, Record, Tags};
use crate::jobs::{Step, WorkItem};
use crate::model::{Conflict, DriveAction, DriveChange, JobKind};
use crate::repository::DriveSelection;
use crate::source::SourceItem;

/// Content as it is stored, and the times that go with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct BlobRef {
    pub checksum: Checksum,
    pub size: u64,
    pub quick_xor_hash: Option<String>,
    pub times: FileSystemInfo,
    /// When Microsoft 365 says that it was saved, which its version history goes by.
    pub saved_at: Option<Timestamp>,
    /// How an older version is stored, if not whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Patch>,
}

impl BlobRef {
    /// Returns its hash and size.
    pub fn id(&self) -> BlobId {
        BlobId { checksum: self.checksum, size: self.size }
    }

    /// Returns a file's stored content, and fails if it has none. If that is older than the
    /// snapshot, `stats` gets a warning.
    pub fn of(record: &Record, path: &str, stats: &mut RestoreStats) -> Result<Self, ItemFailure> {
        let why = record.why_not_stored();
        let Some(content) = &record.content else {
            stats.count(Count::NeverStored, 1);
            return Err(ItemFailure::skip(format!("it was never stored: {why}")));
        };
        if !record.is_current() {
            stats.count(Count::Stale, 1);
            let from = &content.snapshot_id;
            stats.warnings.push(format!(
                "{path} is an older copy, from {from}. The newer one was not stored: {why}."
            ));
        }
        let quick_xor_hash = Some(content.quick_xor_hash.clone());
        Ok(Self {
            checksum: content.checksum,
            size: content.size,
            quick_xor_hash,
            times: record.content_times(),
            saved_at: match &content.version {
                Some(version) => version.last_modified_at,
                None if record.is_current() => record.last_modified_at,
                None => None,
            },
            patch: None,
        })
    }

    /// Returns the content of one of a file's versions.
    pub fn of_version(version: &MergedVersion, record: &Record) -> Self {
        let times = FileSystemInfo { modified_at: version.saved_at, ..record.file_system_info };
        Self {
            checksum: version.checksum,
            size: version.size,
            quick_xor_hash: version.quick_xor_hash.clone(),
            times,
            saved_at: version.saved_at,
            patch: version.patch,
        }
    }

    /// Whether a live file of this size and hash has this content. Graph gives an empty file no
    /// hash.
    pub fn matches(&self, size: u64, quick_xor_hash: Option<&str>) -> bool {
        size == self.size
            && (size == 0
                || (quick_xor_hash.is_some() && quick_xor_hash == self.quick_xor_hash.as_deref()))
    }
}

/// The folder that a file is in, in the tree of its snapshot.
#[derive(Serialize, Deserialize)]
pub struct SnapshotFolder {
    pub drive_id: String,
    pub root_page: Option<Checksum>,
    pub folder_id: String,
}

/// All that a worker needs to restore one file.
#[derive(Serialize, Deserialize)]
pub struct UploadTask {
    /// The file's id and path in the snapshot.
    pub file_id: String,
    pub path: String,
    pub origin: SnapshotFolder,
    pub blob: BlobRef,
    pub folder: LiveFolder,
    pub name: String,
    pub conflict: Conflict,
    /// Whether the planner has seen a file of that name, if it has looked.
    pub is_taken: Option<bool>,
    /// The id of that file.
    pub holder_id: Option<String>,
    pub protection: ItemProtection,
    /// The embedded runner that has decided on that.
    pub planned_by: Option<String>,
    /// How the snapshot saw the file, if it goes into its own drive and the planner has not
    /// compared it.
    pub seen: Option<Tags>,
    /// The item that the job made of the file before it was interrupted.
    pub earlier_upload: Option<UploadedItem>,
    /// When a run began that may have uploaded the file, and has left no record of it.
    pub first_run_at: Option<Timestamp>,
    /// Where a live file goes that cannot be overwritten, if not beside the restored one.
    pub aside: Option<AsideFolder>,
}

/// A folder that may not have been made yet.
#[derive(Serialize, Deserialize)]
pub struct AsideFolder {
    pub root: LiveFolder,
    /// From the root, without a slash in front.
    pub path: String,
    /// Whether the file must be given the list that it has as its own, before it is moved there.
    pub keeps_list: bool,
}

impl WorkItem for UploadTask {
    fn bytes(&self) -> u64 {
        self.blob.size
    }
}

impl UploadTask {
    /// Makes the task for a file that goes into `folder` under its own name, with a number if that
    /// is taken.
    pub fn new(
        selection: &DriveSelection,
        record: &Record,
        path: String,
        blob: BlobRef,
        folder: LiveFolder,
    ) -> Self {
        Self {
            file_id: record.id.clone(),
            path,
            origin: SnapshotFolder {
                drive_id: selection.tree.drive.id.clone(),
                root_page: selection.tree.root_page,
                folder_id: record.parent_id.clone(),
            },
            blob,
            // Only the planner needs its list, which may be long.
            folder: LiveFolder { access: FolderAccess::Unread, ..folder },
            name: record.name.clone(),
            conflict: Conflict::Rename,
            is_taken: None,
            holder_id: None,
            protection: ItemProtection::default(),
            planned_by: None,
            seen: None,
            earlier_upload: None,
            first_run_at: None,
            aside: None,
        }
    }

    /// Returns a key that tells the file from every other of its job. Files of one folder have
    /// neighbouring keys.
    pub fn key(&self) -> String {
        format!("{}/{}", self.path, self.file_id)
    }

    /// Whether the file may be there already, so that its name is looked at before anything is
    /// uploaded.
    pub fn may_be_there(&self) -> bool {
        !self.folder.is_new && (self.is_taken.is_none() || self.earlier_upload.is_some())
    }

    /// Whether a file that has the name with this `number` may be overwritten. Under a numbered
    /// name it is unrelated.
    pub fn may_overwrite(&self, number: u32) -> bool {
        self.conflict == Conflict::Replace && number == 0
    }

    /// Whether a live item in the file's folder is the very one that the snapshot has.
    pub fn is_itself(&self, live_id: &str) -> bool {
        live_id == self.file_id && self.folder.drive_id == self.origin.drive_id
    }

    /// Whether an item has the times that the restored file should have.
    pub fn has_its_times(&self, item: &SourceItem) -> bool {
        item.file_system_info == self.blob.times
    }

    /// Returns `report.txt`, then `report 1.txt` and so on, as OneDrive itself numbers them.
    pub fn numbered_name(&self, number: u32) -> String {
        if number == 0 { self.name.clone() } else { with_suffix(&self.name, &number.to_string()) }
    }

    /// Returns the stats of the file once it is there, under its own name or with a `number` after
    /// it.
    pub fn arrived(&self, step: &Step<'_>, number: u32, overwrites: bool) -> RestoreStats {
        let mut stats = RestoreStats::default();
        stats.count(Count::Files, 1);
        stats.count(Count::Bytes, self.blob.size);
        stats.count(Count::Renamed, u64::from(number > 0));
        stats.count(Count::Overwritten, u64::from(overwrites));
        if number > 0 || lists_every_change(step) {
            stats.changes.push(DriveChange {
                action: if overwrites { DriveAction::Overwrite } else { DriveAction::Upload },
                path: self.folder.path_of(&self.numbered_name(number)),
                previous_path: (number > 0).then(|| self.folder.path_of(&self.name)),
                size: Some(self.blob.size),
            });
        }
        stats
    }

    /// Returns the stats of a file whose content is there already, under its own name or with a
    /// `number` after it.
    pub fn unchanged(&self, number: u32) -> RestoreStats {
        let mut stats = RestoreStats::default();
        stats.count(Count::Unchanged, 1);
        if number > 0 {
            let path = self.folder.path_of(&self.name);
            let copy = self.numbered_name(number);
            stats.warnings.push(format!(
                "{path} differs from the stored file, which is already beside it as {copy}."
            ));
        }
        stats
    }

    /// Returns the stats of a file that is not restored.
    pub fn missed(&self, failure: ItemFailure) -> RestoreStats {
        let mut stats = RestoreStats::default();
        stats.miss(&self.file_id, &self.path, failure);
        stats
    }
}

/// Whether the report lists every change. A real restore's would only repeat the snapshot's
/// listing.
pub fn lists_every_change(step: &Step<'_>) -> bool {
    step.job.is_read_only || step.job.status.kind != JobKind::Restore
}
