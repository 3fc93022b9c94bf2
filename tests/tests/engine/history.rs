//! A first backup writes its snapshot once the current files are in, and then fills in history.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::{
    BackupAllOptions, BackupOptions, JobKind, RestoreVersionOptions, Selection, Standing,
};
use svc_tests::world::{ADA, World, keep_last, snapshot_id, within_a_day};

use crate::compression::{replicate, with_replica};

const FILES: u64 = 6;

/// Each file has one older version, and a history job gets through two files.
async fn world() -> World {
    let world = World::with(|overrides| {
        let limits = &mut overrides.limits;
        (limits.few_files, limits.batch_files, limits.history_time) = (0, 2, Duration::ZERO);
    })
    .await;
    for file in 0..FILES {
        for version in 1..=2 {
            world
                .drive
                .write(&format!("{file}.txt"), format!("{file}, version {version}"))
                .unwrap();
        }
    }
    world
}

async fn labels(world: &World, file: &str) -> Vec<String> {
    let versions = world.svc.drive().list_versions(ADA, file).await.unwrap();
    versions.into_iter().map(|version| version.version_id).collect()
}

async fn reported(world: &World) -> (Standing, u64) {
    let report = world.svc.report(within_a_day(Selection::default())).await.unwrap();
    let ada = report.owners.iter().find(|it| it.owner.id() == world.ada.id()).unwrap();
    (ada.status, ada.history_pending)
}

#[tokio::test]
async fn the_snapshot_comes_before_any_version_is_listed_and_no_second_follows() {
    let world = world().await;
    let had_snapshot = Arc::new(Mutex::new(Vec::new()));
    let (seen, manifests) = (had_snapshot.clone(), world.bucket().join("drive/manifests"));
    world.graph.before(When::kind(Kind::Versions), move |_| {
        seen.lock().unwrap().push(manifests.exists());
    });
    let result = world.backup_exactly().await;

    assert_eq!(*had_snapshot.lock().unwrap(), [true; FILES as usize]);
    let summary = &result.summary;
    assert_eq!((summary.versions_stored, summary.history_pending), (FILES, 0));
    assert_eq!(world.svc.drive().list_snapshots(ADA).await.unwrap().len(), 1);
    assert_eq!(labels(&world, "3.txt").await, ["2.0", "1.0"]);
    let jobs = world.svc.jobs().list().await.unwrap();
    assert_eq!(jobs.iter().filter(|job| job.kind == JobKind::Backup).count(), 4);

    // The version that was current is not downloaded again.
    world.drive.edit("3.txt", "version 3").unwrap();
    assert_eq!(world.backup_exactly().await.summary.versions_stored, 0);
    assert!(world.backup().await.snapshot.is_none());
}

#[tokio::test]
async fn history_that_is_left_shows_in_the_report_and_a_later_backup_goes_on_with_it() {
    let world = world().await;
    let first = world.backup_with(|options| options.defer_history = true).await;
    assert_eq!((first.summary.versions_stored, first.summary.history_pending), (0, FILES));
    assert_eq!(reported(&world).await, (Standing::Healthy, FILES));
    let (svc, at_replica) = with_replica(&world).await;
    replicate(&svc).await;

    world.drive.move_to("0.txt", "folder/moved.txt").unwrap();
    world.drive.edit("1.txt", "version 3").unwrap();
    world.drive.delete("2.txt").unwrap();
    world.backup_with(|options| options.defer_history = true).await;
    assert_eq!(reported(&world).await, (Standing::Healthy, FILES - 2));
    replicate(&svc).await;

    let last = world.backup().await;
    assert!(last.healthy && last.snapshot.is_none(), "{last:#?}");
    assert_eq!(reported(&world).await, (Standing::Healthy, 0));
    world.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    assert_eq!(labels(&world, "folder/moved.txt").await, ["2.0", "1.0"]);
    assert_eq!(labels(&world, "1.txt").await, ["3.0", "2.0", "1.0"]);

    replicate(&svc).await;
    let verified = at_replica.drive().verify(ADA, "latest").await.unwrap();
    assert!(verified.is_intact() && verified.versions_checked == FILES, "{verified:#?}");
}

#[tokio::test]
async fn a_replica_gets_the_history_of_a_file_that_is_deleted_before_the_next_copy() {
    let world = world().await;
    let first = snapshot_id(&world.backup_with(|options| options.defer_history = true).await);
    let (svc, at_replica) = with_replica(&world).await;
    replicate(&svc).await;
    let early = RestoreVersionOptions::version("1.txt", &first);
    let warnings = svc.drive().restore_version(ADA, early).await.unwrap().warnings;
    assert!(warnings.iter().any(|it| it.contains("have not been stored yet")), "{warnings:?}");

    world.backup().await;
    world.drive.delete("2.txt").unwrap();
    world.backup().await;
    replicate(&svc).await;
    assert_eq!(at_replica.drive().list_versions(ADA, "2.txt").await.unwrap().len(), 2);
    assert!(at_replica.drive().verify(ADA, &first).await.unwrap().is_intact());
}

#[tokio::test]
async fn asking_for_a_version_too_early_says_that_history_is_still_to_come() {
    let world = world().await;
    world.backup_with(|options| options.defer_history = true).await;
    let oldest = || RestoreVersionOptions::version("1.txt", "1.0");
    let error = world.svc.drive().restore_version(ADA, oldest()).await.unwrap_err();
    assert!(error.to_string().contains("have not been stored yet"), "{error}");

    world.backup().await;
    world.svc.drive().restore_version(ADA, oldest()).await.unwrap();
}

