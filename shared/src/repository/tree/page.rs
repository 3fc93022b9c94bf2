//! An ordered map kept in immutable pages: reading it and changing it. A change writes only the
//! pages on its way.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use lru::LruCache;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::util::{in_parallel, lock};

/// The most JSON in one page.
pub const PAGE_BYTES: usize = 128 << 10;
const LINK_BYTES: usize = 100;
const CACHED_PAGES: NonZeroUsize = NonZeroUsize::new(64).expect("not zero");
pub(super) const PAGES_AT_ONCE: usize = 8;

/// A value, left as JSON until someone needs it.
pub(super) type RawJson = Box<RawValue>;
/// New values by key; `None` removes.
pub(super) type Edits = BTreeMap<String, Option<RawJson>>;

/// A node of the map: a leaf with entries, or a branch with links to other pages.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TreePage {
    Leaf(Vec<(String, RawJson)>),
    Branch(Vec<PageLink>),
}

impl TreePage {
    /// Returns whether the keys ascend, which every search relies on.
    fn is_in_order(&self) -> bool {
        match self {
            Self::Leaf(entries) => entries.is_sorted_by(|(a, _), (b, _)| a < b),
            Self::Branch(links) => links.is_sorted_by(|a, b| a.first_key < b.first_key),
        }
    }

    /// Returns a leaf's entries. A branch has none.
    pub fn entries(&self) -> &[(String, RawJson)] {
        match self {
            Self::Leaf(entries) => entries,
            Self::Branch(_) => &[],
        }
    }
}

/// A page, as its parent sees it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PageLink {
    pub first_key: String,
    pub page: Checksum,
    /// 0 for a leaf.
    pub level: u8,
}

/// The pages that were last read or written. Pages never change, so it is never out of date.
pub struct PageCache {
    recent: Mutex<LruCache<Checksum, Arc<TreePage>>>,
    /// If readers wait for each other, a lock for each page that has been asked for lately.
    reads: Option<Mutex<LruCache<Checksum, Arc<tokio::sync::Mutex<()>>>>>,
}

impl Default for PageCache {
    fn default() -> Self {
        Self { recent: Mutex::new(LruCache::new(CACHED_PAGES)), reads: None }
    }
}

impl PageCache {
    fn get(&self, hash: &Checksum) -> Option<Arc<TreePage>> {
        lock(&self.recent).get(hash).cloned()
    }
}

impl Repository {
    /// Returns the repository with a new cache, in which a reader waits for a page that another is
    /// fetching. So all of its readers must be polled together, as `join_all` does.
    pub fn with_shared_page_reads(&self) -> Self {
        let reads = Some(Mutex::new(LruCache::new(CACHED_PAGES)));
        Self { pages: Arc::new(PageCache { reads, ..PageCache::default() }), ..self.clone() }
    }

    /// Reads a page through the cache. Fails with `Corrupt` if it is missing, damaged or out of
    /// order.
    pub(super) async fn page(&self, hash: &Checksum) -> Result<Arc<TreePage>> {
        if let Some(page) = self.pages.get(hash) {
            return Ok(page);
        }
        let Some(reads) = &self.pages.reads else { return self.fetch_page(hash).await };
        let read = lock(reads).get_or_insert(*hash, Arc::default).clone();
        let _reading = read.lock().await;
        match self.pages.get(hash) {
            Some(page) => Ok(page),
            None => self.fetch_page(hash).await,
        }
    }

    /// Reads pages side by side into the cache, unless the first is there already. Damage is left
    /// for the reader that needs the page.
    pub(super) async fn cache_pages(&self, hashes: Vec<Checksum>) -> Result<()> {
        if hashes.first().is_none_or(|first| self.pages.get(first).is_some()) {
            return Ok(());
        }
        let reads = hashes.iter().map(|hash| async move {
            match self.page(hash).await {
                Err(error) if !error.is_unreadable() => Err(error),
                _ => Ok(()),
            }
        });
        in_parallel(self.width, reads).await.map(drop)
    }

    async fn fetch_page(&self, hash: &Checksum) -> Result<Arc<TreePage>> {
        let page = Arc::new(self.read_page::<TreePage>(hash).await?);
        if !page.is_in_order() {
            return Err(Error::corrupt(format!("The keys of the page {hash} are out of order.")));
        }
        lock(&self.pages.recent).put(*hash, page.clone());
        Ok(page)
    }

