//! Counting what a backup would find, without moving the cursor.

use std::collections::HashMap;

use jiff::Timestamp;

use super::later_changes::MAX_DEPTH;
use super::records::{needs_fetching, record_of};
use crate::error::Result;
use crate::format::{DriveCursor, Record, Scope};
use crate::model::{BackupStatus, DriveStatus};
use crate::repository::{Paths, Repository};
use crate::source::{
    Delta, DeltaReader, NextPage, Source, SourceChange, SourceError, SourceResult,
};

const FAILURES_PER_ROUND: usize = 1000;

/// Returns an owner's last snapshot, and how many changes each drive has that it lacks. Trouble
/// with one drive goes into that drive's status.
pub async fn check_status(
    repository: &Repository,
    source: &dyn Source,
    now: Timestamp,
) -> Result<BackupStatus> {
    let cursor = repository.cursor().await?;
    let (scope, snapshot, mut known) = cursor
        .map(|(cursor, _)| (cursor.scope, cursor.snapshot, cursor.drives))
        .unwrap_or_default();
    let mut snapshot_ids = repository.snapshot_ids().await?;
    let mut fault = None;
    if snapshot.is_some_and(|snapshot| !snapshot_ids.contains(&snapshot.snapshot_id)) {
        fault = Some("the snapshot of its last backup has been deleted");
    }
    let mut last = None;
    while last.is_none()
        && let Some(id) = snapshot_ids.pop()
    {
        match repository.manifest(&id).await {
            Err(damage) if damage.is_corrupt() => {
                fault = Some("the snapshot of its last backup is damaged")
            }
            manifest => last = Some(manifest?),
        }
    }
    let mut drives = Vec::new();
    for drive in source.drives(repository.owner()).await?.covered {
        let base = known.extract_if(.., |base| base.tree.drive.id == drive.id).next();
        let mut status = DriveStatus {
            drive_id: drive.id,
            name: drive.name,
            has_backup: false,
            pending_changes: 0,
            error: None,
        };
        if let Some(base) = base
            && (base.enumerated_at.is_some() || base.delta_link.is_some())
        {
            status.has_backup = true;
            status.error = fault.map(str::to_owned);
            let paths = Paths::new(repository, &base.tree);
            let scope = scope.as_ref();
            match (ChangeCounter { repository, base: &base, paths, scope, now }).count(source).await
            {
                Err(error) if error.is_local() => status.error = Some(error.to_string()),
                count => status.pending_changes = count?,
            }
        }
        drives.push(status);
    }
    drives.extend(known.into_iter().map(|base| DriveStatus {
        drive_id: base.tree.drive.id,
        name: base.tree.drive.name,
        has_backup: true,
        pending_changes: 0,
        error: Some("Graph no longer lists it".to_owned()),
    }));
    Ok(BackupStatus {
        owner: repository.owner().clone(),
        last_backup_at: last.as_ref().map(|last| last.created_at),
        last_snapshot_id: last.map(|last| last.snapshot_id),
        drives,
        graph_cost: source.take_cost(),
    })
}

/// Counts the changes of one drive since its last backup.
struct ChangeCounter<'a> {
    repository: &'a Repository,
    base: &'a DriveCursor,
    paths: Paths<'a>,
    scope: Option<&'a Scope>,
    now: Timestamp,
}

