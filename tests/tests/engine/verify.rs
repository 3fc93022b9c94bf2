//! Damage to the store: verify names it, and restore delivers none of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{AeadInOut, KeyInit};
use svc_graph_sim::{Content, When};
use svc_shared::internals::format::{Record, new_snapshot_id};
use svc_shared::internals::repository::Edit;
use svc_shared::{ErrorKind, RestoreOptions, Workload};
use svc_tests::world::{ADA, PASSPHRASE, World, snapshot_id};

use crate::moving::{MIB, blob_path, restore_to};

fn rewrite(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn each_kind_of_damage_is_named_and_creates_no_file() {
    let world = World::new().await;
    let names = [
        "sound",
        "flipped",
        "flipped version",
        "truncated",
        "emptied",
        "missing",
        "swapped",
        "unindexed",
    ];
    for (seed, name) in (0..).zip(names) {
        world.drive.write(name, Content::generated(1000, seed)).unwrap();
    }
    world.drive.write("flipped session", Content::generated(5 * MIB, 1)).unwrap();
    world.backup().await;
    let blob = |name| blob_path(&world, &world.drive.read(name).unwrap());
    rewrite(&blob("flipped"), |bytes| bytes[500] ^= 1);
    rewrite(&blob("flipped version"), |bytes| bytes[4] ^= 8);
    rewrite(&blob("flipped session"), |bytes| *bytes.last_mut().unwrap() ^= 1);
    rewrite(&blob("truncated"), |bytes| bytes.truncate(bytes.len() - 1));
    rewrite(&blob("emptied"), Vec::clear);
    fs::remove_file(blob("missing")).unwrap();
    fs::copy(blob("sound"), blob("swapped")).unwrap();
    let id = world.drive.entry("unindexed").unwrap().id;
    fs::remove_file(world.bucket().join(format!("drive/index/{}/files/{id}.json", world.ada.id())))
        .unwrap();

    let result = world.svc.drive().verify(ADA, "latest").await.unwrap();
    assert_eq!((result.total_checked, result.passed, result.is_intact()), (9, 1, false));
    for (name, expected) in [
        ("flipped", "Decryption failed"),
        ("flipped version", "envelope version 9: it is damaged"),
        ("flipped session", "Decryption failed"),
        ("truncated", "Decryption failed"),
        ("emptied", "Decryption failed"),
        ("missing", "missing"),
        ("swapped", "does not match the recorded checksum"),
        ("unindexed", "version index has no row"),
    ] {
        let failure =
            result.errors.iter().find(|failure| failure.path == format!("/{name}")).unwrap();
        assert!(failure.reason.contains(expected), "{failure:?}");
        assert!(result.failed_file_ids.contains(&world.drive.entry(name).unwrap().id));
    }

    let restored = restore_to(&world, "/back", |_| {}).await;
    assert_eq!((restored.errors.len(), world.graph.open_upload_sessions()), (7, 0));
    assert_eq!(
        world.drive.contents("/back").unwrap().keys().collect::<Vec<_>>(),
        ["sound", "unindexed"]
    );
}

#[tokio::test]
async fn a_swapped_manifest_or_a_missing_tree_page_is_corrupt_and_never_an_empty_snapshot() {
    let world = World::new().await;
    world.drive.write("a.txt", "one").unwrap();
    let first = snapshot_id(&world.backup().await);
    world.drive.edit("a.txt", "two").unwrap();
    let second = snapshot_id(&world.backup().await);
    let manifest =
        |id| world.bucket().join(format!("drive/manifests/{}/{id}.json", world.ada.id()));

    fs::copy(manifest(&second), manifest(&first)).unwrap();
    assert_eq!(world.svc.drive().verify(ADA, &first).await.unwrap_err().kind(), ErrorKind::Corrupt);
    let refusal = world.svc.drive().restore(ADA, RestoreOptions::new(&first)).await.unwrap_err();
    assert_eq!((refusal.kind(), world.live().len()), (ErrorKind::Corrupt, 1));

    world
        .keys("drive/tree/")
        .await
        .iter()
        .for_each(|key| fs::remove_file(world.bucket().join(key)).unwrap());
    assert!(!world.svc.drive().verify(ADA, &second).await.unwrap().is_intact());
    let restored = world.svc.drive().restore(ADA, RestoreOptions::new(&second)).await.unwrap();
    assert!(restored.errors[0].reason.contains("is missing"), "{restored:#?}");
}

/// Unwraps the tenant's key by the stored format alone, since svc itself cannot write a headerless
/// blob.
fn data_cipher(world: &World) -> Aes256Gcm {
    let (mut wrapped, tenant) =
        (fs::read(world.bucket().join("_meta/dek.enc")).unwrap(), world.tenant.id());
    let (header, message) = wrapped.split_at_mut(47);
    let salt = [&header[15..], &(tenant.len() as u16).to_be_bytes(), tenant.as_bytes()].concat();
    let mut wrapping_key = [0; 32];
    scrypt::scrypt(
        PASSPHRASE.as_bytes(),
        &salt,
        &scrypt::Params::new(header[6], header[10].into(), 1).unwrap(),
        &mut wrapping_key,
    )
    .unwrap();
    let (nonce, rest) = message.split_first_chunk_mut::<12>().unwrap();
    let (tag, key) = rest.split_first_chunk_mut::<16>().unwrap();
    let cipher = Aes256Gcm::new(&wrapping_key.into());
    cipher
        .decrypt_inout_detached(&(*nonce).into(), header, (&mut *key).into(), &(*tag).into())
        .unwrap();
    Aes256Gcm::new_from_slice(key).unwrap()
}

#[tokio::test]
async fn headerless_legacy_blobs_verify_and_restore() {
    let world = World::new().await;
    let contents = [0, 1000, 8 * MIB].map(|size| Content::generated(size, 1));
    for content in &contents {
        world.drive.write(&content.size().to_string(), content.clone()).unwrap();
    }
    world.backup().await;
    let cipher = data_cipher(&world);
    for (number, content) in (0..).zip(&contents) {
        let (nonce, mut text) = ([number; 12], content.bytes().unwrap().to_vec());
        let tag =
            cipher.encrypt_inout_detached(&nonce.into(), &[], text.as_mut_slice().into()).unwrap();
        fs::write(blob_path(&world, content), [&nonce[..], &tag[..], &text[..]].concat()).unwrap();
    }
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn verify_writes_nothing_to_the_store_but_its_note() {
    let world = World::new().await;
    world.drive.write("folder/a.txt", "text").unwrap();
    world.backup().await;
    // A folder's time also shows what was written in it and removed again.
    let times = || -> BTreeMap<PathBuf, _> {
        let entries = walkdir::WalkDir::new(world.bucket()).into_iter().map(Result::unwrap);
        entries
            .map(|entry| (entry.path().to_owned(), entry.metadata().unwrap().modified().unwrap()))
            .collect()
    };
    let before = times();

    assert_eq!(world.svc.drive().verify(ADA, "latest").await.unwrap().passed, 1);
    let mut after = times();
    // A directory store writes by way of its own folder.
    after
        .retain(|path, time| before.get(path) != Some(time) && !path.iter().any(|it| it == ".svc"));
    let notes = world.bucket().join("drive/_meta").join(world.ada.id());
    assert_eq!(Vec::from_iter(after.into_keys()), [notes.clone(), notes.join("verified.json")]);
}

#[tokio::test]
async fn a_damaged_index_does_not_stop_the_next_backup() {
    let world = World::new().await;
    let id = world.drive.write("a.txt", "one").unwrap();
    world.backup().await;
    rewrite(
        &world.bucket().join(format!("drive/index/{}/files/{id}.json", world.ada.id())),
        |bytes| bytes[40] ^= 1,
    );
    assert!(!world.svc.drive().verify(ADA, "latest").await.unwrap().is_intact());
    for text in ["two", "three"] {
        world.drive.edit("a.txt", text).unwrap();
    }

    world.backup_exactly().await;
    assert_eq!(world.svc.drive().list_versions(ADA, "/a.txt").await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_snapshot_whose_index_is_still_being_written_is_not_taken_for_damaged() {
    let world = World::new().await;
    for number in 0..3 {
        world.drive.write(&format!("{number}.txt"), "the same").unwrap();
    }
    // A file where the index's directory belongs stops the run between its manifest and its cursor.
    let obstacle = world.bucket().join("drive/index");
    let place = obstacle.clone();
    world.graph.after(When::content().once(), move |_| fs::write(&place, "").unwrap());
    world.svc.drive().backup(ADA, Default::default()).await.unwrap_err();
    fs::remove_file(obstacle).unwrap();

    assert_eq!(world.svc.drive().verify(ADA, "latest").await.unwrap().passed, 3);
    world.backup_exactly().await;
    assert_eq!(world.keys("drive/index/").await.len(), 3);
}

#[tokio::test]
async fn verify_reads_every_page_of_the_tree() {
    let world = World::new().await;
    let folder = world.drive.mkdir("folder").unwrap();
    world.drive.write("a.txt", "text").unwrap();
    let repository = world.repository(&world.backup().await.owner).await;
    let (mut manifest, old_pages) =
        (repository.manifest("latest").await.unwrap(), world.keys("drive/tree/").await);
    let tree = repository.tree(manifest.drives[0].root_page);
    let folder = tree.get(&folder).await.unwrap().unwrap();
    // With ids this long, a few folders fill pages that hold nothing but the way from an id to its
    // record.
    let ids = (0..40).map(|number| format!("{number:08000}"));
    let edits = ids.map(|id| (id.clone(), Edit::Put(Record { id, ..folder.clone() }.into())));
    manifest.drives[0].root_page = tree.apply(edits.collect()).await.unwrap();
    manifest.snapshot_id = new_snapshot_id(Workload::Drive, manifest.created_at, "by hand", None);
    repository.publish(&manifest).await.unwrap();
    assert!(world.svc.drive().verify(ADA, &manifest.snapshot_id).await.unwrap().is_intact());

    let pages: Vec<_> = world
        .keys("drive/tree/")
        .await
        .into_iter()
        .filter(|key| !old_pages.contains(key))
        .collect();
    assert!(pages.len() > 5, "{pages:?}");
    for key in pages {
        let flip = || rewrite(&world.bucket().join(&key), |bytes| *bytes.last_mut().unwrap() ^= 1);
        flip();
        let result = world.svc.drive().verify(ADA, &manifest.snapshot_id).await.unwrap();
        assert!(
            !result.is_intact() && result.errors.iter().any(|it| it.reason.contains(&key)),
            "{result:#?}"
        );
        flip();
    }
}
