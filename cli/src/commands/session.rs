//! Runs jobs for the commands, here or on the stack, with confirmation, progress and Ctrl+C.

use std::pin::pin;

use svc_shared::{Action, Error, ErrorKind, Job, JobKind, JobReport, Result, Svc};

use super::{BareResult, connect, jobs, links, questions};
use crate::args::{Runner, Tenant, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::signals::Signals;
use crate::terminal;
use crate::text::{self, Mark};

/// The connected SDK, and the signals that stop a command.
pub struct Session<'a> {
    pub svc: Svc,
    pub signals: &'a mut Signals,
}

impl<'a> Session<'a> {
    /// Loads the settings and connects. A signal stops it with `Interrupted`.
    pub async fn connect(tenant: Tenant, signals: &'a mut Signals) -> Result<Self> {
        Ok(Self { svc: signals.or_stop(connect(tenant)).await?, signals })
    }

    /// Makes a job for the user or site that the flags name.
    pub fn job<W: WorkloadFlags>(&self, owner: W, action: Action) -> Result<Job> {
        Ok(Job::new(self.svc.tenant_id()?.clone(), W::WORKLOAD, owner.into_owner(), action))
    }

    /// Runs a job where the flags say, and returns what to print.
    pub async fn run(&mut self, job: Job, runner: Runner) -> Result<Outcome> {
        self.run_if_confirmed(job, runner, true).await
    }

    /// Like [`Self::run`], but asks first unless `is_confirmed`.
    pub async fn run_if_confirmed(
        &mut self,
        mut job: Job,
        runner: Runner,
        is_confirmed: bool,
    ) -> Result<Outcome> {
        self.signals.or_stop(links::refuse_inner_links(&self.svc, &job)).await?;
        if !is_confirmed && let Some(plan) = questions::confirm(self, &mut job, runner).await? {
            return self.outcome_of(&plan).await;
        }
        if runner.queue {
            return self.run_queued(job, runner.wait).await?.on_stack_of(&self.svc);
        }
        let report = self.run_here(job).await?;
        self.outcome_of(&report).await
    }

    async fn outcome_of(&self, report: &JobReport) -> Result<Outcome> {
        let outcome = Outcome::new(&BareResult(report), text::report(report))?;
        outcome.exiting_with(report.exit_code()).in_store_of(&self.svc).await
    }

    /// Runs a job in this process with a progress bar, and returns its report.
    pub async fn run_here(&mut self, job: Job) -> Result<JobReport> {
        let kind = job.action.kind();
        let (activity, after_interruption) = progress_text(kind);
        let activity = if job.action.is_dry_run() { "Planning" } else { activity };
        let _meter = Meter::follow(&self.svc, activity);
        let report = self.run_until_stopped(job).await.map_err(advise(after_interruption))?;
        if matches!(kind, JobKind::Backup | JobKind::BackupAll)
            && let Some(directory) = self.svc.default_store_directory()
        {
            let directory = directory.display();
            terminal::note(
                Mark::Warning,
                format!(
                    "Backups are kept on this machine, in {directory}. Set SVC_STORE_ENDPOINT to \
                     keep them elsewhere."
                ),
            );
        }
        Ok(report)
    }

    /// The first signal lets the job checkpoint and stop. The second does not wait for that.
    async fn run_until_stopped(&mut self, job: Job) -> Result<JobReport> {
        let mut running = pin!(self.svc.run(job));
        tokio::select! {
            result = &mut running => return result,
            () = self.signals.next() => self.svc.interrupt(),
        }
        terminal::note(
            Mark::Warning,
            "Stopping at the next safe point. Press Ctrl+C again to exit at once.",
        );
        self.signals.or_stop(running).await
    }

    async fn run_queued(&mut self, job: Job, wait: bool) -> Result<Outcome> {
        let queued = self.signals.or_stop(self.svc.jobs().submit(job.clone())).await?;
        let id = &queued.job_id;
        if !wait {
            return Outcome::new(&queued, text::queued(&queued));
        }
        terminal::note(Mark::Success, format!("Queued job {id}."));
        let advice = format!(
            "The job goes on. Follow it with `svc jobs wait {id}`, or stop it with `svc jobs \
             cancel {id}`."
        );
        self.signals
            .or_stop(jobs::follow(&self.svc, id))
            .await
            .map_err(advise(&advice))?
            .into_result()
            .map_err(|error| job.explain(error))
    }
}

/// What the progress bar says, and what to do after an interruption.
fn progress_text(kind: JobKind) -> (&'static str, &'static str) {
    const START_OVER: &str = "Run the same command again to start over.";
    const RESUME: &str = "What was done so far stays. Run the same command again to resume.";
    match kind {
        JobKind::Backup | JobKind::BackupAll => {
            ("Backing up", "What was stored so far is kept. Run the same command again to resume.")
        }
        JobKind::Restore | JobKind::RestoreVersion => ("Restoring", RESUME),
        JobKind::Rollback | JobKind::RollbackIncidents => (
            "Rolling back",
            "What was done so far stays. Run the same command again to do the rest.",
        ),
        JobKind::Verify | JobKind::VerifyAll => ("Verifying", START_OVER),
        JobKind::Drill => (
            "Drilling",
            "Run the same command again: it starts over, and removes what this one has restored.",
        ),
        JobKind::Prune | JobKind::PruneAll => (
            "Pruning",
            "Every snapshot that is left is whole. Run the same command again to go on.",
        ),
        JobKind::Delete | JobKind::Purge => {
            ("Erasing", "Some of it may be gone. Run the same command again to go on.")
        }
        JobKind::Replicate | JobKind::Rehydrate => {
            ("Copying", "What was copied so far is kept. Run the same command again to go on.")
        }
        _ => ("Working", START_OVER),
    }
}

/// Returns a converter that adds advice to an `Interrupted` error, and leaves other errors alone.
pub fn advise(advice: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        kind @ ErrorKind::Interrupted => Error::new(kind, format!("Interrupted. {advice}")),
        _ => error,
    }
}
