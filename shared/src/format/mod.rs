//! The stored types and the keys that they are stored under, as `docs/format.md` describes them.
//!
//! Nothing here does I/O or knows Graph's JSON. The serialised name of every field is part of the
//! released format. It may import `model`, `crypto`, the base modules and `store::ObjectLock`.

mod cursor;
mod drill;
mod drive;
mod evidence;
mod form;
mod incident;
mod index;
pub(crate) mod layout;
mod mail;
mod manifest;
mod names;
mod notes;
mod patch;
mod record;
mod run_log;
mod scope;
mod sharing;
mod timeline;
mod tombstones;

pub use cursor::{Cursor, DriveCursor, LastSnapshot, SharingFeed};
pub use drill::{DrillFolderRecord, DrillLog};
pub use drive::{DriveInfo, DriveTree, Totals};
pub use evidence::{DriveEvidence, Evidence, Renames, Suspicion, Suspicions};
pub use form::Form;
pub use incident::{Closure, IncidentRecord, Incidents};
pub use index::{FileIndex, IndexRow, StoredVersion, VersionMark};
pub use layout::snapshot_id_in;
pub use mail::{
    Bundle, BundledAttachment, ContactSummary, Envelope, EventSummary, FollowUp, MailContent,
    MailDetails, MailFolder, MailTree, Message, MessageState, PayloadFormat,
};
pub use manifest::{Change, ChangeLog, Manifest};
pub use names::{OwnerNames, Profile, canonical_name};
pub use notes::{AcknowledgementRecord, SampleRound, VerificationRecord};
pub use patch::{BlobId, Patch};
pub use record::{Content, Failure, FileSystemInfo, Identity, Kind, Record, Tags};
pub use run_log::{EndedRun, FailedRun, RunFailure, RunLog};
pub use scope::{Scope, fold_name, folded_names};
pub use sharing::{AccessList, DriveSharing, Sharing};
pub use timeline::{ListedManifest, SnapshotDate, Timeline, new_snapshot_id, snapshot_time};
pub use tombstones::{PrunedEntries, version_number};
