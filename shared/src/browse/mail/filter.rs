//! Deciding which folders and items of a mailbox a search picks. Find, save and restore all ask
//! here, so the same conditions pick the same items in each.

use jiff::Timestamp;
use wildmatch::WildMatch;

use crate::error::Result;
use crate::format::{
    DriveTree, MailDetails, MailFolder, MailTree, Manifest, Record, fold_name, folded_names,
};
use crate::model::{MailAddress, MailSearch};
use crate::repository::{Paths, Repository};

/// The only folder whose subfolders have roles.
const SYNC_ISSUES: &str = "syncissues";
/// What a slash in a folder's name is in a path.
const SLASH_IN_NAME: char = '\u{2215}';

/// A search, ready to be held against records. Every `folder_path` is a path within its tree, as
/// `Walk` and `Paths` give it, and every `role` is the folder's own.
#[derive(Debug, Clone)]
pub struct MailFilter {
    mentions: Option<Text>,
    from: Option<Text>,
    to: Option<Text>,
    subject: Option<Text>,
    attachment: Option<Text>,
    /// Each way to read the `folder` condition. `None` if there is no such condition.
    folders: Option<Vec<(MailTree, Vec<String>)>>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    ids: Vec<String>,
    includes_recoverable: bool,
}

impl MailFilter {
    /// Prepares a search. Call [`Self::with_roles`] next, or a folder is only known by its name.
    pub fn new(search: &MailSearch) -> Self {
        let text = |condition: &Option<String>| condition.as_deref().map(Text::new);
        Self {
            mentions: text(&search.mentions),
            from: text(&search.from),
            to: text(&search.to),
            subject: text(&search.subject),
            attachment: text(&search.attachment),
            folders: search.folder.as_deref().map(readings_of),
            since: search.since,
            until: search.until,
            ids: search.ids.iter().map(|id| id.trim().to_owned()).collect(),
            // Whoever names an item has asked for it, wherever it is.
            includes_recoverable: search.include_recoverable_items || !search.ids.is_empty(),
        }
    }

    /// Looks up the folder of a snapshot that the `folder` condition names by role, as `inbox`
    /// names `Posteingang`. A folder on a damaged page is not found.
    pub async fn with_roles(
        mut self,
        repository: &Repository,
        manifest: &Manifest,
    ) -> Result<Self> {
        for drive in &manifest.drives {
            self = self.with_roles_in(repository, drive).await?;
        }
        Ok(self)
    }

    /// As [`Self::with_roles`], for one of the snapshot's trees.
    pub async fn with_roles_in(
        mut self,
        repository: &Repository,
        drive: &DriveTree,
    ) -> Result<Self> {
        let Some(readings) = &mut self.folders else { return Ok(self) };
        let tree = tree_of(drive);
        let roles = role_paths(repository, drive).await?;
        for (_, names) in readings.clone().into_iter().filter(|(of, _)| *of == tree) {
            let Some((first, rest)) = names.split_first() else { continue };
            for (_, path) in roles.iter().filter(|(role, _)| role == first) {
                let names = names_on(path).flat_map(folded_names).chain(rest.iter().cloned());
                readings.push((tree, names.collect()));
            }
        }
        Ok(self)
    }

    /// Returns whether there is a `folder` condition.
    pub fn is_about_folders(&self) -> bool {
        self.folders.is_some()
    }

    /// Returns whether a folder is worth entering. Nothing below one that is not is picked.
    pub fn may_hold(&self, tree: MailTree, folder_path: &str, role: Option<&str>) -> bool {
        let is_named = |(of, names): &(MailTree, Vec<String>)| {
            *of == tree && !names.is_empty() && rest_below(names, folder_path).is_some()
        };
        if role == Some(MailFolder::RECOVERABLE) && !self.includes_recoverable {
            return self.folders.iter().flatten().any(is_named);
        }
        self.folders.is_none() || self.rests_below(tree, folder_path).next().is_some()
    }

