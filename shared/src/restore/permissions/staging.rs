//! The closed folder that a job keeps at the top of a drive while it needs one.
//!
//! A file cannot be closed before it exists. So one that its own folder would show to too many is
//! uploaded into this folder, closed there, and then moved. Emptying the folder's list also shows
//! who the site's administrators are, which no other request does.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::audience::{Audience, may_be_administrator};
use super::close::PermissionScope;
use crate::error::Result;
use crate::format::AccessList;
use crate::jobs::{Step, StepResult};
use crate::repository::{Replaceable, Slot};
use crate::restore::live_folder::LiveFolder;
use crate::restore::names::temporary_folder_name;
use crate::source::{Inherited, SourceError, SourceResult};

/// The folders that a job makes for its own use. Each is recorded before it is made, so that none
/// is forgotten.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct OwnFolders {
    /// By drive id.
    staging: BTreeMap<String, Option<StagingRecord>>,
    /// The last folder that was made under a temporary name.
    unnamed: Option<UnnamedFolder>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct UnnamedFolder {
    drive_id: String,
    parent_id: String,
    name: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StagingRecord {
    id: String,
    /// As the folder's list first showed them. It cannot show that again once it has been edited.
    administrators: Audience,
}

/// A staging folder, as one step has found it.
#[derive(Clone)]
pub struct StagingFolder {
    pub folder: LiveFolder,
    /// It admits more than the administrators where Graph does not let a list be emptied.
    pub list: AccessList,
    pub administrators: Audience,
}

/// One step's view of its job's staging folders.
pub struct StagingFolders<'a> {
    step: &'a Step<'a>,
    /// By drive id.
    folders: Mutex<HashMap<String, SourceResult<StagingFolder>>>,
}

impl<'a> StagingFolders<'a> {
    pub fn new(step: &'a Step<'a>) -> Self {
        Self { step, folders: Mutex::default() }
    }

    /// Returns the folder of a drive, which is made and closed if need be. Its list is read back
    /// once in each step.
    pub async fn folder(&self, drive: &str) -> SourceResult<StagingFolder> {
        let mut folders = self.folders.lock().await;
        if let Some(known) = folders.get(drive) {
            return known.clone();
        }
        let folder = if self.step.job.is_read_only {
            self.foresee(drive).await
        } else {
            Box::pin(self.prepare(drive)).await
        };
        if folder.as_ref().err().is_none_or(SourceError::is_local) {
            folders.insert(drive.to_owned(), folder.clone());
        }
        folder
    }

