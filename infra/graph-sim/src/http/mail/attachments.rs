//! The attachments of messages and events.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Access, Visit, denied, input, not_found, query, render, unknown_id};
use crate::http::paging::Selection;
use crate::http::reply::{Outcome, Reply};
use crate::model::mailbox::{Address, Class, Id, IdKind};
use crate::{Attachment, AttachmentKind, Content, Refusal, SentKind};

/// A file's own properties can be selected only through its type.
const SELECTABLE: &[&str] =
    &["id", "name", "contentType", "size", "isInline", "lastModifiedDateTime", CONTENT_ID];
const CONTENT_ID: &str = "microsoft.graph.fileAttachment/contentId";
/// A list without `$select` fails beyond this many entries.
const MOST_IN_FULL: usize = 20;
/// It leaves out the bytes of a file that is larger than this.
const LARGEST_LISTED_BYTES: u64 = 3 * 1024 * 1024;

impl Visit<'_> {
    pub(super) fn attachments(&self, at: Address) -> Outcome {
        let (selection, item) = (query::selection(self.call, SELECTABLE)?, self.readable(at)?);
        if selection.0.is_none() && item.attachments.len() > MOST_IN_FULL {
            return Err(Refusal::status(503).message("There are too many attachments to list."));
        }
        self.page(item.attachments.iter(), |(&number, attachment)| {
            self.listed_attachment(at, number, attachment, &selection)
        })
    }

    pub(super) fn listed_attachment(
        &self,
        at: Address,
        number: u32,
        attachment: &Attachment,
        selection: &Selection,
    ) -> Result<Value, Refusal> {
        let mut json = self.attachment_json(at, number, attachment, selection);
        let is_small = attachment.content.size() <= LARGEST_LISTED_BYTES;
        if selection.0.is_none() && attachment.kind == AttachmentKind::File && is_small {
            json["contentBytes"] = STANDARD.encode(attachment.content.bytes()?).into();
        }
        Ok(json)
    }

    pub(super) fn attachment(&self, at: Address, id: &str) -> Outcome {
        let selection = query::selection(self.call, SELECTABLE)?;
        let (number, attachment) = self.find_attachment(at, id)?;
        let json = self.attachment_json(at, number, &attachment, &selection);
        let is_file = matches!(attachment.kind, AttachmentKind::File | AttachmentKind::Unreadable);
        if selection.0.is_some() || !is_file {
            return Ok(Reply::json(200, &json));
        }
        // The bytes are spliced in, so that a large file is never held in memory.
        let parts = vec![
            r#"{"contentBytes":""#.into(),
            content(attachment)?.in_base64(""),
            format!("\",{}", &json.to_string()[1..]).into(),
        ];
        Ok(Reply::new(200, "application/json", Content::joined(parts)))
    }

    pub(super) fn attachment_content(&self, at: Address, id: &str) -> Outcome {
        let content = content(self.find_attachment(at, id)?.1)?;
        Ok(Reply { is_chunked: true, ..Reply::new(200, "application/octet-stream", content) })
    }

    pub(super) fn add_attachment(&mut self, at: Address) -> Outcome {
        self.check_attachable(at)?;
        let attachment = input::attachment(&self.call.json()?)?;
        let number = self.mailbox.attach(at, attachment.clone());
        Ok(Reply::json(201, &self.attachment_json(at, number, &attachment, &Selection::default())))
    }

    pub(super) fn delete_attachment(&mut self, at: Address, id: &str) -> Outcome {
        self.check_attachable(at)?;
        let (number, _) = self.find_attachment(at, id)?;
        let before = self.readable(at)?.into_owned();
        self.mailbox.edit(at, |item| drop(item.attachments.remove(&number)));
        self.mailbox.notify(SentKind::Update, &before);
        Ok(Reply::empty(204))
    }

    pub(super) fn check_attachable(&self, at: Address) -> Result<(), Refusal> {
        let item = self.readable(at)?;
        let is_received = self.class == Class::Mail && item.fields["isDraft"] != true;
        let is_guarded = is_received && self.mailbox.options.attaching_needs_advanced_role;
        if is_guarded && self.access < Access::Advanced {
            return Err(denied("Only a draft's attachments can be changed."));
        }
        self.check_writable(item.folder)
    }

    fn find_attachment(&self, at: Address, text: &str) -> Result<(u32, Attachment), Refusal> {
        let id = Id::parse(text).filter(|id| {
            (id.kind, id.user, id.key) == (IdKind::Attachment, self.mailbox.user, at.key)
                && id.moves.is_none_or(|moves| moves == self.mailbox.items[at.key].moves)
        });
        let number = id.ok_or_else(|| unknown_id(text))?.detail;
        let attachment = self.readable(at)?.attachments.get(&number).cloned();
        Ok((number, attachment.ok_or_else(not_found)?))
    }

    fn attachment_json(
        &self,
        at: Address,
        number: u32,
        attachment: &Attachment,
        selection: &Selection,
    ) -> Value {
        let item = &self.mailbox.items[at.key];
        let kind = match attachment.kind {
            AttachmentKind::File | AttachmentKind::Unreadable => "file",
            AttachmentKind::Item => "item",
            AttachmentKind::Reference => "reference",
        };
        let all = json!({
            "@odata.type": format!("#microsoft.graph.{kind}Attachment"),
            "id": self.mailbox.attachment_id(at, number, self.moves_in_id(item.moves)),
            "name": attachment.name,
            "contentType": attachment.content_type,
            // It counts what Exchange stores with the file too.
            "size": attachment.content.size() + 200 + 2 * attachment.name.len() as u64,
            "isInline": attachment.is_inline,
            "lastModifiedDateTime": render::time(item.created),
        });
        let mut json = query::select(selection, all);
        if kind == "file" && selection.includes(CONTENT_ID) {
            json["contentId"] = attachment.content_id.clone().into();
        }
        json
    }
}

fn content(attachment: Attachment) -> Result<Content, Refusal> {
    match attachment.kind {
        AttachmentKind::Reference => Err(Refusal::status(405).message("A link has no content.")),
        AttachmentKind::Unreadable => Err(Refusal::new(500, "ErrorCannotOpenFileAttachment")),
        AttachmentKind::File | AttachmentKind::Item => Ok(attachment.content),
    }
}
