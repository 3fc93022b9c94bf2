//! Fetching one file: its content, then its older versions. What goes wrong with it alone goes into
//! its record.

use jiff::Timestamp;

use super::download::{ContentTransfer, StoredBlob, TransferConnection};
use super::progress::FetchProgress;
use super::versions::{PendingVersions, is_purged};
use crate::backup::kept_downloads;
use crate::backup::records::{mark_failed, refresh};
use crate::backup::work::{FetchPurpose, FetchTask};
use crate::format::{BlobId, Content, StoredVersion, Tags};
use crate::jobs::{Checkpointer, Step, StepResult, Worker};
use crate::model::{NextAttempt, VersionPolicy};
use crate::repository::{PutOutcome, STREAMING_THRESHOLD, Workspace};
use crate::source::{ItemError, Source, SourceError, SourceItem, SourceVersion};

/// How often a file may change under its download before it is left to the next run.
const MAX_RESTARTS: u32 = 3;
/// After this many versions in a row that had to be stored whole, no more patches are tried.
const MAX_PATCH_MISSES: usize = 8;

/// The work on one file. Whenever it halts, `progress` is fit to be resumed.
pub struct FileFetcher<'a, W: Worker> {
    pub step: &'a Step<'a>,
    pub source: &'a dyn Source,
    pub workspace: &'a Workspace,
    pub checkpointer: &'a Checkpointer<'a, W>,
    pub task: &'a FetchTask,
    pub progress: &'a mut FetchProgress,
}

