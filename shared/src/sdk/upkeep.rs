//! Storage statistics and pruning.

use super::files::wrong_report;
use super::{Files, Svc};
use crate::error::Result;
use crate::maintain::{owner_stats, tenant_stats};
use crate::model::{Action, JobReport, OwnerStats, PruneOptions, PruneResult, TenantStats};
use crate::repository::OwnersWith;

impl Svc {
    /// Counts the snapshots and the bytes of every owner and site. Writes nothing to the store, and
    /// needs no Graph.
    pub async fn stats(&self) -> Result<TenantStats> {
        let bucket = self.bucket().await?;
        tenant_stats(
            self.tenant_id()?.clone(),
            &bucket,
            bucket.owners(&[OwnersWith::Snapshots, OwnersWith::Blobs]).await?,
        )
        .await
    }
}

impl Files<'_> {
    /// Counts the snapshots and the bytes of one owner or site. Writes nothing to the store.
    pub async fn stats(&self, owner: &str) -> Result<OwnerStats> {
        owner_stats(&self.open(owner).await?).await
    }

    /// Removes the snapshots and the versions that the policy does not keep, and then every object
    /// that is no longer referenced. If a kept snapshot is damaged, it fails before anything is
    /// removed. A dry run writes nothing to the store.
    pub async fn prune(&self, owner: &str, options: PruneOptions) -> Result<PruneResult> {
        match self.run(owner, Action::Prune(options)).await? {
            JobReport::Prune(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }
}
