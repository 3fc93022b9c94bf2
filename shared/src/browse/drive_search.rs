//! Searching one drive of one snapshot, apart from what it shares with a newer one.

use std::borrow::Cow;
use std::collections::HashSet;

use super::sieve::SnapshotSieve;
use super::{Differences, Query, has_moved};
use crate::error::Result;
use crate::format::{MailFolder, Record, fold_name};
use crate::model::Workload;
use crate::repository::{Difference, DriveSelection, Paths, Place, Repository};

/// The drive, id and folded name of an item. A search lists each once.
pub(super) type ItemIdentity = [String; 3];

/// Returns the identity of a drive's item.
pub(super) fn identity_of(drive: &DriveSelection, record: &Record) -> ItemIdentity {
    [drive.tree.drive.id.clone(), record.id.clone(), fold_name(&record.name)]
}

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
    sieve: &'a SnapshotSieve<'a>,
    selection: &'a DriveSelection,
    max_matches: usize,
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
        sieve: &'a SnapshotSieve<'a>,
        selection: &'a DriveSelection,
        listed: &'a HashSet<ItemIdentity>,
        max_matches: usize,
    ) -> Self {
        let repository = sieve.repository;
        Self {
            repository,
            query: Cow::Borrowed(sieve.query),
            sieve,
            selection,
            max_matches,
            listed,
            paths: Paths::new(repository, &selection.tree),
            searched_folders: HashSet::new(),
            matched_ids: HashSet::new(),
            matches: Vec::new(),
        }
    }

    /// Searches what differs from `newer`. The matches up to an error are kept.
    pub async fn run(&mut self, newer: Option<&DriveSelection>) -> Result<()> {
        self.query = self.sieve.query.in_drive(self.repository, self.selection).await?;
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

    /// Searches only a mailbox's Recoverable Items. The matches up to an error are kept.
    pub async fn run_in_recoverable_items(&mut self) -> Result<()> {
        if self.repository.owner().workload() != Workload::Mail {
            return Ok(());
        }
        self.query = self.sieve.query.in_drive(self.repository, self.selection).await?;
        let drive = &self.selection.tree;
        let (tree, mut after) = (self.repository.tree(drive.root_page), None);
        while let Some(folder) = tree.next_child(&drive.root_id, after.as_deref()).await? {
            if folder.role() == Some(MailFolder::RECOVERABLE) {
                self.search_subtree(folder.id.clone()).await?;
            }
            after = Some(folder.id);
        }
        Ok(())
    }

    /// Returns the matches, in the order in which they were found.
    pub fn into_matches(self) -> Vec<Match> {
        self.matches
    }

    fn is_full(&self) -> bool {
        self.matches.len() > self.max_matches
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
        let identity = identity_of(selection, record);
        if self.listed.contains(&identity) {
            return Ok(());
        }
        let place = self.paths.of(record).await?;
        if !selection.holds(&place.path) || !self.query.matches_path(selection, &place.path) {
            return Ok(());
        }
        let found = Match { identity, record: record.clone(), place };
        if self.sieve.passes(&selection.tree.drive.id, &found).await? {
            self.matched_ids.insert(record.id.clone());
            self.matches.push(found);
        }
        Ok(())
    }
}
