//! Looking after what is stored, and after jobs that have gone silent.

mod deleting;
mod erase;
mod prune;
mod replica;
mod schedule;
mod stats;
mod sweep;

pub use self::schedule::start_scheduled_backups;
pub use erase::Erase;
pub use prune::Prune;
pub use replica::Replication;
pub use stats::{owner_stats, tenant_stats};
pub use sweep::sweep;
