//! One page of a job's work, while it is being planned.

use serde::{Deserialize, Serialize};

use super::check_in::CheckIns;
use super::permissions::lists::KnownLists;
use super::permissions::staging::StagingFolders;
use super::stats::RestoreStats;
use crate::jobs::Step;
use crate::repository::{RunMap, Workspace};

/// What a planner carries from one page to the next, whatever its walk.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlannerMemory {
    pub lists: KnownLists,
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
