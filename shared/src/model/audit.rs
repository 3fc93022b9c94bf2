//! The record of who did what with a tenant's backups.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Owner;
use crate::error::Error;
use crate::util::is_default;

/// Which records to list. The default is the newest 100.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditOptions {
    /// Only operations that started at or after this time.
    pub since: Option<Timestamp>,
    /// Only this [`AuditRecord::operation`].
    pub operation: Option<String>,
    /// The most records to list.
    pub limit: usize,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { since: None, operation: None, limit: 100 }
    }
}

/// One operation that exported, changed or removed data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The job's id, or a random id for an operation that is not a job.
    pub id: String,
    /// One of [`Self::OPERATIONS`].
    pub operation: String,
    /// When it was asked for.
    pub began_at: Timestamp,
    /// Who asked: `user@machine` as the asking process gave it and then, for a queued job, the AWS
    /// principal that SQS says sent the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<String>,
    /// The AWS principal that SQS says sent the message on which the job began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The owner or site, unless the operation was about the whole tenant.
    #[serde(flatten)]
    pub owner: Option<Owner>,
    /// The options that it was given.
    pub request: Map<String, Value>,
    /// `None` while it is running. It stays `None` if its process was killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<AuditOutcome>,
    /// Why some or all of the record cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
    /// Whether an erasure has removed addresses and paths from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub redacted: bool,
}

impl AuditRecord {
    /// The names of all recorded operations. Those from `backup` on are only recorded by a stack:
    /// when it refuses them, or when they ask for a copy or a retention that is not in the tenant's
    /// policy.
    pub const OPERATIONS: &[&str] = &[
        "restore",
        "restore_version",
        "rollback",
        "save",
        "prune",
        "delete",
        "purge",
        "rewrap",
        "dismiss",
        "hold",
        "remove_hold",
        "acknowledge",
        "remove_acknowledgement",
        "rollback_incidents",
        "drill",
        "backup",
        "backup_all",
        "verify",
        "verify_all",
        "prune_all",
        "replicate",
        "rehydrate",
    ];
}

/// How an operation ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditOutcome {
    /// When the operation ended.
    pub ended_at: Timestamp,
    /// 0 for success, 2 for a partial result, 1 for a failure or a cancellation.
    pub exit_code: u8,
    /// What stopped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The counts and ids of its result, without the lists.
    pub result: Map<String, Value>,
}

impl AuditOutcome {
    /// Keeps only the scalar fields of `result`, because its lists can hold file names.
    pub(crate) fn new(
        ended_at: Timestamp,
        exit_code: u8,
        error: Option<Error>,
        result: Value,
    ) -> Self {
        let mut result = fields_of(result);
        result.retain(|_, value| !value.is_array() && !value.is_object() && !value.is_null());
        Self { ended_at, exit_code, error, result }
    }
}

/// Returns the fields of a JSON object, or no fields for any other value.
pub(crate) fn fields_of(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}
