//! Who can read an item of a live drive now.
//!
//! A list costs five units, so where the drive has been listed, only the items that the listing
//! marks as scopes are asked about. Graph may ignore the request to mark them, and then leaves the
//! mark off the very items that are closed. So it is trusted only once an item without the mark
//! has been seen to be shared.

use crate::restore::drive_writer::DriveWriter;
use crate::restore::live_listing::{LiveListing, MAX_DEPTH};
use crate::restore::permissions::lists::LiveAccess;
use crate::source::SourceResult;

/// Returns the list in force for an item or a root. Fails only if the step cannot go on.
pub async fn live_access(
    writer: &mut DriveWriter<'_>,
    listing: &LiveListing,
    drive: &str,
    id: &str,
    likely_parent: &str,
) -> SourceResult<LiveAccess> {
    let scope = nearest_scope(writer, listing, drive, id, likely_parent).await?;
    let (step, workspace, known) = (writer.step, writer.workspace, &mut writer.memory.lists);
    let inherited = known.read(step, workspace, drive, &scope).await?;
    if scope == id {
        return Ok(inherited);
    }
    if let LiveAccess::Known(list) = &inherited
        && known.is_inherited(drive, list)
    {
        return Ok(inherited);
    }
    let own = known.read(step, workspace, drive, id).await?;
    if let LiveAccess::Known(list) = &own {
        known.note_unmarked(drive, list);
    }
    Ok(own)
}

/// Returns the item, or the nearest folder above it, that may have a list of its own.
async fn nearest_scope(
    writer: &DriveWriter<'_>,
    listing: &LiveListing,
    drive: &str,
    id: &str,
    likely_parent: &str,
) -> SourceResult<String> {
    let (mut id, mut likely_parent) = (id.to_owned(), likely_parent);
    if !listing.has_marks(drive) {
        return Ok(id);
    }
    for _ in 0..MAX_DEPTH {
        match listing.find(writer, drive, &id, likely_parent).await? {
            // What the job has moved is no longer below the folder that it was listed in.
            Some(live) if !live.may_be_scope && !listing.is_moved(writer, drive, &id).await? => {
                id = live.parent_id;
                likely_parent = "";
            }
            _ => break,
        }
    }
    Ok(id)
}
