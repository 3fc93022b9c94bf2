//! Builds a tenant's store, key cache and Graph client from settings.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Mutex, OnceCell};

use super::{Registration, Registry};
use crate::aws::{self, SdkConfig};
use crate::clock::Clock;
use crate::crypto::KeyCost;
use crate::error::{Error, Result};
use crate::graph::{GraphClient, about_target_tenant};
use crate::jobs::{Budget, Replica, Tenant, Tenants};
use crate::ledger::Ledger;
use crate::model::{GraphBudget, TenantId, TenantPolicy};
use crate::repository::KeyCache;
use crate::settings::{Settings, StoreLocation};
use crate::store::{DirectoryStore, S3Options, Store};

/// What the tenants of one process share.
#[derive(Clone)]
pub struct Wiring {
    pub ledger: Arc<dyn Ledger>,
    pub clock: Arc<dyn Clock>,
    /// Loaded when it is first needed, unless it is given.
    pub aws: OnceCell<SdkConfig>,
    /// Takes the place of the configured store.
    pub store: Option<Arc<dyn Store>>,
    /// Takes the place of every replica, defined or not.
    pub replica_store: Option<Arc<dyn Store>>,
    pub key_cost: KeyCost,
}

impl Wiring {
    /// Returns the wiring of a function, in which nothing is replaced.
    pub fn on_aws(ledger: Arc<dyn Ledger>, clock: Arc<dyn Clock>, config: SdkConfig) -> Self {
        Self {
            ledger,
            clock,
            aws: config.into(),
            store: None,
            replica_store: None,
            key_cost: KeyCost::Full,
        }
    }

    /// Returns the AWS configuration. Fails with `Config` in a build without the feature `aws`.
    pub async fn aws(&self) -> Result<&SdkConfig> {
        self.aws.get_or_try_init(aws::try_load_config).await
    }

    /// Builds a tenant's Graph client, paced by its budget in the ledger.
    pub fn graph(&self, settings: &Settings, id: &TenantId) -> Result<Arc<GraphClient>> {
        self.client(settings, id).map(Arc::new)
    }

    /// Builds the Graph client of a tenant that is restored into, from its own settings alone.
    /// Fails with `Config` if it could not sign in with them.
    pub fn target_graph(&self, settings: &Settings, id: &TenantId) -> Result<Arc<GraphClient>> {
        let client = settings.check_as_target(id).and_then(|()| self.client(settings, id));
        client.map(|it| Arc::new(it.for_target())).map_err(|error| about_target_tenant(id, &error))
    }

    fn client(&self, settings: &Settings, id: &TenantId) -> Result<GraphClient> {
        let per_minute = settings.graph_ru_per_minute.unwrap_or(GraphBudget::DEFAULT_PER_MINUTE);
        let budget = Arc::new(Budget::new(self.ledger.clone(), self.clock.clone(), id, per_minute));
        GraphClient::new(
            id.clone(),
            settings.endpoints()?,
            settings.credentials(),
            budget,
            self.clock.clone(),
        )
    }

    /// Builds a tenant without reading its key. Fails with `Config` if the settings are wrong.
    pub async fn tenant(&self, settings: &Settings, id: &TenantId) -> Result<Tenant> {
        settings.check()?;
        let graph = self.graph(settings, id)?;
        Ok(Tenant {
            store: match &self.store {
                Some(store) => store.clone(),
                None => self.store(settings, id).await?,
            },
            key_cache: KeyCache::new(id.clone(), settings.passphrase()).with_cost(self.key_cost),
            graph,
            budget: GraphBudget::of(settings.graph_ru_per_minute),
        })
    }

    /// Builds a replica from its own settings alone, so that the primary's keys are never sent to
    /// another server.
    pub async fn replica(&self, name: &str, settings: &Settings, id: &TenantId) -> Result<Replica> {
        let about_replica =
            |error: Error| Error::new(error.kind(), format!("Replica {name}: {error}"));
        if settings.store_endpoint.is_none() {
            return Err(about_replica(Error::config(
                "store_endpoint is not set. Set it to http(s)://HOST, file://DIR or s3://.",
            )));
        }
        if let Some(other) = settings.tenant_id.as_ref().filter(|other| *other != id) {
            return Err(about_replica(Error::config(format!(
                "its tenant_id is {other}, but this job is of tenant {id}."
            ))));
        }
        settings.check().map_err(about_replica)?;
        let key_cache = settings
            .encryption_passphrase
            .clone()
            .map(|passphrase| KeyCache::new(id.clone(), Ok(passphrase)));
        Ok(Replica { store: self.store(settings, id).await.map_err(about_replica)?, key_cache })
    }

