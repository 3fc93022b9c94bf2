//! Formats the results of `svc mail ls` and `svc mail find`. Subjects come last in a row, where
//! their length does no harm.

use console::truncate_str;
use svc_shared::{FindResult, ItemFate, ListResult, MailKind, MailSummary, Sighting, SnapshotItem};

use super::browse::{path, remark, stored_size};
use super::{Mark, Text, count, escape, shell_word, time};

const MINUTES: &str = "%Y-%m-%d %H:%M";
const SENDER_WIDTH: usize = 32;
/// More ids than this make a command too long to read.
const MAX_IDS_IN_COMMAND: usize = 3;

/// What `find` was asked, for the commands that it suggests. Each flag comes after a space.
pub struct RestoreCommand {
    /// The flags that name the mailbox.
    pub mailbox: String,
    /// The flags of the search, unless it was for ids.
    pub search: Option<String>,
}

/// Returns a space, a long flag and its value, as a shell has to be given them.
pub fn flag_with(flag: &str, value: &str) -> String {
    format!(" --{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, shell_word(value))
}

/// Formats the result of `ls`: the subfolders, and then a table of the items.
pub fn mail_folder(result: &ListResult) -> Text {
    let mut text = Text::default();
    let (items, folders): (Vec<_>, Vec<_>) = result.items.iter().partition(|it| it.mail.is_some());
    folders.iter().for_each(|folder| text.plain(path(folder)));
    let rows = items.iter().filter_map(|item| {
        let mail = item.mail.as_ref()?;
        Some([date(mail), person(mail), stored_size(item), subject(item, mail)])
    });
    if !items.is_empty() {
        text.whole_table(header(&items, ["Date (UTC)", "From", "Size", "Subject"]), rows);
    }
    let (id, taken) = (&result.snapshot_id, time(result.created_at));
    text.success(format!("{} in snapshot {id}, taken {taken}.", tally(result.items.iter())));
    text.list(Mark::Warning, &result.warnings);
    text
}

/// Formats the result of `find`, with the commands that restore what it found.
pub fn mail_matches(result: &FindResult, restore: &RestoreCommand) -> Text {
    let mut text = Text::default();
    let snapshots = count(result.snapshots_searched, "snapshot");
    let items: Vec<_> = result.matches.iter().map(|found| &found.item).collect();
    if items.is_empty() {
        text.warning(format!(
            "Nothing matches in {snapshots}. The text of a message is not searched."
        ));
    } else {
        let columns = ["Date (UTC)", "From", "Now", "Last seen", "Folder", "Subject"];
        text.whole_table(header(&items, columns), result.matches.iter().filter_map(match_row));
        let found = tally(items.into_iter());
        if result.is_truncated {
            text.warning(format!("The search stopped at {found}. Narrow it to see the others."));
        } else {
            text.success(format!("Found {found} in {snapshots}."));
        }
        suggest_restores(&mut text, &result.matches, restore);
    }
    text.list(Mark::Failure, &result.errors);
    text
}

fn match_row(found: &Sighting) -> Option<[String; 6]> {
    let mail = found.item.mail.as_ref()?;
    let new_folder = found.current_path.as_ref().and_then(|path| path.rsplit_once('/'));
    let (fate, folder) = match (found.fate, new_folder) {
        (ItemFate::Present, _) => ("present", mail.folder.clone()),
        (ItemFate::Moved, Some((now, _))) if now != mail.folder => {
            ("moved", format!("{} -> {now}", mail.folder))
        }
        (ItemFate::Moved, _) => ("renamed", mail.folder.clone()),
        _ => ("deleted", mail.folder.clone()),
    };
    let last_seen = found.last_seen_at.strftime(MINUTES).to_string();
    Some([date(mail), person(mail), fate.to_owned(), last_seen, folder, subject(&found.item, mail)])
}

/// Adds one command for each snapshot that is the last to hold a match. If some matches are
/// deleted, the others are left out.
fn suggest_restores(text: &mut Text, matches: &[Sighting], restore: &RestoreCommand) {
    let mut wanted: Vec<_> = matches.iter().filter(|found| found.item.size.is_some()).collect();
    let has_deleted = wanted.iter().any(|found| found.fate == ItemFate::Deleted);
    wanted.retain(|found| !has_deleted || found.fate == ItemFate::Deleted);
    wanted.sort_by_key(|found| std::cmp::Reverse((found.last_seen_at, &found.last_snapshot_id)));
    if wanted.is_empty() {
        return;
    }
    text.plain(if has_deleted {
        "To put what is deleted back where it was:"
    } else {
        "To restore a copy into a new folder:"
    });
    for group in wanted.chunk_by(|a, b| a.last_snapshot_id == b.last_snapshot_id) {
        let picks = match &restore.search {
            Some(search) if group.len() > MAX_IDS_IN_COMMAND => {
                let is_recoverable = group.iter().any(|found| found.is_recoverable_item);
                format!(
                    "{search}{}",
                    if is_recoverable { " --include-recoverable-items" } else { "" }
                )
            }
            _ => group.iter().map(|found| flag_with("id", &found.item.file_id)).collect(),
        };
        let (mailbox, snapshot) = (&restore.mailbox, shell_word(&group[0].last_snapshot_id));
        let place = if has_deleted { " --in-place" } else { "" };
        text.plain(format!("  svc mail restore{mailbox} -s {snapshot}{place}{picks}"));
    }
}

/// A table of contacts has their address and their name where others have a sender and a subject.
fn header<const N: usize>(
    items: &[&SnapshotItem],
    columns: [&'static str; N],
) -> [&'static str; N] {
    let are_contacts = items.iter().all(|item| kind_of(item) == Some(MailKind::Contact));
    columns.map(|column| match column {
        "From" if are_contacts => "Address",
        "Subject" if are_contacts => "Name",
        column => column,
    })
}

/// Counts each kind that occurs: `2 folders, 14 messages`.
fn tally<'a>(items: impl Iterator<Item = &'a SnapshotItem> + Clone) -> String {
    let kinds = [
        (None, "folder"),
        (Some(MailKind::Message), "message"),
        (Some(MailKind::Event), "event"),
        (Some(MailKind::Contact), "contact"),
    ];
    let counts = kinds.into_iter().filter_map(|(kind, noun)| {
        let number = items.clone().filter(|item| kind_of(item) == kind).count() as u64;
        (number > 0).then(|| count(number, noun))
    });
    let counts: Vec<_> = counts.collect();
    if counts.is_empty() { "Nothing".to_owned() } else { counts.join(", ") }
}

fn kind_of(item: &SnapshotItem) -> Option<MailKind> {
    item.mail.as_ref().map(|mail| mail.kind)
}

/// Formats when a message was received or an event starts, in UTC.
pub(super) fn date(mail: &MailSummary) -> String {
    mail.date.map_or_else(|| "-".to_owned(), |date| date.strftime(MINUTES).to_string())
}

/// The address comes before the name, which a sender is free to choose.
pub(super) fn person(mail: &MailSummary) -> String {
    let person = if mail.kind == MailKind::Contact { mail.to.first() } else { mail.from.as_ref() };
    let shown = person.map(|it| if it.address.is_empty() { &it.name } else { &it.address });
    truncate_str(&escape(shown.map_or("-", String::as_str)), SENDER_WIDTH, "...").into_owned()
}

fn subject(item: &SnapshotItem, mail: &MailSummary) -> String {
    format!("{}{}", mail.subject, remark(item))
}
