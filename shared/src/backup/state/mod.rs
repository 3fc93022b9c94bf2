//! A backup's checkpoint, from admission to commit. It is data, and does no I/O.
//!
//! Of the rest of `backup` it may import only `later_changes`.

mod detection;
mod drive;
mod malformed;
mod sharing;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::detection::{AttackWatch, Detection, FolderCounts};
pub use self::drive::{
    DeletionCheck, DriveOutcome, DriveStage, DriveState, ScopeWalk, can_follow_link,
};
pub use self::malformed::{LookUpOutcome, MAX_MALFORMED_ENTRIES, MalformedEntry};
pub use self::sharing::{SharingHints, SharingStage, SharingState};
use crate::format::{ChangeLog, Cursor, LastSnapshot, Manifest, Profile, RunLog, Scope};
use crate::jobs::{Admitted, BatchId};
use crate::model::{
    BackupOptions, BackupResult, BackupSummary, DirectorySite, JobReport, NoSnapshotReason,
    Retention, Snapshot, extend_listed,
};
use crate::repository::{ReachableWalk, Repository, RunMap};
use crate::source::{DeltaReader, Discovery};
use crate::store::{ETag, ObjectLock};

/// The whole checkpoint of one owner's backup.
///
/// A run that has written its manifest must be finished, even by a later release. So a field that
/// is added here, or to [`PendingCommit`], needs a default.
#[derive(Serialize, Deserialize)]
pub struct BackupState {
    pub options: BackupOptions,
    /// What the owner is called, if the directory has said.
    pub profile: Option<Profile>,
    pub discovery: Discovery,
    pub discovered_at: Timestamp,
    pub subsites: Vec<DirectorySite>,
    pub summary: BackupSummary,
    pub no_change_check: Option<NoChangeCheck>,
    pub phase: BackupPhase,
    /// The summary as it was when the run had begun, in case damage makes it begin again.
    pub first_summary: Option<BackupSummary>,
    /// Whether that has happened.
    #[serde(default)]
    pub is_second_attempt: bool,
    /// Whether it has found downloads that earlier runs had kept.
    #[serde(default)]
    pub has_kept_downloads: bool,
    /// When each drive that is no longer listed first gave a 404.
    #[serde(default)]
    pub missing_drives: BTreeMap<String, Timestamp>,
    /// How many of its child jobs are the backups of subsites.
    #[serde(default)]
    pub subsite_jobs: u32,
    /// The embedded runner that has admitted it, if one has.
    pub runner: Option<String>,
}

impl BackupState {
    /// Warns of what discovery found and the run does not cover, and of the uploads in staging that
    /// could not be dated. Then forgets the lists, which would swell every checkpoint.
    pub fn warn_of_what_is_left_out(&mut self, undated_uploads: usize) {
        let Discovery { left_out, warnings, .. } = std::mem::take(&mut self.discovery);
        warnings.into_iter().for_each(|warning| self.summary.warn(warning));
        let subsites = std::mem::take(&mut self.subsites);
        if undated_uploads > 0 {
            self.summary.warn(format!(
                "{undated_uploads} unfinished upload(s) in staging have no start time, and were \
                 left alone."
            ));
        }
        if !left_out.is_empty() {
            let names: Vec<&str> = left_out.iter().map(|drive| drive.name.as_str()).collect();
            self.summary.warn(format!("System libraries are not backed up: {}.", names.join(", ")));
        }
        if !self.options.include_subsites && !subsites.is_empty() {
            let urls: Vec<&str> =
                subsites.iter().map(|site| site.web_url.as_deref().unwrap_or(&site.id)).collect();
            self.summary.warn(format!(
                "{} subsite(s) are not backed up: {}. Add --include-subsites to cover them.",
                urls.len(),
                urls.join(", ")
            ));
        }
    }

    /// Ends the job at its admission, healthy and without a snapshot.
    pub fn end_early(&mut self, repository: &Repository, reason: NoSnapshotReason) -> Admitted {
        let owner = repository.owner().clone();
        let mut summary = std::mem::take(&mut self.summary);
        summary.no_snapshot_reason = Some(reason);
        Admitted::done(repository, move |graph_cost| {
            JobReport::Backup(vec![BackupResult {
                owner,
                snapshot: None,
                healthy: true,
                summary,
                graph_cost,
                usage: Default::default(),
            }])
        })
    }
}

/// Returns the folder that a backup is limited to, if there is one.
pub fn scope_of(options: &BackupOptions) -> Option<Scope> {
    options.folder.as_deref().and_then(Scope::parse)
}

/// What the no-change check hands to the run, so that no request is made twice.
#[derive(Serialize, Deserialize)]
pub struct NoChangeCheck {
    /// The cursor whose links were followed.
    pub cursor_etag: ETag,
    /// By drive id. Each holds the first page of its drive's changes.
    pub readers: BTreeMap<String, DeltaReader>,
    /// The source is not to be asked again before then.
    pub wait_until: Option<Timestamp>,
}

/// How far a backup has got, in order.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackupPhase {
    /// Waiting for the owner's lock.
    Waiting,
    /// Planning, transferring, and preparing the commit. Nothing of it is visible yet.
    Running(Box<RunProgress>),
    /// Past the point of no return: whoever holds the lock must finish it.
    #[serde(rename = "publishing")]
    Committing(Box<PendingCommit>),
    /// It can never commit.
    Abandoned,
}

