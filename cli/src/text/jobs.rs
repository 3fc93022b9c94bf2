//! Formats the ledger's jobs.

use svc_shared::{JobReport, JobState, JobStatus, LockHolder, TenantProgress};

use super::coverage::marked;
use super::{Mark, Text, Verdict, count, grouped, health, reports, size, time};

/// Formats the result of `jobs list`.
pub fn jobs(jobs: &[JobStatus]) -> Text {
    let mut text = Text::default();
    if jobs.is_empty() {
        text.plain("There are no jobs.");
        return text;
    }
    let rows = jobs.iter().map(|job| {
        let owner = job.owner.as_ref().map_or("-".to_owned(), |owner| marked(owner, owner.id()));
        [job.job_id.clone(), time(job.created_at), activity(job), verdict(job).1.to_owned(), owner]
    });
    text.table(["Job", "Created", "Type", "Status", "Owner or site"], rows);
    text
}

/// Formats one job, with its report if that could be read.
pub fn job(job: &JobStatus, report: Option<&JobReport>) -> Text {
    let mut text = Text::default();
    text.heading(format!("Job {}: {}", job.job_id, job_title(job)));
    let ended = job.ended_at.map(|ended| format!(", ended {}", time(ended))).unwrap_or_default();
    text.plain(format!("Tenant {}. Created {}{ended}.", job.tenant_id, time(job.created_at)));
    if let Some(sender) = &job.sender {
        text.plain(format!("SQS says that {sender} sent it."));
    }
    text.list(Mark::Warning, job.waiting_for.iter().map(lock_wait));
    if let Some(progress) = &job.progress {
        text.plain(format!("So far: {}.", owners_done(progress, progress.files, progress.bytes)));
    }
    if job.child_jobs > 0 {
        text.plain(format!(
            "It started {} for {}, from {}.1 on.",
            count(job.child_jobs.into(), "job"),
            if job.workload.is_some() { "subsites" } else { "owners and sites" },
            job.job_id
        ));
    }
    match report {
        Some(report) => reports::describe(&mut text, report),
        None => {
            text.list(Mark::Success, job.snapshot_id.iter().map(|id| format!("Snapshot {id}.")))
        }
    }
    text.list(Mark::Failure, &job.error);
    // The report also covers the subsites.
    text.verdict(report.map_or_else(|| verdict(job), reports::verdict));
    text
}

/// Says how far a job for the whole tenant has got: `12 of 500 owners, 1,203 files (3.20 GiB)`.
pub fn owners_done(progress: &TenantProgress, files: u64, bytes: u64) -> String {
    let owners =
        format!("{} of {}", grouped(progress.owners_done), count(progress.owners, "owner"));
    if files == 0 {
        owners
    } else {
        format!("{owners}, {} ({})", count(files, "file"), size(bytes))
    }
}

/// Says that a job is queued, and how to follow it.
pub fn queued(job: &JobStatus) -> Text {
    let mut text = Text::default();
    text.success(format!("Queued job {0}. Follow it with: svc jobs wait {0}", job.job_id));
    text.verdict((Mark::Success, "QUEUED"));
    text
}

/// Says whether a cancelled job has stopped.
pub fn cancellation(job: &JobStatus) -> Text {
    let mut text = Text::default();
    let id = &job.job_id;
    match job.state {
        JobState::Cancelled => text.success(format!("Job {id} is cancelled.")),
        state if state.has_ended() => text.warning(format!("Job {id} itself had already ended.")),
        _ => text
            .warning(format!("Job {id} has not stopped yet. Follow it with: svc jobs wait {id}")),
    }
    text.verdict(verdict(job));
    text
}

/// Describes a job in one line: `job-1b2c…, a drive backup, RUNNING, created …`.
pub fn job_summary(job: &JobStatus) -> String {
    format!(
        "{}, a {}, {}, created {}",
        job.job_id,
        activity(job),
        verdict(job).1,
        time(job.created_at)
    )
}

/// `drive backup of owner 1b2c…`.
fn job_title(job: &JobStatus) -> String {
    job.owner
        .as_ref()
        .map_or_else(|| activity(job), |owner| format!("{} of {owner}", activity(job)))
}

fn activity(job: &JobStatus) -> String {
    let kind = job.kind.name().replace("_all", "").replace("_incidents", "").replace('_', "-");
    job.workload.map_or_else(|| format!("tenant {kind}"), |workload| format!("{workload} {kind}"))
}

fn verdict(job: &JobStatus) -> Verdict {
    match job.state {
        JobState::Queued => (Mark::Warning, "QUEUED"),
        JobState::Running => (Mark::Warning, "RUNNING"),
        JobState::Interrupted => (Mark::Warning, "INTERRUPTED"),
        JobState::Finished => health(job.exit_code == Some(0)),
        JobState::Cancelled => (Mark::Warning, "CANCELLED"),
        _ => (Mark::Failure, "FAILED"),
    }
}

/// Says which job holds the lock that another is waiting for.
pub fn lock_wait(LockHolder { job_id, kind, until, .. }: &LockHolder) -> String {
    format!(
        "Waiting: another job is working on these files. It is {job_id} ({}), whose lock lasts \
         until {} and is renewed for as long as it works.",
        kind.name(),
        time(*until)
    )
}
