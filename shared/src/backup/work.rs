//! What passes between the steps: the work that planning hands out for a file, and what the
//! transfer step has made of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::crypto::Checksum;
use crate::error::Result;
use crate::format::{Content, Record, StoredVersion};
use crate::jobs::{BatchId, Outcomes, WorkItem};
use crate::model::VersionPolicy;
use crate::repository::{Edit, IndexDamage, PutOutcome, RunMap, RunObjects, Slot};
use crate::source::DownloadRequest;

/// One file's work.
#[derive(Serialize, Deserialize)]
pub struct FetchTask {
    pub drive_id: String,
    pub snapshot_id: String,
    pub record: Record,
    /// The download URL, if the listing had one.
    pub url: Option<String>,
    pub listed_at: Timestamp,
    /// Whether the record is from an earlier run, so that the item has to be read again first.
    pub is_outdated: bool,
    /// Whether to download content that is stored already.
    pub force: bool,
    pub versions: VersionPolicy,
    /// Whether the file's index may hold rows that an erasure had to leave.
    #[serde(default)]
    pub owner_was_erased: bool,
    pub purpose: FetchPurpose,
    /// What unfinished runs have downloaded, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<RunMap>,
}

/// Why a file is fetched.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FetchPurpose {
    /// To store its content and its older versions.
    Backup,
    /// To store its content, and leave its older versions to a history job.
    ContentOnly,
    /// To store its older versions, of which none is begun after `until`.
    History { until: Timestamp },
    /// To rewrite the damaged blob of the record's content.
    RepairBlob,
    /// To store the older versions that a lost index may have named.
    RepairIndex(Box<IndexDamage>),
}

impl FetchTask {
    /// Whether it only repairs, and so yields no record for the tree.
    pub fn is_repair(&self) -> bool {
        matches!(self.purpose, FetchPurpose::RepairBlob | FetchPurpose::RepairIndex(_))
    }

    /// Returns the request for an older version of the file or, without one, its current content.
    pub fn download_request(
        &self,
        version: Option<String>,
        listed_size: u64,
        url: Option<String>,
    ) -> DownloadRequest {
        let drive = self.drive_id.clone();
        DownloadRequest { drive, item: self.record.id.clone(), version, listed_size, url }
    }
}

impl WorkItem for FetchTask {
    fn bytes(&self) -> u64 {
        self.record.seen.size
    }
}

/// What has come of one file's work. A commit that an earlier release began reads these too.
#[derive(Serialize, Deserialize)]
pub struct FetchOutcome {
    #[serde(default)]
    pub drive_id: String,
    /// The file's new record, with its failure if it has one. `None` if it stays as it was.
    pub edit: Option<Edit>,
    /// The size of the content that the file had before.
    pub replaced_size: Option<u64>,
    #[serde(rename = "haul")]
    pub stats: FetchStats,
}

/// What has been stored for a file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FetchStats {
    /// `None` if the current content was not downloaded.
    pub content: Option<PutOutcome>,
    pub versions: Vec<StoredVersion>,
    pub new_bytes: u64,
    pub warnings: Vec<String>,
    pub is_repaired: bool,
    /// Why damage that the drive still suffers from could not be repaired.
    pub repair_failure: Option<String>,
    pub repair: Option<PendingRepair>,
}

/// The part of a repair that changes a tree or an index, and so is left to the commit step.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PendingRepair {
    /// An index is to be rebuilt, with the older versions that the worker has fetched.
    Index { damage: Box<IndexDamage>, has_all_versions: bool },
    /// The same version has come as other bytes, which are to take the place of the damaged ones.
    Replace {
        file_id: String,
        damaged: Checksum,
        content: Box<Content>,
        /// The damaged version's patch, which has the mark.
        patch: Option<Checksum>,
    },
    /// A version whose patch could not be applied has been stored whole.
    DropPatch { file_id: String, patch: Checksum },
}

/// Returns the outcomes of a batch. Fails if the batch is not done.
pub async fn outcomes_of(objects: &RunObjects, id: BatchId) -> Result<Vec<FetchOutcome>> {
    let slot = Slot::Outcomes(id.page, id.batch);
    Ok(objects.require::<Outcomes<FetchOutcome>>(slot).await?.0.files)
}
