//! `prune` and `stats`.

use std::io::{self, IsTerminal};

use svc_shared::{Action, Job, JobReport, PruneOptions, Result, Workload};

use super::{Session, connect};
use crate::args::{PruneCommand, Stats, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::{terminal, text};

pub async fn prune<W: WorkloadFlags>(command: PruneCommand<W>, mut session: Session<'_>) -> Result<Outcome> {
    let PruneCommand::Prune { owner, dry_run, yes, runner, keep } = command;
    let mut options = PruneOptions::new(keep.into());
    options.policy.validate()?;
    options.dry_run = dry_run;
    let job = session.job(owner, Action::Prune(options.clone()))?;
    if !dry_run && !yes {
        // Whoever queues a job may have no way to read the store.
        if !runner.queue && io::stdin().is_terminal() {
            show_plan(&mut session, job.clone(), options).await?;
        }
        session.signals.or_stop(terminal::confirm("Remove for good what this policy does not keep?")).await?;
    }
    session.run(job, runner).await
}

async fn show_plan(session: &mut Session<'_>, mut job: Job, mut options: PruneOptions) -> Result<()> {
    options.dry_run = true;
    job.action = Action::Prune(options);
    if let JobReport::Prune(plan) = session.run_here(job).await? {
        terminal::aside(&text::prune_plan(&plan).to_string());
    }
    Ok(())
}

pub async fn stats(args: Stats) -> Result<Outcome> {
    let svc = connect(args.tenant).await?;
    let _meter = Meter::spinner("Counting");
    let named = args.owner.map(|owner| (Workload::Drive, owner)).or(args.site.map(|site| (Workload::Site, site)));
    if let Some((workload, owner)) = named {
        let stats = svc.files(workload).stats(&owner).await?;
        return Outcome::new(&stats, text::owner_stats(&stats));
    }
    let stats = svc.stats().await?;
    Outcome::new(&stats, text::stats(&stats))
}