#[tokio::test]
async fn a_version_that_fails_is_named_on_every_run_until_it_is_stored() {
    let world = world().await;
    let rule =
        world.graph.inject(When::kind(Kind::VersionDownload).name("4.txt"), Fault::status(403));
    for _ in 0..2 {
        let result = world.backup().await;
        let failed: Vec<_> = result.summary.failed_items.iter().map(|it| &*it.name).collect();
        assert!(!result.healthy && failed == ["4.txt"], "{result:#?}");
        assert_eq!(reported(&world).await, (Standing::Unhealthy, 0));
    }
    rule.remove();
    assert_eq!(world.backup_exactly().await.summary.versions_stored, 1);
    assert_eq!(labels(&world, "4.txt").await, ["2.0", "1.0"]);
}

#[tokio::test]
async fn a_save_or_a_deletion_between_the_snapshot_and_the_history_loses_nothing() {
    let world = world().await;
    let drive = world.drive.clone();
    world.graph.before(When::kind(Kind::Versions).once(), move |_| {
        // It has the size of the content that is stored.
        drive.edit("5.txt", "5, version 3").unwrap();
        drive.delete("4.txt").unwrap();
    });
    let result = world.backup().await;
    assert!(result.healthy && result.summary.history_pending == 0, "{result:#?}");

    world.drive.edit("5.txt", "5, version 4").unwrap();
    world.backup_exactly().await;
    assert_eq!(labels(&world, "5.txt").await, ["4.0", "3.0", "2.0", "1.0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_waits_for_the_lock_goes_before_the_rest_of_the_history() {
    let world = World::with(|overrides| {
        (overrides.limits.few_files, overrides.limits.batch_files) = (0, 1);
    })
    .await;
    for file in 0..20 {
        world.drive.write(&format!("{file}.txt"), file.to_string()).unwrap();
    }
    // The first listings are held until the other backup is seen to wait.
    let (open, gate) = std::sync::mpsc::channel::<()>();
    let (gate, is_held) = (Mutex::new(gate), Arc::new(tokio::sync::Notify::new()));
    let held = is_held.clone();
    world.graph.before(When::kind(Kind::Versions), move |_| {
        held.notify_one();
        gate.lock().unwrap().recv().ok();
    });
    let other = world.connect(|_, _| {}).await.unwrap();
    let night = async {
        is_held.notified().await;
        let mut options = BackupOptions::default();
        options.defer_history = true;
        let is_waiting = async {
            while other.jobs().list().await.unwrap().iter().all(|job| job.waiting_for.is_none()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            drop(open);
        };
        let drive = other.drive();
        tokio::join!(drive.backup(ADA, options), is_waiting).0.unwrap()
    };
    let (_, night) = tokio::join!(world.backup(), night);
    assert!(night.healthy && night.summary.history_pending > 0, "{night:#?}");
}

#[tokio::test]
async fn in_a_tenant_everyones_current_files_come_before_anyones_history() {
    let world = World::with(|overrides| overrides.limits.owners_at_once = 2).await;
    for user in 0..5 {
        let drive = world.tenant.add_user(&format!("user{user}@example.com")).drive();
        for version in 0..2 {
            drive.write("a.txt", format!("{user}, version {version}")).unwrap();
        }
    }
    let result = world.svc.backup_all(BackupAllOptions::default()).await.unwrap();
    assert!(result.healthy && result.summary.history_pending == 0, "{result:#?}");

    let kinds: Vec<Kind> = world.graph.requests().iter().map(|request| request.kind).collect();
    let first_listing = kinds.iter().position(|kind| *kind == Kind::Versions).unwrap();
    assert!(kinds.iter().rposition(|kind| *kind == Kind::Download).unwrap() < first_listing);
    assert_eq!(world.graph.counters().of(Kind::VersionDownload).requests, 5);
    assert_eq!(result.summary.snapshots, 5);
}

#[tokio::test]
async fn under_a_spent_budget_first_backups_finish_in_turn() {
    let world = World::new().await;
    let users = (0..24).map(|user| world.tenant.add_user(&format!("user{user}@example.com")));
    let drives: Vec<_> = users.map(|user| user.drive()).collect();
    for drive in &drives {
        for file in 0..8 {
            drive.write(&format!("{file}.txt"), format!("{} {file}", drive.id())).unwrap();
        }
    }
    let svc = world.connect(|settings, overrides| {
        settings.graph_ru_per_minute = Some(12);
        overrides.limits.owners_at_once = 8;
    });
    let mut options = BackupAllOptions::default();
    options.versions = Some(svc_shared::VersionPolicy::None);
    let result = svc.await.unwrap().backup_all(options).await.unwrap();
    assert!(result.healthy && result.summary.snapshots == 24, "{result:#?}");

    let mut jobs = world.svc.jobs().list().await.unwrap();
    jobs.retain(|job| job.kind == JobKind::Backup);
    // Those that were started before the budget ran out do not count.
    let last = &jobs[..12];
    for job in last {
        let is_beside = |other: &&svc_shared::JobStatus| {
            other.created_at <= job.created_at && other.ended_at > Some(job.created_at)
        };
        assert!(jobs.iter().filter(is_beside).count() <= 4, "{}", job.job_id);
    }
}