impl ChangeCounter<'_> {
    /// Delta also lists ancestors and repeats, so each item is compared with the tree.
    async fn count(mut self, source: &dyn Source) -> SourceResult<u64> {
        let mut items = self.retries().await?;
        items.extend(self.base.unresolved.iter().map(|id| (id.clone(), Relevance::Pending)));
        let needs_full_listing = || SourceError::broken("the next backup has to list it in full");
        let link = self.base.delta_link.clone().ok_or_else(needs_full_listing)?;
        let drive_id = &self.base.tree.drive.id;
        let mut reader = DeltaReader::new(drive_id, Some(link), None);
        // A full listing does not mention what is deleted.
        let mut least = 0;
        loop {
            let page = match reader.read(source).await? {
                Delta::Page(page) => page,
                Delta::ResyncRequired if least == 0 && !source.has_change_feed(drive_id) => {
                    (reader, least) = (reader.rewound(), 1);
                    continue;
                }
                Delta::ResyncRequired => return Err(needs_full_listing()),
                Delta::Failed(failure) => return Err(SourceError::broken(failure.reason)),
            };
            let count_before = items.len();
            for change in &page.changes {
                let (key, relevance) = self.judge(change).await?;
                items.insert(key, relevance);
            }
            if let Some(failure) = page.folders.failures.first() {
                return Err(SourceError::broken(failure.problem.trim_end_matches('.')));
            }
            for amendment in &page.folders.amendments {
                let tree = self.repository.tree(self.base.tree.root_page);
                if tree.get(amendment.id()).await?.is_some() {
                    items.insert(amendment.id().to_owned(), Relevance::Pending);
                }
            }
            match reader.after(&page, items.len() > count_before) {
                NextPage::At(next) => reader = next,
                NextPage::End => {
                    let count = items.values().filter(|item| item.counts(&items)).count();
                    return Ok(least.max(count as u64));
                }
                NextPage::Loop => return Err(needs_full_listing()),
            }
        }
    }

    /// Returns the failed files that the next backup tries again, by id.
    async fn retries(&mut self) -> Result<HashMap<String, Relevance>> {
        let tree = self.repository.tree(self.base.tree.root_page);
        let mut retries = HashMap::new();
        let mut after = None;
        loop {
            let records = tree.failures(after.as_deref(), FAILURES_PER_ROUND).await?;
            for record in &records {
                if self.is_retried(record) {
                    retries.insert(record.id.clone(), self.judge_place(record).await?);
                }
            }
            match records.into_iter().nth(FAILURES_PER_ROUND - 1) {
                Some(last) => after = Some(last.id),
                None => return Ok(retries),
            }
        }
    }

    /// Returns what tells an entry's item from the others, and whether the entry is a change.
    async fn judge(&mut self, change: &SourceChange) -> Result<(String, Relevance)> {
        let (id, item) = match change {
            // It may stand for any change.
            SourceChange::Malformed(entry) => {
                let key = entry.id.clone().or(entry.name.clone()).unwrap_or_default();
                return Ok((key, Relevance::Pending));
            }
            SourceChange::Upsert(root) if root.is_root() => {
                let is_known = root.id == self.base.tree.root_id;
                let relevance = if is_known { Relevance::Ignored } else { Relevance::Pending };
                return Ok((root.id.clone(), relevance));
            }
            SourceChange::Upsert(item) => (&item.id, Some(item)),
            SourceChange::Remove { id, .. } => (id, None),
        };
        let old = self.repository.tree(self.base.tree.root_page).get(id).await?;
        let new = item.and_then(|item| record_of(item, old.as_ref(), self.now));
        let mut relevance = Relevance::Ignored;
        if let (Some(old), Some(new)) = (&old, &new)
            && self.is_unchanged(old, new)
        {
            return Ok((id.clone(), relevance));
        }
        for record in [old, new].into_iter().flatten() {
            relevance = self.judge_place(&record).await?;
            if matches!(relevance, Relevance::Pending) {
                break;
            }
        }
        Ok((id.clone(), relevance))
    }

    fn is_unchanged(&self, old: &Record, new: &Record) -> bool {
        old.name == new.name
            && old.parent_id == new.parent_id
            && old.file_system_info == new.file_system_info
            && (!new.is_file() || old.seen.is_same_content(&new.seen))
            && old.mail.as_ref().zip(new.mail.as_ref()).is_none_or(|(a, b)| a.is_same_state(b))
            && !self.is_retried(new)
    }

    /// Returns whether a change to an item in this place concerns the backup.
    async fn judge_place(&mut self, record: &Record) -> Result<Relevance> {
        let Some(scope) = self.scope else { return Ok(Relevance::Pending) };
        let place = self.paths.of(record).await?;
        Ok(match place.lost_under {
            Some(folder) => Relevance::AsForFolder(folder),
            None if scope.touches(&place.path) => Relevance::Pending,
            None => Relevance::Ignored,
        })
    }

    fn is_retried(&self, record: &Record) -> bool {
        record.failure.is_some() && needs_fetching(record, false, self.now)
    }
}

/// Whether the next backup has work with an item.
enum Relevance {
    Pending,
    /// Unchanged, or outside the scope.
    Ignored,
    /// It lies in a folder that is new too, so whether it is in the scope depends on where that is.
    AsForFolder(String),
}

impl Relevance {
    /// What cannot be placed might be in the scope, and counts.
    fn counts(&self, all: &HashMap<String, Self>) -> bool {
        let chain = std::iter::successors(Some(self), |item| match item {
            Self::AsForFolder(id) => all.get(id),
            _ => None,
        });
        !chain.take(MAX_DEPTH).any(|item| matches!(item, Self::Ignored))
    }
}
