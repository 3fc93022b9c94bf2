//! What a rollback was asked for, and the questions about a drive that both of its walks have.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::Record;
use crate::repository::DriveSelection;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::item_failure::ItemFailure;
use crate::restore::live_folder::{FolderOrFailure, LiveFolder};
use crate::restore::live_item::LiveItem;
use crate::restore::live_listing::LiveListing;
use crate::restore::sharing::SharingPolicy;

/// The name of the folder that takes what was added since, after the time of the rollback.
pub(super) const ASIDE_FORMAT: &str = "Rollback-%Y-%m-%dT%H-%M-%S";

/// A rollback, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct Rollback {
    pub(super) snapshot_id: String,
    pub(super) selections: Vec<DriveSelection>,
    /// Whether it is of everything that the snapshot holds.
    pub(super) is_whole: bool,
    /// The name of the folder that takes what was added since.
    pub(super) aside: String,
    pub(super) sharing: SharingPolicy,
}

/// What dealing with one item of one drive takes.
pub(super) struct DriveRollback<'s, 'a> {
    pub(super) writer: &'s mut DriveWriter<'a>,
    pub(super) listing: &'s mut LiveListing,
    pub(super) selection: &'s DriveSelection,
    pub(super) aside: &'s str,
    pub(super) sharing: &'s SharingPolicy,
}

impl DriveRollback<'_, '_> {
    /// Returns the snapshot's record of a live item, if the rollback is about that.
    pub(super) async fn wanted_record(&self, live: &LiveItem) -> Result<Option<Record>> {
        let repository = &self.writer.step.repository;
        let Some(record) = repository.tree(self.selection.tree.root_page).get(&live.id).await?
        else {
            return Ok(None);
        };
        Ok(self.selection.wants_record(repository, &record).await?.then_some(record))
    }

    /// Returns a folder's path without the name of its library.
    pub(super) fn path_in_drive<'f>(&self, folder: &'f LiveFolder) -> &'f str {
        folder.path.strip_prefix(&self.selection.path("")).unwrap_or_default()
    }

    /// Returns the path from the root of what is at `within` the `Rollback-` folder.
    pub(super) fn aside_path(&self, within: &str) -> String {
        format!("{}{within}", self.aside)
    }

    /// Returns where an item was when it was listed, as people see it.
    pub(super) async fn listed_path(&self, live: &LiveItem) -> Result<String> {
        Ok(self
            .selection
            .path(&self.listing.path(self.writer, &self.selection.tree.drive.id, live).await?))
    }

    /// Whether a folder above the path has been moved into what is rolled back, which then cannot
    /// go back into it.
    pub(super) async fn is_below_its_contents(&self, folder_id: &str) -> Result<bool> {
        let drive = &self.selection.tree.drive.id;
        let Some(live) = self.listing.find(self.writer, drive, folder_id, "").await? else {
            return Ok(false);
        };
        for ancestor in self.listing.ancestors(self.writer, drive, &live).await? {
            if self.wanted_record(&ancestor).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether a folder is named like one in which a rollback has set things aside.
pub(super) fn has_a_rollbacks_name(folder: &LiveItem) -> bool {
    DateTime::strptime(ASIDE_FORMAT, &folder.name).is_ok()
}

/// Returns the live root of a drive that can be rolled back.
pub(super) fn root_of(listing: &LiveListing, selection: &DriveSelection) -> FolderOrFailure {
    match selection.never_read() {
        // Its empty tree would set everything aside.
        Some(drive) => Err(ItemFailure::error(drive.reason)),
        None => listing.root(selection),
    }
}
