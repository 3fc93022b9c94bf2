//! Applying a drive's pages of work, and the workers' outcomes, to its tree: in the order of delta,
//! never in the order of finishing.
//!
//! The commit step does this for every drive. Planning does it when it needs the tree to go on.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::records::{amend, put_edits};
use super::state::{BackupFindings, DriveState};
use super::work::{FetchOutcome, FetchStats};
use crate::error::Result;
use crate::format::Record;
use crate::jobs::{Outcomes, Step, StepResult, WorkPage};
use crate::model::{BackupSummary, GraphCost};
use crate::repository::{Difference, Edit, PutOutcome, Slot};
use crate::source::{Amendment, FolderNotes};

/// How far the pages could be applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Applied {
    All,
    /// A batch has turned out not to be done, and has been handed out again.
    UpToUnfinishedBatch,
}

/// A page's notes, read only for their edits.
#[derive(Deserialize)]
struct PlannedEdits {
    edits: Vec<Edit>,
    #[serde(default)]
    folders: FolderNotes,
}

/// Applies the pages that are not in the drive's tree yet, and counts their outcomes and cost.
pub async fn apply_pages(
    step: &Step<'_>,
    drive: &mut DriveState,
    findings: &mut BackupFindings,
    summary: &mut BackupSummary,
    cost: &mut GraphCost,
) -> StepResult<Applied> {
    let edits_per_flush = step.limits.edits_per_flush;
    while drive.applied < drive.end {
        let mut edits = BTreeMap::new();
        let mut applied = Applied::All;
        while drive.applied < drive.end && edits.len() < edits_per_flush {
            applied = gather_page(step, drive, &mut edits, findings, summary, cost).await?;
            if applied != Applied::All || step.yield_if_late().is_err() {
                break;
            }
        }
        drive.tree.root_page = step.repository.tree(drive.tree.root_page).apply(edits).await?;
        if applied != Applied::All {
            return Ok(applied);
        }
        step.yield_if_late()?;
    }
    while let Some(root) =
        step.repository.tree(drive.tree.root_page).settle(edits_per_flush).await?
    {
        drive.tree.root_page = root;
        step.yield_if_late()?;
    }
    if drive.is_full_listing && drive.new_delta_link().is_some() && !drive.malformed.has_kept_all {
        keep_unlisted(step, drive).await?;
    }
    Ok(Applied::All)
}

/// Adds the next page to `edits`.
async fn gather_page(
    step: &Step<'_>,
    drive: &mut DriveState,
    edits: &mut BTreeMap<String, Edit>,
    findings: &mut BackupFindings,
    summary: &mut BackupSummary,
    cost: &mut GraphCost,
) -> StepResult<Applied> {
    let slot = Slot::Page(drive.applied);
    let (page, _) = step.objects.require::<WorkPage<IgnoredAny, PlannedEdits>>(slot).await?;
    let ids: Vec<_> = page.batch_ids(drive.applied).collect();
    let Some(batches) = Outcomes::<FetchOutcome>::collect(step, ids.clone()).await? else {
        return Ok(Applied::UpToUnfinishedBatch);
    };
    let is_valid = drive.applied >= drive.valid_from;
    drive.applied += 1;
    if is_valid {
        edits.extend(page.notes.edits.into_iter().map(|edit| (edit.id().to_owned(), edit)));
    }
    for (id, mut batch) in ids.into_iter().zip(batches) {
        cost.add(&batch.cost);
        // Repairs stand whatever has become of the listing.
        batch.files.retain(|file| is_valid || file.edit.is_none());
        if batch.files.iter().any(|file| file.stats.repair.is_some()) {
            findings.batches_with_repairs.push(id);
        }
        // A history job also tells the indexes which version each file's content is.
        let has_news =
            |file: &FetchOutcome| drive.is_history_unchecked || !file.stats.versions.is_empty();
        if batch.files.iter().any(|file| file.edit.is_some() && has_news(file)) {
            findings.batches_with_versions.push(id);
        }
        for file in batch.files {
            count(file.stats, summary);
            let Some(edit) = file.edit else { continue };
            let failure = edit.record().and_then(|record| record.failure.as_ref());
            drive.has_files_not_found |= failure.is_some_and(|failure| failure.not_found);
            // The planner counted the scope as it was before this file was fetched.
            if let Some(totals) = &mut drive.tree.scope_totals {
                totals.replace(file.replaced_size, edit.record().and_then(Record::stored_size));
            }
            edits.insert(edit.id().to_owned(), edit);
        }
    }
    if is_valid {
        add_amendments(step, drive, &page.notes.folders.amendments, edits).await?;
    }
    Ok(Applied::All)
}

