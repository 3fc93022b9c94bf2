//! Which files a sample takes, and how one sample follows another.
//!
//! Each file has a *slot*, by the hash of its id. A sample takes a range of slots, and the next one
//! starts where it ended. So every file is read in turn, however the tree changes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::crypto::random;
use crate::error::Result;
use crate::format::{Manifest, SampleRound, VerificationRecord};
use crate::model::Percent;
use crate::repository::{Repository, SnapshotWalker, WalkEntry};

const SLOTS: u64 = 1 << u32::BITS;
/// Up to so many files, a range is cut to hold exactly its share. Beyond, a share of the slots
/// comes close enough, and saves a walk of the tree.
const MOST_FILES_TO_COUNT: u64 = 20_000;
/// A range that is not counted is wide enough for so many files, so that it is not empty by chance.
const FEWEST_FILES_EXPECTED: u64 = 30;

/// A range of slots, which wraps around.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub share: Percent,
    start: u32,
    size: u64,
    /// Whether it starts where the last one ended.
    is_in_turn: bool,
}

impl Sample {
    /// Chooses a sample of a snapshot. Those of the newest take turns. Whoever may not write that
    /// down gets a random one, since they would otherwise get the same each time.
    pub async fn choose(
        repository: &Repository,
        manifest: &Manifest,
        share: Percent,
        is_newest: bool,
        now: Timestamp,
    ) -> Result<Self> {
        let anywhere = u32::from_le_bytes(random()?);
        let begin = |record: Option<VerificationRecord>| {
            let first = VerificationRecord { next_slot: anywhere, ..Default::default() };
            VerificationRecord { sampled_at: Some(now), ..record.unwrap_or(first) }
        };
        let mut record = None;
        if is_newest {
            match repository.update_verification(begin).await {
                Err(error) if error.is_transient() => return Err(error),
                written => record = written.ok(),
            }
        }
        let total = manifest.summary().total_files;
        let slots = match total <= MOST_FILES_TO_COUNT {
            true => Some(slots_in(repository, manifest).await?),
            false => None,
        };
        Ok(Self::sized(share, record.as_ref(), anywhere, total, slots))
    }

    fn sized(
        share: Percent,
        record: Option<&VerificationRecord>,
        anywhere: u32,
        total: u64,
        slots: Option<Vec<u32>>,
    ) -> Self {
        let start = record.map_or(anywhere, |record| record.next_slot);
        let part_of = |whole: u64| (whole as f64 * f64::from(share) / 100.0).ceil() as u64;
        let mut size = match slots {
            None => part_of(SLOTS).max(SLOTS / total.max(1) * FEWEST_FILES_EXPECTED),
            Some(mut slots) => {
                slots.iter_mut().for_each(|slot| *slot = slot.wrapping_sub(start));
                slots.sort_unstable();
                // It reaches up to the first file that it leaves to the next.
                slots.get(part_of(total) as usize).map_or(SLOTS, |&next| next.into())
            }
        };
        // New files make counted ranges narrower. The last of a round makes up for it.
        if let Some(round) = record.and_then(|record| record.round)
            && round.samples.saturating_add(1) >= share.runs_to_read_all()
        {
            size = size.max(SLOTS.saturating_sub(round.slots_read));
        }
        Self { share, start, size: size.clamp(1, SLOTS), is_in_turn: record.is_some() }
    }

    /// Whether the file with this id is in it.
    pub fn takes(self, file_id: &str) -> bool {
        u64::from(slot_of(file_id).wrapping_sub(self.start)) < self.size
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
        if !self.is_in_turn || record.next_slot != self.start {
            return None;
        }
        record.next_slot = self.start.wrapping_add(self.size as u32);
        let round = record.round.get_or_insert(SampleRound { began_at, samples: 0, slots_read: 0 });
        round.samples = round.samples.saturating_add(1);
        round.slots_read = round.slots_read.saturating_add(self.size);
        record.round.take_if(|round| round.slots_read >= SLOTS).map(|round| round.began_at)
    }
}

fn slot_of(file_id: &str) -> u32 {
    let hash = Sha256::digest(file_id);
    u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]])
}

/// Returns the slots of the files that have content. Damage is left for the verification to report.
async fn slots_in(repository: &Repository, manifest: &Manifest) -> Result<Vec<u32>> {
    let selections = manifest.selections();
    let mut walker = SnapshotWalker::default();
    let mut slots = Vec::new();
    loop {
        match walker.next_readable(repository, &selections, drop).await? {
            WalkEntry::Drive(selection) => walker.begin(selection, ()),
            WalkEntry::Item(_, visit, ()) => match &visit.file {
                None => walker.enter(*visit, ()),
                Some(record) => {
                    slots.extend(record.stored_size().map(|_| slot_of(&record.id)));
                    walker.pass(&visit);
                }
            },
            WalkEntry::End => return Ok(slots),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(numbers: std::ops::Range<usize>) -> Vec<String> {
        numbers.map(|number| format!("01ABC{number}")).collect()
    }

    fn next(share: f64, record: &VerificationRecord, ids: &[String], is_counted: bool) -> Sample {
        let slots = is_counted.then(|| ids.iter().map(|id| slot_of(id)).collect());
        Sample::sized(share.try_into().unwrap(), Some(record), 0, ids.len() as u64, slots)
    }

    #[test]
    fn samples_in_a_row_take_every_file_and_their_share_each() {
        let ids = ids(0..2000);
        for (is_counted, leeway) in [(true, 0), (false, 60)] {
            for (percent, runs) in [(100, 1), (50, 2), (33, 4), (10, 10), (7, 15)] {
                let mut record = VerificationRecord { next_slot: !987_654, ..Default::default() };
                let mut unread = ids.clone();
                for run in 1..=runs {
                    let sample = next(percent as f64, &record, &ids, is_counted);
                    let taken = ids.iter().filter(|id| sample.takes(id)).count();
                    assert!(taken.abs_diff(percent * 20) <= leeway, "{taken} for {percent}%");
                    unread.retain(|id| !sample.takes(id));
                    let round = sample.advance(&mut record, Timestamp::UNIX_EPOCH);
                    assert_eq!(round.is_some(), run == runs);
                    assert_eq!(sample.runs_to_read_all(), Some(runs));
                }
                assert_eq!(unread, [""; 0]);
            }
        }
    }

    #[test]
    fn a_round_ends_in_time_though_the_files_come_and_go() {
        for seed in 0..50 {
            let mut record = VerificationRecord::default();
            let mut unread = ids(seed * 100..seed * 100 + 10);
            for run in 0..5 {
                let others = (seed + 1) * 1000 + run * 50;
                let present = [ids(seed * 100..seed * 100 + 10), ids(others..others + 20)].concat();
                let sample = next(20.0, &record, &present, true);
                unread.retain(|id| !sample.takes(id));
                sample.advance(&mut record, Timestamp::UNIX_EPOCH);
            }
            assert_eq!(unread, [""; 0], "seed {seed}");
        }
    }
}
