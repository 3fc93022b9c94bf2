//! The start of a run: taking the lock, and fixing what the run builds on.

use std::time::Duration;

use crate::backup::erased;
use crate::backup::parent_check::{damaged_snapshots, usable_cursor};
use crate::backup::state::{
    AttackWatch, BackupFindings, BackupPhase, BackupState, BaseCursor, DriveOutcome, DriveStage,
    DriveState, KeptDownloads, RunParams, RunProgress, can_follow_link, scope_of,
};
use crate::backup::subsites::start_subsites;
use crate::clock::TimeExt;
use crate::format::{DriveCursor, new_snapshot_id};
use crate::jobs::{Halt, Step, StepResult, lock};
use crate::model::WaitReason;
use crate::repository::PageWalk;

const DISCOVERY_LIFE: Duration = Duration::from_secs(60);
const DRIVE_NOT_FOUND_WAIT: Duration = Duration::from_secs(30);
/// Far beyond any page of work that the first attempt may have stored.
const FIRST_PAGE_OF_SECOND_ATTEMPT: u32 = 1 << 30;

/// Takes a waiting run to [`BackupPhase::Running`]. Halts while another job holds the lock, and is
/// safe to repeat after a halt.
pub async fn begin(step: &Step<'_>, run: &mut BackupState) -> StepResult<()> {
    if let Some(until) = run.no_change_check.as_ref().and_then(|check| check.wait_until)
        && until > step.now()
    {
        return Err(Halt::Wait { until, reason: WaitReason::Throttled });
    }
    lock::take(step).await?;
    let owner_was_erased = erased::resume(step, run).await?;
    if let Some(profile) = &run.profile {
        step.repository.record_names(profile, run.discovered_at).await?;
    }
    let (cursor, cursor_etag) = step.repository.read_cursor().await?.unzip();
    let has_lost_base = cursor.as_ref().is_some_and(Result::is_err);
    let cursor = match cursor {
        Some(read) => usable_cursor(step, read, &mut run.summary).await?,
        None => None,
    };
    // After a wait for the lock, the list of drives may be older than the cursor, and lack some.
    let is_outdated = cursor.as_ref().is_some_and(|cursor| cursor.updated_at > run.discovered_at);
    if is_outdated || run.discovered_at.after(DISCOVERY_LIFE) < step.now() {
        run.discovery = step.source().drives(step.repository.owner()).await?;
        run.discovered_at = step.now();
        run.no_change_check = None;
    }
    let check = run.no_change_check.take();
    let check = check.filter(|check| Some(&check.cursor_etag) == cursor_etag.as_ref());
    let mut readers = check.map(|check| check.readers).unwrap_or_default();
    // A snapshot must not be dated later than the first page that it is made from.
    let started_at = if readers.is_empty() { step.now() } else { run.discovered_at };

    let job_id = cursor.as_ref().map(|cursor| cursor.job_id.clone()).unwrap_or_default();
    let scope = scope_of(&run.options);
    let scope_has_changed = cursor.as_ref().is_some_and(|cursor| cursor.scope != scope);
    let watch = cursor.as_ref().map(AttackWatch::of).unwrap_or_default();
    let (last_snapshot, known_drives, earlier_runs) =
        cursor.map(|cursor| (cursor.snapshot, cursor.drives, cursor.runs)).unwrap_or_default();
    // The cursor may be lost, or older than a snapshot that has been copied here.
    let newest = step.repository.snapshot_ids().await?.pop();
    let previous = newest.max(last_snapshot.as_ref().map(|last| last.snapshot_id.clone()));
    let workload = step.repository.owner().workload();
    let params = RunParams {
        snapshot_id: new_snapshot_id(workload, started_at, step.job.id(), previous.as_deref()),
        started_at,
        scope,
        scope_has_changed,
        base: cursor_etag.map(|etag| BaseCursor { job_id, etag }),
        last_snapshot,
        previous_snapshot_id: previous,
        earlier_runs,
        watch,
        owner_was_erased,
        history: None,
    };

    let mut drives = drive_states(step, run, &params, known_drives).await?;
    for drive in drives.iter_mut().filter(|drive| !drive.is_full_listing) {
        if let Some(reader) = readers.remove(drive.id()) {
            drive.reader = reader;
        }
    }
    if let Some(first) = drives.iter_mut().find(|drive| !drive.is_planned())
        && step.repository.has_damage().await?
    {
        first.stage = DriveStage::Repairing { after: None, then: Box::new(first.stage.clone()) };
    }
    start_subsites(step, step.job.id(), run).await?;
    let undated_uploads = step.repository.clear_stale_staging(step.now()).await?;

    if !run.is_second_attempt {
        run.warn_of_what_is_left_out(undated_uploads);
    }
    run.first_summary = Some(run.summary.clone());
    let damaged_snapshots = damaged_snapshots(step, &mut run.summary).await?;
    if run.options.force_full || run.is_second_attempt || !damaged_snapshots.is_empty() {
        for drive in &mut drives {
            drive.base_check = Some(PageWalk::of(drive.base.tree.root_page));
        }
    }
    run.phase = BackupPhase::Running(Box::new(RunProgress {
        params,
        drives,
        next_page: if run.is_second_attempt { FIRST_PAGE_OF_SECOND_ATTEMPT } else { 0 },
        batches: 0,
        findings: BackupFindings { has_lost_base, damaged_snapshots, ..BackupFindings::default() },
        kept: KeptDownloads::default(),
    }));
    Ok(())
}

/// Returns the starting state of each drive that is listed now, or that the cursor has.
async fn drive_states(
    step: &Step<'_>,
    run: &mut BackupState,
    params: &RunParams,
    mut known: Vec<DriveCursor>,
) -> StepResult<Vec<DriveState>> {
    let source = step.source();
    let allowed_feed = source.sharing_feed().await;
    let must_list_all = run.options.force_full || params.scope_has_changed;
    let start = |info, base| {
        let mut drive = DriveState::new(info, base, allowed_feed);
        if must_list_all || !can_follow_link(&drive.base, allowed_feed, params.started_at) {
            drive.start_full_listing();
        }
        drive
    };
    let mut drives = Vec::new();
    for info in &run.discovery.covered {
        let base = known.extract_if(.., |base| base.tree.drive.id == info.id).next();
        drives.push(start(info.clone(), base));
    }
    // A drive that is missing from the list has only been deleted if it gives a 404 itself, twice.
    let mut ask_again_at = None;
    for base in known {
        let mut drive = start(base.tree.drive.clone(), Some(base));
        match source.root_id(drive.id()).await {
            Err(error) if error.is_not_found() => {
                let since = run.missing_drives.entry(drive.id().to_owned()).or_insert(step.now());
                ask_again_at = ask_again_at.max(Some(since.after(DRIVE_NOT_FOUND_WAIT)));
                drive.outcome = DriveOutcome::Gone;
                drive.stage = DriveStage::Planned;
                drive.tree.root_page = None;
            }
            Err(error) if !error.is_local() => return Err(error.into()),
            _ => {}
        }
        drives.push(drive);
    }
    match ask_again_at {
        Some(until) if until > step.now() => {
            Err(Halt::Wait { until, reason: WaitReason::Retrying })
        }
        _ => Ok(drives),
    }
}
