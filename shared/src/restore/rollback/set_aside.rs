//! Moving what the snapshot does not have into the `Rollback-` folder, under the path that it had.

use serde::{Deserialize, Serialize};

use super::request::{DriveRollback, Rollback, has_a_rollbacks_name, root_of};
use crate::error::Result;
use crate::jobs::StepResult;
use crate::model::DriveAction;
use crate::repository::{SnapshotWalker, WalkEntry};
use crate::restore::drive_writer::DriveWriter;
use crate::restore::early_writes::{PlainWrite, WRITES_AT_ONCE};
use crate::restore::folders::PathOriginals;
use crate::restore::item_failure::{ItemFailure, outcome_of};
use crate::restore::live_folder::LiveFolder;
use crate::restore::live_item::LiveItem;
use crate::restore::live_listing::LiveListing;
use crate::restore::names::is_temporary;
use crate::restore::permissions::staging::staging_name;
use crate::restore::stats::Count;
use crate::source::SourceResult;

/// Goes through the snapshot's folders, and through what was listed in each.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SetAsideWalk {
    walker: SnapshotWalker<()>,
    inside: Option<CurrentFolder>,
}

#[derive(Clone, Serialize, Deserialize)]
struct CurrentFolder {
    /// The folder's id in the snapshot.
    folder_id_then: String,
    folder: LiveFolder,
    /// The id of the last item that was looked at.
    after: Option<String>,
}

/// What becomes of a live item.
enum Verdict {
    Stays,
    /// An earlier job has left it, and it is deleted.
    Discarded,
    /// It stays, and is reported with this reason.
    InDoubt(String),
    SetAside,
}

impl Rollback {
    /// Looks at one more item. Returns `false` at the end.
    pub(super) async fn set_aside_next(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        walk: &mut SetAsideWalk,
    ) -> StepResult<bool> {
        if let Some((inside, selection)) =
            walk.inside.as_mut().zip(self.selections.get(walk.walker.index()))
        {
            match listing.next_child(writer, &inside.folder, inside.after.as_deref()).await? {
                Some(live) => {
                    DriveRollback {
                        writer,
                        listing,
                        selection,
                        aside: &self.aside,
                        sharing: &self.sharing,
                    }
                    .look_at(&live, inside)
                    .await?;
                    inside.after = Some(live.id);
                }
                None => walk.inside = None,
            }
            return Ok(true);
        }
        let walker = &mut walk.walker;
        // Damage has been reported while putting things back.
        match walker.next_readable(&writer.step.repository, &self.selections, drop).await? {
            WalkEntry::End => return Ok(false),
            WalkEntry::Drive(selection) => match root_of(listing, selection) {
                Ok(folder) => {
                    let folder_id_then = selection.tree.root_id.clone();
                    walk.inside = selection.is_whole().then_some(CurrentFolder {
                        folder_id_then,
                        folder,
                        after: None,
                    });
                    walker.begin(selection, ());
                }
                Err(_) => walker.skip_drive(),
            },
            WalkEntry::Item(_, visit, ()) if visit.file.is_some() || visit.id.is_empty() => {
                walker.pass(&visit)
            }
            WalkEntry::Item(selection, visit, ()) => {
                if walker.wants(selection, &visit) {
                    let drive_id = selection.tree.drive.id.clone();
                    let path = selection.path(&visit.path);
                    let id = listing
                        .stand_in(writer, &drive_id, &visit.id)
                        .await?
                        .unwrap_or_else(|| visit.id.clone());
                    let folder = LiveFolder::existing(&drive_id, &id, path);
                    walk.inside = Some(CurrentFolder {
                        folder_id_then: visit.id.clone(),
                        folder,
                        after: None,
                    });
                } else {
                    let is_left_alone = match (DriveRollback {
                        writer,
                        listing,
                        selection,
                        aside: &self.aside,
                        sharing: &self.sharing,
                    })
                    .is_below_its_contents(&visit.id)
                    .await
                    {
                        Err(damage) if damage.is_unreadable() => true,
                        is_below_its_contents => is_below_its_contents?,
                    };
                    if is_left_alone {
                        walker.pass(&visit);
                        return Ok(true);
                    }
                }
                walker.enter(*visit, ());
            }
        }
        Ok(true)
    }
}

