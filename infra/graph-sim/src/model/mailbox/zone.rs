//! Time zones by their Windows or IANA names, and Graph's `{dateTime, timeZone}`.

use jiff::Zoned;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::text;
use crate::Refusal;

const WINDOWS_ZONES: &[(&str, &str)] = &[
    ("AUS Eastern Standard Time", "Australia/Sydney"),
    ("Central Europe Standard Time", "Europe/Budapest"),
    ("Central European Standard Time", "Europe/Warsaw"),
    ("Central Standard Time", "America/Chicago"),
    ("China Standard Time", "Asia/Shanghai"),
    ("E. South America Standard Time", "America/Sao_Paulo"),
    ("Eastern Standard Time", "America/New_York"),
    ("GMT Standard Time", "Europe/London"),
    ("India Standard Time", "Asia/Kolkata"),
    ("Mountain Standard Time", "America/Denver"),
    ("New Zealand Standard Time", "Pacific/Auckland"),
    ("Pacific Standard Time", "America/Los_Angeles"),
    ("Romance Standard Time", "Europe/Paris"),
    ("Tokyo Standard Time", "Asia/Tokyo"),
    ("W. Europe Standard Time", "Europe/Berlin"),
    ("tzone://Microsoft/Utc", "UTC"),
];

/// Finds a zone, or refuses with 400.
pub fn find(name: &str) -> Result<TimeZone, Refusal> {
    let row = WINDOWS_ZONES.iter().find(|(windows, _)| windows.eq_ignore_ascii_case(name));
    TimeZone::get(row.map_or(name, |(_, iana)| iana)).map_err(|_| {
        Refusal::new(400, "TimeZoneNotSupportedException")
            .message(format!("The time zone {name:?} is not supported."))
    })
}

/// Reads a `{dateTime, timeZone}`, or refuses with 400.
pub fn read(moment: &Value) -> Result<Zoned, Refusal> {
    let invalid = |_| Refusal::new(400, "ErrorInvalidRequest").message("A time is not valid.");
    let local = text(&moment["dateTime"]).trim_end_matches('Z').parse::<DateTime>();
    local.map_err(invalid)?.to_zoned(find(text(&moment["timeZone"]))?).map_err(invalid)
}

/// Writes a `{dateTime, timeZone}`.
pub fn write(local: DateTime, zone: &str) -> Value {
    json!({ "dateTime": local.strftime("%FT%T.0000000").to_string(), "timeZone": zone })
}

/// The same moment in another zone. The midnight of an all-day event stays midnight.
pub fn convert(moment: &Value, zone: &str, is_all_day: bool) -> Result<Value, Refusal> {
    let (time, target) = (read(moment)?, find(zone)?);
    Ok(write(if is_all_day { time } else { time.with_time_zone(target) }.datetime(), zone))
}
