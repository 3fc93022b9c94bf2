//! What a tree knows of a mailbox's folders, messages, events and contacts, beyond their bytes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::DriveInfo;
use crate::model::MailAddress;
use crate::util::is_default;

/// One of the three trees of a mailbox's snapshot. Each is stored as a drive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MailTree {
    Messages,
    Calendars,
    Contacts,
}

impl MailTree {
    /// In the order in which a snapshot has them.
    pub const ALL: [Self; 3] = [Self::Messages, Self::Calendars, Self::Contacts];

    /// Returns the name that people see, which is also the top folder of its paths.
    pub fn name(self) -> &'static str {
        match self {
            Self::Messages => "Mail",
            Self::Calendars => "Calendars",
            Self::Contacts => "Contacts",
        }
    }

    /// Returns the drive that stands for this tree of a user's mailbox.
    pub fn drive(self, user_id: &str) -> DriveInfo {
        DriveInfo {
            id: format!("{}.{user_id}", self.name()),
            name: self.name().to_owned(),
            url_name: self.name().to_owned(),
            is_primary: self == Self::Messages,
        }
    }

    /// Returns the tree and the user that a drive's id stands for, if it is a mailbox's.
    pub fn of_drive(drive_id: &str) -> Option<(Self, &str)> {
        let (name, user_id) = drive_id.split_once('.')?;
        Some((Self::ALL.into_iter().find(|tree| tree.name() == name)?, user_id))
    }
}

/// The part of a record that only a mailbox's items have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MailDetails {
    /// A mail folder, a calendar or a contact folder.
    Folder(MailFolder),
    Message(Box<Message>),
    Event(EventSummary),
    Contact(ContactSummary),
}

impl MailDetails {
    /// Returns its role, if it is a folder that has one.
    pub fn role(&self) -> Option<&str> {
        match self {
            Self::Folder(folder) => folder.role.as_deref(),
            _ => None,
        }
    }

    /// Returns whether a restore would give the same item back from either.
    pub fn is_same_state(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Message(ours), Self::Message(theirs)) => {
                ours.envelope == theirs.envelope && ours.state == theirs.state
            }
            _ => self == other,
        }
    }
}

/// What sets a folder apart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MailFolder {
    /// Exchange's well-known name for it, such as `inbox`, which is the same in every language.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_hidden: bool,
}

impl MailFolder {
    /// The role of the top folder that holds Recoverable Items.
    pub const RECOVERABLE: &str = "recoverableitemsroot";
    pub const JUNK: &str = "junkemail";
    /// The role of the default calendar, and of the default contact folder.
    pub const DEFAULT: &str = "default";
}

/// What Exchange lists of a message.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// `None` once the message has been marked read or unread by an entry that had no key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_key: Option<String>,
    pub envelope: Envelope,
    pub state: MessageState,
}

/// The part of a message's listing that only changes with its content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Envelope {
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<MailAddress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<MailAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply_to: Vec<MailAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<MailAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<MailAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bcc: Vec<MailAddress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internet_message_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    /// In base64, as in the `Thread-Index` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_index: Option<String>,
    /// `false` if all of them are inline.
    #[serde(skip_serializing_if = "is_default")]
    pub has_attachments: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_draft: bool,
}

/// What its owner has made of a message, which its bytes do not hold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MessageState {
    pub is_read: bool,
    /// `None` if it is not flagged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flag: Option<FollowUp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    /// `low` or `high`. `None` is normal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub importance: Option<String>,
    /// Whether Outlook shows it under Other, and not under Focused.
    #[serde(skip_serializing_if = "is_default")]
    pub is_other: bool,
}

/// A follow-up flag.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FollowUp {
    pub is_complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Timestamp>,
}

/// What a search needs of an event or a series. Its subject is the record's name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EventSummary {
    pub starts_at: Option<Timestamp>,
    pub organizer: Option<MailAddress>,
}

/// What a search needs of a contact. Its display name is the record's name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ContactSummary {
    pub addresses: Vec<MailAddress>,
}

/// What the blob of a mailbox's item holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MailContent {
    pub payload_format: PayloadFormat,
    /// The attachments' names, as far as they could be made out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
}

/// How an item is written in its blob.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PayloadFormat {
    /// The bytes that Exchange served.
    #[default]
    Mime,
    /// A [`Bundle`].
    Json,
}

/// The blob of an event, a contact, or a message that Exchange could not serve as MIME.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    /// As Graph served it. A series has its `exceptionOccurrences` and `cancelledOccurrences`, and
    /// its times are in the zone of its recurrence. A message has its `internetMessageHeaders`.
    pub item: serde_json::Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<BundledAttachment>,
    /// A contact's photo, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub photo: Option<String>,
}

/// One attachment in a [`Bundle`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BundledAttachment {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_inline: bool,
    /// Whether it is an attached message, event or contact, as MIME, iCalendar or vCard.
    #[serde(skip_serializing_if = "is_default")]
    pub is_item: bool,
    /// The id of the exception that it belongs to, if it is not the series' own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occurrence_id: Option<String>,
    /// In base64. `None` for a link to a file, and for one that Exchange could not open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<String>,
}
