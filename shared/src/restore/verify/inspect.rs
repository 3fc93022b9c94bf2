//! Verifying one file: its content, its index and its older versions.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::{Content, FileIndex, Patch, Record, Tags, VersionMark};
use crate::jobs::{Checkpointer, Step, StepResult, WorkItem, Worker};
use crate::repository::{BlobReader, Damage, IndexDamage, ReadPosition};
use crate::restore::item_failure::ItemFailure;
use crate::restore::stats::{Count, RestoreStats};

/// The task of verifying one file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inspection {
    pub snapshot_id: String,
    pub drive_id: String,
    pub path: String,
    pub record: Record,
}

impl WorkItem for Inspection {
    fn bytes(&self) -> u64 {
        self.record.stored_size().unwrap_or_default()
    }
}

/// How far one file has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VerifyProgress {
    /// The blobs that are still to be read, the next one last. `None` until the index has been
    /// read.
    pending: Option<Vec<Content>>,
    position: ReadPosition,
    sound_versions: u64,
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// Verifies the files of a batch.
pub struct Inspector<'a> {
    pub step: &'a Step<'a>,
}

#[async_trait]
impl Worker for Inspector<'_> {
    type File = Inspection;
    type Progress = VerifyProgress;
    type Outcome = RestoreStats;

    async fn work(
        &self,
        file: &Inspection,
        progress: &mut VerifyProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> StepResult<RestoreStats> {
        let content = file
            .record
            .content
            .as_ref()
            .ok_or_else(|| Error::internal("there is nothing to verify"))?;
        if progress.pending.is_none() {
            let index = self.check_index(file, content, progress).await?;
            let mut pending = older_versions(file, content, &index);
            // The version may only have been found after the snapshot was taken.
            let row = index.row(&file.drive_id, &content.snapshot_id);
            let version = content.version.clone().or(row.and_then(|row| row.version.clone()));
            pending.push(Content { version, ..content.clone() });
            progress.pending = Some(pending);
        }
        while let Some(blob) = progress.pending.as_ref().and_then(|pending| pending.last()).cloned()
        {
            let damage = self.read(&blob, progress, checkpointer).await?;
            self.record(file, blob, damage, progress).await?;
            progress.position = ReadPosition::default();
            let pending = progress.pending.get_or_insert_default();
            pending.pop();
            if !pending.is_empty() {
                self.step.yield_if_late()?;
            }
        }

        let mut stats = RestoreStats::default();
        stats.count(Count::OlderVersions, progress.sound_versions);
        stats.warnings.clone_from(&progress.warnings);
        for reason in &progress.errors {
            stats.note(&file.record.id, &file.path, ItemFailure::error(reason));
        }
        if progress.errors.is_empty() {
            stats.count(Count::Files, 1);
            stats.count(Count::Bytes, content.size);
        } else {
            stats.count(Count::Missed, 1);
        }
        Ok(stats)
    }

    async fn give_up(
        &self,
        file: &Inspection,
        _: VerifyProgress,
        reason: &str,
    ) -> StepResult<RestoreStats> {
        let mut stats = RestoreStats::default();
        stats.miss(&file.record.id, &file.path, ItemFailure::error(reason));
        Ok(stats)
    }
}

