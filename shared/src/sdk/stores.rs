//! Naming the store in use, switching to a replica, and forgetting a lost store.

use std::sync::{Arc, Mutex};

use super::{Inner, Svc};
use crate::error::{Error, Result};
use crate::jobs::Tenants;
use crate::jobs::known_stores::{self, StoreRole};
use crate::runtime::{ConfiguredTenant, Registry};
use crate::settings::Settings;
use crate::util::lock;

impl Svc {
    /// Returns where the tenant's backups are: `s3://bucket` on AWS, a bucket's URL on another
    /// server, or a directory.
    pub async fn store_address(&self) -> Result<String> {
        Ok(self.0.configured.get(self.tenant_id()?).await?.store.address())
    }

    /// Like [`Self::store_address`], for the replica of this name.
    pub async fn replica_address(&self, name: &str) -> Result<String> {
        Ok(self.0.configured.replica(self.tenant_id()?, name).await?.store.address())
    }

    /// Removes the ledger's record of the store. Until then, a store that has lost its backups or
    /// has another key is an error. Afterwards the next backup recreates it, or accepts it as it
    /// is. Nothing in the store changes.
    pub async fn forget_store(&self) -> Result<()> {
        let id = self.tenant_id()?;
        let tenant = self.0.configured.get(id).await?;
        known_stores::forget(
            &*self.0.configured.wiring.ledger,
            id,
            &*tenant.store,
            StoreRole::Primary,
        )
        .await
    }

    /// Like [`Self::forget_store`], for a replica. The next copy then fills it from scratch.
    pub async fn forget_replica(&self, name: &str) -> Result<()> {
        let id = self.tenant_id()?;
        let replica = self.0.configured.replica(id, name).await?;
        known_stores::forget(
            &*self.0.configured.wiring.ledger,
            id,
            &*replica.store,
            StoreRole::Replica,
        )
        .await
    }

    /// Returns the same tenant and ledger, with a replica in the store's place. No store setting is
    /// inherited; the passphrase is, unless the replica has its own. `name` is for messages. The replica
    /// is first given the holds that it lacks.
    pub async fn at_replica(&self, name: &str, replica: Settings) -> Result<Self> {
        let opened = self.0.configured.wiring.replica(name, &replica, self.tenant_id()?).await?;
        self.send_holds_to(&opened).await?;
        let primary = self.settings().clone();
        Ok(self.with_settings(Settings {
            store_endpoint: replica.store_endpoint,
            store_bucket: replica.store_bucket,
            store_bucket_owner: replica.store_bucket_owner,
            store_access_key: replica.store_access_key,
            store_secret_key: replica.store_secret_key,
            store_region: replica.store_region,
            store_object_lock: replica.store_object_lock,
            store_storage_class: replica.store_storage_class,
            encryption_passphrase: replica.encryption_passphrase.or(primary.encryption_passphrase),
            ..primary
        }))
    }

    /// Returns the tenant as a queued job sees it: with the stack's settings, and none of this
    /// machine's.
    pub async fn as_on_stack(&self) -> Result<Self> {
        let registry =
            Registry { aws: self.0.configured.wiring.aws().await?, stack: self.stack_name()? };
        let shared = registry.stack_settings().await?.ok_or_else(|| registry.absent())?;
        let id = self.tenant_id()?;
        let mut settings = registry.get(id).await?.settings_over(&shared)?;
        settings.tenant_id = Some(id.clone());
        settings.state_dir.clone_from(&self.settings().state_dir);
        Ok(self.with_settings(settings))
    }

    /// Returns the configured stack's name, or fails with `Config` if there is none.
    pub fn stack_name(&self) -> Result<&str> {
        self.settings().stack.as_deref().ok_or_else(|| {
            Error::config(
                "SVC_STACK is not set. Set it to a deployed stack's name, or run the job here \
                 without --queue.",
            )
        })
    }

    /// Returns the same ledger, limits and observer under other settings.
    pub(super) fn with_settings(&self, settings: Settings) -> Self {
        Self(Arc::new(Inner {
            configured: Arc::new(ConfiguredTenant::new(settings, self.0.configured.wiring.clone())),
            limits: self.0.limits.clone(),
            step_time: self.0.step_time,
            observer: Mutex::new(lock(&self.0.observer).clone()),
            interrupted: self.0.interrupted.clone(),
        }))
    }
}
