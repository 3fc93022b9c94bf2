//! What is shown of a mailbox's items, and the searches that pick them from its snapshots.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A sender or a recipient. Either part may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MailAddress {
    /// The display name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The address, as Exchange gave it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub address: String,
}

impl fmt::Display for MailAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, address } = self;
        if name.is_empty() || address.is_empty() || name == address {
            return f.write_str(if address.is_empty() { name } else { address });
        }
        write!(f, "{name} <{address}>")
    }
}

/// Picks messages, events and contacts. An item has to meet every condition that is given. Texts
/// match in any case, anywhere in their field, and may hold the wildcards `*` and `?`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MailSearch {
    /// Any of the fields that `from`, `to`, `subject` and `attachment` look in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mentions: Option<String>,
    /// The name or address of the sender, or of an event's organiser.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The name or address of any recipient, or an address of a contact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The subject, or a contact's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The name of any attachment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<String>,
    /// The path of a folder, a calendar or a contact folder. What is below it is included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// A message was received, or an event starts, at this time or later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// A message was received, or an event starts, before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The item has one of these ids. They are case-sensitive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    /// Also picks from Recoverable Items, if the snapshot has them.
    #[serde(skip_serializing_if = "crate::util::is_default")]
    pub include_recoverable_items: bool,
}

/// What a snapshot says of a message, an event or a contact, without its content being read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MailSummary {
    /// Which of the three it is.
    pub kind: MailKind,
    /// The subject, or a contact's name.
    pub subject: String,
    /// The path of its folder, which begins with `/Mail`, `/Calendars` or `/Contacts`.
    pub folder: String,
    /// When a message was received, or when an event starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<Timestamp>,
    /// A message's author, or an event's organiser.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<MailAddress>,
    /// All of a message's recipients, or a contact's addresses.
    pub to: Vec<MailAddress>,
    /// The names of its attachments.
    pub attachments: Vec<String>,
    /// Whether a message had been read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_read: Option<bool>,
    /// A message's `Message-ID`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internet_message_id: Option<String>,
}

/// What an item of a mailbox is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MailKind {
    /// A message or a draft.
    Message,
    /// An event, or a whole series.
    Event,
    /// A contact.
    Contact,
}

/// How messages are written into an archive. Events are always `.ics` files, and contacts `.vcf`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MailFormat {
    /// One `.eml` file for each message.
    #[default]
    Eml,
    /// One mboxrd file for each folder.
    Mbox,
}
