//! Calendars and contacts, which are listed whole on every run: v1.0 has no delta that returns a
//! series as one event.
//!
//! The link holds a hash of the ids and change keys. It leads to an empty page while that is the
//! same, and expires once it differs.

use serde::{Deserialize, Serialize};

use super::folders::{self, TOP};
use super::items::{self, CONTACT_FIELDS, EVENT_FIELDS};
use crate::crypto::Checksum;
use crate::error::Error;
use crate::format::MailTree;
use crate::graph::{Mailbox, encode_id};
use crate::source::{DeltaPage, PagePosition, SourceChange, SourceItem, SourceResult};

const PAGE_ENTRIES: usize = 500;

/// What a link holds.
#[derive(Default, Serialize, Deserialize)]
struct Listing {
    /// The sum of the entries' hashes, which does not depend on their order.
    digest: u64,
    /// The folders that are still to be listed. The last is at `position`.
    pending: Vec<String>,
    position: PagePosition,
    last_page: String,
    /// Whether some folder has had several pages. A deletion can then have hidden another item.
    is_paged: bool,
}

/// The calendars or the contacts of one mailbox.
pub struct ListedTree<'a> {
    pub mailbox: &'a Mailbox,
    pub tree: MailTree,
}

impl ListedTree<'_> {
    /// Lists its folders, parents first.
    pub async fn folders(&self) -> SourceResult<Vec<SourceItem>> {
        match self.tree {
            MailTree::Calendars => folders::calendars(self.mailbox).await,
            _ => folders::contact_folders(self.mailbox).await,
        }
    }

    /// Reads the page at a link, or the first of a full listing. Returns `None` if the link has
    /// expired. `folders` saves the requests for those, if they have just been listed.
    pub async fn read_page(
        &self,
        link: Option<&str>,
        folders: Option<Vec<SourceItem>>,
    ) -> SourceResult<Option<DeltaPage>> {
        let mut found = Vec::new();
        let mut listing = match link.map(serde_json::from_str::<Listing>) {
            None => self.begin(folders.clone(), &mut found).await?,
            Some(Ok(listing)) => listing,
            Some(Err(_)) => return Ok(None),
        };
        let had_ended = link.is_some() && listing.pending.is_empty();
        while !listing.pending.is_empty() && found.len() < PAGE_ENTRIES {
            self.advance(&mut listing, &mut found).await?;
        }
        let is_last = listing.pending.is_empty();
        if (had_ended || (is_last && listing.is_paged))
            && self.digest(folders).await? != listing.digest
        {
            return Ok(None);
        }
        Ok(Some(DeltaPage {
            changes: found.into_iter().map(|item| SourceChange::Upsert(Box::new(item))).collect(),
            link: serde_json::to_string(&listing).map_err(Error::internal)?,
            is_last,
            is_sharing_refused: false,
            folders: Default::default(),
        }))
    }

    async fn digest(&self, folders: Option<Vec<SourceItem>>) -> SourceResult<u64> {
        let mut listing = self.begin(folders, &mut Vec::new()).await?;
        while !listing.pending.is_empty() {
            self.advance(&mut listing, &mut Vec::new()).await?;
        }
        Ok(listing.digest)
    }

    async fn begin(
        &self,
        folders: Option<Vec<SourceItem>>,
        found: &mut Vec<SourceItem>,
    ) -> SourceResult<Listing> {
        let folders = match folders {
            Some(folders) => folders,
            None => self.folders().await?,
        };
        let mut listing = Listing::default();
        found.push(items::root(TOP));
        for folder in folders {
            listing.pending.push(folder.id.clone());
            listing.count(&folder);
            found.push(folder);
        }
        Ok(listing)
    }

    async fn advance(
        &self,
        listing: &mut Listing,
        found: &mut Vec<SourceItem>,
    ) -> SourceResult<()> {
        let Some(folder_id) = listing.pending.last().cloned() else { return Ok(()) };
        let id = encode_id(&folder_id);
        let is_calendar = self.tree == MailTree::Calendars;
        let path = if is_calendar {
            format!("/calendars/{id}/events?$top=999&$select={EVENT_FIELDS}")
        } else {
            format!("/contactFolders/{id}/contacts?$top=999&$select={CONTACT_FIELDS}")
        };
        let url = listing.position.link.clone().unwrap_or_else(|| self.mailbox.url(&path));
        let page = self.mailbox.page(&url).await?;
        let item_of = if is_calendar { items::event } else { items::contact };
        for entry in &page.entries {
            let item = item_of(entry, Some(&folder_id), self.mailbox.now())?;
            listing.count(&item);
            found.push(item);
        }
        let has_news = page.differs_from(&mut listing.last_page);
        match page.next_link {
            Some(link) => {
                listing.position = listing.position.follow(link, has_news)?;
                listing.is_paged = true;
            }
            None => {
                listing.position = PagePosition::default();
                listing.pending.pop();
            }
        }
        Ok(())
    }
}

impl Listing {
    fn count(&mut self, item: &SourceItem) {
        let SourceItem { id, parent_id, name, tags, .. } = item;
        let entry = serde_json::json!([id, parent_id, name, tags.etag]).to_string();
        let hash =
            u64::from_str_radix(&format!("{:.16}", Checksum::of(entry.as_bytes()).to_string()), 16);
        self.digest = self.digest.wrapping_add(hash.unwrap_or_default());
    }
}
