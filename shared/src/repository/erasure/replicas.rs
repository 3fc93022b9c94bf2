//! Which replicas have been given an owner's backups, so that an erasure can name them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::crypto::Checksum;
use crate::error::Result;
use crate::format::layout::{self, ObjectKind, REPLICA_MARKER};
use crate::repository::{Bucket, Repository};

/// A replica that a copy has written to or read from. Unlike a snapshot's status sidecar, no prune
/// removes this.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReplicaNote {
    pub name: String,
    /// `None` if the note cannot be read.
    pub location: Option<String>,
}

/// The field that a replica note and a status sidecar have in common.
#[derive(Serialize, Deserialize)]
struct ReplicaLocation {
    location: String,
}

impl Repository {
    /// Notes a replica, unless it is known already.
    pub async fn note_replica(&self, name: &str, location: String) -> Result<()> {
        if !self.has_replica_note(name, &location).await? {
            let key = self.replica_note_key(name, &location);
            let _written_or_there = self.write(&key, &ReplicaLocation { location }, None).await?;
        }
        Ok(())
    }

    /// Returns whether a replica has been noted under this name and location.
    pub async fn has_replica_note(&self, name: &str, location: &str) -> Result<bool> {
        Ok(self.store.size(&self.replica_note_key(name, location)).await?.is_some())
    }

    fn replica_note_key(&self, name: &str, location: &str) -> String {
        self.layout.replica_note(&Checksum::of(location.as_bytes()).short(), name)
    }

    /// Returns every replica that has a note, or else a status sidecar, which is all that release
    /// 0.1 wrote.
    pub async fn noted_replicas(&self) -> Result<BTreeSet<ReplicaNote>> {
        let notes = self.layout.replica_notes();
        let mut keys = Vec::new();
        let mut sidecars = BTreeMap::new();
        let sort = |key: &str| {
            let name = key.strip_suffix(".json")?.rsplit_once('/')?.1;
            (layout::parse(key).kind != ObjectKind::Gap && layout::segment(name) == name)
                .then(|| (name.to_owned(), key.to_owned()))
        };
        let directory = self.layout.replication();
        let listing = self.store.each_own(&directory, |entry| {
            if entry.key.starts_with(&notes) {
                keys.extend(sort(&entry.key));
            } else {
                sidecars.extend(sort(&entry.key));
            }
        });
        listing.await?;
        sidecars.retain(|name, _| keys.iter().all(|(noted, _)| noted != name));

        let mut replicas = BTreeSet::new();
        for (name, key) in keys.into_iter().chain(sidecars) {
            let location = match self.read::<ReplicaLocation>(&key).await {
                Err(error) if error.is_unreadable() => None,
                found => found?.map(|(found, _)| found.location),
            };
            replicas.insert(ReplicaNote { name, location });
        }
        Ok(replicas)
    }

    /// Returns whether any version of anything that a backup is made of is left.
    pub async fn holds_backups(&self) -> Result<bool> {
        for area in self.backup_areas() {
            if self.store.first_own_version(&area.prefix, None).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Bucket {
    /// Returns whether backups have ever been replicated to this store.
    pub async fn is_replica(&self) -> Result<bool> {
        Ok(self.store.size(REPLICA_MARKER).await?.is_some())
    }
}
