//! Listing a folder of a mailbox, which is named as in a search.

use super::{MailFilter, tree_of};
use crate::browse::{folder_item, item};
use crate::error::Result;
use crate::format::Manifest;
use crate::model::{MailSearch, SnapshotItem};
use crate::repository::{Repository, Walk};

/// Returns what is directly in the folders that `path` names, or `None` if it names none.
pub async fn list_folder(
    repository: &Repository,
    manifest: &Manifest,
    path: &str,
) -> Result<Option<Vec<SnapshotItem>>> {
    let search = MailSearch { folder: Some(path.to_owned()), ..MailSearch::default() };
    let filter = MailFilter::new(&search).with_roles(repository, manifest).await?;
    let (mut items, mut is_found) = (Vec::new(), false);
    for selection in manifest.selections() {
        let tree = tree_of(&selection.tree);
        if !filter.may_hold(tree, "", None) {
            continue;
        }
        let is_root_named = filter.is_within_folder(tree, "");
        is_found |= is_root_named;
        let mut walk = Walk::new(&selection.tree, is_root_named);
        while let Some((visit, is_in_named_folder)) = selection.peek(repository, &mut walk).await? {
            match (&visit.file, is_in_named_folder) {
                (Some(record), true) => items.push(item(&selection, record, &visit.path)),
                (None, true) => items.push(folder_item(&selection, &visit.id, &visit.path)),
                (None, false) if filter.may_hold(tree, &visit.path, None) => {
                    let is_named = filter.is_within_folder(tree, &visit.path);
                    is_found |= is_named;
                    walk.enter(visit, is_named);
                    continue;
                }
                _ => {}
            }
            walk.pass(&visit);
        }
    }
    Ok(is_found.then_some(items))
}
