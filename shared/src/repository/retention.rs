//! Object Lock on what a snapshot needs.
//!
//! A snapshot is locked from the leaves up and its manifest last, always until a midnight in UTC.

use std::time::Duration;

use jiff::Timestamp;

use super::{Reached, Repository};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Manifest;
use crate::format::layout::DATA_KEY;
use crate::model::{LockMode, Retention, StorageCheck};
use crate::store::{ObjectLock, ObjectVersion, Protection, Store, probe, probe_writes};
use crate::util::in_parallel;

const DAY: u64 = 24 * 3600;
/// The backups of all owners extend the lock on the one key, so an attempt can lose a race.
const MAX_RACES: u32 = 4;

/// Returns the lock for a backup at `now`. Moving the date touches every object, so the `last` one
/// is kept while it is long enough, and a new one has a quarter to spare.
pub fn lock_for(retention: Retention, now: Timestamp, last: Option<ObjectLock>) -> ObjectLock {
    let in_days = |days: u32| now.after(Duration::from_secs(u64::from(days) * DAY));
    let fresh = next_midnight(in_days(retention.days + retention.spare_days()));
    let kept = last
        .map(|last| last.until)
        .filter(|until| (in_days(retention.days)..fresh).contains(until));
    ObjectLock { mode: retention.mode, until: kept.unwrap_or(fresh) }
}

fn next_midnight(at: Timestamp) -> Timestamp {
    let days = at.as_second().unsigned_abs() / DAY + 1;
    Timestamp::UNIX_EPOCH.after(Duration::from_secs(days * DAY))
}

fn is_midnight(at: Timestamp) -> bool {
    at.subsec_nanosecond() == 0 && at.as_second().unsigned_abs().is_multiple_of(DAY)
}

/// Reads a store's settings and reports whether it can lock backups. Writes nothing.
pub async fn check_storage(
    store: &dyn Store,
    retention: Option<Retention>,
    now: Timestamp,
) -> Result<StorageCheck> {
    let location = store.location();
    let Protection { exists, versioning, object_lock, default_retention } =
        store.protection().await?;
    let mut warnings = Vec::new();
    if !object_lock {
        warnings.push(format!(
            "{location} cannot lock backups: that takes an S3 bucket with Object Lock. Set \
             SVC_STORE_OBJECT_LOCK=true before the first backup creates the bucket, or turn \
             Object Lock on for one that exists."
        ));
    }
    if let Some(Retention { days, .. }) = default_retention {
        warnings.push(format!(
            "The bucket locks every new object for {days} day(s) by itself. That also keeps \
             svc's working objects, and not the older blobs that a snapshot needs. Remove the \
             default, and use --retention-days."
        ));
    }
    let locked_until = match retention {
        Some(retention) if object_lock => Some(lock_for(retention, now, None).until),
        _ => None,
    };
    Ok(StorageCheck {
        location,
        exists,
        versioning,
        object_lock,
        default_retention,
        locked_until,
        warnings,
        conditional_writes: None,
        errors: Vec::new(),
    })
}

/// As [`check_storage`], and also tests with objects of its own that the store does what it claims.
pub async fn test_storage(
    store: &dyn Store,
    retention: Option<Retention>,
    now: Timestamp,
) -> Result<StorageCheck> {
    let mut check = match check_storage(store, retention, now).await {
        // Keys that may not read the bucket's settings can still show that the server is unsafe.
        Err(error) if error.kind() == ErrorKind::Storage && store.needs_probe() => {
            let refusal = probe_writes(store)
                .await
                .ok()
                .and_then(|found| found.require_conditions(store).err());
            return Err(refusal.unwrap_or(error));
        }
        check => check?,
    };
    if !store.needs_probe() {
        check.conditional_writes = Some(true);
        return Ok(check);
    }
    if !check.exists {
        return Ok(check);
    }
    let found = match probe(store).await {
        Err(error) if error.kind() == ErrorKind::Storage => {
            check.warnings.push(format!("Writing could not be tested. {error}"));
            return Ok(check);
        }
        found => found?,
    };
    let refusal = found.require_conditions(store).err();
    check.conditional_writes = Some(refusal.is_none());
    check.errors.extend(refusal.map(|error| error.to_string()));
    check.versioning &= found.keeps_versions;
    if found.enforces_locks == Some(false) {
        check.object_lock = false;
        check.locked_until = None;
        check.errors.push(format!(
            "{} has Object Lock on, but deleted a locked object or let its lock be shortened.",
            check.location
        ));
    }
    Ok(check)
}

