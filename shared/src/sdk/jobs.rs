//! Publishing jobs to a stack, and following any job through the ledger.

use std::time::Duration;

use super::files::wrong_report;
use super::{Svc, id_for};
use crate::aws;
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{self, Context, JobRecord, JobStep, Services, deletions};
use crate::model::{
    BackupResult, Job, JobKind, JobReport, JobState, JobStatus, OwnerCopy, Progress, ReplicaResult,
};
use crate::runtime::{Embedded, RunnerLock};
use crate::util::in_parallel;

const FIRST_POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(5);
/// How long to wait for an ended job to be cleaned up, and for a function to act on a cancellation.
const GRACE: Duration = Duration::from_secs(60);

/// The jobs of the last 30 days: the stack's if one is configured, and this machine's otherwise.
#[derive(Debug, Clone, Copy)]
pub struct Jobs<'a> {
    pub(super) svc: &'a Svc,
}

impl Jobs<'_> {
    /// Puts a job on the stack's queue and returns its status. Fails with `Config` if no stack is
    /// configured.
    pub async fn submit(&self, job: Job) -> Result<JobStatus> {
        job.validate()?;
        let job = super::audit::with_requester(job);
        let services = self.stack().await?;
        let job_id = id_for(&job)?;
        match jobs::publish(&services, &job_id, &job, None).await {
            Ok(record) => Ok(record.status),
            Err(error) => {
                // Otherwise the job would be listed as queued for days.
                if let Ok(Some(record)) = JobRecord::find(&services, &job_id).await {
                    let _ = jobs::request_stop(&services, &record, error.clone()).await;
                }
                Err(error)
            }
        }
    }

    /// Returns a job's current status, or fails with `NotFound`.
    pub async fn get(&self, job_id: &str) -> Result<JobStatus> {
        let embedded = self.svc.embedded(None)?;
        status_of(&embedded, JobRecord::load(&embedded.services, job_id).await?).await
    }

    /// Lists every job, newest first.
    pub async fn list(&self) -> Result<Vec<JobStatus>> {
        let embedded = self.svc.embedded(None)?;
        let mut jobs = Vec::new();
        for record in
            JobRecord::all(&embedded.services).await?.into_iter().filter(|job| !job.is_erased)
        {
            jobs.push(status_of(&embedded, record).await?);
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.created_at));
        Ok(jobs)
    }

    /// Waits until a job and its children have ended. A child that did not succeed makes the exit
    /// code 2. The observer hears how far a job for the whole tenant has got. Fails with
    /// `Interrupted` if the process that ran the job has died.
    pub async fn wait(&self, job_id: &str) -> Result<JobStatus> {
        let embedded = self.svc.embedded(None)?;
        let services = &embedded.services;
        let mut pause = FIRST_POLL;
        loop {
            let family = JobRecord::family(services, job_id).await?;
            if let Some(progress) = family[0].status.progress {
                services.report_progress(Progress::Owners(progress));
            }
            let is_over = |job: &&JobRecord| {
                job.is_cleaned_up
                    || job.status.ended_at.is_some_and(|at| at.after(GRACE) < services.now())
            };
            let Some(pending) = family.iter().find(|job| !is_over(job)) else {
                let has_failure = family.iter().any(|job| job.status.exit_code != Some(0));
                let mut status = family[0].status.clone();
                status.exit_code =
                    status.exit_code.map(|code| if code == 0 && has_failure { 2 } else { code });
                return Ok(status);
            };
            if status_of(&embedded, pending.clone()).await?.state == JobState::Interrupted {
                let message = format!(
                    "The process that ran job {} has ended. Run the same command again.",
                    pending.id()
                );
                return Err(Error::new(ErrorKind::Interrupted, message));
            }
            services.clock.sleep(pause).await;
            pause = LONGEST_POLL.min(pause + pause / 8);
        }
    }

    /// Returns the full result of a finished job, or the error of one that failed. Needs the store
    /// and the passphrase.
    pub async fn report(&self, job: &JobStatus) -> Result<JobReport> {
        report(&self.svc.embedded(None)?.context(), &job.job_id, &[]).await
    }

    /// Stops a job and its children. What a backup has stored is kept, and no snapshot is written.
    /// Fails with `InvalidInput` if the job has ended, or has begun to write its snapshot.
    pub async fn cancel(&self, job_id: &str) -> Result<JobStatus> {
        let services = self.svc.embedded(None)?.services;
        let mut family = JobRecord::family(&services, job_id).await?;
        family.retain(|job| !job.status.state.has_ended());
        if family.is_empty() {
            return Err(Error::invalid(format!("Job {job_id} has already ended.")));
        }
        let why = || Error::new(ErrorKind::Cancelled, "The job was cancelled.");
        for job in &family {
            if job.runner.is_some() {
                let embedded = self.svc.embedded(None)?;
                if job.status.state == JobState::Running {
                    // Only the job's own objects say whether it is too late, so they must be
                    // readable from here.
                    JobStep::open(&embedded.context(), job).await?;
                }
                jobs::request_stop(&embedded.services, job, why()).await?;
                embedded.step_once().await?;
            } else {
                jobs::request_stop(&self.stack().await?, job, why()).await?;
            }
        }
        let give_up_at = services.now().after(GRACE);
        loop {
            let job = JobRecord::load(&services, job_id).await?;
            if job.status.state == JobState::Running && job.stop.is_none() {
                return Err(Error::invalid(format!(
                    "Job {job_id} is already writing its snapshot, and has to finish."
                )));
            }
            if job.status.state.has_ended() || services.now() > give_up_at {
                return Ok(job.status);
            }
            services.clock.sleep(FIRST_POLL).await;
        }
    }

    async fn stack(&self) -> Result<Services> {
        let stack = self.svc.stack_name()?;
        Ok(self.svc.services(aws::open_queue(self.svc.0.configured.wiring.aws().await?, stack)))
    }
}

