//! Finding or making the folders that a planner needs, one by one or as a whole path.

use super::drive_writer::DriveWriter;
use super::early_writes::PlainWrite;
use super::live_folder::LiveFolder;
use super::live_item::LiveItem;
use super::live_listing::LiveListing;
use super::sharing::{Original, SharingPolicy, WantedFolder};
use super::stats::Count;
use super::upload_task::lists_every_change;
use crate::format::Record;
use crate::model::DriveAction;
use crate::repository::DriveSelection;
use crate::source::{FolderOrigin, SourceError, SourceResult};

/// How many names are tried for a folder whose own is taken.
const MAX_FOLDER_NAMES: u32 = 10;

/// The folders that those of a path stand for, the deepest first. They decide who may read it.
pub enum PathOriginals<'a> {
    /// Folders of a snapshot, for an item that is restored.
    Stored(&'a DriveSelection, &'a [Record]),
    /// Live folders, for an item that is moved out of them. The top of the path stands for none.
    Live(&'a [LiveItem]),
}

impl DriveWriter<'_> {
    /// Makes whatever is missing of `path` below `folder`, and returns its last folder. Graph is
    /// asked once in a job for each.
    pub async fn make_path(
        &mut self,
        listing: &mut LiveListing,
        sharing: &SharingPolicy,
        mut folder: LiveFolder,
        path: &str,
        originals: PathOriginals<'_>,
    ) -> SourceResult<LiveFolder> {
        let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
        for (depth, name) in (1..).zip(&names) {
            if let Some(known) = listing.known_folder(self, &folder, name).await? {
                folder = known;
                continue;
            }
            let height = names.len() - depth;
            let wanted = match originals {
                PathOriginals::Stored(selection, records) => {
                    // The path of a file that has lost its place begins with folders that have no
                    // record.
                    let id = records.get(height).map_or("", |record| &record.id);
                    let original = Original::folder(selection, id);
                    sharing.wanted_folder(self, listing, original, &folder, name).await?
                }
                PathOriginals::Live(items) => {
                    let mut wanted = WantedFolder::inheriting(name);
                    if let Some(from) = items.get(height)
                        && depth > 1
                    {
                        wanted.protection =
                            sharing.decide_for_move(self, listing, &from.id, &folder).await?;
                    }
                    wanted
                }
            };
            let made = self.make_folder_beside_file(&folder, &wanted).await?;
            listing.remember_folder(&folder, name, &made)?;
            folder = made;
        }
        Ok(folder)
    }

    /// Returns the folder, made if need be. Fails if a file has its name.
    pub async fn make_folder(
        &mut self,
        parent: &LiveFolder,
        wanted: &WantedFolder<'_>,
    ) -> SourceResult<LiveFolder> {
        self.folder(parent, wanted.name, parent.is_new, wanted).await?.ok_or_else(name_is_taken)
    }

    /// As [`Self::make_folder`], but if a file has the name, the folder is `name (restored)`. A
    /// repeat finds that again, which a number would not allow: `name 1` may be any other folder.
    pub async fn make_folder_beside_file(
        &mut self,
        parent: &LiveFolder,
        wanted: &WantedFolder<'_>,
    ) -> SourceResult<LiveFolder> {
        let name = wanted.name;
        if let Some(folder) = self.folder(parent, name, parent.is_new, wanted).await? {
            return Ok(folder);
        }
        for number in 1..=MAX_FOLDER_NAMES {
            let other = if number == 1 {
                format!("{name} (restored)")
            } else {
                format!("{name} (restored {number})")
            };
            if let Some(folder) = self.folder(parent, &other, parent.is_new, wanted).await? {
                let taken = parent.path_of(name);
                self.stats.warnings.push(format!(
                    "{taken} is not a folder now, so what it held is in {}.",
                    folder.path
                ));
                return Ok(folder);
            }
        }
        Err(name_is_taken())
    }

    /// As [`Self::make_folder`], for a name that is known to be free, or that the job has freed.
    pub async fn make_missing_folder(
        &mut self,
        parent: &LiveFolder,
        wanted: &WantedFolder<'_>,
    ) -> SourceResult<LiveFolder> {
        self.folder(parent, wanted.name, true, wanted).await?.ok_or_else(name_is_taken)
    }

    /// Returns `None` if something other than a folder has the name.
    async fn folder(
        &mut self,
        parent: &LiveFolder,
        name: &str,
        is_free: bool,
        wanted: &WantedFolder<'_>,
    ) -> SourceResult<Option<LiveFolder>> {
        let is_counted =
            self.memory.early_writes.written(&PlainWrite::folder(parent, name)).is_some();
        let found = self.ensure_protected_folder(parent, name, is_free, wanted).await?;
        let Some((folder, origin)) = found else { return Ok(None) };
        if origin != FolderOrigin::Found {
            self.stats.count(Count::Folders, u64::from(!is_counted));
            if lists_every_change(self.step) {
                self.stats.list(DriveAction::CreateFolder, folder.path.clone(), None);
            }
        }
        Ok(Some(folder))
    }
}

fn name_is_taken() -> SourceError {
    SourceError::Broken("a file has the folder's name".to_owned())
}
