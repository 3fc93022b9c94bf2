//! The two ways to run the steps: in Lambda functions, and in tasks of this process.
//!
//! This module wires the workflows to their back ends, so it may import everything but `sdk` and
//! `doctor`.

mod deployed;
mod embedded;
#[cfg(feature = "internals")]
mod events;
#[cfg(feature = "internals")]
mod lambda;
mod orphans;
mod registry;
mod runner_lock;
#[cfg(feature = "internals")]
mod secrets;
mod wiring;
mod workers;

pub use deployed::complete_from_stack;
pub use embedded::Embedded;
#[cfg(feature = "internals")]
pub use events::METRICS;
#[cfg(feature = "internals")]
pub use lambda::{handle_in_time, run_function};
pub use registry::{Registration, Registry, RoleLimits};
pub use runner_lock::RunnerLock;
#[cfg(feature = "internals")]
pub use secrets::RegisteredTenants;
pub use wiring::{ConfiguredTenant, Wiring};

use crate::backup::{Backup, BackupAll};
use crate::each_owner;
use crate::error::Result;
use crate::jobs::{self, Context, Delivery, Internal, Message, Workflow, authority};
use crate::maintain;
use crate::model::JobKind;
use crate::queue::Function;
use crate::restore;

/// Handles one message.
///
/// A job that fails is recorded as failed, and is no error here. An error asks for the message to
/// be delivered again.
pub async fn handle(context: &Context<'_>, body: &str, delivery: Delivery<'_>) -> Result<()> {
    match Message::parse(body)? {
        Message::Job(job) => jobs::admit(context, *job, None, delivery).await,
        Message::Retry(job, serial) => jobs::admit(context, *job, Some(serial), delivery).await,
        Message::Schedule(schedule) => {
            authority::check_queue(context, "schedule message", Function::Plan)?;
            maintain::start_scheduled_backups(context, &schedule, delivery).await
        }
        Message::Internal(Internal::Task { job_id, task, serial }) => {
            jobs::run_task(context, &job_id, task, serial, delivery).await
        }
        Message::Internal(Internal::Sweep { after }) => {
            authority::check_queue(context, "sweep message", Function::Maintain)?;
            maintain::sweep(context, after).await
        }
    }
}

/// Returns the steps of a kind of job.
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
        JobKind::VerifyAll => each_owner::VERIFY_ALL,
        JobKind::PruneAll => each_owner::PRUNE_ALL,
        JobKind::RollbackIncidents => each_owner::ROLLBACK_INCIDENTS,
        JobKind::Drill => each_owner::DRILL,
        JobKind::Delete | JobKind::Purge => &maintain::Erase,
    }
}
