//! Draws the owners of a drill, and the files or messages of each.

use std::collections::{HashMap, HashSet};

use super::DrillRequest;
use super::folder::DrillFolder;
use crate::each_owner::listing::{Assignment, Assignments, assign};
use crate::error::{Error, Result};
use crate::format::{MailFolder, MailTree, Record, fold_name};
use crate::jobs::JobStep;
use crate::model::{Action, DrillCounts, DrillOptions, RestoreOptions, Selection, Workload};
use crate::repository::{DriveSelection, Paths, Repository};
use crate::util::in_parallel;

/// The most that is taken from one owner, so that it can be compared within a function's time.
const BYTES_PER_OWNER: u64 = 256 << 20;
/// Of the pages that are drawn, some have nothing that fits or is not taken yet.
const SPARE_DRAWS: usize = 30;

/// Returns a restore for each owner that is drawn. Owners who have nothing stored are passed over.
pub async fn choose(
    step: &JobStep<'_>,
    DrillRequest { options, spared, .. }: &DrillRequest,
    folder: &DrillFolder,
) -> Result<Assignments<DrillCounts>> {
    let DrillOptions { include, exclude, workloads, .. } = options.clone();
    let selection = Selection { include, exclude, workloads };
    let everyone = assign(step, &selection, |stored| {
        (!spared.has(&stored)).then(|| Assignment::new(stored, DrillCounts::default(), None))
    });
    let Assignments { owners: everyone, mut errors } = everyone.await?;
    let (wanted, items) = options.size();
    let mut candidates = in_random_order(everyone).into_iter();
    let mut drawn = Vec::new();
    while drawn.len() < wanted && candidates.len() > 0 {
        let draws =
            candidates.by_ref().take(wanted - drawn.len()).map(|(place, mut it)| async move {
                let repository = step.bucket.repository(it.row.owner.clone());
                match draw(&repository, items).await {
                    Ok(None) => return Ok(None),
                    Ok(Some((snapshot_id, ids))) => {
                        it.row.counts.snapshot_id = Some(snapshot_id.clone());
                        it.row.counts.items = ids.len() as u64;
                        let workload = it.row.owner.workload();
                        it.action = Some(restore(workload, snapshot_id, ids, folder, place));
                    }
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => it.row.problem = Some(error.to_string()),
                }
                Ok::<_, Error>(Some((place, it)))
            });
        let draws = Vec::from_iter(draws);
        drawn.extend(in_parallel(step.limits.requests_at_once, draws).await?.into_iter().flatten());
    }
    if drawn.is_empty() && errors.is_empty() {
        errors.push("Nobody who is selected has a file or a message in their backups.".to_owned());
    }
    drawn.sort_by_key(|(place, _)| *place);
    Ok(Assignments { owners: drawn.into_iter().map(|(_, it)| it).collect(), errors })
}

/// Shuffles the owners, each with its place in the list. The workloads take turns, so that even a
/// small sample has all of them.
fn in_random_order(owners: Vec<Assignment<DrillCounts>>) -> Vec<(usize, Assignment<DrillCounts>)> {
    let mut owners = Vec::from_iter(owners.into_iter().enumerate());
    fastrand::shuffle(&mut owners);
    let mut seen = HashMap::<_, usize>::new();
    let mut by_turn = Vec::from_iter(owners.into_iter().map(|owner| {
        let turn = seen.entry(owner.1.row.owner.workload()).or_default();
        *turn += 1;
        (*turn, owner)
    }));
    by_turn.sort_by_key(|(turn, _)| *turn);
    by_turn.into_iter().map(|(_, owner)| owner).collect()
}

fn restore(
    workload: Workload,
    snapshot_id: String,
    ids: Vec<String>,
    folder: &DrillFolder,
    place: usize,
) -> Action {
    let mut options = RestoreOptions::new(snapshot_id);
    options.target = Some(folder.user_id().to_owned());
    options.destination = Some(format!("/{}/{}", folder.name(), place + 1));
    options.into_onedrive = workload == Workload::Site;
    match workload {
        Workload::Mail => options.search.ids = ids,
        _ => options.file_filter = ids,
    }
    Action::Restore(options)
}

/// Returns the newest snapshot's id, and the ids of up to `wanted` items of one of its drives.
async fn draw(repository: &Repository, wanted: usize) -> Result<Option<(String, Vec<String>)>> {
    let manifest = repository.manifest("latest").await?;
    let selections = manifest.selections();
    let is_mailbox = manifest.owner.workload() == Workload::Mail;
    let Some(selection) = random_drive(&selections, is_mailbox) else { return Ok(None) };
    let tree = repository.tree(selection.tree.root_page);
    let mut paths = Paths::new(repository, &selection.tree);
    let (mut ids, mut taken, mut room) = (Vec::new(), HashSet::new(), BYTES_PER_OWNER);
    for _ in 0..wanted + SPARE_DRAWS {
        for record in tree.random_records().await? {
            let Some(size) = record.stored_size().filter(|size| *size <= room) else { continue };
            if is_restorable(&record, selection, &mut paths, &mut taken).await? {
                room -= size;
                ids.push(record.id);
                break;
            }
        }
        if ids.len() == wanted {
            break;
        }
    }
    Ok((!ids.is_empty()).then_some((manifest.snapshot_id, ids)))
}

/// Returns a drive, each as likely as it has files. Of a mailbox, only its messages are sampled.
fn random_drive(selections: &[DriveSelection], is_mailbox: bool) -> Option<&DriveSelection> {
    let files = |it: &DriveSelection| match MailTree::of_drive(&it.tree.drive.id) {
        Some((tree, _)) if is_mailbox && tree != MailTree::Messages => 0,
        _ => it.tree.totals.files,
    };
    let total = selections.iter().map(files).fold(0, u64::saturating_add);
    let mut left = (total > 0).then(|| fastrand::u64(..total))?;
    selections.iter().find(|it| {
        let is_hit = left < files(it);
        left = left.saturating_sub(files(it));
        is_hit
    })
}

/// Whether a restore puts the file under its own path, and no other that is `taken` has that. The
/// service changes the files of a notebook on its own.
async fn is_restorable(
    record: &Record,
    selection: &DriveSelection,
    paths: &mut Paths<'_>,
    taken: &mut HashSet<String>,
) -> Result<bool> {
    let place = paths.of(record).await?;
    // Many messages of a folder have one subject.
    let key = if record.message().is_some() { record.id.clone() } else { fold_name(&place.path) };
    Ok(record.is_file()
        && place.lost_under.is_none()
        && place.notebook.is_none()
        && place.role.as_deref() != Some(MailFolder::RECOVERABLE)
        && selection.holds(&place.path)
        && taken.insert(key))
}
