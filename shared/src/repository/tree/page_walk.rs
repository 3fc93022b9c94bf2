//! Going through every page and file of a tree, or only through those that a base lacks.

use serde::{Deserialize, Serialize};

use super::page::{PAGES_AT_ONCE, PageLink, TreePage};
use super::{CHILDREN, Tree, decode};
use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::format::Record;
use crate::repository::Repository;
use crate::util::in_parallel;

/// How many files a page counts for in the size of a round.
const PAGE_WEIGHT: usize = 16;

/// A position in a tree's pages: those from the top one down to the one being read. It holds no
/// names.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PageWalk(Vec<PageLevel>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct PageLevel {
    page: Checksum,
    /// How many of its links or entries have been dealt with.
    done: usize,
}

/// What one round has come across. A page comes after everything below it.
#[derive(Default)]
pub struct WalkedPages {
    pub files: Vec<Record>,
    pub pages: Vec<Checksum>,
}

impl PageWalk {
    /// Starts a walk through `tree`, which is over at once if `base` is the same tree.
    pub fn new(tree: Tree<'_>, base: Tree<'_>) -> Self {
        Self::of(if tree.root == base.root { None } else { tree.root })
    }

    /// Starts a walk through a whole tree.
    pub fn of(root_page: Option<Checksum>) -> Self {
        Self(root_page.into_iter().map(|page| PageLevel { page, done: 0 }).collect())
    }

    /// Returns whether every page has been visited.
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// Goes on for about `limit` files. Pages and records that `base` has too are passed over.
    pub async fn advance(
        &mut self,
        repository: &Repository,
        base: Tree<'_>,
        limit: usize,
    ) -> Result<WalkedPages> {
        let mut found = WalkedPages::default();
        while let Some(level) = self.0.last_mut()
            && found.files.len() + PAGE_WEIGHT * found.pages.len() < limit
        {
            let page = repository.page(&level.page).await?;
            match &*page {
                TreePage::Branch(links) if level.done < links.len() => {
                    if level.done.is_multiple_of(PAGES_AT_ONCE) {
                        read_ahead(repository, base, &links[level.done..]).await?;
                    }
                    let link = &links[level.done];
                    level.done += 1;
                    if !base.has_page(link).await? {
                        self.0.push(PageLevel { page: link.page, done: 0 });
                    }
                }
                TreePage::Leaf(entries) if level.done < entries.len() => {
                    let (key, value) = &entries[level.done];
                    level.done += 1;
                    if key.starts_with(CHILDREN)
                        && base
                            .repository
                            .look_up(base.root, key)
                            .await?
                            .is_none_or(|old| old.get() != value.get())
                    {
                        found.files.extend(Some(decode::<Record>(value)?).filter(Record::is_file));
                    }
                }
                _ => found.pages.extend(self.0.pop().map(|level| level.page)),
            }
        }
        Ok(found)
    }

    /// Goes on for about `limit` pages, past any that is unreadable, and returns why each of those
    /// is.
    pub async fn find_unreadable(
        &mut self,
        repository: &Repository,
        limit: usize,
    ) -> Result<Vec<Error>> {
        let mut unreadable = Vec::new();
        for _ in 0..limit {
            let Some(level) = self.0.last_mut() else { break };
            let page = match repository.page(&level.page).await {
                Err(error) if error.is_unreadable() => {
                    unreadable.push(error);
                    self.0.pop();
                    continue;
                }
                page => page?,
            };
            match &*page {
                TreePage::Branch(links) if level.done < links.len() => {
                    if level.done.is_multiple_of(PAGES_AT_ONCE) {
                        // A page that fails here fails again when its turn comes.
                        let next = links[level.done..].iter().take(PAGES_AT_ONCE);
                        repository.cache_pages(next.map(|link| link.page).collect()).await.ok();
                    }
                    let page = links[level.done].page;
                    level.done += 1;
                    self.0.push(PageLevel { page, done: 0 });
                }
                _ => {
                    self.0.pop();
                }
            }
        }
        Ok(unreadable)
    }
}

/// Brings the next few pages into the cache, each with the base's leaf that its records will be
/// held against.
async fn read_ahead(repository: &Repository, base: Tree<'_>, links: &[PageLink]) -> Result<()> {
    let (mut olds, mut news) = (Vec::new(), Vec::new());
    for link in links.iter().take(PAGES_AT_ONCE) {
        match base.page_at(link).await? {
            Some(shared) if shared == link.page => {}
            old => {
                if link.first_key.starts_with(CHILDREN) {
                    olds.extend(old);
                }
                news.push(link.page);
            }
        }
    }
    olds.dedup();
    let reads = olds
        .iter()
        .map(|page| base.repository.page(page))
        .chain(news.iter().map(|page| repository.page(page)));
    in_parallel(repository.width, reads).await.map(drop)
}

impl Tree<'_> {
    async fn has_page(&self, link: &PageLink) -> Result<bool> {
        Ok(self.page_at(link).await? == Some(link.page))
    }

    /// Returns this tree's page on the level of `link` that would hold its first key. Only the
    /// pages above it are read.
    async fn page_at(&self, link: &PageLink) -> Result<Option<Checksum>> {
        let Some(mut hash) = self.root else { return Ok(None) };
        while hash != link.page
            && let TreePage::Branch(links) = &*self.repository.page(&hash).await?
        {
            let Some(below) =
                links[..links.partition_point(|other| other.first_key <= link.first_key)].last()
            else {
                return Ok(None);
            };
            hash = below.page;
            if below.level <= link.level {
                break;
            }
        }
        Ok(Some(hash))
    }
}
