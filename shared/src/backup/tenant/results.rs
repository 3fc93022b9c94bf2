//! Adds each child job that has ended to the tenant's result.

use super::state::{Lane, OwnerJob, SelectedOwner};
use crate::error::Result;
use crate::jobs::{JobRecord, JobStep, acknowledgement_of, report_of_child};
use crate::model::{
    AcknowledgedFailure, Acknowledgement, BackupAllResult, BackupResult, JobKind, JobReport,
    JobStatus, NoSnapshotReason, OwnerFailure, extend_listed,
};

/// The result is part of the checkpoint, which is written at every round.
const MAX_FAILURES: usize = 1000;

/// How a child job has ended.
pub struct ChildOutcome {
    child: OwnerJob,
    status: JobStatus,
    report: Option<JobReport>,
    acknowledgement: Option<Acknowledgement>,
}

impl ChildOutcome {
    /// Reads the job's report, if the result needs it. The ledger says how a job went, so a report
    /// that cannot be read only costs the details.
    pub async fn read(step: &JobStep<'_>, child: &OwnerJob, job: JobRecord) -> Result<Self> {
        let needs_report = job.status.kind == JobKind::Backup || job.status.exit_code != Some(0);
        let mut report = None;
        if needs_report && job.status.error.is_none() {
            match report_of_child(step, &job).await {
                Ok(found) => report = found,
                Err(error) if error.is_transient() => return Err(error),
                Err(_) => {}
            }
        }
        let acknowledgement = acknowledgement_of(step.context, &job).await;
        Ok(Self { child: child.clone(), status: job.status, report, acknowledgement })
    }

    /// Returns the owner's place in the queue.
    pub fn number(&self) -> usize {
        self.child.number
    }

    /// Whether it is a backup after which some files lack their history.
    pub fn has_left_history(&self) -> bool {
        self.child.is_backup() && self.backup().is_some_and(|it| it.summary.history_pending > 0)
    }

    /// Whether it is a history job that another should follow.
    pub fn has_more_history(&self) -> bool {
        self.backup().is_some_and(|it| it.summary.has_more_history_to_try())
    }

    /// Adds the job to the counts and, if it did not succeed, to the failures.
    pub fn count_into(self, result: &mut BackupAllResult) {
        if let Some(backup) = self.backup()
            && backup.summary.no_snapshot_reason == Some(NoSnapshotReason::Erased)
        {
            result.summary.erased += 1;
            result.usage.add(self.status.usage);
            result.graph_cost.add(&backup.graph_cost);
            return extend_listed(&mut result.warnings, backup.summary.warnings.iter().cloned());
        }
        let summary = &mut result.summary;
        let has_succeeded = self.status.exit_code == Some(0);
        match (self.status.kind, has_succeeded) {
            _ if self.child.history_round > 0 => {}
            (JobKind::Backup, true) => summary.backups_healthy += 1,
            (JobKind::Backup, false) if self.acknowledgement.is_some() => {
                summary.backups_acknowledged += 1
            }
            (JobKind::Backup, false) => summary.backups_unhealthy += 1,
            (_, true) => summary.upkeep_succeeded += 1,
            (_, false) => summary.upkeep_failed += 1,
        }
        result.usage.add(self.status.usage);
        if let Some(backup) = self.backup() {
            summary.snapshots += u64::from(backup.snapshot.is_some());
            match self.child.lane() {
                Lane::Files => summary.files_stored += backup.summary.files_stored,
                Lane::Mail => summary.mail_items_stored += backup.summary.files_stored,
            }
            summary.bytes_stored += backup.summary.bytes_stored;
            if self.child.is_backup() {
                summary.history_pending += backup.summary.history_pending;
            }
            summary.history_pending =
                summary.history_pending.saturating_sub(backup.summary.history_filled);
            result.graph_cost.add(&backup.graph_cost);
        }
        if has_succeeded {
            return;
        }
        let reason = self.reason().unwrap_or_else(|| "It did not succeed.".to_owned());
        let SelectedOwner { owner, name, .. } = self.child.selected;
        let JobStatus { kind, job_id, .. } = self.status;
        let failure = OwnerFailure { owner, name, kind, job_id, reason };
        match self.acknowledgement {
            Some(acknowledgement) => {
                result.acknowledged.push(AcknowledgedFailure { failure, acknowledgement })
            }
            None => result.failures.push(failure),
        }
        result.acknowledged.truncate(MAX_FAILURES);
        result.failures.truncate(MAX_FAILURES);
    }

    fn backup(&self) -> Option<&BackupResult> {
        if let Some(JobReport::Backup(results)) = &self.report { results.first() } else { None }
    }

    fn reason(&self) -> Option<String> {
        match &self.report {
            Some(JobReport::Backup(_)) => {
                let summary = &self.backup()?.summary;
                let item = || summary.failed_items.first().map(ToString::to_string);
                summary.problems.first().cloned().or_else(item).or(summary.lock_failure.clone())
            }
            Some(JobReport::Replicate(copy)) => copy.owners.first()?.errors.first().cloned(),
            Some(JobReport::Verify(check)) => check.problem(),
            _ => self.status.error.as_ref().map(ToString::to_string),
        }
    }
}
