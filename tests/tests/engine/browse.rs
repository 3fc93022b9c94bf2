//! Listing, searching and comparing snapshots.

mod tenant;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use svc_graph_sim::{Fault, When};
use svc_shared::{
    BackupOptions, DiffOptions, DiffResult, ErrorKind, Files, Freshness, ItemFate, ItemKind,
    ListOptions,
};
use svc_tests::counting_store::CountingStore;
use svc_tests::world::{ADA, World, fill, snapshot_id};

async fn snapshot(world: &World) -> String {
    world.skip_days(1);
    snapshot_id(&world.backup().await)
}

async fn listed(files: Files<'_>, owner: &str, snapshot: &str, path: &str) -> Vec<String> {
    files
        .ls(owner, ListOptions::new(snapshot, path))
        .await
        .unwrap()
        .items
        .into_iter()
        .map(|item| item.path)
        .collect()
}

fn below(path: &str, from: &str, to: &str) -> DiffOptions {
    let mut options = DiffOptions::new(from, to);
    options.path = Some(path.to_owned());
    options
}

/// Each match as its path, its fate and the number of the last snapshot that had it.
async fn found(world: &World, snapshots: &[String], pattern: &str) -> Vec<String> {
    let matches = world.svc.drive().find(ADA, pattern).await.unwrap().matches.into_iter();
    let describe = |found: svc_shared::Sighting| {
        let number = snapshots.iter().position(|id| *id == found.last_snapshot_id).unwrap();
        let fate =
            found.current_path.map_or(format!("{:?}", found.fate), |now| format!("now {now}"));
        format!("{} {fate} {number}", found.item.path)
    };
    matches.map(describe).collect()
}

fn changes(result: &DiffResult) -> Vec<String> {
    assert_eq!(result.total_changes(), result.changes.len() as u64);
    let describe = |change: &svc_shared::ItemChange| {
        let from =
            change.previous_path.as_ref().map(|path| format!("{path} > ")).unwrap_or_default();
        format!("{:?} {from}{}", change.change_type, change.item.path)
    };
    result.changes.iter().map(describe).collect()
}

#[tokio::test]
async fn ls_shows_one_folder_of_one_snapshot() {
    let world = World::new().await;
    let drive = *world.svc.drive();
    fill(&world.drive, &["/Work/b.txt", "/Work/A.txt", "/Work/zoo/deep", "/top"]);
    world.drive.mkdir("/Empty").unwrap();
    let first = snapshot(&world).await;
    world.drive.delete("/Work/b.txt").unwrap();
    snapshot(&world).await;

    assert_eq!(listed(drive, ADA, "latest", "/").await, ["/Empty", "/Work", "/top"]);
    assert_eq!(
        listed(drive, ADA, &first, "work\\").await,
        ["/Work/zoo", "/Work/A.txt", "/Work/b.txt"]
    );
    assert_eq!(
        listed(drive, ADA, "latest", &world.drive.entry("/Work/zoo").unwrap().id).await,
        ["/Work/zoo/deep"]
    );
    assert_eq!(listed(drive, ADA, "latest", "/Empty").await, [""; 0]);
    assert_eq!(
        drive.ls(ADA, ListOptions::new("latest", "/Work/b.txt")).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );

    let (items, live) = (
        drive.ls(ADA, ListOptions::new("latest", "/work/a.TXT")).await.unwrap().items,
        world.drive.entry("/Work/A.txt").unwrap(),
    );
    let [file] = &items[..] else { panic!("{items:#?}") };
    assert_eq!(
        (file.kind, file.size, file.freshness),
        (ItemKind::File, Some(11), Some(Freshness::Current))
    );
    assert_eq!(
        (&file.file_id, file.modified_at.map(|time| time.as_second())),
        (&live.id, Some(live.modified.as_second()))
    );
    assert_eq!(file.checksum, Some(crate::moving::sha256(&live.content.unwrap())));

    world.graph.reset_traffic();
    assert_eq!(listed(drive, &world.ada.id(), "latest", "/top").await, ["/top"]);
    assert_eq!(world.graph.counters().total.requests, 0);
}

