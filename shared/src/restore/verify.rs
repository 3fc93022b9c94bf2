//! Verifying a snapshot: each file's blob is authentic and has the recorded hash, and its index knows of it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Route;
use super::delivery::Parcel;
use super::journey::{Ending, Leg, wrong_action};
use super::setback::Setback;
use super::tally::{Count, Tally};
use crate::crypto::random;
use crate::error::{Error, Result};
use crate::jobs::{Admission, BatchId, Halt, Saver, Step, StepResult, Weighed, Worker, run_batch};
use crate::model::{Action, JobReport, Percent, VerifyResult};
use crate::repository::{BlobReader, Content, Damage, Descent, Extent, ReadPosition, Record, Repository, Stop, Tour};

const PIECE: usize = 8 << 20;
const BYTES_PER_CHECKPOINT: u64 = 256 << 20;
const RECORDS_PER_ROUND: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Verify {
    snapshot_id: String,
    extents: Vec<Extent>,
    sample: Option<Sample>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    tour: Tour<()>,
    /// Stored files met so far.
    files: u64,
    pages: Pages,
}

/// Goes through every page of each tree. The tour leaves out those that only serve to find a record by its id, without
/// which a snapshot cannot be built on, pruned or copied.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Pages {
    drives_begun: usize,
    descent: Descent,
}

impl Pages {
    /// `false` at the end.
    async fn read_more(&mut self, repository: &Repository, extents: &[Extent]) -> Result<bool> {
        let nothing = repository.tree(None);
        if self.descent.is_over() {
            let Some(extent) = extents.get(self.drives_begun) else { return Ok(false) };
            self.descent = Descent::of(extent.tree.root_page);
            self.drives_begun += 1;
        }
        self.descent.advance(repository, nothing, RECORDS_PER_ROUND).await?;
        Ok(!self.descent.is_over() || self.drives_begun < extents.len())
    }
}

/// Takes `size` of `total` files at even steps from a random start, so that each is as likely to be taken as any other.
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
        (u128::from(file) * u128::from(self.size) + u128::from(self.start)) % u128::from(self.total) < self.size.into()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Inspection {
    drive_id: String,
    path: String,
    record: Record,
}

impl Weighed for Inspection {
    fn bytes(&self) -> u64 {
        self.record.stored_size().unwrap_or_default()
    }
}

#[async_trait]
impl Route for Verify {
    type Position = Position;
    type File = Inspection;

    async fn choose(admission: &Admission<'_>, repository: &Repository) -> StepResult<(Self, Vec<String>)> {
        let Action::Verify(options) = &admission.job.action else { return Err(wrong_action()) };
        let manifest = repository.manifest(&options.snapshot_id).await?;
        let sample = options.sample.map(|share| Sample::new(share, manifest.summary().total_files)).transpose()?;
        let (extents, caveats) = (manifest.extents(), manifest.caveats(&options.snapshot_id));
        Ok((Self { snapshot_id: manifest.snapshot_id, extents, sample }, caveats))
    }

    fn snapshots(&self) -> &[String] {
        std::slice::from_ref(&self.snapshot_id)
    }

    async fn advance(&self, leg: &mut Leg<'_, Inspection>, position: &mut Position) -> StepResult<bool> {
        let Position { tour, files, pages } = position;
        let (extent, mut visit) = match tour.next(&leg.step.repository, &self.extents).await? {
            Stop::Item(extent, visit, ()) => (extent, visit),
            Stop::Drive(extent) => {
                tour.begin(extent, ());
                return Ok(true);
            }
            Stop::End => return Ok(pages.read_more(&leg.step.repository, &self.extents).await?),
        };
        let Some(record) = visit.file.take() else {
            tour.enter(*visit, ());
            return Ok(true);
        };
        tour.pass(&visit);
        let path = extent.path(&visit.path);
        if let Err(never_stored) = Parcel::of(&record, &path, &mut leg.tally) {
            leg.tally.warnings.push(format!("{path} {}.", never_stored.reason.trim_start_matches("it ")));
            return Ok(true);
        }
        if self.sample.as_ref().is_none_or(|sample| sample.takes(*files)) {
            leg.work.push(Inspection { drive_id: extent.tree.drive.id.clone(), path, record });
        } else {
            leg.tally.count(Count::PassedOver, 1);
        }
        *files += 1;
        Ok(true)
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        run_batch(step, batch, &Inspector { step }).await
    }

