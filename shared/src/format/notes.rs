//! The notes beside an owner's backups: its last verification, and a failure that someone has
//! acknowledged.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RunFailure;
use crate::model::{Acknowledgement, OwnerDrill, Verification};

/// How far the verifications of an owner's newest snapshots have got.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VerificationRecord {
    pub last: Option<Verification>,
    /// The job that `last` is from.
    pub job_id: String,
    /// When a sample was last begun.
    pub sampled_at: Option<Timestamp>,
    /// The slot at which the next sample starts.
    pub next_slot: u32,
    /// The samples since every slot was last read.
    pub round: Option<SampleRound>,
    /// The last drill that has sampled the owner.
    pub drill: Option<OwnerDrill>,
}

/// Samples that follow each other, until they have been through every slot.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SampleRound {
    pub began_at: Timestamp,
    pub samples: u32,
    pub slots_read: u64,
}

/// An acknowledgement, and the failure that it is of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AcknowledgementRecord {
    #[serde(flatten)]
    pub terms: Acknowledgement,
    pub failure: RunFailure,
}

impl AcknowledgementRecord {
    /// Whether it is still in force, and `failure` has nothing that was not acknowledged.
    pub fn covers(&self, failure: &RunFailure, now: Timestamp) -> bool {
        now < self.terms.until
            && failure.is_known()
            && failure.count <= self.failure.count
            && failure.causes.is_subset(&self.failure.causes)
    }
}
