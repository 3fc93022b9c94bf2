//! What a listing says of where items are, and of which are gone.

use super::map::{ListingCoverage, LiveListing, MapPart, ScopeMarks};
use crate::error::Result;
use crate::format::fold_name;
use crate::repository::DriveSelection;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::item_failure::ItemFailure;
use crate::restore::live_folder::{FolderOrFailure, LiveFolder};
use crate::restore::live_item::LiveItem;

/// Folders nest no deeper within the longest path, so only a listing that has a cycle gets this
/// far.
pub const MAX_DEPTH: usize = 200;

impl LiveListing {
    /// Returns the live root of a selected drive, or why the drive could not be listed.
    pub fn root(&self, selection: &DriveSelection) -> FolderOrFailure {
        let drive = &selection.tree.drive;
        let listed = self
            .listings
            .get(&drive.id)
            .map_or(Err("it was not listed".to_owned()), |it| it.root_id.clone());
        let id = listed.map_err(|why| {
            ItemFailure::error(format!("nothing in {} can be put back: {why}", drive.name))
        })?;
        Ok(LiveFolder::existing(&drive.id, &id, selection.path("")))
    }

    /// Returns an item by its id, wherever it is. It is found sooner if it is in the folder
    /// `likely_parent`.
    pub async fn find(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        id: &str,
        likely_parent: &str,
    ) -> Result<Option<LiveItem>> {
        if let Some(live) = self.get(writer, drive, MapPart::Children, &[likely_parent, id]).await?
        {
            return Ok(Some(live));
        }
        match self.get::<String>(writer, drive, MapPart::Parents, &[id]).await? {
            Some(parent) => self.get(writer, drive, MapPart::Children, &[&parent, id]).await,
            None => Ok(None),
        }
    }

    /// Returns the item that was listed under a name, unless the job has taken it since.
    pub async fn holder(
        &self,
        writer: &DriveWriter<'_>,
        folder: &LiveFolder,
        name: &str,
    ) -> Result<Option<LiveItem>> {
        let drive = &folder.drive_id;
        let name = fold_name(name);
        let Some(id) =
            self.get::<String>(writer, drive, MapPart::Names, &[&folder.id, &name]).await?
        else {
            return Ok(None);
        };
        if self.is_taken(writer, drive, &id).await? {
            return Ok(None);
        }
        let live: Option<LiveItem> =
            self.get(writer, drive, MapPart::Children, &[&folder.id, &id]).await?;
        Ok(live.filter(|live| fold_name(&live.name) == name))
    }

    /// Returns what was listed in a folder after the item with the id `after`.
    pub async fn next_child(
        &self,
        writer: &DriveWriter<'_>,
        folder: &LiveFolder,
        after: Option<&str>,
    ) -> Result<Option<LiveItem>> {
        let key = |id| self.key(&folder.drive_id, MapPart::Children, &[&folder.id, id]);
        self.map.next(writer.workspace, &key(""), after.map(key).as_deref()).await
    }

    /// Returns the folders that an item was in when it was listed, from its own up to just below
    /// the root.
    pub async fn ancestors(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        live: &LiveItem,
    ) -> Result<Vec<LiveItem>> {
        let mut ancestors: Vec<LiveItem> = Vec::new();
        while ancestors.len() < MAX_DEPTH
            && let Some(parent) =
                self.find(writer, drive, &ancestors.last().unwrap_or(live).parent_id, "").await?
        {
            ancestors.push(parent);
        }
        Ok(ancestors)
    }

    /// Returns where an item was when it was listed, from the root of its drive.
    pub async fn path(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        live: &LiveItem,
    ) -> Result<String> {
        let ancestors = self.ancestors(writer, drive, live).await?;
        Ok(ancestors.iter().rev().chain([live]).flat_map(|item| ["/", &item.name]).collect())
    }

    /// Whether a listing shows that an item, or the whole drive, is gone.
    pub async fn lacks(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        id: &str,
        likely_parent: &str,
    ) -> Result<bool> {
        let Some(listing) = self.listings.get(drive) else { return Ok(false) };
        match (listing.coverage, &listing.root_id) {
            (ListingCoverage::NoDrive, _) => Ok(true),
            (ListingCoverage::WholeDrive, Ok(root_id))
                if listing.delta.is_none() && root_id != id =>
            {
                Ok(self.find(writer, drive, id, likely_parent).await?.is_none())
            }
            _ => Ok(false),
        }
    }

    /// Whether a drive's listing has come to its end, or has failed.
    pub fn has_ended(&self, drive: &str) -> bool {
        self.listings.get(drive).is_some_and(|listing| listing.delta.is_none())
    }

    /// Whether a drive that may still exist could not be listed.
    pub fn has_failed(&self, drive: &str) -> bool {
        self.listings.get(drive).is_some_and(|listing| {
            listing.delta.is_none()
                && listing.root_id.is_err()
                && listing.coverage != ListingCoverage::NoDrive
        })
    }

    /// Whether a drive's listing is complete, and marks the items that may have their own list.
    pub fn has_marks(&self, drive: &str) -> bool {
        self.listings
            .get(drive)
            .is_some_and(|listing| listing.delta.is_none() && listing.marks == ScopeMarks::Present)
    }
}
