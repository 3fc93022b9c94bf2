//! Formats the results of `svc find`, one owner at a time.

use svc_shared::{
    FindAllSummary, ItemFate, ItemKind, OwnerMatches, Sighting, SnapshotItem, Workload,
};

use super::{NextSteps, path, stored_size};
use crate::text::mail::{date, person};
use crate::text::{Mark, Text, count, grouped, time};

/// Formats one owner's matches, each with its commands, and what could not be searched. `context`
/// is as for [`NextSteps::for_match`].
pub fn owner_matches(found: &OwnerMatches, context: &str) -> Text {
    let mut text = Text::default();
    text.plain("");
    text.heading(heading(found));
    for sighting in &found.matches {
        text.plain(format!("  {}", description(&sighting.item)));
        text.plain(format!("    {}", history(sighting)));
        if let Some(steps) = NextSteps::for_match(&found.owner, sighting, context) {
            text.plain(format!("    Download:  {}", steps.download_command));
            text.plain(format!("    Restore:   {}", steps.restore_command));
        }
    }
    if found.is_truncated {
        text.warning(format!(
            "The search of this owner stopped at {}. Narrow it to see the others.",
            count(found.matches.len() as u64, "item")
        ));
    }
    text.list(Mark::Failure, &found.errors);
    text
}

/// Formats the totals. `incomplete` has the headings of the owners with errors, which may have
/// scrolled away.
pub fn find_summary(summary: &FindAllSummary, incomplete: &[String]) -> Text {
    let mut text = Text::default();
    let owners = count(summary.owners_searched, "owner");
    let snapshots = count(summary.snapshots_searched, "snapshot");
    if summary.owners_with_matches + summary.owners_with_errors > 0 {
        text.plain("");
    }
    if summary.total_matches == 0 {
        text.warning(format!("Nothing matches in {snapshots} of {owners}."));
    } else {
        text.plain(
            "Download needs only the backups. If the user or the site is gone, Restore also needs \
             --target-owner USER or --target-site SITE.",
        );
        let items = count(summary.total_matches, "item");
        let with_matches = grouped(summary.owners_with_matches);
        text.success(format!("Found {items} in {with_matches} of {owners} ({snapshots})."));
    }
    text.list(Mark::Failure, incomplete.iter().map(|it| format!("Not searched in full: {it}")));
    text.list(Mark::Failure, &summary.errors);
    text
}

/// Says whose backups these are: `OneDrive of Ada (ada@example.com)`.
pub fn heading(found: &OwnerMatches) -> String {
    let kind = match found.owner.workload() {
        Workload::Site => "Site",
        Workload::Mail => "Mailbox of",
        _ => "OneDrive of",
    };
    let name = found.name.as_deref().unwrap_or(found.owner.id());
    match &found.display_name {
        Some(display_name) => format!("{kind} {display_name} ({name})"),
        None => format!("{kind} {name}"),
    }
}

fn description(item: &SnapshotItem) -> String {
    match &item.mail {
        Some(mail) if mail.date.is_some() => {
            format!("{}  ({}, {} UTC)", path(item), person(mail), date(mail))
        }
        _ if item.kind == ItemKind::File && item.size.is_some() => {
            format!("{}  ({})", path(item), stored_size(item))
        }
        _ => path(item),
    }
}

fn history(found: &Sighting) -> String {
    let seen = time(found.last_seen_at);
    let gone = found.gone_by.map(|at| format!(", gone by {}", time(at))).unwrap_or_default();
    match (found.fate, &found.current_path) {
        (ItemFate::Present, _) => format!("Present. Last backed up {seen}."),
        (ItemFate::Moved, Some(now)) => format!("Moved. Last there {seen}{gone}. Now at {now}"),
        _ if found.is_recoverable_item => {
            format!("Deleted. Last in Recoverable Items {seen}{gone}.")
        }
        _ => format!("Deleted. Last there {seen}{gone}."),
    }
}
