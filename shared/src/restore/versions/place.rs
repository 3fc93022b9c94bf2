//! Finding where a file is in the live drive, or where it belongs if it is gone.

use super::request::VersionRestore;
use crate::format::Record;
use crate::jobs::StepResult;
use crate::repository::DriveSelection;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::folders::PathOriginals;
use crate::restore::item_failure::outcome_of;
use crate::restore::live_folder::{FolderOrFailure, LiveFolder};
use crate::restore::live_item::LiveItem;
use crate::restore::live_listing::LiveListing;
use crate::source::{SourceResult, Target};

impl VersionRestore {
    /// Returns the folder that the file is in now, or else the one that it was in, wherever that is
    /// now, or else that folder's path made anew.
    pub(super) async fn folder_for(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        selection: &DriveSelection,
        record: &Record,
        live: Option<&LiveItem>,
        path_in_drive: &str,
    ) -> StepResult<FolderOrFailure> {
        let root = match listing.root(selection) {
            Ok(root) => root,
            refused => return Ok(refused),
        };
        let parent_path = path_in_drive.rsplit_once('/').unwrap_or_default().0;
        let id = live.map_or(&record.parent_id, |live| &live.parent_id);
        let path = match listing.find(writer, &root.drive_id, id, "").await? {
            Some(parent) => listing.path(writer, &root.drive_id, &parent).await?,
            None if *id == root.id => String::new(),
            // A listing that things were moved under can lack a folder that is there.
            None if live.is_some() => parent_path.to_owned(),
            None => {
                let tree = writer.step.repository.tree(selection.tree.root_page);
                let ancestors = tree.ancestors(record).await?;
                let originals = PathOriginals::Stored(selection, &ancestors);
                return outcome_of(
                    writer.make_path(listing, &self.sharing, root, parent_path, originals).await,
                );
            }
        };
        Ok(Ok(LiveFolder::existing(&root.drive_id, id, selection.path(&path))))
    }

    /// Returns the live item that has a name in a folder.
    pub(super) async fn holder(
        &self,
        writer: &DriveWriter<'_>,
        listing: &LiveListing,
        folder: &LiveFolder,
        name: &str,
    ) -> SourceResult<Option<LiveItem>> {
        if !self.is_one_file {
            return Ok(listing.holder(writer, folder, name).await?);
        }
        let item = if folder.is_new {
            None
        } else {
            writer.step.target().child(&folder.drive_id, &folder.id, name).await?
        };
        Ok(item.as_ref().and_then(LiveItem::of))
    }
}

/// Adds one file to the listing, if it is still there, and the folders above it.
pub(super) async fn look_up(
    writer: &DriveWriter<'_>,
    listing: &mut LiveListing,
    drive: &str,
    record: &Record,
) -> SourceResult<()> {
    let target = &*writer.step.target();
    let root_id = target.root_id(drive).await?;
    listing.skip_listing(drive, root_id.clone());
    let mut item = live_item(target, drive, &record.id).await?;
    if item.is_none() {
        item = live_item(target, drive, &record.parent_id).await?;
    }
    while let Some(live) = item {
        let is_known = listing.find(writer, drive, &live.parent_id, "").await?.is_some();
        listing.add(drive, &live)?;
        if is_known || live.parent_id == root_id {
            break;
        }
        item = live_item(target, drive, &live.parent_id).await?;
    }
    Ok(())
}

/// Returns `None` for the root, and for an item whose 404 has lasted.
async fn live_item(target: &dyn Target, drive: &str, id: &str) -> SourceResult<Option<LiveItem>> {
    match target.listed_item(drive, id).await {
        // A drive that is out of reach gives 404 too, and that is a failure.
        Err(error) if error.is_not_found() => target.root_id(drive).await.map(|_| None),
        item => Ok(item?.as_ref().and_then(LiveItem::of)),
    }
}
