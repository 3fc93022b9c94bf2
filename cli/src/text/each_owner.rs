//! Formats the results of verifying, pruning, rolling back and drilling a whole tenant.

use std::time::Duration;

use svc_shared::{
    DrillCounts, DrillResult, DrillSummary, OwnerResult, PruneCounts, RollbackCounts, TenantResult,
    VerifyCounts,
};

use super::coverage::marked;
use super::tenants::rules;
use super::{Mark, Text, count, duration, grouped, size, time};

/// Adds how much was checked, and whose snapshot is damaged.
pub(super) fn verify(text: &mut Text, result: &TenantResult<VerifyCounts>) {
    if is_empty(text, result, "Nobody who is selected has a snapshot.") {
        return;
    }
    let intact = result.owners.iter().filter(|it| it.problem.is_none()).count() as u64;
    let not_sampled = match sum(result, |it| it.files_not_sampled) {
        0 => String::new(),
        files => format!(", {} left for later samples", grouped(files)),
    };
    text.success(format!(
        "{} of {} intact: {} ({}) checked{not_sampled}.",
        grouped(intact),
        count(result.owners.len() as u64, "newest snapshot"),
        count(sum(result, |it| it.total_checked), "item"),
        size(sum(result, |it| it.bytes_checked)),
    ));
    let behind = result.owners.iter().filter(|it| it.counts.files_not_current > 0).map(|it| {
        let items = count(it.counts.files_not_current, "item");
        format!("{}: the snapshot has an older copy, or none, of {items}.", name(it))
    });
    text.list(Mark::Warning, Vec::from_iter(behind));
    let suspect = result.owners.iter().filter(|it| it.counts.suspect).map(|it| {
        format!("{}: the snapshot holds data that looks attacked. See `svc incidents`.", name(it))
    });
    text.list(Mark::Warning, Vec::from_iter(suspect));
    problems(text, result);
    if result.owners.iter().any(|it| it.counts.passed < it.counts.total_checked) {
        text.warning("Run a backup: it rewrites damaged content that Microsoft 365 still has.");
    }
}

/// Adds who loses what, and who is on hold.
pub(super) fn prune(text: &mut Text, result: &TenantResult<PruneCounts>) {
    if is_empty(text, result, "Nobody who is selected has a snapshot.") {
        return;
    }
    text.list(
        Mark::Success,
        result.policy.as_ref().and_then(rules).map(|it| format!("Keeping {it}.")),
    );
    let is_touched = |it: &&OwnerResult<PruneCounts>| {
        it.counts.freed.objects + it.counts.versions_removed + it.counts.snapshots_removed > 0
    };
    let rows = Vec::from_iter(result.owners.iter().filter(is_touched).map(|it| {
        let PruneCounts { snapshots_removed, snapshots_kept, versions_removed, freed, .. } =
            it.counts;
        let [removed, kept, versions] =
            [snapshots_removed, snapshots_kept, versions_removed].map(grouped);
        [name(it), removed, kept, versions, size(freed.bytes)]
    }));
    if !rows.is_empty() {
        let header = ["Owner or site", "Snapshots removed", "Kept", "Versions removed", "Freed"];
        text.table(header, rows.into_iter());
    }
    let verb = if result.dry_run { "Would remove" } else { "Removed" };
    text.success(format!("{verb} {}.", prune_summary(result)));
    let retained = sum(result, |it| it.retained.bytes);
    if retained > 0 {
        text.warning(format!("Object Lock keeps {} for a later prune.", size(retained)));
    }
    let held = result.owners.iter().filter(|it| it.counts.held);
    text.list(Mark::Warning, Vec::from_iter(held.map(|it| format!("{} is on hold.", name(it)))));
    problems(text, result);
}

/// Sums up what a prune removes.
pub(super) fn prune_summary(result: &TenantResult<PruneCounts>) -> String {
    format!(
        "{} of {} and {}, {} in all, from {}",
        grouped(sum(result, |it| it.snapshots_removed)),
        count(sum(result, |it| it.snapshots_removed + it.snapshots_kept), "snapshot"),
        count(sum(result, |it| it.versions_removed), "older version"),
        size(sum(result, |it| it.freed.bytes)),
        count(result.owners.iter().filter(|it| !it.counts.held).count() as u64, "owner")
    )
}

