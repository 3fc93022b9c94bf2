//! Verifying one file: its blob is authentic and has the recorded hash, and its index knows of it.

use async_trait::async_trait;

use super::state::{Delivery, Setback, Tally, is_damage};
use crate::error::Error;
use crate::jobs::{Halt, Saver, Step, StepResult, Worker};
use crate::repository::{BlobReader, ReadPosition};

const PIECE: usize = 8 << 20;
const BYTES_PER_CHECKPOINT: u64 = 256 << 20;

pub struct Checker<'a> {
    pub step: &'a Step<'a>,
}

#[async_trait]
impl Worker for Checker<'_> {
    type File = Delivery;
    type Progress = ReadPosition;
    type Outcome = Tally;

    async fn work(&self, file: &Delivery, position: &mut ReadPosition, saver: &Saver<'_, Self>) -> StepResult<Tally> {
        match self.check(file, position, saver).await {
            Err(Halt::Failed(damage)) if is_damage(&damage) => Ok(file.outcome(Err(Setback::error(damage)))),
            outcome => outcome.map(|()| file.outcome(Ok(()))),
        }
    }

    async fn give_up(&self, file: &Delivery, _: ReadPosition, reason: &str) -> StepResult<Tally> {
        Ok(file.outcome(Err(Setback::error(reason))))
    }
}

impl Checker<'_> {
    async fn check(&self, file: &Delivery, position: &mut ReadPosition, saver: &Saver<'_, Self>) -> StepResult<()> {
        let (repository, content) = (&self.step.repository, &file.content);
        let memory = self.step.reserve_memory(BlobReader::memory_for(content.size, PIECE)).await?;
        let mut blob = BlobReader::open(repository, content.checksum, content.size, position.clone()).await?;
        while blob.next(PIECE).await?.is_some() && blob.has_more_to_fetch() {
            *position = blob.position().clone();
            if position.offset.is_multiple_of(BYTES_PER_CHECKPOINT) {
                saver.checkpoint(position, position.offset).await?;
            }
            self.step.yield_if_late()?;
        }
        drop((blob, memory));

        let has_row = || async {
            let index = repository.index(&file.file_id).await?;
            let row = index.row(&file.drive_id, &content.snapshot_id);
            Ok::<_, Error>(row.is_some_and(|row| row.checksum == Some(content.checksum)))
        };
        // A manifest is written ahead of its rows, and its run may finish while we ask.
        if has_row().await? || repository.is_being_indexed(&content.snapshot_id).await? || has_row().await? {
            return Ok(());
        }
        Err(Error::corrupt(format!("its version index has no row for {}", content.snapshot_id)).into())
    }
}
