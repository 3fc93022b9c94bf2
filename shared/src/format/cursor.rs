//! The cursor: where the next backup starts. It is the last thing that a run writes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DriveInfo, DriveTree, IncidentRecord, RunLog, Scope, Suspicions};
use crate::clock::TimeExt;
use crate::store::ObjectLock;
use crate::util::is_default;

/// What the last backup of an owner left for the next one: its trees, its delta links and its
/// history.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cursor {
    /// The job that wrote it, and when. A run that finds no change leaves both.
    pub job_id: String,
    pub updated_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The snapshot that holds every change up to here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<LastSnapshot>,
    pub drives: Vec<DriveCursor>,
    /// What `snapshot` and all that it reaches are locked with, if the run asked for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<ObjectLock>,
    /// This run and those before it, for the report.
    pub runs: RunLog,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspicions: Suspicions,
    /// The open incident, or one that a rollback has closed and no backup has yet seen undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident: Option<IncidentRecord>,
}

impl Cursor {
    /// Returns how many files' older versions are still to be stored.
    pub fn files_lacking_history(&self) -> u64 {
        self.drives.iter().map(|it| it.tree.files_lacking_history).fold(0, u64::saturating_add)
    }

    /// Returns the suspicions that still stand at the time of the last run, with or without
    /// changes.
    pub fn live_suspicions(&self) -> Suspicions {
        self.suspicions
            .clone()
            .standing_at(self.runs.recent.last().map_or(self.updated_at, |run| run.at))
    }

    /// Drops the times that are still to come. They would make the cursor look fresh, and newer
    /// than any other, for years.
    pub fn without_future_times(mut self, now: Timestamp) -> Self {
        self.runs.recent.retain(|run| !run.at.lies_ahead_of(now));
        if self.runs.last_good_at.is_some_and(|at| at.lies_ahead_of(now)) {
            self.runs.last_good_at =
                self.runs.recent.iter().rfind(|run| run.failures == 0).map(|run| run.at);
        }
        if self.updated_at.lies_ahead_of(now) {
            self.updated_at = self.runs.recent.last().map(|run| run.at).unwrap_or_default();
        }
        self
    }
}

/// The newest snapshot, as the cursor records it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LastSnapshot {
    pub snapshot_id: String,
    pub created_at: Timestamp,
    pub healthy: bool,
    /// Whether the scope has changed since, so that changes have gone by that it does not hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_outdated: bool,
}

/// Where the next backup of one drive starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DriveCursor {
    /// The drive as of the link.
    pub tree: DriveTree,
    /// `None` makes the next run list the whole drive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta_link: Option<String>,
    /// When the whole drive was last listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enumerated_at: Option<Timestamp>,
    /// The ids of odd delta entries that the next run has to look up.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unresolved: BTreeSet<String>,
    /// What the link was asked to say of sharing. Release 0.1 asked nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing_feed: Option<SharingFeed>,
    /// Whether the next run has permissions to read even if nothing changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unread_sharing: bool,
    /// Whether some item is stored in a lesser form, which every run has to say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_fallbacks: bool,
}

impl DriveCursor {
    /// Returns the cursor of a drive that has never been listed.
    pub fn empty(drive: DriveInfo) -> Self {
        Self::unlinked(DriveTree::empty(drive))
    }

    /// Returns a cursor without a delta link, so that the next run lists the whole drive and
    /// compares it with `tree`.
    pub fn unlinked(tree: DriveTree) -> Self {
        Self {
            tree,
            delta_link: None,
            enumerated_at: None,
            unresolved: BTreeSet::new(),
            sharing_feed: None,
            has_unread_sharing: false,
            has_fallbacks: false,
        }
    }
}

/// What delta is asked to report about sharing. A link must be followed with the setting that it
/// was made with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SharingFeed {
    /// Which of the items that it lists have their own permissions.
    Scopes,
    /// Also the items whose permissions alone have changed.
    Changes,
}
