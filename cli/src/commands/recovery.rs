//! `restore`, `list-versions`, `restore-version`, `rollback` and `verify`.

use svc_shared::{
    Action, Conflict, Error, ErrorKind, Job, Percent, RestoreOptions, RestoreVersionOptions,
    Result, RollbackOptions, Svc, VerifyOptions,
};

use super::Session;
use crate::args::{
    RecoveryCommand, RestoreFlags, RestoreTarget, VersionFlags, Which, WorkloadFlags,
};
use crate::outcome::Outcome;
use crate::{terminal, text};

pub async fn run<W: WorkloadFlags>(
    command: RecoveryCommand<W>,
    mut session: Session<'_>,
) -> Result<Outcome> {
    match command {
        RecoveryCommand::Restore { owner, snapshot, target, flags, yes, runner } => {
            let mut options = restore_options(snapshot.or_latest(), flags);
            aim(&mut options, target.into())?;
            let job = session.job(owner, Action::Restore(options))?;
            // Without a terminal this goes ahead, as scripts expect.
            let must_ask = !yes
                && terminal::has_someone_to_ask()
                && session
                    .signals
                    .or_stop(async { Ok(may_overwrite_anothers_files(&session.svc, &job).await) })
                    .await?;
            session.run_if_confirmed(job, runner, !must_ask).await
        }
        RecoveryCommand::ListVersions { owner, path } => {
            let (files, owner) = (session.svc.files(W::WORKLOAD), owner.into_owner());
            let versions = session.signals.or_stop(files.list_versions(&owner, &path)).await?;
            Outcome::new(&versions, text::versions(&versions))
        }
        RecoveryCommand::RestoreVersion { owner, flags, runner } => {
            session
                .run(session.job(owner, Action::RestoreVersion(version_options(flags)))?, runner)
                .await
        }
        RecoveryCommand::Rollback { owner, snapshot, path, sharing, dry_run, yes, runner } => {
            let mut options = RollbackOptions::new(snapshot.or_latest());
            options.path = path;
            options.sharing = sharing.into();
            options.dry_run = dry_run;
            session
                .run_if_confirmed(
                    session.job(owner, Action::Rollback(options))?,
                    runner,
                    yes || dry_run,
                )
                .await
        }
        RecoveryCommand::Verify { owner, snapshot, sample, runner } => {
            session.run(session.job(owner, verification(snapshot, sample))?, runner).await
        }
    }
}

/// Returns the action that verifies a snapshot, or a sample of it.
pub fn verification(snapshot: Which, sample: Option<Percent>) -> Action {
    let mut options = VerifyOptions::new(snapshot.or_latest());
    options.sample = sample;
    Action::Verify(options)
}

/// Puts into the options where a restore goes.
fn aim(options: &mut RestoreOptions, target: RestoreTarget) -> Result<()> {
    options.target = target.owner;
    for (old, new) in target.libraries {
        if options.libraries.insert(old.clone(), new).is_some() {
            let message = format!("The library \"{old}\" is mapped twice. Keep one.");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
    }
    Ok(())
}

fn restore_options(snapshot: String, flags: RestoreFlags) -> RestoreOptions {
    let mut options = RestoreOptions::new(snapshot);
    (options.destination, options.in_place) = (flags.destination, flags.in_place);
    (options.file_filter, options.name) = (flags.paths, flags.name);
    (options.conflict_behavior, options.dry_run) = (flags.conflict.into(), flags.dry_run);
    options.sharing = flags.sharing.into();
    options
}

fn version_options(flags: VersionFlags) -> RestoreVersionOptions {
    let mut options = match flags.before {
        Some(moment) => RestoreVersionOptions::before(moment.cutoff()),
        None => RestoreVersionOptions::version("", flags.version.unwrap_or_default()),
    };
    (options.file, options.path) = match options.version_id {
        Some(_) => (flags.file.or(flags.path), None),
        None => (flags.file, flags.path),
    };
    (options.in_place, options.dry_run) = (flags.in_place, flags.dry_run);
    options.sharing = flags.sharing.into();
    options
}

/// The target is someone else unless both names are found to be one owner's.
async fn may_overwrite_anothers_files(svc: &Svc, job: &Job) -> bool {
    let (Action::Restore(options), Some(subject)) = (&job.action, &job.subject) else {
        return false;
    };
    let Some(target) = &options.target else { return false };
    if options.dry_run || options.conflict_behavior != Conflict::Replace {
        return false;
    }
    let files = svc.files(subject.workload);
    match tokio::try_join!(files.describe(&subject.owner), files.describe(target)) {
        Ok((source, target)) => source.owner != target.owner,
        Err(_) => true,
    }
}
