//! Writing a contact as a vCard of version 3.0, which is the one that most programs read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use calcard::common::Data;
use calcard::vcard::{
    VCard, VCardEntry, VCardParameter, VCardProperty as Property, VCardValue, VCardVersion,
};
use jiff::SignedDuration;
use jiff::tz::Offset;
use serde_json::Value;

use super::json::{elements, instant, line, text};
use super::times::day;
use crate::format::Bundle;

/// Returns the contact with its photo.
pub fn write(bundle: &Bundle, gaps: &mut Vec<String>) -> Vec<u8> {
    let item = &bundle.item;
    let emails = || elements(&item["emailAddresses"]).filter_map(|email| line(&email["address"]));
    let name = line(&item["displayName"]).or(line(&item["companyName"])).or(emails().next());
    // These two are required, even if they are empty.
    let mut entries = vec![
        VCardEntry::new(Property::Fn).with_value(name.unwrap_or_default()),
        parts(Property::N, item, &["surname", "givenName", "middleName", "title", "generation"]),
    ];
    let other = |name: &str| Property::Other(name.to_owned());
    for (name, field) in [
        (Property::Nickname, "nickName"),
        (Property::Title, "jobTitle"),
        (Property::Role, "profession"),
        (Property::Url, "businessHomePage"),
        (Property::Note, "personalNotes"),
        (other("X-MS-OFFICE"), "officeLocation"),
        (other("X-MS-ASSISTANT"), "assistantName"),
        (other("X-MS-MANAGER"), "manager"),
        (other("X-MS-SPOUSE"), "spouseName"),
        (other("X-PHONETIC-FIRST-NAME"), "yomiGivenName"),
        (other("X-PHONETIC-LAST-NAME"), "yomiSurname"),
        (other("X-PHONETIC-ORG"), "yomiCompanyName"),
    ] {
        entries.extend(text(&item[field]).map(|value| VCardEntry::new(name).with_value(value)));
    }
    for (name, field) in
        [(other("X-MS-IMADDRESS"), "imAddresses"), (other("X-MS-CHILD"), "children")]
    {
        let values = elements(&item[field]).filter_map(line);
        entries.extend(values.map(|value| VCardEntry::new(name.clone()).with_value(value)));
    }
    entries.extend(emails().map(|address| typed(Property::Email, "INTERNET").with_value(address)));
    for (kind, field) in
        [("WORK", "businessPhones"), ("HOME", "homePhones"), ("CELL", "mobilePhone")]
    {
        let numbers = elements(&item[field]).chain([&item[field]]).filter_map(line);
        entries.extend(numbers.map(|number| typed(Property::Tel, kind).with_value(number)));
    }
    let mut optional = vec![parts(Property::Org, item, &["companyName", "department"])];
    for (kind, field) in
        [("WORK", "businessAddress"), ("HOME", "homeAddress"), ("POSTAL", "otherAddress")]
    {
        // Graph has no post office box, and no second line.
        let fields = ["", "", "street", "city", "state", "postalCode", "countryOrRegion"];
        let address = parts(Property::Adr, &item[field], &fields);
        optional.push(address.with_param(VCardParameter::typ(kind.to_owned())));
    }
    let categories = elements(&item["categories"]).filter_map(line).map(VCardValue::from);
    optional.push(VCardEntry::new(Property::Categories).with_values(categories.collect()));
    let is_blank = |value: &VCardValue| matches!(value, VCardValue::Text(text) if text.is_empty());
    entries.extend(optional.into_iter().filter(|entry| !entry.values.iter().all(is_blank)));
    entries.extend(birthday(item));
    entries.extend(photo(bundle, gaps));

    let mut card = String::new();
    // Writing to a string cannot fail.
    let _ = VCard { entries }.write_to(&mut card, VCardVersion::V3_0);
    card.into_bytes()
}

fn typed(name: Property, kind: &str) -> VCardEntry {
    VCardEntry::new(name).with_param(VCardParameter::typ(kind.to_owned()))
}

/// Returns a property with one part for each field, empty where the field is.
fn parts(name: Property, item: &Value, fields: &[&str]) -> VCardEntry {
    let parts = fields.iter().map(|field| text(&item[field]).unwrap_or_default().into());
    VCardEntry::new(name).with_values(parts.collect())
}

/// Exchange keeps a birthday as 11:59 UTC on that day, or as the midnight that begins it in its
/// owner's zone. Either way it is the date of the nearest midnight.
fn birthday(item: &Value) -> Option<VCardEntry> {
    let time = instant(&item["birthday"])?;
    let is_noon = Offset::UTC.to_datetime(time).time() == jiff::civil::time(12, 0, 0, 0);
    let shift = SignedDuration::from_hours(if is_noon { 0 } else { 12 });
    let date = Offset::UTC.to_datetime(time.checked_add(shift).ok()?).date();
    Some(VCardEntry::new(Property::Bday).with_value(VCardValue::PartialDateTime(day(date))))
}

fn photo(bundle: &Bundle, gaps: &mut Vec<String>) -> Option<VCardEntry> {
    let Ok(data) = BASE64_STANDARD.decode(bundle.photo.as_ref()?) else {
        gaps.push("its photo cannot be read, and is left out".to_owned());
        return None;
    };
    let media_type = infer::get(&data).map_or("image/jpeg", |kind| kind.mime_type());
    let photo = Data { content_type: Some(media_type.to_owned()), data };
    Some(VCardEntry::new(Property::Photo).with_value(VCardValue::Binary(photo)))
}
