//! Turning a stored message into the one request that makes it again.
//!
//! Exchange takes MIME only as a draft, and lets nobody change received mail. So the message is
//! rebuilt in JSON, and all but its large attachments has to be in the first request.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::mime::{self, MessageContent};
use super::new_item::{Attachment, Body, MAX_REQUEST_BYTES, MESSAGE, NewItem, read_bundle};
use super::stamp::{PROPERTIES, property};
use crate::format::{Envelope, FollowUp, Message, PayloadFormat};
use crate::m365::mail::items::{elements, text};
use crate::model::MailAddress;
use crate::source::SourceResult;

const FLAGS: &str = "Integer 0x0E07";
const READ_FLAG: u8 = 1;
const DRAFT_FLAG: u8 = 8;
const RECEIVED_AT: &str = "SystemTime 0x0E06";
const SENT_AT: &str = "SystemTime 0x0039";
const IN_REPLY_TO: &str = "String 0x1042";
const REFERENCES: &str = "String 0x1039";
const THREAD_INDEX: &str = "Binary 0x0071";
/// The property for [`NewItem::headers`].
pub const HEADERS: &str = "String 0x007D";

const ORIGINAL_NAME: &str = "Original message.eml";
const MAX_SUBJECT_CHARS: usize = 255;
/// As much as Exchange admits in a message that it receives.
const MAX_HEADER_BYTES: usize = 256 << 10;
const MAX_ATTACHMENT_BYTES: usize = 150 << 20;
/// A larger original goes without a second copy of its attachments, which could take the message
/// over the 35 MB that a mailbox admits by default.
const MAX_DOUBLED_BYTES: usize = 12 << 20;
/// For the stamp, and the JSON around the attachments.
const SPARE_BYTES: usize = 1000;

/// Returns the message to make. A `simplified` one has no people in its fields and no threading,
/// and its content is attached. Fails only if its stored JSON cannot be read.
pub fn compose(
    message: &Message,
    format: PayloadFormat,
    blob: &Bytes,
    is_simplified: bool,
) -> SourceResult<NewItem> {
    let mut new = NewItem { is_simplified, ..NewItem::default() };
    let mut content = match format {
        PayloadFormat::Mime => from_mime(blob, &mut new),
        PayloadFormat::Json => from_bundle(blob, &mut new)?,
    };
    new.fields = state_fields(message);
    let mut properties = state_properties(message);
    if is_simplified {
        content.body.prepend(&people_lines(&message.envelope));
        let warning = "Exchange refused it as it was, so its sender and recipients are in its text";
        new.warnings.push(warning.to_owned());
    } else {
        add_people(&mut new.fields, &message.envelope);
        let index = message.envelope.conversation_index.clone();
        let threading = [
            (IN_REPLY_TO, content.in_reply_to),
            (REFERENCES, content.references),
            (THREAD_INDEX, index.filter(|index| BASE64_STANDARD.decode(index).is_ok())),
        ];
        properties.extend(threading.into_iter().filter_map(|(id, it)| Some(property(id, it?))));
        new.headers = content.headers.filter(|it| !it.is_empty() && it.len() <= MAX_HEADER_BYTES);
    }
    new.fields["body"] = content.body.to_json();
    new.fields[PROPERTIES] = properties.into();
    add_attachments(&mut new, content.attachments);
    Ok(new)
}

fn from_mime(blob: &Bytes, new: &mut NewItem) -> MessageContent {
    let pointer =
        || Body::text(format!("This message is attached as {ORIGINAL_NAME}, as it was backed up."));
    let can_attach = blob.len() <= MAX_ATTACHMENT_BYTES;
    let parsed = if new.is_simplified && can_attach { None } else { mime::parse(blob) };
    let mut content = parsed.unwrap_or_else(|| MessageContent {
        body: pointer(),
        is_lossy: true,
        ..Default::default()
    });
    if !content.body.fits() {
        if can_attach {
            (content.body, content.is_lossy) = (pointer(), true);
        } else {
            attach_body(&mut content);
        }
    }
    if content.is_lossy && can_attach {
        if blob.len() > MAX_DOUBLED_BYTES {
            content.attachments.clear();
        }
        content.attachments.insert(0, Attachment::new(ORIGINAL_NAME, MESSAGE, blob.clone()));
        new.has_original = true;
    } else if content.is_lossy {
        let warning = "it may differ from the original, which is too large to attach; \
            `svc mail save` writes that to a file";
        new.warnings.push(warning.to_owned());
    }
    content
}

