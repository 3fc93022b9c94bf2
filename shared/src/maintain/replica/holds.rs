//! Tells a replica of a hold at once, without waiting for the next copy.

use super::begin::replica_keys;
use crate::error::Result;
use crate::jobs::{Replica, Tenant};
use crate::model::Owner;
use crate::repository::{Bucket, ReplicaKey};

/// Brings a replica's holds up to date with the primary's: those of `owner`, or all. A replica that
/// has no backups yet gets them with its first copy. Fails with `KeyMismatch` if it has another
/// data key.
pub async fn send_holds(
    primary: &Bucket,
    tenant: &Tenant,
    replica: &Replica,
    owner: Option<&Owner>,
) -> Result<()> {
    let key = ReplicaKey::check(primary, &replica_keys(tenant, replica)).await?;
    if key.is_needed() && !key.replaces_one() {
        return Ok(());
    }
    primary.replicate_holds(&primary.in_store(replica.store.clone()), owner).await
}
