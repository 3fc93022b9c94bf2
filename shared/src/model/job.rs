//! Jobs: their requests, their status and their reports.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    BackupAllOptions, BackupAllResult, BackupOptions, BackupResult, DeleteOptions, DeleteResult,
    DrillOptions, DrillResult, JobUsage, Owner, PruneAllOptions, PruneCounts, PruneOptions,
    PruneResult, PurgeOptions, ReplicaOptions, ReplicaResult, RestoreOptions, RestoreResult,
    RestoreVersionOptions, RestoreVersionResult, RollbackCounts, RollbackIncidentsOptions,
    RollbackOptions, RollbackResult, TenantId, TenantProgress, TenantResult, VerifyAllOptions,
    VerifyCounts, VerifyOptions, VerifyResult, Workload,
};
use crate::error::{Error, NAME, TARGET};

/// A request to do something with the files of one owner or site, or with a whole tenant. It
/// travels as a flat JSON message.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// The tenant.
    pub tenant_id: TenantId,
    /// Whose files. `None` for a job that is about the whole tenant.
    pub subject: Option<Subject>,
    /// What to do.
    pub action: Action,
    /// The job's id. Two messages with one id are one job. Without it, svc makes one.
    pub job_id: Option<String>,
    /// The slot of a schedule. Two equal messages for one slot are one job.
    pub scheduled_time: Option<String>,
    /// Who asks, for the audit trail. Without it, the SDK gives this process's `user@machine`.
    pub requested_by: Option<String>,
    /// See [`JobStatus::sender`]. It is never read from a message, nor written to one.
    pub(crate) sender: Option<String>,
}

impl Job {
    /// Describes a job for one owner or site.
    pub fn new(
        tenant_id: TenantId,
        workload: Workload,
        owner: impl Into<String>,
        action: Action,
    ) -> Self {
        Self {
            subject: Some(Subject { workload, owner: owner.into() }),
            ..Self::for_tenant(tenant_id, action)
        }
    }

    /// Describes a job that is about the whole tenant.
    pub fn for_tenant(tenant_id: TenantId, action: Action) -> Self {
        Self {
            tenant_id,
            subject: None,
            action,
            job_id: None,
            scheduled_time: None,
            requested_by: None,
            sender: None,
        }
    }

    /// Fills this job's address or URL into the placeholders of its error. The ledger stores errors
    /// without them.
    pub fn explain(&self, mut error: Error) -> Error {
        if let Some(subject) = &self.subject {
            error = error.filling(NAME, &subject.owner);
        }
        match &self.action {
            Action::Restore(options) => options.explain(error),
            Action::Drill(options) => {
                error.filling(TARGET, options.target_owner.as_deref().unwrap_or("the test account"))
            }
            _ => error,
        }
    }

    /// Returns the tenant that the job restores into, if that is not its own.
    pub fn target_tenant(&self) -> Option<&TenantId> {
        match &self.action {
            Action::Restore(options) => options.target_tenant.as_ref(),
            _ => None,
        }
    }
}

/// A user or a site as someone has named it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    /// Drive or site.
    pub workload: Workload,
    /// A user's address or object id, or a site's URL or id.
    pub owner: String,
}

/// What a job does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Takes a snapshot.
    Backup(BackupOptions),
    /// Takes a snapshot of every user and site.
    BackupAll(BackupAllOptions),
    /// Puts a snapshot's files back.
    Restore(RestoreOptions),
    /// Puts older versions of files back.
    RestoreVersion(RestoreVersionOptions),
    /// Makes the live drive match a snapshot.
    Rollback(RollbackOptions),
    /// Checks that a snapshot can be restored.
    Verify(VerifyOptions),
    /// Copies snapshots to a replica: those of one owner or site, or of the whole tenant.
    Replicate(ReplicaOptions),
    /// Copies them back from one.
    Rehydrate(ReplicaOptions),
    /// Removes the snapshots that a policy does not keep, and frees their space.
    Prune(PruneOptions),
    /// Erases an owner or site, or deletes one of its snapshots.
    Delete(DeleteOptions),
    /// Erases the whole tenant.
    Purge(PurgeOptions),
    /// Verifies everyone's newest snapshot.
    VerifyAll(VerifyAllOptions),
    /// Prunes everyone who is not on hold.
    PruneAll(PruneAllOptions),
    /// Undoes every open incident.
    RollbackIncidents(RollbackIncidentsOptions),
    /// Restores a sample of the backups into a test account, compares it, and removes it.
    Drill(DrillOptions),
}

