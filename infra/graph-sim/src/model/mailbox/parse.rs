//! Works out what Graph's JSON shows of a message that arrives as MIME.

use jiff::{SignedDuration, Timestamp};
use mail_parser::{Address, HeaderValue, MessageParser, MessagePart, MimeHeaders, PartType};
use serde_json::{Value, json};

use super::{Attachment, AttachmentKind, NewMessage, property};

impl NewMessage {
    /// A message whose `$value` is exactly these bytes, however broken they are. Its JSON shows
    /// what can be read of them. It arrives five seconds after its `Date`, or else now.
    pub fn from_mime(bytes: impl AsRef<[u8]>) -> Self {
        let mut message = Self::new("").body("").internet_message_id("").mime(&bytes);
        message.is_complete = true;
        let Some(parsed) = MessageParser::default().parse(bytes.as_ref()) else { return message };
        message.item.merge(&json!({
            "subject": String::from_iter(parsed.subject().unwrap_or_default().chars().take(255)),
            "from": recipients(parsed.from()).first(),
            "sender": recipients(parsed.sender()).first(),
            "toRecipients": recipients(parsed.to()),
            "ccRecipients": recipients(parsed.cc()),
            "bccRecipients": recipients(parsed.bcc()),
            "replyTo": recipients(parsed.reply_to()),
            "internetMessageId": parsed.message_id().map(|id| format!("<{id}>")).unwrap_or_default(),
        }));
        let threading = [
            (property::IN_REPLY_TO, ids(parsed.in_reply_to())),
            (property::REFERENCES, ids(parsed.references())),
        ];
        let present = threading.into_iter().filter_map(|(id, value)| Some((id.into(), value?)));
        message.item.properties.extend(present);
        for part in parsed.attachments() {
            message.item.attach(attachment(part));
        }
        let date = parsed.date().filter(|date| date.is_valid());
        if let Some(sent) = date.and_then(|date| Timestamp::from_second(date.to_timestamp()).ok()) {
            let received = sent.checked_add(SignedDuration::from_secs(5)).unwrap_or(sent);
            message = message.sent_at(sent).received_at(received);
        }
        match parsed.html_part(0).map(|part| &part.body) {
            Some(PartType::Html(html)) => message.html(html),
            _ => message.body(&parsed.body_text(0).unwrap_or_default()),
        }
    }
}

fn recipients(header: Option<&Address>) -> Vec<Value> {
    let entries = header.into_iter().flat_map(Address::iter).map(|entry| {
        let (name, address) = (entry.name().or(entry.address()), entry.address().unwrap_or(""));
        json!({ "emailAddress": { "name": name, "address": address } })
    });
    entries.collect()
}

fn ids(header: &HeaderValue) -> Option<String> {
    Some(Vec::from_iter(header.as_text_list()?.iter().map(|id| format!("<{id}>"))).join(" "))
}

fn attachment(part: &MessagePart) -> Attachment {
    let name = part.attachment_name().or(part.message().and_then(|inner| inner.subject()));
    let file = Attachment::file(name.unwrap_or("ATT00001"), part.contents());
    let content_type =
        part.content_type().and_then(|kind| Some(format!("{}/{}", kind.ctype(), kind.subtype()?)));
    let content_id = part.content_id().map(String::from);
    Attachment {
        content_type: content_type.unwrap_or(file.content_type.clone()),
        is_inline: part.content_disposition().map_or(content_id.is_some(), |it| it.is_inline()),
        content_id,
        kind: if part.is_message() { AttachmentKind::Item } else { AttachmentKind::File },
        ..file
    }
}
