//! Reading the outcome of a run off a drive's trees: what has changed, what is lost, and what is
//! not stored.

use crate::backup::state::{BackupFindings, DriveState, NotebookStats, RunParams};
use crate::crypto::Checksum;
use crate::error::Result;
use crate::format::{Change, Kind, Record};
use crate::jobs::Step;
use crate::model::{BackupSummary, ChangeType, FailedItem, NextAttempt, Workload, extend_listed};
use crate::repository::{Difference, Paths, Place};

/// Compares a drive's new tree with the last run's, a round at a time.
pub struct TreeDiff<'a> {
    step: &'a Step<'a>,
    params: &'a RunParams,
    drive: &'a mut DriveState,
    findings: &'a mut BackupFindings,
    summary: &'a mut BackupSummary,
    old_paths: Paths<'a>,
    new_paths: Paths<'a>,
}

impl<'a> TreeDiff<'a> {
    /// Prepares for one round, which writes to the drive, the findings and the summary.
    pub fn new(
        step: &'a Step<'a>,
        params: &'a RunParams,
        drive: &'a mut DriveState,
        findings: &'a mut BackupFindings,
        summary: &'a mut BackupSummary,
    ) -> Self {
        let old_paths = Paths::new(&step.repository, &drive.base.tree);
        let new_paths = Paths::new(&step.repository, &drive.tree);
        Self { step, params, drive, findings, summary, old_paths, new_paths }
    }

    /// Adds one round of differences to the run's changes. Returns where to go on, or `None` at the
    /// end.
    pub async fn note_changes(&mut self, position: Option<&str>) -> Result<Option<String>> {
        let limit = self.step.limits.items_per_round;
        let base = self.step.repository.tree(self.drive.base.tree.root_page);
        let tree = self.step.repository.tree(self.drive.tree.root_page);
        let differences = tree.differences(base, position, limit).await?;
        let next = differences.get(limit - 1).map(|last| last.position.clone());
        for difference in differences {
            self.note_difference(difference).await?;
        }
        if next.is_none() {
            self.review_lost_folders().await?;
        }
        Ok(next)
    }

    /// Adds one round of the files that are not stored to the summary. Returns where to go on, or
    /// `None` at the end.
    pub async fn note_failures(&mut self, after: Option<&str>) -> Result<Option<String>> {
        let limit = self.step.limits.items_per_round;
        let records =
            self.step.repository.tree(self.drive.tree.root_page).failures(after, limit).await?;
        for record in &records {
            let place = self.new_paths.of(record).await?;
            let Some(failure) = record.failure.clone() else { continue };
            if !self.is_in_scope(record, &place) || !self.is_to_be_named(record).await? {
                continue;
            }
            if failure.is_fallback {
                self.drive.has_fallbacks = true;
                self.summary.warn(format!("{}: {}.", place.path, failure.reason));
                continue;
            }
            if let Some(notebook) = self.notebook(&place)
                && !failure.versions_only
            {
                extend_listed(&mut notebook.failed, [record.name.clone()]);
            }
            let item = FailedItem {
                drive_id: self.drive.tree.drive.id.clone(),
                file_id: record.id.clone(),
                name: record.name.clone(),
                folder: self.folder_of(&place),
                path: place.path,
                reason: failure.reason,
                attempts: failure.attempts,
                first_failed_at: failure.first_failed_at,
                retry: failure.retry,
                permanently_skipped: failure.retry != NextAttempt::NextRun,
                versions_only: failure.versions_only,
            };
            self.summary.errors += 1;
            extend_listed(&mut self.summary.failed_items, [item]);
        }
        Ok(records.get(limit - 1).map(|last| last.id.clone()))
    }

