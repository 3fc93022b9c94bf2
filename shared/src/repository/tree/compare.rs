//! Comparing two maps in key order, without reading the pages that they share. A scan is a
//! comparison with nothing.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use super::page::{PAGES_AT_ONCE, PageLink, RawJson, TreePage};
use crate::crypto::Checksum;
use crate::error::Result;
use crate::repository::Repository;

/// A key whose value differs.
pub(super) struct Mismatch {
    pub key: String,
    pub old: Option<RawJson>,
    pub new: Option<RawJson>,
}

/// Yields the keys whose values differ between two maps.
pub(super) struct TreeComparison<'a> {
    repository: &'a Repository,
    bounds: Bounds,
    /// What is left of each side, with the lowest key on top.
    old: Vec<Node>,
    new: Vec<Node>,
    reads_ahead: bool,
}

struct Bounds {
    prefix: String,
    /// Keys up to and including this one are passed over.
    after: String,
}

enum Node {
    /// Part of a leaf. Never empty.
    Entries(Arc<TreePage>, std::ops::Range<usize>),
    Page(PageLink),
}

impl Node {
    fn page(&self) -> Option<Checksum> {
        match self {
            Self::Entries(..) => None,
            Self::Page(link) => Some(link.page),
        }
    }

    fn first_entry(&self) -> Option<&(String, RawJson)> {
        match self {
            Self::Entries(page, range) => page.entries().get(range.start),
            Self::Page(_) => None,
        }
    }

    /// Returns the key by which nodes are dealt with. A page comes before what it might hold.
    fn order(&self) -> (Option<&String>, Reverse<Option<u8>>) {
        match self {
            Self::Entries(..) => (self.first_entry().map(|(key, _)| key), Reverse(None)),
            Self::Page(link) => (Some(&link.first_key), Reverse(Some(link.level))),
        }
    }
}

impl<'a> TreeComparison<'a> {
    /// Compares the keys that start with `prefix` and come after `after`.
    pub fn new(
        repository: &'a Repository,
        [old, new]: [Option<Checksum>; 2],
        prefix: &str,
        after: Option<&str>,
    ) -> Self {
        let top = |page| Node::Page(PageLink { first_key: String::new(), page, level: u8::MAX });
        let bounds =
            Bounds { prefix: prefix.to_owned(), after: after.unwrap_or(prefix).to_owned() };
        Self {
            repository,
            bounds,
            old: old.into_iter().map(top).collect(),
            new: new.into_iter().map(top).collect(),
            reads_ahead: false,
        }
    }

    /// Reads several pages at once where the old map has nothing left, for a caller that wants
    /// many keys.
    pub fn reading_ahead(self) -> Self {
        Self { reads_ahead: true, ..self }
    }

    /// Returns the next key that differs, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Mismatch>> {
        loop {
            if self.reads_ahead && self.old.is_empty() {
                let pages = self.new.iter().rev().map_while(Node::page).take(PAGES_AT_ONCE);
                self.repository.cache_pages(pages.collect()).await?;
            }
            let order = match (self.old.last(), self.new.last()) {
                (None, None) => return Ok(None),
                (Some(Node::Page(old)), Some(Node::Page(new))) if old.page == new.page => {
                    self.old.pop();
                    self.new.pop();
                    continue;
                }
                (Some(old), Some(new)) => old.order().cmp(&new.order()),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let old = if order.is_le() {
                self.bounds.advance(self.repository, &mut self.old).await?
            } else {
                None
            };
            let new = if order.is_ge() {
                self.bounds.advance(self.repository, &mut self.new).await?
            } else {
                None
            };
            return Ok(Some(match (old, new) {
                (Some((key, old)), Some((_, new))) if old.get() != new.get() => {
                    Mismatch { key, old: Some(old), new: Some(new) }
                }
                (Some((key, old)), None) => Mismatch { key, old: Some(old), new: None },
                (None, Some((key, new))) => Mismatch { key, old: None, new: Some(new) },
                _ => continue,
            }));
        }
    }
}

impl Bounds {
    /// Takes a side's next entry or, if a page is next, puts what it holds within the bounds in its
    /// place.
    async fn advance(
        &self,
        repository: &Repository,
        side: &mut Vec<Node>,
    ) -> Result<Option<(String, RawJson)>> {
        let Some(node) = side.pop() else { return Ok(None) };
        let entry = node.first_entry().cloned();
        let is_before_end = |key: &String| *key < self.prefix || key.starts_with(&self.prefix);
        let (page, rest) = match node {
            Node::Entries(page, range) => (page, range.start + 1..range.end),
            Node::Page(link) => {
                let page = repository.page(&link.page).await?;
                if let TreePage::Branch(links) = &*page {
                    let rest = &links[links
                        .partition_point(|link| link.first_key <= self.after)
                        .saturating_sub(1)..];
                    let within =
                        &rest[..rest.partition_point(|link| is_before_end(&link.first_key))];
                    side.extend(within.iter().rev().cloned().map(Node::Page));
                }
                let start = page.entries().partition_point(|(key, _)| *key <= self.after);
                let end = page.entries().partition_point(|(key, _)| is_before_end(key));
                (page, start..end)
            }
        };
        if !rest.is_empty() {
            side.push(Node::Entries(page, rest));
        }
        Ok(entry)
    }
}