    /// Whether a list of the drive admits nobody but `allowed` and the site's administrators.
    pub async fn is_within(
        &self,
        drive: &str,
        list: &AccessList,
        allowed: &Audience,
    ) -> SourceResult<bool> {
        let outsiders = allowed.outsiders(list, self.step.now());
        if !outsiders.iter().all(|grant| may_be_administrator(grant)) {
            return Ok(false);
        }
        if outsiders.is_empty() {
            return Ok(true);
        }
        match self.folder(drive).await {
            Ok(staging) => Ok(outsiders.iter().all(|grant| staging.administrators.admits(grant))),
            Err(error) if error.is_local() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Records a folder that is about to be made under a temporary name.
    pub async fn note_unnamed_folder(&self, parent: &LiveFolder, name: &str) -> Result<()> {
        let folder = UnnamedFolder {
            drive_id: parent.drive_id.clone(),
            parent_id: parent.id.clone(),
            name: name.to_owned(),
        };
        update(self.step, |folders| folders.unnamed = Some(folder.clone())).await.map(drop)
    }

    /// A dry run makes nothing, and takes the owners of the whole drive for its administrators.
    async fn foresee(&self, drive: &str) -> SourceResult<StagingFolder> {
        let root = self.step.target().root_id(drive).await?;
        let mut owners =
            PermissionScope::read(self.step, drive, &root).await?.list().grants().to_vec();
        owners.retain(may_be_administrator);
        let list = AccessList::new(owners);
        Ok(StagingFolder {
            folder: LiveFolder::existing(drive, "", String::new()),
            administrators: Audience::of(&list, self.step.now()),
            list,
        })
    }

    async fn prepare(&self, drive: &str) -> SourceResult<StagingFolder> {
        let step = self.step;
        let folders = update(step, |folders| {
            folders.staging.entry(drive.to_owned()).or_default();
        });
        let known = folders.await?.staging.remove(drive).flatten();
        if let Some(record) = &known {
            match self.open(drive, record).await {
                // Someone has deleted it while the job was interrupted.
                Err(error) if error.is_not_found() => {}
                folder => return folder,
            }
        }
        let root = step.target().root_id(drive).await?;
        let id = make_folder(step, drive, &root, &staging_name(step)).await?;
        let link = step.target().make_link_for_nobody(drive, &id, Inherited::Drop).await?;
        // A folder inside shows whether Graph empties a list when asked to: else it has the link.
        let trial_id = make_folder(step, drive, &id, "trial").await?;
        let trial = PermissionScope::make(step, drive, &trial_id, Inherited::Drop).await?;
        let is_emptied = trial.has_only_owners() && !trial.has_entry(&link);
        let administrators =
            if is_emptied { Audience::of(&trial.list(), step.now()) } else { Audience::default() };
        // The first to finish has seen the link, which it only deletes afterwards.
        let ours = StagingRecord { id, administrators };
        let folders = update(step, |folders| {
            let record = folders.staging.entry(drive.to_owned()).or_default();
            if *record == known {
                *record = Some(ours.clone());
            }
        });
        let first = folders.await?.staging.remove(drive).flatten();
        step.target().revoke(drive, &ours.id, &link).await?;
        self.open(drive, first.as_ref().unwrap_or(&ours)).await
    }

    /// Reads the folder's list back, and takes off it whoever can be taken off.
    async fn open(&self, drive: &str, record: &StagingRecord) -> SourceResult<StagingFolder> {
        let StagingRecord { id, administrators } = record;
        let mut scope = PermissionScope::read(self.step, drive, id).await?;
        scope.revoke_all_but(administrators).await?;
        Ok(StagingFolder {
            folder: LiveFolder::existing(drive, id, format!("/{}", staging_name(self.step))),
            list: scope.list(),
            administrators: administrators.clone(),
        })
    }

    /// Deletes the folders that the job has made for its own use, and returns a warning for each
    /// that is left.
    pub async fn remove_all(step: &Step<'_>) -> StepResult<Vec<String>> {
        let folders = match step.objects.read::<OwnFolders>(Slot::Staging).await {
            Err(error) if error.is_unreadable() => None,
            folders => folders?,
        };
        let Some((folders, _)) = folders else { return Ok(Vec::new()) };
        let name = staging_name(step);
        let mut places: Vec<_> = folders.staging.keys().map(|drive| (drive, None, &name)).collect();
        // A job that has come to its end has named every folder.
        if let Some(unnamed) = &folders.unnamed
            && step.job.status.state.has_ended()
        {
            places.push((&unnamed.drive_id, Some(&unnamed.parent_id), &unnamed.name));
        }
        let mut warnings = Vec::new();
        for (drive, parent, name) in places {
            match remove(step, drive, parent, name).await {
                Err(error) if error.is_local() => warnings.push(format!(
                    "The folder {name} could not be deleted ({error}). It is safe to delete."
                )),
                outcome => outcome?,
            }
        }
        step.objects.remove(Slot::Staging).await?;
        Ok(warnings)
    }
}

/// Returns the name of the job's staging folders.
pub fn staging_name(step: &Step<'_>) -> String {
    temporary_folder_name(step.job.id())
}

async fn make_folder(
    step: &Step<'_>,
    drive: &str,
    parent: &str,
    name: &str,
) -> SourceResult<String> {
    match step.target().ensure_folder(drive, parent, name).await? {
        Some((id, _)) => Ok(id),
        None => Err(SourceError::Broken("a file has a folder's name".to_owned())),
    }
}

/// Goes by the name, since the folder may have been made without its id being recorded. Without a
/// `parent` it is in the root.
async fn remove(
    step: &Step<'_>,
    drive: &str,
    parent: Option<&String>,
    name: &str,
) -> SourceResult<()> {
    let parent = match parent {
        Some(parent) => parent.clone(),
        None => step.target().root_id(drive).await?,
    };
    match step.target().child(drive, &parent, name).await? {
        Some(folder) => step.target().delete(drive, &folder.id, None).await,
        None => Ok(()),
    }
}

/// Changes the record of the job's own folders, and returns it.
async fn update(step: &Step<'_>, change: impl Fn(&mut OwnFolders)) -> Result<OwnFolders> {
    let change = &change;
    let decide = |found: Replaceable<OwnFolders>| async move {
        if let Some(damage) = found.damage {
            return Err(damage);
        }
        let mut new = found.body.clone().unwrap_or_default();
        change(&mut new);
        Ok(((found.body.as_ref() != Some(&new)).then(|| new.clone()), new))
    };
    step.objects.update(Slot::Staging, decide).await
}
