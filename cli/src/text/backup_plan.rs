//! Formats what a backup of a whole tenant would cover, and the estimate of its first backups.

use std::time::Duration;

use svc_shared::{BackupAllPlan, Bottleneck, FirstBackupEstimate, Milestone, S3Bill, Workload};

use super::{Mark, Text, count, duration, grouped, size};

const UNKNOWN: &str = "unknown";

/// Formats the result of `backup --all --dry-run`.
pub fn backup_all_plan(plan: &BackupAllPlan) -> Text {
    let mut text = Text::default();
    if !plan.owners.is_empty() {
        let rows = plan.owners.iter().map(|it| {
            let [kind, files, bytes] = if it.is_first {
                ["first".to_owned(), or_unknown(it.files, grouped), or_unknown(it.bytes, size)]
            } else {
                ["changes", "-", "-"].map(str::to_owned)
            };
            [it.owner.workload().to_string(), it.name.clone(), kind, files, bytes]
        });
        text.whole_table(["Workload", "Address or URL", "Backup", "Items, about", "Size"], rows);
    }
    let number_of = |workload| {
        let owners = plan.owners.iter().filter(|it| it.owner.workload() == workload);
        count(owners.count() as u64, noun(workload))
    };
    text.success(format!(
        "Would back up {}, {} and {}.",
        number_of(Workload::Drive),
        number_of(Workload::Mail),
        number_of(Workload::Site)
    ));
    if let Some(estimate) = &plan.estimate {
        add_estimate(&mut text, estimate);
    }
    text.list(Mark::Warning, &plan.warnings);
    text.list(Mark::Failure, &plan.errors);
    text
}

fn add_estimate(text: &mut Text, estimate: &FirstBackupEstimate) {
    let about = if estimate.unknown.is_empty() { "about" } else { "more than" };
    let mut rows = Vec::new();
    for it in &estimate.workloads {
        let item = if it.workload == Workload::Mail { "message" } else { "file" };
        let about = if it.owners_unknown == 0 { "about" } else { "more than" };
        rows.push((count(it.owners, noun(it.workload)), amount(about, item, it.files, it.bytes)));
    }
    let older = amount("about", "version", estimate.older_versions, estimate.older_version_bytes);
    let storage = or_unknown(estimate.storage_bytes, |bytes| format!("{about} {}", size(bytes)));
    let once = |bill: S3Bill| format!("{about} {}", dollars(cents(bill.first_backup)));
    let monthly = |bill: S3Bill| {
        let [storage, requests] = [bill.monthly_storage, bill.monthly_requests].map(cents);
        let [all, storage, requests] =
            [storage.saturating_add(requests), storage, requests].map(dollars);
        format!("{about} {all} ({storage} for storage, {requests} for requests)")
    };
    let totals = [
        ("Older versions", older),
        ("Until every snapshot", or_unknown(estimate.until_snapshots, milestone)),
        ("Until the history is in", or_unknown(estimate.until_history, milestone)),
        ("Storage", storage),
        ("S3 bill, once", or_unknown(estimate.bill, once)),
        ("S3 bill, a month", or_unknown(estimate.bill, monthly)),
    ];
    rows.extend(totals.map(|(label, value)| (label.to_owned(), value)));
    text.plain("");
    text.heading("Estimate for the first backups");
    rows.iter().for_each(|(label, value)| text.plain(format!("  {label:<24} {value}")));
    text.plain("");
    text.heading("It assumes");
    estimate.assumptions.iter().for_each(|it| text.plain(format!("  - {it}")));
    text.list(Mark::Warning, &estimate.unknown);
}

fn amount(about: &str, noun: &str, number: Option<u64>, bytes: Option<u64>) -> String {
    match (number, bytes) {
        (Some(0), Some(0)) => "none found".to_owned(),
        (Some(number), Some(bytes)) => format!("{about} {}, {}", count(number, noun), size(bytes)),
        (Some(number), None) => format!("{about} {}, of unknown size", count(number, noun)),
        (None, Some(bytes)) => format!("{about} {}, in an unknown number of {noun}s", size(bytes)),
        (None, None) => UNKNOWN.to_owned(),
    }
}

fn milestone(it: Milestone) -> String {
    let limit = match it.limited_by {
        Bottleneck::Bandwidth => "what Microsoft serves in an hour",
        Bottleneck::Mailboxes => "the limit of each mailbox",
        _ => "the Graph budget",
    };
    format!(
        "at least {}, set by {limit} ({}, {})",
        duration(Duration::from_secs(it.seconds)),
        count(it.graph_units, "Graph unit"),
        count(it.mailbox_requests, "mailbox request")
    )
}

/// Rounds up, so that nothing that costs money looks free.
fn cents(dollars: f64) -> u64 {
    (dollars * 100.0).ceil() as u64
}

fn dollars(cents: u64) -> String {
    format!("${}.{:02}", grouped(cents / 100), cents % 100)
}

fn noun(workload: Workload) -> &'static str {
    match workload {
        Workload::Mail => "mailbox",
        Workload::Site => "site",
        _ => "OneDrive",
    }
}

fn or_unknown<T>(figure: Option<T>, show: impl Fn(T) -> String) -> String {
    figure.map_or_else(|| UNKNOWN.to_owned(), show)
}
