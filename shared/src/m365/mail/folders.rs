//! Finding a mailbox's mail folders, calendars and contact folders.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::items::{self, id_of, text};
use crate::format::MailFolder;
use crate::graph::{Mailbox, encode_id};
use crate::source::{SourceError, SourceItem, SourceResult};
use crate::util::in_parallel;

/// The id of the top of the calendars and of the contacts, for which Exchange has none.
pub const TOP: &str = "top";
/// The query that lists all of a mail folder's children.
pub const LIST_QUERY: &str = "includeHiddenFolders=true&$top=250";
/// Deeper than Exchange lets folders nest.
pub const MAX_DEPTH: usize = 400;
const ROLES: [&str; 14] = [
    "inbox",
    "drafts",
    "sentitems",
    "deleteditems",
    "junkemail",
    "outbox",
    "archive",
    "clutter",
    "conflicts",
    "conversationhistory",
    "localfailures",
    "serverfailures",
    "syncissues",
    "scheduled",
];
/// The folders of Recoverable Items that hold Exchange's own records, and no mail.
const NOT_MAIL: [&str; 3] = ["SubstrateHolds", "Audits", "Calendar Logging"];

/// Returns a mail folder by its id or its role, or `None` if Exchange says that there is none.
pub async fn find(mailbox: &Mailbox, id: &str) -> SourceResult<Option<Value>> {
    match mailbox.get(&format!("/mailFolders/{}", encode_id(id))).await {
        Err(error) if is_gone(&error) => Ok(None),
        folder => folder.map(Some),
    }
}

/// Whether an error says that an item or a folder is gone. A whole mailbox has other codes.
pub fn is_gone(error: &SourceError) -> bool {
    let codes = ["ErrorItemNotFound", "ErrorFolderNotFound", "ErrorSyncFolderNotFound"];
    codes.iter().any(|code| error.has_code(code))
}

/// Returns the id of the folder above the top level.
pub async fn root_id(mailbox: &Mailbox) -> SourceResult<String> {
    id_of(&mailbox.get("/mailFolders/msgfolderroot").await?)
}

/// Returns the roles of the folders that have one, by id.
pub async fn roles(mailbox: &Mailbox) -> SourceResult<BTreeMap<String, String>> {
    let look_ups = ROLES.map(|role| async move {
        match mailbox.get(&format!("/mailFolders/{role}")).await {
            Err(error) if error.is_final() => Ok::<_, SourceError>(None),
            folder => Ok(Some((id_of(&folder?)?, role.to_owned()))),
        }
    });
    Ok(in_parallel(mailbox.requests_at_once(), look_ups).await?.into_iter().flatten().collect())
}

async fn recoverable_root_id(mailbox: &Mailbox) -> SourceResult<Option<String>> {
    match mailbox.get("/mailFolders/recoverableitemsdeletions").await {
        Err(error) if error.is_not_found() => Ok(None),
        deletions => Ok(text(&deletions?["parentFolderId"])),
    }
}

/// Returns a mail folder if it exists, and lies where a backup looks.
pub async fn find_covered(
    mailbox: &Mailbox,
    id: &str,
    covers_recoverable: bool,
) -> SourceResult<Option<SourceItem>> {
    let Some(mut folder) = find(mailbox, id).await? else { return Ok(None) };
    let item = item_of(&folder, folder["parentFolderId"].as_str().unwrap_or_default(), None)?;
    let (root_id, recoverable_id) = (root_id(mailbox).await?, recoverable_root_id(mailbox).await?);
    if Some(id) == recoverable_id.as_deref() {
        return Ok(covers_recoverable.then_some(item));
    }
    for _ in 0..MAX_DEPTH {
        let Some(parent) = text(&folder["parentFolderId"]).filter(|it| folder["id"] != **it) else {
            break;
        };
        if parent == root_id {
            return Ok(Some(item));
        }
        if Some(&parent) == recoverable_id.as_ref() {
            return Ok((covers_recoverable && holds_mail(&folder)).then_some(item));
        }
        let Some(above) = find(mailbox, &parent).await? else { break };
        folder = above;
    }
    Ok(None)
}

