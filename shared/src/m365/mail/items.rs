//! Turning Exchange's JSON into the items of a source. A field of the wrong form reads as absent,
//! so that it cannot cost the whole item.

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde_json::Value;

use crate::format::{
    ContactSummary, Envelope, EventSummary, FileSystemInfo, FollowUp, MailDetails, MailFolder,
    Message, MessageState, Tags,
};
use crate::model::MailAddress;
use crate::source::{CheckOutState, SourceError, SourceItem, SourceItemKind, SourceResult};

/// What MIME lacks, and what a search needs.
pub const MESSAGE_FIELDS: &str = "changeKey,parentFolderId,isRead,isDraft,flag,categories,\
    importance,inferenceClassification,receivedDateTime,sentDateTime,lastModifiedDateTime,\
    internetMessageId,conversationId,conversationIndex,subject,from,sender,replyTo,toRecipients,\
    ccRecipients,bccRecipients,hasAttachments";
pub const EVENT_FIELDS: &str = "id,changeKey,type,subject,start,organizer";
pub const CONTACT_FIELDS: &str = "id,changeKey,displayName,emailAddresses";

/// Returns the query for a message's listing. The extended property is its size in Exchange's
/// store, which is near that of its MIME.
pub fn message_query() -> String {
    let size = "singleValueExtendedProperties($filter=id%20eq%20'Integer%200x0E08')";
    format!("$select={MESSAGE_FIELDS}&$expand={size}")
}

/// Returns a text that is not empty.
pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Returns an entry's id. Fails if it has none.
pub fn id_of(entry: &Value) -> SourceResult<String> {
    text(&entry["id"]).ok_or_else(|| SourceError::broken("an entry has no id"))
}

/// Returns the item for the top of a tree.
pub fn root(id: &str) -> SourceItem {
    bare(id.to_owned(), SourceItemKind::Root, None)
}

/// Returns the item for a mail folder, a calendar or a contact folder.
pub fn folder(id: &str, parent_id: &str, name: &str, details: MailFolder) -> SourceItem {
    SourceItem {
        name: Some(name.to_owned()),
        mail: Some(MailDetails::Folder(details)),
        ..bare(id.to_owned(), SourceItemKind::Folder, Some(parent_id))
    }
}

/// Returns the item for a message. Fails if the entry lacks its id or its change key.
pub fn message(entry: &Value, folder_id: Option<&str>) -> SourceResult<SourceItem> {
    let envelope = Envelope {
        subject: text(&entry["subject"]).unwrap_or_default(),
        from: address(&entry["from"]["emailAddress"]),
        sender: address(&entry["sender"]["emailAddress"]),
        reply_to: recipients(&entry["replyTo"]),
        to: recipients(&entry["toRecipients"]),
        cc: recipients(&entry["ccRecipients"]),
        bcc: recipients(&entry["bccRecipients"]),
        received_at: time(&entry["receivedDateTime"]),
        sent_at: time(&entry["sentDateTime"]),
        internet_message_id: text(&entry["internetMessageId"]),
        conversation_id: text(&entry["conversationId"]),
        conversation_index: text(&entry["conversationIndex"]),
        has_attachments: entry["hasAttachments"] == true,
        is_draft: entry["isDraft"] == true,
    };
    let state = MessageState {
        is_read: entry["isRead"] == true,
        flag: follow_up(&entry["flag"]),
        categories: elements(&entry["categories"]).filter_map(text).collect(),
        importance: text(&entry["importance"]).filter(|importance| importance != "normal"),
        is_other: entry["inferenceClassification"] == "other",
    };
    let mut item = file(entry, folder_id, &entry["subject"], "(no subject)")?;
    let size = entry["singleValueExtendedProperties"][0]["value"].as_str();
    item.size = size.and_then(|size| size.parse::<u32>().ok()).map(u64::from);
    item.tags.size = item.size.unwrap_or(0);
    item.file_system_info =
        FileSystemInfo { created_at: envelope.received_at, modified_at: envelope.received_at };
    item.last_modified_at = time(&entry["lastModifiedDateTime"]);
    let message = Message { change_key: item.tags.etag.clone(), envelope, state };
    item.mail = Some(MailDetails::Message(Box::new(message)));
    Ok(item)
}