    /// Returns the value of a key in the map with this top page.
    pub(super) async fn look_up(
        &self,
        root: Option<Checksum>,
        key: &str,
    ) -> Result<Option<RawJson>> {
        let mut next = root;
        while let Some(hash) = next {
            match &*self.page(&hash).await? {
                TreePage::Leaf(entries) => {
                    let found =
                        entries.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key));
                    return Ok(found.ok().map(|index| entries[index].1.clone()));
                }
                TreePage::Branch(links) => {
                    next = links[..links.partition_point(|link| link.first_key.as_str() <= key)]
                        .last()
                        .map(|link| link.page);
                }
            }
        }
        Ok(None)
    }

    /// Returns the leaf that would hold `key`, or `None` if it or a page above it is damaged. Also
    /// returns the first key beyond that page, if that has the `prefix`.
    pub(super) async fn leaf_for(
        &self,
        root: Checksum,
        prefix: &str,
        key: &str,
    ) -> Result<(Option<Arc<TreePage>>, Option<String>)> {
        let mut hash = root;
        let mut next_key = None;
        loop {
            let page = match self.page(&hash).await {
                Err(error) if error.is_unreadable() => return Ok((None, next_key)),
                page => page?,
            };
            let links = match &*page {
                TreePage::Branch(links) if !links.is_empty() => links,
                _ => return Ok((Some(page), next_key)),
            };
            let index =
                links.partition_point(|link| link.first_key.as_str() <= key).saturating_sub(1);
            if let Some(next) = links.get(index + 1) {
                next_key = next.first_key.starts_with(prefix).then(|| next.first_key.clone());
            }
            hash = links[index].page;
        }
    }

    /// Writes the map with the edits made, and returns its top page, or `None` if it is then empty.
    pub(super) async fn edit(
        &self,
        root: Option<Checksum>,
        edits: Edits,
    ) -> Result<Option<Checksum>> {
        if edits.is_empty() {
            return Ok(root);
        }
        let mut links = self.rewrite(root, edits).await?;
        while links.len() > 1 {
            links = self.write_branches(links).await?;
        }
        let mut root = links.pop().map(|link| link.page);
        // Removals can leave a chain of branches with one child each.
        while let Some(hash) = root
            && let TreePage::Branch(links) = &*self.page(&hash).await?
            && let [only] = &links[..]
        {
            root = Some(only.page);
        }
        Ok(root)
    }

    /// The pages, of the same level, that take the place of one.
    fn rewrite(
        &self,
        hash: Option<Checksum>,
        mut edits: Edits,
    ) -> BoxFuture<'_, Result<Vec<PageLink>>> {
        async move {
            let Some(hash) = hash else { return self.write_leaves(merge(&[], edits)).await };
            let links = match &*self.page(&hash).await? {
                TreePage::Leaf(entries) => return self.write_leaves(merge(entries, edits)).await,
                TreePage::Branch(links) => links.clone(),
            };
            let mut shares = Vec::with_capacity(links.len());
            for (index, link) in links.into_iter().enumerate().rev() {
                let share = if index == 0 {
                    std::mem::take(&mut edits)
                } else {
                    edits.split_off(&link.first_key)
                };
                shares.push((link, share));
            }
            let children = shares.into_iter().rev().map(|(link, share)| async move {
                if share.is_empty() {
                    Ok(vec![link])
                } else {
                    self.rewrite(Some(link.page), share).await
                }
            });
            self.write_branches(
                in_parallel(self.width.min(PAGES_AT_ONCE), children).await?.concat(),
            )
            .await
        }
        .boxed()
    }

    async fn write_leaves(&self, entries: Vec<(String, RawJson)>) -> Result<Vec<PageLink>> {
        let groups = split(entries, self.page_bytes, |(key, value)| key.len() + value.get().len());
        let writes = groups
            .into_iter()
            .map(|group| self.write_linked(group[0].0.clone(), 0, TreePage::Leaf(group)));
        in_parallel(self.width.min(PAGES_AT_ONCE), writes).await
    }

    async fn write_branches(&self, links: Vec<PageLink>) -> Result<Vec<PageLink>> {
        let groups = split(links, self.page_bytes, |link| link.first_key.len() + LINK_BYTES);
        let writes = groups.into_iter().map(|group| {
            self.write_linked(
                group[0].first_key.clone(),
                group[0].level.saturating_add(1),
                TreePage::Branch(group),
            )
        });
        in_parallel(self.width.min(PAGES_AT_ONCE), writes).await
    }

    async fn write_linked(&self, first_key: String, level: u8, page: TreePage) -> Result<PageLink> {
        let hash = self.write_page(&page).await?;
        lock(&self.pages.recent).put(hash, Arc::new(page));
        Ok(PageLink { first_key, page: hash, level })
    }
}

fn merge(entries: &[(String, RawJson)], edits: Edits) -> Vec<(String, RawJson)> {
    let mut merged: Vec<_> =
        entries.iter().filter(|(key, _)| !edits.contains_key(key)).cloned().collect();
    merged.extend(edits.into_iter().filter_map(|(key, value)| Some((key, value?))));
    merged.sort_by(|(a, _), (b, _)| a.cmp(b));
    merged
}

/// Cuts into groups of about equal weight that fit a page. None is empty, and none but the last has
/// fewer than two members, so that levels always narrow.
fn split<T>(members: Vec<T>, page_bytes: usize, weight: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let total: usize = members.iter().map(&weight).sum();
    let target = total.div_ceil(total.div_ceil(page_bytes).max(1));
    let mut groups: Vec<Vec<T>> = Vec::new();
    let mut filled = 0;
    for member in members {
        let added = weight(&member);
        match groups.last_mut() {
            Some(group) if (filled < target && filled + added <= page_bytes) || group.len() < 2 => {
                group.push(member)
            }
            _ => {
                groups.push(vec![member]);
                filled = 0;
            }
        }
        filled += added;
    }
    groups
}
