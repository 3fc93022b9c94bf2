//! A message, an event or a contact as it is to be written, and what the three have in common.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use super::series::ChangedOccurrence;
use crate::format::{Bundle, BundledAttachment};
use crate::m365::mail::items::text;
use crate::source::{SourceError, SourceResult};

/// Graph refuses a request of over 4 MB.
pub const MAX_REQUEST_BYTES: usize = 3_900_000;
/// Leaves room in a request for the recipients and the headers.
const MAX_BODY_BYTES: usize = 3_400_000;
const MAX_NAME_CHARS: usize = 255;

/// An item that is ready to be made.
#[derive(Default)]
pub struct NewItem {
    /// The body of the request that makes it, without attachments or a stamp.
    pub fields: Value,
    /// A message's original header block, which is left out if Exchange refuses it.
    pub headers: Option<String>,
    pub attachments: Vec<Attachment>,
    /// How many of the first attachments go along in that request.
    pub attached_at_once: usize,
    pub occurrences: Vec<ChangedOccurrence>,
    pub photo: Option<Bytes>,
    pub has_original: bool,
    pub is_simplified: bool,
    pub warnings: Vec<String>,
}

impl NewItem {
    /// Whether the request that makes it leaves nothing to do.
    pub fn takes_one_request(&self) -> bool {
        self.attachments.len() == self.attached_at_once
            && self.occurrences.is_empty()
            && self.photo.is_none()
    }
}

/// A file to attach.
#[derive(Clone)]
pub struct Attachment {
    pub name: String,
    pub content_type: String,
    pub content_id: Option<String>,
    pub is_inline: bool,
    pub bytes: Bytes,
}

impl Attachment {
    /// Makes an attachment that is not inline, with a name that Exchange keeps as it is.
    pub fn new(name: &str, content_type: &str, bytes: Bytes) -> Self {
        let name: String = name.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
        let name = if name.trim().is_empty() { "attachment" } else { name.trim() }.to_owned();
        let content_type = content_type.to_owned();
        Self { name, content_type, content_id: None, is_inline: false, bytes }
    }

    /// Decodes an attachment of a bundle. Returns `None`, with a warning, if it has no content.
    pub fn from_bundle(stored: BundledAttachment, warnings: &mut Vec<String>) -> Option<Self> {
        let Some(bytes) = stored.bytes.and_then(|it| BASE64_STANDARD.decode(it).ok()) else {
            warnings.push(format!(
                "it lacks its attachment {}, which was a link or could not be read",
                stored.name
            ));
            return None;
        };
        let (extension, content_type) = match &bytes {
            _ if !stored.is_item => ("", stored.content_type.as_deref().unwrap_or(BINARY)),
            item if item.starts_with(b"BEGIN:VCALENDAR") => (".ics", "text/calendar"),
            item if item.starts_with(b"BEGIN:VCARD") => (".vcf", "text/vcard"),
            _ => (".eml", MESSAGE),
        };
        let file = Self::new(&with_extension(&stored.name, extension), content_type, bytes.into());
        Some(Self { content_id: stored.content_id, is_inline: stored.is_inline, ..file })
    }

    /// Returns what both ways of attaching say of it.
    pub fn description(&self) -> Value {
        let Self { name, content_type, is_inline, .. } = self;
        let mut json = json!({ "name": name, "contentType": content_type, "isInline": is_inline });
        if let Some(id) = &self.content_id {
            json["contentId"] = id.as_str().into();
        }
        json
    }

    /// Returns it as a `fileAttachment`, with its content.
    pub fn to_json(&self) -> Value {
        let mut json = self.description();
        json["@odata.type"] = "#microsoft.graph.fileAttachment".into();
        json["contentBytes"] = BASE64_STANDARD.encode(&self.bytes).into();
        json
    }

    /// Returns no less than the length of [`Self::to_json`].
    pub fn json_len(&self) -> usize {
        self.bytes.len().div_ceil(3) * 4 + self.description().to_string().len() + 100
    }
}

/// The type of content that has no other.
pub const BINARY: &str = "application/octet-stream";
/// The type of an `.eml` file.
pub const MESSAGE: &str = "message/rfc822";

/// Returns a file name that ends in `extension`, however long it was.
pub fn with_extension(name: &str, extension: &str) -> String {
    if name.to_lowercase().ends_with(extension) {
        return name.to_owned();
    }
    name.chars().take(MAX_NAME_CHARS - extension.len()).chain(extension.chars()).collect()
}

/// The text of a message or an event.
#[derive(Default)]
pub struct Body {
    pub content: String,
    pub is_html: bool,
}

impl Body {
    /// Makes a body of plain text.
    pub fn text(content: impl Into<String>) -> Self {
        Self { content: content.into(), is_html: false }
    }

    /// Reads the body of an item as Graph served it.
    pub fn of(item: &Value) -> Self {
        let kind = item["body"]["contentType"].as_str().unwrap_or_default();
        let content = text(&item["body"]["content"]).unwrap_or_default();
        Self { content, is_html: kind.eq_ignore_ascii_case("html") }
    }

    /// Whether it leaves a request enough room.
    pub fn fits(&self) -> bool {
        self.content.len() <= MAX_BODY_BYTES && self.to_json().to_string().len() <= MAX_BODY_BYTES
    }

    /// Puts lines of plain text at its top.
    pub fn prepend(&mut self, lines: &[String]) {
        if lines.is_empty() {
            return;
        }
        if !self.is_html {
            return self.content.insert_str(0, &format!("{}\r\n\r\n", lines.join("\r\n")));
        }
        let tag = self.content.to_ascii_lowercase().find("<body");
        let start = tag.and_then(|tag| Some(tag + self.content[tag..].find('>')? + 1));
        let lines: Vec<String> = lines.iter().map(|line| escape_html(line)).collect();
        self.content.insert_str(start.unwrap_or(0), &format!("<p>{}</p>", lines.join("<br>")));
    }

    /// Returns it as a file, and a body that points to that file.
    pub fn into_attachment(self) -> (Attachment, Self) {
        let (name, kind) =
            if self.is_html { ("Text.html", "text/html") } else { ("Text.txt", "text/plain") };
        // The mark tells an editor or a browser that the file is in UTF-8.
        let bytes = format!("\u{feff}{}", self.content).into();
        let note = format!("Exchange could not be given this text. It is attached as {name}.");
        (Attachment::new(name, kind, bytes), Self::text(note))
    }

    /// Returns it as an `itemBody`.
    pub fn to_json(&self) -> Value {
        let kind = if self.is_html { "html" } else { "text" };
        json!({ "contentType": kind, "content": self.content })
    }
}

/// Returns plain text as the content of an HTML element.
pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Reads the blob of an item that is stored as JSON.
pub fn read_bundle(content: &[u8]) -> SourceResult<Bundle> {
    let bundle = serde_json::from_slice::<Bundle>(content).ok().filter(|it| it.item.is_object());
    bundle.ok_or_else(|| SourceError::broken("its stored JSON cannot be read"))
}

/// Returns an object with those of the named fields that have a value. Exchange refuses the fields
/// that it fills in itself, so nothing is ever sent back unnamed.
pub fn pick(item: &Value, names: &str) -> Value {
    let fields = names.split_whitespace().filter(|name| !item[name].is_null());
    fields.map(|name| (name, item[name].clone())).collect()
}
