//! The plain data of the public API: options and results. It does no I/O apart from reading a job
//! file, and may import only `error`, `clock`, `input`, `pasted` and `util`.

mod audit;
mod backup;
mod backup_all;
mod backup_plan;
mod browse;
mod budget;
mod checkup;
mod cloud;
mod cost;
mod directory;
mod drill;
mod each_owner;
mod erasure;
mod health;
mod hold;
mod incident;
mod item_name;
mod job;
mod job_message;
mod mail;
mod owner;
mod period;
mod prices;
mod progress;
mod prune;
mod replica;
mod restore;
mod retention;
mod rewrap;
mod rollback;
mod safeguards;
mod save;
mod selection;
mod service_limits;
mod sharing;
mod stats;
mod status;
mod storage_class;
mod verify;
mod versions;
mod webhook;

pub(crate) use audit::fields_of;
pub use audit::{AuditOptions, AuditOutcome, AuditRecord};
pub(crate) use backup::MAX_ITEM_ATTEMPTS;
pub use backup::{
    BackupOptions, BackupResult, BackupSummary, FailedItem, NextAttempt, NoSnapshotReason,
    Snapshot, VersionPolicy,
};
pub use backup_all::{
    AcknowledgedFailure, AddedTenant, BackupAllOptions, BackupAllResult, BackupAllSummary,
    OwnerFailure, RegisteredTenant, TenantPolicy,
};
pub use backup_plan::*;
pub use browse::*;
pub use budget::GraphBudget;
pub(crate) use budget::time_in_mailbox;
pub use checkup::{Check, CheckState, Checkup};
pub use cloud::Cloud;
pub use cost::{GraphCost, JobUsage, PoolCost};
pub use directory::{DirectorySite, DirectoryUser};
pub use drill::{DrillCounts, DrillOptions, DrillPolicy, DrillResult, DrillSummary, OwnerDrill};
pub use each_owner::{
    OwnerResult, PruneAllOptions, PruneCounts, RollbackCounts, RollbackIncidentsOptions,
    TenantResult, VerifyAllOptions, VerifyCounts,
};
pub use erasure::{DeleteOptions, DeleteResult, PurgeOptions, RemainingReplica, RetainedSnapshot};
pub use health::{DayHealth, HealthReport, OwnerHealth, ReportOptions, Standing, StoredOwner};
pub(crate) use hold::checked_reason;
pub use hold::{Acknowledgement, Hold, HoldResult};
pub use incident::{Incident, IncidentEvidence};
pub(crate) use item_name::allowed_name;
pub use job::{Action, Job, JobKind, JobReport, JobState, JobStatus, LockHolder, Subject};
pub(crate) use job_message::{MESSAGE_VERSION, parse_message};
pub use mail::{MailAddress, MailFormat, MailKind, MailSearch, MailSummary};
pub use owner::{Owner, TenantId, Workload};
pub use period::Period;
pub use prices::{S3_PRICES, S3Prices};
pub use progress::{Progress, TenantProgress, WaitReason};
pub use prune::{Age, KeepPolicy, KeepReason, KeptSnapshot, PruneOptions, PruneResult, Volume};
pub use replica::{CopyCounts, OwnerCopy, ReplicaOptions, ReplicaResult};
pub use restore::*;
pub use retention::{LockMode, Retention, StorageCheck};
pub use rewrap::RewrapResult;
pub use rollback::{RollbackOptions, RollbackResult};
pub use safeguards::*;
pub use save::*;
pub(crate) use selection::Aliases;
pub use selection::{OwnerPattern, Selection};
pub use service_limits::{
    FileLimits, FileTier, GRAPH_SERVICE_LIMITS, GraphServiceLimits, IdentityLimits, IdentityTier,
    MailboxLimits,
};
pub use sharing::{
    AccessRole, ClosedItem, ClosedReason, DifferenceKind, Grant, Grantee, GranteeKind, ItemSharing,
    LinkTerms, RestoredSharing, SharingChange, SharingDifference, SharingFreshness, SharingMode,
    SharingOptions, SharingResult,
};
pub use stats::{OwnerStats, StorageUsage, TenantStats};
pub use status::{BackupStatus, DriveStatus};
pub use storage_class::StorageClass;
pub use verify::{Percent, Verification, VerifyOptions, VerifyResult};
pub use versions::{FileVersion, RestoreVersionOptions, RestoreVersionResult};
pub use webhook::{SecretUrl, Webhook, WebhookFormat};

/// The most entries in any one list of a result, so that a run with many failures cannot exhaust
/// memory. Counts stay exact.
pub const MAX_LISTED: usize = 10_000;

/// Appends to a list of a result, and drops what would take it past [`MAX_LISTED`].
pub(crate) fn extend_listed<T>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    let room = MAX_LISTED.saturating_sub(list.len());
    list.extend(more.into_iter().take(room));
}
