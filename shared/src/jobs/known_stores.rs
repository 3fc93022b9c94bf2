//! The ledger's record of the stores that it has used, so that a lost or unmounted one is never
//! mistaken for a new one.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::JobRecord;
use super::rows::{self, RowChange};
use crate::crypto::{Checksum, DataKey};
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::{Ledger, Revision, RowKey};
use crate::model::{JobKind, JobState, TenantId};
use crate::repository::{Bucket, KeyCache};
use crate::store::{Store, probe_locks, probe_writes};
use crate::util::lock;

const JOBS_PER_PAGE: usize = 500;

/// What a store is used as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreRole {
    Primary,
    Replica,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct KnownStoreRow {
    /// See [`DataKey::id`]. `None` once the store has been purged or forgotten.
    key_id: Option<String>,
    /// Set once its server has been seen to enforce conditional writes.
    probe: Option<PassedProbe>,
}

/// A probe that a store has passed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct PassedProbe {
    /// Whether versioning was on. Ceph 16 only enforces conditions while it is not.
    is_versioned: bool,
    /// Whether a lock has been seen to hold too.
    enforces_locks: bool,
}

/// The ledger's record of one store, as it was when read. Read it before the store's key:
/// [`Self::record`] then writes nothing if a purge has come in between.
pub struct KnownStore<'a> {
    ledger: &'a dyn Ledger,
    tenant: &'a TenantId,
    role: StoreRole,
    address: String,
    row: Option<(KnownStoreRow, Revision)>,
    /// The row's probe, or one that the store has passed since the row was read.
    probe: Mutex<Option<PassedProbe>>,
}

impl<'a> KnownStore<'a> {
    /// Reads the record. A store that the ledger does not know gets an empty one.
    pub async fn read(
        ledger: &'a dyn Ledger,
        tenant: &'a TenantId,
        store: &dyn Store,
        role: StoreRole,
    ) -> Result<Self> {
        let address = store.address();
        let row = rows::read::<KnownStoreRow>(ledger, &row_key(tenant, role, &address)).await?;
        let probe = Mutex::new(row.as_ref().and_then(|(row, _)| row.probe));
        Ok(Self { ledger, tenant, role, address, row, probe })
    }

    /// Refuses a store that has lost its backups or has another key. `key` is `None` if it holds no
    /// backups.
    pub async fn check(&self, key: Option<&DataKey>) -> Result<()> {
        let Some(key) = key else { return self.check_is_new().await };
        match self.key_id() {
            Some(known) if known != key.id()? => Err(self.has_another_key()),
            _ => Ok(()),
        }
    }

    /// Returns whether the store held backups when it was last used.
    pub fn had_backups(&self) -> bool {
        self.key_id().is_some()
    }

    /// Refuses a store that does not enforce conditional writes. It is probed until
    /// [`Self::record`] has noted that it passed.
    pub async fn require_conditions(&self, store: &dyn Store) -> Result<()> {
        if self.probe().is_some() { Ok(()) } else { self.run_probe(store, None).await }
    }

    /// Provisions the store and requires conditional writes. An earlier probe does not count if
    /// versioning has been switched, or if the store has no key and so may be a new one at the old
    /// address.
    pub async fn provision(&self, store: &dyn Store, has_key: bool) -> Result<()> {
        let is_versioned = store.provision().await?;
        if has_key && self.probe().is_some_and(|probe| probe.is_versioned == is_versioned) {
            return Ok(());
        }
        self.run_probe(store, Some(is_versioned)).await
    }

    /// Refuses a server that accepts an Object Lock and still deletes the object. Call it after
    /// conditional writes have been required.
    pub async fn require_locks(&self, store: &dyn Store) -> Result<()> {
        if !store.needs_lock_probe() || self.probe().is_some_and(|probe| probe.enforces_locks) {
            return Ok(());
        }
        let is_enforced = probe_locks(store).await?;
        if is_enforced == Some(false) {
            let message = format!(
                "The server of {} has Object Lock on, but deleted a locked object or let its lock \
                 be shortened, so a retention would protect nothing. Use a server that enforces \
                 locks, or back up without a retention.",
                self.address
            );
            return Err(Error::new(ErrorKind::UnsupportedStore, message));
        }
        if let Some(probe) = &mut *lock(&self.probe) {
            probe.enforces_locks = is_enforced == Some(true);
        }
        Ok(())
    }

    async fn run_probe(&self, store: &dyn Store, is_versioned: Option<bool>) -> Result<()> {
        if !store.needs_probe() {
            return Ok(());
        }
        let found = probe_writes(store).await?;
        if let Err(refusal) = found.require_conditions(store) {
            forget_probe(self.ledger, self.tenant, store, self.role).await?;
            return Err(refusal);
        }
        let is_versioned = is_versioned.unwrap_or(found.keeps_versions);
        *lock(&self.probe) = Some(PassedProbe { is_versioned, enforces_locks: false });
        Ok(())
    }

    fn probe(&self) -> Option<PassedProbe> {
        *lock(&self.probe)
    }

    /// Notes that the store holds backups under the key of `bucket`.
    pub async fn record(&self, bucket: &Bucket) -> Result<()> {
        let row = KnownStoreRow { key_id: Some(bucket.key_id()?), probe: self.probe() };
        if self.row.as_ref().is_none_or(|(known, _)| *known != row) {
            let key = row_key(self.tenant, self.role, &self.address);
            let revision = self.row.as_ref().map(|(_, revision)| revision);
            self.ledger.put(&key, rows::encode(&row)?, revision, None).await?;
        }
        Ok(())
    }

    fn key_id(&self) -> Option<&str> {
        self.row.as_ref().and_then(|(row, _)| row.key_id.as_deref())
    }

