//! Patches: an older version of a file, stored as its difference from a whole blob of that file.
//!
//! A patch is a zstd frame that has its base as the prefix, as `zstd --patch-from` makes it. It is
//! stored as a blob like any other, so whatever keeps, locks or copies blobs needs only its name.

use bytes::Bytes;
use zstd::zstd_safe::{CCtx, CParameter, DCtx};

use super::blob::mismatch;
use super::{BlobReader, PutOutcome, Repository, STREAMING_THRESHOLD, compression};
use crate::crypto::{Checksum, Unsealed};
use crate::error::{Error, Result};
use crate::format::{BlobId, Patch};
use crate::util::{file_buffer, run_blocking};

impl Repository {
    /// Stores an older version as a patch against whichever of `bases` gives the smallest, if that
    /// is at most half of what the version would take whole. Otherwise, or if the store has it
    /// whole already, it does as [`Self::put_blob`].
    pub async fn put_version(
        &self,
        checksum: &Checksum,
        content: Unsealed,
        bases: &[BlobId],
    ) -> Result<(PutOutcome, Option<Patch>)> {
        let size = content.plaintext().len();
        if bases.is_empty() {
            return Ok((self.put_blob(checksum, content).await?, None));
        }
        if self.has_blob(checksum).await? {
            return Ok((PutOutcome::Duplicate, None));
        }
        let (mut content, mut most) = run_blocking(size, move || {
            let whole = compression::compress(content.plaintext()).map_or(size, |it| it.len());
            (content, whole / 2)
        })
        .await?;
        let mut best = None;
        for base in bases {
            let prefix = match self.read_whole_blob(*base).await {
                Err(damage) if damage.is_unreadable_content() => continue,
                prefix => prefix?,
            };
            let (checksum, patch);
            (content, checksum, patch) = run_blocking(size, move || {
                let patch = make(&prefix, content.plaintext(), most);
                (content, patch.as_deref().map(Checksum::of), patch)
            })
            .await?;
            if let Some((checksum, patch)) = checksum.zip(patch) {
                most = patch.len();
                let blob = BlobId { checksum, size: patch.len() as u64 };
                best = Some((Patch { blob, base: *base }, patch));
            }
        }
        let Some((patch, bytes)) = best else {
            return Ok((self.put_blob(checksum, content).await?, None));
        };
        let outcome = self.put_blob(&patch.blob.checksum, Unsealed::from(&bytes[..])).await?;
        Ok((outcome, Some(patch)))
    }

    /// Returns the content that a patch stands for. Fails with `Corrupt` unless that is `wanted`.
    pub(super) async fn read_patched(&self, wanted: BlobId, patch: Patch) -> Result<Bytes> {
        if wanted.size >= STREAMING_THRESHOLD {
            return Err(mismatch());
        }
        let base = self.read_whole_blob(patch.base).await.map_err(|error| {
            if error.is_unreadable_content() {
                Error::new(
                    error.kind(),
                    format!("it is a patch against another version, and {error}"),
                )
            } else {
                error
            }
        })?;
        let bytes = self.read_whole_blob(patch.blob).await?;
        let size = wanted.size as usize;
        let content = run_blocking(size, move || {
            apply(&base, &bytes, size).filter(|content| Checksum::of(content) == wanted.checksum)
        });
        content.await?.map(Bytes::from).ok_or_else(mismatch)
    }

    /// Makes a marked patch again from its content, which has been stored whole. Returns `false` if
    /// that cannot be done, so that the whole blob has to take its place.
    pub async fn rewrite_patch(&self, content: BlobId, patch: Patch) -> Result<bool> {
        let read = async {
            Ok::<_, Error>((
                self.read_whole_blob(patch.base).await?,
                self.read_whole_blob(content).await?,
            ))
        };
        let made = match read.await {
            Err(damage) if damage.is_unreadable_content() => None,
            read => {
                let (base, content) = read?;
                run_blocking(content.len(), move || make(&base, &content, content.len())).await?
            }
        };
        let name = &patch.blob.checksum;
        if let Some(bytes) = made.filter(|bytes| Checksum::of(bytes) == *name) {
            return self.put_blob(name, Unsealed::from(&bytes[..])).await.map(|_| true);
        }
        // If only its base was damaged, nothing is wrong with it.
        match self.read_whole_blob(patch.blob).await {
            Ok(_) => self.clear_damage(name).await?,
            Err(damage) if damage.is_unreadable_content() => {}
            Err(error) => return Err(error),
        }
        Ok(false)
    }

    /// Reads and checks a blob that is small enough to hold.
    pub(super) async fn read_whole_blob(&self, blob: BlobId) -> Result<Bytes> {
        if blob.size >= STREAMING_THRESHOLD {
            return Err(mismatch());
        }
        let mut reader =
            BlobReader::open(self, blob.checksum, blob.size, Default::default()).await?;
        Ok(reader.next(blob.size as usize).await?.unwrap_or_default())
    }
}

/// Returns a patch of at most `most` bytes that has been applied and found to give `content`.
fn make(base: &[u8], content: &[u8], most: usize) -> Option<Vec<u8>> {
    let window = (base.len() + content.len()).next_power_of_two().ilog2();
    let mut context = CCtx::create();
    context.set_parameter(CParameter::CompressionLevel(compression::LEVEL)).ok()?;
    context.set_parameter(CParameter::WindowLog(window)).ok()?;
    context.set_parameter(CParameter::EnableLongDistanceMatching(true)).ok()?;
    context.ref_prefix(base).ok()?;
    let mut patch = Vec::with_capacity(most);
    // It fails when the buffer is too small.
    context.compress2(&mut patch, content).ok()?;
    (apply(base, &patch, content.len())? == content).then_some(patch)
}

/// Returns `None` unless the patch gives exactly `size` bytes.
fn apply(base: &[u8], patch: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut context = DCtx::create();
    context.ref_prefix(base).ok()?;
    let mut content = file_buffer(size);
    (context.decompress(&mut content, patch).ok()? == size).then_some(content)
}
