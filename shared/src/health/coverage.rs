//! Who belongs in a report: everyone who has backups, and everyone who should have. An owner is
//! only left out, or reported as gone, if Graph says so.

use std::collections::{HashMap, HashSet};

use crate::error::Error;
use crate::format::Profile;
use crate::graph::{Graph, PrimaryDrive};
use crate::model::{Aliases, DirectorySite, Owner, Selection, Workload};
use crate::source::{DirectoryListing, SourceResult, everyone_refused};
use crate::util::in_parallel;

/// Enough to get past a brief failure, and few enough that an outage is reported within seconds.
pub const ATTEMPTS: u32 = 4;
const LOOKUPS_AT_ONCE: usize = 8;

/// What the directory says of an owner.
pub enum OwnerPresence {
    Selected(Profile),
    Excluded(Profile),
    /// The patterns exclude its whole workload, so the directory is not asked.
    OfOtherWorkload,
    Gone,
    Unknown,
}

/// The owners that a report covers.
#[derive(Default)]
pub struct OwnerCoverage {
    pub owners: HashMap<Owner, OwnerPresence>,
    /// Why some may be missing.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl OwnerCoverage {
    /// Lists the directory and merges it with the `stored` owners, who have backups. Graph's errors
    /// go into `errors`.
    pub async fn discover(graph: &Graph, selection: &Selection, stored: &HashSet<Owner>) -> Self {
        let graph = &graph.briefly(ATTEMPTS);
        let mut coverage = Self::default();
        let workloads = selection.covered_workloads();
        let initial = |owner: &Owner| {
            if workloads.contains(&owner.workload()) {
                OwnerPresence::Unknown
            } else {
                OwnerPresence::OfOtherWorkload
            }
        };
        coverage.owners.extend(stored.iter().map(|owner| (owner.clone(), initial(owner))));
        let mut found = Vec::new();
        let mut is_complete = true;
        let (of_sites, of_users): (Vec<Workload>, Vec<_>) =
            workloads.iter().partition(|workload| **workload == Workload::Site);
        for workloads in [of_users, of_sites].iter().filter(|workloads| !workloads.is_empty()) {
            match coverage.add_workloads(graph, workloads, selection, stored).await {
                Ok(more) => found.extend(more),
                Err(error) => {
                    coverage.errors.push(Error::from(error).to_string());
                    is_complete = false;
                }
            }
        }
        if is_complete {
            coverage.errors.extend(selection.errors(&found));
        }
        coverage.errors.dedup();
        coverage
    }

    /// Adds the owners of workloads that share one list. Returns everyone who was found, selected
    /// or not.
    async fn add_workloads(
        &mut self,
        graph: &Graph,
        workloads: &[Workload],
        selection: &Selection,
        stored: &HashSet<Owner>,
    ) -> SourceResult<Vec<Aliases>> {
        let workload = workloads[0];
        let listing = DirectoryListing::read(graph, workload).await?;
        let users = listing.users();
        let mut sites = listing.sites();
        sites.extend(self.find_unlisted_sites(graph, workload, &listing).await?);
        let mut enter = |owner: Owner, profile, is_selected| {
            if is_selected {
                self.owners.insert(owner, OwnerPresence::Selected(profile));
            } else if stored.contains(&owner) {
                self.owners.insert(owner, OwnerPresence::Excluded(profile));
            }
        };
        for user in &users {
            let owners = workloads.iter().map(|workload| Owner::new(*workload, &user.id));
            for owner in owners.filter(|owner| !user.is_guest() || stored.contains(owner)) {
                let is_selected = selection.has_user_in(user, owner.workload());
                enter(owner, Profile::from(user), is_selected);
            }
        }
        for site in &sites {
            let is_selected = selection.has_site(site);
            enter(site.owner(), Profile::from(site), is_selected);
            if is_selected && let Some(error) = &site.subsites_error {
                self.errors.push(format!("{}: {error}", site.address()));
            }
        }
        if workload != Workload::Site {
            let unlisted =
                self.owners.iter_mut().filter(|(owner, _)| workloads.contains(&owner.workload()));
            // The list of users is complete, so whoever it lacks is gone.
            unlisted
                .filter(|(_, it)| matches!(it, OwnerPresence::Unknown))
                .for_each(|(_, it)| *it = OwnerPresence::Gone);
            self.drop_users_without_drive(graph, stored).await?;
        }
        Ok(users.iter().map(Aliases::from).chain(sites.iter().map(Aliases::from)).collect())
    }

    /// The list of sites can lack some that exist, so each missing one is looked up. Returns those
    /// that exist.
    async fn find_unlisted_sites(
        &mut self,
        graph: &Graph,
        workload: Workload,
        listing: &DirectoryListing,
    ) -> SourceResult<Vec<DirectorySite>> {
        let is_unlisted = |owner: &Owner| {
            workload == Workload::Site && matches!(owner, Owner::Site(id) if !listing.has_site(id))
        };
        let unlisted = self.owners.iter_mut().filter(|(owner, _)| is_unlisted(owner));
        let lookups = unlisted.map(|(owner, presence)| async move {
            match graph.profile(owner).await {
                Ok(Profile { names, display_name }) => Ok(Some(DirectorySite {
                    display_name,
                    ..DirectorySite::unlisted(owner.id(), names.into_iter().next())
                })),
                Err(error) if error.status() == Some(404) => {
                    *presence = OwnerPresence::Gone;
                    Ok(None)
                }
                Err(error) if error.is_final() => Ok(None),
                Err(error) => Err(error),
            }
        });
        Ok(in_parallel(LOOKUPS_AT_ONCE, lookups).await?.into_iter().flatten().collect())
    }

    async fn drop_users_without_drive(
        &mut self,
        graph: &Graph,
        stored: &HashSet<Owner>,
    ) -> SourceResult<()> {
        let not_stored = self.owners.keys().filter(|owner| !stored.contains(owner));
        let lookups = not_stored.filter(|owner| owner.workload() == Workload::Drive).map(
            |owner| async move {
                match graph.find_primary_drive(owner.id()).await {
                    Ok(PrimaryDrive::Found(_)) => Ok(None),
                    Ok(drive) => Ok(Some((owner.clone(), drive))),
                    // Such as a drive that is blocked, and so exists.
                    Err(error) if error.is_final() => Ok(None),
                    Err(error) => {
                        Err(error.essential("find out who has a OneDrive", "Files.Read.All"))
                    }
                }
            },
        );
        let without: Vec<_> =
            in_parallel(LOOKUPS_AT_ONCE, lookups).await?.into_iter().flatten().collect();
        let refused =
            without.iter().filter(|(_, drive)| matches!(drive, PrimaryDrive::Refused)).count();
        let is_selected_user = |(owner, presence): &(&Owner, &OwnerPresence)| {
            matches!((owner, presence), (Owner::User(_), OwnerPresence::Selected(_)))
        };
        if refused > 0 && refused == self.owners.iter().filter(is_selected_user).count() {
            return Err(everyone_refused().into());
        }
        for (owner, _) in without {
            self.owners.remove(&owner);
        }
        Ok(())
    }
}
