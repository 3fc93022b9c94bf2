//! Which job is writing to which folder. Two that wrote to one at once would each upload what is
//! missing there.
//!
//! The list is one document in the store, so that it holds between machines too. It is apart from
//! the owner lock: the target of a restore need not have backups, and getting files back must not
//! wait for a backup that takes days.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::error::Result;
use crate::format::fold_name;
use crate::jobs::lock::{HOLD_FOR, RENEW_AFTER};
use crate::jobs::{JobRecord, JobStep, StepResult, lock};
use crate::model::{JobKind, LockHolder};
use crate::repository::{Replaceable, RunObjects, Slot};

/// Stands in for a job id in the document's key.
const DIRECTORY: &str = "restore.destinations";

/// A folder of a user or site. It is a hash, so that the list holds nothing of an owner who is
/// erased.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TargetFolder(Checksum);

impl TargetFolder {
    /// `path` is empty for the root.
    pub fn new(target_id: &str, path: &str) -> Self {
        Self(Checksum::of(fold_name(&format!("{target_id}{path}")).as_bytes()))
    }
}

#[derive(Serialize, Deserialize)]
struct Reservation {
    job_id: String,
    kind: JobKind,
    folder: TargetFolder,
    renewed_at: Timestamp,
    /// It stays listed for a while, so that the folder's name is not taken for an unused one.
    is_released: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ReservationRule {
    NotInUse,
    NeverUsed,
}

impl Reservation {
    /// A time far ahead comes from a wrong clock, and must not hold for ever.
    fn is_within(&self, age: Duration, now: Timestamp) -> bool {
        self.renewed_at.duration_until(now).unsigned_abs() < age
    }

    fn is_fresh_for(&self, step: &JobStep<'_>) -> bool {
        self.job_id == step.job.id() && !self.is_released && self.is_within(RENEW_AFTER, step.now())
    }

    async fn is_held(&self, step: &JobStep<'_>) -> Result<bool> {
        if self.is_released {
            return Ok(false);
        }
        let has_let_go =
            |job: &JobRecord| job.is_cleaned_up || job.runner.as_deref().is_some_and(&step.is_dead);
        lock::is_holder_alive(step, &self.job_id, self.renewed_at.after(HOLD_FOR), has_let_go).await
    }
}

/// Reserves a folder or renews its reservation. While another job is writing there, the step waits.
pub async fn wait_for_turn(step: &JobStep<'_>, folder: TargetFolder) -> StepResult<()> {
    if let Some(holder) = reserve(step, folder, ReservationRule::NotInUse).await? {
        return lock::wait_for(step, holder).await;
    }
    if step.job.status.waiting_for.is_some() {
        JobRecord::update(step, step.job.id(), |job| job.status.waiting_for = None).await?;
    }
    Ok(())
}

/// Reserves a folder unless another job has lately done so. Returns whether it is now this job's.
pub async fn reserve_unused(step: &JobStep<'_>, folder: TargetFolder) -> StepResult<bool> {
    Ok(reserve(step, folder, ReservationRule::NeverUsed).await?.is_none())
}

/// Whether the job has a reservation that is not due for renewal.
pub async fn is_fresh(step: &JobStep<'_>) -> Result<bool> {
    let all = match objects(step).read::<Vec<Reservation>>(Slot::State).await {
        Err(damage) if damage.is_unreadable() => None,
        all => all?,
    };
    Ok(all.is_some_and(|(all, _)| all.iter().any(|reservation| reservation.is_fresh_for(step))))
}

/// Releases the job's reservation, if it has one.
pub async fn release(step: &JobStep<'_>) -> Result<()> {
    update(step, |mut all| async move {
        let Some(ours) = all.iter_mut().find(|it| it.job_id == step.job.id() && !it.is_released)
        else {
            return Ok((None, ()));
        };
        ours.is_released = true;
        Ok((Some(all), ()))
    })
    .await
}

/// Returns the job that is in the way, if one is.
async fn reserve(
    step: &JobStep<'_>,
    folder: TargetFolder,
    requirement: ReservationRule,
) -> StepResult<Option<LockHolder>> {
    let reserving = update(step, |all| async move {
        if all.iter().any(|it| it.folder == folder && it.is_fresh_for(step)) {
            return Ok((None, None));
        }
        let mut kept = Vec::new();
        for other in all.into_iter().filter(|other| other.job_id != step.job.id()) {
            let is_recent = other.is_within(HOLD_FOR, step.now());
            if other.folder == folder {
                if (is_recent && requirement == ReservationRule::NeverUsed)
                    || other.is_held(step).await?
                {
                    let until = other.renewed_at.after(HOLD_FOR);
                    let holder = LockHolder { job_id: other.job_id, kind: other.kind, until };
                    return Ok((None, Some(holder)));
                }
            } else if is_recent || other.is_held(step).await? {
                kept.push(other);
            }
        }
        kept.push(Reservation {
            job_id: step.job.id().to_owned(),
            kind: step.job.status.kind,
            folder,
            renewed_at: step.now(),
            is_released: false,
        });
        Ok((Some(kept), None))
    });
    // A late write could bring the list back after a purge.
    step.while_claimed(async { Ok(reserving.await?) }).await
}

/// Changes the list. One that cannot be read counts as empty: each job that is still going enters
/// itself again at its next step.
async fn update<R, F>(step: &JobStep<'_>, change: impl Fn(Vec<Reservation>) -> F) -> Result<R>
where
    F: Future<Output = Result<(Option<Vec<Reservation>>, R)>>,
{
    let objects = objects(step);
    let decide = |found: Replaceable<Vec<Reservation>>| change(found.body.unwrap_or_default());
    match objects.update(Slot::State, &decide).await {
        // A list of a newer format is not written over, and must not hold up a restore either.
        Err(error) if error.is_unreadable() => {
            objects.remove_all().await?;
            objects.update(Slot::State, &decide).await
        }
        outcome => outcome,
    }
}

fn objects(step: &JobStep<'_>) -> RunObjects {
    RunObjects::new(&step.bucket, None, DIRECTORY)
}
