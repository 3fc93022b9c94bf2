//! Reading the audit trail, and recording the operations that are not jobs.

use serde::Serialize;
use serde_json::Value;

use super::Svc;
use crate::clock::MAX_SKEW;
use crate::crypto::random_hex;
use crate::error::{Error, Result};
use crate::jobs::Tenants;
use crate::model::{AuditOptions, AuditOutcome, AuditRecord, Job, Owner, fields_of};
use crate::repository::AuditKey;

impl Svc {
    /// Lists who has restored, saved, rolled back, pruned, erased or rewrapped what, newest first.
    /// Writes nothing. Fails with `InvalidInput` for an unknown operation.
    pub async fn audit(&self, options: AuditOptions) -> Result<Vec<AuditRecord>> {
        if options
            .operation
            .as_deref()
            .is_some_and(|operation| !AuditRecord::OPERATIONS.contains(&operation))
        {
            let known = AuditRecord::OPERATIONS.join(", ");
            return Err(Error::invalid(format!(
                "No such operation is recorded. Choose one of {known}."
            )));
        }
        self.bucket().await?.audit_records(&options).await
    }

    /// Runs `work`, and records its start and its outcome in the audit trail. A record that cannot
    /// be written is only a warning, because it must be possible to save files from a read-only
    /// store.
    pub(super) async fn audited<T: Serialize>(
        &self,
        (operation, owner, request): (&str, Option<&Owner>, Value),
        work: impl Future<Output = Result<T>>,
        is_complete: impl FnOnce(&T) -> bool,
    ) -> Result<T> {
        let trail = self.bucket().await?;
        let clock = &self.0.configured.wiring.clock;
        // A wrong clock must not block a save, so the record's time is corrected instead.
        let lead = self.0.configured.get(self.tenant_id()?).await?.clock_lead(&**clock).await?;
        let lead = lead.filter(|lead| lead.unsigned_abs() > MAX_SKEW).unwrap_or_default();
        let now = || clock.now().checked_sub(lead).unwrap_or_default();
        let key =
            AuditKey { began_at: now(), operation: operation.to_owned(), id: random_hex::<8>()? };
        let requested_by = Some(this_user());
        let owner = owner.cloned();
        let request = fields_of(request);
        let begun = trail
            .audit_beginning(
                &key,
                &AuditRecord { requested_by, owner, request, ..key.bare_record() },
            )
            .await;
        let result = work.await;
        let outcome = match &result {
            Ok(value) => AuditOutcome::new(
                now(),
                if is_complete(value) { 0 } else { 2 },
                None,
                serde_json::to_value(value).unwrap_or_default(),
            ),
            Err(error) => AuditOutcome::new(now(), 1, Some(error.clone()), Value::Null),
        };
        let recorded = match begun {
            Ok(_) => trail.audit_end(&key, &outcome).await,
            Err(error) => Err(error),
        };
        if let Err(error) = recorded {
            tracing::warn!(%error, "this could not be recorded in the audit trail");
        }
        result
    }
}

/// Sets `requested_by` to this process's user, unless the job has it already.
pub(super) fn with_requester(job: Job) -> Job {
    Job { requested_by: job.requested_by.or_else(|| Some(this_user())), ..job }
}

/// Returns `user@machine` for this process.
pub(super) fn this_user() -> String {
    let or_unknown = |name: Result<String, _>| name.unwrap_or_else(|_| "unknown".to_owned());
    format!("{}@{}", or_unknown(whoami::username()), or_unknown(whoami::hostname()))
}
