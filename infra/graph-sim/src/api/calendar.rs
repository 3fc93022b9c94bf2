//! A mailbox's calendars and contacts.
//!
//! [`Mailbox::set_fields`], [`Mailbox::move_to`] and [`Mailbox::delete`] apply to them too.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde_json::json;

use crate::model::mailbox::{Address, Class, zone};
use crate::{Contact, Content, Error, Event, Mailbox, NewContact, NewEvent, Result};

impl Mailbox {
    /// Makes a calendar, unless it exists, and returns its id. The default one is `Calendar`.
    pub fn create_calendar(&self, name: &str) -> String {
        self.make_folder(Class::Calendar, name, |_, _| {})
    }

    /// The same, for one that cannot be written to, such as `Birthdays`.
    pub fn create_read_only_calendar(&self, name: &str) -> String {
        self.make_folder(Class::Calendar, name, |it, key| it.folders[key].is_read_only = true)
    }

    /// The same, for one that belongs to the person with this address.
    pub fn create_shared_calendar(&self, name: &str, owner: &str) -> String {
        let owner = Some(owner.into());
        self.make_folder(Class::Calendar, name, |it, key| it.folders[key].shared_by = owner)
    }

    /// Returns the names of the calendars.
    pub fn calendars(&self) -> Vec<String> {
        self.with(|mailbox| {
            let below = mailbox.subtree(Class::Calendar.root()).into_iter().skip(1);
            below.map(|key| mailbox.path(key)).collect()
        })
    }

    /// Puts an event in a calendar, which is made if it is missing, and returns the event's id.
    /// Fails if its times, zone or recurrence are not valid.
    pub fn add_event(&self, calendar: &str, event: NewEvent) -> Result<String> {
        self.with(|mailbox| {
            let calendar = mailbox.ensure_folder(Class::Calendar, calendar);
            let key = mailbox.schedule(calendar, event)?;
            Ok(mailbox.item_id(key.into(), None))
        })
    }

    /// Returns one event, series or occurrence.
    pub fn event(&self, id: &str) -> Result<Event> {
        let event = self.with_item(id, |it, at| Some(it.view_event(at, &*it.item(at)?)))?;
        event.ok_or_else(|| Error::NotFound(id.into()))
    }

    /// Returns the single events and series of all calendars, in the order in which they were made.
    pub fn events(&self) -> Vec<Event> {
        self.with(|mailbox| {
            let keys = mailbox.keys_below(Class::Calendar.root()).into_iter();
            keys.map(|key| mailbox.view_event(key.into(), &mailbox.items[key])).collect()
        })
    }

    /// Returns what a calendar shows of a series in a period, earliest first: its occurrences and
    /// exceptions, without the cancelled ones.
    pub fn occurrences(&self, series: &str, from: Timestamp, to: Timestamp) -> Result<Vec<Event>> {
        self.with_item(series, |mailbox, at| {
            let instances = mailbox.instances(at.key, from, to);
            instances.iter().map(|(at, event)| mailbox.view_event(*at, event)).collect()
        })
    }

    /// Returns the id of the occurrence that was planned on `day`, or fails if there is none.
    pub fn occurrence_id(&self, series: &str, day: Date) -> Result<String> {
        let id = self.with_item(series, |mailbox, at| {
            let at = Address { day: Some(day), ..at };
            mailbox.item(at).map(|_| mailbox.item_id(at, None))
        })?;
        id.ok_or_else(|| Error::NotFound(day.to_string()))
    }

    /// Gives the occurrence of `day` another start, in the series' zone, and keeps its length.
    /// Returns the id of the exception.
    pub fn move_occurrence(&self, series: &str, day: Date, start: DateTime) -> Result<String> {
        let event = self.event(&self.occurrence_id(series, day)?)?;
        let end = start.saturating_add(event.end.duration_since(event.start));
        let [start, end] = [start, end].map(|time| zone::write(time, &event.zone));
        self.set_fields(&event.id, json!({ "start": start, "end": end }))?;
        Ok(event.id)
    }

    /// Cancels the occurrence that was planned on `day`.
    pub fn cancel_occurrence(&self, series: &str, day: Date) -> Result<()> {
        self.purge(&self.occurrence_id(series, day)?)
    }

    /// Makes a contact folder, unless it exists, and returns its id. The default one is `Contacts`,
    /// and any other path starts below that.
    pub fn create_contact_folder(&self, path: &str) -> String {
        self.make_folder(Class::Contacts, path, |_, _| {})
    }

    /// Returns the paths of the contact folders, parents first.
    pub fn contact_folders(&self) -> Vec<String> {
        self.with(|mailbox| {
            let all = mailbox.subtree(Class::Contacts.root()).into_iter();
            all.map(|key| mailbox.path(key)).collect()
        })
    }

    /// Puts a contact in a folder, which is made if it is missing, and returns the contact's id.
    pub fn add_contact(&self, folder: &str, contact: NewContact) -> String {
        self.with(|mailbox| {
            let folder = mailbox.ensure_folder(Class::Contacts, folder);
            let key = mailbox.add(folder, contact.0);
            mailbox.item_id(key.into(), None)
        })
    }

    /// Replaces a contact's photo.
    pub fn set_photo(&self, id: &str, photo: impl Into<Content>) -> Result<()> {
        self.with_item(id, |mailbox, at| mailbox.set_photo(at.key, photo.into()))
    }

    /// Returns every contact, in the order in which they were made.
    pub fn contacts(&self) -> Vec<Contact> {
        self.with(|mailbox| {
            let keys = mailbox.keys_below(Class::Contacts.root()).into_iter();
            keys.map(|key| mailbox.view_contact(key)).collect()
        })
    }
}
