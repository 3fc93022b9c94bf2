//! Proves that the backups restore. Each sampled owner gets an ordinary restore into the test
//! account, whose outcome is then read back and compared with what is stored.

mod compare;
mod folder;
mod sample;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use self::folder::DrillFolder;
use super::listing::Assignments;
use super::spared::Spared;
use super::workflow::{OwnerWork, wrong_kind};
use crate::error::{Error, Result};
use crate::format::VerificationRecord;
use crate::jobs::{Admission, JobRecord, JobStep, StepResult, authority, lookup};
use crate::model::{
    Action, DrillCounts, DrillOptions, DrillResult, DrillSummary, FileProblem, JobReport, Owner,
    OwnerDrill, OwnerResult, RestoreOptions, TenantResult, Workload,
};
use crate::repository::Bucket;
use crate::source::Presence;
use crate::util::in_parallel;

pub struct Drill;

/// A drill, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct DrillRequest {
    options: DrillOptions,
    /// The test account's id.
    user_id: String,
    spared: Spared,
    warnings: Vec<String>,
}

#[async_trait]
impl OwnerWork for Drill {
    type Request = DrillRequest;
    type Counts = DrillCounts;

    async fn request(&self, admission: &Admission<'_>) -> StepResult<DrillRequest> {
        let Admission { services, job, graph, .. } = admission;
        let Action::Drill(options) = &job.action else { Err(wrong_kind())? };
        let policy = services.tenants.policy(&job.tenant_id).await?.drill;
        let excluded = policy.as_ref().map(|it| it.exclude.clone()).unwrap_or_default();
        let mut options = options.clone().or(policy);
        options.validate()?;
        authority::check_restore_to_others(services)?;
        let restore = RestoreOptions {
            target: options.target_owner.clone(),
            ..RestoreOptions::new("latest")
        };
        let bucket = admission.existing_bucket()?;
        let user = lookup::restore_target(&bucket, graph, Workload::Drive, &restore).await?;
        let user_id = user.ok_or_else(wrong_kind)?.id().to_owned();
        let mut warnings = fit_to_account(admission, &bucket, &user_id, &mut options).await?;
        let mut spared = Spared::find(admission, excluded, &options.exclude).await?;
        warnings.append(&mut spared.warnings);
        Ok(DrillRequest { options, user_id, spared, warnings })
    }

    async fn assign(
        &self,
        step: &JobStep<'_>,
        request: &DrillRequest,
    ) -> Result<Assignments<DrillCounts>> {
        let folder = DrillFolder::of(step, request);
        let assignments = sample::choose(step, request, &folder).await?;
        folder.announce(step, assignments.owners.iter().map(|it| &it.row.owner)).await?;
        Ok(assignments)
    }

    async fn count(
        &self,
        _: &JobStep<'_>,
        row: &mut OwnerResult<DrillCounts>,
        report: JobReport,
    ) -> Result<()> {
        let JobReport::Restore(result) = report else { return Err(wrong_kind()) };
        row.counts.bytes_restored = result.bytes_restored;
        if let Some(FileProblem { path, reason, .. }) =
            result.errors.iter().chain(&result.skipped).next()
        {
            row.problem = Some(format!("{path} was not restored: {reason}"));
        }
        Ok(())
    }

    async fn inspect(
        &self,
        step: &JobStep<'_>,
        (action, job): (&Action, &JobRecord),
        row: &mut OwnerResult<DrillCounts>,
    ) -> StepResult<()> {
        let Action::Restore(restore) = action else { Err(wrong_kind())? };
        row.counts.restored_between = job.status.ended_at.map(|end| (job.status.created_at, end));
        compare::compare(&step.of(row.owner.clone()), restore, row).await
    }

    async fn conclude(&self, step: &JobStep<'_>, _: &DrillRequest) -> StepResult<Vec<String>> {
        folder::remove_finished(step).await
    }

    async fn release(&self, step: &JobStep<'_>) {
        folder::try_to_remove_own(step).await;
    }