    /// Returns whether a folder is wanted itself, even if it is empty.
    pub fn picks_folder(&self, tree: MailTree, folder_path: &str, role: Option<&str>) -> bool {
        !self.is_about_items()
            && self.may_hold(tree, folder_path, role)
            && self.is_within_folder(tree, folder_path)
    }

    /// Returns whether an item is picked, given the path of the folder that it is in.
    pub fn picks(&self, tree: MailTree, folder_path: &str, record: &Record) -> bool {
        self.matches_item(record) && self.is_within_folder(tree, folder_path)
    }

    /// Returns whether an item meets every condition but `folder`. That takes no path.
    pub fn matches_item(&self, record: &Record) -> bool {
        let date = date_of(record);
        record.is_file()
            && (self.ids.is_empty() || self.ids.contains(&record.id))
            && self.since.is_none_or(|since| date.is_some_and(|date| date >= since))
            && self.until.is_none_or(|until| date.is_some_and(|date| date < until))
            && self.mentions.as_ref().is_none_or(|text| text.is_mentioned_by(record))
            && self.subject.as_ref().is_none_or(|text| text.matches(&record.name))
            && self.from.as_ref().is_none_or(|text| text.matches_anyone(&senders_of(record)))
            && self.to.as_ref().is_none_or(|text| text.matches_anyone(&recipients_of(record)))
            && self.attachment.as_ref().is_none_or(|text| text.matches_an_attachment(record))
    }

    /// Returns whether a folder is the one that the `folder` condition names, or lies below it.
    pub fn is_within_folder(&self, tree: MailTree, folder_path: &str) -> bool {
        self.folders.is_none() || self.rests_below(tree, folder_path).any(<[_]>::is_empty)
    }

    /// Returns whether there is any condition but `folder`.
    pub fn is_about_items(&self) -> bool {
        let texts = [&self.mentions, &self.from, &self.to, &self.subject, &self.attachment];
        texts.iter().any(|text| text.is_some())
            || self.since.or(self.until).is_some()
            || !self.ids.is_empty()
    }

    /// Returns, for each reading that agrees with a path, the names that it has beyond the path.
    fn rests_below(&self, tree: MailTree, folder_path: &str) -> impl Iterator<Item = &[String]> {
        let readings = self.folders.iter().flatten().filter(move |(of, _)| *of == tree);
        readings.filter_map(move |(_, names)| rest_below(names, folder_path))
    }
}

/// Reads a typed path with and without the name of a tree at its top. One that begins with a slash
/// and such a name, as `ls` shows it, has no other reading.
fn readings_of(path: &str) -> Vec<(MailTree, Vec<String>)> {
    // An unset variable in a script must not stand for everything.
    if path.trim().is_empty() {
        return Vec::new();
    }
    let names = folded_names(path);
    let mut readings = Vec::new();
    for tree in MailTree::ALL {
        if let Some(rest) = names.strip_prefix(&[fold_name(tree.name())]) {
            readings.push((tree, rest.to_vec()));
        }
    }
    if readings.is_empty() || !path.trim().starts_with(['/', '\\']) {
        readings.extend(MailTree::ALL.map(|tree| (tree, names.clone())));
    }
    readings
}

fn names_on(folder_path: &str) -> impl Iterator<Item = &str> {
    folder_path.split('/').skip(1)
}

/// Returns what is left of the typed names below a folder, or `None` if they lead elsewhere. A
/// folder whose name holds slashes stands for several typed names.
fn rest_below<'a>(mut names: &'a [String], folder_path: &str) -> Option<&'a [String]> {
    for name in names_on(folder_path) {
        let Some((first, rest)) = names.split_first() else { break };
        if *first == fold_name(name) {
            names = rest;
            continue;
        }
        let parts = folded_names(&name.replace(SLASH_IN_NAME, "/"));
        names = names.strip_prefix(&parts[..]).filter(|_| !parts.is_empty())?;
    }
    Some(names)
}

/// Returns which of a mailbox's trees a drive is.
pub fn tree_of(drive: &DriveTree) -> MailTree {
    MailTree::of_drive(&drive.drive.id).map_or(MailTree::Messages, |(tree, _)| tree)
}

