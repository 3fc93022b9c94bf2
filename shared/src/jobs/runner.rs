//! Handles a task's message: claims the task, takes its step, and acts on how the step ended.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tracing::Instrument;

use super::chain::Arrival;
use super::tasks::{Claim, TaskRow};
use super::{
    Context, Delivery, Halt, JobRecord, JobStep, StepResult, TaskId, Tasks, authority, ending, lock,
};
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::Revision;
use crate::meter;
use crate::model::{JobKind, JobReport, JobState, Progress, WaitReason};

/// After this many transient errors in a row, the message is failed and left to the queue and the
/// sweep.
pub(super) const MAX_FAILURES: u32 = 4;
/// Functions may call themselves without limit, so these two end a job that makes no progress.
const MAX_STALLS: u32 = 100;
const MAX_CRASHES: u32 = 20;

/// Returns the delay after so many failures. It doubles up to 64 seconds.
pub(super) fn retry_delay(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.min(6))
}

/// Handles a task's message, which has a `serial` if it is a follow-up. An error means that the
/// message should be delivered again.
pub async fn run_task(
    context: &Context<'_>,
    job_id: &str,
    task: TaskId,
    serial: Option<u32>,
    delivery: Delivery<'_>,
) -> Result<()> {
    let arrival = Arrival { serial, message_id: delivery.id };
    let handling = handle_task(context, job_id, task, arrival)
        .instrument(tracing::info_span!("job", job_id, %task));
    meter::metered(job_id, context.now(), handling).await
}

async fn handle_task(
    context: &Context<'_>,
    job_id: &str,
    task: TaskId,
    arrival: Arrival<'_>,
) -> Result<()> {
    let Some(mut job) = JobRecord::find(context, job_id).await? else {
        tracing::info!(job_id, "dropping a message for a job that is not in the ledger");
        return Ok(());
    };
    if let Err(error) = authority::check_step(context, &job, task) {
        return if job.status.state.has_ended() { Ok(()) } else { Err(error) };
    }
    if job.status.state == JobState::Running && job.stop.is_some() {
        job = ending::stop(context, job).await?;
    }
    if job.status.state == JobState::Running {
        let tasks = Tasks::new(context, &job);
        match tasks.claim(task, arrival, context.deadline.ends_at()).await? {
            Claim::Granted(row, revision) => {
                Claimed { context, job: &job, tasks, task, row: *row, revision }.run().await?
            }
            // Returning deletes the holder's message too, and the holder may yet die.
            Claim::HeldByDuplicate(until) => return tasks.enqueue_after_claim(task, until).await,
            Claim::Superseded => return Ok(()),
            Claim::Done => tasks.fan_in(true).await?,
        }
        // If the job has ended meanwhile, this step may have written things after the clean-up.
        let owner = job.status.owner;
        job = JobRecord::update_with_usage(context, job_id, |_| {}).await?;
        if job.is_erased {
            job.status.owner = owner;
            job.may_have_objects = true;
        }
    }
    if job.status.state.has_ended() { ending::clean_up(context, &job).await } else { Ok(()) }
}

struct Claimed<'a> {
    context: &'a Context<'a>,
    job: &'a JobRecord,
    tasks: Tasks<'a>,
    task: TaskId,
    row: TaskRow,
    revision: Revision,
}

