//! Runs `svc jobs`.

use serde::Serialize;
use svc_shared::{Error, JobReport, JobState, JobStatus, Result, Svc};

use super::{BareResult, connect, questions};
use crate::args::{Jobs, JobsCommand, Tenant};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::terminal;
use crate::text::{self, Facts, Mark, count};

/// Lists, shows, waits for or cancels jobs. `wait` exits with the job's exit code.
pub async fn run(args: Jobs) -> Result<Outcome> {
    let only_tenant = args.tenant.id.clone();
    let svc = connect(args.tenant).await?;
    match args.command {
        JobsCommand::List => {
            let mut jobs = svc.jobs().list().await?;
            jobs.retain(|job| only_tenant.as_ref().is_none_or(|tenant| job.tenant_id == *tenant));
            Outcome::new(&jobs, text::jobs(&jobs))
        }
        JobsCommand::Show { job_id } => {
            KnownJob::read(&svc, svc.jobs().get(&job_id).await?).await.describe()
        }
        JobsCommand::Wait { job_id } => {
            let job = follow(&svc, &job_id).await?;
            Ok(job.describe()?.exiting_with(job.exit_code()))
        }
        JobsCommand::Cancel { job_id, yes } => cancel(&svc, &job_id, yes).await,
    }
}

/// Waits for a job to end, and reads its report if that is possible from here.
pub(super) async fn follow(svc: &Svc, job_id: &str) -> Result<KnownJob> {
    let _meter = Meter::follow_queued(svc);
    Ok(KnownJob::read(svc, svc.jobs().wait(job_id).await?).await)
}

async fn cancel(svc: &Svc, job_id: &str, confirmed: bool) -> Result<Outcome> {
    let before = svc.jobs().get(job_id).await?;
    // A site's job can end before those of its subsites.
    let may_be_running = !before.state.has_ended() || before.child_jobs > 0;
    if may_be_running && !confirmed {
        terminal::require_someone_to_ask()?;
        terminal::aside(&facts_of(svc, &before).await.text().to_string());
        terminal::confirm("Cancel this job? What it has done stays, and it cannot be resumed.")
            .await?;
    }
    let after = svc.jobs().cancel(job_id).await?;
    Outcome::new(&after, text::cancellation(&after))
}

/// A job can be cancelled by someone who cannot read the store, so what cannot be looked up is left
/// out.
async fn facts_of(svc: &Svc, job: &JobStatus) -> Facts {
    let mut facts = Facts::of_tenant(&job.tenant_id);
    facts.job = Some(text::job_summary(job));
    facts.workload = job.workload;
    facts.affects = Some(match job.child_jobs {
        0 => "this job alone".to_owned(),
        children => format!(
            "this job, and what is unfinished of the {} it started",
            count(children.into(), "job")
        ),
    });
    let look_up = async {
        let svc = match svc.tenant_id() {
            Ok(id) if *id == job.tenant_id => svc.clone(),
            _ => connect(Tenant { id: Some(job.tenant_id.clone()) }).await?,
        };
        questions::add_place(&svc, &mut facts).await?;
        if let Some(owner) = &job.owner {
            facts.owner =
                Some(text::owner_name(&svc.files(owner.workload()).describe(owner.id()).await?));
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = look_up.await {
        terminal::note(
            Mark::Warning,
            format!("Not all about the job can be looked up from here. {error}"),
        );
        facts.owner =
            job.owner.as_ref().map(|owner| format!("{}, whose name cannot be read", owner.id()));
    }
    facts
}

/// A job's entry in the ledger and, if it has finished and can be read from here, its report.
pub(super) struct KnownJob {
    status: JobStatus,
    report: Option<JobReport>,
}

impl KnownJob {
    /// Whoever may queue jobs need not hold the passphrase, so an unreadable report does not hide
    /// how the job ended.
    async fn read(svc: &Svc, status: JobStatus) -> Self {
        if status.state != JobState::Finished {
            return Self { status, report: None };
        }
        let warn = |error: &Error| {
            terminal::note(Mark::Warning, format!("The full result cannot be shown. {error}"))
        };
        Self { report: svc.jobs().report(&status).await.inspect_err(warn).ok(), status }
    }

    fn exit_code(&self) -> u8 {
        self.status.exit_code.unwrap_or(1)
    }

    /// Returns the job's status, with its result inside.
    fn describe(&self) -> Result<Outcome> {
        #[derive(Serialize)]
        struct Document<'a> {
            #[serde(flatten)]
            status: &'a JobStatus,
            #[serde(skip_serializing_if = "Option::is_none")]
            result: Option<BareResult<'a>>,
        }
        let status = &self.status;
        let report = self.report.as_ref();
        Outcome::new(
            &Document { status, result: report.map(BareResult) },
            text::job(status, report),
        )
    }

    /// Returns what the command would have printed had the job run here, as far as that is known.
    pub(super) fn into_result(self) -> Result<Outcome> {
        let outcome = match (&self.report, &self.status.error) {
            (Some(report), _) => Outcome::new(&BareResult(report), text::report(report)),
            (None, Some(error)) => Err(error.clone()),
            (None, None) => self.describe(),
        };
        Ok(outcome?.exiting_with(self.exit_code()))
    }
}
