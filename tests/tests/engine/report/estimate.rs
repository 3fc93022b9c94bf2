//! The estimate of a first backup, held against what the backup then uses.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, from_value, json};
use svc_graph_sim::{Content, Drive, Fault, Kind, NewMessage, Quirks, When};
use svc_shared::{BackupAllOptions, Bottleneck, FirstBackupEstimate, S3_PRICES, Svc, Workload};
use svc_tests::counting_store::{CountingStore, WriteFault};
use svc_tests::world::{ADA, World, fill};

fn options(json: &Value) -> BackupAllOptions {
    from_value(json.clone()).unwrap()
}

async fn estimate(svc: &Svc, json: Value) -> FirstBackupEstimate {
    svc.plan_backup_all(options(&json)).await.unwrap().estimate.unwrap()
}

/// Writes files of 1 to 9 kB that do not compress. Every fourth has two older versions.
fn stock(drive: &Drive, files: u64, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for number in 0..files {
        let size = random.u64(1000..9000);
        for _ in 0..if number % 4 == 0 { 3 } else { 1 } {
            let content = Content::generated(size, random.u64(..));
            drive.write(&format!("/{}/{number}.bin", number % 3), content).unwrap();
        }
    }
}

#[track_caller]
fn assert_near(what: &str, estimated: u64, used: u64, percent: u64) {
    println!("{what}: {estimated} estimated, {used} used");
    assert!(estimated.abs_diff(used) * 100 <= used * percent, "{what}: {estimated} for {used}");
}

#[tokio::test]
async fn a_sample_of_a_tenant_foretells_what_its_first_backup_uses() {
    let world = World::new().await;
    // Ada's drive is then longer than its sample.
    world.graph.configure(|it| (it.delta.page_size, it.delta.max_page_size) = (30, 30));
    stock(&world.drive, 300, 0);
    stock(&world.tenant.add_site("Sales").add_library("Offers"), 60, 1);
    for number in 2..42 {
        let user = world.tenant.add_user(&format!("user{number}@example.com"));
        stock(&user.drive(), 4 + number % 3 * 4, number);
        for message in 0..if number < 5 { 60 } else { 0 } {
            let folder = ["Inbox", "Inbox/Offers/2026"][message as usize % 2];
            user.mailbox().deliver(folder, NewMessage::generated(8000, number * 100 + message));
        }
    }
    let plan = world.svc.plan_backup_all(BackupAllOptions::default()).await.unwrap();
    let (estimate, asked) = (plan.estimate.unwrap(), world.graph.counters());
    assert!(!world.bucket().exists() && estimate.unknown.is_empty(), "{estimate:#?}");
    assert_eq!((asked.of(Kind::Versions).requests, asked.of(Kind::Download).requests), (100, 0));
    assert!(asked.of(Kind::Delta).requests <= 40 && asked.total.requests < 6 * 44 + 160);

    let writes = Arc::new(AtomicU64::new(0));
    let seen = writes.clone();
    let store = CountingStore::new(world.store()).with_faults(move |verb, _| {
        seen.fetch_add(u64::from(verb == "put"), Ordering::Relaxed);
        WriteFault::None
    });
    let svc = world.connect(|_, it| it.store = Some(Arc::new(store))).await.unwrap();
    let result = svc.backup_all(BackupAllOptions::default()).await.unwrap();

    assert!(result.healthy && result.summary.history_pending == 0, "{result:#?}");
    let (end, pools) = (estimate.until_history.unwrap(), &result.graph_cost.by_service);
    let items = |workload| {
        estimate.workloads.iter().find(|it| it.workload == workload).unwrap().files.unwrap()
    };
    assert_eq!((items(Workload::Mail), items(Workload::Site)), (180, 60));
    assert_near("files", items(Workload::Drive) + 60, result.summary.files_stored, 10);
    assert_near("units", end.graph_units, pools["sharepoint_onedrive"].resource_units, 10);
    assert_near("mailbox requests", end.mailbox_requests, pools["outlook"].requests, 15);
    let stored = world.store().list("", None, 100_000).await.unwrap();
    let content = stored.iter().filter(|it| it.key.contains("/data/")).map(|it| it.size).sum();
    assert_near("storage", estimate.storage_bytes.unwrap(), content, 20);
    let billed = S3_PRICES.of_requests(0.0, writes.load(Ordering::Relaxed) as f64);
    let once = estimate.bill.unwrap().first_backup;
    assert_near("microdollars", (once * 1e6) as u64, (billed * 1e6) as u64, 50);
    let users = options(&json!({"include": ["*@*"]}));
    assert_eq!(svc.plan_backup_all(users).await.unwrap().estimate, None);
}

