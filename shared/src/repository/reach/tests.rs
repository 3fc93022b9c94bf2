//! The walk against the store's own listing, with pages so small that a few hundred files make
//! several levels.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::*;
use crate::crypto::DataKey;
use crate::format::{
    Change, ChangeLog, Content, DriveInfo, Failure, Kind, StoredVersion, Tags, VersionMark,
};
use crate::model::{ChangeType, NextAttempt, Owner};
use crate::repository::{Bucket, Edit};
use crate::store::{Condition, DirectoryStore};

fn repository() -> (Repository, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let store = Arc::new(DirectoryStore::new(directory.path().to_owned()));
    let bucket = Bucket::new(store, Arc::new(DataKey::generate().unwrap()), 4).with_page_bytes(600);
    (bucket.repository(Owner::User("ada".into())), directory)
}

fn file(number: u32, text: &str) -> Record {
    let content = Content {
        mail: None,
        form: None,
        patch: None,
        checksum: Checksum::of(text.as_bytes()),
        size: text.len() as u64,
        quick_xor_hash: String::new(),
        tags: Tags::default(),
        version: None,
        snapshot_id: "first".into(),
    };
    Record {
        id: format!("F{number:03}"),
        parent_id: "ROOT".into(),
        name: number.to_string(),
        kind: Kind::File,
        file_system_info: Default::default(),
        last_modified_at: None,
        created_by: None,
        last_modified_by: None,
        seen: Tags::default(),
        content: Some(content),
        failure: None,
        repaired_in: None,
        sharing: Default::default(),
        lacks_history: false,
        mail: None,
    }
}

async fn tree(
    repository: &Repository,
    from: Option<&DriveTree>,
    files: impl Iterator<Item = Record>,
) -> DriveTree {
    let edits = files.map(|file| (file.id.clone(), Edit::Put(Box::new(file)))).collect();
    let root_page =
        repository.tree(from.and_then(|from| from.root_page)).apply(edits).await.unwrap();
    let drive =
        DriveInfo { id: "d".into(), name: "d".into(), url_name: "d".into(), is_primary: true };
    DriveTree { root_page, ..DriveTree::empty(drive) }
}

async fn add_version(repository: &Repository, file_id: &str, text: &str) {
    let version = StoredVersion {
        patch: None,
        replaces: Vec::new(),
        pruned: false,
        drive_id: "d".into(),
        version: VersionMark { version_id: text.into(), listed_size: None, last_modified_at: None },
        last_modified_by: None,
        quick_xor_hash: None,
        checksum: Some(Checksum::of(text.as_bytes())),
        size: Some(text.len() as u64),
    };
    let more = FileIndex { rows: Vec::new(), versions: vec![version] };
    repository
        .update_index(file_id, crate::repository::Expected::Unknown, |index| index.merge(&more))
        .await
        .unwrap();
}

/// Every key in order, with the walk taken through its stored form at each round.
async fn walk(repository: &Repository, mut reach: ReachableWalk, limit: usize) -> Vec<String> {
    let mut keys = Vec::new();
    while let Some(reached) = reach.next(repository, limit).await.unwrap() {
        assert!(reached.indexes.len() <= limit);
        // Most of these files are made without an index.
        assert!(
            reached
                .damaged_indexes
                .iter()
                .all(|(_, damage)| damage.to_string().ends_with("is missing."))
        );
        keys.extend(reached.keys().map(str::to_owned));
        reach = serde_json::from_str(&serde_json::to_string(&reach).unwrap()).unwrap();
    }
    keys
}

fn blob(repository: &Repository, text: &str) -> String {
    repository.layout.blob(&Checksum::of(text.as_bytes()))
}

