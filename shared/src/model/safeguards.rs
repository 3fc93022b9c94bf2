//! What a report says of one owner besides its status: what can be restored, and what protects it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{IncidentEvidence, LockMode};

/// The newest state that an owner's data can be restored to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecoveryPoint {
    /// The newest snapshot.
    pub snapshot_id: String,
    /// When it was taken.
    pub taken_at: Timestamp,
    /// When a backup last found that nothing had changed since then. Otherwise it is `taken_at`.
    pub as_of: Timestamp,
}

/// The Object Lock on an owner's newest snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SnapshotLock {
    /// Who can lift it.
    pub mode: LockMode,
    /// When it runs out.
    pub until: Timestamp,
    /// Whether the store says so. If it would not answer, this is what the backup has recorded.
    pub confirmed: bool,
}

/// How far one replica is behind, by the primary store's records of what has been copied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplicaLag {
    /// The replica's name.
    pub replica: String,
    /// Whether the tenant's policy copies this owner to it.
    pub in_policy: bool,
    /// The newest snapshot that it has been given. `None` if no copy is on record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// Since when there has been a newer snapshot than that. `None` if it is up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind_since: Option<Timestamp>,
    /// How long that is. It is 0 if the replica is up to date.
    pub lag_seconds: u64,
    /// Whether the policy copies to it, and it lags by more than the report's `max_age`.
    pub overdue: bool,
}

/// An incident that was open at some time in a report's period.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReportedIncident {
    /// `inc-…`.
    pub incident_id: String,
    /// The start of the first backup that found any of the evidence.
    pub since: Timestamp,
    /// The start of the backup that found enough evidence to open the incident.
    pub opened_at: Timestamp,
    /// What had happened to the files.
    pub evidence: IncidentEvidence,
    /// When it was closed. `None` if it is still open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Timestamp>,
    /// The snapshot that a rollback has closed it with. `None` if a person has dismissed it, or it
    /// is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<String>,
}
