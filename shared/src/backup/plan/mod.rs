//! The plan step: admitting a backup, taking the lock, and turning each drive's changes into pages
//! of tree edits and files to fetch.
//!
//! Every decision is written into a page before it is acted on, so duplicate invocations that read
//! the same pages agree. It may import the files of `backup`, but not `transfer` or `commit`.

mod admit;
mod arrivals;
mod begin;
mod entries;
mod history;
mod no_change;
mod page;
mod planner;
mod scope_changes;
mod seen_items;

pub use self::admit::admit;
pub use self::begin::begin;
pub use self::history::begin_history;

use self::page::{PlanNotes, PlanStep};
use self::planner::Planner;
use self::seen_items::SeenItems;
use super::apply::{Applied, apply_pages};
use super::kept_downloads;
use super::parent_check::check_base;
use super::state::{
    BackupPhase, BackupState, DriveOutcome, DriveStage, DriveState, LookUpOutcome, RunParams,
    RunProgress,
};
use crate::format::Totals;
use crate::jobs::{Checkpoint, Halt, Step, StepResult, WorkPager};
use crate::model::BackupSummary;
use crate::repository::Edit;

/// Stores pages of work, and starts their batches, until every drive is planned. Fails if the
/// application may list none of the drives.
pub async fn hand_out_work(step: &Step<'_>, run: &mut Checkpoint<BackupState>) -> StepResult<()> {
    let BackupState { options, summary, has_kept_downloads, phase, .. } = &mut run.state;
    let BackupPhase::Running(progress) = phase else { return Ok(()) };
    let RunProgress { params, drives, next_page, batches, findings, kept } = &mut **progress;
    kept_downloads::gather(step, kept).await?;
    *has_kept_downloads = kept.map.is_some();
    for drive in drives.iter_mut() {
        check_base(step, drive, findings, summary).await?;
    }
    let source = step.source_covering(options);
    let mut pager = WorkPager::new(step);
    for drive in drives.iter_mut().filter(|drive| !drive.is_planned()) {
        if drive.end == 0 {
            drive.applied = *next_page;
            drive.valid_from = *next_page;
            drive.end = *next_page;
        }
        let mut seen = SeenItems::default();
        while !drive.is_planned() {
            let needs_tree =
                matches!(drive.stage, DriveStage::Salvaging | DriveStage::Selecting(None));
            if needs_tree
                && (is_fetching(step, drive).await?
                    || apply_pages(step, drive, findings, summary, &mut run.cost).await?
                        != Applied::All)
            {
                return Err(Halt::Poll(None));
            }
            if matches!(drive.stage, DriveStage::Salvaging) {
                drive.salvaged = drive.tree.root_page;
                drive.start_full_listing();
            }
            let kept = kept.map.as_ref();
            let planner =
                Planner { step, source: &*source, options, params, drive, seen: &seen, kept };
            if planner.has_nothing_to_retry().await? {
                drive.stage = DriveStage::Listing;
                continue;
            }
            pager.keep_pace(*batches, params.started_at);
            let page = pager.page(*next_page, planner.compose()).await?;
            *next_page += 1;
            *batches += page.batches.len();
            drive.end = *next_page;
            seen.remember(&page);
            findings.scope_was_found |=
                matches!(page.notes.next, PlanStep::Selected { is_found: true, .. });
            if matches!(drive.stage, DriveStage::Listing) {
                drive.reader.drop_peeked();
                // An item that is now listed properly is no longer in doubt.
                let fetched = page.batches.iter().flatten().map(|task| task.record.id.as_str());
                for id in fetched.chain(page.notes.edits.iter().map(Edit::id)) {
                    drive.malformed.by_id.remove(id);
                }
            }
            advance(drive, page.notes, params, summary);
            if !source.has_change_feed(drive.id()) {
                drive.resync_reason = None;
            }
            step.yield_if_late()?;
        }
    }
    let is_forbidden = |drive: &DriveState| match &drive.outcome {
        DriveOutcome::Failed(failure) => failure.status == Some(403),
        _ => false,
    };
    if !drives.is_empty() && drives.iter().all(is_forbidden) {
        return Err(source.missing_permission().into());
    }
    Ok(())
}

/// Whether workers may still be busy with the drive's pages. Before a selection, those can only
/// hold repairs, and other drives' batches are no hindrance.
async fn is_fetching(step: &Step<'_>, drive: &DriveState) -> StepResult<bool> {
    let may_have_batches =
        matches!(drive.stage, DriveStage::Salvaging) || step.repository.has_damage().await?;
    // The planner's own task is one of those pending.
    Ok(may_have_batches && step.tasks().pending(2).await? > 1)
}

/// Moves a drive on as a stored page says.
fn advance(
    drive: &mut DriveState,
    notes: PlanNotes,
    params: &RunParams,
    summary: &mut BackupSummary,
) {
    if let Some(root_id) = notes.root_id {
        drive.tree.root_id = root_id;
    }
    drive.sharing.hints.add(notes.sharing);
    for entry in notes.malformed {
        drive.malformed.note(entry, &drive.tree.drive.name, summary);
    }
    let failures = notes.folders.failures.into_iter();
    drive.failed_folders.extend(failures.map(|failure| (failure.folder_id, failure.problem)));
    for warning in notes.folders.warnings {
        if !summary.warnings.contains(&warning) {
            summary.warn(warning);
        }
    }
    match notes.next {
        PlanStep::Stage(stage) => drive.stage = stage,
        PlanStep::Read(reader) => drive.reader = reader,
        PlanStep::Resync { reader, why } => {
            drive.reader = reader;
            drive.resync_reason.get_or_insert(why);
            drive.stage = DriveStage::Salvaging;
            drive.tree.root_page = drive.salvaged;
        }
        PlanStep::Listed { delta_link } => {
            end_listing(drive, summary);
            drive.outcome = DriveOutcome::Listed { delta_link };
            drive.stage = match params.scope {
                Some(_) => DriveStage::Selecting(None),
                None => DriveStage::Planned,
            };
        }
        PlanStep::Selected { totals, .. } => {
            drive.tree.scope_totals = Some(totals);
            drive.stage = DriveStage::Planned;
        }
        PlanStep::Failed(failure) => {
            summary.fail(format!("{}: {}", drive.name(), failure.reason));
            drive.stage = DriveStage::Planned;
            drive.valid_from = drive.end;
            drive.tree = drive.base.tree.clone();
            drive.tree.stale = Some(failure.reason.clone());
            if params.scope_has_changed {
                drive.tree.scope_totals = params.scope.as_ref().map(|_| Totals::default());
            }
            drive.outcome = DriveOutcome::Failed(failure);
        }
    }
}

/// Reports on a listing that has come to its end, and decides whether the next run lists the drive
/// in full.
fn end_listing(drive: &mut DriveState, summary: &mut BackupSummary) {
    let name = drive.name();
    if let Some(why) = &drive.resync_reason {
        summary
            .warn(format!("{name}: {why}, so it was listed in full and compared with the backup."));
    }
    drive.malformed.report(name, summary);
    drive.failed_folders.values().for_each(|problem| summary.fail(problem.clone()));
    // Such an entry may be what is left of a tombstone.
    let is_newly_missing = drive.malformed.by_id.iter().any(|(id, entry)| {
        matches!(entry.outcome, LookUpOutcome::Missing) && !drive.base.unresolved.contains(id)
    });
    if (is_newly_missing && !drive.is_full_listing) || drive.malformed.untracked.is_some() {
        drive.is_in_doubt = true;
    }
}
