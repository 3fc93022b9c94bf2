//! The store, and whether the passphrase opens what is in it.

use std::sync::Arc;

use crate::crypto::DataKey;
use crate::error::{ErrorKind, Result};
use crate::jobs::Tenant;
use crate::jobs::known_stores::{KnownStore, StoreRole};
use crate::ledger::{DynamoLedger, Ledger, SqliteLedger};
use crate::model::Check;
use crate::model::CheckState::{Passed, Skipped, Warning};
use crate::runtime::Configured;
use crate::settings::{Settings, StoreLocation};
use crate::store::Store;

const STORE: &str = "store";
const PASSPHRASE: &str = "passphrase";

pub(super) async fn check(tenant: &Tenant, configured: &Configured) -> [Check; 2] {
    let examine = async {
        let store = store(&*tenant.store, &configured.settings).await?;
        let key = tenant.vault.find(&*tenant.store).await;
        if let Ok(key) = &key {
            compare_with_ledger(&*tenant.store, key.as_deref(), configured).await?;
        }
        Ok([store, passphrase(key)])
    };
    examine.await.unwrap_or_else(|error| [Check::failed(STORE, &error), passphrase_unchecked()])
}

/// Sees that the store is the one that jobs have used. The doctor's own ledger is a blank one, so this opens theirs.
async fn compare_with_ledger(store: &dyn Store, key: Option<&DataKey>, configured: &Configured) -> Result<()> {
    let Configured { settings, wiring, .. } = configured;
    let ledger: Box<dyn Ledger> = match &settings.stack {
        Some(stack) => Box::new(DynamoLedger::new(wiring.aws().await, stack)),
        None => match SqliteLedger::open_existing(&settings.ledger_file()?)? {
            Some(ledger) => Box::new(ledger),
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

pub(super) fn passphrase_unchecked() -> Check {
    Skipped.of(PASSPHRASE, "It takes the store.")
}

async fn store(store: &dyn Store, settings: &Settings) -> Result<Check> {
    let location = store.address();
    // Unlike a HEAD request, a listing says why it fails.
    let found = match store.list("", None, 1).await {
        Ok(_) => format!("{location} can be read."),
        Err(error) if error.kind() == ErrorKind::NoBackups => {
            format!("{location} does not exist yet; the first backup creates it.")
        }
        Err(error) => return Err(error),
    };
    let concern = match settings.store_location()? {
        StoreLocation::Directory(_) if settings.store_endpoint.is_none() => {
            Some("It is on this machine. Set SVC_STORE_ENDPOINT to keep backups elsewhere.".to_owned())
        }
        StoreLocation::Directory(_) => None,
        _ => match store.protection().await {
            Ok(protection) => (!protection.versioning).then(|| {
                "Versioning is off. The next backup turns it on, which takes s3:PutBucketVersioning.".to_owned()
            }),
            Err(error) => Some(format!("Its settings cannot, and a backup reads them: {error}")),
        },
    };
    Ok(match concern {
        Some(concern) => Warning.of(STORE, format!("{found} {concern}")),
        None => Passed.of(STORE, format!("{found} Writing was not tried.")),
    })
}

fn passphrase(key: Result<Option<Arc<DataKey>>>) -> Check {
    match key {
        Ok(Some(_)) => Passed.of(PASSPHRASE, "It opens the tenant's key."),
        Ok(None) => Passed.of(
            PASSPHRASE,
            "There is no key yet; the first backup makes one. Keep a copy of the passphrase: nothing can replace it.",
        ),
        Err(error) => Check::failed(PASSPHRASE, &error),
    }
}
