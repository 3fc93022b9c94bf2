//! Proving deletions by asking for each item, for a source whose listings cannot: there, a move
//! looks like a deletion, and may have no other entry or lead to a folder that no listing has had.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::backup::later_changes::MAX_DEPTH;
use crate::backup::records::{mark_failed, put_edits, record_of};
use crate::backup::state::DriveState;
use crate::format::{Kind, Record};
use crate::jobs::{Step, StepResult};
use crate::model::NextAttempt;
use crate::repository::Edit;
use crate::source::{Source, SourceItem, SourceResult};
use crate::util::in_parallel;

/// A wait repeats its round, so those are short.
const LOOK_UPS_PER_ROUND: usize = 200;
/// Without an answer the item is only kept, so it is not worth a long wait.
const ATTEMPTS: u32 = 3;

/// What a look-up has shown.
enum Found {
    Item(Box<SourceItem>),
    Gone,
    NoAnswer,
}

async fn look_up(source: &dyn Source, drive: &str, id: &str, kind: Kind) -> SourceResult<Found> {
    match source.find(drive, id, kind).await {
        Ok(Some(item)) => Ok(Found::Item(Box::new(item))),
        Ok(None) => Ok(Found::Gone),
        Err(error) if error.is_local() => Ok(Found::NoAnswer),
        Err(error) => Err(error),
    }
}

/// Looks up one round of the items that have left the tree, and puts back those that are not gone.
/// Returns where to go on, or `None` at the end.
pub async fn look_up_deletions(
    step: &Step<'_>,
    source: &dyn Source,
    drive: &mut DriveState,
    position: Option<&str>,
) -> StepResult<Option<String>> {
    let limit = step.limits.items_per_round;
    let tree = step.repository.tree(drive.tree.root_page);
    let base = step.repository.tree(drive.base.tree.root_page);
    let differences = tree.differences(base, position, limit).await?;
    let mut next = differences.get(limit - 1).map(|last| last.position.clone());
    let mut kept = Vec::new();
    let mut absent = Vec::new();
    let mut parents = BTreeSet::new();
    for difference in differences {
        parents.extend(difference.new.as_ref().map(|new| new.parent_id.clone()));
        let (Some(old), None) = (difference.old, difference.new) else { continue };
        if drive.is_full_listing && drive.failed_folders.contains_key(&old.parent_id) {
            kept.push(old);
        } else {
            absent.push(old);
        }
        if absent.len() == LOOK_UPS_PER_ROUND {
            next = Some(difference.position);
            break;
        }
    }

    let source = &*source.briefly(ATTEMPTS);
    for parent in parents {
        kept.extend(look_up_unlisted_folders(step, source, drive, parent).await?);
    }
    let look_ups = absent.iter().map(|old| look_up(source, drive.id(), &old.id, old.kind));
    let answers = in_parallel(step.limits.files_at_once, look_ups).await?;
    let mut is_covered = HashMap::new();
    for (old, answer) in absent.into_iter().zip(answers) {
        let found = match answer {
            Found::Gone => continue,
            Found::NoAnswer => None,
            Found::Item(item) => record_of(&item, Some(&old), step.now()).filter(Record::is_file),
        };
        if let Some(mut found) = found {
            let folder = &found.parent_id.clone();
            if tree.get(folder).await?.is_some() {
                // Nothing is fetched any more.
                if found.seen != old.seen {
                    let reason = "it was changed and moved, and no listing had that".to_owned();
                    mark_failed(&mut found, reason, NextAttempt::NextRun, step.now());
                }
                kept.push(found);
                continue;
            }
            if !is_covered.contains_key(folder) {
                let answer = look_up(source, drive.id(), folder, Kind::Folder).await?;
                is_covered.insert(folder.clone(), !matches!(answer, Found::Gone));
            }
            if !is_covered[folder] {
                continue;
            }
        }
        // It stays where it was, until a full listing has shown where it is.
        drive.is_in_doubt = true;
        kept.push(old);
    }
    drive.tree.root_page = tree.apply(put_edits(kept)).await?;
    Ok(next)
}

/// Returns a folder and those above it, as far as the tree lacks them. They have been made during
/// the backup.
async fn look_up_unlisted_folders(
    step: &Step<'_>,
    source: &dyn Source,
    drive: &mut DriveState,
    mut id: String,
) -> StepResult<Vec<Record>> {
    let tree = step.repository.tree(drive.tree.root_page);
    let mut folders = Vec::new();
    while id != drive.tree.root_id
        && folders.len() < MAX_DEPTH
        && tree.get(&id).await?.is_none()
        && let Found::Item(item) = look_up(source, drive.id(), &id, Kind::Folder).await?
        && let Some(folder) = record_of(&item, None, step.now())
    {
        // The feed does not follow it, and would not report its deletion.
        drive.is_in_doubt = true;
        id.clone_from(&folder.parent_id);
        folders.push(folder);
    }
    Ok(folders)
}

/// Looks up one round of the files that gave a 404, and removes those that are gone. The others
/// stay, as failed files. Returns where to go on, or `None` at the end.
pub async fn look_up_missing(
    step: &Step<'_>,
    source: &dyn Source,
    drive: &mut DriveState,
    after: Option<&str>,
) -> StepResult<Option<String>> {
    let tree = step.repository.tree(drive.tree.root_page);
    let failed = tree.failures(after, LOOK_UPS_PER_ROUND).await?;
    let source = &*source.briefly(ATTEMPTS);
    let mut edits = BTreeMap::new();
    for record in failed.iter().filter(|it| it.failure.as_ref().is_some_and(|it| it.not_found)) {
        let id = record.id.clone();
        if let Found::Gone = look_up(source, drive.id(), &id, record.kind).await? {
            edits.insert(id.clone(), Edit::Remove { id, is_folder: false });
        }
    }
    drive.tree.root_page = tree.apply(edits).await?;
    Ok(failed.get(LOOK_UPS_PER_ROUND - 1).map(|last| last.id.clone()))
}
