//! Envelope versions 1 and 3, each one GCM message bound to its directory, and the headerless
//! objects that came before them. Version 3 says that the plaintext is compressed content.

use bytes::Bytes;

use super::DataKey;
use super::gcm::PREFIX_LEN;
use crate::error::{Error, Result};
use crate::util::file_buffer;

pub(super) const MAGIC: &[u8; 4] = b"SVCE";
const HEADER: [u8; 5] = [MAGIC[0], MAGIC[1], MAGIC[2], MAGIC[3], 1];
const COMPRESSED_HEADER: [u8; 5] = [MAGIC[0], MAGIC[1], MAGIC[2], MAGIC[3], 3];
const NEWEST_VERSION: u8 = 4;

/// How much longer an envelope is than its plaintext.
pub const OVERHEAD: usize = HEADER.len() + PREFIX_LEN;

/// Plaintext with room ahead of it for the envelope, so that it is sealed where it lies.
pub struct Unsealed(Vec<u8>);

impl Unsealed {
    /// Returns an empty buffer that takes `capacity` bytes of plaintext without reallocating.
    pub fn with_capacity(capacity: usize) -> Self {
        let mut buffer = file_buffer(OVERHEAD + capacity);
        buffer.extend_from_slice(&HEADER);
        buffer.resize(OVERHEAD, 0);
        Self(buffer)
    }

    /// Returns the plaintext of a blob whose content has been compressed.
    pub fn compressed(plaintext: &[u8]) -> Self {
        let mut unsealed = Self::from(plaintext);
        unsealed.0[..HEADER.len()].copy_from_slice(&COMPRESSED_HEADER);
        unsealed
    }

    pub fn extend(&mut self, plaintext: &[u8]) {
        self.0.extend_from_slice(plaintext);
    }

    pub fn plaintext(&self) -> &[u8] {
        &self.0[OVERHEAD..]
    }

    /// Encrypts for storage in the directory `scope`.
    pub fn seal(mut self, key: &DataKey, scope: &str) -> Result<Bytes> {
        let (header, message) = self.0.split_at_mut(HEADER.len());
        key.cipher.seal(&associated_data(header, scope), message)?;
        Ok(self.0.into())
    }
}

impl From<&[u8]> for Unsealed {
    fn from(plaintext: &[u8]) -> Self {
        let mut unsealed = Self::with_capacity(plaintext.len());
        unsealed.extend(plaintext);
        unsealed
    }
}

/// The plaintext of a whole object.
pub enum Opened {
    Plain(Bytes),
    Compressed(Bytes),
}

/// As [`open_blob`], for an object that cannot be in version 3.
pub fn open(key: &DataKey, scope: &str, object: Vec<u8>) -> Result<Bytes> {
    match open_blob(key, scope, object)? {
        Opened::Plain(plaintext) => Ok(plaintext),
        Opened::Compressed(_) => Err(not_authentic(scope)),
    }
}

/// Authenticates and decrypts a whole object that was read from the directory `scope`. Fails with
/// `Corrupt` if it is damaged or was written for another directory.
pub fn open_blob(key: &DataKey, scope: &str, mut object: Vec<u8>) -> Result<Opened> {
    if let Some(header) = [HEADER, COMPRESSED_HEADER].iter().find(|it| object.starts_with(*it))
        && key.cipher.open(&associated_data(header, scope), &mut object[HEADER.len()..])
    {
        let opened = if *header == HEADER { Opened::Plain } else { Opened::Compressed };
        return Ok(opened(Bytes::from(object).slice(OVERHEAD..)));
    }
    // Tried even when there seems to be a header: a legacy object starts with a random IV, which
    // can look like one.
    if key.cipher.open(&[], &mut object) {
        return Ok(Opened::Plain(Bytes::from(object).slice(PREFIX_LEN..)));
    }
    match object.strip_prefix(MAGIC) {
        // Nothing vouches for that byte, so it counts as damage. Only a document's `format` proves
        // a newer release.
        Some([version, ..]) if *version > NEWEST_VERSION => Err(Error::corrupt(format!(
            "An object in {scope} has envelope version {version}: it is damaged, or needs a \
             newer svc"
        ))),
        _ => Err(not_authentic(scope)),
    }
}

/// Returns the `Corrupt` error for an object that does not decrypt.
pub(super) fn not_authentic(scope: &str) -> Error {
    Error::corrupt(format!(
        "Decryption failed: an object in {scope} is damaged, or was written for another place"
    ))
}

fn associated_data(header: &[u8], scope: &str) -> Vec<u8> {
    [header, scope.as_bytes()].concat()
}
