//! What a restore or a rollback did, or would do, and a file's versions.

use svc_shared::{
    DriveAction, DriveChange, FileProblem, FileVersion, PoolCost, RestoreResult,
    RestoreVersionResult, RollbackResult, Workload,
};

use super::sharing::restored_sharing;
use super::{Mark, Text, cost, count, item_noun, size, time};

pub fn versions(versions: &[FileVersion]) -> Text {
    let mut text = Text::default();
    let Some(newest) = versions.first() else {
        text.warning("No backup has been able to store this file.");
        return text;
    };
    text.heading(format!("{} (id {})", newest.path, newest.file_id));
    let rows = versions.iter().map(|version| {
        [
            version.version_id.clone(),
            version.last_modified_at.map(time).unwrap_or_default(),
            size(version.size),
            version.last_modified_by.clone().unwrap_or_default(),
            version.snapshot_id.clone().unwrap_or_default(),
        ]
    });
    text.table(["Version", "Saved", "Size", "By", "First snapshot"], rows);
    text
}

pub(super) fn restore(text: &mut Text, result: &RestoreResult) {
    let tense = Tense(result.estimated_cost);
    let noun = item_noun(&result.owner);
    changes(text, &result.changes);
    let mark = if result.is_complete() { Mark::Success } else { Mark::Warning };
    let (files, bytes) = (count(result.files_restored, noun), size(result.bytes_restored));
    let restored = tense.of("Restored", "Would restore");
    text.line(mark, format!("{restored} {files} ({bytes}) from snapshot {}.", result.snapshot_id));
    if result.files_unchanged > 0 {
        let files = count(result.files_unchanged, noun);
        let is_mail = result.owner.workload() == Workload::Mail;
        let how = if is_mail { "" } else { " with the snapshot's content" };
        text.success(format!("{files} unchanged: already there{how}, and left alone."));
    }
    let place = match result.owner.workload() {
        Workload::Site => "in each library of site",
        Workload::Mail => "in mailbox",
        _ => "in the drive of owner",
    };
    let tenant = result.target_tenant_id.as_ref().map(|id| format!(", in tenant {id}"));
    let (folder, target) = (&result.destination, &result.target_id);
    text.success(format!("Destination: {folder} {place} {target}{}.", tenant.unwrap_or_default()));
    let created = |name| format!("{} the library {name}.", tense.of("Created", "Would create"));
    text.list(Mark::Success, result.libraries_created.iter().map(created));
    text.success(format!(
        "{} {}.",
        tense.of("Created", "Would create"),
        count(result.folders_created, "folder")
    ));
    if result.files_renamed > 0 {
        let (files, got) = (count(result.files_renamed, noun), tense.of("got", "would get"));
        text.warning(format!(
            "{files} {got} a number after a name that was taken. `--conflict replace` overwrites."
        ));
    }
    if result.messages_with_original > 0 {
        text.warning(format!(
            "{} cannot be given to Exchange unchanged, so the original is attached as an .eml file.",
            count(result.messages_with_original, "message")
        ));
    }
    restored_sharing(text, &result.sharing, result.dry_run);
    problems(text, &result.warnings, &result.skipped, "Not restored", &result.errors);
    older_copies(text, result.files_stale, noun);
    if result.files_not_restored > 0 {
        text.line(
            Mark::Failure,
            format!("{} not restored.", count(result.files_not_restored, noun)),
        );
    }
    tense.conclude(text);
}

pub(super) fn restore_version(text: &mut Text, result: &RestoreVersionResult) {
    let tense = Tense(result.estimated_cost);
    changes(text, &result.changes);
    let (versions, bytes) = (count(result.files_restored, "version"), size(result.bytes_restored));
    text.success(format!("{} {versions} ({bytes}).", tense.of("Restored", "Would restore")));
    if result.files_unchanged > 0 {
        text.success(format!(
            "{} unchanged since then, and left alone.",
            count(result.files_unchanged, "file")
        ));
    }
    restored_sharing(text, &result.sharing, result.dry_run);
    problems(text, &result.warnings, &result.skipped, "Not restored", &result.errors);
    if result.files_skipped > 0 {
        text.warning(format!("{} skipped.", count(result.files_skipped, "file")));
    }
    older_copies(text, result.files_stale, "file");
    if result.files_not_restored > 0 {
        text.line(
            Mark::Failure,
            format!("{} not restored.", count(result.files_not_restored, "file")),
        );
    }
    tense.conclude(text);
}

