//! Writing an event, or a series with its exceptions, as iCalendar.

use calcard::icalendar::{
    ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarDuration, ICalendarEntry,
    ICalendarParameter, ICalendarParameterName, ICalendarProperty as Property, ICalendarValue,
    ICalendarValueType,
};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use mail_parser::decoders::html::html_to_text;
use serde_json::Value;

use super::json::{elements, has_html_body, instant, line, person, text};
use super::times::{Timing, clock_at, home_zone, utc};
use super::{content_of, name_and_type, recurrence};
use crate::format::Bundle;

/// Returns a calendar that holds the event, each of its exceptions and the zone that they use.
pub fn write(bundle: &Bundle, gaps: &mut Vec<String>) -> Vec<u8> {
    let item = &bundle.item;
    let timing = Timing::of(item);
    let start = timing.read(&item["start"]);
    match (start, timing) {
        (None, _) => gaps.push("its start cannot be read, and is left out".to_owned()),
        (_, Timing::Floating) => {
            gaps.push("its time zone is not known, so its times are saved without one".to_owned());
        }
        _ => {}
    }
    let uid = ["uid", "iCalUId", "id"].iter().find_map(|field| line(&item[field]));
    let writer = EventWriter { bundle, uid: uid.unwrap_or_default(), timing };
    let mut events = vec![(item, writer.event(item, None, gaps))];
    if let Some(start) = start.filter(|_| item["recurrence"].is_object()) {
        writer.add_recurrence(&mut events[0].1, start, gaps);
        for exception in elements(&item["exceptionOccurrences"]) {
            let Some(date) = writer.original_date(exception) else {
                gaps.push("a changed occurrence has no original date, and is left out".to_owned());
                continue;
            };
            let mut event = writer.event(exception, exception["id"].as_str(), gaps);
            event
                .entries
                .push(timing.entry(Property::RecurrenceId, date.to_datetime(start.time())));
            events.push((exception, event));
        }
    }

    let mut root = ICalendarComponent::new(ICalendarComponentType::VCalendar);
    root.add_property(Property::Version, "2.0");
    root.add_property(Property::Prodid, "-//svc//svc//EN");
    let mut calendar = ICalendar { components: vec![root] };
    for (item, event) in events {
        let event = add_component(&mut calendar, 0, event);
        if let Some(alarm) = alarm(item) {
            add_component(&mut calendar, event, alarm);
        }
    }
    calendar.add_missing_timezones();
    calendar.to_string().into_bytes()
}

/// Adds a component inside the one at index `parent`, and returns its own index.
fn add_component(calendar: &mut ICalendar, parent: usize, component: ICalendarComponent) -> usize {
    let index = calendar.components.len();
    calendar.components.push(component);
    calendar.components[parent].component_ids.push(index as u32);
    index
}

/// What a series and its exceptions share.
struct EventWriter<'a> {
    bundle: &'a Bundle,
    uid: String,
    timing: Timing,
}

impl EventWriter<'_> {
    /// Returns the event itself, or the exception that has this id.
    fn event(
        &self,
        item: &Value,
        occurrence_id: Option<&str>,
        gaps: &mut Vec<String>,
    ) -> ICalendarComponent {
        let mut event = ICalendarComponent::new(ICalendarComponentType::VEvent);
        event.add_uid(&self.uid);
        event.add_dtstamp(utc(instant(&item["lastModifiedDateTime"]).unwrap_or_default()));
        // One occurrence can be made to last all day, or no longer to.
        let timing = match (Timing::of(item), self.timing) {
            (Timing::In(_), series @ Timing::In(_)) => series,
            (own, _) => own,
        };
        for (name, field) in [(Property::Dtstart, "start"), (Property::Dtend, "end")] {
            event.entries.extend(timing.read(&item[field]).map(|time| timing.entry(name, time)));
        }
        add_texts(&mut event, item);
        add_people(&mut event, item);
        let attachments = self.bundle.attachments.iter();
        for attachment in attachments.filter(|it| it.occurrence_id.as_deref() == occurrence_id) {
            let Some(content) = content_of(attachment, gaps) else { continue };
            let (name, media_type) = name_and_type(attachment, &content);
            let parameters = [
                ICalendarParameter::value(ICalendarValueType::Binary),
                ICalendarParameter::fmttype(media_type),
                ICalendarParameter::filename(parameter_text(&name)),
                // The one that Outlook reads.
                ICalendarParameter::new(
                    ICalendarParameterName::Other("X-FILENAME".to_owned()),
                    parameter_text(&name),
                ),
            ];
            event.add_property_with_params(Property::Attach, parameters, content);
        }
        event
    }

    fn add_recurrence(
        &self,
        event: &mut ICalendarComponent,
        start: DateTime,
        gaps: &mut Vec<String>,
    ) {
        let item = &self.bundle.item;
        match recurrence::rule(&item["recurrence"], self.timing) {
            Some(rule) => event.add_property(Property::Rrule, rule),
            None => gaps.push("how it repeats cannot be read, and is left out".to_owned()),
        }
        for date in elements(&item["cancelledOccurrences"]).filter_map(date_in_occurrence_id) {
            event.entries.push(self.timing.entry(Property::Exdate, date.to_datetime(start.time())));
        }
    }

    /// Returns the day on which the series would have had an occurrence that was changed.
    fn original_date(&self, exception: &Value) -> Option<Date> {
        let by_its_start = || {
            let start = instant(&exception["originalStart"])?;
            let in_utc = Offset::UTC.to_datetime(start);
            let zone = match self.timing {
                Timing::In(zone) => Some(zone),
                Timing::AllDay if in_utc.time() == Time::MIN => None,
                _ => home_zone(&self.bundle.item),
            };
            Some(zone.and_then(|zone| clock_at(start, zone)).unwrap_or(in_utc).date())
        };
        let by_its_id = || date_in_occurrence_id(&exception["occurrenceId"]);
        match self.timing {
            Timing::In(_) => by_its_start().or_else(by_its_id),
            _ => by_its_id().or_else(by_its_start),
        }
    }
}

