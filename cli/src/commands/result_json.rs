//! A job's report as `--json` prints it: the bare result, with `healthy` saying whether the exit
//! code is 0.

use serde::ser::{Serialize, Serializer};
use svc_shared::{JobReport, Workload};

/// Adds a `healthy` field to a result that has none.
#[derive(serde::Serialize)]
pub struct WithHealth<'a, T> {
    pub healthy: bool,
    #[serde(flatten)]
    pub result: &'a T,
}

/// Serialises a report without the tag that names its kind of job.
pub struct BareResult<'a>(pub &'a JobReport);

impl BareResult<'_> {
    fn with_health<'a, T>(&self, result: &'a T) -> WithHealth<'a, T> {
        WithHealth { healthy: self.0.exit_code() == 0, result }
    }
}

impl Serialize for BareResult<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            JobReport::Backup(results) => match results.as_slice() {
                [result] if result.owner.workload() != Workload::Site => {
                    result.serialize(serializer)
                }
                sites => sites.serialize(serializer),
            },
            JobReport::BackupAll(result) => result.serialize(serializer),
            JobReport::Restore(result) => self.with_health(result).serialize(serializer),
            JobReport::RestoreVersion(result) => self.with_health(result).serialize(serializer),
            JobReport::Rollback(result) => self.with_health(result).serialize(serializer),
            JobReport::Verify(result) => self.with_health(result).serialize(serializer),
            JobReport::Prune(result) => self.with_health(result).serialize(serializer),
            JobReport::Delete(result) => self.with_health(result).serialize(serializer),
            JobReport::VerifyAll(result) => self.with_health(result).serialize(serializer),
            JobReport::PruneAll(result) => self.with_health(result).serialize(serializer),
            JobReport::Drill(result) => self.with_health(result).serialize(serializer),
            JobReport::RollbackIncidents(result) => self.with_health(result).serialize(serializer),
            JobReport::Replicate(result) | JobReport::Rehydrate(result) => {
                self.with_health(result).serialize(serializer)
            }
            other => self.with_health(other).serialize(serializer),
        }
    }
}
