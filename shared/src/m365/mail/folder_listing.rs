//! Reading one folder's messages, a page at a time: from its delta or, where Exchange refuses that,
//! from a plain listing.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folders::{self, is_gone};
use super::items::{self, message_query, text};
use crate::graph::{MailPage, Mailbox, encode_id};
use crate::source::{
    Amendment, FolderNotes, PagePosition, PartialItem, SourceChange, SourceError, SourceItem,
    SourceResult,
};
use crate::util::in_parallel;

const PLAIN_PAGE_SIZE: usize = 250;

/// What has been read for one page of the feed.
#[derive(Default)]
pub struct Entries {
    pub changes: Vec<SourceChange>,
    pub notes: FolderNotes,
}

impl Entries {
    /// Returns how many there are.
    pub fn len(&self) -> usize {
        self.changes.len() + self.notes.amendments.len()
    }

    /// Adds an item as it is now. Amendments apply after all changes, so those that it outdates go.
    pub fn upsert(&mut self, item: SourceItem) {
        self.notes.amendments.retain(|amendment| match amendment {
            Amendment::Left { id, folder_id } => {
                *id != item.id || Some(folder_id) != item.parent_id.as_ref()
            }
            Amendment::Marked { id, .. } => *id != item.id,
        });
        self.changes.push(SourceChange::Upsert(Box::new(item)));
    }

    /// Adds the entries that were read next.
    pub fn append(&mut self, later: Self) {
        for change in later.changes {
            match change {
                SourceChange::Upsert(item) => self.upsert(*item),
                change => self.changes.push(change),
            }
        }
        self.notes.amendments.extend(later.notes.amendments);
    }

    /// Returns by how many messages the folder has grown, if none of the entries is an edit.
    fn growth(&self) -> i64 {
        let listed: HashSet<_> = self.changes.iter().map(SourceChange::id).collect();
        let amendments = self.notes.amendments.iter();
        let left: HashSet<_> = amendments
            .filter(|it| matches!(it, Amendment::Left { .. }))
            .map(Amendment::id)
            .collect();
        listed.len() as i64 - left.len() as i64
    }

    fn add(&mut self, entry: &Value, folder_id: &str) {
        let id = text(&entry["id"]);
        let amendments = &mut self.notes.amendments;
        let is_partial = entry.get("receivedDateTime").is_none() && entry.get("subject").is_none();
        match (id, entry["isRead"].as_bool()) {
            (Some(id), _) if entry.get("@removed").is_some() => {
                amendments.push(Amendment::Left { id, folder_id: folder_id.to_owned() });
            }
            (Some(id), Some(is_read)) if is_partial => {
                amendments.push(Amendment::Marked { id, is_read });
            }
            (id, _) => match items::message(entry, Some(folder_id)) {
                Ok(item) if !is_partial => self.upsert(item),
                _ => {
                    let entry = PartialItem { id, ..PartialItem::default() };
                    self.changes.push(SourceChange::Malformed(entry));
                }
            },
        }
    }
}

/// How far one folder has been read.
#[derive(Serialize, Deserialize)]
pub struct FolderListing {
    pub folder_id: String,
    position: PagePosition,
    /// Whether it began without a link, so that it can as well begin again without delta.
    is_whole: bool,
    /// How many entries a plain listing has passed. `None` while it follows delta.
    plain_offset: Option<usize>,
    last_page: String,
    /// By how many items the folder's count has grown beyond what delta has reported so far. `None`
    /// if that is not checked.
    pub unexplained: Option<i64>,
}

/// What follows a folder's page.
pub enum Progress {
    More,
    /// With the link to later changes, if there is one.
    Ended(Option<String>),
    /// It cannot go on from its link.
    Expired,
    /// The folder has been deleted since the walk found it.
    Gone,
}

impl FolderListing {
    /// Starts at the link that an earlier listing ended with, or else lists the whole folder.
    pub fn at(folder_id: &str, link: Option<String>) -> Self {
        Self {
            folder_id: folder_id.to_owned(),
            is_whole: link.is_none(),
            position: PagePosition::at(link),
            plain_offset: None,
            last_page: String::new(),
            unexplained: None,
        }
    }

    /// After the end: returns a listing of the whole folder if delta has not explained its count.
    /// It does without delta, so that the folder keeps its link and no tombstone is lost.
    pub fn follow_up(&self) -> Option<Self> {
        let is_due = self.unexplained.is_some_and(|items| items != 0);
        is_due.then(|| Self { plain_offset: Some(0), ..Self::at(&self.folder_id, None) })
    }

