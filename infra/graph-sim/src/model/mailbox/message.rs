//! Describes a message, and puts it in a mailbox.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Attachment, MailItem, MailboxState, property, recipient};
use crate::{Content, random};

/// About what the headers and the text of a generated message take.
const GENERATED_OVERHEAD: u64 = 900;

/// A message to deliver. Unless told otherwise it is unread, arrives now, and goes from
/// `sender@example.org` to the mailbox's user. Addresses are bare, or `Name <address>`.
#[derive(Clone)]
pub struct NewMessage {
    pub(super) item: MailItem,
    received: Option<Timestamp>,
    sent: Option<Timestamp>,
    /// It has no author or recipient but those that it is given.
    pub(super) is_complete: bool,
}

impl NewMessage {
    /// A message with a short text.
    pub fn new(subject: &str) -> Self {
        let item = MailItem { fields: json!({ "subject": subject }), ..MailItem::default() };
        Self { item, received: None, sent: None, is_complete: false }
            .body(&format!("About {subject}."))
    }

    /// A message whose MIME has about `size` bytes, most of which take no memory.
    pub fn generated(size: u64, seed: u64) -> Self {
        let message = Self::new(&format!("Report {seed}"));
        // Base64 makes a line of 78 bytes out of 57.
        match size.saturating_sub(GENERATED_OVERHEAD) / 78 * 57 {
            0 => message,
            bytes => message.attachment("report.bin", Content::generated(bytes, seed)),
        }
    }

    /// Sets any property of Graph's, such as `importance`.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.item.fields[name] = value.into();
        self
    }

    fn push(mut self, name: &str, entry: Value) -> Self {
        self.item.push(name, entry);
        self
    }

    /// Sets the author.
    pub fn from(self, address: &str) -> Self {
        self.field("from", recipient(address))
    }

    /// Adds a recipient.
    pub fn to(self, address: &str) -> Self {
        self.push("toRecipients", recipient(address))
    }

    /// Adds the recipient of a copy.
    pub fn cc(self, address: &str) -> Self {
        self.push("ccRecipients", recipient(address))
    }

    /// Adds the recipient of a blind copy.
    pub fn bcc(self, address: &str) -> Self {
        self.push("bccRecipients", recipient(address))
    }

    /// Adds an address for replies.
    pub fn reply_to(self, address: &str) -> Self {
        self.push("replyTo", recipient(address))
    }

    /// Adds a header.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.push("internetMessageHeaders", json!({ "name": name, "value": value }))
    }

    /// Sets the body, as plain text.
    pub fn body(self, text: &str) -> Self {
        self.field("body", json!({ "contentType": "text", "content": text }))
    }

    /// Sets the body, as HTML.
    pub fn html(self, html: &str) -> Self {
        self.field("body", json!({ "contentType": "html", "content": html }))
    }

    /// Sets the time of arrival.
    pub fn received_at(self, time: Timestamp) -> Self {
        Self { received: Some(time), ..self }
    }

    /// Sets the time of sending, which is otherwise five seconds before the arrival.
    pub fn sent_at(self, time: Timestamp) -> Self {
        Self { sent: Some(time), ..self }
    }

    /// Marks it as read.
    pub fn read(self) -> Self {
        self.field("isRead", true)
    }

    /// Flags it for follow-up.
    pub fn flagged(self) -> Self {
        self.field("flag", json!({ "flagStatus": "flagged" }))
    }

    /// Sets the categories.
    pub fn categories(self, categories: &[&str]) -> Self {
        self.field("categories", categories)
    }

    /// Makes it a draft, which has no author or recipient unless given one.
    pub fn draft(self) -> Self {
        Self { is_complete: true, ..self }.field("isDraft", true).read()
    }

    /// Sets the `Message-ID`, which includes its angle brackets. An empty one leaves it out.
    pub fn internet_message_id(self, id: &str) -> Self {
        self.field("internetMessageId", id)
    }

    /// Sets `In-Reply-To`, and adds the id to `References`.
    pub fn in_reply_to(mut self, id: &str) -> Self {
        self.item.properties.insert(property::IN_REPLY_TO.into(), id.into());
        let references = self.item.properties.entry(property::REFERENCES.into()).or_default();
        *references = format!("{references} {id}").trim_start().into();
        self
    }

    /// Sets the message class, such as `IPM.Schedule.Meeting.Request`.
    pub fn class(mut self, class: &str) -> Self {
        self.item.properties.insert(property::MESSAGE_CLASS.into(), class.into());
        self
    }

    /// Attaches a file.
    pub fn attachment(self, name: &str, content: impl Into<Content>) -> Self {
        self.attach(Attachment::file(name, content))
    }

    /// Attaches a file that the body shows as `cid:{content_id}`.
    pub fn inline(self, name: &str, content_id: &str, content: impl Into<Content>) -> Self {
        let content_id = Some(content_id.into());
        self.attach(Attachment { is_inline: true, content_id, ..Attachment::file(name, content) })
    }

    /// Attaches anything.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.item.attach(attachment);
        self
    }

    /// Makes `$value` give exactly these bytes. JSON still shows what the other methods set.
    pub fn mime(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.item.raw = Some(bytes.as_ref().into());
        self
    }
}

impl MailboxState {
    /// Puts a message in a folder as the transport would, and returns its key.
    pub fn deliver(&mut self, folder: usize, message: NewMessage) -> usize {
        let NewMessage { mut item, received, sent, is_complete } = message;
        item.received = received.unwrap_or(self.now);
        let earlier = item.received.checked_sub(SignedDuration::from_secs(5));
        item.sent = sent.or(earlier.ok()).unwrap_or(item.received);
        if !is_complete {
            fill(&mut item, "from", recipient("sender@example.org"));
            fill(&mut item, "toRecipients", json!([self.owner()]));
        }
        self.add_message(folder, item)
    }

    /// Stores a message with the properties that Exchange makes up, and returns its key.
    pub fn add_message(&mut self, folder: usize, mut item: MailItem) -> usize {
        let unique = random::uuid(random::nth(self.user as u64, self.items.len() as u64));
        fill(&mut item, "isRead", false.into());
        fill(&mut item, "internetMessageId", format!("<{unique}@mail.example.org>").into());
        fill(&mut item, "conversationIndex", STANDARD.encode(&unique[..22]).into());
        if item.fields["internetMessageId"] == "" {
            item.fields["internetMessageId"] = Value::Null;
        }
        self.add(folder, item)
    }

    /// Replaces a message's attachments, and the fields that `message` sets.
    pub fn rewrite(&mut self, key: usize, message: NewMessage) {
        self.edit(key.into(), |item| {
            item.merge(&message.item.fields);
            item.raw = message.item.raw;
            item.attachments.clear();
            for attachment in message.item.attachments.into_values() {
                item.attach(attachment);
            }
        });
    }
}

fn fill(item: &mut MailItem, name: &str, default: Value) {
    if item.fields[name].is_null() {
        item.fields[name] = default;
    }
}
