//! An item of a live drive, and how it compares with what a snapshot has.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{replaced_mark, with_suffix};
use super::upload_task::BlobRef;
use crate::crypto::Checksum;
use crate::format::{Kind, Record, Tags};
use crate::source::SourceItem;

/// A file or folder as it was listed.
#[derive(Serialize, Deserialize)]
pub struct LiveItem {
    pub id: String,
    pub parent_id: String,
    pub name: String,
    /// `None` for a folder.
    pub tags: Option<Tags>,
    last_modified_at: Option<Timestamp>,
    /// Whether the listing marks it as having permissions of its own.
    pub may_be_scope: bool,
}

impl LiveItem {
    /// Returns `None` for the root, a shortcut, and an item without a place.
    pub fn of(item: &SourceItem) -> Option<Self> {
        let is_file = item.record_kind()? == Kind::File;
        Some(Self {
            id: item.id.clone(),
            parent_id: item.parent_id.clone()?,
            name: item.name.clone()?,
            tags: if is_file { Some(item.tags.clone()) } else { None },
            last_modified_at: item.last_modified_at,
            may_be_scope: item.may_have_own_sharing,
        })
    }

    /// Whether it has exactly this name, in the folder of this id.
    pub fn is_at(&self, folder_id: &str, name: &str) -> bool {
        self.parent_id == folder_id && self.name == name
    }

    /// Whether its tags say that it has not changed since it was listed as `then`.
    pub fn is_still(&self, then: &Tags) -> bool {
        self.tags.as_ref().is_some_and(|tags| then.is_same_content(tags))
    }

    /// Whether it has the size, hash and time of some content, as it does once that has been
    /// restored.
    pub fn holds(&self, blob: &BlobRef) -> bool {
        let Some(tags) = &self.tags else { return false };
        let mut times = [tags.modified_at, self.last_modified_at]
            .into_iter()
            .flatten()
            .map(Timestamp::as_second);
        let has_time =
            blob.times.modified_at.is_some_and(|time| times.any(|ours| ours == time.as_second()));
        blob.matches(tags.size, tags.quick_xor_hash.as_deref()) && has_time
    }

    /// Whether it is the very item that a snapshot saw, with nothing changed since.
    pub fn is_untouched(&self, record: &Record) -> bool {
        self.id == record.id && self.tags.as_ref().is_some_and(|tags| tags.etag == record.seen.etag)
    }

    /// Whether an earlier job could not overwrite it, and has put a new file in its place.
    pub fn was_replaced(&self) -> bool {
        self.name.contains(&replaced_mark(&self.id))
    }

    /// Returns a name that no other item will have, and that is the same each time.
    pub fn unique_name(&self) -> String {
        with_suffix(&self.name, &format!("({})", Checksum::of(self.id.as_bytes()).short()))
    }
}
