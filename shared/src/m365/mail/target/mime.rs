//! Taking a message's MIME apart into one body, its attachments and the headers for threading.

use std::collections::HashSet;

use bytes::Bytes;
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{HeaderValue, Message, MessageParser, MessagePart, MimeHeaders, PartType};

use super::new_item::{Attachment, BINARY, Body, MESSAGE, escape_html, with_extension};

/// A message with a part of one of these types is no longer the same once it is taken apart: it is
/// signed, encrypted or a delivery report.
const INDIVISIBLE: [&str; 6] = [
    "multipart/signed",
    "multipart/encrypted",
    "multipart/report",
    "application/pkcs7-mime",
    "application/x-pkcs7-mime",
    "application/x-microsoft-rpmsg-message",
];

/// What a message holds beyond its record.
#[derive(Default)]
pub struct MessageContent {
    pub body: Body,
    pub attachments: Vec<Attachment>,
    pub in_reply_to: Option<String>,
    pub references: Option<String>,
    pub headers: Option<String>,
    /// Whether the fields above fall short of the message, or rest on a guess.
    pub is_lossy: bool,
}

/// Returns `None` if the bytes defeat the parser.
pub fn parse(mime: &Bytes) -> Option<MessageContent> {
    let attempt = || {
        let message = MessageParser::new().parse(&mime[..])?;
        Some(Reader { mime, is_lossy: false }.read(message))
    };
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).ok().flatten()
}

struct Reader<'a> {
    mime: &'a Bytes,
    is_lossy: bool,
}

