//! Finding out on admission that nothing has changed, which is how most runs go.
//!
//! Such a run takes no lock, keeps no checkpoint and reads no tree. Its one write renews the
//! cursor's links and log, on its ETag, and a run that has taken the lock meanwhile writes over
//! that. Whatever is out of the ordinary is left to a whole run, which goes on with the same
//! readers.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::backup::history::is_followed_by_history;
use crate::backup::provision::require_locks;
use crate::backup::state::{BackupState, NoChangeCheck, can_follow_link, scope_of};
use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::{Cursor, DriveCursor, EndedRun, SharingFeed};
use crate::jobs::{Admission, Admitted, StepResult};
use crate::model::NoSnapshotReason;
use crate::repository::{KeyCache, Repository, lock_for};
use crate::source::{Delta, DeltaPage, DeltaReader, Source, SourceChange, SourceError};
use crate::store::Put;

/// The warning that names them has to fit in a ledger row.
const MAX_SUBSITES: usize = 100;
/// Nothing here is checkpointed, so a site with many libraries is left to a whole run.
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Returns the job as done if there is nothing to do. Otherwise leaves what it has read in `run`.
pub async fn finish_if_unchanged(
    admission: &Admission<'_>,
    source: &dyn Source,
    repository: &Repository,
    run: &mut BackupState,
) -> StepResult<Option<Admitted>> {
    let (mut cursor, etag) = match repository.cursor().await {
        Ok(Some(found)) => found,
        Err(error) if error.is_transient() => return Err(error.into()),
        Ok(None) | Err(_) => return Ok(None),
    };
    let now = admission.services.now();
    let allowed_feed = source.sharing_feed().await;
    if !is_a_repeat_of(&cursor, run, allowed_feed, now)
        || !is_in_order(repository, &cursor, run).await?
    {
        return Ok(None);
    }
    let check = run.no_change_check.insert(NoChangeCheck {
        cursor_etag: etag.clone(),
        readers: BTreeMap::new(),
        wait_until: None,
    });
    let mut warnings = Vec::new();
    for drive in &mut cursor.drives {
        if admission.services.now() > now.after(TIME_LIMIT) {
            return Ok(None);
        }
        let id = &drive.tree.drive.id;
        let mut reader = DeltaReader::new(id, drive.delta_link.clone(), drive.sharing_feed);
        let next_link = match reader.peek(source).await {
            Ok(Delta::Page(page)) if shows_no_change(page, drive) => {
                warnings.extend(page.folders.warnings.iter().cloned());
                Some(page.link.clone())
            }
            Ok(_) => None,
            Err(SourceError::Wait { until, .. }) => {
                check.wait_until = Some(until);
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        check.readers.insert(id.clone(), reader);
        if next_link.is_none() {
            return Ok(None);
        }
        drive.delta_link = next_link;
    }
    admission.known_store.require_conditions(repository.store()).await?;
    require_locks(admission, &run.options).await?;
    KeyCache::unhide(repository.store()).await?;
    let undated_uploads = repository.clear_stale_staging(now).await?;
    cursor.runs.record(EndedRun { at: now, failures: 0 }, []);
    if repository.replace_cursor(&cursor, Some(etag)).await? == Put::Rejected {
        return Ok(None);
    }

    run.warn_of_what_is_left_out(undated_uploads);
    warnings.into_iter().for_each(|warning| run.summary.warn(warning));
    run.summary.set_lock(cursor.lock);
    run.summary.history_pending = cursor.files_lacking_history();
    let reason = match cursor.snapshot {
        Some(_) => NoSnapshotReason::NoChanges,
        None => NoSnapshotReason::NoContent,
    };
    Ok(Some(run.end_early(repository, reason)))
}

/// Whether the first page of a drive's changes is also the last, and holds nothing but the root.
fn shows_no_change(page: &DeltaPage, drive: &DriveCursor) -> bool {
    // Where sharing is followed, the root alone may stand for a grant that it has lost: that can
    // come unmarked.
    let follows_sharing = drive.sharing_feed == Some(SharingFeed::Changes);
    let is_no_news = |change: &SourceChange| match change {
        SourceChange::Upsert(item) => {
            item.is_root() && item.id == drive.tree.root_id && !follows_sharing
        }
        _ => false,
    };
    let is_refusal_recorded = drive.tree.sharing.as_ref().is_some_and(|it| it.scopes_are_unclear);
    page.is_last
        && (!page.is_sharing_refused || is_refusal_recorded)
        && page.folders.amendments.is_empty()
        && page.folders.failures.is_empty()
        && page.changes.iter().all(is_no_news)
}

/// Whether the last run was asked the same, found the same drives, and left nothing undone.
fn is_a_repeat_of(
    cursor: &Cursor,
    run: &BackupState,
    allowed_feed: Option<SharingFeed>,
    now: Timestamp,
) -> bool {
    let BackupState { options, discovery, subsites, summary, .. } = run;
    let lock = options.retention().map(|retention| lock_for(retention, now, cursor.lock));
    let max_subsites = if options.include_subsites { 0 } else { MAX_SUBSITES };
    let is_asked_the_same = !options.force_full
        && cursor.scope == scope_of(options)
        && cursor.lock == lock
        && subsites.len() <= max_subsites;
    let was_whole = cursor.runs.recent.last().is_some_and(|last| last.failures == 0)
        && match &cursor.snapshot {
            Some(last) => last.healthy && !last.is_outdated,
            None => cursor.drives.iter().all(|drive| drive.tree.root_page.is_none()),
        };
    let has_the_same_drives = cursor.drives.len() == discovery.covered.len()
        && cursor.drives.iter().all(|drive| {
            discovery.covered.contains(&drive.tree.drive)
                && drive.tree.lost.is_empty()
                && drive.unresolved.is_empty()
                && !drive.has_unread_sharing
                && !drive.has_fallbacks
                && can_follow_link(drive, allowed_feed, now)
        });
    summary.errors == 0
        && cursor.incident.is_none()
        && (cursor.files_lacking_history() == 0 || !is_followed_by_history(options))
        && is_asked_the_same
        && was_whole
        && has_the_same_drives
}

/// Whether the store is as the cursor says, and nobody else is at work on it.
async fn is_in_order(repository: &Repository, cursor: &Cursor, run: &BackupState) -> Result<bool> {
    let lease = repository.read_lease().await?;
    if lease.damage.is_some()
        || lease.body.is_some_and(|lease| lease.holder.is_some())
        || repository.has_damage().await?
    {
        return Ok(false);
    }
    let has_the_snapshot = match (&cursor.snapshot, cursor.lock) {
        (Some(last), None) => repository.has_sound_manifest(&last.snapshot_id).await?,
        (Some(last), Some(lock)) => {
            repository.is_locked_with_its_key(&last.snapshot_id, lock).await?
        }
        (None, _) => repository.snapshot_ids().await?.is_empty(),
    };
    let Some(profile) = &run.profile else { return Ok(has_the_snapshot) };
    match repository.names().await {
        Err(error) if error.is_unreadable() => Ok(false),
        names => Ok(has_the_snapshot && names?.is_some_and(|names| names.profile == *profile)),
    }
}
