//! Blobs: file content under the name of its checksum.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::block_reader::{BlockPosition, BlockReader};
use super::{Repository, compression};
use crate::crypto::{
    self, Checksum, FRAME_SIZE, FrameCipher, FrameHeader, Hasher, Opened, Unsealed,
};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{BlobId, Content, Patch};
use crate::store::{Condition, Object, Put};
use crate::util::{file_buffer, run_blocking};

/// From this size up, content is stored in frames and never held whole.
pub const STREAMING_THRESHOLD: u64 = 64 << 20;
/// From this size up, asking whether a blob exists is cheaper than sending it in vain.
const ASK_FIRST_SIZE: usize = 256 << 10;
pub(super) const READ_RANGE: u64 = 4 << 20;
const CHECK_PIECE: usize = 8 << 20;
const CHECKED_PER_PAUSE: u64 = 256 << 20;

/// Whether the store had the content already.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PutOutcome {
    New,
    Duplicate,
}

impl Repository {
    /// Compresses, encrypts and stores content that is held whole,
    /// unless the store has a sound copy already.
    pub async fn put_blob(&self, checksum: &Checksum, content: Unsealed) -> Result<PutOutcome> {
        let size = content.plaintext().len();
        if size >= ASK_FIRST_SIZE && self.has_blob(checksum).await? {
            return Ok(PutOutcome::Duplicate);
        }
        let (key, scope) = (self.key.clone(), self.layout.blobs());
        let seal = move || match compression::compress(content.plaintext()) {
            Some(compressed) => {
                drop(content);
                Unsealed::compressed(&compressed).seal(&key, &scope)
            }
            None => content.seal(&key, &scope),
        };
        let sealed = run_blocking(size, seal).await??;
        let condition = self.condition_for(checksum).await?;
        if self.store.put(&self.layout.blob(checksum), sealed, condition.clone()).await?
            == Put::Rejected
        {
            return Ok(PutOutcome::Duplicate);
        }
        if condition == Condition::Always {
            self.clear_damage(checksum).await?;
        }
        Ok(PutOutcome::New)
    }

    /// Reads and checks a blob from `position` on. Returns `false` if it has paused for a
    /// checkpoint, and `true` once the whole blob has proved sound. Damage is a `Corrupt` error.
    pub async fn check_blob(
        &self,
        content: &Content,
        position: &mut ReadPosition,
        is_late: impl Fn() -> bool,
    ) -> Result<bool> {
        if let Some(patch) = content.patch {
            return self.read_patched(content.id(), patch).await.map(|_| true);
        }
        let mut blob =
            BlobReader::open(self, content.checksum, content.size, position.clone()).await?;
        while blob.next(CHECK_PIECE).await?.is_some() && blob.has_more_to_fetch() {
            *position = blob.position().clone();
            if position.offset.is_multiple_of(CHECKED_PER_PAUSE) || is_late() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads part of a blob's object. Fails with `Corrupt` if it is missing and `Archived` if it is
    /// archived, in words that can follow the name of a file.
    pub(super) async fn read_blob(&self, key: &str, range: Range<u64>) -> Result<Object> {
        match self.store.get_range_unhidden(key, range).await {
            Err(error) if error.is_archived() => Err(Error::new(
                ErrorKind::Archived,
                format!(
                    "its stored object is archived; restore {key} in S3 (RestoreObject), then \
                     run this again"
                ),
            )),
            found => found?.ok_or_else(|| Error::corrupt("its stored object is missing")),
        }
    }

    /// Returns the condition for writing a blob: only a damaged one is written over. A second copy
    /// would be billed, and would change under whoever is reading it.
    pub(super) async fn condition_for(&self, checksum: &Checksum) -> Result<Condition> {
        Ok(if self.is_marked_damaged(checksum).await? {
            Condition::Always
        } else {
            Condition::Absent
        })
    }

    /// Returns whether a blob exists, and is not known to be damaged.
    pub async fn has_blob(&self, checksum: &Checksum) -> Result<bool> {
        Ok(self.store.size(&self.layout.blob(checksum)).await?.is_some()
            && !self.is_marked_damaged(checksum).await?)
    }
}

/// How far a blob has been read, in a form that another invocation can go on from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReadPosition {
    pub offset: u64,
    hasher: Hasher,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    block: Option<BlockPosition>,
}

/// Reads a blob in pieces. Each is authenticated, and the last is only handed out once the whole
/// has the right hash.
pub struct BlobReader<'a> {
    repository: &'a Repository,
    checksum: Checksum,
    size: u64,
    position: ReadPosition,
    body: BlobBody,
    finished: bool,
    is_checked: bool,
}

