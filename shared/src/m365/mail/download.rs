//! Downloading a message, an event or a contact.
//!
//! Exchange builds a message anew for each request, and says neither its length nor its hash. So a
//! download cannot be resumed, and only a cleanly ended response shows that it is whole.

use async_trait::async_trait;
use bytes::Bytes;
use mail_parser::{MessageParser, MimeHeaders};
use reqwest::Method;

use super::bundle::{Bundler, list_attachments};
use super::items::text;
use crate::error::Error;
use crate::format::{MailContent, MailTree, PayloadFormat};
use crate::graph::{MailResponse, Mailbox, encode_id};
use crate::source::{
    ContentNotes, ContentRevision, ContentStream, ItemError, SourceError, SourceResult,
};
use crate::util::run_blocking;

/// A message of up to this size is read whole before any of it is returned.
const READ_AHEAD: usize = 8 << 20;
/// A record stays small, whatever its message holds.
const MAX_NAMES: usize = 100;
const MAX_NAME_CHARS: usize = 255;

/// The content of one item.
pub struct MailDownload {
    mailbox: Mailbox,
    tree: MailTree,
    id: String,
    is_resumed: bool,
    revision: Option<ContentRevision>,
    /// What has been read and not yet returned.
    start: Option<Bytes>,
    /// The rest of a long message.
    rest: Option<MailResponse>,
    notes: ContentNotes,
}

impl MailDownload {
    /// Prepares a download. One that `is_resumed` fails as changed, so that it is begun again.
    pub fn new(mailbox: Mailbox, tree: MailTree, id: String, is_resumed: bool) -> Self {
        let notes = ContentNotes::default();
        Self { mailbox, tree, id, is_resumed, revision: None, start: None, rest: None, notes }
    }

    fn message_path(&self) -> String {
        format!("/messages/{}", encode_id(&self.id))
    }

    async fn read_start(&mut self) -> SourceResult<Bytes> {
        let (mailbox, id) = (&self.mailbox.clone(), &self.id.clone());
        let bundler = match self.tree {
            MailTree::Calendars => Bundler::event(mailbox, id).await?,
            MailTree::Contacts => Bundler::contact(mailbox, id).await?,
            MailTree::Messages => match self.read_mime().await {
                Err(error) if error.is_local() && !is_about_access(&error) => {
                    let mut bundler = Bundler::message(mailbox, id).await?;
                    let why = format!("Exchange gave no MIME ({error}), so it is stored as JSON");
                    bundler.gaps.insert(0, why);
                    let is_lasting = error.refusal().is_some_and(|it| it.is_unreadable_item());
                    return self.take_bundle(bundler, is_lasting);
                }
                mime => return mime,
            },
        };
        self.take_bundle(bundler, true)
    }

    fn take_bundle(&mut self, bundler: Bundler<'_>, is_lasting: bool) -> SourceResult<Bytes> {
        let names = bundler.bundle.attachments.iter().map(|it| it.name.clone());
        self.notes = ContentNotes {
            mail: Some(mail_content(PayloadFormat::Json, names)),
            fallback: (!bundler.gaps.is_empty()).then(|| bundler.gaps.join(", and ")),
            is_lasting,
        };
        Ok(serde_json::to_vec(&bundler.bundle).map_err(Error::internal)?.into())
    }

    async fn read_mime(&mut self) -> SourceResult<Bytes> {
        let mailbox = &self.mailbox;
        let url = mailbox.url(&format!("{}/$value", self.message_path()));
        let attempt = || async {
            let mut response = mailbox.send(Method::GET, &url, "", None).await?;
            let mut start = Vec::new();
            while start.len() < READ_AHEAD {
                match response.chunk().await? {
                    Some(chunk) => start.extend_from_slice(&chunk),
                    None if start.is_empty() => return Err(SourceError::broken("it came empty")),
                    None => return Ok((start, None)),
                }
            }
            Ok((start, Some(response)))
        };
        let (start, rest) = mailbox.retrying(&url, attempt).await?;
        let start = Bytes::from(start);
        let mime = if rest.is_none() { start.clone() } else { Bytes::new() };
        let names = run_blocking(mime.len(), move || attachment_names(&mime)).await?;
        self.notes.mail = Some(mail_content(PayloadFormat::Mime, names));
        self.rest = rest;
        Ok(start)
    }
}

#[async_trait]
impl ContentStream for MailDownload {
    async fn open(&mut self) -> Result<ContentRevision, ItemError> {
        if self.is_resumed {
            return Err(ItemError::Changed);
        }
        if let Some(revision) = &self.revision {
            return Ok(revision.clone());
        }
        let start = self.read_start().await?;
        let is_open_ended = self.rest.is_some();
        let size = (!is_open_ended).then_some(start.len() as u64);
        self.start = Some(start);
        let revision = ContentRevision { size, is_open_ended, ..ContentRevision::default() };
        Ok(self.revision.insert(revision).clone())
    }

    async fn next(&mut self) -> Result<Option<Bytes>, ItemError> {
        self.open().await?;
        let (None, Some(rest)) = (&self.start, &mut self.rest) else {
            return Ok(self.start.take());
        };
        match rest.chunk().await {
            Err(error) if error.is_local() => return Err(ItemError::Changed),
            Ok(None) => self.rest = None,
            chunk => return Ok(chunk?),
        }
        // It was too long to parse. The names only serve a search, and are not worth the download.
        let listed =
            list_attachments(&self.mailbox, &self.message_path()).await.unwrap_or_default();
        let names = listed.iter().filter_map(|entry| text(&entry["name"]));
        self.notes.mail = Some(mail_content(PayloadFormat::Mime, names));
        Ok(None)
    }

    fn notes(&self) -> ContentNotes {
        self.notes.clone()
    }
}

/// Whether the message's JSON would be refused too.
fn is_about_access(error: &SourceError) -> bool {
    matches!(error.status(), Some(401 | 403 | 404 | 429))
}

/// Returns none if the message defeats the parser, which must not cost its backup.
fn attachment_names(mime: &[u8]) -> Vec<String> {
    let parse = || {
        let message =
            MessageParser::new().with_mime_headers().default_header_ignore().parse(mime)?;
        Some(
            message
                .attachments()
                .filter_map(|it| it.attachment_name().map(str::to_owned))
                .collect(),
        )
    };
    std::panic::catch_unwind(parse).ok().flatten().unwrap_or_default()
}

fn mail_content(format: PayloadFormat, names: impl IntoIterator<Item = String>) -> MailContent {
    let shortened = |name: String| name.chars().take(MAX_NAME_CHARS).collect();
    let attachments = names.into_iter().take(MAX_NAMES).map(shortened).collect();
    MailContent { payload_format: format, attachments }
}