/// Returns the role and the path of each folder that has a role.
async fn role_paths(repository: &Repository, drive: &DriveTree) -> Result<Vec<(String, String)>> {
    let (tree, mut paths) = (repository.tree(drive.root_page), Paths::new(repository, drive));
    let (mut parents, mut found) = (vec![drive.root_id.clone()], Vec::new());
    while let Some(parent) = parents.pop() {
        let mut after = None;
        loop {
            let child = match tree.next_child(&parent, after.as_deref()).await {
                Err(damage) if damage.is_unreadable() => None,
                child => child?,
            };
            let Some(child) = child else { break };
            if let Some(role) = child.role() {
                found.push((role.to_owned(), paths.of(&child).await?.path));
                if role == SYNC_ISSUES && parent == drive.root_id {
                    parents.push(child.id.clone());
                }
            }
            after = Some(child.id);
        }
    }
    Ok(found)
}

/// A text to look for, in any case and anywhere in a field. A blank one matches nothing.
#[derive(Debug, Clone)]
struct Text(Option<WildMatch>);

impl Text {
    /// Reads a text that may hold the wildcards `*` and `?`.
    fn new(typed: &str) -> Self {
        let folded = fold(typed);
        Self((!folded.is_empty()).then(|| WildMatch::new(&format!("*{folded}*"))))
    }

    /// Returns whether it is in an item's subject, its people, or the name of an attachment.
    fn is_mentioned_by(&self, record: &Record) -> bool {
        self.matches(&record.name)
            || self.matches_anyone(&senders_of(record))
            || self.matches_anyone(&recipients_of(record))
            || self.matches_an_attachment(record)
    }

    fn matches(&self, field: &str) -> bool {
        self.0.as_ref().is_some_and(|pattern| pattern.matches(&fold(field)))
    }

    /// A person is matched as they are shown, so that `Name <address>` can be pasted.
    fn matches_anyone(&self, people: &[&MailAddress]) -> bool {
        people.iter().any(|person| self.matches(&person.to_string()))
    }

    fn matches_an_attachment(&self, record: &Record) -> bool {
        attachments_of(record).iter().any(|name| self.matches(name))
    }
}

/// A Greek sigma is lowered in two ways, by its place in the word, which a part of a word hides.
fn fold(text: &str) -> String {
    fold_name(text).replace('ς', "σ")
}

/// Returns when a message was received, or when an event starts.
pub fn date_of(record: &Record) -> Option<Timestamp> {
    match record.mail.as_ref()? {
        MailDetails::Message(message) => message.envelope.received_at.or(message.envelope.sent_at),
        MailDetails::Event(event) => event.starts_at,
        MailDetails::Folder(_) | MailDetails::Contact(_) => None,
    }
}

/// Returns a message's author and then whoever sent it for them, or an event's organiser.
pub fn senders_of(record: &Record) -> Vec<&MailAddress> {
    match &record.mail {
        Some(MailDetails::Message(message)) => {
            message.envelope.from.iter().chain(&message.envelope.sender).collect()
        }
        Some(MailDetails::Event(event)) => event.organizer.iter().collect(),
        _ => Vec::new(),
    }
}

/// Returns all of a message's recipients, or a contact's addresses.
pub fn recipients_of(record: &Record) -> Vec<&MailAddress> {
    match &record.mail {
        Some(MailDetails::Message(message)) => {
            let envelope = &message.envelope;
            envelope.to.iter().chain(&envelope.cc).chain(&envelope.bcc).collect()
        }
        Some(MailDetails::Contact(contact)) => contact.addresses.iter().collect(),
        _ => Vec::new(),
    }
}

/// Returns the names of an item's attachments. They are only known once it is stored.
pub fn attachments_of(record: &Record) -> &[String] {
    let content = record.content.as_ref().and_then(|content| content.mail.as_ref());
    content.map_or(&[], |content| &content.attachments)
}