enum BlobBody {
    /// Opened and checked.
    Whole(Bytes),
    Framed(Arc<FrameCipher>),
    Compressed(Box<BlockReader>),
}

impl BlobBody {
    fn framed(repository: &Repository, header: &FrameHeader) -> Result<Self> {
        let cipher = FrameCipher::new(&repository.key, header, &repository.layout.blobs())?;
        Ok(Self::Framed(cipher.into()))
    }
}

impl<'a> BlobReader<'a> {
    /// Returns how much memory reading a blob of `size` bytes in pieces of `piece` takes.
    pub fn memory_for(size: u64, piece: usize) -> u64 {
        if size < STREAMING_THRESHOLD { size + size.min(READ_RANGE) } else { 2 * piece as u64 }
    }

    /// Returns how much memory [`Repository::check_blob`] takes.
    pub fn memory_to_check(content: &Content) -> u64 {
        Self::memory_for(content.size, CHECK_PIECE) + content.patch.map_or(0, |it| it.memory())
    }

    /// Starts reading a blob of `size` bytes at `from`. Damage is a `Corrupt` error, here or from
    /// [`Self::next`].
    pub async fn open(
        repository: &'a Repository,
        checksum: Checksum,
        size: u64,
        from: ReadPosition,
    ) -> Result<Self> {
        let key = repository.layout.blob(&checksum);
        let first = if size < STREAMING_THRESHOLD { READ_RANGE } else { FrameHeader::LEN as u64 };
        let head = repository.read_blob(&key, 0..first).await?;
        let body = match FrameHeader::parse(&head.bytes) {
            Some(header) if header.is_compressed => {
                let blocks =
                    BlockReader::new(repository, key, (header, head.size), from.block.clone())?;
                BlobBody::Compressed(Box::new(blocks))
            }
            Some(header) if head.size == FrameHeader::object_size(size) => {
                BlobBody::framed(repository, &header)?
            }
            // Only a small blob is compressed whole.
            _ if head.size <= size + crypto::OVERHEAD as u64
                && (head.size >= size || size < STREAMING_THRESHOLD) =>
            {
                BlobBody::Whole(read_whole(repository, checksum, head, size, true).await?)
            }
            _ => return Err(wrong_size()),
        };
        Ok(Self::new(repository, BlobId { checksum, size }, body, from))
    }

    /// As [`Self::open`], for content that is stored as a patch.
    pub async fn open_patched(
        repository: &'a Repository,
        content: BlobId,
        patch: Patch,
        from: ReadPosition,
    ) -> Result<Self> {
        let body = BlobBody::Whole(repository.read_patched(content, patch).await?);
        Ok(Self::new(repository, content, body, from))
    }

    /// Reads whatever authentic content has the blob's name, without holding it to the recorded
    /// hash. Only a large compressed blob, which does not say how much it holds, is held to the
    /// recorded size.
    pub async fn open_unchecked(
        repository: &'a Repository,
        checksum: Checksum,
        recorded_size: u64,
    ) -> Result<Self> {
        let key = repository.layout.blob(&checksum);
        let head = repository.read_blob(&key, 0..READ_RANGE).await?;
        let most = recorded_size.max(STREAMING_THRESHOLD) + crypto::OVERHEAD as u64;
        let (size, body) =
            match FrameHeader::content_size(head.size).zip(FrameHeader::parse(&head.bytes)) {
                Some((_, header)) if header.is_compressed => {
                    let blocks = BlockReader::new(repository, key, (header, head.size), None)?;
                    (recorded_size, BlobBody::Compressed(Box::new(blocks)))
                }
                Some((size, header)) => (size, BlobBody::framed(repository, &header)?),
                None if head.size <= most => {
                    let content =
                        read_whole(repository, checksum, head, STREAMING_THRESHOLD, false).await?;
                    (content.len() as u64, BlobBody::Whole(content))
                }
                None => return Err(wrong_size()),
            };
        let reader = Self::new(repository, BlobId { checksum, size }, body, Default::default());
        Ok(Self { is_checked: false, ..reader })
    }

    fn new(repository: &'a Repository, blob: BlobId, body: BlobBody, from: ReadPosition) -> Self {
        let BlobId { checksum, size } = blob;
        Self { repository, checksum, size, position: from, body, finished: false, is_checked: true }
    }

    /// Starts reading the same blob again, and checks it as this reader does.
    pub async fn reopened(self) -> Result<Self> {
        let Self { repository, checksum, size, .. } = self;
        if self.is_checked {
            Self::open(repository, checksum, size, ReadPosition::default()).await
        } else {
            Self::open_unchecked(repository, checksum, size).await
        }
    }

    /// Returns a reader that gives `content`, which has been made from the blob, in its place.
    pub fn with_content(self, content: Bytes) -> Self {
        let (size, position) = (content.len() as u64, ReadPosition::default());
        Self { size, position, body: BlobBody::Whole(content), finished: false, ..self }
    }

