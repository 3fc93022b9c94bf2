//! Verifies the newest snapshot of each owner.

use async_trait::async_trait;

use super::listing::{Assignment, Assignments, assign};
use super::workflow::{OwnerWork, wrong_kind};
use crate::error::Result;
use crate::jobs::{Admission, JobStep, StepResult};
use crate::model::{
    Action, JobReport, OwnerResult, Selection, TenantResult, VerifyAllOptions, VerifyCounts,
    VerifyOptions,
};

pub struct VerifyEach;

#[async_trait]
impl OwnerWork for VerifyEach {
    type Request = VerifyAllOptions;
    type Counts = VerifyCounts;

    async fn request(&self, admission: &Admission<'_>) -> StepResult<VerifyAllOptions> {
        let Action::VerifyAll(options) = &admission.job.action else { Err(wrong_kind())? };
        Ok(options.clone())
    }

    async fn assign(
        &self,
        step: &JobStep<'_>,
        request: &VerifyAllOptions,
    ) -> Result<Assignments<VerifyCounts>> {
        let VerifyAllOptions { include, exclude, workloads, sample } = request.clone();
        let action = Action::Verify(VerifyOptions { sample, ..VerifyOptions::new("latest") });
        assign(step, &Selection { include, exclude, workloads }, |stored| {
            Some(Assignment::new(stored, VerifyCounts::default(), Some(action.clone())))
        })
        .await
    }

    async fn count(
        &self,
        _: &JobStep<'_>,
        row: &mut OwnerResult<VerifyCounts>,
        report: JobReport,
    ) -> Result<()> {
        let JobReport::Verify(result) = report else { return Err(wrong_kind()) };
        row.problem = result.problem();
        row.counts = VerifyCounts {
            snapshot_id: Some(result.snapshot_id),
            suspect: false,
            total_checked: result.total_checked,
            passed: result.passed,
            bytes_checked: result.bytes_checked,
            files_not_sampled: result.files_not_sampled,
            files_not_current: result.files_stale + result.files_never_stored,
        };
        Ok(())
    }

    fn volume(&self, counts: &VerifyCounts) -> (u64, u64) {
        (counts.total_checked, counts.bytes_checked)
    }

    async fn report(
        &self,
        step: &JobStep<'_>,
        _: VerifyAllOptions,
        mut result: TenantResult<VerifyCounts>,
    ) -> Result<JobReport> {
        let incidents = step.bucket.tenant_incidents().await?;
        for row in &mut result.owners {
            row.counts.suspect = incidents.iter().any(|incident| incident.owner == row.owner);
        }
        Ok(JobReport::VerifyAll(result))
    }
}
