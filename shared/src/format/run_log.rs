//! How an owner's backups have gone, day by day.
//!
//! A run that gets to its end says so in the cursor, which it writes anyway. One that fails may not
//! touch the cursor, and leaves a note under the day's date.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::error::Error;
use crate::model::{FailedItem, REPORTED_DAYS};

/// The cursor is read by every run and every report, so it names only the first few.
const MAX_PROBLEMS: usize = 10;
const MAX_CAUSES: usize = 1000;

/// The runs that got to their end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunLog {
    /// The last of each day, oldest first.
    pub recent: Vec<EndedRun>,
    pub last_good_at: Option<Timestamp>,
    /// The first of the last run's failures, in words.
    pub problems: Vec<String>,
    /// A hash for each of them, if there are not too many. See [`RunFailure::causes`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub causes: BTreeSet<String>,
}

/// How one backup has failed, in a form that can be compared with another's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunFailure {
    pub count: u64,
    /// A hash of what has failed and why, for each failure.
    pub causes: BTreeSet<String>,
}

impl RunFailure {
    /// Returns the failure of a backup that has ended in an error.
    pub fn of_error(error: &Error) -> Self {
        Self { count: 1, causes: [cause_of(&error.to_string())].into() }
    }

    /// Whether every cause is recorded.
    pub fn is_known(&self) -> bool {
        (1..=MAX_CAUSES).contains(&self.causes.len())
    }
}

fn cause_of(problem: &str) -> String {
    Checksum::of(FailedItem::cause_in(problem).as_bytes()).short()
}

/// A run that got to its end, and how many things it failed to store.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct EndedRun {
    pub at: Timestamp,
    pub failures: u64,
}

impl RunLog {
    /// Records a run in place of any earlier one of the same day. Safe to repeat.
    pub fn record(&mut self, run: EndedRun, problems: impl IntoIterator<Item = String>) {
        self.recent.retain(|earlier| earlier.at.utc_date() < run.at.utc_date());
        self.recent.push(run);
        self.recent.drain(..self.recent.len().saturating_sub(REPORTED_DAYS));
        self.problems.clear();
        self.causes.clear();
        self.add_problems(problems);
        if run.failures == 0 {
            self.last_good_at = Some(run.at);
        }
    }

    /// Counts what a history job has failed to store against the last run.
    pub fn add_failures(&mut self, count: u64, problems: impl IntoIterator<Item = String>) {
        if let Some(last) = self.recent.last_mut() {
            last.failures = last.failures.saturating_add(count);
        }
        self.add_problems(problems);
    }

    /// Returns how the last run has failed, if it has.
    pub fn failure(&self) -> Option<RunFailure> {
        let count = self.recent.last()?.failures;
        (count > 0).then(|| RunFailure { count, causes: self.causes.clone() })
    }

    fn add_problems(&mut self, problems: impl IntoIterator<Item = String>) {
        for problem in problems {
            // One more than the limit shows that some are missing.
            if self.causes.len() <= MAX_CAUSES {
                self.causes.insert(cause_of(&problem));
            }
            if self.problems.len() < MAX_PROBLEMS {
                self.problems.push(problem);
            }
        }
    }
}

/// A backup that ended in an error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FailedRun {
    pub at: Timestamp,
    pub error: Error,
}
