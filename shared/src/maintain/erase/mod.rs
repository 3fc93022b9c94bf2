//! Erases one snapshot, an owner or site, or the whole tenant.
//!
//! Other jobs are blocked, stopped and waited for. Then passes go over the bucket, a group of
//! owners at a time and under each one's lock, until one finds nothing more to remove. The
//! checkpoint and the result are in the ledger, so they need no data key.
//!
//! It may import `maintain::deleting`, `jobs`, `repository` and the modules below them.

mod batches;
mod clear;
mod pass;
mod record;
mod state;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Mutex;

use self::batches::Batches;
use self::state::{ErasurePhase, ErasureState};
use super::deleting;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{
    Admission, Admitted, Checkpoint, CheckpointSlot, Halt, JobRecord, JobStep, LedgerSlot,
    PhasedJob, StateMachine, Step, StepResult, deletions, drive, known_stores, lock,
};
use crate::model::{Action, JobReport, Owner, WaitReason};
use crate::repository::{Bucket, KeyCache, OwnersWith, Repository};

type ErasureCheckpoint = Checkpoint<ErasureState, LedgerSlot>;

/// The workflow of a delete and of a purge.
pub struct Erase;

#[async_trait]
impl PhasedJob for Erase {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let Action::Delete(options) = &admission.job.action else {
            let bucket = bucket_to_purge(admission).await?;
            bucket.refuse_if_held(None).await?;
            return Ok(Admitted::new(&bucket, None, &ErasureState::new(None, None))?);
        };
        let repository = admission.open().await?;
        repository.refuse_if_held(Some(repository.owner())).await?;
        let erasure = match &options.snapshot_id {
            Some(reference) => {
                admission.known_store.require_conditions(repository.store()).await?;
                of_snapshot(admission, &repository, reference).await?
            }
            // It leaves nothing that a lost write could damage, and has to be possible on any
            // server.
            None => {
                let names = repository.name_tags(&admission.subject()?.owner).await?;
                ErasureState { names, ..ErasureState::new(Some(repository.owner().clone()), None) }
            }
        };
        Ok(Admitted::new(&repository, Some(repository.owner()), &erasure)?)
    }

    async fn run(&self, step: &JobStep<'_>) -> StepResult<()> {
        let mut run = ErasureCheckpoint::load(step).await?;
        if run.state.is_fenced {
            return Err(step.job.stop.clone().unwrap_or_else(lock::taken_over).into());
        }
        pass::keep_locks(step, &mut run.state).await?;
        drive(step, &Eraser::default(), &mut run).await
    }

    async fn report(&self, step: &JobStep<'_>) -> Result<Option<JobReport>> {
        let ErasureState { mut result, phase, replicas, .. } =
            ErasureCheckpoint::load(step).await?.state;
        if !matches!(phase, ErasurePhase::Done) {
            return Ok(None);
        }
        if result.snapshot_id.is_none() {
            lock::remove_rows(step).await?;
        }
        if result.snapshot_id.is_none()
            && let Some(other) = result.owner.as_ref().and_then(Owner::counterpart)
            && step.bucket.repository(other.clone()).holds_backups().await?
        {
            result.still_stored.push(other.workload());
        }
        if result.owner.is_none() {
            result.key_deleted = Some(result.is_complete());
            result.replicas =
                replicas.iter().map(|note| record::remaining_replica(note, None)).collect();
        }
        if result.key_deleted == Some(true) {
            known_stores::forget_purged(
                &*step.ledger,
                &step.job.status.tenant_id,
                step.bucket.store(),
            )
            .await?;
        }
        if result.snapshot_id.is_none() && result.retained_objects > 0 {
            result.warnings.extend(warn_of_default_retention(step).await?);
        }
        Ok(Some(JobReport::Delete(result)))
    }

    async fn abandon(&self, step: &JobStep<'_>) -> Result<bool> {
        Ok(fence(step, step.job.id())
            .await?
            .is_none_or(|run| !matches!(run.state.phase, ErasurePhase::Done)))
    }

    /// While a batch may be on its way, the lock is left for the next holder to settle, or to run
    /// out.
    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        let Some(run) = fence(step, step.job.id()).await? else {
            // An invocation that was only taken for dead may have taken the lock again since the
            // job ended.
            let Some(owner) = &step.job.status.owner else { return Ok(()) };
            return lock::release(&step.of(owner.clone()), false).await;
        };
        if unsettled_until(step, &run).is_some() {
            return Ok(());
        }
        pass::release_locks(step, &run.state.current_owners()).await?;
        LedgerSlot::of_job(step).remove().await
    }

    async fn supersede(&self, successor: &Step<'_>, job_id: &str) -> StepResult<()> {
        match fence(successor, job_id).await?.and_then(|run| unsettled_until(successor, &run)) {
            Some(until) => Err(Halt::Wait { until, reason: WaitReason::Locked }),
            None => Ok(()),
        }
    }
}

