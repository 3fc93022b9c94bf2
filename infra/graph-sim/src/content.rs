//! The bytes of a file: held in memory, computed from a seed, or read from disk on demand.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;

use crate::quickxor::{QuickXor, ROW_BYTES};
use crate::random;

const PIECE_BYTES: u64 = 256 * 1024;
/// What one line of base64 holds in MIME, and how long that makes it.
const LINE_BYTES: u64 = 57;
const LINE_LETTERS: u64 = 76;
const SPILL_BYTES: u64 = 4 * 1024 * 1024;

/// Immutable file content. Cheap to clone; two values are equal when their bytes are.
#[derive(Clone)]
pub struct Content(Arc<Inner>);

struct Inner {
    source: Source,
    size: u64,
    hash: OnceLock<String>,
}

enum Source {
    Memory(Bytes),
    Generated(Pattern),
    Disk(PathBuf),
    /// A file without a name, so that it goes with the process however that ends.
    Spilled(Mutex<File>),
    Joined(Vec<Content>),
    /// Other content in base64, and what ends each line.
    Base64(Content, &'static str),
}

impl Content {
    /// `size` pseudo-random bytes that take no memory. The same seed gives the same bytes.
    pub fn generated(size: u64, seed: u64) -> Self {
        Self::new(Source::Generated(Pattern::new(seed)), size)
    }

    /// A file on disk, read when asked for and never written to.
    pub fn file(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        let size = File::open(&path)?.metadata()?.len();
        Ok(Self::new(Source::Disk(path), size))
    }

    /// The parts one after another, without a copy of any.
    pub(crate) fn joined(parts: Vec<Self>) -> Self {
        let size = parts.iter().map(Self::size).sum();
        Self::new(Source::Joined(parts), size)
    }

    /// The content in base64, which is encoded as it is read.
    pub(crate) fn in_base64(&self, line_end: &'static str) -> Self {
        let line_ends = self.size().div_ceil(LINE_BYTES) * line_end.len() as u64;
        Self::new(Source::Base64(self.clone(), line_end), self.size().div_ceil(3) * 4 + line_ends)
    }

    fn new(source: Source, size: u64) -> Self {
        Self(Arc::new(Inner { source, size, hash: OnceLock::new() }))
    }

    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// The part of `range` that lies inside the content.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let end = range.end.min(self.size());
        let start = range.start.min(end);
        let read_from = |mut file: &File| {
            let mut buffer = vec![0; (end - start) as usize];
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut buffer)?;
            Ok(buffer.into())
        };
        match &self.0.source {
            Source::Memory(bytes) => Ok(bytes.slice(start as usize..end as usize)),
            Source::Generated(pattern) => Ok(pattern.read(start..end)),
            Source::Disk(path) => read_from(&File::open(path)?),
            Source::Spilled(file) => {
                read_from(&file.lock().unwrap_or_else(PoisonError::into_inner))
            }
            Source::Joined(parts) => read_joined(parts, start..end),
            Source::Base64(content, line_end) => read_base64(content, line_end, start..end),
        }
    }

    /// Reads all of the content into memory.
    pub fn bytes(&self) -> io::Result<Bytes> {
        self.read(0..self.size())
    }

    /// Reads all of the content, a bounded piece at a time.
    pub fn pieces(&self) -> impl Iterator<Item = io::Result<Bytes>> {
        (0..self.size())
            .step_by(PIECE_BYTES as usize)
            .map(|start| self.read(start..start + PIECE_BYTES))
    }

    /// Returns the hash in base64. It is computed once and then cached.
    pub fn quick_xor_hash(&self) -> io::Result<String> {
        if let Some(known) = self.0.hash.get() {
            return Ok(known.clone());
        }
        let mut hash = QuickXor::default();
        if let Source::Generated(pattern) = &self.0.source {
            hash = pattern.hash(self.size());
        } else {
            for piece in self.pieces() {
                hash.update(&piece?);
            }
        }
        Ok(self.0.hash.get_or_init(|| hash.finish()).clone())
    }
}

fn read_joined(parts: &[Content], range: Range<u64>) -> io::Result<Bytes> {
    let mut buffer = Vec::with_capacity((range.end - range.start) as usize);
    let mut offset = 0;
    for part in parts {
        let inside = range.start.saturating_sub(offset)..range.end.saturating_sub(offset);
        if inside.start < inside.end.min(part.size()) {
            buffer.extend_from_slice(&part.read(inside)?);
        }
        offset += part.size();
    }
    Ok(buffer.into())
}

