//! Prunes each owner that is not on hold.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::listing::{Assignment, Assignments, assign};
use super::spared::Spared;
use super::workflow::{OwnerWork, wrong_kind};
use crate::error::{Error, Result};
use crate::jobs::{Admission, JobStep, StepResult};
use crate::model::{
    Action, JobReport, OwnerResult, PruneAllOptions, PruneCounts, PruneOptions, Selection,
    TenantPolicy, TenantResult,
};
use crate::repository::HoldKeys;
use crate::util::is_default;

pub struct PruneEach;

#[derive(Serialize, Deserialize)]
pub struct PruneRequest {
    /// With the rules that apply.
    options: PruneAllOptions,
    /// Whom the rules are for, if they are the tenant's.
    coverage: TenantPolicy,
    spared: Spared,
}

#[async_trait]
impl OwnerWork for PruneEach {
    type Request = PruneRequest;
    type Counts = PruneCounts;

    async fn request(&self, admission: &Admission<'_>) -> StepResult<PruneRequest> {
        let Admission { services, job, .. } = admission;
        let Action::PruneAll(options) = &job.action else { Err(wrong_kind())? };
        let (mut options, mut coverage) = (options.clone(), TenantPolicy::default());
        if is_default(&options.policy) {
            coverage = services.tenants.policy(&job.tenant_id).await?.without_secrets();
            options.policy = coverage.prune.clone().ok_or_else(|| {
                Error::invalid(
                    "Nothing says what to keep. Give a rule such as --keep-daily 30, or add \
                     \"prune\" to the tenant's policy.",
                )
            })?;
        }
        let spared = Spared::find(admission, coverage.exclude.clone(), &options.exclude).await?;
        Ok(PruneRequest { options, coverage, spared })
    }

    async fn assign(
        &self,
        step: &JobStep<'_>,
        request: &PruneRequest,
    ) -> Result<Assignments<PruneCounts>> {
        let PruneAllOptions { include, exclude, workloads, policy, dry_run } =
            request.options.clone();
        let action = Action::Prune(PruneOptions { dry_run, ..PruneOptions::new(policy) });
        let covered = request.coverage.selection();
        let holds = HoldKeys::read(step.bucket.store(), None).await?;
        assign(step, &Selection { include, exclude, workloads }, |stored| {
            let held = holds.cover(&stored.owner);
            let counts =
                PruneCounts { held, snapshots_kept: stored.snapshots, ..Default::default() };
            let action = if held { None } else { Some(action.clone()) };
            (covered.has_owner(&stored.owner, &stored.names) && !request.spared.has(&stored))
                .then(|| Assignment::new(stored, counts, action))
        })
        .await
    }

    async fn count(
        &self,
        _: &JobStep<'_>,
        row: &mut OwnerResult<PruneCounts>,
        report: JobReport,
    ) -> Result<()> {
        let JobReport::Prune(result) = report else { return Err(wrong_kind()) };
        row.counts = PruneCounts {
            held: false,
            snapshots_kept: result.snapshots_kept,
            snapshots_removed: result.snapshots_removed,
            versions_removed: result.versions_removed,
            freed: result.freed,
            retained: result.retained,
        };
        Ok(())
    }

    fn volume(&self, _: &PruneCounts) -> (u64, u64) {
        (0, 0)
    }

    async fn report(
        &self,
        _: &JobStep<'_>,
        PruneRequest { options, .. }: PruneRequest,
        result: TenantResult<PruneCounts>,
    ) -> Result<JobReport> {
        let (dry_run, policy) = (options.dry_run, Some(options.policy));
        Ok(JobReport::PruneAll(TenantResult { dry_run, policy, ..result }))
    }
}
