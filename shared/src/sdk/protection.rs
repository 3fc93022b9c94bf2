//! Looking after the backups themselves: the key, locks, and erasure.

use super::files::wrong_report;
use super::{Files, Svc};
use crate::error::Result;
use crate::model::{Action, DeleteOptions, DeleteResult, Job, JobReport, PurgeOptions};

impl Svc {
    /// Empties the tenant's bucket, stopping its other jobs first. The data key goes last, and only if nothing else is
    /// left. The bucket itself stays.
    pub async fn purge(&self) -> Result<DeleteResult> {
        deletion(self.run(Job::for_tenant(self.tenant_id()?.clone(), Action::Purge(PurgeOptions::default()))).await?)
    }
}

impl Files<'_> {
    /// Erases every version of all that is stored for an owner or site, stopping its other jobs first. What Object Lock
    /// retains is no error: see [`DeleteResult::is_complete`].
    pub async fn delete_data(&self, owner: &str) -> Result<DeleteResult> {
        deletion(self.run(owner, Action::Delete(DeleteOptions::everything())).await?)
    }

    /// Deletes a snapshot's manifest. Its blobs stay until a prune.
    pub async fn delete_snapshot(&self, owner: &str, snapshot: &str) -> Result<DeleteResult> {
        deletion(self.run(owner, Action::Delete(DeleteOptions::snapshot(snapshot))).await?)
    }
}

fn deletion(report: JobReport) -> Result<DeleteResult> {
    match report {
        JobReport::Delete(result) => Ok(result),
        _ => Err(wrong_report()),
    }
}
