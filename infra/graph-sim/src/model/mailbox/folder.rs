//! Mail folders, calendars and contact folders, and how they are found.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Class, Id, IdKind, MailboxState};

const STORE_ROOT: usize = 0;
pub(crate) const MAIL_ROOT: usize = 1;
pub(crate) const RECOVERABLE_ROOT: usize = 2;
const CALENDAR_ROOT: usize = 3;
const CONTACTS: usize = 4;

/// Parent, class, display name and well-known name. The first rows have the keys above.
const WELL_KNOWN: &[(usize, Class, &str, &str)] = &[
    (STORE_ROOT, Class::Mail, "", ""),
    (STORE_ROOT, Class::Mail, "Top of Information Store", "msgfolderroot"),
    (STORE_ROOT, Class::Mail, "Recoverable Items", "recoverableitemsroot"),
    (STORE_ROOT, Class::Calendar, "", ""),
    (STORE_ROOT, Class::Contacts, "Contacts", "contacts"),
    (CALENDAR_ROOT, Class::Calendar, "Calendar", "calendar"),
    (MAIL_ROOT, Class::Mail, "Archive", "archive"),
    (MAIL_ROOT, Class::Mail, "Conversation History", "conversationhistory"),
    (MAIL_ROOT, Class::Mail, "Deleted Items", "deleteditems"),
    (MAIL_ROOT, Class::Mail, "Drafts", "drafts"),
    (MAIL_ROOT, Class::Mail, "Inbox", "inbox"),
    (MAIL_ROOT, Class::Mail, "Junk Email", "junkemail"),
    (MAIL_ROOT, Class::Mail, "Outbox", "outbox"),
    (MAIL_ROOT, Class::Mail, "Sent Items", "sentitems"),
    (RECOVERABLE_ROOT, Class::Mail, "Audits", ""),
    (RECOVERABLE_ROOT, Class::Mail, "Calendar Logging", ""),
    (RECOVERABLE_ROOT, Class::Mail, "Deletions", "recoverableitemsdeletions"),
    (RECOVERABLE_ROOT, Class::Mail, "DiscoveryHolds", ""),
    (RECOVERABLE_ROOT, Class::Mail, "Purges", "recoverableitemspurges"),
    (RECOVERABLE_ROOT, Class::Mail, "SubstrateHolds", ""),
    (RECOVERABLE_ROOT, Class::Mail, "Versions", ""),
];

/// A mail folder, a calendar or a contact folder.
#[derive(Default)]
pub(crate) struct Folder {
    pub class: Class,
    pub name: String,
    pub well_known: &'static str,
    pub parent: usize,
    pub children: BTreeSet<usize>,
    /// The keys of its items, newest message first.
    pub members: BTreeSet<(Reverse<Timestamp>, usize)>,
    pub unread: usize,
    /// The last change of each item, and every removal, by position.
    pub journal: BTreeMap<u64, Change>,
    /// The generation of the last link that delta gave out.
    pub generation: u64,
    /// Links up to this generation are dead, however recent they are.
    pub reset_generation: u64,
    /// For a search folder, the folder whose messages it shows.
    pub shows: Option<usize>,
    /// For a calendar that someone else shares, that person's address.
    pub shared_by: Option<String>,
    pub is_read_only: bool,
    pub is_hidden: bool,
    /// Counted by its parent, but never listed.
    pub is_unlisted: bool,
    pub is_gone: bool,
}

/// An entry in a folder's journal.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub key: usize,
    pub moves: u32,
    pub kind: ChangeKind,
}

/// What happened to an item.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChangeKind {
    Content,
    Read,
    Arrival,
    Removal,
}

impl Class {
    /// The parent of the folders that Graph lists as the top level.
    pub fn root(self) -> usize {
        match self {
            Self::Mail => MAIL_ROOT,
            Self::Calendar => CALENDAR_ROOT,
            Self::Contacts => CONTACTS,
        }
    }
}

impl Folder {
    /// The keys of its items, in the order of a listing.
    pub fn keys(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|&(_, key)| key)
    }
}

impl MailboxState {
    pub(super) fn add_well_known_folders(&mut self) {
        for (key, &(parent, class, name, well_known)) in WELL_KNOWN.iter().enumerate() {
            let name = name.into();
            self.folders.push(Folder { class, name, well_known, parent, ..Folder::default() });
            if key != STORE_ROOT && class == self.folders[parent].class {
                self.folders[parent].children.insert(key);
            }
        }
    }

