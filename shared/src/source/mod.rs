//! What a backup reads from and a restore writes to, in terms that fit any workload: the
//! [`Source`], [`Target`] and [`Directory`] traits, the items and changes that they return, and the
//! errors that they fail with.
//!
//! Nothing here sends a request or knows Graph's JSON. `m365` implements [`Source`] and [`Target`]
//! for each workload. It may import `format`, `crypto`, `model` and the base modules.

mod attempts;
mod census;
mod content;
mod delta;
mod directory;
mod error;
mod forbidden;
mod item;
mod mail_target;
mod owner;
mod pacer;
mod paging;
mod quickxor;
mod target;
mod write;

use std::time::Duration;

use async_trait::async_trait;

pub use self::attempts::{Attempts, CallFailures, NOT_FOUND_ATTEMPTS, NotFoundWaits};
pub use self::census::{MailCensus, MailCount};
pub use self::content::{ContentNotes, ContentRevision, ContentStream, DownloadRequest};
pub use self::delta::{Delta, DeltaReader, DriveFailure, NextPage};
pub use self::directory::{Directory, DirectoryListing, DirectoryPage, ListedSite};
pub use self::error::{ErrorResponse, ItemError, SourceError, SourceResult};
pub use self::forbidden::{ForbiddenMailboxes, MailGap};
pub use self::item::{
    Amendment, CheckOutState, DeltaPage, FolderFailure, FolderNotes, PartialItem, SourceChange,
    SourceItem, SourceItemKind, SourceVersion,
};
pub use self::mail_target::{
    AttachmentUpload, LiveMailFolder, LiveMailItem, MailItem, MailListPosition, MailOutcome,
    MailProgress, MailTarget, RestoredCopy, Stamp, WantedMailFolder, delivery_key,
};
pub use self::owner::{
    Discovery, Presence, ResolvedOwner, everyone_refused, is_name, is_site_id, owner_by_id,
};
pub use self::pacer::{MailboxPacer, Pacer, Priority};
pub use self::paging::{MAX_RESTARTS, PagePosition};
pub use self::quickxor::QuickXor;
pub use self::target::Target;
pub use self::write::{
    CheckIn, ChunkReply, FolderOrigin, Inherited, NewSession, PermissionEntry, Placement,
    UploadBody,
};
use crate::error::Error;
use crate::format::{Kind, Profile, SharingFeed, Tags};
use crate::model::{BackupOptions, DirectorySite, Grant, GraphCost, Owner};

/// Read access to one workload's data.
///
/// An owner has drives. A drive is one tree of items with one feed of changes, and its item ids
/// are unique only within it. Every call is paced and retried before it fails.
#[async_trait]
pub trait Source: Send + Sync {
    /// Returns the same source with at most `max_attempts` for each call, for results that the
    /// caller can do without.
    fn briefly(&self, max_attempts: u32) -> Box<dyn Source>;

    /// Makes it cover what a backup asks for. Until then, it covers what each link was made with.
    fn cover(&mut self, _options: &BackupOptions) {}

    /// Whether a drive's changes can be followed. If not, its link expires with any change.
    fn has_change_feed(&self, _drive: &str) -> bool {
        true
    }

    /// Returns what the calls have cost since this was last called.
    fn take_cost(&self) -> GraphCost;

    /// Returns the error for an application that may not read this workload at all. It names the
    /// permissions to grant.
    fn missing_permission(&self) -> Error;

    /// Returns the names that people know an owner by.
    async fn profile(&self, owner: &Owner) -> SourceResult<Profile>;

    /// Returns whether an owner has any data of this workload.
    async fn presence(&self, owner: &Owner) -> SourceResult<Presence>;

    /// Lists an owner's drives. Fails with [`SourceError::Fatal`] if there is no such owner, or if
    /// the list cannot be read in full.
    async fn drives(&self, owner: &Owner) -> SourceResult<Discovery>;

    /// Lists the sites directly below an owner. A user has none.
    async fn subsites(&self, owner: &Owner) -> SourceResult<Vec<DirectorySite>>;

    /// Returns the id of a drive's root. Its failure says that the whole drive is gone or closed,
    /// where an item's failure may only concern that item.
    async fn root_id(&self, drive: &str) -> SourceResult<String>;

    /// Returns the most that the application may ask delta about sharing, or `None` if its
    /// permissions are not known.
    async fn sharing_feed(&self) -> Option<SharingFeed>;

    /// Reads one page of changes, or returns `None` if the link has expired. A position without a
    /// link starts a listing of the whole drive. Callers use a [`DeltaReader`].
    async fn delta(
        &self,
        drive: &str,
        position: &PagePosition,
        feed: Option<SharingFeed>,
    ) -> SourceResult<Option<DeltaPage>>;

    /// Returns an item as it is now. Live items give a 404 now and then, so that failure does not
    /// prove a deletion.
    async fn item(&self, drive: &str, id: &str) -> SourceResult<SourceItem>;

    /// Returns an item as it is now, or `None` if it is gone or no longer covered. It is only asked
    /// of a workload that [looks up deletions](crate::model::Workload::looks_up_deletions).
    async fn find(&self, drive: &str, id: &str, _kind: Kind) -> SourceResult<Option<SourceItem>> {
        self.item(drive, id).await.map(Some)
    }

    /// Returns the item of that name in a folder, if there is one.
    async fn child(
        &self,
        drive: &str,
        parent: &str,
        name: &str,
    ) -> SourceResult<Option<SourceItem>>;

    /// Lists a file's versions, from the current one back.
    async fn versions(&self, drive: &str, id: &str) -> SourceResult<Vec<SourceVersion>>;

    /// Returns every grant in force for an item, or `None` if the application may not see them all.
    async fn grants(&self, drive: &str, id: &str) -> SourceResult<Option<Vec<Grant>>>;

    /// Prepares a download, without sending a request. `resume` is the revision that has been
    /// partly read, and the offset to go on from. `stall_budget` is how long 4 MiB may take.
    fn download(
        &self,
        request: DownloadRequest,
        resume: Option<(ContentRevision, u64)>,
        stall_budget: Duration,
    ) -> Box<dyn ContentStream>;

    /// Whether a download that matches the `listed` size and hash is sure to be the listed
    /// revision. If not, the item has to be read again to see that it has not been saved since.
    fn is_listed_revision(&self, served: &ContentRevision, listed: &Tags) -> bool;
}
