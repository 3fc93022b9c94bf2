//! A user's mailbox: its messages, events and contacts, and the record of their changes.

mod contact;
pub(crate) mod event;
mod folder;
mod id;
mod item;
mod limits;
mod message;
pub(crate) mod mime;
mod new_event;
mod parse;
pub(crate) mod property;
mod recurrence;
mod view;
pub(crate) mod zone;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde_json::{Value, json};

pub use contact::NewContact;
pub use event::{SentKind, SentMail};
pub(crate) use folder::{Change, ChangeKind, Folder, MAIL_ROOT, RECOVERABLE_ROOT};
pub(crate) use id::{Id, IdKind};
pub(crate) use item::{Address, Class, MailItem, addresses, recipient, text};
pub use item::{Attachment, AttachmentKind};
pub(crate) use limits::{Limits, Slot};
pub use message::NewMessage;
pub use new_event::NewEvent;
pub use view::{Contact, Event, MailFolder, Message};

use super::World;
use crate::MailOptions;
use crate::content::Spool;

/// The ways in which Graph says that a mailbox cannot be reached.
#[derive(Clone, Copy, Debug)]
pub enum NoMailbox {
    /// 404 `MailboxNotEnabledForRESTAPI`, as when the licence is removed.
    NotEnabled,
    /// 404 `ErrorItemNotFound`.
    ItemNotFound,
    /// 401 `AuthenticationError`, although the token is good.
    AuthenticationError,
    /// 503 `ErrorMailboxMoveInProgress`.
    Moving,
}

/// An attachment that is being uploaded in ranges.
pub(crate) struct Upload {
    pub item: Address,
    pub attachment: Attachment,
    pub size: u64,
    pub spool: Spool,
    pub expires: Timestamp,
}

/// Folders and items refer to each other by position, and are never taken out.
#[derive(Default)]
pub(crate) struct MailboxState {
    pub user: usize,
    /// This field and the next three are copies, which [`World::mailbox`] keeps fresh.
    pub now: Timestamp,
    pub options: MailOptions,
    pub address: String,
    pub display_name: String,
    pub folders: Vec<Folder>,
    pub items: Vec<MailItem>,
    /// Rises with every change.
    pub position: u64,
    pub uploads: HashMap<u64, Upload>,
    pub sent: Vec<SentMail>,
    pub limits: Limits,
    pub absence: Option<NoMailbox>,
    pub is_denied: bool,
    pub is_full: bool,
    pub has_archive: bool,
    /// The items that have each searchable value.
    index: HashMap<String, BTreeSet<usize>>,
}

impl World {
    /// Gives the user a mailbox with the well-known folders, unless there is one.
    pub fn ensure_mailbox(&mut self, user: usize) -> &mut MailboxState {
        let now = self.now();
        let mailbox = self.mailboxes.entry(user).or_insert_with(|| MailboxState::new(user));
        mailbox.now = now;
        mailbox.options = self.options.mail;
        mailbox.address.clone_from(&self.users[user].mail);
        mailbox.display_name.clone_from(&self.users[user].display_name);
        mailbox
    }

    /// The user's mailbox, if one has been made.
    pub fn mailbox(&mut self, user: usize) -> Option<&mut MailboxState> {
        self.mailboxes.contains_key(&user).then(|| self.ensure_mailbox(user))
    }
}

impl MailboxState {
    fn new(user: usize) -> Self {
        let mut mailbox = Self { user, ..Self::default() };
        mailbox.add_well_known_folders();
        mailbox
    }

    /// The mailbox's user, as a recipient.
    pub fn owner(&self) -> Value {
        json!({ "emailAddress": { "name": self.display_name, "address": self.address } })
    }

    /// Moves on to a position that was never given out, and returns it.
    pub fn advance(&mut self) -> u64 {
        self.position += 1;
        self.position
    }

