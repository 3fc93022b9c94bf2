//! Restoring the messages, events and contacts of one batch.

use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::crypto::Checksum;
use crate::error::Result;
use crate::format::BlobId;
use crate::jobs::{Checkpointer, Halt, Step, StepResult, WorkItem, Worker};
use crate::model::WaitReason;
use crate::repository::{BlobReader, ReadPosition, Repository};
use crate::restore::item_failure::{ItemFailure, mail_failure_of};
use crate::restore::stats::{Count, Receipt, RestoreStats, UploadedItem};
use crate::source::{MailItem, MailOutcome, MailProgress, RestoredCopy, SourceError};
use crate::util::{file_buffer, lock};

const READ_PIECE: usize = 4 << 20;
/// An item is held as its blob, as its decoded parts, and in a request as JSON and as bytes.
const COPIES_IN_MEMORY: u64 = 4;

/// All that a worker needs to restore one item.
#[derive(Serialize, Deserialize)]
pub struct MailTask {
    /// Its id and path in the snapshot.
    pub item_id: String,
    pub path: String,
    /// The mailbox that it goes into.
    pub mailbox_id: String,
    pub blob: BlobId,
    pub item: MailItem,
    /// The copy that the planner has found of it.
    pub copy: Option<RestoredCopy>,
    /// The embedded runner that has looked for one.
    pub planned_by: Option<String>,
}

impl WorkItem for MailTask {
    fn bytes(&self) -> u64 {
        self.blob.size
    }
}

impl MailTask {
    fn missed(&self, failure: ItemFailure) -> RestoreStats {
        let mut stats = RestoreStats::default();
        stats.miss(&self.item_id, &self.path, failure);
        stats
    }

    fn arrived(&self, outcome: MailOutcome, copy: Option<&RestoredCopy>) -> RestoreStats {
        if !outcome.refusals.is_empty() {
            return self.missed(ItemFailure::error(format!(
                "it is in the mailbox without {}; a restore to the same place adds what it lacks",
                outcome.refusals.join(", and ")
            )));
        }
        let mut stats = RestoreStats::default();
        stats.count(Count::Files, 1);
        stats.count(Count::Bytes, self.blob.size);
        stats.count(Count::WithOriginal, u64::from(outcome.has_original));
        let path = &self.path;
        stats
            .warnings
            .extend(outcome.warnings.iter().map(|it| format!("{path} is back, but {it}.")));
        stats.receipt = copy.map(|copy| Receipt {
            file_key: self.item_id.clone(),
            upload: UploadedItem { id: copy.id.clone(), ctag: None },
        });
        stats
    }
}

/// Restores the items of a batch.
pub struct MailWorker<'a> {
    step: &'a Step<'a>,
    /// Once the mailbox is throttled, the other items are not read only to find that out.
    throttled_until: Mutex<Timestamp>,
}

impl<'a> MailWorker<'a> {
    /// Makes the worker for one invocation.
    pub fn new(step: &'a Step<'a>) -> Self {
        Self { step, throttled_until: Mutex::default() }
    }
}

/// Returns an item's blob once all of it is authenticated and hashed.
pub async fn read_mail_item(
    repository: &Repository,
    checksum: Checksum,
    size: u64,
) -> Result<Bytes> {
    let mut blob = BlobReader::open(repository, checksum, size, ReadPosition::default()).await?;
    if !blob.has_more_to_fetch() {
        return Ok(blob.next(size as usize).await?.unwrap_or_default());
    }
    let mut content = file_buffer(size as usize);
    while let Some(piece) = blob.next(READ_PIECE).await? {
        content.extend_from_slice(&piece);
    }
    Ok(content.into())
}

#[async_trait]
impl Worker for MailWorker<'_> {
    type File = MailTask;
    type Progress = MailProgress;
    type Outcome = RestoreStats;

    async fn work(
        &self,
        task: &MailTask,
        progress: &mut MailProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> StepResult<RestoreStats> {
        let step = self.step;
        let _memory = step.reserve_memory(task.blob.size.saturating_mul(COPIES_IN_MEMORY)).await?;
        let until = *lock(&self.throttled_until);
        if step.now() < until {
            return Err(Halt::Wait { until, reason: WaitReason::Throttled });
        }
        let content =
            match read_mail_item(&step.repository, task.blob.checksum, task.blob.size).await {
                Err(damage) if damage.is_unreadable_content() => {
                    return Ok(task.missed(ItemFailure::error(damage)));
                }
                content => content?,
            };
        progress.copy = progress.copy.take().or_else(|| task.copy.clone());
        progress.may_exist |=
            checkpointer.may_have_a_duplicate() || task.planned_by != step.job.runner;
        let target = step.mail_target(&task.mailbox_id);
        // Once another invocation has the task, it would make the item too.
        let restoring = async { Ok(target.restore(&task.item, content, progress).await) };
        match step.while_claimed(restoring).await? {
            Ok(outcome) => Ok(task.arrived(outcome, progress.copy.as_ref())),
            Err(error) => {
                if let SourceError::Wait { until, reason: WaitReason::Throttled } = error {
                    *lock(&self.throttled_until) = until;
                }
                Ok(task.missed(mail_failure_of(error, task.item.folder.tree)?))
            }
        }
    }

    async fn give_up(
        &self,
        task: &MailTask,
        _: MailProgress,
        reason: &str,
    ) -> StepResult<RestoreStats> {
        Ok(task.missed(ItemFailure::error(reason)))
    }
}
