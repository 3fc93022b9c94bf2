//! Describes a contact, and changes its photo.

use serde_json::{Value, json};

use super::{MailItem, MailboxState};
use crate::Content;

/// A contact to add.
#[derive(Clone)]
pub struct NewContact(pub(crate) MailItem);

impl NewContact {
    /// A contact with only a name, whose last word is the surname.
    pub fn new(name: &str) -> Self {
        let (given, surname) = name.rsplit_once(' ').unwrap_or((name, ""));
        let fields = json!({ "displayName": name, "givenName": given, "surname": surname });
        Self(MailItem { fields, ..MailItem::default() })
    }

    /// Sets any property of Graph's, such as `mobilePhone`.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.fields[name] = value.into();
        self
    }

    /// Adds a mail address.
    pub fn address(mut self, address: &str) -> Self {
        let entry = json!({ "name": self.0.title(), "address": address });
        self.0.push("emailAddresses", entry);
        self
    }

    /// Sets the photo.
    pub fn photo(mut self, photo: impl Into<Content>) -> Self {
        self.0.photo = Some(photo.into());
        self
    }
}

impl MailboxState {
    /// Replaces a contact's photo, which need not show as a change.
    pub fn set_photo(&mut self, key: usize, photo: Content) {
        self.items[key].photo = Some(photo);
        if self.options.photos_change_contact {
            self.edit(key.into(), |_| {});
        }
    }
}
