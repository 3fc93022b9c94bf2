//! The part of a snapshot that an operation is about: all of it, or what some file filters pick.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Paths, Repository, Visit, Walk};
use crate::error::{Error, Result};
use crate::format::{DriveTree, Manifest, Record, Scope, fold_name, folded_names};
use crate::model::{FileProblem, Workload};

/// What is wanted of one drive of a snapshot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DriveSelection {
    pub tree: DriveTree,
    /// The one folder that the snapshot holds.
    pub scope: Option<Scope>,
    /// The drive's name, where paths begin with it: in a site, in a mailbox, and for an owner with
    /// several drives.
    pub top_folder: Option<String>,
    /// `None` wants everything.
    picks: Option<Picks>,
}

/// The ids of the items that filters have selected.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Picks {
    /// Wanted, with all that they hold.
    chosen: BTreeSet<String>,
    /// The folders above those.
    on_the_way: BTreeSet<String>,
}

impl Manifest {
    /// Selects every drive, whole.
    pub fn selections(&self) -> Vec<DriveSelection> {
        let has_top_folders = self.owner.workload() != Workload::Drive || self.drives.len() > 1;
        let selection = |tree: &DriveTree| DriveSelection {
            tree: tree.clone(),
            scope: self.scope.clone(),
            top_folder: has_top_folders.then(|| tree.drive.name.clone()),
            picks: None,
        };
        self.drives.iter().map(selection).collect()
    }

    /// Returns what the filters select, in the drives where they select anything, or everything if
    /// there are none. Each filter is the id or the path of a file or folder. Fails if one matches
    /// nothing.
    pub async fn select(
        &self,
        repository: &Repository,
        filters: &[String],
    ) -> Result<Vec<DriveSelection>> {
        let mut selections = self.selections();
        for (number, filter) in (1..).zip(filters) {
            let id_paths = id_paths(repository, &selections, filter).await?;
            if id_paths.is_empty() {
                return Err(Error::unmatched_filter(number, filters, &self.snapshot_id));
            }
            for (drive, mut id_path) in id_paths {
                let DriveSelection { tree, picks, .. } = &mut selections[drive];
                let picks = picks.get_or_insert_default();
                picks.chosen.insert(id_path.pop().unwrap_or_else(|| tree.root_id.clone()));
                picks.on_the_way.extend(id_path);
            }
        }
        selections.retain(|selection| filters.is_empty() || selection.picks.is_some());
        Ok(selections)
    }
}

/// The ids from below a drive's root down to an item, as a walk meets them.
type IdPath = Vec<String>;

/// Where a filter leads, by drive. A path that begins with a drive's name means that drive, if it
/// is found there.
async fn id_paths(
    repository: &Repository,
    selections: &[DriveSelection],
    filter: &str,
) -> Result<Vec<(usize, IdPath)>> {
    let (names, id) = (folded_names(filter), filter.trim());
    // An unset variable in a script must not stand for everything.
    if id.is_empty() {
        return Ok(Vec::new());
    }
    let may_be_id = !id.contains(['/', '\\', ' ']);
    let mut found = Vec::new();
    for reading in [
        FilterReading::PathWithDrive,
        FilterReading::Path,
        FilterReading::Id,
        FilterReading::IdInAnyCase,
    ] {
        for (drive, selection) in selections.iter().enumerate() {
            let tree = repository.tree(selection.tree.root_page);
            let id_paths = match reading {
                FilterReading::PathWithDrive => match selection.below_top_folder(&names) {
                    Some(rest) => selection.follow(repository, rest).await?,
                    None => Vec::new(),
                },
                FilterReading::Path => selection.follow(repository, &names).await?,
                FilterReading::Id if may_be_id => {
                    selection.id_paths_to(repository, tree.get(id).await?).await?
                }
                FilterReading::IdInAnyCase if may_be_id => {
                    selection.id_paths_to(repository, tree.get_in_any_case(id).await?).await?
                }
                _ => Vec::new(),
            };
            found.extend(id_paths.into_iter().map(|id_path| (drive, id_path)));
        }
        if !found.is_empty() {
            break;
        }
    }
    Ok(found)
}

/// From the cheapest reading of a filter to the most costly.
#[derive(Clone, Copy)]
enum FilterReading {
    PathWithDrive,
    Path,
    Id,
    IdInAnyCase,
}

impl DriveSelection {
    /// Returns a path of the drive as people see it, under the top folder if there is one.
    pub fn path(&self, path_in_drive: &str) -> String {
        self.top_folder
            .as_ref()
            .map_or_else(|| path_in_drive.to_owned(), |top| format!("/{top}{path_in_drive}"))
    }

    /// Returns what to report of a drive that no backup had been able to list. It must not pass for
    /// an empty one.
    pub fn never_read(&self) -> Option<FileProblem> {
        let reason =
            format!("no backup had been able to read it by then ({})", self.tree.never_read()?);
        Some(FileProblem { file_id: self.tree.drive.id.clone(), path: self.path("/"), reason })
    }

