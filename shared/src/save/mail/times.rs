//! The times of events: reading Graph's, moving them between zones, and writing iCalendar's.

use calcard::common::PartialDateTime;
use calcard::common::timezone::Tz;
use calcard::icalendar::{
    ICalendarEntry, ICalendarParameter, ICalendarProperty, ICalendarValueType,
};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use serde_json::Value;

/// Windows zones that calcard lacks, or maps to a city that has since changed its clocks.
const WINDOWS_ZONES: [(&str, &str); 3] = [
    ("Central Asia Standard Time", "Asia/Bishkek"),
    ("Mountain Standard Time (Mexico)", "America/Mazatlan"),
    ("South Sudan Standard Time", "Africa/Juba"),
];

/// How the times of an event are written.
#[derive(Clone, Copy)]
pub enum Timing {
    /// As dates, which are never converted.
    AllDay,
    /// As a clock in this zone shows them.
    In(Tz),
    /// As they are stored, because their zone is not known.
    Floating,
}

/// Returns the zone that has this Windows or IANA name.
pub fn zone(name: &Value) -> Option<Tz> {
    let name = name.as_str()?.trim_start_matches("tzone://Microsoft/");
    if name.eq_ignore_ascii_case("UTC") {
        return Some(Tz::UTC);
    }
    let known = WINDOWS_ZONES.iter().find(|(windows, _)| *windows == name);
    known.map_or(name, |(_, iana)| iana).parse().ok()
}

/// Returns the zone that an event's series was made in.
pub fn home_zone(event: &Value) -> Option<Tz> {
    zone(&event["recurrence"]["range"]["recurrenceTimeZone"])
        .or_else(|| zone(&event["originalStartTimeZone"]))
}

impl Timing {
    /// Chooses for an event. A series needs its own zone, or it would shift at daylight saving.
    pub fn of(event: &Value) -> Self {
        if event["isAllDay"] == true {
            return Self::AllDay;
        }
        let Some(stored) = zone(&event["start"]["timeZone"]) else { return Self::Floating };
        Self::In(home_zone(event).filter(|_| event["recurrence"].is_object()).unwrap_or(stored))
    }

    /// Reads a `{dateTime, timeZone}`, and moves it into this zone.
    pub fn read(self, value: &Value) -> Option<DateTime> {
        let time: DateTime = value["dateTime"].as_str()?.trim_end_matches('Z').parse().ok()?;
        match (self, zone(&value["timeZone"])) {
            (Self::In(ours), Some(theirs)) if ours != theirs => {
                clock_at(instant_of(time, theirs)?, ours)
            }
            _ => Some(time),
        }
    }

    /// Returns a property whose value is a time.
    pub fn entry(self, name: ICalendarProperty, time: DateTime) -> ICalendarEntry {
        let (parameter, value) = match self {
            Self::AllDay => {
                (Some(ICalendarParameter::value(ICalendarValueType::Date)), day(time.date()))
            }
            Self::In(zone) if zone == Tz::UTC => (None, in_utc(time)),
            Self::In(zone) => {
                (zone.name().map(|name| ICalendarParameter::tzid(name.into_owned())), local(time))
            }
            Self::Floating => (None, local(time)),
        };
        ICalendarEntry::new(name).with_param_opt(parameter).with_value(value)
    }

    /// Returns the `UNTIL` of a series whose last day is `date`.
    pub fn until(self, date: Date) -> Option<PartialDateTime> {
        let end = date.to_datetime(Time::MAX);
        match self {
            Self::AllDay => Some(day(date)),
            Self::In(zone) => instant_of(end, zone).map(utc),
            Self::Floating => Some(local(end)),
        }
    }
}

/// Returns what a clock in a zone shows at an instant.
pub fn clock_at(instant: Timestamp, zone: Tz) -> Option<DateTime> {
    Some(offset_at(instant, zone)?.to_datetime(instant))
}

/// A time that a change of the clocks skips or repeats gets one of the two offsets.
fn instant_of(time: DateTime, zone: Tz) -> Option<Timestamp> {
    let roughly = offset_at(Offset::UTC.to_timestamp(time).ok()?, zone)?.to_timestamp(time).ok()?;
    offset_at(roughly, zone)?.to_timestamp(time).ok()
}

/// Asks calcard's table, which is built in and also gives the file its `VTIMEZONE`.
fn offset_at(instant: Timestamp, zone: Tz) -> Option<Offset> {
    let zoned = utc(instant).to_date_time_with_tz(Tz::UTC)?.with_timezone(&zone);
    let seconds = (zoned.naive_local() - zoned.naive_utc()).num_seconds();
    Offset::from_seconds(seconds.try_into().ok()?).ok()
}

/// Returns an instant as it is written with a `Z`.
pub fn utc(instant: Timestamp) -> PartialDateTime {
    in_utc(Offset::UTC.to_datetime(instant))
}

fn in_utc(time: DateTime) -> PartialDateTime {
    PartialDateTime { tz_hour: Some(0), tz_minute: Some(0), ..local(time) }
}

fn local(time: DateTime) -> PartialDateTime {
    let [hour, minute, second] =
        [time.hour(), time.minute(), time.second()].map(|number| Some(number.unsigned_abs()));
    PartialDateTime { hour, minute, second, ..day(time.date()) }
}

/// Returns a date without a time.
pub fn day(date: Date) -> PartialDateTime {
    PartialDateTime {
        year: Some(date.year().unsigned_abs()),
        month: Some(date.month().unsigned_abs()),
        day: Some(date.day().unsigned_abs()),
        ..PartialDateTime::default()
    }
}
