//! The counts and lists of what has been done for one file, one page or a whole job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::item_failure::{ItemFailure, MAIL_SCOPE, WRITE_GRANTS};
use crate::error::{Error, ErrorKind};
use crate::format::fold_name;
use crate::jobs::StepResult;
use crate::model::{
    ClosedItem, DriveAction, DriveChange, FileProblem, GRAPH_SERVICE_LIMITS, MAX_LISTED, PoolCost,
    RestoredSharing, SharingDifference, SharingMode, Workload, extend_listed,
};
use crate::source::SourceItem;

const OLD_RECORD: &str = "Deleted items are back with their folder's permissions, as the snapshot \
    records them. Without Sites.FullControl.All, that record can lack a restriction that was made \
    in the 30 days before it; the `sharing` command shows its date.";
const HOW_TO_OPEN: &str = "Only administrators can read what is closed. To open an item, share it \
    in Microsoft 365, which opens all that it holds; the `sharing` command lists who had access.";
const NOT_RECORDED: &str = "The snapshot does not say who could read some of the items, so they \
    have been given no grants.";

/// What a job counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    /// Uploaded, or found intact.
    Files,
    Bytes,
    Renamed,
    Overwritten,
    Unchanged,
    /// Messages that have their stored `.eml` attached.
    WithOriginal,
    /// Left out on purpose: not in the sample, or too new.
    PassedOver,
    Missed,
    /// Files of which only an older copy is stored, and files of which none is.
    Stale,
    NeverStored,
    /// Files and folders in `errors` and `skipped`, as if those had no limit.
    Problems,
    /// Writes that the application was not allowed to make.
    Denied,
    Folders,
    MovedBack,
    SetAside,
    /// Folders and files that have been closed to all but administrators.
    Closed,
    /// Deleted items that are left open, going by a record of sharing that may have missed a
    /// change.
    OpenByOldRecord,
    /// Items whose grants were asked for, and are not in the snapshot.
    NoGrantsRecorded,
    /// Grants that differ from the snapshot's, although those were asked for.
    SharingDifferences,
    /// Requests that a dry run leaves out.
    ForeseenWrites,
    ForeseenLookups,
    ForeseenPermissions,
    ForeseenMailWrites,
    /// Lookups that only a dry run makes.
    Probes,
    /// Older versions that a verification found intact.
    OlderVersions,
}

/// What a report is made from. The stats of files and pages are added up into the job's.
#[derive(Default, Serialize, Deserialize)]
pub struct RestoreStats {
    counts: BTreeMap<Count, u64>,
    pub changes: Vec<DriveChange>,
    pub errors: Vec<FileProblem>,
    pub skipped: Vec<FileProblem>,
    /// Left out, and no failure.
    pub passed_over: Vec<FileProblem>,
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub closed: Vec<ClosedItem>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    differences: Vec<SharingDifference>,
    /// The names of the libraries that the job has made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_libraries: Vec<String>,
    /// Only in the stats of one file that has arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}

/// Which item a file has become, so that a job that is resumed knows its own uploads.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub file_key: String,
    pub upload: UploadedItem,
}

/// An item as an upload has left it.
#[derive(Clone, Serialize, Deserialize)]
pub struct UploadedItem {
    pub id: String,
    /// It changes with the content, so it tells where the bytes cannot: SharePoint rewrites Office
    /// files.
    pub ctag: Option<String>,
}

impl UploadedItem {
    pub fn of(item: &SourceItem) -> Self {
        Self { id: item.id.clone(), ctag: item.tags.ctag.clone() }
    }
}

impl RestoreStats {
    /// Adds to a count.
    pub fn count(&mut self, what: Count, more: u64) {
        let count = self.counts.entry(what).or_default();
        *count = count.saturating_add(more);
    }

    /// Returns a count, which is 0 if nothing has been added to it.
    pub fn get(&self, what: Count) -> u64 {
        self.counts.get(&what).copied().unwrap_or_default()
    }

    /// Whether anything has been counted, even with 0.
    pub fn has_counts(&self) -> bool {
        !self.counts.is_empty()
    }

    /// Whether any change to a drive has gone through.
    pub fn has_written(&self) -> bool {
        [Count::Files, Count::Folders, Count::MovedBack, Count::SetAside]
            .into_iter()
            .any(|what| self.get(what) > 0)
    }

    /// Lists a change to a drive.
    pub fn list(&mut self, action: DriveAction, path: String, previous_path: Option<String>) {
        self.changes.push(DriveChange { action, path, previous_path, size: None });
    }

