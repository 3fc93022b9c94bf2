//! A folder of a live drive, as a job that writes to it knows it.

use serde::{Deserialize, Serialize};

use super::item_failure::ItemFailure;
use crate::format::AccessList;
use crate::source::{FolderOrigin, Placement};

/// A folder that items are restored to.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveFolder {
    pub drive_id: String,
    /// Empty for one that a dry run has not really made.
    pub id: String,
    /// As people see it. Empty for the root of an only drive.
    pub path: String,
    /// Whether this job made it.
    pub is_new: bool,
    pub access: FolderAccess,
}

/// Where the list that is in force for a folder is found.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderAccess {
    /// The folder was there already, so Graph has to be asked.
    #[default]
    Unread,
    /// The job has made it, below the folder of this id.
    InheritedFrom(String),
    /// The job has closed it, or a folder above it, to all but administrators.
    Closed,
    /// The job has given it, or a folder above it, this list.
    Own {
        list: AccessList,
        /// The item of the snapshot whose grants those are, if they have been given back.
        scope_id: Option<String>,
    },
}

impl FolderAccess {
    /// Whether the folder has been given the grants that this item of the snapshot had.
    pub fn has_grants_of(&self, scope: &str) -> bool {
        matches!(self, Self::Own { scope_id: Some(id), .. } if id == scope)
    }
}

/// Where the contents of a folder go, or why they can go nowhere.
pub type FolderOrFailure = Result<LiveFolder, ItemFailure>;

impl LiveFolder {
    /// Returns a folder that was there already.
    pub fn existing(drive_id: &str, id: &str, path: String) -> Self {
        Self {
            drive_id: drive_id.to_owned(),
            id: id.to_owned(),
            path,
            is_new: false,
            access: FolderAccess::Unread,
        }
    }

    /// Returns the path of an item in the folder.
    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    /// Returns a folder that is known to be in this one.
    pub fn child(&self, id: &str, name: &str) -> Self {
        Self::existing(&self.drive_id, id, self.path_of(name))
    }

    /// Returns a folder that has been found or made in this one, and has been given no list of its
    /// own. With `is_free`, its name was known to be free.
    pub fn ensured_child(&self, id: &str, name: &str, origin: FolderOrigin, is_free: bool) -> Self {
        // Nobody looks at the names in a new folder, so one that may have been there all along must
        // not pass for new.
        let is_new = origin == FolderOrigin::Made || (origin == FolderOrigin::Unknown && is_free);
        let access = match &self.access {
            _ if origin != FolderOrigin::Made => FolderAccess::Unread,
            FolderAccess::Unread => FolderAccess::InheritedFrom(self.id.clone()),
            known => known.clone(),
        };
        Self { is_new, access, ..self.child(id, name) }
    }

    /// Returns the place of an item of that name in the folder.
    pub fn placement<'a>(&'a self, name: &'a str, overwrite: bool) -> Placement<'a> {
        Placement { drive: &self.drive_id, parent: &self.id, name, overwrite, item: None }
    }
}
