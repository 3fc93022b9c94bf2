//! How far a run has got with one drive.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::malformed::MalformedEntries;
use super::sharing::SharingState;
use crate::backup::later_changes::LaterChanges;
use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::format::{DriveCursor, DriveInfo, DriveTree, SharingFeed, Totals};
use crate::repository::{PageWalk, Walk};
use crate::source::{DeltaReader, DriveFailure};

/// Delta now and then loses a tombstone, which only a full listing makes up for.
const FULL_LISTING_EVERY: Duration = Duration::from_secs(30 * 24 * 3600);

/// One drive's part of a run.
#[derive(Serialize, Deserialize)]
pub struct DriveState {
    /// The drive as the last run left it.
    pub base: DriveCursor,
    pub is_new: bool,
    /// With `--full`, or after damage: the pages of `base` that have yet to be found readable.
    pub base_check: Option<PageWalk>,
    /// The tree that `base` had until it proved damaged. What is readable still saves downloads.
    pub damaged_base: Option<Checksum>,
    /// The drive with every page of work before `applied` in it.
    pub tree: DriveTree,
    pub stage: DriveStage,
    /// Where the listing has got to.
    pub reader: DeltaReader,
    /// Whether the whole drive is listed. The tree is then built from nothing, so whatever is not
    /// seen is gone.
    pub is_full_listing: bool,
    /// Whether the tree may be wrong in a way that only a full listing would show. The next run
    /// then makes one.
    pub is_in_doubt: bool,
    /// Whether some file has failed with a 404, and so may have been deleted since it was listed.
    pub has_files_not_found: bool,
    /// Whether a history job has yet to ask delta which files have changed since their backup.
    pub is_history_unchecked: bool,
    /// Whether the items that have left the tree have been looked up, where that is needed.
    #[serde(default)]
    pub has_looked_up_deletions: bool,
    #[serde(default)]
    pub has_fallbacks: bool,
    /// Why folders could not be listed, by their ids.
    #[serde(default)]
    pub failed_folders: BTreeMap<String, String>,
    pub malformed: MalformedEntries,
    pub sharing: SharingState,
    /// Why a listing was first given up for a full one.
    pub resync_reason: Option<String>,
    /// A tree of what the listings that were given up had fetched, so that it is not fetched again.
    pub salvaged: Option<Checksum>,
    /// The pages of work from `applied` up to `end` are this drive's. Those before `valid_from` are
    /// of a listing that failed, and only count for their cost and their repairs.
    pub applied: u32,
    pub valid_from: u32,
    pub end: u32,
    pub outcome: DriveOutcome,
}

/// How a drive's listing has ended.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriveOutcome {
    Pending,
    Listed {
        delta_link: String,
    },
    Failed(DriveFailure),
    /// The drive no longer exists.
    Gone,
}

/// In order. Planning takes a drive as far as `Planned`, and the commit step does the rest.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriveStage {
    /// Handing out the repairs of all drives. Only a run's first drive does this, before `then`.
    Repairing {
        after: Option<String>,
        then: Box<DriveStage>,
    },
    /// Handing out the files that earlier runs failed on.
    Retrying {
        after: Option<String>,
    },
    /// Reading delta.
    Listing,
    /// Gathering what a listing that was given up has fetched, before the whole drive is listed.
    Salvaging,
    /// With a scope only. What is in it is not known until the tree is, so files are handed out
    /// from the tree. `None` until the walk has begun.
    Selecting(Option<ScopeWalk>),
    /// All that a history job plans: handing out the files that lack their history.
    FillingHistory {
        after: Option<String>,
    },
    Planned,
    /// Asking delta which of those files have changed since their backup.
    CheckingHistory(Box<DeletionCheck>),
    /// Asking delta whether the files that gave a 404 have been deleted.
    CheckingDeletions(Box<DeletionCheck>),
    /// Looking up the items that have left the tree, and putting back those that still exist.
    LookingUpDeletions {
        position: Option<String>,
    },
    /// Looking up the files that gave a 404.
    LookingUpMissing {
        after: Option<String>,
    },
    /// Putting new downloads in the place of damaged content. `done` counts batches with repairs.
    ApplyingRepairs {
        done: usize,
    },
    /// Comparing the new tree with the old.
    Diffing {
        position: Option<String>,
    },
    /// Naming the files that are not stored.
    ReportingFailures {
        after: Option<String>,
    },
    Done,
}