/// The state of a run that holds the lock and has not begun to commit.
#[derive(Serialize, Deserialize)]
pub struct RunProgress {
    pub params: RunParams,
    pub drives: Vec<DriveState>,
    /// The number of the next page of work.
    pub next_page: u32,
    /// How many batches have been handed out.
    pub batches: usize,
    pub findings: BackupFindings,
    pub kept: KeptDownloads,
}

/// What is fixed when the run gets the lock.
#[derive(Serialize, Deserialize)]
pub struct RunParams {
    pub snapshot_id: String,
    pub started_at: Timestamp,
    pub scope: Option<Scope>,
    pub scope_has_changed: bool,
    pub base: Option<BaseCursor>,
    pub last_snapshot: Option<LastSnapshot>,
    /// The newest snapshot, whether or not the cursor knows of it.
    pub previous_snapshot_id: Option<String>,
    pub earlier_runs: RunLog,
    pub watch: AttackWatch,
    /// Whether the owner has ever been erased from this store.
    #[serde(default)]
    pub owner_was_erased: bool,
    /// Set for a history job.
    pub history: Option<HistoryParams>,
}

/// What is fixed when a history job gets the lock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HistoryParams {
    /// When it stops beginning downloads.
    pub until: Timestamp,
    /// What the last backup has locked its snapshot with.
    pub lock: Option<ObjectLock>,
}

/// The cursor that a run builds on, and will replace.
#[derive(Clone, Serialize, Deserialize)]
pub struct BaseCursor {
    pub job_id: String,
    pub etag: ETag,
}

/// What unfinished runs have downloaded, gathered into a map that a worker can look a file up in.
#[derive(Default, Serialize, Deserialize)]
pub struct KeptDownloads {
    /// `None` if there are none.
    pub map: Option<RunMap>,
    /// How far the gathering has got.
    pub after: Option<String>,
    pub is_gathered: bool,
}

/// What the run has found so far, over all drives.
#[derive(Default, Serialize, Deserialize)]
pub struct BackupFindings {
    pub changes: ChangeLog,
    pub batches_with_versions: Vec<BatchId>,
    pub batches_with_repairs: Vec<BatchId>,
    /// By drive id and path.
    pub notebooks: BTreeMap<String, NotebookStats>,
    pub scope_was_found: bool,
    /// Whether damage has made the run start from nothing, in some drive or in all.
    pub has_lost_base: bool,
    /// Those that were marked when the run began. Its snapshot must do without their damaged pages.
    pub damaged_snapshots: Vec<String>,
    pub detection: Option<Detection>,
    /// When the run stops reading permissions.
    pub sharing_until: Option<Timestamp>,
    /// That is worth a snapshot, and is not among its changes.
    pub sharing_has_changed: bool,
}

/// How the files of one notebook have fared. A notebook that lacks one does not open.
#[derive(Default, Serialize, Deserialize)]
pub struct NotebookStats {
    pub path: String,
    pub stored: u64,
    pub failed: Vec<String>,
}

/// Everything that is left to write, in the order manifest, indexes, Object Lock, cursor.
#[derive(Serialize, Deserialize)]
pub struct PendingCommit {
    /// `None` if the run makes no snapshot.
    pub manifest: Option<Manifest>,
    /// The first page of the manifest's changes that is not in the indexes yet.
    pub next_change_page: usize,
    pub batches_with_versions: Vec<BatchId>,
    pub locking: Option<Locking>,
    pub cursor: Cursor,
    pub base: Option<BaseCursor>,
    pub has_lost_base: bool,
    #[serde(default)]
    pub batches_with_repairs: Vec<BatchId>,
    /// Those whose marks are still to be cleared.
    #[serde(default)]
    pub damaged_snapshots: Vec<String>,
    /// Whether it is a history job's, which is not logged as a run.
    #[serde(default)]
    pub is_history: bool,
}

impl PendingCommit {
    /// Returns the new snapshot as the job's result shows it, if there is one.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let suspect = self.cursor.incident.is_some();
        self.manifest.as_ref().map(|manifest| Snapshot { suspect, ..manifest.summary() })
    }
}

/// How far putting a snapshot under Object Lock has got.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Locking {
    Due(Retention),
    Walking {
        lock: ObjectLock,
        walk: ReachableWalk,
        missing: u64,
        /// Whether the date is new, so that locks are set without being read.
        #[serde(default)]
        moves_date: bool,
    },
}

impl BackupSummary {
    /// Notes something that does not make the run unhealthy.
    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        extend_listed(&mut self.warnings, [warning.into()]);
    }

    /// Notes a failure that is not one file's. It makes the run unhealthy.
    pub(super) fn fail(&mut self, what: String) {
        self.errors += 1;
        self.no_snapshot_reason = None;
        extend_listed(&mut self.problems, [what]);
    }

    /// Notes the Object Lock that the newest snapshot is under.
    pub(super) fn set_lock(&mut self, lock: Option<ObjectLock>) {
        self.locked_until = lock.map(|lock| lock.until);
        self.lock_mode = lock.map(|lock| lock.mode);
    }
}
