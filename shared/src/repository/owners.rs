//! Finding out whose data a bucket holds. The listing skips from one owner's directory to the next,
//! so its cost grows with the owners and not with their objects. It decrypts nothing.

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::Bucket;
use super::manifest::each_manifest;
use crate::error::{Error, Result};
use crate::format::layout::{
    DATA, INDEX, MANIFESTS, META, TREE, decode_segment, owner_named, parse, segment,
    workload_directory,
};
use crate::model::{Owner, Workload};
use crate::store::{ObjectVersion, Store, VersionPosition};
use crate::util::in_parallel;

/// The directories that hold backups or a lease.
pub(super) const BACKUP_PURPOSES: [&str; 5] = [META, MANIFESTS, INDEX, TREE, DATA];

/// Which owners a listing finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnersWith {
    /// A locked snapshot counts even behind a delete marker.
    Snapshots,
    /// An owner has only blobs if its snapshots are all deleted, or its first backup has not ended.
    Blobs,
    /// Any part of a backup or a lease, if only an old version, a delete marker or a foreign file.
    AnyRemains,
}

/// Which objects make a directory count.
#[derive(Clone, Copy)]
pub(super) enum Counting {
    OwnCurrentObjects,
    OwnVersions,
    AllVersions,
}

/// A directory that a listing has found.
pub(super) struct FoundDirectory {
    pub name: String,
    /// Whether the first thing in it is a current object, and no old version or delete marker.
    begins_with_current: bool,
}

impl Bucket {
    /// Returns the owners that any of the filters finds, by workload and then by id.
    pub async fn owners(&self, filters: &[OwnersWith]) -> Result<Vec<Owner>> {
        // Each step of a listing waits for the last, so it is cut into ranges that go side by side.
        let cuts = try_join_all(Workload::ALL.map(|workload| self.likely_owners(workload))).await?;
        let cuts = cuts.concat();
        let mut listings = Vec::new();
        for &filter in filters {
            for index in 0..=cuts.len() {
                listings.push(self.owners_between(filter, cuts[..index].last(), cuts.get(index)));
            }
        }
        let mut owners: Vec<Owner> =
            stream::iter(listings).buffer_unordered(self.width.max(1)).try_concat().await?;
        owners.sort_by(|a, b| (a.workload().name(), a.id()).cmp(&(b.workload().name(), b.id())));
        owners.dedup();
        Ok(owners)
    }

    /// Returns the owners that have a cursor or the like, in the order of the keys. Each has only a
    /// few of those objects, so one request finds hundreds.
    async fn likely_owners(&self, workload: Workload) -> Result<Vec<Owner>> {
        let mut owners = Vec::new();
        let directory = workload_directory(workload, META);
        self.store.each_entry(&directory, |entry| owners.extend(parse(&entry.key).owner)).await?;
        owners.dedup();
        Ok(owners)
    }

    /// Returns the owners after `after`, up to the first that is `last` or comes after it.
    async fn owners_between(
        &self,
        filter: OwnersWith,
        after: Option<&Owner>,
        last: Option<&Owner>,
    ) -> Result<Vec<Owner>> {
        let mut owners = Vec::new();
        while let Some(owner) = self.next_owner(filter, owners.last().or(after)).await? {
            let is_last = last.is_some_and(|last| key_order(&owner) >= key_order(last));
            owners.push(owner);
            if is_last {
                break;
            }
        }
        Ok(owners)
    }

    /// Returns the first owner after `after`, by workload and then in the order of the keys.
    pub async fn next_owner(
        &self,
        filter: OwnersWith,
        after: Option<&Owner>,
    ) -> Result<Option<Owner>> {
        let (purposes, counting): (&[&str], _) = match filter {
            OwnersWith::Snapshots => (&[MANIFESTS], Counting::OwnVersions),
            OwnersWith::Blobs => (&[DATA], Counting::OwnCurrentObjects),
            OwnersWith::AnyRemains => (&BACKUP_PURPOSES, Counting::AllVersions),
        };
        let is_passed = |workload: &Workload| after.is_some_and(|it| it.workload() != *workload);
        for workload in Workload::ALL.into_iter().skip_while(is_passed) {
            let after = after.filter(|after| after.workload() == workload);
            let searches = purposes.iter().map(|purpose| async move {
                let directory = workload_directory(workload, purpose);
                let mut after = after.map(|owner| segment(owner.id()));
                while let Some(found) =
                    next_directory(&*self.store, &directory, after.as_deref(), counting).await?
                {
                    if let Some(owner) = owner_named(workload, &found.name)
                        && (filter != OwnersWith::Snapshots
                            || has_snapshots(&*self.store, &directory, &found).await?)
                    {
                        return Ok(Some(owner));
                    }
                    after = Some(found.name);
                }
                Ok::<_, Error>(None)
            });
            let found = in_parallel(self.width, searches).await?.into_iter().flatten();
            if let Some(first) = found.min_by_key(key_order) {
                return Ok(Some(first));
            }
        }
        Ok(None)
    }
}