/// Calls [`Embedded::run`]. If a deletion stops early, the error also says what has become of its
/// snapshot.
pub(super) async fn run(embedded: &Embedded, job_id: &str, job: &Job) -> Result<Vec<String>> {
    let running = async {
        let resumed = embedded.run(job_id, job).await?;
        if job.action.kind() == JobKind::Delete {
            deletions::mark_reported(&embedded.services, job_id).await?;
        }
        Ok(resumed)
    };
    let error = match running.await {
        Ok(resumed) => return Ok(resumed),
        Err(error) => error,
    };
    jobs::job_has_stopped(&embedded.services, job, &error).await;
    match JobRecord::load(&embedded.services, job_id).await {
        Ok(record) => Err(deletions::explain(&embedded.services, &record, error).await),
        Err(_) => Err(error),
    }
}

/// Returns a job's status, as `Interrupted` if its process has died. A killed process cannot record
/// that in the ledger.
async fn status_of(embedded: &Embedded, job: JobRecord) -> Result<JobStatus> {
    let is_dead = |runner: &String| RunnerLock::is_dead(&embedded.state_directory, runner);
    if job.status.state.has_ended() || !job.runner.as_ref().is_some_and(is_dead) {
        return Ok(job.status);
    }
    // It may have ended, or been resumed, just before its runner was found gone.
    let mut now = JobRecord::load(&embedded.services, job.id()).await?;
    if !now.status.state.has_ended() && now.runner == job.runner {
        now.status.state = JobState::Interrupted;
    }
    Ok(now.status)
}

/// Returns the report of a job, merged with those of its children and of the `resumed` backups.
pub(super) async fn report(
    context: &Context<'_>,
    job_id: &str,
    resumed: &[String],
) -> Result<JobReport> {
    let family = JobRecord::family(context, job_id).await?;
    let mut results = match own_report(context, &family[0]).await? {
        JobReport::Backup(results) => results,
        JobReport::Replicate(result) => {
            return with_children(context, result, &family[1..]).await.map(JobReport::Replicate);
        }
        JobReport::Rehydrate(result) => {
            return with_children(context, result, &family[1..]).await.map(JobReport::Rehydrate);
        }
        report => return Ok(report),
    };
    for child in family[1..].iter().filter(|child| !child.is_erased) {
        let more = match (own_report(context, child).await, &child.status.owner) {
            (Ok(JobReport::Backup(more)), _) => more,
            (Err(error), Some(owner)) if child.status.error.is_some() => {
                vec![BackupResult::failed(owner.clone(), &error)]
            }
            (outcome, _) => outcome.map(|_| Vec::new())?,
        };
        // A child is a subsite's backup, or else a history job of an owner who came before it.
        for later in more {
            match results.iter_mut().find(|result| result.owner == later.owner) {
                Some(result) => result.add_history(later),
                None => results.push(later),
            }
        }
    }
    for id in resumed.iter().rev() {
        let Ok(JobReport::Backup(earlier)) =
            own_report(context, &JobRecord::load(context, id).await?).await
        else {
            continue;
        };
        for earlier in earlier {
            if let Some(result) = results.iter_mut().find(|result| result.owner == earlier.owner) {
                result.count_in(earlier);
            }
        }
    }
    Ok(JobReport::Backup(results))
}

/// Adds the results of its child jobs to the result of copying a tenant.
async fn with_children(
    context: &Context<'_>,
    mut result: ReplicaResult,
    children: &[JobRecord],
) -> Result<ReplicaResult> {
    let parts = children.iter().filter(|child| !child.is_erased).map(|child| async move {
        match (own_report(context, child).await, &child.status.owner) {
            (Ok(JobReport::Replicate(part) | JobReport::Rehydrate(part)), _) => Ok(part.owners),
            (Err(error), Some(owner)) if child.status.error.is_some() => Ok(vec![OwnerCopy {
                errors: vec![error.to_string()],
                ..OwnerCopy::new(owner.clone())
            }]),
            (outcome, _) => outcome.and_then(|_| Err(wrong_report())),
        }
    });
    in_parallel(context.limits.requests_at_once, parts)
        .await?
        .into_iter()
        .flatten()
        .for_each(|owner| result.add(owner));
    // Those who needed no job of their own are in the result already.
    result.owners.sort_by_cached_key(|it| (it.owner.workload().name(), it.owner.id().to_owned()));
    children.iter().for_each(|child| result.usage.add(child.status.usage));
    Ok(result)
}

async fn own_report(context: &Context<'_>, job: &JobRecord) -> Result<JobReport> {
    if let Some(error) = &job.status.error {
        return Err(error.clone());
    }
    if job.status.state != JobState::Finished {
        return Err(Error::invalid(format!("Job {} has not ended yet.", job.id())));
    }
    let report = match job.report.clone() {
        None => JobStep::open(context, job).await?.report().await?,
        // An erasure's report is in the ledger, because the key may be gone.
        in_ledger => in_ledger,
    };
    let missing =
        || Error::config(format!("The report of job {} is not in the configured store.", job.id()));
    let mut report = report.ok_or_else(missing)?;
    report.add_usage(job.status.usage);
    Ok(report)
}
