//! Damage to what a backup builds on: the cursor, the last snapshot, the lease, and the objects of
//! an earlier run.

use std::fs;

use svc_graph_sim::{Kind, When};
use svc_shared::{ErrorKind, JobState};
use svc_tests::conformance::store::write;
use svc_tests::simulation::Fault;
use svc_tests::world::{ADA, World, fill, in_tiny_steps, keep_last, snapshot_id};

use super::{Harm, marks, object, verify, warns_of};
use crate::recovery::{HOUR, MANIFEST, backup, ends_well, simulation, strike};

#[tokio::test]
async fn a_backup_gets_past_a_damaged_cursor_and_downloads_only_what_has_changed() {
    let world = World::with(in_tiny_steps).await;
    fill(&world.drive, &["/a", "/b", "/gone"]);
    world.backup().await;
    Harm::FlippedVersion.apply(&object(&world, "_meta", "delta.json"));
    world.drive.delete("/gone").unwrap();
    fill(&world.drive, &["/new"]);

    let (result, downloads) = world.count_downloads(world.backup_exactly()).await;

    assert!(warns_of(&result, &["delta.json", "started from the last snapshot"]), "{result:#?}");
    assert_eq!((downloads, result.summary.items_deleted), (1, 1));
}

/// Enough for a tree of several pages, and for a page of changes.
async fn many_files() -> World {
    let world = World::new().await;
    for number in 0..260 {
        world.drive.write(&format!("/{}/{number}", number % 4), "text").unwrap();
    }
    // Filling in history would add pages that only the cursor names.
    world.backup_with(|options| options.defer_history = true).await;
    world
}

#[tokio::test]
async fn verify_names_any_damaged_page_and_the_next_backup_does_without_it() {
    let world = many_files().await;
    let pages = world.keys("drive/tree/").await;
    let first = world.svc.drive().list_snapshots(ADA).await.unwrap().remove(0).snapshot_id;
    let cursor = fs::read(object(&world, "_meta", "delta.json")).unwrap();
    assert!(pages.len() >= 4, "{pages:?}");
    let mut downloads = Vec::new();
    for page in pages {
        let intact = Harm::FlippedVersion.apply(&world.bucket().join(&page));
        let result = verify(&world, "latest").await;
        assert!(
            !result.is_intact() && result.errors.iter().any(|it| it.reason.contains(&page)),
            "{result:#?}"
        );

        let (result, downloaded) = world.count_downloads(world.backup()).await;

        assert!(result.healthy && warns_of(&result, &[&first]), "{result:#?}");
        let verified = verify(&world, &snapshot_id(&result)).await;
        assert_eq!((verified.is_intact(), verified.passed, marks(&world).await), (true, 260, 0));
        downloads.push(downloaded);
        world.delete_manifest(&snapshot_id(&result)).await;
        fs::write(world.bucket().join(page), intact).unwrap();
        fs::write(object(&world, "_meta", "delta.json"), &cursor).unwrap();
    }
    // Only the top page costs every file.
    assert_eq!(downloads.iter().filter(|count| **count == 260).count(), 1, "{downloads:?}");
}

#[tokio::test]
async fn a_backup_that_meets_a_damaged_page_begins_again_by_itself() {
    // A new file meets it while planning, and a deletion only while committing.
    for is_deletion in [false, true] {
        let world = World::with(in_tiny_steps).await;
        fill(&world.drive, &["/a", "/b"]);
        world.backup().await;
        for page in world.keys("drive/tree/").await {
            Harm::Truncated.apply(&world.bucket().join(page));
        }
        if is_deletion {
            world.drive.delete("/a").unwrap()
        } else {
            fill(&world.drive, &["/c"])
        }

        assert!(warns_of(&world.backup_exactly().await, &["started from nothing"]));
        assert_eq!(world.keys("drive/runs/").await, [""; 0]);
    }
}

#[tokio::test]
async fn a_quiet_drive_whose_last_manifest_is_damaged_gets_a_new_snapshot() {
    let world = World::new().await;
    fill(&world.drive, &["/a"]);
    let first = snapshot_id(&world.backup().await);
    Harm::FlippedBit.apply(&object(&world, "manifests", &format!("{first}.json")));
    assert!(!world.svc.drive().check_status(ADA).await.unwrap().is_up_to_date());

    assert_ne!(snapshot_id(&world.backup_exactly().await), first);
}

#[tokio::test]
async fn damage_to_the_objects_of_an_interrupted_backup_stops_no_later_job() {
    for name in ["/state", "/page-0", "/outcomes-0-0", "/lease.json"] {
        let world = World::with(|overrides| overrides.limits.batch_files = 1).await;
        for number in 0..12 {
            fill(&world.drive, &[&format!("/{number}")]);
        }
        let svc = world.svc.clone();
        world.graph.after(When::kind(Kind::Download).skip(5).once(), move |_| svc.interrupt());
        assert_eq!(
            world.svc.drive().backup(ADA, Default::default()).await.unwrap_err().kind(),
            ErrorKind::Interrupted
        );
        let key = world.keys("drive/").await.into_iter().find(|key| key.ends_with(name)).unwrap();
        Harm::FlippedVersion.apply(&world.bucket().join(key));

        let mut world = world;
        world.svc = world.connect(|_, _| {}).await.unwrap();
        world.backup_exactly().await;
        world.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    }
}

#[tokio::test]
async fn a_damaged_lease_does_not_let_a_second_job_in_beside_a_live_one() {
    let mut simulation = simulation().await;
    simulation.publish(0, "first", backup()).await;
    strike(&mut simulation, MANIFEST, Fault::Freeze(HOUR / 30)).await;
    let lease = format!("drive/_meta/{}/lease.json", simulation.repository.owner().id());
    write(&*simulation.store, &lease, "rot").await;
    simulation.store.take_written();
    simulation.publish(0, "second", backup()).await;

    simulation.run_up_to("store.put _meta/lease.json").await;

    assert_eq!(simulation.status("first").await.unwrap().state, JobState::Finished);
    ends_well(&mut simulation, "second").await;
}

#[tokio::test]
async fn foreign_objects_stop_nothing() {
    let world = World::new().await;
    fill(&world.drive, &["/a"]);
    world.backup().await;
    for purpose in [
        "_meta",
        "manifests",
        "tree",
        "data",
        "index",
        "damage",
        "runs",
        "failures",
        "reports",
        "staging",
    ] {
        for name in ["notes.json", ".DS_Store", "files/Thumbs.db"] {
            let path = object(&world, purpose, name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "not svc's").unwrap();
        }
    }
    fill(&world.drive, &["/b"]);

    world.backup_exactly().await;
    assert_eq!(world.svc.drive().prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 1);
    assert_eq!(world.svc.drive().list_snapshots(ADA).await.unwrap().len(), 1);
    assert!(super::every_command::is_reported_healthy(&world).await.unwrap());
    assert!(world.svc.drive().delete_data(ADA).await.unwrap().is_complete());
}
