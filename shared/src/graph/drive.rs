//! Reading a drive: delta, single items and version lists.

use std::collections::{HashSet, VecDeque};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::client::{Graph, Price};
use super::endpoints::{encode, encode_id, item_path};
use super::item::{ITEM_FIELDS, Listing};
use super::{GraphError, GraphResult, Item, ItemVersion};
use crate::crypto::Checksum;

const DELTA_PAGE_SIZE: u32 = 1000;
const REMEMBERED_LINKS: usize = 16;
const MAX_PAGES_WITHOUT_NEWS: u32 = 200;

/// One page of changes. It is stored as Graph sent it.
#[derive(Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct DeltaPage {
    pub items: Vec<Item>,
    /// Where to go on: at once, or in the next run if this page is the last.
    pub link: String,
    pub is_last: bool,
    json: Box<RawValue>,
}

impl TryFrom<Box<RawValue>> for DeltaPage {
    type Error = &'static str;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        let listing: Listing<Item> = serde_json::from_str(json.get()).map_err(|_| "not a page of changes")?;
        let is_last = listing.next_link.is_none();
        let link = listing.next_link.or(listing.delta_link).ok_or("a page of changes without a link")?;
        Ok(Self { items: listing.value, link, is_last, json })
    }
}

impl Serialize for DeltaPage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

/// Where a listing has got to, and enough of the way there to notice a loop.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PagePosition {
    pub link: Option<String>,
    recent_links: VecDeque<String>,
    pages_without_news: u32,
}

impl PagePosition {
    pub fn at(link: Option<String>) -> Self {
        Self { link, ..Self::default() }
    }

    /// The position at the next link, or `None` if the listing is going nowhere.
    pub fn then(&self, link: String, had_news: bool) -> Option<Self> {
        let mark = Checksum::of(link.as_bytes()).short();
        let pages_without_news = if had_news { 0 } else { self.pages_without_news + 1 };
        if self.recent_links.contains(&mark) || pages_without_news > MAX_PAGES_WITHOUT_NEWS {
            return None;
        }
        let mut recent_links = self.recent_links.clone();
        recent_links.push_front(mark);
        recent_links.truncate(REMEMBERED_LINKS);
        Some(Self { link: Some(link), recent_links, pages_without_news })
    }

    /// As [`Self::then`], for a listing that is not begun again.
    pub(super) fn follow(&self, link: String, had_news: bool) -> GraphResult<Self> {
        self.then(link, had_news).ok_or_else(|| GraphError::broken("the pages of a listing go round in a loop"))
    }
}

impl Graph {
    /// Reads the page at `link`, or the first page of a full enumeration. `None` if the link is dead.
    pub async fn delta(&self, drive: &str, link: Option<&str>) -> GraphResult<Option<DeltaPage>> {
        let page = match link {
            Some(link) if !self.client.endpoints.is_graph(link) => return Ok(None),
            Some(link) => self.get(link, Price::Read).await,
            None => {
                let path =
                    format!("/drives/{}/root/delta?$select={ITEM_FIELDS}&$top={DELTA_PAGE_SIZE}", encode_id(drive));
                self.get(&self.url(&path), Price::Listing).await
            }
        };
        match page {
            Err(GraphError::Refused(refusal))
                if refusal.status == 410
                    || refusal.has_code("syncStateNotFound")
                    || (refusal.status == 400 && link.is_some()) =>
            {
                Ok(None)
            }
            page => page.map(Some),
        }
    }

    /// An item as it is now. `None` if it no longer exists.
    pub async fn item(&self, drive: &str, item: &str) -> GraphResult<Option<Item>> {
        // Without a selection, a single item comes with its download URL.
        let item = self.optional_item(&item_path(drive, item)).await?;
        // A drive that is out of reach answers 404 too, and if it comes back, delta will not list the item again.
        if item.is_none() {
            self.root_id(drive).await?;
        }
        Ok(item)
    }

    /// The item of that name, in any case, in a folder.
    pub async fn child(&self, drive: &str, parent: &str, name: &str) -> GraphResult<Option<Item>> {
        self.optional_item(&format!("{}:/{}", item_path(drive, parent), encode(name))).await
    }

    pub async fn root_id(&self, drive: &str) -> GraphResult<String> {
        let url = self.url(&format!("/drives/{}/root?$select=id", encode_id(drive)));
        Ok(self.get::<Item>(&url, Price::Read).await?.id)
    }

    /// A file's versions, from the current one back.
    pub async fn versions(&self, drive: &str, item: &str) -> GraphResult<Vec<ItemVersion>> {
        self.list(&format!("{}/versions", item_path(drive, item)), Price::Listing, |it: &ItemVersion| &it.id).await
    }

    async fn optional_item(&self, path: &str) -> GraphResult<Option<Item>> {
        match self.get::<Item>(&self.url(path), Price::Read).await {
            Err(error) if error.status() == Some(404) => Ok(None),
            item => Ok(Some(item?).filter(|item| !item.is_deleted())),
        }
    }

    /// Every page of a listing, or an error: a partial listing would read as deletions.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        price: Price,
        id_of: fn(&T) -> &str,
    ) -> GraphResult<Vec<T>> {
        let (mut entries, mut ids) = (Vec::new(), HashSet::new());
        let (mut url, mut position) = (self.url(path), PagePosition::default());
        loop {
            let page: Listing<T> = self.get(&url, price).await?;
            let known = ids.len();
            // A change between two pages can shift an entry onto both.
            entries.extend(page.value.into_iter().filter(|entry| ids.insert(id_of(entry).to_owned())));
            let Some(link) = page.next_link else { return Ok(entries) };
            position = position.follow(link.clone(), ids.len() > known)?;
            url = link;
        }
    }
}
