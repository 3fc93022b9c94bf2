//! Running ahead of a planner's walk, to send its next folders and moves together.
//!
//! The walk itself stays serial, and still decides, counts and reports each item. It only finds
//! that the request has been made (`early_writes`). Looking ahead stops at the first item that
//! needs more than a plain write, so nothing overtakes the closing of a folder or the freeing of a
//! name.

use std::collections::HashSet;

use async_trait::async_trait;

use super::drive_writer::DriveWriter;
use super::early_writes::{PlainWrite, WRITES_AT_ONCE};
use super::live_folder::{FolderOrFailure, LiveFolder};
use super::live_listing::LiveListing;
use crate::format::fold_name;
use crate::repository::{DriveSelection, SnapshotWalker, Visit, WalkEntry};
use crate::source::SourceResult;

/// An item of the snapshot that the walk will come to.
#[derive(Clone, Copy)]
pub struct UpcomingItem<'a> {
    pub selection: &'a DriveSelection,
    pub visit: &'a Visit,
    /// The live folder that it belongs in.
    pub folder: &'a LiveFolder,
    /// Whether it is wanted itself, rather than for something that it holds.
    pub is_wanted: bool,
}

/// What the planner will do about an item.
pub enum Forecast {
    /// It writes nothing for this file.
    Pass,
    /// It writes nothing for this folder, whose contents go into the given one.
    Enter(LiveFolder),
    /// One write, which changes no name outside the item's folder.
    Write(PlainWrite),
    /// The move of a file out of another folder, where an earlier item may want its name.
    MoveIn(PlainWrite),
    /// Something else, which must be done before whatever follows.
    Stop,
}

/// A planner whose writes can be sent before its walk comes to them.
#[async_trait]
pub trait LookAhead: Sync {
    /// Returns the drives that it walks.
    fn selections(&self) -> &[DriveSelection];

    /// Returns what the walk will do about an item. It must not count, report or change any item.
    async fn forecast(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        item: UpcomingItem<'_>,
    ) -> SourceResult<Forecast>;

    /// If the item that `walker` has come to needs a plain write that is due, sends that together
    /// with the next ones whose folders are there. A dry run sends nothing.
    async fn look_ahead(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        walker: &SnapshotWalker<FolderOrFailure>,
        visit: &Visit,
        folder: &LiveFolder,
    ) -> SourceResult<()> {
        if writer.step.job.is_read_only {
            return Ok(());
        }
        let selection = &self.selections()[walker.index()];
        let is_wanted = walker.wants(selection, visit);
        let item = UpcomingItem { selection, visit, folder, is_wanted };
        match self.forecast(writer, listing, item).await? {
            Forecast::Write(write) | Forecast::MoveIn(write) if writer.is_due(&write) => {
                let writes = next_writes(self, writer, listing, walker.clone()).await?;
                writer.send_early(&writes).await
            }
            _ => Ok(()),
        }
    }
}

/// Returns the next writes that are due and that depend on no other, in the order of the walk.
async fn next_writes(
    planner: &(impl LookAhead + ?Sized),
    writer: &mut DriveWriter<'_>,
    listing: &LiveListing,
    mut walker: SnapshotWalker<FolderOrFailure>,
) -> SourceResult<Vec<PlainWrite>> {
    let step = writer.step;
    let (mut writes, mut names) = (Vec::new(), HashSet::new());
    let mut has_skipped_a_folder = false;
    for _ in 0..step.limits.items_per_round {
        let (selection, visit, folder) =
            match walker.next(&step.repository, planner.selections()).await {
                Ok(WalkEntry::Item(selection, visit, Ok(folder))) => (selection, *visit, folder),
                Err(error) if !error.is_unreadable() => return Err(error.into()),
                // The drive has ended, or the walk has damage or a failed folder to report.
                _ => break,
            };
        // Of two items for one name, the first must have its turn first.
        if !names.insert((folder.id.clone(), fold_name(&visit.name))) {
            break;
        }
        let is_wanted = walker.wants(selection, &visit);
        let item = UpcomingItem { selection, visit: &visit, folder: &folder, is_wanted };
        let inner = match planner.forecast(writer, listing, item).await? {
            Forecast::Stop => break,
            Forecast::MoveIn(_) if has_skipped_a_folder => break,
            Forecast::Pass => None,
            Forecast::Enter(inner) => Some(inner),
            Forecast::Write(write) | Forecast::MoveIn(write) if writer.is_due(&write) => {
                writes.push(write);
                None
            }
            Forecast::Write(write) | Forecast::MoveIn(write) => {
                let written = writer.memory.early_writes.written(&write);
                written.map(|(id, origin)| {
                    folder.ensured_child(id, &visit.name, origin, folder.is_new)
                })
            }
        };
        match inner {
            _ if visit.file.is_some() => walker.pass(&visit),
            Some(inner) => walker.enter(visit, Ok(inner)),
            None => {
                has_skipped_a_folder = true;
                walker.pass(&visit);
            }
        }
        if writes.len() == WRITES_AT_ONCE || step.yield_if_late().is_err() {
            break;
        }
    }
    Ok(writes)
}