impl Inspector<'_> {
    /// Returns what is wrong with a blob, if anything is.
    async fn read(
        &self,
        blob: &Content,
        progress: &mut VerifyProgress,
        checkpointer: &Checkpointer<'_, Self>,
    ) -> StepResult<Option<Error>> {
        let _memory = self.step.reserve_memory(BlobReader::memory_to_check(blob)).await?;
        let is_late = || self.step.yield_if_late().is_err();
        loop {
            match self.step.repository.check_blob(blob, &mut progress.position, is_late).await {
                Ok(true) => return Ok(None),
                Ok(false) => checkpointer.checkpoint(progress, progress.position.offset).await?,
                Err(damage) if damage.is_unreadable_content() => return Ok(Some(damage)),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Notes what came of reading a blob, in the result and in its mark.
    async fn record(
        &self,
        file: &Inspection,
        blob: Content,
        damage: Option<Error>,
        progress: &mut VerifyProgress,
    ) -> Result<()> {
        let repository = &self.step.repository;
        let checksum = blob.blob_name();
        let is_older = file.record.content.as_ref().is_some_and(|it| it.checksum != blob.checksum);
        let Some(damage) = damage else {
            if repository.is_marked_damaged(&checksum).await? {
                // It has been put back. Where verifying may not clear the mark, the next backup
                // does.
                warn_if_unmarked(repository.clear_damage(&checksum).await, &file.path)?;
            }
            progress.sound_versions += u64::from(is_older);
            return Ok(());
        };
        let reason = if is_older {
            format!("its older version {}: {damage}", blob.label())
        } else {
            damage.to_string()
        };
        if damage.is_archived() {
            progress.errors.push(reason);
            return Ok(());
        }
        let record = Record { content: Some(blob), ..file.record.clone() };
        let mark = Damage { drive_id: file.drive_id.clone(), record, is_beyond_repair: false };
        progress
            .warnings
            .extend(warn_if_unmarked(repository.mark_damaged(&checksum, &mark).await, &file.path)?);
        progress.errors.push(reason);
        Ok(())
    }

    /// Returns the file's index, or an empty one if that is unreadable.
    async fn check_index(
        &self,
        file: &Inspection,
        content: &Content,
        progress: &mut VerifyProgress,
    ) -> Result<FileIndex> {
        let (index, damage) = match self.read_index(file, content).await {
            Ok((index, true)) => return Ok(index),
            Ok((index, false)) => (
                index,
                Error::corrupt(format!("its version index has no row for {}", content.snapshot_id)),
            ),
            Err(damage) if damage.is_unreadable() => (FileIndex::default(), damage),
            Err(error) => return Err(error),
        };
        if damage.is_corrupt() {
            let mark = IndexDamage {
                snapshot_id: file.snapshot_id.clone(),
                drive_id: file.drive_id.clone(),
                path: file.path.clone(),
                record: file.record.clone(),
            };
            let marked = self.step.repository.mark_index_damaged(&mark).await;
            progress.warnings.extend(warn_if_unmarked(marked, &file.path)?);
        }
        progress.errors.push(damage.to_string());
        Ok(index)
    }

    /// Also returns whether the index has the row that it should have by now.
    async fn read_index(&self, file: &Inspection, content: &Content) -> Result<(FileIndex, bool)> {
        let repository = &self.step.repository;
        let has_row = |index: &FileIndex| {
            let row = index.row(&file.drive_id, &content.snapshot_id);
            row.is_some_and(|row| {
                row.pruned
                    || row.checksum == Some(content.checksum)
                    || row.replaces.contains(&content.checksum)
            })
        };
        let index = repository.index(&file.record.id).await?;
        // A manifest is written ahead of its rows, and its run may finish while we ask.
        if has_row(&index)
            || !repository.has_indexes()
            || repository.is_being_indexed(&content.snapshot_id).await?
        {
            return Ok((index, true));
        }
        let index = repository.index(&file.record.id).await?;
        let is_there = has_row(&index);
        Ok((index, is_there))
    }
}

/// Returns each other blob in the file's history, once, but for the content that later snapshots
/// have stored.
fn older_versions(file: &Inspection, content: &Content, index: &FileIndex) -> Vec<Content> {
    let mut blobs = BTreeMap::new();
    let mut add = |checksum,
                   size,
                   hash: &Option<String>,
                   version: Option<&VersionMark>,
                   snapshot_id: &str,
                   patch: Option<Patch>| {
        let (Some(checksum), Some(size)) = (checksum, size) else { return };
        let listed_size = version.and_then(|version| version.listed_size).unwrap_or(size);
        let blob = Content {
            checksum,
            size,
            quick_xor_hash: hash.clone().unwrap_or_default(),
            form: None,
            tags: Tags { size: listed_size, ..Tags::default() },
            version: version.cloned(),
            snapshot_id: snapshot_id.to_owned(),
            patch,
            mail: None,
        };
        blobs.insert(blob.blob_name().to_string(), blob);
    };
    for row in index
        .rows
        .iter()
        .filter(|row| row.drive_id == file.drive_id && row.snapshot_id <= file.snapshot_id)
    {
        add(
            row.checksum,
            row.size,
            &row.quick_xor_hash,
            row.version.as_ref(),
            &row.snapshot_id,
            None,
        );
    }
    for stored in index.versions.iter().filter(|stored| stored.drive_id == file.drive_id) {
        add(
            stored.checksum,
            stored.size,
            &stored.quick_xor_hash,
            Some(&stored.version),
            &content.snapshot_id,
            stored.patch,
        );
    }
    blobs.remove(&content.checksum.to_string());
    blobs.into_values().collect()
}

/// Verifying has to work with nothing but read access, too. Returns a warning if a mark was
/// refused.
pub fn warn_if_unmarked(marked: Result<()>, what: &str) -> Result<Option<String>> {
    match marked {
        Ok(()) => Ok(None),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => {
            Ok(Some(format!("No backup will repair {what}, since it could not be marked. {error}")))
        }
    }
}
