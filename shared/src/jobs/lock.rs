//! The owner lock, which lets one job at a time change what is stored for a user or site.
//!
//! The lock is a ledger row with an epoch that rises with every new holder. Two ledgers can share a
//! store, so the holder also writes a lease there, which keeps the other ledger's jobs out. The row
//! is taken first and released last.
//!
//! A job that our own sweep or runner keeps alive holds the lock until it ends. Any other holds it
//! until it has been silent for [`HOLD_FOR`]. Neither the row nor the lease can stop a request that
//! is already on its way to S3, so a holder's writes are also conditional, or bounded in time.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rows::{self, RowChange};
use super::{Halt, JobRecord, JobStep, Services, Step, StepResult};
use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::{Revision, RowKey};
use crate::model::{JobKind, LockHolder, Owner, Progress, WaitReason};
use crate::repository::{Holder, Lease};
use crate::store::{ETag, Put, Store};
use crate::swap::{Swap, compare_and_swap};
use crate::util::{in_parallel, is_default};

/// How long a hold lasts without renewal. It is longer than the longest delay of a message, whose
/// handler renews it.
pub const HOLD_FOR: Duration = Duration::from_secs(45 * 60);
/// How old a hold must be before a step renews it.
pub const RENEW_AFTER: Duration = Duration::from_secs(5 * 60);
/// Longer than the longest interval at which a waiting job polls.
const WANTED_FOR: Duration = Duration::from_secs(90);

/// The lock on one owner in one store. It is also free if its holder has ended.
#[derive(Clone, Default, Serialize, Deserialize)]
struct LockRow {
    epoch: u64,
    holder: Option<Holder>,
    /// Whether the holder lets go early for a job that waits.
    #[serde(default, skip_serializing_if = "is_default")]
    gives_way: bool,
    /// Until when such a job counts as waiting. It says so again each time that it polls.
    #[serde(skip_serializing_if = "Option::is_none")]
    wanted_until: Option<Timestamp>,
}

impl LockRow {
    fn is_held_by(&self, job: &JobRecord) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.job_id == job.id())
    }

    fn is_wanted(&self, now: Timestamp) -> bool {
        self.wanted_until.is_some_and(|at| at > now && !at.lies_ahead_of(now.after(WANTED_FOR)))
    }
}

/// Takes the lock, or renews it if the job has it already. While another job holds it, the step
/// halts and polls. The work of a holder that has died is first finished or dropped by its
/// workflow.
pub async fn take(step: &Step<'_>) -> StepResult<()> {
    let (row, revision) = read_row(step).await?;
    let waited = wait_for_live_holder(step, row.holder.as_slice()).await;
    if row.gives_way && matches!(waited, Err(Halt::Poll(_))) {
        let wanted_until = Some(step.now().after(WANTED_FOR));
        let note = |row: Option<&LockRow>| match row {
            Some(row) if row.gives_way => RowChange::Put(LockRow { wanted_until, ..row.clone() }),
            _ => RowChange::Keep,
        };
        rows::update(&*step.ledger, &key_of(step), note).await?;
    }
    waited?;
    take_free(step, LockRow { gives_way: false, wanted_until: None, ..row }, revision).await
}

/// As [`take`], for a job that lets every other go first, and that ends early if [`is_wanted`].
pub async fn take_last(step: &Step<'_>) -> StepResult<()> {
    let (row, revision) = read_row(step).await?;
    wait_for_live_holder(step, row.holder.as_slice()).await?;
    if !row.is_held_by(step.job) {
        if row.is_wanted(step.now()) {
            return Err(Halt::Poll(Some(WaitReason::Locked)));
        }
        // A job of another ledger cannot say that it waits, but it has a checkpoint.
        let until = step.job.status.created_at.after(WANTED_FOR);
        for (job_id, _) in step.repository.checkpoints().await? {
            if until > step.now() && JobRecord::find_readable(step, &job_id).await?.is_none() {
                return Err(Halt::Wait { until, reason: WaitReason::Locked });
            }
        }
    }
    take_free(step, LockRow { gives_way: true, ..row }, revision).await
}

