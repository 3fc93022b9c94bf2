//! Getting one file, to the disk and to a stream.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};

use svc_graph_sim::{Content, Fault, When};
use svc_shared::internals::repository::STREAMING_THRESHOLD;
use svc_shared::{AuditOptions, ErrorKind, Freshness, GetOptions, GetResult, Progress, Result};
use svc_tests::world::{ADA, World, fill, snapshot_id};

use super::{flip_last_bit, place};
use crate::moving::blob_path;

fn options(path: &str, change: impl FnOnce(&mut GetOptions)) -> GetOptions {
    let mut options = GetOptions::new(path);
    change(&mut options);
    options
}

/// Also returns all that was written, whatever the outcome.
async fn streamed(world: &World, options: GetOptions) -> (Result<GetResult>, Vec<u8>) {
    let mut bytes = Vec::new();
    (world.svc.drive().get_to_writer(ADA, options, &mut bytes).await, bytes)
}

/// Asserts that neither way of getting a file delivers anything, and returns why.
async fn refused(world: &World, options: GetOptions, kind: ErrorKind) -> String {
    let directory = place(world);
    let error = world.svc.drive().get(ADA, options.clone(), &directory).await.unwrap_err();
    assert_eq!((error.kind(), fs::read_dir(directory).unwrap().count()), (kind, 0), "{error}");
    let (outcome, bytes) = streamed(world, options).await;
    assert_eq!((outcome.unwrap_err(), bytes.len()), (error.clone(), 0));
    error.to_string()
}

#[tokio::test]
async fn a_file_comes_from_the_latest_snapshot_that_has_it_unless_another_is_named() {
    let world = World::new().await;
    fill(&world.drive, &["/a/plan.txt", "/twin/twin"]);
    world.drive.write("/empty", "").unwrap();
    let first = snapshot_id(&world.backup().await);
    world.drive.edit("/a/plan.txt", "second").unwrap();
    let live = world.drive.entry("/a/plan.txt").unwrap();
    let second = snapshot_id(&world.backup().await);
    world.drive.delete("/a").unwrap();
    let third = snapshot_id(&world.backup().await);

    let output = place(&world).join("got");
    let result = world.svc.drive().get(ADA, GetOptions::new("A\\PLAN.txt"), &output).await.unwrap();

    assert_eq!((&result.snapshot_id, &*result.path), (&second, "/a/plan.txt"));
    assert_eq!(result.warnings, ["No newer snapshot has this file."]);
    assert_eq!(fs::read_to_string(&output).unwrap(), "second");
    let metadata = fs::metadata(&output).unwrap();
    let modified = jiff::Timestamp::try_from(metadata.modified().unwrap()).unwrap();
    assert_eq!(modified.as_second(), live.modified.as_second());
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o777, 0o600);
    let record = world.svc.audit(AuditOptions::default()).await.unwrap().remove(0);
    assert_eq!(
        (&*record.operation, &record.request["file_filter"][0]),
        ("save", &"A\\PLAN.txt".into())
    );
    assert_eq!(record.outcome.unwrap().result["snapshot_id"], second);

    let by_id = options(&live.id, |it| it.snapshot_id = Some(first));
    assert_eq!(streamed(&world, by_id).await.1, b"/a/plan.txt");
    assert_eq!(streamed(&world, GetOptions::new("/empty")).await.0.unwrap().size, 0);
    let too_late = options("/a/plan.txt", |it| it.snapshot_id = Some(third.clone()));
    assert!(refused(&world, too_late, ErrorKind::NotFound).await.contains("\"/a/plan.txt\""));
    for no_file in ["/twin", "/", " "] {
        refused(&world, GetOptions::new(no_file), ErrorKind::InvalidInput).await;
    }

    // A damaged snapshot may have had a newer copy.
    let manifest = format!("drive/manifests/{}/{third}.json", world.ada.id());
    fs::write(world.bucket().join(manifest), "rot").unwrap();
    let (result, bytes) = streamed(&world, GetOptions::new("/a/plan.txt")).await;
    assert_eq!((result.unwrap().is_complete(), &bytes[..]), (false, &b"second"[..]));
}

