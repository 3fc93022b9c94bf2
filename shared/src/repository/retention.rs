//! Object Lock on what a snapshot needs.
//!
//! A snapshot is locked from the leaves up and its manifest last, always until a midnight in UTC.

use jiff::Timestamp;

use super::{Manifest, Repository};
use crate::error::{ErrorKind, Result};
use crate::store::{ObjectLock, Version};

const DAY: i64 = 24 * 3600;

fn is_midnight(at: Timestamp) -> bool {
    at.subsec_nanosecond() == 0 && at.as_second() % DAY == 0
}

impl Repository {
    /// Whether `lock`, which is on a manifest, is one of svc's, so that all that the snapshot needs is locked too. A
    /// legal hold, a lock set by hand and a bucket's default retention each say nothing of older blobs.
    pub async fn is_locked_whole(&self, manifest: &Version, lock: ObjectLock) -> Result<bool> {
        if !is_midnight(lock.until) {
            return Ok(false);
        }
        let Some(object) = self.store.get_version(manifest, 0..manifest.size.max(1)).await? else { return Ok(false) };
        let manifest: Manifest = match self.decode(&manifest.key, object.bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::UnsupportedVersion) => {
                return Ok(false);
            }
            manifest => manifest?,
        };
        for root in manifest.drives.iter().filter_map(|drive| drive.root_page) {
            let locked = self.store.locked_version(&format!("{}{root}", self.layout.pages())).await?;
            if locked.is_none_or(|(_, its)| its.until < lock.until) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
