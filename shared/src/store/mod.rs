//! One tenant's bucket: the subset of S3 that svc needs, and its back end in a directory. The back
//! end for S3 is in `aws`. This module may import only `model` and the base modules.
//!
//! Errors are `Unavailable` when trying again may help, `NoBackups` when the bucket does not exist,
//! `Corrupt` for a read of more than [`MAX_READ`], `Archived` for a read of an archived object,
//! `UnsupportedStore` for a condition that the server does not know, and `Storage` otherwise. Only
//! an object that is truly absent reads as `None`.

mod directory;
mod probe;
mod s3_options;
mod versions;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::directory::DirectoryStore;
pub use self::probe::{Enforcement, probe, probe_locks, probe_writes};
#[cfg(feature = "aws")]
pub(crate) use self::probe::{clean_up_probe, new_probe_key};
pub use self::s3_options::{S3Options, is_aws_s3};
pub use self::versions::{ObjectLock, ObjectVersion, Protection, Removal, VersionPosition};
use crate::error::{Error, Result};

/// The most that S3 copies in one request.
pub const MAX_SINGLE_COPY: u64 = 5_000_000_000;
/// The least that any part of an upload but the last may hold.
pub const MIN_PART_SIZE: u64 = 5 << 20;
/// The most parts that one upload may have.
pub const MAX_PARTS: u64 = 10_000;

/// The page size for going through all of a listing. A directory store reads the whole directory
/// for each page, so pages are large.
pub const LIST_PAGE: usize = 50_000;
/// The most that one read returns. It is more than any document or range of svc's, so a longer one
/// is damage.
pub const MAX_READ: u64 = 257 << 20;

/// Identifies one state of an object, for conditional writes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ETag(pub String);

/// What must hold for a write to happen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Always,
    Absent,
    /// The object exists and is in this state.
    Matches(ETag),
}

/// The outcome of a conditional write.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Put {
    Written(ETag),
    /// The condition did not hold. A retried request can be rejected by its own first attempt.
    Rejected,
}

/// An object, or the part of it that was asked for.
#[derive(Debug, Clone)]
pub struct Object {
    pub bytes: Bytes,
    pub etag: ETag,
    /// The size of the whole object.
    pub size: u64,
}

/// An object in a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedObject {
    pub key: String,
    pub size: u64,
}

/// A multipart upload that has been started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub key: String,
    pub id: String,
}

/// An upload that was neither completed nor aborted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenUpload {
    pub upload: Upload,
    pub started_at: Option<Timestamp>,
}

/// The outcome of making an object on the server, from parts or from another object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Completion {
    Completed,
    /// The condition did not hold. An upload is still open.
    Rejected,
    /// The source or the upload is gone, or a part is not the one named. An earlier attempt may
    /// have completed it.
    Lost,
}

/// The objects of one bucket. `tests/src/conformance` holds every back end to this contract.
#[async_trait]
pub trait Store: Send + Sync {
    /// Returns where the data is, for messages: `s3://bucket`, or a directory.
    fn location(&self) -> String;

    /// Returns the location in full, which tells this store from any other: a bucket with its
    /// server, or an absolute path.
    fn address(&self) -> String {
        self.location()
    }

    /// Returns whether it is up to a server to enforce conditions, so that only a test can tell
    /// whether they are.
    fn needs_probe(&self) -> bool {
        true
    }

    /// Returns how many objects to ask for at a time when going through all of a listing.
    fn listing_page_size(&self) -> usize {
        LIST_PAGE
    }

    /// Returns whether its locks are up to a server other than AWS, which may accept a lock and not
    /// keep to it.
    fn needs_lock_probe(&self) -> bool {
        false
    }

    /// Creates the bucket if need be, and gives it versioning and svc's lifecycle rules where the
    /// server has those. Safe to repeat. Returns whether versioning is on.
    async fn provision(&self) -> Result<bool>;

    /// Succeeds if the bucket exists and lets us in.
    async fn head(&self) -> Result<()> {
        self.list("", None, 1).await.map(drop)
    }

