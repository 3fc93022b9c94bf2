//! What has become of a drive's items since a listing ended.
//!
//! Live files give a 404 now and then, so only delta can say that a file is deleted. The drive's
//! link stays where it is, and the next run sees all of these changes again.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::format::DriveTree;
use crate::jobs::{Step, StepResult};
use crate::repository::RunMap;
use crate::source::{Delta, DeltaReader, NextPage, SourceChange};

/// Without delta's word the files only stay failed, so it is not worth a long wait.
const DELTA_ATTEMPTS: u32 = 4;
/// No path is deeper, so a longer chain of folders is a cycle.
pub const MAX_DEPTH: usize = 400;

/// The changes since a delta link, as far as they have been read.
#[derive(Clone, Serialize, Deserialize)]
pub struct LaterChanges {
    /// `None` once they have been read.
    reader: Option<DeltaReader>,
    by_id: RunMap,
    /// Whether some change may be missing.
    has_gaps: bool,
}

/// The last that delta has said of an item.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LaterChange {
    Deleted,
    InFolder(String),
}

impl LaterChanges {
    /// Prepares to read the changes since a link. Without one, there are none.
    pub fn since(drive_id: &str, delta_link: Option<&str>) -> Self {
        let reader = delta_link.map(|link| DeltaReader::new(drive_id, Some(link.to_owned()), None));
        Self { has_gaps: reader.is_none(), reader, by_id: RunMap::default() }
    }

    /// Whether no page is left to read.
    pub fn is_read(&self) -> bool {
        self.reader.is_none()
    }

    /// Reads one page. Changes that cannot be read to their end count for nothing, since the last
    /// mention of an item wins.
    pub async fn read_page(&mut self, step: &Step<'_>) -> StepResult<()> {
        let Some(reader) = &self.reader else { return Ok(()) };
        let source = step.source().briefly(DELTA_ATTEMPTS);
        let Delta::Page(page) = reader.read(&*source).await? else {
            self.give_up();
            return Ok(());
        };
        let workspace = step.objects.workspace(step.repository.owner());
        let mut has_news = false;
        for change in &page.changes {
            let (id, change) = match change {
                SourceChange::Remove { id, .. } => (id, LaterChange::Deleted),
                SourceChange::Upsert(item) => match &item.parent_id {
                    Some(parent) => (&item.id, LaterChange::InFolder(parent.clone())),
                    None => continue,
                },
                SourceChange::Malformed(_) => {
                    self.has_gaps = true;
                    continue;
                }
            };
            has_news = has_news || self.by_id.get::<LaterChange>(&workspace, id).await?.is_none();
            self.by_id.put(id.clone(), &change)?;
        }
        self.by_id.flush(&workspace).await?;
        match reader.after(&page, has_news) {
            NextPage::At(next) => self.reader = Some(next),
            NextPage::End => self.reader = None,
            NextPage::Loop => self.give_up(),
        }
        Ok(())
    }

    /// Whether an item that delta has not mentioned is known not to have changed.
    pub fn is_whole(&self) -> bool {
        self.is_read() && !self.has_gaps
    }

    /// Whether delta has said anything of an item.
    pub async fn mentions(&self, step: &Step<'_>, id: &str) -> Result<bool> {
        let workspace = step.objects.workspace(step.repository.owner());
        Ok(self.by_id.get::<LaterChange>(&workspace, id).await?.is_some())
    }

    /// Stops reading, and forgets what has been read.
    pub fn give_up(&mut self) {
        self.has_gaps = true;
        self.reader = None;
        self.by_id = RunMap::default();
    }

    /// Returns the id of the deleted item that has taken a file away: its own, or that of a folder
    /// above it. Returns `None` if there is no such item.
    pub async fn deleted_with(
        &self,
        step: &Step<'_>,
        drive: &DriveTree,
        file_id: &str,
    ) -> Result<Option<String>> {
        let workspace = step.objects.workspace(step.repository.owner());
        let tree = step.repository.tree(drive.root_page);
        let mut id = file_id.to_owned();
        for _ in 0..MAX_DEPTH {
            id = match self.by_id.get(&workspace, &id).await? {
                Some(LaterChange::Deleted) => return Ok(Some(id)),
                Some(LaterChange::InFolder(parent)) => parent,
                None => match tree.get(&id).await? {
                    Some(record) => record.parent_id,
                    None => break,
                },
            };
        }
        Ok(None)
    }
}
