//! A worker's part in repairs. A damaged blob is fetched from its file if that is unchanged, and
//! otherwise from the file's versions. What changes a tree or an index is left to the commit step.

use super::download::{ContentTransfer, StoredBlob};
use super::fetch::FileFetcher;
use super::progress::FetchProgress;
use super::versions::{PendingVersions, is_purged};
use crate::backup::later_changes::LaterChanges;
use crate::backup::records::refresh;
use crate::backup::work::PendingRepair;
use crate::format::{Content, Tags};
use crate::jobs::{Halt, StepResult, Worker};
use crate::repository::{BlobReader, IndexDamage};
use crate::source::ItemError;

/// A worker cannot checkpoint them. If there are more, the next run knows.
const MAX_DELTA_PAGES: usize = 20;

/// What has come of downloading damaged content again.
enum BlobRepair {
    Rewritten,
    /// The version is there, and is encrypted anew for each download.
    Replaced(Box<StoredBlob>),
    /// Microsoft 365 no longer has the content.
    Impossible,
    /// Worth trying again. `is_current` says whether the drive may still hold the content.
    Failed {
        reason: String,
        is_current: bool,
    },
}

impl BlobRepair {
    fn failed(error: ItemError, is_current: bool) -> StepResult<Self> {
        let reason = match error {
            ItemError::Failed(error) => error.to_string(),
            ItemError::Changed => "the file changed meanwhile".to_owned(),
            ItemError::Halted(halt) => return Err(halt),
        };
        Ok(Self::Failed { reason, is_current })
    }
}

