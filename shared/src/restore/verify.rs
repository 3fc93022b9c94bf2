//! Verifying a snapshot: its pages can be read, and so can the content, the index and the older
//! versions of its files.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::item_failure::ItemFailure;
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::page::PageBuilder;
use super::stats::{Count, RestoreStats};
use super::upload_task::BlobRef;
use crate::crypto::random;
use crate::error::{Error, Result};
use crate::format::{ChangeLog, Content, FileIndex, Manifest, Patch, Record, Tags, VersionMark};
use crate::jobs::{
    Admission, BatchId, Checkpointer, Step, StepResult, WorkItem, Worker, run_batch,
};
use crate::model::{Action, JobReport, Percent, VerifyResult};
use crate::repository::{
    BlobReader, Damage, DriveSelection, IndexDamage, PageWalk, ReadPosition, Repository,
    SnapshotWalker, WalkEntry,
};

const PAGES_PER_ROUND: usize = 64;

/// A verification, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct Verify {
    snapshot_id: String,
    selections: Vec<DriveSelection>,
    changes: ChangeLog,
    sample: Option<Sample>,
}

/// How far the planning of a verification has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VerifyPosition {
    walker: SnapshotWalker<()>,
    /// Stored files met so far.
    files: u64,
    pages: PageCheck,
}

/// Goes through every page of each tree, and then of the changes. The walk of the snapshot leaves
/// out those that only serve to find a record by its id, without which a snapshot cannot be built
/// on, pruned or copied.
#[derive(Clone, Default, Serialize, Deserialize)]
struct PageCheck {
    drives_begun: usize,
    walk: PageWalk,
    next_change_page: usize,
}

impl Verify {
    /// Reads the next few pages. Returns why any of them is unreadable, or `None` at the end.
    async fn read_pages(
        &self,
        repository: &Repository,
        pages: &mut PageCheck,
    ) -> Result<Option<Vec<Error>>> {
        if !pages.walk.is_over() {
            return pages.walk.find_unreadable(repository, PAGES_PER_ROUND).await.map(Some);
        }
        if let Some(selection) = self.selections.get(pages.drives_begun) {
            pages.walk = PageWalk::of(selection.tree.root_page);
            pages.drives_begun += 1;
            return Ok(Some(Vec::new()));
        }
        let changes = self.changes.page(repository, pages.next_change_page).await;
        pages.next_change_page += 1;
        match changes {
            Err(damage) if damage.is_unreadable() => Ok(Some(vec![damage])),
            changes => Ok(changes?.map(|_| Vec::new())),
        }
    }

    /// Returns `false` at the end.
    async fn check_pages(
        &self,
        builder: &mut PageBuilder<'_, Inspection>,
        pages: &mut PageCheck,
    ) -> Result<bool> {
        let repository = &builder.step.repository;
        let Some(unreadable) = self.read_pages(repository, pages).await? else { return Ok(false) };
        if unreadable.iter().any(Error::is_corrupt) {
            let marked = repository.mark_snapshot_damaged(&self.snapshot_id).await;
            builder.stats.warnings.extend(warn_if_unmarked(marked, &self.snapshot_id)?);
        }
        for damage in unreadable {
            builder.stats.note("", "/", ItemFailure::error(damage));
        }
        Ok(true)
    }
}

/// A corrupt manifest is an error, and is marked like any other damage.
async fn read_manifest(repository: &Repository, reference: &str) -> Result<Manifest> {
    let manifest = repository.manifest(reference).await;
    if manifest.as_ref().is_err_and(Error::is_corrupt) {
        let snapshot_id = repository.stored_snapshot_id(reference).await?;
        if let Some(warning) =
            warn_if_unmarked(repository.mark_snapshot_damaged(&snapshot_id).await, &snapshot_id)?
        {
            tracing::warn!("{warning}");
        }
    }
    manifest
}

/// Takes `size` of `total` files at even steps from a random start, so that each is as likely to be
/// taken as any other.
#[derive(Serialize, Deserialize)]
struct Sample {
    size: u64,
    total: u64,
    start: u64,
}

impl Sample {
    fn new(share: Percent, total: u64) -> Result<Self> {
        let (size, total) = ((total as f64 * f64::from(share) / 100.0).ceil() as u64, total.max(1));
        Ok(Self { size: size.max(1), total, start: u64::from_le_bytes(random()?) % total })
    }

    fn takes(&self, file: u64) -> bool {
        (u128::from(file) * u128::from(self.size) + u128::from(self.start)) % u128::from(self.total)
            < self.size.into()
    }
}

#[async_trait]
impl SnapshotVisitor for Verify {
    type Position = VerifyPosition;
    type File = Inspection;

