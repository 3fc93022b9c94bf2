//! What snapshots hold: listing, searching and comparing them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{MailSummary, Owner, Selection, SharingChange};
use crate::error::{Error, Result};

/// The most matches that a search of the whole tenant lists for one owner.
pub const MAX_MATCHES_PER_OWNER: usize = 1000;

/// A file or folder, as one snapshot holds it. A message, an event or a contact counts as a file,
/// and is named by its subject.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SnapshotItem {
    /// In NFC. It begins with the drive's name in a site, and for an owner with several drives.
    pub path: String,
    /// Whether it is a file or a folder.
    pub kind: ItemKind,
    /// The drive or library that holds it.
    pub drive_id: String,
    /// Its id in that drive.
    pub file_id: String,
    /// How much of a file the snapshot has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freshness: Option<Freshness>,
    /// The size of the stored content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// The SHA-256 of the stored content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// When a file's content was last changed, by the clock of the device that changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified_at: Option<Timestamp>,
    /// The address or name of whoever last changed a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified_by: Option<String>,
    /// What else is known of a message, an event or a contact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<Box<MailSummary>>,
}

/// What an item is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    /// A folder, a OneNote notebook or a whole library.
    Folder,
    /// A file.
    File,
}

/// Whether a snapshot has the content that a file had at the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Freshness {
    /// The snapshot has the content that the file had at the time.
    Current,
    /// The snapshot has an older copy.
    Stale,
    /// The snapshot lists the file, but has no content for it.
    NeverStored,
}

/// Which folder to list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    pub snapshot_id: String,
    /// The path or id of a folder, or of one file. `/` is the top.
    pub path: String,
}

impl ListOptions {
    /// Lists what is directly in a folder.
    pub fn new(snapshot_id: impl Into<String>, path: impl Into<String>) -> Self {
        Self { snapshot_id: snapshot_id.into(), path: path.into() }
    }
}

/// One folder of a snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListResult {
    /// Whose snapshot.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that was read.
    pub snapshot_id: String,
    /// When it was taken.
    pub created_at: Timestamp,
    /// Everything directly in the folder: folders first, then by name. Mail is newest first.
    pub items: Vec<SnapshotItem>,
    /// Warnings about the snapshot, such as that it is unhealthy or covers only one folder.
    pub warnings: Vec<String>,
}

/// What to search for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FindOptions {
    /// An id, a part of a name, or a name or path with the wildcards `*` and `?`.
    pub pattern: String,
}

impl FindOptions {
    /// Searches every snapshot.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into() }
    }
}

impl<S: AsRef<str> + ?Sized> From<&S> for FindOptions {
    fn from(pattern: &S) -> Self {
        Self::new(pattern.as_ref())
    }
}

/// What a search of all snapshots found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FindResult {
    /// Whose snapshots.
    #[serde(flatten)]
    pub owner: Owner,
    /// One for each matching name that an item has had: those last seen most recently first, then
    /// by path. Mail is newest first.
    pub matches: Vec<Sighting>,
    /// Whether the search stopped at [`MAX_LISTED`](super::MAX_LISTED) matches, with more to find.
    pub is_truncated: bool,
    /// How many snapshots were searched to the end.
    pub snapshots_searched: u64,
    /// The snapshots that are too damaged to search, each with its reason.
    pub errors: Vec<String>,
}

/// What to search the whole tenant for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FindAllOptions {
    /// For files, as [`FindOptions::pattern`]. For mail, as
    /// [`MailSearch::mentions`](super::MailSearch::mentions).
    pub pattern: String,
    /// Only what is no longer in its owner's newest snapshot, or is in Recoverable Items.
    pub deleted_only: bool,
    /// Only what was there at this time or later or, with `deleted_only`, may have been deleted
    /// then.
    pub since: Option<Timestamp>,
    /// Only what was there at this time or earlier or, with `deleted_only`, may have been deleted
    /// by then.
    pub until: Option<Timestamp>,
    /// Whom to search, by the names that their last backup recorded. The default is everyone who
    /// has a snapshot, whatever the tenant's policy says.
    pub patterns: Selection,
}

impl FindAllOptions {
    /// Searches every snapshot of everyone.
    pub fn new(pattern: impl Into<String>) -> Self {
        let (pattern, patterns) = (pattern.into(), Selection::default());
        Self { pattern, deleted_only: false, since: None, until: None, patterns }
    }

    /// Fails with `InvalidInput` if the range of time is empty.
    pub(crate) fn validate(&self) -> Result<()> {
        match self.since.zip(self.until) {
            Some((since, until)) if since > until => Err(Error::invalid(format!(
                "The range begins at {since:.0}, after it ends at {until:.0}. Swap the two times."
            ))),
            _ => Ok(()),
        }
    }
}

impl<S: AsRef<str> + ?Sized> From<&S> for FindAllOptions {
    fn from(pattern: &S) -> Self {
        Self::new(pattern.as_ref())
    }
}

