//! Adding, listing and removing holds.

use std::collections::BTreeSet;

use serde_json::json;

use super::audit::this_user;
use super::{Files, Svc};
use crate::crypto::random_hex;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{Replica, Tenants};
use crate::maintain::send_holds;
use crate::model::{Hold, HoldResult, Owner, Workload, checked_reason};
use crate::repository::{Bucket, HoldKeys};

impl Files<'_> {
    /// Puts a user or a site on hold: until the hold is removed, nothing prunes, deletes or purges
    /// their backups. A user's hold covers their OneDrive and their mailbox. The replicas in the
    /// settings and in the policy are told at once, and any other by the next copy to it.
    pub async fn add_hold(&self, owner: &str, reason: &str) -> Result<HoldResult> {
        let (svc, reason) = (self.svc, checked_reason(reason)?);
        svc.check_clock().await?;
        let found = self.holdable(owner).await?;
        let hold = Hold {
            hold_id: format!("hold-{}", random_hex::<4>()?),
            name: svc.files(found.workload()).describe(found.id()).await?.name,
            owner: if found.workload() == Workload::Site {
                found
            } else {
                Owner::new(Workload::Drive, found.id())
            },
            reason,
            added_at: svc.0.configured.wiring.clock.now(),
            added_by: this_user(),
        };
        let bucket = svc.bucket().await?;
        let mut result = svc.change_hold("hold", &bucket, &hold, bucket.add_hold(&hold)).await?;
        for owner in with_counterpart(&hold.owner) {
            if bucket.repository(owner.clone()).erasure_history().await?.erased_since().is_some() {
                let command = format!("svc {} backup {}", owner.workload(), owner.command_flag());
                result.errors.push(format!(
                    "An erasure of the {owner} came before this hold, so the tenant's backups \
                     leave it out. `{command}` starts its backups again."
                ));
            }
        }
        Ok(result)
    }

    /// Lists the holds of one user or site, newest first. Writes nothing to the store.
    pub async fn holds(&self, owner: &str) -> Result<Vec<Hold>> {
        self.svc.bucket().await?.holds(Some(&self.holdable(owner).await?)).await
    }

    /// Finds the user or site. A leaver may be known only by their mail, or only by their files.
    async fn holdable(&self, reference: &str) -> Result<Owner> {
        let found = match self.open(reference).await {
            // An address that has changed hands is not settled by trying the other workload.
            Err(error)
                if self.workload != Workload::Site && error.kind() != ErrorKind::InvalidInput =>
            {
                let is_mail = self.workload == Workload::Mail;
                let other = if is_mail { Workload::Drive } else { Workload::Mail };
                self.svc.files(other).open(reference).await.or(Err(error))
            }
            found => found,
        };
        Ok(found?.owner().clone())
    }
}

impl Svc {
    /// Lists the holds that are in force, newest first. Writes nothing to the store, and needs no
    /// Graph.
    pub async fn holds(&self) -> Result<Vec<Hold>> {
        self.bucket().await?.holds(None).await
    }

    /// Returns the hold that has this id, or fails with `NotFound`.
    pub async fn hold(&self, hold_id: &str) -> Result<Hold> {
        let hold_id = hold_id.trim();
        self.holds().await?.into_iter().find(|hold| hold.hold_id == hold_id).ok_or_else(|| {
            Error::not_found(format!(
                "There is no hold {hold_id:?}. `svc hold list` shows those there are."
            ))
        })
    }

    /// Ends a hold, here and in the replicas that [`Files::add_hold`] tells.
    pub async fn remove_hold(&self, hold_id: &str) -> Result<HoldResult> {
        self.check_clock().await?;
        let (hold, bucket) = (self.hold(hold_id).await?, self.bucket().await?);
        self.change_hold("remove_hold", &bucket, &hold, bucket.remove_hold(&hold, &this_user()))
            .await
    }

    async fn change_hold(
        &self,
        operation: &str,
        bucket: &Bucket,
        hold: &Hold,
        change: impl Future<Output = Result<()>>,
    ) -> Result<HoldResult> {
        let request = json!({ "hold_id": hold.hold_id, "reason": hold.reason });
        self.audited((operation, Some(&hold.owner), request), change, |_| true).await?;
        let mut result =
            HoldResult { hold: hold.clone(), replicas: Vec::new(), errors: Vec::new() };
        for name in self.replicas_of(bucket, &hold.owner).await? {
            let told = async {
                let (id, tenants) = (self.tenant_id()?, &self.0.configured);
                let (tenant, replica) = (tenants.get(id).await?, tenants.replica(id, &name).await?);
                send_holds(bucket, &tenant, &replica, Some(&hold.owner)).await
            };
            match told.await {
                Ok(()) => result.replicas.push(name),
                Err(error) => result.errors.push(format!(
                    "The replica {name} has not been told, until the next copy to it. {error}"
                )),
            }
        }
        Ok(result)
    }

    /// Returns the names of the replicas that are configured, or have been given the owner's
    /// backups.
    async fn replicas_of(&self, bucket: &Bucket, owner: &Owner) -> Result<BTreeSet<String>> {
        let mut names: BTreeSet<String> = self.settings().replicas.keys().cloned().collect();
        names.extend(self.policy().await.map(|it| it.replicate_to).unwrap_or_default());
        for owner in with_counterpart(owner) {
            let noted = bucket.repository(owner).noted_replicas().await?;
            names.extend(noted.into_iter().map(|note| note.name));
        }
        Ok(names)
    }

    /// Gives a replica the holds that it lacks, so that it cannot be erased in spite of them. A
    /// primary that cannot be read is no obstacle, since it may be lost.
    pub(super) async fn send_holds_to(&self, replica: &Replica) -> Result<()> {
        let primary = async {
            let tenant = self.0.configured.get(self.tenant_id()?).await?;
            let has_none = HoldKeys::read(&*tenant.store, None).await?.is_empty();
            Ok::<_, Error>(if has_none { None } else { Some((tenant, self.bucket().await?)) })
        };
        let warn = |error: &Error| tracing::warn!("The store's holds cannot be read. {error}");
        let Ok(Some((tenant, bucket))) = primary.await.inspect_err(warn) else { return Ok(()) };
        match send_holds(&bucket, &tenant, replica, None).await {
            Err(error) if error.kind() == ErrorKind::KeyMismatch => Ok(()),
            sent => sent,
        }
    }
}

/// Returns all that a hold on `owner` covers.
fn with_counterpart(owner: &Owner) -> Vec<Owner> {
    [owner.clone()].into_iter().chain(owner.counterpart()).collect()
}