/// Returns the key by which listings order owners.
fn key_order(owner: &Owner) -> (Option<usize>, String) {
    let workload = Workload::ALL.iter().position(|workload| *workload == owner.workload());
    (workload, segment(owner.id()) + "/")
}

async fn has_snapshots(store: &dyn Store, parent: &str, found: &FoundDirectory) -> Result<bool> {
    let mut has_snapshots = found.begins_with_current;
    if !has_snapshots {
        each_manifest(store, &format!("{parent}{}/", found.name), |_| has_snapshots = true).await?;
    }
    Ok(has_snapshots)
}

/// Returns the ids that the directories in `parent` are named after.
pub(super) async fn directory_names(store: &dyn Store, parent: &str) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    while let Some(found) =
        next_directory(store, parent, names.last().map(|it| &**it), Counting::OwnCurrentObjects)
            .await?
    {
        names.push(found.name);
    }
    Ok(names.iter().map(|name| decode_segment(name)).collect())
}

/// Returns the first directory in `parent` whose keys sort after those of the directory `after`.
pub(super) async fn next_directory(
    store: &dyn Store,
    parent: &str,
    after: Option<&str>,
    counting: Counting,
) -> Result<Option<FoundDirectory>> {
    let key_and_is_current = |it: ObjectVersion| (it.key, it.is_latest && !it.is_delete_marker);
    // `0` is the character after `/`.
    let mut after = after.map(|name| format!("{parent}{name}0"));
    loop {
        let first = match counting {
            Counting::OwnCurrentObjects => {
                store.list_own(parent, after.as_deref(), 1).await?.pop().map(|it| (it.key, true))
            }
            Counting::OwnVersions => {
                store.first_own_version(parent, after).await?.map(key_and_is_current)
            }
            Counting::AllVersions => {
                let after = after.map(|key| VersionPosition { key, version_id: None });
                store.list_versions(parent, after.as_ref(), 1).await?.pop().map(key_and_is_current)
            }
        };
        let Some((key, begins_with_current)) = first else { return Ok(None) };
        if let Some((name, _)) = key.strip_prefix(parent).and_then(|rest| rest.split_once('/')) {
            return Ok(Some(FoundDirectory { name: name.to_owned(), begins_with_current }));
        }
        after = Some(key);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::crypto::DataKey;
    use crate::store::{Condition, DirectoryStore};

    #[tokio::test]
    async fn owners_whose_ids_begin_alike_are_all_found_once() {
        let directory = tempfile::tempdir().unwrap();
        let store = DirectoryStore::new(directory.path().to_owned());
        let blobs = ["ab/1", "ab/2", "ab-c/1", "ab0/1", "a%40b/1", "stray", "AB/1"]
            .map(|key| format!("drive/data/{key}{:063}", 0));
        let manifests = ["drive/manifests/ab/drv", "site/manifests/h,1,2/site"]
            .map(|key| format!("{key}-snap-1-abcdef.json"));
        for key in blobs.iter().chain(&manifests) {
            let _ = store.put(key, "x".into(), Condition::Always).await.unwrap();
        }
        let bucket = Bucket::new(Arc::new(store), Arc::new(DataKey::generate().unwrap()), 4);
        let all = ["owner a@b", "owner ab", "owner ab-c", "owner ab0", "site h,1,2"];
        for (filters, expected) in [
            (&[OwnersWith::Snapshots, OwnersWith::Blobs][..], &all[..]),
            (&[OwnersWith::AnyRemains], &all),
            (&[OwnersWith::Snapshots], &["owner ab", "site h,1,2"]),
        ] {
            let owners = bucket.owners(filters).await.unwrap();
            assert_eq!(owners.iter().map(Owner::to_string).collect::<Vec<_>>(), expected);
        }
    }
}