    /// Whether it may find messages that the folder's changes do not report.
    pub fn looks_beyond_delta(&self) -> bool {
        self.is_whole || self.unexplained.is_some()
    }

    /// Reads the next page. After an error the listing is where it was.
    pub async fn advance(&mut self, mailbox: &Mailbox) -> SourceResult<(Entries, Progress)> {
        let read = match self.plain_offset {
            None => self.read_delta(mailbox).await,
            Some(offset) => self.read_plain(mailbox, offset).await,
        };
        let progress = match read {
            Err(error) if is_gone(&error) => match folders::find(mailbox, &self.folder_id).await? {
                None => Progress::Gone,
                Some(_) => return Err(error),
            },
            Err(error) if self.plain_offset.is_none() && defeats_delta(&error) => self.give_up(),
            read => return read,
        };
        Ok((Entries::default(), progress))
    }

    /// Leaves delta for a plain listing. That has no tombstones, so it only does for a whole folder.
    fn give_up(&mut self) -> Progress {
        if !self.is_whole {
            return Progress::Expired;
        }
        self.plain_offset = Some(0);
        self.last_page.clear();
        Progress::More
    }

    fn path(&self) -> String {
        format!("/mailFolders/{}/messages", encode_id(&self.folder_id))
    }

    async fn read_delta(&mut self, mailbox: &Mailbox) -> SourceResult<(Entries, Progress)> {
        let start = || mailbox.url(&format!("{}/delta?{}", self.path(), message_query()));
        let page = mailbox.page(&self.position.link.clone().unwrap_or_else(start)).await?;
        let (entries, has_news) = self.take(&page);
        self.unexplained = self.unexplained.map(|items| items.saturating_sub(entries.growth()));
        let progress = match (page.next_link, page.delta_link) {
            (Some(link), _) => match self.position.follow(link, has_news) {
                Ok(position) => {
                    self.position = position;
                    Progress::More
                }
                Err(_) => self.give_up(),
            },
            (None, None) => self.give_up(),
            (None, link) => Progress::Ended(link),
        };
        Ok((entries, progress))
    }

    async fn read_plain(
        &mut self,
        mailbox: &Mailbox,
        offset: usize,
    ) -> SourceResult<(Entries, Progress)> {
        let url = mailbox.url(&format!("{}?$top={PLAIN_PAGE_SIZE}&$skip={offset}", self.path()));
        let (count, page) = match mailbox.page(&format!("{url}&{}", message_query())).await {
            // One corrupt message fails its whole page.
            Err(error) if matches!(error.status(), Some(500 | 504)) => {
                let page = mailbox.page(&format!("{url}&$select=id")).await?;
                let count = page.entries.len();
                let reads = page.entries.into_iter().map(|entry| read_alone(mailbox, entry));
                let entries = in_parallel(mailbox.requests_at_once(), reads).await?;
                (count, MailPage { entries: entries.into_iter().flatten().collect(), ..page })
            }
            page => page.map(|page| (page.entries.len(), page))?,
        };
        let (entries, has_news) = self.take(&page);
        if page.next_link.is_none() {
            return Ok((entries, Progress::Ended(None)));
        }
        if !has_news {
            return Err(SourceError::broken("its pages go round in a loop"));
        }
        self.plain_offset = Some(offset + count);
        Ok((entries, Progress::More))
    }

    /// Returns a page's entries, and whether they are not those of the last.
    fn take(&mut self, page: &MailPage) -> (Entries, bool) {
        let mut entries = Entries::default();
        page.entries.iter().for_each(|entry| entries.add(entry, &self.folder_id));
        (entries, page.differs_from(&mut self.last_page))
    }
}

/// Whether delta has lost its place, meets a corrupt message, or is refused to a full mailbox.
fn defeats_delta(error: &SourceError) -> bool {
    let codes = ["SyncStateNotFound", "SyncStateInvalid", "resyncRequired", "ErrorQuotaExceeded"];
    matches!(error.status(), Some(400 | 410 | 500 | 504))
        || codes.iter().any(|it| error.has_code(it))
}

/// Returns the whole entry for one that has only an id, or the same if it cannot be read.
async fn read_alone(mailbox: &Mailbox, entry: Value) -> SourceResult<Option<Value>> {
    let id = encode_id(entry["id"].as_str().unwrap_or_default());
    match mailbox.get(&format!("/messages/{id}?{}", message_query())).await {
        Err(error) if is_gone(&error) => Ok(None),
        Err(error) if error.is_local() => Ok(Some(entry)),
        whole => whole.map(Some),
    }
}
