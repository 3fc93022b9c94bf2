//! Building MIME for a message that Exchange could only serve as JSON.

use std::borrow::Cow;

use mail_builder::headers::HeaderType;
use mail_builder::headers::address::Address;
use mail_builder::headers::content_type::ContentType;
use mail_builder::headers::date::Date;
use mail_builder::headers::raw::Raw;
use mail_builder::headers::text::Text;
use mail_builder::mime::MimePart;
use serde_json::Value;

use super::json::{elements, has_html_body, instant, line, one_line, person};
use super::{content_of, name_and_type};
use crate::format::{Bundle, BundledAttachment};

type Header<'a> = (Cow<'a, str>, HeaderType<'a>);

/// The media types of S/MIME that is encrypted, or signed as a whole.
const SMIME_TYPES: [&str; 2] = ["application/pkcs7-mime", "application/x-pkcs7-mime"];

/// Returns the message with its headers, its body and its attachments.
pub fn write(bundle: &Bundle, gaps: &mut Vec<String>) -> Vec<u8> {
    let mut message = body(bundle, gaps);
    message.headers.splice(..0, headers(&bundle.item));
    let mut bytes = Vec::new();
    message.write_part(&mut bytes);
    bytes
}

/// Returns the original headers that are not about the content, and then those that Exchange has as
/// fields. None is made up.
fn headers(item: &Value) -> Vec<Header<'static>> {
    let mut fields: Vec<Header> = Vec::new();
    for (name, field) in [
        ("From", "from"),
        ("Sender", "sender"),
        ("Reply-To", "replyTo"),
        ("To", "toRecipients"),
        ("Cc", "ccRecipients"),
        ("Bcc", "bccRecipients"),
    ] {
        let people = elements(&item[field]).chain([&item[field]]);
        let addresses: Vec<_> = people.filter_map(address).collect();
        let repeats_the_author = field == "sender" && item["sender"] == item["from"];
        if !addresses.is_empty() && !repeats_the_author {
            fields.push((name.into(), Address::new_list(addresses).into()));
        }
    }
    let date = instant(&item["sentDateTime"]).or(instant(&item["receivedDateTime"]));
    fields.extend(date.map(|date| ("Date".into(), Date::new(date.as_second()).into())));
    fields.extend(line(&item["subject"]).map(|text| ("Subject".into(), Text::new(text).into())));
    fields.extend(line(&item["internetMessageId"]).map(|id| header("Message-ID", id)));
    fields.push(header("MIME-Version", "1.0".to_owned()));

    let is_kept = |name: &&str| {
        !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':')
            && !name.to_ascii_lowercase().starts_with("content-")
            && !fields.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name))
    };
    let original = elements(&item["internetMessageHeaders"]).filter_map(|entry| {
        let name = entry["name"].as_str().filter(is_kept)?;
        Some(header(name, line(&entry["value"]).unwrap_or_default()))
    });
    let mut headers: Vec<Header> = original.collect();
    headers.extend(fields);
    headers
}

fn header(name: &str, value: String) -> Header<'static> {
    let value = if value.is_ascii() { Raw::new(value).into() } else { Text::new(value).into() };
    (name.to_owned().into(), value)
}

/// Someone who has a name and no address becomes an empty group.
fn address(value: &Value) -> Option<Address<'static>> {
    match person(value) {
        (name, Some(address)) => Some(Address::new_address(name, address)),
        (name, None) => Some(Address::new_group(Some(name?), Vec::new())),
    }
}

fn body<'a>(bundle: &'a Bundle, gaps: &mut Vec<String>) -> MimePart<'a> {
    let text = bundle.item["body"]["content"].as_str().unwrap_or_default();
    let text_type = if has_html_body(&bundle.item) { "text/html" } else { "text/plain" };
    let (mut related, mut mixed) = (vec![MimePart::new(text_type, text)], Vec::new());
    for attachment in &bundle.attachments {
        let Some(content) = content_of(attachment, gaps) else { continue };
        let (name, media_type) = name_and_type(attachment, &content);
        let part = attachment_part(attachment, name, &media_type, content);
        // A mail program only opens S/MIME that is the whole of the message.
        let is_alone = bundle.attachments.len() == 1 && text.trim().is_empty();
        if is_alone && SMIME_TYPES.contains(&media_type.as_str()) {
            return part;
        }
        if attachment.is_inline { &mut related } else { &mut mixed }.push(part);
    }
    mixed.insert(0, multipart("multipart/related", related));
    multipart("multipart/mixed", mixed)
}

fn multipart<'a>(media_type: &'a str, mut parts: Vec<MimePart<'a>>) -> MimePart<'a> {
    if parts.len() == 1 { parts.remove(0) } else { MimePart::new(media_type, parts) }
}

fn attachment_part(
    attachment: &BundledAttachment,
    name: String,
    media_type: &str,
    content: Vec<u8>,
) -> MimePart<'static> {
    let disposition = ContentType::new(if attachment.is_inline { "inline" } else { "attachment" });
    // With its type as a raw header, a text file is written in base64 and keeps its line ends.
    let mut part = MimePart::raw(content)
        .header("Content-Type", Raw::new(media_type.to_owned()))
        .header("Content-Disposition", disposition.attribute("filename", name));
    if let Some(id) = &attachment.content_id {
        part = part.cid(one_line(id).replace(['<', '>'], ""));
    }
    // An attached message must not be encoded.
    if media_type.starts_with("message/") { part.transfer_encoding("8bit") } else { part }
}