/// Gives an object that has just been written again the longest lock of its earlier versions. The
/// bucket's default retention may have given this version and others a shorter one.
pub(super) async fn carry_lock_over(store: &dyn Store, key: &str) -> Result<()> {
    let versions = store.versions_of(key).await?;
    let Some((current, earlier)) = versions.split_first() else { return Ok(()) };
    // The store's own time, which is the one that it holds a date against.
    let (now, mut locks) = (current.modified_at, Vec::new());
    for version in earlier.iter().filter(|version| !version.is_delete_marker) {
        locks.extend(
            store
                .lock_of(key, version.version_id.as_deref())
                .await?
                .filter(|lock| lock.until > now),
        );
    }
    let Some(lock) = locks.into_iter().max_by_key(|lock| (lock.until, lock.mode)) else {
        return Ok(());
    };
    if let Some(own) =
        store.lock_of(key, None).await?.filter(|own| !own.covers(lock) && !lock.covers(*own))
        && let Err(conflict) = reconcile(key, own, lock)
    {
        tracing::warn!("A repaired object keeps the bucket's default lock. {conflict}");
        return Ok(());
    }
    ensure_on(store, key, None, lock, now).await.map(drop)
}

/// Gives an object at least this lock. Returns `false` if there is no such object.
async fn ensure_lock(
    store: &dyn Store,
    key: &str,
    lock: ObjectLock,
    now: Timestamp,
) -> Result<bool> {
    if ensure_on(store, key, None, lock, now).await? {
        return Ok(true);
    }
    match store.locked_version(key).await? {
        Some((hidden, _)) => ensure_on(store, key, hidden.version_id.as_deref(), lock, now).await,
        None => Ok(false),
    }
}

/// As [`ensure_lock`], for an object that probably has a lesser lock or none. The lock is set
/// without a look at the old one, since the store refuses whatever would shorten or weaken that.
async fn move_lock(store: &dyn Store, key: &str, lock: ObjectLock, now: Timestamp) -> Result<bool> {
    match store.extend_lock(key, None, lock).await {
        Ok(true) => Ok(true),
        Err(error) if error.is_transient() => Err(error),
        Ok(false) | Err(_) => ensure_lock(store, key, lock, now).await,
    }
}

async fn ensure_on(
    store: &dyn Store,
    key: &str,
    id: Option<&str>,
    lock: ObjectLock,
    now: Timestamp,
) -> Result<bool> {
    let mut attempt = 1;
    loop {
        let wanted = match store.lock_of(key, id).await?.filter(|old| old.until > now) {
            Some(old) if old.covers(lock) => return Ok(true),
            Some(old) if !lock.covers(old) => reconcile(key, old, lock)?,
            _ => lock,
        };
        match store.extend_lock(key, id, wanted).await {
            Err(error) if key == DATA_KEY && !error.is_transient() && attempt < MAX_RACES => {
                attempt += 1
            }
            outcome => return outcome,
        }
    }
}

/// Handles two locks of which one is the firmer and the other the longer, since a lock can be
/// neither weakened nor shortened. Having both is a compliance lock of a length that nobody asked
/// for. Only the data key gets that, because every owner shares it; for any other object this
/// fails.
fn reconcile(key: &str, old: ObjectLock, new: ObjectLock) -> Result<ObjectLock> {
    if key == DATA_KEY {
        return Ok(ObjectLock { mode: LockMode::Compliance, until: old.until.max(new.until) });
    }
    Err(Error::storage(format!(
        "{key} has a {0} lock until {1}, which cannot become a {2} lock until {3}. Keep to {0} \
         until then.",
        old.mode, old.until, new.mode, new.until
    )))
}

impl Repository {
    /// Gives the wrapped key at least this lock. Fails with `Corrupt` if it is missing.
    pub async fn lock_data_key(&self, lock: ObjectLock, now: Timestamp) -> Result<()> {
        if !ensure_lock(&*self.store, DATA_KEY, lock, now).await? {
            return Err(Error::corrupt(format!("{DATA_KEY} is missing.")));
        }
        Ok(())
    }

