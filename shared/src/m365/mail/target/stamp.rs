//! The two extended properties by which a restore knows the items that it has made.

use serde_json::{Value, json};

use super::items_path;
use crate::graph::{Mailbox, encode_id};
use crate::m365::mail::items::{elements, text};
use crate::source::{LiveMailFolder, RestoredCopy, SourceResult, Stamp};

/// Restored items carry these for good, so they can never change.
const STAMP: &str = "String {7c1f6b0e-52d3-4a9e-b8a4-3e5d90c2f716} Name SvcStamp";
const STATE: &str = "String {7c1f6b0e-52d3-4a9e-b8a4-3e5d90c2f716} Name SvcState";
/// The field of an item that lists its extended properties.
pub const PROPERTIES: &str = "singleValueExtendedProperties";

/// Returns an extended property as Graph takes it.
pub fn property(id: &str, value: impl ToString) -> Value {
    json!({ "id": id, "value": value.to_string() })
}

/// Returns the property that says which stored item a new one is a copy of.
pub fn stamp_property(stamp: &Stamp) -> Value {
    property(STAMP, &stamp.0)
}

/// Returns the property that says how far a copy has got, and in which form it was made.
pub fn state_property(is_finished: bool, is_simplified: bool) -> Value {
    let stage = if is_finished { "finished" } else { "begun" };
    property(STATE, if is_simplified { format!("{stage} simplified") } else { stage.to_owned() })
}

/// Returns the query option that adds both properties to a listing.
pub fn expand() -> String {
    let filter = encode_id(&format!("id eq '{STAMP}' or id eq '{STATE}'"));
    format!("$expand={PROPERTIES}($filter={filter})")
}

/// Returns the copy that a listed item is, if it has a stamp.
pub fn copy_in(entry: &Value) -> Option<RestoredCopy> {
    let value_of = |id: &str| {
        let has_id = |it: &&Value| it["id"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(id));
        text(&elements(&entry[PROPERTIES]).find(has_id)?["value"])
    };
    let state = value_of(STATE).unwrap_or_default();
    Some(RestoredCopy {
        id: text(&entry["id"])?,
        stamp: Stamp(value_of(STAMP)?),
        is_finished: !state.starts_with("begun"),
        is_simplified: state.ends_with("simplified"),
    })
}

/// Asks a folder for the item that has a stamp.
pub async fn find(
    mailbox: &Mailbox,
    folder: &LiveMailFolder,
    stamp: &Stamp,
) -> SourceResult<Option<RestoredCopy>> {
    let test = encode_id(&format!("ep: ep/id eq '{STAMP}' and ep/value eq '{}'", stamp.0));
    let query = format!("$select=id&$filter={PROPERTIES}/Any({test})&{}", expand());
    let found = mailbox.list(&format!("{}?{query}", items_path(folder))).await?;
    Ok(found.iter().filter_map(copy_in).find(|copy| copy.stamp == *stamp))
}