impl DriveRollback<'_, '_> {
    async fn look_at(&mut self, live: &LiveItem, inside: &CurrentFolder) -> StepResult<()> {
        let CurrentFolder { folder_id_then, folder, .. } = inside;
        // The folder is reported. Any item in it may be one that the damaged page lists, or a copy
        // of one.
        if self.listing.is_incomplete(self.writer, &folder.drive_id, folder_id_then).await? {
            return Ok(());
        }
        let reason = match self.verdict(live, inside).await? {
            Verdict::Stays => return Ok(()),
            Verdict::InDoubt(reason) => reason,
            Verdict::Discarded => {
                let discarded = self.writer.discard_unfinished_upload(live, folder).await;
                let Err(failure) = outcome_of(discarded)? else { return Ok(()) };
                format!("an earlier job has left it, and it cannot be deleted: {}", failure.reason)
            }
            Verdict::SetAside => {
                self.set_aside_early(live, inside).await?;
                let Err(failure) = self.set_aside(live, folder).await? else { return Ok(()) };
                format!("it is not in the snapshot, and cannot be moved aside: {}", failure.reason)
            }
        };
        self.writer.stats.note(&live.id, &folder.path_of(&live.name), ItemFailure::error(reason));
        Ok(())
    }

    async fn verdict(&self, live: &LiveItem, inside: &CurrentFolder) -> Result<Verdict> {
        let folder = &inside.folder;
        Ok(match self.belongs(live, inside).await {
            Ok(true) => Verdict::Stays,
            Ok(false) if self.is_leftover(live, folder).await? => Verdict::Discarded,
            Ok(false) if self.may_hold_unlisted_items(live, folder).await? => Verdict::InDoubt(
                "it is not in the snapshot, but is left alone: it may hold items that a damaged \
                 page lists"
                    .to_owned(),
            ),
            Ok(false) => Verdict::SetAside,
            Err(damage) if damage.is_unreadable() => Verdict::InDoubt(format!(
                "it is left alone, since the snapshot may have it. {damage}"
            )),
            Err(error) => return Err(error),
        })
    }

    /// Sends the move of `first` together with those of its next siblings, if the folder that they
    /// go to is there already and admits nobody new.
    async fn set_aside_early(
        &mut self,
        first: &LiveItem,
        inside: &CurrentFolder,
    ) -> SourceResult<()> {
        let (step, from) = (self.writer.step, &inside.folder);
        let Ok(root) = self.listing.root(self.selection) else { return Ok(()) };
        let path = self.aside_path(self.path_in_drive(from));
        let Some(aside) = self.listing.known_folder(self.writer, &root, &path).await? else {
            return Ok(());
        };
        let write = PlainWrite::move_of(&first.id, &aside, &first.name);
        if !self.writer.is_due(&write) {
            return Ok(());
        }
        let protection = self
            .sharing
            .decide_for_move(self.writer, self.listing, &first.parent_id, &aside)
            .await?;
        if protection.must_close() {
            return Ok(());
        }
        let (mut writes, mut after) = (vec![write], first.id.clone());
        for _ in 1..step.limits.items_per_round {
            let Some(live) = self.listing.next_child(self.writer, from, Some(&after)).await? else {
                break;
            };
            let write = PlainWrite::move_of(&live.id, &aside, &live.name);
            if self.writer.is_due(&write)
                && matches!(self.verdict(&live, inside).await?, Verdict::SetAside)
            {
                writes.push(write);
            }
            if writes.len() == WRITES_AT_ONCE || step.yield_if_late().is_err() {
                break;
            }
            after = live.id;
        }
        self.writer.send_early(&writes).await
    }

