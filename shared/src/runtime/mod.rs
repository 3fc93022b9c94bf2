//! The two ways to run the steps: in Lambda functions, and in tasks of this process.

mod deployed;
mod embedded;
mod lambda;
mod orphans;
mod presence;
mod registry;
mod secrets;
mod signals;
mod wiring;

pub use deployed::complete_from_stack;
pub use embedded::Embedded;
pub use lambda::run_function;
pub use presence::Presence;
pub use registry::{Registration, Registry};
pub use signals::METRICS;
pub use wiring::{Configured, StoreLocation, Wiring, check_passphrase};

use crate::backup::{Backup, BackupAll};
use crate::error::Result;
use crate::jobs::{self, Context, Internal, Message, Workflow};
use crate::maintain;
use crate::model::JobKind;
use crate::restore;

/// Handles one message, whichever queue it came from. `delivery` is the same for every delivery of that message.
///
/// A job that fails is recorded as failed, and is no error here. An error asks for the message to be delivered again.
pub async fn handle(context: &Context<'_>, body: &str, delivery: &str) -> Result<()> {
    match Message::parse(body)? {
        Message::Job(job) => jobs::admit(context, &job, delivery).await,
        Message::Schedule(schedule) => maintain::start_scheduled_backups(context, &schedule, delivery).await,
        Message::Internal(Internal::Task { job_id, task }) => jobs::run_task(context, &job_id, task).await,
        Message::Internal(Internal::Sweep { after }) => maintain::sweep(context, after).await,
    }
}

pub fn workflow(kind: JobKind) -> &'static dyn Workflow {
    match kind {
        JobKind::Backup => &Backup,
        JobKind::BackupAll => &BackupAll,
        JobKind::Restore => restore::RESTORE,
        JobKind::RestoreVersion => restore::RESTORE_VERSION,
        JobKind::Rollback => restore::ROLLBACK,
        JobKind::Verify => restore::VERIFY,
        JobKind::Replicate | JobKind::Rehydrate => &maintain::Replication,
        JobKind::Prune => &maintain::Prune,
        JobKind::Delete | JobKind::Purge => &maintain::Erase,
    }
}
