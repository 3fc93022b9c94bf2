//! Listing one folder of a snapshot. It reads that folder and those above it, and nothing else.

use super::{folder_item, item, mail, newest_first};
use crate::error::Result;
use crate::format::{Manifest, Scope, fold_name};
use crate::model::{ListResult, SnapshotItem, Workload};
use crate::repository::{DriveSelection, Repository, Walk};

/// Returns the direct children of the folder at `path`, or the one file there. Fails with
/// `NotFound` if the snapshot or the path does not exist.
pub async fn list(repository: &Repository, snapshot: &str, path: &str) -> Result<ListResult> {
    let manifest = repository.manifest(snapshot).await?;
    let is_top = Scope::parse(path).is_none();
    let mail_folder = if manifest.owner.workload() == Workload::Mail && !is_top {
        mail::list_folder(repository, &manifest, path).await?
    } else {
        None
    };
    let mut items = match mail_folder {
        Some(items) => items,
        None => list_selected(repository, &manifest, (!is_top).then_some(path)).await?,
    };
    items.sort_by_cached_key(|item| (item.kind, newest_first(item), fold_name(&item.path)));
    let warnings = manifest.caveats(snapshot);
    Ok(ListResult {
        owner: manifest.owner,
        snapshot_id: manifest.snapshot_id,
        created_at: manifest.created_at,
        items,
        warnings,
    })
}

/// Lists what a path or an id selects. `None` is the top.
async fn list_selected(
    repository: &Repository,
    manifest: &Manifest,
    path: Option<&str>,
) -> Result<Vec<SnapshotItem>> {
    let filter = Vec::from_iter(path.map(str::to_owned));
    let mut items = Vec::new();
    for selection in manifest.select(repository, &filter).await? {
        if path.is_none() && selection.top_folder.is_some() {
            items.push(folder_item(&selection, &selection.tree.root_id, ""));
        } else {
            list_chosen(repository, &selection, &mut items).await?;
        }
    }
    Ok(items)
}

async fn list_chosen(
    repository: &Repository,
    selection: &DriveSelection,
    items: &mut Vec<SnapshotItem>,
) -> Result<()> {
    let mut walk = Walk::new(&selection.tree, selection.is_chosen(&selection.tree.root_id));
    while let Some((visit, is_in_chosen_folder)) = selection.peek(repository, &mut walk).await? {
        match &visit.file {
            Some(record) => items.push(item(selection, record, &visit.path)),
            None if is_in_chosen_folder => {
                items.push(folder_item(selection, &visit.id, &visit.path))
            }
            None => {
                let is_chosen = selection.is_chosen(&visit.id);
                walk.enter(visit, is_chosen);
                continue;
            }
        }
        walk.pass(&visit);
    }
    Ok(())
}
