//! The options and the result of a verification.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FileProblem, GraphCost, JobUsage, Owner};
use crate::error::{Error, Result};

/// What to verify.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    #[serde(alias = "snapshot", alias = "at")]
    pub snapshot_id: String,
    /// Checks only about this share of the files, and at least one. Samples of the newest snapshot
    /// take turns, so that [a number of them](Percent::runs_to_read_all) read every file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Percent>,
}

impl VerifyOptions {
    /// Verifies every file of a snapshot.
    pub fn new(snapshot_id: impl Into<String>) -> Self {
        Self { snapshot_id: snapshot_id.into(), sample: None }
    }
}

impl<S: AsRef<str> + ?Sized> From<&S> for VerifyOptions {
    fn from(snapshot_id: &S) -> Self {
        Self::new(snapshot_id.as_ref())
    }
}

/// A share above 0 and up to 100, written as a number such as `5` or `0.5`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Percent(f64);

impl Percent {
    /// Returns how many samples of this share it takes to read every file.
    pub fn runs_to_read_all(self) -> u32 {
        (100.0 / self.0).ceil() as u32
    }
}

// It is never NaN.
impl Eq for Percent {}

impl TryFrom<f64> for Percent {
    type Error = Error;

    fn try_from(percent: f64) -> Result<Self> {
        if percent > 0.0 && percent <= 100.0 {
            return Ok(Self(percent));
        }
        Err(Error::invalid("a percentage is a number above 0 and up to 100, such as 5 or 0.5"))
    }
}

impl From<Percent> for f64 {
    fn from(percent: Percent) -> Self {
        percent.0
    }
}

impl FromStr for Percent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.trim()
            .trim_end_matches('%')
            .trim_end()
            .replace(',', ".")
            .parse()
            .unwrap_or(f64::NAN)
            .try_into()
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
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
    /// How many of them are intact, with their version index and their older versions.
    pub passed: u64,
    /// The size of those.
    pub bytes_checked: u64,
    /// Older versions of the checked files that were read and are intact.
    #[serde(default)]
    pub versions_checked: u64,
    /// Files that a sample left out.
    pub files_not_sampled: u64,
    /// Of a sample that has taken its turn: how many in a row read every file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs_to_read_all: Option<u32>,
    /// Files whose stored copy is older than the snapshot, whether or not they fit in `warnings`.
    pub files_stale: u64,
    /// Files whose content was never stored.
    pub files_never_stored: u64,
    /// Drives or libraries that no backup had been able to read, of which the snapshot holds
    /// nothing.
    pub drives_never_read: u64,
    /// The ids of the files that were checked and did not pass.
    pub failed_file_ids: Vec<String>,
    /// What is damaged, with paths and reasons: files, older versions, and pages that list files or
    /// changes.
    pub errors: Vec<FileProblem>,
    /// Notes, such as files that the backup could not store.
    pub warnings: Vec<String>,
    /// What it cost in Graph requests to look up the owner or site.
    pub graph_cost: GraphCost,
    /// What the job used of Graph and AWS.
    pub usage: JobUsage,
}

impl VerifyResult {
    /// Whether everything that was checked is intact.
    pub fn is_intact(&self) -> bool {
        self.passed == self.total_checked && self.errors.is_empty()
    }

    /// Says what is wrong in one sentence that names no file, if anything is.
    pub(crate) fn problem(&self) -> Option<String> {
        let checked = self.total_checked;
        match checked.saturating_sub(self.passed) {
            0 if self.is_intact() => None,
            0 => Some("Some pages of the snapshot cannot be read.".to_owned()),
            failed => Some(format!(
                "{failed} of the {checked} file(s) that were checked cannot be restored."
            )),
        }
    }
}

/// The last verification of an owner's newest snapshot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// When it ended.
    pub verified_at: Timestamp,
    /// The snapshot.
    pub snapshot_id: String,
    /// Whether all that it checked was intact.
    pub intact: bool,
    /// How many files it checked.
    pub files_checked: u64,
    /// The share that it was to check, unless that was everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Percent>,
    /// Every file that has been there since this time has been read since, by one whole
    /// verification or by samples in turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub all_read_since: Option<Timestamp>,
}
