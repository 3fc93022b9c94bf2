//! The tenants of a deployed stack, whose secrets are in Secrets Manager.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Registration, Registry, Wiring};
use crate::clock::TimeExt;
use crate::error::Result;
use crate::graph::GraphClient;
use crate::jobs::{Replica, Tenant, Tenants};
use crate::model::{TenantId, TenantPolicy};
use crate::settings::{Layer, Settings};
use crate::util::lock;

/// How long a warm function uses a tenant's secret, token and key before it reads them again.
const CACHED_FOR: Duration = Duration::from_secs(10 * 60);

/// The tenants that have a secret in the stack, with a cache of those that were used lately.
pub struct RegisteredTenants {
    stack: String,
    settings: Settings,
    wiring: Wiring,
    cache: Mutex<HashMap<TenantId, CachedTenant>>,
    /// The clients of the tenants that have been restored into, each with its expiry.
    targets: Mutex<HashMap<TenantId, (Arc<GraphClient>, Timestamp)>>,
}

struct CachedTenant {
    tenant: Arc<Tenant>,
    /// As of the last read of the secret. `None` if it is not valid.
    policy: Option<TenantPolicy>,
    expires_at: Timestamp,
}

impl RegisteredTenants {
    /// `settings` are the function's own, which each tenant's secret overrides.
    pub fn new(stack: String, settings: Settings, wiring: Wiring) -> Self {
        Self { stack, settings, wiring, cache: Mutex::default(), targets: Mutex::default() }
    }

    async fn registry(&self) -> Result<Registry<'_>> {
        Ok(Registry { aws: self.wiring.aws().await?, stack: &self.stack })
    }

    /// Reads a tenant's secret, and brings the cached policy up to date with it.
    async fn read(&self, id: &TenantId) -> Result<Registration> {
        let registration = self.registry().await?.get(id).await?;
        if let Some(cached) = lock(&self.cache).get_mut(id) {
            cached.policy = registration.policy().ok();
        }
        Ok(registration)
    }
}

#[async_trait]
impl Tenants for RegisteredTenants {
    async fn get(&self, id: &TenantId) -> Result<Arc<Tenant>> {
        let now = self.wiring.clock.now();
        lock(&self.cache).retain(|_, cached| now < cached.expires_at);
        if let Some(cached) = lock(&self.cache).get(id) {
            return Ok(cached.tenant.clone());
        }
        let registration = self.read(id).await?;
        let settings = registration.settings_over(&Layer::of(&self.settings))?;
        let tenant = Arc::new(self.wiring.tenant(&settings, id).await?);
        let cached = CachedTenant {
            tenant: tenant.clone(),
            policy: registration.policy().ok(),
            expires_at: now.after(CACHED_FOR),
        };
        lock(&self.cache).insert(id.clone(), cached);
        Ok(tenant)
    }

    async fn replica(&self, id: &TenantId, name: &str) -> Result<Replica> {
        self.wiring.replica(name, &self.read(id).await?.replica(name)?, id).await
    }

    async fn target_graph(&self, id: &TenantId) -> Result<Arc<GraphClient>> {
        let now = self.wiring.clock.now();
        lock(&self.targets).retain(|_, (_, expires_at)| now < *expires_at);
        if let Some((client, _)) = lock(&self.targets).get(id) {
            return Ok(client.clone());
        }
        let settings = self.read(id).await?.settings_over(&Layer::of(&self.settings))?;
        let client = self.wiring.target_graph(&settings, id)?;
        lock(&self.targets).insert(id.clone(), (client.clone(), now.after(CACHED_FOR)));
        Ok(client)
    }

    async fn policy(&self, id: &TenantId) -> Result<TenantPolicy> {
        self.read(id).await?.policy()
    }

    fn cached_policy(&self, id: &TenantId) -> Option<TenantPolicy> {
        lock(&self.cache).get(id)?.policy.clone()
    }

    async fn all(&self) -> Result<Vec<TenantId>> {
        self.registry().await?.tenant_ids().await
    }

    fn forget(&self, id: &TenantId) {
        lock(&self.cache).remove(id);
        // It may be the tenant that its job restored into that has refused.
        lock(&self.targets).clear();
    }
}