    fn volume(&self, counts: &DrillCounts) -> (u64, u64) {
        (counts.items_identical + counts.items_rewritten, counts.bytes_restored)
    }

    async fn report(
        &self,
        step: &JobStep<'_>,
        request: DrillRequest,
        sample: TenantResult<DrillCounts>,
    ) -> Result<JobReport> {
        let drilled_at = step.job.status.created_at;
        let sum = |of: fn(&DrillCounts) -> u64| sample.owners.iter().map(|it| of(&it.counts)).sum();
        let spans = sample.owners.iter().filter_map(|it| it.counts.restored_between);
        let summary = DrillSummary {
            job_id: step.job.id().to_owned(),
            began_at: drilled_at,
            passed: sample.is_complete(),
            owners: sample.owners.len() as u64,
            items: sum(|it| it.items),
            items_identical: sum(|it| it.items_identical),
            items_rewritten: sum(|it| it.items_rewritten),
            bytes_restored: sum(|it| it.bytes_restored),
            restore_seconds: covered_time(spans.collect()).as_secs_f64(),
        };
        let notes = sample.owners.iter().map(|row| async move {
            let (passed, items) = (row.problem.is_none(), row.counts.items);
            let drill = Some(OwnerDrill { drilled_at, passed, items });
            let note =
                |record: Option<_>| VerificationRecord { drill, ..record.unwrap_or_default() };
            step.bucket.repository(row.owner.clone()).update_verification(note).await
        });
        in_parallel(step.limits.requests_at_once, notes).await?;
        if summary.owners > 0 {
            step.bucket.update_drill_log(|log| log.add(summary.clone())).await?;
        }
        let mut warnings = request.warnings;
        for incident in step.bucket.tenant_incidents().await? {
            let rows = sample.owners.iter().filter(|row| row.owner == incident.owner);
            warnings.extend(rows.map(|row| {
                format!("The sample of {} may be of attacked data: see `svc incidents`.", row.name)
            }));
        }
        Ok(JobReport::Drill(DrillResult { summary, sample, warnings }))
    }
}

/// Fails if the test account cannot take what is asked for, which would say nothing of the backups.
/// Mail that was not asked for by name is left out instead, with a warning.
async fn fit_to_account(
    admission: &Admission<'_>,
    bucket: &Bucket,
    user_id: &str,
    options: &mut DrillOptions,
) -> StepResult<Vec<String>> {
    let is_unchosen = options.workloads.is_empty();
    if is_unchosen || options.workloads.iter().any(|it| *it != Workload::Mail) {
        admission.target().primary_drive(user_id).await?;
    }
    if !(is_unchosen || options.workloads.contains(&Workload::Mail))
        || bucket.visited(Workload::Mail).await?.is_empty()
    {
        return Ok(Vec::new());
    }
    let mailbox = Owner::Mailbox(user_id.to_owned());
    let presence = admission.source_for(Workload::Mail).presence(&mailbox).await;
    match presence.map_err(|it| it.essential("open the test mailbox", "Mail.ReadWrite"))? {
        Presence::Missing if is_unchosen => {
            options.workloads = vec![Workload::Drive, Workload::Site];
            Ok(vec!["No mail was sampled, since the test account has no mailbox.".to_owned()])
        }
        Presence::Missing => {
            let message = "The test account has no mailbox. Give it a licence, or name another.";
            Err(Error::not_found(message).into())
        }
        _ => Ok(Vec::new()),
    }
}

/// Returns the time that lies within any of the spans.
fn covered_time(mut spans: Vec<(Timestamp, Timestamp)>) -> SignedDuration {
    spans.sort_unstable();
    let (mut covered, mut reached) = (SignedDuration::ZERO, Timestamp::MIN);
    for (start, end) in spans {
        let start = start.max(reached);
        reached = end.max(start);
        covered += reached.duration_since(start);
    }
    covered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_several_restores_run_counts_once() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let spans = [(20, 25), (0, 10), (2, 4), (8, 12)].map(|(start, end)| (at(start), at(end)));
        assert_eq!(covered_time(spans.into()).as_secs(), 17);
    }
}
