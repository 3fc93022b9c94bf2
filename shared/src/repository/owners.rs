//! Finding out whose data a bucket holds.

use percent_encoding::percent_decode_str;

use crate::error::Result;
use crate::model::{Owner, Workload};
use crate::store::{Entry, Store};
use crate::util::in_parallel;

/// An owner whose snapshots have all been deleted, or whose first backup has not ended, has only blobs.
const PURPOSES: [&str; 2] = ["manifests", "data"];

/// The owners and then the sites that have snapshots or blobs, by id. It takes two requests for each, and no key.
pub async fn stored_owners(store: &dyn Store) -> Result<Vec<Owner>> {
    let places = [Workload::Drive, Workload::Site].into_iter().flat_map(|workload| PURPOSES.map(|it| (workload, it)));
    let mut owners =
        in_parallel(4, places.map(|(workload, purpose)| owners_in(store, workload, purpose))).await?.concat();
    owners.sort_by(|a, b| (a.workload().name(), a.id()).cmp(&(b.workload().name(), b.id())));
    owners.dedup();
    Ok(owners)
}

async fn owners_in(store: &dyn Store, workload: Workload, purpose: &str) -> Result<Vec<Owner>> {
    let ids = names_in(store, &format!("{workload}/{purpose}/")).await?;
    Ok(ids.iter().map(|id| Owner::new(workload, id)).collect())
}

/// The ids that the directories in a directory are named after. It skips from one to the next.
pub(super) async fn names_in(store: &dyn Store, directory: &str) -> Result<Vec<String>> {
    let (mut names, mut after) = (Vec::new(), None);
    while let Some((name, position)) = next_name_in(store, directory, after.as_deref()).await? {
        names.push(name);
        after = Some(position);
    }
    Ok(names)
}

/// The first owner or site that has snapshots after a position, and the position after it.
pub async fn next_owner_with_snapshots(store: &dyn Store, after: Option<&str>) -> Result<Option<(Owner, String)>> {
    for workload in [Workload::Drive, Workload::Site] {
        if let Some((id, position)) = next_name_in(store, &format!("{workload}/manifests/"), after).await? {
            return Ok(Some((Owner::new(workload, &id), position)));
        }
    }
    Ok(None)
}

/// The id that the next directory in a directory is named after, and the position past all of its keys.
async fn next_name_in(store: &dyn Store, directory: &str, after: Option<&str>) -> Result<Option<(String, String)>> {
    if after.is_some_and(|after| after > directory && !after.starts_with(directory)) {
        return Ok(None);
    }
    let mut after = after.filter(|after| after.starts_with(directory)).map(str::to_owned);
    while let Some(Entry { key, .. }) = store.list(directory, after.as_deref(), 1).await?.pop() {
        if let Some((segment, _)) = key.strip_prefix(directory).and_then(|rest| rest.split_once('/')) {
            let name = percent_decode_str(segment).decode_utf8_lossy().into_owned();
            // `0` is the character after `/`.
            return Ok(Some((name, format!("{directory}{segment}0"))));
        }
        after = Some(key);
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Condition, DirectoryStore};

    #[tokio::test]
    async fn owners_whose_ids_begin_alike_are_all_found_once() {
        let directory = tempfile::tempdir().unwrap();
        let store = DirectoryStore::new(directory.path().to_owned());
        let keys = ["ab/1", "ab/2", "ab-c/1", "ab0/1", "a%40b/1", "stray"].map(|key| format!("drive/data/{key}"));
        for key in keys.iter().map(String::as_str).chain(["drive/manifests/ab/1.json", "site/manifests/h,1,2/1.json"]) {
            let _ = store.put(key, "x".into(), Condition::Always).await.unwrap();
        }
        let owners: Vec<_> = stored_owners(&store).await.unwrap().iter().map(Owner::to_string).collect();
        assert_eq!(owners, ["owner a@b", "owner ab", "owner ab-c", "owner ab0", "site h,1,2"]);
    }
}
