//! Verifying, pruning, rolling back and drilling a whole tenant.

use super::Svc;
use super::files::wrong_report;
use crate::error::Result;
use crate::model::{
    Action, DrillOptions, DrillResult, Job, JobReport, PruneAllOptions, PruneCounts,
    RollbackCounts, RollbackIncidentsOptions, TenantResult, VerifyAllOptions, VerifyCounts,
};

impl Svc {
    /// Verifies the newest snapshot of every owner and site in the store, leavers included. One
    /// that fails stops no other.
    pub async fn verify_all(
        &self,
        options: VerifyAllOptions,
    ) -> Result<TenantResult<VerifyCounts>> {
        match self.run_for_tenant(Action::VerifyAll(options)).await? {
            JobReport::VerifyAll(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Prunes every owner and site in the store that is not on hold, leavers included. One that
    /// fails stops no other.
    pub async fn prune_all(&self, options: PruneAllOptions) -> Result<TenantResult<PruneCounts>> {
        match self.run_for_tenant(Action::PruneAll(options)).await? {
            JobReport::PruneAll(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Takes each owner that has an open incident back to its own last clean snapshot, and closes
    /// the incident. After an interruption, calling it again does the rest.
    pub async fn rollback_incidents(
        &self,
        options: RollbackIncidentsOptions,
    ) -> Result<TenantResult<RollbackCounts>> {
        match self.run_for_tenant(Action::RollbackIncidents(options)).await? {
            JobReport::RollbackIncidents(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Restores a random sample of the backups into a test account, reads it back, compares it,
    /// removes it, and records the result.
    pub async fn drill(&self, options: DrillOptions) -> Result<DrillResult> {
        match self.run_for_tenant(Action::Drill(options)).await? {
            JobReport::Drill(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Runs a job for the whole tenant in this process.
    pub(super) async fn run_for_tenant(&self, action: Action) -> Result<JobReport> {
        self.run(Job::for_tenant(self.tenant_id()?.clone(), action)).await
    }
}
