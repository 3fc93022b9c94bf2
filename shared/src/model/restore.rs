//! The options and the results of restore and verify.

use serde::{Deserialize, Serialize};

use super::{GraphCost, Owner};

/// What to restore, and where to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    #[serde(alias = "snapshot", alias = "at")]
    pub snapshot_id: String,
    /// The user or site that receives the files, if not the one they came from.
    #[serde(default, alias = "target_owner", alias = "target_site", skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The folder to restore into, made if need be. The default is a new `/Restore-<time>`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// What to do when a file of the same name is already there.
    #[serde(default, alias = "conflict")]
    pub conflict_behavior: Conflict,
}

impl RestoreOptions {
    /// Restores a whole snapshot into a new folder of its own owner or site.
    pub fn new(snapshot_id: impl Into<String>) -> Self {
        Self { snapshot_id: snapshot_id.into(), target: None, destination: None, conflict_behavior: Conflict::Rename }
    }
}

/// What a restore does when a file's name is taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Conflict {
    /// Keep both, with a number after the restored file's name.
    #[default]
    Rename,
    /// Overwrite the file that is there.
    Replace,
    /// Leave the file that is there, and report an error.
    Fail,
}

/// A file or folder, and what is wrong with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileProblem {
    /// Its id in the drive that it came from.
    pub file_id: String,
    /// Its path in the snapshot.
    pub path: String,
    /// What is wrong.
    pub reason: String,
}

/// What a restore did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RestoreResult {
    /// Whose snapshot.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that was restored.
    pub snapshot_id: String,
    /// The id of the user or site that received the files.
    pub target_id: String,
    /// The folder that they are in.
    pub destination: String,
    /// Files that were uploaded.
    pub files_restored: u64,
    /// Their size.
    pub bytes_restored: u64,
    /// Folders that were made, the destination included.
    pub folders_created: u64,
    /// Files that could not be restored.
    pub errors: Vec<FileProblem>,
    /// Files that were left out: their content was never stored, or their path is too long.
    pub skipped: Vec<FileProblem>,
    /// How many files are in, or did not fit in, `errors` and `skipped`.
    pub files_not_restored: u64,
    /// Notes, such as files whose stored copy is older than the snapshot.
    pub warnings: Vec<String>,
    /// What the restore cost in Graph requests.
    pub graph_cost: GraphCost,
}

impl RestoreResult {
    /// Whether every file and folder of the snapshot is back.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty() && self.skipped.is_empty()
    }
}

/// What to verify.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    #[serde(alias = "snapshot", alias = "at")]
    pub snapshot_id: String,
}

impl VerifyOptions {
    /// Verifies every file of a snapshot.
    pub fn new(snapshot_id: impl Into<String>) -> Self {
        Self { snapshot_id: snapshot_id.into() }
    }
}

/// What a verification found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VerifyResult {
    /// Whose snapshot.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that was verified.
    pub snapshot_id: String,
    /// Files whose content was read, authenticated and hashed, or should have been.
    pub total_checked: u64,
    /// How many of them are intact and in the version index.
    pub passed: u64,
    /// The size of those.
    pub bytes_checked: u64,
    /// The ids of the others.
    pub failed_file_ids: Vec<String>,
    /// The same files, with paths and reasons.
    pub failures: Vec<FileProblem>,
    /// Notes, such as files that the backup could not store.
    pub warnings: Vec<String>,
    /// What it cost in Graph requests to look up the owner or site.
    pub graph_cost: GraphCost,
}

impl VerifyResult {
    /// Whether every stored file is intact.
    pub fn is_intact(&self) -> bool {
        self.passed == self.total_checked
    }
}
