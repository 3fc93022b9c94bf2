//! Formats the results of erasures, storage checks and rewraps.

use jiff::Timestamp;
use svc_shared::{DeleteResult, RewrapResult, StorageCheck, Workload};

use super::{Mark, Text, Verdict, count, size, time};

/// Adds what a deletion removed, what is left and why, and which replicas still hold it.
pub(super) fn deletion(text: &mut Text, result: &DeleteResult) {
    let whose = result.owner.as_ref().map_or_else(|| "the tenant".to_owned(), ToString::to_string);
    match &result.snapshot_id {
        Some(id) if result.is_complete() => {
            text.success(format!(
                "Deleted snapshot {id} of {whose}. Its content stays until a prune."
            ));
        }
        Some(_) => {}
        None if result.deleted_manifests + result.deleted_objects > 0 => {
            let snapshots = count(result.deleted_manifests, "snapshot");
            let objects = result.deleted_objects;
            let objects = count(objects, "other object");
            let bytes = size(result.deleted_bytes);
            text.success(format!("Erased {snapshots} and {objects} ({bytes}) of {whose}."));
        }
        None if result.is_complete() => text.warning(format!("Nothing was stored for {whose}.")),
        None => {}
    }
    if result.aborted_uploads > 0 {
        text.success(format!("Aborted {}.", count(result.aborted_uploads, "unfinished upload")));
    }
    if let Some(job_id) = &result.finishes_job {
        text.warning(format!(
            "Job {job_id} had chosen this snapshot and had not finished. No other was deleted."
        ));
    }
    remains(text, result);
    if let (Some(owner), None) = (&result.owner, &result.snapshot_id) {
        text.warning(format!(
            "`backup --all`, the schedule, `replicate --all` and `rehydrate --all` leave this {} \
             out from now on, until a backup or a copy names it.",
            match owner.workload() {
                Workload::Site => "site",
                Workload::Mail => "mailbox",
                _ => "owner",
            }
        ));
    }
    for workload in &result.still_stored {
        let what = if *workload == Workload::Mail { "mail is" } else { "files are" };
        text.warning(format!(
            "This user's {what} still stored here. `svc {workload} delete` erases those backups."
        ));
    }
    replicas(text, result);
    match result.key_deleted {
        Some(true) => text.success("The bucket is empty, and the data key is gone."),
        Some(false) => text.warning("The data key stays while anything else does."),
        None => {}
    }
}

fn replicas(text: &mut Text, result: &DeleteResult) {
    for replica in &result.replicas {
        let place =
            replica.location.as_ref().map(|location| format!(" ({location})")).unwrap_or_default();
        let holds = if replica.was_told { "still holds" } else { "may still hold" };
        text.warning(format!(
            "The replica {}{place} {holds} these backups. To erase them there:",
            replica.name
        ));
        text.plain(format!("    {}", replica.command));
    }
    if result.owner.is_some() && result.replicas.iter().any(|replica| !replica.was_told) {
        text.plain(
            "A replica that is left as it is gets the record of this erasure with the next `svc \
             replicate`.",
        );
    }
}

fn remains(text: &mut Text, result: &DeleteResult) {
    let snapshots = result.retained_snapshots.iter();
    text.list(
        Mark::Warning,
        snapshots.map(|kept| {
            format!("Snapshot {} is retained {}.", kept.snapshot_id, how_long(kept.retained_until))
        }),
    );
    if result.retained_manifests + result.retained_objects > 0 && result.snapshot_id.is_none() {
        text.warning(format!(
            "Object Lock retains {} and {} {}. Run this again after that.",
            count(result.retained_manifests, "snapshot"),
            count(result.retained_objects, "other object"),
            how_long(result.retained_until)
        ));
    }
    if result.spared_objects > 0 {
        text.warning(format!(
            "Left {} that what remains may need.",
            count(result.spared_objects, "unlocked object")
        ));
    }
    text.list(Mark::Warning, &result.warnings);
    text.list(Mark::Failure, &result.errors);
    if result.failed_objects > 0 {
        let failed = count(result.failed_objects, "object");
        text.line(
            Mark::Failure,
            format!("{failed} could not be deleted. Fix the cause, and run this again."),
        );
    }
}

fn how_long(until: Option<Timestamp>) -> String {
    until.map_or_else(
        || "until a legal hold is lifted".to_owned(),
        |until| format!("until {}", time(until)),
    )
}

/// Returns `DELETED`, `RETAINED` if only locks kept something, or else `INCOMPLETE`.
pub(super) fn deletion_verdict(result: &DeleteResult) -> Verdict {
    match result.failed_objects {
        _ if result.is_complete() => (Mark::Success, "DELETED"),
        0 => (Mark::Warning, "RETAINED"),
        _ => (Mark::Failure, "INCOMPLETE"),
    }
}

/// Formats the result of `storage-check`.
pub fn storage_check(check: &StorageCheck) -> Text {
    let mut text = Text::default();
    text.heading(&check.location);
    if !check.exists {
        text.warning("It does not exist yet. This is how the first backup will create it.");
    }
    for (feature, is_on) in [("Versioning", check.versioning), ("Object Lock", check.object_lock)] {
        if is_on {
            text.success(format!("{feature} is on."))
        } else {
            text.warning(format!("{feature} is off."))
        }
    }
    match check.conditional_writes {
        Some(true) => text.success("Conditional writes are enforced."),
        Some(false) => {}
        None => text.warning("Conditional writes were not tested. The first backup tests them."),
    }
    let until = check.locked_until.iter();
    text.list(
        Mark::Success,
        until.map(|until| format!("A backup now would be locked until {}.", time(*until))),
    );
    text.list(Mark::Warning, &check.warnings);
    text.list(Mark::Failure, &check.errors);
    text.verdict(if !check.errors.is_empty() {
        (Mark::Failure, "UNSAFE")
    } else if check.object_lock {
        (Mark::Success, "CAN LOCK")
    } else {
        (Mark::Warning, "CANNOT LOCK")
    });
    text
}

/// Formats the result of `keys rewrap`, with what still opens with the old passphrase.
pub fn rewrap(result: &RewrapResult) -> Text {
    let mut text = Text::default();
    text.success(format!(
        "The data key of tenant {} is wrapped again, and reads back.",
        result.tenant_id
    ));
    if result.passphrase_changed {
        text.warning(
            "Only the new passphrase works now. Put it in SVC_ENCRYPTION_PASSPHRASE, and in a \
             stack's secret.",
        );
        text.warning(
            "A replica keeps the old one until the next `svc replicate`, or a rewrap of its own.",
        );
    }
    if result.passphrase_changed && result.earlier_wrappers > 0 {
        let wrappers = count(result.earlier_wrappers, "earlier wrapper");
        let until = result
            .earlier_locked_until
            .map_or_else(|| "for 30 days".to_owned(), |at| how_long(Some(at)));
        text.warning(format!(
            "The bucket keeps {wrappers} {until}, which an old passphrase still opens."
        ));
    }
    text.list(Mark::Warning, &result.warnings);
    text.verdict((Mark::Success, "REWRAPPED"));
    text
}
