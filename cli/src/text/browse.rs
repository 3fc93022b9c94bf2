//! Formats the results of `ls`, `find`, `diff`, `save` and `get`. Paths come last in a row, where
//! their length does no harm.

mod next_step;
mod tenant;

use svc_shared::{
    ChangeType, DiffResult, FindResult, Freshness, GetResult, ItemChange, ItemFate, ItemKind,
    ListResult, SaveResult, Sighting, SnapshotItem,
};

pub use self::next_step::{NextSteps, tenant_flags};
pub use self::tenant::{find_summary, heading, owner_matches};

use super::recovery::problems;
use super::sharing::sharing_changes;
use super::{Mark, Text, count, grouped, health, item_noun, size, time};

/// Formats the result of `ls`.
pub fn folder(result: &ListResult) -> Text {
    let mut text = Text::default();
    let row = |item| [modified(item), stored_size(item), path(item)];
    if !result.items.is_empty() {
        text.whole_table(["Modified", "Size", "Path"], result.items.iter().map(row));
    }
    let items = count(result.items.len() as u64, "item");
    let id = &result.snapshot_id;
    text.success(format!("{items} in snapshot {id}, taken {}.", time(result.created_at)));
    text.list(Mark::Warning, &result.warnings);
    text
}

/// Formats the result of `find`.
pub fn matches(result: &FindResult) -> Text {
    let mut text = Text::default();
    let snapshots = count(result.snapshots_searched, "snapshot");
    if result.matches.is_empty() {
        text.warning(format!("Nothing matches in {snapshots}."));
    } else {
        text.whole_table(
            ["Last in snapshot", "Taken", "Now", "Size", "Path"],
            result.matches.iter().map(match_row),
        );
        let items = count(result.matches.len() as u64, "item");
        if result.is_truncated {
            text.warning(format!(
                "The search stopped at {items}. Narrow the pattern to see the others."
            ));
        } else {
            text.success(format!("Found {items} in {snapshots}."));
        }
    }
    text.list(Mark::Failure, &result.errors);
    text
}

fn match_row(found: &Sighting) -> [String; 5] {
    let fate = match found.fate {
        ItemFate::Present => "present",
        ItemFate::Moved => "moved",
        _ => "deleted",
    };
    let moved_to = found.current_path.as_ref().map(|now| format!(" -> {now}")).unwrap_or_default();
    let snapshot = found.last_snapshot_id.clone();
    let taken = time(found.last_seen_at);
    [snapshot, taken, fate.to_owned(), stored_size(&found.item), path(&found.item) + &moved_to]
}

/// Formats the result of `diff`, with the changes of sharing in a table of their own.
pub fn differences(result: &DiffResult) -> Text {
    let mut text = Text::default();
    let span = format!("from {} to {}", result.from_snapshot_id, result.to_snapshot_id);
    if result.changes.is_empty() && result.sharing_changes.is_empty() {
        text.success(format!("No differences {span}."));
    } else if !result.changes.is_empty() {
        text.whole_table(["Change", "Size", "Path"], result.changes.iter().map(change));
        let [created, updated, moved, deleted] =
            [result.created, result.updated, result.moved, result.deleted].map(grouped);
        text.success(format!(
            "{created} created, {updated} updated, {moved} moved and {deleted} deleted {span}."
        ));
    }
    if !result.sharing_changes.is_empty() {
        sharing_changes(&mut text, &result.sharing_changes);
        text.success(format!(
            "The sharing of {} changed {span}.",
            count(result.sharing_changed, "item")
        ));
    }
    let listed = result.changes.len() + result.sharing_changes.len();
    let left_out = (result.total_changes() + result.sharing_changed).saturating_sub(listed as u64);
    if left_out > 0 {
        text.warning(format!(
            "{} not listed. --path shows one folder at a time.",
            count(left_out, "change")
        ));
    }
    text.list(Mark::Warning, &result.warnings);
    text
}

fn change(change: &ItemChange) -> [String; 3] {
    let word = match change.change_type {
        ChangeType::Created => "created",
        ChangeType::Updated => "updated",
        ChangeType::Moved => "moved",
        ChangeType::Deleted => "deleted",
        _ => "changed",
    };
    let from = |before: Option<String>, now: String| {
        before.map_or(now.clone(), |before| format!("{before} -> {now}"))
    };
    // A message that was only marked or flagged has the size that it had.
    let is_shown = |before: &u64| change.item.mail.is_none() || Some(*before) != change.item.size;
    let sizes = from(change.previous_size.filter(is_shown).map(size), stored_size(&change.item));
    [word.to_owned(), sizes, from(change.previous_path.clone(), path(&change.item))]
}

/// Formats the result of `save`, and names what the archive lacks.
pub fn saved(result: &SaveResult) -> Text {
    let mut text = Text::default();
    let noun = item_noun(&result.owner);
    let mark = if result.is_complete() { Mark::Success } else { Mark::Warning };
    let files = count(result.files_saved, noun);
    let bytes = size(result.bytes_saved);
    text.line(mark, format!("Saved {files} ({bytes}) from snapshot {}.", result.snapshot_id));
    text.success(format!("Archive: {}", result.output_path.display()));
    text.list(
        Mark::Warning,
        result.renamed.iter().map(|item| format!("Renamed: {} -> {}", item.path, item.entry)),
    );
    problems(&mut text, &result.warnings, &result.skipped, "Not saved", &result.errors);
    if !result.is_complete() {
        text.line(Mark::Failure, format!("{} not saved.", count(result.files_not_saved, noun)));
    }
    text.verdict(health(result.is_complete()));
    text
}

/// Formats the result of `get`.
pub fn fetched(result: &GetResult) -> Text {
    let mut text = Text::default();
    fetch_notes(result).into_iter().for_each(|(mark, line)| text.line(mark, line));
    text
}

/// Returns the lines of [`fetched`], for when they go to standard error.
pub fn fetch_notes(result: &GetResult) -> Vec<(Mark, String)> {
    let what = format!("{} ({})", result.path, size(result.size));
    let (id, taken) = (&result.snapshot_id, time(result.created_at));
    let got = match &result.version_id {
        Some(version) => format!("Got version {version} of {what}, a file of snapshot {id}."),
        None => format!("Got {what} from snapshot {id}, taken {taken}."),
    };
    let place = result.output_path.iter().map(|path| format!("File: {}", path.display()));
    let successes = [got].into_iter().chain(place).map(|line| (Mark::Success, line));
    let warnings = result.warnings.iter().map(|line| (Mark::Warning, line.clone()));
    let errors = result.errors.iter().map(|line| (Mark::Failure, line.clone()));
    successes.chain(warnings).chain(errors).collect()
}

/// Returns an item's path, with a slash after a folder and a remark after a file that is not
/// current.
pub(super) fn path(item: &SnapshotItem) -> String {
    format!("{}{}", item.path, remark(item))
}

/// Returns what [`path`] puts after an item's name.
pub(super) fn remark(item: &SnapshotItem) -> &'static str {
    match (item.kind, item.freshness) {
        (ItemKind::Folder, _) if item.path != "/" => "/",
        (_, Some(Freshness::Stale)) => " (older copy)",
        (_, Some(Freshness::NeverStored)) => " (never stored)",
        _ => "",
    }
}

pub(super) fn stored_size(item: &SnapshotItem) -> String {
    item.size.map_or_else(|| "-".to_owned(), size)
}

fn modified(item: &SnapshotItem) -> String {
    item.modified_at.map_or_else(|| "-".to_owned(), time)
}
