//! One page of a job's work, while it is being planned.

use serde::{Deserialize, Serialize};

use super::check_in::CheckIns;
use super::early_writes::EarlyWrites;
use super::permissions::lists::KnownLists;
use super::permissions::staging::StagingFolders;
use super::stats::RestoreStats;
use crate::jobs::Step;
use crate::repository::{RunMap, Workspace};

/// What a planner carries from one page to the next, whatever its walk.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlannerMemory {
    pub lists: KnownLists,
    pub early_writes: EarlyWrites,
}

/// Collects the files of one page, and the stats of what the planner has done itself.
pub struct PageBuilder<'a, F> {
    pub step: &'a Step<'a>,
    pub workspace: &'a Workspace,
    /// By file: the item that the job made of it before it was interrupted.
    pub receipts: &'a RunMap,
    pub check_ins: &'a CheckIns<'a>,
    pub staging: &'a StagingFolders<'a>,
    pub memory: PlannerMemory,
    pub work: Vec<F>,
    pub stats: RestoreStats,
}

impl<F> PageBuilder<'_, F> {
    /// Whether anything has been done or learnt that a wait would lose if the page were dropped.
    pub fn has_news(&self) -> bool {
        self.stats.has_counts() || self.memory.lists.has_unflushed()
    }
}
