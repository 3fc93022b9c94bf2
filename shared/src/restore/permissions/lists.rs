//! Reading the list that is in force for a live item, and remembering it for the rest of the job.

use std::collections::BTreeSet;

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
    pub drives_with_true_marks: BTreeSet<String>,
}

impl KnownLists {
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
