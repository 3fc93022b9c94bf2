//! Searching one drive of one snapshot, apart from what it shares with a newer one.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Differences, Query, has_moved};
use crate::error::Result;
use crate::format::{Record, fold_name};
use crate::model::MAX_LISTED;
use crate::repository::{Difference, DriveSelection, Paths, Place, Repository};

/// The drive, id and folded name of an item. A search lists each once.
pub(super) type ItemIdentity = [String; 3];

/// An item that matches, with its place in the drive.
pub(super) struct Match {
    pub identity: ItemIdentity,
    pub record: Record,
    pub place: Place,
}

/// The search of one drive. It stops once it has more matches than a result can list.
pub(super) struct DriveSearch<'a> {
    repository: &'a Repository,
    query: Cow<'a, Query>,
    selection: &'a DriveSelection,
    /// What earlier searches have listed.
    listed: &'a HashSet<ItemIdentity>,
    paths: Paths<'a>,
    /// The folders that have been searched in full.
    searched_folders: HashSet<String>,
    matched_ids: HashSet<String>,
    matches: Vec<Match>,
}

impl<'a> DriveSearch<'a> {
    pub fn new(
        repository: &'a Repository,
        query: &'a Query,
        selection: &'a DriveSelection,
        listed: &'a HashSet<ItemIdentity>,
    ) -> Self {
        Self {
            repository,
            query: Cow::Borrowed(query),
            selection,
            listed,
            paths: Paths::new(repository, &selection.tree),
            searched_folders: HashSet::new(),
            matched_ids: HashSet::new(),
            matches: Vec::new(),
        }
    }

    /// Searches what differs from `newer`. The matches up to an error are kept.
    pub async fn run(&mut self, newer: Option<&DriveSelection>) -> Result<()> {
        if let Cow::Borrowed(query) = self.query {
            self.query = query.in_drive(self.repository, self.selection).await?;
        }
        // Moving a folder changes one record, and the path of everything in it.
        let follows_moves =
            newer.is_some() && (self.query.is_about_folders() || self.selection.scope.is_some());
        let mut differences = Differences::new(self.repository, newer, Some(self.selection));
        while !self.is_full()
            && let Some(Difference { old: later, new: record, .. }) = differences.next().await?
        {
            let Some(record) = record else { continue };
            self.consider(&record).await?;
            if follows_moves
                && !record.is_file()
                && later.is_none_or(|later| has_moved(&later, &record))
            {
                self.search_subtree(record.id).await?;
            }
        }
        Ok(())
    }

    /// Returns the matches, in the order in which they were found.
    pub fn into_matches(self) -> Vec<Match> {
        self.matches
    }

    fn is_full(&self) -> bool {
        self.matches.len() > MAX_LISTED
    }

    /// Considers everything below a folder.
    async fn search_subtree(&mut self, folder: String) -> Result<()> {
        let tree = self.repository.tree(self.selection.tree.root_page);
        let mut folders = vec![folder];
        while let Some(folder) = folders.pop() {
            if !self.searched_folders.insert(folder.clone()) {
                continue;
            }
            let mut after = None;
            while !self.is_full()
                && let Some(child) = tree.next_child(&folder, after.as_deref()).await?
            {
                self.consider(&child).await?;
                if !child.is_file() {
                    folders.push(child.id.clone());
                }
                after = Some(child.id);
            }
        }
        Ok(())
    }

    async fn consider(&mut self, record: &Record) -> Result<()> {
        if !self.query.matches_record(record) || self.matched_ids.contains(&record.id) {
            return Ok(());
        }
        let selection = self.selection;
        let identity =
            [selection.tree.drive.id.clone(), record.id.clone(), fold_name(&record.name)];
        if self.listed.contains(&identity) {
            return Ok(());
        }
        let place = self.paths.of(record).await?;
        if selection.holds(&place.path) && self.query.matches_path(selection, &place.path) {
            self.matched_ids.insert(record.id.clone());
            self.matches.push(Match { identity, record: record.clone(), place });
        }
        Ok(())
    }
}
