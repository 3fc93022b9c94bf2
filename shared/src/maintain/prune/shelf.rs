//! Room among the run's objects for what is too much to hold in memory or in the checkpoint.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::repository::{RunObjects, Slot};
use crate::store::Put;

/// The next place that is not known to be taken.
#[derive(Default, Serialize, Deserialize)]
pub struct Shelf(u32);

/// Where something was put.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ticket(u32);

impl Shelf {
    /// Twins need not cut their work in the same places, so neither adopts what the other has put down.
    pub async fn put(&mut self, objects: &RunObjects, body: &impl Serialize) -> Result<Ticket> {
        loop {
            let place = self.0;
            self.0 += 1;
            if objects.write(Slot::Page(place), body, None).await? != Put::Rejected {
                return Ok(Ticket(place));
            }
        }
    }
}

impl Ticket {
    pub async fn fetch<T: DeserializeOwned>(self, objects: &RunObjects) -> Result<T> {
        Ok(objects.require(Slot::Page(self.0)).await?.0)
    }
}
