//! Jobs that remove backups: what each may take, and what an erasure may leave.

use svc_shared::internals::store::Store;
use svc_shared::{Action, DeleteOptions, JobReport};

use super::audit::Auditor;
use super::{Simulation, Stage};
use crate::world::keep_last;

/// Which snapshots a job may remove.
#[derive(Debug, PartialEq)]
pub enum Licence {
    AllButTheLast(u32),
    Only(String),
    All,
}

/// Each answers what the job of that id is to do, and lets the audits know.
impl Simulation {
    pub fn prune(&mut self, job_id: &str, count: u32) -> Action {
        self.auditor.licences.insert(job_id.to_owned(), Licence::AllButTheLast(count));
        Action::Prune(keep_last(count))
    }

    pub fn delete_snapshot(&mut self, job_id: &str, snapshot_id: &str) -> Action {
        self.auditor.licences.insert(job_id.to_owned(), Licence::Only(snapshot_id.to_owned()));
        Action::Delete(DeleteOptions::snapshot(snapshot_id))
    }

    pub fn erase(&mut self, job_id: &str) -> Action {
        self.allow_erasure(job_id);
        Action::Delete(DeleteOptions::everything())
    }

    pub fn purge(&mut self, job_id: &str) -> Action {
        self.allow_erasure(job_id);
        Action::Purge(Default::default())
    }

    pub fn allow_erasure(&mut self, job_id: &str) {
        self.auditor.licences.insert(job_id.to_owned(), Licence::All);
    }

    /// No version is left whose key holds `text`, nor any upload, and only erasures' rows still name the owner.
    pub async fn check_nothing_is_left_of(&self, text: &str) {
        let versions = self.store.list_versions("", None, usize::MAX).await.unwrap();
        assert_eq!(versions.iter().find(|version| version.key.contains(text)), None, "an erasure has left something");
        assert_eq!(self.store.list_uploads("").await.unwrap(), [], "an erasure has left uploads");
        for job in self.jobs_of(0).await {
            let is_erasure =
                self.auditor.licences.get(&job.job_id).is_some_and(|it| !matches!(it, Licence::AllButTheLast(_)));
            assert!(is_erasure || job.owner.is_none(), "an erasure has left {job:?}");
        }
    }
}

impl Auditor {
    /// Whether any job has been told to erase the owner.
    pub(super) fn has_erasure(&self) -> bool {
        self.licences.values().any(|licence| *licence == Licence::All)
    }

    /// A snapshot only goes under the lock, and if the job that has that was told so.
    pub(super) async fn check_removal(&mut self, stage: &Stage, id: &str) {
        let holder = stage.repository.lease().await.unwrap().0.holder.map(|holder| holder.job_id);
        let licence = holder.as_ref().and_then(|job_id| self.licences.get(job_id));
        let newer = stage.repository.snapshot_ids().await.unwrap().into_iter().filter(|other| **other > *id).count();
        let is_allowed = licence.is_some_and(|licence| match licence {
            Licence::AllButTheLast(count) => newer >= *count as usize,
            Licence::Only(named) => named == id,
            Licence::All => true,
        });
        assert!(is_allowed, "{id}, with {newer} after it, was removed under the lock of {holder:?}: {licence:?}");
        self.removed.insert(id.to_owned());
    }

    /// What a job says is gone, is.
    pub(super) fn check_claims_of(&self, report: &JobReport) {
        let is_true = match report {
            JobReport::Prune(result) => result.removed.iter().all(|gone| self.removed.contains(&gone.snapshot_id)),
            JobReport::Delete(result) => {
                result.is_complete() && result.snapshot_id.as_ref().is_none_or(|id| self.removed.contains(id))
            }
            _ => true,
        };
        assert!(is_true, "something is still there: {report:?}");
    }
}
