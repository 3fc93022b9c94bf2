//! Turning a stored contact into the request that makes it again.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::new_item::{NewItem, pick, read_bundle};
use crate::m365::mail::items::{address, elements, text};
use crate::source::SourceResult;

const FIELDS: &str = "displayName givenName middleName surname nickName title initials generation \
    fileAs yomiGivenName yomiSurname yomiCompanyName imAddresses businessPhones homePhones \
    mobilePhone homeAddress businessAddress otherAddress jobTitle companyName department \
    officeLocation profession businessHomePage assistantName manager spouseName children birthday \
    personalNotes categories";
const MAX_ADDRESSES: usize = 3;

/// Returns the contact to make. Addresses that it has no slot for go into its notes, as all do if
/// it is `simplified`. Fails if its stored JSON cannot be read.
pub fn compose(blob: &[u8], is_simplified: bool) -> SourceResult<NewItem> {
    let bundle = read_bundle(blob)?;
    let fields = pick(&bundle.item, FIELDS);
    let mut new = NewItem { fields, is_simplified, ..NewItem::default() };
    let mut addresses: Vec<_> =
        elements(&bundle.item["emailAddresses"]).filter_map(address).collect();
    let slots = if is_simplified { 0 } else { MAX_ADDRESSES.min(addresses.len()) };
    let others = addresses.split_off(slots);
    new.fields["emailAddresses"] = serde_json::json!(addresses);
    if !others.is_empty() {
        let notes = text(&bundle.item["personalNotes"]).into_iter();
        let lines: Vec<String> = notes.chain(others.iter().map(ToString::to_string)).collect();
        new.fields["personalNotes"] = lines.join("\r\n").into();
        new.warnings.push("the addresses that Exchange would not take are in its notes".to_owned());
    }
    let photo = bundle.photo.and_then(|photo| BASE64_STANDARD.decode(photo).ok());
    new.photo = photo.filter(|photo| !photo.is_empty()).map(Into::into);
    Ok(new)
}
