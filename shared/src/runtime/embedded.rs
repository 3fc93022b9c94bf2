//! The embedded runner: the functions as tasks of this process, around an in-process queue.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::task::JoinSet;

use super::{Presence, handle};
use crate::backup::is_worth_resuming;
use crate::clock::{Deadline, TimeExt};
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{self, Context, JobRecord, JobStep, Services, Tasks, lock};
use crate::model::{Action, Job, JobKind, JobState, Progress};
use crate::queue::{Function, MemoryQueue};
use crate::repository::Slot;

/// How soon a delayed message, or an interruption, is noticed.
const TICK: Duration = Duration::from_millis(50);
/// How long to wait for a task that another process is doing.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_ACTIVE_JOBS: usize = 10_000;

pub struct Embedded {
    pub services: Arc<Services>,
    pub queue: Arc<MemoryQueue>,
    pub state_directory: PathBuf,
    /// Nothing forces a deadline on a step here, so one is imposed.
    pub step_time: Duration,
    pub interrupted: Arc<AtomicBool>,
}

fn workers(function: Function) -> usize {
    match function {
        Function::Transfer => 4,
        Function::Restore => 5,
        Function::Commit => 2,
        // One, so that a job has adopted its orphans before it first waits for their lock.
        Function::Plan | Function::Maintain => 1,
    }
}

impl Embedded {
    pub fn context(&self) -> Context<'_> {
        Context { services: &self.services, deadline: self.deadline() }
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.services.clock.clone(), self.step_time, self.interrupted.clone())
    }

    /// Runs a job and its children to their end. Answers the interrupted backups that were finished on the way.
    pub async fn run(&self, job_id: &str, job: &Job) -> Result<Vec<String>> {
        jobs::publish(&self.services, job_id, job, None).await?;
        let mut running = JoinSet::new();
        let mut busy: HashMap<Function, usize> = HashMap::new();
        let mut resumed = Vec::new();
        let mut stop: Option<Error> = None;
        loop {
            if self.interrupted.load(Ordering::Relaxed) {
                stop.get_or_insert_with(|| Error::new(ErrorKind::Interrupted, "Interrupted."));
            }
            for function in Function::ALL.into_iter().filter(|_| stop.is_none()) {
                let busy = busy.entry(function).or_default();
                while *busy < workers(function)
                    && let Some(body) = self.queue.try_receive(function)
                {
                    let (services, deadline) = (self.services.clone(), self.deadline());
                    running.spawn(async move {
                        (function, handle(&Context { services: &services, deadline }, &body, "").await)
                    });
                    *busy += 1;
                }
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
                    let (function, outcome) = joined.map_err(Error::internal)?;
                    *busy.entry(function).or_default() -= 1;
                    match outcome {
                        Err(error) => _ = stop.get_or_insert(error),
                        // This is where a job first learns its owner, and where it waits for the owner's lock.
                        Ok(()) if matches!(function, Function::Plan | Function::Maintain) => resumed.extend(self.adopt_orphans(job).await?),
                        Ok(()) => {}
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
            Some(body) => handle(&self.context(), &body, "").await,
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
            // In slices, to notice an interruption or a cancellation.
            clock.sleep(clock.now().wait_until(due).min(TICK * 10)).await;
            return Ok(());
        }
        // Some other process has handled one of our messages: one that tried to cancel the job, say.
        clock.sleep(PATIENCE).await;
        for job in unfinished.iter().filter(|job| job.status.state == JobState::Running) {
            Tasks::new(&self.services, job).resend_overdue(Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Deals with the jobs of runners that have died here. A backup that stands in the way of one of ours is finished
    /// first if it is doing the same, and is cancelled if not. Nothing else can be resumed, so it is cancelled too.
    async fn adopt_orphans(&self, job: &Job) -> Result<Vec<String>> {
        let options = match &job.action {
            Action::Backup(options) => Some(options),
            // Whatever the backup is doing, a prune would otherwise throw away all that it has stored.
            Action::Prune(options) if !options.dry_run => None,
            _ => return Ok(Vec::new()),
        };
        let services = &*self.services;
        let mut active = Vec::new();
        for (id, _) in JobRecord::active(services, None, MAX_ACTIVE_JOBS).await? {
            active
                .extend(JobRecord::find(services, &id).await?.filter(|other| other.status.tenant_id == job.tenant_id));
        }
        let is_ours = |job: &&JobRecord| job.runner == services.runner && job.status.state == JobState::Running;
        let owners: Vec<_> = active.iter().filter(is_ours).map(|job| &job.status.owner).collect();
        let mut resumed = Vec::new();
        for orphan in &active {
            let is_resumable = orphan.status.kind == JobKind::Backup && orphan.status.state == JobState::Running;
            let is_dead = orphan.runner.as_ref().is_some_and(|runner| Presence::is_dead(&self.state_directory, runner));
            if !is_dead
                || (is_resumable && !(owners.contains(&&orphan.status.owner) && self.is_in_our_store(orphan).await?))
            {
                continue;
            }
            let take = |job: &mut JobRecord| {
                if job.runner == orphan.runner {
                    job.runner.clone_from(&services.runner);
                }
            };
            let orphan = JobRecord::update(services, orphan.id(), take).await?;
            if orphan.runner != services.runner {
                continue;
            }
            if is_resumable
                && is_worth_resuming(&JobStep::open(&self.context(), &orphan).await?.objects, options).await?
            {
                services.tell(Progress::Resuming { job_id: orphan.id().to_owned() });
                Tasks::new(services, &orphan).revive().await?;
                resumed.push(orphan.id().to_owned());
            } else {
                let why = Error::new(ErrorKind::Cancelled, "The job was interrupted, and was not resumed.");
                jobs::request_stop(services, &orphan, why).await?;
            }
        }
        Ok(resumed)
    }

    /// One state directory can serve several stores.
    async fn is_in_our_store(&self, job: &JobRecord) -> Result<bool> {
        let context = self.context();
        let step = JobStep::open(&context, job).await?;
        Ok(step.objects.exists(Slot::State).await?
            || lock::holder(&step.of_owner()?).await?.as_deref() == Some(job.id()))
    }
}
