//! Parses the dates and times that people type.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

use crate::terminal;
use crate::text::Mark;

const FORMS: &str = "write it like 2026-12-22, \"2026-12-22 14:30\" or 2026-12-22T14:30+01:00";

/// A time from the command line. A date alone is the whole day.
#[derive(Debug, Clone)]
pub struct Moment {
    typed: String,
    cutoff: Zoned,
    end: Zoned,
    has_zone: bool,
}

impl Moment {
    /// Parses a date with an optional time. Without a zone, it is this machine's local time. The
    /// error says how to write it.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_in(text, TimeZone::system())
    }

    fn parse_in(text: &str, local: TimeZone) -> Result<Self, String> {
        let iso = to_iso(text.trim())?;
        let pieces = Pieces::parse(&iso).map_err(|_| format!("it is not a time; {FORMS}"))?;
        let offset = pieces.to_numeric_offset().map(TimeZone::fixed);
        let zone = offset
            .or(pieces.to_time_zone().map_err(|_| "its time zone is not known".to_owned())?);
        let has_zone = zone.is_some();
        let zone = zone.unwrap_or(local);
        let at = |time| {
            pieces
                .date()
                .to_datetime(time)
                .to_zoned(zone.clone())
                .map_err(|_| "it is out of range".to_owned())
        };
        // A listing shows whole seconds, and a time copied from one should include what it was
        // shown for.
        let whole_second =
            |time: Time| time.with().subsec_nanosecond(999_999_999).build().unwrap_or(time);
        let time = pieces
            .time()
            .map(|time| if time.subsec_nanosecond() == 0 { whole_second(time) } else { time });
        let cutoff = at(time.unwrap_or(Time::MIN))?;
        let end = at(time.unwrap_or(Time::MAX))?;
        Ok(Self { typed: text.trim().to_owned(), cutoff, end, has_zone })
    }

    /// Returns the instant for "as of", where a date means the end of that day. If no zone was
    /// given, it prints how the time was read.
    pub fn end(&self) -> Timestamp {
        self.explained(&self.end)
    }

    /// Like [`Self::end`], but for "before", where a date means the start of that day.
    pub fn cutoff(&self) -> Timestamp {
        self.explained(&self.cutoff)
    }

    /// Like [`Self::cutoff`], but for "since", which includes all of the second that is named.
    pub fn start(&self) -> Timestamp {
        let cutoff = self.cutoff();
        Timestamp::from_second(cutoff.as_second()).unwrap_or(cutoff)
    }

    /// Returns the time as it was typed.
    pub fn typed(&self) -> &str {
        &self.typed
    }

    fn explained(&self, time: &Zoned) -> Timestamp {
        if !self.has_zone {
            let local = time.strftime("%Y-%m-%d %H:%M:%S %:Q");
            let utc = crate::text::time(time.timestamp());
            let reading =
                if time.offset().is_zero() { utc } else { format!("{local}, which is {utc}") };
            terminal::note(Mark::Success, format!("Reading {} as {reading}.", self.typed));
        }
        time.timestamp()
    }
}

/// Converts other date orders and separators, and the `UTC` of svc's own listings, to ISO 8601.
fn to_iso(text: &str) -> Result<String, String> {
    let (date, rest) = text.split_once([' ', 'T', 't']).unwrap_or((text, ""));
    let numbers: Option<Vec<i16>> =
        date.split(['-', '/', '.']).map(|number| number.parse().ok()).collect();
    let date_of = |year, month: i16, day: i16| {
        Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
    };
    let date = match numbers.as_deref() {
        Some(&[year @ 1000..=9999, month, day]) => date_of(year, month, day),
        Some(&[first, second, year @ 1000..=9999]) => {
            match (date_of(year, second, first), date_of(year, first, second)) {
                (Some(day_first), Some(month_first)) if day_first != month_first => {
                    return Err(format!(
                        "its day and month are ambiguous; write {day_first} or {month_first}"
                    ));
                }
                (day_first, month_first) => day_first.or(month_first),
            }
        }
        _ => return Err(format!("it is not a time; {FORMS}")),
    };
    let date = date.ok_or("there is no such date")?;
    let time = rest.replace(' ', "");
    let time = time
        .strip_suffix("UTC")
        .or(time.strip_suffix("utc"))
        .map_or(time.clone(), |time| format!("{time}Z"));
    let padding = if time.find(':') == Some(1) { "0" } else { "" };
    Ok(if time.is_empty() { date.to_string() } else { format!("{date}T{padding}{time}") })
}

#[cfg(test)]
mod tests {
    use jiff::tz::offset;

    use super::*;

    fn read(text: &str) -> Result<Moment, String> {
        Moment::parse_in(text, TimeZone::fixed(offset(2)))
    }

    #[test]
    fn a_time_is_local_unless_it_names_a_zone() {
        for (text, expected, has_zone) in [
            ("2026-12-22", "2026-12-22T21:59:59", false),
            (" 2026/1/2 9:30 ", "2026-01-02T07:30:00", false),
            ("22.12.2026 14:30:15", "2026-12-22T12:30:15", false),
            ("12/22/2026", "2026-12-22T21:59:59", false),
            ("3/3/2026", "2026-03-03T21:59:59", false),
            ("2026-12-22T14:30Z", "2026-12-22T14:30:00", true),
            ("2026-12-22 14:30:15 UTC", "2026-12-22T14:30:15", true),
            ("2026-12-22 14:30 -05:00", "2026-12-22T19:30:00", true),
        ] {
            let moment = read(text).unwrap();
            assert_eq!(
                (format!("{:.0}", moment.end.timestamp()), moment.has_zone),
                (format!("{expected}Z"), has_zone)
            );
        }
    }

    #[test]
    fn before_a_date_is_before_that_day_begins() {
        assert_eq!(
            read("2026-12-22").unwrap().cutoff.timestamp().to_string(),
            "2026-12-21T22:00:00Z"
        );
        assert_eq!(
            read("2026-12-22 00:00:07").unwrap().cutoff.timestamp().to_string(),
            "2026-12-21T22:00:07.999999999Z"
        );
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        assert!(read("03/04/2026").unwrap_err().contains("write 2026-04-03 or 2026-03-04"));
        for (text, expected) in [
            ("", "not a time"),
            ("Tuesday", "not a time"),
            ("22/12/26", "not a time"),
            ("2026-02-30", "no such date"),
            ("2026-12-22 25:00", "not a time"),
            ("2026-12-22 2:30pm", "not a time"),
            ("9999-12-31", "out of range"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn no_typo_makes_a_time_that_ends_before_it_begins() {
        for sample in [
            "2026-12-22",
            "22/12/2026 14:30",
            "9999-12-30T23:59:59.5+01:00",
            "2026-12-22 14:30 UTC",
        ] {
            for at in 0..sample.len() {
                for slip in ["", "0", "9", "-", ":", " ", "T", "[", "é", "99999999999"] {
                    let text = format!("{}{slip}{}", &sample[..at], &sample[at + 1..]);
                    let moment = Moment::parse_in(&text, TimeZone::UTC);
                    assert!(moment.ok().is_none_or(|moment| moment.cutoff <= moment.end), "{text}");
                }
            }
        }
    }
}
