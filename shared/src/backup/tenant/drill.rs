//! Runs the policy's drill once the backups are done, if one is due.

use std::time::Duration;

use super::state::{TenantBackupState, TenantPhase};
use crate::clock::TimeExt;
use crate::error::{Result, TARGET};
use crate::jobs::{Halt, JobRecord, JobStep, StepResult, publish};
use crate::model::{Action, DrillOptions, DrillPolicy, Job, JobState};

/// Backups do not end at the same time each night, and a weekly drill should keep its weekday.
const LEEWAY: Duration = Duration::from_secs(12 * 3600);

/// Returns the phase that follows the backups.
pub async fn next_phase(step: &JobStep<'_>, run: &TenantBackupState) -> Result<TenantPhase> {
    Ok(match &run.policy.drill {
        Some(policy) if !run.result.partial && is_due(step, policy).await? => TenantPhase::Drilling,
        _ => TenantPhase::Done,
    })
}

/// One that has failed is repeated after each backup, so that the runs stay red until one passes.
async fn is_due(step: &JobStep<'_>, policy: &DrillPolicy) -> Result<bool> {
    let interval = policy.interval().saturating_sub(LEEWAY);
    let (log, now) = (step.bucket.drill_log().await?, step.now());
    Ok(log.drills.first().is_none_or(|last| {
        !last.passed || last.began_at.after(interval) <= now || last.began_at.lies_ahead_of(now)
    }))
}

/// Returns the id of the drill of the run with this id.
pub fn job_id(run_id: &str) -> String {
    format!("{run_id}.drill")
}

/// Starts the drill, and polls until it can be counted.
pub async fn advance(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<()> {
    let id = job_id(step.job.id());
    let status = match JobRecord::find(step, &id).await? {
        Some(job) if job.status.state.has_ended() => job.status,
        Some(job) if !job.is_overdue(step) => return Err(Halt::Poll(None)),
        _ => {
            let action = Action::Drill(DrillOptions::default());
            let job = Job {
                requested_by: run.requested_by.clone(),
                sender: step.job.status.sender.clone(),
                ..Job::for_tenant(step.job.status.tenant_id.clone(), action)
            };
            publish(step, &id, &job, None).await?;
            return Err(Halt::Poll(None));
        }
    };
    let result = &mut run.result;
    result.usage.add(status.usage);
    result.drill_passed = Some(status.state == JobState::Finished && status.exit_code == Some(0));
    if result.drill_passed == Some(false) {
        let target = run.policy.drill.as_ref().map_or(TARGET, |drill| &drill.target_owner);
        let why = status.error.map_or(format!("`svc jobs show {id}` says why."), |it| {
            it.filling(TARGET, target).to_string()
        });
        result.errors.push(format!("The drill did not pass. {why}"));
    }
    run.phase = TenantPhase::Done;
    Ok(())
}