#[tokio::test]
async fn a_sites_paths_begin_with_the_library() {
    let world = World::new().await;
    let (site, files) = (world.tenant.add_site("works"), world.svc.site());
    let (url, old, renamed) = (site.url(), site.add_library("Old"), site.add_library("Drafts"));
    [&site.drive(), &old, &renamed].into_iter().for_each(|library| fill(library, &["/sub/plan"]));
    let first = snapshot_id(&files.backup(&url, BackupOptions::default()).await.unwrap()[0]);
    assert_eq!(listed(*files, &url, "latest", "").await, ["/Documents", "/Drafts", "/Old"]);
    assert_eq!(listed(*files, &url, "latest", "old").await, ["/Old/sub"]);
    assert_eq!(listed(*files, &url, "latest", "/Old/sub").await, ["/Old/sub/plan"]);

    old.set_removed(true);
    renamed.set_name("Final");
    fill(&site.add_library("New"), &["/idea"]);
    world.skip_days(1);
    files.backup(&url, BackupOptions::default()).await.unwrap();
    let expected = [
        "Moved /Drafts > /Final",
        "Created /New",
        "Created /New/idea",
        "Deleted /Old",
        "Deleted /Old/sub",
        "Deleted /Old/sub/plan",
    ];
    assert_eq!(
        changes(&files.diff(&url, DiffOptions::new(&first, "latest")).await.unwrap()),
        expected
    );
    assert_eq!(
        changes(&files.diff(&url, below("/old", &first, "latest")).await.unwrap()),
        expected[3..]
    );
    for (pattern, expected) in [
        ("/sub/plan", &[ItemFate::Present, ItemFate::Present, ItemFate::Deleted][..]),
        ("/old/sub/*", &[ItemFate::Deleted]),
        ("/drafts/*/plan", &[ItemFate::Moved]),
    ] {
        let matches = files.find(&url, pattern).await.unwrap().matches;
        assert_eq!(
            matches.iter().map(|found| found.fate).collect::<Vec<_>>(),
            expected,
            "{pattern}"
        );
    }
}

