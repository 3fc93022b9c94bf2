//! The options and the result of a backup.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{GraphCost, Incident, JobUsage, LockMode, Owner, Retention};
use crate::error::{Error, Result};

/// How many runs in a row try a failing file before it is only tried weekly.
pub(crate) const MAX_ITEM_ATTEMPTS: u32 = 5;

/// How to back up. The default is an incremental backup of everything, with every older version.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BackupOptions {
    /// List the drive from the start and download every file again.
    #[serde(alias = "full")]
    pub force_full: bool,
    /// Back up this folder only. Drives only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Also back up every site below this one, each into a snapshot of its own. Sites only.
    pub include_subsites: bool,
    /// Also back up deleted mail that Exchange still keeps. Mailboxes only.
    #[serde(skip_serializing_if = "crate::util::is_default")]
    pub include_recoverable_items: bool,
    /// Do not look for subsites to warn of, which saves a request.
    #[serde(skip_serializing_if = "crate::util::is_default")]
    pub ignore_subsites: bool,
    /// Which older versions of a changed file to store.
    pub versions: VersionPolicy,
    /// End once the snapshot is written. A first backup leaves older versions for afterwards, and
    /// with this they wait for a later backup.
    #[serde(skip_serializing_if = "crate::util::is_default")]
    pub defer_history: bool,
    /// Make no snapshot, and spend a few minutes on the older versions that a first backup has left
    /// for afterwards.
    #[serde(skip_serializing_if = "crate::util::is_default")]
    pub history_only: bool,
    /// Lock the snapshot, and all that it needs, for at least this many days. The store must have
    /// Object Lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_days: Option<u32>,
    /// Who can lift that lock. The default is [`LockMode::Governance`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock_mode: Option<LockMode>,
}

impl BackupOptions {
    /// Returns the lock that was asked for, if any.
    pub(crate) fn retention(&self) -> Option<Retention> {
        self.retention_days.map(|days| Retention::new(days, self.lock_mode.unwrap_or_default()))
    }
}

/// Which older versions of a file to store. Written as `all`, `none` or a number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "serde_json::Value")]
#[non_exhaustive]
pub enum VersionPolicy {
    /// Every version that Microsoft 365 still has.
    #[default]
    All,
    /// None, which also saves the request that lists them.
    None,
    /// This many before the current one.
    Newest(u32),
}

impl FromStr for VersionPolicy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => Ok(Self::All),
            "none" | "0" => Ok(Self::None),
            count => count.parse().map(Self::Newest).map_err(|_| {
                Error::invalid(format!(
                    "{text:?} is not a choice of versions: use all, none or a number"
                ))
            }),
        }
    }
}

impl TryFrom<serde_json::Value> for VersionPolicy {
    type Error = Error;

    fn try_from(value: serde_json::Value) -> Result<Self> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<VersionPolicy> for serde_json::Value {
    fn from(versions: VersionPolicy) -> Self {
        match versions {
            VersionPolicy::Newest(count) => count.into(),
            word => word.to_string().into(),
        }
    }
}

impl fmt::Display for VersionPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::None => f.write_str("none"),
            Self::Newest(count) => count.fmt(f),
        }
    }
}

/// What one backup of one owner or site did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackupResult {
    /// Whose files.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that was written, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// Whether everything that exists is stored.
    pub healthy: bool,
    /// Counts, warnings and failures.
    pub summary: BackupSummary,
    /// What the run cost in Graph requests.
    pub graph_cost: GraphCost,
    /// What the job used of Graph and AWS.
    pub usage: JobUsage,
}

impl BackupResult {
    /// Makes the result of a subsite whose job failed.
    pub(crate) fn failed(owner: Owner, error: &Error) -> Self {
        let summary = BackupSummary {
            errors: 1,
            problems: vec![error.to_string()],
            ..BackupSummary::default()
        };
        Self {
            owner,
            snapshot: None,
            healthy: false,
            summary,
            graph_cost: GraphCost::default(),
            usage: JobUsage::default(),
        }
    }

