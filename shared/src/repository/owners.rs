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
    while let Some(Entry { key, .. }) = store.list(directory, after.as_deref(), 1).await?.pop() {
        after = Some(match key.strip_prefix(directory).and_then(|rest| rest.split_once('/')) {
            Some((segment, _)) => {
                names.push(percent_decode_str(segment).decode_utf8_lossy().into_owned());
                // `0` is the character after `/`, so this is past all of its keys, and before the next one's.
                format!("{directory}{segment}0")
            }
            None => key,
        });
    }
    Ok(names)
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
