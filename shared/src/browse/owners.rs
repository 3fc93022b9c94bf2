//! Whom a search of the whole tenant covers, from the store alone.

use crate::error::Result;
use crate::format::layout::MANIFESTS;
use crate::model::{Owner, Workload};
use crate::repository::Bucket;

/// Goes through the owners that may have snapshots. It lists one page of keys at a time, so a
/// search begins after the first request.
pub(super) struct OwnerListing<'a> {
    bucket: &'a Bucket,
    /// The workloads that are left, with the current one last.
    workloads: Vec<Workload>,
    page: std::vec::IntoIter<Owner>,
    last_listed: Option<Owner>,
}

impl<'a> OwnerListing<'a> {
    /// Starts at the first owner of the first workload.
    pub fn new(bucket: &'a Bucket, mut workloads: Vec<Workload>) -> Self {
        workloads.reverse();
        Self { bucket, workloads, page: Default::default(), last_listed: None }
    }

    /// Returns the next owner, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Owner>> {
        while self.page.len() == 0
            && let Some(&workload) = self.workloads.last()
        {
            let after = self.last_listed.as_ref();
            let page = self.bucket.list_owners(workload, MANIFESTS, after, 1).await?;
            if page.is_empty() {
                self.workloads.pop();
            }
            self.last_listed = page.last().cloned();
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}
