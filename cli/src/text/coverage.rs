//! Formats the list of owners and the health report.

use jiff::Timestamp;
use svc_shared::{HealthReport, Owner, OwnerHealth, Standing, StoredOwner, Workload};

use super::{Mark, Text, count, grouped, health, size, time};

/// Formats the result of `list-owners`.
pub fn stored_owners(owners: &[StoredOwner]) -> Text {
    let mut text = Text::default();
    if owners.is_empty() {
        text.warning("No owner or site has backups.");
        return text;
    }
    let rows = owners.iter().map(|it| {
        [
            marked(&it.owner, it.name.as_deref().unwrap_or("-")),
            or_dash(it.display_name.clone()),
            grouped(it.snapshots),
            or_dash(it.latest_snapshot_at.map(time)),
            it.owner.id().to_owned(),
            it.other_names.join(", "),
        ]
    });
    text.whole_table(
        ["Address or URL", "Name", "Snapshots", "Latest", "Id", "Also known as"],
        rows,
    );
    text
}

/// Formats the report: a table, the first problem of each owner that needs attention, and the
/// totals.
pub fn health_report(report: &HealthReport) -> Text {
    let mut text = Text::default();
    if !report.owners.is_empty() {
        let rows = report.owners.iter().map(|it| {
            let scope =
                it.scope.as_ref().map(|scope| format!(" (only {scope})")).unwrap_or_default();
            let status = it.status.to_string();
            [
                if it.status.needs_attention() { status.to_uppercase() } else { status },
                format!("{}{scope}", label(it)),
                or_dash(it.last_good_run_at.map(|at| ago(at, report.created_at))),
                grouped(it.files),
                size(it.bytes),
                grouped(it.failure_count),
            ]
        });
        text.whole_table(
            ["Status", "Owner or site", "Last good run", "Files", "Size", "Failures"],
            rows,
        );
        text.plain("");
    }
    let troubled = report.owners.iter().filter(|it| it.status.needs_attention());
    let problems =
        troubled.filter_map(|it| Some(format!("{}: {}", label(it), it.problems.first()?)));
    text.list(Mark::Failure, problems.collect::<Vec<_>>());
    text.list(Mark::Warning, discovery_warnings(report).collect::<Vec<_>>());
    text.list(Mark::Warning, history_note(report));
    let totals: Vec<_> = status_counts(report)
        .map(|(status, owners)| format!("{} {status}", grouped(owners)))
        .collect();
    if !totals.is_empty() {
        text.plain(format!("{}. A run counts as fresh for {}.", totals.join(", "), report.max_age));
    }
    let is_only_incomplete =
        !report.healthy && !report.owners.iter().any(|it| it.status.needs_attention());
    text.verdict(if is_only_incomplete {
        (Mark::Warning, "INCOMPLETE")
    } else {
        health(report.healthy)
    });
    text
}

/// Returns a warning for each reason why the report may lack owners, and for what is not covered.
pub fn discovery_warnings(report: &HealthReport) -> impl Iterator<Item = String> {
    report
        .discovery_errors
        .iter()
        .map(|error| format!("Owners that were never backed up may be missing. {error}"))
        .chain(report.warnings.iter().cloned())
}

/// Says how much history first backups have left for afterwards, if any.
pub fn history_note(report: &HealthReport) -> Option<String> {
    let pending = || report.owners.iter().map(|it| it.history_pending).filter(|files| *files > 0);
    let owners = pending().count() as u64;
    (owners > 0).then(|| {
        format!(
            "History is still being filled in for {}: the older versions of {} are not stored yet.",
            count(owners, "owner"),
            count(pending().sum(), "file")
        )
    })
}

/// Returns the address or URL, or else the id, and marks a mailbox as one.
pub fn label(owner: &OwnerHealth) -> String {
    marked(&owner.owner, owner.name.as_deref().unwrap_or(owner.owner.id()))
}

/// Adds to a mailbox's name or id that it is one, since its user's OneDrive has the same.
pub(super) fn marked(owner: &Owner, name: &str) -> String {
    if owner.workload() == Workload::Mail { format!("{name} (mail)") } else { name.to_owned() }
}

/// Returns `item` for what a mailbox holds, and `file` for what a drive does.
pub fn item_noun(owner: &Owner) -> &'static str {
    if owner.workload() == Workload::Mail { "item" } else { "file" }
}

/// Counts the owners of each status that occurs, worst first.
pub fn status_counts(report: &HealthReport) -> impl Iterator<Item = (Standing, u64)> {
    report
        .owners
        .chunk_by(|a, b| a.status == b.status)
        .map(|alike| (alike[0].status, alike.len() as u64))
}

/// Formats an age, such as `3 hours ago`.
pub fn ago(then: Timestamp, now: Timestamp) -> String {
    let length = match u64::try_from(now.duration_since(then).as_mins()).unwrap_or(0) {
        0 => return "just now".to_owned(),
        minutes @ ..60 => count(minutes, "minute"),
        minutes @ ..2880 => count(minutes / 60, "hour"),
        minutes => count(minutes / 1440, "day"),
    };
    format!("{length} ago")
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}