impl<W: Worker<Progress = Option<FetchProgress>>> FileFetcher<'_, W> {
    /// Rewrites the blob of the task's content if it is still damaged, and notes in the file's
    /// stats how that went.
    pub async fn repair_blob(&mut self) -> StepResult<()> {
        let record = &self.task.record;
        let repository = &self.step.repository;
        let Some(content) = &record.content else { return Ok(()) };
        if self.is_sound(content).await? {
            return Ok(repository.clear_damage(&content.blob_name()).await?);
        }
        let version = content.version.as_ref().map(|it| format!(" (version {})", it.version_id));
        let lead = format!(
            "The damaged copy of {}{} from {}",
            record.name,
            version.unwrap_or_default(),
            content.snapshot_id
        );
        let outcome = self.fetch_again(content).await?;
        let stats = &mut self.progress.stats;
        match outcome {
            BlobRepair::Rewritten => {
                stats.is_repaired = true;
                if let Some(patch) = content.patch
                    && !repository.rewrite_patch(content.id(), patch).await?
                {
                    let (file_id, patch) = (record.id.clone(), patch.blob.checksum);
                    stats.repair = Some(PendingRepair::DropPatch { file_id, patch });
                }
            }
            BlobRepair::Replaced(blob) => {
                let StoredBlob { checksum, size, quick_xor_hash, notes, .. } = *blob;
                let mail = notes.mail;
                let replacement = Content {
                    checksum,
                    size,
                    quick_xor_hash,
                    patch: None,
                    mail,
                    ..content.clone()
                };
                stats.is_repaired = true;
                stats.repair = Some(PendingRepair::Replace {
                    file_id: record.id.clone(),
                    damaged: content.checksum,
                    content: Box::new(replacement),
                    patch: content.patch.map(|patch| patch.blob.checksum),
                });
                stats.warnings.push(format!(
                    "{lead} has been replaced by a new download, since Microsoft 365 serves other \
                     bytes each time. An earlier snapshot that holds the damaged copy cannot \
                     restore it, but restore-version can."
                ));
            }
            BlobRepair::Impossible
                if repository.rule_out(&content.blob_name(), &record.id).await? =>
            {
                let next = "The next backup tries another file that had the same content";
                stats.repair_failure = Some(format!("{lead} was not rewritten. {next}."));
            }
            BlobRepair::Impossible => {
                let why = "Microsoft 365 no longer has it";
                stats.warnings.push(format!("{lead} cannot be rewritten: {why}."));
            }
            BlobRepair::Failed { reason, is_current } => {
                let problem =
                    format!("{lead} was not rewritten: {reason}. The next backup tries again.");
                if is_current {
                    stats.repair_failure = Some(problem);
                } else {
                    stats.warnings.push(problem);
                }
            }
        }
        Ok(())
    }

    /// Fetches the older versions that a lost index may have named.
    pub async fn repair_index(&mut self, damage: &IndexDamage) -> StepResult<()> {
        if self.progress.versions.is_none() {
            let mut versions = self.list_versions().await?;
            if versions.has_not_found && self.is_deleted().await? {
                versions = PendingVersions::default();
            }
            self.progress.versions = Some(versions);
        }
        self.fetch_versions().await?;
        let failure = self.progress.versions.take().and_then(|versions| versions.failure());
        let stats = &mut self.progress.stats;
        stats.repair = Some(PendingRepair::Index {
            damage: Box::new(damage.clone()),
            has_all_versions: failure.is_none(),
        });
        stats.repair_failure = failure.map(|reason| {
            format!(
                "The version index of {} is not whole yet. {reason}. The next backup tries again.",
                damage.path
            )
        });
        Ok(())
    }

    /// Whether the blob has been put back since it was marked.
    async fn is_sound(&mut self, content: &Content) -> StepResult<bool> {
        let step = self.step;
        while let Some(position) = &mut self.progress.recheck {
            let _memory = step.reserve_memory(BlobReader::memory_to_check(content)).await?;
            let is_late = || step.yield_if_late().is_err();
            match step.repository.check_blob(content, position, is_late).await {
                Ok(true) => return Ok(true),
                Ok(false) => self.checkpoint(0).await?,
                Err(damage) if damage.is_unreadable_content() => self.progress.recheck = None,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(false)
    }

    async fn fetch_again(&mut self, content: &Content) -> StepResult<BlobRepair> {
        let task = self.task;
        let item = match self.read_item().await {
            Ok(item) => item,
            Err(error) if error.is_not_found() && self.is_deleted().await? => {
                return Ok(BlobRepair::Impossible);
            }
            Err(error) => return BlobRepair::failed(error, true),
        };
        let mut now = task.record.clone();
        refresh(&mut now, &item, self.step.now());
        let is_unchanged = content.tags.is_same_content(&now.seen);
        // Where no listing has a hash, only a download can tell.
        let is_current = is_unchanged
            || self.expected(&item.tags).is_none()
            || item.tags.quick_xor_hash.as_ref() == Some(&content.quick_xor_hash);
        let (request, listed) = if is_current {
            (task.download_request(None, item.tags.size, item.download_url), item.tags)
        } else if let Some(mark) = &content.version {
            let size = content.tags.size;
            let request = task.download_request(Some(mark.version_id.clone()), size, None);
            (request, Tags { size, ..Tags::default() })
        } else {
            return Ok(BlobRepair::Impossible);
        };

        let transfer = ContentTransfer::new(request, self.expected(&listed), &task.record.name);
        let mut outcome = self.transfer(transfer.clone()).await;
        // A version can have been saved over. Only a second download tells that from bytes that
        // vary.
        if let Ok(blob) = &outcome
            && blob.checksum != content.checksum
            && !is_unchanged
            && self.progress.other_bytes.is_none()
        {
            self.progress.other_bytes = Some(blob.checksum);
            outcome = self.transfer(transfer).await;
        }
        let varies = |blob: &StoredBlob| {
            blob.size == content.size && self.progress.other_bytes != Some(blob.checksum)
        };
        Ok(match outcome {
            Ok(blob) if blob.checksum == content.checksum => BlobRepair::Rewritten,
            Ok(blob) if is_unchanged || varies(&blob) => BlobRepair::Replaced(Box::new(blob)),
            Ok(_) => BlobRepair::Impossible,
            // A version that is still the current one, and has been saved over, gives a 400.
            Err(ItemError::Failed(error))
                if !is_current
                    && (error.status() == Some(400)
                        || is_purged(self.step, task, content.label(), &error).await?) =>
            {
                BlobRepair::Impossible
            }
            Err(error) => BlobRepair::failed(error, is_current)?,
        })
    }

    /// Whether delta has reported the file as deleted, to the last backup or since. A repair cannot
    /// wait for this run's listing. Damage that hides the answer counts as no.
    async fn is_deleted(&self) -> StepResult<bool> {
        match self.find_deletion().await {
            Err(Halt::Failed(damage)) if damage.is_corrupt() => Ok(false),
            is_deleted => is_deleted,
        }
    }

    async fn find_deletion(&self) -> StepResult<bool> {
        let Self { step, task, .. } = self;
        if step.repository.owner().workload().looks_up_deletions() {
            return match self.source.find(&task.drive_id, &task.record.id, task.record.kind).await {
                Err(error) if error.is_local() => Ok(false),
                found => Ok(found?.is_none()),
            };
        }
        let cursor = step.repository.cursor().await?;
        let drives = cursor.map(|(cursor, _)| cursor.drives).unwrap_or_default();
        let Some(drive) = drives.iter().find(|drive| drive.tree.drive.id == task.drive_id) else {
            return Ok(true);
        };
        if step.repository.tree(drive.tree.root_page).get(&task.record.id).await?.is_none() {
            return Ok(true);
        }
        let mut changes = LaterChanges::since(&task.drive_id, drive.delta_link.as_deref());
        for _ in 0..MAX_DELTA_PAGES {
            changes.read_page(step).await?;
            if changes.is_read() {
                let deleted = changes.deleted_with(step, &drive.tree, &task.record.id).await?;
                return Ok(deleted.is_some());
            }
        }
        Ok(false)
    }
}
