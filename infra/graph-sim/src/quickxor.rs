//! quickXorHash, the only checksum that business drives report.

use base64::{Engine, engine::general_purpose::STANDARD};

/// Bytes this far apart land on the same bits, so the input can be folded into one row first.
pub(crate) const ROW_BYTES: usize = 160;
const DIGEST_BYTES: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct QuickXor {
    pub(crate) row: [u64; ROW_BYTES / 8],
    pub(crate) length: u64,
}

impl QuickXor {
    /// The hash of `bytes`, in base64.
    pub fn of(bytes: &[u8]) -> String {
        let mut hash = Self::default();
        hash.update(bytes);
        hash.finish()
    }

    pub fn update(&mut self, bytes: &[u8]) {
        let to_row_start = (ROW_BYTES - self.column()) % ROW_BYTES;
        let (head, rest) = bytes.split_at(to_row_start.min(bytes.len()));
        let (rows, tail) = rest.as_chunks::<ROW_BYTES>();
        self.fold_bytewise(head);
        for row in rows {
            for (folded, word) in self.row.iter_mut().zip(row.as_chunks::<8>().0) {
                *folded ^= u64::from_le_bytes(*word);
            }
        }
        self.length += (rows.len() * ROW_BYTES) as u64;
        self.fold_bytewise(tail);
    }

    /// The hash so far, in base64.
    pub fn finish(&self) -> String {
        let mut digest = [0u8; DIGEST_BYTES];
        for (column, byte) in self.row.iter().flat_map(|word| word.to_le_bytes()).enumerate() {
            let bit = column * 11 % (DIGEST_BYTES * 8);
            let [low, high] = (u16::from(byte) << (bit % 8)).to_le_bytes();
            digest[bit / 8] ^= low;
            digest[(bit / 8 + 1) % DIGEST_BYTES] ^= high;
        }
        for (target, byte) in digest[DIGEST_BYTES - 8..].iter_mut().zip(self.length.to_le_bytes()) {
            *target ^= byte;
        }
        STANDARD.encode(digest)
    }

    fn column(&self) -> usize {
        (self.length % ROW_BYTES as u64) as usize
    }

    fn fold_bytewise(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let column = self.column();
            self.row[column / 8] ^= u64::from(byte) << (column % 8 * 8);
            self.length += 1;
        }
    }
}