/// Whether another job waits for the lock, which this one has taken with [`take_last`].
pub async fn is_wanted(step: &Step<'_>) -> Result<bool> {
    Ok(read_row(step).await?.0.is_wanted(step.now()))
}

/// Goes on from a row that has no live holder but this job.
async fn take_free(step: &Step<'_>, row: LockRow, revision: Option<Revision>) -> StepResult<()> {
    let lease = step.repository.read_lease().await?;
    let lessees = match lease.damage {
        Some(_) => possible_holders(step).await?,
        None => Vec::from_iter(lease.body.and_then(|lease| lease.holder)),
    };
    if let Err(halt) = wait_for_live_holder(step, &lessees).await {
        // Whoever has the lease may be waiting for the row.
        if row.is_held_by(step.job) && matches!(halt, Halt::Poll(_)) {
            free_row(step).await?;
        }
        return Err(halt);
    }

    let epoch = write_row(step, &row, revision).await?.ok_or(Halt::Continue)?;
    // The lease goes on naming a dead holder until its work is dealt with, in case we die too.
    for dead in lessees.iter().filter(|holder| holder.job_id != step.job.id()) {
        supersede(step, dead).await?;
    }
    match write_lease(step, epoch, lease.etag).await? {
        Put::Written(_) => Ok(()),
        Put::Rejected => Err(Halt::Continue),
    }
}

/// Returns whether the job that holds something until `expires_at` still has a right to it.
/// `has_let_go` says which jobs of our own ledger no longer do.
pub async fn is_holder_alive(
    services: &Services,
    job_id: &str,
    expires_at: Timestamp,
    has_let_go: impl Fn(&JobRecord) -> bool,
) -> Result<bool> {
    let now = services.now();
    Ok(match JobRecord::find_readable(services, job_id).await? {
        Some(job) if has_let_go(&job) => false,
        Some(job) if job.runner.is_none() || job.runner == services.runner => true,
        // Only a clock that was ahead can have written a later time, which must not hold for ever.
        _ => expires_at > now && !expires_at.lies_ahead_of(now.after(HOLD_FOR)),
    })
}

/// Halts the step so that it polls, and tells whoever follows the job for whom it waits.
pub async fn wait_for(step: &JobStep<'_>, holder: LockHolder) -> StepResult<()> {
    step.report_progress(Progress::Locked(holder.clone()));
    JobRecord::update(step, step.job.id(), |job| job.status.waiting_for = Some(holder.clone()))
        .await?;
    Err(Halt::Poll(Some(WaitReason::Locked)))
}

/// Returns the id of the job, of any ledger, whose work on the owner is in progress or unfinished.
pub async fn holder(step: &Step<'_>) -> Result<Option<String>> {
    Ok(step.repository.lease().await?.0.holder.map(|holder| holder.job_id))
}

/// Releases the lease and the row, each only if this job holds it. With `is_unfinished`, the lease
/// expires but keeps the job's id, so that the next holder finishes what it began.
pub async fn release(step: &Step<'_>, is_unfinished: bool) -> Result<()> {
    compare_and_swap("the owner's lease", || async {
        let Some(etag) = own_lease(step).await? else { return Ok::<_, Error>(Swap::Done(())) };
        let holder = if is_unfinished { Some(holder_until(step, step.now())) } else { None };
        let lease = Lease { epoch: step.job.lock_epoch.unwrap_or_default(), holder };
        let put = step.repository.replace_lease(&lease, Some(etag)).await?;
        Ok(Swap::done_if(put != Put::Rejected, ()))
    })
    .await?;
    free_row(step).await
}

/// Releases the row, if this job holds it.
async fn free_row(step: &Step<'_>) -> Result<()> {
    let free = |row: Option<&LockRow>| match row {
        Some(row) if row.is_held_by(step.job) => {
            RowChange::Put(LockRow { holder: None, ..row.clone() })
        }
        _ => RowChange::Keep,
    };
    rows::update(&*step.ledger, &key_of(step), free).await.map(drop)
}

