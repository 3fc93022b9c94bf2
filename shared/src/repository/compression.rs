//! Compressing content with zstd, where that pays.
//!
//! A small blob is one zstd frame. A large one is a stream of *blocks*, each a zstd frame of its
//! own, so that writing and reading can be resumed between any two.

use std::io;

use zstd::zstd_safe;

use crate::crypto::Hasher;
use crate::error::{Error, Result};

pub(super) const LEVEL: i32 = 3;
/// The most content in one block.
pub(super) const BLOCK_SIZE: usize = 1 << 20;
/// No block is longer than this when it is stored.
const MAX_STORED_BLOCK: usize = BLOCK_SIZE + BLOCK_SIZE / 64;
/// A part that has less room than this left is padded.
const MIN_ROOM: usize = 32 << 10;
/// The start of a skippable frame, which zstd defines for padding. Its length follows.
const PADDING_MAGIC: u32 = 0x184d_2a50;
const PADDING_HEADER: usize = 8;
const SAMPLES: usize = 16;
const SAMPLE_SIZE: usize = 4 << 10;

/// Returns `content` compressed, unless that saves too little.
pub(super) fn compress(content: &[u8]) -> Option<Vec<u8>> {
    if content.len() > 4 * SAMPLES * SAMPLE_SIZE && !is_compressible(content) {
        return None;
    }
    compress_if_smaller(content, LEVEL)
}

/// Judges by samples, so that media and archives cost next to nothing.
pub(super) fn is_compressible(content: &[u8]) -> bool {
    let sections = content.chunks(content.len().div_ceil(SAMPLES).max(1));
    let samples = sections.flat_map(|section| section.chunks(SAMPLE_SIZE).next());
    compress_if_smaller(&samples.collect::<Vec<_>>().concat(), 1).is_some()
}

fn compress_if_smaller(content: &[u8], level: i32) -> Option<Vec<u8>> {
    let most = content.len() - content.len().div_ceil(32);
    let mut compressed = Vec::with_capacity(most);
    // It fails when the buffer is too small.
    zstd_safe::compress(&mut compressed, content, level).ok()?;
    (compressed.len() <= most).then_some(compressed)
}

/// Undoes [`compress`]. Fails with `Corrupt` if that would give more than `most` bytes.
pub(super) fn decompress(compressed: &[u8], most: usize) -> Result<Vec<u8>> {
    let mut content = Vec::with_capacity(most);
    zstd_safe::decompress(&mut content, compressed).map_err(|_| undecodable())?;
    Ok(content)
}

/// Adds what a whole compressed blob holds to `hasher`, without holding it. Fails with `Corrupt` if
/// that is more than `most` bytes.
pub(super) fn hash(compressed: &[u8], most: u64, hasher: &mut Hasher) -> Result<()> {
    let decoder = zstd::Decoder::with_buffer(compressed).map_err(Error::internal)?;
    match io::copy(&mut io::Read::take(decoder, most + 1), hasher) {
        Ok(size) if size <= most => Ok(()),
        _ => Err(undecodable()),
    }
}

/// Returns how much content is sure to fit in one more block, in a part with `room` bytes left, and
/// to leave room for padding. Returns `None` if the part is as good as full.
pub(super) fn next_block_size(room: usize) -> Option<usize> {
    (room >= MIN_ROOM).then(|| BLOCK_SIZE.min(room - room / 64))
}

/// Adds one block to a part.
pub(super) fn add_block(part: &mut Vec<u8>, content: &[u8]) -> Result<()> {
    part.extend(zstd::bulk::compress(content, LEVEL).map_err(Error::internal)?);
    Ok(())
}

/// Fills a part up to `size` bytes with blocks that hold nothing.
pub(super) fn pad(part: &mut Vec<u8>, size: usize) {
    while part.len() + PADDING_HEADER <= size {
        let room = size - part.len() - PADDING_HEADER;
        let length = if room > BLOCK_SIZE { BLOCK_SIZE / 2 } else { room };
        part.extend(PADDING_MAGIC.to_le_bytes());
        part.extend((length as u32).to_le_bytes());
        part.resize(part.len() + length, 0);
    }
}

/// Decompresses the block at the start of `stream`, and also returns its stored length. Returns
/// `None` if the stream ends inside it.
pub(super) fn first_block(stream: &[u8]) -> Result<Option<(Vec<u8>, usize)>> {
    match zstd_safe::find_frame_compressed_size(stream) {
        Ok(length) => Ok(Some((decompress(&stream[..length], BLOCK_SIZE)?, length))),
        Err(_) if stream.len() < MAX_STORED_BLOCK => Ok(None),
        Err(_) => Err(undecodable()),
    }
}

pub(super) fn undecodable() -> Error {
    Error::corrupt("its stored content cannot be decompressed to the recorded size")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    }

    #[test]
    fn only_what_shrinks_is_compressed() {
        for size in [0, 1, 100, 70_000, 3 << 20] {
            assert_eq!(compress(&noise(size)), None, "{size}");
        }
        let text = b"a line of text\n".repeat(100_000);
        assert_eq!(decompress(&compress(&text).unwrap(), text.len()).unwrap(), text);
    }

    #[test]
    fn a_blob_may_not_expand_beyond_its_size() {
        let bomb = compress(&vec![0; 4 * BLOCK_SIZE]).unwrap();
        assert!(decompress(&bomb, 1000).unwrap_err().is_corrupt());
        assert!(first_block(&bomb).unwrap_err().is_corrupt());
        assert!(hash(&bomb, 1000, &mut Hasher::default()).unwrap_err().is_corrupt());
    }

    #[test]
    fn blocks_and_padding_fill_a_part_exactly() {
        for (size, blocks) in [(MIN_ROOM, 9), (3 << 20, 9), (3 << 20, 1), (BLOCK_SIZE + 12, 0)] {
            let (mut part, mut content) = (Vec::new(), Vec::new());
            for _ in 0..blocks {
                let Some(length) = next_block_size(size - part.len()) else { break };
                content.extend(noise(length));
                add_block(&mut part, &noise(length)).unwrap();
            }
            pad(&mut part, size);
            assert_eq!(part.len(), size);

            let (mut rest, mut read) = (&part[..], Vec::new());
            while let Some((block, length)) = first_block(rest).unwrap() {
                read.extend(block);
                rest = &rest[length..];
            }
            assert!(rest.is_empty() && read == content, "{size} {blocks}");
        }
    }
}