/// As [`message`], for an event or a series.
pub fn event(entry: &Value, calendar_id: Option<&str>, now: Timestamp) -> SourceResult<SourceItem> {
    let summary = EventSummary {
        starts_at: zoned_time(&entry["start"]),
        organizer: address(&entry["organizer"]["emailAddress"]),
    };
    let mut item = file(entry, calendar_id, &entry["subject"], "(no subject)")?;
    if entry["type"] == "seriesMaster" {
        expire_weekly(&mut item.tags, now);
    }
    Ok(SourceItem { mail: Some(MailDetails::Event(summary)), ..item })
}

/// As [`message`], for a contact.
pub fn contact(entry: &Value, folder_id: Option<&str>, now: Timestamp) -> SourceResult<SourceItem> {
    let addresses = elements(&entry["emailAddresses"]).filter_map(address).collect();
    let mut item = file(entry, folder_id, &entry["displayName"], "(no name)")?;
    expire_weekly(&mut item.tags, now);
    Ok(SourceItem { mail: Some(MailDetails::Contact(ContactSummary { addresses })), ..item })
}

/// Has an item read again by the first backup after each Saturday's start, in UTC. Its change key
/// is not known to cover a series' exceptions, or a contact's photo.
fn expire_weekly(tags: &mut Tags, now: Timestamp) {
    const DAY: i64 = 24 * 3600;
    // Unix time began on a Thursday.
    let week = (now.as_second() - 2 * DAY) / (7 * DAY);
    tags.etag = tags.etag.take().map(|change_key| format!("{change_key} {week}"));
}

/// Returns the elements of a list, or none of anything else.
pub fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn file(
    entry: &Value,
    folder_id: Option<&str>,
    name: &Value,
    unnamed: &str,
) -> SourceResult<SourceItem> {
    let change_key =
        text(&entry["changeKey"]).ok_or_else(|| SourceError::broken("it has no change key"))?;
    let folder_id = folder_id.or(entry["parentFolderId"].as_str());
    Ok(SourceItem {
        name: Some(text(name).unwrap_or_else(|| unnamed.to_owned())),
        tags: Tags { etag: Some(change_key), ..Tags::default() },
        ..bare(id_of(entry)?, SourceItemKind::File, folder_id)
    })
}

fn bare(id: String, kind: SourceItemKind, parent_id: Option<&str>) -> SourceItem {
    SourceItem {
        id,
        kind,
        name: None,
        parent_id: parent_id.map(str::to_owned),
        tags: Tags::default(),
        size: None,
        file_system_info: FileSystemInfo::default(),
        created_at: None,
        last_modified_at: None,
        created_by: None,
        last_modified_by: None,
        download_url: None,
        check_out_state: CheckOutState::Unknown,
        is_malware: false,
        may_have_own_sharing: false,
        has_sharing_changed: false,
        mail: None,
    }
}

/// Reads an `emailAddress`. Returns `None` if it has neither a name nor an address.
pub fn address(value: &Value) -> Option<MailAddress> {
    let [name, address] = ["name", "address"].map(|key| text(&value[key]).unwrap_or_default());
    (!name.is_empty() || !address.is_empty()).then_some(MailAddress { name, address })
}

fn recipients(list: &Value) -> Vec<MailAddress> {
    elements(list).filter_map(|recipient| address(&recipient["emailAddress"])).collect()
}

fn follow_up(flag: &Value) -> Option<FollowUp> {
    let status = flag["flagStatus"].as_str().filter(|status| *status != "notFlagged")?;
    Some(FollowUp {
        is_complete: status == "complete",
        start_at: zoned_time(&flag["startDateTime"]),
        due_at: zoned_time(&flag["dueDateTime"]),
        completed_at: zoned_time(&flag["completedDateTime"]),
    })
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Graph gives these in UTC unless it is asked for another zone.
pub fn zoned_time(value: &Value) -> Option<Timestamp> {
    let time: DateTime = value["dateTime"].as_str()?.trim_end_matches('Z').parse().ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
