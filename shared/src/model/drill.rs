//! The options and the result of a drill, which restores a sample of the backups into a test
//! account, compares it and removes it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{OwnerPattern, TenantResult, Workload};
use crate::error::{Error, Result};
use crate::util::is_default;

const USUAL_OWNERS: u32 = 10;
const USUAL_ITEMS: u32 = 10;
const USUAL_DAYS: u32 = 7;
const MAX_OWNERS: u32 = 1000;
const MAX_ITEMS: u32 = 500;
const MAX_DAYS: u32 = 366;

/// What a drill restores, and where. What is left unset is taken from the policy's [`DrillPolicy`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DrillOptions {
    /// The address or the id of the test account, whose OneDrive and mailbox receive the sample.
    #[serde(skip_serializing_if = "is_default")]
    pub target_owner: Option<String>,
    /// How many OneDrives, mailboxes and sites are sampled. The default is 10.
    #[serde(skip_serializing_if = "is_default")]
    pub owners: Option<u32>,
    /// How many files or messages are taken from each. The default is 10.
    #[serde(skip_serializing_if = "is_default")]
    pub items: Option<u32>,
    /// Only these users and sites.
    #[serde(skip_serializing_if = "is_default")]
    pub include: Vec<OwnerPattern>,
    /// Not these, nor those that the policy keeps out of drills.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<OwnerPattern>,
    /// Only these kinds of data.
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<Workload>,
}

impl DrillOptions {
    /// Restores a sample of the usual size into this test account.
    pub fn new(target_owner: impl Into<String>) -> Self {
        Self { target_owner: Some(target_owner.into()), ..Self::default() }
    }

    /// Returns the options with what they leave unset taken from a policy, but for its exclusions.
    pub(crate) fn or(mut self, policy: Option<DrillPolicy>) -> Self {
        let Some(policy) = policy else { return self };
        self.target_owner = self.target_owner.or(Some(policy.target_owner));
        (self.owners, self.items) = (self.owners.or(policy.owners), self.items.or(policy.items));
        if self.workloads.is_empty() {
            self.workloads = policy.workloads;
        }
        self
    }

    /// Returns how many owners are sampled, and how many items of each.
    pub(crate) fn size(&self) -> (usize, usize) {
        (self.owners.unwrap_or(USUAL_OWNERS) as usize, self.items.unwrap_or(USUAL_ITEMS) as usize)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.target_owner.as_ref().is_none_or(|name| name.trim().is_empty()) {
            return Err(Error::invalid(
                "A drill needs a test account to restore into. Name one with --target-owner, or as \
                 the target_owner of the policy's drill.",
            ));
        }
        check_range("owners", self.owners, MAX_OWNERS)?;
        check_range("items", self.items, MAX_ITEMS)
    }
}

/// The drill that follows a backup of the tenant with upkeep, whenever one is due.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DrillPolicy {
    /// See [`DrillOptions::target_owner`].
    pub target_owner: String,
    /// How many days after a drill that passed the next is due. The default is 7.
    #[serde(default, skip_serializing_if = "is_default")]
    pub every_days: Option<u32>,
    /// See [`DrillOptions::owners`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub owners: Option<u32>,
    /// See [`DrillOptions::items`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub items: Option<u32>,
    /// The users and sites whose data no drill copies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<OwnerPattern>,
    /// See [`DrillOptions::workloads`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub workloads: Vec<Workload>,
}

impl DrillPolicy {
    /// Returns how many days lie between two drills.
    pub fn days(&self) -> u32 {
        self.every_days.unwrap_or(USUAL_DAYS)
    }

    /// Returns the time between two drills.
    pub(crate) fn interval(&self) -> Duration {
        Duration::from_secs(u64::from(self.days()) * 24 * 3600)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        check_range("every_days", self.every_days, MAX_DAYS)?;
        DrillOptions::default().or(Some(self.clone())).validate()
    }
}

fn check_range(name: &str, value: Option<u32>, most: u32) -> Result<()> {
    match value {
        Some(value) if !(1..=most).contains(&value) => {
            Err(Error::invalid(format!("A drill's {name} is from 1 to {most}, and not {value}.")))
        }
        _ => Ok(()),
    }
}

/// What a drill found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrillResult {
    /// The verdict and the totals, as they are recorded.
    pub summary: DrillSummary,
    /// The sample of each owner.
    #[serde(flatten)]
    pub sample: TenantResult<DrillCounts>,
    /// Notes that do not affect the verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// The record of a drill. It names nobody.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrillSummary {
    /// The job.
    pub job_id: String,
    /// When it began.
    pub began_at: Timestamp,
    /// Whether the whole sample came back as it is stored, and has been removed again.
    pub passed: bool,
    /// How many OneDrives, mailboxes and sites were sampled.
    pub owners: u64,
    /// The files and messages of the sample.
    pub items: u64,
    /// How many of them were read back and found to be the same.
    pub items_identical: u64,
    /// How many are of a kind that SharePoint changes as it stores it, and came back changed, with
    /// a fitting size.
    pub items_rewritten: u64,
    /// The size of what was restored.
    pub bytes_restored: u64,
    /// For how long restores were under way.
    pub restore_seconds: f64,
}

/// One owner's part of a drill.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DrillCounts {
    /// The snapshot that was sampled, if it could be opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// The files or messages of the sample.
    pub items: u64,
    /// See [`DrillSummary::items_identical`].
    pub items_identical: u64,
    /// See [`DrillSummary::items_rewritten`].
    pub items_rewritten: u64,
    /// How many came back otherwise, or not at all.
    pub items_wrong: u64,
    /// The size of what was restored.
    pub bytes_restored: u64,
    /// When the restore was started, and when it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_between: Option<(Timestamp, Timestamp)>,
}

/// The last drill that sampled an owner.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OwnerDrill {
    /// When it began.
    pub drilled_at: Timestamp,
    /// Whether all of this owner's sample came back as it is stored.
    pub passed: bool,
    /// How many files or messages that was.
    pub items: u64,
}
