//! The commit step. `prepare` builds each drive's tree and decides what to write, and can still be
//! abandoned. `write` then writes the manifest, the indexes, the Object Locks and the cursor.
//!
//! It may import the files of `backup`, but not `plan` or `transfer`.

mod deletions;
mod detect;
mod diff;
mod history;
mod indexing;
mod look_ups;
mod prepare;
mod repair;
mod retention;
mod sharing;
mod write;

pub use self::indexing::index_without_checkpoint;
pub use self::prepare::{Prepared, prepare};
pub use self::write::{abandon, commit};