#[tokio::test]
async fn find_says_which_snapshot_last_had_each_match_and_what_became_of_it() {
    let world = World::new().await;
    assert_eq!(
        world.svc.drive().find(ADA, " / ").await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    fill(
        &world.drive,
        &[
            "/2025/q1/Budget.xlsx",
            "/early.xlsx",
            "/late.xlsx",
            "/locked.xlsx",
            "/Re\u{301}sume\u{301} [1]",
        ],
    );
    let early = world.drive.entry("/early.xlsx").unwrap().id;
    let mut ids = vec![snapshot(&world).await];
    world.drive.delete("/early.xlsx").unwrap();
    world.drive.rename("/2025", "Archive").unwrap();
    ids.push(snapshot(&world).await);
    world.drive.delete("/late.xlsx").unwrap();
    world.drive.rename("/locked.xlsx", "locked.xlsx.enc").unwrap();
    ids.push(snapshot(&world).await);

    let spreadsheets = [
        "/Archive/q1/Budget.xlsx Present 2",
        "/late.xlsx Deleted 1",
        "/locked.xlsx now /locked.xlsx.enc 1",
        "/early.xlsx Deleted 0",
    ];
    for (pattern, expected) in [
        ("*.XLSX", &spreadsheets[..]),
        ("udge", &spreadsheets[..1]),
        ("Q?\\b*", &spreadsheets[..1]),
        ("/*.xlsx", &spreadsheets[1..]),
        (&early.to_lowercase(), &spreadsheets[3..]),
        ("/2025/*/*", &["/2025/q1/Budget.xlsx now /Archive/q1/Budget.xlsx 0"]),
        ("locked", &["/locked.xlsx.enc Present 2", spreadsheets[2]]),
        ("R\u{c9}SUM\u{c9} [1]", &["/R\u{e9}sum\u{e9} [1] Present 2"]),
        ("2025", &["/2025 now /Archive 0"]),
        ("/q1/*", &[]),
    ] {
        assert_eq!(found(&world, &ids, pattern).await, expected, "{pattern}");
    }

    // One snapshot that cannot be read does not hide the others.
    let manifest = format!("drive/manifests/{}/{}.json", world.ada.id(), ids[1]);
    std::fs::write(world.bucket().join(manifest), "damaged").unwrap();
    let result = world.svc.drive().find(ADA, "late").await.unwrap();
    assert_eq!((result.snapshots_searched, &result.matches[0].last_snapshot_id), (2, &ids[0]));
    assert!(result.errors[0].starts_with(&ids[1]), "{result:#?}");
}

#[tokio::test]
async fn diff_tells_each_kind_of_change_in_either_direction() {
    let world = World::new().await;
    fill(
        &world.drive,
        &["/both", "/edited", "/folder/inside", "/gone/too", "/same", "/touched", "/work/out"],
    );
    let first = snapshot(&world).await;
    fill(&world.drive, &["/fleeting"]);
    world.drive.edit("/same", "for a while").unwrap();
    snapshot(&world).await;
    world.drive.delete("/fleeting").unwrap();
    fill(&world.drive, &["/same", "/work/new"]);
    world.drive.edit("/edited", "changed").unwrap();
    world.drive.edit("/both", "ciphertext").unwrap();
    world.drive.rename("/both", "both.enc").unwrap();
    world.drive.rename("/folder", "renamed").unwrap();
    world.drive.move_to("/work/out", "/out").unwrap();
    world.drive.delete("/gone").unwrap();
    world.drive.touch("/touched").unwrap();
    snapshot(&world).await;

    let diff =
        async |from: &str, to: &str, path| world.svc.drive().diff(ADA, below(path, from, to)).await;
    let forward = diff(&first, "latest", "/").await.unwrap();
    let expected = [
        "Updated /both > /both.enc",
        "Updated /edited",
        "Deleted /gone",
        "Deleted /gone/too",
        "Moved /work/out > /out",
        "Moved /folder > /renamed",
        "Created /work/new",
    ];
    assert_eq!(changes(&forward), expected);
    assert_eq!(
        (forward.changes[0].previous_size, forward.changes[0].item.size),
        (Some(5), Some(10))
    );
    let back = diff("latest", &first, "/").await.unwrap();
    assert_eq!((back.created, back.updated, back.moved, back.deleted), (2, 2, 2, 1));
    assert_eq!(changes(&diff(&first, &first, "/").await.unwrap()), [""; 0]);
    assert_eq!(changes(&diff(&first, "latest", "WORK").await.unwrap()), [expected[4], expected[6]]);
    assert_eq!(changes(&diff(&first, "latest", "/gone").await.unwrap()), expected[2..4]);
    assert_eq!(changes(&diff(&first, "latest", "/folder/inside").await.unwrap()), [expected[5]]);
    assert_eq!(diff(&first, "latest", "/wrok").await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_snapshot_of_one_folder_does_not_make_the_rest_look_deleted() {
    let world = World::new().await;
    fill(&world.drive, &["/a/b/kept.txt", "/a/b/lost.txt", "/outside.txt"]);
    let whole = snapshot(&world).await;
    world.drive.delete("/a/b/lost.txt").unwrap();
    fill(&world.drive, &["/unseen.txt"]);
    world.skip_days(1);
    let ids = [
        whole,
        snapshot_id(&world.backup_with(|options| options.folder = Some("/a/b".into())).await),
    ];

    assert_eq!(listed(*world.svc.drive(), ADA, "latest", "/").await, ["/a"]);
    let expected = ["/a/b/kept.txt Present 1", "/a/b/lost.txt Deleted 0", "/outside.txt Present 0"];
    assert_eq!(found(&world, &ids, ".txt").await, expected);
    let result = world.svc.drive().diff(ADA, DiffOptions::new(&ids[0], &ids[1])).await.unwrap();
    assert_eq!(changes(&result), ["Deleted /a/b/lost.txt"]);
    assert!(result.warnings[0].contains("different folders"));
}

#[tokio::test]
async fn files_that_are_not_current_are_marked() {
    let world = World::new().await;
    fill(&world.drive, &["/stale"]);
    let first = snapshot(&world).await;
    world.drive.edit("/stale", "newer").unwrap();
    fill(&world.drive, &["/never"]);
    world.drive.mkdir("/worth a snapshot").unwrap();
    world.graph.inject(When::content(), Fault::status(501));
    snapshot(&world).await;

    let items = world.svc.drive().ls(ADA, ListOptions::new("latest", "/")).await.unwrap().items;
    let states: Vec<_> =
        items.iter().filter_map(|item| Some((item.freshness?, item.size))).collect();
    assert_eq!(states, [(Freshness::NeverStored, None), (Freshness::Stale, Some(6))]);
    let result = world.svc.drive().diff(ADA, DiffOptions::new(&first, "latest")).await.unwrap();
    assert_eq!(changes(&result), ["Created /never", "Updated /stale", "Created /worth a snapshot"]);
}

#[tokio::test]
async fn find_agrees_with_reading_every_snapshot_in_full() {
    let (world, mut random) = (World::new().await, fastrand::Rng::with_seed(7));
    let mut history = Vec::new();
    for round in 0..8 {
        for _ in 0..8 {
            let path: String =
                (0..random.usize(1..4)).map(|_| format!("/{}", random.char('a'..='c'))).collect();
            let existing = random.choice(world.drive.listing().into_keys()).unwrap_or_default();
            // Many of these are impossible, and change nothing.
            let _ = match random.u8(..5) {
                0 | 1 => world
                    .drive
                    .write(&format!("{path}/{}.txt", random.u8(..3)), "content")
                    .map(drop),
                2 | 3 => world.drive.move_to(&existing, &path),
                _ => world.drive.delete(&existing),
            };
        }
        fill(&world.drive, &[&format!("/round {round}")]);
        history.push((snapshot(&world).await, world.drive.listing()));
    }
    for folder in ["a", "b", "c"] {
        let mut expected = BTreeMap::new();
        for (snapshot, listing) in &history {
            for (path, entry) in
                listing.iter().filter(|(path, _)| path.rsplit('/').nth(1) == Some(folder))
            {
                expected.insert(
                    (&entry.id, path.rsplit('/').next()),
                    (format!("/{path}"), snapshot.clone()),
                );
            }
        }
        let matches = world.svc.drive().find(ADA, &format!("{folder}/*")).await.unwrap().matches;
        assert!(matches.len() == expected.len() && !matches.is_empty());
        let found: BTreeSet<_> =
            matches.into_iter().map(|found| (found.item.path, found.last_snapshot_id)).collect();
        assert_eq!(found, expected.into_values().collect());
    }
}

#[tokio::test]
async fn the_pages_that_are_read_follow_the_question_and_not_the_drive() {
    let world = World::new().await;
    let store = Arc::new(CountingStore::new(world.store()));
    let svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    for number in 0..5000 {
        world.drive.mkdir(&format!("/bulk/{}/{number:0>250}", number / 500)).unwrap();
    }
    fill(&world.drive, &["/small/file"]);
    let first = snapshot(&world).await;
    let pages = world.keys("drive/tree/").await.len() as u64;
    let requests = async |work: &mut (dyn Future<Output = ()> + Unpin)| {
        let before = store.requests();
        work.await;
        store.requests() - before
    };
    let find = async || assert_eq!(svc.drive().find(ADA, "file").await.unwrap().matches.len(), 1);
    let of_one_snapshot = requests(&mut Box::pin(find())).await;
    for edit in ["one", "two", "three"] {
        world.drive.edit("/small/file", edit).unwrap();
        snapshot(&world).await;
    }
    let of_four = requests(&mut Box::pin(find())).await;
    let ls =
        async { assert_eq!(listed(*svc.drive(), ADA, "latest", "/small").await, ["/small/file"]) };
    let diff = async {
        assert_eq!(
            svc.drive().diff(ADA, DiffOptions::new(&first, "latest")).await.unwrap().updated,
            1
        )
    };
    let (ls, diff) = (requests(&mut Box::pin(ls)).await, requests(&mut Box::pin(diff)).await);
    let counts =
        format!("{pages} pages; find {of_one_snapshot} then {of_four}; ls {ls}; diff {diff}");
    assert!(
        of_one_snapshot > 18 && of_four <= of_one_snapshot + 12 && ls <= 8 && diff <= 12,
        "{counts}"
    );
}
