//! Reads every manifest, and decides which snapshots are kept and by which rules versions are.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::policy::{self, HeldSnapshot};
use super::state::{Marking, PruneCandidate, PrunePhase, PruneState};
use super::versions::VersionRules;
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::format::{Cursor, Incidents, Manifest, snapshot_time};
use crate::jobs::{ClockCheck, JobRecord, LONGEST_JOB, SnapshotsInUse, Step};
use crate::model::{JobKind, KeepReason};
use crate::repository::{InventoryKind, StoredObject};
use crate::util::in_parallel;

/// Reads one round of manifests, applies the policy after the last, and returns the next phase.
/// Even a manifest that is to be removed has to be readable: only it can say how old and how
/// complete its snapshot is.
pub async fn read_manifests(
    step: &Step<'_>,
    run: &mut PruneState,
    after: Option<&str>,
) -> Result<PrunePhase> {
    let listing = step
        .repository
        .inventory(InventoryKind::Manifests, after, step.limits.items_per_round)
        .await?;
    let locks = LockLookup::new(step);
    let reads = listing.objects.into_iter().map(|manifest| async {
        let Some(found) = step.repository.read_listed::<Manifest>(&manifest).await? else {
            return Ok(None);
        };
        let (snapshot, locked_until) = (found.summary(), locks.until(&manifest).await?);
        Ok::<_, Error>(Some(PruneCandidate {
            snapshot,
            manifest,
            reasons: Vec::new(),
            locked_until,
            is_removed: false,
        }))
    });
    run.snapshots
        .extend(in_parallel(step.limits.requests_at_once, reads).await?.into_iter().flatten());
    if listing.next.is_some() {
        return Ok(PrunePhase::ReadingManifests { after: listing.next });
    }
    decide(step, run).await?;
    Ok(PrunePhase::Marking(Marking::default()))
}

async fn decide(step: &Step<'_>, run: &mut PruneState) -> Result<()> {
    let manifests = Vec::from_iter(run.snapshots.iter().map(|candidate| &candidate.manifest));
    let timeline = step.repository.timeline_of(&manifests).await?;
    run.snapshots.reverse();
    let cursor = step.repository.cursor().await?.map(|(cursor, _)| cursor);
    let (incidents, held) = held_for_incidents(step, cursor.as_ref()).await?;
    for PruneCandidate { snapshot, .. } in &mut run.snapshots {
        snapshot.suspect = incidents.suspecting(&snapshot.snapshot_id).is_some();
        if let Some(estimate) = timeline.estimate(&snapshot.snapshot_id) {
            snapshot.created_at = estimate;
            snapshot.date_is_estimated = true;
        }
    }
    let now = trusted_time(step, run, cursor.as_ref()).await?;
    let readers = OtherReaders::find(step).await?;
    choose_version_rules(run, now, cursor, &held, &readers);
    let is_visible = |candidate: &PruneCandidate| !candidate.manifest.is_hidden();
    let visible: Vec<_> =
        run.snapshots.iter().filter(|it| is_visible(it)).map(|it| &it.snapshot).collect();
    let mut verdicts = policy::reasons(&run.options.policy, &held, &visible, now).into_iter();
    for candidate in &mut run.snapshots {
        let verdict = if is_visible(candidate) { verdicts.next() } else { None };
        candidate.reasons = verdict.unwrap_or_else(|| vec![KeepReason::Hidden]);
        if candidate.reasons.is_empty() && !run.options.policy.has_snapshot_rule() {
            candidate.reasons.push(KeepReason::NoRule);
        }
        if !candidate.reasons.is_empty() {
            candidate.locked_until = None;
        } else if candidate.locked_until.is_some() {
            candidate.reasons.push(KeepReason::Locked);
        }
        if candidate.reasons.is_empty() && !run.options.may_remove(&candidate.snapshot.snapshot_id)
        {
            candidate.reasons.push(KeepReason::NotConfirmed);
        }
    }
    readers.keep_their_snapshots(run);
    if run.options.dry_run
        && let Some(newest) = run.snapshots.first()
    {
        run.is_being_indexed =
            step.repository.is_being_indexed(&newest.snapshot.snapshot_id).await?;
    }
    Ok(())
}

/// Settles the rules for versions, if the policy has any and they may be applied now.
fn choose_version_rules(
    run: &mut PruneState,
    now: Timestamp,
    cursor: Option<Cursor>,
    held: &[HeldSnapshot],
    readers: &OtherReaders,
) {
    let policy = &run.options.policy;
    if !policy.has_version_rule() {
        return;
    }
    // An attack's saves push out the good versions, the last of which may be in no snapshot.
    if !held.is_empty() {
        let warning = "No version is pruned while there are signs of an attack, since a recovery \
                       may need any of them.";
        run.warnings.push(warning.to_owned());
    } else if readers.may_read_versions() {
        run.postpone_versions();
    } else {
        let oldest_locked = run.snapshots.iter().rfind(|it| it.locked_until.is_some());
        run.version_rules = Some(VersionRules {
            keep_newest: policy.keep_versions,
            since: policy.keep_versions_within.map(|age| age.before(now)),
            oldest_locked: oldest_locked.map(|it| it.snapshot.snapshot_id.clone()),
            cursor_snapshot: cursor.and_then(|it| it.snapshot).map(|last| last.snapshot_id),
        });
    }
}

