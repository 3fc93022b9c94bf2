//! Which objects a retention locks, until when, and at what cost.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use svc_shared::LockMode::{Compliance, Governance};
use svc_shared::internals::clock::Clock;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::store::{ObjectLock, Store};
use svc_shared::{BackupOptions, ErrorKind, Job, Retention, VersionPolicy};
use svc_tests::conformance::store::write;
use svc_tests::counting_store::CountingStore;
use svc_tests::protection::{KEY, Versioned};
use svc_tests::simulation::fakes::FakeStore;
use svc_tests::world::{ADA, in_tiny_steps, keep_last};

use crate::protection::lockable;

fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

/// The kind of every version whose lock is in force, with its date.
async fn locks(world: &Versioned<FakeStore>) -> BTreeSet<(String, Timestamp)> {
    let mut locks = BTreeSet::new();
    for version in world.versions("").await {
        let lock = world.store.lock_of(&version.key, version.version_id.as_deref()).await.unwrap();
        let kind = version.key.split('/').nth(1).unwrap();
        locks.extend(
            lock.filter(|lock| lock.until > world.clock.now())
                .map(|lock| (kind.to_owned(), lock.until)),
        );
    }
    locks
}

fn all_until(until: Timestamp) -> BTreeSet<(String, Timestamp)> {
    ["data", "dek.enc", "index", "manifests", "tree"].map(|kind| (kind.to_owned(), until)).into()
}

#[tokio::test]
async fn runs_without_changes_renew_the_lock_in_coarse_steps_and_then_it_runs_out() {
    let mut world = lockable().await;
    let tiny = world.connect(|_, overrides| {
        in_tiny_steps(overrides);
        overrides.store = Some(world.store.clone());
    });
    world.world.svc = tiny.await.unwrap();
    world.two_snapshots().await;
    let mut dates = BTreeSet::new();
    for _ in 0..8 {
        let result = world.backup_locked(20, Compliance).await;
        let (until, now) = (result.summary.locked_until.unwrap(), world.clock.now());
        assert!(
            result.snapshot.is_none() && (now + days(20)..now + days(26)).contains(&until),
            "{result:#?}"
        );
        assert_eq!(locks(&world).await, all_until(until));
        dates.insert(until);
        world.skip_days(1);
    }
    assert_eq!(dates.len(), 2);

    world.skip_days(26);
    assert_eq!(world.svc.purge().await.unwrap().key_deleted, Some(true));
}

#[tokio::test]
async fn between_two_steps_the_cost_of_locking_follows_change() {
    let mut world = lockable().await;
    let counting = Arc::new(CountingStore::new(world.store.clone()));
    world.world.svc =
        world.connect(|_, overrides| overrides.store = Some(counting.clone())).await.unwrap();
    for number in 0..60 {
        world.drive.write(&format!("/{number}.txt"), number.to_string().as_str()).unwrap();
    }
    let until = world.backup_locked(40, Governance).await.summary.locked_until.unwrap();
    // The next snapshot is the first whose records say that their history is stored.
    world.drive.write("/0.txt", "once more").unwrap();
    world.backup_locked(40, Governance).await;
    let mut costs = Vec::new();
    for retention_days in [Some(40), None] {
        world.drive.write("/0.txt", format!("{retention_days:?}").as_str()).unwrap();
        let before = counting.requests();
        world.backup_with(|options| options.retention_days = retention_days).await;
        costs.push(counting.requests() - before);
    }
    assert!(costs[0] < costs[1] + 30, "{costs:?}");
    let blob = format!("{}{}", world.adas("data"), Checksum::of(b"Some(40)"));
    assert_eq!(world.store.lock_of(&blob, None).await.unwrap().unwrap().until, until);
}

