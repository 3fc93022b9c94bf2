//! Moving what the snapshot does not have into the `Rollback-` folder, under the path that it had.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::{ASIDE_FORMAT, Rollback, Scene, root_of};
use crate::jobs::StepResult;
use crate::model::DriveAction;
use crate::repository::{Extent, Stop, Tour};
use crate::restore::census::{Census, Live};
use crate::restore::hands::{Folder, Hands};
use crate::restore::setback::{Setback, outcome_of};
use crate::restore::tally::Count;

/// Goes through the snapshot's folders, and through what was listed in each.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sweep {
    tour: Tour<()>,
    inside: Option<Inside>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Inside {
    /// The folder's id in the snapshot.
    folder_id_then: String,
    folder: Folder,
    /// The id of the last item that was looked at.
    after: Option<String>,
}

impl Rollback {
    /// `false` at the end.
    pub(super) async fn sweep_next(
        &self,
        hands: &mut Hands<'_>,
        census: &mut Census,
        sweep: &mut Sweep,
    ) -> StepResult<bool> {
        if let Some((inside, extent)) = sweep.inside.as_mut().zip(self.extents.get(sweep.tour.index())) {
            match census.next_child(hands, &inside.folder, inside.after.as_deref()).await? {
                Some(live) => {
                    Scene { hands, census, extent, aside: &self.aside }.look_at(&live, inside).await?;
                    inside.after = Some(live.id);
                }
                None => sweep.inside = None,
            }
            return Ok(true);
        }
        let tour = &mut sweep.tour;
        match tour.next(&hands.step.repository, &self.extents).await? {
            Stop::End => return Ok(false),
            Stop::Drive(extent) => match root_of(census, extent) {
                Ok(folder) => {
                    let folder_id_then = extent.tree.root_id.clone();
                    sweep.inside = extent.is_whole().then_some(Inside { folder_id_then, folder, after: None });
                    tour.begin(extent, ());
                }
                Err(_) => tour.skip_drive(),
            },
            Stop::Item(_, visit, ()) if visit.file.is_some() || visit.id.is_empty() => tour.pass(&visit),
            Stop::Item(extent, visit, ()) => {
                if tour.wants(extent, &visit) {
                    let (drive_id, path) = (extent.tree.drive.id.clone(), extent.path(&visit.path));
                    let id = census.stand_in(hands, &drive_id, &visit.id).await?.unwrap_or_else(|| visit.id.clone());
                    let folder = Folder { drive_id, id, path, is_new: false };
                    sweep.inside = Some(Inside { folder_id_then: visit.id.clone(), folder, after: None });
                } else if (Scene { hands, census, extent, aside: &self.aside }).is_inside_out(&visit.id).await? {
                    tour.pass(&visit);
                    return Ok(true);
                }
                tour.enter(*visit, ());
            }
        }
        Ok(true)
    }
}

impl Scene<'_, '_> {
    async fn look_at(&mut self, live: &Live, inside: &Inside) -> StepResult<()> {
        let (Inside { folder_id_then, folder, .. }, Extent { tree, .. }) = (inside, self.extent);
        let known = self.hands.step.repository.tree(tree.root_page).get_near(&live.id, folder_id_then).await?;
        let is_from_a_rollback =
            *folder_id_then == tree.root_id && DateTime::strptime(ASIDE_FORMAT, &live.name).is_ok();
        let stays = known.is_some_and(|record| record.parent_id == *folder_id_then)
            || is_from_a_rollback
            || self.census.is_taken(self.hands, &folder.drive_id, &live.id).await?
            || self.wanted_record(live).await?.is_some();
        if !stays && let Err(setback) = self.set_aside(live, folder).await? {
            let reason = format!("it is not in the snapshot, and cannot be moved aside: {}", setback.reason);
            self.hands.tally.note(&live.id, &folder.path_of(&live.name), Setback::error(reason));
        }
        Ok(())
    }

    pub(super) async fn set_aside(&mut self, live: &Live, from: &Folder) -> StepResult<Result<(), Setback>> {
        let within = from.path.strip_prefix(&self.extent.path("")).unwrap_or_default();
        let mut moved = self.move_aside(live, within, &live.name).await?;
        if moved.is_err() {
            // Its path may have become too long, or be taken.
            moved = self.move_aside(live, "", &live.coded_name()).await?;
        }
        let path = match moved {
            Ok(path) => path,
            Err(setback) => return Ok(Err(setback)),
        };
        if let Some(path) = path {
            self.hands.tally.count(Count::SetAside, 1);
            self.hands.tally.list(DriveAction::SetAside, path, Some(from.path_of(&live.name)));
        }
        Ok(Ok(self.census.mark_taken(&from.drive_id, &live.id)?))
    }

    /// Answers the new path, or `None` if the item has been deleted since it was listed.
    async fn move_aside(
        &mut self,
        live: &Live,
        within: &str,
        name: &str,
    ) -> StepResult<Result<Option<String>, Setback>> {
        let landing = match self.census.root(self.extent) {
            Ok(root) => self.hands.make_path(self.census, root, &format!("{}{within}", self.aside)).await?,
            refused => refused,
        };
        let folder = match landing {
            Ok(folder) => folder,
            Err(setback) => return Ok(Err(setback)),
        };
        let moved = self.hands.relocate(&live.id, &folder, name).await;
        outcome_of(moved.map(|is_moved| is_moved.then(|| folder.path_of(name))))
    }
}
