//! Whom a search of the whole tenant covers, from the store alone.

use crate::error::Result;
use crate::format::Profile;
use crate::format::layout::MANIFESTS;
use crate::model::{DirectorySite, DirectoryUser, Owner, Selection, Workload};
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

/// An owner as the directory listed it at its last backup, which is what patterns are held against.
pub(super) enum RecordedOwner {
    User(DirectoryUser, Workload),
    Site(DirectorySite),
}

impl RecordedOwner {
    /// With an empty profile, the owner only goes by its id.
    pub fn new(owner: &Owner, profile: &Profile) -> Self {
        let name = |index: usize| profile.names.get(index).cloned();
        if owner.workload() == Workload::Site {
            return Self::Site(DirectorySite::unlisted(owner.id(), name(0)));
        }
        let user = DirectoryUser {
            id: owner.id().to_owned(),
            display_name: None,
            user_principal_name: name(0),
            mail: name(1),
            user_type: None,
        };
        Self::User(user, owner.workload())
    }

    /// Whether the patterns select it.
    pub fn is_in(&self, selection: &Selection) -> bool {
        match self {
            Self::User(user, workload) => selection.has_user_in(user, *workload),
            Self::Site(site) => selection.has_site(site),
        }
    }
}
