//! Records of what unfinished backups have downloaded. They are part of no snapshot, and only save
//! the next backup from downloading it again. They lie among the run objects, and expire like
//! those.

use serde::{Deserialize, Serialize};

use super::{PutOutcome, Repository};
use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::format::layout::segment;
use crate::format::{Content, StoredVersion};
use crate::model::VersionPolicy;
use crate::util::in_parallel;

/// No job's id begins with an underscore.
const DIRECTORY: &str = "_kept/";
/// Each holds a batch of files.
const OBJECTS_PER_ROUND: usize = 128;

/// One file's downloads.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeptDownload {
    pub drive_id: String,
    pub file_id: String,
    pub content: Content,
    pub put_outcome: PutOutcome,
    pub versions: Vec<StoredVersion>,
    /// How much of all that was new to the store.
    pub new_bytes: u64,
    /// Which older versions were asked for, if none of them failed.
    pub versions_done: Option<VersionPolicy>,
    /// Whether the run was a full one, which downloads even what is stored.
    pub was_forced: bool,
}

impl KeptDownload {
    /// Returns the names of the blobs of the older versions and of the content.
    pub fn blobs(&self) -> impl Iterator<Item = Checksum> {
        let versions = self.versions.iter().flat_map(StoredVersion::blobs);
        versions.map(|blob| blob.checksum).chain([self.content.checksum])
    }
}

/// What one listing has found.
pub struct KeptRound {
    pub files: Vec<KeptDownload>,
    /// Whether there were any objects, readable or not.
    pub has_objects: bool,
    /// Where the next round starts, if there may be one.
    pub next: Option<String>,
}

/// Where a batch of downloads is from.
pub struct KeptName {
    /// Whether the run was limited to one folder.
    pub is_scoped: bool,
    pub page: u32,
    pub batch: u32,
}

impl Repository {
    /// Keeps one batch, whose files are all of one drive. Safe to repeat.
    pub async fn keep_downloads(&self, name: KeptName, files: &[KeptDownload]) -> Result<()> {
        let Some(first) = files.first() else { return Ok(()) };
        let prefix = self.kept_prefix(&first.drive_id, name.is_scoped);
        // A later download sorts after an earlier one.
        let key = format!(
            "{prefix}{}-{:010}-{}",
            segment(&first.content.snapshot_id),
            name.page,
            name.batch
        );
        self.write(&key, &files, None).await.map(drop)
    }

    /// Returns one round of the downloads after the position `after`. Unreadable records are
    /// skipped.
    pub async fn kept_downloads(&self, after: Option<&str>) -> Result<KeptRound> {
        let entries = self.store.list_own(&self.kept_directory(), after, OBJECTS_PER_ROUND).await?;
        let reads = entries.iter().map(|entry| async {
            match self.read::<Vec<KeptDownload>>(&entry.key).await {
                // Those files are downloaded again.
                Err(error) if error.is_unreadable() => Ok(Vec::new()),
                files => Ok::<_, Error>(files?.map(|(files, _)| files).unwrap_or_default()),
            }
        });
        let files = in_parallel(self.width, reads).await?.into_iter().flatten().collect();
        let next = if entries.len() == OBJECTS_PER_ROUND {
            entries.last().map(|last| last.key.clone())
        } else {
            None
        };
        Ok(KeptRound { files, has_objects: !entries.is_empty(), next })
    }

    /// Removes the records of a drive that a run has listed to the end. A run of one folder leaves
    /// what runs of the whole drive kept.
    pub async fn discard_kept_downloads(&self, drive_id: &str, is_scoped: bool) -> Result<()> {
        self.erase(&self.kept_prefix(drive_id, is_scoped)).await
    }

    /// Removes the records of every drive. The blobs stay.
    pub async fn discard_all_kept_downloads(&self) -> Result<()> {
        self.erase(&self.kept_directory()).await
    }

    fn kept_directory(&self) -> String {
        self.layout.runs() + DIRECTORY
    }

    /// Returns the prefix of a drive's records. That for the whole drive also covers that for a
    /// folder.
    fn kept_prefix(&self, drive_id: &str, is_scoped: bool) -> String {
        let drive = Checksum::of(drive_id.as_bytes()).short();
        format!("{}{drive}-{}", self.kept_directory(), if is_scoped { "folder-" } else { "" })
    }
}