fn holds_mail(recoverable_folder: &Value) -> bool {
    NOT_MAIL.iter().all(|name| recoverable_folder["displayName"] != *name)
}

/// Whether a listed folder only shows mail that lies elsewhere.
pub fn is_search_folder(entry: &Value) -> bool {
    entry["@odata.type"] == "#microsoft.graph.mailSearchFolder"
}

/// Returns the name of a listed folder or calendar.
pub fn name_of(entry: &Value) -> String {
    let name = text(&entry["displayName"]).or_else(|| text(&entry["name"]));
    name.unwrap_or_else(|| "(no name)".to_owned())
}

fn item_of(entry: &Value, parent_id: &str, role: Option<&str>) -> SourceResult<SourceItem> {
    let details =
        MailFolder { role: role.map(str::to_owned), is_hidden: entry["isHidden"] == true };
    Ok(items::folder(&id_of(entry)?, parent_id, &name_of(entry), details))
}

/// A walk through the mail folders. It is made on every run, since the delta of folders is not
/// known to include hidden ones.
pub struct FolderWalk<'a> {
    mailbox: &'a Mailbox,
    root_id: &'a str,
    roles: &'a BTreeMap<String, String>,
    seen: HashSet<String>,
    /// Parents come first.
    pub folders: Vec<SourceItem>,
    /// How many items Exchange counts in each folder, by its id.
    pub counts: HashMap<String, i64>,
    pub warnings: Vec<String>,
}

impl<'a> FolderWalk<'a> {
    /// Lists every folder below the root. Fails unless all lists could be read.
    pub async fn read(
        mailbox: &'a Mailbox,
        root_id: &'a str,
        roles: &'a BTreeMap<String, String>,
    ) -> SourceResult<Self> {
        let walk = Self::read_once(mailbox, root_id, roles).await?;
        if walk.warnings.is_empty() {
            return Ok(walk);
        }
        // A subfolder that is counted and not listed may have moved to a list that had been read.
        Self::read_once(mailbox, root_id, roles).await
    }

    async fn read_once(
        mailbox: &'a Mailbox,
        root_id: &'a str,
        roles: &'a BTreeMap<String, String>,
    ) -> SourceResult<Self> {
        let seen = HashSet::from([root_id.to_owned()]);
        let (folders, counts, warnings) = Default::default();
        let mut walk = Self { mailbox, root_id, roles, seen, folders, counts, warnings };
        let top = mailbox.list(&format!("/mailFolders?{LIST_QUERY}")).await?;
        walk.descend(root_id, top).await?;
        Ok(walk)
    }

    /// Adds Recoverable Items as one more folder at the top.
    pub async fn add_recoverable(&mut self) -> SourceResult<()> {
        let Some(id) = recoverable_root_id(self.mailbox).await? else { return Ok(()) };
        let (folders, others): (Vec<_>, Vec<_>) =
            children(self.mailbox, &id).await?.into_iter().partition(holds_mail);
        if !others.is_empty() {
            let names: Vec<String> = others.iter().map(name_of).collect();
            self.warnings.push(format!(
                "These folders of Recoverable Items hold no mail, and are not backed up: {}.",
                names.join(", ")
            ));
        }
        let details = MailFolder { role: Some(MailFolder::RECOVERABLE.into()), is_hidden: true };
        self.folders.push(items::folder(&id, self.root_id, "Recoverable Items", details));
        self.seen.insert(id.clone());
        self.descend(&id, folders).await
    }

    /// Asks for each folder that an earlier walk has found and this one has not, since listings
    /// can leave a folder out. Returns those that are gone, or no longer covered.
    pub async fn confirm(&mut self, earlier: Vec<&str>) -> SourceResult<Vec<String>> {
        let missing: Vec<&str> =
            earlier.into_iter().filter(|id| !self.seen.contains(*id)).collect();
        let look_ups = missing.iter().map(|id| find(self.mailbox, id));
        let mut found: Vec<Value> = in_parallel(self.mailbox.requests_at_once(), look_ups)
            .await?
            .into_iter()
            .flatten()
            .collect();
        let parent_of = |folder: &Value| text(&folder["parentFolderId"]).unwrap_or_default();
        while let Some(at) = found.iter().position(|it| self.seen.contains(&parent_of(it))) {
            let folder = found.swap_remove(at);
            self.descend(&parent_of(&folder), vec![folder]).await?;
        }
        Ok(missing.into_iter().filter(|id| !self.seen.contains(*id)).map(str::to_owned).collect())
    }

