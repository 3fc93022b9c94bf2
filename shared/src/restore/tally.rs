//! What has come of one file, one page, or a whole job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{DriveAction, DriveChange, FileProblem, PoolCost, extend_listed};

/// What Graph charges for any write.
const UNITS_PER_WRITE: u64 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    /// Uploaded, or found intact.
    Files,
    Bytes,
    Renamed,
    Overwritten,
    Unchanged,
    /// Left out on purpose: not in the sample, or too new.
    PassedOver,
    Missed,
    /// Files and folders in `errors` and `skipped`, as if those had no limit.
    Problems,
    /// Files and folders that the application was not allowed to write.
    Denied,
    Folders,
    MovedBack,
    SetAside,
    /// Requests that a dry run leaves out.
    ForeseenWrites,
    ForeseenLookups,
    /// Lookups that only a dry run makes.
    Probes,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    counts: BTreeMap<Count, u64>,
    pub changes: Vec<DriveChange>,
    pub errors: Vec<FileProblem>,
    pub skipped: Vec<FileProblem>,
    /// Left out, and no failure.
    pub passed_over: Vec<FileProblem>,
    pub warnings: Vec<String>,
}

impl Tally {
    pub fn count(&mut self, what: Count, more: u64) {
        let count = self.counts.entry(what).or_default();
        *count = count.saturating_add(more);
    }

    pub fn get(&self, what: Count) -> u64 {
        self.counts.get(&what).copied().unwrap_or_default()
    }

    pub fn has_counts(&self) -> bool {
        !self.counts.is_empty()
    }

    /// Whether any change to a drive has gone through.
    pub fn has_written(&self) -> bool {
        [Count::Files, Count::Folders, Count::MovedBack, Count::SetAside].into_iter().any(|what| self.get(what) > 0)
    }

    pub fn list(&mut self, action: DriveAction, path: String, previous_path: Option<String>) {
        self.changes.push(DriveChange { action, path, previous_path, size: None });
    }

    pub fn note(&mut self, id: &str, path: &str, setback: Setback) {
        self.count(Count::Problems, 1);
        if setback.is_denied {
            self.count(Count::Denied, 1);
        }
        let problem = FileProblem { file_id: id.to_owned(), path: path.to_owned(), reason: setback.reason };
        if setback.is_skip { &mut self.skipped } else { &mut self.errors }.push(problem);
    }

    /// Notes a file, and counts it.
    pub fn miss(&mut self, id: &str, path: &str, setback: Setback) {
        self.note(id, path, setback);
        self.count(Count::Missed, 1);
    }

    pub fn add(&mut self, more: Self) {
        more.counts.into_iter().for_each(|(what, more)| self.count(what, more));
        extend_listed(&mut self.changes, more.changes);
        extend_listed(&mut self.errors, more.errors);
        extend_listed(&mut self.skipped, more.skipped);
        extend_listed(&mut self.passed_over, more.passed_over);
        extend_listed(&mut self.warnings, more.warnings);
    }

    /// What the real run would cost, given what its dry run has.
    pub fn estimate(&self, spent: PoolCost) -> PoolCost {
        let (writes, lookups) = (self.get(Count::ForeseenWrites), self.get(Count::ForeseenLookups));
        let instead = |spent: u64| (spent + lookups).saturating_sub(self.get(Count::Probes));
        PoolCost {
            requests: instead(spent.requests) + writes,
            resource_units: instead(spent.resource_units) + writes * UNITS_PER_WRITE,
        }
    }
}

/// Why a file is not restored, or not intact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setback {
    pub reason: String,
    /// Nothing failed, but the file cannot be restored as things stand.
    pub is_skip: bool,
    is_denied: bool,
}

impl Setback {
    pub fn error(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_skip: false, is_denied: false }
    }

    pub fn skip(reason: impl ToString) -> Self {
        Self { is_skip: true, ..Self::error(reason) }
    }

    pub fn denied(reason: impl ToString) -> Self {
        Self { is_denied: true, ..Self::error(reason) }
    }
}
