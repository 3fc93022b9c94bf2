//! Large blobs. Their name is not known until their last byte, so they are uploaded to staging and
//! then copied.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::parts::{Sealer, StoredPart, UploadProgress};
use super::{PutOutcome, Repository};
use crate::clock::TimeExt;
use crate::crypto::{Checksum, FRAME_SIZE, FrameHeader, Hasher, random_hex};
use crate::error::{Error, Result};
use crate::store::{
    Completion, Condition, ETag, MAX_PARTS, MAX_SINGLE_COPY, MIN_PART_SIZE, ObjectVersion, Upload,
};

const MIN_FRAMES_PER_PART: u64 = 8;
/// Small enough that one copy fits well within the end of an invocation.
const COPY_PART_SIZE: u64 = 256 << 20;
const STALE_AFTER: Duration = Duration::from_secs(24 * 3600);
const LEFTOVERS_AT_ONCE: usize = 1000;

/// A large blob on its way into the store. It is its own checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct Staging {
    upload: Upload,
    header: FrameHeader,
    part_size: u64,
    parts: Vec<ETag>,
    hasher: Hasher,
    size: u64,
    /// How much the frames hold, which is less than `size` if the content is compressed.
    stored_size: u64,
    phase: StagingPhase,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StagingPhase {
    Filling,
    Filled,
    Staged,
    Copying { upload: Upload, parts: Vec<ETag> },
}

/// Where one step of promotion has led.
pub enum Promotion {
    Underway,
    Done(PutOutcome),
    /// The upload was aborted or overwritten. The content has to be fetched again.
    Lost,
}

impl Staging {
    /// Starts a multipart upload in staging. `expected_size` only chooses the size of the parts.
    pub async fn start(
        repository: &Repository,
        job_id: &str,
        item_id: &str,
        expected_size: u64,
    ) -> Result<Self> {
        let key = repository
            .layout
            .staged(item_id, &format!("{}{}", random_hex::<4>()?, job_tag(job_id)));
        Ok(Self {
            upload: repository.store.start_upload(&key).await?,
            header: FrameHeader::generate()?,
            part_size: part_size(expected_size),
            parts: Vec::new(),
            hasher: Hasher::default(),
            size: 0,
            stored_size: 0,
            phase: StagingPhase::Filling,
        })
    }

    /// Returns how much memory staging a file of `size` bytes takes.
    pub fn memory_for(size: u64) -> u64 {
        part_size(size)
    }

    /// Returns the size of a full part's plaintext.
    pub fn part_size(&self) -> usize {
        self.part_size as usize
    }

    /// Returns how much plaintext has been stored so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns the checksum of the plaintext that has been stored so far.
    pub fn checksum(&self) -> Checksum {
        self.hasher.checksum()
    }

    /// Returns whether the last part is still to come.
    pub fn is_filling(&self) -> bool {
        matches!(self.phase, StagingPhase::Filling)
    }

    /// Returns a sealer that goes on from the parts that are stored.
    pub fn sealer(&self, repository: &Repository) -> Sealer {
        Sealer {
            key: repository.key.clone(),
            scope: repository.layout.blobs(),
            upload: self.upload.clone(),
            part_size: self.part_size(),
            progress: UploadProgress {
                header: self.header.clone(),
                parts: self.parts.len() as u32,
                size: self.size,
                stored_size: self.stored_size,
                hasher: self.hasher.clone(),
            },
        }
    }

    /// Counts a part as stored. Parts must be added in the order in which they were sealed.
    pub fn add(&mut self, part: StoredPart) {
        self.parts.push(part.etag);
        if part.progress.stored_size - self.stored_size < self.part_size {
            self.phase = StagingPhase::Filled;
        }
        self.header = part.progress.header;
        self.hasher = part.progress.hasher;
        self.size = part.progress.size;
        self.stored_size = part.progress.stored_size;
    }

