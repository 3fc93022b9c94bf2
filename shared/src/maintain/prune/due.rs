//! Finds out on admission that a routine prune can wait, which is how most of them go.
//!
//! A prune reads the index of every file, however little it frees. So a routine one waits until the
//! expired snapshots stand for a good share of the files, or for [`LONGEST_PAUSE`]. This only
//! decides when a prune runs. What it removes is decided under the lock, from every manifest.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::policy;
use super::state::PruneState;
use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::SnapshotDate;
use crate::jobs::{Admission, Step, StepResult};
use crate::model::{KeepPolicy, PruneOptions, PruneResult, Snapshot};
use crate::repository::{LastPrune, Repository};
use crate::util::in_parallel;

/// How long anything waits to be freed, whatever has made it unneeded.
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 24 * 3600);
/// A prune is due once it frees the old state of one file in this many.
const FILES_PER_CHANGE: u64 = 4;
/// It is also due once this many snapshots have expired, since each costs a read here.
const MAX_EXPIRED: usize = 64;

/// Returns the result of a prune that can wait, or `None` if it has to run. Writes nothing.
pub async fn deferral(
    admission: &Admission<'_>,
    repository: &Repository,
    options: &PruneOptions,
) -> Result<Option<PruneResult>> {
    if !options.when_due {
        return Ok(None);
    }
    let Some(LastPrune { pruned_at, policy }) = repository.last_prune().await? else {
        return Ok(None);
    };
    let (now, due_at) = (admission.services.now(), pruned_at.after(LONGEST_PAUSE));
    if policy != options.policy || pruned_at.lies_ahead_of(now) || due_at <= now {
        return Ok(None);
    }
    let timeline = repository.timeline().await?;
    // The last prune had a reason to keep these, such as a lock or an incident.
    let spared = expired(&policy, timeline.until(pruned_at), pruned_at);
    let expired = &expired(&policy, &timeline.0, now) - &spared;
    if expired.len() >= MAX_EXPIRED {
        return Ok(None);
    }
    // What only an expired snapshot has is what the next one changed.
    let successors = expired.iter().filter_map(|place| timeline.0.get(place + 1));
    let reads = successors.map(|next| repository.find_manifest(&next.snapshot_id));
    let successors = match in_parallel(admission.services.limits.requests_at_once, reads).await {
        // The prune reports that.
        Err(damage) if damage.is_unreadable() => return Ok(None),
        manifests => Vec::from_iter(manifests?.into_iter().flatten().map(|it| it.summary())),
    };
    let changes: u64 = successors.iter().map(|next| next.total_changes).sum();
    if successors.last().is_some_and(|last| changes >= last.total_files / FILES_PER_CHANGE) {
        return Ok(None);
    }
    Ok(Some(PruneResult {
        snapshots_kept: timeline.0.len() as u64,
        deferred_until: Some(due_at),
        ..PruneState::new(options.clone()).into_result(repository.owner().clone())
    }))
}

/// Notes that a routine prune has left nothing undone, so that the next ones can wait.
pub async fn record(step: &Step<'_>, run: &PruneState) -> StepResult<()> {
    if !run.options.when_due || run.options.dry_run || run.has_postponed_versions {
        return Ok(());
    }
    let note = LastPrune { pruned_at: step.now(), policy: run.options.policy.clone() };
    step.while_claimed(async { Ok(step.repository.record_prune(&note).await?) }).await
}

/// Returns the places of the snapshots that the policy would remove if all were healthy and of the
/// whole drive. `dates` are oldest first.
fn expired(policy: &KeepPolicy, dates: &[SnapshotDate], now: Timestamp) -> BTreeSet<usize> {
    if !policy.has_snapshot_rule() {
        return BTreeSet::new();
    }
    let snapshots = Vec::from_iter(dates.iter().rev().map(|date| Snapshot {
        snapshot_id: date.snapshot_id.clone(),
        created_at: date.taken_at,
        date_is_estimated: date.is_estimated,
        suspect: false,
        healthy: true,
        scope: None,
        total_files: 0,
        total_bytes: 0,
        total_changes: 0,
    }));
    let reasons = policy::reasons(policy, &[], &Vec::from_iter(&snapshots), now);
    let oldest_first = reasons.iter().rev().enumerate();
    oldest_first.filter(|(_, reasons)| reasons.is_empty()).map(|(place, _)| place).collect()
}
