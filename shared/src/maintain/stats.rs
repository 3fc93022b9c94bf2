//! Counts what is stored. It reads manifests and listings, and writes nothing.

use futures::future::try_join_all;

use crate::error::{Error, Result};
use crate::model::{Owner, OwnerStats, StorageUsage, TenantId, TenantStats};
use crate::repository::{Bucket, InventoryKind, Repository};
use crate::util::in_parallel;

const OWNERS_AT_ONCE: usize = 16;
/// For all of those owners together.
const MANIFESTS_AT_ONCE: usize = 96;

/// Returns the statistics of each of `owners`, largest first, and their total.
pub async fn tenant_stats(
    tenant_id: TenantId,
    bucket: &Bucket,
    owners: Vec<Owner>,
) -> Result<TenantStats> {
    let bucket = bucket.shared_by(owners.len().min(OWNERS_AT_ONCE), MANIFESTS_AT_ONCE);
    let counts =
        owners.into_iter().map(|owner| async { owner_stats(&bucket.repository(owner)).await });
    let mut owners = in_parallel::<_, Error, _>(OWNERS_AT_ONCE, counts).await?;
    owners.sort_by_key(|owner| std::cmp::Reverse(owner.usage.stored_bytes));
    let mut usage = StorageUsage::default();
    owners.iter().for_each(|owner| usage.add(&owner.usage));
    Ok(TenantStats { tenant_id, usage, owners })
}

/// Counts one owner's snapshots, and the bytes that their objects take.
pub async fn owner_stats(repository: &Repository) -> Result<OwnerStats> {
    let volumes = try_join_all(InventoryKind::OF_BACKUPS.map(|kind| repository.volume_of(kind)));
    let (snapshots, volumes, name) =
        futures::try_join!(repository.snapshots(), volumes, first_name(repository))?;
    let latest = snapshots.first();
    let mut counts = StorageUsage {
        snapshots: snapshots.len() as u64,
        oldest_snapshot_at: snapshots.last().map(|oldest| oldest.created_at),
        latest_snapshot_at: latest.map(|latest| latest.created_at),
        latest_files: latest.map_or(0, |latest| latest.total_files),
        latest_bytes: latest.map_or(0, |latest| latest.total_bytes),
        logical_bytes: snapshots.iter().map(|snapshot| snapshot.total_bytes).sum(),
        ..StorageUsage::default()
    };
    for (space, volume) in InventoryKind::OF_BACKUPS.into_iter().zip(volumes) {
        if space == InventoryKind::Blobs {
            counts.content.add(volume);
        } else {
            counts.metadata.add(volume);
        }
    }
    let mut usage = StorageUsage::default();
    usage.add(&counts);
    Ok(OwnerStats { owner: repository.owner().clone(), name, usage })
}

async fn first_name(repository: &Repository) -> Result<Option<String>> {
    match repository.names().await {
        Err(error) if error.is_unreadable() => Ok(None),
        names => Ok(names?.and_then(|names| names.profile.names.into_iter().next())),
    }
}
