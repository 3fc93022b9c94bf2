//! How each day of a report's period went for one owner.

use svc_shared::{Date, HealthReport, OwnerHealth, Standing};

use crate::text::count;

/// What is known of one day.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Day {
    /// A backup ended: `Healthy`, `Unhealthy` or `Failed`.
    Ran(Standing),
    /// No backup finished.
    Missed,
    /// It lies before the record of the owner's runs.
    Unknown,
    /// It is today, and its backup may still come.
    Open,
}

/// The days of the period, oldest first.
pub struct Days(pub Vec<(Date, Day)>);

impl Days {
    /// Tells the days without a backup from those of which nothing is known.
    pub fn of(owner: &OwnerHealth, report: &HealthReport) -> Self {
        let today = report.created_at.to_zoned(jiff::tz::TimeZone::UTC).date();
        let day = |date| match owner.days.binary_search_by_key(&date, |day| day.date) {
            Ok(at) => Day::Ran(owner.days[at].status),
            Err(_) if owner.days_known_since.is_none_or(|since| date < since) => Day::Unknown,
            Err(_) if date == today => Day::Open,
            Err(_) => Day::Missed,
        };
        Self(report.period.days().map(|date| (date, day(date))).collect())
    }

    /// Counts the days of one kind.
    pub fn count(&self, kind: Day) -> u64 {
        self.0.iter().filter(|(_, day)| *day == kind).count() as u64
    }

    /// Counts the days on which a backup finished, with or without leaving something out.
    pub fn backed_up(&self) -> u64 {
        self.count(Day::Ran(Standing::Healthy)) + self.count(Day::Ran(Standing::Unhealthy))
    }

    /// Counts the days on which none is known to have finished, and one should have.
    pub fn missed(&self) -> u64 {
        self.count(Day::Missed) + self.count(Day::Ran(Standing::Failed))
    }

    /// Returns a phrase such as `11 of 12 days, 18 unknown`.
    pub fn tally(&self) -> String {
        let (known, unknown) = (self.backed_up() + self.missed(), self.count(Day::Unknown));
        let tally = format!("{} of {}", self.backed_up(), count(known, "day"));
        match (known, unknown) {
            (_, 0) => tally,
            (0, _) => "no record".to_owned(),
            _ => format!("{tally}, {unknown} unknown"),
        }
    }
}