impl Action {
    /// The action without its options.
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Backup(_) => JobKind::Backup,
            Self::BackupAll(_) => JobKind::BackupAll,
            Self::Restore(_) => JobKind::Restore,
            Self::RestoreVersion(_) => JobKind::RestoreVersion,
            Self::Rollback(_) => JobKind::Rollback,
            Self::Verify(_) => JobKind::Verify,
            Self::Replicate(_) => JobKind::Replicate,
            Self::Rehydrate(_) => JobKind::Rehydrate,
            Self::Prune(_) => JobKind::Prune,
            Self::Delete(_) => JobKind::Delete,
            Self::Purge(_) => JobKind::Purge,
            Self::VerifyAll(_) => JobKind::VerifyAll,
            Self::PruneAll(_) => JobKind::PruneAll,
            Self::RollbackIncidents(_) => JobKind::RollbackIncidents,
            Self::Drill(_) => JobKind::Drill,
        }
    }

    /// Whether it can be done with nothing but read access to the store.
    pub(crate) fn is_read_only(&self) -> bool {
        self.is_dry_run() || matches!(self, Self::Verify(_) | Self::VerifyAll(_))
    }

    /// Whether it only works out what it would do.
    pub fn is_dry_run(&self) -> bool {
        match self {
            Self::Restore(RestoreOptions { dry_run, .. })
            | Self::RestoreVersion(RestoreVersionOptions { dry_run, .. })
            | Self::Rollback(RollbackOptions { dry_run, .. })
            | Self::RollbackIncidents(RollbackIncidentsOptions { dry_run, .. })
            | Self::Prune(PruneOptions { dry_run, .. })
            | Self::PruneAll(PruneAllOptions { dry_run, .. }) => *dry_run,
            _ => false,
        }
    }
}

/// An [`Action`] without its options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobKind {
    /// See [`Action::Backup`].
    Backup,
    /// See [`Action::BackupAll`].
    BackupAll,
    /// See [`Action::Restore`].
    Restore,
    /// See [`Action::RestoreVersion`].
    RestoreVersion,
    /// See [`Action::Rollback`].
    Rollback,
    /// See [`Action::Verify`].
    Verify,
    /// See [`Action::Replicate`].
    Replicate,
    /// See [`Action::Rehydrate`].
    Rehydrate,
    /// See [`Action::Prune`].
    Prune,
    /// See [`Action::Delete`].
    Delete,
    /// See [`Action::Purge`].
    Purge,
    /// See [`Action::VerifyAll`].
    VerifyAll,
    /// See [`Action::PruneAll`].
    PruneAll,
    /// See [`Action::RollbackIncidents`].
    RollbackIncidents,
    /// See [`Action::Drill`].
    Drill,
}

impl JobKind {
    /// The `type` of its job message.
    pub fn name(self) -> &'static str {
        serde_variant::to_variant_name(&self).unwrap_or_default()
    }

    /// Whether the job erases data. Such a job keeps its checkpoint and its report in the ledger,
    /// because it may leave nothing in the store.
    pub(crate) fn erases(self) -> bool {
        matches!(self, Self::Delete | Self::Purge)
    }

    /// Whether the job writes files back to Microsoft 365, so that someone is waiting for it.
    pub(crate) fn writes_to_drives(self) -> bool {
        matches!(
            self,
            Self::Restore
                | Self::RestoreVersion
                | Self::Rollback
                | Self::RollbackIncidents
                | Self::Drill
        )
    }

    /// Whether the job starts one for each owner, and waits for them.
    pub(crate) fn polls_children(self) -> bool {
        matches!(
            self,
            Self::BackupAll
                | Self::VerifyAll
                | Self::PruneAll
                | Self::RollbackIncidents
                | Self::Drill
        )
    }
}

impl std::fmt::Display for JobKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// How far a job has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobState {
    /// Published, and not yet picked up.
    Queued,
    /// Under way, or waiting for its turn.
    Running,
    /// The process on this machine that ran it has ended. Running it again resumes it.
    Interrupted,
    /// It ran to its end and has a report; the exit code says how well it went.
    Finished,
    /// It was stopped by an error.
    Failed,
    /// It was stopped on request.
    Cancelled,
}

impl JobState {
    /// Whether the job will do nothing more.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Interrupted)
    }
}

/// The ledger's entry for a job. It holds no file names, and needs no passphrase to read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobStatus {
    /// The job's id.
    pub job_id: String,
    /// What it does.
    #[serde(rename = "type")]
    pub kind: JobKind,
    /// The tenant.
    pub tenant_id: TenantId,
    /// The tenant that it restores into, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_tenant_id: Option<TenantId>,
    /// Drive or site, unless it is about the whole tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
    /// Whose files, once that has been looked up.
    #[serde(flatten)]
    pub owner: Option<Owner>,
    /// The AWS principal that SQS says sent its message, or that of the job or the schedule that
    /// started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// How far it has got.
    pub state: JobState,
    /// When it was first recorded in the ledger.
    pub created_at: Timestamp,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// Once it has ended: 0 for success, 2 for a partial result, 1 for a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    /// The snapshot that it wrote or read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// What stopped it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// How many incidents were open when it ended: that of a backup's owner, or those of a tenant
    /// that was backed up.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    pub open_incidents: u64,
    /// Whether it is a backup that has failed in an acknowledged way. Only its event says so.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    pub acknowledged: bool,
    /// How far a job for the whole tenant has got, until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<TenantProgress>,
    /// The job that it is waiting for, which holds the owner's lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<LockHolder>,
    /// How many jobs it started, for subsites or for the owners and sites of a tenant. Their ids
    /// are its own followed by `.1`, `.2` and so on.
    pub child_jobs: u32,
    /// What it has used so far, without the jobs that it started.
    #[serde(default)]
    pub usage: JobUsage,
}

