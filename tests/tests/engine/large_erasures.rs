//! Erasures of many owners, and of many objects.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use svc_shared::internals::clock::Clock;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::repository::{Holder, Lease};
use svc_shared::{JobKind, Progress, WaitReason};
use svc_tests::counting_store::CountingStore;
use svc_tests::world::{ADA, World, fill, in_tiny_steps};

/// Adds so many blobs to an owner's directory.
fn add_blobs(world: &World, owner_id: &str, count: u64) {
    let directory = world.bucket().join("drive/data").join(owner_id);
    std::fs::create_dir_all(&directory).unwrap();
    for number in 0..count {
        std::fs::write(directory.join(Checksum::of(&number.to_be_bytes()).to_string()), "")
            .unwrap();
    }
}

#[tokio::test]
async fn a_large_directory_is_not_listed_again_for_every_batch() {
    let world = World::new().await;
    fill(&world.drive, &["/a.txt"]);
    world.backup().await;
    add_blobs(&world, &world.ada.id(), 2000);
    let store = Arc::new(CountingStore::new(world.store()));
    let svc = world.connect(|_, overrides| {
        overrides.store = Some(store.clone());
        overrides.limits.items_per_round = 10;
    });

    assert!(svc.await.unwrap().drive().delete_data(ADA).await.unwrap().is_complete());

    assert_eq!(world.keys("drive/").await, [""; 0]);
    // The deletes alone are 200, and each is preceded by a look for holds.
    assert!(store.requests() < 550, "{} requests", store.requests());
}

#[tokio::test]
async fn a_purge_finds_and_counts_owners_of_every_size() {
    for is_in_tiny_steps in [false, true] {
        let world = World::new().await;
        fill(&world.drive, &["/a.txt"]);
        world.backup().await;
        let large = if is_in_tiny_steps { 11 } else { 1100 };
        let owners = [("ab", large), ("ab-c", 1), ("ab0", large), ("b", 3), ("c", large)];
        owners.iter().for_each(|(id, blobs)| add_blobs(&world, id, *blobs));
        let mut keys = world.keys("").await;
        keys.retain(|key| !key.ends_with("/lease.json"));
        let svc = world.connect(|_, overrides| {
            if is_in_tiny_steps {
                in_tiny_steps(overrides)
            }
        });

        let result = svc.await.unwrap().purge().await.unwrap();

        // The purge's own audit record goes too.
        assert_eq!(result.deleted_objects + result.deleted_manifests, keys.len() as u64 + 1);
        assert_eq!((result.key_deleted, world.keys("").await), (Some(true), vec![]));
    }
}

#[tokio::test]
async fn a_purge_holds_no_lock_while_it_waits_for_one_and_leaves_that_owner_alone() {
    let world = World::new().await;
    fill(&world.drive, &["/a.txt"]);
    let ada = world.repository(&world.backup().await.owner).await;
    let bob = world.tenant.add_user("bob@example.com");
    fill(&bob.drive(), &["/b.txt"]);
    world.svc.drive().backup(&bob.id(), Default::default()).await.unwrap();
    let expires_at = world.clock.now() + Duration::from_secs(60);
    let holder = Some(Holder { job_id: "elsewhere".into(), kind: JobKind::Prune, expires_at });
    let _ = ada.replace_lease(&Lease { epoch: 1, holder }, ada.lease().await.unwrap().1).await;
    let paths = [
        format!("drive/_meta/{}/delta.json", world.ada.id()),
        format!("drive/_meta/{}/delta.json", bob.id()),
        format!("drive/_meta/{}/lease.json", bob.id()),
    ];
    let paths = paths.map(|key| world.bucket().join(key));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let while_waiting = seen.clone();
    world.svc.on_progress(move |progress| {
        if matches!(progress, Progress::Waiting { reason: WaitReason::Locked, .. }) {
            while_waiting.lock().unwrap().push(paths.each_ref().map(|path| path.exists()));
        }
    });

    let result = world.svc.purge().await.unwrap();

    assert_eq!((result.deleted_manifests, result.key_deleted), (2, Some(true)));
    let mut seen = seen.lock().unwrap();
    seen.dedup();
    assert_eq!(*seen, [[true, false, false]]);
}
