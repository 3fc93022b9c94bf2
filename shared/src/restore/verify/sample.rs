//! Which files a sample takes, and how one sample follows another.
//!
//! Each file has one of a million *slots*, by the hash of its id. A sample takes a range of slots,
//! and the next one starts where it ended. So every file is read in turn, however the tree changes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::crypto::random;
use crate::error::Result;
use crate::format::{SampleRound, VerificationRecord};
use crate::model::Percent;
use crate::repository::Repository;

const SLOTS: u32 = 1_000_000;

/// A range of slots, which wraps around.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub share: Percent,
    start: u32,
    /// Whether it starts where the last one ended.
    is_in_turn: bool,
}

impl Sample {
    /// Returns a sample from a random slot.
    pub fn anywhere(share: Percent) -> Result<Self> {
        Ok(Self { share, start: u32::from_le_bytes(random()?) % SLOTS, is_in_turn: false })
    }

    /// Returns the sample whose turn it is. Whoever may not write that down gets a random one,
    /// since they would otherwise get the same each time.
    pub async fn next(repository: &Repository, share: Percent, now: Timestamp) -> Result<Self> {
        let random = Self::anywhere(share)?;
        let begin = |record: Option<VerificationRecord>| {
            let first = VerificationRecord { next_slot: random.start, ..Default::default() };
            VerificationRecord { sampled_at: Some(now), ..record.unwrap_or(first) }
        };
        match repository.update_verification(begin).await {
            Ok(record) => Ok(Self { share, start: record.next_slot % SLOTS, is_in_turn: true }),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(random),
        }
    }

    fn size(self) -> u32 {
        ((f64::from(self.share) * f64::from(SLOTS / 100)).ceil() as u32).clamp(1, SLOTS)
    }

    /// Returns how many slots after the start a file's is.
    pub fn distance(self, file_id: &str) -> u32 {
        let hash = Sha256::digest(file_id);
        (u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]]) % SLOTS + SLOTS - self.start)
            % SLOTS
    }

    /// Whether it takes the file at this [distance](Self::distance).
    pub fn takes(self, distance: u32) -> bool {
        distance < self.size()
    }

    /// Returns how many such samples in a row read every file, if they take turns.
    pub fn runs_to_read_all(self) -> Option<u32> {
        self.is_in_turn.then(|| self.share.runs_to_read_all())
    }

    /// Moves the record past this sample, unless another has done so meanwhile. If that ends a
    /// round, returns when the round began.
    pub fn advance(
        self,
        record: &mut VerificationRecord,
        began_at: Timestamp,
    ) -> Option<Timestamp> {
        if !self.is_in_turn || record.next_slot % SLOTS != self.start {
            return None;
        }
        record.next_slot = (self.start + self.size()) % SLOTS;
        let round = record.round.get_or_insert(SampleRound { began_at, slots_read: 0 });
        round.slots_read = round.slots_read.saturating_add(self.size());
        record.round.take_if(|round| round.slots_read >= SLOTS).map(|round| round.began_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_in_a_row_take_every_file_and_about_their_share_each() {
        let ids = Vec::from_iter((0..2000).map(|number| format!("01ABC{number}")));
        for (percent, runs) in [(100.0, 1), (50.0, 2), (33.0, 4), (10.0, 10), (7.0, 15)] {
            let share = Percent::try_from(percent).unwrap();
            let mut record = VerificationRecord { next_slot: 987_654, ..Default::default() };
            let mut unread = ids.clone();
            for run in 1..=runs {
                let sample = Sample { share, start: record.next_slot, is_in_turn: true };
                let taken = ids.iter().filter(|id| sample.takes(sample.distance(id))).count();
                assert!((taken as f64 / 20.0 - percent).abs() < 3.0, "{taken} for {percent}%");
                unread.retain(|id| !sample.takes(sample.distance(id)));
                let round = sample.advance(&mut record, Timestamp::UNIX_EPOCH);
                assert_eq!((round.is_some(), sample.runs_to_read_all()), (run == runs, Some(runs)));
            }
            assert_eq!(unread, [""; 0]);
        }
    }
}
