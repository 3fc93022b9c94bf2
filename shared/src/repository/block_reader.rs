//! Reading a large compressed blob, whose frames hold a stream of blocks.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::Repository;
use super::compression::{self, undecodable};
use crate::crypto::{FRAME_SIZE, FrameCipher, FrameHeader};
use crate::error::Result;
use crate::util::run_blocking;

const FRAMES_PER_READ: u64 = 4;

/// Where a block starts, in the stream and in the content.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct BlockPosition {
    /// A blob that has been written anew has other blocks.
    header: FrameHeader,
    stored: u64,
    content: u64,
}

/// Hands out the content of the blocks in order. It checks no hash.
pub(super) struct BlockReader {
    key: String,
    cipher: Arc<FrameCipher>,
    object_size: u64,
    /// The start of `block`.
    position: BlockPosition,
    /// The content of the current block, and its stored length.
    block: (Vec<u8>, usize),
    /// The part of the stream that follows it, as far as that has been read.
    stream: Bytes,
}

impl BlockReader {
    /// Starts at `from` if that is a position in this very object, and otherwise at its beginning.
    pub fn new(
        repository: &Repository,
        key: String,
        (header, object_size): (FrameHeader, u64),
        from: Option<BlockPosition>,
    ) -> Result<Self> {
        let cipher = FrameCipher::new(&repository.key, &header, &repository.layout.blobs())?.into();
        let position = match from {
            Some(from) if from.header == header => from,
            _ => BlockPosition { header, stored: 0, content: 0 },
        };
        Ok(Self {
            key,
            cipher,
            object_size,
            position,
            block: Default::default(),
            stream: Bytes::new(),
        })
    }

    /// Returns a position from which the bytes after those that have been read can be reached.
    pub fn position(&self) -> BlockPosition {
        self.position.clone()
    }

    /// Returns the content from `start` up to `end`. Ranges must come in order.
    pub async fn read(&mut self, repository: &Repository, start: u64, end: u64) -> Result<Vec<u8>> {
        let mut content = Vec::with_capacity((end - start) as usize);
        loop {
            let within = |offset: u64| {
                offset.saturating_sub(self.position.content).min(self.block.0.len() as u64) as usize
            };
            content.extend_from_slice(&self.block.0[within(start)..within(end)]);
            if self.position.content + self.block.0.len() as u64 >= end {
                return Ok(content);
            }
            if !self.next_block(repository).await? {
                return Err(undecodable());
            }
        }
    }

    /// Reads the rest of the object, and fails unless its content ends at `size`.
    pub async fn finish(&mut self, repository: &Repository, size: u64) -> Result<()> {
        while self.position.content + self.block.0.len() as u64 == size {
            if !self.next_block(repository).await? {
                return Ok(());
            }
        }
        Err(undecodable())
    }

    /// Returns `false` at the end of the object.
    async fn next_block(&mut self, repository: &Repository) -> Result<bool> {
        let (content, length) = std::mem::take(&mut self.block);
        self.position.stored += length as u64;
        self.position.content += content.len() as u64;
        loop {
            let stream = self.stream.clone();
            let block = run_blocking(stream.len(), move || compression::first_block(&stream));
            if let Some(block) = block.await?? {
                self.stream.advance(block.1);
                self.block = block;
                return Ok(true);
            }
            if !self.fetch(repository).await? {
                return if self.stream.is_empty() { Ok(false) } else { Err(undecodable()) };
            }
        }
    }

    /// Adds a few frames to the stream. Returns `false` if the last frame has nothing more.
    async fn fetch(&mut self, repository: &Repository) -> Result<bool> {
        let offset = self.position.stored + self.stream.len() as u64;
        let first = offset / FRAME_SIZE as u64;
        let start = FrameHeader::offset_of(first);
        let end = FrameHeader::offset_of(first + FRAMES_PER_READ).min(self.object_size);
        if start >= end {
            return Err(undecodable());
        }
        let frames = repository.read_blob(&self.key, start..end).await?.bytes;
        let cipher = self.cipher.clone();
        let opened =
            run_blocking(frames.len(), move || cipher.open(first, frames.into())).await??;
        let more = opened.get((offset % FRAME_SIZE as u64) as usize..).ok_or_else(undecodable)?;
        self.stream = [&self.stream[..], more].concat().into();
        Ok(!more.is_empty())
    }
}
