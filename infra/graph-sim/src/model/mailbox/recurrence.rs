//! The days on which a series occurs.

use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Graph's `patternedRecurrence`. It is written back with every member, as Graph does.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recurrence {
    pattern: Pattern,
    pub range: Range,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Pattern {
    r#type: Frequency,
    interval: u16,
    #[serde(default)]
    month: i8,
    #[serde(default)]
    day_of_month: i8,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    days_of_week: Vec<Weekday>,
    #[serde(default)]
    first_day_of_week: Weekday,
    #[serde(default)]
    index: Index,
}

/// When a series starts and ends, and in which zone.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Range {
    r#type: RangeType,
    start_date: Date,
    #[serde(default = "no_date")]
    end_date: Date,
    pub recurrence_time_zone: Option<String>,
    #[serde(default)]
    number_of_occurrences: usize,
}

fn no_date() -> Date {
    date(1, 1, 1)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Frequency {
    Daily,
    Weekly,
    AbsoluteMonthly,
    RelativeMonthly,
    AbsoluteYearly,
    RelativeYearly,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum RangeType {
    EndDate,
    #[serde(rename = "noEnd")]
    Never,
    Numbered,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Weekday {
    #[default]
    Sunday,
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Index {
    #[default]
    First,
    Second,
    Third,
    Fourth,
    Last,
}

impl Recurrence {
    /// `None` if it is malformed, or lacks what its type needs.
    pub fn read(value: &Value) -> Option<Self> {
        let recurrence = Self::deserialize(value).ok()?;
        let Self { pattern, range } = &recurrence;
        let has_day = (1..=31).contains(&pattern.day_of_month);
        let has_month = (1..=12).contains(&pattern.month);
        let has_weekdays = !pattern.days_of_week.is_empty();
        let is_complete = match pattern.r#type {
            Frequency::Daily => true,
            Frequency::Weekly | Frequency::RelativeMonthly => has_weekdays,
            Frequency::AbsoluteMonthly => has_day,
            Frequency::AbsoluteYearly => has_day && has_month,
            Frequency::RelativeYearly => has_weekdays && has_month,
        };
        let has_end = match range.r#type {
            RangeType::EndDate => range.end_date >= range.start_date,
            RangeType::Numbered => range.number_of_occurrences > 0,
            RangeType::Never => true,
        };
        (pattern.interval > 0 && is_complete && has_end).then_some(recurrence)
    }

    /// The days of the series, up to and including `last`.
    pub fn days_until(&self, last: Date) -> impl Iterator<Item = Date> {
        let (last, count) = match self.range.r#type {
            RangeType::EndDate => (last.min(self.range.end_date), usize::MAX),
            RangeType::Numbered => (last, self.range.number_of_occurrences),
            RangeType::Never => (last, usize::MAX),
        };
        let days = self.range.start_date.series(1.day()).take_while(move |&day| day <= last);
        days.filter(|&day| self.falls_on(day)).take(count)
    }

    fn falls_on(&self, day: Date) -> bool {
        let (pattern, start) = (&self.pattern, self.range.start_date);
        let days = day.duration_since(start).as_hours() / 24;
        let into_week = start.weekday().to_sunday_zero_offset() - pattern.first_day_of_week as i8;
        let weeks = (days + i64::from(into_week.rem_euclid(7))) / 7;
        let years = i64::from(day.year() - start.year());
        let months = years * 12 + i64::from(day.month() - start.month());
        let is_date = day.day() == pattern.day_of_month.min(day.days_in_month());
        let is_month = day.month() == pattern.month;
        let (periods, fits) = match pattern.r#type {
            Frequency::Daily => (days, true),
            Frequency::Weekly => (weeks, pattern.has_weekday(day)),
            Frequency::AbsoluteMonthly => (months, is_date),
            Frequency::RelativeMonthly => (months, pattern.is_indexed(day)),
            Frequency::AbsoluteYearly => (years, is_month && is_date),
            Frequency::RelativeYearly => (years, is_month && pattern.is_indexed(day)),
        };
        fits && periods % i64::from(pattern.interval) == 0
    }
}

impl Pattern {
    fn has_weekday(&self, day: Date) -> bool {
        let weekday = day.weekday().to_sunday_zero_offset();
        self.days_of_week.iter().any(|&listed| listed as i8 == weekday)
    }

    /// Whether a day is, for example, the second Tuesday of its month.
    fn is_indexed(&self, day: Date) -> bool {
        let month = day.first_of_month().series(1.day()).take(day.days_in_month() as usize);
        let mut candidates = month.filter(|&day| self.has_weekday(day));
        self.has_weekday(day)
            && match self.index {
                Index::Last => candidates.last() == Some(day),
                index => candidates.nth(index as usize) == Some(day),
            }
    }
}
