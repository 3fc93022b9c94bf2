//! Erased owners. One who still has a drive is left out of a tenant's backup, and of a parent
//! site's, until a backup names them.

use jiff::Timestamp;

use super::state::BackupState;
use super::subsites::start_subsites;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{Admission, Admitted, Step, StepResult, erasures};
use crate::model::{NoSnapshotReason, Owner};
use crate::repository::Repository;

/// Returns the job as done, if its owner is erased and another job has started it.
pub async fn leave_out(
    admission: &Admission<'_>,
    repository: &Repository,
    run: &mut BackupState,
) -> StepResult<Option<Admitted>> {
    let Admission { services, job, .. } = admission;
    let Some(job_id) = &job.job_id else { return Ok(None) };
    if !erasures::is_child_job(services, job_id).await? {
        return Ok(None);
    }
    let Some(erased_at) = repository.erasure_history().await?.erased_since() else {
        return Ok(None);
    };
    // Each of them is a site of its own, and has not been erased with this one.
    start_subsites(services, job_id, run).await?;
    run.summary.warn(why_left_out(repository.owner(), erased_at));
    Ok(Some(run.end_early(repository, NoSnapshotReason::Erased)))
}

fn why_left_out(owner: &Owner, erased_at: Timestamp) -> String {
    let command = format!("svc {} backup {}", owner.workload(), owner.command_flag());
    format!(
        "The {owner} was erased at {erased_at:.0}, and is not backed up. `{command}` starts its \
         backups again."
    )
}

/// Records that an erased owner has been asked for by name. The step must hold the lock. Fails if
/// another job has started this one.
/// Returns whether the owner has ever been erased.
pub async fn resume(step: &Step<'_>, run: &mut BackupState) -> Result<bool> {
    let history = step.repository.erasure_history().await?;
    let Some(erased_at) = history.erased_since() else {
        return Ok(history.last_erased_at().is_some());
    };
    // The erasure has come since this job was admitted.
    if erasures::is_child_job(step, step.job.id()).await? {
        let why = why_left_out(step.repository.owner(), erased_at);
        return Err(Error::new(ErrorKind::Cancelled, why));
    }
    erasures::resume(step, &step.repository, &history, Vec::new()).await?;
    run.summary.warn(format!(
        "The earlier backups were erased at {erased_at:.0}. This one starts afresh, and backups of \
         the whole tenant follow again."
    ));
    Ok(true)
}
