//! What stays erased, and what a deletion that is run again takes. `replicas::erased` has the copies.

mod backups;
mod failing_store;
mod records;

mod repeats;

pub use self::records::keys_that_hold;
