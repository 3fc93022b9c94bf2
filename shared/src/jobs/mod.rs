//! What every job shares: admission, tasks and their claims, fan-in, continuation, the owner lock
//! and the Graph budget.
//!
//! A job is one `Plan` task, the `Batch` tasks that it creates, and one `Finish` task that starts
//! when no other is left. A task is a ledger row and a message only points at it, so a message may
//! be lost, late or duplicated.
//!
//! This module may import `repository`, `graph`, `ledger`, `queue` and what lies below them. It
//! knows the kinds of job only through [`Workflow`].

mod acknowledged;
mod admission;
mod audit;
pub mod authority;
mod batch;
mod budget;
mod chain;
mod checkpoint;
mod children;
mod clock_check;
mod context;
pub mod deletions;
mod ending;
pub mod erasure_block;
pub mod erasures;
pub mod known_stores;
mod ledger_checkpoint;
pub mod lock;
pub mod lookup;
mod mailbox_budget;
mod message;
mod notify;
mod pages;
mod phased;
mod precedence;
mod record;
pub(crate) mod rows;
mod runner;
pub mod slots;
mod snapshots_in_use;
mod sources;
mod step;
mod tasks;

pub use crate::halt::{Halt, StepResult};
pub use acknowledged::acknowledgement_of;
pub use admission::{Admission, Admitted, admit, job_id, publish};
pub use authority::Authority;
pub use batch::{Checkpointer, Outcomes, Worker, run_batch, unfinished_files};
pub use budget::Budget;
pub use checkpoint::{Checkpoint, CheckpointSlot, StoreSlot};
pub use children::{ChildJob, parent_of, report_of_child, start_child};
pub use clock_check::ClockCheck;
#[cfg(feature = "internals")]
pub use context::EventSink;
pub use context::{Context, Limits, Observer, Replica, Services, Tenant, Tenants};
pub use ending::{clean_up, request_stop};
pub use ledger_checkpoint::LedgerSlot;
pub use message::{Delivery, Internal, Message, Schedule, function_for};
pub use notify::job_has_stopped;
pub use pages::{WorkItem, WorkPage, WorkPager};
pub use phased::{PhasedJob, StateMachine, drive};
pub use precedence::{predecessors, successors};
pub use record::{JobRecord, LONGEST_JOB, child_id};
pub use runner::run_task;
pub use snapshots_in_use::SnapshotsInUse;
pub use step::{JobStep, Step, Workflow};
pub use tasks::{BatchId, TaskId, Tasks};
