//! The jobs that read snapshots back: restore (`snapshot`, and `mail` for a mailbox),
//! restore-version (`versions`), `rollback` and `verify`.
//!
//! Each is a [`SnapshotVisitor`](job::SnapshotVisitor): it walks a snapshot, parents first, deals
//! with the folders itself (`folders`), and hands the files out in batches (`upload_batch`,
//! then `upload`). `job` is the workflow that they share.
//!
//! Live drives are only reached through a [`Target`](crate::source::Target), and mailboxes through
//! a [`MailTarget`](crate::source::MailTarget). This module may import `browse`, `jobs`, `source`,
//! `repository` and what is below those, but not `m365` or `graph`.

mod by_workload;
mod check_in;
mod conflicts;
mod content;
mod destination;
mod drive_writer;
mod dry_run;
mod early_writes;
mod folders;
mod holder;
mod item_failure;
mod job;
mod live_folder;
mod live_item;
mod live_listing;
mod look_ahead;
mod mail;
mod names;
mod namesakes;
mod page;
mod permissions;
mod progress;
mod recognition;
mod reservations;
mod rollback;
mod sharing;
mod snapshot;
mod stats;
mod temporary;
mod unreported;
mod upload;
mod upload_batch;
mod upload_task;
mod verify;
mod versions;

use self::job::SnapshotWorkflow;
pub use self::mail::read_mail_item;
pub use self::recognition::{is_rewritten, may_be_upload_of};
pub use self::unreported::{RESUMABLE_FOR, makes_copies, mark_reported, mark_unreported};
use crate::jobs::Workflow;

/// Restores a snapshot, or a part of it, into a folder or in place.
pub const RESTORE: &dyn Workflow = &by_workload::RestoreByWorkload;
/// Restores older versions of files, beside them or over them.
pub const RESTORE_VERSION: &dyn Workflow = &SnapshotWorkflow::<versions::VersionRestore>::NEW;
/// Makes live drives match a snapshot, and sets aside what was added since.
pub const ROLLBACK: &dyn Workflow = &SnapshotWorkflow::<rollback::Rollback>::NEW;
/// Reads a snapshot back, and marks what is damaged.
pub const VERIFY: &dyn Workflow = &SnapshotWorkflow::<verify::Verify>::NEW;
