//! What a planner does to a drive itself: making folders and moving things. A dry run only takes note of it.

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::delivery::{Delivery, lists_every_change};
use super::journey::Leg;
use super::setback::{Setback, outcome_of};
use super::tally::Count;
use crate::error::Error;
use crate::graph::{FolderOrigin, GraphResult, Placement};
use crate::jobs::StepResult;
use crate::model::DriveAction;

/// A folder of a live drive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Folder {
    pub drive_id: String,
    /// Empty for one that a dry run has not really made.
    pub id: String,
    /// As people see it. Empty for the root of an only drive.
    pub path: String,
    /// Whether this job made it.
    pub is_new: bool,
}

impl Folder {
    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    /// A folder that is known to be in this one.
    pub fn child(&self, id: &str, name: &str) -> Self {
        Self { drive_id: self.drive_id.clone(), id: id.to_owned(), path: self.path_of(name), is_new: false }
    }

    pub fn placement<'a>(&'a self, name: &'a str, overwrite: bool) -> Placement<'a> {
        Placement { drive: &self.drive_id, parent: &self.id, name, overwrite }
    }
}

/// Where the contents of a folder go, or why they can go nowhere.
pub type Landing = Result<Folder, Setback>;

/// The leg of a route that writes to a drive.
pub type Hands<'a> = Leg<'a, Delivery>;

impl Hands<'_> {
    fn is_dry_run(&self) -> bool {
        self.step.job.is_read_only
    }

    /// Adds a file to the page's work.
    pub async fn hand_out(&mut self, mut file: Delivery) -> Result<(), Error> {
        file.earlier_upload = self.receipts.get(self.workspace, &file.key()).await?;
        self.work.push(file);
        Ok(())
    }

    /// The folder of that name, made if need be.
    pub async fn make_folder(&mut self, parent: &Folder, name: &str) -> GraphResult<Folder> {
        self.folder(parent, name, parent.is_new).await
    }

    /// As [`Self::make_folder`], for a name that is known to be free, or that the job has freed.
    pub async fn make_missing_folder(&mut self, parent: &Folder, name: &str) -> GraphResult<Folder> {
        self.folder(parent, name, true).await
    }

    /// The folder at a path below `folder`, with whatever is missing of it made. Graph is asked once for each.
    pub async fn make_path(&mut self, census: &mut Census, mut folder: Folder, path: &str) -> StepResult<Landing> {
        for name in path.split('/').filter(|name| !name.is_empty()) {
            folder = match census.known_folder(self, &folder, name).await? {
                Some(known) => known,
                None => match outcome_of(self.make_folder(&folder, name).await)? {
                    Ok(made) => census.remember_folder(&made).map(|()| made)?,
                    refused => return Ok(refused),
                },
            };
        }
        Ok(Ok(folder))
    }

    async fn folder(&mut self, parent: &Folder, name: &str, is_free: bool) -> GraphResult<Folder> {
        let (id, origin) = if self.is_dry_run() {
            self.imagine_folder(parent, name, is_free).await?
        } else {
            self.step.graph.ensure_folder(&parent.drive_id, &parent.id, name).await?
        };
        // Nobody looks at the names in a new folder, so one that may have been there all along must not pass for new.
        let is_new = origin == FolderOrigin::Made || (origin == FolderOrigin::Unknown && is_free);
        let folder = Folder { is_new, ..parent.child(&id, name) };
        if origin != FolderOrigin::Found {
            self.tally.count(Count::Folders, 1);
            if lists_every_change(self.step) {
                self.tally.list(DriveAction::CreateFolder, folder.path.clone(), None);
            }
        }
        Ok(folder)
    }

    async fn imagine_folder(
        &mut self,
        parent: &Folder,
        name: &str,
        is_free: bool,
    ) -> GraphResult<(String, FolderOrigin)> {
        let holder = if is_free { None } else { self.step.graph.child(&parent.drive_id, &parent.id, name).await? };
        self.tally.count(Count::ForeseenWrites, 1);
        // The real run looks too, once it has been told that the name is taken.
        self.tally.count(Count::Probes, u64::from(!is_free && holder.is_none()));
        holder.map_or(Ok((String::new(), FolderOrigin::Made)), |holder| {
            Ok((holder.into_folder_id()?, FolderOrigin::Found))
        })
    }

    /// Moves an item into a folder, under a name. Safe to repeat. `false` if the item has been deleted.
    pub async fn relocate(&mut self, id: &str, folder: &Folder, name: &str) -> GraphResult<bool> {
        if self.is_dry_run() {
            self.tally.count(Count::ForeseenWrites, 1);
            return Ok(true);
        }
        let graph = &self.step.graph;
        match graph.move_item(id, &folder.placement(name, false), None).await {
            // It may just as well be the folder that is gone, or the drive that is out of reach.
            Err(error) if error.status() == Some(404) => {
                graph.item(&folder.drive_id, id).await?.map_or(Ok(false), |_| Err(error))
            }
            moved => moved.map(|()| true),
        }
    }

    /// Renames an item if it still holds `name`. A late twin must not touch one that has reached its own place since.
    pub async fn vacate(&mut self, id: &str, folder: &Folder, name: &str, new_name: &str) -> GraphResult<()> {
        if self.is_dry_run() {
            self.tally.count(Count::ForeseenLookups, 1);
            return self.relocate(id, folder, new_name).await.map(drop);
        }
        let graph = &self.step.graph;
        let Some(holder) = graph.child(&folder.drive_id, &folder.id, name).await?.filter(|holder| holder.id == id)
        else {
            return Ok(());
        };
        match graph.move_item(id, &folder.placement(new_name, false), holder.e_tag.as_deref()).await {
            // An attempt whose answer was lost has changed the tag. If it was something else, the name stays taken.
            Err(error) if error.status() == Some(412) => Ok(()),
            outcome => outcome,
        }
    }
}
