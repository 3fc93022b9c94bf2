//! The newest state that an owner can be restored to, and the lock on it.

use jiff::Timestamp;

use crate::error::Result;
use crate::format::Cursor;
use crate::model::{RecoveryPoint, SnapshotLock};
use crate::repository::{OwnerSummary, Repository};
use crate::store::ObjectLock;

/// Returns the newest snapshot, and until when it is known to have been in force.
pub async fn recovery_point(
    repository: &Repository,
    summary: &OwnerSummary,
    cursor: Option<&Cursor>,
) -> Result<Option<RecoveryPoint>> {
    let mut newest = summary.latest_snapshot_id.as_ref();
    // A backup may have written a snapshot since the bucket was listed.
    if let Some(last) = cursor.and_then(|cursor| cursor.snapshot.as_ref())
        && Some(&last.snapshot_id) > newest
        && repository.has_snapshot(&last.snapshot_id).await?
    {
        newest = Some(&last.snapshot_id);
    }
    let Some(snapshot_id) = newest else { return Ok(None) };
    let Some(taken_at) = repository.time_of_latest(snapshot_id).await? else { return Ok(None) };
    let as_of = cursor.and_then(|cursor| last_unchanged_at(cursor, snapshot_id));
    let as_of = as_of.unwrap_or(taken_at).max(taken_at);
    Ok(Some(RecoveryPoint { snapshot_id: snapshot_id.clone(), taken_at, as_of }))
}

/// A run that finds no change writes no snapshot, and so vouches for the last one. One that could
/// not read a drive vouches for nothing.
fn last_unchanged_at(cursor: &Cursor, snapshot_id: &str) -> Option<Timestamp> {
    cursor.snapshot.as_ref().filter(|last| last.snapshot_id == snapshot_id && !last.is_outdated)?;
    if cursor.drives.iter().any(|drive| drive.tree.stale.is_some()) {
        return cursor.runs.last_good_at;
    }
    Some(cursor.runs.recent.last()?.at)
}

/// Returns the lock that a backup has put on the recovery point, in force or run out. The store is
/// asked too, since a lock can be lifted, and a cursor can be a copy from another bucket.
pub async fn lock_on(
    repository: &Repository,
    point: &RecoveryPoint,
    cursor: &Cursor,
) -> Result<Option<SnapshotLock>> {
    let is_its_own = cursor.snapshot.as_ref().is_some_and(|it| it.snapshot_id == point.snapshot_id);
    let Some(recorded) = cursor.lock.filter(|_| is_its_own) else { return Ok(None) };
    let (lock, confirmed) = match repository.snapshot_lock(&point.snapshot_id).await {
        Ok(Some(found)) if found.covers(recorded) => (Some(recorded), true),
        Ok(found) => (found, true),
        Err(error) if error.is_transient() => return Err(error),
        // Keys that are only for reports may not be allowed to read locks.
        Err(_) => (Some(recorded), false),
    };
    Ok(lock.map(|ObjectLock { mode, until }| SnapshotLock { mode, until, confirmed }))
}
