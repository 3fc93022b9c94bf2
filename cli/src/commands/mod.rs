//! The commands: each calls the SDK and returns what to print.

pub mod audit;
mod backup;
mod browse;
pub mod completions;
pub mod config;
pub mod directory;
pub mod doctor;
pub mod files;
pub mod health;
pub mod job_file;
pub mod jobs;
pub mod protection;
mod recovery;
pub mod replica;
mod session;
pub mod tenants;
pub mod upkeep;

use serde::Serialize;
use svc_shared::{
    BackupAllResult, BackupResult, DeleteResult, JobReport, PruneResult, ReplicaResult, RestoreResult, Result,
    RollbackResult, Svc, VerifyResult, VersionRestoreResult, Workload,
};

use self::config::settings;
use self::session::Session;
use crate::args::Tenant;

async fn connect(tenant: Tenant) -> Result<Svc> {
    Svc::connect(settings(tenant)?).await
}

/// A report as `--json` prints it: the bare result, which for a site backup is a list.
#[derive(Serialize)]
#[serde(untagged)]
enum BareResult<'a> {
    DriveBackup(&'a BackupResult),
    SiteBackup(&'a [BackupResult]),
    BackupAll(&'a BackupAllResult),
    Restore(&'a RestoreResult),
    RestoreVersion(&'a VersionRestoreResult),
    Rollback(&'a RollbackResult),
    Verify(&'a VerifyResult),
    Prune(&'a PruneResult),
    Delete(&'a DeleteResult),
    Replica(&'a ReplicaResult),
    Other(&'a JobReport),
}

impl<'a> From<&'a JobReport> for BareResult<'a> {
    fn from(report: &'a JobReport) -> Self {
        match report {
            JobReport::Backup(results) => match results.as_slice() {
                [result] if result.owner.workload() == Workload::Drive => Self::DriveBackup(result),
                results => Self::SiteBackup(results),
            },
            JobReport::BackupAll(result) => Self::BackupAll(result),
            JobReport::Restore(result) => Self::Restore(result),
            JobReport::RestoreVersion(result) => Self::RestoreVersion(result),
            JobReport::Rollback(result) => Self::Rollback(result),
            JobReport::Verify(result) => Self::Verify(result),
            JobReport::Prune(result) => Self::Prune(result),
            JobReport::Delete(result) => Self::Delete(result),
            JobReport::Replicate(result) | JobReport::Rehydrate(result) => Self::Replica(result),
            other => Self::Other(other),
        }
    }
}