#[tokio::test]
async fn a_snapshot_reaches_all_that_was_stored_for_it_and_its_manifest_last() {
    let (repository, _directory) = repository();
    let drive =
        tree(&repository, None, (0..60).map(|number| file(number, &number.to_string()))).await;
    add_version(&repository, "F007", "older").await;
    let mut changes = ChangeLog::default();
    for number in 0..600 {
        let (drive_id, path, record) = ("d".into(), String::new(), file(number, ""));
        let change = Change {
            change_type: ChangeType::Deleted,
            drive_id,
            path,
            previous_path: None,
            record,
        };
        changes.push(&repository, change).await.unwrap();
    }
    let manifest = Manifest {
        owner: repository.owner().clone(),
        snapshot_id: "first".into(),
        created_at: Default::default(),
        notes: Default::default(),
        healthy: true,
        scope: None,
        drives: vec![drive],
        changes,
    };
    repository.publish(&manifest).await.unwrap();

    let stored = repository.store.list("", None, 10_000).await.unwrap();
    let mut expected: Vec<_> = stored.into_iter().map(|entry| entry.key).collect();
    expected.extend(
        (0..60)
            .map(|number| blob(&repository, &number.to_string()))
            .chain([blob(&repository, "older")]),
    );
    expected.sort();
    for limit in [1, 7, 1000] {
        let mut keys = walk(&repository, ReachableWalk::of_snapshot(&manifest), limit).await;
        assert_eq!(keys.last().unwrap(), "drive/manifests/ada/first.json");
        keys.sort();
        assert_eq!(keys, expected, "in rounds of {limit}");
    }
}

#[tokio::test]
async fn a_base_hides_nothing_that_it_lacks_and_saves_the_rest() {
    let (repository, _directory) = repository();
    let mut random = fastrand::Rng::with_seed(1);
    let mut base =
        tree(&repository, None, (0..100).map(|number| file(2 * number, &number.to_string()))).await;
    let keys = async |reach| walk(&repository, reach, 5).await.into_iter().collect::<BTreeSet<_>>();
    for round in 0..6 {
        let edits: Vec<_> =
            (0..3).map(|edit| file(random.u32(..200), &format!("{round}.{edit}"))).collect();
        let next = tree(&repository, Some(&base), edits.into_iter()).await;
        for (tree, base) in [(&next, &base), (&base, &next)] {
            let lacking = &keys(ReachableWalk::of_trees([tree])).await
                - &keys(ReachableWalk::of_trees([base])).await;
            assert_eq!(
                keys(ReachableWalk::of_trees([tree]).beyond([base])).await,
                lacking,
                "round {round}"
            );
        }
        base = next;
    }
}

#[tokio::test]
async fn versions_that_a_failed_file_has_caught_up_on_are_found_despite_the_base() {
    let (repository, _directory) = repository();
    let failure = Failure {
        reason: "refused".into(),
        attempts: 1,
        first_failed_at: Default::default(),
        last_failed_at: Default::default(),
        retry: NextAttempt::NextRun,
        versions_only: true,
        is_fallback: false,
        not_found: false,
        versions_not_found: Vec::new(),
    };
    let files = [file(1, "whole"), Record { failure: Some(failure), ..file(2, "lacking") }];
    let drive = tree(&repository, None, files.into_iter()).await;
    add_version(&repository, "F002", "late").await;

    let keys = walk(&repository, ReachableWalk::of_trees([&drive]).beyond([&drive]), 1).await;
    let expected =
        [blob(&repository, "lacking"), blob(&repository, "late"), repository.layout.index("F002")];
    assert_eq!(BTreeSet::from_iter(keys), expected.into());
}

#[tokio::test]
async fn a_damaged_index_is_named_and_its_file_is_still_reached() {
    let (repository, _directory) = repository();
    let drive = tree(&repository, None, [file(1, "text")].into_iter()).await;
    let _ = repository
        .store
        .put(&repository.layout.index("F001"), vec![7; 64].into(), Condition::Always)
        .await
        .unwrap();

    let reached = ReachableWalk::of_trees([&drive]).next(&repository, 100).await.unwrap().unwrap();
    assert!(reached.damaged_indexes[0].1.to_string().contains("drive/index/ada/files/F001.json"));
    assert!(reached.blobs[0].is_content);
}
