//! Visiting every item of a drive, parents first, in a way that can be checkpointed at any item.

use serde::{Deserialize, Serialize};

use super::paths::{LOST_AND_FOUND, join};
use crate::error::{Error, Result};
use crate::format::{DriveTree, Record, Scope};
use crate::repository::Repository;

/// A position in a drive. The caller keeps a `T` with each folder that the walk is inside.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Walk<T> {
    levels: Vec<WalkLevel<T>>,
    /// How many of the outer levels are left to the walk that this one was split off.
    #[serde(default, skip_serializing_if = "crate::util::is_default")]
    floor: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct WalkLevel<T> {
    folder: OpenFolder,
    path: String,
    /// The id of the last child that was dealt with.
    after: Option<String>,
    /// Set from when a damaged page is skipped until the next child is dealt with.
    beyond_damage: Option<BeyondDamage>,
    /// Whether the subfolders that the skipped page lists are looked for first.
    #[serde(default)]
    is_salvaging: bool,
    data: T,
}

/// What is left of a folder after a damaged page.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BeyondDamage {
    /// The children from this id on.
    From(String),
    Nothing,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OpenFolder {
    /// `lost_and_found_left` is only ever true of the root.
    Item {
        id: String,
        lost_and_found_left: bool,
    },
    LostAndFound,
}

/// The item that a walk has come to.
pub struct Visit {
    /// Empty for the lost-and-found folder.
    pub id: String,
    pub name: String,
    pub path: String,
    /// `None` for a folder.
    pub file: Option<Record>,
    /// Whether it is a folder whose record is on a damaged page. Its name is then made of its id.
    pub is_salvaged: bool,
}

impl<T: Clone> Walk<T> {
    /// Starts a walk at the root folder, with which it keeps `data`.
    pub fn new(drive: &DriveTree, data: T) -> Self {
        let folder = OpenFolder::Item {
            id: drive.root_id.clone(),
            lost_and_found_left: !drive.lost.is_empty(),
        };
        Self {
            levels: vec![WalkLevel {
                folder,
                path: String::new(),
                after: None,
                beyond_damage: None,
                is_salvaging: false,
                data,
            }],
            floor: 0,
        }
    }

    /// Returns the next item within the scope, with the data of its folder. The walk stays there
    /// until it is told to [`Self::pass`] or [`Self::enter`], so the caller can stop in between.
    pub async fn peek(
        &mut self,
        repository: &Repository,
        drive: &DriveTree,
        scope: Option<&Scope>,
    ) -> Result<Option<(Visit, T)>> {
        while let Some(level) = self.levels.last()
            && self.levels.len() > self.floor
        {
            let Some(visit) = level.next(repository, drive).await? else {
                self.levels.pop();
                continue;
            };
            if visit.file.is_none() && self.folders().any(|id| id == visit.id) {
                return Err(Error::corrupt("A tree holds a folder inside itself."));
            }
            let is_wanted = |scope: &Scope| {
                if visit.file.is_some() {
                    scope.contains(&level.path)
                } else {
                    scope.touches(&visit.path)
                }
            };
            if scope.is_none_or(is_wanted) {
                return Ok(Some((visit, level.data.clone())));
            }
            self.pass(&visit);
        }
        Ok(None)
    }