    /// Adds the work and the failures of a history job that followed this run.
    pub(crate) fn add_history(&mut self, mut later: Self) {
        let (ours, theirs) = (&mut self.summary, &mut later.summary);
        ours.errors += theirs.errors;
        super::extend_listed(&mut ours.problems, theirs.problems.drain(..));
        super::extend_listed(&mut ours.failed_items, theirs.failed_items.drain(..));
        ours.lock_failure = ours.lock_failure.take().or(theirs.lock_failure.take());
        // A job that has failed as a whole has not counted.
        if later.healthy || theirs.history_filled + theirs.history_pending > 0 {
            ours.history_pending = theirs.history_pending;
        }
        self.healthy &= later.healthy;
        if !self.healthy {
            ours.no_snapshot_reason = None;
        }
        self.count_in(later);
    }

    /// Adds the work of an interrupted run that was finished just before this one. Health and
    /// failures are this run's.
    pub(crate) fn count_in(&mut self, earlier: Self) {
        let ours = &mut self.summary;
        let theirs = earlier.summary;
        ours.files_stored += theirs.files_stored;
        ours.files_deduplicated += theirs.files_deduplicated;
        ours.items_moved += theirs.items_moved;
        ours.items_deleted += theirs.items_deleted;
        ours.versions_stored += theirs.versions_stored;
        ours.versions_unavailable += theirs.versions_unavailable;
        ours.history_filled += theirs.history_filled;
        ours.bytes_stored += theirs.bytes_stored;
        ours.blobs_mended += theirs.blobs_mended;
        ours.notebooks = ours.notebooks.max(theirs.notebooks);
        ours.notebook_files_stored += theirs.notebook_files_stored;
        let new_warnings: Vec<String> = theirs
            .warnings
            .into_iter()
            .filter(|warning| !ours.warnings.contains(warning))
            .collect();
        super::extend_listed(&mut ours.warnings, new_warnings);
        self.graph_cost.add(&earlier.graph_cost);
        self.usage.add(earlier.usage);
        self.snapshot = self.snapshot.take().or(earlier.snapshot);
        if self.snapshot.is_some() {
            ours.no_snapshot_reason = None;
        }
    }
}

/// A recovery point.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// `drv-snap-…`, `site-snap-…` or `mail-snap-…`.
    pub snapshot_id: String,
    /// When its run began to list the files.
    pub created_at: Timestamp,
    /// Whether that is an estimate, because a wrong clock gave it a time that cannot be true.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    pub date_is_estimated: bool,
    /// Whether it was taken during an [`Incident`] that has not been dismissed, and so holds
    /// attacked files.
    #[serde(default)]
    pub suspect: bool,
    /// Whether its run stored everything that existed.
    pub healthy: bool,
    /// The one folder that it holds, if it does not hold everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// How many files it can restore.
    pub total_files: u64,
    /// Their size.
    pub total_bytes: u64,
    /// How many files and folders differ from the run before.
    pub total_changes: u64,
}

/// The counts, warnings and failures of a backup.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackupSummary {
    /// Files whose content was new to the store.
    pub files_stored: u64,
    /// Files that were downloaded, and whose content the store already had.
    pub files_deduplicated: u64,
    /// Files and folders that were renamed or moved.
    pub items_moved: u64,
    /// Files and folders that were deleted.
    pub items_deleted: u64,
    /// Older versions that were downloaded.
    pub versions_stored: u64,
    /// Older versions that Microsoft 365 listed but no longer has.
    pub versions_unavailable: u64,
    /// Files whose older versions a first backup had left for afterwards, and that now have them.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    pub history_filled: u64,
    /// Files whose older versions are still to be stored. It does not affect health.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    pub history_pending: u64,
    /// The size of the content that was new to the store.
    pub bytes_stored: u64,
    /// Stored copies that verify had found damaged, and that this run repaired.
    pub blobs_mended: u64,
    /// OneNote notebooks in which this run stored or failed to store a file.
    pub notebooks: u64,
    /// The files of those notebooks that were stored.
    pub notebook_files_stored: u64,
    /// Notes that do not affect health.
    pub warnings: Vec<String>,
    /// How many files, drives and libraries are not fully backed up.
    pub errors: u64,
    /// Failures that no file's record keeps, such as a drive or library that could not be read,
    /// each with its reason.
    pub problems: Vec<String>,
    /// The files that are not fully backed up, whichever run first failed on them.
    pub failed_items: Vec<FailedItem>,
    /// The open incident, if the files look attacked. It does not affect health.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident: Option<Incident>,
    /// Its last clean snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_before_mass_change: Option<String>,
    /// Why a healthy run wrote no snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_snapshot_reason: Option<NoSnapshotReason>,
    /// Until when the newest snapshot is locked, if a retention was asked for and given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locked_until: Option<Timestamp>,
    /// Who can lift that lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock_mode: Option<LockMode>,
    /// Why a retention was asked for and not given. The snapshot itself is as good as without.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock_failure: Option<String>,
}

