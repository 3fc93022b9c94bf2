//! The invariants that hold once all jobs have ended and the queues are empty. Each job is checked
//! only once, since its ledger row expires.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use svc_shared::internals::clock::Clock;
use svc_shared::internals::jobs::Message;
use svc_shared::internals::store::Store;
use svc_shared::{JobKind, JobReport, JobState, JobStatus, NoSnapshotReason, Workload};

use super::Simulation;
use super::audit::{Audit, Recent};
use super::model::NAME_MARK;
use crate::world::PASSPHRASE;

/// The partitions of the ledger that outlast a job.
const LASTING_ROWS: [&str; 10] = [
    "jobs",
    "budget",
    "precedence",
    "stores/",
    "replica-stores/",
    "bars/",
    "locks/",
    "erasures/",
    "deletions/",
    "check-outs",
];
/// The run objects that may outlast a job: what an unfinished backup keeps for the next one, the
/// list by which restores take turns, and the probe of a handler that died, which is left to
/// expire.
const LASTING_RUN_OBJECTS: [&str; 3] = ["/_kept/", "/restore.destinations/", "/store.probe/"];

/// What earlier audits have already checked.
#[derive(Default)]
pub struct Judged {
    jobs: BTreeSet<String>,
    /// How many messages and ledger writes have been checked, for each deployment.
    texts: [(usize, usize); 2],
}

/// A job that has ended, with what is needed to check its outcome.
pub struct Ended {
    pub status: JobStatus,
    pub report: Option<JobReport>,
    /// Whether its account may have been erased meanwhile.
    pub was_beside_erasure: bool,
    /// How often its admission was retried, if it never started.
    pub admission_retries: u32,
}

impl Simulation {
    /// Runs until nothing more will happen, and checks the invariants. Returns the jobs that have
    /// ended since the last call.
    pub async fn settle_and_audit(&mut self) -> Vec<Ended> {
        self.settle().await;
        let jobs = self.check_verdicts().await;
        self.check_nothing_is_left().await;
        self.check_nothing_has_leaked();
        let now = self.clock.now();
        for audit in &mut self.audits {
            audit.check_restores(&jobs);
            if audit.recent.has_news {
                audit.check_promises(now).await;
            }
            audit.needs.check_nothing_is_missing(&*self.stage.store).await;
            audit.needs.check_nothing_is_missing(&*self.stage.replica_store).await;
            audit.allowed_removals.retain(|job_id, _| !self.judged.jobs.contains(job_id));
            audit.recent = Recent { since: now, ..Recent::default() };
        }
        jobs
    }

    /// Moves the clock on while no job is running.
    pub(super) fn rest_for(&mut self, duration: Duration) {
        self.clock.advance(duration);
        for audit in &mut self.audits {
            audit.recent.since = self.stage.clock.now();
        }
    }

    /// Checks that the current account's newest snapshot matches its live drive, and that every
    /// older version of its files is stored.
    pub async fn check_backup_is_exact(&self) {
        self.audit().check_backup_is_exact(self.clock.now(), self.has_faults).await;
    }

    /// Checks that every job has ended, and that its status says correctly whether it took effect.
    async fn check_verdicts(&mut self) -> Vec<Ended> {
        let mut jobs = Vec::new();
        for status in self.jobs().await {
            if !self.judged.jobs.insert(status.job_id.clone()) {
                continue;
            }
            assert!(status.state.has_ended(), "{status:?} has not ended");
            // An erasure removes reports, and what the ledger knows of a job.
            let is_its_own = |audit: &&Audit| {
                status.owner.as_ref().is_none_or(|owner| owner == audit.account.owner())
            };
            let audits: Vec<&Audit> = self.audits.iter().filter(is_its_own).collect();
            let was_beside_erasure = audits.iter().any(|audit| audit.has_erasure());
            let is_finished = status.state == JobState::Finished;
            let report = self.report(&status.job_id).await;
            assert!(
                !is_finished || report.is_some() || was_beside_erasure,
                "{status:?} has no report"
            );
            let record = self.record(&status.job_id).await.unwrap();
            // A history job may find nothing left to do, and an erasure removes what says so.
            let may_be_idle = match &report {
                Some(report) => record.sealed_report.is_some() && is_of_history(report),
                None => record.is_erased && status.job_id.contains('.'),
            };
            let is_idle = may_be_idle || report.as_ref().is_some_and(has_left_out_erased_owner);
            if status.kind == JobKind::Backup && !is_idle {
                let found_no_change =
                    record.sealed_report.is_some() || (record.is_erased && is_finished);
                let has_committed = audits.iter().map(|audit| &audit.recent).any(|recent| {
                    let has_renewed = found_no_change
                        && recent.renewals.iter().any(|at| *at >= status.created_at);
                    has_renewed || recent.committed.contains(&status.job_id)
                });
                let is_true = has_committed == is_finished || (has_committed && was_beside_erasure);
                assert!(is_true, "the commit of {status:?}");
            }
            if let Some(report) = &report {
                audits
                    .iter()
                    .for_each(|audit| audit.check_claims_of(report, self.store.locked_until()));
            }
            jobs.push(Ended {
                status,
                report,
                was_beside_erasure,
                admission_retries: record.admission.failures,
            });
        }
        self.audits.iter().for_each(|audit| audit.check_snapshots_are_reported(&jobs));
        jobs
    }

