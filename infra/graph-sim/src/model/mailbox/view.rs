//! Copies of what a mailbox holds, for a test to compare.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::Value;

use super::{Address, Attachment, MailItem, MailboxState, addresses, event, mime, property, text};
use crate::Content;

/// A mail folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MailFolder {
    pub id: String,
    /// `%2F` stands for a slash within a name.
    pub path: String,
    pub is_hidden: bool,
    pub is_search_folder: bool,
    pub messages: usize,
}

/// A message. Its addresses are bare; `fields` has their names.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// The immutable id.
    pub id: String,
    /// The path of its folder.
    pub folder: String,
    pub subject: String,
    pub from: Option<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub received: Timestamp,
    pub sent: Timestamp,
    pub is_read: bool,
    pub is_draft: bool,
    pub is_flagged: bool,
    pub categories: Vec<String>,
    pub internet_message_id: Option<String>,
    pub in_reply_to: Option<String>,
    pub references: Option<String>,
    pub body: String,
    pub is_html: bool,
    pub attachments: Vec<Attachment>,
    /// What `$value` gives, or last gave if that changes with each read.
    pub mime: Content,
    /// The properties of Graph's that were set, as JSON.
    pub fields: Value,
    /// Extended properties, by ids such as `String 0x1042`. A GUID is in lower case.
    pub properties: BTreeMap<String, String>,
}

/// A single event, a series, or an occurrence of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: String,
    pub calendar: String,
    pub subject: String,
    /// A series has the times of its first occurrence.
    pub start: Timestamp,
    pub end: Timestamp,
    /// The zone that it was made in, which a series follows.
    pub zone: String,
    pub is_all_day: bool,
    pub body: String,
    pub attendees: Vec<String>,
    pub attachments: Vec<Attachment>,
    /// The occurrences that were changed, by the day on which they were planned.
    pub exceptions: BTreeMap<Date, Event>,
    pub cancelled: Vec<Date>,
    /// The properties of Graph's that were set, such as `recurrence`.
    pub fields: Value,
    pub properties: BTreeMap<String, String>,
}

/// A contact.
#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub id: String,
    /// `Contacts` for the default folder, and the path below that for any other.
    pub folder: String,
    pub name: String,
    pub addresses: Vec<String>,
    pub photo: Option<Content>,
    /// The properties of Graph's that were set, as JSON.
    pub fields: Value,
    pub properties: BTreeMap<String, String>,
}

impl MailboxState {
    /// Copies a mail folder.
    pub fn view_folder(&self, key: usize) -> MailFolder {
        let folder = &self.folders[key];
        MailFolder {
            id: self.folder_id(key),
            path: self.path(key),
            is_hidden: folder.is_hidden,
            is_search_folder: folder.shows.is_some(),
            messages: folder.members.len(),
        }
    }

    /// The keys of the items in and below a folder, oldest key first.
    pub fn keys_below(&self, folder: usize) -> Vec<usize> {
        let folders = self.subtree(folder).into_iter();
        let mut keys = Vec::from_iter(folders.flat_map(|key| self.folders[key].keys()));
        keys.sort_unstable();
        keys
    }

    /// Copies a message.
    pub fn view_message(&self, key: usize) -> Message {
        let item = &self.items[key];
        let fields = &item.fields;
        let owned = |value: &Value| value.as_str().map(String::from);
        let categories = fields["categories"].as_array().into_iter().flatten();
        Message {
            id: self.item_id(key.into(), None),
            folder: self.path(item.folder),
            subject: item.title().into(),
            from: owned(&fields["from"]["emailAddress"]["address"]),
            to: addresses(&fields["toRecipients"]),
            cc: addresses(&fields["ccRecipients"]),
            bcc: addresses(&fields["bccRecipients"]),
            received: item.received,
            sent: item.sent,
            is_read: fields["isRead"] == true,
            is_draft: fields["isDraft"] == true,
            is_flagged: fields["flag"]["flagStatus"] == "flagged",
            categories: categories.filter_map(owned).collect(),
            internet_message_id: owned(&fields["internetMessageId"]),
            in_reply_to: item.properties.get(property::IN_REPLY_TO).cloned(),
            references: item.properties.get(property::REFERENCES).cloned(),
            body: text(&fields["body"]["content"]).into(),
            is_html: fields["body"]["contentType"] == "html",
            attachments: item.attachments.values().cloned().collect(),
            mime: mime::render(item, &self.options),
            fields: fields.clone(),
            properties: item.properties.clone(),
        }
    }

    /// Copies the event that is at `at`.
    pub fn view_event(&self, at: Address, item: &MailItem) -> Event {
        let (start, end) = event::span(item);
        let exceptions = item.exceptions.iter().map(|(&day, exception)| {
            (day, self.view_event(Address { day: Some(day), ..at }, exception))
        });
        Event {
            id: self.item_id(at, None),
            calendar: self.path(self.items[at.key].folder),
            subject: item.title().into(),
            start,
            end,
            zone: text(&item.fields["start"]["timeZone"]).into(),
            is_all_day: item.fields["isAllDay"] == true,
            body: text(&item.fields["body"]["content"]).into(),
            attendees: addresses(&item.fields["attendees"]),
            attachments: item.attachments.values().cloned().collect(),
            exceptions: exceptions.collect(),
            cancelled: item.cancelled.iter().copied().collect(),
            fields: item.fields.clone(),
            properties: item.properties.clone(),
        }
    }

    /// Copies a contact.
    pub fn view_contact(&self, key: usize) -> Contact {
        let item = &self.items[key];
        let addresses = item.fields["emailAddresses"].as_array().into_iter().flatten();
        Contact {
            id: self.item_id(key.into(), None),
            folder: self.path(item.folder),
            name: item.title().into(),
            addresses: addresses.map(|entry| text(&entry["address"]).into()).collect(),
            photo: item.photo.clone(),
            fields: item.fields.clone(),
            properties: item.properties.clone(),
        }
    }
}
