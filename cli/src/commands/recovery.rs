//! `restore`, `list-versions`, `restore-version`, `rollback` and `verify`.

use svc_shared::{
    Action, Conflict, Error, ErrorKind, Job, Percent, RestoreOptions, RestoreVersionOptions,
    Result, RollbackOptions, Settings, Svc, VerifyOptions,
};

use super::Session;
use crate::args::{
    RecoveryCommand, RestoreFlags, RestoreTarget, Runner, VersionFlags, Which, WorkloadFlags,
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
            session.aim(&mut options, target.into(), runner)?;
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

impl Session<'_> {
    /// Puts into the options where a restore goes. A job that runs here names another tenant by a
    /// settings file, and a queued one by its id.
    pub fn aim(
        &mut self,
        options: &mut RestoreOptions,
        target: RestoreTarget,
        runner: Runner,
    ) -> Result<()> {
        let invalid = |message: &str| Error::new(ErrorKind::InvalidInput, message);
        options.target = target.owner;
        for (old, new) in target.libraries {
            if options.libraries.insert(old.clone(), new).is_some() {
                return Err(invalid(&format!("The library \"{old}\" is mapped twice. Keep one.")));
            }
        }
        match (target.tenant.target_config, target.tenant.target_tenant, runner.queue) {
            (None, None, _) => {}
            (None, id, true) => options.target_tenant = id,
            (Some(file), _, false) => {
                let (svc, id) = self.svc.with_target_tenant(Settings::from_file(&file)?)?;
                (self.svc, options.target_tenant) = (svc, Some(id));
            }
            _ => {
                return Err(invalid(
                    "A restore that runs here takes --target-config FILE. One with --queue takes \
                     --target-tenant ID, a tenant that is registered in the stack, because \
                     credentials never travel in a message.",
                ));
            }
        }
        Ok(())
    }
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
    if options.target.is_none() || options.dry_run || options.conflict_behavior != Conflict::Replace
    {
        return false;
    }
    if options.target_tenant.is_some() {
        return true;
    }
    match svc.files(subject.workload).describe_restore(&subject.owner, options).await {
        Ok(parties) => parties.target.is_none_or(|target| target.owner != parties.source.owner),
        Err(_) => true,
    }
}
