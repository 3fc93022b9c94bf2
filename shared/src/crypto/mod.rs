//! Envelopes, key wrapping and hashing. `docs/format.md` gives the byte layouts.
//!
//! It may import only `model` and the base modules.

mod checksum;
mod envelope;
mod frames;
mod gcm;
mod key;
#[cfg(test)]
mod tests;

pub use checksum::{Checksum, Hasher};
pub use envelope::{OVERHEAD, Opened, Unsealed, open, open_blob};
pub use frames::{FRAME_SIZE, FrameCipher, FrameHeader};
#[cfg(feature = "internals")]
pub(crate) use gcm::{Gcm, PREFIX_LEN};
pub use key::{DataKey, KeyCost};

use crate::error::{Error, Result};

/// Returns bytes from the operating system's generator. There is deliberately no way to seed it.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(bytes)
}

/// Returns `2 * N` random hexadecimal digits.
pub fn random_hex<const N: usize>() -> Result<String> {
    random::<N>().map(hex::encode)
}
