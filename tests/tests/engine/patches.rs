//! Older versions that are stored as patches: what they save, and that nothing loses them.

use svc_graph_sim::{Content, Kind};
use svc_shared::{RestoreVersionOptions, Svc};
use svc_tests::world::{ADA, World, keep_last};

use crate::compression::{replicate, with_replica};
use crate::moving::blob_path;

const SIZE: usize = 400_000;

/// Saves a file `count` times, and changes a twentieth of it each time. Returns the versions.
fn save(world: &World, count: usize) -> Vec<Content> {
    let mut bytes = Content::generated(SIZE as u64, 1).bytes().unwrap().to_vec();
    let mut rng = fastrand::Rng::with_seed(1);
    let save = |number| {
        rng.fill(&mut bytes[number % 20 * SIZE / 20..][..SIZE / 20]);
        world.drive.write("deck", bytes.clone()).unwrap();
        Content::from(bytes.clone())
    };
    (0..count).map(save).collect()
}

async fn blobs(world: &World) -> Vec<(String, u64)> {
    let listed = world.store().list("drive/data/", None, 1000).await.unwrap();
    listed.into_iter().map(|blob| (blob.key, blob.size)).collect()
}

async fn assert_comes_back(world: &World, svc: &Svc, versions: &[Content]) {
    let verified = svc.drive().verify(ADA, "latest").await.unwrap();
    assert!(verified.is_intact(), "{verified:#?}");
    for (number, content) in (1..versions.len()).zip(versions) {
        let before = world.live();
        let options = RestoreVersionOptions::version("deck", format!("{number}.0"));
        assert_eq!(svc.drive().restore_version(ADA, options).await.unwrap().errors, []);
        let new = world.live().into_iter().find(|(path, _)| !before.contains_key(path));
        let (path, restored) = new.unwrap();
        assert!(restored.as_ref() == Some(content), "version {number}");
        world.drive.delete(&path).unwrap();
    }
}

#[tokio::test]
async fn versions_take_a_fraction_of_their_size_and_outlast_prunes_and_the_primary() {
    let world = World::new().await;
    let versions = save(&world, 16);
    assert_eq!(world.backup().await.summary.versions_stored, 15);
    let stored: u64 = blobs(&world).await.iter().map(|(_, size)| size).sum();
    assert!(stored < 5 * SIZE as u64, "{stored} bytes");

    // The base of the newest patches is now only an older version itself.
    world.drive.write("deck", "something else").unwrap();
    world.backup().await;
    world.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    assert_comes_back(&world, &world.svc, &versions).await;

    let (svc, at_replica) = with_replica(&world).await;
    replicate(&svc).await;
    assert_comes_back(&world, &at_replica, &versions[..3]).await;
}

#[tokio::test]
async fn a_base_stays_for_its_patches_when_its_own_version_is_pruned() {
    let world = World::new().await;
    let versions = save(&world, 18);
    world.backup().await;
    let before = blobs(&world).await.len();
    let mut options = keep_last(1);
    options.policy = serde_json::from_value(serde_json::json!({"keep_versions": 17})).unwrap();
    assert_eq!(world.svc.drive().prune(ADA, options).await.unwrap().versions_removed, 1);

    assert!(blob_path(&world, &versions[0]).exists() && blobs(&world).await.len() == before);
    assert!(world.svc.drive().verify(ADA, "latest").await.unwrap().is_intact());
}

#[tokio::test]
async fn content_that_was_a_patch_is_stored_whole_when_a_snapshot_needs_it() {
    let world = World::new().await;
    let versions = save(&world, 2);
    world.backup().await;
    assert!(!blob_path(&world, &versions[0]).exists());

    world.drive.write("copy", versions[0].clone()).unwrap();
    world.backup_exactly().await;
    assert!(blob_path(&world, &versions[0]).exists());
}

#[tokio::test]
async fn unrelated_versions_are_stored_whole() {
    let world = World::new().await;
    let versions = [1, 2, 3].map(|seed| Content::generated(SIZE as u64, seed));
    for content in &versions {
        world.drive.write("deck", content.clone()).unwrap();
    }
    world.backup().await;
    assert!(versions.iter().all(|content| blob_path(&world, content).exists()));
    assert_eq!(blobs(&world).await.len(), 3);
}

#[tokio::test]
async fn a_damaged_patch_is_named_and_made_again() {
    let world = World::new().await;
    let versions = save(&world, 2);
    world.backup().await;
    let (patch, _) = blobs(&world).await.into_iter().min_by_key(|(_, size)| *size).unwrap();
    std::fs::write(world.bucket().join(&patch), "damage").unwrap();

    let verified = world.svc.drive().verify(ADA, "latest").await.unwrap();
    assert!(verified.errors[0].reason.starts_with("its older version 1.0"), "{verified:#?}");
    assert_eq!(world.backup().await.summary.blobs_mended, 1);
    assert_eq!(world.keys("drive/damage/").await, [""; 0]);
    world.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    assert!(!blob_path(&world, &versions[0]).exists());
    assert_comes_back(&world, &world.svc, &versions).await;
}

#[tokio::test]
async fn a_version_whose_base_is_lost_for_good_is_downloaded_again() {
    let world = World::new().await;
    let versions = save(&world, 2);
    world.backup().await;
    let base = blob_path(&world, &versions[1]);
    world.drive.write("deck", "something else").unwrap();
    world.backup().await;
    std::fs::remove_file(base).unwrap();
    assert_eq!(world.svc.drive().verify(ADA, "latest").await.unwrap().errors.len(), 2);

    let of_base = svc_graph_sim::When::kind(Kind::VersionDownload)
        .matching(|request| request.version.as_deref() == Some("2.0"));
    world.graph.inject(of_base, svc_graph_sim::Fault::status(410));
    assert_eq!(world.backup().await.summary.blobs_mended, 1);
    assert!(blob_path(&world, &versions[0]).exists());
    let errors = world.svc.drive().verify(ADA, "latest").await.unwrap().errors;
    assert!(matches!(&errors[..], [only] if only.reason.contains("2.0")), "{errors:#?}");
}
