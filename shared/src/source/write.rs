//! What the calls of a [`Target`](super::Target) take and return.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::error::SourceResult;
use crate::error::Result;
use crate::model::Grant;

/// Where an item goes.
pub struct Placement<'a> {
    pub drive: &'a str,
    pub parent: &'a str,
    pub name: &'a str,
    /// Otherwise a taken name is refused with 409. The service's own renaming is never used, since
    /// it cannot be repeated safely.
    pub overwrite: bool,
    /// The one file that may be overwritten. If that is gone, the upload is refused with 404.
    pub item: Option<&'a str>,
}

/// How a folder that was asked for came to be there.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderOrigin {
    Made,
    Found,
    /// It was found after an attempt that may have made it.
    Unknown,
}

/// Content that is streamed in one request. Each attempt calls both methods anew.
pub trait UploadBody: Sync {
    /// Returns how long the attempt may take, or fails if it is not to be made now.
    fn timeout(&self) -> SourceResult<Duration>;

    /// Returns the content from its start. An error breaks the request off, and is fatal.
    fn pieces(&self) -> BoxStream<'_, Result<Bytes>>;
}

/// An upload session that has just been opened.
pub struct NewSession {
    /// It may be a credential.
    pub url: String,
    /// Whether an earlier attempt may have opened another, whose URL is lost.
    pub after_retry: bool,
}

/// Where an upload session stands after a chunk.
pub enum ChunkReply<T> {
    /// It wants the bytes from this offset on.
    Expecting(u64),
    /// It has made this file.
    Committed(Box<T>),
}

/// The outcome of a check-in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckIn {
    Done,
    /// The file was not checked out.
    NotNeeded,
    /// It is not checked out, perhaps because of an attempt whose reply was lost.
    DoneOrNotNeeded,
}

/// What becomes of the list that an item has inherited, when it gets one of its own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inherited {
    /// Its own list starts empty, if the service does as asked. Only reading it back shows that.
    #[default]
    Drop,
    Keep,
}

/// One entry of an item's list of permissions, which is a grant or a link.
pub struct PermissionEntry {
    pub id: String,
    /// Empty for a link that admits nobody.
    pub grants: Vec<Grant>,
}
