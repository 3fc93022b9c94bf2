//! Going through a bucket's owners a group at a time. A page of the listing finds many small
//! owners, and a large one costs one page. It decrypts nothing.

use super::Bucket;
use super::owners::BACKUP_PURPOSES;
use crate::error::Result;
use crate::format::layout::{MANIFESTS, owner_named, segment, workload_directory};
use crate::model::{Owner, Workload};
use crate::store::VersionPosition;
use crate::util::in_parallel;

/// The most that S3 lists in one request.
const PAGE: usize = 1000;

impl Bucket {
    /// Returns up to `limit` owners after `after` that may have snapshots, by workload and then in
    /// the order of the keys. Only an empty list means that there are no more.
    pub async fn next_owners_with_manifests(
        &self,
        after: Option<&Owner>,
        limit: usize,
    ) -> Result<Vec<Owner>> {
        self.next_owners_in(&[MANIFESTS], after, limit).await
    }

    /// As [`Self::next_owners_with_manifests`], for the owners of whom any part of a backup or a
    /// lease is left, if only an old version, a delete marker or a foreign file.
    pub async fn next_owners_with_remains(
        &self,
        after: Option<&Owner>,
        limit: usize,
    ) -> Result<Vec<Owner>> {
        self.next_owners_in(&BACKUP_PURPOSES, after, limit).await
    }

    async fn next_owners_in(
        &self,
        purposes: &[&str],
        after: Option<&Owner>,
        limit: usize,
    ) -> Result<Vec<Owner>> {
        let is_passed = |workload: &Workload| after.is_some_and(|it| it.workload() != *workload);
        for workload in Workload::ALL.into_iter().skip_while(is_passed) {
            let after = after.filter(|after| after.workload() == workload);
            let listings =
                purposes.iter().map(|purpose| self.list_owners(workload, purpose, after, limit));
            let mut owners = in_parallel(self.width, listings).await?.concat();
            owners.sort_by_cached_key(|owner| segment(owner.id()) + "/");
            owners.dedup();
            owners.truncate(limit);
            if !owners.is_empty() {
                return Ok(owners);
            }
        }
        Ok(Vec::new())
    }

    /// Returns the next owners that have a directory for one purpose: all, or at least `enough`.
    pub async fn list_owners(
        &self,
        workload: Workload,
        purpose: &str,
        after: Option<&Owner>,
        enough: usize,
    ) -> Result<Vec<Owner>> {
        let parent = workload_directory(workload, purpose);
        // `0` is the character after `/`.
        let beyond = |name: &str| format!("{parent}{name}0");
        let directory_of =
            |key: &str| Some(key.strip_prefix(&parent)?.split_once('/')?.0.to_owned());
        let mut after = after.map(|owner| beyond(&segment(owner.id())));
        let mut owners = Vec::new();
        while owners.len() < enough {
            let position = after.take().map(|key| VersionPosition { key, version_id: None });
            let page = self.store.list_versions(&parent, position.as_ref(), PAGE).await?;
            let mut names = Vec::from_iter(page.iter().filter_map(|it| directory_of(&it.key)));
            names.dedup();
            owners.extend(names.iter().filter_map(|name| owner_named(workload, name)));
            let Some(last) = page.get(PAGE - 1) else { break };
            after =
                Some(directory_of(&last.key).map_or_else(|| last.key.clone(), |it| beyond(&it)));
        }
        Ok(owners)
    }
}
