//! What messages, events and contacts have in common.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::Content;

/// What a folder holds. Each class has roles of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Class {
    #[default]
    Mail,
    Calendar,
    Contacts,
}

/// An item, or the occurrence that a series first had on some day.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Address {
    pub key: usize,
    pub day: Option<Date>,
}

impl From<usize> for Address {
    fn from(key: usize) -> Self {
        Self { key, day: None }
    }
}

/// A message, an event or a contact.
#[derive(Clone, Default)]
pub(crate) struct MailItem {
    /// Graph's properties, without those that have their default value or are worked out.
    pub fields: Value,
    /// Extended properties, by canonical id.
    pub properties: BTreeMap<String, String>,
    /// By the number in their id.
    pub attachments: BTreeMap<u32, Attachment>,
    pub last_attachment: u32,
    /// What `$value` serves, in place of MIME that is built from the fields.
    pub raw: Option<Content>,
    /// How often `$value` has given new bytes.
    pub renderings: u64,
    /// The error code with which `$value` fails.
    pub failure: Option<String>,
    pub photo: Option<Content>,
    pub exceptions: BTreeMap<Date, MailItem>,
    pub cancelled: BTreeSet<Date>,
    pub folder: usize,
    pub moves: u32,
    /// The number behind `changeKey`.
    pub change: u64,
    /// Its place in the folder's journal.
    pub position: u64,
    /// The place of its last change to more than the read state.
    pub content_position: u64,
    pub created: Timestamp,
    pub modified: Timestamp,
    pub received: Timestamp,
    pub sent: Timestamp,
    pub is_gone: bool,
}

/// An attachment of a message or an event.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub name: String,
    pub content_type: String,
    pub content: Content,
    pub is_inline: bool,
    /// Without angle brackets.
    pub content_id: Option<String>,
    pub kind: AttachmentKind,
}

/// What an attachment is, which decides what its `$value` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachmentKind {
    File,
    /// A message, whose MIME is the content.
    Item,
    /// A link to a file elsewhere: 405.
    Reference,
    /// A file that is always `ErrorCannotOpenFileAttachment`.
    Unreadable,
}

impl Attachment {
    /// A file, whose type follows from its name.
    pub fn file(name: &str, content: impl Into<Content>) -> Self {
        let content_type = match name.rsplit('.').next() {
            Some("txt") => "text/plain",
            Some("csv") => "text/csv",
            Some("pdf") => "application/pdf",
            Some("png") => "image/png",
            Some("jpg") => "image/jpeg",
            _ => "application/octet-stream",
        };
        Self {
            name: name.into(),
            content_type: content_type.into(),
            content: content.into(),
            is_inline: false,
            content_id: None,
            kind: AttachmentKind::File,
        }
    }

    /// Reads the content into memory.
    pub fn bytes(&self) -> Vec<u8> {
        self.content.bytes().expect("an attachment's content can be read").into()
    }
}

impl MailItem {
    /// Adds an attachment, and returns its number.
    pub fn attach(&mut self, attachment: Attachment) -> u32 {
        self.last_attachment += 1;
        self.attachments.insert(self.last_attachment, attachment);
        self.last_attachment
    }

    /// Replaces the fields that the object `changes` has.
    pub fn merge(&mut self, changes: &Value) {
        for (name, value) in changes.as_object().into_iter().flatten() {
            self.fields[name] = value.clone();
        }
    }

    /// Adds an entry to a field that is a list.
    pub fn push(&mut self, name: &str, entry: Value) {
        match &mut self.fields[name] {
            Value::Array(list) => list.push(entry),
            absent => *absent = json!([entry]),
        }
    }

    /// The subject, or a contact's name.
    pub fn title(&self) -> &str {
        self.fields["subject"].as_str().unwrap_or(text(&self.fields["displayName"]))
    }

    /// The error code, if reading the item fails as JSON too.
    pub fn corruption(&self) -> Option<&str> {
        let codes = ["ErrorCorruptData", "ErrorContentConversionFailed", "ErrorInvalidRecipients"];
        self.failure.as_deref().filter(|code| codes.contains(code))
    }

    /// Roughly the bytes that it takes in the store, which is not the length of its MIME.
    pub fn store_size(&self) -> u64 {
        let attached: u64 = self.attachments.values().map(|file| file.content.size()).sum();
        let parts = attached + text(&self.fields["body"]["content"]).len() as u64;
        2048 + self.raw.as_ref().map_or(parts, Content::size)
    }

    pub(super) fn search_terms(&self) -> impl Iterator<Item = String> {
        let fields = ["internetMessageId", "transactionId"]
            .into_iter()
            .filter_map(|name| Some(search_term(name, self.fields[name].as_str()?)));
        fields.chain(self.properties.iter().map(|(id, value)| search_term(id, value)))
    }
}

pub(super) fn search_term(field: &str, value: &str) -> String {
    format!("{field}\n{}", value.to_lowercase())
}

/// The string in `value`, or an empty one.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Graph's form of `Name <address>`, or of a bare address.
pub(crate) fn recipient(written: &str) -> Value {
    let named = written.strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
    let (name, address) = named.unwrap_or((written, written));
    json!({ "emailAddress": { "name": name.trim(), "address": address } })
}

/// The addresses in a list of recipients or attendees.
pub(crate) fn addresses(list: &Value) -> Vec<String> {
    let entries = list.as_array().into_iter().flatten();
    entries.map(|entry| text(&entry["emailAddress"]["address"]).to_owned()).collect()
}
