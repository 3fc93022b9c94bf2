//! The options and the results of the jobs that do one thing for each owner in the store.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    JobUsage, KeepPolicy, Owner, OwnerPattern, Percent, PoolCost, SharingMode, TenantId, Volume,
    Workload,
};
use crate::util::is_default;

/// How to verify the newest snapshot of every OneDrive, mailbox and site that has one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct VerifyAllOptions {
    /// Only these users and sites.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<OwnerPattern>,
    /// Not these.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<OwnerPattern>,
    /// Only these kinds of data.
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<Workload>,
    /// See [`VerifyOptions::sample`](super::VerifyOptions::sample).
    #[serde(skip_serializing_if = "is_default")]
    pub sample: Option<Percent>,
}

/// How to prune every OneDrive, mailbox and site that has snapshots and is not on hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PruneAllOptions {
    /// Only these users and sites.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<OwnerPattern>,
    /// Not these.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<OwnerPattern>,
    /// Only these kinds of data.
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<Workload>,
    /// What to keep. If it has no rule, the tenant's policy applies, to those whom it covers.
    #[serde(flatten)]
    pub policy: KeepPolicy,
    /// Work out what would be removed, and remove nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
}

/// How to undo every open incident. Files are rolled back, and missing mail is restored in place.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RollbackIncidentsOptions {
    /// Only these users and sites.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<OwnerPattern>,
    /// Not these.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<OwnerPattern>,
    /// Only these kinds of data.
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<Workload>,
    /// If given, only these incidents: those of a plan that someone has agreed to.
    #[serde(skip_serializing_if = "is_default")]
    pub incident_ids: Option<Vec<String>>,
    /// Who can read the files that come back.
    #[serde(skip_serializing_if = "is_default")]
    pub sharing: SharingMode,
    /// Changes nothing, and reports what would be done.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
}

/// What a job did for each owner or, in a dry run, would do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TenantResult<T> {
    /// The tenant.
    pub tenant_id: TenantId,
    /// Whether this is only a plan.
    pub dry_run: bool,
    /// The OneDrives, the mailboxes and the sites, each sorted by name.
    pub owners: Vec<OwnerResult<T>>,
    /// What has failed that is no owner's. If a pattern matches nobody who has backups, nothing is
    /// done.
    pub errors: Vec<String>,
    /// Of a prune: the rules that it went by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<KeepPolicy>,
    /// Of a rollback's dry run: the least time that the real one takes under Graph's limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_seconds: Option<u64>,
    /// What the job, and those that it started, used of Graph and AWS.
    pub usage: JobUsage,
}

impl<T> TenantResult<T> {
    /// Returns a result without owners.
    pub(crate) fn new(tenant_id: TenantId, dry_run: bool) -> Self {
        Self {
            tenant_id,
            dry_run,
            owners: Vec::new(),
            errors: Vec::new(),
            policy: None,
            estimated_seconds: None,
            usage: JobUsage::default(),
        }
    }

    /// Whether it has succeeded for everyone.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty() && self.owners.iter().all(|it| it.problem.is_none())
    }
}

/// What a job for the whole tenant did for one OneDrive, mailbox or site.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OwnerResult<T> {
    /// Whose data.
    #[serde(flatten)]
    pub owner: Owner,
    /// The user's address or the site's URL, or else the id.
    pub name: String,
    /// The job that did it, whose own result says more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// The first thing that went wrong, if anything did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// What was done.
    #[serde(flatten)]
    pub counts: T,
}

/// The verification of one owner's newest snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VerifyCounts {
    /// The snapshot, if it could be opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// Whether the owner has an open incident, so that an intact snapshot may hold attacked data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspect: bool,
    /// Files that were read, or should have been.
    pub total_checked: u64,
    /// How many of them are intact.
    pub passed: u64,
    /// The size of those.
    pub bytes_checked: u64,
    /// Files that a sample left out.
    pub files_not_sampled: u64,
    /// Files whose stored copy is older than the snapshot, or that were never stored.
    pub files_not_current: u64,
}

/// The prune of one owner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PruneCounts {
    /// Whether the owner is on hold, and so was left alone.
    pub held: bool,
    /// How many snapshots stay.
    pub snapshots_kept: u64,
    /// How many snapshots are removed.
    pub snapshots_removed: u64,
    /// How many versions are removed from the history of files that stay.
    pub versions_removed: u64,
    /// Everything that is removed.
    pub freed: Volume,
    /// What Object Lock kept from being removed.
    pub retained: Volume,
}

/// The undoing of one owner's incident.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RollbackCounts {
    /// The incident.
    pub incident_id: String,
    /// The last clean snapshot, if one is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// When that was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub back_to: Option<Timestamp>,
    /// Files, or items of a mailbox, whose content was put back.
    pub files_restored: u64,
    /// Their size.
    pub bytes_restored: u64,
    /// Files and folders whose rename or move was undone.
    pub items_moved_back: u64,
    /// Files and folders that were added since, and are now in a `Rollback-` folder.
    pub items_set_aside: u64,
    /// Files and folders that could not be put right.
    pub items_not_restored: u64,
    /// Files and folders that came back closed to all but their owner and administrators.
    pub items_closed: u64,
    /// Whether the incident has been closed.
    pub incident_closed: bool,
    /// Only in a dry run: what the real one would cost, without retries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_cost: Option<PoolCost>,
}