fn read_base64(content: &Content, line_end: &str, range: Range<u64>) -> io::Result<Bytes> {
    let width = LINE_LETTERS + line_end.len() as u64;
    let (first, end) = (range.start / width, range.end.div_ceil(width));
    let letters = STANDARD.encode(content.read(first * LINE_BYTES..end * LINE_BYTES)?);
    let mut lines = Vec::with_capacity(((end - first) * width) as usize);
    for line in letters.as_bytes().chunks(LINE_LETTERS as usize) {
        lines.extend_from_slice(line);
        lines.extend_from_slice(line_end.as_bytes());
    }
    let skip = (range.start - first * width) as usize;
    Ok(Bytes::from(lines).slice(skip..skip + (range.end - range.start) as usize))
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        let same =
            |pair| matches!(pair, (Ok::<Bytes, _>(ours), Ok::<Bytes, _>(theirs)) if ours == theirs);
        Arc::ptr_eq(&self.0, &other.0)
            || self.size() == other.size() && self.pieces().zip(other.pieces()).all(same)
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} bytes starting {:?}",
            self.size(),
            self.read(0..32).unwrap_or_default()
        )
    }
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        let size = bytes.len() as u64;
        Self::new(Source::Memory(bytes), size)
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&[u8]> for Content {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

/// One block of noise, repeated under a different mask each time. No two blocks are alike, yet the
/// hash takes one step per block rather than per byte, so listing a huge file is quick.
struct Pattern {
    noise_seed: u64,
    mask_seed: u64,
}

impl Pattern {
    /// An odd number of hash rows, so that a block's mask survives folding.
    const BLOCK_BYTES: u64 = 409 * ROW_BYTES as u64;
    const BLOCK_WORDS: u64 = Self::BLOCK_BYTES / 8;

    fn new(seed: u64) -> Self {
        Self { noise_seed: random::nth(seed, 0), mask_seed: random::nth(seed, 1) }
    }

    fn mask(&self, block: u64) -> u64 {
        random::nth(self.mask_seed, block)
    }

    fn read(&self, range: Range<u64>) -> Bytes {
        let first_word = range.start / 8;
        let mut buffer = vec![0; (range.end.div_ceil(8) - first_word) as usize * 8];
        // A block at a time, which leaves no division and no mask to work out for each word.
        let words = buffer.as_chunks_mut::<8>().0;
        let first_block = first_word / Self::BLOCK_WORDS;
        let offset = first_word % Self::BLOCK_WORDS;
        let (head, rest) =
            words.split_at_mut(words.len().min((Self::BLOCK_WORDS - offset) as usize));
        self.fill(head, first_block, offset);
        for (words, block) in rest.chunks_mut(Self::BLOCK_WORDS as usize).zip(first_block + 1..) {
            self.fill(words, block, 0);
        }
        let skip = (range.start % 8) as usize;
        Bytes::from(buffer).slice(skip..skip + (range.end - range.start) as usize)
    }

    fn fill(&self, words: &mut [[u8; 8]], block: u64, offset: u64) {
        let mask = self.mask(block);
        for (word, index) in words.iter_mut().zip(offset..) {
            *word = (random::nth(self.noise_seed, index) ^ mask).to_le_bytes();
        }
    }

    fn hash(&self, size: u64) -> QuickXor {
        // Taken in pairs, blocks cancel each other's noise and leave only their masks.
        let paired_blocks = size / Self::BLOCK_BYTES / 2 * 2;
        let masks = (0..paired_blocks).fold(0, |folded, block| folded ^ self.mask(block));
        let mut hash = QuickXor { row: [masks; _], length: paired_blocks * Self::BLOCK_BYTES };
        hash.update(&self.read(hash.length..size));
        hash
    }
}

/// Collects an upload, moving to a temporary file once it is large.
#[derive(Default)]
pub(crate) struct Spool {
    memory: Vec<u8>,
    file: Option<File>,
    hash: QuickXor,
}

impl Spool {
    pub fn size(&self) -> u64 {
        self.hash.length
    }

    /// Adds bytes to the upload. Fails if the temporary file cannot be written.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.file.is_none() && self.size() + bytes.len() as u64 > SPILL_BYTES {
            let mut file = tempfile::tempfile()?;
            file.write_all(&std::mem::take(&mut self.memory))?;
            self.file = Some(file);
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.memory.extend_from_slice(bytes),
        }
        self.hash.update(bytes);
        Ok(())
    }

    /// Turns the upload into content, whose hash is already known.
    pub fn finish(self) -> Content {
        let source = match self.file {
            Some(file) => Source::Spilled(Mutex::new(file)),
            None => Source::Memory(self.memory.into()),
        };
        Content(Arc::new(Inner { source, size: self.hash.length, hash: self.hash.finish().into() }))
    }
}
