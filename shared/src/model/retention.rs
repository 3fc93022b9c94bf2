//! Object Lock: what a store can do, and what can be asked of it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Who can lift a lock before its date.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LockMode {
    /// Those who have the right to bypass it. svc never deletes with that right.
    #[default]
    Governance,
    /// Nobody, not even the account's root user.
    Compliance,
}

impl fmt::Display for LockMode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Governance => "governance",
            Self::Compliance => "compliance",
        })
    }
}

/// How long to lock for, and how firmly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retention {
    /// From 1 to 36,500.
    pub days: u32,
    /// Who can lift the lock.
    pub mode: LockMode,
}

impl Retention {
    /// A lock of at least `days` days.
    pub fn new(days: u32, mode: LockMode) -> Self {
        Self { days, mode }
    }
}
