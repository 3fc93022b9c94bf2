//! Checks of a [`Store`] that can lock. Each is given a bucket that is yet to be created, with
//! Object Lock.

use jiff::Timestamp;
use svc_shared::internals::store::{ObjectLock, ObjectVersion, Protection, Removal, Store, probe};
use svc_shared::{ErrorKind, LockMode};

use super::store::{read, versions_under, write};

/// Makes a test of every Object Lock check.
#[macro_export]
macro_rules! object_lock_conformance {
    ($fixture:expr) => {
        $crate::conformance_tests!(
            object_lock,
            $fixture,
            [
                only_the_locked_version_is_retained,
                a_lock_only_grows,
                a_locked_version_is_there_behind_a_marker,
                the_probe_finds_locks_enforced_and_leaves_nothing
            ]
        );
    };
}

fn lock(mode: LockMode, hours: i64) -> ObjectLock {
    ObjectLock {
        mode,
        until: Timestamp::from_second(Timestamp::now().as_second() + hours * 3600).unwrap(),
    }
}

pub async fn only_the_locked_version_is_retained(store: &dyn Store) {
    for exists in [false, true] {
        let expected =
            Protection { exists, versioning: true, object_lock: true, default_retention: None };
        assert_eq!(store.protection().await.unwrap(), expected);
        store.provision().await.unwrap();
    }

    let lock = lock(LockMode::Governance, 1);
    write(store, "key", "older").await;
    write(store, "key", "locked").await;
    assert!(store.extend_lock("key", None, lock).await.unwrap());
    write(store, "key", "newer").await;
    assert_eq!(store.lock_of("key", None).await.unwrap(), None);

    let removals = store.delete_versions(&versions_under(store, "").await).await.unwrap();
    assert_eq!(removals, [Removal::Deleted, Removal::Retained, Removal::Deleted]);
    assert_eq!(read(store, "key").await.unwrap(), "locked");
    assert_eq!(store.lock_of("key", None).await.unwrap(), Some(lock));

    assert!(!store.extend_lock("absent", None, lock).await.unwrap());
    assert_eq!(store.lock_of("absent", None).await.unwrap(), None);
}

pub async fn a_lock_only_grows(store: &dyn Store) {
    use LockMode::{Compliance, Governance};
    store.provision().await.unwrap();
    write(store, "key", "x").await;
    let steps = [
        (Governance, 2, true),
        (Governance, 1, false),
        (Governance, 3, true),
        (Compliance, 2, false),
        (Compliance, 4, true),
        (Compliance, 3, false),
        (Governance, 6, false),
        (Compliance, 5, true),
    ];
    let mut in_force = None;
    for (mode, hours, is_allowed) in steps {
        let lock = lock(mode, hours);
        let outcome = store.extend_lock("key", None, lock).await.map_err(|error| error.kind());
        assert_eq!(
            outcome,
            if is_allowed { Ok(true) } else { Err(ErrorKind::Storage) },
            "{mode} for {hours} hours"
        );
        in_force = if is_allowed { Some(lock) } else { in_force };
        assert_eq!(store.lock_of("key", None).await.unwrap(), in_force);
    }
    assert!(
        store.extend_lock("key", None, in_force.unwrap()).await.unwrap(),
        "the same lock can be set again"
    );
}

pub async fn a_locked_version_is_there_behind_a_marker(store: &dyn Store) {
    store.provision().await.unwrap();
    write(store, "key", "0123456789").await;
    let (first, second) = (lock(LockMode::Governance, 1), lock(LockMode::Governance, 2));
    assert!(store.extend_lock("key", None, first).await.unwrap());
    hide(store, "key").await;
    assert_eq!((read(store, "key").await, store.lock_of("key", None).await.unwrap()), (None, None));
    assert!(!store.extend_lock("key", None, second).await.unwrap());

    let [marker, hidden] = &versions_under(store, "").await[..] else {
        panic!("not a marker and a version")
    };
    assert!(
        marker.is_delete_marker
            && marker.is_latest
            && !hidden.is_delete_marker
            && !hidden.is_latest
    );
    assert_eq!(
        store.list_versions("", Some(&marker.position()), 1).await.unwrap()[0].version_id,
        hidden.version_id
    );
    for (range, expected) in [(2..5, "234"), (0..u64::MAX >> 1, "0123456789"), (10..11, "")] {
        let part = store.get_version(hidden, range).await.unwrap().unwrap();
        assert_eq!((part.bytes, part.size), (expected.into(), 10));
    }
    assert!(store.extend_lock("key", hidden.version_id.as_deref(), second).await.unwrap());
    assert_eq!(store.lock_of("key", hidden.version_id.as_deref()).await.unwrap(), Some(second));
}

pub async fn the_probe_finds_locks_enforced_and_leaves_nothing(store: &dyn Store) {
    store.provision().await.unwrap();
    assert_eq!(probe(store).await.unwrap().enforces_locks, Some(true));
    assert_eq!(versions_under(store, "").await, []);
}

/// Deletes without a version id, which only adds a marker.
pub async fn hide(store: &dyn Store, key: &str) {
    let current = ObjectVersion { version_id: None, ..versions_under(store, key).await.remove(0) };
    assert_eq!(store.delete_versions(&[current]).await.unwrap(), [Removal::Deleted]);
}
