//! Backups of one folder.

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::{BackupResult, NoSnapshotReason};
use svc_tests::world::{ADA, World, fill, in_tiny_steps};

async fn backup_folder(world: &World, folder: &str) -> BackupResult {
    world.backup_with(|options| options.folder = Some(folder.into())).await
}

/// Asserts that the run's snapshot holds that folder and the way to it, and returns how many files
/// it downloaded.
async fn backup_folder_exactly(world: &World, folder: &str) -> u64 {
    let (result, downloads) = world.count_downloads(backup_folder(world, folder)).await;
    let mut expected = world.live();
    expected.retain(|path, _| {
        let (path, folder) = (format!("/{path}/"), format!("{folder}/"));
        path.starts_with(&folder) || folder.starts_with(&path)
    });
    assert!(result.healthy, "{result:#?}");
    assert_eq!(world.restored("latest").await, expected);
    let sizes: Vec<u64> = expected.values().flatten().map(|content| content.size()).collect();
    let snapshot = result.snapshot.unwrap();
    assert_eq!(
        (snapshot.total_files, snapshot.total_bytes),
        (sizes.len() as u64, sizes.iter().sum())
    );
    assert_eq!(snapshot.scope.as_deref(), Some(folder));
    downloads
}

#[tokio::test]
async fn a_folder_moved_into_the_scope_is_fetched_and_nothing_outside_it_is() {
    for world in [World::new().await, World::with(in_tiny_steps).await] {
        let drive = &world.drive;
        fill(
            drive,
            &["/top/in/one", "/top/in/sub/two", "/top/inner/three", "/out/deep/four", "/five"],
        );
        assert_eq!(backup_folder_exactly(&world, "/top/in").await, 2);

        drive.edit("/five", "edited").unwrap();
        fill(drive, &["/new/newer/six"]);
        assert!(world.svc.drive().check_status(ADA).await.unwrap().is_up_to_date());
        let (same, downloads) = world.count_downloads(backup_folder(&world, "TOP\\In/")).await;
        assert_eq!(
            (same.summary.no_snapshot_reason, downloads),
            (Some(NoSnapshotReason::NoChanges), 0)
        );

        drive.move_to("/out", "/top/in/arrived").unwrap();
        fill(drive, &["/top/in/new/seven"]);
        assert_eq!(world.svc.drive().check_status(ADA).await.unwrap().total_pending_changes(), 3);
        assert_eq!(backup_folder_exactly(&world, "/top/in").await, 2);

        drive.move_to("/top/in/sub", "/left").unwrap();
        assert_eq!(backup_folder_exactly(&world, "/top/in").await, 0);
        drive.edit("/left/two", "edited outside").unwrap();
        backup_folder(&world, "/top/in").await;
        drive.rename("/top", "old").unwrap();
        drive.move_to("/left", "/top/in").unwrap();
        assert_eq!(backup_folder_exactly(&world, "/top/in").await, 1);
    }
}

#[tokio::test]
async fn a_change_of_scope_makes_a_snapshot_and_downloads_only_what_is_not_stored() {
    let world = World::new().await;
    fill(&world.drive, &["/a/one", "/b/two", "/three"]);
    assert_eq!(backup_folder_exactly(&world, "/a").await, 1);
    assert_eq!(backup_folder_exactly(&world, "/b").await, 1);
    world.drive.reset_delta();
    let (unchanged, downloads) = world.count_downloads(backup_folder(&world, "/b")).await;
    assert_eq!(
        (unchanged.summary.no_snapshot_reason, downloads),
        (Some(NoSnapshotReason::NoChanges), 0)
    );
    let full = world
        .backup_with(|options| (options.folder, options.force_full) = (Some("/b".into()), true))
        .await;
    assert_eq!((full.summary.files_deduplicated, full.snapshot.unwrap().total_files), (1, 1));
    let (whole, downloads) = world.count_downloads(world.backup_exactly()).await;
    assert_eq!((whole.snapshot.unwrap().total_files, downloads), (3, 1));
    assert_eq!(backup_folder(&world, "/").await.snapshot, None);
    assert_eq!(backup_folder_exactly(&world, "/a").await, 0);
}

#[tokio::test]
async fn a_change_of_scope_still_makes_a_snapshot_after_a_run_that_failed() {
    let world = World::new().await;
    fill(&world.drive, &["/a/one", "/b/two", "/b/three"]);
    world.backup().await;
    backup_folder(&world, "/a").await;

    world.graph.inject(When::kind(Kind::Delta).once(), Fault::status(423));
    assert!(!backup_folder(&world, "/b").await.healthy);
    assert_eq!(backup_folder_exactly(&world, "/b").await, 0);

    world.graph.inject(When::kind(Kind::Delta).once(), Fault::status(423));
    assert_eq!(world.backup().await.snapshot.unwrap().total_files, 3);
    world.backup_exactly().await;
}

#[tokio::test]
async fn a_folder_that_does_not_exist_is_an_error_and_hides_nothing_from_the_next_run() {
    let world = World::new().await;
    world.drive.mkdir("/empty").unwrap();
    let result = backup_folder(&world, "/typo").await;
    assert!(!result.healthy && result.snapshot.is_none());
    assert!(result.summary.problems[0].contains("no such folder"));
    world.backup_exactly().await;
}

#[tokio::test]
async fn one_changed_file_does_not_cost_a_walk_through_the_folder() {
    let world = World::with(|overrides| overrides.limits.page_bytes = 2000).await;
    let store = std::sync::Arc::new(svc_tests::counting_store::CountingStore::new(world.store()));
    let svc = world.connect(|_, overrides| {
        overrides.store = Some(store.clone());
        overrides.limits.page_bytes = 2000;
    });
    let svc = svc.await.unwrap();
    fill(&world.drive, &["/in/edited", "/in/deleted", "/in/leaving", "/out/coming"]);
    for number in 0..600 {
        world.drive.mkdir(&format!("/in/{number:0>200}")).unwrap();
    }
    backup_folder(&world, "/in").await;
    let pages = world.keys("drive/tree/").await.len() as u64;

    world.drive.edit("/in/edited", "longer than before").unwrap();
    world.drive.delete("/in/deleted").unwrap();
    world.drive.move_to("/in/leaving", "/out/leaving").unwrap();
    world.drive.move_to("/out/coming", "/in/coming").unwrap();
    let mut options = svc_shared::BackupOptions::default();
    options.folder = Some("/in".into());
    let snapshot = svc.drive().backup(ADA, options).await.unwrap().snapshot.unwrap();
    assert_eq!((snapshot.total_files, snapshot.total_bytes), (2, 18 + 11));
    assert!(store.requests() < pages, "{} requests, {pages} pages", store.requests());
}
