//! Versions of objects, and the locks that keep them.

use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ListedObject, Object, Store};
use crate::error::{Error, Result};
use crate::model::{LockMode, Retention};

const VERSIONS_PER_LOOK: usize = 100;

/// One version of an object, or a delete marker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectVersion {
    pub key: String,
    /// `None` in a store that keeps no versions.
    pub version_id: Option<String>,
    pub is_delete_marker: bool,
    /// Whether it is the newest of its key, markers included.
    pub is_latest: bool,
    pub size: u64,
    pub modified_at: Timestamp,
}

impl ObjectVersion {
    /// Returns where a listing goes on after this version.
    pub fn position(&self) -> VersionPosition {
        VersionPosition { key: self.key.clone(), version_id: self.version_id.clone() }
    }
}

/// A place in a listing of versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionPosition {
    pub key: String,
    /// `None` is the place after every version of the key.
    pub version_id: Option<String>,
}

/// What came of deleting one version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Removal {
    /// It is gone, or was already.
    Deleted,
    /// The server named Object Lock as its reason, or shows a lock in force. Any other denial could
    /// be a missing grant, and is a failure.
    #[cfg_attr(not(feature = "aws"), allow(dead_code, reason = "only S3 has locks"))]
    Retained,
    Failed(Error),
}

/// The retention of one version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectLock {
    pub mode: LockMode,
    /// In whole seconds, which is all that some servers keep.
    pub until: Timestamp,
}

impl ObjectLock {
    /// Returns whether it is at least as long and as firm as `other`.
    pub fn covers(self, other: Self) -> bool {
        self.until >= other.until && self.mode >= other.mode
    }
}

/// What a bucket does to keep its objects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Protection {
    /// If not, the other fields say what provisioning would create.
    pub exists: bool,
    pub versioning: bool,
    pub object_lock: bool,
    /// The lock that the bucket puts on every new version by itself.
    pub default_retention: Option<Retention>,
}

impl dyn Store + '_ {
    /// Visits every current object under a prefix, in order.
    pub async fn each_entry(
        &self,
        prefix: &str,
        mut visit: impl FnMut(&ListedObject),
    ) -> Result<()> {
        let (mut after, page_size) = (None, self.listing_page_size());
        loop {
            let page = self.list(prefix, after.as_deref(), page_size).await?;
            page.iter().for_each(&mut visit);
            match page.into_iter().nth(page_size - 1) {
                Some(last) => after = Some(last.key),
                None => return Ok(()),
            }
        }
    }

    /// Returns about `limit` versions after the key `after`, with every version of each key among
    /// them, and the key to go on after if there may be more. Unlike a [`VersionPosition`], that
    /// stays good when the versions are deleted.
    pub async fn list_whole_keys(
        &self,
        prefix: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<(Vec<ObjectVersion>, Option<String>)> {
        let mut position = after.map(|key| VersionPosition { key, version_id: None });
        let mut versions: Vec<ObjectVersion> = Vec::new();
        loop {
            let page = self.list_versions(prefix, position.as_ref(), limit).await?;
            let Some(last) = page.get(limit.saturating_sub(1)).map(ObjectVersion::position) else {
                versions.extend(page);
                return Ok((versions, None));
            };
            versions.extend(page);
            if let Some(end) = versions.iter().rposition(|version| version.key != last.key) {
                versions.truncate(end + 1);
                let next = versions[end].key.clone();
                return Ok((versions, Some(next)));
            }
            position = Some(last);
        }
    }

    /// Returns the versions and delete markers of one key, newest first.
    pub async fn versions_of(&self, key: &str) -> Result<Vec<ObjectVersion>> {
        let (mut versions, _) = self.list_whole_keys(key, None, VERSIONS_PER_LOOK).await?;
        versions.retain(|version| version.key == key);
        Ok(versions)
    }

    /// Returns the newest version of a key that has a lock, in force or run out.
    pub async fn locked_version(&self, key: &str) -> Result<Option<(ObjectVersion, ObjectLock)>> {
        for version in
            self.versions_of(key).await?.into_iter().filter(|version| !version.is_delete_marker)
        {
            if let Some(lock) = self.lock_of(key, version.version_id.as_deref()).await? {
                return Ok(Some((version, lock)));
            }
        }
        Ok(None)
    }

    /// Like [`Store::get`], but a delete marker does not hide a version that has been locked.
    pub async fn get_unhidden(&self, key: &str) -> Result<Option<Bytes>> {
        let object = match self.get(key).await? {
            None => self.get_hidden(key, None).await?,
            current => current,
        };
        Ok(object.map(|object| object.bytes))
    }

    /// As [`Self::get_unhidden`], for part of an object.
    pub async fn get_range_unhidden(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        match self.get_range(key, range.clone()).await? {
            None => self.get_hidden(key, Some(range)).await,
            current => Ok(current),
        }
    }

    async fn get_hidden(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<Object>> {
        let Some((version, _)) = self.locked_version(key).await? else { return Ok(None) };
        self.get_version(&version, range.unwrap_or(0..version.size.max(1))).await
    }

    /// Deletes versions that are of no more use, and returns how many are locked. Those have to be
    /// left for the lifecycle rules: a bucket's default retention locks even scratch objects.
    pub async fn discard(&self, versions: &[ObjectVersion]) -> Result<usize> {
        if versions.is_empty() {
            return Ok(0);
        }
        self.delete_versions(versions).await?.into_iter().try_fold(0, |locked, removal| {
            match removal {
                Removal::Deleted => Ok(locked),
                Removal::Retained => Ok(locked + 1),
                Removal::Failed(error) => Err(error),
            }
        })
    }
}
