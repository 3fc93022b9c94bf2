//! Reading Graph's JSON in a bundle. A field of the wrong form reads as absent.

use jiff::Timestamp;
use serde_json::Value;

/// Returns a text that is not blank, with `\n` for each line break and no other control character
/// but tabs.
pub fn text(value: &Value) -> Option<String> {
    let text = value.as_str().filter(|text| !text.trim().is_empty())?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Some(text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', ""))
}

/// As [`text`], on one line.
pub fn line(value: &Value) -> Option<String> {
    text(value).map(|text| one_line(&text))
}

/// Returns a text that cannot end a header or begin another.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ").trim().to_owned()
}

/// Returns the elements of a list, or none of anything else.
pub fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns an instant in RFC 3339 form.
pub fn instant(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Returns the name and the address of a sender, a recipient or an attendee.
pub fn person(value: &Value) -> (Option<String>, Option<String>) {
    let person = &value["emailAddress"];
    let address = line(&person["address"]).map(|address| address.replace(['<', '>'], ""));
    (line(&person["name"]), address)
}

/// Returns whether an item's body is HTML, and not plain text.
pub fn has_html_body(item: &Value) -> bool {
    item["body"]["contentType"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("html"))
}
