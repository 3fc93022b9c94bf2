//! The settings of the SDK, the CLI and the functions: reading, merging and checking them.
//!
//! It may import `graph` for endpoints and credentials, `crypto`, and the base modules.

mod certificate;
mod config_file;
mod env_file;
mod environment;
mod file;
mod key;
mod layers;
#[cfg(feature = "internals")]
mod local;
#[cfg(feature = "internals")]
mod local_key;
mod resolve;
mod sources;
#[cfg(test)]
mod tests;
mod upkeep;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use secrecy::SecretString;

pub use self::key::Key;
pub(crate) use self::layers::Layer;
#[cfg(feature = "internals")]
pub use self::local::{InForce, LocalStore};
#[cfg(feature = "internals")]
pub use self::local_key::Keyring;
pub(crate) use self::resolve::{StoreLocation, check_passphrase};
use self::sources::Withheld;
use self::upkeep::Mistakes;
pub(crate) use self::upkeep::parse_policy;
use crate::error::{Error, Result};
use crate::input::is_blank;
use crate::model::{Cloud, StorageClass, TenantId, TenantPolicy};

/// Every setting. One that an operation needs and does not find is reported by name when the
/// operation starts.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// `SVC_TENANT_ID`: the directory id of the Microsoft 365 tenant.
    pub tenant_id: Option<TenantId>,
    /// `SVC_CLIENT_ID`: the application id of the app registration.
    pub client_id: Option<String>,
    /// `SVC_CLIENT_SECRET`: the value of one of its client secrets.
    pub client_secret: Option<SecretString>,
    /// `SVC_CLIENT_CERTIFICATE`: a certificate and its RSA key as PEM text, or the path of a file
    /// of that. It is used in place of the secret.
    pub client_certificate: Option<SecretString>,
    /// `SVC_ENCRYPTION_PASSPHRASE`: protects the tenant's key. At least 14 bytes.
    pub encryption_passphrase: Option<SecretString>,
    /// `SVC_STORE_ENDPOINT`: `http(s)://…` for an S3 server, `file://DIR` for a directory, or
    /// `s3://` for AWS.
    pub store_endpoint: Option<String>,
    /// `SVC_STORE_BUCKET`: the bucket's name, in which `{tenant_id}` is replaced. The default is
    /// `svc-{tenant_id}`.
    pub store_bucket: Option<String>,
    /// `SVC_STORE_BUCKET_OWNER`: the AWS account that must own the bucket. The default is the
    /// caller's.
    pub store_bucket_owner: Option<String>,
    /// `SVC_STORE_ACCESS_KEY`: with the secret key, replaces the usual AWS credential chain for the
    /// store.
    pub store_access_key: Option<String>,
    /// `SVC_STORE_SECRET_KEY`.
    pub store_secret_key: Option<SecretString>,
    /// `SVC_STORE_REGION`.
    pub store_region: Option<String>,
    /// `SVC_STORE_OBJECT_LOCK`: whether the bucket is created with Object Lock, which retention
    /// needs. Off by default.
    pub store_object_lock: Option<bool>,
    /// `SVC_STORE_STORAGE_CLASS`: the S3 storage class of new content. The default is the server's.
    pub store_storage_class: Option<StorageClass>,
    /// `SVC_CLOUD`: the tenant's cloud. The default is the global one.
    pub cloud: Option<Cloud>,
    /// `SVC_GRAPH_URL`: Graph's address, `/v1.0` included. The default is the cloud's.
    pub graph_url: Option<String>,
    /// `SVC_LOGIN_URL`: the sign-in address. The default is the cloud's.
    pub login_url: Option<String>,
    /// `SVC_GRAPH_RU_PER_MINUTE`: the tenant's budget of resource units. The default is 1250; 0
    /// turns pacing off.
    pub graph_ru_per_minute: Option<u32>,
    /// `SVC_STATE_DIR`: where the embedded ledger lives. The default is under the platform's data
    /// directory.
    pub state_dir: Option<PathBuf>,
    /// `SVC_STACK`: the name of a deployed stack, whose queues, table, buckets and secrets are then
    /// used.
    pub stack: Option<String>,
    /// `replicas` in a file: the replicas that jobs in this process may name. Of each, the `store_`
    /// settings count, and a passphrase if it has its own.
    pub replicas: BTreeMap<String, Settings>,
    /// The other tenants that restores in this process may name, by their ids. Of each, the
    /// application, the cloud, the endpoints and the budget count, and none of them is taken from
    /// these settings. No variable or file sets this; see [`Self::from_file`].
    pub target_tenants: HashMap<TenantId, Settings>,
    /// `policy` in a file: how the whole tenant is backed up. Without it, the tenant's policy in
    /// the stack applies.
    pub policy: Option<TenantPolicy>,
    pub(crate) mistakes: Mistakes,
    /// The settings that were ignored because they belong to another tenant, for error messages.
    pub(crate) withheld: Vec<Withheld>,
}

impl Settings {
    /// Reads the environment, and nothing else.
    pub fn from_env() -> Result<Self> {
        Self::from_entries(&environment::read(std::env::vars_os())?)
    }

    /// Reads the environment, then `.env`, then `svc.config.json`, both in the working directory.
    /// The first value that is not empty wins. A source that names another tenant than an earlier
    /// one gives no store setting and no passphrase.
    pub fn load() -> Result<Self> {
        Self::load_from(std::env::vars_os(), Path::new(""), None)
    }

