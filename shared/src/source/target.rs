//! What a restore writes to: libraries, folders, moves, uploads, check-ins and grants.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::Source;
use super::error::SourceResult;
use super::item::{CheckOutState, SourceItem};
use super::write::{
    CheckIn, ChunkReply, FolderOrigin, Inherited, NewSession, PermissionEntry, Placement,
    UploadBody,
};
use crate::format::{DriveInfo, FileSystemInfo};
use crate::model::{Grant, Owner};

/// Write access to one workload's data.
///
/// A restore has to see what it writes over, so every target is a [`Source`] too. Every call is
/// paced and retried before it fails, and a write that fails may have taken effect all the same.
#[async_trait]
pub trait Target: Source {
    /// Returns a user's main drive. Fails with [`SourceError::Fatal`](super::SourceError::Fatal) if
    /// they have none.
    async fn primary_drive(&self, user: &str) -> SourceResult<DriveInfo>;

    /// Returns whether the application may make libraries, or `None` if only an attempt can tell.
    async fn may_make_libraries(&self) -> Option<bool>;

    /// Returns the site's library of that name, or `None` if something else has the name. One that
    /// has to be made inherits the site's permissions. It is safe to repeat.
    async fn ensure_library(
        &self,
        site: &Owner,
        name: &str,
    ) -> SourceResult<Option<(DriveInfo, FolderOrigin)>>;

    /// Returns an item that is known to have existed, or `None` if it is marked as deleted. A 404
    /// is waited out, and is an error if it lasts.
    async fn listed_item(&self, drive: &str, id: &str) -> SourceResult<Option<SourceItem>>;

    /// Returns the id of the folder of that name, which is made if need be, or `None` if something
    /// else has the name.
    async fn ensure_folder(
        &self,
        drive: &str,
        parent: &str,
        name: &str,
    ) -> SourceResult<Option<(String, FolderOrigin)>>;

