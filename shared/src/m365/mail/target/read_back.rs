//! Comparing a restored message with what it was made from.
//!
//! Exchange keeps no MIME, and rewrites markup. So the subject, the date, the words of the text and
//! the bytes of each attachment are compared, and not the message's bytes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use mail_parser::decoders::html::html_to_text;

use super::message::compose;
use super::new_item::Body;
use crate::format::{Message, PayloadFormat};
use crate::graph::Mailbox;
use crate::m365::mail::bundle::Bundler;
use crate::source::{RestoredCopy, SourceResult};

/// Returns how a copy differs from the stored message, as a clause, if it does.
pub async fn difference(
    mailbox: &Mailbox,
    copy: &RestoredCopy,
    message: &Message,
    format: PayloadFormat,
    content: &Bytes,
) -> SourceResult<Option<String>> {
    let sent = compose(message, format, content, copy.is_simplified)?;
    let live = Bundler::message(mailbox, &copy.id).await?.bundle;
    let subject = |item: &serde_json::Value| item["subject"].as_str().map(letters);
    if subject(&live.item).unwrap_or_default() != subject(&sent.fields).unwrap_or_default() {
        return Ok(Some("its subject differs".to_owned()));
    }
    let received = live.item["receivedDateTime"].as_str().and_then(|it| it.parse().ok());
    let stored = message.envelope.received_at;
    if stored.is_some() && stored.map(Timestamp::as_second) != received.map(Timestamp::as_second) {
        return Ok(Some("its date differs".to_owned()));
    }
    if !letters_of(&Body::of(&live.item)).contains(&letters_of(&Body::of(&sent.fields))) {
        return Ok(Some("its text differs".to_owned()));
    }
    let mut attached = Vec::from_iter(live.attachments.into_iter().filter_map(|it| it.bytes));
    for attachment in sent.attachments {
        let bytes = BASE64_STANDARD.encode(&attachment.bytes);
        match attached.iter().position(|it| *it == bytes) {
            Some(found) => drop(attached.swap_remove(found)),
            None => return Ok(Some(format!("its attachment {} differs", attachment.name))),
        }
    }
    Ok(None)
}

fn letters_of(body: &Body) -> String {
    if body.is_html { letters(&html_to_text(&body.content)) } else { letters(&body.content) }
}

fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}
