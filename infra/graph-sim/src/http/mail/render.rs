//! Messages, events and contacts as JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::query::Shape;
use super::schema::{Schema, default_value, lists};
use super::{Access, Visit};
use crate::Refusal;
use crate::http::paging::Selection;
use crate::model::mailbox::{Address, Class, MailItem, mime, property, text, zone};

impl Visit<'_> {
    /// What an id says of an item's moves: nothing, if the request prefers immutable ids.
    pub(super) fn moves_in_id(&self, moves: u32) -> Option<u32> {
        (self.call.preference("IdType") != Some("ImmutableId")).then_some(moves)
    }

    /// An item's id, in the form that the request prefers.
    pub(super) fn id(&self, at: Address) -> String {
        self.mailbox.item_id(at, self.moves_in_id(self.mailbox.items[at.key].moves))
    }

    /// An entry of a list or of delta.
    pub(super) fn entry(&self, key: usize, shape: &Shape) -> Result<Value, Refusal> {
        let item = &self.mailbox.items[key];
        match item.corruption() {
            Some(code) if self.mailbox.options.corrupt_pages && !shape.is_ids_only() => {
                Err(Refusal::new(500, code))
            }
            _ => self.render(key.into(), item, shape),
        }
    }

    /// The parts of an item that `shape` asks for.
    pub(super) fn render(
        &self,
        at: Address,
        item: &MailItem,
        shape: &Shape,
    ) -> Result<Value, Refusal> {
        let (schema, selection) = (Schema::of(self.class), &shape.selection);
        let mut json = json!({
            "@odata.etag": format!("W/\"{}\"", change_key(item)),
            "id": self.id(at),
        });
        if let Some(subtype) = subtype(item) {
            json["@odata.type"] = subtype.into();
        }
        for name in schema.names().filter(|&name| name != "id" && selection.includes(name)) {
            let is_withheld =
                self.access == Access::Basic && lists("body bodyPreview uniqueBody", name);
            if is_withheld || lists(schema.on_request, name) && !selection.names(name) {
                continue;
            }
            match self.field(at, item, name)? {
                Value::Null if lists("from sender originalStart", name) => {}
                value => json[name] = value,
            }
        }
        if self.access == Access::Basic {
            return Ok(json);
        }
        let properties = shape.properties.iter().filter_map(|id| self.property(item, id));
        let properties = Vec::from_iter(properties);
        if !properties.is_empty() {
            json["singleValueExtendedProperties"] = properties.into();
        }
        if shape.attachments {
            let all = Selection::default();
            let listed = |(&number, file)| self.listed_attachment(at, number, file, &all);
            json["attachments"] = item.attachments.iter().map(listed).collect::<Result<_, _>>()?;
        }
        Ok(json)
    }

    fn field(&self, at: Address, item: &MailItem, name: &str) -> Result<Value, Refusal> {
        let (mailbox, fields) = (&*self.mailbox, &item.fields);
        let occurrence_id = |day| format!("OID.{}.{day}", self.id(at.key.into()));
        Ok(match name {
            "changeKey" => change_key(item).into(),
            "parentFolderId" => mailbox.folder_id(item.folder).into(),
            "createdDateTime" => time(item.created).into(),
            "lastModifiedDateTime" => time(item.modified).into(),
            "receivedDateTime" => time(item.received).into(),
            "sentDateTime" => time(item.sent).into(),
            "hasAttachments" => item.attachments.values().any(|file| !file.is_inline).into(),
            "sender" if fields[name].is_null() => fields["from"].clone(),
            "body" | "uniqueBody" => self.body(&fields["body"]),
            "bodyPreview" => {
                String::from_iter(plain(&fields["body"]).trim().chars().take(255)).into()
            }
            "webLink" => format!("https://outlook.example.com/?item={}", at.key).into(),
            "conversationId" => {
                let thread = text(&fields["conversationIndex"]).chars().take(28);
                format!("AAQk{}", String::from_iter(thread).replace(['/', '+'], "_")).into()
            }
            "internetMessageHeaders" => {
                let headers = mime::headers(item, &mailbox.options).into_iter();
                headers.map(|(name, value)| json!({ "name": name, "value": value })).collect()
            }
            "start" | "end" => {
                let zone = self.call.preference("outlook.timezone").unwrap_or("UTC");
                zone::convert(&fields[name], zone, fields["isAllDay"] == true)?
            }
            "seriesMasterId" => at.day.map(|_| self.id(at.key.into())).into(),
            "occurrenceId" => at.day.map(occurrence_id).into(),
            "cancelledOccurrences" => item.cancelled.iter().copied().map(occurrence_id).collect(),
            _ if fields[name].is_null() => default_value(name),
            _ => fields[name].clone(),
        })
    }

    fn body(&self, body: &Value) -> Value {
        let is_html = body["contentType"] == "html";
        if !is_html || self.call.preference("outlook.body-content-type") == Some("text") {
            return json!({ "contentType": "text", "content": plain(body) });
        }
        if self.call.prefers("outlook.allow-unsafe-html") {
            return body.clone();
        }
        json!({ "contentType": "html", "content": without_scripts(text(&body["content"])) })
    }

    fn property(&self, item: &MailItem, id: &str) -> Option<Value> {
        let is_set = |name: &str| u8::from(item.fields[name] == true);
        let value = match id {
            _ if self.class != Class::Mail => item.properties.get(id)?.clone(),
            property::SIZE => item.store_size().to_string(),
            property::FLAGS => (is_set("isRead") + 8 * is_set("isDraft")).to_string(),
            property::RECEIVED => time(item.received),
            property::SENT => time(item.sent),
            property::THREAD_INDEX => text(&item.fields["conversationIndex"]).into(),
            property::MESSAGE_CLASS if !item.properties.contains_key(id) => "IPM.Note".into(),
            _ => item.properties.get(id)?.clone(),
        };
        let is_short = self.mailbox.options.short_property_ids;
        let id = if is_short { property::shortened(id) } else { id.into() };
        Some(json!({ "id": id, "value": value }))
    }
}

fn subtype(item: &MailItem) -> Option<&'static str> {
    match item.properties.get(property::MESSAGE_CLASS)?.strip_prefix("IPM.Schedule.Meeting.")? {
        "Request" => Some("#microsoft.graph.eventMessageRequest"),
        "Canceled" => Some("#microsoft.graph.eventMessage"),
        _ => Some("#microsoft.graph.eventMessageResponse"),
    }
}

fn change_key(item: &MailItem) -> String {
    format!("CQAAABYAAAB{}", STANDARD.encode(format!("{:012}", item.change)))
}

/// A time to the second, as Exchange gives it.
pub fn time(time: Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

fn plain(body: &Value) -> String {
    let content = text(&body["content"]);
    match body["contentType"].as_str() {
        Some("html") => without(&without_scripts(content), "<", ">"),
        _ => content.into(),
    }
}

fn without_scripts(html: &str) -> String {
    without(html, "<script", "</script>")
}

/// Removes whatever runs from `open` to `close`.
fn without(html: &str, open: &str, close: &str) -> String {
    let mut parts = html.split(open);
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once(close)?.1))).collect()
}
