//! Giving each item of the snapshot its place, its name and its content back.

use super::request::{DriveRollback, Rollback, has_a_rollbacks_name, root_of};
use crate::error::Result;
use crate::format::{Record, fold_name};
use crate::jobs::StepResult;
use crate::model::{Conflict, DriveAction};
use crate::repository::{Paths, SnapshotWalker, Visit, WalkEntry};
use crate::restore::drive_writer::DriveWriter;
use crate::restore::item_failure::{ItemFailure, containing_damage, outcome_of};
use crate::restore::live_folder::{FolderOrFailure, LiveFolder};
use crate::restore::live_item::LiveItem;
use crate::restore::live_listing::LiveListing;
use crate::restore::look_ahead::LookAhead;
use crate::restore::sharing::{Original, WantedFolder};
use crate::restore::stats::{Count, RestoreStats};
use crate::restore::upload_task::{AsideFolder, BlobRef, UploadTask};
use crate::source::SourceResult;

impl Rollback {
    /// Puts one more item back. Returns `false` at the end.
    pub(super) async fn put_back_next(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        walker: &mut SnapshotWalker<FolderOrFailure>,
    ) -> StepResult<bool> {
        let repository = &writer.step.repository;
        let entry = match walker.next(repository, &self.selections).await {
            Err(damage) if damage.is_unreadable() => {
                let folder = walker.skip_damage(repository, &self.selections, damage).await?;
                listing.mark_incomplete(
                    &self.selections[walker.index()].tree.drive.id,
                    &folder.file_id,
                )?;
                writer.stats.note_error(folder);
                return Ok(true);
            }
            entry => entry?,
        };
        let (selection, visit, target) = match entry {
            WalkEntry::Item(selection, visit, target) => (selection, *visit, target),
            WalkEntry::Drive(selection) => {
                match root_of(listing, selection) {
                    Ok(root) => walker.begin(selection, Ok(root)),
                    Err(failure) => {
                        writer.stats.note(&selection.tree.drive.id, &selection.path("/"), failure);
                        walker.skip_drive();
                    }
                }
                return Ok(true);
            }
            WalkEntry::End => return Ok(false),
        };
        if let Ok(folder) = &target {
            self.look_ahead(writer, listing, walker, &visit, folder).await?;
        }
        let mut drive = DriveRollback {
            writer,
            listing,
            selection,
            aside: &self.aside,
            sharing: &self.sharing,
        };
        let outcome = match (target, &visit.file) {
            (Err(failure), _) => Err(failure),
            _ if visit.id.is_empty() => {
                Err(ItemFailure::skip("the snapshot does not know where it belongs"))
            }
            (Ok(folder), Some(record)) => {
                drive.put_file_back(&visit, record, folder).await?.map(|()| None)
            }
            (Ok(folder), None) if visit.is_salvaged => {
                drive.live_or_new_folder(&visit, &folder).await?.map(Some)
            }
            (Ok(folder), None) if walker.wants(selection, &visit) => {
                drive.put_folder_back(&visit, &folder).await?.map(Some)
            }
            (Ok(folder), None) => {
                containing_damage(drive.find_folder(&visit, &folder).await)?.map(Some)
            }
        };
        if let Err(failure) = &outcome {
            drive.writer.stats.note(&visit.id, &selection.path(&visit.path), failure.clone());
        }
        match outcome.transpose() {
            Some(target) if visit.file.is_none() => {
                walker.enter(visit, target.map_err(ItemFailure::inherited))
            }
            _ => walker.pass(&visit),
        }
        Ok(true)
    }
}

/// How things stand with an item once its name is dealt with.
enum LiveState {
    /// The item itself, or its like, has the name.
    There(LiveItem),
    /// The item is gone, and the name is free.
    Gone,
    /// The name cannot be had. The item is elsewhere, or gone.
    Stuck(Option<LiveItem>, ItemFailure),
}

impl DriveRollback<'_, '_> {
    async fn put_file_back(
        &mut self,
        visit: &Visit,
        record: &Record,
        folder: LiveFolder,
    ) -> StepResult<Result<(), ItemFailure>> {
        let path = self.selection.path(&visit.path);
        let holder = match self.claim_name(visit, &folder).await? {
            LiveState::There(live) if has_content_of(&live, record) => {
                return self.writer.count_unchanged(&folder.drive_id, &live, record, &path).await;
            }
            LiveState::There(live) => Some(live),
            LiveState::Gone => None,
            LiveState::Stuck(_, failure) => return Ok(Err(failure)),
        };
        let (original, is_there) = (Original::file(self.selection, record), holder.is_some());
        let protection =
            self.sharing.decide(self.writer, self.listing, original, &folder, is_there).await?;
        let aside = match &holder {
            Some(live) => self.aside_for(live, &folder).await?,
            None => None,
        };
        Ok(BlobRef::of(record, &path, &mut self.writer.stats).map(|blob| {
            let mut file = UploadTask::new(self.selection, record, path, blob, folder);
            file.conflict = if is_there { Conflict::Replace } else { Conflict::Rename };
            file.is_taken = Some(is_there);
            file.holder_id = holder.map(|live| live.id);
            file.protection = protection;
            file.planned_by.clone_from(&self.writer.step.job.runner);
            file.aside = aside;
            self.writer.work.push(file);
        }))
    }

