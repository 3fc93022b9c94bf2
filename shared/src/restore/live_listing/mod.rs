//! What live drives hold now: listed in full once, and then kept up with what the job itself does
//! to them.
//!
//! A full listing costs 2 units for 1,000 items, and unlike a backup's delta link it cannot have
//! missed a deletion.

mod items;
mod map;
mod notes;
mod read;

pub use self::items::MAX_DEPTH;
pub use self::map::LiveListing;
