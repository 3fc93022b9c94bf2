//! Events, the occurrences of a series, and the mail that changing them sends.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use serde_json::json;

use super::recurrence::Recurrence;
use super::{Address, MailItem, MailboxState, addresses, text, zone};
use crate::{MailOptions, Refusal, random};

/// A mail that a client's request would have sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SentMail {
    pub kind: SentKind,
    pub subject: String,
    pub to: Vec<String>,
}

/// Why a mail would go out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SentKind {
    Invitation,
    Update,
    Cancellation,
    /// A message was stored with a request for one.
    Receipt,
}

/// Checks an event that is new or changed. A series follows the zone of its start.
pub fn settle(event: &mut MailItem) -> Result<(), Refusal> {
    let invalid = |why| Refusal::new(400, "ErrorPropertyValidationFailure").message(why);
    let fields = &mut event.fields;
    let (start, end) = (zone::read(&fields["start"])?, zone::read(&fields["end"])?);
    if end < start {
        return Err(invalid("The event ends before it starts."));
    }
    let is_whole_days = [start.time(), end.time()] == [Time::midnight(); 2] && start < end;
    if fields["isAllDay"] == true && !is_whole_days {
        return Err(invalid("An all-day event runs from one midnight to another."));
    }
    if fields["recurrence"].is_null() {
        return Ok(());
    }
    let mut recurrence = Recurrence::read(&fields["recurrence"])
        .ok_or_else(|| invalid("The recurrence is not valid."))?;
    recurrence.range.recurrence_time_zone.as_deref().map(zone::find).transpose()?;
    recurrence.range.recurrence_time_zone = Some(text(&fields["start"]["timeZone"]).into());
    fields["recurrence"] = json!(recurrence);
    fields["type"] = "seriesMaster".into();
    Ok(())
}

/// What a series has for the occurrence that was planned on `day`, in the series' zone.
pub fn occurrence<'a>(
    series: &'a MailItem,
    day: Date,
    options: &MailOptions,
) -> Option<Cow<'a, MailItem>> {
    if let Some(exception) = series.exceptions.get(&day) {
        return Some(Cow::Borrowed(exception));
    }
    Recurrence::read(&series.fields["recurrence"])?.days_until(day).find(|&due| due == day)?;
    planned(series, day, options).map(Cow::Owned)
}

/// The occurrence on a day of the pattern, unless it is cancelled.
fn planned(series: &MailItem, day: Date, options: &MailOptions) -> Option<MailItem> {
    if series.cancelled.contains(&day) {
        return None;
    }
    let first = zone::read(&series.fields["start"]).ok()?;
    let first_end = zone::read(&series.fields["end"]).ok()?;
    let first_end = first_end.with_time_zone(first.time_zone().clone());
    let start = day.to_datetime(first.time());
    let end = start.checked_add(first_end.datetime().duration_since(first.datetime())).ok()?;
    let zone_name = text(&series.fields["start"]["timeZone"]);
    let mut occurrence = MailItem {
        fields: series.fields.clone(),
        folder: series.folder,
        moves: series.moves,
        change: series.change,
        created: series.created,
        modified: series.modified,
        ..MailItem::default()
    };
    occurrence.merge(&json!({
        "type": "occurrence",
        "recurrence": null,
        "transactionId": null,
        "start": zone::write(start, zone_name),
        "end": zone::write(end, zone_name),
        "originalStart": start.to_zoned(first.time_zone().clone()).ok()?.timestamp(),
    }));
    if options.occurrences_inherit_attachments {
        occurrence.attachments = series.attachments.clone();
        occurrence.last_attachment = series.last_attachment;
    }
    Some(occurrence)
}

/// When an event starts and ends.
pub fn span(event: &MailItem) -> (Timestamp, Timestamp) {
    let time = |name: &str| zone::read(&event.fields[name]).map(|time| time.timestamp());
    (time("start").unwrap_or_default(), time("end").unwrap_or_default())
}

impl MailboxState {
    /// Stores an event with the properties that Exchange fills in, and returns its key.
    pub fn add_event(&mut self, calendar: usize, mut event: MailItem) -> Result<usize, Refusal> {
        settle(&mut event)?;
        let unique = random::uuid(random::nth(self.user as u64, self.items.len() as u64));
        let uid = format!("040000008200E00074C5B7101A82E008{}", unique.replace('-', ""));
        let given = std::mem::take(&mut event.fields);
        let organizer = &given["organizer"]["emailAddress"]["address"];
        event.fields = json!({
            "type": "singleInstance",
            "iCalUId": uid,
            "uid": uid,
            "organizer": self.owner(),
            "isOrganizer": organizer.is_null() || *organizer == self.address,
            "originalStartTimeZone": given["start"]["timeZone"],
            "originalEndTimeZone": given["end"]["timeZone"],
        });
        event.merge(&given);
        Ok(self.add(calendar, event))
    }

    /// The occurrences and exceptions of a series that overlap a period, earliest first.
    pub fn instances(
        &self,
        key: usize,
        from: Timestamp,
        to: Timestamp,
    ) -> Vec<(Address, MailItem)> {
        let series = &self.items[key];
        let Some(recurrence) = Recurrence::read(&series.fields["recurrence"]) else {
            return Vec::new();
        };
        let last = TimeZone::UTC.to_datetime(to).date().tomorrow().unwrap_or(Date::MAX);
        let regular =
            recurrence.days_until(last).filter(|day| !series.exceptions.contains_key(day));
        let mut found: Vec<_> = regular
            .filter_map(|day| Some((day, planned(series, day, &self.options)?)))
            .chain(series.exceptions.clone())
            .filter(|(_, event)| matches!(span(event), (start, end) if start < to && end > from))
            .map(|(day, event)| (Address { key, day: Some(day) }, event))
            .collect();
        found.sort_by_cached_key(|(_, event)| span(event));
        found
    }

    /// Records the mail that goes to a meeting's attendees, if the user organises it.
    pub fn notify(&mut self, kind: SentKind, event: &MailItem) {
        let to = addresses(&event.fields["attendees"]);
        if !to.is_empty() && event.fields["isOrganizer"] != false {
            self.sent.push(SentMail { kind, subject: event.title().into(), to });
        }
    }
}
