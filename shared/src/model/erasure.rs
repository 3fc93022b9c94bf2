//! Erasure: what to delete, and what is left afterwards.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{JobUsage, Owner, Workload};

/// What to delete of an owner or site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DeleteOptions {
    /// The one snapshot to delete, of which only the manifest is removed. `None` erases everything.
    #[serde(alias = "snapshot", alias = "at")]
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "not_null")]
    pub snapshot_id: Option<String>,
}

impl DeleteOptions {
    /// Erases all that is stored for the owner or site.
    pub fn everything() -> Self {
        Self { snapshot_id: None }
    }

    /// Deletes one snapshot, named by its id, as `latest` or by an instant.
    pub fn snapshot(snapshot_id: impl Into<String>) -> Self {
        Self { snapshot_id: Some(snapshot_id.into()) }
    }
}

/// Refuses `null`, so that a script that failed to find its snapshot does not erase them all.
fn not_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    String::deserialize(deserializer).map(Some)
}

/// How to purge a tenant. There is nothing to choose.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PurgeOptions {}

/// What a deletion or a purge has removed, and what is left.
///
/// Every version of an object counts once, and a delete marker never. Manifests are not counted as
/// objects.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeleteResult {
    /// Whose backups. `None` for a purge.
    #[serde(flatten)]
    pub owner: Option<Owner>,
    /// The snapshot, if only one was to be deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// Manifests that are gone.
    pub deleted_manifests: u64,
    /// Other objects that are gone.
    pub deleted_objects: u64,
    /// The size of both.
    pub deleted_bytes: u64,
    /// Unfinished uploads that are gone.
    pub aborted_uploads: u64,
    /// Manifests that Object Lock keeps.
    pub retained_manifests: u64,
    /// Other objects that Object Lock keeps.
    pub retained_objects: u64,
    /// When the last of those locks ends. A legal hold has no date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_until: Option<Timestamp>,
    /// The first 100 of the snapshots that Object Lock keeps.
    pub retained_snapshots: Vec<RetainedSnapshot>,
    /// Objects that were left because something that could not be deleted may need them.
    pub spared_objects: u64,
    /// Objects, manifests and uploads that the store refused to delete without naming a lock.
    pub failed_objects: u64,
    /// Why, for the first 20.
    pub errors: Vec<String>,
    /// What else has to be done before a later run can finish.
    pub warnings: Vec<String>,
    /// The replicas that were given these backups, and may still hold them. An erasure never
    /// deletes from a replica.
    #[serde(default)]
    pub replicas: Vec<RemainingReplica>,
    /// The other workloads in which the same user still has backups in this store. A user's
    /// OneDrive and mailbox are erased apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub still_stored: Vec<Workload>,
    /// The id of an earlier, unfinished job that had chosen this snapshot. This job finished that
    /// deletion, and deleted no other snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finishes_job: Option<String>,
    /// For a purge, whether the data key is gone. It stays while anything else does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_deleted: Option<bool>,
    /// What the job used of Graph and AWS.
    pub usage: JobUsage,
}

impl DeleteResult {
    /// Whether everything that was to be deleted is gone.
    pub fn is_complete(&self) -> bool {
        self.retained_manifests + self.retained_objects + self.spared_objects + self.failed_objects
            == 0
    }
}

/// A replica that may still hold what has been erased.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemainingReplica {
    /// The replica's name at the time of the copy.
    pub name: String,
    /// Its bucket or directory, unless the record of that is damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The command that erases the same there.
    pub command: String,
    /// Whether it has the record of this erasure. If not, the next replication copies the record.
    pub was_told: bool,
}

impl RemainingReplica {
    /// Returns the command that erases an owner in a replica or, without an owner, purges the
    /// replica. A replica is named after its settings file.
    pub(crate) fn command(name: &str, owner: Option<&Owner>) -> String {
        let what = match owner {
            Some(owner) => format!("{} delete {}", owner.workload(), owner.command_flag()),
            None => "delete --purge".to_owned(),
        };
        format!("svc {what} --target-config {name}.json")
    }
}

impl Owner {
    /// Returns the flag that names this owner by id in a command for the whole tenant.
    pub(crate) fn tenant_flag(&self) -> String {
        match self {
            Self::Mailbox(id) => format!("--mailbox {id}"),
            _ => self.command_flag(),
        }
    }

    /// Returns the flag that names this owner by id in a command of its workload.
    pub(crate) fn command_flag(&self) -> String {
        match self {
            Self::User(id) | Self::Mailbox(id) => format!("-o {id}"),
            Self::Site(id) => format!("--site {id}"),
        }
    }

    /// Returns the owner of the same user's other data: a OneDrive's mailbox, and the reverse.
    pub(crate) fn counterpart(&self) -> Option<Self> {
        match self {
            Self::User(id) => Some(Self::Mailbox(id.clone())),
            Self::Mailbox(id) => Some(Self::User(id.clone())),
            Self::Site(_) => None,
        }
    }
}

/// A snapshot that Object Lock has kept from being deleted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RetainedSnapshot {
    /// Whose it is.
    #[serde(flatten)]
    pub owner: Owner,
    /// Its id.
    pub snapshot_id: String,
    /// When its lock ends. `None` under a legal hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_until: Option<Timestamp>,
}
