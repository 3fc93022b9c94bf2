//! From settings to a tenant's store, key and Graph client.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::{Registration, Registry};
use crate::aws::{self, SdkConfig};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::graph::{Certificate, Credentials, Endpoints, GraphClient, Proof};
use crate::jobs::{Budget, Replica, Tenant, Tenants};
use crate::ledger::Ledger;
use crate::model::{GRAPH_SERVICE_LIMITS, TenantId, TenantPolicy};
use crate::repository::Vault;
use crate::settings::Settings;
use crate::store::{DirectoryStore, S3Options, S3Store, Store, is_aws_s3};

const DEFAULT_BUCKET: &str = "svc-{tenant_id}";
/// The budget of Microsoft's smallest tier.
const DEFAULT_UNITS_PER_MINUTE: u32 = GRAPH_SERVICE_LIMITS.sharepoint_onedrive.tiers[0].resource_units_per_minute;
const MIN_PASSPHRASE_BYTES: usize = 14;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreLocation {
    Aws,
    Server(String),
    /// Holds a directory for each bucket.
    Directory(PathBuf),
}

impl Settings {
    pub(crate) fn state_directory(&self) -> Result<PathBuf> {
        let directory = self.state_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("svc")));
        directory.ok_or_else(|| Error::config("There is no home directory to keep state in. Set SVC_STATE_DIR."))
    }

    pub(crate) fn store_location(&self) -> Result<StoreLocation> {
        let Some(endpoint) = &self.store_endpoint else {
            return Ok(match self.stack {
                Some(_) => StoreLocation::Aws,
                None => StoreLocation::Directory(self.state_directory()?.join("store")),
            });
        };
        match endpoint.split_once("://") {
            Some(("s3", "")) => Ok(StoreLocation::Aws),
            Some(("file", directory)) if !directory.is_empty() => Ok(StoreLocation::Directory(directory.into())),
            Some(("http" | "https", _)) if url::Url::parse(endpoint).is_ok() => {
                Ok(StoreLocation::Server(endpoint.clone()))
            }
            _ => Err(Error::config(
                "SVC_STORE_ENDPOINT must be http(s)://HOST for an S3 server, file://DIR for a directory, or just s3:// \
                 for AWS. The bucket's name goes in SVC_STORE_BUCKET.",
            )),
        }
    }

    pub(crate) fn required_tenant(&self) -> Result<&TenantId> {
        self.tenant_id.as_ref().ok_or_else(|| match &self.stack {
            Some(stack) => Error::config(format!(
                "Say which tenant is meant, with -t or SVC_TENANT_ID. `svc tenant list` shows those of the stack {stack}."
            )),
            None => missing("SVC_TENANT_ID", "the app registration's Directory (tenant) ID"),
        })
    }

    /// Checks what is set. What is missing is reported by whatever needs it.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(passphrase) = &self.encryption_passphrase {
            check_passphrase("SVC_ENCRYPTION_PASSPHRASE", passphrase)?;
        }
        if self.store_access_key.is_some() != self.store_secret_key.is_some() {
            return Err(Error::config("Set both SVC_STORE_ACCESS_KEY and SVC_STORE_SECRET_KEY, or neither."));
        }
        self.endpoints()?;
        self.store_location().map(drop)
    }

    fn endpoints(&self) -> Result<Endpoints> {
        Endpoints::new(self.cloud.unwrap_or_default(), self.graph_url.as_deref(), self.login_url.as_deref())
    }

    fn credentials(&self) -> Result<Credentials> {
        let client_id = self.client_id.clone();
        let client_id =
            client_id.ok_or_else(|| missing("SVC_CLIENT_ID", "the app registration's Application (client) ID"))?;
        let proof = match (self.client_certificate_pem()?, self.client_secret.clone()) {
            (Some(pem), _) => Proof::Certificate(Certificate::from_pem(pem.expose_secret())?),
            (None, Some(secret)) => Proof::Secret(secret),
            (None, None) => {
                let what = "the value of one of the app registration's secrets, or set SVC_CLIENT_CERTIFICATE";
                return Err(missing("SVC_CLIENT_SECRET", what));
            }
        };
        Ok(Credentials { client_id, proof })
    }

    pub(crate) fn bucket(&self, tenant: &TenantId) -> Result<String> {
        let name = self.store_bucket.as_deref().unwrap_or(DEFAULT_BUCKET).replace("{tenant_id}", tenant.as_str());
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_valid = (3..=63).contains(&name.len())
            && name.starts_with(is_plain)
            && name.ends_with(is_plain)
            && name.chars().all(|c| is_plain(c) || c == '-' || c == '.');
        if !is_valid {
            return Err(Error::config(format!(
                "{name:?} cannot name a bucket. SVC_STORE_BUCKET takes 3 to 63 lower-case letters, digits, dots and \
                 hyphens."
            )));
        }
        Ok(name)
    }
}

pub fn check_passphrase(name: &str, passphrase: &SecretString) -> Result<()> {
    if passphrase.expose_secret().len() < MIN_PASSPHRASE_BYTES {
        return Err(Error::config(format!("{name} is too short: it needs at least {MIN_PASSPHRASE_BYTES} bytes.")));
    }
    Ok(())
}