    async fn descend(&mut self, parent_id: &str, entries: Vec<Value>) -> SourceResult<()> {
        let mut level = vec![(parent_id.to_owned(), entries)];
        while !level.is_empty() {
            let mut parents = Vec::new();
            for (parent_id, entries) in level {
                for entry in entries {
                    let id = id_of(&entry)?;
                    if is_search_folder(&entry) || !self.seen.insert(id.clone()) {
                        continue;
                    }
                    let role = self.roles.get(&id).map(String::as_str);
                    self.folders.push(item_of(&entry, &parent_id, role)?);
                    self.counts.insert(id.clone(), entry["totalItemCount"].as_i64().unwrap_or(0));
                    if entry["childFolderCount"] != 0 {
                        parents.push((id, entry));
                    }
                }
            }
            let lists = parents.iter().map(|(id, _)| children(self.mailbox, id));
            let lists = in_parallel(self.mailbox.requests_at_once(), lists).await?;
            level = Vec::new();
            for ((id, parent), list) in parents.into_iter().zip(lists) {
                let counted = parent["childFolderCount"].as_u64().unwrap_or(0);
                if (list.len() as u64) < counted {
                    self.warnings.push(format!(
                        "Exchange counts {counted} subfolder(s) of {}, and lists {}. A folder that \
                         it has never listed is not backed up; IMAP migrations leave such folders.",
                        name_of(&parent),
                        list.len()
                    ));
                }
                level.push((id, list));
            }
        }
        Ok(())
    }
}

async fn children(mailbox: &Mailbox, id: &str) -> SourceResult<Vec<Value>> {
    match mailbox.list(&format!("/mailFolders/{}/childFolders?{LIST_QUERY}", encode_id(id))).await {
        Err(error) if is_gone(&error) => Ok(Vec::new()),
        list => list,
    }
}

/// Lists the user's own calendars. Those that others have shared are backed up with their owners,
/// and Exchange makes the read-only ones, such as Birthdays, by itself.
pub async fn calendars(mailbox: &Mailbox) -> SourceResult<Vec<SourceItem>> {
    let listed = mailbox.list("/calendars?$top=250").await?;
    let is_default = |calendar: &Value| calendar["isDefaultCalendar"] == true;
    let owner_of = |calendar: &Value| Some(text(&calendar["owner"]["address"])?.to_lowercase());
    let user = listed.iter().find(|it| is_default(it)).and_then(owner_of);
    let is_own = |calendar: &&Value| {
        let is_shared = user.as_ref().zip(owner_of(calendar)).is_some_and(|(a, b)| *a != b);
        is_default(calendar) || (calendar["canEdit"] != false && !is_shared)
    };
    let item = |it: &Value| item_of(it, TOP, is_default(it).then_some(MailFolder::DEFAULT));
    listed.iter().filter(is_own).map(item).collect()
}

/// Lists the contact folders, parents first. The list of them leaves the default one out.
pub async fn contact_folders(mailbox: &Mailbox) -> SourceResult<Vec<SourceItem>> {
    let default = mailbox.get("/contactFolders/contacts").await?;
    let mut folders = vec![item_of(&default, TOP, Some(MailFolder::DEFAULT))?];
    let mut entries = mailbox.list("/contactFolders?$top=250").await?;
    let mut next = 0;
    while let Some(folder) = folders.get(next) {
        let path = format!("/contactFolders/{}/childFolders?$top=250", encode_id(&folder.id));
        entries.extend(mailbox.list(&path).await?);
        for entry in entries.drain(..) {
            let parent = folders.iter().find(|folder| entry["parentFolderId"] == folder.id);
            let item = item_of(&entry, parent.map_or(TOP, |parent| &parent.id), None)?;
            if folders.iter().all(|folder| folder.id != item.id) {
                folders.push(item);
            }
        }
        next += 1;
    }
    Ok(folders)
}
