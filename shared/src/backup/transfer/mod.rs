//! The transfer step: downloading, checking and storing the files of one batch.
//!
//! From the top: `repair`, `history` and `fetch` work on one file, `download` on one of its
//! revisions, and `pipeline` on the parts of a large one.
//! It may import the files of `backup`, but not `plan` or `commit`.

mod download;
mod fetch;
mod history;
mod pipeline;
mod progress;
mod repair;
mod versions;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::OnceCell;

use self::fetch::FileFetcher;
use self::progress::FetchProgress;
use super::records::mark_failed;
use super::work::{FetchOutcome, FetchPurpose, FetchTask};
use crate::error::Result;
use crate::jobs::{BatchId, Checkpointer, Step, StepResult, Worker, lock, run_batch};
use crate::model::NextAttempt;
use crate::repository::Workspace;
use crate::source::{Source, SourceError};

/// Works through a batch and stores its outcomes. A file's failure is an outcome, and not an error.
pub async fn transfer_batch(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
    let workspace = step.objects.workspace(step.repository.owner());
    let worker = FetchWorker {
        step,
        source: step.source(),
        workspace,
        is_first_batch: batch.page == 0 && batch.batch == 0,
        is_lock_wanted: OnceCell::new(),
    };
    run_batch(step, batch, &worker).await
}

struct FetchWorker<'a> {
    step: &'a Step<'a>,
    source: Box<dyn Source>,
    workspace: Workspace,
    is_first_batch: bool,
    is_lock_wanted: OnceCell<bool>,
}

impl FetchWorker<'_> {
    /// Whether a history job leaves the files that it has not begun to the next. Every job does its
    /// first batch, or the series would end.
    async fn gives_way(&self, until: Timestamp) -> Result<bool> {
        if self.is_first_batch {
            return Ok(false);
        }
        Ok(self.step.now() >= until
            || *self.is_lock_wanted.get_or_try_init(|| lock::is_wanted(self.step)).await?)
    }
}

#[async_trait]
impl Worker for FetchWorker<'_> {
    type File = FetchTask;
    type Progress = Option<FetchProgress>;
    type Outcome = FetchOutcome;

    async fn work(
        &self,
        task: &FetchTask,
        progress: &mut Option<FetchProgress>,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> StepResult<FetchOutcome> {
        let progress = progress.get_or_insert_with(|| FetchProgress::new(task, self.step.now()));
        let Self { step, source, workspace, .. } = self;
        let mut fetcher =
            FileFetcher { step, source: &**source, workspace, checkpointer, task, progress };
        match &task.purpose {
            FetchPurpose::Backup | FetchPurpose::ContentOnly => fetcher.back_up().await?,
            FetchPurpose::History { until } => {
                if fetcher.progress.bytes_staged() > 0 || !self.gives_way(*until).await? {
                    fetcher.fill_history(*until).await?
                }
            }
            FetchPurpose::RepairBlob => fetcher.repair_blob().await?,
            FetchPurpose::RepairIndex(damage) => fetcher.repair_index(damage).await?,
        }
        Ok(progress.clone().into_outcome(task))
    }

    async fn give_up(
        &self,
        task: &FetchTask,
        progress: Option<FetchProgress>,
        reason: &str,
    ) -> StepResult<FetchOutcome> {
        let now = self.step.now();
        let mut progress = progress.unwrap_or_else(|| FetchProgress::new(task, now));
        if task.is_repair() {
            progress.stats.repair_failure =
                Some(format!("The damage to {} was not repaired: {reason}.", task.record.name));
        }
        if let FetchPurpose::History { .. } = task.purpose {
            mark_failed(&mut progress.record, reason.to_owned(), NextAttempt::NextRun, now)
                .versions_only = true;
        } else {
            progress.count_failure(&SourceError::broken(reason), now);
        }
        Ok(progress.into_outcome(task))
    }
}