    /// Whether an item is a file or an empty folder that an earlier job has left under a temporary
    /// name.
    async fn is_leftover(&self, live: &LiveItem, parent: &LiveFolder) -> Result<bool> {
        if !is_temporary(&live.name) {
            return Ok(false);
        }
        let folder = parent.child(&live.id, &live.name);
        Ok(self.listing.next_child(self.writer, &folder, None).await?.is_none())
    }

    /// Whether a live item is the snapshot's, has been dealt with, or is the folder of an earlier
    /// rollback.
    async fn belongs(&self, live: &LiveItem, inside: &CurrentFolder) -> Result<bool> {
        let CurrentFolder { folder_id_then, folder, .. } = inside;
        let tree = &self.selection.tree;
        let is_from_a_rollback = *folder_id_then == tree.root_id && has_a_rollbacks_name(live);
        if is_from_a_rollback
            || live.name == staging_name(self.writer.step)
            || self.listing.is_taken(self.writer, &folder.drive_id, &live.id).await?
        {
            return Ok(true);
        }
        let known = self
            .writer
            .step
            .repository
            .tree(tree.root_page)
            .get_near(&live.id, folder_id_then)
            .await?;
        Ok(known.is_some_and(|record| record.parent_id == *folder_id_then)
            || self.wanted_record(live).await?.is_some())
    }

    /// Items that were moved into a new folder are moved back before that is set aside, unless
    /// damage hides them.
    async fn may_hold_unlisted_items(&self, live: &LiveItem, parent: &LiveFolder) -> Result<bool> {
        Ok(self.listing.has_incomplete_folder(self.writer, &parent.drive_id).await?
            && self
                .listing
                .next_child(self.writer, &parent.child(&live.id, &live.name), None)
                .await?
                .is_some())
    }

    pub(super) async fn set_aside(
        &mut self,
        live: &LiveItem,
        from: &LiveFolder,
    ) -> StepResult<Result<(), ItemFailure>> {
        let mut moved = self.move_aside(live, self.path_in_drive(from), &live.name).await?;
        if moved.is_err() {
            // Its path may have become too long, or be taken.
            moved = self.move_aside(live, "", &live.unique_name()).await?;
        }
        let path = match moved {
            Ok(path) => path,
            Err(failure) => return Ok(Err(failure)),
        };
        self.writer.stats.count(Count::SetAside, 1);
        self.writer.stats.list(DriveAction::SetAside, path, Some(from.path_of(&live.name)));
        Ok(Ok(self.listing.mark_taken(&from.drive_id, &live.id)?))
    }

    /// Moves an item to the path `within` the `Rollback-` folder, and returns its new path.
    async fn move_aside(
        &mut self,
        live: &LiveItem,
        within: &str,
        name: &str,
    ) -> StepResult<Result<String, ItemFailure>> {
        let root = match self.listing.root(self.selection) {
            Ok(root) => root,
            Err(failure) => return Ok(Err(failure)),
        };
        let folder = match outcome_of(self.make_aside_folder(live, root, within).await)? {
            Ok(folder) => folder,
            Err(failure) => return Ok(Err(failure)),
        };
        let moved = self.sharing.move_item(self.writer, self.listing, live, &folder, name).await;
        outcome_of(moved.map(|()| folder.path_of(name)))
    }

    /// Makes whatever is missing of the `Rollback-` folder and of the path `within` it. A folder
    /// of that path is closed if it would admit more people than the live one that it stands for.
    async fn make_aside_folder(
        &mut self,
        live: &LiveItem,
        root: LiveFolder,
        within: &str,
    ) -> SourceResult<LiveFolder> {
        let path = self.aside_path(within);
        let ancestors = self.listing.ancestors(self.writer, &root.drive_id, live).await?;
        let originals = PathOriginals::Live(&ancestors);
        self.writer.make_path(self.listing, self.sharing, root, &path, originals).await
    }
}
