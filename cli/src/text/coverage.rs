//! Formats the list of owners and the health report.

pub mod days;
pub mod facts;
pub mod summary;

use svc_shared::{HealthReport, Owner, OwnerHealth, Standing, StoredOwner, Workload};

use self::days::Days;
use self::facts::{FACTS, Fact};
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

/// Formats the report: two tables, the holds, acknowledgements and incidents, a summary, and the first
/// problem of each owner that needs attention.
pub fn health_report(report: &HealthReport) -> Text {
    let mut text = Text::default();
    text.heading(format!("Backups of {}, {}", organisation(report), period(report)));
    text.plain(format!("As of {}. Days and times are in UTC.", time(report.created_at)));
    text.plain("");
    if !report.owners.is_empty() {
        add_statuses(&mut text, report);
        add_safeguards(&mut text, report);
    }
    for owner in &report.owners {
        facts::notes(owner)
            .iter()
            .for_each(|note| text.warning(format!("{}: {note}", label(owner))));
    }
    for summary::Finding { topic, mark, words } in summary::findings(report) {
        match mark {
            Some(mark) => text.line(mark, format!("{topic}: {words}")),
            None => text.plain(format!("    {topic}: {words}")),
        }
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
    let is_only_incomplete = !report.healthy
        && !report.needs_drill()
        && !report.owners.iter().any(|it| it.status.needs_attention());
    text.verdict(if is_only_incomplete {
        (Mark::Warning, "INCOMPLETE")
    } else {
        health(report.healthy)
    });
    text
}

fn add_statuses(text: &mut Text, report: &HealthReport) {
    let [(heading, recovery_point), ..] = FACTS;
    let rows = report.owners.iter().map(|it| {
        let scope = it.scope.as_ref().map(|scope| format!(" (only {scope})")).unwrap_or_default();
        let status = it.status.to_string();
        [
            if it.status.needs_attention() { status.to_uppercase() } else { status },
            label(it) + &scope,
            recovery_point(it).into_iter().map(|fact| fact.brief).collect(),
            Days::of(it, report).tally(),
            grouped(it.files),
            size(it.bytes),
            grouped(it.failure_count),
        ]
    });
    let header = ["Status", "Owner or site", heading, "Backed up on", "Files", "Size", "Failures"];
    text.whole_table(header, rows);
    text.plain("");
}

/// Adds the other facts, of those who have any. The owner takes the recovery point's column.
fn add_safeguards(text: &mut Text, report: &HealthReport) {
    let mut header = FACTS.map(|(heading, _)| heading);
    header[0] = "Owner or site";
    let row = |owner: &OwnerHealth| {
        let mut cells = FACTS.map(|(_, describe)| {
            let facts = Vec::from_iter(describe(owner).iter().map(Fact::in_full));
            or_dash((!facts.is_empty()).then(|| facts.join(", ")))
        });
        cells[0] = label(owner);
        cells
    };
    let has_more = |it: &&OwnerHealth| {
        it.verification.is_some()
            || it.drill.is_some()
            || it.lock.is_some()
            || !it.replicas.is_empty()
    };
    if report.owners.iter().any(|it| has_more(&it)) {
        text.whole_table(header, report.owners.iter().filter(has_more).map(row));
        text.plain("");
    }
}

/// Returns whose report it is: the organisation's name, or else the tenant's id.
pub fn organisation(report: &HealthReport) -> String {
    report.organisation.clone().unwrap_or_else(|| format!("tenant {}", report.tenant_id))
}

/// Formats the period as `1 October 2026 to 31 December 2026`.
pub fn period(report: &HealthReport) -> String {
    let [since, until] =
        [report.period.since, report.period.until].map(|it| it.strftime("%-d %B %Y"));
    format!("{since} to {until}")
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

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}
