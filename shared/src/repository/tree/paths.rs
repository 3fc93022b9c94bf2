//! Deriving paths from parents.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::Tree;
use crate::error::Result;
use crate::format::{DriveTree, Kind, Record};
use crate::repository::Repository;

/// Holds a folder for each missing parent, and each cycle of folders that are their own ancestors.
pub(super) const LOST_AND_FOUND: &str = "lost+found";
const REMEMBERED_FOLDERS: usize = 20_000;

/// Where an item is.
#[derive(Debug, Clone, Default)]
pub struct Place {
    /// In NFC, with a leading slash.
    pub path: String,
    /// The id under which it is in the lost-and-found folder, if it is.
    pub lost_under: Option<String>,
    /// The path of the notebook that it is part of, if any.
    pub notebook: Option<String>,
    /// The role of the topmost folder above it, or of itself, that has one.
    pub role: Option<String>,
}

impl Place {
    fn lost(id: &str) -> Self {
        Self {
            path: join(&join("", LOST_AND_FOUND), id),
            lost_under: Some(id.to_owned()),
            ..Self::default()
        }
    }

    fn child(&self, record: &Record) -> Self {
        let path = join(&self.path, &record.name);
        let notebook =
            if record.kind == Kind::Notebook { Some(path.clone()) } else { self.notebook.clone() };
        let role = self.role.clone().or(record.role().map(str::to_owned));
        Self { path, lost_under: self.lost_under.clone(), notebook, role }
    }
}

/// Appends a name, in NFC, to a path. Only in a mailbox can a name hold a slash, which becomes a
/// division slash.
pub(super) fn join(folder: &str, name: &str) -> String {
    let name = name.nfc().map(|c| if c == '/' { '\u{2215}' } else { c });
    folder.chars().chain(['/']).chain(name).collect()
}

/// Works out the paths of a drive's items, and remembers those of folders.
pub struct Paths<'a> {
    tree: Tree<'a>,
    root_id: String,
    folders: HashMap<String, Place>,
}

impl<'a> Paths<'a> {
    pub fn new(repository: &'a Repository, drive: &DriveTree) -> Self {
        Self {
            tree: repository.tree(drive.root_page),
            root_id: drive.root_id.clone(),
            folders: HashMap::new(),
        }
    }

    /// Returns where an item is. One with no way up to the root is in the lost-and-found folder.
    pub async fn of(&mut self, record: &Record) -> Result<Place> {
        Ok(self.folder(&record.parent_id).await?.child(record))
    }

    /// Returns where the children of `id` are.
    pub async fn folder(&mut self, id: &str) -> Result<Place> {
        if self.folders.len() > REMEMBERED_FOLDERS {
            self.folders.clear();
        }
        let mut climbed: Vec<Record> = Vec::new();
        let mut place = loop {
            let id = climbed.last().map_or(id, |record| &record.parent_id);
            if id == self.root_id {
                break Place::default();
            }
            if let Some(place) = self.folders.get(id) {
                break place.clone();
            }
            if let Some(cycle) = climbed.iter().position(|record| record.id == id) {
                // The cycle is cut at its lowest id, so that it is cut in the same place from
                // wherever it is met.
                let cut =
                    (cycle..climbed.len()).min_by_key(|&index| &climbed[index].id).unwrap_or(cycle);
                let place = Place::lost(&climbed[cut].id);
                climbed.truncate(cut);
                break place;
            }
            match self.tree.get(id).await? {
                Some(record) if !record.is_file() => climbed.push(record),
                _ => break Place::lost(id),
            }
        };
        for record in climbed.iter().rev() {
            place = place.child(record);
            self.folders.insert(record.id.clone(), place.clone());
        }
        Ok(place)
    }
}
