//! A worker's part in a history job: storing the older versions of a file whose content is stored.

use jiff::Timestamp;

use super::fetch::FileFetcher;
use super::progress::FetchProgress;
use crate::backup::history::LONGEST_WAIT;
use crate::clock::TimeExt;
use crate::jobs::{Halt, StepResult, Worker};
use crate::model::WaitReason;

impl<W: Worker<Progress = Option<FetchProgress>>> FileFetcher<'_, W> {
    /// Stores the file's older versions, but begins no second one after `until`. The file then goes
    /// on lacking its history, and the next job stores the rest. A large version that is under way
    /// is always finished.
    pub async fn fill_history(&mut self, until: Timestamp) -> StepResult<()> {
        match self.try_to_fill_history(until).await {
            Err(Halt::Wait { until: later, reason: WaitReason::Throttled })
                if later > self.step.now().after(LONGEST_WAIT)
                    && self.progress.bytes_staged() == 0 =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn try_to_fill_history(&mut self, until: Timestamp) -> StepResult<()> {
        if self.progress.versions.is_none() {
            self.progress.versions = Some(self.list_versions().await?);
        }
        if !self.fetch_versions_until(Some(until)).await? {
            return Ok(());
        }
        // The commit takes this back unless the file has proved to be unchanged.
        let FetchProgress { record, versions, .. } = &mut *self.progress;
        let current = versions.as_ref().and_then(|versions| versions.current.clone());
        if record.is_current()
            && let Some(content) = &mut record.content
        {
            // Delta may lag behind a save, which a later time or another size then shows.
            content.version = current.filter(|it| {
                it.listed_size.is_none_or(|size| size == content.tags.size)
                    && it.last_modified_at <= record.last_modified_at
            });
        }
        self.settle_versions();
        Ok(())
    }
}
