//! How many round trips to the store, one after another, the commands that only read wait for.

use std::sync::Arc;

use serde_json::{from_value, json};
use svc_shared::internals::store::Store;
use svc_shared::{ItemFate, Svc};
use svc_tests::conformance::store::write;
use svc_tests::counting_store::{CountingStore, RoundTrips};
use svc_tests::protection::Versioned;
use svc_tests::simulation::fakes::FakeStore;
use svc_tests::world::{ADA, World, fill, snapshot_id};

async fn world() -> Versioned<FakeStore> {
    let mut world = World::new().await;
    let store = Arc::new(FakeStore::new(world.clock.clone()));
    world.svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    Versioned { world, store }
}

async fn counted(world: &Versioned<FakeStore>) -> (Svc, RoundTrips) {
    let trips = RoundTrips::default();
    let store = Arc::new(CountingStore::new(world.store.clone()).with_round_trips(&trips));
    (world.connect(|_, overrides| overrides.store = Some(store)).await.unwrap(), trips)
}

#[tokio::test]
async fn the_owners_of_a_tenant_are_counted_side_by_side() {
    let world = world().await;
    fill(&world.drive, &["/a.txt"]);
    for number in 1..100 {
        fill(&world.tenant.add_user(&format!("user{number}@example.com")).drive(), &["/a.txt"]);
    }
    world.svc.backup_all(from_value(json!({"include": ["*@*"]})).unwrap()).await.unwrap();
    let (svc, trips) = counted(&world).await;

    let stats = svc.stats().await.unwrap();

    let trips = trips.take();
    println!("stats of 100 owners: {trips} round trips");
    assert_eq!((stats.owners.len(), stats.usage.snapshots), (100, 100));
    assert!(trips < 100, "{trips}");

    // The listing of owners is cut at those that have a cursor, and must find the others too.
    let cursors = world.versions("drive/_meta/").await;
    let (first, rest) = cursors.split_at(cursors.len() / 20);
    for lost in [first, &rest[rest.len() / 2..][..first.len()], &rest[rest.len() - first.len()..]] {
        world.store.delete_versions(lost).await.unwrap();
    }
    assert_eq!(world.svc.stats().await.unwrap().usage, stats.usage);
}

#[tokio::test]
async fn snapshots_are_searched_side_by_side() {
    let world = world().await;
    let path = |number: usize| format!("/folder{}/file{number}.txt", number % 10);
    for number in 0..400 {
        fill(&world.drive, &[&path(number)]);
    }
    fill(&world.drive, &["/folder3/gone.txt"]);
    let first = snapshot_id(&world.backup().await);
    world.drive.delete("/folder3/gone.txt").unwrap();
    for night in 1..50 {
        world.drive.edit(&path(night * 7), format!("night {night}").as_str()).unwrap();
        world.backup().await;
    }

    let (svc, trips) = counted(&world).await;
    let found = svc.drive().find(ADA, "gone").await.unwrap();
    let of_find = trips.take();
    let (svc, trips) = counted(&world).await;
    let versions = svc.drive().list_versions(ADA, "/folder3/gone.txt").await.unwrap();
    let of_versions = trips.take();

    println!("50 snapshots: find {of_find} round trips, list-versions {of_versions}");
    let [gone] = &found.matches[..] else { panic!("{found:#?}") };
    assert_eq!(
        (&gone.last_snapshot_id, gone.fate, found.snapshots_searched),
        (&first, ItemFate::Deleted, 50)
    );
    assert_eq!((versions.len(), &versions[0].snapshot_id), (1, &Some(first)));
    assert!(of_find < 80 && of_versions < 80, "{of_find} and {of_versions}");
}

#[tokio::test]
async fn the_pages_of_one_snapshot_are_searched_side_by_side() {
    let world = world().await;
    let small_pages = world.connect(|_, overrides| {
        overrides.store = Some(world.store.clone());
        overrides.limits.page_bytes = 4096;
    });
    for number in 0..600 {
        fill(&world.drive, &[&format!("/file{number}.txt")]);
    }
    small_pages.await.unwrap().drive().backup(ADA, Default::default()).await.unwrap();
    let pages = world.versions(&world.adas("tree")).await.len();
    let (svc, trips) = counted(&world).await;

    let found = svc.drive().find(ADA, "file599").await.unwrap();

    let trips = trips.take() as usize;
    assert_eq!(found.matches.len(), 1);
    assert!(pages > 80 && trips < pages / 2, "{trips} round trips for {pages} pages");
}

#[tokio::test]
async fn a_search_finds_what_older_snapshots_share_with_a_damaged_one() {
    let world = world().await;
    fill(&world.drive, &["/gone.txt"]);
    world.backup().await;
    fill(&world.drive, &["/second.txt"]);
    let second = snapshot_id(&world.backup().await);
    let sound = world.versions(&world.adas("tree")).await;
    fill(&world.drive, &["/third.txt"]);
    let damaged = snapshot_id(&world.backup().await);
    let mut pages = world.versions(&world.adas("tree")).await;
    pages.retain(|page| !sound.contains(page));
    world.drive.delete("/gone.txt").unwrap();
    world.backup().await;
    for page in pages {
        write(&*world.store, &page.key, "rot").await;
    }

    let found = world.svc.drive().find(ADA, "gone").await.unwrap();

    assert!(matches!(&found.errors[..], [only] if only.starts_with(&damaged)), "{found:#?}");
    assert_eq!((&found.matches[0].last_snapshot_id, found.snapshots_searched), (&second, 3));
    assert_eq!(world.svc.drive().list_versions(ADA, "/gone.txt").await.unwrap().len(), 1);
}