impl Reader<'_> {
    fn read(mut self, message: Message<'_>) -> MessageContent {
        let body = self.body(&message);
        let in_reply_to = message_ids(message.in_reply_to());
        let references = message_ids(message.references());
        let header_end = message.parts.first().map_or(0, |root| root.offset_body as usize);
        let headers = self.mime.get(..header_end).map(|it| String::from_utf8_lossy(it).into());
        let texts: HashSet<u32> = message.html_body.into_iter().chain(message.text_body).collect();
        let mut attachments = Vec::new();
        for (id, part) in (0..).zip(message.parts) {
            self.is_lossy |= is_indivisible(&part) || part.is_encoding_problem;
            match part.body {
                PartType::Multipart(_) => {}
                PartType::Text(_) | PartType::Html(_) if texts.contains(&id) => {}
                _ => attachments.push(self.attachment(part, &body)),
            }
        }
        let is_lossy = self.is_lossy;
        MessageContent { body, attachments, in_reply_to, references, headers, is_lossy }
    }

    /// Joins the parts that a reader shows, in HTML if any of them is.
    fn body(&mut self, message: &Message<'_>) -> Body {
        let is_html = |part: &MessagePart<'_>| matches!(part.body, PartType::Html(_));
        let parts = |ids: &[u32]| -> Vec<&MessagePart<'_>> {
            let parts = ids.iter().filter_map(|id| message.parts.get(*id as usize));
            parts.filter(|part| is_html(part) || matches!(part.body, PartType::Text(_))).collect()
        };
        let (html, plain) = (parts(&message.html_body), parts(&message.text_body));
        let shown =
            if plain.is_empty() || html.iter().any(|it| is_html(it)) { html } else { plain };
        let has_html = shown.iter().any(|part| is_html(part));
        let texts = shown.into_iter().map(|part| match self.text(part) {
            text if has_html && !is_html(part) => format!("<pre>{}</pre>", escape_html(&text)),
            text => text,
        });
        Body { content: texts.collect::<Vec<_>>().join("\r\n"), is_html: has_html }
    }

    /// The parser would put U+FFFD for each byte of 8-bit text that names no charset.
    fn text(&mut self, part: &MessagePart<'_>) -> String {
        let bytes = self.decoded(part);
        let charset = part.content_type().and_then(|kind| kind.attribute("charset"));
        let charset = charset.filter(|name| !name.to_ascii_lowercase().contains("ascii"));
        if let Some(decode) = charset.and_then(|name| charset_decoder(name.as_bytes())) {
            let text = decode(&bytes);
            self.is_lossy |= text.contains(char::REPLACEMENT_CHARACTER);
            return text;
        }
        if let Ok(text) = str::from_utf8(&bytes) {
            return text.to_owned();
        }
        self.is_lossy = true;
        let is_utf8 = charset.is_some_and(|name| name.to_ascii_lowercase().starts_with("utf"));
        match charset_decoder(b"windows-1252") {
            Some(decode) if !is_utf8 => decode(&bytes),
            _ => String::from_utf8_lossy(&bytes).into_owned(),
        }
    }

    /// Returns a part's own bytes. The parser converts text to UTF-8, which would change a file.
    fn decoded(&mut self, part: &MessagePart<'_>) -> Bytes {
        let range = part.offset_body as usize..part.offset_end as usize;
        let Some(raw) = self.mime.get(range) else {
            self.is_lossy = true;
            return Bytes::new();
        };
        let encoding = part.content_transfer_encoding().unwrap_or_default().to_ascii_lowercase();
        let decoded = match encoding.as_str() {
            "base64" => base64_decode(raw),
            "quoted-printable" => quoted_printable_decode(raw),
            "" | "7bit" | "8bit" | "binary" => return self.mime.slice_ref(raw),
            _ => None,
        };
        self.is_lossy |= decoded.is_none();
        decoded.map_or_else(|| self.mime.slice_ref(raw), Bytes::from)
    }

    fn attachment(&mut self, mut part: MessagePart<'_>, body: &Body) -> Attachment {
        let mut subject = None;
        let decoded = match std::mem::take(&mut part.body) {
            PartType::Binary(bytes) | PartType::InlineBinary(bytes) => Some(bytes.into_owned()),
            PartType::Message(attached) => {
                subject = attached.subject().map(str::to_owned);
                None
            }
            _ => None,
        };
        let bytes = decoded.map_or_else(|| self.decoded(&part), Bytes::from);
        let kind = content_type(&part).unwrap_or_else(|| BINARY.to_owned());
        let name = match part.attachment_name() {
            name if kind == MESSAGE || subject.is_some() => {
                with_extension(name.or(subject.as_deref()).unwrap_or("Attached message"), ".eml")
            }
            Some(name) => name.to_owned(),
            None => name_for(&kind),
        };
        // Exchange gives ordinary attachments a Content-ID too.
        let content_id = part.content_id().map(str::to_owned);
        let is_inline = content_id.as_ref().is_some_and(|id| match part.content_disposition() {
            Some(disposition) => disposition.is_inline(),
            None => body.content.contains(&format!("cid:{id}")),
        });
        Attachment { content_id, is_inline, ..Attachment::new(&name, &kind, bytes) }
    }
}

fn content_type(part: &MessagePart<'_>) -> Option<String> {
    let kind = part.content_type()?;
    Some(format!("{}/{}", kind.ctype(), kind.subtype()?).to_ascii_lowercase())
}

/// A calendar part with a method is an invitation or the answer to one. A multipart that has come
/// out as anything else has lost its boundaries.
fn is_indivisible(part: &MessagePart<'_>) -> bool {
    let Some(kind) = content_type(part) else { return false };
    INDIVISIBLE.contains(&kind.as_str())
        || (kind == "text/calendar"
            && part.content_type().is_some_and(|it| it.has_attribute("method")))
        || (kind.starts_with("multipart/") && !matches!(part.body, PartType::Multipart(_)))
}

/// Names a part that has no name, so that the right program opens it.
fn name_for(content_type: &str) -> String {
    let extension = match content_type.split_once('/').unwrap_or_default() {
        ("application", "ms-tnef") => return "winmail.dat".to_owned(),
        ("text", "calendar") => "ics",
        ("text", "vcard" | "x-vcard") => "vcf",
        (_, kind @ ("html" | "pdf" | "png" | "jpeg" | "gif")) => kind,
        ("text" | "message", _) => "txt",
        _ => "bin",
    };
    format!("attachment.{extension}")
}

fn message_ids(header: &HeaderValue<'_>) -> Option<String> {
    let ids: Vec<String> = header.as_text_list()?.iter().map(|id| format!("<{id}>")).collect();
    Some(ids.join(" "))
}
