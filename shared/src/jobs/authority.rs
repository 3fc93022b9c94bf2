//! Limits what a function does for whoever can send to its queue. A job in the caller's own process
//! has the caller's credentials and passphrase, and none of these limits.
//!
//! Each check fails with `NotAllowed`.

use super::message::function_for;
use super::{JobRecord, Services, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Action, Job, JobKind, JobState, Owner, Retention, TenantId};
use crate::queue::Function;
use crate::util::is_default;

/// A function, and the template's parameters that limit it. Neither a message nor a tenant's secret
/// can change them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Authority {
    pub function: Function,
    pub allow_erase: bool,
    pub allow_restore_to_others: bool,
    pub allow_restore_to_other_tenants: bool,
    pub max_retention_days: u32,
}

impl Authority {
    /// Reads the variables that the template sets. One that is missing allows nothing.
    #[cfg(any(test, feature = "internals"))]
    pub fn from_variables(
        function: Function,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let is_on = |name| variable(name).is_some_and(|value| value == "true");
        let days = variable("SVC_MAX_RETENTION_DAYS").map_or(Ok(0), |days| days.parse());
        let not_whole = |_| {
            Error::config("SVC_MAX_RETENTION_DAYS is not a whole number. Correct MaxRetentionDays.")
        };
        Ok(Self {
            function,
            allow_erase: is_on("SVC_ALLOW_ERASE"),
            allow_restore_to_others: is_on("SVC_ALLOW_RESTORE_TO_OTHERS"),
            allow_restore_to_other_tenants: is_on("SVC_ALLOW_RESTORE_TO_OTHER_TENANTS"),
            max_retention_days: days.map_err(not_whole)?,
        })
    }

    fn check_erasure(self, what: &str) -> Result<()> {
        if self.allow_erase { Ok(()) } else { Err(switched_off(what, "AllowErase")) }
    }
}

/// Refuses a message that belongs on another queue. It is not forwarded, since the sender may have
/// no right to that queue.
pub fn check_queue(services: &Services, what: &str, expected: Function) -> Result<()> {
    match services.authority {
        Some(Authority { function, .. }) if function != expected => Err(not_allowed(format!(
            "The {} queue takes no {what}. Send it to the stack's {} queue.",
            function.name(),
            expected.name()
        ))),
        _ => Ok(()),
    }
}

/// Refuses a job that asks for more than the stack allows.
pub(super) async fn check_job(services: &Services, record: &JobRecord, job: &Job) -> Result<()> {
    let Some(authority) = services.authority else { return Ok(()) };
    let kind = job.action.kind();
    check_queue(services, &format!("{kind} job"), function_for(kind, TaskId::Plan))?;
    check_target_tenant(services, job.target_tenant())?;
    if let Some(what) = erasure_in(services, job).await? {
        if let Some(events) = &services.events {
            events.erasure_was_requested(&record.status);
        }
        authority.check_erasure(what)?;
    }
    let retention = match &job.action {
        Action::Backup(options) => options.retention(),
        Action::BackupAll(options) => services
            .tenants
            .policy(&job.tenant_id)
            .await?
            .amended_by(options)
            .backup_options()
            .retention(),
        _ => None,
    };
    check_retention(retention, authority.max_retention_days)
}

/// Describes what a job would erase, if anything. A prune erases if it may remove what the tenant's
/// own policy keeps.
async fn erasure_in(services: &Services, job: &Job) -> Result<Option<&'static str>> {
    let rules = match &job.action {
        Action::Purge(_) => return Ok(Some("purge a tenant")),
        Action::Delete(_) => return Ok(Some("delete backups")),
        Action::Prune(options) if !options.dry_run => &options.policy,
        Action::PruneAll(options) if !options.dry_run && !is_default(&options.policy) => {
            &options.policy
        }
        _ => return Ok(None),
    };
    let registered = services.tenants.policy(&job.tenant_id).await?.prune;
    let is_routine = registered.is_some_and(|it| rules.keeps_all_that(&it, services.now()));
    Ok(if is_routine { None } else { Some("prune more than the tenant's registered policy does") })
}

