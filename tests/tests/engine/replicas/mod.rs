//! Replicating and rehydrating, between two directories.

mod copying;
mod damage;
mod erased;
mod hidden;
mod keys;
mod races;
mod shortcuts;
mod shorthands;
mod waiting;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use svc_shared::internals::Overrides;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::store::{DirectoryStore, Store};
use svc_shared::{
    KeepPolicy, PruneOptions, ReplicaOptions, ReplicaResult, RestoreOptions, Settings, Svc,
};
use svc_tests::conformance::store::keys_under;
use svc_tests::world::{ADA, Contents, World, fill, snapshot_id};

/// The key, and every blob, page, index, manifest and cursor.
const BACKUP_KINDS: [&str; 6] =
    ["dek.enc", "/data/", "/tree/", "/index/", "/manifests/", "delta.json"];

/// A world whose svc knows of a replica called `offsite`.
struct Pair {
    world: World,
    svc: Svc,
}

impl Deref for Pair {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Pair {
    /// With one snapshot of these files, whose content is their path.
    async fn backed_up(paths: &[&str]) -> (Self, String) {
        let world = World::new().await;
        fill(&world.drive, paths);
        let snapshot = snapshot_id(&world.backup().await);
        let svc = world.connect(|settings, _| define_replica(&world, settings)).await.unwrap();
        (Self { world, svc }, snapshot)
    }

    async fn with(&self, change: impl FnOnce(&mut Settings, &mut Overrides)) -> Svc {
        let svc = self.connect(|settings, overrides| {
            define_replica(self, settings);
            change(settings, overrides);
        });
        svc.await.unwrap()
    }

    /// An svc that knows nothing but the replica: it has no ledger, and no primary.
    async fn at_replica(&self) -> Svc {
        self.with(|settings, _| {
            settings.store_endpoint = Some(endpoint(self));
            settings.state_dir = Some(self.directory().join("elsewhere"));
        })
        .await
    }

    fn replica(&self) -> PathBuf {
        self.directory().join("offsite").join(self.bucket().file_name().unwrap())
    }

    fn replica_store(&self) -> Arc<dyn Store> {
        Arc::new(DirectoryStore::new(self.replica()))
    }

    async fn replicate(&self) -> ReplicaResult {
        self.svc.drive().replicate(ADA, offsite()).await.unwrap()
    }

    async fn rehydrate(&self) -> ReplicaResult {
        self.svc.drive().rehydrate(ADA, offsite()).await.unwrap()
    }

    /// Writes a file, and returns the snapshot that has it.
    async fn change(&self, path: &str, content: &str) -> String {
        self.drive.write(path, content).unwrap();
        snapshot_id(&self.backup().await)
    }

    /// What a snapshot gives when it is verified and restored from the replica alone.
    async fn restored_from_replica(&self, snapshot: &str) -> Contents {
        let svc = self.at_replica().await;
        let verified = svc.drive().verify(ADA, snapshot).await.unwrap();
        assert!(verified.is_intact(), "{verified:#?}");
        let address = format!("heir{}@example.com", fastrand::u64(..));
        let heir = self.tenant.add_user(&address);
        let mut options = RestoreOptions::new(snapshot);
        (options.target, options.destination) = (Some(address), Some("/".into()));
        assert_eq!(svc.drive().restore(ADA, options).await.unwrap().errors, []);
        heir.drive().contents("/").unwrap()
    }

    fn destroy_primary(&self) {
        std::fs::remove_dir_all(self.bucket()).unwrap();
    }

    fn blob(&self, content: &str) -> String {
        format!("drive/data/{}/{}", self.ada.id(), Checksum::of(content.as_bytes()))
    }

    fn cursor(&self) -> String {
        format!("drive/_meta/{}/delta.json", self.ada.id())
    }

    async fn assert_stores_are_alike(&self) {
        let (primary, replica) =
            (backups_in(&self.bucket()).await, backups_in(&self.replica()).await);
        assert_eq!(Vec::from_iter(primary.keys()), Vec::from_iter(replica.keys()));
        assert!(primary == replica, "some object is not the same, byte for byte");
    }
}

fn offsite() -> ReplicaOptions {
    ReplicaOptions::new("offsite")
}

fn only(snapshot: &str) -> ReplicaOptions {
    let mut options = offsite();
    options.snapshot_id = Some(snapshot.to_owned());
    options
}

fn keep_last() -> PruneOptions {
    let mut policy = KeepPolicy::default();
    policy.keep_last = 1;
    PruneOptions::new(policy)
}

fn endpoint(world: &World) -> String {
    format!("file://{}", world.directory().join("offsite").display())
}

fn define_replica(world: &World, settings: &mut Settings) {
    let mut replica = Settings::default();
    replica.store_endpoint = Some(endpoint(world));
    settings.replicas.insert("offsite".into(), replica);
}

async fn objects_in(bucket: &Path) -> BTreeMap<String, Vec<u8>> {
    let keys = keys_under(&DirectoryStore::new(bucket.to_owned()), "").await;
    keys.into_iter().map(|key| (key.clone(), std::fs::read(bucket.join(key)).unwrap())).collect()
}

async fn backups_in(bucket: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut objects = objects_in(bucket).await;
    objects.retain(|key, _| BACKUP_KINDS.iter().any(|kind| key.contains(kind)));
    objects
}

fn flip_a_bit(object: &Path) {
    let mut bytes = std::fs::read(object).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(object, bytes).unwrap();
}
