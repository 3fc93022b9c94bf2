//! The settings of the SDK, the CLI and the functions.

use std::path::PathBuf;

use secrecy::SecretString;

use crate::model::TenantId;

/// Every setting. One that an operation needs and does not find is reported by name when the operation starts.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// `SVC_TENANT_ID`: the directory id of the Microsoft 365 tenant.
    pub tenant_id: Option<TenantId>,
    /// `SVC_CLIENT_ID`: the application id of the app registration.
    pub client_id: Option<String>,
    /// `SVC_CLIENT_SECRET`: the value of one of its client secrets.
    pub client_secret: Option<SecretString>,
    /// `SVC_ENCRYPTION_PASSPHRASE`: protects the tenant's key. At least 14 bytes.
    pub encryption_passphrase: Option<SecretString>,
    /// `SVC_STORE_ENDPOINT`: `http(s)://…` for an S3 server, `file://DIR` for a directory, or `s3://` for AWS.
    pub store_endpoint: Option<String>,
    /// `SVC_STORE_BUCKET`: the bucket's name, in which `{tenant_id}` is replaced. The default is `svc-{tenant_id}`.
    pub store_bucket: Option<String>,
    /// `SVC_STORE_BUCKET_OWNER`: the AWS account that must own the bucket. The default is the caller's.
    pub store_bucket_owner: Option<String>,
    /// `SVC_STORE_ACCESS_KEY`: with the secret key, replaces the usual AWS credential chain for the store.
    pub store_access_key: Option<String>,
    /// `SVC_STORE_SECRET_KEY`.
    pub store_secret_key: Option<SecretString>,
    /// `SVC_STORE_REGION`.
    pub store_region: Option<String>,
    /// `SVC_GRAPH_URL`: Graph's address, `/v1.0` included. The default is the global cloud's.
    pub graph_url: Option<String>,
    /// `SVC_LOGIN_URL`: the sign-in address. The default is the global cloud's.
    pub login_url: Option<String>,
    /// `SVC_GRAPH_RU_PER_MINUTE`: the tenant's budget of resource units. The default is 1250; 0 turns pacing off.
    pub graph_ru_per_minute: Option<u32>,
    /// `SVC_STATE_DIR`: where the embedded ledger lives. The default is under the platform's data directory.
    pub state_dir: Option<PathBuf>,
    /// `SVC_STACK`: the name of a deployed stack, whose queues and table are then used.
    pub stack: Option<String>,
}