    /// [`Self::load`] for this tenant, whichever the sources name.
    pub fn load_for(tenant: &TenantId) -> Result<Self> {
        Self::load_from(std::env::vars_os(), Path::new(""), Some(tenant))
    }

    /// [`Self::load`] with this file in place of `svc.config.json`, and ahead of every other source.
    pub fn load_with(file: &Path) -> Result<Self> {
        sources::merge(sources::read(std::env::vars_os(), Path::new(""), Some(file))?, None)
            .settings()
    }

    /// Reads one file in the form of `svc.config.json`, and nothing else.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_entries(&config_file::read_named(path)?)
    }

    /// Parses JSON in the form of `svc.config.json`. `place` names its source in error messages.
    pub(crate) fn from_json(text: &str, place: &str) -> Result<Self> {
        Self::from_entries(&config_file::parse(text, place)?)
    }

    fn load_from(
        variables: impl Iterator<Item = (OsString, OsString)>,
        directory: &Path,
        tenant: Option<&TenantId>,
    ) -> Result<Self> {
        sources::merge(sources::read(variables, directory, None)?, tenant).settings()
    }

    fn from_entries(entries: &[SettingEntry]) -> Result<Self> {
        let entry = |name| entries.iter().find(|entry| entry.key.name() == name);
        let text = |name| entry(name).map(|entry| entry.value.clone());
        let secret = |name| entry(name).map(SettingEntry::secret);
        let settings = Self {
            tenant_id: entry("tenant_id").map(SettingEntry::tenant_id).transpose()?,
            client_id: text("client_id"),
            client_secret: secret("client_secret"),
            client_certificate: text("client_certificate").map(Into::into),
            encryption_passphrase: secret("encryption_passphrase"),
            store_endpoint: text("store_endpoint"),
            store_bucket: text("store_bucket"),
            store_bucket_owner: text("store_bucket_owner"),
            store_access_key: text("store_access_key"),
            store_secret_key: secret("store_secret_key"),
            store_region: text("store_region"),
            store_object_lock: entry("store_object_lock").map(SettingEntry::boolean).transpose()?,
            store_storage_class: entry("store_storage_class")
                .map(SettingEntry::storage_class)
                .transpose()?,
            cloud: entry("cloud").map(SettingEntry::cloud).transpose()?,
            graph_url: text("graph_url"),
            login_url: text("login_url"),
            graph_ru_per_minute: entry("graph_ru_per_minute")
                .map(SettingEntry::number)
                .transpose()?,
            state_dir: entry("state_dir").map(|entry| expand_home(&entry.value)),
            stack: text("stack"),
            ..Self::default()
        };
        Ok(settings.with_upkeep(entries))
    }
}

/// A value that one source gives to one setting. No error repeats it: any value may be a misplaced
/// secret.
#[derive(Clone)]
struct SettingEntry {
    key: Key,
    value: String,
    /// Names it in a message: `SVC_STACK on line 3 of .env`.
    origin: String,
}

impl SettingEntry {
    /// Returns `None` for an empty value. A secret keeps the spaces around it, because they are
    /// part of it.
    fn new(key: Key, value: &str, origin: String) -> Option<Self> {
        let trimmed = value.trim_matches(is_blank);
        let kept = if key.is_secret() && key != Key::CERTIFICATE { value } else { trimmed };
        if trimmed.is_empty() { None } else { Some(Self { key, value: kept.to_owned(), origin }) }
    }

    /// Whether the value is a secret. The path of a certificate is not.
    fn holds_secret(&self) -> bool {
        if self.key.is_upkeep() {
            let secrets = ["store_secret_key", "encryption_passphrase", "webhook", "ping_url"];
            return secrets.iter().any(|name| self.value.contains(name));
        }
        self.key.is_secret() && (self.key != Key::CERTIFICATE || certificate::is_pem(&self.value))
    }

    /// Returns the secret unchanged, because backups may already depend on it. Logs a warning about
    /// characters that nobody would type again.
    fn secret(&self) -> SecretString {
        let is_invisible = |c: char| c != ' ' && (c.is_control() || is_blank(c));
        if self.value.trim() != self.value || self.value.contains(is_invisible) {
            tracing::warn!(
                "{} has an invisible character, or a space at one end. It is used as it is.",
                self.origin
            );
        }
        self.value.as_str().into()
    }

    fn tenant_id(&self) -> Result<TenantId> {
        TenantId::new(&self.value).map_err(|_| {
            self.refuse(
                "is not a tenant id. Use the Directory (tenant) ID shown on the app registration",
            )
        })
    }

    fn number(&self) -> Result<u32> {
        self.value
            .parse()
            .map_err(|_| self.refuse("is not a whole number. Write digits only, such as 1250"))
    }

    fn boolean(&self) -> Result<bool> {
        self.value
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| self.refuse("is neither true nor false"))
    }

    fn storage_class(&self) -> Result<StorageClass> {
        self.value.parse().map_err(|error| {
            self.refuse(&format!("names no storage class that svc can use: {error}"))
        })
    }

    fn cloud(&self) -> Result<Cloud> {
        self.value.parse().map_err(|error| self.refuse(&format!("names no cloud: {error}")))
    }

    fn refuse(&self, problem: &str) -> Error {
        refuse(&self.origin, problem)
    }
}

/// Expands a leading `~`, which no shell has done for a value from a file.
fn expand_home(path: &str) -> PathBuf {
    let path = Path::new(path);
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(below_home), Some(home)) => home.join(below_home),
        _ => path.to_owned(),
    }
}

fn refuse(subject: &str, problem: &str) -> Error {
    Error::config(format!("{subject} {problem}."))
}
