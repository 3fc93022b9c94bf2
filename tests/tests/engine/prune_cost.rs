//! What a prune asks of the store, and when a routine one is due.

use std::sync::Arc;

use serde_json::{from_value, json};
use svc_shared::{PruneResult, Svc};
use svc_tests::counting_store::{CountingStore, RoundTrips};
use svc_tests::world::{ADA, World, fill, keep_last};

async fn with_files(count: usize) -> World {
    let world = World::new().await;
    (0..count).for_each(|file| fill(&world.drive, &[&format!("{file}.txt")]));
    world.backup().await;
    world
}

async fn counted(world: &World, store: CountingStore) -> (Svc, Arc<CountingStore>) {
    let store = Arc::new(store);
    let svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    (svc, store)
}

/// Edits some files, and backs up.
async fn next_night(world: &World, edits: usize) {
    world.skip_days(1);
    for file in 0..edits {
        world.drive.write(&format!("{file}.txt"), format!("{file} {}", world.graph.now())).unwrap();
    }
    world.backup().await;
}

async fn routine(svc: &Svc, count: u32) -> PruneResult {
    let mut options = keep_last(count);
    options.when_due = true;
    svc.drive().prune(ADA, options).await.unwrap()
}

#[tokio::test]
async fn the_snapshots_are_walked_side_by_side() {
    let world = with_files(20).await;
    for _ in 1..50 {
        next_night(&world, 1).await;
    }
    let trips = RoundTrips::default();
    let (svc, store) =
        counted(&world, CountingStore::new(world.store()).with_round_trips(&trips)).await;

    let result = svc.drive().prune(ADA, keep_last(50)).await.unwrap();

    let trips = trips.take();
    println!("nothing to do, 50 snapshots: {trips} round trips, {} requests", store.requests());
    assert_eq!((result.snapshots_kept, result.freed.objects), (50, 0));
    assert!(trips < 120, "{trips}");
}

#[tokio::test]
async fn a_routine_prune_waits_until_a_quarter_of_the_files_can_be_freed_and_leaves_no_trace() {
    let world = with_files(40).await;
    let (svc, store) = counted(&world, CountingStore::new(world.store())).await;
    assert_eq!(routine(&svc, 2).await.deferred_until, None);

    for snapshots in 2..=5 {
        next_night(&world, 3).await;
        let (keys, before) = (world.keys("").await, store.requests());
        let result = routine(&svc, 2).await;
        let requests = store.requests() - before;
        println!("not due, {snapshots} snapshots: {requests} requests");
        assert!(result.deferred_until.is_some() && result.snapshots_kept == snapshots);
        assert!(requests < 12, "{requests}");
        assert_eq!(world.keys("").await, keys);
    }
    next_night(&world, 3).await;
    assert_eq!(routine(&svc, 2).await.snapshots_removed, 4);

    next_night(&world, 1).await;
    assert_eq!(routine(&svc, 2).await.snapshots_removed, 0);
    assert_eq!(svc.drive().prune(ADA, keep_last(2)).await.unwrap().snapshots_removed, 1);
    assert_eq!(routine(&svc, 1).await.snapshots_removed, 1, "the policy has changed");
}

#[tokio::test]
async fn the_policys_prune_frees_other_garbage_after_thirty_days() {
    let world = with_files(2).await;
    let first = world.svc.drive().list_snapshots(ADA).await.unwrap().remove(0).snapshot_id;
    world.drive.delete("0.txt").unwrap();
    let policy = from_value(json!({"include": [ADA], "prune": {"keep_last": 5}})).unwrap();
    let svc = world.connect(|settings, _| settings.policy = Some(policy)).await.unwrap();
    let blobs_after = async |days| {
        world.skip_days(days);
        let night = svc.backup_all(from_value(json!({"upkeep": true})).unwrap()).await.unwrap();
        assert!(night.healthy && night.summary.upkeep_succeeded == 1, "{night:#?}");
        world.keys("drive/data/").await.len()
    };
    assert_eq!(blobs_after(0).await, 2);
    svc.drive().delete_snapshot(ADA, &first).await.unwrap();

    assert_eq!([blobs_after(29).await, blobs_after(1).await], [2, 1]);

    svc.drive().delete_data(ADA).await.unwrap();
    assert_eq!(world.keys("drive/_meta/").await, [""; 0]);
}

#[tokio::test]
async fn a_routine_prune_that_has_failed_is_due_again() {
    let world = with_files(2).await;
    world.erase(&world.keys("drive/index/").await[0]).await;
    let mut options = keep_last(1);
    options.when_due = true;
    for _ in 0..2 {
        let error = world.svc.drive().prune(ADA, options.clone()).await.unwrap_err();
        assert!(error.to_string().contains(".json is missing"), "{error}");
    }
}
