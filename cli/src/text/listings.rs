//! Formats an owner's snapshots, and how far they lag behind the live files.

use svc_shared::{BackupStatus, DriveStatus, NoSnapshotReason, Snapshot, Workload};

use super::{Mark, Text, count, grouped, health, reports, size, time};

/// Formats the result of `list-snapshots`.
pub fn snapshots(workload: Workload, owner: &str, snapshots: &[Snapshot]) -> Text {
    let mut text = Text::default();
    if snapshots.is_empty() {
        text.warning(format!("There are no snapshots of {owner}."));
        return text;
    }
    let rows = snapshots.iter().map(|snapshot| {
        [
            snapshot.snapshot_id.clone(),
            taken(snapshot),
            grouped(snapshot.total_files),
            size(snapshot.total_bytes),
            grouped(snapshot.total_changes),
            condition(snapshot),
            snapshot.scope.clone().unwrap_or_else(|| "all".to_owned()),
        ]
    });
    let items = if workload == Workload::Mail { "Items" } else { "Files" };
    text.table(["Snapshot", "Taken", items, "Size", "Changes", "Health", "Scope"], rows);
    if snapshots.iter().any(|snapshot| snapshot.suspect) {
        text.warning(format!(
            "A SUSPECT snapshot holds {} that look attacked. `svc incidents` lists the open \
             incidents.",
            items.to_lowercase()
        ));
    }
    if snapshots.iter().any(|snapshot| snapshot.date_is_estimated) {
        text.warning("A time marked ~ is an estimate: that snapshot was dated by a wrong clock.");
    }
    text
}

/// Returns a snapshot's time, with `~` after an estimate.
pub(super) fn taken(snapshot: &Snapshot) -> String {
    format!("{}{}", time(snapshot.created_at), if snapshot.date_is_estimated { " ~" } else { "" })
}

/// Returns the word for a snapshot's health, or `SUSPECT` if it was taken during an incident.
pub(super) fn condition(snapshot: &Snapshot) -> String {
    match (snapshot.suspect, snapshot.healthy) {
        (true, true) => "SUSPECT".to_owned(),
        (true, false) => "SUSPECT, UNHEALTHY".to_owned(),
        (false, is_healthy) => health(is_healthy).1.to_owned(),
    }
}

/// Formats the result of `status`, with a line for each drive or library.
pub fn status(status: &BackupStatus) -> Text {
    let mut text = Text::default();
    if let Some((id, taken)) = status.last_snapshot_id.as_ref().zip(status.last_backup_at) {
        text.success(format!("Last snapshot: {id}, taken {}.", time(taken)));
    }
    let (current, behind): (Vec<_>, Vec<_>) =
        status.drives.iter().partition(|drive| drive.is_up_to_date());
    let (unreadable, behind): (Vec<_>, Vec<_>) =
        behind.into_iter().partition(|drive| drive.error.is_some());
    for (mark, drives) in
        [(Mark::Success, &current), (Mark::Warning, &behind), (Mark::Failure, &unreadable)]
    {
        text.list(mark, drives.iter().map(|drive| format!("{}: {}", drive.name, lag(drive))));
    }
    if status.is_up_to_date() {
        let has_snapshot = status.last_snapshot_id.is_some();
        let reason =
            if has_snapshot { NoSnapshotReason::NoChanges } else { NoSnapshotReason::NoContent };
        reports::no_snapshot(&mut text, status.owner.workload(), reason);
        text.verdict((Mark::Success, "UP TO DATE"));
    } else if unreadable.is_empty() {
        text.verdict((Mark::Warning, "BACKUP NEEDED"));
    } else {
        text.verdict((Mark::Failure, "UNKNOWN"));
    }
    text
}

fn lag(drive: &DriveStatus) -> String {
    match (&drive.error, drive.has_backup, drive.pending_changes) {
        (Some(error), ..) => format!("could not be read -- {error}"),
        (None, false, _) => "never backed up.".to_owned(),
        (None, true, 0) => "up to date.".to_owned(),
        (None, true, changes) => format!("{}.", count(changes, "pending change")),
    }
}