/// A job that holds an owner's lock, which others have to wait for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LockHolder {
    /// Its id.
    pub job_id: String,
    /// What it does.
    #[serde(rename = "type")]
    pub kind: JobKind,
    /// When the lock runs out. The job renews it for as long as it works, and frees it as soon as
    /// it ends.
    pub until: Timestamp,
}

/// The full result of a job that ran to its end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobReport {
    /// One result for each owner or site, the one that was asked for first.
    Backup(Vec<BackupResult>),
    /// The result of backing up a whole tenant.
    BackupAll(BackupAllResult),
    /// A restore's result.
    Restore(RestoreResult),
    /// The result of a restore of versions.
    RestoreVersion(RestoreVersionResult),
    /// A rollback's result.
    Rollback(RollbackResult),
    /// A verification's result.
    Verify(VerifyResult),
    /// A replication's result.
    Replicate(ReplicaResult),
    /// A rehydration's result.
    Rehydrate(ReplicaResult),
    /// A prune's result.
    Prune(PruneResult),
    /// A deletion's or a purge's result.
    Delete(DeleteResult),
    /// The result of verifying everyone.
    VerifyAll(TenantResult<VerifyCounts>),
    /// The result of pruning everyone.
    PruneAll(TenantResult<PruneCounts>),
    /// The result of undoing the open incidents.
    RollbackIncidents(TenantResult<RollbackCounts>),
    /// A drill's result.
    Drill(DrillResult),
}

impl JobReport {
    /// 0 for success, 2 for a partial result, 1 for a verification or a drill that has failed.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Backup(results) if results.iter().any(|result| !result.healthy) => 2,
            Self::BackupAll(result) if !result.healthy => 2,
            Self::Restore(result) if !result.is_complete() => 2,
            Self::RestoreVersion(result) if !result.is_complete() => 2,
            Self::Rollback(result) if !result.is_complete() => 2,
            Self::Delete(result) if !result.is_complete() => 2,
            Self::Verify(result) if !result.is_intact() => 1,
            Self::VerifyAll(result) if !result.is_complete() => 1,
            Self::Drill(result) if !result.summary.passed => 1,
            Self::PruneAll(result) if !result.is_complete() => 2,
            Self::RollbackIncidents(result) if !result.is_complete() => 2,
            Self::Replicate(result) | Self::Rehydrate(result) if !result.is_complete() => 2,
            _ => 0,
        }
    }

    /// Adds usage to the report. A report is written before its job ends, so the final count is
    /// added when it is read.
    pub(crate) fn add_usage(&mut self, more: JobUsage) {
        let usage = match self {
            Self::Backup(results) => {
                return results.iter_mut().take(1).for_each(|result| result.usage.add(more));
            }
            Self::BackupAll(result) => &mut result.usage,
            Self::Restore(result) => &mut result.usage,
            Self::RestoreVersion(result) => &mut result.usage,
            Self::Rollback(result) => &mut result.usage,
            Self::Verify(result) => &mut result.usage,
            Self::Replicate(result) | Self::Rehydrate(result) => &mut result.usage,
            Self::Prune(result) => &mut result.usage,
            Self::Delete(result) => &mut result.usage,
            Self::VerifyAll(result) => &mut result.usage,
            Self::PruneAll(result) => &mut result.usage,
            Self::RollbackIncidents(result) => &mut result.usage,
            Self::Drill(result) => &mut result.sample.usage,
        };
        usage.add(more);
    }

    /// Returns how many open incidents a backup reported. Other jobs have none.
    pub(crate) fn open_incidents(&self) -> u64 {
        match self {
            Self::Backup(results) => {
                results.iter().filter(|result| result.summary.incident.is_some()).count() as u64
            }
            Self::BackupAll(result) => result.incidents.len() as u64,
            _ => 0,
        }
    }

    /// Returns the snapshot that the job wrote or read, or the first of them if there are several.
    pub(crate) fn snapshot_id(&self) -> Option<&str> {
        match self {
            Self::Backup(results) => Some(&results.first()?.snapshot.as_ref()?.snapshot_id),
            Self::Restore(result) => Some(&result.snapshot_id),
            Self::Rollback(result) => Some(&result.snapshot_id),
            Self::Verify(result) => Some(&result.snapshot_id),
            Self::Replicate(result) | Self::Rehydrate(result) => {
                Some(result.owners.first()?.snapshot_ids.first()?)
            }
            Self::Delete(result) => result.snapshot_id.as_deref(),
            _ => None,
        }
    }
}
