//! The jobs that look after what is stored (prune, erase, replicate and rehydrate), the schedule,
//! storage statistics, and the sweep for jobs that have gone silent.
//!
//! It may import `jobs`, `repository` and the modules below them. It never reads from Microsoft
//! 365.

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
pub use replica::{Replication, send_holds};
pub use stats::{owner_stats, tenant_stats};
pub use sweep::sweep;