    /// Takes one step towards the blob's own name. Any step may be repeated.
    pub async fn promote(
        &mut self,
        repository: &Repository,
        max_single_copy: u64,
    ) -> Result<Promotion> {
        let (store, checksum) = (&repository.store, self.checksum());
        let (staged, blob) = (&self.upload.key, repository.layout.blob(&checksum));
        let object_size = FrameHeader::object_size(self.stored_size);
        let outcome = match &mut self.phase {
            StagingPhase::Filling => Promotion::Lost,
            StagingPhase::Filled if repository.has_blob(&checksum).await? => {
                Promotion::Done(PutOutcome::Duplicate)
            }
            StagingPhase::Filled => {
                let completion =
                    store.complete_upload(&self.upload, &self.parts, Condition::Always).await?;
                if store.size(staged).await? == Some(object_size) {
                    self.phase = StagingPhase::Staged;
                    return Ok(Promotion::Underway);
                }
                if completion == Completion::Completed {
                    return Err(not_stored(repository, staged));
                }
                Promotion::Lost
            }
            StagingPhase::Staged if object_size <= max_single_copy.min(MAX_SINGLE_COPY) => {
                let copied =
                    store.copy(staged, &blob, repository.condition_for(&checksum).await?).await?;
                arrived(repository, &checksum, object_size, copied).await?
            }
            StagingPhase::Staged => {
                self.phase = StagingPhase::Copying {
                    upload: store.start_upload(&blob).await?,
                    parts: Vec::new(),
                };
                return Ok(Promotion::Underway);
            }
            StagingPhase::Copying { upload, parts } => {
                let part_size = copy_part_size(object_size, max_single_copy);
                let start = parts.len() as u64 * part_size;
                let mut completed = Completion::Lost;
                if start >= object_size {
                    completed = store
                        .complete_upload(upload, parts, repository.condition_for(&checksum).await?)
                        .await?;
                } else {
                    let range = start..object_size.min(start + part_size);
                    if let Some(etag) =
                        store.copy_part(upload, parts.len() as u32 + 1, staged, range).await?
                    {
                        parts.push(etag);
                        return Ok(Promotion::Underway);
                    }
                }
                arrived(repository, &checksum, object_size, completed).await?
            }
        };
        self.discard(repository).await?;
        Ok(outcome)
    }

    /// Removes what this upload has put in the store, and nothing else. What the store refuses is
    /// left to expire.
    pub async fn discard(&self, repository: &Repository) -> Result<()> {
        let removal = async {
            match &self.phase {
                StagingPhase::Filling | StagingPhase::Filled => {
                    repository.store.abort_upload(&self.upload).await?
                }
                StagingPhase::Copying { upload, .. } => {
                    repository.store.abort_upload(upload).await?
                }
                StagingPhase::Staged => {}
            }
            repository.erase(&self.upload.key).await
        };
        match removal.await {
            Err(error) if !error.is_transient() => {
                let key = &self.upload.key;
                tracing::warn!(key, %error, "a staged upload could not be removed");
                Ok(())
            }
            outcome => outcome,
        }
    }
}

/// Checks that a copy has made the blob. Nothing may refer to a blob until the store has shown it,
/// whatever the reply to the copy said.
async fn arrived(
    repository: &Repository,
    checksum: &Checksum,
    size: u64,
    completion: Completion,
) -> Result<Promotion> {
    let key = repository.layout.blob(checksum);
    let stored = repository.store.size(&key).await?;
    match completion {
        Completion::Completed if stored == Some(size) => {
            repository.clear_damage(checksum).await?;
            Ok(Promotion::Done(PutOutcome::New))
        }
        Completion::Rejected if stored.is_some() => Ok(Promotion::Done(PutOutcome::Duplicate)),
        Completion::Completed | Completion::Rejected => Err(not_stored(repository, &key)),
        // An earlier attempt may have done it.
        Completion::Lost
            if stored == Some(size) && !repository.is_marked_damaged(checksum).await? =>
        {
            Ok(Promotion::Done(PutOutcome::New))
        }
        Completion::Lost => Ok(Promotion::Lost),
    }
}

