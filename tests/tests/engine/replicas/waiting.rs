//! How many requests wait one for another in the commands that go through many owners or snapshots.

use std::time::Duration;

use svc_shared::internals::clock::Clock;
use svc_shared::{BackupAllOptions, Timestamp};
use svc_tests::counting_store::{CountingStore, RoundTrips};

use super::*;

impl Pair {
    /// An svc whose requests to both stores are delayed and counted.
    async fn with_round_trips(&self) -> (Svc, RoundTrips) {
        let trips = RoundTrips::default();
        let counted = |store| Arc::new(CountingStore::new(store).with_round_trips(&trips));
        let svc = self.with(|_, overrides| {
            overrides.store = Some(counted(self.store()));
            overrides.replica_store = Some(counted(self.replica_store()));
        });
        (svc.await, trips.clone())
    }
}

fn assert_at_most(what: &str, trips: &RoundTrips, most: u64) {
    let trips = trips.take();
    println!("{what}: {trips} round trips to the stores");
    assert!(trips <= most, "{what} took {trips} round trips");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn owners_are_backed_up_copied_and_purged_side_by_side() {
    let owners: u64 = 32;
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    for number in 1..owners {
        fill(&pair.tenant.add_user(&format!("user{number}@example.com")).drive(), &["/own.txt"]);
    }
    let users: BackupAllOptions =
        serde_json::from_value(serde_json::json!({"include": ["*@*"]})).unwrap();
    assert!(pair.svc.backup_all(users.clone()).await.unwrap().healthy);
    let (svc, trips) = pair.with_round_trips().await;

    let first = svc.replicate(offsite()).await.unwrap();
    assert_eq!((first.is_complete(), first.copied.snapshots_copied), (true, owners));
    assert_at_most("a first copy", &trips, 40 * owners);

    let again = svc.replicate(offsite()).await.unwrap();
    assert_eq!((again.copied.snapshots_present, again.copied.objects_copied), (owners, 0));
    assert_at_most("a copy of nothing", &trips, 6 * owners);

    pair.graph.configure(|options| options.latency = Duration::from_millis(30));
    pair.graph.reset_traffic();
    // The tests' clock jumps ahead by every pause that the runner waits out.
    let skipped = || pair.clock.now().duration_since(Timestamp::now());
    let before = skipped();
    let night = svc.backup_all(users).await.unwrap().summary;
    assert_eq!((night.backups_healthy, night.snapshots), (owners, 0));
    assert!((skipped() - before).as_millis() < 900, "the runner has waited to poll");
    println!("a backup of nothing: {} round trips to Graph", pair.graph.counters().round_trips);
    assert_at_most("a backup of nothing", &trips, 7 * owners);

    let renewed = svc.replicate(offsite()).await.unwrap();
    assert!(renewed.owners.iter().all(|owner| owner.cursor_copied), "{renewed:#?}");
    assert_at_most("a copy of renewed cursors", &trips, 6 * owners);
    pair.assert_stores_are_alike().await;

    let purged = svc.purge().await.unwrap();
    assert_eq!((purged.deleted_manifests, purged.key_deleted), (owners, Some(true)));
    assert_at_most("a purge", &trips, 8 * owners);
    assert_eq!(pair.keys("").await, [""; 0]);
}

#[tokio::test]
async fn small_snapshots_are_copied_side_by_side() {
    let snapshots: u64 = 24;
    let (pair, _) = Pair::backed_up(&["/a.txt", "/0.txt"]).await;
    let mut states = Vec::new();
    for number in 1..snapshots {
        pair.drive.delete(&format!("/{}.txt", number - 1)).unwrap();
        fill(&pair.drive, &[&format!("/{number}.txt")]);
        states.push((pair.change("/a.txt", &number.to_string()).await, pair.live()));
    }
    let (svc, trips) = pair.with_round_trips().await;

    let result = svc.drive().replicate(ADA, offsite()).await.unwrap();

    assert_eq!((result.is_complete(), result.copied.snapshots_copied), (true, snapshots));
    assert_at_most("a first copy of many snapshots", &trips, 16 * snapshots);
    assert!(result.owners[0].snapshot_ids.iter().rev().is_sorted());
    pair.assert_stores_are_alike().await;
    for (snapshot, state) in states.iter().step_by(10) {
        assert_eq!(pair.restored_from_replica(snapshot).await, *state);
    }
}