/// Deletes the lock row of the job's owner or, if it has none, of every owner in the store. The
/// delete is unconditional, so this is only for an erasure that still keeps other jobs from
/// starting.
pub async fn remove_rows(step: &JobStep<'_>) -> Result<()> {
    let store = step.bucket.store();
    let keys = match &step.job.status.owner {
        Some(owner) => vec![row_key(store, owner)],
        None => {
            let partition = partition(store);
            let all = rows::read_partition(&*step.ledger, &partition).await?;
            all.into_iter().map(|row| RowKey::new(&partition, row.name)).collect()
        }
    };
    let deletes = keys.iter().map(|key| step.ledger.delete(key));
    in_parallel(step.limits.requests_at_once, deletes).await.map(drop)
}

/// Returns where the lock on an owner in a store is kept. The key holds only hashes.
pub fn row_key(store: &dyn Store, owner: &Owner) -> RowKey {
    let name = Checksum::of(format!("{} {}", owner.workload(), owner.id()).as_bytes());
    RowKey::new(partition(store), name.to_string())
}

/// Returns the error that ends a job which has lost the lock.
pub fn taken_over() -> Error {
    let message =
        "This job was silent for too long, and another has taken its place. Nothing is lost.";
    Error::new(ErrorKind::Cancelled, message)
}

/// Renews the lock of a job that holds it, if that is due. Fails with [`taken_over`] if another job
/// has held it since.
pub(super) async fn renew(step: &JobStep<'_>) -> Result<()> {
    // An erasure goes from owner to owner and removes their leases, so it renews its lock itself.
    if step.job.status.kind.erases()
        || step.job.lease_renewed_at.is_none_or(|at| step.now() < at.after(RENEW_AFTER))
    {
        return Ok(());
    }
    let step = in_locked_bucket(step).await?;
    let step = &step.of_owner()?;
    let (row, revision) = read_row(step).await?;
    let has_changed_hands =
        !row.is_held_by(step.job) || step.job.lock_epoch.is_some_and(|epoch| epoch != row.epoch);
    // Without a row, as under a new address of the store, the lease alone decides.
    if revision.is_some() && has_changed_hands {
        return Err(taken_over());
    }
    let etag = own_lease(step).await?.ok_or_else(taken_over)?;
    // A write loses only to another step of this job, or to a successor that the next step finds.
    if let Some(epoch) = write_row(step, &row, revision).await? {
        let _written_or_lost = write_lease(step, epoch, Some(etag)).await?;
    }
    Ok(())
}

/// Returns `damage`, unless the job has lost the lock: what its successors have removed then only
/// looks like damage, and the result is [`taken_over`].
pub(super) async fn explain(step: &JobStep<'_>, damage: Error) -> Result<Error> {
    let has_held = JobRecord::load(step, step.job.id()).await?.lease_renewed_at.is_some();
    if has_held && own_lease(&in_locked_bucket(step).await?.of_owner()?).await?.is_none() {
        return Ok(taken_over());
    }
    Ok(damage)
}

async fn wait_for_live_holder(step: &Step<'_>, holders: &[Holder]) -> StepResult<()> {
    let has_ended = |job: &JobRecord| job.status.state.has_ended();
    for Holder { job_id, kind, expires_at } in holders {
        if job_id != step.job.id() && is_holder_alive(step, job_id, *expires_at, has_ended).await? {
            let holder = LockHolder { job_id: job_id.clone(), kind: *kind, until: *expires_at };
            return wait_for(step, holder).await;
        }
    }
    Ok(())
}

