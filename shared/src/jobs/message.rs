//! The messages on the queues, and which function gets each.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Services, TaskId};
use crate::error::{Error, Result};
use crate::model::{Job, JobKind, MESSAGE_VERSION, TenantId, parse_message};
use crate::queue::{Function, MAX_DELAY, Outgoing};

/// The field of a job message that holds the serial number of a [`Message::Retry`].
const RETRY: &str = "retry";

/// Any message that a function can receive.
#[derive(Debug, PartialEq)]
pub enum Message {
    Job(Box<Job>),
    /// A job message that admission has sent again, with its serial number as a follow-up.
    Retry(Box<Job>, u32),
    Schedule(Schedule),
    Internal(Internal),
}

/// What the queue says about a message, which its body cannot forge.
#[derive(Debug, Clone, Copy, Default)]
pub struct Delivery<'a> {
    /// The same for every delivery of one message.
    pub id: &'a str,
    /// SQS's `SenderId`.
    pub sender: Option<&'a str>,
}

/// Asks for a backup of every registered tenant.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub scheduled_time: Option<String>,
    /// Tenants that are on another schedule.
    #[serde(default)]
    pub except: Vec<TenantId>,
}

/// A message that holds ids only.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Internal {
    /// Asks for the next step of a task.
    Task {
        job_id: String,
        task: TaskId,
        /// Set on a message that a step has sent to continue its own task.
        #[serde(skip_serializing_if = "Option::is_none")]
        serial: Option<u32>,
    },
    /// Sweeps the active jobs whose ids come after `after`.
    Sweep { after: Option<String> },
}

impl Message {
    /// Parses a message body. A malformed one is an error that says what is wrong with it.
    pub fn parse(body: &str) -> Result<Self> {
        let mut fields = parse_message(body)?;
        if fields.get("type").is_some_and(|kind| kind == "schedule") {
            fields.remove("type");
            let schedule = serde_json::from_value(Value::Object(fields)).map(Self::Schedule);
            return schedule
                .map_err(|error| Error::invalid(format!("Malformed schedule message: {error}.")));
        }
        if !matches!(fields.get("type").and_then(Value::as_str), Some("task" | "sweep")) {
            let serial = fields.get(RETRY).and_then(|serial| u32::deserialize(serial).ok());
            let Some(serial) = serial else {
                return Job::from_fields(fields).map(|job| Self::Job(Box::new(job)));
            };
            fields.remove(RETRY);
            return Job::from_fields(fields).map(|job| Self::Retry(Box::new(job), serial));
        }
        let internal = serde_json::from_value(Value::Object(fields));
        internal
            .map(Self::Internal)
            .map_err(|error| Error::invalid(format!("Malformed internal message: {error}.")))
    }
}

/// Returns the body of a [`Message::Retry`].
pub(super) fn retry_json(job: &Job, serial: u32) -> String {
    // Spliced in, since writing the JSON anew would undo the escapes that SQS needs.
    job.to_json().replacen('{', &format!("{{\"{RETRY}\":{serial},"), 1)
}

impl Internal {
    /// Returns the message body, with its version.
    pub fn to_json(&self) -> String {
        let mut message = json!(self);
        message["version"] = json!(MESSAGE_VERSION);
        message.to_string()
    }
}

impl Services {
    /// Sends messages to a function. A delay is cut to what the queue allows: the receiver then
    /// sees that it is early, and waits again.
    pub(crate) async fn send(
        &self,
        to: Function,
        group: &str,
        bodies: Vec<String>,
        delay: Duration,
    ) -> Result<()> {
        let outgoing =
            |body| Outgoing { body, group: group.to_owned(), delay: delay.min(MAX_DELAY) };
        self.queue.send(to, bodies.into_iter().map(outgoing).collect()).await
    }
}

/// Returns the function that does a task. A job message goes to the one that plans the job.
pub fn function_for(kind: JobKind, task: TaskId) -> Function {
    match (kind, task) {
        (JobKind::Backup, TaskId::Plan) | (JobKind::BackupAll, _) => Function::Plan,
        (JobKind::Backup, TaskId::Batch(_)) => Function::Transfer,
        (JobKind::Backup, TaskId::Finish) => Function::Commit,
        (
            JobKind::Restore
            | JobKind::RestoreVersion
            | JobKind::Rollback
            | JobKind::RollbackIncidents
            | JobKind::Drill
            | JobKind::Verify
            | JobKind::VerifyAll,
            _,
        ) => Function::Restore,
        (
            JobKind::Prune
            | JobKind::PruneAll
            | JobKind::Delete
            | JobKind::Purge
            | JobKind::Replicate
            | JobKind::Rehydrate,
            _,
        ) => Function::Maintain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::damaged;
    use crate::error::ErrorKind;

    #[test]
    fn a_damaged_message_is_refused_as_input_or_survives_being_sent_on() {
        let samples = [
            r#"{"version":1,"type":"backup","tenant_id":"t",
                "workload":"drive","owner":"a@b","versions":3,"folder":"/é"}"#,
            r#"{"version":1,"type":"prune","tenant_id":"t",
                "workload":"site","site":"h/sites/x","keep_within":"1y6mo"}"#,
            r#"{"version":1,"type":"verify","tenant_id":"t",
                "workload":"drive","owner":"a","at":"latest","sample":2.5}"#,
            r#"{"version":1,"type":"backup_all","tenant_id":"t",
                "include":["*@b","/sites/*"],"retention_days":30}"#,
            r#"{"version":1,"type":"task","job_id":"j","task":"work-0000001-0002","serial":3}"#,
            r#"{"retry":2,"version":1,"type":"backup_all","tenant_id":"t","job_id":"j"}"#,
        ];
        assert!(samples.iter().all(|sample| Message::parse(sample).is_ok()));
        damaged::check_text(&samples, |body| {
            let again = match Message::parse(&body) {
                Ok(Message::Job(job)) => job.to_json(),
                Ok(Message::Retry(job, serial)) => retry_json(&job, serial),
                Ok(Message::Internal(internal)) => internal.to_json(),
                Ok(Message::Schedule(_)) => return,
                Err(error) => {
                    assert_ne!(error.kind(), ErrorKind::Internal, "{body}");
                    return;
                }
            };
            assert_eq!(Message::parse(&again).unwrap(), Message::parse(&body).unwrap(), "{body}");
        });
    }
}
