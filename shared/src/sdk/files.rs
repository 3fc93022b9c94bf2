//! Backing up the files of one user or site, and listing the snapshots.

use std::ops::Deref;

use super::Svc;
use crate::backup::check_status;
use crate::error::{Error, NAME, Result};
use crate::graph::Graph;
use crate::jobs::{Tenants, lookup};
use crate::m365::source_for;
use crate::model::{
    Action, BackupOptions, BackupResult, BackupStatus, Job, JobReport, Snapshot, Workload,
};
use crate::repository::{Bucket, Repository};
use crate::source::{Attempts, Priority, SourceError};

/// The operations on users or on sites. An `owner` is a user's address or object id, or a site's
/// URL or id; a snapshot is named by its id, as `latest`, or by an instant in RFC 3339 form, which
/// means the last one taken by then.
#[derive(Debug, Clone, Copy)]
pub struct Files<'a> {
    pub(super) svc: &'a Svc,
    pub(super) workload: Workload,
}

/// The operations on OneDrive users.
#[derive(Debug, Clone, Copy)]
pub struct Drive<'a>(pub(super) Files<'a>);

/// The operations on SharePoint sites.
#[derive(Debug, Clone, Copy)]
pub struct Site<'a>(pub(super) Files<'a>);

impl Drive<'_> {
    /// Backs up every drive of a user.
    pub async fn backup(&self, owner: &str, options: BackupOptions) -> Result<BackupResult> {
        self.0.backup(owner, options).await?.pop().ok_or_else(wrong_report)
    }
}

impl Site<'_> {
    /// Backs up every document library of a site. There is a result for the site, and then one for
    /// each subsite that the options include.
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
    /// Lists the snapshots, newest first. Writes nothing to the store.
    pub async fn list_snapshots(&self, owner: &str) -> Result<Vec<Snapshot>> {
        self.open(owner).await?.snapshots().await
    }

    /// Counts what has changed since the last backup. Writes nothing to the store.
    pub async fn check_status(&self, owner: &str) -> Result<BackupStatus> {
        let (bucket, graph) = self.bucket_and_graph().await?;
        let owner = lookup::live_owner(Some(&bucket), &graph, self.workload, owner)
            .await
            .map_err(naming(owner))?
            .owner;
        let source = source_for(self.workload, &graph);
        let now = self.svc.0.configured.wiring.clock.now();
        let status = check_status(&bucket.repository(owner), &*source, now).await;
        graph.leave_mailboxes().await;
        status
    }

    pub(super) async fn backup(
        &self,
        owner: &str,
        options: BackupOptions,
    ) -> Result<Vec<BackupResult>> {
        match self.run(owner, Action::Backup(options)).await? {
            JobReport::Backup(results) => Ok(results),
            _ => Err(wrong_report()),
        }
    }

    /// Runs a job for one owner in this process.
    pub(super) async fn run(&self, owner: &str, action: Action) -> Result<JobReport> {
        self.svc.run(Job::new(self.svc.tenant_id()?.clone(), self.workload, owner, action)).await
    }

    /// Opens the backups of an owner, who need not be in the directory any more.
    pub(super) async fn open(&self, owner: &str) -> Result<Repository> {
        let (bucket, graph) = self.bucket_and_graph().await?;
        let found = lookup::stored_owner(&bucket, &graph, self.workload, owner).await;
        Ok(bucket.repository(found.map_err(naming(owner))?))
    }

    async fn bucket_and_graph(&self) -> Result<(Bucket, Graph)> {
        let client = self.svc.0.configured.get(self.svc.tenant_id()?).await?.graph.clone();
        Ok((
            self.svc.bucket().await?,
            Graph::new(client, Priority::Background, None, Attempts::default()),
        ))
    }
}

/// Returns a converter that puts the caller's address or URL back into an error.
pub(super) fn naming(reference: &str) -> impl Fn(SourceError) -> Error {
    move |error| Error::from(error).filling(NAME, reference)
}

/// The internal error for a report that does not match the kind of its job.
pub(super) fn wrong_report() -> Error {
    Error::internal("a job left the report of another kind of job")
}
