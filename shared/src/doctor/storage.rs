//! The store, and whether the passphrase opens what is in it.

use crate::error::{ErrorKind, Result};
use crate::jobs::Tenant;
use crate::model::Check;
use crate::model::CheckState::{Passed, Skipped, Warning};
use crate::settings::{Settings, StoreLocation};
use crate::store::Store;

const STORE: &str = "store";
const PASSPHRASE: &str = "passphrase";

pub(super) async fn check(tenant: &Tenant, settings: &Settings) -> [Check; 2] {
    match store(&*tenant.store, settings).await {
        Ok(store) => [store, passphrase(tenant).await],
        Err(error) => [Check::failed(STORE, &error), passphrase_unchecked()],
    }
}

pub(super) fn passphrase_unchecked() -> Check {
    Skipped.of(PASSPHRASE, "It takes the store.")
}

async fn store(store: &dyn Store, settings: &Settings) -> Result<Check> {
    let location = store.location();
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

async fn passphrase(tenant: &Tenant) -> Check {
    match tenant.vault.find(&*tenant.store).await {
        Ok(Some(_)) => Passed.of(PASSPHRASE, "It opens the tenant's key."),
        Ok(None) => Passed.of(
            PASSPHRASE,
            "There is no key yet; the first backup makes one. Keep a copy of the passphrase: nothing can replace it.",
        ),
        Err(error) => Check::failed(PASSPHRASE, &error),
    }
}