    fn report(&self, tally: Tally, ending: Ending) -> JobReport {
        JobReport::Verify(VerifyResult {
            owner: ending.owner,
            snapshot_id: self.snapshot_id.clone(),
            total_checked: tally.get(Count::Files) + tally.get(Count::Missed),
            passed: tally.get(Count::Files),
            bytes_checked: tally.get(Count::Bytes),
            files_not_sampled: tally.get(Count::PassedOver),
            files_stale: tally.get(Count::Stale),
            files_never_stored: tally.get(Count::NeverStored),
            drives_never_read: self.extents.iter().filter_map(Extent::never_read).count() as u64,
            failed_file_ids: tally.errors.iter().map(|problem| problem.file_id.clone()).collect(),
            errors: tally.errors,
            warnings: tally.warnings,
            graph_cost: ending.graph_cost,
            usage: Default::default(),
        })
    }
}

struct Inspector<'a> {
    step: &'a Step<'a>,
}

#[async_trait]
impl Worker for Inspector<'_> {
    type File = Inspection;
    type Progress = ReadPosition;
    type Outcome = Tally;

    async fn work(&self, file: &Inspection, position: &mut ReadPosition, saver: &Saver<'_, Self>) -> StepResult<Tally> {
        let content = file.record.content.as_ref().ok_or_else(|| Error::internal("there is nothing to verify"))?;
        let mut tally = Tally::default();
        let checked = match self.read(content, position, saver).await {
            Ok(()) => self.check_index(file, content).await,
            Err(Halt::Failed(damage)) if damage.is_damage() => {
                self.mark(file, content, &mut tally).await?;
                Err(damage)
            }
            Err(halt) => return Err(halt),
        };
        match checked {
            Ok(()) => {
                tally.count(Count::Files, 1);
                tally.count(Count::Bytes, content.size);
            }
            Err(damage) if damage.is_damage() => tally.miss(&file.record.id, &file.path, Setback::error(damage)),
            Err(error) => return Err(error.into()),
        }
        Ok(tally)
    }

    async fn give_up(&self, file: &Inspection, _: ReadPosition, reason: &str) -> StepResult<Tally> {
        let mut tally = Tally::default();
        tally.miss(&file.record.id, &file.path, Setback::error(reason));
        Ok(tally)
    }
}

impl Inspector<'_> {
    async fn read(&self, content: &Content, position: &mut ReadPosition, saver: &Saver<'_, Self>) -> StepResult<()> {
        let _memory = self.step.reserve_memory(BlobReader::memory_for(content.size, PIECE)).await?;
        let mut blob =
            BlobReader::open(&self.step.repository, content.checksum, content.size, position.clone()).await?;
        while blob.next(PIECE).await?.is_some() && blob.has_more_to_fetch() {
            *position = blob.position().clone();
            if position.offset.is_multiple_of(BYTES_PER_CHECKPOINT) {
                saver.checkpoint(position, position.offset).await?;
            }
            self.step.yield_if_late()?;
        }
        Ok(())
    }

    async fn check_index(&self, file: &Inspection, content: &Content) -> Result<()> {
        let repository = &self.step.repository;
        let has_row = || async {
            let index = repository.index(&file.record.id).await?;
            let row = index.row(&file.drive_id, &content.snapshot_id);
            Ok::<_, Error>(row.is_some_and(|row| row.checksum == Some(content.checksum)))
        };
        // A manifest is written ahead of its rows, and its run may finish while we ask.
        if has_row().await? || repository.is_being_indexed(&content.snapshot_id).await? || has_row().await? {
            return Ok(());
        }
        Err(Error::corrupt(format!("its version index has no row for {}", content.snapshot_id)))
    }

    /// Tells the next backup to write the blob anew. Verifying has to work with nothing but read access, too.
    async fn mark(&self, file: &Inspection, content: &Content, tally: &mut Tally) -> Result<()> {
        let damage = Damage { drive_id: file.drive_id.clone(), record: file.record.clone(), is_beyond_repair: false };
        match self.step.repository.mark_damaged(&content.checksum, &damage).await {
            Err(error) if !error.is_transient() => {
                let path = &file.path;
                tally.warnings.push(format!("No backup will mend {path}, since it could not be marked. {error}"));
                Ok(())
            }
            marked => marked,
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