#[tokio::test]
async fn moving_the_date_takes_three_requests_a_file_and_keeps_a_longer_or_firmer_lock() {
    const FILES: u64 = 100;
    let mut world = lockable().await;
    let counting = Arc::new(CountingStore::new(world.store.clone()));
    world.world.svc =
        world.connect(|_, overrides| overrides.store = Some(counting.clone())).await.unwrap();
    for number in 0..FILES {
        world.drive.write(&format!("/{number}.txt"), number.to_string().as_str()).unwrap();
    }
    // Filling in history would leave replaced indexes and pages, whose locks are left to run out.
    let backup = || {
        world.backup_with(|options| {
            (options.retention_days, options.lock_mode) = (Some(20), Some(Governance));
            options.defer_history = true;
        })
    };
    let first = backup().await.summary.locked_until.unwrap();
    let by_hand = [(b"0", Governance), (b"1", Compliance)].map(|(content, mode)| {
        let key = format!("{}{}", world.adas("data"), Checksum::of(content));
        (key, ObjectLock { mode, until: first + days(100) })
    });
    for (key, lock) in &by_hand {
        assert!(world.store.extend_lock(key, None, *lock).await.unwrap());
    }
    world.skip_days(10);

    let before = counting.requests();
    let until = backup().await.summary.locked_until.unwrap();

    let requests = counting.requests() - before;
    println!("moving the date of {FILES} files: {requests} requests");
    assert!(until > first && requests < 4 * FILES, "{requests}");
    let mut expected = all_until(until);
    expected.insert(("data".to_owned(), first + days(100)));
    assert_eq!(locks(&world).await, expected);
    for (key, lock) in by_hand {
        assert_eq!(world.store.lock_of(&key, None).await.unwrap(), Some(lock));
    }
}

#[tokio::test]
async fn versions_that_are_stored_after_their_snapshot_are_locked_and_renewed_with_it() {
    let world = lockable().await;
    for content in ["older", "current"] {
        world.drive.write("/a.txt", content).unwrap();
    }
    let blob = format!("{}{}", world.adas("data"), Checksum::of(b"older"));
    let mut dates = BTreeSet::new();
    for _ in 0..2 {
        let until = world.backup_locked(20, Compliance).await.summary.locked_until.unwrap();
        assert_eq!(world.store.lock_of(&blob, None).await.unwrap().unwrap().until, until);
        dates.insert(until);
        world.skip_days(10);
    }
    assert_eq!(dates.len(), 2);
}

#[tokio::test]
async fn a_shorter_retention_neither_shortens_old_locks_nor_hands_their_date_on() {
    let world = lockable().await;
    world.two_snapshots().await;
    let long = world.backup_locked(400, Governance).await.summary.locked_until.unwrap();
    world.drive.write("/new.txt", "new").unwrap();

    let short = world.backup_locked(3, Governance).await.summary.locked_until.unwrap();

    assert!(short < world.clock.now() + days(4));
    let mut expected = &all_until(long) | &all_until(short);
    expected.remove(&("dek.enc".to_owned(), short));
    assert_eq!(locks(&world).await, expected);
}

#[tokio::test]
async fn no_data_gets_a_longer_compliance_lock_than_was_asked_for() {
    let world = lockable().await;
    world.two_snapshots().await;
    let until = world.backup_locked(3, Compliance).await.summary.locked_until.unwrap();

    let refused = world.backup_locked(3650, Governance).await;

    assert!(!refused.healthy && refused.summary.locked_until.is_none());
    assert!(refused.snapshot.is_none() && refused.summary.no_snapshot_reason.is_none());
    assert!(refused.summary.lock_failure.unwrap().contains("Keep to compliance"));
    assert!(locks(&world).await.iter().all(|(kind, at)| *at == until || kind == "dek.enc"));
    // The refusal stands in the way of no later run.
    world.backup_exactly().await;
    world.skip_days(5);
    assert!(world.backup_locked(3650, Governance).await.healthy);
}

#[tokio::test]
async fn a_snapshot_that_lacks_a_blob_is_never_called_locked() {
    let world = lockable().await;
    world.two_snapshots().await;
    world.store.forget(&format!("{}{}", world.adas("data"), Checksum::of(b"/b.txt")));
    for _ in 0..2 {
        let result = world.backup_locked(3, Governance).await;
        assert!(!result.healthy && result.summary.lock_failure.unwrap().starts_with("1 object(s)"));
    }
}

#[tokio::test]
async fn a_repaired_blob_is_as_locked_as_the_damaged_one() {
    let world = lockable().await;
    let [_, second] = world.two_snapshots().await;
    write(&*world.store, &format!("{}{}", world.adas("data"), Checksum::of(b"/b.txt")), "rot")
        .await;
    world.backup_locked(30, Compliance).await;
    assert!(!world.svc.drive().verify(ADA, &second).await.unwrap().is_intact());
    assert_eq!(world.backup().await.summary.blobs_mended, 1);

    world.svc.drive().delete_data(ADA).await.unwrap();

    assert_eq!(world.restored(&second).await, world.live());
}