    /// Returns where a live file goes if it cannot be overwritten.
    async fn aside_for(
        &mut self,
        live: &LiveItem,
        folder: &LiveFolder,
    ) -> SourceResult<Option<AsideFolder>> {
        let Ok(root) = self.listing.root(self.selection) else { return Ok(None) };
        let protection =
            self.sharing.decide_for_move(self.writer, self.listing, &live.parent_id, &root).await?;
        let keeps_list = protection.must_close();
        // The names of restricted folders are not for everyone either.
        let within = if keeps_list { "" } else { self.path_in_drive(folder) };
        Ok(Some(AsideFolder { root, path: self.aside_path(within), keeps_list }))
    }

    async fn wanted_folder<'v>(
        &mut self,
        visit: &'v Visit,
        parent: &LiveFolder,
    ) -> SourceResult<WantedFolder<'v>> {
        let original = Original::folder(self.selection, &visit.id);
        let protection =
            self.sharing.decide(self.writer, self.listing, original, parent, false).await?;
        Ok(WantedFolder { name: &visit.name, original_id: &visit.id, protection })
    }

    async fn put_folder_back(
        &mut self,
        visit: &Visit,
        parent: &LiveFolder,
    ) -> StepResult<FolderOrFailure> {
        match self.claim_name(visit, parent).await? {
            LiveState::There(live) => {
                let folder = parent.child(&live.id, &visit.name);
                // An interrupted rollback may have made it, and has not said that it is closed.
                if live.id != visit.id {
                    let wanted = self.wanted_folder(visit, parent).await?;
                    self.writer.report_found(&folder, &visit.id, &wanted.protection).await?;
                }
                Ok(Ok(folder))
            }
            LiveState::Gone => {
                let wanted = self.wanted_folder(visit, parent).await?;
                outcome_of(self.writer.make_missing_folder(parent, &wanted).await)
            }
            // What it holds can still be put right.
            LiveState::Stuck(Some(live), failure) => {
                self.writer.stats.note(&visit.id, &self.selection.path(&visit.path), failure);
                Ok(Ok(parent.child(&live.id, &visit.name)))
            }
            LiveState::Stuck(None, failure) => Ok(Err(failure)),
        }
    }

    /// A folder above the path that is rolled back stays wherever it is now.
    async fn find_folder(
        &mut self,
        visit: &Visit,
        parent: &LiveFolder,
    ) -> StepResult<FolderOrFailure> {
        if self.is_below_its_contents(&visit.id).await? {
            let reason =
                "a folder above the path is now inside it; roll back a path that is higher up";
            return Ok(Err(ItemFailure::error(reason)));
        }
        self.live_or_new_folder(visit, parent).await
    }

    /// Returns the folder, wherever it is now and whatever it is called, or else a new one.
    async fn live_or_new_folder(
        &mut self,
        visit: &Visit,
        parent: &LiveFolder,
    ) -> StepResult<FolderOrFailure> {
        match self.listing.find(self.writer, &parent.drive_id, &visit.id, &parent.id).await? {
            Some(live) => Ok(Ok(LiveFolder {
                path: self.listed_path(&live).await?,
                ..parent.child(&live.id, "")
            })),
            None => {
                let wanted = self.wanted_folder(visit, parent).await?;
                outcome_of(self.writer.make_folder_beside_file(parent, &wanted).await)
            }
        }
    }

    async fn claim_name(&mut self, visit: &Visit, folder: &LiveFolder) -> StepResult<LiveState> {
        let drive = &folder.drive_id;
        let mut live = self.listing.find(self.writer, drive, &visit.id, &folder.id).await?;
        let is_in_place = |live: &LiveItem| live.is_at(&folder.id, &visit.name);
        if let Some(live) = live.take_if(|live| is_in_place(live)) {
            return Ok(LiveState::There(live));
        }
        if let Some(replaced) = live.as_ref().filter(|live| live.was_replaced())
            && self
                .listing
                .ancestors(self.writer, drive, replaced)
                .await?
                .last()
                .is_some_and(has_a_rollbacks_name)
        {
            // It could not be overwritten. Moving it back would only have it set aside once more.
            live = None;
        }
        let holder = self.listing.holder(self.writer, folder, &visit.name).await?;
        if let Some(holder) = holder.filter(|holder| holder.id != visit.id) {
            let known = match self.reachable_record(&holder).await {
                Err(damage) if damage.is_unreadable() => {
                    let reason = format!(
                        "what has its name is left alone, since its own place is not known. \
                         {damage}"
                    );
                    return Ok(LiveState::Stuck(live, ItemFailure::error(reason)));
                }
                known => known?,
            };
            if live.is_none() && known.is_none() && is_like(&holder, visit) {
                live = Some(holder);
            } else if let Err(failure) =
                containing_damage(self.evict(&holder, known, visit, folder).await)?
            {
                return Ok(LiveState::Stuck(live, failure));
            }
        }
        let Some(live) = live else { return Ok(LiveState::Gone) };
        let moved = if is_in_place(&live) {
            Ok(())
        } else {
            self.move_back(&live, folder, &visit.name).await
        };
        let failure = outcome_of(moved)?.err();
        if live.id != visit.id && visit.file.is_none() {
            self.listing.mark_stand_in(drive, &visit.id, &live.id)?;
        }
        Ok(match failure {
            None => self.listing.mark_taken(drive, &live.id).map(|()| LiveState::There(live))?,
            Some(failure) => LiveState::Stuck(Some(live), failure),
        })
    }

    /// As [`Self::wanted_record`]. Damage above the record is an error too, since the item's turn
    /// would never come.
    async fn reachable_record(&self, live: &LiveItem) -> Result<Option<Record>> {
        let Some(record) = self.wanted_record(live).await? else { return Ok(None) };
        Paths::new(&self.writer.step.repository, &self.selection.tree).of(&record).await?;
        Ok(Some(record))
    }

    async fn move_back(
        &mut self,
        live: &LiveItem,
        folder: &LiveFolder,
        name: &str,
    ) -> SourceResult<()> {
        let from = self.listed_path(live).await?;
        self.sharing.move_item(self.writer, self.listing, live, folder, name).await?;
        self.writer.stats.count(Count::MovedBack, 1);
        self.writer.stats.list(DriveAction::MoveBack, folder.path_of(name), Some(from));
        Ok(())
    }

    /// Frees a name. A holder that the snapshot `knows` steps aside until its own turn comes.
    async fn evict(
        &mut self,
        holder: &LiveItem,
        known: Option<Record>,
        visit: &Visit,
        folder: &LiveFolder,
    ) -> StepResult<Result<(), ItemFailure>> {
        let outcome = match known {
            Some(record) if self.has_same_path(&record, visit).await? => {
                return Ok(Err(ItemFailure::skip(
                    "the snapshot has two items at this path, and the other one is there",
                )));
            }
            Some(_) => {
                let meanwhile = holder.unique_name();
                let vacated = outcome_of(
                    self.writer.vacate(&holder.id, folder, &holder.name, &meanwhile).await,
                )?;
                if vacated.is_ok() {
                    self.listing.mark_taken(&folder.drive_id, &holder.id)?;
                }
                vacated
            }
            None => self.set_aside(holder, folder).await?,
        };
        Ok(outcome.map_err(|failure| {
            ItemFailure::error(format!("what has its name cannot be moved: {}", failure.reason))
        }))
    }

    async fn has_same_path(&self, record: &Record, visit: &Visit) -> Result<bool> {
        if fold_name(&record.name) != fold_name(&visit.name) {
            return Ok(false);
        }
        let tree = self.writer.step.repository.tree(self.selection.tree.root_page);
        let ours = tree.get_near(&visit.id, &record.parent_id).await?;
        Ok(ours.is_some_and(|ours| ours.parent_id == record.parent_id))
    }
}

/// Whether a new item can take the place of one that is gone: it was restored, say, or copied back
/// by hand.
fn is_like(new_item: &LiveItem, visit: &Visit) -> bool {
    visit.file.as_ref().map_or(new_item.tags.is_none(), |record| has_content_of(new_item, record))
}

/// A file that is still as the snapshot saw it is left alone even where that content was never
/// stored.
fn has_content_of(live: &LiveItem, record: &Record) -> bool {
    live.is_still(&record.seen)
        || BlobRef::of(record, "", &mut RestoreStats::default()).is_ok_and(|blob| live.holds(&blob))
}