    /// Returns the time by the server's clock, or `None` if the store has no clock of its own, or
    /// does not tell.
    async fn server_time(&self) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    /// Reads a whole object. Returns `None` if it is absent.
    async fn get(&self, key: &str) -> Result<Option<Object>>;

    /// Reads part of an object. The range is not empty; what lies past the object's end is left
    /// out.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>>;

    /// Returns the size of an object, without reading it.
    async fn size(&self, key: &str) -> Result<Option<u64>>;

    /// Writes an object if the condition holds.
    async fn put(&self, key: &str, bytes: Bytes, condition: Condition) -> Result<Put>;

    /// Copies an object of at most [`MAX_SINGLE_COPY`] bytes. Some servers ignore the condition of
    /// a copy.
    async fn copy(&self, from: &str, to: &str, condition: Condition) -> Result<Completion>;

    /// Returns up to `limit` objects whose keys start with `prefix` and sort after `after`, in byte
    /// order. Fewer means no more.
    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ListedObject>>;

    /// Returns up to `limit` versions and delete markers under `prefix`, by key and then newest
    /// first. Fewer means no more.
    ///
    /// Go on from the last of them, or from the last that you did not delete. After a version that
    /// is gone, servers differ in which others of its key they list.
    async fn list_versions(
        &self,
        prefix: &str,
        after: Option<&VersionPosition>,
        limit: usize,
    ) -> Result<Vec<ObjectVersion>>;

    /// Like [`Self::get_range`], for a version that need not be the current one.
    async fn get_version(
        &self,
        version: &ObjectVersion,
        range: Range<u64>,
    ) -> Result<Option<Object>>;

    /// Removes versions for good, and returns what came of each, in their order. No lock is
    /// bypassed.
    async fn delete_versions(&self, versions: &[ObjectVersion]) -> Result<Vec<Removal>>;

    /// Returns whether the bucket keeps versions and can lock them. A bucket that does not exist is
    /// no error.
    async fn protection(&self) -> Result<Protection>;

    /// Returns the retention of a version, or of the current one, even if it has run out, or `None`
    /// if it has none or is absent.
    async fn lock_of(&self, key: &str, version_id: Option<&str>) -> Result<Option<ObjectLock>>;

    /// Sets the retention of a version, or of the current one. Returns `false` if that is absent. A
    /// lock that is shorter or weaker than one in force is an error.
    async fn extend_lock(
        &self,
        key: &str,
        version_id: Option<&str>,
        lock: ObjectLock,
    ) -> Result<bool>;

    /// Starts a multipart upload. The object does not exist until the upload is completed.
    async fn start_upload(&self, key: &str) -> Result<Upload>;

    /// Stores part `number`, counted from 1, replacing any earlier one. Returns `None` if the
    /// upload is gone.
    async fn upload_part(&self, upload: &Upload, number: u32, bytes: Bytes)
    -> Result<Option<ETag>>;

    /// Fills a part from a range of another object. Returns `None` if the upload or the source is
    /// gone.
    async fn copy_part(
        &self,
        upload: &Upload,
        number: u32,
        from: &str,
        range: Range<u64>,
    ) -> Result<Option<ETag>>;

    /// Makes the object from parts 1 to `parts.len()`.
    async fn complete_upload(
        &self,
        upload: &Upload,
        parts: &[ETag],
        condition: Condition,
    ) -> Result<Completion>;

    /// Discards an upload. One that is already gone is no error.
    async fn abort_upload(&self, upload: &Upload) -> Result<()>;

    /// Returns every open upload whose key starts with `prefix`.
    async fn list_uploads(&self, prefix: &str) -> Result<Vec<OpenUpload>>;

    /// Returns when the newest part of an upload was written, or `None` if it has no parts or is
    /// gone.
    async fn last_part_at(&self, upload: &Upload) -> Result<Option<Timestamp>>;
}

/// Fails with `Corrupt` for a read of more than [`MAX_READ`], before any memory is set aside for
/// it.
pub(crate) fn check_read(key: &str, length: u64) -> Result<()> {
    if length > MAX_READ {
        return Err(Error::corrupt(format!(
            "{key} is corrupt: it is larger than anything that svc reads whole."
        )));
    }
    Ok(())
}