    /// Returns the size of the plaintext.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns how far the blob has been read, for a checkpoint.
    pub fn position(&self) -> &ReadPosition {
        &self.position
    }

    /// Returns whether some of the blob has yet to be read from the store and checked.
    pub fn has_more_to_fetch(&self) -> bool {
        !self.finished && !matches!(self.body, BlobBody::Whole(_))
    }

    /// Returns the next `piece` bytes, which must be a whole number of frames, or else the rest. An
    /// empty blob is one empty piece. Returns `None` at the end.
    pub async fn next(&mut self, piece: usize) -> Result<Option<Bytes>> {
        if self.finished {
            return Ok(None);
        }
        let start = self.position.offset;
        let end = self.size.min(start + piece as u64);
        let bytes = match &mut self.body {
            BlobBody::Whole(content) if content.len() as u64 == self.size => {
                content.slice(start as usize..end as usize)
            }
            BlobBody::Whole(_) => return Err(mismatch()),
            BlobBody::Framed(cipher) => {
                let cipher = cipher.clone();
                self.read_frames(cipher, start, end).await?
            }
            BlobBody::Compressed(blocks) => {
                let content = blocks.read(self.repository, start, end).await?;
                let block = blocks.position();
                if end == self.size {
                    blocks.finish(self.repository, end).await?;
                }
                let content = self.hashed(start, end, move || Ok(content)).await?;
                self.position.block = Some(block);
                content
            }
        };
        self.position.offset = end;
        self.finished = end == self.size;
        Ok(Some(bytes))
    }

    async fn read_frames(
        &mut self,
        cipher: Arc<FrameCipher>,
        start: u64,
        end: u64,
    ) -> Result<Bytes> {
        let first = start / FRAME_SIZE as u64;
        let stop = if end == self.size {
            FrameHeader::object_size(end)
        } else {
            FrameHeader::offset_of(end / FRAME_SIZE as u64)
        };
        let key = self.repository.layout.blob(&self.checksum);
        let frames = self.repository.read_blob(&key, FrameHeader::offset_of(first)..stop).await?;
        self.hashed(start, end, move || cipher.open(first, frames.bytes.into())).await
    }

    /// Adds the piece that `open` gives to the hash, and checks that if the piece is the last.
    async fn hashed(
        &mut self,
        start: u64,
        end: u64,
        open: impl FnOnce() -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Bytes> {
        let mut hasher = self.position.hasher.clone();
        let (plaintext, hasher) = run_blocking((end - start) as usize, move || {
            let plaintext = open()?;
            hasher.update(&plaintext);
            Ok::<_, Error>((plaintext, hasher))
        })
        .await??;
        let is_wrong = self.is_checked && end == self.size && hasher.checksum() != self.checksum;
        if is_wrong || plaintext.len() as u64 != end - start {
            return Err(mismatch());
        }
        self.position.hasher = hasher;
        Ok(plaintext.into())
    }
}

/// Reads the rest of an object, whose content may expand to `most` bytes.
async fn read_whole(
    repository: &Repository,
    checksum: Checksum,
    head: Object,
    most: u64,
    is_checked: bool,
) -> Result<Bytes> {
    let object = read_sealed(repository, checksum, head.bytes, head.size).await?;
    let (key, scope) = (repository.key.clone(), repository.layout.blobs());
    run_blocking(most as usize, move || {
        let content = match crypto::open_blob(&key, &scope, object)? {
            Opened::Plain(content) => content,
            Opened::Compressed(compressed) => {
                compression::decompress(&compressed, most.min(STREAMING_THRESHOLD) as usize)?.into()
            }
        };
        if !is_checked || Checksum::of(&content) == checksum {
            Ok(content)
        } else {
            Err(mismatch())
        }
    })
    .await?
}

/// Returns the whole object of `size` bytes that begins with `head`.
pub(super) async fn read_sealed(
    repository: &Repository,
    checksum: Checksum,
    head: Bytes,
    size: u64,
) -> Result<Vec<u8>> {
    let mut object = file_buffer(size as usize);
    object.extend_from_slice(&head);
    drop(head);
    for start in (object.len() as u64..size).step_by(READ_RANGE as usize) {
        let range = repository
            .read_blob(&repository.layout.blob(&checksum), start..start + READ_RANGE)
            .await?;
        object.extend_from_slice(&range.bytes);
    }
    Ok(object)
}

pub(super) fn wrong_size() -> Error {
    Error::corrupt("its stored object is not of the recorded size")
}

pub(super) fn mismatch() -> Error {
    Error::corrupt("its stored content does not match the recorded checksum")
}
