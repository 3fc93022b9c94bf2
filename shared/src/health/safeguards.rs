//! Adds to an owner's health what protects its backups, and the incidents that it has had. Each
//! fact has one function that reads it, and one that says what is wrong with it, if anything can be.

use std::collections::BTreeSet;

use futures::future::try_join3;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::assess::Thresholds;
use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::{IncidentRecord, Timeline};
use crate::model::{DrillSummary, Hold, OwnerHealth, ReplicaLag, ReportedIncident, Verification};
use crate::repository::{Bucket, NewestCopies, OwnerSummary, Repository};

/// What is read once for all owners.
#[derive(Default)]
pub struct Safeguards {
    holds: Vec<Hold>,
    copies: NewestCopies,
    /// Newest first.
    pub drills: Vec<DrillSummary>,
    /// The policy's replicas.
    replicate_to: Vec<String>,
}

impl Safeguards {
    /// Lists the holds, the copies and the drills of a store, if there is one.
    pub async fn read(bucket: Option<&Bucket>, replicate_to: &[String]) -> Result<Self> {
        let Some(bucket) = bucket else { return Ok(Self::default()) };
        let (holds, copies, log) =
            try_join3(bucket.holds(None), bucket.newest_copies(), bucket.drill_log()).await?;
        Ok(Self { holds, copies, drills: log.drills, replicate_to: replicate_to.to_vec() })
    }

    /// Fills in one owner's facts, and leaves its status as it is. Only the policy's replicas are
    /// expected to have an owner, and only if the policy covers it.
    pub async fn describe(
        &self,
        repository: &Repository,
        summary: &OwnerSummary,
        is_covered: bool,
        thresholds: &Thresholds,
        health: &mut OwnerHealth,
    ) -> Result<()> {
        let holds = self.holds.iter().filter(|hold| hold.owner.id() == health.owner.id());
        health.holds = holds.cloned().collect();
        let expected = if is_covered { &self.replicate_to[..] } else { &[] };
        health.replicas = self.lags(repository, expected, thresholds, health).await?;
        if summary.has_verification {
            let record = repository.verification().await?.unwrap_or_default();
            (health.verification, health.drill) = (record.last, record.drill);
        }
        if summary.has_incidents {
            add_incidents(repository, thresholds, health).await?;
        }
        Ok(())
    }

    async fn lags(
        &self,
        repository: &Repository,
        expected: &[String],
        thresholds: &Thresholds,
        health: &OwnerHealth,
    ) -> Result<Vec<ReplicaLag>> {
        let Some(point) = &health.recovery_point else { return Ok(Vec::new()) };
        let copies = self.copies.of(&health.owner);
        let names: BTreeSet<&String> = expected.iter().chain(copies.keys()).collect();
        let is_behind = |name: &String| copies.get(name) < Some(&point.snapshot_id);
        let timeline = if names.iter().any(|name| is_behind(name)) {
            repository.timeline().await?
        } else {
            Timeline::default()
        };
        let lag = |name: &String| {
            let (copied, in_policy) = (copies.get(name), expected.contains(name));
            let behind_since = is_behind(name).then(|| {
                let lacking = timeline.0.iter().find(|it| Some(&it.snapshot_id) > copied);
                let taken_at = lacking.map_or(point.taken_at, |it| it.taken_at);
                // A prune that keeps one snapshot must not make every night look like the first.
                let first_run = end_of_first_day(health).filter(|_| copied.is_none());
                first_run.map_or(taken_at, |first_run| first_run.min(taken_at))
            });
            ReplicaLag {
                replica: name.clone(),
                in_policy,
                snapshot_id: copied.cloned(),
                behind_since,
                lag_seconds: behind_since.map_or(0, |at| at.wait_until(thresholds.now).as_secs()),
                overdue: in_policy && behind_since.is_some_and(|at| at < thresholds.fresh_since),
            }
        };
        Ok(names.into_iter().map(lag).collect())
    }
}

fn end_of_first_day(health: &OwnerHealth) -> Option<Timestamp> {
    Some(health.days_known_since?.tomorrow().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp())
}

async fn add_incidents(
    repository: &Repository,
    thresholds: &Thresholds,
    health: &mut OwnerHealth,
) -> Result<()> {
    let incidents = repository.incidents().await?;
    if let Some(open) = incidents.open().last() {
        health.incident = Some(repository.describe_incident(open).await?);
    }
    let all = incidents.all().iter().rev().map(reported);
    health.incidents =
        all.filter(|it| thresholds.period.overlaps(it.since, it.closed_at)).collect();
    Ok(())
}

fn reported(record: &IncidentRecord) -> ReportedIncident {
    ReportedIncident {
        incident_id: record.incident_id.clone(),
        since: record.suspicion.since,
        opened_at: record.opened_at,
        evidence: record.suspicion.evidence.summary(),
        closed_at: record.closed.as_ref().map(|closed| closed.at),
        rolled_back_to: record.closed.as_ref().and_then(|closed| closed.rolled_back_to.clone()),
    }
}

/// Returns what is wrong with an owner's safeguards. No acknowledgement covers it.
pub fn problems(health: &OwnerHealth) -> Vec<String> {
    let verification = health.verification.iter().filter_map(verification_problem);
    verification.chain(health.replicas.iter().filter_map(replica_problem)).collect()
}

fn verification_problem(last: &Verification) -> Option<String> {
    (!last.intact).then(|| {
        format!(
            "The last verification, at {:.0}, found damage in {}. Back up, and verify again.",
            last.verified_at, last.snapshot_id
        )
    })
}

fn replica_problem(lag: &ReplicaLag) -> Option<String> {
    let (name, since) = (&lag.replica, lag.behind_since.filter(|_| lag.overdue)?);
    let state = match lag.snapshot_id {
        Some(_) => format!("lacks the snapshots since {since:.0}"),
        None => "has none of its snapshots".to_owned(),
    };
    Some(format!("The replica {name} {state}. `svc backup --all --upkeep` copies them."))
}