    async fn choose(
        admission: &Admission<'_>,
        repository: &Repository,
    ) -> StepResult<(Self, Vec<String>)> {
        let Action::Verify(options) = &admission.job.action else { return Err(wrong_action()) };
        let manifest = read_manifest(repository, &options.snapshot_id).await?;
        let sample = options
            .sample
            .map(|share| Sample::new(share, manifest.summary().total_files))
            .transpose()?;
        let selections = manifest.selections();
        let caveats = manifest.caveats(&options.snapshot_id);
        Ok((
            Self {
                snapshot_id: manifest.snapshot_id,
                selections,
                changes: manifest.changes,
                sample,
            },
            caveats,
        ))
    }

    fn snapshots(&self) -> &[String] {
        std::slice::from_ref(&self.snapshot_id)
    }

    async fn advance(
        &self,
        builder: &mut PageBuilder<'_, Inspection>,
        position: &mut VerifyPosition,
    ) -> StepResult<bool> {
        let VerifyPosition { walker, files, pages } = position;
        let entry = walker.next_readable(&builder.step.repository, &self.selections, |folder| {
            builder.stats.note_error(folder)
        });
        let (selection, mut visit) = match entry.await? {
            WalkEntry::Item(selection, visit, ()) => (selection, visit),
            WalkEntry::Drive(selection) => {
                walker.begin(selection, ());
                return Ok(true);
            }
            WalkEntry::End => return Ok(self.check_pages(builder, pages).await?),
        };
        let Some(record) = visit.file.take() else {
            walker.enter(*visit, ());
            return Ok(true);
        };
        walker.pass(&visit);
        let path = selection.path(&visit.path);
        if let Err(never_stored) = BlobRef::of(&record, &path, &mut builder.stats) {
            builder
                .stats
                .warnings
                .push(format!("{path} {}.", never_stored.reason.trim_start_matches("it ")));
            return Ok(true);
        }
        if self.sample.as_ref().is_none_or(|sample| sample.takes(*files)) {
            let snapshot_id = self.snapshot_id.clone();
            builder.work.push(Inspection {
                snapshot_id,
                drive_id: selection.tree.drive.id.clone(),
                path,
                record,
            });
        } else {
            builder.stats.count(Count::PassedOver, 1);
        }
        *files += 1;
        Ok(true)
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        run_batch(step, batch, &Inspector { step }).await
    }

    fn report(&self, stats: RestoreStats, ending: JobEnding) -> JobReport {
        let mut failed_file_ids: Vec<String> =
            stats.errors.iter().map(|problem| problem.file_id.clone()).collect();
        failed_file_ids.retain(|id| !id.is_empty());
        failed_file_ids.dedup();
        JobReport::Verify(VerifyResult {
            owner: ending.owner,
            snapshot_id: self.snapshot_id.clone(),
            total_checked: stats.get(Count::Files) + stats.get(Count::Missed),
            passed: stats.get(Count::Files),
            bytes_checked: stats.get(Count::Bytes),
            versions_checked: stats.get(Count::OlderVersions),
            files_not_sampled: stats.get(Count::PassedOver),
            files_stale: stats.get(Count::Stale),
            files_never_stored: stats.get(Count::NeverStored),
            drives_never_read: self.selections.iter().filter_map(DriveSelection::never_read).count()
                as u64,
            failed_file_ids,
            errors: stats.errors,
            warnings: stats.warnings,
            graph_cost: ending.graph_cost,
            usage: Default::default(),
        })
    }
}

/// The task of verifying one file.
#[derive(Serialize, Deserialize)]
pub struct Inspection {
    snapshot_id: String,
    drive_id: String,
    path: String,
    record: Record,
}

impl WorkItem for Inspection {
    fn bytes(&self) -> u64 {
        self.record.stored_size().unwrap_or_default()
    }
}

/// How far one file has got.
#[derive(Clone, Default, Serialize, Deserialize)]
struct VerifyProgress {
    /// The blobs that are still to be read, the next one last. `None` until the index has been
    /// read.
    pending: Option<Vec<Content>>,
    position: ReadPosition,
    sound_versions: u64,
    errors: Vec<String>,
    warnings: Vec<String>,
}

struct Inspector<'a> {
    step: &'a Step<'a>,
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
fn warn_if_unmarked(marked: Result<()>, what: &str) -> Result<Option<String>> {
    match marked {
        Ok(()) => Ok(None),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => {
            Ok(Some(format!("No backup will repair {what}, since it could not be marked. {error}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_its_size_from_any_start_and_favours_no_file() {
        for (size, total) in [(1, 1), (1, 40), (3, 10), (4, 10), (7, 100), (9, 9)] {
            let samples = || (0..total).map(|start| Sample { size, total, start });
            for sample in samples() {
                assert_eq!((0..total).filter(|&file| sample.takes(file)).count() as u64, size);
            }
            for file in 0..total {
                assert_eq!(samples().filter(|sample| sample.takes(file)).count() as u64, size);
            }
        }
    }
}
