//! An owner's objects as the store lists them, rather than as snapshots name them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Repository;
use super::owners::directory_names;
use crate::error::Result;
use crate::format::layout::{self, ObjectKind, is_own};
use crate::model::Volume;
use crate::store::ObjectVersion;

/// The kinds of object that backups are made of. An object only names objects of the kinds after
/// its own, or pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InventoryKind {
    Manifests,
    Indexes,
    Pages,
    Blobs,
    /// The marks of damaged blobs, under the blobs' names. This and the kinds below are no part of
    /// a backup.
    Damage,
    /// The notes of blobs that a copy has left out, under the blobs' names.
    Gaps,
    /// The statuses of snapshots that have been copied, named `SNAPSHOT/REPLICA.json`.
    ReplicationStatuses,
}

impl InventoryKind {
    /// The kinds that snapshots need, in the order in which they can be deleted.
    pub const OF_BACKUPS: [Self; 4] = [Self::Manifests, Self::Indexes, Self::Pages, Self::Blobs];

    fn object_kind(self) -> ObjectKind {
        match self {
            Self::Manifests => ObjectKind::Manifest,
            Self::Indexes => ObjectKind::Index,
            Self::Pages => ObjectKind::Page,
            Self::Blobs => ObjectKind::Blob,
            Self::Damage => ObjectKind::DamageMark,
            Self::Gaps => ObjectKind::Gap,
            Self::ReplicationStatuses => ObjectKind::Replication,
        }
    }
}

/// Every version and delete marker of one key, newest first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredObject {
    pub key: String,
    pub versions: Vec<ObjectVersion>,
}

impl StoredObject {
    /// Returns its name within its directory.
    pub fn name(&self) -> &str {
        self.key.rsplit_once('/').map_or(&self.key, |(_, name)| name)
    }

    /// Returns the id of the file whose index it is.
    pub fn file_id(&self) -> String {
        layout::decode_segment(layout::parse(&self.key).id().unwrap_or_default())
    }

    /// Returns the name of its directory, which for a replication status is the id of its snapshot.
    pub fn parent(&self) -> &str {
        self.key.rsplit('/').nth(1).unwrap_or_default()
    }

    /// Returns the newest version that is no delete marker.
    pub fn content(&self) -> Option<&ObjectVersion> {
        self.versions.iter().find(|version| !version.is_delete_marker)
    }

    /// Returns whether it has content, and a delete marker on top.
    pub fn is_hidden(&self) -> bool {
        self.content().is_some_and(|version| !version.is_latest)
    }

    /// Returns the size of all its versions, counted as one object. Delete markers count for
    /// nothing.
    pub fn volume(&self) -> Volume {
        let bytes = self.versions.iter().map(|version| version.size).sum();
        self.content().map_or_else(Volume::default, |_| Volume::of_one(bytes))
    }
}

/// One page of a listing.
pub struct InventoryPage {
    pub objects: Vec<StoredObject>,
    /// The name to go on after; `None` at the end.
    pub next: Option<String>,
}

impl Repository {
    /// Returns the objects after the name `after` that have about `limit` versions between them.
    /// Foreign objects are left out.
    pub async fn inventory(
        &self,
        kind: InventoryKind,
        after: Option<&str>,
        limit: usize,
    ) -> Result<InventoryPage> {
        let directory = self.directory_of(kind);
        let after = after.map(|name| format!("{directory}{name}"));
        let (mut versions, next) =
            self.store.list_whole_keys(&directory, after, limit.max(2)).await?;
        let next = next.and_then(|key| key.strip_prefix(&directory).map(str::to_owned));
        versions.retain(|version| {
            let parsed = layout::parse(&version.key);
            parsed.kind == kind.object_kind() && parsed.id().is_some() && is_own(&version.key)
        });
        let objects = versions.chunk_by(|a, b| a.key == b.key).map(|versions| StoredObject {
            key: versions[0].key.clone(),
            versions: versions.to_vec(),
        });
        Ok(InventoryPage { objects: objects.collect(), next })
    }

    /// Reads a manifest or an index, from behind a delete marker if need be. Returns `None` if it
    /// is gone.
    pub async fn read_listed<T: DeserializeOwned>(
        &self,
        object: &StoredObject,
    ) -> Result<Option<T>> {
        let Some(version) = object.content() else { return Ok(None) };
        self.read_version(version).await
    }

    /// Returns whether a restore would find an object. Only one that has been locked is read from
    /// behind a delete marker.
    pub async fn is_readable(&self, object: &StoredObject) -> Result<bool> {
        if object.is_hidden() {
            return Ok(self.store.locked_version(&object.key).await?.is_some());
        }
        Ok(object.content().is_some())
    }

    /// Returns how much the current objects of a kind take.
    pub async fn volume_of(&self, kind: InventoryKind) -> Result<Volume> {
        let mut volume = Volume::default();
        self.store
            .each_own(&self.directory_of(kind), |entry| volume.add(Volume::of_one(entry.size)))
            .await?;
        Ok(volume)
    }

    /// Returns the checkpoint of each job of this owner that has run objects, with the job's id.
    pub async fn checkpoints(&self) -> Result<Vec<(String, ObjectVersion)>> {
        let (directory, mut found) = (self.layout.runs(), Vec::new());
        for job_id in directory_names(&*self.store, &directory).await? {
            let key =
                super::RunObjects::new(self, Some(&self.owner), &job_id).key(super::Slot::State);
            let newest = self.store.list_versions(&key, None, 1).await?.pop();
            found.extend(
                newest.filter(|version| !version.is_delete_marker).map(|version| (job_id, version)),
            );
        }
        Ok(found)
    }

    /// Returns the name that a file's index has within its directory.
    pub fn index_name(&self, file_id: &str) -> String {
        self.layout.index(file_id).split_off(self.layout.indexes().len())
    }

    /// Returns what the key of every object of a kind starts with.
    pub fn directory_of(&self, kind: InventoryKind) -> String {
        match kind {
            InventoryKind::Manifests => self.layout.manifests(),
            InventoryKind::Indexes => self.layout.indexes(),
            InventoryKind::Pages => self.layout.pages(),
            InventoryKind::Blobs => self.layout.blobs(),
            InventoryKind::Damage => self.layout.damages(),
            InventoryKind::Gaps => self.layout.gaps(),
            InventoryKind::ReplicationStatuses => self.layout.replication(),
        }
    }
}
