//! Admitting a backup: finding its owner and drives, before any lock is taken.

use std::collections::BTreeMap;

use super::history::finish_if_filled;
use super::no_change::finish_if_unchanged;
use crate::backup::erased;
use crate::backup::provision::{check_retention, provision};
use crate::backup::state::{BackupPhase, BackupState};
use crate::error::{Error, ErrorKind};
use crate::format::Profile;
use crate::jobs::{Admission, Admitted, StepResult, lookup};
use crate::model::{BackupOptions, BackupSummary, DirectorySite, Owner};
use crate::repository::Repository;
use crate::source::{Discovery, ResolvedOwner, Source, SourceError};

const PROFILE_ATTEMPTS: u32 = 2;

/// Returns the job's first checkpoint, or its result if there is nothing to do. Everything that can
/// be wrong with the request shows before the bucket or the key is made. `found` is given the owner
/// as soon as that is known.
pub async fn admit(
    admission: &Admission<'_>,
    options: &BackupOptions,
    found: &mut Option<Owner>,
) -> StepResult<Admitted> {
    let key = admission.key.clone()?;
    let warnings = check_retention(admission, options).await?;
    let subject = admission.subject()?;
    let bucket = key.clone().map(|key| admission.bucket(key));
    let ResolvedOwner { owner, profile } =
        lookup::live_owner(bucket.as_ref(), admission.graph, subject.workload, &subject.owner)
            .await?;
    *found = Some(owner.clone());
    let repository = bucket.map(|bucket| bucket.repository(owner.clone()));
    let mut source = admission.source_for(owner.workload());
    source.cover(options);

    let discovered_at = admission.services.now();
    let discovery = find_drives(&*source, &owner, repository.as_ref()).await?;
    let mut summary = BackupSummary { warnings, ..BackupSummary::default() };
    let subsites = find_subsites(&*source, &owner, options, &mut summary).await?;
    let profile = if profile.is_some() || options.history_only {
        profile
    } else {
        find_profile(&*source, &owner).await?
    };
    let mut run = BackupState {
        options: options.clone(),
        profile,
        discovery,
        discovered_at,
        subsites,
        summary,
        no_change_check: None,
        phase: BackupPhase::Waiting,
        first_summary: None,
        is_second_attempt: false,
        has_kept_downloads: false,
        missing_drives: BTreeMap::new(),
        subsite_jobs: 0,
        runner: admission.services.runner.clone(),
    };
    if options.history_only {
        let tenant = admission.tenant;
        let repository = repository.ok_or_else(|| tenant.key_cache.no_backups(&*tenant.store))?;
        return match finish_if_filled(&repository, &mut run).await? {
            Some(done) => Ok(done),
            None => Ok(Admitted::new(&repository, Some(&owner), &run)?),
        };
    }
    if let Some(repository) = &repository {
        if let Some(done) = finish_if_unchanged(admission, &*source, repository, &mut run).await? {
            return Ok(done);
        }
        if let Some(done) = erased::leave_out(admission, repository, &mut run).await? {
            return Ok(done);
        }
    }
    let key = provision(admission, options, key).await?;
    Ok(Admitted::new(&admission.bucket(key), Some(&owner), &run)?)
}

/// If the owner is gone and has backups, the error says that those are safe.
async fn find_drives(
    source: &dyn Source,
    owner: &Owner,
    repository: Option<&Repository>,
) -> StepResult<Discovery> {
    match (source.drives(owner).await, repository) {
        (Err(SourceError::Fatal(error)), Some(repository))
            if error.kind() == ErrorKind::NotFound && repository.read_cursor().await?.is_some() =>
        {
            let noun = owner.workload().owner_noun();
            let message =
                format!("{error} This {noun} has been backed up before; its snapshots are kept.");
            Err(Error::not_found(message).into())
        }
        (discovery, _) => Ok(discovery?),
    }
}

/// A list that cannot be read only makes the run unhealthy if the subsites were asked for.
async fn find_subsites(
    source: &dyn Source,
    owner: &Owner,
    options: &BackupOptions,
    summary: &mut BackupSummary,
) -> StepResult<Vec<DirectorySite>> {
    if options.history_only || (options.ignore_subsites && !options.include_subsites) {
        return Ok(Vec::new());
    }
    let error = match source.subsites(owner).await {
        Err(error) if error.is_local() => error,
        subsites => return Ok(subsites?),
    };
    let problem = format!("The subsites could not be listed: {error}.");
    if options.include_subsites {
        summary.fail(problem);
    } else {
        summary.warn(problem);
    }
    Ok(Vec::new())
}

/// A backup does without the name, as when the application may not read the directory.
async fn find_profile(source: &dyn Source, owner: &Owner) -> StepResult<Option<Profile>> {
    match source.briefly(PROFILE_ATTEMPTS).profile(owner).await {
        Err(error) if error.is_local() => Ok(None),
        profile => Ok(Some(profile?)),
    }
}
