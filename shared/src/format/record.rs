//! What a tree knows of one file or folder.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BlobId, Form, MailContent, MailDetails, Message, Patch, Sharing, VersionMark};
use crate::crypto::Checksum;
use crate::model::NextAttempt;
use crate::util::is_default;

/// Whether an item is a file or holds other items.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Folder,
    /// A folder that OneNote treats as one document.
    Notebook,
}

/// One file or folder in a tree. It names its parent and has no path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub parent_id: String,
    /// As Graph gave it, so that a restore gives it back. Paths are matched and shown in NFC.
    pub name: String,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub file_system_info: FileSystemInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<Identity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_by: Option<Identity>,
    /// What Graph last listed, which need not be what is stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Tags,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The last snapshot whose run repaired the file's history, or the id that a history job had
    /// in place of one. It makes the record differ, so that locks and copies, which only visit
    /// what differs, come to the index again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repaired_in: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sharing: Sharing,
    /// Whether a first backup has stored the content, and has left the older versions for later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_history: bool,
    /// Only in a mailbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<MailDetails>,
}

impl Record {
    /// Returns `false` for a folder or a notebook.
    pub fn is_file(&self) -> bool {
        self.kind == Kind::File
    }

    /// Returns whether the stored content is the content last seen, rather than an older one or
    /// none.
    pub fn is_current(&self) -> bool {
        self.content.as_ref().is_some_and(|content| content.tags.is_same_content(&self.seen))
    }

    /// Returns what is listed of it, if it is a message.
    pub fn message(&self) -> Option<&Message> {
        match &self.mail {
            Some(MailDetails::Message(message)) => Some(message),
            _ => None,
        }
    }

    /// Returns its role, if it is a mailbox's folder that has one.
    pub fn role(&self) -> Option<&str> {
        self.mail.as_ref()?.role()
    }

    /// Returns why the record is not current, in words.
    pub fn why_not_stored(&self) -> &str {
        self.failure.as_ref().map_or("it was not fetched", |failure| &failure.reason)
    }

    /// Returns whether the run of this snapshot downloaded the content.
    pub fn was_fetched_for(&self, snapshot_id: &str) -> bool {
        self.content.as_ref().is_some_and(|content| content.snapshot_id == snapshot_id)
    }

    /// Returns the size of the stored content, current or not.
    pub fn stored_size(&self) -> Option<u64> {
        self.content.as_ref().map(|content| content.size)
    }

    /// Returns the times that belong to the stored content.
    pub fn content_times(&self) -> FileSystemInfo {
        match &self.content {
            Some(content) if !self.is_current() => {
                FileSystemInfo { modified_at: content.tags.modified_at, ..self.file_system_info }
            }
            _ => self.file_system_info,
        }
    }
}

/// The times that the user's device reported.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSystemInfo {
    pub created_at: Option<Timestamp>,
    pub modified_at: Option<Timestamp>,
}

/// The user or application that made a change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

/// What a listing says of a file's content.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tags {
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ctag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quick_xor_hash: Option<String>,
    /// As the user's device reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_at: Option<Timestamp>,
}

impl Tags {
    /// Returns whether two listings describe the same content, so that a download can be skipped.
    /// The hash alone would not do, since it is easily fooled. Nor would the tags, which have been
    /// seen to stay the same over an edit. Both sides are listings, so a file that is always listed
    /// wrongly agrees with itself.
    pub fn is_same_content(&self, other: &Self) -> bool {
        let agree = |ours: &Option<String>, theirs: &Option<String>| {
            Some(ours.as_ref()? == theirs.as_ref()?)
        };
        let hashes_agree = agree(&self.quick_xor_hash, &other.quick_xor_hash);
        if self.size != other.size || hashes_agree == Some(false) {
            return false;
        }
        if agree(&self.etag, &other.etag) == Some(true) {
            return true;
        }
        let has_same_hash = self.size == 0 || hashes_agree == Some(true);
        let has_same_time = self.modified_at == other.modified_at;
        match agree(&self.ctag, &other.ctag) {
            Some(ctags_agree) => ctags_agree && (has_same_hash || has_same_time),
            None => has_same_hash && has_same_time && self.modified_at.is_some(),
        }
    }
}

