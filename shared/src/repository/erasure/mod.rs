//! The bucket as an erasure sees it: by the shape of its keys, old versions included, and without
//! the data key.
//!
//! It may import the rest of `repository`, and whatever that may.

mod history;
mod redaction;
mod replicas;

use serde::{Deserialize, Serialize};

pub use self::history::{ErasureDetails, ErasureEventKind, ErasureHistory, SealedErasureEvent};
pub use self::redaction::{NameTags, RedactedBatch, SharedRecords};
pub use self::replicas::ReplicaNote;
use super::owners::{BACKUP_PURPOSES, Counting, FoundDirectory, next_directory};
use super::{Bucket, Repository};
use crate::error::{ErrorKind, Result};
use crate::format::layout::{self, AUDIT, DATA_KEY, INDEX, META, ObjectKind, REPORTS, RUNS};
use crate::model::Owner;
use crate::store::OpenUpload;
use crate::util::in_parallel;

/// What an object is for, which decides when an erasure deletes it and when it spares it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErasureRole {
    Cursor,
    Manifest,
    Index,
    /// A page or a blob.
    Content,
    /// A damage mark or a gap note, which keeps backups and copies from relying on a blob.
    DamageNote,
    Lease,
    Audit,
    DataKey,
    /// Whatever no backup needs, svc's own or not.
    Other,
}

impl ErasureRole {
    fn of(key: &str) -> Self {
        match layout::parse(key).kind {
            ObjectKind::Cursor => Self::Cursor,
            ObjectKind::Lease => Self::Lease,
            ObjectKind::Manifest => Self::Manifest,
            ObjectKind::Index => Self::Index,
            ObjectKind::Page | ObjectKind::Blob => Self::Content,
            ObjectKind::DamageMark | ObjectKind::Gap => Self::DamageNote,
            ObjectKind::Audit => Self::Audit,
            ObjectKind::DataKey => Self::DataKey,
            _ => Self::Other,
        }
    }
}

/// The objects of one role under one prefix.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ErasureArea {
    pub prefix: String,
    pub role: ErasureRole,
}

impl ErasureArea {
    fn new(prefix: impl Into<String>, role: ErasureRole) -> Self {
        Self { prefix: prefix.into(), role }
    }

    /// Returns the area of everything but owners' backups, [`Self::before_key`] and the data key.
    pub fn remainder() -> Self {
        Self::new("", ErasureRole::Other)
    }

    /// Returns what a purge deletes just before the key: damage markers that belong to no backup,
    /// and the audit trail.
    pub fn before_key() -> [Self; 2] {
        [Self::new("", ErasureRole::DamageNote), Self::new(AUDIT, ErasureRole::Audit)]
    }

    /// Returns the area of the wrapped data key, which a purge deletes last.
    pub fn data_key() -> Self {
        Self::new(DATA_KEY, ErasureRole::DataKey)
    }

    pub fn contains(&self, key: &str) -> bool {
        key.starts_with(&self.prefix) && ErasureRole::of(key) == self.role
    }
}

impl Repository {
    /// Returns the owner's backups in the order of deletion. Nothing refers to an object of an
    /// earlier area, so what is left at any moment is whole.
    pub fn backup_areas(&self) -> Vec<ErasureArea> {
        let layout = &self.layout;
        vec![
            ErasureArea::new(layout.cursor(), ErasureRole::Cursor),
            ErasureArea::new(layout.manifests(), ErasureRole::Manifest),
            ErasureArea::new(layout.directory(INDEX), ErasureRole::Index),
            ErasureArea::new(layout.pages(), ErasureRole::Content),
            ErasureArea::new(layout.blobs(), ErasureRole::Content),
            ErasureArea::new(layout.damages(), ErasureRole::DamageNote),
            ErasureArea::new(layout.gaps(), ErasureRole::DamageNote),
        ]
    }

