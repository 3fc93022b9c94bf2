//! Resolves the settings: applies their defaults, and explains one that is missing or unusable.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

use super::sources::Withheld;
use super::{Key, Layer, Settings, expand_home};
use crate::error::{Error, Result};
use crate::graph::{Certificate, Credentials, Endpoints, Proof};
use crate::model::TenantId;

const DEFAULT_BUCKET: &str = "svc-{tenant_id}";
const MIN_PASSPHRASE_BYTES: usize = 14;

/// Where the store is: on AWS, on another S3 server, or on this machine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreLocation {
    Aws,
    Server(String),
    /// Holds a directory for each bucket.
    Directory(PathBuf),
}

impl Settings {
    /// Returns the directory for local state. Fails if it is not set and there is no home
    /// directory.
    pub(crate) fn state_directory(&self) -> Result<PathBuf> {
        let directory =
            self.state_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("svc")));
        directory.ok_or_else(|| {
            Error::config("There is no home directory to keep state in. Set SVC_STATE_DIR.")
        })
    }

    /// Returns the path of the embedded ledger.
    pub(crate) fn ledger_file(&self) -> Result<PathBuf> {
        Ok(self.state_directory()?.join("ledger.sqlite"))
    }

    /// Parses `SVC_STORE_ENDPOINT`. If it is not set, the store is on AWS when there is a stack,
    /// and otherwise in the state directory.
    pub(crate) fn store_location(&self) -> Result<StoreLocation> {
        let Some(endpoint) = &self.store_endpoint else {
            return Ok(match self.stack {
                Some(_) => StoreLocation::Aws,
                None => StoreLocation::Directory(self.default_store()?),
            });
        };
        match endpoint.split_once("://") {
            Some(("s3", "")) => Ok(StoreLocation::Aws),
            Some(("file", directory)) if !directory.is_empty() => {
                Ok(StoreLocation::Directory(expand_home(directory)))
            }
            Some(("http" | "https", _)) if url::Url::parse(endpoint).is_ok() => {
                Ok(StoreLocation::Server(endpoint.clone()))
            }
            _ => Err(Error::config(
                "SVC_STORE_ENDPOINT must be http(s)://HOST for an S3 server, file://DIR for a \
                 directory, or just s3:// for AWS. The bucket's name goes in SVC_STORE_BUCKET.",
            )),
        }
    }

    /// Returns the local default store. Fails if any store setting is given, since the user then
    /// did not mean this machine's disk.
    fn default_store(&self) -> Result<PathBuf> {
        let directory = self.state_directory()?.join("store");
        let given = Layer::of(self);
        if let Some(key) = Key::all().find(|key| key.is_about_store() && given.has(*key)) {
            return Err(Error::config(format!(
                "SVC_STORE_ENDPOINT is not set, but {} is. Set it to s3:// for AWS, to \
                 https://HOST for another S3 server, or to file://{} for the store on this \
                 machine.",
                key.variable(),
                directory.display()
            )));
        }
        match self.withheld.iter().find(|setting| setting.key.is_about_store()) {
            Some(setting) => Err(self.lacks("SVC_STORE_ENDPOINT", setting)),
            None => Ok(directory),
        }
    }

    fn lacks(&self, variable: &str, withheld: &Withheld) -> Error {
        let Withheld { origin, tenant: other, .. } = withheld;
        let tenant = self.tenant_id.as_ref().map(TenantId::as_str).unwrap_or_default();
        Error::config(format!(
            "{variable} is not set for tenant {tenant}: {origin} belongs to tenant {other}. Check \
             which tenant you mean. Give {tenant} settings of its own, or put those that tenants \
             share in a source that names no tenant."
        ))
    }

    /// Returns the tenant, or a `Config` error that says how to set it.
    pub(crate) fn required_tenant(&self) -> Result<&TenantId> {
        self.tenant_id.as_ref().ok_or_else(|| match &self.stack {
            Some(stack) => Error::config(format!(
                "Say which tenant is meant, with -t or SVC_TENANT_ID. `svc tenant list` shows \
                 those of the stack {stack}."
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
            return Err(Error::config(
                "Set both SVC_STORE_ACCESS_KEY and SVC_STORE_SECRET_KEY, or neither.",
            ));
        }
        self.endpoints()?;
        if self.store_endpoint.is_some() {
            self.store_location()?;
        }
        Ok(())
    }

    /// Checks that these are the settings of the tenant `id`, and that they can sign in to it.
    pub(crate) fn check_as_target(&self, id: &TenantId) -> Result<()> {
        let problem = match &self.tenant_id {
            Some(other) if other != id => format!("its settings' tenant_id is {other}."),
            _ if self.client_id.is_none() => {
                "client_id is not set. Give it that of an application in this tenant.".to_owned()
            }
            _ if self.client_secret.is_none() && self.client_certificate.is_none() => {
                "client_secret or client_certificate is not set. Give it one of them.".to_owned()
            }
            _ => return self.credentials().map(drop),
        };
        Err(Error::config(problem))
    }

    /// Returns the URLs of Graph and of the sign-in service, or fails if one is unusable.
    pub(crate) fn endpoints(&self) -> Result<Endpoints> {
        Endpoints::new(
            self.cloud.unwrap_or_default(),
            self.graph_url.as_deref(),
            self.login_url.as_deref(),
        )
    }

    /// Returns the application's id with its certificate, or else its secret. Fails if either part
    /// is missing.
    pub(crate) fn credentials(&self) -> Result<Credentials> {
        let client_id = self.client_id.clone();
        let client_id = client_id.ok_or_else(|| {
            missing("SVC_CLIENT_ID", "the app registration's Application (client) ID")
        })?;
        let proof = match (self.client_certificate_pem()?, self.client_secret.clone()) {
            (Some(pem), _) => Proof::Certificate(Certificate::from_pem(pem.expose_secret())?),
            (None, Some(secret)) => Proof::Secret(secret),
            (None, None) => {
                let what = "the value of one of the app registration's secrets, or set \
                    SVC_CLIENT_CERTIFICATE";
                return Err(missing("SVC_CLIENT_SECRET", what));
            }
        };
        Ok(Credentials { client_id, proof })
    }

    /// Returns the passphrase, or a `Config` error that says why there is none.
    pub(crate) fn passphrase(&self) -> Result<SecretString> {
        let what = "the passphrase that protects the backups (14 bytes or more)";
        self.encryption_passphrase.clone().ok_or_else(|| {
            match self.withheld.iter().find(|setting| setting.key == Key::PASSPHRASE) {
                Some(setting) => self.lacks("SVC_ENCRYPTION_PASSPHRASE", setting),
                None => missing("SVC_ENCRYPTION_PASSPHRASE", what),
            }
        })
    }

    /// Returns the tenant's bucket name, or fails if S3 would not accept it.
    pub(crate) fn bucket(&self, tenant: &TenantId) -> Result<String> {
        let name = self
            .store_bucket
            .as_deref()
            .unwrap_or(DEFAULT_BUCKET)
            .replace("{tenant_id}", tenant.as_str());
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_valid = (3..=63).contains(&name.len())
            && name.starts_with(is_plain)
            && name.ends_with(is_plain)
            && name.chars().all(|c| is_plain(c) || c == '-' || c == '.');
        if !is_valid {
            return Err(Error::config(format!(
                "{name:?} cannot name a bucket. SVC_STORE_BUCKET takes 3 to 63 lower-case letters, \
                 digits, dots and hyphens."
            )));
        }
        Ok(name)
    }
}

/// Fails with `Config` if the passphrase is too short. `name` is what the error calls it.
pub fn check_passphrase(name: &str, passphrase: &SecretString) -> Result<()> {
    if passphrase.expose_secret().len() < MIN_PASSPHRASE_BYTES {
        return Err(Error::config(format!(
            "{name} is too short: it needs at least {MIN_PASSPHRASE_BYTES} bytes."
        )));
    }
    Ok(())
}

fn missing(setting: &str, what: &str) -> Error {
    Error::config(format!(
        "{setting} is not set. Set it to {what}, in the environment, .env, svc.config.json or with \
         `svc config set`."
    ))
}
