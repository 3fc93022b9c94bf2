//! Samples of a verification take turns.

use std::collections::BTreeSet;
use std::sync::Arc;

use svc_shared::{Error, ErrorKind, Owner, Svc, VerifyOptions, VerifyResult};
use svc_tests::counting_store::{CountingStore, WriteFault};
use svc_tests::world::{ADA, World, snapshot_id};

const FILES: usize = 40;

/// A snapshot whose every blob is gone, so that a verification names each file that it reads.
async fn hollow() -> (World, String) {
    let world = World::new().await;
    (0..FILES)
        .for_each(|n| _ = world.drive.write(&format!("{}/{n}", n % 3), n.to_string()).unwrap());
    let snapshot = snapshot_id(&world.backup().await);
    world.erase("drive/data/").await;
    (world, snapshot)
}

async fn sample(svc: &Svc, snapshot: &str, share: &str) -> VerifyResult {
    let mut options = VerifyOptions::new(snapshot);
    options.sample = Some(share.parse().unwrap());
    svc.drive().verify(ADA, options).await.unwrap()
}

#[tokio::test]
async fn the_stated_number_of_samples_reads_every_file_from_any_machine() {
    let (world, _) = hollow().await;
    let repository = world.repository(&Owner::User(world.ada.id())).await;
    let mut read = BTreeSet::new();
    for night in 1..=5 {
        let state = world.directory().join(format!("machine-{night}"));
        let svc = world.connect(|settings, _| settings.state_dir = Some(state)).await.unwrap();
        let result = sample(&svc, "latest", "20").await;
        assert_eq!(result.runs_to_read_all, Some(5));
        assert_eq!(result.total_checked + result.files_not_sampled, FILES as u64);
        read.extend(result.failed_file_ids);
        let last = repository.verification().await.unwrap().unwrap().last.unwrap();
        assert_eq!((last.intact, last.all_read_since.is_some()), (false, night == 5));
        world.skip_days(1);
    }
    assert_eq!(read.len(), FILES);
}

#[tokio::test]
async fn a_tiny_sample_has_one_file_and_one_of_an_older_snapshot_takes_no_turn() {
    let (world, older) = hollow().await;
    let tiny = sample(&world.svc, &older, "0.0001").await;
    assert_eq!((tiny.total_checked, tiny.files_not_sampled), (1, FILES as u64 - 1));

    world.drive.write("new", "new").unwrap();
    world.backup().await;
    let repository = world.repository(&Owner::User(world.ada.id())).await;
    let before = repository.verification().await.unwrap();
    assert_eq!(sample(&world.svc, &older, "50").await.runs_to_read_all, None);
    assert_eq!(repository.verification().await.unwrap(), before);
}

#[tokio::test]
async fn with_read_access_alone_each_sample_is_another() {
    let (world, _) = hollow().await;
    sample(&world.svc, "latest", "50").await;
    let store = CountingStore::new(world.store())
        .with_faults(|_, _| WriteFault::Refused(Error::new(ErrorKind::Storage, "Denied.")));
    let svc = world.connect(|_, overrides| overrides.store = Some(Arc::new(store))).await.unwrap();
    let mut samples = BTreeSet::new();
    for _ in 0..8 {
        let result = sample(&svc, "latest", "50").await;
        assert_eq!(result.runs_to_read_all, None);
        samples.insert(result.failed_file_ids);
    }
    assert!(samples.len() > 1);
}
