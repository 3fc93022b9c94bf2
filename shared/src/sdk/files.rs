//! Backing up the files of one user or site, and listing the snapshots.

use std::ops::Deref;

use super::Svc;
use crate::backup::check_status;
use crate::error::{Error, Result};
use crate::graph::{Attempts, Graph, Priority};
use crate::jobs::Tenants;
use crate::model::{Action, BackupOptions, BackupResult, Job, JobReport, Snapshot, Status, Workload};
use crate::repository::Repository;

/// The operations on users or on sites. An `owner` is a user's address or object id, or a site's URL or id; a snapshot
/// is named by its id, as `latest`, or by an instant in RFC 3339 form, which means the last one taken by then.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub(super) svc: &'a Svc,
    pub(super) workload: Workload,
}

/// The operations on OneDrive users.
#[derive(Clone, Copy)]
pub struct Drive<'a>(pub(super) Files<'a>);

/// The operations on SharePoint sites.
#[derive(Clone, Copy)]
pub struct Site<'a>(pub(super) Files<'a>);

impl Drive<'_> {
    /// Backs up every drive of a user.
    pub async fn backup(&self, owner: &str, options: BackupOptions) -> Result<BackupResult> {
        self.0.backup(owner, options).await?.pop().ok_or_else(wrong_report)
    }
}

impl Site<'_> {
    /// Backs up every document library of a site. There is a result for the site, and then one for each subsite that
    /// the options include.
    pub async fn backup(&self, site: &str, options: BackupOptions) -> Result<Vec<BackupResult>> {
        self.0.backup(site, options).await
    }
}

impl<'a> Deref for Drive<'a> {
    type Target = Files<'a>;

    fn deref(&self) -> &Files<'a> {
        &self.0
    }
}

impl<'a> Deref for Site<'a> {
    type Target = Files<'a>;

    fn deref(&self) -> &Files<'a> {
        &self.0
    }
}

impl Files<'_> {
    /// The snapshots, newest first. Writes nothing to the store.
    pub async fn list_snapshots(&self, owner: &str) -> Result<Vec<Snapshot>> {
        self.open(owner).await?.0.snapshots().await
    }

    /// Counts what has changed since the last backup. Writes nothing to the store.
    pub async fn check_status(&self, owner: &str) -> Result<Status> {
        let (repository, graph) = self.open(owner).await?;
        check_status(&repository, &graph, self.svc.0.configured.wiring.clock.now()).await
    }

    async fn backup(&self, owner: &str, options: BackupOptions) -> Result<Vec<BackupResult>> {
        match self.run(owner, Action::Backup(options)).await? {
            JobReport::Backup(results) => Ok(results),
            _ => Err(wrong_report()),
        }
    }

    pub(super) async fn run(&self, owner: &str, action: Action) -> Result<JobReport> {
        self.svc.run(Job::new(self.svc.tenant_id()?.clone(), self.workload, owner, action)).await
    }

    pub(super) async fn open(&self, owner: &str) -> Result<(Repository, Graph)> {
        let tenant = self.svc.0.configured.get(self.svc.tenant_id()?).await?;
        let key = tenant.vault.open(&*tenant.store).await?;
        let graph = Graph::new(tenant.graph.clone(), Priority::Background, None, Attempts::default());
        let owner = graph.resolve(self.workload, owner).await?;
        Ok((Repository::new(tenant.store.clone(), key, owner, self.svc.0.limits.requests_at_once), graph))
    }
}

pub(super) fn wrong_report() -> Error {
    Error::internal("a job left the report of another kind of job")
}