    /// An item that still exists, or one occurrence of it.
    pub fn item(&self, at: Address) -> Option<Cow<'_, MailItem>> {
        let item = self.items.get(at.key).filter(|item| !item.is_gone)?;
        match at.day {
            None => Some(Cow::Borrowed(item)),
            Some(day) => event::occurrence(item, day, &self.options),
        }
    }

    /// The items whose `field` or extended property has this value, in any case.
    pub fn search(&self, field: &str, value: &str) -> impl Iterator<Item = usize> {
        self.index.get(&item::search_term(field, value)).into_iter().flatten().copied()
    }

    /// Puts a new item in a folder, and returns its key.
    pub fn add(&mut self, folder: usize, item: MailItem) -> usize {
        let key = self.items.len();
        self.items.push(MailItem { folder, moves: 0, created: self.now, ..item });
        self.stamp(key);
        self.link(key, ChangeKind::Content);
        key
    }

    /// Changes an item. An occurrence becomes an exception.
    pub fn edit(&mut self, at: Address, change: impl FnOnce(&mut MailItem)) {
        let Some(day) = at.day else { return self.edit_stored(at.key, change) };
        let Some(mut exception) = self.item(at).map(Cow::into_owned) else { return };
        change(&mut exception);
        exception.fields["type"] = "exception".into();
        (exception.change, exception.modified) = (self.advance(), self.now);
        self.edit_series(at.key, |series| drop(series.exceptions.insert(day, exception)));
    }

    /// Adds an attachment, and returns its number. A meeting's attendees are told.
    pub fn attach(&mut self, at: Address, attachment: Attachment) -> u32 {
        let mut number = 0;
        self.edit(at, |item| number = item.attach(attachment));
        if let Some(item) = self.item(at).map(Cow::into_owned) {
            self.notify(SentKind::Update, &item);
        }
        number
    }

    fn edit_stored(&mut self, key: usize, change: impl FnOnce(&mut MailItem)) {
        self.unlink(key);
        change(&mut self.items[key]);
        self.stamp(key);
        self.link(key, ChangeKind::Content);
    }

    fn edit_series(&mut self, key: usize, change: impl FnOnce(&mut MailItem)) {
        if self.options.occurrences_change_series {
            self.edit_stored(key, change);
        } else {
            change(&mut self.items[key]);
        }
    }

    /// Changes the read state, which leaves the modified time alone.
    pub fn set_read(&mut self, key: usize, is_read: bool) {
        self.unlink(key);
        self.items[key].fields["isRead"] = is_read.into();
        if self.options.reads_change_key {
            self.items[key].change = self.advance();
        }
        self.link(key, ChangeKind::Read);
    }

    /// Moves an item, which changes its mutable id.
    pub fn move_to(&mut self, key: usize, folder: usize) {
        self.bury(key);
        self.items[key].folder = folder;
        self.items[key].moves += 1;
        if self.options.moves_change_key {
            self.stamp(key);
        }
        self.link(key, ChangeKind::Arrival);
    }

    /// Moves a message to Recoverable Items, and returns its key there.
    pub fn soft_delete(&mut self, key: usize) -> usize {
        let deletions = self.default_folder("recoverableitemsdeletions");
        if self.options.deleted_keep_ids {
            self.move_to(key, deletions);
            return key;
        }
        let copy = self.items[key].clone();
        self.remove(key.into());
        self.add(deletions, copy)
    }

    /// Deletes an item for good, or cancels an occurrence.
    pub fn remove(&mut self, at: Address) {
        if let Some(day) = at.day {
            return self.edit_series(at.key, |series| {
                series.exceptions.remove(&day);
                series.cancelled.insert(day);
            });
        }
        self.bury(at.key);
        self.items[at.key] = MailItem { is_gone: true, ..MailItem::default() };
    }

    fn stamp(&mut self, key: usize) {
        self.items[key].change = self.advance();
        self.items[key].modified = self.now;
    }

    /// Enters an item in its folder's list and journal, and in the search index.
    fn link(&mut self, key: usize, kind: ChangeKind) {
        let position = self.advance();
        let item = &mut self.items[key];
        item.position = position;
        if kind != ChangeKind::Read {
            item.content_position = position;
        }
        let folder = &mut self.folders[item.folder];
        folder.members.insert((Reverse(item.received), key));
        folder.unread += usize::from(item.fields["isRead"] == false);
        folder.journal.insert(position, Change { key, moves: item.moves, kind });
        for term in item.search_terms() {
            self.index.entry(term).or_default().insert(key);
        }
    }

    fn unlink(&mut self, key: usize) {
        let item = &self.items[key];
        let folder = &mut self.folders[item.folder];
        folder.members.remove(&(Reverse(item.received), key));
        folder.unread -= usize::from(item.fields["isRead"] == false);
        folder.journal.remove(&item.position);
        for term in item.search_terms() {
            self.index.entry(term).or_default().remove(&key);
        }
    }

    /// Takes an item out of its folder, and leaves a tombstone.
    fn bury(&mut self, key: usize) {
        self.unlink(key);
        let position = self.advance();
        let item = &self.items[key];
        let tombstone = Change { key, moves: item.moves, kind: ChangeKind::Removal };
        self.folders[item.folder].journal.insert(position, tombstone);
    }
}
