//! Checks the JSON of a write, and turns it into the parts of an item.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::bad;
use super::schema::{Schema, default_value, lists};
use crate::http::call::Call;
use crate::model::mailbox::{Class, MailItem, addresses, property, text};
use crate::{Attachment, Refusal};

const LONGEST_SUBJECT: usize = 255;
const OBJECTS: &str = "from sender start end recurrence primaryEmailAddress \
    secondaryEmailAddress tertiaryEmailAddress";

fn malformed(message: impl Into<String>) -> Refusal {
    bad("UnableToDeserializePostBody", message)
}

/// The fields, extended properties and attachments that a request sets.
pub fn item(call: &Call, class: Class) -> Result<MailItem, Refusal> {
    let is_json = call.header("content-type").is_some_and(|kind| kind.contains("application/json"));
    let body = call.json::<Map<String, Value>>().ok().filter(|_| is_json);
    let schema = Schema::of(class);
    let mut item = MailItem { fields: json!({}), ..MailItem::default() };
    for (name, value) in body.ok_or_else(|| malformed("The body must be a JSON object."))? {
        match (name.as_str(), &value) {
            ("singleValueExtendedProperties", Value::Array(entries)) => {
                item.properties =
                    entries.iter().map(extended_property).collect::<Result<_, _>>()?;
            }
            ("attachments", Value::Array(entries)) if class != Class::Contacts => {
                for entry in entries {
                    item.attach(attachment(entry)?);
                }
            }
            (name, _) if name.starts_with("@odata.") || lists(schema.ignored, name) => {}
            (name, _) if lists(schema.writable, name) => item.fields[name] = field(name, value)?,
            (name, _) if lists(schema.computed, name) => {
                return Err(bad("ErrorInvalidPropertySet", format!("{name} cannot be set.")));
            }
            (name, _) => return Err(malformed(format!("The property {name} is not valid here."))),
        }
    }
    Ok(item)
}

/// Checks one field, and returns it as Exchange would keep it.
fn field(name: &str, mut value: Value) -> Result<Value, Refusal> {
    let fits = match default_value(name) {
        Value::Null if lists(OBJECTS, name) => value.is_object(),
        Value::Null => value.is_string(),
        default => std::mem::discriminant(&default) == std::mem::discriminant(&value),
    };
    if value.is_null() {
        return Ok(value);
    }
    if !fits {
        return Err(malformed(format!("{name} has the wrong type.")));
    }
    let check_choice = |value: &Value, choices: &str| {
        let is_known = lists(choices, &text(value).to_lowercase());
        is_known.then_some(()).ok_or_else(|| malformed(format!("{name} has an unknown value.")))
    };
    let is_address = |address: &String| address.contains('@') && !address.contains([' ', '<']);
    match name {
        "subject" => value = String::from_iter(text(&value).chars().take(LONGEST_SUBJECT)).into(),
        "body" => {
            let kind = value["contentType"].as_str().unwrap_or("text").to_lowercase();
            value = json!({ "contentType": kind, "content": text(&value["content"]) });
            check_choice(&value["contentType"], "text html")?;
        }
        "importance" => check_choice(&value, "low normal high")?,
        "inferenceClassification" => check_choice(&value, "focused other")?,
        "flag" => check_choice(&value["flagStatus"], "notflagged flagged complete")?,
        "internetMessageHeaders" => check_headers(value.as_array().map_or(&[], Vec::as_slice))?,
        "replyTo" if !addresses(&value).iter().all(is_address) => {
            return Err(bad("ErrorInvalidRecipients", "An address for replies is malformed."));
        }
        "emailAddresses" if value.get(3).is_some() => {
            return Err(bad("ErrorInvalidProperty", "A contact has at most three addresses."));
        }
        _ => {}
    }
    Ok(value)
}

fn check_headers(headers: &[Value]) -> Result<(), Refusal> {
    if !headers.iter().all(|header| text(&header["name"]).to_lowercase().starts_with("x-")) {
        return Err(bad("InvalidInternetMessageHeader", "A header's name must start with x-."));
    }
    if !(1..=5).contains(&headers.len()) {
        return Err(bad("InvalidInternetMessageHeaderCollection", "Send one to five headers."));
    }
    Ok(())
}

fn extended_property(entry: &Value) -> Result<(String, String), Refusal> {
    let id = property::canonical(text(&entry["id"]))
        .ok_or_else(|| bad("ErrorInvalidProperty", "An extended property's id is malformed."))?;
    let value = entry["value"].as_str().filter(|value| match id.split(' ').next() {
        Some("Integer") => value.parse::<i32>().is_ok(),
        Some("SystemTime") => value.parse::<Timestamp>().is_ok(),
        Some("Binary") => STANDARD.decode(value).is_ok(),
        _ => true,
    });
    let value = value.ok_or_else(|| {
        bad("ErrorInvalidExtendedPropertyValue", format!("The value of {id} is not of its type."))
    })?;
    Ok((id, value.into()))
}

/// Reads a `fileAttachment`.
pub fn attachment(entry: &Value) -> Result<Attachment, Refusal> {
    if text(&entry["@odata.type"]).trim_start_matches('#') != "microsoft.graph.fileAttachment" {
        return Err(malformed(
            "An attachment needs the type fileAttachment; no other is simulated.",
        ));
    }
    let bytes = entry["contentBytes"].as_str().and_then(|encoded| STANDARD.decode(encoded).ok());
    described_file(entry, bytes.ok_or_else(|| malformed("contentBytes must be base64."))?)
}

/// A file with the name, type and place that `entry` gives it.
pub fn described_file(entry: &Value, bytes: Vec<u8>) -> Result<Attachment, Refusal> {
    let name = entry["name"].as_str().filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| bad("ErrorRequiredPropertyMissing", "A file needs a name."))?;
    let file = Attachment::file(name, bytes);
    Ok(Attachment {
        content_type: entry["contentType"].as_str().unwrap_or(&file.content_type).into(),
        is_inline: entry["isInline"] == true,
        content_id: entry["contentId"].as_str().map(String::from),
        ..file
    })
}
