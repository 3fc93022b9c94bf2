//! Items, versions and changes, as any source describes them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::{FileSystemInfo, Identity, Kind, MailDetails, MailFolder, Tags, VersionMark};

/// An item that exists.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceItem {
    pub id: String,
    pub kind: SourceItemKind,
    /// Not empty. `None` if the source left it out.
    pub name: Option<String>,
    /// Not empty, and not the item's own id. `None` for a root, or if the source left it out.
    pub parent_id: Option<String>,
    pub tags: Tags,
    /// `None` if the source left it out, in which case `tags` has 0.
    pub size: Option<u64>,
    pub file_system_info: FileSystemInfo,
    pub created_at: Option<Timestamp>,
    pub last_modified_at: Option<Timestamp>,
    pub created_by: Option<Identity>,
    pub last_modified_by: Option<Identity>,
    /// Saves a request when the content is downloaded.
    pub download_url: Option<String>,
    pub check_out_state: CheckOutState,
    pub is_malware: bool,
    /// Whether it may have permissions of its own. Only a delta with a sharing feed can tell.
    pub may_have_own_sharing: bool,
    /// Whether delta marks its permissions as changed.
    pub has_sharing_changed: bool,
    /// Only in a mailbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<MailDetails>,
}

/// What an item is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceItemKind {
    Root,
    Folder,
    Notebook,
    File,
    /// A pointer into another drive. What it points at is backed up with that drive.
    Shortcut,
    /// The source does not say.
    Unknown,
}

/// Whether a file is checked out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutState {
    /// By an application. One that a person has checked out shows as checked in.
    CheckedOut,
    CheckedIn,
    /// Delta never says, and other calls do not always.
    Unknown,
}

impl SourceItem {
    /// Whether it is the top folder of its drive.
    pub fn is_root(&self) -> bool {
        self.kind == SourceItemKind::Root
    }

    /// Whether it is the folder that stands for a mailbox's Recoverable Items.
    pub fn is_recoverable_root(&self) -> bool {
        self.mail.as_ref().and_then(MailDetails::role) == Some(MailFolder::RECOVERABLE)
    }

    /// Whether the source says that it is a file.
    pub fn is_file(&self) -> bool {
        self.kind == SourceItemKind::File
    }

    /// Returns its id if files can be put into it. What went into a shortcut would be in someone
    /// else's drive.
    pub fn into_folder_id(self) -> Option<String> {
        match self.kind {
            SourceItemKind::File | SourceItemKind::Shortcut => None,
            _ => Some(self.id),
        }
    }

    /// Returns its name and its parent's id, if it has both.
    pub fn place(&self) -> Option<(&str, &str)> {
        self.name.as_deref().zip(self.parent_id.as_deref())
    }

    /// Returns the kind of its record, or `None` if a tree has no record for such an item. An item
    /// of unknown kind is tried as a file, so that it is either stored or named as failed.
    pub fn record_kind(&self) -> Option<Kind> {
        match self.kind {
            SourceItemKind::Root | SourceItemKind::Shortcut => None,
            SourceItemKind::Folder => Some(Kind::Folder),
            SourceItemKind::Notebook => Some(Kind::Notebook),
            SourceItemKind::File | SourceItemKind::Unknown => Some(Kind::File),
        }
    }
}

/// One entry of a file's version history.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceVersion {
    pub mark: VersionMark,
    pub last_modified_by: Option<Identity>,
    pub download_url: Option<String>,
}

/// One page of a drive's changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeltaPage {
    /// An item may come more than once, and its last mention wins.
    pub changes: Vec<SourceChange>,
    /// Where to go on: at once, or in the next run if this page is the last.
    pub link: String,
    pub is_last: bool,
    /// Whether the page could only be had without the sharing feed that was asked for.
    pub is_sharing_refused: bool,
    #[serde(default)]
    pub folders: FolderNotes,
}

/// What a source that follows each folder by itself adds to a page.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FolderNotes {
    /// These come after the page's changes, and apply to the items as they then stand.
    pub amendments: Vec<Amendment>,
    pub failures: Vec<FolderFailure>,
    pub warnings: Vec<String>,
}

/// An entry that only makes sense together with what is known of its item.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    /// The item has been deleted from this folder, or moved out of it.
    Left { id: String, folder_id: String },
    /// A message has been marked read or unread.
    Marked { id: String, is_read: bool },
}

impl Amendment {
    /// Returns the item's id.
    pub fn id(&self) -> &str {
        match self {
            Self::Left { id, .. } | Self::Marked { id, .. } => id,
        }
    }
}

/// A folder whose items could not be listed to the end.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FolderFailure {
    pub folder_id: String,
    /// A whole sentence that names the folder.
    pub problem: String,
}

impl DeltaPage {
    /// Returns the items that exist, in order.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &SourceItem> {
        self.changes.iter().filter_map(|change| match change {
            SourceChange::Upsert(item) => Some(&**item),
            _ => None,
        })
    }
}

/// One entry of a page of changes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceChange {
    /// The root, or an item with a place, as it is now. It need not have changed.
    Upsert(Box<SourceItem>),
    /// The item is deleted. What was in a folder may get no entry of its own.
    Remove { id: String, is_folder: bool },
    /// The entry cannot be taken at its word, and may stand for any change.
    Malformed(PartialItem),
}

impl SourceChange {
    /// Returns the item's id, which a malformed entry may lack.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Upsert(item) => Some(&item.id),
            Self::Remove { id, .. } => Some(id),
            Self::Malformed(partial) => partial.id.as_deref(),
        }
    }
}

/// What can be made out of a malformed entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartialItem {
    pub id: Option<String>,
    pub name: Option<String>,
    pub parent_id: Option<String>,
}

impl From<&SourceItem> for PartialItem {
    fn from(item: &SourceItem) -> Self {
        Self { id: Some(item.id.clone()), name: item.name.clone(), parent_id: None }
    }
}
