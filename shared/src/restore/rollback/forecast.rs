//! Telling which items a rollback can put back with one plain write.

use async_trait::async_trait;

use super::request::Rollback;
use crate::repository::DriveSelection;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::early_writes::PlainWrite;
use crate::restore::live_listing::LiveListing;
use crate::restore::look_ahead::{Forecast, LookAhead, UpcomingItem};
use crate::source::SourceResult;

#[async_trait]
impl LookAhead for Rollback {
    fn selections(&self) -> &[DriveSelection] {
        &self.selections
    }

    async fn forecast(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        item: UpcomingItem<'_>,
    ) -> SourceResult<Forecast> {
        let UpcomingItem { visit, folder, is_wanted, .. } = item;
        let is_file = visit.file.is_some();
        if visit.id.is_empty() || visit.is_salvaged || !(is_file || is_wanted) {
            return Ok(Forecast::Stop);
        }
        let live = listing.find(writer, &folder.drive_id, &visit.id, &folder.id).await?;
        if live.as_ref().is_some_and(|live| live.is_at(&folder.id, &visit.name)) {
            return Ok(if is_file {
                Forecast::Pass
            } else {
                Forecast::Enter(folder.child(&visit.id, &visit.name))
            });
        }
        let holder = listing.holder(writer, folder, &visit.name).await?;
        if holder.is_some_and(|holder| holder.id != visit.id) {
            return Ok(Forecast::Stop);
        }
        let write = PlainWrite::move_of(&visit.id, folder, &visit.name);
        match live {
            None if is_file => Ok(Forecast::Pass),
            None => self.sharing.forecast_folder(writer, listing, item).await,
            Some(live) if live.was_replaced() => Ok(Forecast::Stop),
            Some(live) if live.parent_id == folder.id => Ok(Forecast::Write(write)),
            // A folder takes its contents along, and may change who can read them.
            Some(_) if !is_file => Ok(Forecast::Stop),
            Some(live) => {
                let protection =
                    self.sharing.decide_for_move(writer, listing, &live.parent_id, folder).await?;
                Ok(if protection.must_close() { Forecast::Stop } else { Forecast::MoveIn(write) })
            }
        }
    }
}
