//! Parses the dates and times that people type.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, Zoned};
use svc_shared::Age;

use crate::terminal;
use crate::text::Mark;

const FORMS: &str = "write it like 2026-12-22, \"2026-12-22 14:30\", 2026-12-22T14:30+01:00, 10d, \
    yesterday or tuesday";

/// A time from the command line. A date alone is the whole day.
#[derive(Debug, Clone)]
pub struct Moment {
    typed: String,
    /// The date or the instant that an age or the name of a day stood for.
    resolved: Option<String>,
    pub(super) cutoff: Zoned,
    end: Zoned,
    has_zone: bool,
}

impl Moment {
    /// Parses a date with an optional time, an age, or the name of a day. Without a zone, it is
    /// this machine's local time. The error says how to write it.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_at(text, &Zoned::now())
    }

    fn parse_at(text: &str, now: &Zoned) -> Result<Self, String> {
        let (typed, local) = (text.trim().to_owned(), now.time_zone());
        let words = typed.to_lowercase();
        if let Some(day) = day_named(&words, now.date()) {
            let resolved = day.to_string();
            let day = Self::parse_in(&resolved, local.clone())?;
            return Ok(Self { typed, resolved: Some(resolved), ..day });
        }
        let Some(age) = age_in(&words) else { return Self::parse_in(text, local.clone()) };
        let age: Age = age.parse().map_err(|error| format!("{error}"))?;
        let instant = age.before(now.timestamp());
        let (then, resolved) = (instant.to_zoned(local.clone()), Some(format!("{instant:.0}")));
        Ok(Self { typed, resolved, cutoff: then.clone(), end: then, has_zone: false })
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
        Ok(Self { typed: text.trim().to_owned(), resolved: None, cutoff, end, has_zone })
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

    /// Returns the time in a form that means the same when it is typed again later.
    pub fn repeatable(&self) -> &str {
        self.resolved.as_ref().unwrap_or(&self.typed)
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

/// Reads `today`, `yesterday`, or three or more letters of a weekday. Today's own weekday is a week
/// ago, since someone who means today says so.
fn day_named(word: &str, today: Date) -> Option<Date> {
    let mut past_week = today.series(-1.day()).skip(1).take(7);
    match word {
        "today" => Some(today),
        "yesterday" => past_week.next(),
        _ if word.len() < 3 => None,
        _ => past_week.find(|day| day.strftime("%A").to_string().to_lowercase().starts_with(word)),
    }
}

/// Returns the length of time in `10d` or `10 days ago`. A date or a time of day is none.
fn age_in(words: &str) -> Option<&str> {
    let age = words.strip_suffix(" ago").unwrap_or(words);
    let is_age = age.starts_with(|c: char| c.is_ascii_digit())
        && age.ends_with(|c: char| c.is_ascii_alphabetic())
        && age.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ');
    is_age.then_some(age)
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

    /// It is half past one on a Tuesday morning, and still Monday in UTC.
    fn read(text: &str) -> Result<Moment, String> {
        let now: Timestamp = "2026-12-21T23:30:00Z".parse().unwrap();
        Moment::parse_at(text, &now.to_zoned(TimeZone::fixed(offset(2))))
    }

    #[test]
    fn the_name_of_a_day_is_that_whole_day_here() {
        for (name, date) in [
            ("today", "2026-12-22"),
            (" Yesterday", "2026-12-21"),
            ("MON", "2026-12-21"),
            ("thurs", "2026-12-17"),
            ("wednesday", "2026-12-16"),
            ("Tue", "2026-12-15"),
        ] {
            let (named, dated) = (read(name).unwrap(), read(date).unwrap());
            assert_eq!(named.repeatable(), date);
            assert_eq!((named.cutoff, named.end), (dated.cutoff, dated.end), "{name}");
        }
    }

    #[test]
    fn an_age_is_the_instant_that_long_ago() {
        for (age, instant) in [
            ("10d", "2026-12-11T23:30:00Z"),
            ("36H", "2026-12-20T11:30:00Z"),
            ("2 weeks ago", "2026-12-07T23:30:00Z"),
            ("1d12h", "2026-12-20T11:30:00Z"),
        ] {
            let moment = read(age).unwrap();
            assert_eq!(moment.repeatable(), instant);
            assert_eq!(
                [moment.cutoff, moment.end].map(|it| it.timestamp().to_string()),
                [instant; 2]
            );
        }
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
            ("t", "not a time"),
            ("tomorrow", "not a time"),
            ("14:30:00", "not a time"),
            ("10", "not a time"),
            ("-3d", "not a time"),
            ("6m", "write mo or min"),
            ("0d", "above zero"),
            ("2pm", "not a length of time"),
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
