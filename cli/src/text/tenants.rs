//! Formats a backup of a whole tenant, and the tenants of a stack.

use std::fmt::Display;

use svc_shared::{
    AddedTenant, BackupAllResult, KeepPolicy, OwnerFailure, Percent, RegisteredTenant, TenantId,
    VersionPolicy,
};

use super::coverage::marked;
use super::{Mark, Text, acknowledgement, cost, count, grouped, size};

/// Adds the totals of a backup of a whole tenant, its incidents and its failures.
pub(super) fn backup_all(text: &mut Text, result: &BackupAllResult) {
    if let Some(id) = &result.gave_way_to {
        text.warning(format!("Nothing was started: job {id} is still backing up this tenant."));
        text.plain(format!(
            "Follow it with `svc jobs wait {id}`, or stop it with `svc jobs cancel {id}`."
        ));
        return;
    }
    let summary = &result.summary;
    text.success(format!(
        "Found {}{} and {}.",
        count(summary.users_found, "user"),
        if_any(", ", summary.mailboxes_found, "mailbox"),
        count(summary.sites_found, "site")
    ));
    let skipped = [
        (summary.excluded, "left out by the patterns"),
        (summary.without_drive, "without a OneDrive"),
        (summary.without_mailbox, "without a mailbox"),
        (summary.mailboxes_forbidden, "whose mail may not be read"),
        (summary.erased, "erased"),
    ];
    let skipped = skipped.iter().filter(|(number, _)| *number > 0);
    let skipped = joined(skipped.map(|(number, why)| format!("{} {why}", grouped(*number))));
    text.list(Mark::Success, skipped.iter().map(|skipped| format!("Skipped {skipped}.")));
    let backups = count(summary.backups_healthy, "healthy backup");
    let snapshots = count(summary.snapshots, "new snapshot");
    let mail = if_any(" and ", summary.mail_items_stored, "mail item");
    let files = count(summary.files_stored, "file") + &mail;
    let bytes = size(summary.bytes_stored);
    text.success(format!("{backups}, {snapshots}. Stored {files} ({bytes})."));
    if summary.upkeep_succeeded > 0 {
        text.success(format!(
            "{} to prune, replicate or verify succeeded.",
            count(summary.upkeep_succeeded, "job")
        ));
    }
    if result.drill_passed == Some(true) {
        text.success("The drill passed.");
    }
    if summary.departed > 0 {
        let leavers = count(summary.departed, "owner");
        text.success(format!("The upkeep included {leavers} no longer in the directory."));
    }
    text.success(format!("Graph cost: {}.", cost(result.graph_cost.total())));
    if summary.still_running > 0 {
        text.warning(format!(
            "{} of an earlier run had not ended yet.",
            count(summary.still_running, "backup")
        ));
    }
    if summary.history_pending > 0 {
        text.warning(format!(
            "The older versions of {} are still to be stored. The next run goes on with them.",
            count(summary.history_pending, "file")
        ));
    }
    text.list(Mark::Warning, &result.warnings);
    let known = result.acknowledged.iter().map(|it| {
        let OwnerFailure { owner, name, reason, .. } = &it.failure;
        format!("{}: {reason} ({})", marked(owner, name), acknowledgement(&it.acknowledgement))
    });
    text.list(Mark::Warning, known);
    super::incidents::add_incidents(text, &result.incidents);
    text.list(Mark::Failure, &result.errors);
    let line = |it: &OwnerFailure| {
        let name = marked(&it.owner, &it.name);
        format!("{} of {name} (job {}): {}", it.kind.name(), it.job_id, it.reason)
    };
    text.list(Mark::Failure, result.failures.iter().map(line));
    let failed = summary.backups_unhealthy + summary.upkeep_failed;
    if failed > 0 {
        text.line(
            Mark::Failure,
            format!("{} did not succeed. `svc jobs show JOB` says more.", count(failed, "job")),
        );
    }
}

/// Returns `lead` and the count, or nothing for zero, so that a tenant without mail reads of none.
pub(super) fn if_any(lead: &str, number: u64, noun: &str) -> String {
    if number == 0 { String::new() } else { format!("{lead}{}", count(number, noun)) }
}

