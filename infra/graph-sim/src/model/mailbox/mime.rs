//! Builds a message's MIME on request, as Exchange does. Attachments are encoded as they are read.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Attachment, AttachmentKind, MailItem, property, text};
use crate::{Content, MailOptions};

/// The whole message.
pub fn render(item: &MailItem, options: &MailOptions) -> Content {
    if let Some(raw) = &item.raw {
        return raw.clone();
    }
    let head: String = headers(item, options)
        .iter()
        .map(|(name, value)| format!("{name}: {}\r\n", fold(value)))
        .collect();
    let (inline, attached): (Vec<_>, Vec<_>) = item
        .attachments
        .values()
        .filter(|attachment| attachment.kind != AttachmentKind::Reference)
        .partition(|attachment| attachment.is_inline);
    let body = multipart("related", item, body_part(&item.fields["body"]), &inline);
    Content::joined(vec![head.into(), multipart("mixed", item, body, &attached)])
}

/// The message's headers, apart from those that describe its body.
pub fn headers(item: &MailItem, options: &MailOptions) -> Vec<(String, String)> {
    let fields = &item.fields;
    let property = |id: &str| item.properties.get(id).cloned().unwrap_or_default();
    let date = |time: jiff::Timestamp| time.strftime("%a, %-d %b %Y %T +0000").to_string();
    let unless_draft = |value| if fields["isDraft"] == true { String::new() } else { value };
    let route = format!("from mail.example.org by mx.example.com; {}", date(item.received));
    let keywords = list(&fields["categories"], |category| encode_words(text(category)));
    let importance = fields["importance"].as_str().filter(|&level| level != "normal");
    let standard = [
        ("Received", unless_draft(route)),
        ("From", mailbox(&fields["from"])),
        ("Sender", mailbox(&fields["sender"])),
        ("To", list(&fields["toRecipients"], mailbox)),
        ("CC", list(&fields["ccRecipients"], mailbox)),
        ("BCC", list(&fields["bccRecipients"], mailbox)),
        ("Reply-To", list(&fields["replyTo"], mailbox)),
        ("Subject", encode_words(text(&fields["subject"]))),
        ("Thread-Index", text(&fields["conversationIndex"]).into()),
        ("Importance", importance.unwrap_or_default().into()),
        ("Date", unless_draft(date(item.sent))),
        ("Message-ID", text(&fields["internetMessageId"]).into()),
        ("References", property(property::REFERENCES)),
        ("In-Reply-To", property(property::IN_REPLY_TO)),
        ("Keywords", if options.keywords { keywords } else { String::new() }),
        ("X-Rendering", if item.renderings > 0 { item.renderings.to_string() } else { "".into() }),
        ("MIME-Version", "1.0".into()),
    ];
    let custom = fields["internetMessageHeaders"].as_array().into_iter().flatten();
    let custom = custom.map(|header| (text(&header["name"]), encode_words(text(&header["value"]))));
    let all = standard.into_iter().chain(custom).filter(|(_, value)| !value.is_empty());
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}

fn list(entries: &Value, write: impl Fn(&Value) -> String) -> String {
    Vec::from_iter(entries.as_array().into_iter().flatten().map(write)).join(", ")
}

fn mailbox(recipient: &Value) -> String {
    let entry = &recipient["emailAddress"];
    match (text(&entry["name"]), text(&entry["address"])) {
        (name, address) if name.is_empty() || name == address => address.into(),
        (name, address) if is_plain(name) => format!("{} <{address}>", quoted(name)),
        (name, address) => format!("{} <{address}>", encode_words(name)),
    }
}

fn is_plain(value: &str) -> bool {
    value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !value.contains("=?")
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// RFC 2047, for text that needs it.
fn encode_words(value: &str) -> String {
    if is_plain(value) {
        return value.into();
    }
    let characters = Vec::from_iter(value.chars());
    let word = |part: &[char]| format!("=?utf-8?B?{}?=", STANDARD.encode(String::from_iter(part)));
    Vec::from_iter(characters.chunks(11).map(word)).join(" ")
}

/// Breaks a long header before spaces.
fn fold(value: &str) -> String {
    let (mut folded, mut width) = (String::new(), 0);
    for (index, word) in value.split(' ').enumerate() {
        if index > 0 && width + word.len() > 66 && !word.is_empty() {
            folded += "\r\n";
            width = 0;
        }
        folded += if index > 0 { " " } else { "" };
        folded += word;
        width += word.len() + 1;
    }
    folded
}

fn body_part(body: &Value) -> Content {
    let subtype = if body["contentType"] == "html" { "html" } else { "plain" };
    format!(
        "Content-Type: text/{subtype}; charset=\"utf-8\"\r\n\
         Content-Transfer-Encoding: quoted-printable\r\n\r\n{}",
        quoted_printable(text(&body["content"]))
    )
    .into()
}

fn quoted_printable(body: &str) -> String {
    let mut encoded = String::new();
    for line in body.split_inclusive('\n') {
        let bare = line.strip_suffix("\r\n").or(line.strip_suffix('\n'));
        let (bytes, mut line_start) = (bare.unwrap_or(line).as_bytes(), encoded.len());
        for (index, &byte) in bytes.iter().enumerate() {
            if encoded.len() - line_start > 72 {
                encoded += "=\r\n";
                line_start = encoded.len();
            }
            if byte.is_ascii_graphic() && byte != b'=' || byte == b' ' && index + 1 < bytes.len() {
                encoded.push(byte.into());
            } else {
                encoded += &format!("={byte:02X}");
            }
        }
        // A soft break ends the last line without adding to the text.
        encoded += if bare.is_some() { "\r\n" } else { "=\r\n" };
    }
    encoded
}

/// `first` with the attachments after it, or alone if there are none.
fn multipart(subtype: &str, item: &MailItem, first: Content, rest: &[&Attachment]) -> Content {
    if rest.is_empty() {
        return first;
    }
    let unique = text(&item.fields["internetMessageId"]).chars();
    let unique = String::from_iter(unique.filter(char::is_ascii_alphanumeric).take(32));
    let boundary = format!("_{subtype}_{}_{unique}_", item.renderings);
    let head = format!(
        "Content-Type: multipart/{subtype};\r\n\tboundary=\"{boundary}\"\r\n\r\n--{boundary}\r\n"
    );
    let mut parts = vec![head.into(), first];
    for (number, attachment) in rest.iter().enumerate() {
        // Exchange gives ordinary attachments a Content-ID too.
        let id = attachment.content_id.clone().unwrap_or(format!("{number}.{unique}@{subtype}"));
        parts.push(format!("\r\n--{boundary}\r\nContent-ID: <{id}>\r\n").into());
        parts.extend(attachment_part(attachment));
    }
    parts.push(format!("\r\n--{boundary}--\r\n").into());
    Content::joined(parts)
}

fn attachment_part(attachment: &Attachment) -> [Content; 2] {
    let Attachment { name, content_type, content, is_inline, kind, .. } = attachment;
    let place = if *is_inline { "inline" } else { "attachment" };
    let name = if is_plain(name) {
        format!("filename={}", quoted(name))
    } else {
        format!("filename*=utf-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
    };
    let (content_type, encoding, content) = match kind {
        AttachmentKind::Item => ("message/rfc822", "8bit", content.clone()),
        _ => (content_type.as_str(), "base64", content.in_base64("\r\n")),
    };
    let head = format!(
        "Content-Type: {content_type}\r\nContent-Disposition: {place};\r\n\t{name}\r\n\
         Content-Transfer-Encoding: {encoding}\r\n\r\n"
    );
    [head.into(), content]
}