    /// Returns everything else of the owner's but the lease. The bucket is asked for its
    /// directories, so none can be forgotten here.
    pub async fn other_areas(&self) -> Result<Vec<ErasureArea>> {
        // An erasure gets this far only if every hold has been removed.
        let outside = [self.layout.replication(), layout::holds_of(self.owner.id())];
        let mut areas = Vec::from(outside.map(|it| ErasureArea::new(it, ErasureRole::Other)));
        let workload = format!("{}/", self.owner.workload());
        let mut after = None;
        while let Some(FoundDirectory { name: purpose, .. }) =
            next_directory(&*self.store, &workload, after.as_deref(), Counting::AllVersions).await?
        {
            if purpose == META || !BACKUP_PURPOSES.contains(&&*purpose) {
                areas.push(ErasureArea::new(self.layout.directory(&purpose), ErasureRole::Other));
            }
            after = Some(purpose);
        }
        Ok(areas)
    }

    pub fn lease_area(&self) -> ErasureArea {
        ErasureArea::new(self.layout.lease(), ErasureRole::Lease)
    }

    pub fn snapshot_area(&self, snapshot_id: &str) -> ErasureArea {
        ErasureArea::new(self.layout.manifest(snapshot_id), ErasureRole::Manifest)
    }

    /// Removes the run objects and reports of the owner's jobs from a store that holds nothing
    /// else.
    pub async fn discard_jobs(&self) -> Result<()> {
        for purpose in [RUNS, REPORTS] {
            match self.erase(&self.layout.directory(purpose)).await {
                Err(error) if error.kind() == ErrorKind::NoBackups => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

impl Bucket {
    /// Drops from a list of a tenant's result the entries of those who have been erased while it
    /// was made. An entry holds an address, and perhaps a path.
    pub async fn drop_erased<T>(
        &self,
        entries: &mut Vec<T>,
        owner_of: fn(&T) -> &Owner,
    ) -> Result<()> {
        if entries.is_empty() || self.erasure_keys().await?.is_empty() {
            return Ok(());
        }
        let repositories =
            Vec::from_iter(entries.iter().map(|it| self.repository(owner_of(it).clone())));
        let histories = repositories.iter().map(Repository::erasure_history);
        let mut histories = in_parallel(self.width, histories).await?.into_iter();
        entries.retain(|_| histories.next().is_some_and(|it| it.erased_since().is_none()));
        Ok(())
    }

    /// Returns the open multipart uploads of one owner, or all of them.
    pub async fn uploads_of(&self, owner: Option<&Owner>) -> Result<Vec<OpenUpload>> {
        let Some(owner) = owner else { return self.store.list_uploads("").await };
        let mut uploads = self.store.list_uploads(&format!("{}/", owner.workload())).await?;
        uploads.retain(|open| layout::parse(&open.upload.key).owner.as_ref() == Some(owner));
        Ok(uploads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_svc_cannot_have_written_belongs_to_no_owner() {
        for (key, role) in [
            ("drive/data/ada/1f", ErasureRole::Content),
            ("site/manifests/h,1,2/s.json", ErasureRole::Manifest),
            ("drive/_meta/a%40b/delta.json", ErasureRole::Cursor),
            ("drive/damage/ada/1f", ErasureRole::DamageNote),
            ("_meta/replication/ada/gaps/1f", ErasureRole::DamageNote),
            ("_meta/replication/gaps/s/far.json", ErasureRole::Other),
            ("_meta/audit/1-purge-j.began", ErasureRole::Audit),
            ("drive/runs/ada/job/state", ErasureRole::Other),
            ("drive/data/ADA/1f", ErasureRole::Other),
            ("drive/data/a@b/1f", ErasureRole::Other),
            ("drive/data//1f", ErasureRole::Other),
            ("drive/data/ada", ErasureRole::Other),
            ("teams/data/ada/1f", ErasureRole::Other),
            ("_meta/dek.enc", ErasureRole::DataKey),
            ("_meta/dek.enc.bak", ErasureRole::Other),
        ] {
            assert_eq!(ErasureRole::of(key), role, "{key}");
        }
    }
}
