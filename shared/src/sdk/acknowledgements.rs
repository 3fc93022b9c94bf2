//! Acknowledging a known failure.

use jiff::Timestamp;
use serde_json::json;

use super::Files;
use super::audit::this_user;
use crate::error::{Error, Result};
use crate::format::AcknowledgementRecord;
use crate::health::last_failure;
use crate::model::{Acknowledgement, checked_reason};
use crate::repository::Repository;

/// So that nothing is acknowledged and then forgotten.
const MAX_DAYS: i64 = 366;

impl Files<'_> {
    /// Accepts the failure of an owner's last backup until a time within a year. While its backups
    /// fail in that way and no other, they leave the tenant's backup and report healthy. Fails with
    /// `InvalidInput` if the last backup has not failed.
    pub async fn acknowledge(
        &self,
        owner: &str,
        reason: &str,
        until: Timestamp,
    ) -> Result<Acknowledgement> {
        let reason = checked_reason(reason)?;
        self.svc.check_clock().await?;
        let now = self.svc.0.configured.wiring.clock.now();
        if until <= now || until.duration_since(now).as_hours() >= 24 * MAX_DAYS {
            return Err(Error::invalid(
                "An acknowledgement must expire in the future, and within a year.",
            ));
        }
        let repository = self.open(owner).await?;
        let failure = last_failure(&repository).await?.ok_or_else(|| {
            Error::invalid(format!(
                "The last {} backup of {} has not failed, so there is nothing to acknowledge. \
                 Damage, an incident and a backup that is overdue cannot be acknowledged.",
                self.workload,
                owner.trim()
            ))
        })?;
        if !failure.is_known() {
            return Err(Error::invalid(
                "The last backup has not recorded each of its failures: it had over a thousand, \
                 or was made by an earlier release. Back up again first.",
            ));
        }
        let terms =
            Acknowledgement { reason, until, acknowledged_at: now, acknowledged_by: this_user() };
        self.record("acknowledge", &repository, AcknowledgementRecord { terms, failure }).await
    }

    /// Makes an owner's acknowledgement expire now, and returns it. Fails with `NotFound` if none
    /// is in force.
    pub async fn remove_acknowledgement(&self, owner: &str) -> Result<Acknowledgement> {
        let repository = self.open(owner).await?;
        let now = self.svc.0.configured.wiring.clock.now();
        let record = repository.acknowledgement().await?.filter(|it| now < it.terms.until);
        let mut record = record.ok_or_else(|| {
            let (workload, owner) = (self.workload, owner.trim());
            Error::not_found(format!("No failure of the {workload} of {owner} is acknowledged."))
        })?;
        record.terms.until = now.min(record.terms.acknowledged_at);
        self.record("remove_acknowledgement", &repository, record).await
    }

    async fn record(
        &self,
        operation: &str,
        repository: &Repository,
        record: AcknowledgementRecord,
    ) -> Result<Acknowledgement> {
        let request = json!({ "reason": record.terms.reason, "until": record.terms.until });
        let entry = (operation, Some(repository.owner()), request);
        self.svc.audited(entry, repository.acknowledge(&record), |_| true).await?;
        Ok(record.terms)
    }
}
