//! How a listing is kept: the state of each drive's, and the keys of the map.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::repository::RunMap;
use crate::restore::drive_writer::DriveWriter;
use crate::source::DeltaReader;

/// The items of live drives, in a map that spills to the store.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LiveListing {
    pub(super) map: RunMap,
    /// By drive id.
    pub(super) listings: BTreeMap<String, DriveListing>,
    /// How many listings have been begun.
    pub(super) serial: u32,
    /// By listing and id: the parent of each item listed since the last flush, or `None` if it is
    /// deleted. Where it was before is looked up at the flush, in the order of ids, so that no page
    /// of the map is read twice.
    #[serde(skip)]
    pub(super) listed_parents: BTreeMap<(u32, String), Option<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DriveListing {
    /// Begins its keys, so that a listing which starts over leaves nothing behind.
    pub(super) serial: u32,
    /// `None` once it is complete, or has failed.
    pub(super) delta: Option<DeltaReader>,
    pub(super) root_id: Result<String, String>,
    pub(super) coverage: ListingCoverage,
    pub(super) marks: ScopeMarks,
}

/// What it means if a listing that has ended lacks an item.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ListingCoverage {
    /// The item is gone, if the listing has a root.
    WholeDrive,
    /// Nothing: only single items have been looked up.
    SingleItems,
    /// The whole drive is gone.
    NoDrive,
}

/// Whether a listing marks the items that may have permissions of their own.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ScopeMarks {
    /// Graph refuses to be asked for them.
    Refused,
    /// Not even the root has been marked.
    Absent,
    /// The root has one. `sharing` finds out what the others are worth.
    Present,
}

/// The parts of the map.
#[derive(Clone, Copy, Debug)]
pub(super) enum MapPart {
    /// By parent id and id: the item. Siblings are neighbours, as in a snapshot's tree.
    Children,
    /// By id: the parent id.
    Parents,
    /// By parent id and folded name: the id.
    Names,
    /// By id: the job has moved the item, or has found a use for it.
    Taken,
    /// By the id of a snapshot's folder: the id of the live one that stands in for it.
    StandIns,
    /// By path: a folder that the job has found or made.
    Paths,
    /// By the id of a snapshot's folder: a damaged page hides some of what it held. The empty id
    /// stands for any folder.
    Incomplete,
    /// By id: the job has moved the item into another folder.
    Moved,
}

impl MapPart {
    pub(super) fn key(self, serial: u32, ids: &[&str]) -> String {
        format!("{serial}/{self:?}/{}", ids.join("/"))
    }
}

impl LiveListing {
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        writer: &DriveWriter<'_>,
        drive: &str,
        part: MapPart,
        ids: &[&str],
    ) -> Result<Option<T>> {
        self.map.get(writer.workspace, &self.key(drive, part, ids)).await
    }

    pub(super) fn key(&self, drive: &str, part: MapPart, ids: &[&str]) -> String {
        part.key(self.serial_of(drive), ids)
    }

    pub(super) fn serial_of(&self, drive: &str) -> u32 {
        self.listings.get(drive).map_or(0, |listing| listing.serial)
    }
}