#[tokio::test]
async fn the_choice_of_versions_changes_the_estimate_as_it_does_the_backup() {
    for (versions, older) in [("none", 0), ("1", 20), ("all", 40)] {
        let world = World::new().await;
        stock(&world.drive, 80, 1);
        let chosen = json!({"include": [ADA], "versions": versions});
        let estimate = estimate(&world.svc, chosen.clone()).await;
        let result = world.svc.backup_all(options(&chosen)).await.unwrap();

        assert_eq!(estimate.older_versions, Some(older));
        let (first, end) = (estimate.until_snapshots.unwrap(), estimate.until_history.unwrap());
        let used = result.graph_cost.by_service["sharepoint_onedrive"].resource_units;
        assert_near(versions, end.graph_units, used, 5);
        assert!(first.graph_units < 100 && (first == end) == (versions == "none"), "{estimate:#?}");
    }
}

#[tokio::test]
async fn the_slowest_of_microsofts_limits_sets_the_time() {
    let world = World::new().await;
    let pace = async |svc: &Svc| {
        let first = estimate(svc, json!({"include": [ADA]})).await.until_snapshots.unwrap();
        (first.limited_by, first.seconds)
    };
    stock(&world.drive, 488, 1);
    assert_eq!(pace(&world.svc).await, (Bottleneck::GraphBudget, 25));
    let larger = world.connect(|settings, _| settings.graph_ru_per_minute = Some(5000));
    assert_eq!(pace(&larger.await.unwrap()).await, (Bottleneck::GraphBudget, 7));

    let mailbox = world.ada.mailbox();
    (0..1000).for_each(|_| _ = mailbox.deliver("Inbox", NewMessage::new("Offer")));
    let (limit, seconds) = pace(&world.svc).await;
    assert!(limit == Bottleneck::Mailboxes && (61..68).contains(&seconds), "{seconds}");

    let quirks = Quirks { listed_size: Some(200_000_000_000), ..Quirks::default() };
    world.drive.set_quirks("/0/0.bin", quirks).unwrap();
    assert_eq!(pace(&world.svc).await, (Bottleneck::Bandwidth, 1800));
    let bill = estimate(&world.svc, json!({"versions": "none"})).await.bill.unwrap();
    assert_eq!((bill.monthly_storage * 100.0).round(), 428.0);
}

#[tokio::test]
async fn replicas_and_locks_are_in_the_bill() {
    let world = World::new().await;
    stock(&world.drive, 80, 1);
    let policy = from_value(json!({"replicate_to": ["offsite"]})).unwrap();
    let replicated = world.connect(|settings, _| settings.policy = Some(policy)).await.unwrap();
    let plain = estimate(&world.svc, json!({})).await.bill.unwrap();
    assert_eq!(estimate(&replicated, json!({})).await.bill.unwrap().monthly, 2.0 * plain.monthly);
    let locked = estimate(&world.svc, json!({"retention_days": 30})).await.bill.unwrap();
    let moves = S3_PRICES.of_requests(80.0, 200.0) * 30.0 / 7.0;
    assert!((locked.monthly - plain.monthly - moves).abs() < 1e-9, "{locked:?}");
}

#[tokio::test]
async fn what_graph_does_not_tell_is_unknown_and_costs_only_its_own_figure() {
    let world = World::new().await;
    fill(&world.drive, &["/one"]);
    let users = || json!({"include": ["*@*"]});
    let blocked = world.tenant.add_user("blocked@example.com");
    blocked.site().set_blocked(true);
    let plan = world.svc.plan_backup_all(options(&users())).await.unwrap();
    let figures = Vec::from_iter(plan.owners.iter().map(|it| (it.files, it.bytes)));
    assert_eq!(figures, [(Some(1), Some(4)), (None, None)]);
    let partial = plan.estimate.unwrap();
    assert_eq!((partial.workloads[0].owners_unknown, partial.storage_bytes), (1, Some(4)));
    assert!(partial.unknown[0].contains("blocked@example.com"), "{partial:#?}");
    blocked.remove();

    world.graph.inject(When::kind(Kind::Versions), Fault::status(503));
    let no_history = estimate(&world.svc, users()).await;
    assert_eq!((no_history.older_versions, no_history.until_history), (None, None));
    assert!(no_history.until_snapshots.is_some() && no_history.unknown.len() == 1);

    world.graph.inject(When::kind(Kind::Delta), Fault::status(503));
    let no_count = estimate(&world.svc, users()).await;
    assert_eq!((no_count.until_snapshots, no_count.storage_bytes), (None, Some(4)));

    world.graph.inject(When::kind(Kind::Item), Fault::status(503));
    let nothing = estimate(&world.svc, users()).await;
    assert_eq!(
        (nothing.workloads[0].bytes, nothing.storage_bytes, nothing.bill),
        (None, None, None)
    );
}