/// Applies amendments to their items as the edits so far leave them.
async fn add_amendments(
    step: &Step<'_>,
    drive: &mut DriveState,
    amendments: &[Amendment],
    edits: &mut BTreeMap<String, Edit>,
) -> Result<()> {
    let tree = step.repository.tree(drive.tree.root_page);
    for amendment in amendments {
        let id = amendment.id();
        let record = match edits.get(id) {
            Some(edit) => edit.record().cloned(),
            None => tree.get(id).await?,
        };
        match record {
            Some(record) => edits.extend(amend(&record, amendment).map(|it| (id.to_owned(), it))),
            // It exists, and no listing has had it.
            None => drive.is_in_doubt |= matches!(amendment, Amendment::Marked { .. }),
        }
    }
    Ok(())
}

fn count(stats: FetchStats, summary: &mut BackupSummary) {
    match stats.content {
        Some(PutOutcome::New) => summary.files_stored += 1,
        Some(PutOutcome::Duplicate) => summary.files_deduplicated += 1,
        None => {}
    }
    let downloaded = stats.versions.iter().filter(|version| version.checksum.is_some()).count();
    summary.versions_stored += downloaded as u64;
    summary.versions_unavailable += (stats.versions.len() - downloaded) as u64;
    summary.bytes_stored += stats.new_bytes;
    summary.blobs_mended += u64::from(stats.is_repaired);
    if let Some(problem) = stats.repair_failure {
        summary.fail(problem);
    }
    for warning in stats.warnings {
        summary.warn(warning);
    }
}

/// A full listing builds the tree from nothing. This puts back the items that may be behind its
/// malformed entries.
async fn keep_unlisted(step: &Step<'_>, drive: &mut DriveState) -> StepResult<()> {
    let base = step.repository.tree(drive.base.tree.root_page);
    let mut kept = Vec::new();
    for id in drive.malformed.by_id.keys() {
        if step.repository.tree(drive.tree.root_page).get(id).await?.is_none() {
            kept.extend(base.get(id).await?);
        }
    }
    put_back(step, drive, kept).await?;

    while drive.malformed.untracked.is_some() {
        let tree = step.repository.tree(drive.tree.root_page);
        let after = drive.malformed.kept_up_to.as_deref();
        let differences = tree.differences(base, after, step.limits.items_per_round).await?;
        if differences.is_empty() {
            break;
        }
        let mut kept = Vec::new();
        let checked = find_survivors(step, drive, differences, &mut kept).await;
        put_back(step, drive, kept).await?;
        checked?;
    }
    drive.malformed.has_kept_all = true;
    Ok(())
}

/// Adds to `kept` the unlisted items that may still exist. Nothing says which items the untracked
/// entries stand for, so one is only deleted if it also gives a 404.
async fn find_survivors(
    step: &Step<'_>,
    drive: &mut DriveState,
    differences: Vec<Difference>,
    kept: &mut Vec<Record>,
) -> StepResult<()> {
    let source = step.source().briefly(1);
    for Difference { position, old, new } in differences {
        if let (Some(old), None) = (old, new) {
            match source.item(drive.id(), &old.id).await {
                Err(error) if error.is_not_found() => {}
                Err(error) if !error.is_local() => return Err(error.into()),
                _ => kept.push(old),
            }
        }
        drive.malformed.kept_up_to = Some(position);
        step.yield_if_late()?;
    }
    Ok(())
}

async fn put_back(step: &Step<'_>, drive: &mut DriveState, records: Vec<Record>) -> Result<()> {
    if !records.is_empty() {
        let tree = step.repository.tree(drive.tree.root_page);
        drive.tree.root_page = tree.apply(put_edits(records)).await?;
    }
    Ok(())
}