/// Returns the owner's incidents, and the snapshots from before an attack, or from before what may
/// be the start of one.
async fn held_for_incidents(
    step: &Step<'_>,
    cursor: Option<&Cursor>,
) -> Result<(Incidents, Vec<HeldSnapshot>)> {
    let mut incidents = step.repository.incidents().await?;
    let mut held = Vec::new();
    if let Some(cursor) = cursor {
        held.extend(
            cursor
                .live_suspicions()
                .snapshots_to_keep()
                .map(|id| (id.clone(), KeepReason::Suspicion)),
        );
        if let Some(incident) = &cursor.incident {
            incidents.merge(incident);
            // After a rollback, the newest snapshot is an attacked one until the next backup.
            let rolled_back_to = incidents
                .get(&incident.incident_id)
                .and_then(|it| it.closed.clone()?.rolled_back_to);
            held.extend(rolled_back_to.map(|id| (id, KeepReason::Incident)));
        }
    }
    for incident in incidents.open() {
        held.push((incident.suspicion.clean_snapshot_id.clone(), KeepReason::Incident));
    }
    Ok((incidents, held))
}

/// Returns the time that ages count back from. A clock that nobody can confirm may be years ahead,
/// so it is only believed as far as the last backup, whose clock was checked.
async fn trusted_time(
    step: &Step<'_>,
    run: &mut PruneState,
    cursor: Option<&Cursor>,
) -> Result<Timestamp> {
    if step.check_clock().await? == ClockCheck::Confirmed {
        return Ok(step.now());
    }
    let is_in_the_future = |it: &PruneCandidate| {
        snapshot_time(&it.snapshot.snapshot_id).is_some_and(|at| at.lies_ahead_of(step.now()))
    };
    if run.snapshots.first().is_some_and(is_in_the_future) {
        return Err(Error::config(
            "The newest snapshot is dated in the future, and no service can say whether this \
             machine's clock is behind. Nothing was removed. Set the clock, or prune when \
             Microsoft 365 can be reached.",
        ));
    }
    if run.options.policy.keep_within.or(run.options.policy.keep_versions_within).is_none() {
        return Ok(step.now());
    }
    let last_run = cursor.and_then(|cursor| Some(cursor.runs.recent.last()?.at));
    let last_snapshot = run.snapshots.first().map(|newest| newest.snapshot.created_at);
    let time = last_run.or(last_snapshot).unwrap_or(step.now()).min(step.now());
    run.warnings.push(format!(
        "No service could confirm this machine's clock, so ages are counted from the last backup, \
         at {time:.0}."
    ));
    Ok(time)
}

/// What other jobs are reading of the owner's backups. They take no lock.
#[derive(Default)]
pub struct OtherReaders {
    snapshot_ids: BTreeSet<String>,
    has_copy: bool,
}

impl OtherReaders {
    /// Looks at the other jobs' checkpoints. One that is older than any job can be is a leftover,
    /// and does not count.
    pub async fn find(step: &Step<'_>) -> Result<Self> {
        let mut readers = Self::default();
        for (job_id, checkpoint) in step.repository.checkpoints().await? {
            if job_id == step.job.id() || checkpoint.modified_at.after(LONGEST_JOB) < step.now() {
                continue;
            }
            let job = JobRecord::find(step, &job_id).await?;
            if job.as_ref().is_some_and(|job| job.status.state.has_ended()) {
                continue;
            }
            readers.has_copy |= job.is_some_and(|job| job.status.kind == JobKind::Replicate);
            let in_use = SnapshotsInUse::of(&step.objects_of(&job_id)).await?;
            readers.snapshot_ids.extend(in_use.snapshot_ids);
        }
        Ok(readers)
    }

    /// Returns whether a job may have read an index, and not yet the blobs that it names.
    pub fn may_read_versions(&self) -> bool {
        self.has_copy || !self.snapshot_ids.is_empty()
    }

    /// Keeps the snapshots that were to be removed, but that another job is reading. Returns
    /// whether there are any.
    pub fn keep_their_snapshots(&self, run: &mut PruneState) -> bool {
        let mut has_spared = false;
        for candidate in &mut run.snapshots {
            if candidate.reasons.is_empty()
                && !candidate.is_removed
                && self.snapshot_ids.contains(&candidate.snapshot.snapshot_id)
            {
                candidate.reasons.push(KeepReason::InUse);
                has_spared = true;
            }
        }
        has_spared
    }
}

/// Looks up Object Lock dates. It asks the store once whether it has Object Lock at all.
pub struct LockLookup<'a> {
    step: &'a Step<'a>,
    has_object_lock: OnceCell<bool>,
}

impl<'a> LockLookup<'a> {
    pub fn new(step: &'a Step<'a>) -> Self {
        Self { step, has_object_lock: OnceCell::new() }
    }

    /// Returns when the last lock on any version of an object ends, if that is still to come.
    pub async fn until(&self, object: &StoredObject) -> Result<Option<Timestamp>> {
        let step = self.step;
        let ask = || async { step.bucket.store().protection().await.map(|it| it.object_lock) };
        if !*self.has_object_lock.get_or_try_init(ask).await? {
            return Ok(None);
        }
        let mut until = None;
        for version in object.versions.iter().filter(|version| !version.is_delete_marker) {
            let lock =
                step.bucket.store().lock_of(&version.key, version.version_id.as_deref()).await?;
            until = until.max(lock.map(|lock| lock.until));
        }
        Ok(until.filter(|until| *until > step.now()))
    }
}
