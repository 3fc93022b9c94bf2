//! Describes an event or a series.

use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, ToSpan};
use serde_json::{Value, json};

use super::{Attachment, MailItem, MailboxState, recipient, zone};
use crate::{Content, Error, Result};

/// An event to add. Unless told otherwise it is in UTC, and the mailbox's user organises it.
#[derive(Clone)]
pub struct NewEvent {
    item: MailItem,
    start: DateTime,
    end: DateTime,
    zone: String,
    has_custom_zone: bool,
}

impl NewEvent {
    /// An event that starts at this time on the clock of its zone.
    pub fn new(subject: &str, start: DateTime, minutes: i64) -> Self {
        let item = MailItem { fields: json!({ "subject": subject }), ..MailItem::default() };
        let end = start.saturating_add(SignedDuration::from_mins(minutes));
        Self { item, start, end, zone: "UTC".into(), has_custom_zone: false }
    }

    /// An event that takes whole days.
    pub fn all_day(subject: &str, first: Date, days: i32) -> Self {
        let end = first.saturating_add(days.days()).into();
        Self { end, ..Self::new(subject, first.into(), 0) }.field("isAllDay", true)
    }

    /// Sets the zone, by its Windows or IANA name.
    pub fn zone(self, zone: &str) -> Self {
        Self { zone: zone.into(), ..self }
    }

    /// Makes Graph call the zone `tzone://Microsoft/Custom`, in which nothing can be asked for.
    pub fn custom_zone(self) -> Self {
        Self { has_custom_zone: true, ..self }
    }

    /// Sets any property of Graph's, such as `showAs`.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.item.fields[name] = value.into();
        self
    }

    /// Sets the body, as plain text.
    pub fn body(self, text: &str) -> Self {
        self.field("body", json!({ "contentType": "text", "content": text }))
    }

    /// Sets the place.
    pub fn location(self, name: &str) -> Self {
        self.field("location", json!({ "displayName": name, "locationType": "default" }))
    }

    /// Sets the organiser, as a bare address or as `Name <address>`.
    pub fn organizer(self, address: &str) -> Self {
        self.field("organizer", recipient(address))
    }

    /// Adds a required attendee who has accepted.
    pub fn attendee(mut self, address: &str) -> Self {
        let mut attendee = recipient(address);
        attendee["type"] = "required".into();
        attendee["status"] = json!({ "response": "accepted", "time": "0001-01-01T00:00:00Z" });
        self.item.push("attendees", attendee);
        self
    }

    /// Attaches a file.
    pub fn attachment(self, name: &str, content: impl Into<Content>) -> Self {
        self.attach(Attachment::file(name, content))
    }

    /// Attaches anything.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.item.attach(attachment);
        self
    }

    /// Makes it a series on the weekday of its start. `None` never ends.
    pub fn weekly(self, count: Option<u32>) -> Self {
        let weekday = self.start.strftime("%A").to_string().to_lowercase();
        self.repeats(json!({ "type": "weekly", "interval": 1, "daysOfWeek": [weekday] }), count)
    }

    /// Makes it a series that follows Graph's `recurrencePattern`. `None` never ends.
    pub fn repeats(self, pattern: Value, count: Option<u32>) -> Self {
        let range = json!({
            "type": if count.is_some() { "numbered" } else { "noEnd" },
            "startDate": self.start.date(),
            "numberOfOccurrences": count.unwrap_or(0),
        });
        self.field("recurrence", json!({ "pattern": pattern, "range": range }))
    }
}

impl MailboxState {
    /// Puts an event in a calendar without telling anyone, and returns its key.
    pub fn schedule(&mut self, calendar: usize, event: NewEvent) -> Result<usize> {
        let NewEvent { mut item, start, end, zone, has_custom_zone } = event;
        item.fields["start"] = zone::write(start, &zone);
        item.fields["end"] = zone::write(end, &zone);
        let key = self.add_event(calendar, item).map_err(|why| Error::InvalidEvent(why.message))?;
        if has_custom_zone {
            let fields = &mut self.items[key].fields;
            let names = [
                "/originalStartTimeZone",
                "/originalEndTimeZone",
                "/recurrence/range/recurrenceTimeZone",
            ];
            for name in names {
                if let Some(zone) = fields.pointer_mut(name) {
                    *zone = "tzone://Microsoft/Custom".into();
                }
            }
        }
        Ok(key)
    }
}
