//! Reading an item as JSON, with its attachments: an event, a contact, or a message that Exchange
//! cannot serve as MIME.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::items::{MESSAGE_FIELDS, elements, id_of, text};
use crate::format::{Bundle, BundledAttachment};
use crate::graph::{Mailbox, encode_id};
use crate::source::{SourceError, SourceResult};

/// Exchange takes 150 MB, and an attached message grows by a third as MIME.
const MAX_ATTACHMENT: usize = 210 << 20;

/// Reads one item into a bundle.
pub struct Bundler<'a> {
    mailbox: &'a Mailbox,
    pub bundle: Bundle,
    /// What the bundle lacks for good.
    pub gaps: Vec<String>,
}

impl<'a> Bundler<'a> {
    /// Reads a message with its headers. It does not say whether it has inline attachments.
    pub async fn message(mailbox: &'a Mailbox, id: &str) -> SourceResult<Self> {
        let path = format!("/messages/{}", encode_id(id));
        let query = format!("{path}?$select={MESSAGE_FIELDS},body,internetMessageHeaders");
        let item = mailbox.get_preferring(&query, "outlook.allow-unsafe-html").await?;
        let mut bundler = Self::of(mailbox, item)?;
        bundler.add_attachments(&path, None).await?;
        Ok(bundler)
    }

    /// Reads an event or, with its exceptions, a series.
    pub async fn event(mailbox: &'a Mailbox, id: &str) -> SourceResult<Self> {
        let path = format!("/events/{}", encode_id(id));
        let mut bundler = Self::of(mailbox, mailbox.get(&path).await?)?;
        if bundler.bundle.item["recurrence"].is_object() {
            bundler.read_series(&path).await?;
        }
        let item = &bundler.bundle.item;
        let exceptions = elements(&item["exceptionOccurrences"]).filter(|it| has_attachments(it));
        let exceptions = exceptions.map(id_of).collect::<SourceResult<Vec<_>>>()?;
        if has_attachments(item) {
            bundler.add_attachments(&path, None).await?;
        }
        for id in exceptions {
            bundler.add_attachments(&format!("/events/{}", encode_id(&id)), Some(&id)).await?;
        }
        Ok(bundler)
    }

    /// Reads a contact with its photo.
    pub async fn contact(mailbox: &'a Mailbox, id: &str) -> SourceResult<Self> {
        let path = format!("/contacts/{}", encode_id(id));
        // The photo comes first: a 404 only means that there is none if the contact is still there.
        let photo = match mailbox.bytes(&format!("{path}/photo/$value"), MAX_ATTACHMENT).await {
            Err(error) if error.is_not_found() => None,
            photo => Some(BASE64_STANDARD.encode(photo?)),
        };
        let mut bundler = Self::of(mailbox, mailbox.get(&path).await?)?;
        bundler.bundle.photo = photo;
        Ok(bundler)
    }

    fn of(mailbox: &'a Mailbox, item: Value) -> SourceResult<Self> {
        id_of(&item)?;
        Ok(Self { mailbox, bundle: Bundle { item, ..Bundle::default() }, gaps: Vec::new() })
    }

    /// Reads a series again in its own zone, since in UTC it would shift at daylight saving. Its
    /// exceptions only come if every field is named.
    async fn read_series(&mut self, path: &str) -> SourceResult<()> {
        let item = &self.bundle.item;
        // The last two say which occurrence an exception is, so the series itself lacks them.
        let more =
            ["cancelledOccurrences", "exceptionOccurrences", "originalStart", "occurrenceId"];
        let fields = item.as_object().into_iter().flat_map(|fields| fields.keys());
        let fields = fields.map(String::as_str).filter(|name| !more.contains(name));
        let fields = fields.filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let fields = fields.chain(more).collect::<Vec<_>>().join(",");
        let path = format!("{path}?$select={fields}&$expand=exceptionOccurrences");
        let fits_a_header =
            |zone: &String| zone.bytes().all(|b| matches!(b, b' '..=b'~') && b != b'"');
        let zone = text(&item["recurrence"]["range"]["recurrenceTimeZone"])
            .or_else(|| text(&item["originalStartTimeZone"]))
            .filter(|zone| fits_a_header(zone) && item["isAllDay"] != true);
        let preference =
            zone.map(|zone| format!("outlook.timezone=\"{zone}\"")).unwrap_or_default();
        self.bundle.item = match self.mailbox.get_preferring(&path, &preference).await {
            Err(error) if error.status() == Some(400) && !preference.is_empty() => {
                self.gaps.push("Exchange does not know its time zone, so it is in UTC".to_owned());
                self.mailbox.get(&path).await?
            }
            series => series?,
        };
        id_of(&self.bundle.item).map(drop)
    }

    async fn add_attachments(
        &mut self,
        path: &str,
        occurrence_id: Option<&str>,
    ) -> SourceResult<()> {
        for entry in list_attachments(self.mailbox, path).await? {
            let path = format!("{path}/attachments/{}", encode_id(&id_of(&entry)?));
            let mut attachment = BundledAttachment {
                name: text(&entry["name"]).unwrap_or_default(),
                content_type: text(&entry["contentType"]),
                is_inline: entry["isInline"] == true,
                is_item: entry["@odata.type"] == "#microsoft.graph.itemAttachment",
                occurrence_id: occurrence_id.map(str::to_owned),
                ..BundledAttachment::default()
            };
            let is_link = entry["@odata.type"] == "#microsoft.graph.referenceAttachment";
            if !is_link && let Err(error) = self.read_attachment(&path, &mut attachment).await {
                match error.refusal() {
                    Some(response) if response.status == 405 => {}
                    Some(response) if response.is_unreadable_item() => {
                        self.gaps
                            .push(format!("its attachment {} cannot be read", attachment.name));
                    }
                    _ => return Err(error),
                }
            }
            self.bundle.attachments.push(attachment);
        }
        Ok(())
    }

    async fn read_attachment(
        &self,
        path: &str,
        attachment: &mut BundledAttachment,
    ) -> Result<(), SourceError> {
        // The listing cannot have the id by which the body refers to it.
        if attachment.is_inline && !attachment.is_item {
            attachment.content_id = text(&self.mailbox.get(path).await?["contentId"]);
        }
        let bytes = self.mailbox.bytes(&format!("{path}/$value"), MAX_ATTACHMENT).await?;
        attachment.bytes = Some(BASE64_STANDARD.encode(bytes));
        Ok(())
    }
}

/// Lists the attachments of the item at `path`, without their content.
pub async fn list_attachments(mailbox: &Mailbox, path: &str) -> SourceResult<Vec<Value>> {
    mailbox.list(&format!("{path}/attachments?$select=id,name,contentType,size,isInline")).await
}

/// Exchange denies it when all of them are inline, but then the body refers to them.
fn has_attachments(event: &Value) -> bool {
    event["hasAttachments"] != false
        || event["body"]["content"].as_str().is_some_and(|body| body.contains("cid:"))
}
