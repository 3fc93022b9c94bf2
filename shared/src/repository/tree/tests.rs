//! The tree against a plain model of it, with pages so small that a few hundred items make several
//! levels.

use std::sync::Arc;

use super::*;
use crate::crypto::DataKey;
use crate::format::{DriveInfo, DriveTree, Failure, Kind, Scope, Tags};
use crate::model::{NextAttempt, Owner};
use crate::repository::Bucket;
use crate::store::DirectoryStore;

type Model = BTreeMap<String, Record>;

async fn repository() -> (Repository, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let store = Arc::new(DirectoryStore::new(directory.path().to_owned()));
    let bucket = Bucket::new(store, Arc::new(DataKey::generate().unwrap()), 4).with_page_bytes(600);
    (bucket.repository(Owner::User("ada".into())), directory)
}

fn record(id: &str, parent_id: &str, kind: Kind) -> Record {
    Record {
        id: id.into(),
        parent_id: parent_id.into(),
        name: id.to_lowercase(),
        kind,
        file_system_info: Default::default(),
        last_modified_at: None,
        created_by: None,
        last_modified_by: None,
        seen: Tags::default(),
        content: None,
        failure: None,
        repaired_in: None,
        sharing: Default::default(),
        lacks_history: false,
        mail: None,
    }
}

fn puts(records: impl IntoIterator<Item = Record>) -> BTreeMap<String, Edit> {
    records.into_iter().map(|record| (record.id.clone(), Edit::Put(Box::new(record)))).collect()
}

fn drive(root_page: Option<Checksum>, lost: &[&str]) -> DriveTree {
    let drive =
        DriveInfo { id: "d".into(), name: "d".into(), url_name: "d".into(), is_primary: true };
    let lost = lost.iter().map(|id| id.to_string()).collect();
    DriveTree { root_id: "ROOT".into(), root_page, lost, ..DriveTree::empty(drive) }
}

/// Every path, with the walk taken through its stored form at each step.
async fn walk(repository: &Repository, drive: &DriveTree, scope: Option<&Scope>) -> Vec<String> {
    let mut walk = Walk::new(drive, ());
    let mut paths = Vec::new();
    while let Some((visit, ())) = walk.peek(repository, drive, scope).await.unwrap() {
        paths.push(visit.path.clone());
        if visit.file.is_some() {
            walk.pass(&visit)
        } else {
            walk.enter(visit, ())
        }
        walk = serde_json::from_str(&serde_json::to_string(&walk).unwrap()).unwrap();
    }
    paths
}

/// Folders only go under folders with a lower number, so there are no rings.
fn random_edits(random: &mut fastrand::Rng, model: &mut Model) -> BTreeMap<String, Edit> {
    let mut edits = BTreeMap::new();
    for _ in 0..random.usize(1..60) {
        let number = random.u32(..150);
        let (id, kind) =
            (format!("N{number:03}"), if number < 30 { Kind::Folder } else { Kind::File });
        if random.u8(..6) == 0 {
            model.remove(&id);
            edits.insert(id.clone(), Edit::Remove { id, is_folder: kind == Kind::Folder });
            continue;
        }
        let parents = model
            .values()
            .filter(|folder| !folder.is_file() && folder.id < id)
            .map(|folder| &*folder.id);
        let mut new =
            record(&id, random.choice(parents.chain(["ROOT"]).collect::<Vec<_>>()).unwrap(), kind);
        new.seen.size = random.u64(..3);
        new.failure = (random.u8(..8) == 0).then(|| Failure {
            reason: "refused".into(),
            attempts: 1,
            first_failed_at: Default::default(),
            last_failed_at: Default::default(),
            retry: NextAttempt::NextRun,
            versions_only: false,
            is_fallback: false,
            not_found: false,
            versions_not_found: Vec::new(),
        });
        edits.extend(puts([new.clone()]));
        model.insert(id, new);
    }
    while let Some(orphan) =
        model.values().find(|item| item.parent_id != "ROOT" && !model.contains_key(&item.parent_id))
    {
        model.remove(&orphan.id.clone());
    }
    edits
}

