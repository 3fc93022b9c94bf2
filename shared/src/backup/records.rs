//! What a listed item means for its record in the tree, and whether its content has to be fetched.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::clock::TimeExt;
use crate::format::{Failure, MailDetails, Record, Sharing, Tags};
use crate::model::NextAttempt;
use crate::repository::Edit;
use crate::source::{Amendment, SourceItem};

/// Causes pass, and the file may never change again.
const RETRY_SKIPPED_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// Returns the record of an item, keeping what is `known` of its content. Returns `None` for an
/// item that has no place in a tree.
pub fn record_of(item: &SourceItem, known: Option<&Record>, now: Timestamp) -> Option<Record> {
    let kind = item.record_kind()?;
    let name = item.name.clone()?;
    let parent_id = item.parent_id.clone()?;
    let mut record = match known.filter(|known| known.kind == kind) {
        // A folder's times and tags change with everything in it, and are of no use to a restore.
        Some(known) => known.clone(),
        None => Record {
            id: item.id.clone(),
            parent_id: parent_id.clone(),
            name: name.clone(),
            kind,
            file_system_info: item.file_system_info,
            last_modified_at: None,
            created_by: item.created_by.clone(),
            last_modified_by: None,
            seen: Tags::default(),
            content: None,
            failure: None,
            repaired_in: None,
            sharing: Sharing::Unknown,
            lacks_history: false,
            mail: None,
        },
    };
    if record.is_file() {
        refresh(&mut record, item, now);
    }
    Some(Record { name, parent_id, mail: item.mail.clone(), ..record })
}

/// Brings a file's record up to date with its item, all but its name and place.
pub fn refresh(record: &mut Record, item: &SourceItem, now: Timestamp) {
    let tags = if is_same_message(record, item) { record.seen.clone() } else { item.tags.clone() };
    if let Some(failure) = &mut record.failure {
        if !record.seen.is_same_content(&tags) {
            failure.retry = NextAttempt::NextRun;
            failure.attempts = 0;
        } else if failure.retry == NextAttempt::Malware {
            failure.retry = NextAttempt::NextRun;
        }
    }
    record.seen = tags;
    record.mail.clone_from(&item.mail);
    record.file_system_info = item.file_system_info;
    record.last_modified_at = item.last_modified_at;
    record.last_modified_by = item.last_modified_by.clone();
    if item.is_malware {
        let since = record.failure.as_ref().map_or(now, |failure| failure.last_failed_at);
        let reason = "Microsoft 365 has marked it as malware".to_owned();
        mark_failed(record, reason, NextAttempt::Malware, since);
    }
}

/// Whether a message still has the content that was last seen. Its change key also changes when it
/// is moved or read. That is believed of a message that is no draft and whose listing is otherwise
/// the same, since its size or its modified time would show an edit.
fn is_same_message(known: &Record, item: &SourceItem) -> bool {
    let (Some(old), Some(MailDetails::Message(new))) = (known.message(), &item.mail) else {
        return false;
    };
    if old.change_key == new.change_key {
        return true;
    }
    let has_same_time = known.last_modified_at == item.last_modified_at;
    let is_explained = if item.parent_id.as_ref() == Some(&known.parent_id) {
        has_same_time && (old.change_key.is_none() || old.state.is_read != new.state.is_read)
    } else {
        has_same_time || item.size.is_some()
    };
    is_explained
        && !new.envelope.is_draft
        && old.envelope == new.envelope
        // Exchange may write them into the MIME.
        && old.state.categories == new.state.categories
        && known.seen.size == item.tags.size
}

/// Returns what an amendment makes of an item's record, or `None` if it changes nothing.
pub fn amend(record: &Record, amendment: &Amendment) -> Option<Edit> {
    match amendment {
        Amendment::Left { id, folder_id } if *folder_id == record.parent_id => {
            Some(Edit::Remove { id: id.clone(), is_folder: false })
        }
        Amendment::Left { .. } => None,
        Amendment::Marked { is_read, .. } => {
            let mut message = record.message()?.clone();
            message.state.is_read = *is_read;
            message.change_key = None;
            let mail = Some(MailDetails::Message(Box::new(message)));
            Some(Edit::Put(Box::new(Record { mail, ..record.clone() })))
        }
    }
}

/// Gives a record a failure, which keeps the count and the first date of any earlier one. Returns
/// it for the caller to add details.
pub fn mark_failed(
    record: &mut Record,
    reason: String,
    retry: NextAttempt,
    now: Timestamp,
) -> &mut Failure {
    // A file that is tried again gets its older versions too.
    record.lacks_history = false;
    let earlier = record.failure.take();
    let attempts = earlier.as_ref().filter(|it| !it.versions_only).map_or(0, |it| it.attempts);
    record.failure.insert(Failure {
        reason,
        attempts,
        first_failed_at: earlier.map_or(now, |earlier| earlier.first_failed_at),
        last_failed_at: now,
        retry,
        versions_only: false,
        is_fallback: false,
        not_found: false,
        versions_not_found: Vec::new(),
    })
}

/// Whether this run should hand the file to a worker. `force` includes files that are stored, or
/// were given up on, but never malware.
pub fn needs_fetching(record: &Record, force: bool, now: Timestamp) -> bool {
    if !record.is_file() {
        return false;
    }
    let Some(failure) = &record.failure else { return force || !record.is_current() };
    match failure.retry {
        NextAttempt::NextRun => true,
        NextAttempt::GaveUp | NextAttempt::Policy => {
            let last_tried = failure.last_failed_at;
            force || last_tried.after(RETRY_SKIPPED_AFTER) <= now || last_tried.lies_ahead_of(now)
        }
        NextAttempt::Malware => false,
    }
}

/// Returns the edits that put these records into a tree.
pub fn put_edits(records: impl IntoIterator<Item = Record>) -> BTreeMap<String, Edit> {
    records.into_iter().map(|record| (record.id.clone(), Edit::Put(Box::new(record)))).collect()
}