impl Claimed<'_> {
    async fn run(mut self) -> Result<()> {
        match self.take_step().await {
            Ok(Some(report)) => {
                ending::finish(self.context, self.job.id(), &report).await?;
                self.tasks.complete(self.task).await
            }
            Ok(None) => {
                self.tasks.complete(self.task).await?;
                self.tasks.fan_in(false).await
            }
            Err(Halt::Failed(error)) if self.is_worth_keeping_after(&error) => {
                self.row.failures = MAX_FAILURES;
                self.continue_later(Halt::Failed(error)).await
            }
            Err(Halt::Failed(error)) if !error.is_transient() || error.is_spent() => {
                ending::fail(self.context, self.job, error).await?;
                self.tasks.complete(self.task).await
            }
            Err(halt) => self.continue_later(halt).await,
        }
    }

    /// Returns whether the job should stay resumable. Someone at a terminal can renew credentials
    /// or free a disk, and then wants it to go on where it was.
    fn is_worth_keeping_after(&self, error: &Error) -> bool {
        self.context.runner.is_some()
            && (self.job.status.kind == JobKind::Backup || self.job.status.kind.writes_to_drives())
            && matches!(error.kind(), ErrorKind::Storage | ErrorKind::Auth)
    }

    async fn take_step(&mut self) -> StepResult<Option<JobReport>> {
        if self.row.crashes >= MAX_CRASHES || self.row.stalls >= MAX_STALLS {
            let message = format!(
                "The job was ended: its task {} makes no progress. The logs say why.",
                self.task
            );
            return Err(Error::new(ErrorKind::Internal, message).into());
        }
        authority::check_erasure_step(self.context, self.job.status.kind)?;
        authority::check_target_tenant(self.context, self.job.status.target_tenant_id.as_ref())?;
        let step = JobStep::for_task(self.context, self.job, &self.row).await?;
        step.check_clock().await?;
        lock::renew(&step).await?;
        if self.row.due_at > step.now() {
            return Err(Halt::Wait { until: self.row.due_at, reason: WaitReason::Throttled });
        }
        let workflow = (step.workflows)(self.job.status.kind);
        let outcome = match self.task {
            TaskId::Plan => workflow.plan(&step).await.map(|()| None),
            TaskId::Batch(batch) => workflow.work(&step, batch).await.map(|()| None),
            TaskId::Finish => workflow.finish(&step).await,
        };
        step.graph.leave_mailboxes().await;
        self.row.attempts = step.graph.attempts();
        if step.progressed.load(Ordering::Relaxed) {
            self.row.stalls = 0;
            self.row.polls = 0;
        }
        match outcome {
            // An erasure keeps no report in the store, and holds no single lock throughout.
            outcome if self.job.status.kind.erases() => outcome,
            Ok(Some(report)) => {
                Ok(step.objects.write_report(&report).await.map(|()| Some(report))?)
            }
            Err(Halt::Failed(error)) if error.kind() == ErrorKind::Corrupt => {
                Err(lock::explain(&step, error).await?.into())
            }
            outcome => outcome,
        }
    }

    /// Releases the claim, and sends the task's next message.
    async fn continue_later(mut self, halt: Halt) -> Result<()> {
        let (now, row) = (self.context.now(), &mut self.row);
        let failures = std::mem::take(&mut row.failures);
        let (delay, reason) = match &halt {
            Halt::Continue => {
                row.stalls += 1;
                (Duration::ZERO, None)
            }
            Halt::Wait { until, reason } => {
                // An early message must not reset the count that the next real attempt needs.
                row.failures = if *until == row.due_at { failures } else { 0 };
                (now.wait_until(*until), Some(*reason))
            }
            Halt::Poll(reason) => {
                row.polls += 1;
                (retry_delay(row.polls - 1).min(self.context.limits.max_poll), *reason)
            }
            Halt::Failed(error) => {
                tracing::warn!(
                    job_id = self.job.id(),
                    task = %self.task,
                    %error,
                    "a step failed, and is tried again"
                );
                row.failures = failures + 1;
                row.stalls += 1;
                (retry_delay(row.failures), Some(WaitReason::Retrying))
            }
        };
        let until = now.after(delay);
        // The embedded runner delivers a poll's message early when there is news for it.
        let may_come_early = matches!(halt, Halt::Poll(_)) && self.context.runner.is_some();
        row.due_at = if may_come_early { now } else { until };
        row.claimed_until = None;
        row.crashes = 0;
        if self.tasks.write(self.task, &self.row, Some(&self.revision)).await?.is_none() {
            // The sweep has touched the row, or the claim ran out; either way another message is on
            // its way.
            return Ok(());
        }
        if let Halt::Failed(error) = halt
            && self.row.failures > MAX_FAILURES
        {
            if let Ok(step) = JobStep::open(self.context, self.job).await {
                (self.context.workflows)(self.job.status.kind).stalled(&step, &error).await;
            }
            return Err(error);
        }
        if let Some(reason) = reason {
            self.context.report_progress(Progress::Waiting { until, reason });
        }
        self.tasks.send(&[self.task], Some(self.row.messages.serial()), delay).await
    }
}