fn from_bundle(blob: &[u8], new: &mut NewItem) -> SourceResult<MessageContent> {
    let bundle = read_bundle(blob)?;
    let headers: Vec<(String, String)> = elements(&bundle.item["internetMessageHeaders"])
        .filter_map(|header| Some((text(&header["name"])?, text(&header["value"])?)))
        .collect();
    let header = |wanted: &str| {
        let found = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.clone())
    };
    let stored = bundle.attachments.into_iter();
    let mut content = MessageContent {
        body: Body::of(&bundle.item),
        attachments: stored
            .filter_map(|it| Attachment::from_bundle(it, &mut new.warnings))
            .collect(),
        in_reply_to: header("In-Reply-To"),
        references: header("References"),
        headers: Some(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect()),
        is_lossy: false,
    };
    if new.is_simplified || !content.body.fits() {
        attach_body(&mut content);
    }
    Ok(content)
}

fn attach_body(content: &mut MessageContent) {
    let (file, pointer) = std::mem::take(&mut content.body).into_attachment();
    content.body = pointer;
    content.attachments.insert(0, file);
}

/// Puts first as many attachments as the request has room for.
fn add_attachments(new: &mut NewItem, attachments: Vec<Attachment>) {
    let used = json!([&new.fields, &new.headers]).to_string().len() + SPARE_BYTES;
    let mut room = if new.is_simplified { 0 } else { MAX_REQUEST_BYTES.saturating_sub(used) };
    let mut later = Vec::new();
    for attachment in attachments {
        match room.checked_sub(attachment.json_len()) {
            Some(left) => {
                room = left;
                new.attachments.push(attachment);
            }
            None => later.push(attachment),
        }
    }
    new.attached_at_once = new.attachments.len();
    new.attachments.extend(later);
}

/// Requests for receipts are left off, so that opening the message sends none.
fn state_fields(Message { envelope, state, .. }: &Message) -> Value {
    let mut fields = json!({
        "subject": envelope.subject.chars().take(MAX_SUBJECT_CHARS).collect::<String>(),
        "isRead": state.is_read,
        "categories": state.categories,
        "importance": state.importance.as_deref().unwrap_or("normal"),
        "inferenceClassification": if state.is_other { "other" } else { "focused" },
    });
    if let Some(flag) = &state.flag {
        fields["flag"] = follow_up(flag);
    }
    fields
}

/// Without these, Exchange makes a draft that is dated now.
fn state_properties(Message { envelope, state, .. }: &Message) -> Vec<Value> {
    let flags = u8::from(state.is_read) * READ_FLAG + u8::from(envelope.is_draft) * DRAFT_FLAG;
    let (received, sent) = (envelope.received_at, envelope.sent_at);
    let times = [(RECEIVED_AT, received.or(sent)), (SENT_AT, sent.or(received))];
    let times = times.into_iter().filter_map(|(id, time)| Some(property(id, time?)));
    times.chain([property(FLAGS, flags)]).collect()
}

fn follow_up(flag: &FollowUp) -> Value {
    let mut json = json!({ "flagStatus": if flag.is_complete { "complete" } else { "flagged" } });
    let in_utc = |time: Timestamp| json!({ "dateTime": time.strftime("%FT%T").to_string(), "timeZone": "UTC" });
    // Graph takes no due date without a start.
    let times = [
        ("startDateTime", flag.start_at.or(flag.due_at)),
        ("dueDateTime", flag.due_at),
        ("completedDateTime", flag.completed_at),
    ];
    for (name, time) in times {
        if let Some(time) = time {
            json[name] = in_utc(time);
        }
    }
    json
}

fn add_people(fields: &mut Value, envelope: &Envelope) {
    let recipient = |person: &MailAddress| json!({ "emailAddress": person });
    for (name, person) in [("from", &envelope.from), ("sender", &envelope.sender)] {
        if let Some(person) = person {
            fields[name] = recipient(person);
        }
    }
    let Envelope { to, cc, bcc, .. } = envelope;
    for (name, people) in [("toRecipients", to), ("ccRecipients", cc), ("bccRecipients", bcc)] {
        fields[name] = people.iter().map(recipient).collect();
    }
    let well_formed = envelope.reply_to.iter().filter(|person| is_address(&person.address));
    fields["replyTo"] = well_formed.map(recipient).collect();
    if let Some(id) = &envelope.internet_message_id {
        fields["internetMessageId"] = id.as_str().into();
    }
}

fn is_address(address: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || "@<>,;".contains(c))
    };
    address.split_once('@').is_some_and(|(local, domain)| is_part(local) && is_part(domain))
}

fn people_lines(Envelope { from, to, cc, bcc, .. }: &Envelope) -> Vec<String> {
    let lists = [("From", from.as_slice()), ("To", to), ("Cc", cc), ("Bcc", bcc)];
    let line = |(label, people): (&str, &[MailAddress])| {
        let people: Vec<String> = people.iter().map(MailAddress::to_string).collect();
        (!people.is_empty()).then(|| format!("{label}: {}", people.join("; ")))
    };
    lists.into_iter().filter_map(line).collect()
}
