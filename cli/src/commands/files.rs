//! `svc drive` and `svc site`.

use std::pin::pin;

use svc_shared::{Error, ErrorKind, Job, JobKind, JobReport, Result, Svc};

use super::{BareResult, connect, jobs};
use crate::args::{Files, Request, Runner, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::signals::Signals;
use crate::terminal;
use crate::text::{self, Mark};

pub async fn run<W: WorkloadFlags>(args: Files<W>, signals: &mut Signals) -> Result<Outcome> {
    let (owner, request) = args.command.into_request();
    let svc = signals.or_stop(connect(args.tenant)).await?;
    match request {
        Request::Job(action, Runner { queue, wait }) => {
            let job = Job::new(svc.tenant_id()?.clone(), W::WORKLOAD, owner, action);
            if queue { run_queued(&svc, job, wait, signals).await } else { run_here(&svc, job, signals).await }
        }
        Request::ListSnapshots => {
            let snapshots = signals.or_stop(svc.files(W::WORKLOAD).list_snapshots(&owner)).await?;
            Outcome::new(&snapshots, text::snapshots(&owner, &snapshots))
        }
        Request::Status => {
            let _meter = Meter::spinner("Looking for changes");
            let status = signals.or_stop(svc.files(W::WORKLOAD).check_status(&owner)).await?;
            Outcome::new(&status, text::status(&status))
        }
    }
}

async fn run_here(svc: &Svc, job: Job, signals: &mut Signals) -> Result<Outcome> {
    let kind = job.action.kind();
    let (activity, after_interruption) = match kind {
        JobKind::Backup => ("Backing up", "What was stored so far is kept. Run the same command again to resume."),
        JobKind::Restore => ("Restoring", "The files restored so far stay where they are. Run it again to start over."),
        _ => ("Verifying", "Run the same command again to start over."),
    };
    let _meter = Meter::follow(svc, activity);
    let report = run_until_stopped(svc, job, signals).await.map_err(advise(after_interruption))?;
    if let Some(directory) = svc.default_store_directory().filter(|_| kind == JobKind::Backup) {
        let directory = directory.display();
        terminal::note(
            Mark::Warning,
            format!("Backups are kept on this machine, in {directory}. Set SVC_STORE_ENDPOINT to keep them elsewhere."),
        );
    }
    Ok(Outcome::new(&BareResult::from(&report), text::report(&report))?.exiting_with(report.exit_code()))
}

/// The first signal lets the job save its place; the second does not wait for that.
async fn run_until_stopped(svc: &Svc, job: Job, signals: &mut Signals) -> Result<JobReport> {
    let mut running = pin!(svc.run(job));
    tokio::select! {
        result = &mut running => return result,
        () = signals.next() => svc.interrupt(),
    }
    terminal::note(Mark::Warning, "Stopping at the next safe point. Press Ctrl+C again to exit at once.");
    signals.or_stop(running).await
}

async fn run_queued(svc: &Svc, job: Job, wait: bool, signals: &mut Signals) -> Result<Outcome> {
    let queued = signals.or_stop(svc.jobs().submit(job)).await?;
    let id = &queued.job_id;
    if !wait {
        return Outcome::new(&queued, text::queued(&queued));
    }
    terminal::note(Mark::Success, format!("Queued job {id}."));
    let advice =
        format!("The job goes on. Follow it with `svc jobs wait {id}`, or stop it with `svc jobs cancel {id}`.");
    signals.or_stop(jobs::follow(svc, id)).await.map_err(advise(&advice))?.into_result()
}

/// Adds to an interruption what to do next.
fn advise(advice: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        kind @ ErrorKind::Interrupted => Error::new(kind, format!("Interrupted. {advice}")),
        _ => error,
    }
}
