//! The days that a report is about.

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::clock::TimeExt;
use crate::error::{Error, Result};

const DEFAULT_DAYS: i32 = 30;
/// A quarter fits, and the days still fit on a printed page.
const MAX_DAYS: i32 = 100;

/// A range of whole days in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Period {
    /// The first day.
    pub since: Date,
    /// The last day.
    pub until: Date,
}

impl Period {
    /// Returns the period that was asked for. It ends today at the latest, and has 30 days unless
    /// its start is given. Fails with `InvalidInput` if it is empty or too long.
    pub(crate) fn new(since: Option<Date>, until: Option<Date>, now: Timestamp) -> Result<Self> {
        let until = until.unwrap_or(Date::MAX).min(now.utc_date());
        let first_of = |days: i32| until.saturating_sub((days - 1).days());
        let since = since.unwrap_or(first_of(DEFAULT_DAYS));
        if since > until {
            return Err(Error::invalid(format!(
                "The period would begin on {since}, after its last day, {until} (UTC). Give an \
                 earlier --since."
            )));
        }
        if since < first_of(MAX_DAYS) {
            return Err(Error::invalid(format!(
                "A report covers at most {MAX_DAYS} days, and {since} to {until} is longer. Give \
                 --since {} or --until {}, and make another report for the rest.",
                first_of(MAX_DAYS),
                since.saturating_add((MAX_DAYS - 1).days())
            )));
        }
        Ok(Self { since, until })
    }

    /// Returns its days, oldest first.
    pub fn days(self) -> impl Iterator<Item = Date> {
        self.since.series(1.day()).take_while(move |day| *day <= self.until)
    }

    /// Whether it shares a day with what began at `start`, and has ended at `end` or not at all.
    pub(crate) fn overlaps(self, start: Timestamp, end: Option<Timestamp>) -> bool {
        start.utc_date() <= self.until && end.is_none_or(|end| end.utc_date() >= self.since)
    }
}
