//! What a backup costs, what it creates, and what can be read of it without the key.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::internals::store::Put;
use svc_shared::{BackupOptions, ErrorKind, GraphCost, NoSnapshotReason};
use svc_tests::counting_store::CountingStore;
use svc_tests::world::{ADA, PASSPHRASE, World, fill, in_tiny_steps, snapshot_id};

fn assert_cost_is_as_counted(world: &World, cost: &GraphCost) {
    let counters = world.graph.counters();
    assert_eq!(cost.total().requests, counters.total.requests - counters.of(Kind::Token).requests);
    assert_eq!(cost.by_service["sharepoint_onedrive"].resource_units, counters.total.units);
    world.graph.reset_traffic();
}

#[tokio::test]
async fn the_reported_cost_is_what_graph_counted() {
    for world in [World::new().await, World::with(in_tiny_steps).await] {
        world.graph.configure(|options| options.delta.max_page_size = 2);
        fill(&world.drive, &["/a/one", "/a/one", "/a/two", "/three"]);
        world.graph.inject(When::kind(Kind::Download).once(), Fault::throttle(429, 30));
        world.graph.inject(When::kind(Kind::Drives).once(), Fault::throttle(503, 30));
        world.graph.inject(When::kind(Kind::Delta).skip(2).once(), Fault::status(410));
        assert_cost_is_as_counted(&world, &world.backup().await.graph_cost);
        assert_cost_is_as_counted(&world, &world.backup().await.graph_cost);
        assert_cost_is_as_counted(
            &world,
            &world.svc.drive().check_status(ADA).await.unwrap().graph_cost,
        );
    }
}

#[tokio::test]
async fn the_store_requests_for_one_changed_file_do_not_grow_with_the_drive() {
    let world = World::new().await;
    let store = Arc::new(CountingStore::new(world.store()));
    let svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    let mut requests = Vec::new();
    fill(&world.drive, &["/file"]);
    for folders in [0..400, 400..4000] {
        for number in folders {
            world.drive.mkdir(&format!("/bulk/{number:0>200}")).unwrap();
        }
        svc.drive().backup(ADA, BackupOptions::default()).await.unwrap();
        world.drive.edit("/file", format!("edit {}", requests.len()).as_str()).unwrap();
        let before = store.requests();
        assert_eq!(
            svc.drive().backup(ADA, BackupOptions::default()).await.unwrap().summary.files_stored,
            1
        );
        requests.push(store.requests() - before);
    }
    assert!(requests[1] <= requests[0] + 4, "{requests:?}");
}

#[tokio::test]
async fn a_run_without_changes_is_one_invocation_and_costs_a_run_with_changes_nothing() {
    let world = World::new().await;
    let store = Arc::new(CountingStore::new(world.store()));
    let svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    let backup = async || {
        world.graph.reset_traffic();
        let before = store.requests();
        let result = svc.drive().backup(ADA, BackupOptions::default()).await.unwrap();
        assert_eq!(result.usage.graph_units, world.graph.counters().total.units);
        assert_eq!(world.graph.counters().of(Kind::Delta).requests, 1);
        (result, store.requests() - before)
    };
    backup().await;
    for reason in [NoSnapshotReason::NoContent, NoSnapshotReason::NoChanges] {
        let (result, requests) = backup().await;
        assert_eq!((result.healthy, result.summary.no_snapshot_reason), (true, Some(reason)));
        assert_eq!((result.usage.invocations, result.usage.graph_units, requests), (1, 4, 11));

        world.drive.mkdir(&format!("/{reason:?}")).unwrap();
        let (result, _) = backup().await;
        assert_eq!(
            (result.snapshot.is_some(), result.usage.invocations, result.usage.graph_units),
            (true, 3, 9)
        );
    }
}

#[tokio::test]
async fn libraries_that_are_too_slow_for_one_look_get_a_whole_run_and_are_each_asked_once() {
    let world = World::new().await;
    let site = world.tenant.add_site("archive");
    ["one", "two", "three"].into_iter().for_each(|name| fill(&site.add_library(name), &["/file"]));
    let backup = async || {
        world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap().remove(0)
    };
    backup().await;
    world.graph.reset_traffic();
    let clock = world.clock.clone();
    world.graph.before(When::kind(Kind::Delta), move |_| clock.skip(Duration::from_secs(15)));

    let result = backup().await;

    assert_eq!(
        (result.summary.no_snapshot_reason, result.usage.invocations),
        (Some(NoSnapshotReason::NoChanges), 3)
    );
    let requests = world.graph.requests().into_iter().filter(|request| request.kind == Kind::Delta);
    let drives: Vec<_> = requests.map(|request| request.drive).collect();
    assert!(
        drives.len() > 3 && drives.iter().collect::<BTreeSet<_>>().len() == drives.len(),
        "{drives:?}"
    );
}

