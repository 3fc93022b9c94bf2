//! Pruning the older versions of files that stay.

use std::sync::Arc;

use serde_json::{Value, from_value, json};
use svc_graph_sim::{Kind, When};
use svc_shared::internals::store::Store;
use svc_shared::{
    KeepReason, PruneOptions, PruneResult, ReplicaOptions, RestoreOptions, RestoreVersionOptions,
    Svc,
};
use svc_tests::simulation::fakes::FakeStore;
use svc_tests::world::{ADA, World, in_tiny_steps, snapshot_id};

use crate::moving::blob_path;

const PLAN: &str = "plan.txt";

fn options(fields: Value) -> PruneOptions {
    from_value(fields).unwrap()
}

async fn prune(world: &World, fields: Value) -> PruneResult {
    world.svc.drive().prune(ADA, options(fields)).await.unwrap()
}

/// The numbers of the stored versions of [`PLAN`], newest first.
async fn versions(svc: &Svc) -> Vec<u32> {
    let versions = svc.drive().list_versions(ADA, PLAN).await.unwrap();
    versions.iter().map(|it| it.version_id.trim_end_matches(".0").parse().unwrap()).collect()
}

/// Saves these versions of [`PLAN`], a day apart, and returns the snapshot of the last.
async fn back_up(world: &World, numbers: &[u32]) -> String {
    for number in numbers {
        world.skip_days(1);
        world.drive.write(PLAN, format!("version {number}")).unwrap();
    }
    snapshot_id(&world.backup().await)
}

#[tokio::test]
async fn the_newest_versions_stay_with_those_of_kept_snapshots_and_the_rest_never_come_back() {
    for world in [World::new().await, World::with(in_tiny_steps).await] {
        let first = back_up(&world, &[1, 2]).await;
        let first_files = world.live();
        back_up(&world, &[3, 4, 5, 6]).await;
        assert_eq!(prune(&world, json!({"keep_last": 2})).await.versions_removed, 0);

        let plan = prune(&world, json!({"keep_versions": 2, "dry_run": true})).await;
        assert_eq!(versions(&world.svc).await.len(), 6);
        let done = prune(&world, json!({"keep_versions": 2})).await;

        assert_eq!((done.versions_removed, done.freed.objects, done.snapshots_removed), (3, 3, 0));
        assert_eq!((plan.versions_removed, plan.freed), (3, done.freed));
        assert_eq!(done.kept[1].reasons, [KeepReason::NoRule]);
        assert_eq!(versions(&world.svc).await, [6, 5, 2]);
        assert_eq!(world.restored(&first).await, first_files);

        let done = prune(&world, json!({"keep_versions": 2, "keep_last": 1})).await;
        assert_eq!((done.versions_removed, done.snapshots_removed), (1, 1));
        let is_stored = |number| blob_path(&world, &format!("version {number}").into()).exists();
        assert_eq!(Vec::from_iter((1..=6).filter(|&number| is_stored(number))), [5, 6]);

        let downloads = || world.graph.counters().of(Kind::VersionDownload).requests;
        let before = downloads();
        back_up(&world, &[7]).await;
        world.backup_with(|options| options.force_full = true).await;
        assert_eq!((versions(&world.svc).await, downloads()), (vec![7, 6, 5], before));
        assert_eq!(world.restored("latest").await, world.live());
    }
}

