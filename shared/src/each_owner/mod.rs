//! The jobs that do one thing for each owner in the store: `verify`, `prune`, `drill`, and
//! `incidents`, which rolls back.
//!
//! Each lists its owners once, keeps a few child jobs under way, and makes one row of its result
//! from each that ends. It may import `restore`, `health`, `jobs` and what is below those.

mod drill;
mod incidents;
mod listing;
mod prune;
mod spared;
mod verify;
mod workflow;

use self::workflow::EachOwner;
use crate::jobs::Workflow;

/// Verifies everyone's newest snapshot.
pub const VERIFY_ALL: &dyn Workflow = &EachOwner(verify::VerifyEach);
/// Prunes everyone who is not on hold.
pub const PRUNE_ALL: &dyn Workflow = &EachOwner(prune::PruneEach);
/// Undoes every open incident.
pub const ROLLBACK_INCIDENTS: &dyn Workflow = &EachOwner(incidents::UndoEach);
/// Restores a sample into a test account, compares it, and removes it.
pub const DRILL: &dyn Workflow = &EachOwner(drill::Drill);
