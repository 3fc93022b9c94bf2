//! Keeping a restored item from everyone who could not read it both in its snapshot and now.
//!
//! A new item inherits its folder's permissions. For each one, the planner holds that folder's list
//! against the snapshot's list and the live one ([`decide`]). An item whose folder admits anyone
//! else is closed before it has content: a folder under a temporary name ([`folders`]), and a file
//! in the job's staging folder ([`files`]). An item that is moved gains no reader ([`moves`]).
//! `permissions` has the requests that close an item and that give its recorded grants back.

mod decide;
mod files;
mod folders;
mod live;
mod moves;

pub use self::decide::{Original, OtherVersion, SharingPolicy};
pub use self::folders::WantedFolder;
pub use self::moves::keep_list;
