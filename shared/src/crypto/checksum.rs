//! SHA-256, as a name for content and as a running hash that can be checkpointed.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::digest::common::hazmat::{SerializableState, SerializedState};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The SHA-256 of some plaintext. Compared in constant time.
#[derive(Clone, Copy, Eq, Serialize, Deserialize)]
pub struct Checksum(#[serde(with = "hex")] [u8; 32]);

impl Checksum {
    /// Hashes content that is held whole.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Returns the checksum that an object's key ends in.
    pub fn named_by(key: &str) -> Option<Self> {
        hex::FromHex::from_hex(key.rsplit('/').next()?).ok().map(Self)
    }

    /// Returns the first 16 hexadecimal digits: enough to tell a few things apart.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

impl PartialEq for Checksum {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl std::hash::Hash for Checksum {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A SHA-256 in progress. Its serialised form holds up to 63 bytes of plaintext, so it is only
/// stored encrypted.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Returns the checksum of the bytes so far. More can be added afterwards.
    pub fn checksum(&self) -> Checksum {
        Checksum(self.0.clone().finalize().into())
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl From<Hasher> for String {
    fn from(hasher: Hasher) -> Self {
        hex::encode(hasher.0.serialize())
    }
}

impl TryFrom<String> for Hasher {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut state = SerializedState::<Sha256>::default();
        hex::decode_to_slice(text, &mut state).map_err(|_| "not a hash state")?;
        // The count of blocks follows the 32 bytes of the hash, low byte first. No file fills its
        // top two bytes, and sha2 would overflow on them.
        if state[38..40] != [0, 0] {
            return Err("not a hash state");
        }
        <Sha256 as SerializableState>::deserialize(&state).map(Self).map_err(|_| "not a hash state")
    }
}
