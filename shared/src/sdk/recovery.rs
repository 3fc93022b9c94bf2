//! Getting the files of one user or site back, and checking that they can be.

use super::Files;
use super::files::wrong_report;
use crate::browse::list_versions;
use crate::error::Result;
use crate::model::{
    Action, FileVersion, JobReport, RestoreOptions, RestoreResult, RestoreVersionOptions,
    RestoreVersionResult, RollbackOptions, RollbackResult, VerifyOptions, VerifyResult,
};

impl Files<'_> {
    /// Reads, authenticates and hashes the files of a snapshot, which is named or given as
    /// [`VerifyOptions`]. All that it writes to the store is a mark on each damaged blob, so that
    /// the next backup repairs it.
    pub async fn verify(
        &self,
        owner: &str,
        snapshot: impl Into<VerifyOptions>,
    ) -> Result<VerifyResult> {
        match self.run(owner, Action::Verify(snapshot.into())).await? {
            JobReport::Verify(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Uploads a snapshot's files and folders.
    pub async fn restore(&self, owner: &str, options: RestoreOptions) -> Result<RestoreResult> {
        let asked = options.clone();
        match self
            .run(owner, Action::Restore(options))
            .await
            .map_err(|error| asked.explain(error.naming_filter(&asked.file_filter)))?
        {
            JobReport::Restore(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// The stored versions of a file, newest first. It is named by its path or id, and may have
    /// been deleted since.
    pub async fn list_versions(&self, owner: &str, file: &str) -> Result<Vec<FileVersion>> {
        list_versions(&self.open(owner).await?, file).await
    }

    /// Uploads older versions of files, into the drives that they came from.
    pub async fn restore_version(
        &self,
        owner: &str,
        options: RestoreVersionOptions,
    ) -> Result<RestoreVersionResult> {
        match self.run(owner, Action::RestoreVersion(options)).await? {
            JobReport::RestoreVersion(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Makes the live drives match a snapshot, by changing only what differs. Nothing is deleted.
    pub async fn rollback(&self, owner: &str, options: RollbackOptions) -> Result<RollbackResult> {
        match self.run(owner, Action::Rollback(options)).await? {
            JobReport::Rollback(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }
}