/// Returns the error for a copy or a completion that is said to be done and is not. The step is
/// tried again.
pub(super) fn not_stored(repository: &Repository, key: &str) -> Error {
    let location = repository.store.location();
    Error::unavailable(format!(
        "{location} said that it had stored {key}, but does not have it whole. Try again."
    ))
}

/// Leaves a tenth of the part numbers spare, for a file that is longer than expected.
pub(super) fn part_size(size: u64) -> u64 {
    let frame = FRAME_SIZE as u64;
    size.div_ceil(frame * MAX_PARTS * 9 / 10).max(MIN_FRAMES_PER_PART) * frame
}

fn copy_part_size(object_size: u64, max_single_copy: u64) -> u64 {
    COPY_PART_SIZE.min(max_single_copy).max(MIN_PART_SIZE).max(object_size.div_ceil(MAX_PARTS))
}

/// Ends every staging key of a job, so that uploads that a crash kept out of the checkpoints are
/// still found.
fn job_tag(job_id: &str) -> String {
    Checksum::of(job_id.as_bytes()).short()
}

impl Repository {
    /// Removes whatever a job has left in staging.
    pub async fn clear_staging(&self, job_id: &str) -> Result<()> {
        let (prefix, tag) = (self.layout.staging(), job_tag(job_id));
        for open in self.store.list_uploads(&prefix).await? {
            if open.upload.key.ends_with(&tag) {
                self.store.abort_upload(&open.upload).await?;
            }
        }
        self.remove_staged(|version| version.key.ends_with(&tag)).await
    }

    /// Aborts unfinished copies to blobs. Only for a time when no backup is transferring.
    pub async fn abort_promotions(&self) -> Result<()> {
        for open in self.store.list_uploads(&self.layout.blobs()).await? {
            self.store.abort_upload(&open.upload).await?;
        }
        Ok(())
    }

    /// Removes what nobody has touched for a day. Returns how many uploads were left because their
    /// age is unknown.
    pub async fn clear_stale_staging(&self, now: Timestamp) -> Result<usize> {
        let is_stale = |at: Timestamp| at.after(STALE_AFTER) < now;
        let uploads = self.store.list_uploads(&self.layout.staging()).await?;
        for open in uploads.iter().filter(|open| open.started_at.is_some_and(is_stale)) {
            if self.store.last_part_at(&open.upload).await?.is_none_or(is_stale) {
                self.store.abort_upload(&open.upload).await?;
            }
        }
        self.remove_staged(|version| is_stale(version.modified_at)).await?;
        Ok(uploads.iter().filter(|open| open.started_at.is_none()).count())
    }

    async fn remove_staged(&self, is_unwanted: impl Fn(&ObjectVersion) -> bool) -> Result<()> {
        let mut versions =
            self.store.list_versions(&self.layout.staging(), None, LEFTOVERS_AT_ONCE).await?;
        versions.retain(is_unwanted);
        self.store.discard(&versions).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_files_fit_the_limits_of_s3() {
        for size in [64 << 20, 70 << 30, 78 << 30, 250_000_000_000, 250 << 30, 1 << 40] {
            let part = part_size(size);
            assert_eq!(part % FRAME_SIZE as u64, 0);
            assert!(part >= 8 << 20 && size / part < MAX_PARTS, "{size} in parts of {part}");

            let object = FrameHeader::object_size(size);
            let copy = copy_part_size(object, MAX_SINGLE_COPY);
            assert!(
                (MIN_PART_SIZE..=MAX_SINGLE_COPY).contains(&copy)
                    && object.div_ceil(copy) <= MAX_PARTS
            );
        }
    }

    #[test]
    fn a_250_gb_file_takes_27_mib_parts_and_28_bytes_a_frame() {
        assert_eq!(part_size(6 << 30), 8 << 20);
        assert_eq!(part_size(250_000_000_000), 27 << 20);
        assert_eq!(FrameHeader::object_size(250_000_000_000), 250_000_000_000 + 37 + 238_419 * 28);
    }
}
