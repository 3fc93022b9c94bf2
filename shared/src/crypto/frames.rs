//! Envelope versions 2 and 4: a header, then frames that are sealed one by one under a key of the
//! object's own. Version 4 says that the plaintext is compressed content.
//!
//! Every frame is full but the last, which may be empty. Nonces are random rather than counted,
//! because a resumed upload may seal one position twice, with different bytes.

use hkdf::Hkdf;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use zeroize::Zeroizing;

use super::envelope::{MAGIC, not_authentic};
use super::gcm::{Gcm, PREFIX_LEN};
use super::{DataKey, random};
use crate::error::{Error, Result};

const VERSION: u8 = 2;
const COMPRESSED_VERSION: u8 = 4;
const IV_LEN: usize = 32;

/// The plaintext of a full frame.
pub const FRAME_SIZE: usize = 1 << 20;
const SEALED_FRAME_SIZE: usize = PREFIX_LEN + FRAME_SIZE;

/// What a framed object starts with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameHeader {
    #[serde(with = "hex")]
    iv: [u8; IV_LEN],
    /// It goes into the object's key, so it cannot change once a frame is stored.
    #[serde(default)]
    pub is_compressed: bool,
}

impl FrameHeader {
    pub const LEN: usize = MAGIC.len() + 1 + IV_LEN;

    /// Returns a header with a random IV, which gives the object a key of its own.
    pub fn generate() -> Result<Self> {
        Ok(Self { iv: random()?, is_compressed: false })
    }

    /// Reads the header at the start of an object. Returns `None` if the object is not framed.
    pub fn parse(object: &[u8]) -> Option<Self> {
        let (version @ (VERSION | COMPRESSED_VERSION), iv) =
            object.strip_prefix(MAGIC)?.split_first().map(|(version, iv)| (*version, iv))?
        else {
            return None;
        };
        Some(Self { iv: *iv.first_chunk()?, is_compressed: version == COMPRESSED_VERSION })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let version = if self.is_compressed { COMPRESSED_VERSION } else { VERSION };
        [&MAGIC[..], &[version], &self.iv].concat()
    }

    /// Returns where frame `number`, counted from 0, starts in the object.
    pub fn offset_of(number: u64) -> u64 {
        Self::LEN as u64 + number * SEALED_FRAME_SIZE as u64
    }

    /// Returns the size of the object that holds `size` bytes.
    pub fn object_size(size: u64) -> u64 {
        Self::offset_of(size / FRAME_SIZE as u64) + PREFIX_LEN as u64 + size % FRAME_SIZE as u64
    }

    /// Returns how many bytes an object of this size holds, or `None` if no framed object has that
    /// size.
    pub fn content_size(object_size: u64) -> Option<u64> {
        let body = object_size.checked_sub(Self::object_size(0))?;
        let (full_frames, rest) =
            (body / SEALED_FRAME_SIZE as u64, body % SEALED_FRAME_SIZE as u64);
        (rest < FRAME_SIZE as u64).then_some(full_frames * FRAME_SIZE as u64 + rest)
    }
}

/// Seals and opens the frames of one object.
pub struct FrameCipher {
    cipher: Gcm,
    header: Vec<u8>,
    scope: String,
}

impl FrameCipher {
    /// Derives an object's key. `scope` is the directory that the object is finally stored in.
    pub fn new(key: &DataKey, header: &FrameHeader, scope: &str) -> Result<Self> {
        let mut derived = Zeroizing::new([0; 32]);
        Hkdf::<Sha256>::new(Some(&header.iv), &key.bytes[..])
            .expand_multi_info(&[&header.to_bytes(), scope.as_bytes()], &mut derived[..])
            .map_err(Error::internal)?;
        Ok(Self { cipher: Gcm::new(&derived), header: header.to_bytes(), scope: scope.to_owned() })
    }

    /// Returns the room that [`Self::seal`] needs for `size` bytes, to work without reallocating.
    pub fn capacity_for(size: usize) -> usize {
        FrameHeader::object_size(size as u64) as usize
    }

    /// Turns plaintext into the frames from number `first` on, with the header ahead of frame 0.
    /// Unless it ends the object, it is a whole number of frames.
    pub fn seal(&self, first: u64, mut text: Vec<u8>, ends_object: bool) -> Result<Vec<u8>> {
        let header = if first == 0 { &self.header[..] } else { &[] };
        let size = text.len();
        let frames = size / FRAME_SIZE + usize::from(ends_object);
        text.resize(header.len() + size + frames * PREFIX_LEN, 0);
        // From the back, so that no frame is moved over plaintext that has yet to be sealed.
        for index in (0..frames).rev() {
            let plaintext = index * FRAME_SIZE..size.min((index + 1) * FRAME_SIZE);
            let start = header.len() + index * SEALED_FRAME_SIZE;
            let associated = associated_data(first + index as u64, plaintext.len() < FRAME_SIZE);
            text.copy_within(plaintext.clone(), start + PREFIX_LEN);
            self.cipher
                .seal(&associated, &mut text[start..start + PREFIX_LEN + plaintext.len()])?;
        }
        text[..header.len()].copy_from_slice(header);
        Ok(text)
    }

    /// Turns a run of whole frames, the first of which is number `first`, into their plaintext.
    /// Fails with `Corrupt` if any is not authentic.
    pub fn open(&self, first: u64, mut frames: Vec<u8>) -> Result<Vec<u8>> {
        let mut opened = 0;
        for (number, start) in (first..).zip((0..frames.len()).step_by(SEALED_FRAME_SIZE)) {
            let end = frames.len().min(start + SEALED_FRAME_SIZE);
            let is_last = end - start < SEALED_FRAME_SIZE;
            if !self.cipher.open(&associated_data(number, is_last), &mut frames[start..end]) {
                return Err(not_authentic(&self.scope));
            }
            frames.copy_within(start + PREFIX_LEN..end, opened);
            opened += end - start - PREFIX_LEN;
        }
        frames.truncate(opened);
        Ok(frames)
    }
}

fn associated_data(number: u64, is_last: bool) -> [u8; 9] {
    let mut data = [u8::from(is_last); 9];
    data[..8].copy_from_slice(&number.to_be_bytes());
    data
}
