//! Finds out that an owner has nothing to copy, which is how most copies go.
//!
//! That takes no lock. It only replaces a cursor that backups without changes have renewed, on its
//! ETag, and records a copy that is not on record. Neither refers to anything new. Whatever is out
//! of the ordinary is left to a whole copy.

use futures::future::try_join;

use crate::error::Result;
use crate::jobs::JobStep;
use crate::model::{OwnerCopy, ReplicaOptions};
use crate::repository::{Mirror, ReplicationStatus, Repository, has_same_trees, is_newer_cursor};

/// Returns the outcome of copying an owner whose source has the snapshots `snapshot_ids`, or `None`
/// if that takes a whole copy. Only a transient error is one: the copy meets any other again, and
/// reports it for this owner alone.
pub async fn finish_if_up_to_date(
    step: &JobStep<'_>,
    mirror: &Mirror,
    options: &ReplicaOptions,
    is_outbound: bool,
    snapshot_ids: &[String],
) -> Result<Option<OwnerCopy>> {
    if options.full || options.snapshot_id.is_some() {
        return Ok(None);
    }
    match try_to_finish(step, mirror, &options.replica, is_outbound, snapshot_ids).await {
        Err(error) if !error.is_transient() => Ok(None),
        outcome => outcome,
    }
}

/// Returns what the primary records of a snapshot that the replica has.
pub fn status_of_copy(step: &JobStep<'_>, replica: &Repository) -> ReplicationStatus {
    ReplicationStatus {
        kind: step.job.status.kind,
        job_id: step.job.id().to_owned(),
        location: replica.store().location(),
        completed_at: step.now(),
    }
}

async fn try_to_finish(
    step: &JobStep<'_>,
    mirror: &Mirror,
    replica_name: &str,
    is_outbound: bool,
    snapshot_ids: &[String],
) -> Result<Option<OwnerCopy>> {
    let Mirror { source, target } = mirror;
    let (primary, replica) = if is_outbound { (source, target) } else { (target, source) };
    let mut present = target.visible_snapshot_ids().await?;
    present.sort();
    if snapshot_ids.iter().any(|id| present.binary_search(id).is_err())
        || !mirror.is_target_in_order().await?
    {
        return Ok(None);
    }
    let (address, newest) = (replica.store().address(), snapshot_ids.iter().max());
    let Some(newest) = newest else { return Ok(None) };
    let (is_noted, is_recorded) = try_join(
        primary.has_replica_note(replica_name, &address),
        primary.has_replication_record(newest, replica_name),
    )
    .await?;
    if !is_recorded {
        primary.record_replication(newest, replica_name, &status_of_copy(step, replica)).await?;
    }
    if !is_noted {
        return Ok(None);
    }
    let mut outcome = OwnerCopy::new(target.owner().clone());
    outcome.copied.snapshots_present = snapshot_ids.len() as u64;
    let Some((ours, etag)) = source.cursor().await? else { return Ok(Some(outcome)) };
    let Some((theirs, replaced)) = target.cursor().await? else { return Ok(None) };
    if !is_outbound || !is_newer_cursor(&ours, &theirs) {
        return Ok(Some(outcome));
    }
    let is_renewal = ours.job_id == theirs.job_id
        && has_same_trees(&ours, &theirs)
        && ours.snapshot.as_ref().is_some_and(|last| Some(&last.snapshot_id) == present.last());
    if !is_renewal {
        return Ok(None);
    }
    let written = mirror.put_cursor(&etag, Some(replaced)).await?;
    outcome.copied.count(written);
    outcome.cursor_copied = true;
    Ok(written.map(|_| outcome))
}
