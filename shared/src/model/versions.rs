//! A file's stored versions, and putting them back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    DriveChange, FileProblem, GraphCost, JobUsage, Owner, PoolCost, RestoredSharing, SharingMode,
};
use crate::error::{Error, Result};
use crate::util::is_default;

/// One stored version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileVersion {
    /// What [`RestoreVersionOptions::version`] takes: Microsoft 365's id for the version or, where
    /// that is unknown or has been used again, the id of the snapshot that stored it.
    pub version_id: String,
    /// When it was saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_at: Option<Timestamp>,
    /// The address or name of who saved it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_by: Option<String>,
    /// Its size in bytes.
    pub size: u64,
    /// Its SHA-256.
    pub checksum: String,
    /// The first snapshot that has it. `None` if it came and went between two backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// The file's id.
    pub file_id: String,
    /// The drive or library that the file is in.
    pub drive_id: String,
    /// The file's path in the last snapshot that has the file.
    pub path: String,
}

/// Which versions to put back: one version of one file, or the last one by some time of one file or
/// many.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RestoreVersionOptions {
    /// A file's path or id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// That file's [`FileVersion::version_id`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version_id: Option<String>,
    /// Takes of each file the last version that was saved at or before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Timestamp>,
    /// Limits `before` to one file or folder, named by its path or id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Uploads over each file, instead of putting a copy beside it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
    /// Who can read what comes back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sharing: SharingMode,
    /// Changes nothing, and reports what would be done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
}

impl RestoreVersionOptions {
    const NOTHING: Self = Self {
        file: None,
        version_id: None,
        before: None,
        path: None,
        in_place: false,
        sharing: SharingMode::Safe,
        dry_run: false,
    };

    /// Puts a copy of one version beside its file.
    pub fn version(file: impl Into<String>, version_id: impl Into<String>) -> Self {
        Self { file: Some(file.into()), version_id: Some(version_id.into()), ..Self::NOTHING }
    }

    /// Puts a copy beside every file that has changed since `cutoff`.
    pub fn before(cutoff: Timestamp) -> Self {
        Self { before: Some(cutoff), ..Self::NOTHING }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let problem = match (&self.file, &self.version_id, self.before, &self.path) {
            (_, Some(_), Some(_), _) | (_, None, None, _) => {
                "Name either a version or a time to go back before."
            }
            (None, Some(_), ..) => "A version belongs to a file. Name the file too.",
            (Some(_), _, _, Some(_)) => "Name either a file or the path of a folder, not both.",
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }
}

/// What a restore of versions did or, in a dry run, would do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RestoreVersionResult {
    /// Whose files.
    #[serde(flatten)]
    pub owner: Owner,
    /// Whether this is only a plan.
    pub dry_run: bool,
    /// Versions that were uploaded.
    pub files_restored: u64,
    /// Their size.
    pub bytes_restored: u64,
    /// Files that still are the version asked for, and were left alone.
    pub files_unchanged: u64,
    /// Files of which no version is old enough.
    pub files_skipped: u64,
    /// Files that could not be restored, or whose content was never stored. A library that was
    /// never read counts as one.
    pub files_not_restored: u64,
    /// Files whose last version by that time is not stored, or may not be, whether or not they fit
    /// in `warnings`.
    pub files_stale: u64,
    /// Deleted folders that were made again.
    pub folders_created: u64,
    /// Each change to the drive.
    pub changes: Vec<DriveChange>,
    /// The files that were skipped.
    pub skipped: Vec<FileProblem>,
    /// The files that were not restored.
    pub errors: Vec<FileProblem>,
    /// Notes.
    pub warnings: Vec<String>,
    /// What is closed, and which grants differ from the snapshot's.
    #[serde(default)]
    pub sharing: RestoredSharing,
    /// What it cost in Graph requests.
    pub graph_cost: GraphCost,
    /// Only in a dry run: what the real one would cost, without retries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_cost: Option<PoolCost>,
    /// What the job used of Graph and AWS.
    pub usage: JobUsage,
}

impl RestoreVersionResult {
    /// Whether nothing failed. A file that is too new to have a version to go back to is no
    /// failure.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty()
    }
}
