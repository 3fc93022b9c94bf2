//! The note of an owner's last routine prune, from which the next one tells whether it is due.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::error::Result;
use crate::model::KeepPolicy;

/// When a routine prune last ran to its end, and by which rules.
#[derive(Serialize, Deserialize)]
pub struct LastPrune {
    pub pruned_at: Timestamp,
    pub policy: KeepPolicy,
}

impl Repository {
    /// Returns the note, or `None` if it is absent or unreadable.
    pub async fn last_prune(&self) -> Result<Option<LastPrune>> {
        self.note(&self.layout.last_prune()).await
    }

    /// Replaces the note, unless a duplicate invocation does so first.
    pub async fn record_prune(&self, note: &LastPrune) -> Result<()> {
        let key = self.layout.last_prune();
        let earlier = self.read_to_replace::<LastPrune>(&key).await?;
        self.write(&key, note, earlier.etag).await.map(drop)
    }
}
