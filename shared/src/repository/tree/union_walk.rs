//! Going through many trees at once, for a caller that only needs the set of their pages and files.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::page::TreePage;
use super::page_walk::WalkedPages;
use super::{CHILDREN, decode};
use crate::crypto::Checksum;
use crate::error::Result;
use crate::format::Record;
use crate::repository::Repository;
use crate::util::in_parallel;

/// The pages that are still to be read, by first key, with a branch before the pages below it.
///
/// All trees are thus walked in step. A page that they share is queued by each before it is read,
/// so it is read once without a record of the pages that have been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct UnionWalk(BTreeMap<String, Checksum>);

impl UnionWalk {
    /// Adds the tree with this top page. Memory grows with the number of trees that differ.
    pub fn add_tree(&mut self, root_page: Checksum) {
        self.queue("", u8::MAX, root_page);
    }

    /// Returns whether every page has been visited.
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads the next few pages in parallel, except those that the caller `has_seen` in this walk
    /// or an earlier one. A page or a file may come in several rounds, and a page comes before
    /// those below it.
    pub async fn advance(
        &mut self,
        repository: &Repository,
        has_seen: impl Fn(&Checksum) -> bool,
    ) -> Result<WalkedPages> {
        let mut found = WalkedPages::default();
        while found.pages.len() < repository.width.max(1)
            && let Some((_, page)) = self.0.pop_first()
        {
            if !has_seen(&page) {
                found.pages.push(page);
            }
        }
        let reads = found.pages.iter().map(|page| repository.page(page));
        let pages = in_parallel(repository.width, reads).await?;
        // Neighbours in the queue are mostly states of one leaf, with nearly the same records.
        let mut records = HashSet::new();
        for page in &pages {
            if let TreePage::Branch(links) = &**page {
                links.iter().for_each(|link| self.queue(&link.first_key, link.level, link.page));
            }
            for (key, value) in page.entries() {
                if key.starts_with(CHILDREN) && records.insert(value.get()) {
                    found.files.extend(Some(decode::<Record>(value)?).filter(Record::is_file));
                }
            }
        }
        Ok(found)
    }

    fn queue(&mut self, first_key: &str, level: u8, page: Checksum) {
        self.0.insert(format!("{first_key} {:03} {page}", u8::MAX - level), page);
    }
}
