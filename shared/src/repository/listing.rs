//! Listing only what svc has written. macOS, Windows, a NAS or a sync tool may add files to any
//! directory of a store.
//!
//! An erasure lists the store directly, since such a file can be a copy of the owner's data.

use crate::error::Result;
use crate::format::layout::is_own;
use crate::store::{ListedObject, ObjectVersion, Store, VersionPosition};

/// The least to ask for once a foreign name has come up, since there may be many.
const PAGE_PAST_FOREIGN: usize = 100;

impl dyn Store + '_ {
    /// As [`Store::list`], without foreign objects. Fewer than `limit` still means that there are
    /// no more.
    pub(crate) async fn list_own(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ListedObject>> {
        let (mut own, mut after, mut page_size) = (Vec::new(), after.map(str::to_owned), limit);
        loop {
            let page = self.list(prefix, after.as_deref(), page_size).await?;
            let is_last = page.len() < page_size;
            after = page.last().map(|entry| entry.key.clone());
            own.extend(page.into_iter().filter(|entry| is_own(&entry.key)));
            if is_last || own.len() >= limit {
                own.truncate(limit);
                return Ok(own);
            }
            page_size = limit.max(PAGE_PAST_FOREIGN);
        }
    }

    /// As [`Self::each_entry`], without foreign objects.
    pub(super) async fn each_own(
        &self,
        prefix: &str,
        mut visit: impl FnMut(&ListedObject),
    ) -> Result<()> {
        self.each_entry(prefix, |entry| {
            if is_own(&entry.key) {
                visit(entry);
            }
        })
        .await
    }

    /// Returns the first version or delete marker after the key `after` that is not foreign.
    pub(super) async fn first_own_version(
        &self,
        prefix: &str,
        mut after: Option<String>,
    ) -> Result<Option<ObjectVersion>> {
        let mut page_size = 1;
        loop {
            let position = after.map(|key| VersionPosition { key, version_id: None });
            let mut page = self.list_versions(prefix, position.as_ref(), page_size).await?;
            let own = page.iter().find(|version| is_own(&version.key));
            if own.is_some() || page.len() < page_size {
                return Ok(own.cloned());
            }
            after = page.pop().map(|version| version.key);
            page_size = PAGE_PAST_FOREIGN;
        }
    }
}
