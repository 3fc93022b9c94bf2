//! Finding out what the upload of one file would come to, and what it would cost.

use async_trait::async_trait;

use super::delivery::Delivery;
use super::holder::{NameHolder, NameSearch};
use super::setback::Setback;
use super::tally::{Count, Tally};
use super::upload::MAX_SIMPLE_UPLOAD;
use crate::graph::UPLOAD_CHUNK;
use crate::jobs::{Saver, Step, StepResult, Worker};

pub struct Rehearser<'a> {
    pub step: &'a Step<'a>,
}

#[async_trait]
impl Worker for Rehearser<'_> {
    type File = Delivery;
    type Progress = NameSearch;
    type Outcome = Tally;

    async fn work(&self, file: &Delivery, search: &mut NameSearch, _: &Saver<'_, Self>) -> StepResult<Tally> {
        let mut overwrites = file.is_taken == Some(true);
        if file.may_be_there() {
            match search.find(self.step, file, false).await? {
                Ok(NameHolder::SameContent) => return Ok(file.unchanged(search.number)),
                Ok(holder) => overwrites = matches!(holder, NameHolder::OtherFile),
                Err(setback) => return Ok(file.missed(setback)),
            }
        }
        let mut tally = file.arrived(self.step, search.number, overwrites);
        tally.count(Count::ForeseenWrites, writes_for(file.parcel.size));
        Ok(tally)
    }

    async fn give_up(&self, file: &Delivery, _: NameSearch, reason: &str) -> StepResult<Tally> {
        Ok(file.missed(Setback::error(reason)))
    }
}

/// The content and then its times, or a session and then its chunks.
fn writes_for(size: u64) -> u64 {
    1 + if size <= MAX_SIMPLE_UPLOAD { 1 } else { size.div_ceil(UPLOAD_CHUNK as u64) }
}