    async fn note_difference(&mut self, Difference { old, new, .. }: Difference) -> Result<()> {
        self.drive.tree.totals.replace(
            old.as_ref().and_then(Record::stored_size),
            new.as_ref().and_then(Record::stored_size),
        );
        let lacks = |it: &Option<Record>| u64::from(it.as_ref().is_some_and(|it| it.lacks_history));
        let count = &mut self.drive.tree.files_lacking_history;
        *count = count.saturating_add(lacks(&new)).saturating_sub(lacks(&old));
        let old = with_place(&mut self.old_paths, old).await?;
        let new = with_place(&mut self.new_paths, new).await?;
        match (&old, &new) {
            (_, Some((_, place))) => self.drive.tree.lost.extend(place.lost_under.clone()),
            // A full listing can leave out a folder and keep what is in it.
            (Some((folder, _)), None)
                if !folder.is_file() && self.has_children(&folder.id).await? =>
            {
                self.drive.tree.lost.insert(folder.id.clone());
            }
            _ => {}
        }
        if !old.iter().chain(&new).any(|(record, place)| self.is_in_scope(record, place)) {
            return Ok(());
        }

        if let (Some((old, _)), Some((new, _))) = (&old, &new) {
            self.findings.sharing_has_changed |= old.sharing != new.sharing;
        }
        // A file whose content was never stored is in no snapshot's changes.
        let is_held = |(record, _): &(Record, Place)| !record.is_file() || record.content.is_some();
        let (change_type, previous_path, (record, place)) =
            match (old.filter(is_held), new.filter(is_held)) {
                (None, None) => return Ok(()),
                (None, Some(new)) => (ChangeType::Created, None, new),
                (Some((record, place)), None) => {
                    (ChangeType::Deleted, None, (Record { content: None, ..record }, place))
                }
                (Some((old, old_place)), Some(new)) => {
                    let has_moved = (&old.parent_id, &old.name) != (&new.0.parent_id, &new.0.name);
                    let states = old.mail.as_ref().zip(new.0.mail.as_ref());
                    // Some of a mailbox's items are read again without a sign of change.
                    let is_reread = states.is_some() && checksum(&old) == checksum(&new.0);
                    let is_updated = (self.was_fetched(&new.0) && !is_reread)
                        || old.content_times() != new.0.content_times()
                        || states.is_some_and(|(old, new)| !old.is_same_state(new));
                    match (is_updated, has_moved) {
                        (false, false) => return Ok(()),
                        (false, true) => (ChangeType::Moved, Some(old_place.path), new),
                        (true, true) => (ChangeType::Updated, Some(old_place.path), new),
                        (true, false) => (ChangeType::Updated, None, new),
                    }
                }
            };
        self.summary.items_moved += u64::from(previous_path.is_some());
        self.summary.items_deleted += u64::from(change_type == ChangeType::Deleted);
        if self.was_fetched(&record)
            && let Some(notebook) = self.notebook(&place)
        {
            notebook.stored += 1;
        }
        // A notebook's root is a change worth a snapshot, but is never listed as one.
        if record.kind == Kind::Notebook {
            self.findings.changes.count += 1;
            return Ok(());
        }
        let drive_id = self.drive.tree.drive.id.clone();
        let change = Change { change_type, drive_id, path: place.path, previous_path, record };
        self.findings.changes.push(&self.step.repository, change).await
    }

    /// Keeps the ids that still have children which cannot be reached from the root.
    async fn review_lost_folders(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.drive.tree.lost) {
            if self.has_children(&id).await? {
                self.drive.tree.lost.extend(self.new_paths.folder(&id).await?.lost_under);
            }
        }
        // If the orphans' folder went with one further up, no tombstone will name it.
        self.drive.is_in_doubt |= !self.drive.tree.lost.is_subset(&self.drive.base.tree.lost);
        if !self.drive.tree.lost.is_empty() {
            self.summary.warn(format!(
                "{}: the contents of {} folder(s) that Graph did not list are under /lost+found.",
                self.drive.name(),
                self.drive.tree.lost.len()
            ));
        }
        Ok(())
    }

    /// A history job names only its own failures, since its result is added to the backup's, and
    /// not those of deleted files.
    async fn is_to_be_named(&self, failed: &Record) -> Result<bool> {
        if self.params.history.is_none() {
            return Ok(true);
        }
        if failed.failure.as_ref().is_some_and(|failure| failure.not_found) {
            return Ok(false);
        }
        let base = self.step.repository.tree(self.drive.base.tree.root_page);
        Ok(base.get_near(&failed.id, &failed.parent_id).await?.is_some_and(|it| it.lacks_history))
    }

    async fn has_children(&self, id: &str) -> Result<bool> {
        let tree = self.step.repository.tree(self.drive.tree.root_page);
        Ok(tree.next_child(id, None).await?.is_some())
    }

    /// Returns the folder that a file is in. It starts with the drive's name, but for a OneDrive.
    fn folder_of(&self, place: &Place) -> String {
        let drive = &self.drive.tree.drive;
        let folder = place.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        if self.step.repository.owner().workload() == Workload::Site || !drive.is_primary {
            format!("/{}{folder}", drive.name)
        } else if folder.is_empty() {
            "/".to_owned()
        } else {
            folder.to_owned()
        }
    }

    fn was_fetched(&self, record: &Record) -> bool {
        record.was_fetched_for(&self.params.snapshot_id)
    }

    fn is_in_scope(&self, record: &Record, place: &Place) -> bool {
        let scope = self.params.scope.as_ref();
        scope.is_none_or(|scope| {
            if record.is_file() { scope.contains(&place.path) } else { scope.touches(&place.path) }
        })
    }

    fn notebook(&mut self, place: &Place) -> Option<&mut NotebookStats> {
        let path = place.notebook.clone()?;
        let entry = self.findings.notebooks.entry(format!("{}{path}", self.drive.tree.drive.id));
        Some(entry.or_insert_with(|| NotebookStats { path, ..NotebookStats::default() }))
    }
}

async fn with_place(
    paths: &mut Paths<'_>,
    record: Option<Record>,
) -> Result<Option<(Record, Place)>> {
    let Some(record) = record else { return Ok(None) };
    let place = paths.of(&record).await?;
    Ok(Some((record, place)))
}

fn checksum(record: &Record) -> Option<Checksum> {
    record.content.as_ref().map(|content| content.checksum)
}
