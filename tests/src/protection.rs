//! Erasure, locks and keys on a versioned bucket. The same scenarios run on the fake and on real S3 servers.

use std::ops::Deref;
use std::sync::Arc;

use svc_shared::ErrorKind;
use svc_shared::internals::clock::Clock;
use svc_shared::internals::store::{Removal, Store, Version};

use crate::conformance::store::write;
use crate::world::{ADA, World, fill, snapshot_id};

pub const KEY: &str = "_meta/dek.enc";
const BOB: &str = "bob@example.com";

/// Declares a test for each scenario. `$store` is given whether the bucket is to have Object Lock, and the clock.
#[macro_export]
macro_rules! protection_scenarios {
    ($store:expr) => {
        $crate::protection_scenarios!($store;
            an_erase_leaves_nothing_of_the_owner_and_all_of_the_neighbours: false,
            deleting_a_snapshot_removes_every_version_of_its_manifest_and_no_more: false,
            a_purge_empties_the_bucket_and_the_next_backup_starts_afresh: false,
            a_truncated_key_stops_everything_and_is_never_replaced: false
        );
    };
    ($store:expr; $($name:ident: $object_lock:literal),*) => {$(
        #[tokio::test]
        async fn $name() {
            let world = $crate::protection::Versioned::new(async |clock| ($store)($object_lock, clock).await).await;
            $crate::protection::$name(world).await;
        }
    )*};
}

/// A world whose store keeps versions.
pub struct Versioned<S> {
    pub world: World,
    pub store: Arc<S>,
}

impl<S> Deref for Versioned<S> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl<S: Store + 'static> Versioned<S> {
    pub async fn new(store: impl AsyncFnOnce(Arc<dyn Clock>) -> S) -> Self {
        let mut world = World::new().await;
        let store = Arc::new(store(world.clock.clone()).await);
        let connected = world.connect(|_, overrides| {
            // So that a few files take several batches.
            overrides.limits.items_per_round = 5;
            overrides.store = Some(store.clone());
        });
        world.svc = connected.await.unwrap();
        Self { world, store }
    }

    pub async fn versions(&self, prefix: &str) -> Vec<Version> {
        self.store.list_versions(prefix, None, 100_000).await.unwrap()
    }

    /// The directory of Ada's objects of one kind.
    pub fn adas(&self, purpose: &str) -> String {
        format!("drive/{purpose}/{}/", self.ada.id())
    }

    /// Deletes without a version id, as `aws s3 rm` does.
    pub async fn hide(&self, prefix: &str) {
        let current = self.versions(prefix).await.into_iter().filter(|it| it.is_latest && !it.is_delete_marker);
        let current: Vec<_> = current.map(|version| Version { version_id: None, ..version }).collect();
        assert!(!current.is_empty(), "there is nothing under {prefix}");
        assert!(self.store.delete_versions(&current).await.unwrap().iter().all(|it| *it == Removal::Deleted));
    }

    /// Takes two snapshots of Ada's drive, and answers their ids.
    pub async fn two_snapshots(&self) -> [String; 2] {
        fill(&self.drive, &["/a.txt", "/b.txt", "/old/c.txt", "/old/d.txt", "/gone.txt"]);
        let first = snapshot_id(&self.backup().await);
        self.drive.write("/a.txt", "changed").unwrap();
        self.drive.delete("/gone.txt").unwrap();
        [first, snapshot_id(&self.backup().await)]
    }

    pub async fn back_up_bob(&self) {
        fill(&self.tenant.add_user(BOB).drive(), &["/a.txt", "/his.txt"]);
        assert!(self.svc.drive().backup(BOB, Default::default()).await.unwrap().healthy);
    }

    /// Begins an upload with one part.
    async fn leave_upload(&self, key: &str) {
        let upload = self.store.start_upload(key).await.unwrap();
        self.store.upload_part(&upload, 1, "part".into()).await.unwrap().unwrap();
    }

    async fn uploads(&self) -> Vec<String> {
        self.store.list_uploads("").await.unwrap().into_iter().map(|open| open.upload.key).collect()
    }
}

