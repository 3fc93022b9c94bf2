//! The parts of a large blob. They are hashed, compressed and sealed in order, and may be uploaded
//! side by side. All but the last have the same size, as some servers require.

use std::sync::Arc;

use bytes::Bytes;

use super::{Repository, compression};
use crate::crypto::{DataKey, FRAME_SIZE, FrameCipher, FrameHeader, Hasher};
use crate::error::{Error, Result};
use crate::store::{ETag, Upload};
use crate::util::run_blocking;

/// A part holds at most this many times its size, since nothing is checkpointed inside one.
pub(super) const MAX_RATIO: u64 = 32;

/// The state of a blob's upload after some part.
#[derive(Clone)]
pub(super) struct UploadProgress {
    pub header: FrameHeader,
    pub parts: u32,
    /// Of the content.
    pub size: u64,
    /// Of what the frames hold, which is the content unless that is compressed.
    pub stored_size: u64,
    pub hasher: Hasher,
}

/// Makes a blob's parts. It runs ahead of its [`Staging`](super::Staging), which only counts the
/// parts that are stored.
pub struct Sealer {
    pub(super) key: Arc<DataKey>,
    pub(super) scope: String,
    pub(super) upload: Upload,
    pub(super) part_size: usize,
    pub(super) progress: UploadProgress,
}

/// A part that is being filled.
#[derive(Default)]
pub struct OpenPart {
    /// Content that has yet to be hashed. The caller adds as much as [`Sealer::room`] says.
    pub content: Vec<u8>,
    /// The blocks so far, if the blob is compressed.
    blocks: Vec<u8>,
    /// How much content they hold.
    size: u64,
}

/// A part that is ready to be uploaded.
pub struct SealedPart {
    upload: Upload,
    bytes: Bytes,
    progress: UploadProgress,
    pub is_last: bool,
}

/// A part that the store has accepted.
pub struct StoredPart {
    pub(super) etag: ETag,
    /// The part's memory, emptied.
    pub buffer: Vec<u8>,
    pub(super) progress: UploadProgress,
}

impl Sealer {
    /// Returns the size of a full part's plaintext.
    pub fn part_size(&self) -> usize {
        self.part_size
    }

    /// Begins a part in the memory of an earlier one.
    pub fn open_part(&self, mut buffer: Vec<u8>) -> OpenPart {
        buffer.reserve_exact(FrameCipher::capacity_for(self.part_size));
        if self.progress.header.is_compressed {
            OpenPart { blocks: buffer, ..OpenPart::default() }
        } else {
            OpenPart { content: buffer, ..OpenPart::default() }
        }
    }

    /// Returns how much content the part takes next, or `None` if it is to be sealed. With
    /// `is_late`, a compressed part is sealed as soon as it holds as much as any other would.
    pub fn room(&self, part: &OpenPart, is_late: bool) -> Option<usize> {
        if !self.progress.header.is_compressed {
            return part.content.is_empty().then_some(self.part_size);
        }
        let most = self.part_size as u64 * if is_late { 1 } else { MAX_RATIO };
        if part.size >= most {
            return None;
        }
        compression::next_block_size(self.part_size - part.blocks.len())
    }

    /// Takes in the content that has been added to a part. The start of the first part decides
    /// whether the blob is compressed.
    pub async fn absorb(&mut self, mut part: OpenPart) -> Result<OpenPart> {
        let is_first = self.progress.parts == 0 && part.size == 0;
        let (mut progress, part_size) = (self.progress.clone(), self.part_size);
        let absorbed = run_blocking(part.content.len(), move || {
            progress.hasher.update(&part.content);
            progress.size += part.content.len() as u64;
            part.size += part.content.len() as u64;
            let was_compressed = progress.header.is_compressed;
            if was_compressed || (is_first && compression::is_compressible(&part.content)) {
                for block in part.content.chunks(compression::BLOCK_SIZE) {
                    compression::add_block(&mut part.blocks, block)?;
                }
                if was_compressed || part.blocks.len() <= part_size - part_size / 32 {
                    progress.header.is_compressed = true;
                    part.content.clear();
                    part.content.shrink_to(compression::BLOCK_SIZE);
                }
            }
            Ok::<_, Error>((progress, part))
        });
        (self.progress, part) = absorbed.await??;
        Ok(part)
    }

    /// Encrypts a part in place. `has_ended` says that there is no more content.
    pub async fn seal(&mut self, part: OpenPart, has_ended: bool) -> Result<SealedPart> {
        let mut text = if self.progress.header.is_compressed { part.blocks } else { part.content };
        if self.progress.header.is_compressed && !has_ended {
            compression::pad(&mut text, self.part_size);
        }
        let cipher = FrameCipher::new(&self.key, &self.progress.header, &self.scope)?;
        let first = self.progress.stored_size / FRAME_SIZE as u64;
        let length = text.len();
        let is_last = length < self.part_size;
        let sealed = run_blocking(length, move || cipher.seal(first, text, is_last)).await??;
        self.progress.parts += 1;
        self.progress.stored_size += length as u64;
        let (upload, progress) = (self.upload.clone(), self.progress.clone());
        Ok(SealedPart { upload, bytes: sealed.into(), progress, is_last })
    }
}

impl SealedPart {
    /// Uploads the part. Returns `None` if the upload is gone.
    pub async fn store(self, repository: &Repository) -> Result<Option<StoredPart>> {
        let etag = repository
            .store
            .upload_part(&self.upload, self.progress.parts, self.bytes.clone())
            .await?;
        let mut buffer = self.bytes.try_into_mut().map(Vec::from).unwrap_or_default();
        buffer.clear();
        Ok(etag.map(|etag| StoredPart { etag, buffer, progress: self.progress }))
    }
}
