//! What a restore of versions was asked for, and what its snapshots together say of a file.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sources::VersionChoice;
use crate::browse::MergedVersion;
use crate::error::Result;
use crate::format::Record;
use crate::model::FileProblem;
use crate::repository::{DriveSelection, Repository};
use crate::restore::live_item::LiveItem;
use crate::restore::sharing::SharingPolicy;

/// A restore of versions, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct VersionRestore {
    pub(super) snapshot_ids: Vec<String>,
    /// A file is dealt with in the first of these that has it.
    pub(super) selections: Vec<DriveSelection>,
    pub(super) choice: VersionChoice,
    /// One file is looked up by itself, and many in a listing of the drive.
    pub(super) is_one_file: bool,
    pub(super) in_place: bool,
    pub(super) sharing: SharingPolicy,
    /// What a copy has after its name.
    pub(super) copy_suffix: String,
    /// When the run began that this one repeats, because its result never reached the user.
    pub(super) first_run_at: Option<Timestamp>,
    /// The path, for each snapshot in which damage hides it.
    #[serde(default)]
    pub(super) unreadable: Vec<FileProblem>,
}

impl VersionRestore {
    fn selections_of<'a>(&'a self, drive: &'a str) -> impl Iterator<Item = &'a DriveSelection> {
        self.selections.iter().filter(move |selection| selection.tree.drive.id == drive)
    }

    /// Returns a drive that none of the snapshots has read, the first time that it is met.
    pub(super) fn never_read(&self, selection: usize) -> Option<FileProblem> {
        let drive = &self.selections[selection].tree.drive.id;
        let is_first =
            self.selections[..selection].iter().all(|earlier| earlier.tree.drive.id != *drive);
        let is_unread =
            self.selections_of(drive).all(|selection| selection.tree.never_read().is_some());
        if is_first && is_unread { self.selections[selection].never_read() } else { None }
    }

    /// Returns what to say of a version that is only the last by the cutoff among those that could
    /// be stored.
    pub(super) async fn staleness(
        &self,
        repository: &Repository,
        drive: &str,
        record: &Record,
        version: &MergedVersion,
    ) -> Result<Option<String>> {
        let VersionChoice::LastBy(cutoff) = self.choice else { return Ok(None) };
        for selection in self.selections_of(drive) {
            let seen = match repository
                .tree(selection.tree.root_page)
                .get_near(&record.id, &record.parent_id)
                .await
            {
                // The walk reports that when it gets there.
                Err(damage) if damage.is_unreadable() => None,
                seen => seen?,
            };
            let Some(seen) = seen else { continue };
            let why = seen.why_not_stored();
            if seen.last_modified_at.is_some_and(|saved_at| saved_at <= cutoff) {
                if !seen.is_current() && version.saved_at < seen.last_modified_at {
                    return Ok(Some(format!(
                        "is an older version. The last by then was not stored: {why}"
                    )));
                }
            } else if seen.failure.is_some() {
                return Ok(Some(format!(
                    "may be an older version. Not all of its versions were stored: {why}"
                )));
            }
        }
        Ok(None)
    }

    /// Whether an earlier selection has the file too, and so has dealt with it.
    pub(super) async fn is_met_earlier(
        &self,
        repository: &Repository,
        selection: usize,
        record: &Record,
    ) -> Result<bool> {
        let drive_id = &self.selections[selection].tree.drive.id;
        for earlier in
            self.selections[..selection].iter().filter(|earlier| earlier.tree.drive.id == *drive_id)
        {
            if let Some(record) = repository
                .tree(earlier.tree.root_page)
                .get_near(&record.id, &record.parent_id)
                .await?
                && earlier.wants_record(repository, &record).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether what has a deleted file's name is a file with a history of its own.
    pub(super) async fn is_another(
        &self,
        repository: &Repository,
        drive: &str,
        holder: &LiveItem,
    ) -> Result<bool> {
        for selection in self.selections_of(drive) {
            if repository.tree(selection.tree.root_page).get(&holder.id).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