    async fn check_is_new(&self) -> Result<()> {
        let Self { tenant, address, .. } = self;
        if self.had_backups() || self.is_known_as_replica_only().await? {
            return Err(self.is_gone(&format!(
                "Tenant {tenant} had backups in {address}, and there are none now."
            )));
        }
        // The second check is for a job that has recorded its store while the jobs were being read.
        if self.has_no_records().await?
            && self.has_finished_job().await?
            && self.has_no_records().await?
        {
            let done = match self.role {
                StoreRole::Primary => "backed up",
                StoreRole::Replica => "replicated",
            };
            return Err(self.is_gone(&format!(
                "Tenant {tenant} has been {done} before, but {address} has no backups."
            )));
        }
        Ok(())
    }

    /// A replica takes the primary's place when that is lost.
    async fn is_known_as_replica_only(&self) -> Result<bool> {
        if self.role == StoreRole::Replica || self.row.is_some() {
            return Ok(false);
        }
        let row = rows::read::<KnownStoreRow>(
            self.ledger,
            &row_key(self.tenant, StoreRole::Replica, &self.address),
        )
        .await?;
        Ok(row.is_some_and(|(row, _)| row.key_id.is_some()))
    }

    async fn has_no_records(&self) -> Result<bool> {
        Ok(self.ledger.list(&partition(self.tenant, self.role), None, 1).await?.is_empty())
    }

    /// Release 0.1 recorded no stores. Its jobs still show that the tenant has one, though not
    /// where.
    async fn has_finished_job(&self) -> Result<bool> {
        let kind = match self.role {
            StoreRole::Primary => JobKind::Backup,
            StoreRole::Replica => JobKind::Replicate,
        };
        let has_stored = |job: JobRecord| {
            let status = job.status;
            status.tenant_id == *self.tenant
                && status.kind == kind
                && status.state == JobState::Finished
                && !job.is_erased
        };
        let mut after = None;
        loop {
            let mut page = self.ledger.list("jobs", after.as_deref(), JOBS_PER_PAGE).await?;
            if page.iter().any(|row| rows::decode(row).is_ok_and(has_stored)) {
                return Ok(true);
            }
            if page.len() < JOBS_PER_PAGE {
                return Ok(false);
            }
            after = page.pop().map(|row| row.name);
        }
    }

    fn is_gone(&self, finding: &str) -> Error {
        Error::storage(match self.role {
            StoreRole::Primary => format!(
                "The store is gone. {finding} Nothing was created. Mount its disk, correct \
                 SVC_STORE_ENDPOINT and SVC_STORE_BUCKET, or fill it from a replica with `svc \
                 rehydrate --all`. To start afresh without those backups, run `svc store forget`."
            ),
            StoreRole::Replica => format!(
                "The replica is gone. {finding} Nothing was created. Mount its disk, or correct \
                 its store_endpoint and store_bucket. To start it afresh, run `svc store forget` \
                 with the same --target-config or --target."
            ),
        })
    }

    fn has_another_key(&self) -> Error {
        let Self { tenant, address, .. } = self;
        let message = format!(
            "The store has been replaced. {address} has another data key than when tenant {tenant} \
             last used it, so it does not hold the earlier backups. Mount the right disk, or \
             correct SVC_STORE_ENDPOINT and SVC_STORE_BUCKET. To go on with the store as it is, \
             run `svc store forget`."
        );
        Error::new(ErrorKind::KeyMismatch, message)
    }
}

/// Refuses a replica that has been filled before and is empty now. Call it before the replica is
/// given a key.
pub async fn check_replica(
    ledger: &dyn Ledger,
    tenant: &TenantId,
    replica: &dyn Store,
) -> Result<()> {
    let known = KnownStore::read(ledger, tenant, replica, StoreRole::Replica).await?;
    if KeyCache::holds_no_backups(replica).await? {
        known.check(None).await?;
    }
    Ok(())
}

/// Forgets the store's key, so that the next job takes the store as it finds it, or creates it
/// anew.
pub async fn forget(
    ledger: &dyn Ledger,
    tenant: &TenantId,
    store: &dyn Store,
    role: StoreRole,
) -> Result<()> {
    // An equal row is written too, so that no job records a key that it read before this.
    let empty = |_: Option<&_>| RowChange::Put(KnownStoreRow { key_id: None, probe: None });
    rows::update(ledger, &row_key(tenant, role, &store.address()), empty).await.map(drop)
}

/// Makes the next job that writes to the store probe it again.
pub async fn forget_probe(
    ledger: &dyn Ledger,
    tenant: &TenantId,
    store: &dyn Store,
    role: StoreRole,
) -> Result<()> {
    let without_probe = |row: Option<&KnownStoreRow>| match row {
        Some(KnownStoreRow { key_id, probe: Some(_) }) => {
            RowChange::Put(KnownStoreRow { key_id: key_id.clone(), probe: None })
        }
        _ => RowChange::Keep,
    };
    rows::update(ledger, &row_key(tenant, role, &store.address()), without_probe).await.map(drop)
}

/// Forgets a purged store in both roles, since a replica is purged by making it the configured
/// store.
pub async fn forget_purged(
    ledger: &dyn Ledger,
    tenant: &TenantId,
    store: &dyn Store,
) -> Result<()> {
    forget(ledger, tenant, store, StoreRole::Primary).await?;
    forget(ledger, tenant, store, StoreRole::Replica).await
}

fn partition(tenant: &TenantId, role: StoreRole) -> String {
    match role {
        StoreRole::Primary => format!("stores/{tenant}"),
        StoreRole::Replica => format!("replica-stores/{tenant}"),
    }
}

fn row_key(tenant: &TenantId, role: StoreRole, address: &str) -> RowKey {
    RowKey::new(partition(tenant, role), Checksum::of(address.as_bytes()).to_string())
}
