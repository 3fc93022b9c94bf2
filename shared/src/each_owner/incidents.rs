//! Undoes each open incident: rolls files back, restores missing mail in place, and closes it.

use std::collections::HashMap;

use async_trait::async_trait;

use super::listing::{Assignment, Assignments, assign};
use super::workflow::{OwnerWork, wrong_kind};
use crate::error::Result;
use crate::jobs::{Admission, JobStep, StepResult};
use crate::model::{
    Action, FileProblem, Incident, JobReport, OwnerResult, RestoreOptions, RollbackCounts,
    RollbackIncidentsOptions, RollbackOptions, Selection, TenantResult, Workload, time_in_mailbox,
};

pub struct UndoEach;

#[async_trait]
impl OwnerWork for UndoEach {
    type Request = RollbackIncidentsOptions;
    type Counts = RollbackCounts;

    async fn request(&self, admission: &Admission<'_>) -> StepResult<RollbackIncidentsOptions> {
        let Action::RollbackIncidents(options) = &admission.job.action else { Err(wrong_kind())? };
        Ok(options.clone())
    }

    async fn assign(
        &self,
        step: &JobStep<'_>,
        request: &RollbackIncidentsOptions,
    ) -> Result<Assignments<RollbackCounts>> {
        let RollbackIncidentsOptions { include, exclude, workloads, incident_ids, .. } =
            request.clone();
        let mut incidents = step.bucket.tenant_incidents().await?;
        incidents
            .retain(|it| incident_ids.as_ref().is_none_or(|ids| ids.contains(&it.incident_id)));
        // They come newest first. Undoing an owner's oldest undoes its later ones too.
        let incidents: HashMap<_, _> = incidents.iter().map(|it| (&it.owner, it)).collect();
        assign(step, &Selection { include, exclude, workloads }, |stored| {
            let incident = *incidents.get(&stored.owner)?;
            let counts = RollbackCounts {
                incident_id: incident.incident_id.clone(),
                snapshot_id: incident.last_clean_snapshot.clone(),
                back_to: incident.last_clean_at,
                ..RollbackCounts::default()
            };
            let mut assignment = Assignment::new(stored, counts, undoing(incident, request));
            if assignment.action.is_none() {
                assignment.row.problem = Some("No snapshot from before the attack is left.".into());
            }
            Some(assignment)
        })
        .await
    }

    async fn count(
        &self,
        step: &JobStep<'_>,
        row: &mut OwnerResult<RollbackCounts>,
        report: JobReport,
    ) -> Result<()> {
        let counts = &mut row.counts;
        let (dry_run, problems) = match report {
            JobReport::Rollback(result) => {
                counts.files_restored = result.files_reverted + result.files_recreated;
                counts.bytes_restored = result.bytes_restored;
                counts.items_moved_back = result.items_moved_back;
                counts.items_set_aside = result.items_set_aside;
                counts.items_not_restored = result.items_not_restored;
                counts.items_closed = result.sharing.items_closed;
                counts.estimated_cost = result.estimated_cost;
                (result.dry_run, [result.errors, result.skipped])
            }
            JobReport::Restore(result) => {
                counts.files_restored = result.files_restored;
                counts.bytes_restored = result.bytes_restored;
                counts.items_not_restored = result.files_not_restored;
                counts.estimated_cost = result.estimated_cost;
                // A rollback closes its own incident, and a restore does not.
                if !result.dry_run && result.errors.is_empty() {
                    let repository = step.bucket.repository(row.owner.clone());
                    repository.close_incident(&counts.incident_id, step.now()).await?;
                }
                (result.dry_run, [result.errors, result.skipped])
            }
            _ => return Err(wrong_kind()),
        };
        row.problem =
            problems.iter().flatten().next().map(|FileProblem { path, reason, .. }| {
                let count = counts.items_not_restored;
                format!("{count} item(s) cannot be put back. The first is {path}: {reason}")
            });
        if !dry_run {
            let incidents = step.bucket.repository(row.owner.clone()).incidents().await?;
            counts.incident_closed =
                incidents.open().all(|it| it.incident_id != counts.incident_id);
            if !counts.incident_closed {
                row.problem.get_or_insert_with(|| "Its incident is still open.".to_owned());
            }
        }
        Ok(())
    }

    fn volume(&self, counts: &RollbackCounts) -> (u64, u64) {
        (counts.files_restored, counts.bytes_restored)
    }

    async fn report(
        &self,
        step: &JobStep<'_>,
        request: RollbackIncidentsOptions,
        mut result: TenantResult<RollbackCounts>,
    ) -> Result<JobReport> {
        result.dry_run = request.dry_run;
        if request.dry_run {
            // Files share one budget, and each mailbox has its own.
            let (mail, files): (Vec<_>, Vec<_>) =
                result.owners.iter().partition(|it| it.owner.workload() == Workload::Mail);
            let cost =
                |it: &&OwnerResult<RollbackCounts>| it.counts.estimated_cost.unwrap_or_default();
            let budget = step.tenants.get(&result.tenant_id).await?.budget;
            let for_files = budget.time_for(files.iter().map(|it| cost(it).resource_units).sum());
            let for_mail = mail.iter().map(|it| time_in_mailbox(cost(it).requests));
            result.estimated_seconds = Some(for_mail.fold(for_files, Ord::max).as_secs());
        }
        Ok(JobReport::RollbackIncidents(result))
    }
}

/// Returns the action that undoes an incident, or `None` if no clean snapshot is left.
fn undoing(incident: &Incident, request: &RollbackIncidentsOptions) -> Option<Action> {
    let RollbackIncidentsOptions { sharing, dry_run, .. } = *request;
    let clean = incident.last_clean_snapshot.as_ref()?;
    Some(if incident.owner.workload() == Workload::Mail {
        Action::Restore(RestoreOptions { in_place: true, dry_run, ..RestoreOptions::new(clean) })
    } else {
        Action::Rollback(RollbackOptions { sharing, dry_run, ..RollbackOptions::new(clean) })
    })
}
