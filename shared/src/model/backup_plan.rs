//! What a backup of a whole tenant would cover, and what its first backups would take.

use serde::{Deserialize, Serialize};

use super::{BackupAllOptions, Owner, S3Prices, Selection, TenantId, Workload};

impl From<Selection> for BackupAllOptions {
    fn from(Selection { include, exclude, workloads }: Selection) -> Self {
        Self { include, exclude, workloads, ..Self::default() }
    }
}

/// What a backup of a whole tenant would cover.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackupAllPlan {
    /// The tenant.
    pub tenant_id: TenantId,
    /// The OneDrives, the mailboxes and the sites, each sorted by name.
    pub owners: Vec<PlannedOwner>,
    /// Why someone may be missing.
    pub errors: Vec<String>,
    /// What would not be covered, without affecting health.
    pub warnings: Vec<String>,
    /// What the first backups among them would take. `None` if every owner has a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<FirstBackupEstimate>,
}

/// A OneDrive, a mailbox or a site that would be backed up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedOwner {
    /// Whose data.
    #[serde(flatten)]
    pub owner: Owner,
    /// The user's address or the site's URL, or else the id.
    pub name: String,
    /// Whether it has no snapshot yet.
    pub is_first: bool,
    /// About how many files or messages a first backup would store. `None` if that is unknown, or
    /// it has a snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<u64>,
    /// Their size, without older versions, on the same terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

/// An estimate for the owners that have no snapshot yet. A figure is `None` if Graph has told too
/// little for it. Unless `unknown` is empty, the others leave something out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FirstBackupEstimate {
    /// What there is to store, for each workload that has such owners.
    pub workloads: Vec<WorkloadEstimate>,
    /// How many older versions of files would be stored.
    pub older_versions: Option<u64>,
    /// Their size.
    pub older_version_bytes: Option<u64>,
    /// What it takes until every owner has a snapshot.
    pub until_snapshots: Option<Milestone>,
    /// What it takes, from the start, until the older versions are stored too.
    pub until_history: Option<Milestone>,
    /// The size of all that is stored in one store, before compression.
    pub storage_bytes: Option<u64>,
    /// What S3 would charge.
    pub bill: Option<S3Bill>,
    /// The prices of that bill.
    pub prices: S3Prices,
    /// What Graph did not tell, and why.
    pub unknown: Vec<String>,
    /// What the figures rest on, as sentences.
    pub assumptions: Vec<String>,
}

/// What the first backups of one workload would store.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadEstimate {
    /// The kind of data.
    pub workload: Workload,
    /// How many of its owners have no snapshot.
    pub owners: u64,
    /// How many of those the figures leave out, in whole or in part.
    pub owners_unknown: u64,
    /// Their files or messages.
    pub files: Option<u64>,
    /// The size of those, without older versions.
    pub bytes: Option<u64>,
}

/// What it takes to reach one point of a first backup.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Milestone {
    /// The least time that Microsoft's limits allow.
    pub seconds: u64,
    /// The limit that takes longest.
    pub limited_by: Bottleneck,
    /// Resource units of the budget for OneDrive and SharePoint.
    pub graph_units: u64,
    /// Requests to mailboxes, which have limits of their own.
    pub mailbox_requests: u64,
}

/// A limit of Microsoft's that sets the pace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bottleneck {
    /// The tenant's resource units for a minute and for a day.
    GraphBudget,
    /// The bytes that OneDrive and SharePoint serve in an hour.
    Bandwidth,
    /// The requests that each mailbox takes.
    Mailboxes,
}

/// What S3 would charge, in US dollars, with the policy's replicas.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct S3Bill {
    /// Once, for the requests of the first backups.
    pub first_backup: f64,
    /// Each month, for storage.
    pub monthly_storage: f64,
    /// Each month, for the requests of the nightly backups and of Object Lock.
    pub monthly_requests: f64,
    /// The sum of those two.
    pub monthly: f64,
}
