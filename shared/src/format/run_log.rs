//! How an owner's backups have gone, day by day.
//!
//! A run that gets to its end says so in the cursor, which it writes anyway. One that fails may not
//! touch the cursor, and leaves a note under the day's date.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::TimeExt;
use crate::error::Error;
use crate::model::REPORTED_DAYS;

/// The cursor is read by every run and every report, so it names only the first few.
const MAX_PROBLEMS: usize = 10;

/// The runs that got to their end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunLog {
    /// The last of each day, oldest first.
    pub recent: Vec<EndedRun>,
    pub last_good_at: Option<Timestamp>,
    /// The first of the last run's failures, in words.
    pub problems: Vec<String>,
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
        self.problems = problems.into_iter().take(MAX_PROBLEMS).collect();
        if run.failures == 0 {
            self.last_good_at = Some(run.at);
        }
    }

    /// Counts what a history job has failed to store against the last run.
    pub fn add_failures(&mut self, count: u64, problems: impl IntoIterator<Item = String>) {
        if let Some(last) = self.recent.last_mut() {
            last.failures = last.failures.saturating_add(count);
        }
        self.problems.extend(problems);
        self.problems.truncate(MAX_PROBLEMS);
    }
}

/// A backup that ended in an error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FailedRun {
    pub at: Timestamp,
    pub error: Error,
}