/// Refuses a retention whose locks would be longer than IAM lets the functions set.
pub fn check_retention(retention: Option<Retention>, max_days: u32) -> Result<()> {
    let Some(retention) = retention.filter(|retention| retention.longest_lock_days() > max_days)
    else {
        return Ok(());
    };
    let (days, longest) = (retention.days, retention.longest_lock_days());
    Err(not_allowed(format!(
        "A retention of {days} day(s) sets locks of up to {longest} days, and this stack's \
         MaxRetentionDays is {max_days}. Ask for less, or deploy the stack with \
         MaxRetentionDays={longest} or more."
    )))
}

/// Refuses to restore one owner's files to another. Both are ids, so it does not matter how they
/// were named.
pub fn check_restore_target(services: &Services, source: &Owner, target: &Owner) -> Result<()> {
    if source == target { Ok(()) } else { check_restore_to_others(services) }
}

/// Refuses a job that restores to others than whom the files are from.
pub fn check_restore_to_others(services: &Services) -> Result<()> {
    if services.authority.is_some_and(|authority| !authority.allow_restore_to_others) {
        return Err(switched_off("restore files to another user or site", "AllowRestoreToOthers"));
    }
    Ok(())
}

/// Refuses a restore into the tenant `target`. Every step is checked, since it finds the tenant in
/// a ledger row that whoever queues jobs can write.
pub(super) fn check_target_tenant(services: &Services, target: Option<&TenantId>) -> Result<()> {
    let is_off = services.authority.is_some_and(|it| !it.allow_restore_to_other_tenants);
    if target.is_some() && is_off {
        return Err(switched_off("restore into another tenant", "AllowRestoreToOtherTenants"));
    }
    Ok(())
}

/// Refuses a step that belongs to another function. A backup that has begun to commit is finished
/// by whoever gets its message, but no message can continue any other job of the command line.
pub(super) fn check_step(services: &Services, job: &JobRecord, task: TaskId) -> Result<()> {
    let kind = job.status.kind;
    check_queue(services, &format!("such step of a {kind} job"), function_for(kind, task))?;
    let is_embedded =
        job.runner.is_some() && job.status.state == JobState::Running && job.stop.is_none();
    if services.authority.is_some() && is_embedded && kind != JobKind::Backup {
        return Err(not_allowed(format!(
            "Job {} was not queued. Run its command again to resume it.",
            job.id()
        )));
    }
    Ok(())
}

/// Refuses a step of an erasure that the stack does not allow. Every step is checked, since an
/// erasure's checkpoint is an unencrypted ledger row that whoever queues jobs can write.
pub(super) fn check_erasure_step(services: &Services, kind: JobKind) -> Result<()> {
    match services.authority {
        Some(authority) if kind.erases() => authority.check_erasure("delete backups"),
        _ => Ok(()),
    }
}

fn switched_off(what: &str, parameter: &str) -> Error {
    not_allowed(format!(
        "This stack may not {what}: its parameter {parameter} is false. Run the command without \
         --queue, or deploy the stack with {parameter}=true."
    ))
}

fn not_allowed(message: String) -> Error {
    Error::new(ErrorKind::NotAllowed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_without_its_variables_allows_nothing() {
        let read = |value: Option<&str>| {
            Authority::from_variables(Function::Plan, |_| value.map(str::to_owned))
        };
        let authority = read(None).unwrap();
        assert!(
            !authority.allow_erase
                && !authority.allow_restore_to_others
                && !authority.allow_restore_to_other_tenants
                && authority.max_retention_days == 0
        );
        assert!(read(Some("1.5")).unwrap_err().to_string().contains("MaxRetentionDays"));
    }
}