impl<W: Worker<Progress = Option<FetchProgress>>> FileFetcher<'_, W> {
    /// Stores the file's content and versions, or notes in its record why not. Starts again from a
    /// fresh listing if the file changes meanwhile.
    pub async fn back_up(&mut self) -> StepResult<()> {
        let error = loop {
            match self.try_to_back_up().await {
                Ok(()) => return Ok(()),
                Err(ItemError::Halted(halt)) => return Err(halt),
                // The first 404 may only mean that the listing is out of date.
                Err(ItemError::Failed(it)) if it.is_not_found() && self.progress.restarts == 0 => {}
                Err(ItemError::Failed(error)) => break error,
                Err(ItemError::Changed) if self.progress.restarts < MAX_RESTARTS => {}
                Err(ItemError::Changed) => {
                    break SourceError::broken(
                        "it kept changing, or breaking off, while it was downloaded",
                    );
                }
            }
            self.progress.is_outdated = true;
            self.progress.versions = None;
            self.progress.restarts += 1;
        };
        self.note_failure(&error).await
    }

    async fn try_to_back_up(&mut self) -> Result<(), ItemError> {
        if self.progress.is_outdated {
            let item = self.read_item().await?;
            refresh(&mut self.progress.record, &item, self.step.now());
            self.progress.url = item.download_url;
            self.progress.is_outdated = false;
            if item.is_malware {
                return Ok(());
            }
        }
        if self.progress.versions.is_none() {
            if self.use_kept_downloads().await? {
                self.settle_versions();
                return Ok(());
            }
            let mut versions = self.list_versions().await?;
            let stored = &self.progress.stats.versions;
            versions.pending.retain(|older| stored.iter().all(|it| it.version != older.mark));
            self.progress.versions = Some(versions);
        }
        // Without versions, only the content can have failed, though a fallback for it is stored.
        let has_failed = self.task.record.failure.is_some() && !self.step.repository.has_indexes();
        let is_wanted = self.task.force || has_failed || !self.progress.record.is_current();
        if is_wanted && self.progress.stats.content.is_none() {
            self.fetch_content().await?;
        }
        self.fetch_versions().await?;
        self.settle_versions();
        Ok(())
    }

    /// Notes in the record how it has gone with the file's older versions.
    pub fn settle_versions(&mut self) {
        let versions = self.progress.versions.take().unwrap_or_default();
        let record = &mut self.progress.record;
        match versions.failure() {
            Some(reason) => {
                let failure = mark_failed(record, reason, NextAttempt::NextRun, self.step.now());
                failure.versions_only = true;
                failure.not_found = versions.has_not_found;
                failure.versions_not_found = versions.ids_not_found;
            }
            None => match self.progress.notes.fallback.clone() {
                Some(reason) => {
                    let is_lasting = self.progress.notes.is_lasting;
                    let retry = if is_lasting { NextAttempt::Policy } else { NextAttempt::NextRun };
                    mark_failed(record, reason, retry, self.step.now()).is_fallback = true;
                }
                None => record.failure = None,
            },
        }
        if matches!(self.task.purpose, FetchPurpose::ContentOnly) {
            record.lacks_history = true;
        } else if self.task.versions != VersionPolicy::None {
            record.lacks_history = false;
        }
    }

    /// Takes over what an unfinished run has downloaded of the file. Returns whether that leaves
    /// nothing to fetch.
    async fn use_kept_downloads(&mut self) -> StepResult<bool> {
        let FetchProgress { record, stats, .. } = &mut *self.progress;
        if stats.content.is_some() || !stats.versions.is_empty() {
            return Ok(false);
        }
        let Some(kept) = kept_downloads::find(self.step, self.workspace, self.task).await? else {
            return Ok(false);
        };
        // An older version cannot change, whatever has become of the file.
        stats.versions = kept.versions;
        if !kept.content.tags.is_same_content(&record.seen) {
            return Ok(false);
        }
        stats.content = Some(kept.put_outcome);
        stats.new_bytes = kept.new_bytes;
        let snapshot_id = self.task.snapshot_id.clone();
        record.content = Some(Content { snapshot_id, ..kept.content });
        let wanted = self.task.versions;
        Ok(kept.versions_done.is_some_and(|done| done == wanted || done == VersionPolicy::All))
    }

    /// Returns the file as it is now. A 404 is only passed on once it has lasted.
    pub async fn read_item(&mut self) -> Result<SourceItem, ItemError> {
        let item = self.source.item(&self.task.drive_id, &self.task.record.id).await;
        if item.as_ref().is_err_and(SourceError::is_not_found) {
            self.progress.not_found.wait_out(self.step.now())?;
        }
        Ok(item?)
    }

    /// Lists the versions to fetch. A 404 is only noted once it has lasted.
    pub async fn list_versions(&mut self) -> StepResult<PendingVersions> {
        let versions = PendingVersions::list(self.step, self.task).await?;
        if versions.has_not_found {
            self.progress.not_found.wait_out(self.step.now())?;
        }
        Ok(versions)
    }

    /// Returns what a download of the listed content can be checked against, if anything.
    pub fn expected(&self, listed: &Tags) -> Option<Tags> {
        self.step.repository.owner().workload().lists_sizes().then(|| listed.clone())
    }

    async fn fetch_content(&mut self) -> Result<(), ItemError> {
        let name = &self.task.record.name;
        let seen = self.progress.record.seen.clone();
        let request = self.task.download_request(None, seen.size, self.progress.url.clone());
        let blob = self.transfer(ContentTransfer::new(request, self.expected(&seen), name)).await?;
        self.warn_if_misreported(name, &blob, seen.size);
        self.progress.record.content = Some(Content {
            checksum: blob.checksum,
            size: blob.size,
            quick_xor_hash: blob.quick_xor_hash,
            form: blob.form,
            tags: seen,
            version: self.progress.versions.as_ref().and_then(|it| it.current.clone()),
            snapshot_id: self.task.snapshot_id.clone(),
            patch: None,
            mail: blob.notes.mail.clone(),
        });
        self.progress.notes = blob.notes;
        self.progress.stats.content = Some(blob.outcome);
        Ok(())
    }

    /// Fetches the pending versions, the oldest first, and notes those that fail.
    pub async fn fetch_versions(&mut self) -> StepResult<()> {
        self.fetch_versions_until(None).await.map(drop)
    }

    /// As [`Self::fetch_versions`], but after the first it begins none once it is past `until`.
    /// Returns whether it has got to the end.
    pub async fn fetch_versions_until(&mut self, until: Option<Timestamp>) -> StepResult<bool> {
        while let Some(older) =
            self.progress.versions.as_ref().and_then(PendingVersions::next).cloned()
        {
            if until.is_some_and(|until| self.step.now() >= until)
                && self.progress.transfer.is_none()
                && !self.progress.stats.versions.is_empty()
            {
                return Ok(false);
            }
            let fetched = match self.fetch_version(&older).await {
                Ok(blob) => Ok(blob),
                Err(ItemError::Failed(error)) => Err(error),
                Err(ItemError::Changed) => {
                    Err(SourceError::broken("it changed while it was downloaded"))
                }
                Err(ItemError::Halted(halt)) => return Err(halt),
            };
            let versions = self.progress.versions.get_or_insert_default();
            versions.pending.pop();
            match fetched {
                Err(error) => {
                    versions.note_failure(&older.mark.version_id, &self.task.record.name, &error)
                }
                Ok(blob) => self.progress.stats.versions.push(StoredVersion {
                    drive_id: self.task.drive_id.clone(),
                    version: older.mark,
                    last_modified_by: older.last_modified_by,
                    checksum: blob.as_ref().map(|blob| blob.checksum),
                    size: blob.as_ref().map(|blob| blob.size),
                    patch: blob.as_ref().and_then(|blob| blob.patch),
                    quick_xor_hash: blob.map(|blob| blob.quick_xor_hash),
                    replaces: Vec::new(),
                    pruned: false,
                }),
            }
            self.step.yield_if_late()?;
        }
        Ok(true)
    }

    /// Returns `None` for a version that has been purged, which is never asked for again.
    async fn fetch_version(
        &mut self,
        older: &SourceVersion,
    ) -> Result<Option<StoredBlob>, ItemError> {
        let name = &self.task.record.name;
        let id = &older.mark.version_id;
        let size = older.mark.listed_size.unwrap_or(0);
        let listed = older.mark.listed_size.map(|size| Tags { size, ..Tags::default() });
        let request =
            self.task.download_request(Some(id.clone()), size, older.download_url.clone());
        let mut transfer = ContentTransfer::new(request, listed, name);
        transfer.bases = self.patch_bases(size);
        let blob = match self.transfer(transfer).await {
            Err(ItemError::Failed(error))
                if is_purged(self.step, self.task, id, &error).await? =>
            {
                return Ok(None);
            }
            blob => blob?,
        };
        self.warn_if_misreported(&format!("Version {id} of {name}"), &blob, size);
        Ok(Some(blob))
    }

    /// Returns what a version of `size` may be a patch against: the file's content, and the last
    /// version that has been stored whole. Returns none once patches have proved not to pay.
    fn patch_bases(&self, size: u64) -> Vec<BlobId> {
        // Both are held whole.
        let is_patchable =
            |size| (self.step.limits.patch_from..STREAMING_THRESHOLD).contains(&size);
        let FetchProgress { record, stats, .. } = &*self.progress;
        let is_whole = |stored: &&StoredVersion| stored.patch.is_none();
        let is_a_miss = |stored: &&StoredVersion| stored.size.is_some_and(is_patchable);
        let last_whole = stats.versions.iter().rev().take_while(is_whole);
        if !is_patchable(size) || last_whole.filter(is_a_miss).count() >= MAX_PATCH_MISSES {
            return Vec::new();
        }
        let older = stats.versions.iter().rfind(is_whole).map(StoredVersion::blobs);
        let bases = record.content.iter().map(Content::id).chain(older.into_iter().flatten());
        bases.filter(|base| is_patchable(base.size)).collect()
    }

    /// Goes on with the transfer that is under way, or else starts `fresh`, until its blob is
    /// stored. Only a halt leaves one under way. A 404 is only passed on once it has lasted.
    pub async fn transfer(&mut self, fresh: ContentTransfer) -> Result<StoredBlob, ItemError> {
        let mut transfer = self.progress.transfer.take().unwrap_or(fresh);
        let mut connection = TransferConnection::default();
        let error = loop {
            let advanced = transfer.advance(self.step, self.source, &mut connection).await;
            self.progress.transfer = Some(transfer.clone());
            let stored = match advanced {
                Ok(stored) => stored,
                Err(error) => break error,
            };
            self.progress.not_found = Default::default();
            if let Some(blob) = stored {
                self.progress.transfer = None;
                if blob.outcome == PutOutcome::New {
                    self.progress.stats.new_bytes += blob.size;
                }
                return Ok(blob);
            }
            self.checkpoint(transfer.bytes_done()).await?;
        };
        if error.is_not_found() {
            self.progress.not_found.wait_out(self.step.now())?;
        }
        if !matches!(error, ItemError::Halted(_)) {
            transfer.discard(&self.step.repository).await?;
            self.progress.transfer = None;
        }
        Err(error)
    }

    /// Saves the file's progress in its batch's checkpoint, and halts if the step is out of time.
    pub async fn checkpoint(&self, bytes_done: u64) -> StepResult<()> {
        self.checkpointer.checkpoint(&Some(self.progress.clone()), bytes_done).await
    }

    fn warn_if_misreported(&mut self, name: &str, blob: &StoredBlob, listed_size: u64) {
        if !blob.is_misreported {
            return;
        }
        let size = blob.size;
        self.progress.stats.warnings.push(if size == listed_size {
            format!("{name} was stored as served, which is not with the listed hash.")
        } else {
            format!(
                "{name} was stored as served ({size} bytes), which is not as listed \
                 ({listed_size} bytes)."
            )
        });
    }

    /// Puts a failure into the file's record. Fails if it shows that no file can be read.
    async fn note_failure(&mut self, error: &SourceError) -> StepResult<()> {
        let now = self.step.now();
        let Some(refusal) = error.refusal().filter(|it| it.status == 403 || it.is_malware()) else {
            self.progress.count_failure(error, now);
            return Ok(());
        };
        // Only the drive itself can tell one closed item from a missing permission.
        if refusal.is_access_denied() {
            match self.source.root_id(&self.task.drive_id).await {
                Err(it) if it.is_forbidden() => {
                    return Err(self.source.missing_permission().into());
                }
                Err(it) if !it.is_local() => return Err(it.into()),
                _ => {}
            }
        }
        mark_failed(&mut self.progress.record, error.to_string(), NextAttempt::Policy, now);
        Ok(())
    }
}