pub(super) fn rollback(text: &mut Text, result: &RollbackResult) {
    let (tense, id) = (Tense(result.estimated_cost), &result.snapshot_id);
    changes(text, &result.changes);
    if result.changes.is_empty() && result.is_complete() {
        text.success(format!("Nothing differs from snapshot {id}."));
    } else {
        let mark = if result.is_complete() { Mark::Success } else { Mark::Warning };
        let (rolled, bytes) = (tense.of("Rolled", "Would roll"), size(result.bytes_restored));
        text.line(mark, format!("{rolled} back to snapshot {id}, uploading {bytes}:"));
    }
    let aside =
        format!("added since, set aside in {}", result.set_aside_in.as_deref().unwrap_or_default());
    for (number, noun, fate) in [
        (result.files_reverted, "file", "put back as a new version"),
        (result.files_recreated, "deleted file", "recreated"),
        (result.items_moved_back, "item", "renamed or moved back"),
        (result.items_set_aside, "item", &aside),
        (result.files_unchanged, "file", "with the right content already"),
    ] {
        if number > 0 {
            text.success(format!("{} {fate}.", count(number, noun)));
        }
    }
    let closed = |id| {
        format!(
            "Incident {id} is closed. Back up now: until then the latest snapshot is a suspect one."
        )
    };
    text.list(Mark::Success, result.incidents_closed.iter().map(closed));
    restored_sharing(text, &result.sharing, result.dry_run);
    problems(text, &result.warnings, &result.skipped, "Not rolled back", &result.errors);
    older_copies(text, result.files_stale, "file");
    tense.conclude(text);
}

/// The warnings may not name them all.
pub(super) fn older_copies(text: &mut Text, files: u64, noun: &str) {
    if files > 0 {
        text.warning(format!("{} with only an older copy stored.", count(files, noun)));
    }
}

/// Holds the estimate of a dry run.
#[derive(Clone, Copy)]
struct Tense(Option<PoolCost>);

impl Tense {
    fn of(self, done: &'static str, planned: &'static str) -> &'static str {
        if self.0.is_some() { planned } else { done }
    }

    fn conclude(self, text: &mut Text) {
        if let Some(estimate) = self.0 {
            text.success(format!(
                "Nothing has been changed. Graph cost of doing it: {}.",
                cost(estimate)
            ));
        }
    }
}

fn changes(text: &mut Text, changes: &[DriveChange]) {
    let row = |change: &DriveChange| {
        let action = match change.action {
            DriveAction::CreateFolder => "create folder",
            DriveAction::Upload => "upload",
            DriveAction::Overwrite => "overwrite",
            DriveAction::MoveBack => "move back",
            DriveAction::SetAside => "set aside",
            _ => "change",
        };
        let path = change
            .previous_path
            .iter()
            .chain([&change.path])
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" -> ");
        [action.to_owned(), change.size.map(size).unwrap_or_default(), path]
    };
    if !changes.is_empty() {
        text.table(["Action", "Size", "Path"], changes.iter().map(row));
    }
}

pub(super) fn problems(
    text: &mut Text,
    warnings: &[String],
    skipped: &[FileProblem],
    lead: &str,
    errors: &[FileProblem],
) {
    let line = |lead: &str, file: &FileProblem| format!("{lead}: {} -- {}", file.path, file.reason);
    text.list(Mark::Warning, warnings);
    text.list(Mark::Warning, skipped.iter().map(|file| line("Skipped", file)));
    text.list(Mark::Failure, errors.iter().map(|file| line(lead, file)));
}
