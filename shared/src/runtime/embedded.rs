//! The embedded runner, which runs the functions as tasks of this process, around an in-memory
//! queue.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::handle;
use super::workers::{Received, Workers, job_of};
use crate::clock::{Deadline, TimeExt};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{self, Context, Delivery, JobRecord, Services, TaskId, Tasks};
use crate::model::{Action, Job, JobKind, JobState};
use crate::queue::{Function, MemoryQueue};
use crate::restore;

/// How soon a delayed message, or an interruption, is noticed.
const TICK: Duration = Duration::from_millis(50);
/// How long to wait for a task that another process is doing.
const IDLE_WAIT: Duration = Duration::from_secs(2);

/// Runs jobs in this process.
pub struct Embedded {
    pub services: Arc<Services>,
    pub queue: Arc<MemoryQueue>,
    pub state_directory: PathBuf,
    /// Nothing forces a deadline on a step here, so one is imposed.
    pub step_time: Duration,
    /// Set to make the steps save their progress and stop.
    pub interrupted: Arc<AtomicBool>,
}

/// Returns whether a function is one in which a job first learns its owner, and waits for the lock.
fn takes_locks(function: Function) -> bool {
    matches!(function, Function::Plan | Function::Maintain)
}

impl Received {
    /// Handles the message. Returns whether its job has ended, if that `is_watched`.
    async fn handle(self, context: &Context<'_>, is_watched: bool) -> Result<bool> {
        handle(context, &self.body, Delivery::default()).await?;
        let Some(job_id) = self.job_id.filter(|_| is_watched) else { return Ok(false) };
        Ok(JobRecord::find(context, &job_id).await?.is_some_and(|job| job.status.state.has_ended()))
    }
}

impl Embedded {
    /// Returns the context for one step that starts now.
    pub fn context(&self) -> Context<'_> {
        Context { services: &self.services, deadline: self.deadline() }
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.services.clock.clone(), self.step_time, self.interrupted.clone())
    }

    /// Ends a job's pause between two polls of its children. Returns `false` if it is not pausing.
    fn wake(&self, job_id: &str, kind: JobKind) -> bool {
        let function = jobs::function_for(kind, TaskId::Plan);
        self.queue.end_delay(function, |body| job_of(body).0.as_deref() == Some(job_id))
    }

    /// Runs a job and its children to their end. Returns the ids of the interrupted backups that
    /// were finished on the way. A failed job is no error: an error means that the run has stopped
    /// short, for example with `Interrupted`.
    pub async fn run(&self, job_id: &str, job: &Job) -> Result<Vec<String>> {
        if !restore::makes_copies(job) {
            return self.run_to_end(job_id, job).await;
        }
        restore::mark_unreported(&self.services, job_id).await?;
        let resumed = self.run_to_end(job_id, job).await?;
        restore::mark_reported(&self.context(), job_id, job).await?;
        Ok(resumed)
    }

    async fn run_to_end(&self, job_id: &str, job: &Job) -> Result<Vec<String>> {
        jobs::publish(&self.services, job_id, job, None).await?;
        // A copy finishes nobody's backup, and may have thousands of children, so it looks for
        // orphans only once.
        let is_a_copy = matches!(job.action, Action::Replicate(_) | Action::Rehydrate(_));
        if is_a_copy {
            self.handle_orphans(job).await?;
        }
        let polls_children = job.action.kind().polls_children();
        let mut has_child_ended = false;
        let mut running = JoinSet::new();
        let mut workers = Workers::new(polls_children);
        let mut resumed = Vec::new();
        let mut stop: Option<Error> = None;
        loop {
            if self.interrupted.load(Ordering::Relaxed) {
                stop.get_or_insert_with(|| Error::new(ErrorKind::Interrupted, "Interrupted."));
            }
            if has_child_ended && self.wake(job_id, job.action.kind()) {
                has_child_ended = false;
            }
            let messages = if stop.is_none() {
                workers.receive(&self.services, &self.queue).await?
            } else {
                Vec::new()
            };
            // A job knows its owner by now, and must adopt its orphans before it waits for their
            // lock.
            if !is_a_copy && messages.iter().any(|it| it.is_task && takes_locks(it.function)) {
                resumed.extend(self.handle_orphans(job).await?);
            }
            for message in messages {
                let (services, deadline) = (self.services.clone(), self.deadline());
                running.spawn(async move {
                    let context = Context { services: &services, deadline };
                    (
                        message.function,
                        message.pool.clone(),
                        message.handle(&context, polls_children).await,
                    )
                });
            }
            if running.is_empty() {
                let unfinished = self.unfinished(job_id).await?;
                match stop {
                    _ if unfinished.is_empty() => return Ok(resumed),
                    Some(error) => return Err(error),
                    None => self.idle(&unfinished).await?,
                }
                continue;
            }
            tokio::select! {
                Some(joined) = running.join_next() => {
                    let (function, pool, outcome) = joined.map_err(Error::internal)?;
                    workers.release(pool);
                    match outcome {
                        Err(error) => _ = stop.get_or_insert(error),
                        Ok(has_ended) => has_child_ended |= has_ended,
                    }
                    // A job that is over on admission has no task.
                    if !is_a_copy && takes_locks(function) && running.is_empty() && stop.is_none() {
                        resumed.extend(self.handle_orphans(job).await?);
                    }
                }
                () = self.queue.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    /// Handles the next message, if there is one.
    pub async fn step_once(&self) -> Result<()> {
        match Function::ALL.into_iter().find_map(|function| self.queue.try_receive(function)) {
            Some(body) => handle(&self.context(), &body, Delivery::default()).await,
            None => Ok(()),
        }
    }

    async fn unfinished(&self, job_id: &str) -> Result<Vec<JobRecord>> {
        let mut family = JobRecord::family(&self.services, job_id).await?;
        family.retain(|job| !job.status.state.has_ended());
        Ok(family)
    }

    async fn idle(&self, unfinished: &[JobRecord]) -> Result<()> {
        let clock = &self.services.clock;
        if let Some(due) = self.queue.next_due() {
            // In slices, to notice an interruption, and only for so long, to notice a cancellation.
            let look_again_at = Instant::now() + TICK * 10;
            while clock.now() < due
                && Instant::now() < look_again_at
                && !self.interrupted.load(Ordering::Relaxed)
            {
                clock.sleep(clock.now().wait_until(due).min(TICK * 10)).await;
            }
            return Ok(());
        }
        // Some other process has handled one of our messages: one that tried to cancel the job,
        // say.
        clock.sleep(IDLE_WAIT).await;
        for job in unfinished.iter().filter(|job| job.status.state == JobState::Running) {
            Tasks::new(&self.services, job).resend_overdue(Duration::ZERO).await?;
        }
        Ok(())
    }
}