#[tokio::test]
async fn an_older_version_costs_its_blob_and_one_look_at_the_index() {
    let mut requests = Vec::new();
    for edits in [0, 1] {
        let world = World::new().await;
        let store = Arc::new(CountingStore::new(world.store()));
        let svc =
            world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
        for file in (0..10).map(|number| format!("/{number}")) {
            fill(&world.drive, &[&file]);
            (0..edits)
                .for_each(|_| world.drive.edit(&file, format!("{file}, edited").as_str()).unwrap());
        }
        let result = svc.drive().backup(ADA, BackupOptions::default()).await.unwrap();
        assert_eq!(result.summary.versions_stored, 10 * edits);
        requests.push(store.requests());
    }
    assert_eq!(requests[1] - requests[0], 2 * 10 + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_writes_its_cursor_over_one_that_has_only_been_renewed() {
    let world = World::new().await;
    let repository = world.repository(&world.backup().await.owner).await;
    fill(&world.drive, &["/file"]);
    let (runtime, renewer) = (tokio::runtime::Handle::current(), repository.clone());
    let renewal = world.graph.before(When::kind(Kind::Download).once(), move |_| {
        let renew = async {
            let (cursor, etag) = renewer.cursor().await.unwrap().unwrap();
            assert_ne!(renewer.replace_cursor(&cursor, Some(etag)).await.unwrap(), Put::Rejected);
        };
        std::thread::scope(|scope| drop(scope.spawn(|| runtime.block_on(renew))));
    });

    let snapshot = snapshot_id(&world.backup().await);

    let (cursor, _) = repository.cursor().await.unwrap().unwrap();
    assert_eq!((renewal.fired(), cursor.snapshot.unwrap().snapshot_id), (1, snapshot));
}

fn find_in_clear(directory: &Path, secrets: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(directory).into_iter().flatten() {
        let bytes = std::fs::read(entry.path()).unwrap_or_default();
        let text = format!("{} {}", entry.path().display(), String::from_utf8_lossy(&bytes));
        let leaked = secrets.iter().filter(|secret| text.contains(*secret));
        found.extend(leaked.map(|secret| format!("{secret} in {}", entry.path().display())));
    }
    found
}

#[tokio::test]
async fn no_name_content_link_or_secret_rests_in_clear_during_a_run_or_after_it() {
    let world = World::with(in_tiny_steps).await;
    fill(&world.drive, &["/Confidential/Confidential plan", "/Confidential/Confidential refused"]);
    world.graph.inject(When::content().name("Confidential refused"), Fault::status(403));
    let secrets = [
        "Confidential",
        "token=",
        "tempauth",
        "/root/delta",
        PASSPHRASE,
        &world.tenant.client_secret(),
    ];
    let (secrets, directory) = (secrets.map(str::to_owned), world.directory().to_owned());
    let found = Arc::new(Mutex::new(Vec::new()));
    let search = {
        let found = found.clone();
        move || found.lock().unwrap().extend(find_in_clear(&directory, &secrets))
    };
    let during = search.clone();
    let searches = world.graph.before(When::graph(), move |_| during());

    world.backup_with(|options| options.folder = Some("/Confidential".into())).await;
    world.backup().await;
    world.svc.drive().verify(ADA, "latest").await.unwrap();
    search();
    assert!(searches.fired() > 5);
    assert_eq!(*found.lock().unwrap(), [""; 0]);
    assert!(
        !find_in_clear(&world.directory().join("state"), &[world.ada.id()]).is_empty(),
        "the ledger is searched"
    );
}

#[tokio::test]
async fn first_backups_that_race_end_up_with_one_key() {
    let world = World::new().await;
    let bob = world.tenant.add_user("bob@example.com");
    fill(&world.drive, &["/adas"]);
    fill(&bob.drive(), &["/bobs"]);
    let rival = world
        .connect(|settings, _| settings.state_dir = Some(world.directory().join("rival")))
        .await
        .unwrap();
    let (rival, bob) = (rival.drive(), bob.id());
    let (adas, bobs) = tokio::join!(world.backup(), rival.backup(&bob, BackupOptions::default()));
    assert!(adas.healthy && bobs.unwrap().healthy);
    assert!(world.svc.drive().verify(&bob, "latest").await.unwrap().is_intact());
    assert!(rival.verify(ADA, "latest").await.unwrap().is_intact());
}

#[tokio::test]
async fn reading_creates_nothing_and_no_key_is_made_beside_old_data() {
    let world = World::new().await;
    let drive = world.svc.drive();
    let refusals = async || {
        [
            drive.list_snapshots(ADA).await.unwrap_err(),
            drive.check_status(ADA).await.unwrap_err(),
            drive.verify(ADA, "latest").await.unwrap_err(),
        ]
    };
    for error in refusals().await {
        assert!(
            error.kind() == ErrorKind::NoBackups && error.to_string().contains(&world.tenant.id()),
            "{error}"
        );
    }
    assert!(!world.directory().join("store").exists());

    fill(&world.drive, &["/file"]);
    world.backup().await;
    let stored = async || world.store().list_versions("", None, 1000).await.unwrap();
    let before = stored().await;
    drive.list_snapshots(ADA).await.unwrap();
    drive.check_status(ADA).await.unwrap();
    assert_eq!(stored().await, before);

    world.erase("_meta/dek.enc").await;
    let before = stored().await;
    for error in
        refusals().await.into_iter().chain(drive.backup(ADA, BackupOptions::default()).await.err())
    {
        assert!(
            error.kind() == ErrorKind::Corrupt && error.to_string().contains("dek.enc is missing"),
            "{error}"
        );
    }
    assert_eq!(stored().await, before);
}
