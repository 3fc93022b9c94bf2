//! A drive, and the root of its tree at one time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::DriveSharing;
use crate::crypto::Checksum;
use crate::util::is_default;

/// A OneDrive or a document library.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriveInfo {
    pub id: String,
    pub name: String,
    /// The last part of its URL, which unlike its name is the same in every language.
    pub url_name: String,
    /// Whether it is its user's OneDrive.
    pub is_primary: bool,
}

impl DriveInfo {
    /// Returns whether it is the one hidden library that holds people's work: notebooks and the
    /// images of pages.
    pub fn is_site_assets(&self) -> bool {
        self.is_at("SiteAssets")
    }

    /// Returns whether its URL ends in this name, ignoring case and spaces.
    pub fn is_at(&self, url_name: &str) -> bool {
        self.url_name.replace(' ', "").eq_ignore_ascii_case(url_name)
    }
}

/// A drive at one time, as manifests and the cursor name it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DriveTree {
    pub drive: DriveInfo,
    /// The id of its root folder, which has no record.
    pub root_id: String,
    /// The top page; `None` if the drive is empty.
    pub root_page: Option<Checksum>,
    /// Ids whose children cannot be reached from the root, and are shown under the lost-and-found
    /// folder.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lost: BTreeSet<String>,
    pub totals: Totals,
    /// The totals of the one folder that is backed up, if not everything is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope_totals: Option<Totals>,
    /// Why the run could not read the drive, and carried this tree over from an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// `None` if sharing was not recorded, as by release 0.1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<DriveSharing>,
    /// How many files' older versions are still to be stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files_lacking_history: u64,
}

impl DriveTree {
    /// Returns the tree of a drive that has not been listed yet.
    pub fn empty(drive: DriveInfo) -> Self {
        let (root_id, lost, totals) = Default::default();
        Self {
            drive,
            root_id,
            root_page: None,
            lost,
            totals,
            scope_totals: None,
            stale: None,
            sharing: None,
            files_lacking_history: 0,
        }
    }

    /// Returns why no backup has been able to list the drive, if none has. Its tree is then empty,
    /// which says nothing about its files.
    pub fn never_read(&self) -> Option<&str> {
        if self.root_id.is_empty() { self.stale.as_deref() } else { None }
    }
}

/// The number of files that have stored content, and the size of that content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub files: u64,
    pub bytes: u64,
}

impl Totals {
    /// Updates the totals for a file whose stored size was `old` and is `new`. `None` means that it
    /// has no stored content.
    pub fn replace(&mut self, old: Option<u64>, new: Option<u64>) {
        self.files = self
            .files
            .saturating_add(u64::from(new.is_some()))
            .saturating_sub(u64::from(old.is_some()));
        self.bytes = self.bytes.saturating_add(new.unwrap_or(0)).saturating_sub(old.unwrap_or(0));
    }
}