/// Formats the result of `tenant list`.
pub fn tenants(tenants: &[RegisteredTenant]) -> Text {
    let mut text = Text::default();
    if tenants.is_empty() {
        text.plain("No tenant is registered. Add one with `svc tenant add`.");
    }
    for tenant in tenants {
        text.heading(format!("Tenant {}", tenant.tenant_id));
        describe(&mut text, tenant);
    }
    text
}

/// Formats the result of `tenant add`.
pub fn added_tenant(added: &AddedTenant) -> Text {
    let mut text = Text::default();
    let id = &added.tenant.tenant_id;
    text.success(format!(
        "{} tenant {id}. It signs in.",
        if added.is_new { "Registered" } else { "Updated" }
    ));
    describe(&mut text, &added.tenant);
    if added.passphrase_replaced {
        text.warning("Its passphrase was replaced. No backup of it needs the old one.");
    }
    if added.is_new {
        text.warning(
            "Keep a copy of the passphrase somewhere else: without it the backups cannot be read.",
        );
        text.plain(format!(
            "The schedule backs it up from now on. To begin at once: svc backup --all --queue -t \
             {id}"
        ));
    }
    text
}

/// Says that a tenant is removed, and when its secret is deleted.
pub fn removed_tenant(id: &TenantId) -> Text {
    let mut text = Text::default();
    text.success(format!("Tenant {id} is no longer backed up. What is stored stays."));
    text.warning(
        "Its secret, with the passphrase, is deleted in 30 days. Until then `svc tenant add` \
         brings it back.",
    );
    text
}

fn describe(text: &mut Text, tenant: &RegisteredTenant) {
    if let Some(error) = &tenant.error {
        return text.line(Mark::Failure, error);
    }
    let policy = &tenant.policy;
    let budget = |units: u32| {
        if units == 0 {
            "not paced".to_owned()
        } else {
            format!("{} a minute", count(units.into(), "unit"))
        }
    };
    let lock = |days: u32| {
        format!("{}, {}", count(days.into(), "day"), policy.lock_mode.unwrap_or_default())
    };
    let verify = |sample: Percent| {
        format!("{sample} of the files, all in {}", count(sample.runs_to_read_all().into(), "run"))
    };
    let drill = |it: &svc_shared::DrillPolicy| {
        format!("into {}, every {}", it.target_owner, count(it.days().into(), "day"))
    };
    let rows = [
        ("Bucket", tenant.bucket.clone()),
        ("Budget", tenant.graph_ru_per_minute.map(budget)),
        ("Include", joined(&policy.include).or(Some("every user and site".to_owned()))),
        ("Exclude", joined(&policy.exclude)),
        ("Workloads", joined(&policy.workloads)),
        ("Mail", policy.include_recoverable_items.then(|| "with Recoverable Items".to_owned())),
        ("Versions", (policy.versions != VersionPolicy::All).then(|| policy.versions.to_string())),
        ("Lock", policy.retention_days.map(lock)),
        ("Keep", policy.prune.as_ref().and_then(rules).or(Some("every snapshot".to_owned()))),
        ("Replicas", joined(&policy.replicate_to)),
        ("Verify", policy.verify_sample.map(verify)),
        ("Drill", policy.drill.as_ref().map(drill)),
        ("Webhook", policy.webhook.as_ref().map(|webhook| webhook.url.to_string())),
        ("Ping", policy.ping_url.as_ref().map(ToString::to_string)),
    ];
    for (label, value) in rows.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        text.plain(format!("  {label:<9} {value}"));
    }
}

/// Lists the rules of a policy, if it has any.
pub(super) fn rules(keep: &KeepPolicy) -> Option<String> {
    let counts =
        [keep.keep_last, keep.keep_daily, keep.keep_weekly, keep.keep_monthly, keep.keep_yearly];
    let versions = (keep.keep_versions > 0).then(|| format!("{} version(s)", keep.keep_versions));
    let counts = counts
        .into_iter()
        .zip(["newest", "daily", "weekly", "monthly", "yearly"])
        .filter(|(number, _)| *number > 0);
    joined(
        counts
            .map(|(number, rule)| format!("{number} {rule}"))
            .chain(keep.keep_within.map(|age| format!("all within {age}")))
            .chain(versions)
            .chain(keep.keep_versions_within.map(|age| format!("all versions within {age}"))),
    )
}

fn joined(items: impl IntoIterator<Item: Display>) -> Option<String> {
    items.into_iter().map(|item| item.to_string()).reduce(|all, item| format!("{all}, {item}"))
}
