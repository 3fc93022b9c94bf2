//! Putting the newest snapshot under Object Lock, with all that it reaches, whichever run has
//! stored that.
//!
//! This is past the point of no return, where an error would stand in the way of every later
//! backup. So a lock that is refused only makes the run unhealthy.

use crate::backup::state::{Locking, PendingCommit};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Manifest;
use crate::jobs::{Step, StepResult};
use crate::model::{BackupSummary, Retention};
use crate::repository::{ReachableWalk, lock_for};
use crate::store::ObjectLock;

/// Locks the snapshot if the run asks for that, and notes the outcome in the summary and the
/// cursor. Fails only with a transient error.
pub async fn lock_snapshot(
    step: &Step<'_>,
    pending: &mut PendingCommit,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    while let Some(locking) = pending.locking.take() {
        match advance(step, locking, pending, summary).await {
            Ok(rest) => pending.locking = rest,
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) => {
                summary.lock_failure = Some(error.to_string());
                // A reason is only given for a healthy run.
                summary.no_snapshot_reason = None;
            }
        }
        step.yield_if_late()?;
    }
    summary.set_lock(pending.cursor.lock);
    Ok(())
}

/// Does one round, and returns what is left to do.
async fn advance(
    step: &Step<'_>,
    locking: Locking,
    pending: &mut PendingCommit,
    summary: &mut BackupSummary,
) -> Result<Option<Locking>> {
    let (lock, mut walk, missing, moves_date) = match locking {
        Locking::Due(retention) => return begin(step, retention, pending).await,
        Locking::Walking { lock, walk, missing, moves_date } => (lock, walk, missing, moves_date),
    };
    match walk.next(&step.repository, step.limits.items_per_round).await? {
        Some(reached) => {
            let missing = missing
                + if moves_date {
                    step.repository.move_locks(&reached, lock, step.now()).await?
                } else {
                    step.repository.lock_all(&reached, lock, step.now()).await?
                };
            for (_, damage) in &reached.damaged_indexes {
                summary.warn(format!("The older versions of a file were not locked. {damage}"));
            }
            Ok(Some(Locking::Walking { lock, walk, missing, moves_date }))
        }
        None if missing > 0 => Err(Error::corrupt(format!(
            "{missing} object(s) that it needs are missing. Verify it, and back up again."
        ))),
        None => {
            pending.cursor.lock = Some(lock);
            Ok(None)
        }
    }
}

/// Settles the date, locks the key, and leaves out of the walk what the last run has locked for as
/// long.
async fn begin(
    step: &Step<'_>,
    retention: Retention,
    pending: &PendingCommit,
) -> Result<Option<Locking>> {
    let Some(snapshot) = &pending.cursor.snapshot else { return Ok(None) };
    let last = last_locked(step).await?;
    let lock = lock_for(retention, step.now(), last.as_ref().map(|(_, lock)| *lock));
    step.repository.lock_data_key(lock, step.now()).await?;
    let moves_date = last.as_ref().is_none_or(|(_, last)| !last.covers(lock))
        && step.repository.may_move_locks(lock).await?;
    let base = last
        .filter(|(_, last)| last.covers(lock) && !pending.has_lost_base)
        .map(|(manifest, _)| manifest);
    let walk = match base {
        Some(base) if base.snapshot_id == snapshot.snapshot_id => ReachableWalk::of_trees([]),
        base => {
            let manifest = step.repository.find_manifest(&snapshot.snapshot_id).await?;
            let manifest =
                manifest.ok_or_else(|| step.repository.no_snapshot(&snapshot.snapshot_id))?;
            ReachableWalk::of_snapshot(&manifest).beyond(base.iter().flat_map(|base| &base.drives))
        }
    };
    Ok(Some(Locking::Walking { lock, walk, missing: 0, moves_date }))
}

/// Returns the snapshot that the last run has locked. A cursor can be a copy from another bucket,
/// so the store is asked too.
async fn last_locked(step: &Step<'_>) -> Result<Option<(Manifest, ObjectLock)>> {
    let (cursor, _) = step.repository.read_cursor().await?.unzip();
    let cursor = cursor.and_then(Result::ok);
    let Some((snapshot, lock)) = cursor.and_then(|cursor| cursor.snapshot.zip(cursor.lock)) else {
        return Ok(None);
    };
    if step.repository.snapshot_lock(&snapshot.snapshot_id).await? != Some(lock) {
        return Ok(None);
    }
    match step.repository.find_manifest(&snapshot.snapshot_id).await {
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(None),
        manifest => Ok(manifest?.map(|manifest| (manifest, lock))),
    }
}