#[tokio::test]
async fn random_edits_match_a_model() {
    for seed in 0..4 {
        let (repository, _directory) = repository().await;
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut model, mut root) = (Model::new(), None);
        for round in 0..12 {
            let (before, base) = (model.clone(), repository.tree(root));
            root = base.apply(random_edits(&mut random, &mut model)).await.unwrap();
            while let Some(settled) = repository.tree(root).settle(7).await.unwrap() {
                root = settled;
            }
            let tree = repository.tree(root);

            let mut replayed = before.clone();
            let mut position = None;
            while let Some(last) =
                tree.differences(base, position.as_deref(), 1).await.unwrap().pop()
            {
                let id = last.new.as_ref().or(last.old.as_ref()).unwrap().id.clone();
                assert_ne!(last.old, last.new);
                assert_eq!(replayed.remove(&id), last.old, "seed {seed}, round {round}");
                replayed.extend(last.new.map(|new| (id, new)));
                position = Some(last.position);
            }
            assert_eq!(replayed, model, "seed {seed}, round {round}");

            for id in (0..150).map(|number| format!("N{number:03}")) {
                assert_eq!(tree.get(&id).await.unwrap().as_ref(), model.get(&id));
            }
            let failed: Vec<_> =
                model.values().filter(|item| item.failure.is_some()).cloned().collect();
            assert_eq!(tree.failures(None, usize::MAX).await.unwrap(), failed);
            assert_eq!(walk(&repository, &drive(root, &[]), None).await.len(), model.len());
        }
    }
}

#[tokio::test]
async fn one_change_writes_only_the_pages_above_it() {
    let (repository, _directory) = repository().await;
    let files = (0..1000).map(|number| record(&format!("F{number:03}"), "ROOT", Kind::File));
    let root = repository.tree(None).apply(puts(files)).await.unwrap();
    let pages = async || repository.store.list("drive/tree/", None, 10_000).await.unwrap().len();
    let before = pages().await;

    let renamed = Record { name: "same".into(), ..record("F250", "ROOT", Kind::File) };
    repository.tree(root).apply(puts([renamed])).await.unwrap();
    let page::TreePage::Branch(links) = &*repository.page(&root.unwrap()).await.unwrap() else {
        panic!("one leaf")
    };
    assert!(before > 100);
    assert_eq!(pages().await - before, usize::from(links[0].level) + 2, "one page on each level");
}

#[tokio::test]
async fn orphans_and_rings_are_found_under_lost_and_found() {
    let (repository, _directory) = repository().await;
    let records = [
        record("OK", "ROOT", Kind::File),
        record("ORPHAN", "MISSING", Kind::File),
        record("A", "B", Kind::Folder),
        record("B", "A", Kind::Folder),
        record("INSIDE", "B", Kind::File),
    ];
    let drive =
        drive(repository.tree(None).apply(puts(records.clone())).await.unwrap(), &["A", "MISSING"]);

    let mut paths = Paths::new(&repository, &drive);
    assert_eq!(paths.of(&records[1]).await.unwrap().path, "/lost+found/MISSING/orphan");
    assert_eq!(paths.of(&records[4]).await.unwrap().path, "/lost+found/A/b/inside");
    assert_eq!(paths.of(&records[3]).await.unwrap().lost_under.unwrap(), "A");
    let lost = ["", "/A", "/A/b", "/A/b/inside", "/MISSING", "/MISSING/orphan"]
        .map(|path| format!("/lost+found{path}"));
    assert_eq!(walk(&repository, &drive, None).await, [&["/ok".to_owned()][..], &lost].concat());
}

#[tokio::test]
async fn a_scope_matches_in_any_case_and_form_and_by_whole_names() {
    let (repository, _directory) = repository().await;
    let records = [
        record("A", "ROOT", Kind::Folder),
        record("BESIDE", "A", Kind::File),
        Record { name: "Cafe\u{301}".into(), ..record("C", "A", Kind::Folder) },
        Record { name: "Café 2".into(), ..record("D", "A", Kind::Folder) },
        record("IN", "C", Kind::File),
    ];
    let drive = drive(repository.tree(None).apply(puts(records)).await.unwrap(), &[]);
    let scope = Scope::parse("A\\CAFÉ/").unwrap();
    assert_eq!(walk(&repository, &drive, Some(&scope)).await, ["/a", "/a/Café", "/a/Café/in"]);
    assert_eq!(Scope::parse("/"), None);
}
