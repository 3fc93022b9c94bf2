//! The size of a drive, without listing it.

use super::client::{Graph, Price};
use super::endpoints::encode_id;
use super::item::Item;
use crate::source::SourceResult;

impl Graph {
    /// Returns the size of a drive's top folder, if Graph gives one. The drive's quota would not
    /// do: it counts the recycle bin, and some libraries report it as zero.
    pub async fn drive_size(&self, drive: &str) -> SourceResult<Option<u64>> {
        let url = self.url(&format!("/drives/{}/root?$select=id,size", encode_id(drive)));
        Ok(self.get::<Item>(&url, Price::Read).await?.size)
    }
}