pub async fn an_erase_leaves_nothing_of_the_owner_and_all_of_the_neighbours(world: Versioned<impl Store + 'static>) {
    world.two_snapshots().await;
    world.back_up_bob().await;
    let ada = world.ada.id();
    for directory in ["drive/staging", "drive/of-a-later-release", "_meta/replication"] {
        for key in [format!("{directory}/{ada}/x"), format!("{directory}/{ada}0/x"), format!("{directory}/{ada}-/x")] {
            write(&*world.store, &key, "old").await;
            write(&*world.store, &key, "new").await;
        }
    }
    let neighbours_upload = format!("drive/staging/{ada}0/big");
    for key in [format!("drive/staging/{ada}/big"), format!("drive/data/{ada}/big"), neighbours_upload.clone()] {
        world.leave_upload(&key).await;
    }
    world.hide(&world.adas("data")).await;
    let (hers, others): (Vec<_>, Vec<_>) =
        world.versions("").await.into_iter().partition(|version| version.key.contains(&format!("/{ada}/")));

    let result = world.svc.drive().delete_data(&ada.to_uppercase()).await.unwrap();

    assert_eq!(world.versions("").await, others);
    assert_eq!(world.uploads().await, [neighbours_upload]);
    let data = hers.iter().filter(|version| !version.is_delete_marker && !version.key.ends_with("/lease.json"));
    let (count, bytes) = data.fold((0, 0), |(count, bytes), version| (count + 1, bytes + version.size));
    assert_eq!((result.deleted_manifests, result.deleted_objects, result.deleted_bytes), (2, count - 2, bytes));
    assert_eq!((result.is_complete(), result.aborted_uploads, result.key_deleted), (true, 2, None));
    assert!(world.svc.drive().verify(BOB, "latest").await.unwrap().is_intact());
    assert_eq!(world.backup_exactly().await.summary.files_stored, 4);
}

pub async fn deleting_a_snapshot_removes_every_version_of_its_manifest_and_no_more(
    world: Versioned<impl Store + 'static>,
) {
    let [first, second] = world.two_snapshots().await;
    let manifest = format!("{}{first}.json", world.adas("manifests"));
    write(&*world.store, &manifest, "unreadable").await;
    world.hide(&manifest).await;
    let blobs = world.versions(&world.adas("data")).await;

    let result = world.svc.drive().delete_snapshot(ADA, &first).await.unwrap();

    assert_eq!((result.deleted_manifests, result.deleted_objects, result.is_complete()), (2, 0, true));
    assert_eq!((world.versions(&manifest).await, world.versions(&world.adas("data")).await), (vec![], blobs));
    assert_eq!(world.restored(&second).await, world.live());
    let again = world.svc.drive().delete_snapshot(ADA, &first).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);

    assert_eq!(world.svc.drive().delete_snapshot(ADA, "latest").await.unwrap().snapshot_id, Some(second));
    assert_eq!(world.backup_exactly().await.summary.files_stored, 0);
}

pub async fn a_purge_empties_the_bucket_and_the_next_backup_starts_afresh(world: Versioned<impl Store + 'static>) {
    world.two_snapshots().await;
    world.back_up_bob().await;
    for key in ["stray", "mail/data/x/1", "drive/data/NOBODY/1", "drive/data/loose", "site/data/h,1,2/1"] {
        write(&*world.store, key, "x").await;
    }
    world.hide("stray").await;
    world.leave_upload("elsewhere/big").await;
    let old_key = world.store.get(KEY).await.unwrap().unwrap().bytes;

    let result = world.svc.purge().await.unwrap();

    assert_eq!((world.versions("").await, world.uploads().await), (vec![], vec![]));
    assert_eq!((result.deleted_manifests, result.aborted_uploads, result.key_deleted), (3, 1, Some(true)));
    assert_eq!(world.svc.drive().list_snapshots(ADA).await.unwrap_err().kind(), ErrorKind::NoBackups);
    assert_eq!(world.svc.purge().await.unwrap().deleted_objects, 0);
    // The same process, which has had the old key in its memory.
    world.backup_exactly().await;
    assert_ne!(world.store.get(KEY).await.unwrap().unwrap().bytes, old_key);
}

pub async fn a_truncated_key_stops_everything_and_is_never_replaced(world: Versioned<impl Store + 'static>) {
    world.two_snapshots().await;
    let whole = world.store.get(KEY).await.unwrap().unwrap().bytes;
    write(&*world.store, KEY, whole.slice(..60)).await;
    let before = world.versions("").await;

    let drive = world.svc.drive();
    for error in [
        drive.backup(ADA, Default::default()).await.unwrap_err(),
        drive.verify(ADA, "latest").await.unwrap_err(),
        drive.delete_data(ADA).await.unwrap_err(),
        world.svc.purge().await.unwrap_err(),
    ] {
        assert!(
            error.kind() == ErrorKind::Corrupt && error.to_string().contains("Failed to parse DEK blob"),
            "{error}"
        );
    }
    assert_eq!(world.versions("").await, before);

    write(&*world.store, KEY, whole).await;
    assert_eq!(world.restored("latest").await, world.live());
}