/// Such an id reads `OID.{the series' id}.{yyyy-mm-dd}`.
fn date_in_occurrence_id(id: &Value) -> Option<Date> {
    id.as_str()?.rsplit('.').next()?.parse().ok()
}

fn add_texts(event: &mut ICalendarComponent, item: &Value) {
    let body = text(&item["body"]["content"]);
    let html = body.clone().filter(|_| has_html_body(item));
    let class = match item["sensitivity"].as_str() {
        Some("private" | "personal") => Some("PRIVATE"),
        Some("confidential") => Some("CONFIDENTIAL"),
        _ => None,
    };
    let priority = match item["importance"].as_str() {
        Some("high") => Some("1"),
        Some("low") => Some("9"),
        _ => None,
    };
    for (name, value) in [
        (Property::Summary, line(&item["subject"])),
        (Property::Location, text(&item["location"]["displayName"])),
        (Property::Description, html.as_deref().map(plain_text).unwrap_or(body)),
        (Property::Class, class.map(str::to_owned)),
        (Property::Priority, priority.map(str::to_owned)),
        (Property::Status, (item["isCancelled"] == true).then(|| "CANCELLED".to_owned())),
        (Property::Transp, (item["showAs"] == "free").then(|| "TRANSPARENT".to_owned())),
    ] {
        event.entries.extend(value.map(|value| ICalendarEntry::new(name).with_value(value)));
    }
    if let Some(html) = html {
        let html_type = ICalendarParameter::fmttype("text/html".to_owned());
        event.add_property_with_params(Property::Other("X-ALT-DESC".to_owned()), [html_type], html);
    }
    let categories = elements(&item["categories"]).filter_map(line).map(ICalendarValue::from);
    let categories: Vec<_> = categories.collect();
    if !categories.is_empty() {
        event.entries.push(ICalendarEntry::new(Property::Categories).with_values(categories));
    }
}

fn plain_text(html: &str) -> Option<String> {
    text(&html_to_text(html).trim().into())
}

fn add_people(event: &mut ICalendarComponent, item: &Value) {
    event.entries.extend(participant(Property::Organizer, &item["organizer"]));
    for attendee in elements(&item["attendees"]) {
        let role = match attendee["type"].as_str() {
            Some("optional") => "OPT-PARTICIPANT",
            Some("resource") => "NON-PARTICIPANT",
            _ => "REQ-PARTICIPANT",
        };
        let status = match attendee["status"]["response"].as_str() {
            Some("accepted" | "organizer") => "ACCEPTED",
            Some("declined") => "DECLINED",
            Some("tentativelyAccepted") => "TENTATIVE",
            _ => "NEEDS-ACTION",
        };
        event.entries.extend(participant(Property::Attendee, attendee).map(|entry| {
            entry
                .with_param(ICalendarParameter::role(role.to_owned()))
                .with_param(ICalendarParameter::partstat(status.to_owned()))
        }));
    }
}

/// Asks a calendar server that imports the file to send this person nothing.
fn participant(property: Property, value: &Value) -> Option<ICalendarEntry> {
    let (name, address) = person(value);
    let entry = ICalendarEntry::new(property)
        .with_param_opt(name.map(|name| ICalendarParameter::cn(parameter_text(&name))))
        .with_param(ICalendarParameter::schedule_agent("NONE".to_owned()));
    Some(entry.with_value(format!("mailto:{}", address?)))
}

/// A parameter has no way to escape these that programs agree on.
fn parameter_text(text: &str) -> String {
    text.replace('"', "'").replace('\\', "_")
}

fn alarm(item: &Value) -> Option<ICalendarComponent> {
    let minutes = item["reminderMinutesBeforeStart"].as_i64();
    let minutes = i32::try_from(minutes.filter(|_| item["isReminderOn"] == true)?).ok()?;
    // In minutes alone, since weeks must not be mixed with other units.
    let before = ICalendarDuration {
        neg: minutes > 0,
        minutes: minutes.unsigned_abs(),
        ..ICalendarDuration::default()
    };
    let mut alarm = ICalendarComponent::new(ICalendarComponentType::VAlarm);
    alarm.add_property(Property::Action, "DISPLAY");
    alarm.add_property(Property::Description, "Reminder");
    alarm.add_property(Property::Trigger, before);
    Some(alarm)
}