    /// Returns whether anything has ever been locked here, going by the key, which is locked first.
    /// Only the first call asks the store.
    pub(super) async fn has_locks(&self) -> Result<bool> {
        let look =
            || async { self.store.locked_version(DATA_KEY).await.map(|locked| locked.is_some()) };
        self.has_locks.get_or_try_init(look).await.copied()
    }

    /// Gives an object the lock of its earlier versions. Call it after a repair, and for a sound
    /// object that a crashed attempt may have repaired.
    pub(super) async fn keep_locked(&self, key: &str) -> Result<()> {
        if self.has_locks().await? { carry_lock_over(&*self.store, key).await } else { Ok(()) }
    }

    /// Locks one round of a walk. Returns how many objects are missing that a restore would need.
    ///
    /// Each lock is read first. That pays where many are long enough, since a read costs a twelfth
    /// of a write.
    pub async fn lock_all(
        &self,
        reached: &Reached,
        lock: ObjectLock,
        now: Timestamp,
    ) -> Result<u64> {
        self.lock_each(reached, |key| ensure_lock(&*self.store, key, lock, now)).await
    }

    /// As [`Self::lock_all`], for a date that the objects do not have yet. It takes one request for
    /// each. Ask [`Self::may_move_locks`] first.
    pub async fn move_locks(
        &self,
        reached: &Reached,
        lock: ObjectLock,
        now: Timestamp,
    ) -> Result<u64> {
        self.lock_each(reached, |key| move_lock(&*self.store, key, lock, now)).await
    }

    /// Returns whether `lock` may be set on objects whose locks have not been read. AWS is trusted
    /// to refuse a lesser lock. Another server is not even sent one that is less than any of svc's,
    /// going by the key, whose lock covers them all.
    pub async fn may_move_locks(&self, lock: ObjectLock) -> Result<bool> {
        Ok(!self.store.needs_lock_probe()
            || self.store.lock_of(DATA_KEY, None).await?.is_some_and(|its| lock.covers(its)))
    }

    async fn lock_each<'a, F>(
        &self,
        reached: &'a Reached,
        lock: impl Fn(&'a str) -> F,
    ) -> Result<u64>
    where
        F: Future<Output = Result<bool>>,
    {
        let keys: Vec<&'a str> = reached.keys().collect();
        let found = in_parallel(self.width, keys.iter().copied().map(lock)).await?;
        let is_history =
            |key: &str| reached.blobs.iter().any(|blob| blob.key == key && !blob.is_content);
        let missing = keys.into_iter().zip(found).filter(|(key, found)| !found && !is_history(key));
        Ok(missing.count() as u64)
    }

    /// Returns the lock on a snapshot's manifest, in force or run out.
    pub async fn snapshot_lock(&self, snapshot_id: &str) -> Result<Option<ObjectLock>> {
        self.store.lock_of(&self.layout.manifest(snapshot_id), None).await
    }

    /// Returns whether a snapshot has this lock, and the key one that is no less, with no delete
    /// marker over either.
    pub async fn is_locked_with_its_key(
        &self,
        snapshot_id: &str,
        lock: ObjectLock,
    ) -> Result<bool> {
        Ok(self.snapshot_lock(snapshot_id).await? == Some(lock)
            && self.store.lock_of(DATA_KEY, None).await?.is_some_and(|its| its.covers(lock)))
    }

    /// Returns whether `lock`, which is on a manifest, is one of svc's, so that all that the
    /// snapshot needs is locked too. A legal hold, a lock set by hand and a bucket's default
    /// retention each say nothing of older blobs.
    pub async fn is_locked_whole(
        &self,
        manifest: &ObjectVersion,
        lock: ObjectLock,
    ) -> Result<bool> {
        if !is_midnight(lock.until) {
            return Ok(false);
        }
        let manifest = match self.read_version::<Manifest>(manifest).await {
            Err(error) if error.is_unreadable() => None,
            manifest => manifest?,
        };
        let Some(manifest) = manifest else { return Ok(false) };
        for root in manifest.drives.iter().filter_map(|drive| drive.root_page) {
            let locked =
                self.store.locked_version(&format!("{}{root}", self.layout.pages())).await?;
            if locked.is_none_or(|(_, its)| its.until < lock.until) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
