//! Checks the store, and whether the passphrase opens its key.

use std::sync::Arc;

use crate::aws;
use crate::crypto::DataKey;
use crate::error::{ErrorKind, Result};
use crate::jobs::Tenant;
use crate::jobs::known_stores::{KnownStore, StoreRole};
use crate::ledger::{Ledger, SqliteLedger};
use crate::model::CheckState::{Failed, Passed, Skipped, Warning};
use crate::model::{Check, CheckState};
use crate::runtime::ConfiguredTenant;
use crate::settings::{Settings, StoreLocation};
use crate::store::{Store, is_aws_s3, probe};

const STORE: &str = "store";
const PASSPHRASE: &str = "passphrase";

/// Returns the check of the store and that of the passphrase.
pub(super) async fn check(tenant: &Tenant, configured: &ConfiguredTenant) -> [Check; 2] {
    let examine = async {
        let store = store(&*tenant.store, &configured.settings).await?;
        let key = tenant.key_cache.find(&*tenant.store).await;
        if let Ok(key) = &key {
            compare_with_ledger(&*tenant.store, key.as_deref(), configured).await?;
        }
        Ok([store, passphrase(key)])
    };
    examine.await.unwrap_or_else(|error| [Check::failed(STORE, &error), passphrase_unchecked()])
}

/// Fails unless the store is the one that jobs have used. The doctor's own ledger is empty, so this
/// opens the real one.
pub(super) async fn compare_with_ledger(
    store: &dyn Store,
    key: Option<&DataKey>,
    configured: &ConfiguredTenant,
) -> Result<()> {
    let ConfiguredTenant { settings, wiring, .. } = configured;
    let ledger: Arc<dyn Ledger> = match &settings.stack {
        Some(stack) => aws::open_ledger(wiring.aws().await?, stack),
        None => match SqliteLedger::open_existing(&settings.ledger_file()?)? {
            Some(ledger) => Arc::new(ledger),
            None => return Ok(()),
        },
    };
    match KnownStore::read(&*ledger, settings.required_tenant()?, store, StoreRole::Primary).await {
        Ok(known) => known.check(key).await,
        // The check of the stack reports a table that cannot be read.
        Err(_) if settings.stack.is_some() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Returns the passphrase check for when the store cannot be read.
pub(super) fn passphrase_unchecked() -> Check {
    Skipped.of(PASSPHRASE, "It needs a working store.")
}

async fn store(store: &dyn Store, settings: &Settings) -> Result<Check> {
    let location = store.address();
    // Unlike a HEAD request, a listing says why it fails.
    let exists = match store.list("", None, 1).await {
        Ok(_) => true,
        Err(error) if error.kind() == ErrorKind::NoBackups => false,
        Err(error) => return Err(error),
    };
    let found = if exists {
        format!("{location} can be read.")
    } else {
        format!("{location} does not exist yet; the first backup creates it.")
    };
    let (state, detail) = match settings.store_location()? {
        StoreLocation::Directory(_) if settings.store_endpoint.is_none() => (
            Warning,
            "It is on this machine. Set SVC_STORE_ENDPOINT to keep backups elsewhere.".to_owned(),
        ),
        StoreLocation::Server(endpoint) if !exists && !is_aws_s3(Some(&endpoint)) => (
            Warning,
            "Until then the server cannot be tested. The first backup refuses one that is unsafe."
                .to_owned(),
        ),
        _ if exists && store.needs_probe() => test_server(store).await,
        _ => (Passed, "Writing was not tried.".to_owned()),
    };
    Ok(state.of(STORE, format!("{found} {detail}")))
}

async fn test_server(store: &dyn Store) -> (CheckState, String) {
    let found = match probe(store).await {
        Ok(found) => found,
        Err(error) => {
            return (Warning, format!("Writing to it, or reading its settings, failed. {error}"));
        }
    };
    if let Err(refusal) = found.require_conditions(store) {
        return (Failed, refusal.to_string());
    }
    let (state, detail) = match found.enforces_locks {
        Some(false) => (
            Failed,
            "It has Object Lock on, but deleted a locked object or let its lock be shortened. Do \
             not rely on its locks.",
        ),
        Some(true) => (Passed, "It enforces conditional writes and locks, and keeps versions."),
        None if found.keeps_versions => {
            (Passed, "It enforces conditional writes and keeps versions.")
        }
        None => (
            Warning,
            "It keeps no versions, so a deleted or overwritten object is gone at once. A backup \
             turns versioning on where that is safe, which takes s3:PutBucketVersioning.",
        ),
    };
    (state, detail.to_owned())
}

fn passphrase(key: Result<Option<Arc<DataKey>>>) -> Check {
    match key {
        Ok(Some(_)) => Passed.of(PASSPHRASE, "It opens the tenant's key."),
        Ok(None) => Passed.of(
            PASSPHRASE,
            "There is no key yet; the first backup makes one. Keep a copy of the passphrase: \
             nothing can replace it.",
        ),
        Err(error) => Check::failed(PASSPHRASE, &error),
    }
}