    /// Lists a file or folder as failed or skipped, and counts it as a problem.
    pub fn note(&mut self, id: &str, path: &str, failure: ItemFailure) {
        self.count(Count::Problems, 1);
        if failure.is_denied {
            self.count(Count::Denied, 1);
        }
        let problem =
            FileProblem { file_id: id.to_owned(), path: path.to_owned(), reason: failure.reason };
        if failure.is_skip {
            self.skipped.push(problem);
        } else {
            self.errors.push(problem);
        }
    }

    /// As [`Self::note`], for a problem that a walk has met.
    pub fn note_error(&mut self, problem: FileProblem) {
        self.note(&problem.file_id, &problem.path, ItemFailure::error(problem.reason));
    }

    /// As [`Self::note`], and counts a file as missed.
    pub fn miss(&mut self, id: &str, path: &str, failure: ItemFailure) {
        self.note(id, path, failure);
        self.count(Count::Missed, 1);
    }

    /// Adds other stats to these. Lists are cut off at their limit, and counts are not.
    pub fn add(&mut self, more: Self) {
        more.counts.into_iter().for_each(|(what, more)| self.count(what, more));
        extend_listed(&mut self.changes, more.changes);
        extend_listed(&mut self.errors, more.errors);
        extend_listed(&mut self.skipped, more.skipped);
        extend_listed(&mut self.passed_over, more.passed_over);
        extend_listed(&mut self.warnings, more.warnings);
        extend_listed(&mut self.closed, more.closed);
        extend_listed(&mut self.differences, more.differences);
        more.new_libraries.iter().for_each(|name| self.note_new_library(name));
    }

    /// Lists a library as made, once, however many of the snapshot's go into it.
    pub fn note_new_library(&mut self, name: &str) {
        if !self.new_libraries.iter().any(|known| fold_name(known) == fold_name(name)) {
            self.new_libraries.push(name.to_owned());
        }
    }

    /// Lists grants that differ from the snapshot's, and counts them.
    pub fn note_differences(&mut self, differences: Vec<SharingDifference>) {
        self.count(Count::SharingDifferences, differences.len() as u64);
        extend_listed(&mut self.differences, differences);
    }

    /// Takes out what a result says of sharing, and adds the warnings that go with it.
    pub fn take_sharing(&mut self, mode: SharingMode) -> RestoredSharing {
        for (count, warning) in [
            (Count::OpenByOldRecord, OLD_RECORD),
            (Count::NoGrantsRecorded, NOT_RECORDED),
            (Count::Closed, HOW_TO_OPEN),
        ] {
            if self.get(count) > 0 {
                self.warnings.insert(0, warning.to_owned());
            }
        }
        self.warnings.truncate(MAX_LISTED);
        RestoredSharing {
            mode,
            items_closed: self.get(Count::Closed),
            closed: std::mem::take(&mut self.closed),
            grants_differing: self.get(Count::SharingDifferences),
            differences: std::mem::take(&mut self.differences),
        }
    }

    /// Returns what the real run would cost, given what its dry run has spent.
    pub fn estimate(&self, spent: PoolCost) -> PoolCost {
        let writes = self.get(Count::ForeseenWrites);
        // Any request to a mailbox counts as one unit, as a look-up does.
        let lookups = self.get(Count::ForeseenLookups) + self.get(Count::ForeseenMailWrites);
        let instead = |spent: u64| (spent + lookups).saturating_sub(self.get(Count::Probes));
        let permissions = self.get(Count::ForeseenPermissions);
        let prices = GRAPH_SERVICE_LIMITS.sharepoint_onedrive;
        PoolCost {
            requests: instead(spent.requests) + writes + permissions,
            resource_units: instead(spent.resource_units)
                + writes * u64::from(prices.write_cost)
                + permissions * u64::from(prices.permission_cost),
        }
    }
}

/// Ends a job that has been denied at least `denials` writes and allowed none. One file can be
/// protected, but not all.
pub fn check_write_access(
    stats: &RestoreStats,
    denials: u64,
    workload: Workload,
) -> StepResult<()> {
    if stats.has_written() || stats.get(Count::Denied) < denials {
        return Ok(());
    }
    let (code, grants, otherwise) = match workload {
        Workload::Mail => (
            "ErrorAccessDenied",
            "Mail.ReadWrite, Calendars.ReadWrite and Contacts.ReadWrite",
            MAIL_SCOPE,
        ),
        _ => ("accessDenied", WRITE_GRANTS, "the site is read-only or the files are protected"),
    };
    let message = format!(
        "Every write was refused (HTTP 403 -- {code}). Add {grants} to the app registration's \
         application permissions, and grant admin consent. If it has them, {otherwise}."
    );
    Err(Error::new(ErrorKind::PermissionDenied, message).into())
}