/// What a search of the whole tenant found in one OneDrive, mailbox or site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OwnerMatches {
    /// Whose snapshots.
    #[serde(flatten)]
    pub owner: Owner,
    /// The user's sign-in name or the site's URL, if a backup has recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The name that people see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    /// As [`FindResult::matches`], up to [`MAX_MATCHES_PER_OWNER`].
    pub matches: Vec<Sighting>,
    /// Whether the owner has more matches than are listed.
    pub is_truncated: bool,
    /// What could not be searched or read, each with its reason.
    pub errors: Vec<String>,
}

/// The totals of a search of the whole tenant. A user's OneDrive and mailbox are two owners.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FindAllSummary {
    /// How many owners were searched.
    pub owners_searched: u64,
    /// How many of their snapshots were searched to the end.
    pub snapshots_searched: u64,
    /// How many matches were found, counting up to [`MAX_MATCHES_PER_OWNER`] for each owner.
    pub total_matches: u64,
    /// How many owners have any.
    pub owners_with_matches: u64,
    /// How many owners have [errors](OwnerMatches::errors).
    pub owners_with_errors: u64,
    /// The patterns that were to include someone, and match nobody who has backups.
    pub errors: Vec<String>,
}

impl FindAllSummary {
    /// Whether everything that was asked for has been searched.
    pub fn is_complete(&self) -> bool {
        self.owners_with_errors == 0 && self.errors.is_empty()
    }
}

/// What a search of the whole tenant found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FindAllResult {
    /// The totals.
    #[serde(flatten)]
    pub summary: FindAllSummary,
    /// The owners with matches or errors, by name. Once [`MAX_LISTED`](super::MAX_LISTED) matches
    /// are listed, each further owner only has its first ten.
    pub owners: Vec<OwnerMatches>,
}

/// An item, in the last snapshot in which it matched.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sighting {
    /// The item as that snapshot holds it.
    #[serde(flatten)]
    pub item: SnapshotItem,
    /// That snapshot.
    pub last_snapshot_id: String,
    /// When it was taken.
    pub last_seen_at: Timestamp,
    /// When the first snapshot without it was taken, if it is no longer there. It went between the
    /// two times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_by: Option<Timestamp>,
    /// What has become of the item since.
    pub fate: ItemFate,
    /// Where it is now, if it has moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_path: Option<String>,
    /// Whether that snapshot has it in a mailbox's Recoverable Items. It then counts as deleted.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    pub is_recoverable_item: bool,
}

/// What the newest snapshot that covers a path says of the item that was there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemFate {
    /// It is still there.
    Present,
    /// It has another name or folder.
    Moved,
    /// It is gone.
    Deleted,
}

/// Which snapshots to compare. Each is named as in [`ListOptions::snapshot_id`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffOptions {
    /// The snapshot that the changes start from.
    pub from_snapshot_id: String,
    /// The snapshot that they lead to, which may be the older.
    pub to_snapshot_id: String,
    /// Only what is at or below this path.
    pub path: Option<String>,
}

impl DiffOptions {
    /// Compares all that both snapshots cover.
    pub fn new(from_snapshot_id: impl Into<String>, to_snapshot_id: impl Into<String>) -> Self {
        Self {
            from_snapshot_id: from_snapshot_id.into(),
            to_snapshot_id: to_snapshot_id.into(),
            path: None,
        }
    }
}

/// How two snapshots differ.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DiffResult {
    /// Whose snapshots.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that the changes start from.
    pub from_snapshot_id: String,
    /// The snapshot that they lead to.
    pub to_snapshot_id: String,
    /// Items that only the second has.
    pub created: u64,
    /// Files whose content differs, whether or not they have also moved. A message also counts if
    /// its read state, flag or categories differ.
    pub updated: u64,
    /// Items that only have another name or folder. What is in a moved folder is not counted.
    pub moved: u64,
    /// Items that only the first has.
    pub deleted: u64,
    /// Up to [`MAX_LISTED`](super::MAX_LISTED) of the changes, by path.
    pub changes: Vec<ItemChange>,
    /// Items whose own permissions differ, or that have moved to a folder with other permissions.
    /// The contents of such a folder are not counted. A new item counts if its permissions differ
    /// from its folder's.
    #[serde(default)]
    pub sharing_changed: u64,
    /// Up to [`MAX_LISTED`](super::MAX_LISTED) of those, by path.
    #[serde(default)]
    pub sharing_changes: Vec<SharingChange>,
    /// Warnings about either snapshot, or about what could not be compared.
    pub warnings: Vec<String>,
}

impl DiffResult {
    /// Returns how many items differ, listed or not. Changes of sharing are counted separately.
    pub fn total_changes(&self) -> u64 {
        self.created + self.updated + self.moved + self.deleted
    }
}

/// How one item differs between two snapshots.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemChange {
    /// What happened to it.
    pub change_type: ChangeType,
    /// The item in the second snapshot or, if it was deleted, in the first.
    #[serde(flatten)]
    pub item: SnapshotItem,
    /// Its path in the first, if it has been moved or renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_path: Option<String>,
    /// Its size in the first, if it has been updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_size: Option<u64>,
}

/// What happened to an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeType {
    /// It is new.
    Created,
    /// Its content changed.
    Updated,
    /// It has another name or folder.
    Moved,
    /// It is gone.
    Deleted,
}
