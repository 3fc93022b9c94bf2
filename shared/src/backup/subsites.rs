//! Starting the backups of a site's subsites.

use super::state::BackupState;
use crate::jobs::{ChildJob, JobRecord, Services, StepResult, child_id, start_child};
use crate::model::{Action, Owner, Workload};

/// Starts a job for each subsite, if the run is to include them. Each of those in turn starts the
/// ones below it. Safe to repeat.
pub async fn start_subsites(
    services: &Services,
    job_id: &str,
    run: &mut BackupState,
) -> StepResult<()> {
    if !run.options.include_subsites || run.subsites.is_empty() {
        return Ok(());
    }
    let parent = JobRecord::load(services, job_id).await?;
    for (number, site) in (1..).zip(&run.subsites) {
        let child = ChildJob {
            job_id: child_id(job_id, number),
            owner: Owner::new(Workload::Site, &site.id),
            action: Action::Backup(run.options.clone()),
            requested_by: None,
        };
        start_child(services, &parent, child).await?;
    }
    let count = run.subsites.len() as u32;
    run.subsite_jobs = count;
    JobRecord::update(services, job_id, |job| {
        job.status.child_jobs = job.status.child_jobs.max(count)
    })
    .await?;
    Ok(())
}
