//! Testing what a server really does. A write that succeeds proves nothing, since some servers
//! ignore its condition.
//!
//! The test uses small objects of its own among the run objects, and removes them.

use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;

use super::{Condition, ObjectLock, Put, Removal, Store};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::model::LockMode;

/// Among the run objects, which every function may write and remove, and which expire.
const PROBES: &str = "_meta/runs/store.probe/";
/// How long the test of Object Lock locks its object for, and then waits.
const LOCK_TIME: Duration = Duration::from_secs(4);
const LOOKS_FOR_EXPIRY: u32 = 10;
/// After this long, the objects of another test were left by a crash.
const STALE_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_LEFTOVERS: usize = 1000;

/// What a server does with one kind of condition on a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Enforcement {
    /// The write happens if, and only if, the condition holds.
    Enforced,
    /// The write happens although the condition does not hold.
    Ignored,
    /// The write does not happen although the condition holds.
    Refused,
}

/// What a store was found to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Probe {
    /// `If-None-Match: *`.
    pub create: Enforcement,
    /// `If-Match`.
    pub replace: Enforcement,
    /// Whether a replaced object stayed as a version.
    pub keeps_versions: bool,
    /// Whether a locked version could not be deleted, nor its lock shortened. `None` if the bucket
    /// has no Object Lock, or it could not be tried.
    pub enforces_locks: Option<bool>,
}

impl Probe {
    fn is_safe(&self) -> bool {
        self.create == Enforcement::Enforced && self.replace == Enforcement::Enforced
    }

    /// Fails with `UnsupportedStore` unless the store enforces both kinds of condition.
    pub fn require_conditions(&self, store: &dyn Store) -> Result<()> {
        let findings = [(self.create, "If-None-Match"), (self.replace, "If-Match")];
        let faults = findings.iter().filter_map(|(found, header)| match found {
            Enforcement::Enforced => None,
            Enforcement::Ignored => Some(format!("ignores {header}")),
            Enforcement::Refused => Some(format!("refuses {header}")),
        });
        let faults = faults.collect::<Vec<_>>().join(" and ");
        if faults.is_empty() {
            return Ok(());
        }
        let hint = if self.keeps_versions {
            " Ceph may only do so while the bucket's versioning is suspended."
        } else {
            ""
        };
        let message = format!(
            "The server of {} {faults} on a write. Without conditional writes, two jobs could \
             overwrite each other's work, so svc does not back up, copy, prune or delete a \
             snapshot there. Backups that are there can be read and restored, and their owners \
             erased. Use a server that enforces conditional writes.{hint}",
            store.address()
        );
        Err(Error::new(ErrorKind::UnsupportedStore, message))
    }
}

/// Tests conditional writes, versioning and Object Lock in a bucket that exists. With Object Lock
/// it takes some seconds.
pub async fn probe(store: &dyn Store) -> Result<Probe> {
    let mut found = probe_writes(store).await?;
    found.enforces_locks = probe_locks(store)
        .await
        .inspect_err(|error| tracing::warn!("Locks could not be tested. {error}"))
        .ok()
        .flatten();
    Ok(found)
}

/// Tests Object Lock alone. See [`Probe::enforces_locks`].
pub async fn probe_locks(store: &dyn Store) -> Result<Option<bool>> {
    let protection = store.protection().await?;
    if protection.object_lock {
        try_lock(store, protection.default_retention.is_some()).await
    } else {
        Ok(None)
    }
}

/// Tests conditional writes and versioning, with the rights that every function has.
pub async fn probe_writes(store: &dyn Store) -> Result<Probe> {
    let found = try_writes_and_clean_up(store).await?;
    if found.is_safe() {
        return Ok(found);
    }
    // A purge could have removed the object in the middle of the test.
    match try_writes_and_clean_up(store).await {
        Err(error) if !error.is_transient() => Ok(found),
        again => again,
    }
}

/// Runs the test once. That a server is unsafe matters more than whatever fails after the writes.
async fn try_writes_and_clean_up(store: &dyn Store) -> Result<Probe> {
    let key = new_probe_key()?;
    let (found, cleaned) = (try_writes(store, &key).await, clean_up_probe(store, &key).await);
    let found = found?;
    if found.is_safe() { cleaned.map(|()| found) } else { Ok(found) }
}

