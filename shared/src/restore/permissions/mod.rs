//! Reading, comparing and changing the permissions of live items.
//!
//! These are the means, and `sharing` decides when to use them. They know nothing of a job's walk
//! or of its uploads.

pub mod audience;
pub mod close;
pub mod lists;
pub mod protection;
pub mod regrant;
pub mod staging;
