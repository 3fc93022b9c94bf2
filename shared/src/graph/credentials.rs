//! What the application signs in with.

use secrecy::SecretString;

use super::certificate::Certificate;
use crate::error::Error;
use crate::model::TenantId;

/// An app registration, and the proof that we are it.
pub struct Credentials {
    pub client_id: String,
    pub proof: Proof,
}

/// The two ways to sign in. SharePoint's own hosts only admit tokens that a certificate has got.
pub enum Proof {
    Secret(SecretString),
    Certificate(Certificate),
}

/// Makes an error about a tenant's settings one about the tenant that is restored into. No variable
/// sets those, so they are called as in a file.
pub fn about_target_tenant(tenant: &TenantId, error: &Error) -> Error {
    let message = error.to_string();
    let as_in_a_file = |word: &str| match word.strip_prefix("SVC_") {
        Some(key) => key.to_lowercase(),
        None => word.to_owned(),
    };
    let words: Vec<String> = message.split(' ').map(as_in_a_file).collect();
    Error::new(error.kind(), format!("Target tenant {tenant}: {}", words.join(" ")))
}
