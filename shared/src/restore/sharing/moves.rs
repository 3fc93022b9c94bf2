//! Moving a live item without showing it to anyone new.
//!
//! An item that inherits follows its new folder's list. Where that admits more, the item is first
//! given the list that it has as its own, or the folder is made closed.

use super::decide::SharingPolicy;
use super::live::live_access;
use crate::jobs::Step;
use crate::model::{ClosedReason, SharingMode};
use crate::restore::drive_writer::DriveWriter;
use crate::restore::live_folder::LiveFolder;
use crate::restore::live_item::LiveItem;
use crate::restore::live_listing::LiveListing;
use crate::restore::permissions::audience::Audience;
use crate::restore::permissions::close::REQUESTS_TO_KEEP;
use crate::restore::permissions::lists::LiveAccess;
use crate::restore::permissions::protection::ItemProtection;
use crate::restore::stats::Count;
use crate::source::{Inherited, SourceError, SourceResult};

impl SharingPolicy {
    /// Returns the protection that something in `folder` needs if it is to hold items from the
    /// live folder `from_id`.
    pub async fn decide_for_move(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        from_id: &str,
        folder: &LiveFolder,
    ) -> SourceResult<ItemProtection> {
        if self.mode == SharingMode::Inherit || from_id == folder.id {
            return Ok(ItemProtection::default());
        }
        let (drive, destination) = (&folder.drive_id, self.list_of(writer, listing, folder).await?);
        if self.is_private(writer, destination.as_ref()) {
            return Ok(ItemProtection::default());
        }
        // An item with a list of its own takes that along, so only its folder's list matters.
        let (allowed, reason) = match live_access(writer, listing, drive, from_id, "").await? {
            LiveAccess::Known(list) => (self.audience(writer, &list), ClosedReason::WiderThanNow),
            _ => (Audience::default(), ClosedReason::NotReadable),
        };
        self.protect(writer, drive, destination.as_ref(), allowed, reason).await
    }

    /// Moves a live item into `folder`, under `name`. Safe to repeat. Fails, and leaves the item
    /// where it is, if it would gain a reader and cannot be given a list of its own.
    pub async fn move_item(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        item: &LiveItem,
        folder: &LiveFolder,
        name: &str,
    ) -> SourceResult<()> {
        let protection = self.decide_for_move(writer, listing, &item.parent_id, folder).await?;
        if item.parent_id != folder.id {
            listing.mark_moved(&folder.drive_id, &item.id)?;
        }
        if !protection.must_close() {
            return writer.move_item(&item.id, folder, name).await;
        }
        if writer.step.job.is_read_only {
            writer.stats.count(Count::ForeseenPermissions, REQUESTS_TO_KEEP);
        } else {
            keep_list(writer.step, &folder.drive_id, &item.id).await?;
        }
        writer.move_item(&item.id, folder, name).await?;
        writer.stats.warnings.push(format!(
            "{} keeps the permissions that it had before it was moved, since its folder admits \
             more people.",
            folder.path_of(name)
        ));
        Ok(())
    }
}

/// Gives an item the list that it inherits as its own, so that a move does not change it.
pub async fn keep_list(step: &Step<'_>, drive: &str, id: &str) -> SourceResult<()> {
    step.target().stop_inheriting(drive, id, Inherited::Keep).await.map_err(not_moved)
}

fn not_moved(cause: SourceError) -> SourceError {
    if !cause.is_local() {
        return cause;
    }
    SourceError::Broken(format!(
        "it is held back, since moving it would show it to more people and it cannot be given \
         permissions of its own ({cause}). `--sharing inherit` moves it all the same"
    ))
}