    /// Gives an item a place and a name. With an `etag`, an item that has changed is refused with
    /// 412. A taken name is refused with 409.
    async fn move_item(&self, id: &str, to: &Placement<'_>, etag: Option<&str>)
    -> SourceResult<()>;

    /// Gives an item another name in its folder, and perhaps its times. Returns it as
    /// [`Self::set_times`] does.
    async fn rename(
        &self,
        id: &str,
        to: &Placement<'_>,
        times: Option<FileSystemInfo>,
    ) -> SourceResult<SourceItem>;

    /// As [`Self::rename`], and moves the item into the folder of `to`.
    async fn move_upload(
        &self,
        id: &str,
        to: &Placement<'_>,
        times: Option<FileSystemInfo>,
    ) -> SourceResult<SourceItem>;

    /// Sets an item's times. Returns it with only its place, its cTag and its check-out state.
    async fn set_times(
        &self,
        drive: &str,
        id: &str,
        times: FileSystemInfo,
    ) -> SourceResult<SourceItem>;

    /// Moves an item to the recycle bin. It is no failure if the item is gone, or is left because
    /// it no longer has the given `etag`.
    async fn delete(&self, drive: &str, id: &str, etag: Option<&str>) -> SourceResult<()>;

    /// Deletes an item past the recycle bin. It is no failure if the item is gone.
    async fn delete_for_good(&self, drive: &str, id: &str) -> SourceResult<()>;

    /// Whether an upload to this name may arrive under another.
    fn is_unsafe_in_path(&self, name: &str) -> bool;

    /// Whether a file of this size can be uploaded without a session.
    fn fits_one_request(&self, size: u64) -> bool;

    /// Returns the longest that an upload may take, if its step is still to be checkpointed in
    /// time.
    fn time_for_upload(&self) -> Duration;

    /// Uploads a small file in one request, and returns the item that it has become.
    async fn put_file(&self, to: &Placement<'_>, content: Bytes) -> SourceResult<SourceItem>;

    /// As [`Self::put_file`], for any file that [fits one request](Self::fits_one_request). Only a
    /// few of its pieces are held at a time.
    async fn put_stream(
        &self,
        to: &Placement<'_>,
        size: u64,
        body: &dyn UploadBody,
    ) -> SourceResult<SourceItem>;

    /// Opens an upload session. It holds its name until it is finished or cancelled, or for a day.
    async fn start_session(
        &self,
        to: &Placement<'_>,
        times: FileSystemInfo,
    ) -> SourceResult<NewSession>;

    /// Returns the size that every chunk of a session but the last must have.
    fn chunk_size(&self) -> usize;

    /// Sends the bytes at `offset` of a file of `size` bytes.
    async fn put_chunk(
        &self,
        session: &str,
        offset: u64,
        chunk: Bytes,
        size: u64,
    ) -> SourceResult<ChunkReply<SourceItem>>;

    /// Fails unless the session exists and admits the application.
    async fn session_status(&self, session: &str) -> SourceResult<()>;

    /// Ends a session and frees its name. It is no failure if the session is gone.
    async fn cancel_session(&self, session: &str) -> SourceResult<()>;

    /// Lists the files that stand for unfinished uploads in a folder, each after the name that it
    /// holds. Deleting one ends its session.
    async fn upload_placeholders(
        &self,
        drive: &str,
        folder: &str,
    ) -> SourceResult<Vec<(String, SourceItem)>>;

    /// Whether a session has lately been refused to the application, so that opening another is of
    /// no use.
    fn are_sessions_refused(&self) -> bool;

    /// Records that a new session could not be opened or used, for want of a token or a permission.
    fn note_sessions_refused(&self);

    /// Whether a session has lately admitted the application.
    fn do_sessions_work(&self) -> bool;

    /// Records that a session has admitted the application.
    fn note_sessions_work(&self);

    /// Returns what to tell the user of a file that needs a session, when sessions are refused.
    fn why_no_session(&self) -> String;

    /// Checks a file out to the application.
    async fn check_out(&self, drive: &str, id: &str) -> SourceResult<()>;

    /// Checks a file in. It is no failure if it is not checked out.
    async fn check_in(&self, drive: &str, id: &str) -> SourceResult<CheckIn>;

    /// Asks whether a file is checked out.
    async fn check_out_state(&self, drive: &str, id: &str) -> SourceResult<CheckOutState>;

    /// As [`Source::grants`], but a 404 is only believed once it has lasted for seconds.
    async fn grants_of_known_item(&self, drive: &str, id: &str)
    -> SourceResult<Option<Vec<Grant>>>;

    /// As [`Self::grants_of_known_item`], with the ids that [`Self::revoke`] takes.
    async fn permissions_of_known_item(
        &self,
        drive: &str,
        id: &str,
    ) -> SourceResult<Option<Vec<PermissionEntry>>>;

    /// Gives an item a list of its own, unless it has one. It is safe to repeat.
    async fn stop_inheriting(
        &self,
        drive: &str,
        id: &str,
        inherited: Inherited,
    ) -> SourceResult<()>;

    /// As [`Self::stop_inheriting`], but leaves an entry on the list that admits nobody, and
    /// returns its id.
    async fn make_link_for_nobody(
        &self,
        drive: &str,
        id: &str,
        inherited: Inherited,
    ) -> SourceResult<String>;

    /// Takes an entry off an item's own list. It is no failure if the entry is gone.
    async fn revoke(&self, drive: &str, id: &str, entry: &str) -> SourceResult<()>;

    /// Asks for a direct grant to a person or a directory group, and sends no mail. Success does
    /// not prove that the grant is made.
    async fn invite(&self, drive: &str, id: &str, grant: &Grant) -> SourceResult<()>;

    /// Deletes an item unless it has changed since it was read.
    async fn delete_unless_changed(&self, drive: &str, item: &SourceItem) -> SourceResult<()> {
        self.delete(drive, &item.id, item.tags.etag.as_deref()).await
    }
}
