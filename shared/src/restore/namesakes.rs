//! Files of a snapshot that would be restored to one path. Graph never told of a deletion, say, or
//! a drive is restored into a folder that another has too. A restore that overwrites finds them all
//! before it hands out the first file. A restore of versions only learns a file's path from the
//! live drive, so it compares each file with those of its page.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::destination::{DriveTarget, RestoreDestination};
use super::drive_writer::DriveWriter;
use super::names::duplicate_name;
use super::stats::RestoreStats;
use super::upload_task::UploadTask;
use crate::error::Result;
use crate::format::fold_name;
use crate::model::Conflict;
use crate::repository::{DriveSelection, RunMap, SnapshotWalker, WalkEntry, Workspace};

/// Which file of the snapshot gets each path.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Namesakes {
    /// By target drive and folded path: the file that gets it.
    winners: RunMap,
    walker: SnapshotWalker<()>,
}

/// Of several files for one path, the greatest gets it.
#[derive(PartialEq, PartialOrd, Serialize, Deserialize)]
struct Namesake {
    is_in_its_own_drive: bool,
    modified_at: Option<Timestamp>,
    selection: usize,
    file_id: String,
}

impl Namesakes {
    /// Goes through a few more items of the snapshot. Returns `false` once it has seen them all.
    pub async fn scan(
        &mut self,
        writer: &DriveWriter<'_>,
        selections: &[DriveSelection],
        destination: &RestoreDestination,
    ) -> Result<bool> {
        let limits = &writer.step.limits;
        // So many that a round fills one flush of the map.
        for _ in 0..limits.edits_per_flush.div_ceil(limits.items_per_round) {
            // Damage is reported when the files are handed out.
            match self.walker.next_readable(&writer.step.repository, selections, drop).await? {
                WalkEntry::End => return Ok(false),
                WalkEntry::Drive(selection) => self.walker.begin(selection, ()),
                WalkEntry::Item(_, visit, ()) if visit.file.is_none() => {
                    self.walker.enter(*visit, ())
                }
                WalkEntry::Item(_, visit, ()) => {
                    let selection = self.walker.index();
                    if let (Some(record), Ok(target)) =
                        (&visit.file, &destination.drives[selection])
                    {
                        let candidate = Namesake {
                            is_in_its_own_drive: target.subfolder.is_none(),
                            modified_at: record.file_system_info.modified_at,
                            selection,
                            file_id: record.id.clone(),
                        };
                        let key = key(target, &visit.path);
                        if self
                            .winner(writer.workspace, &key)
                            .await?
                            .is_none_or(|winner| winner < candidate)
                        {
                            self.winners.put(key, &candidate)?;
                        }
                    }
                    self.walker.pass(&visit);
                }
            }
        }
        Ok(true)
    }

    /// If another file gets this one's path, gives it a name that no file of the restore has.
    pub async fn keep_apart(
        &mut self,
        writer: &mut DriveWriter<'_>,
        (selection, target): (usize, &DriveTarget),
        path_in_drive: &str,
        file: &mut UploadTask,
    ) -> Result<()> {
        let Some(winner) = self.winner(writer.workspace, &key(target, path_in_drive)).await? else {
            return Ok(());
        };
        if winner.selection == selection && winner.file_id == file.file_id {
            return Ok(());
        }
        let folder = path_in_drive.rsplit_once('/').unwrap_or_default().0;
        let mut number = 1;
        let (name, key) = loop {
            let name = duplicate_name(&file.name, number);
            let key = key(target, &format!("{folder}/{name}"));
            if self.winner(writer.workspace, &key).await?.is_none() {
                break (name, key);
            }
            number += 1;
        };
        self.winners.put(key, &winner)?;
        give_way(file, name, &mut writer.stats);
        Ok(())
    }

    /// Writes what is held in memory to the store. It has to be called before a checkpoint.
    pub async fn flush(&mut self, workspace: &Workspace) -> Result<()> {
        self.winners.flush(workspace).await
    }

    async fn winner(&self, workspace: &Workspace, key: &str) -> Result<Option<Namesake>> {
        self.winners.get(workspace, key).await
    }
}

/// If the page has another file for this one's path, the newer gets the name, and the older must
/// not overwrite it. Two deleted files can share a path, where one has followed the other.
pub fn keep_apart_in_page(file: &mut UploadTask, writer: &mut DriveWriter<'_>) {
    let name = fold_name(&file.name);
    let folder = &file.folder;
    let has_same_path = |other: &&mut UploadTask| {
        (&other.folder.id, &other.folder.drive_id) == (&folder.id, &folder.drive_id)
            && fold_name(&other.name) == name
            // The folders that a dry run would make have no ids.
            && fold_name(&other.folder.path) == fold_name(&folder.path)
    };
    let Some(first) = writer.work.iter_mut().find(has_same_path) else { return };
    // The first to come has seen what holds the name.
    file.conflict = first.conflict;
    file.is_taken = first.is_taken;
    file.holder_id.clone_from(&first.holder_id);
    let is_first_older = first.blob.times.modified_at < file.blob.times.modified_at;
    let older = if is_first_older { first } else { file };
    let name = duplicate_name(&older.name, 1);
    give_way(older, name, &mut writer.stats);
}

/// Leaves a file's name to another file of the same path, and warns of that.
fn give_way(file: &mut UploadTask, name: String, stats: &mut RestoreStats) {
    let path = &file.path;
    stats
        .warnings
        .push(format!("There are two files for {path}. The older one is restored as {name}."));
    file.name = name;
    file.conflict = Conflict::Rename;
    file.is_taken = None;
}

fn key(target: &DriveTarget, path_in_drive: &str) -> String {
    let subfolder = target.subfolder.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    format!("{}{}", target.key(), fold_name(&format!("{subfolder}{path_in_drive}")))
}
