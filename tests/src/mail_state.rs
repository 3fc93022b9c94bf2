//! A mailbox's folders, messages, events and contacts in one form, whether they are read from the
//! simulator or from a snapshot.

use std::collections::BTreeMap;

use svc_graph_sim::Mailbox;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::format::{
    Bundle, Content, MailDetails, Manifest, PayloadFormat, Record,
};
use svc_shared::internals::repository::{BlobReader, Repository, Walk};

/// By id. Calendars and contact folders are left out.
pub type MailState = BTreeMap<String, MailItem>;

/// Whether a message is read and flagged, and its categories.
pub type Marks = (bool, bool, Vec<String>);

/// What a restore has to give back of one item.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MailItem {
    pub name: String,
    /// The id of its mail folder. Empty at the top, and for an event or a contact.
    pub folder_id: String,
    /// The hash of a message, or what sets an event or a contact apart from its other states.
    pub content: String,
    pub marks: Marks,
    /// Whether its record has a failure, and so may lack its content.
    pub has_failed: bool,
}

impl MailItem {
    /// Whether this stored item is the live one, as far as its record claims.
    pub fn stands_for(&self, live: &Self) -> bool {
        (&self.name, &self.folder_id, &self.marks) == (&live.name, &live.folder_id, &live.marks)
            && (self.has_failed || self.content == live.content)
    }
}

/// Returns a mailbox as it is now. No two of its folders may have one path.
pub fn live_state(mailbox: &Mailbox) -> MailState {
    let folders = mailbox.folders().into_iter().filter(|folder| !folder.is_search_folder);
    let ids: BTreeMap<String, String> = folders.map(|folder| (folder.path, folder.id)).collect();
    let id_of = |path: &str| ids.get(path).cloned().unwrap_or_default();
    let mut state = MailState::new();
    for (path, id) in &ids {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let (name, folder_id) = (name.replace("%2F", "/"), id_of(parent));
        state.insert(id.clone(), MailItem { name, folder_id, ..MailItem::default() });
    }
    for message in mailbox.messages() {
        let item = MailItem {
            name: message.subject,
            folder_id: id_of(&message.folder),
            content: Checksum::of(&message.mime.bytes().unwrap()).to_string(),
            marks: (message.is_read, message.is_flagged, message.categories),
            has_failed: false,
        };
        state.insert(message.id, item);
    }
    for event in mailbox.events() {
        let counts = [event.exceptions.len(), event.cancelled.len(), event.attachments.len()];
        let content = format!("{counts:?}");
        state.insert(event.id, MailItem { name: event.subject, content, ..MailItem::default() });
    }
    for contact in mailbox.contacts() {
        let content = contact.photo.map_or(0, |photo| photo.size().div_ceil(3) * 4).to_string();
        state.insert(contact.id, MailItem { name: contact.name, content, ..MailItem::default() });
    }
    state
}

/// Returns what a snapshot holds.
pub async fn stored_state(repository: &Repository, manifest: &Manifest) -> MailState {
    let mut state = MailState::new();
    for tree in &manifest.drives {
        let mut walk = Walk::new(tree, String::new());
        while let Some((mut visit, folder_id)) = walk.peek(repository, tree, None).await.unwrap() {
            let id = visit.id.clone();
            let name = visit.name.clone();
            let folder_id = if tree.drive.is_primary { folder_id } else { String::new() };
            let mut item = MailItem { name, folder_id, ..MailItem::default() };
            match visit.file.take() {
                Some(record) => {
                    walk.pass(&visit);
                    describe(repository, &record, &mut item).await;
                }
                None => {
                    walk.enter(visit, id.clone());
                    if !tree.drive.is_primary {
                        continue;
                    }
                }
            }
            assert_eq!(state.insert(id, item), None, "an item is in the snapshot twice");
        }
    }
    state
}

async fn describe(repository: &Repository, record: &Record, item: &mut MailItem) {
    item.name.clone_from(&record.name);
    item.has_failed = record.failure.is_some();
    if let Some(message) = record.message() {
        let state = &message.state;
        item.marks = (state.is_read, state.flag.is_some(), state.categories.clone());
    }
    let Some(content) = &record.content else { return };
    item.content = match &record.mail {
        Some(MailDetails::Message(_)) => content.checksum.to_string(),
        Some(MailDetails::Event(_)) => {
            let Bundle { item, attachments, .. } = bundle(repository, content).await;
            let count = |field: &str| item[field].as_array().map_or(0, Vec::len);
            let own = attachments.iter().filter(|it| it.occurrence_id.is_none()).count();
            format!("{:?}", [count("exceptionOccurrences"), count("cancelledOccurrences"), own])
        }
        _ => bundle(repository, content).await.photo.map_or(0, |photo| photo.len()).to_string(),
    };
}

/// Reads a blob that holds JSON.
pub async fn bundle(repository: &Repository, content: &Content) -> Bundle {
    assert_eq!(content.mail.as_ref().unwrap().payload_format, PayloadFormat::Json);
    let reader = BlobReader::open(repository, content.checksum, content.size, Default::default());
    let (mut reader, mut json) = (reader.await.unwrap(), Vec::new());
    while let Some(piece) = reader.next(1 << 20).await.unwrap() {
        json.extend_from_slice(&piece);
    }
    serde_json::from_slice(&json).unwrap()
}

/// Checks a snapshot against the states that its mailbox was in during the backup. Each item must
/// be as it was in one of them, and none that was in all may be missing.
pub fn check_matches(stored: &MailState, states: &[MailState]) {
    for (id, item) in stored {
        let lives: Vec<&MailItem> = states.iter().filter_map(|state| state.get(id)).collect();
        // A message is downloaded after it is listed.
        let contents = lives.iter().map(|live| &live.content);
        let is_true = lives.iter().any(|live| {
            let with = |content: &String| MailItem { content: content.clone(), ..(*live).clone() };
            contents.clone().any(|content| item.stands_for(&with(content)))
        });
        assert!(is_true, "the snapshot has {item:?}, and the mailbox had {lives:?}");
    }
    for (id, item) in states[0].iter().filter(|(id, _)| !stored.contains_key(*id)) {
        assert!(!states.iter().all(|state| state.contains_key(id)), "the snapshot lacks {item:?}");
    }
}
