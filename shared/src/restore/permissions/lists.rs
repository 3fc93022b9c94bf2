//! Reading the list that is in force for a live item, and remembering it for the rest of the job.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::AccessList;
use crate::jobs::Step;
use crate::repository::{RunMap, Workspace};
use crate::source::SourceResult;

/// The list that is in force for a live item.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LiveAccess {
    Known(AccessList),
    /// It could not be read, or not all of it.
    Unknown,
    /// The item does not exist.
    Gone,
}

impl LiveAccess {
    /// Returns the list, if it is known.
    pub fn into_list(self) -> Option<AccessList> {
        match self {
            Self::Known(list) => Some(list),
            Self::Unknown | Self::Gone => None,
        }
    }
}

/// What a planner has learnt of live lists.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KnownLists {
    /// By drive id and item id.
    lists: RunMap,
    /// The drives in whose listing an item without the mark of a scope is known to inherit.
    drives_with_true_marks: BTreeSet<String>,
    /// By drive id, a list of owners alone that an item without the mark has. Either the marks are
    /// true or these are the administrators, so no such item below that list has fewer readers.
    #[serde(default)]
    unmarked_owners: BTreeMap<String, AccessList>,
}

impl KnownLists {
    /// Whether an item without the mark of a scope can be taken to have the list `above` it.
    pub fn is_inherited(&self, drive: &str, above: &AccessList) -> bool {
        !above.can_be_narrowed()
            || self.drives_with_true_marks.contains(drive)
            || self.unmarked_owners.get(drive).is_some_and(|owners| owners.is_same_access(above))
    }

    /// Learns from the list of an item without the mark of a scope.
    pub fn note_unmarked(&mut self, drive: &str, list: &AccessList) {
        if list.is_shared() {
            self.drives_with_true_marks.insert(drive.to_owned());
        } else {
            self.unmarked_owners.insert(drive.to_owned(), list.clone());
        }
    }

    /// Returns the list in force for an item. Graph is asked once in a job for each.
    pub async fn read(
        &mut self,
        step: &Step<'_>,
        workspace: &Workspace,
        drive: &str,
        id: &str,
    ) -> SourceResult<LiveAccess> {
        let key = format!("{drive}/{id}");
        if let Some(known) = self.lists.get(workspace, &key).await? {
            return Ok(known);
        }
        let access = read_access(step, drive, id).await?;
        self.lists.put(key, &access)?;
        Ok(access)
    }

    /// Whether a list has been read since the last flush.
    pub fn has_unflushed(&self) -> bool {
        self.lists.unflushed() > 0
    }

    /// Writes what is held in memory to the store. It has to be called before a checkpoint.
    pub async fn flush(&mut self, workspace: &Workspace) -> Result<()> {
        self.lists.flush(workspace).await
    }
}

/// Asks Graph for an item's list. Returns `None` if that cannot be read.
pub async fn read_list(step: &Step<'_>, drive: &str, id: &str) -> SourceResult<Option<AccessList>> {
    Ok(read_access(step, drive, id).await?.into_list())
}

async fn read_access(step: &Step<'_>, drive: &str, id: &str) -> SourceResult<LiveAccess> {
    match step.target().grants_of_known_item(drive, id).await {
        Ok(Some(grants)) => Ok(LiveAccess::Known(AccessList::new(grants))),
        Ok(None) => Ok(LiveAccess::Unknown),
        Err(error) if error.is_not_found() => Ok(LiveAccess::Gone),
        Err(error) if error.is_local() => Ok(LiveAccess::Unknown),
        Err(error) => Err(error),
    }
}