#[tokio::test]
async fn no_file_is_replaced_and_none_gets_a_name_that_hides_it() {
    let world = World::new().await;
    fill(&world.drive, &["/plan.txt", "/.env"]);
    world.backup().await;
    let directory = place(&world);
    let get = async |path, output| world.svc.drive().get(ADA, GetOptions::new(path), output).await;
    let taken = directory.join("plan.txt");
    fs::write(&taken, "mine").unwrap();

    assert!(get("/plan.txt", &taken).await.unwrap_err().to_string().contains("already exists"));
    for (path, name) in [("/plan.txt", "plan-2.txt"), ("/.env", "_.env")] {
        assert_eq!(get(path, &directory).await.unwrap().output_path, Some(directory.join(name)));
        assert_eq!(fs::read_to_string(directory.join(name)).unwrap(), path);
    }
    assert_eq!(fs::read_to_string(taken).unwrap(), "mine");
    assert_eq!(fs::read_dir(directory).unwrap().count(), 3);
}

#[tokio::test]
async fn every_version_comes_back_whether_it_is_whole_or_a_patch() {
    let world = World::new().await;
    let mut bytes = Content::generated(400_000, 1).bytes().unwrap().to_vec();
    let mut versions = Vec::new();
    for number in 0..4 {
        bytes[number * 1000..][..500].fill(7);
        world.drive.write("/deck", bytes.clone()).unwrap();
        versions.push(bytes.clone());
    }
    world.backup().await;
    let is_whole = |bytes: &Vec<u8>| blob_path(&world, &bytes.clone().into()).exists();
    assert!(!versions.iter().all(is_whole));

    for (number, expected) in (1..).zip(&versions) {
        let wanted = options("/deck", |it| it.version_id = Some(format!("{number}.0")));
        let (result, bytes) = streamed(&world, wanted).await;
        assert!(result.is_ok() && bytes == *expected, "version {number}: {result:?}");
    }
    let unknown = options("/deck", |it| it.version_id = Some("9.0".into()));
    assert!(refused(&world, unknown, ErrorKind::NotFound).await.contains("list-versions"));
}

#[tokio::test]
async fn content_that_is_old_missing_or_wrong_is_said_to_be() {
    let world = World::new().await;
    fill(&world.drive, &["/stale", "/swapped", "/other"]);
    world.backup().await;
    world.drive.edit("/stale", "newer").unwrap();
    fill(&world.drive, &["/never"]);
    world.drive.mkdir("/worth a snapshot").unwrap();
    world.graph.inject(When::content(), Fault::status(501));
    world.backup().await;
    let blob = |content: &str| blob_path(&world, &content.into());
    fs::copy(blob("/other"), blob("/swapped")).unwrap();

    let (result, bytes) = streamed(&world, GetOptions::new("/stale")).await;
    let result = result.unwrap();
    assert_eq!((result.freshness, &bytes[..]), (Freshness::Stale, &b"/stale"[..]));
    assert!(result.warnings.iter().any(|it| it.contains("older copy")), "{result:#?}");
    let never = refused(&world, GetOptions::new("/never"), ErrorKind::NotFound).await;
    assert!(never.contains("never stored"), "{never}");
    refused(&world, GetOptions::new("/swapped"), ErrorKind::Corrupt).await;
}

#[tokio::test]
async fn no_byte_of_a_large_file_is_delivered_before_its_last_is_checked() {
    let world = World::new().await;
    let [large, other] = [1, 2].map(|seed| Content::generated(STREAMING_THRESHOLD + 1, seed));
    world.drive.write("/large", large.clone()).unwrap();
    world.drive.write("/other", other.clone()).unwrap();
    world.backup().await;
    let [path, other] = [&large, &other].map(|content| blob_path(&world, content));

    let (result, bytes) = streamed(&world, GetOptions::new("/large")).await;
    assert!(result.is_ok() && bytes == large.bytes().unwrap(), "{result:?}");

    flip_last_bit(&path);
    refused(&world, GetOptions::new("/large"), ErrorKind::Corrupt).await;
    flip_last_bit(&path);

    // Another authentic object takes its place once it has been checked.
    let read = AtomicU64::new(0);
    world.svc.on_progress(move |progress| {
        if let Progress::Advanced { bytes, .. } = progress
            && read.fetch_add(bytes, Ordering::Relaxed) + bytes == STREAMING_THRESHOLD + 1
        {
            fs::copy(&other, &path).unwrap();
        }
    });
    let (result, bytes) = streamed(&world, GetOptions::new("/large")).await;
    assert_eq!((result.unwrap_err().kind(), bytes.len()), (ErrorKind::Corrupt, 0));
}
