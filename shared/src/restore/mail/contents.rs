//! What a live folder holds already. It is listed once, so that no item needs a request of its own.

use serde::{Deserialize, Serialize};

use super::Planner;
use crate::error::Result;
use crate::format::Record;
use crate::repository::{DriveSelection, RunMap, Workspace};
use crate::source::{
    LiveMailFolder, LiveMailItem, MailListPosition, MailTarget, RestoredCopy, SourceResult, Stamp,
    delivery_key,
};

/// A folder's items by id, by stamp and by delivery key, in the run's objects.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FolderContents {
    listing: Listing,
    position: MailListPosition,
    index: RunMap,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Listing {
    #[default]
    Unfinished,
    Whole,
    /// One corrupt message can do that. Each item is then asked for.
    Failed,
}

/// What a folder has of a stored item.
pub enum Found {
    Nothing,
    /// The item itself, or another that stands for it.
    Original,
    Copy(RestoredCopy),
}

/// What it takes to look into a folder.
pub struct Lookup<'a> {
    pub planner: &'a Planner<'a>,
    pub target: &'a dyn MailTarget,
    pub folder: &'a LiveMailFolder,
    pub selection: &'a DriveSelection,
    /// In place, an item is not missing as long as any version of it is there.
    pub is_in_place: bool,
}

impl Lookup<'_> {
    fn stamp_key(&self, stamp: &Stamp) -> String {
        format!("stamp/{}", if self.is_in_place { stamp.item() } else { &stamp.0 })
    }
}

impl FolderContents {
    /// Returns the contents of a folder that has just been made.
    pub fn empty() -> Self {
        Self { listing: Listing::Whole, ..Self::default() }
    }

    /// Reads one more page. Returns `false` if none was left.
    pub async fn read_page(&mut self, lookup: &Lookup<'_>) -> SourceResult<bool> {
        if self.listing != Listing::Unfinished {
            return Ok(false);
        }
        let (items, next) = match lookup.target.list(lookup.folder, &self.position).await {
            Err(error) if error.is_local() => {
                tracing::info!(%error, "a folder cannot be listed, so each item is looked for");
                self.listing = Listing::Failed;
                return Ok(true);
            }
            page => page?,
        };
        for LiveMailItem { id, delivery_key, copy } in items {
            self.index.put(format!("id/{id}"), &true)?;
            match (copy, delivery_key) {
                (Some(copy), _) => self.index.put(lookup.stamp_key(&copy.stamp), &copy)?,
                (None, Some(key)) => self.index.put(format!("delivery/{key}"), &id)?,
                (None, None) => {}
            }
        }
        if self.index.unflushed() >= lookup.planner.step.limits.edits_per_flush {
            self.index.flush(lookup.planner.workspace).await?;
        }
        match next {
            Some(next) => self.position = next,
            None => self.listing = Listing::Whole,
        }
        Ok(true)
    }

    /// Returns what the folder has of a stored item, once all its pages are read.
    pub async fn find(
        &self,
        lookup: &Lookup<'_>,
        record: &Record,
        stamp: &Stamp,
    ) -> SourceResult<Found> {
        let Lookup { planner, target, folder, .. } = *lookup;
        if self.index.get::<bool>(planner.workspace, &format!("id/{}", record.id)).await?.is_some()
        {
            return Ok(Found::Original);
        }
        let copy: Option<RestoredCopy> =
            self.index.get(planner.workspace, &lookup.stamp_key(stamp)).await?;
        if let Some(copy) = copy {
            return Ok(if copy.stamp == *stamp { Found::Copy(copy) } else { Found::Original });
        }
        if lookup.is_in_place && self.has_under_another_id(lookup, record).await? {
            return Ok(Found::Original);
        }
        if self.listing != Listing::Failed {
            return Ok(Found::Nothing);
        }
        if target.holds(folder, &record.id).await? {
            return Ok(Found::Original);
        }
        Ok(target.find_copy(folder, stamp).await?.map_or(Found::Nothing, Found::Copy))
    }

    /// A migration gives every message a new id. One whose id is in the snapshot only stands for
    /// itself.
    async fn has_under_another_id(&self, lookup: &Lookup<'_>, record: &Record) -> Result<bool> {
        let Lookup { planner, selection, .. } = lookup;
        let Some(key) = record.message().and_then(|it| delivery_key(&it.envelope)) else {
            return Ok(false);
        };
        let key = format!("delivery/{key}");
        let Some(id) = self.index.get::<String>(planner.workspace, &key).await? else {
            return Ok(false);
        };
        match planner.step.repository.tree(selection.tree.root_page).get(&id).await {
            Err(damage) if damage.is_unreadable() => Ok(false),
            stored => Ok(stored?.is_none()),
        }
    }

    /// Stores what is only in memory.
    pub async fn flush(&mut self, workspace: &Workspace) -> Result<()> {
        if self.index.unflushed() == 0 {
            return Ok(());
        }
        self.index.flush(workspace).await
    }
}