fn missing(setting: &str, what: &str) -> Error {
    Error::config(format!(
        "{setting} is not set. Set it to {what}, in the environment, .env, svc.config.json or with `svc config set`."
    ))
}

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
}

impl Wiring {
    pub async fn aws(&self) -> &SdkConfig {
        self.aws.get_or_init(aws::load_config).await
    }

    pub fn graph(&self, settings: &Settings, id: &TenantId) -> Result<Arc<GraphClient>> {
        let per_minute = settings.graph_ru_per_minute.unwrap_or(DEFAULT_UNITS_PER_MINUTE);
        let budget = Arc::new(Budget::new(self.ledger.clone(), self.clock.clone(), id, per_minute));
        let graph =
            GraphClient::new(id.clone(), settings.endpoints()?, settings.credentials(), budget, self.clock.clone())?;
        Ok(Arc::new(graph))
    }

    pub async fn tenant(&self, settings: &Settings, id: &TenantId) -> Result<Tenant> {
        settings.check()?;
        let graph = self.graph(settings, id)?;
        let passphrase = settings.encryption_passphrase.clone().ok_or_else(|| {
            missing("SVC_ENCRYPTION_PASSPHRASE", "the passphrase that protects the backups (14 bytes or more)")
        });
        Ok(Tenant {
            store: match &self.store {
                Some(store) => store.clone(),
                None => self.store(settings, id).await?,
            },
            vault: Vault::new(id.clone(), passphrase),
            graph,
        })
    }

    /// A replica inherits no setting, so that the primary's keys are never sent to another server.
    pub async fn replica(&self, name: &str, settings: &Settings, id: &TenantId) -> Result<Replica> {
        let about_replica = |error: Error| Error::new(error.kind(), format!("Replica {name}: {error}"));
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
        let vault = settings.encryption_passphrase.clone().map(|passphrase| Vault::new(id.clone(), Ok(passphrase)));
        Ok(Replica { store: self.store(settings, id).await.map_err(about_replica)?, vault })
    }

    async fn store(&self, settings: &Settings, tenant: &TenantId) -> Result<Arc<dyn Store>> {
        let bucket = settings.bucket(tenant)?;
        let endpoint = match settings.store_location()? {
            StoreLocation::Directory(directory) => return Ok(Arc::new(DirectoryStore::new(directory.join(bucket)))),
            StoreLocation::Server(endpoint) => Some(endpoint),
            StoreLocation::Aws => None,
        };
        let config = self.aws().await;
        let keys = settings.store_access_key.clone().zip(settings.store_secret_key.clone());
        // Bucket names are global, so on AWS a stranger could be waiting under ours.
        let expected_owner = match settings.store_bucket_owner.clone() {
            None if is_aws_s3(endpoint.as_deref()) => Some(aws::account_id(config, keys.as_ref()).await?),
            owner => owner,
        };
        let (region, object_lock) = (settings.store_region.clone(), settings.store_object_lock == Some(true));
        Ok(Arc::new(S3Store::new(config, S3Options { bucket, endpoint, region, keys, expected_owner, object_lock })))
    }
}

/// The one tenant that the settings describe.
pub struct Configured {
    pub settings: Settings,
    pub wiring: Wiring,
    tenant: OnceCell<Arc<Tenant>>,
}

impl Configured {
    pub fn new(settings: Settings, wiring: Wiring) -> Self {
        Self { settings, wiring, tenant: OnceCell::new() }
    }

    /// The tenant's secret, if there is a stack and it has one.
    async fn registration(&self, id: &TenantId) -> Result<Option<Registration>> {
        let Some(stack) = &self.settings.stack else { return Ok(None) };
        Registry { aws: self.wiring.aws().await, stack }.find(id).await
    }
}

#[async_trait]
impl Tenants for Configured {
    async fn get(&self, id: &TenantId) -> Result<Arc<Tenant>> {
        let configured = self.settings.required_tenant()?;
        if configured != id {
            return Err(Error::config(format!("This job is of tenant {id}, but the settings are for {configured}.")));
        }
        self.tenant
            .get_or_try_init(|| async { self.wiring.tenant(&self.settings, id).await.map(Arc::new) })
            .await
            .cloned()
    }

    async fn replica(&self, id: &TenantId, name: &str) -> Result<Replica> {
        if let Some(store) = self.wiring.replica_store.clone() {
            return Ok(Replica { store, vault: None });
        }
        let unknown = || Error::config(format!("The settings define no replica {name}."));
        let settings = match self.settings.replicas.get(name) {
            Some(settings) => settings.clone(),
            None => self.registration(id).await?.ok_or_else(unknown)?.replica(name)?,
        };
        self.wiring.replica(name, &settings, id).await
    }

    async fn policy(&self, id: &TenantId) -> Result<TenantPolicy> {
        match &self.settings.policy {
            Some(policy) => Ok(policy.clone()),
            None => self.registration(id).await?.map_or_else(|| Ok(TenantPolicy::default()), |it| it.policy()),
        }
    }
}