    pub(super) async fn check_nothing_is_left(&self) {
        for account in &self.accounts {
            let (lease, _) = account.repository.lease().await.unwrap();
            assert!(lease.holder.is_none(), "the lock is left with {:?}", lease.holder);
        }
        assert_eq!(self.store.list_uploads("").await.unwrap(), [], "uploads are left");
        let prefixes = Workload::ALL.map(|it| [format!("{it}/runs/"), format!("{it}/staging/")]);
        for prefix in prefixes.into_iter().flatten().chain(["_meta/runs/".to_owned()]) {
            let mut versions = self.store.list_versions(&prefix, None, usize::MAX).await.unwrap();
            versions.retain(|version| {
                !LASTING_RUN_OBJECTS.iter().any(|part| version.key.contains(part))
            });
            assert_eq!(versions, [], "objects are left");
        }
        for deployment in &self.deployments {
            let mut rows = deployment.ledger.keys();
            rows.retain(|row| !LASTING_ROWS.iter().any(|prefix| row.partition.starts_with(prefix)));
            assert_eq!(rows, [], "rows are left");
        }
    }

    /// Checks that no name, URL or secret is in the ledger or in an internal message. Job messages
    /// are exempt, since their sender may name a folder.
    pub(super) fn check_nothing_has_leaked(&mut self) {
        let client_secret = self.directory.client_secret();
        for (deployment, judged) in self.stage.deployments.iter().zip(&mut self.judged.texts) {
            let messages = deployment.queue.sent();
            let rows = deployment.ledger.written();
            let internal = messages[judged.0..].iter().filter(|it| {
                !matches!(Message::parse(it), Ok(Message::Job(_) | Message::Retry(..)))
            });
            for text in rows[judged.1..].iter().chain(internal) {
                for secret in [NAME_MARK, "http://", "token=", PASSPHRASE, &client_secret] {
                    assert!(!text.contains(secret), "{secret:?} has leaked into {text}");
                }
            }
            *judged = (messages.len(), rows.len());
        }
    }
}

fn has_left_out_erased_owner(report: &JobReport) -> bool {
    let JobReport::Backup(results) = report else { return false };
    results[0].summary.no_snapshot_reason == Some(NoSnapshotReason::Erased)
}

fn is_of_history(report: &JobReport) -> bool {
    let JobReport::Backup(results) = report else { return false };
    results[0].summary.no_snapshot_reason == Some(NoSnapshotReason::HistoryOnly)
}

impl Audit {
    fn check_snapshots_are_reported(&self, jobs: &[Ended]) {
        let is_its_backup = |job: &&JobStatus| {
            job.kind == JobKind::Backup && job.owner.as_ref() == Some(self.account.owner())
        };
        let backups = jobs.iter().map(|job| &job.status).filter(is_its_backup);
        let claimed: BTreeSet<String> = backups.filter_map(|job| job.snapshot_id.clone()).collect();
        let written = &self.recent.written;
        let is_true =
            if self.has_erasure() { claimed.is_subset(written) } else { claimed == *written };
        assert!(is_true, "jobs name the snapshots {claimed:?}, and have written {written:?}");
    }

    /// Checks that `--at` finds the right snapshot for the moments that the policy covers. Where
    /// one snapshot covers several moments, only the first and the last are tried.
    async fn check_promises(&self, now: Timestamp) {
        let promises = self.calendar.promises(now);
        for span in promises.chunk_by(|(_, one), (_, next)| one.snapshot_id == next.snapshot_id) {
            for (moment, point) in [span[0], span[span.len() - 1]] {
                let found = self.account.repository.manifest(&moment.to_string()).await;
                let found = found.map(|manifest| manifest.snapshot_id);
                assert_eq!(
                    found.as_ref(),
                    Ok(&point.snapshot_id),
                    "--at {moment} does not give that day's files"
                );
            }
        }
    }
}