    async fn store(&self, settings: &Settings, tenant: &TenantId) -> Result<Arc<dyn Store>> {
        let bucket = settings.bucket(tenant)?;
        let endpoint = match settings.store_location()? {
            StoreLocation::Directory(directory) => {
                return Ok(Arc::new(DirectoryStore::new(directory.join(bucket))));
            }
            StoreLocation::Server(endpoint) => Some(endpoint),
            StoreLocation::Aws => None,
        };
        let options = S3Options {
            bucket,
            endpoint,
            region: settings.store_region.clone(),
            keys: settings.store_access_key.clone().zip(settings.store_secret_key.clone()),
            expected_owner: settings.store_bucket_owner.clone(),
            object_lock: settings.store_object_lock == Some(true),
            storage_class: settings.store_storage_class,
        };
        aws::open_store(self.aws().await?, options).await
    }
}

/// The one tenant that the settings describe.
pub struct ConfiguredTenant {
    pub settings: Settings,
    pub wiring: Wiring,
    tenant: OnceCell<Arc<Tenant>>,
    /// The clients of the other tenants that have been restored into.
    targets: Mutex<HashMap<TenantId, Arc<GraphClient>>>,
}

impl ConfiguredTenant {
    pub fn new(settings: Settings, wiring: Wiring) -> Self {
        Self { settings, wiring, tenant: OnceCell::new(), targets: Mutex::default() }
    }

    /// Returns the tenant's secret, if there is a stack and it has one.
    async fn registration(&self, id: &TenantId) -> Result<Option<Registration>> {
        let Some(stack) = &self.settings.stack else { return Ok(None) };
        Registry { aws: self.wiring.aws().await?, stack }.find(id).await
    }

    /// Returns the settings of a tenant that is restored into: those that were given, or else the
    /// stack's.
    async fn target_settings(&self, id: &TenantId) -> Result<Settings> {
        if let Some(settings) = self.settings.target_tenants.get(id) {
            return Ok(settings.clone());
        }
        let Some(stack) = &self.settings.stack else {
            return Err(Error::config(format!(
                "There are no settings for the target tenant {id}. Give them to `restore` with \
                 --target-config FILE."
            )));
        };
        let registry = Registry { aws: self.wiring.aws().await?, stack };
        let shared = registry.stack_settings().await?.ok_or_else(|| registry.absent())?;
        registry.get(id).await?.settings_over(&shared)
    }
}

#[async_trait]
impl Tenants for ConfiguredTenant {
    async fn get(&self, id: &TenantId) -> Result<Arc<Tenant>> {
        let configured = self.settings.required_tenant()?;
        if configured != id {
            return Err(Error::config(format!(
                "This job is of tenant {id}, but the settings are for {configured}."
            )));
        }
        self.tenant
            .get_or_try_init(|| async {
                self.wiring.tenant(&self.settings, id).await.map(Arc::new)
            })
            .await
            .cloned()
    }

    async fn replica(&self, id: &TenantId, name: &str) -> Result<Replica> {
        if let Some(store) = self.wiring.replica_store.clone() {
            return Ok(Replica { store, key_cache: None });
        }
        self.settings.check_replicas().or_else(|error| {
            if self.settings.replicas.contains_key(name) { Ok(()) } else { Err(error) }
        })?;
        let unknown = || {
            Error::config(format!(
                "The settings define no replica {name}. Add it to \"replicas\" in svc.config.json."
            ))
        };
        let settings = match self.settings.replicas.get(name) {
            Some(settings) => settings.clone(),
            None => self.registration(id).await?.ok_or_else(unknown)?.replica(name)?,
        };
        self.wiring.replica(name, &settings, id).await
    }

    async fn target_graph(&self, id: &TenantId) -> Result<Arc<GraphClient>> {
        let mut targets = self.targets.lock().await;
        if let Some(client) = targets.get(id) {
            return Ok(client.clone());
        }
        let client = self.wiring.target_graph(&self.target_settings(id).await?, id)?;
        targets.insert(id.clone(), client.clone());
        Ok(client)
    }

    async fn policy(&self, id: &TenantId) -> Result<TenantPolicy> {
        match self.settings.checked_policy()? {
            Some(policy) => Ok(policy.clone()),
            None => self
                .registration(id)
                .await?
                .map_or_else(|| Ok(TenantPolicy::default()), |it| it.policy()),
        }
    }
}
