//! How an index names an older version that is stored as a patch.

use serde::{Deserialize, Serialize};

use crate::crypto::Checksum;

/// Content by its hash and its size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BlobId {
    pub checksum: Checksum,
    pub size: u64,
}

/// The two blobs that give a version's content, which has no blob of its own.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    /// The difference.
    pub blob: BlobId,
    /// Another version of the same file, stored whole.
    pub base: BlobId,
}

impl Patch {
    /// Returns how much memory applying it takes, besides that for the content.
    pub fn memory(&self) -> u64 {
        self.blob.size.saturating_add(self.base.size)
    }
}
