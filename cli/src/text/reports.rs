//! What a backup, a restore or a verification did.

use svc_shared::{
    BackupResult, BackupSummary, FileProblem, JobReport, NoSnapshotReason, RestoreResult, VerifyResult, Workload,
};

use super::{Mark, Text, count, grouped, health, size};

pub fn report(report: &JobReport) -> Text {
    let mut text = Text::default();
    describe(&mut text, report);
    text.verdict(health(report.exit_code() == 0));
    text
}

/// Everything but the verdict.
pub(super) fn describe(text: &mut Text, report: &JobReport) {
    match report {
        JobReport::Backup(results) => {
            for result in results {
                if results.len() > 1 {
                    text.heading(format!("Site {}", result.owner.id()));
                }
                backup(text, result);
            }
        }
        JobReport::Restore(result) => restore(text, result),
        JobReport::Verify(result) => verify(text, result),
        JobReport::Prune(result) => super::upkeep::prune(text, result),
        _ => text.warning("This result has no text form; --json shows it."),
    }
}

fn backup(text: &mut Text, result: &BackupResult) {
    let summary = &result.summary;
    match (&result.snapshot, summary.no_snapshot_reason) {
        (Some(snapshot), _) => {
            let (id, files) = (&snapshot.snapshot_id, count(snapshot.total_files, "file"));
            text.success(format!("Snapshot {id} holds {files} ({}).", size(snapshot.total_bytes)));
            text.list(Mark::Warning, snapshot.scope.iter().map(|folder| format!("It covers only {folder}.")));
            work_done(text, summary);
        }
        (None, Some(reason)) => no_snapshot(text, result.owner.workload(), reason),
        (None, None) => text.warning("No snapshot was written."),
    }
    if summary.notebooks > 0 {
        let (notebooks, files) = (summary.notebooks, summary.notebook_files_stored);
        text.success(format!("{} detected, {} stored.", count(notebooks, "notebook"), count(files, "section file")));
    }
    let cost = result.graph_cost.total();
    text.success(format!(
        "Graph cost: {}, {}.",
        count(cost.requests, "request"),
        count(cost.resource_units, "resource unit")
    ));
    text.list(Mark::Warning, &summary.warnings);
    text.list(Mark::Failure, &summary.failed_drives);
    text.list(Mark::Failure, &summary.failed_items);
    if summary.errors > 0 {
        text.line(Mark::Failure, format!("{} not fully backed up.", count(summary.errors, "item")));
    }
}

fn work_done(text: &mut Text, summary: &BackupSummary) {
    let mut stored = count(summary.files_stored, "file");
    if summary.versions_stored > 0 {
        stored = format!("{stored} and {}", count(summary.versions_stored, "older version"));
    }
    text.success(format!("Stored {stored} ({}).", size(summary.bytes_stored)));
    let others = [
        (summary.files_deduplicated, "file", "already in the store"),
        (summary.items_moved, "item", "moved or renamed"),
        (summary.items_deleted, "item", "deleted"),
        (summary.versions_unavailable, "older version", "no longer available"),
    ];
    let others: Vec<_> = others
        .into_iter()
        .filter(|(number, ..)| *number > 0)
        .map(|(number, noun, fate)| format!("{} {fate}", count(number, noun)))
        .collect();
    if !others.is_empty() {
        text.success(format!("{}.", others.join(", ")));
    }
}

pub(super) fn no_snapshot(text: &mut Text, workload: Workload, reason: NoSnapshotReason) {
    if reason == NoSnapshotReason::NoChanges {
        text.success(format!("No {workload} changes detected. Snapshot skipped."));
    } else {
        text.warning("No files were found: nothing was backed up and no snapshot exists.");
    }
}

fn restore(text: &mut Text, result: &RestoreResult) {
    let mark = if result.is_complete() { Mark::Success } else { Mark::Warning };
    let (files, bytes) = (count(result.files_restored, "file"), size(result.bytes_restored));
    text.line(mark, format!("Restored {files} ({bytes}) from snapshot {}.", result.snapshot_id));
    let place = match result.owner.workload() {
        Workload::Site => "in each library of site",
        _ => "in the drive of owner",
    };
    text.success(format!("Destination: {} {place} {}.", result.destination, result.target_id));
    text.success(format!("Created {}.", count(result.folders_created, "folder")));
    text.list(Mark::Warning, &result.warnings);
    text.list(Mark::Warning, result.skipped.iter().map(problem("Skipped")));
    text.list(Mark::Failure, result.errors.iter().map(problem("Not restored")));
    if result.files_not_restored > 0 {
        text.line(Mark::Failure, format!("{} not restored.", count(result.files_not_restored, "file")));
    }
}

fn verify(text: &mut Text, result: &VerifyResult) {
    let (id, files) = (&result.snapshot_id, count(result.total_checked, "file"));
    text.list(Mark::Warning, &result.warnings);
    text.list(Mark::Failure, result.failures.iter().map(problem("Failed")));
    if result.is_intact() {
        text.success(format!("Snapshot {id} is intact: {files} ({}) checked.", size(result.bytes_checked)));
    } else {
        let failed = grouped(result.total_checked.saturating_sub(result.passed));
        text.line(Mark::Failure, format!("Snapshot {id} is damaged: {failed} of {files} failed."));
    }
}

pub(super) fn problem(lead: &str) -> impl Fn(&FileProblem) -> String {
    move |file| format!("{lead}: {} -- {}", file.path, file.reason)
}
