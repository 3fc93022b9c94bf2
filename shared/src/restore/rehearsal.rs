//! Finding out what the upload of one file would come to, and what it would cost.

use async_trait::async_trait;

use super::delivery::Delivery;
use super::setback::{Setback, setback_of};
use super::tally::{Count, Tally};
use super::upload::{MAX_NAMES, MAX_SIMPLE_UPLOAD};
use crate::graph::UPLOAD_CHUNK;
use crate::jobs::{Saver, Step, StepResult, Worker};
use crate::model::Conflict;

pub struct Rehearser<'a> {
    pub step: &'a Step<'a>,
}

#[async_trait]
impl Worker for Rehearser<'_> {
    type File = Delivery;
    /// How many names have been found taken.
    type Progress = u32;
    type Outcome = Tally;

    async fn work(&self, file: &Delivery, taken: &mut u32, _: &Saver<'_, Self>) -> StepResult<Tally> {
        let known = file.is_taken.or(file.folder.is_new.then_some(false));
        let (mut probes, folder) = (0, &file.folder);
        let is_taken = loop {
            let is_taken = match known.filter(|_| *taken == 0) {
                Some(is_taken) => is_taken,
                None => match self.step.graph.child(&folder.drive_id, &folder.id, &file.numbered_name(*taken)).await {
                    Ok(holder) => {
                        probes += 1;
                        holder.is_some()
                    }
                    Err(error) => return Ok(file.missed(setback_of(error)?)),
                },
            };
            if !is_taken || file.conflict != Conflict::Rename || *taken >= MAX_NAMES {
                break is_taken;
            }
            *taken += 1;
        };
        let (mut tally, writes) = if is_taken && file.conflict != Conflict::Replace {
            (file.missed(Setback::error("its name is taken")), 1)
        } else {
            (file.arrived(self.step, *taken, is_taken), writes_for(file.parcel.size))
        };
        tally.count(Count::ForeseenWrites, u64::from(*taken) + writes);
        tally.count(Count::Probes, probes);
        Ok(tally)
    }

    async fn give_up(&self, file: &Delivery, _: u32, reason: &str) -> StepResult<Tally> {
        Ok(file.missed(Setback::error(reason)))
    }
}

/// The content and then its times, or a session and then its chunks.
fn writes_for(size: u64) -> u64 {
    1 + if size <= MAX_SIMPLE_UPLOAD { 1 } else { size.div_ceil(UPLOAD_CHUNK as u64) }
}
