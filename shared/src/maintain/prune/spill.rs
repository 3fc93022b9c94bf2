//! Keeps among the run objects whatever is too large for memory or for the checkpoint.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::repository::{RunObjects, Slot};
use crate::store::Put;
use crate::swap::{Swap, compare_and_swap};

/// Hands out slots for spilled values. It holds the first slot that is not known to be taken.
#[derive(Default, Serialize, Deserialize)]
pub struct SpillStore(u32);

/// The slot of a spilled value.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SpillId(u32);

impl SpillStore {
    /// Returns how many slots are known to be taken.
    pub fn slots_used(&self) -> u32 {
        self.0
    }

    /// Writes `body` to a free slot. Duplicate invocations need not split their work alike, so
    /// neither adopts what the other has written.
    pub async fn put(&mut self, objects: &RunObjects, body: &impl Serialize) -> Result<SpillId> {
        let first = self.0;
        let mut is_retry = false;
        let place = compare_and_swap("a prune's working objects", || {
            let looks_first = std::mem::replace(&mut is_retry, true);
            async move {
                // After a crash, any number of places may be taken.
                let place = if looks_first { objects.next_page().await?.max(first) } else { first };
                Ok::<_, Error>(Swap::done_if(
                    objects.write(Slot::Page(place), body, None).await? != Put::Rejected,
                    place,
                ))
            }
        })
        .await?;
        self.0 = place + 1;
        Ok(SpillId(place))
    }
}

impl SpillId {
    /// Reads the value back. Fails with `Cancelled` if the job's objects are gone.
    pub async fn fetch<T: DeserializeOwned>(self, objects: &RunObjects) -> Result<T> {
        Ok(objects.require(Slot::Page(self.0)).await?.0)
    }
}