    /// Returns the ids of the folders that the walk is inside, from the root down.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.levels.iter().map(|level| match &level.folder {
            OpenFolder::Item { id, .. } => id.as_str(),
            OpenFolder::LostAndFound => "",
        })
    }

    /// Moves past an item, and past whatever it holds.
    pub fn pass(&mut self, visit: &Visit) {
        match self.levels.last_mut() {
            Some(WalkLevel { folder: OpenFolder::Item { lost_and_found_left, .. }, .. })
                if visit.id.is_empty() =>
            {
                *lost_and_found_left = false;
            }
            Some(level) => {
                level.after = Some(visit.id.clone());
                if !visit.is_salvaged {
                    level.beyond_damage = None;
                    level.is_salvaging = false;
                }
            }
            None => {}
        }
    }

    /// Moves past the damage that [`Self::peek`] has met, and returns the id and the path of the
    /// folder that it is in.
    pub async fn skip_damage(
        &mut self,
        repository: &Repository,
        drive: &DriveTree,
    ) -> Result<(String, String)> {
        let Some(level) = self.levels.last_mut() else { return Ok(Default::default()) };
        let path = level.path.clone();
        let (OpenFolder::Item { id, .. }, None | Some(BeyondDamage::From(_))) =
            (&level.folder, &level.beyond_damage)
        else {
            // No page is to blame: the lost-and-found folder leads back to a folder above it.
            self.levels.pop();
            return Ok((String::new(), path));
        };
        let from = match &level.beyond_damage {
            Some(BeyondDamage::From(first)) => first,
            _ => level.after.as_deref().unwrap_or_default(),
        };
        let next = repository.tree(drive.root_page).child_after_damage(id, from).await?;
        level.beyond_damage = Some(next.map_or(BeyondDamage::Nothing, BeyondDamage::From));
        Ok((id.clone(), path))
    }

    /// After [`Self::skip_damage`]: also visits the folders that the damaged page lists. What they
    /// hold is on other pages.
    pub fn salvage_folders(&mut self) {
        if let Some(level) = self.levels.last_mut() {
            level.is_salvaging = level.beyond_damage.is_some();
        }
    }

    /// Moves past a folder, and returns a walk that starts in it and ends with it.
    pub fn split_off(&mut self, visit: Visit, data: T) -> Self {
        self.pass(&visit);
        let mut inner = Self { floor: self.levels.len(), ..self.clone() };
        inner.enter(visit, data);
        inner
    }

    /// Moves into a folder.
    pub fn enter(&mut self, visit: Visit, data: T) {
        self.pass(&visit);
        let folder = if visit.id.is_empty() {
            OpenFolder::LostAndFound
        } else {
            OpenFolder::Item { id: visit.id, lost_and_found_left: false }
        };
        self.levels.push(WalkLevel {
            folder,
            path: visit.path,
            after: None,
            beyond_damage: None,
            is_salvaging: false,
            data,
        });
    }
}

impl<T> WalkLevel<T> {
    async fn next(&self, repository: &Repository, drive: &DriveTree) -> Result<Option<Visit>> {
        let visit = |id: &str, name: &str, file| Visit {
            id: id.to_owned(),
            name: name.to_owned(),
            path: join(&self.path, name),
            file,
            is_salvaged: false,
        };
        let OpenFolder::Item { id, lost_and_found_left } = &self.folder else {
            let next = drive.lost.iter().find(|id| Some(*id) > self.after.as_ref());
            return Ok(next.map(|id| visit(id, id, None)));
        };
        let tree = repository.tree(drive.root_page);
        if self.is_salvaging {
            let until = match &self.beyond_damage {
                Some(BeyondDamage::From(first)) => Some(first.as_str()),
                _ => None,
            };
            let mut after = self.after.clone().unwrap_or_default();
            while let Some(found) = tree.subfolder_between(id, &after, until).await? {
                if !drive.lost.contains(&found) {
                    return Ok(Some(Visit {
                        is_salvaged: true,
                        ..visit(&found, &format!("{LOST_AND_FOUND} {found}"), None)
                    }));
                }
                after = found;
            }
        }
        let mut child = match &self.beyond_damage {
            None => tree.next_child(id, self.after.as_deref()).await?,
            Some(BeyondDamage::From(first)) => tree.child_from(id, first).await?,
            Some(BeyondDamage::Nothing) => None,
        };
        // A folder that a cycle is cut at is visited from the lost-and-found folder, and not again
        // from inside.
        while let Some(cut) =
            child.take_if(|child| !child.is_file() && drive.lost.contains(&child.id))
        {
            child = tree.next_child(id, Some(&cut.id)).await?;
        }
        Ok(match child {
            Some(record) => {
                Some(visit(&record.id, &record.name, record.is_file().then(|| record.clone())))
            }
            None => lost_and_found_left.then(|| visit("", LOST_AND_FOUND, None)),
        })
    }
}
