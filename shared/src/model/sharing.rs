//! Who had access to what. [`Grant`] and its parts are also how a snapshot stores that.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ItemKind, Owner, SnapshotItem};
use crate::util::is_default;

/// One person's or group's access to an item.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// Who has it.
    pub grantee: Grantee,
    /// What they may do.
    pub role: AccessRole,
    /// Present if they have it through a sharing link. The link's URL is never kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkTerms>,
    /// When it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl Grant {
    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

/// Someone who has been given access.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grantee {
    /// What they are.
    pub kind: GranteeKind,
    /// Their id in the directory. For [`GranteeKind::GroupOwners`] it is that of the whole group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What SharePoint calls them. That of a site group only means something in its own site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    /// Their mail address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    /// Their display name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Grantee {
    /// Returns what tells one grantee from another within a site.
    pub(crate) fn identity(&self) -> (GranteeKind, Option<String>) {
        let best = match self.kind {
            GranteeKind::Anyone | GranteeKind::AllStaff => None,
            _ => [&self.id, &self.login, &self.email, &self.name].into_iter().flatten().next(),
        };
        (self.kind, best.map(|text| text.to_lowercase()))
    }
}

/// The kinds of grantee.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GranteeKind {
    /// Whoever has an anonymous link.
    Anyone,
    /// Everyone in the organisation.
    AllStaff,
    /// Someone from outside the organisation, whether or not they have accepted their invitation.
    Guest,
    /// A user.
    User,
    /// A security group or a Microsoft 365 group.
    Group,
    /// The owners of a Microsoft 365 group, without its other members.
    GroupOwners,
    /// One of a site's own groups, such as its Members.
    SiteGroup,
    /// An application.
    Application,
    /// Someone whom svc cannot classify, and who may stand for any number of people.
    #[serde(other)]
    Other,
}

/// What a grant allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AccessRole {
    /// Full control.
    Owner,
    /// Reading and changing.
    Write,
    /// Reading.
    Read,
    /// A level that Graph has no role for, such as Restricted View.
    #[serde(other)]
    Other,
}

/// The limits of a sharing link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkTerms {
    /// It shows the file and does not let it be downloaded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prevents_download: bool,
    /// It is known to need a password. Graph does not always say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_password: bool,
    /// Tells one link for anyone, or for the organisation, from another. It opens nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<u32>,
}

/// Which part of which snapshot to ask about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharingOptions {
    /// A snapshot's id, `latest`, or an instant in RFC 3339 form for the last snapshot by then.
    pub snapshot_id: String,
    /// The path or id of a folder or a file. `/` is the top.
    pub path: String,
}

impl SharingOptions {
    /// Asks about an item and all that is below it.
    pub fn new(snapshot_id: impl Into<String>, path: impl Into<String>) -> Self {
        Self { snapshot_id: snapshot_id.into(), path: path.into() }
    }
}

/// Who had access in one snapshot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SharingResult {
    /// Whose snapshot.
    #[serde(flatten)]
    pub owner: Owner,
    /// The snapshot that was read.
    pub snapshot_id: String,
    /// When it was taken.
    pub created_at: Timestamp,
    /// The item that was asked about, and each item below it that does not inherit, by path.
    pub items: Vec<ItemSharing>,
    /// Whether the list stopped at [`MAX_LISTED`](super::MAX_LISTED) items.
    pub is_truncated: bool,
    /// How fresh the record of each drive or library is. One whose sharing was not recorded is left
    /// out.
    pub drives: Vec<SharingFreshness>,
    /// What to know about the snapshot and its record of sharing.
    pub warnings: Vec<String>,
}

/// Who had access to one item.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemSharing {
    /// The item.
    #[serde(flatten)]
    pub item: SnapshotItem,
    /// The list that was in force. `None` if that is unknown.
    pub grants: Option<Vec<Grant>>,
    /// The path of the folder whose list it is, if it is not the item's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited_from: Option<String>,
    /// Whether the list is from an earlier backup, because this one could not read it again.
    pub is_outdated: bool,
}

/// How fresh a snapshot's record of one drive's sharing is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SharingFreshness {
    /// The drive or library.
    pub drive_id: String,
    /// Its name.
    pub name: String,
    /// When it was last listed in full, which looks at the sharing of every item.
    pub listed_at: Timestamp,
    /// Whether changes of sharing alone have been followed since, which takes
    /// `Sites.FullControl.All`.
    pub follows_changes: bool,
}

/// How access to one item differs between two snapshots. A new role shows as one grant removed and
/// one added.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SharingChange {
    /// The item in the second snapshot.
    #[serde(flatten)]
    pub item: SnapshotItem,
    /// The grants that only the second has.
    pub added: Vec<Grant>,
    /// The grants that only the first has.
    pub removed: Vec<Grant>,
}

/// Who can read what a restore or a rollback brings back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SharingMode {
    /// At most those who could read it both in the snapshot and now. An item whose folder admits
    /// anyone else is closed to all but administrators.
    #[default]
    Safe,
    /// Those who could read it in the snapshot, as far as Graph lets their grants be made again.
    Restore,
    /// Whoever can read the folder that it lands in.
    Inherit,
}

/// What a restore or a rollback has done about sharing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RestoredSharing {
    /// What was asked for.
    pub mode: SharingMode,
    /// The folders and files that are closed. What a closed folder holds is not listed.
    pub closed: Vec<ClosedItem>,
    /// How many are in, or did not fit in, `closed`.
    pub items_closed: u64,
    /// With [`SharingMode::Restore`], where the lists that were read back differ from the snapshot.
    pub differences: Vec<SharingDifference>,
    /// How many are in, or did not fit in, `differences`.
    pub grants_differing: u64,
}

/// A folder or a file that only administrators can read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClosedItem {
    /// Where it is in the live drive.
    pub path: String,
    /// Whether it is a folder or a file.
    pub kind: ItemKind,
    /// Why it does not inherit from its folder.
    pub reason: ClosedReason,
}

/// Why an item is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClosedReason {
    /// Its folder admits someone who could not read it in the snapshot.
    WiderThanThen,
    /// Its folder admits someone who cannot read the original now.
    WiderThanNow,
    /// The snapshot does not say who could read it.
    NotRecorded,
    /// The live permissions of its folder, or of the original, cannot be read.
    NotReadable,
    /// It is restored into another tenant, where nobody is known to have been able to read it.
    OtherTenant,
}

/// One grant that a restored item and its snapshot do not have in common.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SharingDifference {
    /// Where the item is in the live drive.
    pub path: String,
    /// Which of the two has the grant.
    pub kind: DifferenceKind,
    /// The grant.
    pub grant: Grant,
    /// Why they differ.
    pub reason: String,
}

/// How a restored item's list differs from its snapshot's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Only the snapshot has the grant.
    Missing,
    /// Only the live item has it.
    Extra,
}