/// A file's stored content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// Also the name of the blob.
    pub checksum: Checksum,
    /// The true size, which the listing may have got wrong.
    pub size: u64,
    /// Of the bytes as stored. It lets a restore recognise its own upload.
    pub quick_xor_hash: String,
    /// What the bytes look like. Release 0.1 did not record that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// The listing that it was fetched under.
    pub tags: Tags,
    /// The version that it was, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<VersionMark>,
    /// The snapshot that stored it. The file's index has a row for that snapshot.
    pub snapshot_id: String,
    /// Only where it describes an older version, as in a damage mark. No tree has a patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Patch>,
    /// Only in a mailbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<MailContent>,
}

impl Content {
    /// Returns its hash and size.
    pub fn id(&self) -> BlobId {
        BlobId { checksum: self.checksum, size: self.size }
    }

    /// Returns the name of the blob that is marked when it cannot be read.
    pub fn blob_name(&self) -> Checksum {
        self.patch.map_or(self.checksum, |patch| patch.blob.checksum)
    }

    /// Returns what `list-versions` calls this content: its version id, or else its snapshot's id.
    pub fn label(&self) -> &str {
        self.version.as_ref().map_or(&self.snapshot_id, |version| &version.version_id)
    }
}

/// Why a file is not fully stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: String,
    pub attempts: u32,
    pub first_failed_at: Timestamp,
    pub last_failed_at: Timestamp,
    pub retry: NextAttempt,
    /// The current content is stored; some older version is not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub versions_only: bool,
    /// The current content is stored in a lesser form, and the proper one is still asked for. That
    /// is a warning, and leaves the run healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_fallback: bool,
    /// The cause is a 404.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_found: bool,
    /// The ids of the older versions that gave a 404.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions_not_found: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(etag: &str, ctag: Option<&str>, hash: Option<&str>, second: i64) -> Tags {
        Tags {
            size: 5,
            etag: Some(etag.into()),
            ctag: ctag.map(Into::into),
            quick_xor_hash: hash.map(Into::into),
            modified_at: Timestamp::from_second(second).ok(),
        }
    }

    #[test]
    fn content_is_fetched_unless_the_tags_vouch_for_it() {
        for (stored, seen, expected) in [
            (tags("1", None, None, 1), tags("1", None, None, 1), true),
            (tags("1", Some("c1"), None, 1), tags("2", Some("c1"), None, 1), true),
            (tags("1", Some("c1"), None, 1), tags("2", Some("c1"), None, 2), false),
            (tags("1", Some("c1"), Some("h"), 1), tags("2", Some("c1"), Some("h"), 2), true),
            (tags("1", Some("c1"), Some("h"), 1), tags("1", Some("c1"), Some("i"), 1), false),
            (
                tags("1", Some("c1"), None, 1),
                Tags { size: 6, ..tags("1", Some("c1"), None, 1) },
                false,
            ),
            (tags("1", None, None, 1), tags("1", None, Some("h"), 1), true),
            (tags("1", Some("c1"), Some("h"), 1), tags("2", Some("c2"), Some("h"), 1), false),
            (tags("1", None, Some("h"), 1), tags("2", None, Some("h"), 1), true),
            (tags("1", None, Some("h"), 1), tags("2", None, Some("h"), 2), false),
            (tags("1", None, Some("h"), 1), tags("2", None, Some("i"), 1), false),
            (tags("1", None, None, 1), tags("2", None, None, 1), false),
            (Tags::default(), Tags::default(), false),
        ] {
            assert_eq!(stored.is_same_content(&seen), expected, "{stored:?} against {seen:?}");
        }
    }
}
