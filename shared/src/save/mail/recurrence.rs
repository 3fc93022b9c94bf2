//! Turning the recurrence of a series into an `RRULE`.

use calcard::icalendar::{
    ICalendarDay, ICalendarFrequency, ICalendarMonth, ICalendarRecurrenceRule, ICalendarWeekday,
};
use serde_json::Value;

use super::json::elements;
use super::times::Timing;

/// Every month has this many days.
const SHORTEST_MONTH: i8 = 28;

/// Returns the rule for Graph's `recurrence`, or `None` if its pattern is not known.
pub fn rule(recurrence: &Value, timing: Timing) -> Option<ICalendarRecurrenceRule> {
    let (pattern, range) = (&recurrence["pattern"], &recurrence["range"]);
    let kind = pattern["type"].as_str()?;
    let freq = match kind {
        "daily" => ICalendarFrequency::Daily,
        "weekly" => ICalendarFrequency::Weekly,
        "absoluteMonthly" | "relativeMonthly" => ICalendarFrequency::Monthly,
        "absoluteYearly" | "relativeYearly" => ICalendarFrequency::Yearly,
        _ => return None,
    };
    let interval = positive(&pattern["interval"]).filter(|interval| *interval > 1);
    let mut rule = ICalendarRecurrenceRule { freq, interval, ..Default::default() };
    let days = elements(&pattern["daysOfWeek"]).filter_map(weekday);
    let days = days.map(|weekday| ICalendarDay { ordwk: None, weekday }).collect::<Vec<_>>();
    if kind == "weekly" {
        rule.byday = days;
        rule.wkst = weekday(&pattern["firstDayOfWeek"]).or(Some(ICalendarWeekday::Sunday));
    } else if kind.starts_with("relative") {
        let position = position(&pattern["index"]);
        rule.byday = days;
        match &mut rule.byday[..] {
            [] => return None,
            [day] => day.ordwk = Some(position),
            _ => rule.bysetpos = vec![position.into()],
        }
    } else if kind.starts_with("absolute") {
        // Outlook takes the last day of a month that is too short, where iCalendar would skip it.
        let day: i8 = positive(&pattern["dayOfMonth"]).filter(|day| *day <= 31)?;
        rule.bymonthday = (day.min(SHORTEST_MONTH)..=day).collect();
        rule.bysetpos = Vec::from_iter((day > SHORTEST_MONTH).then_some(-1));
    }
    if kind.ends_with("Yearly") {
        let month = positive(&pattern["month"]).filter(|month| *month <= 12)?;
        rule.bymonth = vec![ICalendarMonth::new(month, false)];
    }
    match range["type"].as_str() {
        Some("numbered") => rule.count = Some(positive(&range["numberOfOccurrences"])?),
        Some("endDate") => rule.until = timing.until(range["endDate"].as_str()?.parse().ok()?),
        _ => {}
    }
    Some(rule)
}

/// Graph gives 0 for a number that a pattern does not use.
fn positive<T: TryFrom<u64>>(value: &Value) -> Option<T> {
    value.as_u64().filter(|number| *number > 0)?.try_into().ok()
}

fn position(index: &Value) -> i16 {
    match index.as_str() {
        Some("second") => 2,
        Some("third") => 3,
        Some("fourth") => 4,
        Some("last") => -1,
        _ => 1,
    }
}

fn weekday(name: &Value) -> Option<ICalendarWeekday> {
    Some(match name.as_str()?.to_ascii_lowercase().as_str() {
        "sunday" => ICalendarWeekday::Sunday,
        "monday" => ICalendarWeekday::Monday,
        "tuesday" => ICalendarWeekday::Tuesday,
        "wednesday" => ICalendarWeekday::Wednesday,
        "thursday" => ICalendarWeekday::Thursday,
        "friday" => ICalendarWeekday::Friday,
        "saturday" => ICalendarWeekday::Saturday,
        _ => return None,
    })
}
