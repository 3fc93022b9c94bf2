//! What a planner does itself to the items that a drive has. A dry run only takes note of it.

use super::check_in::WriteKind;
use super::early_writes::{PlainWrite, Written};
use super::item_failure::ItemFailure;
use super::live_folder::LiveFolder;
use super::live_item::LiveItem;
use super::page::PageBuilder;
use super::stats::Count;
use super::upload_task::UploadTask;
use crate::error::Error;
use crate::format::Record;
use crate::jobs::StepResult;
use crate::source::{FolderOrigin, SourceResult};

/// The page builder of a job that writes to a drive.
pub type DriveWriter<'a> = PageBuilder<'a, UploadTask>;

impl DriveWriter<'_> {
    fn is_dry_run(&self) -> bool {
        self.step.job.is_read_only
    }

    /// Adds a file to the page's work.
    pub async fn add_upload(&mut self, mut file: UploadTask) -> Result<(), Error> {
        file.earlier_upload = self.receipts.get(self.workspace, &file.key()).await?;
        file.planned_by.clone_from(&self.step.job.runner);
        self.work.push(file);
        Ok(())
    }

    /// Whether a write may be sent early. None may in a dry run.
    pub fn is_due(&self, write: &PlainWrite) -> bool {
        !self.is_dry_run() && self.memory.early_writes.is_due(write, self.step.now())
    }

    /// Sends writes together, and keeps the outcome of each for [`Self::write`].
    pub async fn send_early(&mut self, writes: &[PlainWrite]) -> SourceResult<()> {
        self.memory.early_writes.send(self.step, writes, &mut self.stats).await
    }

    /// Returns the outcome of a write, which is sent now unless it was sent early.
    pub async fn write(&mut self, write: &PlainWrite) -> SourceResult<Written> {
        self.memory.early_writes.take(self.step, write).await
    }

    /// Returns what [`Target::ensure_folder`](crate::source::Target::ensure_folder) would, and
    /// makes nothing.
    pub(super) async fn predict_folder(
        &mut self,
        parent: &LiveFolder,
        name: &str,
        is_free: bool,
    ) -> SourceResult<Written> {
        let holder = if is_free {
            None
        } else {
            self.step.target().child(&parent.drive_id, &parent.id, name).await?
        };
        self.stats.count(Count::ForeseenWrites, 1);
        // The real run looks too, once it has been told that the name is taken.
        self.stats.count(Count::Probes, u64::from(!is_free && holder.is_none()));
        Ok(match holder {
            Some(holder) => holder.into_folder_id().map(|id| (id, FolderOrigin::Found)),
            None => Some((String::new(), FolderOrigin::Made)),
        })
    }

    /// Counts a live file that has the wanted content already. If an earlier job has restored it
    /// and may have left it checked out, it is checked in first.
    pub async fn count_unchanged(
        &mut self,
        drive: &str,
        live: &LiveItem,
        record: &Record,
        path: &str,
    ) -> StepResult<Result<(), ItemFailure>> {
        if !live.is_untouched(record) {
            match self
                .check_ins
                .finish_listed_upload(drive, WriteKind::of(&live.id, &record.id), &live.id)
                .await?
            {
                Ok(warning) => {
                    self.stats.warnings.extend(warning.map(|warning| format!("{path} {warning}.")))
                }
                Err(failure) => return Ok(Err(failure)),
            }
        }
        self.stats.count(Count::Unchanged, 1);
        Ok(Ok(()))
    }

    /// Moves an item into a folder, under a name. Safe to repeat. A 404 that lasts is an error: it
    /// does not prove that the item is deleted, and the next run's listing will tell.
    pub async fn move_item(
        &mut self,
        id: &str,
        folder: &LiveFolder,
        name: &str,
    ) -> SourceResult<()> {
        if self.is_dry_run() {
            self.stats.count(Count::ForeseenWrites, 1);
            return Ok(());
        }
        self.write(&PlainWrite::move_of(id, folder, name)).await.map(drop)
    }

    /// Deletes what an earlier job has left under a temporary name, unless an upload has taken it
    /// over since.
    pub async fn discard_unfinished_upload(
        &mut self,
        live: &LiveItem,
        folder: &LiveFolder,
    ) -> SourceResult<()> {
        if self.is_dry_run() {
            self.stats.count(Count::ForeseenLookups, 1);
            self.stats.count(Count::ForeseenWrites, 1);
            return Ok(());
        }
        let target = self.step.target();
        match target
            .child(&folder.drive_id, &folder.id, &live.name)
            .await?
            .filter(|item| item.id == live.id)
        {
            Some(item) => target.delete_unless_changed(&folder.drive_id, &item).await,
            None => Ok(()),
        }
    }

    /// Renames an item if it still holds `name`. A late duplicate invocation must not touch one
    /// that has reached its own place since.
    pub async fn vacate(
        &mut self,
        id: &str,
        folder: &LiveFolder,
        name: &str,
        new_name: &str,
    ) -> SourceResult<()> {
        if self.is_dry_run() {
            self.stats.count(Count::ForeseenLookups, 1);
            return self.move_item(id, folder, new_name).await;
        }
        let target = self.step.target();
        let Some(holder) = target.listed_item(&folder.drive_id, id).await? else { return Ok(()) };
        let is_in_folder = holder
            .parent_id
            .as_deref()
            .is_some_and(|parent| parent.eq_ignore_ascii_case(&folder.id));
        if !is_in_folder || holder.name.as_deref() != Some(name) {
            return Ok(());
        }
        match target
            .move_item(id, &folder.placement(new_name, false), holder.tags.etag.as_deref())
            .await
        {
            // An attempt whose reply was lost has changed the tag. If it was something else, the
            // name stays taken.
            Err(error) if error.status() == Some(412) => Ok(()),
            outcome => outcome,
        }
    }
}