async fn try_writes(store: &dyn Store, key: &str) -> Result<Probe> {
    let mut create = Enforcement::Enforced;
    if !is_written(store, key, "first", Condition::Absent).await? {
        create = Enforcement::Refused;
        is_written(store, key, "first", Condition::Always).await?;
    } else if is_written(store, key, "second", Condition::Absent).await? {
        create = Enforcement::Ignored;
    }

    let unchanged =
        Condition::Matches(store.get(key).await?.ok_or_else(|| not_found(store, key))?.etag);
    let mut replace = Enforcement::Enforced;
    if !is_written(store, key, "third", unchanged.clone()).await? {
        replace = Enforcement::Refused;
        is_written(store, key, "third", Condition::Always).await?;
    } else if is_written(store, key, "fourth", unchanged).await? {
        replace = Enforcement::Ignored;
    }

    let found = Probe { create, replace, keeps_versions: false, enforces_locks: None };
    match store.versions_of(key).await {
        Err(_) if !found.is_safe() => Ok(found),
        versions => Ok(Probe { keeps_versions: versions?.len() > 1, ..found }),
    }
}

/// Writes, and returns whether the text is stored afterwards. The reply is no proof, since a
/// request that is repeated after a lost reply is rejected by its own first try.
async fn is_written(
    store: &dyn Store,
    key: &str,
    text: &'static str,
    condition: Condition,
) -> Result<bool> {
    let put = match store.put(key, Bytes::from(text), condition).await {
        Err(error) if error.kind() == ErrorKind::UnsupportedStore => return Ok(false),
        put => put?,
    };
    let is_stored = store.get(key).await?.is_some_and(|object| object.bytes == text);
    if put != Put::Rejected && !is_stored {
        return Err(not_found(store, key));
    }
    Ok(is_stored)
}

/// Returns the error for an object that was written and is not there. S3 can behave so for some
/// minutes after versioning has been turned on.
fn not_found(store: &dyn Store, key: &str) -> Error {
    Error::unavailable(format!(
        "{} does not show {key}, which was just written. Try again.",
        store.location()
    ))
}

/// Returns whether a lock withstands being shortened and its version outlasts a delete, or `None`
/// if the credentials may not try, or the lock may have run out.
async fn try_lock(store: &dyn Store, has_default_retention: bool) -> Result<Option<bool>> {
    let (key, started) = (new_probe_key()?, Instant::now());
    is_written(store, &key, "locked", Condition::Always).await?;
    let versions = store.versions_of(&key).await?;
    let Some(version) = versions.first() else { return Ok(None) };
    let mut was_shortened = false;
    if !has_default_retention {
        // The server's own time, which is the one that it holds a date against.
        let until = Timestamp::from_second(version.modified_at.after(LOCK_TIME).as_second())
            .map_err(Error::internal)?;
        let lock = |until| ObjectLock { mode: LockMode::Governance, until };
        if store.extend_lock(&key, None, lock(until)).await != Ok(true) {
            return clean_up_probe(store, &key).await.map(|()| None);
        }
        let sooner = Timestamp::from_second(until.as_second() - 1).map_err(Error::internal)?;
        was_shortened = store.extend_lock(&key, None, lock(sooner)).await == Ok(true);
    }
    let is_enforced = match store.delete_versions(&versions).await?.first() {
        _ if was_shortened => Some(false),
        Some(Removal::Retained) => Some(true),
        Some(Removal::Deleted) if has_default_retention || started.elapsed() < LOCK_TIME / 2 => {
            Some(false)
        }
        _ => None,
    };
    if is_enforced == Some(true) && !has_default_retention {
        for _ in 0..LOOKS_FOR_EXPIRY {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if store.discard(&versions).await? == 0 {
                break;
            }
        }
    }
    Ok(is_enforced)
}

/// Removes the object, and any that a crash has left. What the store keeps expires with the other
/// run objects.
pub(crate) async fn clean_up_probe(store: &dyn Store, key: &str) -> Result<()> {
    let mut versions = store.versions_of(key).await?;
    let Some(now) = versions.first().map(|version| version.modified_at) else { return Ok(()) };
    let others = store.list_versions(PROBES, None, MAX_LEFTOVERS).await?;
    versions.extend(others.into_iter().filter(|other| other.modified_at.after(STALE_AFTER) < now));
    store.delete_versions(&versions).await.map(drop)
}

/// Returns a key for the object of one test.
pub(crate) fn new_probe_key() -> Result<String> {
    Ok(format!("{PROBES}{:016x}", getrandom::u64().map_err(Error::internal)?))
}