impl BackupSummary {
    /// Whether a history job has left files to another, and has got anywhere itself.
    pub(crate) fn has_more_history_to_try(&self) -> bool {
        let done = self.history_filled + self.versions_stored + self.versions_unavailable;
        self.history_pending > 0 && done > 0
    }
}

/// Why a healthy run wrote no snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoSnapshotReason {
    /// An earlier snapshot already holds everything.
    NoChanges,
    /// There is nothing to back up, and no snapshot exists.
    NoContent,
    /// The owner or site has been erased, and this backup did not name it.
    Erased,
    /// It was only to store older versions.
    HistoryOnly,
}

/// A file whose content, or one of whose older versions, is not stored. It displays as one
/// sentence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedItem {
    /// The drive or library that holds it.
    pub drive_id: String,
    /// Its id in that drive.
    pub file_id: String,
    /// Its name.
    pub name: String,
    /// Its path in that drive.
    pub path: String,
    /// The folder that holds it, which begins with the library's name unless that is a user's
    /// OneDrive.
    #[serde(default)]
    pub folder: String,
    /// What went wrong the last time.
    pub reason: String,
    /// How many runs have tried. Refusals by policy do not count.
    pub attempts: u32,
    /// When the first of them failed.
    pub first_failed_at: Timestamp,
    /// When it is tried again.
    pub retry: NextAttempt,
    /// Whether it is no longer tried on every run.
    pub permanently_skipped: bool,
    /// Whether the current content is stored, and only older versions are missing.
    pub versions_only: bool,
}

impl FailedItem {
    /// Returns the part of a displayed item that stays the same from run to run: which item it is,
    /// and why it failed. Any other text is returned whole.
    pub(crate) fn cause_in(line: &str) -> &str {
        let outlook = ["; will retry", "; permanently skipped"];
        let after = line.find(") -- ").unwrap_or(line.len());
        let end = outlook.iter().filter_map(|it| line[after..].find(it)).min();
        end.map_or(line, |end| &line[..after + end])
    }
}

impl fmt::Display for FailedItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lead =
            if self.versions_only { "Older versions not backed up" } else { "Not backed up" };
        let id_prefix: String = self.file_id.chars().take(12).collect();
        write!(f, "{lead}: {} ({id_prefix}) -- {}; ", self.name, self.reason)?;
        match self.retry {
            NextAttempt::NextRun if self.versions_only => f.write_str("will retry")?,
            NextAttempt::NextRun => {
                write!(f, "will retry (attempt {} of {MAX_ITEM_ATTEMPTS})", self.attempts)?
            }
            NextAttempt::GaveUp => write!(
                f,
                "permanently skipped after {MAX_ITEM_ATTEMPTS} attempts (checked weekly)"
            )?,
            NextAttempt::Policy => f.write_str("permanently skipped by policy (checked weekly)")?,
            NextAttempt::Malware => {
                f.write_str("permanently skipped by policy until it is cleaned or removed")?
            }
        }
        write!(f, ", first failed {:.0}", self.first_failed_at)?;
        // A result that an earlier release stored has none.
        if self.folder.is_empty() { Ok(()) } else { write!(f, ", in folder {}", self.folder) }
    }
}

/// When a failed file is tried again. Any of them is also tried when it changes, and by a full
/// backup.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NextAttempt {
    /// By the next run.
    NextRun,
    /// Weekly: it has used up its attempts.
    GaveUp,
    /// Weekly: Microsoft 365 refuses the download.
    Policy,
    /// Not until Microsoft 365 stops marking it as malware.
    Malware,
}
