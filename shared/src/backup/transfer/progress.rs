//! How far the work on one file has got. It is part of its batch's checkpoint.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::download::ContentTransfer;
use super::versions::PendingVersions;
use crate::backup::records::mark_failed;
use crate::backup::work::{FetchOutcome, FetchPurpose, FetchStats, FetchTask};
use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::format::Record;
use crate::model::{MAX_ITEM_ATTEMPTS, NextAttempt};
use crate::repository::{Edit, ReadPosition};
use crate::source::{ContentNotes, NotFoundWaits, SourceError};

/// No download URL lasts longer, and trying an expired one may cost a unit.
const URL_LIFE: Duration = Duration::from_secs(3600);

/// The checkpoint of one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct FetchProgress {
    pub record: Record,
    pub url: Option<String>,
    /// Whether the item has to be read again before anything else.
    pub is_outdated: bool,
    /// How often the file has changed under its download.
    pub restarts: u32,
    /// Since anything was last downloaded.
    pub not_found: NotFoundWaits,
    /// `None` until the versions have been listed.
    pub versions: Option<PendingVersions>,
    /// How far a marked blob has been read again. `None` once it has proved to be damaged still.
    pub recheck: Option<ReadPosition>,
    /// What a repair's first download gave in place of the damaged content.
    pub other_bytes: Option<Checksum>,
    /// Of the content, or else of the last pending version.
    pub transfer: Option<ContentTransfer>,
    pub stats: FetchStats,
    /// Of the content, once it has been downloaded.
    #[serde(default)]
    pub notes: ContentNotes,
}

impl FetchProgress {
    /// Starts on a file, without its download URL if that has expired.
    pub fn new(task: &FetchTask, now: Timestamp) -> Self {
        let is_url_expired = now >= task.listed_at.after(URL_LIFE);
        Self {
            record: task.record.clone(),
            url: if is_url_expired { None } else { task.url.clone() },
            is_outdated: task.is_outdated,
            restarts: 0,
            not_found: NotFoundWaits::default(),
            versions: None,
            recheck: if task.is_repair() { Some(ReadPosition::default()) } else { None },
            other_bytes: None,
            transfer: None,
            stats: FetchStats::default(),
            notes: ContentNotes::default(),
        }
    }

    /// Returns how much of a large revision is in staging.
    pub fn bytes_staged(&self) -> u64 {
        self.transfer.as_ref().map_or(0, ContentTransfer::bytes_done)
    }

    /// Marks the file as failed, and as given up on if that has happened in too many runs.
    pub fn count_failure(&mut self, error: &SourceError, now: Timestamp) {
        let failure = mark_failed(&mut self.record, error.to_string(), NextAttempt::NextRun, now);
        failure.not_found = error.is_not_found();
        failure.attempts = MAX_ITEM_ATTEMPTS.min(failure.attempts + 1);
        if failure.attempts == MAX_ITEM_ATTEMPTS {
            failure.retry = NextAttempt::GaveUp;
        }
    }

    /// Ends the work on the file, however far it has got.
    pub fn into_outcome(mut self, task: &FetchTask) -> FetchOutcome {
        let is_history = matches!(task.purpose, FetchPurpose::History { .. });
        if is_history && !self.stats.versions.is_empty() {
            self.record.repaired_in = Some(task.snapshot_id.clone());
        }
        let is_untouched = task.is_repair() || (is_history && self.record == task.record);
        FetchOutcome {
            drive_id: task.drive_id.clone(),
            edit: if is_untouched { None } else { Some(Edit::Put(Box::new(self.record))) },
            replaced_size: task.record.stored_size(),
            stats: self.stats,
        }
    }
}
