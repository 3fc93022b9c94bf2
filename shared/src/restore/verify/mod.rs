//! Verifying a snapshot: its pages can be read, and so can the content, the index and the older
//! versions of its files.

mod inspect;
mod sample;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::inspect::{Inspection, Inspector, warn_if_unmarked};
use self::sample::Sample;
use super::item_failure::ItemFailure;
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::page::PageBuilder;
use super::stats::{Count, RestoreStats};
use super::upload_task::BlobRef;
use crate::error::{Error, Result};
use crate::format::{ChangeLog, Manifest, VerificationRecord};
use crate::jobs::{Admission, BatchId, Step, StepResult, run_batch};
use crate::model::{Action, JobReport, Verification, VerifyResult};
use crate::repository::{DriveSelection, PageWalk, Repository, SnapshotWalker, WalkEntry};

const PAGES_PER_ROUND: usize = 64;

/// A verification, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct Verify {
    snapshot_id: String,
    selections: Vec<DriveSelection>,
    changes: ChangeLog,
    sample: Option<Sample>,
    /// Only a verification of the newest snapshot is recorded.
    is_newest: bool,
}

/// How far the planning of a verification has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VerifyPosition {
    walker: SnapshotWalker<()>,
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

    /// Returns the owner's record with this verification in it.
    fn noted(
        &self,
        mut record: VerificationRecord,
        step: &Step<'_>,
        result: &VerifyResult,
    ) -> VerificationRecord {
        if record.job_id == step.job.id() {
            return record;
        }
        let began_at = step.job.status.created_at;
        let round = self.sample.map_or(Some(began_at), |it| it.advance(&mut record, began_at));
        record.job_id = step.job.id().to_owned();
        record.last = Some(Verification {
            verified_at: step.now(),
            snapshot_id: self.snapshot_id.clone(),
            intact: result.is_intact(),
            files_checked: result.total_checked,
            sample: self.sample.map(|sample| sample.share),
            all_read_since: round.max(record.last.and_then(|last| last.all_read_since)),
        });
        record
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
        let is_newest = options.snapshot_id == "latest"
            || repository.snapshot_ids().await?.iter().max() == Some(&manifest.snapshot_id);
        let now = admission.services.now();
        let sample = match options.sample {
            Some(share) => {
                Some(Sample::choose(repository, &manifest, share, is_newest, now).await?)
            }
            None => None,
        };
        let selections = manifest.selections();
        let caveats = manifest.caveats(&options.snapshot_id);
        Ok((
            Self {
                snapshot_id: manifest.snapshot_id,
                selections,
                changes: manifest.changes,
                sample,
                is_newest,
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
        let VerifyPosition { walker, pages } = position;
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
        if self.sample.is_none_or(|sample| sample.takes(&record.id)) {
            let (snapshot_id, drive_id) =
                (self.snapshot_id.clone(), selection.tree.drive.id.clone());
            builder.work.push(Inspection { snapshot_id, drive_id, path, record });
        } else {
            builder.stats.count(Count::PassedOver, 1);
        }
        Ok(true)
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        run_batch(step, batch, &Inspector { step }).await
    }

    async fn conclude(&self, step: &Step<'_>, report: &mut JobReport) -> Result<()> {
        let JobReport::Verify(result) = report else { return Ok(()) };
        if !self.is_newest {
            return Ok(());
        }
        let note = |record: Option<_>| self.noted(record.unwrap_or_default(), step, result);
        match step.repository.update_verification(note).await {
            Err(error) if error.is_transient() => return Err(error),
            // Verifying has to work with nothing but read access.
            Err(error) => {
                tracing::info!(%error, "a verification could not be noted for the report")
            }
            Ok(_) => {}
        }
        Ok(())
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
            runs_to_read_all: self.sample.and_then(Sample::runs_to_read_all),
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
