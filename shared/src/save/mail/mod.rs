//! What saving a mailbox adds to saving a drive: its layout, and its file formats. A message that
//! is stored as MIME is copied, and never parsed.

mod contents;
mod eml;
mod ics;
mod json;
mod mbox;
mod recurrence;
mod times;
mod vcf;

pub use self::contents::MailContents;
pub use self::mbox::MboxMessage;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::error::{Error, Result};
use crate::format::{Bundle, BundledAttachment, MailDetails, PayloadFormat, Record};
use crate::util::run_blocking;

/// An item in its standard format.
pub struct Converted {
    pub bytes: Vec<u8>,
    /// What it lacks, each as the end of a sentence that begins with its path.
    pub gaps: Vec<String>,
}

/// Returns whether an item's stored content is a [`Bundle`].
pub fn is_bundle(record: &Record) -> bool {
    let content = record.content.as_ref().and_then(|content| content.mail.as_ref());
    content.is_some_and(|content| content.payload_format == PayloadFormat::Json)
}

/// Turns an item's bundle into MIME, iCalendar or vCard. Fails with `Corrupt` if it is none.
pub async fn convert(record: &Record, json: Vec<u8>) -> Result<Converted> {
    let write = match record.mail {
        Some(MailDetails::Event(_)) => ics::write,
        Some(MailDetails::Contact(_)) => vcf::write,
        _ => eml::write,
    };
    let size = json.len();
    let work = move || {
        let bundle: Bundle = serde_json::from_slice(&json).ok()?;
        drop(json);
        let mut gaps = Vec::new();
        Some(Converted { bytes: write(&bundle, &mut gaps), gaps })
    };
    // Anyone can send an invitation, and one that defeats a library must not cost the archive.
    let converted = run_blocking(size, || std::panic::catch_unwind(work)).await?;
    converted.ok().flatten().ok_or_else(|| Error::corrupt("its stored JSON cannot be converted"))
}

/// Returns an attachment's content, or notes that the bundle has none.
fn content_of(attachment: &BundledAttachment, gaps: &mut Vec<String>) -> Option<Vec<u8>> {
    let content = attachment.bytes.as_ref().and_then(|bytes| BASE64_STANDARD.decode(bytes).ok());
    if content.is_none() {
        let name = &attachment.name;
        gaps.push(format!("its attachment {name} is a link or could not be read, and is left out"));
    }
    content
}

/// Returns an attachment's file name and media type. An attached item has neither of its own.
fn name_and_type(attachment: &BundledAttachment, content: &[u8]) -> (String, String) {
    let name = json::one_line(&attachment.name);
    if attachment.is_item {
        let (extension, media_type) = if content.starts_with(b"BEGIN:VCALENDAR") {
            ("ics", "text/calendar")
        } else if content.starts_with(b"BEGIN:VCARD") {
            ("vcf", "text/vcard")
        } else {
            ("eml", "message/rfc822")
        };
        let stem = name.strip_suffix(&format!(".{extension}")).unwrap_or(&name);
        return (format!("{stem}.{extension}"), media_type.to_owned());
    }
    let is_token = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-._".contains(&b))
    };
    let given = attachment.content_type.as_deref().unwrap_or_default().to_ascii_lowercase();
    let media_type = given.split(';').next().unwrap_or_default().trim();
    // A file of a multipart type would be taken for parts of what it is attached to.
    let is_usable = media_type
        .split_once('/')
        .is_some_and(|(main, sub)| is_token(main) && is_token(sub) && main != "multipart");
    (name, if is_usable { media_type } else { "application/octet-stream" }.to_owned())
}
