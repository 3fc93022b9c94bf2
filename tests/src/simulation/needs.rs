//! What the snapshots and the cursor of a bucket need, worked out without the walk that prune and replicate use.

use std::collections::BTreeSet;

use svc_shared::internals::repository::{DriveTree, Repository};

use super::snapshot::Stored;
use crate::conformance::store::keys_under;

/// The key of every manifest, and of every page, index and blob that a manifest or the cursor needs.
async fn needs(repository: &Repository) -> BTreeSet<String> {
    // A new value has no pages in its cache.
    let repository = &repository.repository(repository.owner().clone());
    let key = |purpose: &str, name: String| format!("drive/{purpose}/{}/{name}", repository.owner().id());
    let cursor = repository.cursor().await.unwrap().map(|(cursor, _)| cursor.drives).unwrap_or_default();
    let (mut needs, mut trees) = (BTreeSet::new(), Vec::<DriveTree>::from_iter(cursor.into_iter().map(|it| it.tree)));
    for id in repository.snapshot_ids().await.unwrap() {
        trees.extend(repository.manifest(&id).await.unwrap().drives);
        needs.insert(key("manifests", format!("{id}.json")));
    }
    let mut files = BTreeSet::new();
    for tree in &trees {
        // A simulated drive fits in one page.
        needs.extend(tree.root_page.map(|page| key("tree", page.to_string())));
        for (id, file) in Stored::read(repository, tree, None).await.files {
            needs.extend(file.content.map(|content| key("data", content.checksum.to_string())));
            files.insert(id);
        }
    }
    for id in files {
        let index = repository.index(&id).await.unwrap();
        needs.extend((index != Default::default()).then(|| key("index", format!("files/{id}.json"))));
        let history = index.rows.iter().map(|row| row.checksum).chain(index.versions.iter().map(|it| it.checksum));
        needs.extend(history.flatten().map(|checksum| key("data", checksum.to_string())));
    }
    needs
}

async fn stored(repository: &Repository) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for purpose in ["manifests", "tree", "index", "data"] {
        keys.extend(keys_under(repository.store(), &format!("drive/{purpose}/{}/", repository.owner().id())).await);
    }
    keys
}

/// Every snapshot, and the cursor, has all that it needs. Answers what that is.
pub async fn check_nothing_is_missing(repository: &Repository) -> BTreeSet<String> {
    let (needs, stored) = (needs(repository).await, stored(repository).await);
    assert_eq!(needs.difference(&stored).next(), None, "something is needed and not there");
    needs
}

pub async fn check_nothing_is_spare(repository: &Repository) {
    let (needs, stored) = (needs(repository).await, stored(repository).await);
    assert_eq!(stored.difference(&needs).next(), None, "something is there that nothing needs");
}
