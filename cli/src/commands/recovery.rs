//! `restore`, `list-versions`, `restore-version`, `rollback` and `verify`.

use svc_shared::{
    Action, Job, JobReport, RestoreOptions, RestoreVersionOptions, Result, RollbackOptions, VerifyOptions,
};

use super::Session;
use crate::args::{RecoveryCommand, RestoreFlags, VersionFlags, WorkloadFlags};
use crate::outcome::Outcome;
use crate::{terminal, text};

pub async fn run<W: WorkloadFlags>(command: RecoveryCommand<W>, mut session: Session<'_>) -> Result<Outcome> {
    match command {
        RecoveryCommand::Restore { owner, snapshot, target, flags, runner } => {
            let options = restore_options(snapshot.or_latest(), target.into(), flags);
            session.run(session.job(owner, Action::Restore(options))?, runner).await
        }
        RecoveryCommand::ListVersions { owner, file } => {
            let (files, owner) = (session.svc.files(W::WORKLOAD), owner.into_owner());
            let versions = session.signals.or_stop(files.list_versions(&owner, &file)).await?;
            Outcome::new(&versions, text::versions(&versions))
        }
        RecoveryCommand::RestoreVersion { owner, flags, runner } => {
            session.run(session.job(owner, Action::RestoreVersion(version_options(flags)))?, runner).await
        }
        RecoveryCommand::Rollback { owner, snapshot, path, dry_run, yes, runner } => {
            let mut options = RollbackOptions::new(snapshot.or_latest());
            (options.path, options.dry_run) = (path, dry_run);
            let mut job = session.job(owner, Action::Rollback(options))?;
            if !yes && !dry_run {
                confirm_rollback(&mut job, &mut session, runner.queue).await?;
            }
            session.run(job, runner).await
        }
        RecoveryCommand::Verify { owner, snapshot, sample, runner } => {
            let mut options = VerifyOptions::new(snapshot.or_latest());
            options.sample = sample;
            session.run(session.job(owner, Action::Verify(options))?, runner).await
        }
    }
}

fn restore_options(snapshot: String, target: Option<String>, flags: RestoreFlags) -> RestoreOptions {
    let mut options = RestoreOptions::new(snapshot);
    (options.target, options.destination, options.in_place) = (target, flags.destination, flags.in_place);
    (options.file_filter, options.name) = (flags.file_filter, flags.name);
    (options.conflict_behavior, options.dry_run) = (flags.conflict.into(), flags.dry_run);
    options
}

fn version_options(flags: VersionFlags) -> RestoreVersionOptions {
    let mut options = match flags.before {
        Some(moment) => RestoreVersionOptions::before(moment.cutoff()),
        None => RestoreVersionOptions::version("", flags.version.unwrap_or_default()),
    };
    (options.file, options.path) = (flags.file, flags.path);
    (options.in_place, options.dry_run) = (flags.in_place, flags.dry_run);
    options
}

/// Shows the plan, asks, and ties the job to the snapshot that the plan was for. Whoever only queues jobs may have no
/// way to reach Graph, and is asked without a plan.
async fn confirm_rollback(job: &mut Job, session: &mut Session<'_>, is_queued: bool) -> Result<()> {
    terminal::require_someone_to_ask()?;
    let mut rehearsal = job.clone();
    if let (Action::Rollback(options), Action::Rollback(dry)) = (&mut job.action, &mut rehearsal.action)
        && !is_queued
    {
        dry.dry_run = true;
        if let JobReport::Rollback(plan) = session.run_here(rehearsal).await? {
            terminal::aside(&text::rollback_plan(&plan).to_string());
            options.snapshot_id = plan.snapshot_id;
        }
    }
    terminal::confirm("Roll the live files back to that snapshot?").await
}
