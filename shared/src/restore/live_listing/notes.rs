//! What the job has done and found out since a drive was listed.

use super::map::{LiveListing, MapPart};
use crate::error::Result;
use crate::format::fold_name;
use crate::restore::drive_writer::DriveWriter;
use crate::restore::live_folder::LiveFolder;

impl LiveListing {
    /// Records that the job has moved an item or has found a use for it.
    pub fn mark_taken(&mut self, drive: &str, id: &str) -> Result<()> {
        self.map.put(self.key(drive, MapPart::Taken, &[id]), &())
    }

    /// Whether [`Self::mark_taken`] has been called for an item.
    pub async fn is_taken(&self, writer: &DriveWriter<'_>, drive: &str, id: &str) -> Result<bool> {
        Ok(self.get::<()>(writer, drive, MapPart::Taken, &[id]).await?.is_some())
    }

    /// Records that an item is no longer in the folder that it was listed in.
    pub fn mark_moved(&mut self, drive: &str, id: &str) -> Result<()> {
        self.map.put(self.key(drive, MapPart::Moved, &[id]), &())
    }

    /// Whether [`Self::mark_moved`] has been called for an item.
    pub async fn is_moved(&self, writer: &DriveWriter<'_>, drive: &str, id: &str) -> Result<bool> {
        Ok(self.get::<()>(writer, drive, MapPart::Moved, &[id]).await?.is_some())
    }

    /// Records that another live folder takes the place of one of the snapshot's.
    pub fn mark_stand_in(
        &mut self,
        drive: &str,
        snapshot_folder: &str,
        live_folder: &str,
    ) -> Result<()> {
        self.map.put(self.key(drive, MapPart::StandIns, &[snapshot_folder]), &live_folder)
    }

    /// Returns the id that [`Self::mark_stand_in`] has recorded.
    pub async fn stand_in(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        snapshot_folder: &str,
    ) -> Result<Option<String>> {
        self.get(writer, drive, MapPart::StandIns, &[snapshot_folder]).await
    }

    /// Records that a damaged page hides some of what a folder of the snapshot held.
    pub fn mark_incomplete(&mut self, drive: &str, snapshot_folder: &str) -> Result<()> {
        self.map.put(self.key(drive, MapPart::Incomplete, &[""]), &())?;
        self.map.put(self.key(drive, MapPart::Incomplete, &[snapshot_folder]), &())
    }

    /// Whether a damaged page hides some of what a folder of the snapshot held.
    pub async fn is_incomplete(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        snapshot_folder: &str,
    ) -> Result<bool> {
        Ok(self.get::<()>(writer, drive, MapPart::Incomplete, &[snapshot_folder]).await?.is_some())
    }

    /// Whether any folder of the drive has been marked as incomplete.
    pub async fn has_incomplete_folder(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
    ) -> Result<bool> {
        self.is_incomplete(writer, drive, "").await
    }

    /// Returns the folder of that name, if the job has found or made it before.
    pub async fn known_folder(
        &self,
        writer: &DriveWriter<'_>,
        parent: &LiveFolder,
        name: &str,
    ) -> Result<Option<LiveFolder>> {
        self.get(writer, &parent.drive_id, MapPart::Paths, &[&fold_name(&parent.path_of(name))])
            .await
    }

    /// Records the folder that has been found or made for that name.
    pub fn remember_folder(
        &mut self,
        parent: &LiveFolder,
        name: &str,
        folder: &LiveFolder,
    ) -> Result<()> {
        self.map.put(
            self.key(&parent.drive_id, MapPart::Paths, &[&fold_name(&parent.path_of(name))]),
            folder,
        )
    }
}
