//! How an owner's backups have gone, day by day.
//!
//! A run that gets to its end says so in the cursor, which it writes anyway. One that fails may not
//! touch the cursor, and leaves a note under the day's date.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::error::Error;
use crate::model::FailedItem;

/// The cursor is read by every run and every report, so it names only the first few.
const MAX_PROBLEMS: usize = 10;
const MAX_CAUSES: usize = 1000;
const RECENT_RUNS: usize = 30;
/// With the recent runs, that is enough for a report on any quarter of the past year.
const EARLIER_DAYS: usize = 400;

/// The runs that got to their end.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunLog {
    /// The last of each day, oldest first.
    pub recent: Vec<EndedRun>,
    /// The days before those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earlier: Option<EarlierDays>,
    pub last_good_at: Option<Timestamp>,
    /// The first of the last run's failures, in words.
    pub problems: Vec<String>,
    /// A hash for each of them, if there are not too many. See [`RunFailure::causes`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub causes: BTreeSet<String>,
}

/// A row of days with one character for each, so that a year adds little to the cursor.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct EarlierDays {
    since: Date,
    marks: String,
}

impl EarlierDays {
    const WHOLE: char = '+';
    const PARTIAL: char = '!';
    const NO_RUN: char = '-';

    /// Returns the row with `run` as its last day.
    fn ending_with(row: Option<Self>, run: EndedRun) -> Self {
        let day = run.at.utc_date();
        let Self { since, marks } =
            row.filter(|row| row.since <= day).unwrap_or(Self { since: day, marks: String::new() });
        let days_before = (day - since).get_days().unsigned_abs() as usize;
        let dropped = (days_before + 1).saturating_sub(EARLIER_DAYS);
        let before = marks.chars().chain(std::iter::repeat(Self::NO_RUN)).take(days_before);
        let mark = if run.failures == 0 { Self::WHOLE } else { Self::PARTIAL };
        Self {
            since: since.saturating_add((dropped as i64).days()),
            marks: before.skip(dropped).chain([mark]).collect(),
        }
    }

    fn runs(&self) -> impl Iterator<Item = (Date, bool)> {
        let days = self.since.series(1.day()).zip(self.marks.chars());
        days.filter(|(_, mark)| [Self::WHOLE, Self::PARTIAL].contains(mark))
            .map(|(day, mark)| (day, mark == Self::WHOLE))
    }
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
        for old in self.recent.drain(..self.recent.len().saturating_sub(RECENT_RUNS)) {
            self.earlier = Some(EarlierDays::ending_with(self.earlier.take(), old));
        }
        self.problems.clear();
        self.causes.clear();
        self.add_problems(problems);
        if run.failures == 0 {
            self.last_good_at = Some(run.at);
        }
    }

    /// Returns the days on which a run got to its end, oldest first, and for each whether its last
    /// run left nothing out.
    pub fn days(&self) -> impl Iterator<Item = (Date, bool)> {
        let recent = self.recent.iter().map(|run| (run.at.utc_date(), run.failures == 0));
        // Only a wrong clock can have put later days into the row.
        let first_recent = self.recent.first().map(|run| run.at.utc_date());
        let earlier = self.earlier.iter().flat_map(EarlierDays::runs);
        earlier.take_while(move |(day, _)| Some(*day) < first_recent).chain(recent)
    }

    /// Returns the first day that the log knows of, with or without a run.
    pub fn known_since(&self) -> Option<Date> {
        let first_recent = self.recent.first()?.at.utc_date();
        Some(self.earlier.as_ref().map_or(first_recent, |row| row.since.min(first_recent)))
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(day: u64) -> Timestamp {
        Timestamp::UNIX_EPOCH.after(Duration::from_secs((20_000 + day) * 24 * 3600))
    }

    fn log_of(days: impl Iterator<Item = u64>) -> RunLog {
        let mut log = RunLog::default();
        days.for_each(|day| log.record(EndedRun { at: at(day), failures: day % 3 }, []));
        log
    }

    #[test]
    fn more_than_a_year_is_remembered_in_under_two_kilobytes() {
        let has_run = |day: &u64| !day.is_multiple_of(100);
        let log = log_of((0..1000).filter(has_run));
        let expected = (570..1000).filter(has_run).map(|day| (at(day).utc_date(), day % 3 == 0));
        assert_eq!(Vec::from_iter(log.days()), Vec::from_iter(expected));
        assert_eq!(log.known_since(), Some(at(570).utc_date()));
        assert!(serde_json::to_string(&log).unwrap().len() < 2000);
    }

    #[test]
    fn days_that_a_wrong_clock_has_recorded_are_forgotten() {
        let log = log_of((6000..6040).chain(0..35));
        assert_eq!((log.days().count(), log.known_since()), (35, Some(at(0).utc_date())));
        assert_eq!(log_of((6000..6040).chain(0..2)).days().count(), 2);
    }
}