/// One step's part of an erasure.
#[derive(Default)]
struct Eraser {
    batches: Mutex<Batches>,
}

#[async_trait]
impl StateMachine for Eraser {
    type State = ErasureState;
    type Slot = LedgerSlot;
    const SAVES_ON_WAIT: bool = false;

    fn is_done(erasure: &ErasureState) -> bool {
        matches!(erasure.phase, ErasurePhase::Done)
    }

    async fn advance(&self, step: &JobStep<'_>, run: &mut ErasureCheckpoint) -> StepResult<()> {
        run.state.phase = pass::advance(step, run, &mut *self.batches.lock().await).await?;
        Ok(())
    }
}

async fn of_snapshot(
    admission: &Admission<'_>,
    repository: &Repository,
    reference: &str,
) -> Result<ErasureState> {
    let Admission { services, job, .. } = admission;
    // A queued job may have been asked for while an earlier one was still deleting.
    let asked_at = match &job.job_id {
        Some(job_id) => JobRecord::load(services, job_id).await?.status.created_at,
        None => services.now(),
    };
    let choice =
        deletions::choose(services, &job.tenant_id, repository, reference, asked_at).await?;
    refuse_if_last_clean(repository, &choice.snapshot_id).await?;
    let mut erasure = ErasureState::new(Some(repository.owner().clone()), Some(choice.snapshot_id));
    erasure.reference = reference.to_owned();
    erasure.result.finishes_job = choice.repeats;
    Ok(erasure)
}

/// Refuses to delete the last clean snapshot of an open incident, which is the way back from it.
async fn refuse_if_last_clean(repository: &Repository, snapshot_id: &str) -> Result<()> {
    let incidents = repository.open_incidents().await?;
    let Some(incident) =
        incidents.iter().find(|it| it.last_clean_snapshot.as_deref() == Some(snapshot_id))
    else {
        return Ok(());
    };
    let id = &incident.incident_id;
    Err(Error::invalid(format!(
        "Snapshot {snapshot_id} is the last clean one before incident {id}, which is open. Nothing \
         was deleted. Roll back to it first or, if this was no attack, run `svc incidents dismiss \
         {id}`."
    )))
}

/// A purge empties the whole bucket, so it wants proof that the bucket is this tenant's: a key that
/// the passphrase opens or, where the key is gone, what is left of backups.
async fn bucket_to_purge(admission: &Admission<'_>) -> Result<Bucket> {
    let (key_cache, store) = (&admission.tenant.key_cache, &*admission.tenant.store);
    let bucket = admission.bucket(key_cache.open_unless_gone(store).await?);
    let is_ours = KeyCache::has_any_version(store).await?
        || bucket.next_owner(OwnersWith::AnyRemains, None).await?.is_some();
    if is_ours || store.list_versions("", None, 1).await?.is_empty() {
        return Ok(bucket);
    }
    let message =
        format!("{} holds no backups, but other things. It is left alone.", store.location());
    Err(Error::new(ErrorKind::NoBackups, message))
}

/// Returns a warning if the bucket locks every new object. Waiting does not help against that: each
/// erasure writes a lease and an audit record, which get locked in turn.
async fn warn_of_default_retention(step: &JobStep<'_>) -> Result<Option<String>> {
    let retention = match step.bucket.store().protection().await {
        Err(error) if error.is_transient() => return Err(error),
        // The result must not be lost for want of the right to ask.
        protection => protection.ok().and_then(|protection| protection.default_retention),
    };
    Ok(retention.map(|retention| {
        format!(
            "The bucket locks every new object for {} day(s), even those that an erasure writes, \
             so none can finish. Remove the bucket's default retention, and run this again once \
             the locks have ended.",
            retention.days
        )
    }))
}

/// Keeps an erasure from beginning another batch, unless it is done. Returns its checkpoint, if it
/// has one.
async fn fence(step: &JobStep<'_>, job_id: &str) -> Result<Option<ErasureCheckpoint>> {
    let slot = LedgerSlot::new(step, job_id, step.bucket.store());
    ErasureCheckpoint::update(step, slot, |erasure| erasure.is_fenced = !Eraser::is_done(erasure))
        .await
}

/// If a batch may still be under way, returns the time by which it is certainly over.
fn unsettled_until(step: &JobStep<'_>, run: &ErasureCheckpoint) -> Option<Timestamp> {
    run.state.deleting_until.map(deleting::settled_at).filter(|at| step.now() < *at)
}