/// How far the files of a scope have been handed out.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScopeWalk {
    pub walk: Walk<()>,
    pub totals: Totals,
    /// Whether the scope's folder has been seen.
    pub is_found: bool,
}

/// How far some files have been compared with the changes since the listing.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeletionCheck {
    pub changes: LaterChanges,
    /// The last file that has been dealt with.
    pub after: Option<String>,
}

impl DriveState {
    /// Starts on a drive that goes on from the link of `base`, which a new drive does not have.
    /// `allowed_feed` is the most that may be asked about sharing.
    pub fn new(
        drive: DriveInfo,
        base: Option<DriveCursor>,
        allowed_feed: Option<SharingFeed>,
    ) -> Self {
        let is_new = base.is_none();
        let base = base.unwrap_or_else(|| DriveCursor::empty(drive.clone()));
        let feed = feed_for(&base, allowed_feed);
        Self {
            reader: DeltaReader::new(&drive.id, base.delta_link.clone(), Some(feed)),
            tree: DriveTree { drive, stale: None, scope_totals: None, ..base.tree.clone() },
            base,
            is_new,
            base_check: None,
            damaged_base: None,
            stage: DriveStage::Retrying { after: None },
            is_full_listing: false,
            is_in_doubt: false,
            has_files_not_found: false,
            is_history_unchecked: false,
            has_looked_up_deletions: false,
            has_fallbacks: false,
            failed_folders: BTreeMap::new(),
            malformed: MalformedEntries::default(),
            sharing: SharingState::new(feed),
            resync_reason: None,
            salvaged: None,
            applied: 0,
            valid_from: 0,
            end: 0,
            outcome: DriveOutcome::Pending,
        }
    }

    /// Returns the drive's id.
    pub fn id(&self) -> &str {
        &self.tree.drive.id
    }

    /// Returns the drive's name, for messages.
    pub fn name(&self) -> &str {
        &self.tree.drive.name
    }

    /// Whether all of its work has been handed out.
    pub fn is_planned(&self) -> bool {
        !matches!(
            self.stage,
            DriveStage::Repairing { .. }
                | DriveStage::Retrying { .. }
                | DriveStage::Listing
                | DriveStage::Salvaging
                | DriveStage::Selecting(_)
                | DriveStage::FillingHistory { .. }
        )
    }

    /// Returns the link that its listing has ended with, unless that has not ended or has failed.
    pub fn new_delta_link(&self) -> Option<&str> {
        match &self.outcome {
            DriveOutcome::Listed { delta_link } => Some(delta_link),
            _ => None,
        }
    }

    /// Goes on from an empty tree, listing the whole drive.
    pub fn start_full_listing(&mut self) {
        self.is_full_listing = true;
        self.stage = DriveStage::Listing;
        self.reader = self.reader.rewound();
        self.tree.root_page = None;
        self.malformed = MalformedEntries::default();
        self.failed_folders.clear();
    }
}

/// Whether a drive's changes can be followed from its link, so that it need not be listed in full.
/// A link says no more of sharing than it was made to, so it is given up if another feed is
/// `allowed`.
pub fn can_follow_link(drive: &DriveCursor, allowed: Option<SharingFeed>, now: Timestamp) -> bool {
    let is_recent = |at: Timestamp| now < at.after(FULL_LISTING_EVERY) && !at.lies_ahead_of(now);
    drive.delta_link.is_some()
        && drive.enumerated_at.is_some_and(is_recent)
        && drive.sharing_feed == Some(feed_for(drive, allowed))
}

/// Returns what to ask delta about sharing. If it is not known what is `allowed`, the drive goes on
/// as it was.
fn feed_for(drive: &DriveCursor, allowed: Option<SharingFeed>) -> SharingFeed {
    allowed.or(drive.sharing_feed).unwrap_or(SharingFeed::Scopes)
}
