//! The tenants of a deployed stack, whose secrets are in Secrets Manager.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{StoreLocation, Wiring};
use crate::aws;
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::jobs::{Replica, Tenant, Tenants};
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
    /// Read only by the jobs that name one, so that a slip in it stops no backup.
    replicas: Option<Box<RawValue>>,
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

    /// The name of a tenant's secret, and what it holds.
    async fn secret(&self, id: &TenantId) -> Result<(String, TenantSecret)> {
        let name = format!("{}/tenants/{id}", self.stack);
        let shape = "JSON with client_id, client_secret or client_certificate, and encryption_passphrase";
        let json = aws::read_secret(self.wiring.aws().await, &name).await?;
        let json =
            json.ok_or_else(|| Error::config(format!("Tenant {id} is not known. Create the secret {name}: {shape}.")))?;
        let secret: TenantSecret = serde_json::from_str(json.expose_secret())
            .map_err(|_| Error::config(format!("The secret {name} must be {shape}.")))?;
        Ok((name, secret))
    }

    async fn load(&self, id: &TenantId) -> Result<Tenant> {
        let (_, secret) = self.secret(id).await?;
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

    async fn replica(&self, id: &TenantId, name: &str) -> Result<Replica> {
        let (secret_name, secret) = self.secret(id).await?;
        let settings = replica_settings(&secret_name, secret.replicas.as_deref(), name)?;
        self.wiring.replica(name, &settings, id).await
    }

    fn forget(&self, id: &TenantId) {
        lock(&self.remembered).remove(id);
    }
}

fn replica_settings(secret: &str, replicas: Option<&RawValue>, name: &str) -> Result<Settings> {
    let shape = format!(r#""replicas": {{"{name}": {{"store_endpoint": "s3://", "store_bucket": "..."}}}}"#);
    let replicas: Option<HashMap<String, &RawValue>> = replicas.and_then(|all| serde_json::from_str(all.get()).ok());
    let json = replicas.and_then(|replicas| replicas.get(name).copied());
    let json =
        json.ok_or_else(|| Error::config(format!("The secret {secret} defines no replica {name}. Add {shape}.")))?;
    let place = format!("replica {name} of the secret {secret}");
    let settings = Settings::from_json(json.get(), &place)?;
    if settings.store_endpoint.is_some() && matches!(settings.store_location(), Ok(StoreLocation::Directory(_))) {
        return Err(Error::config(format!("A function keeps no directory. Give {place} an S3 server or s3://.")));
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_replica_in_the_secret_is_explained_without_its_values() {
        for (replicas, fault) in [
            (r#"["hunter2"]"#, "defines no replica far"),
            (r#"{"near": {"store_secret_key": "hunter2"}}"#, "defines no replica far"),
            (r#"{"far": "hunter2"}"#, "must hold one JSON object"),
            (r#"{"far": {"store_secret": "hunter2"}}"#, "Did you mean \"store_secret_key\""),
            (r#"{"far": {"store_endpoint": "file:///hunter2"}}"#, "keeps no directory"),
        ] {
            let replicas: &RawValue = serde_json::from_str(replicas).unwrap();
            let error = replica_settings("svc/tenants/t", Some(replicas), "far").unwrap_err().to_string();
            assert!(error.contains(fault) && error.contains("svc/tenants/t") && !error.contains("hunter2"), "{error}");
        }
    }
}