/// Has a dead holder's workflow deal with what it left. If that cannot be read, the holder's run
/// objects are removed, without which it can never go on.
async fn supersede(step: &Step<'_>, dead: &Holder) -> StepResult<()> {
    let workflow = (step.workflows)(dead.kind);
    match workflow.supersede(step, &dead.job_id).await {
        Err(Halt::Failed(error)) if error.is_corrupt() => {
            tracing::warn!(%error, "the work of job {} is damaged, and is dropped", dead.job_id);
        }
        outcome => return outcome,
    }
    match workflow.salvage(step).await {
        // Damage must not keep the lock from every later job.
        Err(Halt::Failed(error)) if error.is_unreadable() => {}
        outcome => outcome?,
    }
    Ok(step.objects_of(&dead.job_id).remove_all().await?)
}

/// Returns the jobs that a corrupt lease may have named: those that have a checkpoint and have held
/// the lock. That is unknown for a job of another ledger, so the step then waits until any lease
/// would have expired.
async fn possible_holders(step: &Step<'_>) -> StepResult<Vec<Holder>> {
    let mut holders = Vec::new();
    for (job_id, _) in step.repository.checkpoints().await? {
        let Some(job) = JobRecord::find_readable(step, &job_id).await? else {
            let written_at = step.repository.lease_written_at().await?;
            if written_at.is_some_and(|at| at.after(HOLD_FOR) > step.now()) {
                return Err(Halt::Poll(Some(WaitReason::Locked)));
            }
            continue;
        };
        if let Some(at) = job.lease_renewed_at {
            holders.push(Holder { job_id, kind: job.status.kind, expires_at: at.after(HOLD_FOR) });
        }
    }
    Ok(holders)
}

async fn in_locked_bucket<'a>(step: &JobStep<'a>) -> Result<JobStep<'a>> {
    step.in_bucket((step.workflows)(step.job.status.kind).locked_bucket(step).await?).await
}

async fn read_row(step: &Step<'_>) -> Result<(LockRow, Option<Revision>)> {
    let (row, revision) = rows::read(&*step.ledger, &key_of(step)).await?.unzip();
    Ok((row.unwrap_or_default(), revision))
}

/// Makes the job the holder in place of `row`. Returns its epoch, or `None` if the row has changed.
async fn write_row(step: &Step<'_>, row: &LockRow, from: Option<Revision>) -> Result<Option<u64>> {
    let epoch = if row.is_held_by(step.job) { row.epoch } else { row.epoch.saturating_add(1) };
    let holder = Some(holder_until(step, step.now().after(HOLD_FOR)));
    let value = rows::encode(&LockRow { epoch, holder, ..row.clone() })?;
    Ok(step.ledger.put(&key_of(step), value, from.as_ref(), None).await?.map(|_| epoch))
}

/// Returns the lease's ETag if the lease names this job.
async fn own_lease(step: &Step<'_>) -> Result<Option<ETag>> {
    let (lease, etag) = step.repository.lease().await?;
    let is_ours = lease.holder.is_some_and(|holder| holder.job_id == step.job.id());
    Ok(if is_ours { etag } else { None })
}

/// Writes the lease, and then notes in the job's row that it holds the lock.
async fn write_lease(step: &Step<'_>, epoch: u64, from: Option<ETag>) -> Result<Put> {
    let now = step.now();
    let holder = Some(holder_until(step, now.after(HOLD_FOR)));
    let put = step.repository.replace_lease(&Lease { epoch, holder }, from).await?;
    if put != Put::Rejected {
        JobRecord::update(step, step.job.id(), |job| {
            // A purge takes many locks at once, and renews them itself.
            if job.status.kind != JobKind::Purge {
                job.lock_epoch = Some(epoch);
                job.lease_renewed_at = Some(now);
            }
            job.status.waiting_for = None;
        })
        .await?;
    }
    Ok(put)
}

fn holder_until(step: &Step<'_>, expires_at: Timestamp) -> Holder {
    Holder { job_id: step.job.id().to_owned(), kind: step.job.status.kind, expires_at }
}

fn key_of(step: &Step<'_>) -> RowKey {
    row_key(step.bucket.store(), step.repository.owner())
}

/// One ledger can serve several stores, and a copy locks its target.
fn partition(store: &dyn Store) -> String {
    format!("locks/{}", Checksum::of(store.address().as_bytes()))
}
