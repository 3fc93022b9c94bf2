//! Getting the files of one user or site back, and checking that they can be.

use std::sync::Arc;

use super::files::wrong_report;
use super::{Files, Svc};
use crate::browse::list_versions;
use crate::error::{Error, Result};
use crate::graph::GraphClient;
use crate::jobs::Tenants;
use crate::model::{
    Action, FileVersion, JobReport, RestoreOptions, RestoreResult, RestoreVersionOptions,
    RestoreVersionResult, RollbackOptions, RollbackResult, TenantId, VerifyOptions, VerifyResult,
};
use crate::settings::Settings;

impl Svc {
    /// Returns the same backups, with one more of [`Settings::target_tenants`], and its id for
    /// [`RestoreOptions::target_tenant`]. Fails with `Config` if `target` names no tenant.
    pub fn with_target_tenant(&self, target: Settings) -> Result<(Self, TenantId)> {
        let id = target.tenant_id.clone().ok_or_else(|| {
            Error::config(
                "The settings of the target tenant have no tenant_id. Give its tenant_id, \
                 client_id, and client_secret or client_certificate.",
            )
        })?;
        let mut settings = self.settings().clone();
        settings.target_tenants.insert(id.clone(), target);
        Ok((self.with_settings(settings), id))
    }

    /// Returns the Graph client of a job that restores into `target`, or else of this tenant.
    pub(super) async fn graph_for(&self, target: Option<&TenantId>) -> Result<Arc<GraphClient>> {
        let tenants: &(dyn Tenants + 'static) = &*self.0.configured;
        tenants.graph_for(self.tenant_id()?, target).await
    }
}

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
        let filters = options.file_filter.clone();
        match self
            .run(owner, Action::Restore(options))
            .await
            .map_err(|error| error.naming_filter(&filters))?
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