/// Adds who goes back to when, with how many files.
pub(super) fn rollback(text: &mut Text, result: &TenantResult<RollbackCounts>) {
    if is_empty(text, result, "Nobody who is selected has an open incident.") {
        return;
    }
    let row = |it: &OwnerResult<RollbackCounts>| {
        let counts = &it.counts;
        [
            name(it),
            counts.back_to.map_or_else(|| "-".to_owned(), time),
            grouped(counts.files_restored),
            size(counts.bytes_restored),
            grouped(counts.items_moved_back),
            grouped(counts.items_set_aside),
            if counts.incident_closed { "closed" } else { "open" }.to_owned(),
        ]
    };
    // Whoever is asked to agree has to see everyone.
    text.whole_table(
        ["Owner or site", "Back to", "Put back", "Size", "Moved back", "Set aside", "Incident"],
        result.owners.iter().map(row),
    );
    let verb = if result.dry_run { "Would put back" } else { "Put back" };
    text.success(format!("{verb} {}.", rollback_summary(result)));
    if !result.dry_run {
        let closed = sum(result, |it| it.incident_closed.into());
        text.success(format!("Closed {}.", count(closed, "incident")));
    }
    if sum(result, |it| it.items_set_aside) > 0 {
        text.warning(
            "Nothing is deleted: what is set aside goes into each drive's Rollback folder.",
        );
    }
    let closed = result.owners.iter().filter(|it| it.counts.items_closed > 0).map(|it| {
        let items = count(it.counts.items_closed, "item");
        format!("{}: {items} closed to others{}.", name(it), job(it))
    });
    text.list(Mark::Warning, Vec::from_iter(closed));
    problems(text, result);
}

/// Sums up what a rollback puts back and, of a plan, how long that takes.
pub(super) fn rollback_summary(result: &TenantResult<RollbackCounts>) -> String {
    let time = result.estimated_seconds.map(|seconds| {
        format!(", in at least {} under the Graph budget", duration(Duration::from_secs(seconds)))
    });
    format!(
        "{} ({}) of {}{}",
        count(sum(result, |it| it.files_restored), "item"),
        size(sum(result, |it| it.bytes_restored)),
        count(result.owners.len() as u64, "owner"),
        time.unwrap_or_default()
    )
}

/// Adds who was sampled, how it came back, and how fast.
pub(super) fn drill(text: &mut Text, DrillResult { summary, sample, warnings, .. }: &DrillResult) {
    if is_empty(text, sample, "") {
        return;
    }
    let row = |it: &OwnerResult<DrillCounts>| {
        let DrillCounts { items, items_identical, bytes_restored, .. } = it.counts;
        let verdict = if it.problem.is_none() { "passed" } else { "FAILED" }.to_owned();
        [name(it), grouped(items), grouped(items_identical), size(bytes_restored), verdict]
    };
    text.table(["Owner or site", "Items", "Identical", "Size", ""], sample.owners.iter().map(row));
    let DrillSummary { items, items_identical, items_rewritten, bytes_restored, .. } = *summary;
    let came_back = format!(
        "{} of {} from {} came back identical",
        grouped(items_identical),
        count(items, "item"),
        count(summary.owners, "owner")
    );
    if summary.passed {
        text.success(format!("The drill passed: {came_back}. The sample is removed again."));
    } else {
        text.line(Mark::Failure, format!("The drill did not pass: {came_back}."));
    }
    if items_rewritten > 0 {
        let files = count(items_rewritten, "file");
        text.warning(format!("SharePoint rewrote {files}, of which only the size was checked."));
    }
    let seconds = summary.restore_seconds;
    if seconds > 0.0 {
        text.plain(format!(
            "Restored {} in {seconds:.1} s: {} and {:.1} items a second.",
            size(bytes_restored),
            size((bytes_restored as f64 / seconds) as u64),
            (items_identical + items_rewritten) as f64 / seconds
        ));
    }
    text.list(Mark::Warning, warnings);
    text.list(Mark::Failure, &sample.errors);
    problems(text, sample);
}

/// Returns whether the result has no owner, and if so says why.
fn is_empty<T>(text: &mut Text, result: &TenantResult<T>, usual_reason: &str) -> bool {
    if !result.owners.is_empty() {
        return false;
    }
    if result.errors.is_empty() {
        text.success(usual_reason);
    } else {
        text.list(Mark::Failure, &result.errors);
        text.plain("Nothing was done.");
    }
    true
}

fn problems<T>(text: &mut Text, result: &TenantResult<T>) {
    let line =
        |it: &OwnerResult<T>| Some(format!("{}{}: {}", name(it), job(it), it.problem.as_ref()?));
    text.list(Mark::Failure, Vec::from_iter(result.owners.iter().filter_map(line)));
    if result.owners.iter().any(|it| it.problem.is_some() && it.job_id.is_some()) {
        text.plain("`svc jobs show JOB` says more.");
    }
}

fn name<T>(row: &OwnerResult<T>) -> String {
    marked(&row.owner, &row.name)
}

fn job<T>(row: &OwnerResult<T>) -> String {
    row.job_id.as_ref().map(|id| format!(" (job {id})")).unwrap_or_default()
}

fn sum<T>(result: &TenantResult<T>, number: impl Fn(&T) -> u64) -> u64 {
    result.owners.iter().map(|it| number(&it.counts)).sum()
}
