//! Turning a stored event or series into the requests that make it again.
//!
//! Exchange invites every attendee of a new event, and nothing turns that off. So no request has
//! any: the people are written into the body.

use serde_json::{Value, json};

use super::new_item::{Attachment, Body, NewItem, pick, read_bundle};
use super::series::ChangedOccurrence;
use crate::m365::mail::items::{address, elements, text};
use crate::source::SourceResult;

const FIELDS: &str = "subject start end isAllDay categories importance sensitivity showAs \
    isReminderOn reminderMinutesBeforeStart";
const LOCATION_FIELDS: &str = "displayName address coordinates locationUri";

/// Returns the event to make. One that is `simplified` has only the name of its location, and if it
/// lasts all day, it is not given back its zone. Fails if its stored JSON cannot be read.
pub fn compose(blob: &[u8], is_simplified: bool) -> SourceResult<NewItem> {
    let bundle = read_bundle(blob)?;
    let event = &bundle.item;
    let mut new = NewItem { is_simplified, ..NewItem::default() };
    let mut files = Vec::new();
    for stored in bundle.attachments {
        let owner = stored.occurrence_id.clone();
        files.extend(Attachment::from_bundle(stored, &mut new.warnings).map(|file| (owner, file)));
    }
    let files_of = |id: Option<&str>| -> Vec<Attachment> {
        files.iter().filter(|(of, _)| of.as_deref() == id).map(|(_, file)| file.clone()).collect()
    };
    let own_zone = text(&event["recurrence"]["range"]["recurrenceTimeZone"])
        .or_else(|| text(&event["originalStartTimeZone"]));
    let form = Form { all_day_zone: own_zone.as_deref().filter(|_| !is_simplified), is_simplified };

    new.attachments = files_of(None);
    new.fields = form.fields(event, &mut new.attachments);
    if !event["recurrence"].is_object() {
        return Ok(new);
    }
    let zone = text(&new.fields["start"]["timeZone"]).unwrap_or_else(|| "UTC".to_owned());
    new.fields["recurrence"] = recurrence(&event["recurrence"], &zone);
    let is_utc = |zone: &str| zone.to_ascii_lowercase().ends_with("utc");
    if event["isAllDay"] != true
        && is_utc(&zone)
        && own_zone.as_deref().is_some_and(|it| !is_utc(it))
    {
        let warning = "Exchange does not know its time zone, so it recurs in UTC; check its times";
        new.warnings.push(warning.to_owned());
    }
    // Exchange lets no occurrence move past another, so those that were cancelled go first.
    let days = elements(&event["cancelledOccurrences"])
        .filter_map(|id| id.as_str()?.rsplit('.').next()?.parse().ok());
    new.occurrences.extend(days.map(ChangedOccurrence::Cancelled));
    for exception in elements(&event["exceptionOccurrences"]) {
        let Some(planned_at) = exception["originalStart"].as_str().and_then(|it| it.parse().ok())
        else {
            new.warnings.push("one of its exceptions has no date, and is left out".to_owned());
            continue;
        };
        let mut attachments = files_of(Some(exception["id"].as_str().unwrap_or_default()));
        let fields = form.fields(exception, &mut attachments);
        new.occurrences.push(ChangedOccurrence::Edited { planned_at, fields, attachments });
    }
    Ok(new)
}

struct Form<'a> {
    /// Graph labels the midnights of an all-day event as UTC, wherever they were.
    all_day_zone: Option<&'a str>,
    is_simplified: bool,
}

impl Form<'_> {
    /// Returns the fields of an event or an exception. A body that is too long joins `attachments`.
    fn fields(&self, event: &Value, attachments: &mut Vec<Attachment>) -> Value {
        let mut fields = pick(event, FIELDS);
        for name in ["start", "end"] {
            if let Some(zone) = self.all_day_zone.filter(|_| event["isAllDay"] == true) {
                fields[name] = json!({ "dateTime": event[name]["dateTime"], "timeZone": zone });
            }
        }
        let names = if self.is_simplified { "displayName" } else { LOCATION_FIELDS };
        if event["location"].is_object() {
            fields["location"] = pick(&event["location"], names);
        }
        if elements(&event["locations"]).count() > 1 {
            fields["locations"] = elements(&event["locations"]).map(|it| pick(it, names)).collect();
        }
        let mut body = Body::of(event);
        if !body.fits() {
            let (file, pointer) = body.into_attachment();
            attachments.push(file);
            body = pointer;
        }
        body.prepend(&people_lines(event));
        fields["body"] = body.to_json();
        fields
    }
}

/// A series recurs in the zone of its start, which keeps its hour across daylight saving.
fn recurrence(stored: &Value, zone: &str) -> Value {
    let names = match stored["range"]["type"].as_str() {
        Some("endDate") => "type startDate endDate",
        Some("numbered") => "type startDate numberOfOccurrences",
        _ => "type startDate",
    };
    let mut range = pick(&stored["range"], names);
    range["recurrenceTimeZone"] = zone.into();
    json!({ "pattern": stored["pattern"], "range": range })
}

fn people_lines(event: &Value) -> Vec<String> {
    let attendee = |entry: &Value| {
        let person = address(&entry["emailAddress"])?;
        let answer = match entry["status"]["response"].as_str() {
            Some("accepted") => " (accepted)",
            Some("tentativelyAccepted") => " (tentative)",
            Some("declined") => " (declined)",
            _ => "",
        };
        Some(format!("{person}{answer}"))
    };
    let attendees: Vec<String> = elements(&event["attendees"]).filter_map(attendee).collect();
    let organizer = address(&event["organizer"]["emailAddress"])
        .filter(|_| !attendees.is_empty() || event["isOrganizer"] == false);
    let attendees = (!attendees.is_empty()).then(|| format!("Attendees: {}", attendees.join("; ")));
    organizer.map(|person| format!("Organiser: {person}")).into_iter().chain(attendees).collect()
}
