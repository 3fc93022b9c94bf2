//! Finding what has changed in a backup's one folder from the differences between two trees, which
//! spares a walk through all of the folder.

use std::collections::BTreeMap;

use crate::backup::state::DriveState;
use crate::error::Result;
use crate::format::{Record, Scope, Totals};
use crate::jobs::Step;
use crate::repository::{Difference, Paths};

/// Returns the scope's totals, and its files that have changed or have failed before. Returns
/// `None` if only a walk can tell: the scope is new or empty, a folder has moved into or out of it,
/// or much has changed.
pub async fn changes_in_scope(
    step: &Step<'_>,
    drive: &DriveState,
    scope: &Scope,
) -> Result<Option<(Totals, Vec<Record>)>> {
    let DriveState { base, tree, is_full_listing, .. } = drive;
    let Some(mut totals) = base.tree.scope_totals.filter(|totals| totals.files > 0) else {
        return Ok(None);
    };
    if *is_full_listing || !base.tree.lost.is_empty() {
        return Ok(None);
    }
    let (repository, limit) = (&step.repository, step.limits.items_per_round);
    let new_tree = repository.tree(tree.root_page);
    let differences =
        new_tree.differences(repository.tree(base.tree.root_page), None, limit).await?;
    let failed = new_tree.failures(None, limit).await?;
    if differences.len() == limit || failed.len() == limit {
        return Ok(None);
    }

    let (mut old_paths, mut new_paths) =
        (Paths::new(repository, &base.tree), Paths::new(repository, tree));
    let mut files = BTreeMap::new();
    for Difference { old, new, .. } in differences {
        let mut is_touched = false;
        for (record, paths, is_new) in [(&old, &mut old_paths, false), (&new, &mut new_paths, true)]
        {
            let Some(record) = record else { continue };
            let place = paths.of(record).await?;
            if place.lost_under.is_some() {
                return Ok(None);
            }
            is_touched |= scope.touches(&place.path);
            if !record.is_file() || !scope.holds_file(&place.path) {
                continue;
            }
            if is_new {
                totals.replace(None, record.stored_size());
                files.insert(record.id.clone(), record.clone());
            } else {
                totals.replace(record.stored_size(), None);
            }
        }
        // What a folder holds moves with it, and is no difference of its own.
        if let (Some(old), Some(new)) = (old, new)
            && is_touched
            && !(old.is_file() && new.is_file())
            && (old.kind, old.parent_id, old.name) != (new.kind, new.parent_id, new.name)
        {
            return Ok(None);
        }
    }
    for record in failed {
        let place = new_paths.of(&record).await?;
        if place.lost_under.is_none() && scope.holds_file(&place.path) {
            files.insert(record.id.clone(), record);
        }
    }
    Ok((totals.files > 0).then(|| (totals, files.into_values().collect())))
}
