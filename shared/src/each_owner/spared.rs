//! Whom a policy keeps out of a job that removes or copies their data.
//!
//! Someone who is excluded gets no backups, so the names in the store may be out of date. The
//! policy's patterns are therefore held against the directory too.

use serde::{Deserialize, Serialize};

use crate::health::NamedOwner;
use crate::jobs::{Admission, StepResult};
use crate::model::{Aliases, Owner, OwnerPattern, Selection, Workload};
use crate::source::DirectoryListing;

const OF_USERS: [Workload; 2] = [Workload::Drive, Workload::Mail];

/// A policy's exclusions, and the owners that they match by their present names.
#[derive(Serialize, Deserialize)]
pub struct Spared {
    patterns: Vec<OwnerPattern>,
    owners: Vec<Owner>,
    /// Whether the policy or the request excludes anyone.
    has_exclusions: bool,
    /// One for each pattern that matches no user.
    pub warnings: Vec<String>,
}

impl Spared {
    /// Lists the users, if one of the policy's `patterns` can match any. `requested` are the
    /// request's own exclusions.
    pub async fn find(
        admission: &Admission<'_>,
        patterns: Vec<OwnerPattern>,
        requested: &[OwnerPattern],
    ) -> StepResult<Self> {
        let has_exclusions = !(patterns.is_empty() && requested.is_empty());
        let mut spared =
            Self { patterns, owners: Vec::new(), has_exclusions, warnings: Vec::new() };
        let selection = Selection { workloads: OF_USERS.into(), ..spared.selection() };
        if selection.warnings(&[]).is_empty() {
            return Ok(spared);
        }
        let users = DirectoryListing::read(admission.directory(), Workload::Drive).await?.users();
        for (user, workload) in users.iter().flat_map(|user| OF_USERS.map(|it| (user, it))) {
            if !selection.has_user_in(user, workload) {
                spared.owners.push(Owner::new(workload, &user.id));
            }
        }
        spared.warnings = selection.warnings(&Vec::from_iter(users.iter().map(Aliases::from)));
        Ok(spared)
    }

    /// Whether an owner is left alone. One whose names are unknown may be who was meant.
    pub fn has(&self, stored: &NamedOwner) -> bool {
        (self.has_exclusions && stored.names.is_empty())
            || self.owners.contains(&stored.owner)
            || !self.selection().has_owner(&stored.owner, &stored.names)
    }

    fn selection(&self) -> Selection {
        Selection::new(Vec::new(), self.patterns.clone())
    }
}
