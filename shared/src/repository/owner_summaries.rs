//! Summarising every owner from the bucket's keys alone. It takes a request for each thousand keys,
//! and none for each owner.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use futures::future::{try_join, try_join_all};
use jiff::civil::Date;

use super::Bucket;
use super::manifest::each_manifest;
use crate::clock::{MAX_SKEW, TimeExt};
use crate::error::Result;
use crate::format::layout::{
    self, DAMAGE, FAILURES, MANIFESTS, META, ObjectKind, ParsedKey, workload_directory,
};
use crate::model::{Owner, Workload};
use crate::util::lock;

/// What is stored for one owner.
#[derive(Debug, Default)]
pub struct OwnerSummary {
    pub has_cursor: bool,
    pub has_names: bool,
    pub has_incidents: bool,
    pub has_verification: bool,
    pub has_acknowledgement: bool,
    pub snapshots: u64,
    pub latest_snapshot_id: Option<String>,
    /// The days on which a backup ended in an error.
    pub failed_on: BTreeSet<Date>,
    /// How many objects are marked as damaged.
    pub damaged: u64,
}

impl OwnerSummary {
    /// Returns whether a backup has ever got as far as storing something.
    pub fn has_backups(&self) -> bool {
        self.has_cursor || self.has_names || self.snapshots > 0
    }

    /// Counts one of the owner's objects. Manifests come in the order of their ids.
    fn add(&mut self, object: &ParsedKey) {
        match (object.kind, object.id()) {
            (ObjectKind::Cursor, _) => self.has_cursor = true,
            (ObjectKind::Names, _) => self.has_names = true,
            (ObjectKind::Incidents, _) => self.has_incidents = true,
            (ObjectKind::Verification, _) => self.has_verification = true,
            (ObjectKind::Acknowledgement, _) => self.has_acknowledgement = true,
            (ObjectKind::DamageMark, _) => self.damaged += 1,
            (ObjectKind::FailedRun, Some(day)) => self.failed_on.extend(day.parse::<Date>()),
            (ObjectKind::Manifest, Some(id)) => {
                self.snapshots += 1;
                self.latest_snapshot_id = Some(id.to_owned());
            }
            _ => {}
        }
    }
}

impl Bucket {
    /// Returns a summary of every owner that has a cursor, names, a snapshot, a failure or damage.
    pub async fn owner_summaries(&self) -> Result<HashMap<Owner, OwnerSummary>> {
        let summaries = Mutex::new(HashMap::<Owner, OwnerSummary>::new());
        let add = |owner: &Owner, object: &ParsedKey| {
            lock(&summaries).entry(owner.clone()).or_default().add(object);
        };
        let listings = Workload::ALL.map(|workload| async move {
            let notes = [META, FAILURES, DAMAGE].map(|it| self.each_key(workload, it, add));
            let (directory, mut add) = (workload_directory(workload, MANIFESTS), add);
            let manifests = each_manifest(&*self.store, &directory, |manifest| {
                visit_owned(&manifest.key, &mut add);
            });
            try_join(try_join_all(notes), manifests).await
        });
        try_join_all(listings).await?;
        let mut summaries = summaries.into_inner().unwrap_or_else(PoisonError::into_inner);
        // A failure that is dated in the future would hide every run until then.
        let today = self.now().after(MAX_SKEW).utc_date();
        for summary in summaries.values_mut() {
            summary.failed_on.retain(|day| *day <= today);
        }
        Ok(summaries)
    }

    /// Returns the owners that a job has been run for. The cost does not grow with the snapshots.
    pub async fn visited(&self, workload: Workload) -> Result<HashSet<Owner>> {
        let mut owners = HashSet::new();
        self.each_key(workload, META, |owner, _| _ = owners.insert(owner.clone())).await?;
        Ok(owners)
    }

    /// Calls `visit` for each of svc's objects that serve one purpose, in the order of their keys.
    pub(super) async fn each_key(
        &self,
        workload: Workload,
        purpose: &str,
        mut visit: impl FnMut(&Owner, &ParsedKey),
    ) -> Result<()> {
        let directory = workload_directory(workload, purpose);
        self.store.each_own(&directory, |object| visit_owned(&object.key, &mut visit)).await
    }
}

fn visit_owned(key: &str, visit: &mut impl FnMut(&Owner, &ParsedKey)) {
    let parsed = layout::parse(key);
    if let Some(owner) = &parsed.owner {
        visit(owner, &parsed);
    }
}
