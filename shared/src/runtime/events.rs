//! Publishes metrics for the alarms, and an event for each job that ends.

use std::io::Write;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::aws::{EventBus, SdkConfig};
use crate::error::{ErrorKind, Result};
use crate::jobs::EventSink;
use crate::model::{JobKind, JobState, JobStatus, fields_of};

/// The names of the metrics. Each is in the namespace `svc` with the stack as its only dimension,
/// since every set of dimensions is billed.
pub const METRICS: [&str; 8] = [
    JOB_ENDED,
    JOB_UNHEALTHY,
    BACKUP_SUCCEEDED,
    SIGN_IN_FAILED,
    DAMAGE_FOUND,
    INCIDENT_OPEN,
    ERASURE_REQUESTED,
    SCHEDULE_RAN,
];
const JOB_ENDED: &str = "JobEnded";
const JOB_UNHEALTHY: &str = "JobUnhealthy";
const BACKUP_SUCCEEDED: &str = "BackupSucceeded";
const SIGN_IN_FAILED: &str = "SignInFailed";
const DAMAGE_FOUND: &str = "DamageFound";
const INCIDENT_OPEN: &str = "IncidentOpen";
const ERASURE_REQUESTED: &str = "ErasureRequested";
const SCHEDULE_RAN: &str = "ScheduleRan";

/// Sends events to EventBridge, and metrics to CloudWatch by way of the log.
pub struct AwsEventSink {
    stack: String,
    bus: EventBus,
}

impl AwsEventSink {
    pub fn new(config: &SdkConfig, stack: &str) -> Self {
        Self { stack: stack.to_owned(), bus: EventBus::new(config) }
    }

    /// Prints a line in CloudWatch's embedded metric format. The `details` can be searched for in
    /// the log.
    fn count(&self, names: &[&str], details: Value) {
        let metrics: Vec<Value> =
            names.iter().map(|name| json!({"Name": name, "Unit": "Count"})).collect();
        let directive = json!({"Namespace": "svc", "Dimensions": [["Stack"]], "Metrics": metrics});
        let now = Timestamp::now().as_millisecond();
        let header = json!({"Timestamp": now, "CloudWatchMetrics": [directive]});
        let mut line = fields_of(details);
        line.extend(names.iter().map(|&name| (name.to_owned(), json!(1))));
        line.extend([("_aws".to_owned(), header), ("Stack".to_owned(), json!(self.stack))]);
        // One write, so that no other line lands inside it. If it fails, there is nowhere to say
        // so.
        let _ = std::io::stdout().write_all(format!("{}\n", Value::Object(line)).as_bytes());
    }
}

#[async_trait]
impl EventSink for AwsEventSink {
    async fn job_has_ended(&self, job: &JobStatus) -> Result<()> {
        let mut detail = json!(job);
        self.count(&metrics_of(job), detail.clone());
        detail["stack"] = json!(self.stack);
        self.bus.put("Job Finished", &detail).await
    }

    fn erasure_was_requested(&self, job: &JobStatus) {
        self.count(&[ERASURE_REQUESTED], json!(job));
    }

    fn schedule_has_run(&self) {
        self.count(&[SCHEDULE_RAN], json!({}));
    }
}

fn metrics_of(job: &JobStatus) -> Vec<&'static str> {
    let (is_good, error) = (job.exit_code == Some(0), job.error.as_ref().map(|error| error.kind()));
    let has_failed_verification =
        job.kind == JobKind::Verify && job.state == JobState::Finished && !is_good;
    let metrics = [
        (JOB_ENDED, true),
        // Whoever cancels a job, or acknowledges its failure, knows of it.
        (JOB_UNHEALTHY, !is_good && job.state != JobState::Cancelled && !job.acknowledged),
        (BACKUP_SUCCEEDED, is_good && job.kind == JobKind::Backup),
        (SIGN_IN_FAILED, error == Some(ErrorKind::Auth)),
        (DAMAGE_FOUND, has_failed_verification || error == Some(ErrorKind::Corrupt)),
        (INCIDENT_OPEN, job.open_incidents > 0),
    ];
    metrics.into_iter().filter(|&(_, applies)| applies).map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn a_healthy_backup_of_attacked_files_feeds_the_alarm_for_incidents() {
        let job = json!({
            "job_id": "j", "type": "backup", "tenant_id": "t", "state": "finished", "exit_code": 0,
            "child_jobs": 0, "created_at": Timestamp::UNIX_EPOCH, "open_incidents": 1,
        });
        assert_eq!(
            metrics_of(&serde_json::from_value(job).unwrap()),
            [JOB_ENDED, BACKUP_SUCCEEDED, INCIDENT_OPEN]
        );
    }

    #[test]
    fn each_way_of_ending_feeds_its_alarms() {
        for (kind, state, exit_code, error, expected) in [
            ("backup", "finished", 0, None, &[BACKUP_SUCCEEDED][..]),
            ("backup", "finished", 2, None, &[JOB_UNHEALTHY]),
            ("backup", "failed", 1, Some(ErrorKind::Auth), &[JOB_UNHEALTHY, SIGN_IN_FAILED]),
            ("backup", "cancelled", 1, Some(ErrorKind::Cancelled), &[]),
            ("restore", "finished", 0, None, &[]),
            ("verify", "finished", 1, None, &[JOB_UNHEALTHY, DAMAGE_FOUND]),
            ("prune", "failed", 1, Some(ErrorKind::Corrupt), &[JOB_UNHEALTHY, DAMAGE_FOUND]),
        ] {
            let job = json!({
                "job_id": "j", "type": kind, "tenant_id": "t", "state": state,
                "exit_code": exit_code, "child_jobs": 0, "created_at": Timestamp::UNIX_EPOCH,
                "error": error.map(|kind| Error::new(kind, "")),
            });
            assert_eq!(
                metrics_of(&serde_json::from_value(job).unwrap())[1..],
                *expected,
                "{kind} {state}"
            );
        }
    }
}
