//! The tenants of a deployed stack, whose secrets are in Secrets Manager.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::Wiring;
use crate::aws;
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::jobs::{Tenant, Tenants};
use crate::model::{Cloud, TenantId};
use crate::settings::Settings;
use crate::util::lock;

/// How long a warm function goes on using a tenant's secrets, token and key without reading them again.
const REMEMBERED_FOR: Duration = Duration::from_secs(10 * 60);

#[derive(Deserialize)]
struct TenantSecret {
    client_id: String,
    client_secret: Option<SecretString>,
    client_certificate: Option<SecretString>,
    cloud: Option<Cloud>,
    encryption_passphrase: SecretString,
}

pub struct Registered {
    stack: String,
    settings: Settings,
    wiring: Wiring,
    remembered: Mutex<HashMap<TenantId, (Arc<Tenant>, Timestamp)>>,
}

impl Registered {
    pub fn new(stack: String, settings: Settings, wiring: Wiring) -> Self {
        Self { stack, settings, wiring, remembered: Mutex::default() }
    }

    async fn load(&self, id: &TenantId) -> Result<Tenant> {
        let name = format!("{}/tenants/{id}", self.stack);
        let shape = "JSON with client_id, client_secret or client_certificate, and encryption_passphrase";
        let json = aws::read_secret(self.wiring.aws().await, &name).await?;
        let json =
            json.ok_or_else(|| Error::config(format!("Tenant {id} is not known. Create the secret {name}: {shape}.")))?;
        let secret: TenantSecret = serde_json::from_str(json.expose_secret())
            .map_err(|_| Error::config(format!("The secret {name} must be {shape}.")))?;
        let settings = Settings {
            client_id: Some(secret.client_id),
            client_secret: secret.client_secret,
            client_certificate: secret.client_certificate,
            cloud: secret.cloud.or(self.settings.cloud),
            encryption_passphrase: Some(secret.encryption_passphrase),
            ..self.settings.clone()
        };
        self.wiring.tenant(&settings, id).await
    }
}

#[async_trait]
impl Tenants for Registered {
    async fn get(&self, id: &TenantId) -> Result<Arc<Tenant>> {
        let now = self.wiring.clock.now();
        lock(&self.remembered).retain(|_, (_, until)| now < *until);
        if let Some((tenant, _)) = lock(&self.remembered).get(id) {
            return Ok(tenant.clone());
        }
        let tenant = Arc::new(self.load(id).await?);
        lock(&self.remembered).insert(id.clone(), (tenant.clone(), now.after(REMEMBERED_FOR)));
        Ok(tenant)
    }

    fn forget(&self, id: &TenantId) {
        lock(&self.remembered).remove(id);
    }
}