#[tokio::test]
async fn a_backup_that_is_repeated_locks_the_page_that_its_first_attempt_repaired() {
    let world = lockable().await;
    world.drive.mkdir("folder").unwrap();
    let until = world.backup_locked(30, Compliance).await.summary.locked_until;
    let page = world.versions(&world.adas("tree")).await.remove(0).key;
    world.repair_without_lock(&page).await;
    world.store.forget(&format!("{}delta.json", world.adas("_meta")));

    world.backup().await;

    assert_eq!(world.store.lock_of(&page, None).await.unwrap().map(|lock| lock.until), until);
}

#[tokio::test]
async fn a_lock_is_renewed_behind_a_delete_marker() {
    let world = lockable().await;
    world.two_snapshots().await;
    world.backup_locked(3, Governance).await;
    world.hide(&world.adas("data")).await;
    world.hide(KEY).await;
    world.skip_days(2);

    let until = world.backup_locked(3, Governance).await.summary.locked_until.unwrap();

    world.skip_days(2);
    assert_eq!(locks(&world).await, all_until(until));
    world.svc.purge().await.unwrap();
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn a_prune_counts_a_locked_blob_behind_a_delete_marker_as_there() {
    let world = lockable().await;
    world.two_snapshots().await;
    world.backup_locked(3, Governance).await;
    world.hide(&world.adas("data")).await;

    assert_eq!(world.svc.drive().prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 1);

    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn an_erasure_under_a_default_retention_says_how_to_finish_it() {
    for is_purge in [false, true] {
        let world = lockable().await;
        world.two_snapshots().await;
        world.store.set_default_retention(Some(Retention::new(2, Compliance)));
        let erase = async || {
            if is_purge {
                world.svc.purge().await
            } else {
                world.svc.drive().delete_data(ADA).await
            }
        };
        for _ in 0..2 {
            let result = erase().await.unwrap();
            assert!(!result.is_complete() && result.failed_objects == 0, "{result:#?}");
            assert!(
                result.warnings[0].contains("Remove the bucket's default retention"),
                "{result:#?}"
            );
            world.skip_days(3);
        }

        world.store.set_default_retention(None);

        let result = erase().await.unwrap();
        assert!(result.is_complete() && result.warnings.is_empty(), "{result:#?}");
    }
}

#[tokio::test]
async fn a_retention_that_makes_no_sense_is_refused() {
    let message =
        r#"{"version":1,"type":"backup","tenant_id":"t","workload":"drive","owner":"ada","#;
    for fields in
        [r#""retention_days":0"#, r#""retention_days":36501"#, r#""lock_mode":"compliance""#]
    {
        assert_eq!(
            Job::from_json(&format!("{message}{fields}}}")).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
    let mut options = BackupOptions::default();
    options.retention_days = Some(u32::MAX);
    let error = lockable().await.svc.drive().backup(ADA, options).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_backup_without_changes_brings_a_hidden_key_back_up() {
    let world = crate::protection::lockable().await;
    world.two_snapshots().await;
    world.backup_locked(10, Governance).await;
    world.backup().await;
    world.hide(KEY).await;

    assert_eq!(world.backup().await.usage.invocations, 1);
    assert!(world.store.get(KEY).await.unwrap().is_some());
}

#[tokio::test]
async fn a_history_that_cannot_be_read_is_not_passed_off_as_locked() {
    let world = lockable().await;
    world.two_snapshots().await;
    for index in world.versions(&world.adas("index")).await {
        write(&*world.store, &index.key, "rot").await;
    }
    let warnings = world.backup_locked(3, Governance).await.summary.warnings;
    assert!(warnings.len() == 4 && warnings[0].contains("were not locked"), "{warnings:#?}");
}

#[tokio::test]
async fn a_backup_that_starts_from_nothing_is_locked_and_shadows_no_hidden_history() {
    let world = lockable().await;
    world.two_snapshots().await;
    world.backup_locked(3, Compliance).await;
    let versions = async || world.svc.drive().list_versions(ADA, "/a.txt").await.unwrap().len();
    assert_eq!(versions().await, 2);
    world.hide(&world.adas("index")).await;
    for page in world.versions(&world.adas("tree")).await {
        write(&*world.store, &page.key, "rot").await;
    }

    let result = world
        .backup_with(|options| {
            (options.force_full, options.versions) = (true, VersionPolicy::None);
            (options.retention_days, options.lock_mode) = (Some(3), Some(Compliance));
        })
        .await;

    assert!(result.healthy && result.summary.locked_until.is_some(), "{result:#?}");
    assert!(versions().await >= 2);
}
