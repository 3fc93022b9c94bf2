//! Listing a tenant's users and sites, which needs neither the store nor the passphrase, and
//! backing them all up.

use super::files::naming;
use super::files::wrong_report;
use super::{Site, Svc};
use crate::error::Result;
use crate::graph::Graph;
use crate::jobs::Tenants;
use crate::model::{
    Action, BackupAllOptions, BackupAllResult, DirectorySite, DirectoryUser, JobReport,
    TenantPolicy, Workload,
};
use crate::source::{Attempts, DirectoryListing, Priority};

impl Svc {
    /// Backs up every user and site that the options and the tenant's policy select. One that fails
    /// stops no other.
    pub async fn backup_all(&self, options: BackupAllOptions) -> Result<BackupAllResult> {
        match self.run_for_tenant(Action::BackupAll(options)).await? {
            JobReport::BackupAll(result) => Ok(result),
            _ => Err(wrong_report()),
        }
    }

    /// Returns the policy in the settings, or else the tenant's registered policy, or else an empty
    /// one.
    pub async fn policy(&self) -> Result<TenantPolicy> {
        self.0.configured.policy(self.tenant_id()?).await
    }

    /// Lists every user in the directory, with or without a OneDrive, sorted by address.
    pub async fn list_users(&self) -> Result<Vec<DirectoryUser>> {
        Ok(DirectoryListing::read(&self.graph()?, Workload::Drive).await?.users())
    }

    /// Returns the object id of the user who has this address, or fails with `NotFound`.
    pub async fn resolve_user(&self, address: &str) -> Result<String> {
        Ok(self
            .graph()?
            .resolve(Workload::Drive, address)
            .await
            .map_err(naming(address))?
            .owner
            .id()
            .to_owned())
    }

    /// Returns a Graph client that needs no store. Fails if the sign-in settings are incomplete.
    pub(super) fn graph(&self) -> Result<Graph> {
        let client = self.0.configured.wiring.graph(self.settings(), self.tenant_id()?)?;
        Ok(Graph::new(client, Priority::Background, None, Attempts::default()))
    }
}

impl Site<'_> {
    /// Lists every site and subsite, sorted by URL. The sites that hold OneDrives are left out.
    pub async fn list_sites(&self) -> Result<Vec<DirectorySite>> {
        Ok(DirectoryListing::read(&self.svc.graph()?, Workload::Site).await?.sites())
    }

    /// Returns the site that has this URL or id, or fails with `NotFound`.
    pub async fn resolve_site(&self, url: &str) -> Result<DirectorySite> {
        self.svc.graph()?.site(url).await.map_err(naming(url))
    }
}
