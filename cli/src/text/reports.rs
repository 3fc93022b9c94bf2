//! Formats a job's report. Backups are formatted here, and other jobs in their own files.

use svc_shared::{BackupResult, BackupSummary, JobReport, NoSnapshotReason, Workload};

use super::{Mark, Text, Verdict, cost, count, health, item_noun, recovery, size, verify};

/// Formats a report with its status line.
pub fn report(report: &JobReport) -> Text {
    let mut text = Text::default();
    describe(&mut text, report);
    text.verdict(verdict(report));
    text
}

/// Returns the status for a report's last line.
pub(super) fn verdict(report: &JobReport) -> Verdict {
    match report {
        JobReport::Delete(result) => super::protection::deletion_verdict(result),
        JobReport::Backup(results)
            if results.iter().all(|it| it.healthy) && results.iter().any(is_attacked) =>
        {
            (Mark::Warning, "BACKED UP, BUT AN INCIDENT IS OPEN")
        }
        report => health(report.exit_code() == 0),
    }
}

fn is_attacked(result: &BackupResult) -> bool {
    result.summary.incident.is_some()
}

/// Adds all of a report but its status line.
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
        JobReport::BackupAll(result) => super::tenants::backup_all(text, result),
        JobReport::Restore(result) => recovery::restore(text, result),
        JobReport::RestoreVersion(result) => recovery::restore_version(text, result),
        JobReport::Rollback(result) => recovery::rollback(text, result),
        JobReport::Verify(result) => verify::verify(text, result),
        JobReport::Prune(result) => super::upkeep::prune(text, result),
        JobReport::Delete(result) => super::protection::deletion(text, result),
        JobReport::VerifyAll(result) => super::each_owner::verify(text, result),
        JobReport::PruneAll(result) => super::each_owner::prune(text, result),
        JobReport::Drill(result) => super::each_owner::drill(text, result),
        JobReport::RollbackIncidents(result) => super::each_owner::rollback(text, result),
        JobReport::Replicate(result) | JobReport::Rehydrate(result) => {
            super::replica::copy(text, result)
        }
        _ => text.warning("This result has no text form; --json shows it."),
    }
}

fn backup(text: &mut Text, result: &BackupResult) {
    let (summary, noun) = (&result.summary, item_noun(&result.owner));
    match (&result.snapshot, summary.no_snapshot_reason) {
        (Some(snapshot), _) => {
            let id = &snapshot.snapshot_id;
            let files = count(snapshot.total_files, noun);
            text.success(format!("Snapshot {id} holds {files} ({}).", size(snapshot.total_bytes)));
            text.list(
                Mark::Warning,
                snapshot.scope.iter().map(|folder| format!("It covers only {folder}.")),
            );
            work_done(text, summary, noun);
        }
        (None, Some(reason)) => no_snapshot(text, result.owner.workload(), reason),
        (None, None) => text.warning("No snapshot was written."),
    }
    if result.snapshot.is_none() && summary.history_filled > 0 {
        work_done(text, summary, noun);
    }
    if summary.history_pending > 0 {
        text.warning(format!(
            "The older versions of {} are still to be stored. The next backup goes on with them.",
            count(summary.history_pending, "file")
        ));
    }
    if summary.blobs_mended > 0 {
        text.success(format!(
            "Rewrote {} that verify had found.",
            count(summary.blobs_mended, &format!("damaged {noun}"))
        ));
    }
    if let Some((until, mode)) = summary.locked_until.zip(summary.lock_mode) {
        text.success(format!(
            "The newest snapshot is locked in {mode} mode until {}.",
            super::time(until)
        ));
    }
    text.list(
        Mark::Failure,
        summary.lock_failure.iter().map(|why| format!("The snapshot is not fully locked. {why}")),
    );
    if summary.notebooks > 0 {
        let notebooks = summary.notebooks;
        let files = summary.notebook_files_stored;
        text.success(format!(
            "{} detected, {} stored.",
            count(notebooks, "notebook"),
            count(files, "section file")
        ));
    }
    text.success(format!("Graph cost: {}.", cost(result.graph_cost.total())));
    summary.incident.iter().for_each(|incident| super::incidents::incident(text, incident));
    let shown = summary.incident.as_ref().map(ToString::to_string);
    text.list(
        Mark::Warning,
        summary.warnings.iter().filter(|it| Some(*it) != shown.as_ref()).collect::<Vec<_>>(),
    );
    text.list(Mark::Failure, &summary.problems);
    text.list(Mark::Failure, &summary.failed_items);
    if summary.errors > 0 {
        text.line(Mark::Failure, format!("{} not fully backed up.", count(summary.errors, "item")));
    }
}

fn work_done(text: &mut Text, summary: &BackupSummary, noun: &str) {
    let mut stored = count(summary.files_stored, noun);
    if summary.versions_stored > 0 {
        stored = format!("{stored} and {}", count(summary.versions_stored, "older version"));
    }
    text.success(format!("Stored {stored} ({}).", size(summary.bytes_stored)));
    let others = [
        (summary.files_deduplicated, noun, "already in the store"),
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

/// Adds why a healthy backup wrote no snapshot. An erased owner and a history job get no line.
pub(super) fn no_snapshot(text: &mut Text, workload: Workload, reason: NoSnapshotReason) {
    if reason == NoSnapshotReason::NoChanges {
        text.success(format!("No {workload} changes detected. Snapshot skipped."));
    } else if reason == NoSnapshotReason::NoContent {
        let items = if workload == Workload::Mail { "items" } else { "files" };
        text.warning(format!(
            "No {items} were found: nothing was backed up and no snapshot exists."
        ));
    }
}