    /// The key of a folder that every mailbox has, by its well-known name.
    pub fn default_folder(&self, well_known: &str) -> usize {
        WELL_KNOWN.iter().position(|row| row.3 == well_known).unwrap_or(MAIL_ROOT)
    }

    /// Finds a folder by id or well-known name.
    pub fn find_folder(&self, class: Class, id: &str) -> Option<usize> {
        let key = match Id::parse(id) {
            Some(id) => (id.kind == IdKind::Folder && id.user == self.user).then_some(id.key),
            None if id.is_empty() => None,
            None => WELL_KNOWN.iter().position(|row| row.3.eq_ignore_ascii_case(id)),
        };
        key.filter(|&key| {
            self.folders.get(key).is_some_and(|folder| folder.class == class && !folder.is_gone)
        })
    }

    /// The first child of this name, in any case.
    pub fn child(&self, parent: usize, name: &str) -> Option<usize> {
        let name = name.to_lowercase();
        let mut children = self.folders[parent].children.iter().copied();
        children.find(|&child| self.folders[child].name.to_lowercase() == name)
    }

    /// Adds a folder of its parent's class, whether or not the name is taken.
    pub fn add_folder(&mut self, parent: usize, name: &str) -> usize {
        let (key, class) = (self.folders.len(), self.folders[parent].class);
        self.folders.push(Folder { class, name: name.into(), parent, ..Folder::default() });
        self.folders[parent].children.insert(key);
        key
    }

    /// Follows a path, in which `%2F` stands for a slash within a name. It may start with an id
    /// or a well-known name. Returns the last folder that exists, and the names after it.
    fn follow(&self, class: Class, path: &str) -> (usize, Vec<String>) {
        let names = path.split('/').filter(|name| !name.is_empty());
        let mut names = names.map(|name| name.replace("%2F", "/")).peekable();
        let mut folder = class.root();
        while let Some(name) = names.peek() {
            let special = || match name.as_str() {
                _ if folder != class.root() => None,
                "Recoverable Items" if class == Class::Mail => Some(RECOVERABLE_ROOT),
                name => self.find_folder(class, name),
            };
            let Some(next) = self.child(folder, name).or_else(special) else { break };
            folder = next;
            names.next();
        }
        if folder == CALENDAR_ROOT && names.peek().is_none() {
            folder = self.default_folder("calendar");
        }
        (folder, names.collect())
    }

    /// Finds a folder by path.
    pub fn folder_at(&self, class: Class, path: &str) -> Option<usize> {
        let (folder, missing) = self.follow(class, path);
        missing.is_empty().then_some(folder)
    }

    /// Finds a folder by path, and makes whatever is missing of it.
    pub fn ensure_folder(&mut self, class: Class, path: &str) -> usize {
        let (folder, missing) = self.follow(class, path);
        missing.iter().fold(folder, |parent, name| self.add_folder(parent, name))
    }

    /// The path under which [`Self::folder_at`] finds a folder.
    pub fn path(&self, key: usize) -> String {
        let folder = &self.folders[key];
        let name = folder.name.replace('/', "%2F");
        if folder.parent == folder.class.root() || folder.parent == STORE_ROOT {
            return name;
        }
        format!("{}/{name}", self.path(folder.parent))
    }

    /// A folder and all that are below it, parents first.
    pub fn subtree(&self, key: usize) -> Vec<usize> {
        let below = self.folders[key].children.iter().flat_map(|&child| self.subtree(child));
        std::iter::once(key).chain(below).collect()
    }

    /// Whether a folder is `ancestor`, or below it.
    pub fn is_within(&self, mut key: usize, ancestor: usize) -> bool {
        while key != ancestor && key != STORE_ROOT {
            key = self.folders[key].parent;
        }
        key == ancestor
    }

    /// Gives a folder another parent.
    pub fn move_folder(&mut self, key: usize, parent: usize) {
        let old_parent = std::mem::replace(&mut self.folders[key].parent, parent);
        self.folders[old_parent].children.remove(&key);
        self.folders[parent].children.insert(key);
    }

    /// Deletes a folder for good, with all that is in it.
    pub fn remove_folder(&mut self, key: usize) {
        for folder in self.subtree(key) {
            for item in Vec::from_iter(self.folders[folder].keys()) {
                self.remove(item.into());
            }
            self.folders[folder].is_gone = true;
        }
        let parent = self.folders[key].parent;
        self.folders[parent].children.remove(&key);
    }
}
