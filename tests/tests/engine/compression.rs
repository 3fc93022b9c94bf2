//! Content is compressed where that pays, and comes back from the primary and from a replica.

use std::fmt::Write;
use std::time::Duration;

use svc_graph_sim::Content;
use svc_shared::{ReplicaOptions, Settings, Svc};
use svc_tests::world::{ADA, World};

use crate::moving::{MIB, assert_nothing_is_staged, blob_path};

/// Returns a table that zstd takes to about half its size.
fn table(size: u64, seed: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut text = String::new();
    while text.len() < 300_000 {
        writeln!(text, "{},{:x},paid", rng.u32(..), rng.u64(..)).unwrap();
    }
    let (mut repeat, mut table) = (text.into_bytes(), Vec::new());
    while (table.len() as u64) < size {
        table.extend(&repeat);
        // So that no repeat is like another.
        repeat.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
    }
    table.truncate(size as usize);
    table
}

fn stored(world: &World, content: &Content) -> (u8, u64) {
    let object = std::fs::read(blob_path(world, content)).unwrap();
    (object[4], object.len() as u64)
}

/// Returns an svc that has a replica, and one that knows only that replica.
pub async fn with_replica(world: &World) -> (Svc, Svc) {
    let endpoint = Some(format!("file://{}", world.directory().join("offsite").display()));
    let primary = world.connect(|settings, overrides| {
        let mut replica = Settings::default();
        replica.store_endpoint.clone_from(&endpoint);
        settings.replicas.insert("offsite".into(), replica);
        overrides.step_time = Duration::ZERO;
    });
    let replica = world.connect(|settings, _| {
        settings.store_endpoint.clone_from(&endpoint);
        settings.state_dir = Some(world.directory().join("elsewhere"));
    });
    (primary.await.unwrap(), replica.await.unwrap())
}

pub async fn replicate(svc: &Svc) {
    let copy = svc.drive().replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap();
    assert_eq!(copy.owners[0].errors, [""; 0]);
}

#[tokio::test]
async fn small_files_are_compressed_if_they_shrink() {
    let world = World::new().await;
    let text = Content::from("one line after another\n".repeat(50_000));
    let noise = Content::generated(MIB, 1);
    world.drive.write("text", text.clone()).unwrap();
    world.drive.write("noise", noise.clone()).unwrap();
    world.backup_exactly().await;

    assert!(matches!(stored(&world, &text), (3, ..1000)), "{:?}", stored(&world, &text));
    assert_eq!(stored(&world, &noise), (1, MIB + 33));
}

#[tokio::test]
async fn a_large_file_is_compressed_restored_and_copied_across_invocations() {
    let world = World::with_certificate(|overrides| overrides.step_time = Duration::ZERO).await;
    let content = Content::from(table(64 * MIB + 5, 1));
    world.drive.write("large", content.clone()).unwrap();
    world.backup_exactly().await;
    assert_nothing_is_staged(&world).await;
    assert_eq!(stored(&world, &content).0, 4);

    let (svc, at_replica) = with_replica(&world).await;
    replicate(&svc).await;
    assert!(at_replica.drive().verify(ADA, "latest").await.unwrap().is_intact());
}

#[tokio::test]
async fn a_large_file_fills_its_parts_and_any_damage_to_it_shows() {
    let world = World::with(|overrides| overrides.limits.large_from = MIB).await;
    let mut bytes = table(20 * MIB, 2);
    bytes.extend(Content::generated(9 * MIB, 3).bytes().unwrap());
    let content = Content::from(bytes);
    world.drive.write("large", content.clone()).unwrap();
    world.backup_exactly().await;
    let (version, size) = stored(&world, &content);
    assert!(version == 4 && size < 21 * MIB, "version {version}, {size} bytes");
    let (svc, at_replica) = with_replica(&world).await;
    replicate(&svc).await;
    assert!(at_replica.drive().verify(ADA, "latest").await.unwrap().is_intact());

    let path = blob_path(&world, &content);
    let sound = std::fs::read(&path).unwrap();
    let mut relabelled = sound.clone();
    relabelled[4] = 2;
    let whole_frames = 37 + 8 * (MIB as usize + 28);
    for damaged in [&sound[..sound.len() - 1], &sound[..whole_frames], &relabelled] {
        std::fs::write(&path, damaged).unwrap();
        assert!(!world.svc.drive().verify(ADA, "latest").await.unwrap().is_intact());
    }
    assert_eq!(world.backup_exactly().await.summary.blobs_mended, 1);
}

#[tokio::test]
async fn a_compressed_blob_that_is_cut_short_in_a_replica_is_copied_again() {
    let world = World::new().await;
    let content = Content::from(table(100_000, 4));
    world.drive.write("a", content.clone()).unwrap();
    world.backup().await;
    let (svc, at_replica) = with_replica(&world).await;
    replicate(&svc).await;
    let in_bucket = blob_path(&world, &content);
    let in_bucket = in_bucket.strip_prefix(world.directory().join("store")).unwrap();
    let copy = world.directory().join("offsite").join(in_bucket);
    std::fs::write(&copy, &std::fs::read(&copy).unwrap()[..1000]).unwrap();

    world.drive.write("b", content).unwrap();
    world.backup().await;
    replicate(&svc).await;
    assert!(at_replica.drive().verify(ADA, "latest").await.unwrap().is_intact());
}