#[tokio::test]
async fn a_rename_is_no_version_and_content_that_came_back_stays() {
    let world = World::new().await;
    back_up(&world, &[1]).await;
    back_up(&world, &[2]).await;
    back_up(&world, &[3, 1]).await;
    for (from, to) in [(PLAN, "other.txt"), ("other.txt", PLAN)] {
        world.drive.rename(from, to).unwrap();
        world.backup().await;
    }

    let done = prune(&world, json!({"keep_versions": 2, "keep_last": 1})).await;

    assert_eq!((done.versions_removed, versions(&world.svc).await), (1, vec![4, 3, 1]));
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn age_counts_from_the_backup_that_saw_a_version_replaced_whatever_its_date() {
    let world = World::new().await;
    let save = |text: &str, at: &str| world.drive.write_at(PLAN, text, at.parse().unwrap());
    save("one", "2099-01-01T00:00:00Z").unwrap();
    save("two", "2001-01-01T00:00:00Z").unwrap();
    world.backup().await;
    let within = json!({"keep_versions_within": "30d", "keep_last": 1});
    assert_eq!(prune(&world, within.clone()).await.versions_removed, 0);

    world.skip_days(100);
    save("three", "2000-01-01T00:00:00Z").unwrap();
    save("four", "1999-01-01T00:00:00Z").unwrap();
    world.backup().await;
    world.skip_days(29);
    prune(&world, within.clone()).await;
    assert_eq!(versions(&world.svc).await, [4, 3, 2]);

    world.skip_days(2);
    let either = json!({"keep_versions_within": "30d", "keep_versions": 2});
    prune(&world, either).await;
    assert_eq!(versions(&world.svc).await, [4, 3]);
    prune(&world, within).await;
    assert_eq!(versions(&world.svc).await, [4]);
}

#[tokio::test]
async fn a_restore_says_that_a_version_was_pruned_and_takes_no_other_for_it() {
    let world = World::new().await;
    back_up(&world, &[1]).await;
    let time_of_first = world.graph.now();
    world.skip_days(1);
    world.drive.write(PLAN, "version 2").unwrap();
    let time_of_second = world.graph.now();
    back_up(&world, &[3]).await;
    prune(&world, json!({"keep_versions": 1})).await;
    let drive = world.svc.drive();
    let restore = |time| drive.restore_version(ADA, RestoreVersionOptions::before(time));

    let named = drive.restore_version(ADA, RestoreVersionOptions::version(PLAN, "2.0")).await;
    assert!(named.unwrap_err().to_string().contains("pruned"));
    let result = restore(time_of_second).await.unwrap();
    assert!(result.files_restored == 0 && result.errors[0].reason.contains("pruned"));
    assert_eq!(restore(time_of_first).await.unwrap().files_restored, 1);
}

#[tokio::test]
async fn no_version_goes_while_a_restore_is_under_way() {
    let world = World::new().await;
    back_up(&world, &[1, 2]).await;
    let elsewhere =
        world.connect(|settings, _| settings.state_dir = Some(world.directory().join("other")));
    let svc = elsewhere.await.unwrap();
    let interrupter = svc.clone();
    world.graph.after(When::graph().matching(|request| request.method == "POST"), move |_| {
        interrupter.interrupt()
    });
    svc.drive().restore(ADA, RestoreOptions::new("latest")).await.unwrap_err();
    let routine = json!({"keep_versions": 1, "when_due": true});

    let result = prune(&world, routine.clone()).await;
    assert!(result.versions_removed == 0 && result.warnings[0].contains("another job"));
    world.skip_days(26);
    assert_eq!(prune(&world, routine).await.versions_removed, 1);
}

#[tokio::test]
async fn a_copy_takes_no_version_from_a_replica_and_a_rehydrate_brings_them_back() {
    let world = World::new().await;
    let far = format!("file://{}", world.directory().join("far").display());
    let svc = world.connect(|settings, _| {
        settings.replicas.entry("far".into()).or_default().store_endpoint = Some(far.clone());
    });
    let svc = svc.await.unwrap();
    back_up(&world, &[1, 2]).await;
    svc.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();
    back_up(&world, &[3]).await;
    prune(&world, json!({"keep_versions": 1, "keep_last": 1})).await;
    assert_eq!(versions(&world.svc).await, [3]);

    svc.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();
    let replica = world.connect(|settings, _| settings.store_endpoint = Some(far.clone()));
    let replica = replica.await.unwrap();
    assert_eq!(versions(&replica).await, [3, 2, 1]);
    assert!(replica.drive().verify(ADA, "latest").await.unwrap().is_intact());

    svc.drive().rehydrate(ADA, ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(versions(&world.svc).await, [3, 2, 1]);
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn a_version_of_the_locked_period_stays_and_an_older_one_is_not_locked_again() {
    let mut store = None;
    let world = World::with(|overrides| {
        let fake = Arc::new(FakeStore::new(overrides.clock.clone()).with_object_lock());
        overrides.store = Some(fake.clone());
        store = Some(fake);
    });
    let (world, store) = (world.await, store.unwrap());
    let back_up_locked = || world.backup_with(|options| options.retention_days = Some(10));
    for texts in [["one", "two"], ["three", "four"]] {
        texts.iter().for_each(|text| drop(world.drive.write(PLAN, *text).unwrap()));
        back_up_locked().await;
    }
    let rules = json!({"keep_versions": 1, "keep_last": 1});

    let result = prune(&world, rules.clone()).await;
    assert_eq!((result.versions_removed, result.freed.objects), (1, 0));
    assert_eq!(versions(&world.svc).await, [4, 3, 2]);

    world.skip_days(20);
    back_up_locked().await;
    prune(&world, rules.clone()).await;
    assert_eq!(versions(&world.svc).await, [4]);
    assert_eq!(store.list_versions("drive/data/", None, 9).await.unwrap().len(), 3);

    world.skip_days(20);
    back_up_locked().await;
    prune(&world, rules).await;
    assert_eq!(store.list_versions("drive/data/", None, 9).await.unwrap().len(), 1);
    assert_eq!(world.restored("latest").await, world.live());
}
