//! Each kind of damage gets its own error, and a prune that meets it removes nothing.

use std::fs;
use std::path::{Path, PathBuf};

use svc_shared::{ErrorKind, Svc};
use svc_tests::world::{ADA, World, fill, in_tiny_steps, keep_last, snapshot_id};

use crate::moving::blob_path;

/// Two snapshots, of which a prune would remove the first, and the objects of the second.
struct Backups {
    world: World,
    key: PathBuf,
    manifests: [PathBuf; 2],
    page: PathBuf,
    index: PathBuf,
    blob: PathBuf,
}

impl Backups {
    async fn new() -> Self {
        let world = World::new().await;
        fill(&world.drive, &["gone.txt", "stays.txt"]);
        let first = snapshot_id(&world.backup().await);
        let first_pages = world.keys("drive/tree/").await;
        world.drive.delete("gone.txt").unwrap();
        let second = snapshot_id(&world.backup().await);
        let page = world.keys("drive/tree/").await.into_iter().find(|page| !first_pages.contains(page)).unwrap();
        let (bucket, owner, file) = (world.bucket(), world.ada.id(), world.drive.entry("stays.txt").unwrap().id);
        Self {
            key: bucket.join("_meta/dek.enc"),
            manifests: [first, second].map(|id| bucket.join(format!("drive/manifests/{owner}/{id}.json"))),
            page: bucket.join(page),
            index: bucket.join(format!("drive/index/{owner}/files/{file}.json")),
            blob: blob_path(&world, &"stays.txt".into()),
            world,
        }
    }

    async fn keys(&self) -> Vec<String> {
        let mut keys = self.world.keys("").await;
        keys.retain(|key| !key.contains("/reports/"));
        keys
    }

    /// Damages an object, sees verify and prune name the damage, and puts the object back.
    async fn refuse(&self, object: &Path, damage: impl FnOnce(&mut Option<Vec<u8>>), verify: &str, prune: &str) {
        let sound = fs::read(object).unwrap();
        let mut damaged = Some(sound.clone());
        damage(&mut damaged);
        damaged.map_or_else(|| fs::remove_file(object), |bytes| fs::write(object, bytes)).unwrap();

        let verdict = verdict(&self.world.svc).await;
        assert!(verdict.contains(verify), "{verdict}");
        let before = self.keys().await;
        for dry_run in [true, false] {
            let mut options = keep_last(1);
            options.dry_run = dry_run;
            let error = self.world.svc.drive().prune(ADA, options).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(prune), "{error}");
        }
        assert_eq!(self.keys().await, before);
        fs::write(object, sound).unwrap();
    }
}

/// What verify has against the latest snapshot.
async fn verdict(svc: &Svc) -> String {
    match svc.drive().verify(ADA, "latest").await {
        Ok(result) => format!("{:?}", result.failures),
        Err(error) => format!("{}: {error}", error.kind().code()),
    }
}

fn flip_a_bit(object: &mut Option<Vec<u8>>) {
    *object.as_mut().unwrap().last_mut().unwrap() ^= 1;
}

fn remove(object: &mut Option<Vec<u8>>) {
    *object = None;
}

#[tokio::test]
async fn a_truncated_key_blob() {
    let backups = Backups::new().await;
    let truncate = |key: &mut Option<Vec<u8>>| key.as_mut().unwrap().truncate(60);
    backups.refuse(&backups.key, truncate, "SVC_CORRUPT: Failed to parse DEK blob", "Failed to parse DEK blob").await;
}

#[tokio::test]
async fn a_swapped_manifest_whether_it_is_to_stay_or_to_go() {
    let backups = Backups::new().await;
    let [first, second] = &backups.manifests;
    let words = "is corrupt: it was written as";
    backups.refuse(second, |manifest| *manifest = fs::read(first).ok(), words, words).await;
    backups.refuse(first, |manifest| *manifest = fs::read(second).ok(), "[]", words).await;
}

#[tokio::test]
async fn a_missing_tree_page_or_blob() {
    let backups = Backups::new().await;
    backups.refuse(&backups.page, remove, "SVC_CORRUPT: The page drive/tree/", "is missing").await;
    backups.refuse(&backups.blob, remove, "missing", "which a restore needs").await;
}

#[tokio::test]
async fn a_flipped_bit_in_any_document() {
    let backups = Backups::new().await;
    for object in [&backups.manifests[1], &backups.page, &backups.index] {
        backups.refuse(object, flip_a_bit, "Decryption failed", "Decryption failed").await;
    }
    let cursor = backups.world.bucket().join(&backups.world.keys("drive/_meta/").await[0]);
    backups.refuse(&cursor, flip_a_bit, "[]", "delta.json. Decryption failed").await;

    assert_eq!(backups.world.svc.drive().prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 1);
}

#[tokio::test]
async fn a_flipped_bit_in_content_once_verify_has_found_it_and_until_a_backup_has_tried_to_mend_it() {
    for is_lost in [false, true] {
        let backups = Backups::new().await;
        let world = &backups.world;
        backups.refuse(&backups.blob, flip_a_bit, "Decryption failed", "has failed verification").await;
        fs::write(&backups.blob, "damaged again").unwrap();
        if is_lost {
            world.drive.delete("stays.txt").unwrap();
        }
        world.backup().await;

        let result = world.svc.drive().prune(ADA, keep_last(2)).await.unwrap();
        assert_eq!(result.warnings.iter().any(|warning| warning.contains("beyond repair")), is_lost);
        assert_eq!(world.keys("drive/damage/").await.len(), usize::from(is_lost));
    }
}

#[tokio::test]
async fn the_marker_of_a_blob_goes_with_it() {
    let world = World::with(in_tiny_steps).await;
    let names = ["1", "2", "3", "4", "5", "6"];
    fill(&world.drive, &names);
    let first = snapshot_id(&world.backup().await);
    fill(&world.drive, &["stays.txt"]);
    for name in names {
        world.drive.delete(name).unwrap();
        fs::write(blob_path(&world, &name.into()), "damaged").unwrap();
    }
    fs::remove_file(blob_path(&world, &"1".into())).unwrap();
    world.backup().await;
    world.svc.drive().verify(ADA, &first).await.unwrap();
    assert_eq!(world.keys("drive/damage/").await.len(), 6);

    world.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    assert_eq!((world.keys("drive/damage/").await.len(), world.keys("drive/data/").await.len()), (0, 1));
}
