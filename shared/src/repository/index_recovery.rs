//! Recovering what a lost version index held, from the bucket's earlier versions of it and from the
//! snapshots.

use super::{IndexDamage, Paths, Repository};
use crate::error::Result;
use crate::format::{FileIndex, IndexRow};

impl Repository {
    /// Returns all that the store still knows of a file's history. Older versions that no snapshot
    /// had as the file's content are only in it if the bucket keeps versions.
    pub async fn recover_index(&self, damage: &IndexDamage) -> Result<FileIndex> {
        let mut index = self.last_sound_index(&damage.record.id).await?;
        let mut rows = Vec::new();
        // A prune may have come between the mark and the repair.
        if let Some(content) = &damage.record.content
            && self.store.size(&self.layout.blob(&content.checksum)).await?.is_some()
        {
            rows.extend(IndexRow::of_content(
                &damage.drive_id,
                damage.path.clone(),
                damage.record.clone(),
            ));
        }
        let ids = self.snapshot_ids().await?;
        rows.extend(self.rows_in(&ids, damage).await?);
        // The newest snapshots may no longer have the file.
        let earlier = &ids[..ids.partition_point(|id| *id < damage.snapshot_id)];
        if earlier.len() < ids.len() {
            rows.extend(self.rows_in(earlier, damage).await?);
        }
        index.merge(&FileIndex { rows, ..FileIndex::default() });
        Ok(index)
    }

    async fn last_sound_index(&self, file_id: &str) -> Result<FileIndex> {
        let versions = self.store.versions_of(&self.layout.index(file_id)).await?;
        for version in versions.iter().filter(|version| !version.is_delete_marker) {
            match self.read_version(version).await {
                Ok(Some(index)) => return Ok(index),
                Err(error) if !error.is_unreadable() => return Err(error),
                _ => {}
            }
        }
        Ok(FileIndex::default())
    }

    /// Goes back from the last of the snapshots to the first that lacks the file. It reads one for
    /// each content that the file has had, since a record names the snapshot that stored its
    /// content.
    async fn rows_in(&self, mut ids: &[String], damage: &IndexDamage) -> Result<Vec<IndexRow>> {
        let mut rows = Vec::new();
        while let Some((id, earlier)) = ids.split_last() {
            ids = earlier;
            let row = match self.row_in(id, damage).await {
                Err(error) if error.is_unreadable() => continue,
                row => row?,
            };
            let Some(row) = row else { break };
            ids = &ids[..ids.partition_point(|id| *id < row.snapshot_id)];
            rows.push(row);
        }
        Ok(rows)
    }

    async fn row_in(&self, snapshot_id: &str, damage: &IndexDamage) -> Result<Option<IndexRow>> {
        let drives = self
            .find_manifest(snapshot_id)
            .await?
            .map(|manifest| manifest.drives)
            .unwrap_or_default();
        let Some(drive) = drives.iter().find(|tree| tree.drive.id == damage.drive_id) else {
            return Ok(None);
        };
        let Some(record) = self.tree(drive.root_page).get(&damage.record.id).await? else {
            return Ok(None);
        };
        let path = Paths::new(self, drive).of(&record).await?.path;
        Ok(IndexRow::of_content(&damage.drive_id, path, record))
    }
}
