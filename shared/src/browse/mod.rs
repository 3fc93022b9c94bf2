//! Listing, searching and comparing snapshots. It reads trees and indexes, never content.
//!
//! It may import `repository`, the stored types and the base modules, and never calls Graph.

mod diff;
mod drive_search;
mod fate;
mod find;
mod find_all;
mod list;
pub mod mail;
mod owners;
mod pattern;
mod query;
mod sharing;
mod sieve;
mod versions;

pub use self::diff::diff;
pub use self::find::find;
pub use self::find_all::TenantSearch;
pub use self::list::list;
pub use self::query::Query;
pub use self::sharing::sharing;
pub use self::versions::{
    MergedVersion, find_file, find_file_in, labelled_version, list_versions, passed_over,
    versions_of,
};

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::error::Result;
use crate::format::{DriveTree, Record};
use crate::model::{Freshness, ItemKind, SnapshotItem};
use crate::repository::{Difference, DriveSelection, Repository};

const DIFFERENCES_PER_BATCH: usize = 1000;
/// How many snapshots are searched side by side. The pages that they are at must fit in the
/// repository's cache together.
const SNAPSHOTS_AT_ONCE: usize = 20;

fn folder_item(selection: &DriveSelection, id: &str, path_in_drive: &str) -> SnapshotItem {
    SnapshotItem {
        path: selection.path(path_in_drive),
        kind: ItemKind::Folder,
        drive_id: selection.tree.drive.id.clone(),
        file_id: id.to_owned(),
        freshness: None,
        size: None,
        checksum: None,
        modified_at: None,
        last_modified_by: None,
        mail: None,
    }
}

/// The top of a drive, which is `/` where paths do not begin with its name.
fn root_item(selection: &DriveSelection) -> SnapshotItem {
    folder_item(
        selection,
        &selection.tree.root_id,
        if selection.top_folder.is_some() { "" } else { "/" },
    )
}

fn item(selection: &DriveSelection, record: &Record, path_in_drive: &str) -> SnapshotItem {
    let place = folder_item(selection, &record.id, path_in_drive);
    if !record.is_file() {
        return place;
    }
    let freshness = match &record.content {
        None => Freshness::NeverStored,
        Some(_) if record.is_current() => Freshness::Current,
        Some(_) => Freshness::Stale,
    };
    // The last author need not be the author of an older copy.
    let author = if freshness == Freshness::Stale { None } else { record.last_modified_by.clone() };
    SnapshotItem {
        kind: ItemKind::File,
        freshness: Some(freshness),
        size: record.stored_size(),
        checksum: record.content.as_ref().map(|content| content.checksum.to_string()),
        modified_at: record.content_times().modified_at.or(record.last_modified_at),
        last_modified_by: author.and_then(|author| author.email.or(author.name)),
        mail: mail::summary(record, &place.path).map(Box::new),
        ..place
    }
}

/// Sorts mail newest first, and leaves files as they are.
fn newest_first(item: &SnapshotItem) -> Reverse<Option<Timestamp>> {
    Reverse(item.mail.as_ref().and_then(|mail| mail.date))
}

fn has_moved(old: &Record, new: &Record) -> bool {
    (&old.parent_id, &old.name) != (&new.parent_id, &new.name)
}

/// Iterates over the records that differ between two states of a drive. The pages that they share
/// are not read.
struct Differences<'a> {
    repository: &'a Repository,
    old: Option<&'a DriveTree>,
    new: Option<&'a DriveTree>,
    batch: std::vec::IntoIter<Difference>,
    position: Option<String>,
    is_last_batch: bool,
}

impl<'a> Differences<'a> {
    fn new(
        repository: &'a Repository,
        old: Option<&'a DriveSelection>,
        new: Option<&'a DriveSelection>,
    ) -> Self {
        let [old, new] = [old, new].map(|side| side.map(|selection| &selection.tree));
        Self {
            repository,
            old,
            new,
            batch: Default::default(),
            position: None,
            is_last_batch: false,
        }
    }

    async fn next(&mut self) -> Result<Option<Difference>> {
        if self.batch.len() == 0 && !self.is_last_batch {
            let [old, new] = [self.old, self.new]
                .map(|side| self.repository.tree(side.and_then(|tree| tree.root_page)));
            let batch =
                new.differences(old, self.position.as_deref(), DIFFERENCES_PER_BATCH).await?;
            self.is_last_batch = batch.len() < DIFFERENCES_PER_BATCH;
            self.position = batch.last().map(|last| last.position.clone());
            self.batch = batch.into_iter();
        }
        Ok(self.batch.next())
    }
}