    /// As [`Walk::peek`], passing over what is not wanted.
    pub async fn peek<T: Clone>(
        &self,
        repository: &Repository,
        walk: &mut Walk<T>,
    ) -> Result<Option<(Visit, T)>> {
        loop {
            let next = match walk.peek(repository, &self.tree, self.scope.as_ref()).await {
                // Of a folder that is only on the way, all that is wanted has been found on
                // readable pages.
                Err(damage)
                    if damage.is_unreadable() && !walk.folders().any(|id| self.is_chosen(id)) =>
                {
                    walk.skip_damage(repository, &self.tree).await?;
                    continue;
                }
                next => next?,
            };
            let Some((visit, data)) = next else { return Ok(None) };
            let is_on_the_way =
                self.picks.as_ref().is_some_and(|picks| picks.on_the_way.contains(&visit.id));
            // The walk has kept to the scope, and the folders above that are on the way too.
            if is_on_the_way || self.is_picked(walk, &visit) {
                return Ok(Some((visit, data)));
            }
            walk.pass(&visit);
        }
    }

    /// Returns whether the item that a walk has come to is wanted itself, rather than for something
    /// that it holds.
    pub fn wants<T: Clone>(&self, walk: &Walk<T>, visit: &Visit) -> bool {
        self.is_picked(walk, visit) && self.holds(&visit.path)
    }

    /// Returns whether the snapshot holds what is at a path of the drive. A tree also has records
    /// outside its scope.
    pub fn holds(&self, path_in_drive: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.contains(path_in_drive))
    }

    /// Returns whether a filter has named this very item. No filter at all names the root.
    pub fn is_chosen(&self, id: &str) -> bool {
        self.picks.as_ref().map_or(id == self.tree.root_id, |picks| picks.chosen.contains(id))
    }

    /// Returns the ids of the items that a filter has named.
    pub fn chosen_ids(&self) -> Vec<&str> {
        match &self.picks {
            Some(picks) => picks.chosen.iter().map(String::as_str).collect(),
            None => vec![&self.tree.root_id],
        }
    }

    fn is_picked<T: Clone>(&self, walk: &Walk<T>, visit: &Visit) -> bool {
        walk.folders().chain([&*visit.id]).any(|id| self.is_chosen(id))
    }

    /// The rest of a path that begins with the top folder. A library's name can hold slashes
    /// itself.
    fn below_top_folder<'a>(&self, names: &'a [String]) -> Option<&'a [String]> {
        names.strip_prefix(&folded_names(self.top_folder.as_deref()?)[..])
    }

    /// Returns whether the root folder is wanted itself.
    pub fn is_whole(&self) -> bool {
        self.scope.is_none() && self.is_chosen(&self.tree.root_id)
    }

    /// As [`Self::wants`], for a record of this drive that no walk has come to.
    pub async fn wants_record(&self, repository: &Repository, record: &Record) -> Result<bool> {
        if self.is_whole() {
            return Ok(true);
        }
        let place = Paths::new(repository, &self.tree).of(record).await?;
        if place.lost_under.is_some() || !self.holds(&place.path) {
            return Ok(false);
        }
        let mut id = record.id.clone();
        while !self.is_chosen(&id) {
            let Some(record) = repository.tree(self.tree.root_page).get(&id).await? else {
                return Ok(false);
            };
            id = record.parent_id;
        }
        Ok(true)
    }

    /// Every item at the end of a path. Two live ids can share one. Damage on the way is an error
    /// if none is found.
    async fn follow(&self, repository: &Repository, names: &[String]) -> Result<Vec<IdPath>> {
        if names.is_empty() {
            return Ok(vec![IdPath::new()]);
        }
        let (mut walk, mut found) = (Walk::new(&self.tree, IdPath::new()), Vec::new());
        let mut damage = None;
        loop {
            let next = match walk.peek(repository, &self.tree, self.scope.as_ref()).await {
                Err(error) if error.is_unreadable() => {
                    damage = Some(error);
                    walk.skip_damage(repository, &self.tree).await?;
                    continue;
                }
                next => next?,
            };
            let Some((visit, mut id_path)) = next else { break };
            // In a path, a name that holds a slash is spelt differently.
            let name = visit.path.rsplit('/').next().unwrap_or_default();
            let is_match = names.get(id_path.len()) == Some(&fold_name(name));
            id_path.push(visit.id.clone());
            if is_match && id_path.len() < names.len() && visit.file.is_none() {
                walk.enter(visit, id_path);
                continue;
            }
            walk.pass(&visit);
            if is_match && id_path.len() == names.len() {
                found.push(id_path);
            }
        }
        match damage {
            Some(damage) if found.is_empty() => Err(damage),
            _ => Ok(found),
        }
    }

    async fn id_paths_to(
        &self,
        repository: &Repository,
        record: Option<Record>,
    ) -> Result<Vec<IdPath>> {
        let Some(record) = record else { return Ok(Vec::new()) };
        let place = Paths::new(repository, &self.tree).of(&record).await?;
        let names = folded_names(&place.path);
        let mut id_paths = self.follow(repository, &names).await?;
        id_paths.retain(|id_path| id_path.last() == Some(&record.id));
        Ok(id_paths)
    }
}
