//! The object that says which job may change what is stored for an owner.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::error::Result;
use crate::model::JobKind;
use crate::store::{ETag, Put};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lease {
    /// Rises with every new holder.
    pub epoch: u64,
    pub holder: Option<Holder>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Holder {
    pub job_id: String,
    #[serde(rename = "type")]
    pub kind: JobKind,
    /// For those who cannot see the holder's ledger.
    pub expires_at: Timestamp,
}

impl Repository {
    pub async fn lease(&self) -> Result<(Lease, Option<ETag>)> {
        Ok(self.read(&self.layout.lease()).await?.map_or_else(Default::default, |(lease, etag)| (lease, Some(etag))))
    }

    pub async fn replace_lease(&self, lease: &Lease, from: Option<ETag>) -> Result<Put> {
        self.write(&self.layout.lease(), lease, from).await
    }
}
