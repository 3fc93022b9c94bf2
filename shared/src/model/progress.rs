//! The progress events that a job sends to its caller when it runs in this process.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{JobStatus, LockHolder};

/// One event from a running job. Counts are increments, and repeated work is reported again.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// More work was found.
    #[non_exhaustive]
    Planned {
        /// How many files.
        files: u64,
        /// Their listed size.
        bytes: u64,
    },
    /// Work was done, or given up on.
    #[non_exhaustive]
    Advanced {
        /// How many files were finished.
        files: u64,
        /// How many bytes were moved.
        bytes: u64,
    },
    /// A step has to wait.
    #[non_exhaustive]
    Waiting {
        /// When it tries again.
        until: Timestamp,
        /// Why it waits.
        reason: WaitReason,
    },
    /// A step is about to wait for the owner's lock, which the given job holds.
    Locked(LockHolder),
    /// An interrupted job with the same request is being resumed.
    #[non_exhaustive]
    Resuming {
        /// The interrupted job.
        job_id: String,
    },
    /// A first backup's snapshot is written, and a job begins on the older versions.
    #[non_exhaustive]
    FillingHistory {
        /// How many files still lack theirs.
        files: u64,
    },
    /// A step has used some of the tenant's Graph budget.
    #[non_exhaustive]
    Spent {
        /// How many resource units.
        graph_units: u64,
    },
    /// A job for the whole tenant has got further. These counts are totals.
    Owners(TenantProgress),
    /// A job, or a child of it, has ended.
    Ended(Box<JobStatus>),
}

/// How far a job for the whole tenant has got. An owner is one OneDrive, mailbox or site.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TenantProgress {
    /// When the job began.
    pub began_at: Timestamp,
    /// How many owners it has to look at.
    pub owners: u64,
    /// How many of them are under way or done.
    pub owners_started: u64,
    /// How many are done.
    pub owners_done: u64,
    /// The files that the jobs which have ended have stored, checked or restored.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// What those jobs have used of the Graph budget.
    pub graph_units: u64,
}

/// Why a step waits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitReason {
    /// Graph asked for a pause, or the tenant's request budget is spent.
    Throttled,
    /// A request failed and is tried again.
    Retrying,
    /// Another job holds the owner's lock.
    Locked,
}
