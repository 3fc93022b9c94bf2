//! Recording permissions. Planning marks the items that may have their own list as pending, and
//! this reads those lists once the content is stored. One that cannot be read stays pending, and
//! costs the run nothing else.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::backup::records::put_edits;
use crate::backup::state::{BackupFindings, DriveState, RunParams, SharingStage, SharingState};
use crate::clock::TimeExt;
use crate::error::Result;
use crate::format::{AccessList, DriveSharing, Record, Sharing};
use crate::jobs::{Step, StepResult};
use crate::model::BackupSummary;
use crate::repository::Tree;
use crate::source::SourceError;

/// How long a snapshot waits for permissions. The next run goes on with the rest.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const ATTEMPTS: u32 = 3;
const MAX_FAILURES_IN_A_ROW: u32 = 3;
/// This many lists that only repeat their parent's, if they are most of those read, show that delta
/// does not single out scopes.
const SUSPECT_COPIES: u32 = 5;
const SIBLINGS_SAMPLED: usize = 5;
const ITEMS_SAMPLED: usize = 200;
/// The cost would otherwise follow the number of files.
const MAX_READS_WHEN_UNCLEAR: u32 = 20;

/// Does one round of the work, on a drive whose tree is otherwise finished.
pub async fn record_sharing(
    step: &Step<'_>,
    params: &RunParams,
    drive: &mut DriveState,
    findings: &mut BackupFindings,
    summary: &mut BackupSummary,
) -> StepResult<()> {
    let until = *findings.sharing_until.get_or_insert(step.now().after(TIME_LIMIT));
    let mut recorder = SharingRecorder { step, drive, summary, until };
    match recorder.drive.sharing.stage.clone() {
        SharingStage::Root => findings.sharing_has_changed |= recorder.read_root(params).await?,
        SharingStage::Reading { after } => recorder.read_pending(after).await?,
        SharingStage::Marking { after } => recorder.mark_below(after).await?,
        SharingStage::Done => {}
    }
    Ok(())
}

struct SharingRecorder<'a> {
    step: &'a Step<'a>,
    drive: &'a mut DriveState,
    summary: &'a mut BackupSummary,
    until: Timestamp,
}

/// What came of asking for a list.
enum ListRead {
    List(AccessList),
    /// The application may not see all of it.
    Hidden,
    Failed,
}

impl<'a> SharingRecorder<'a> {
    fn tree(&self) -> Tree<'a> {
        self.step.repository.tree(self.drive.tree.root_page)
    }

    /// Delta may never report a change at the root, so that is read whenever anything else has
    /// changed. Returns whether there is news for a snapshot.
    async fn read_root(&mut self, params: &RunParams) -> StepResult<bool> {
        let DriveState { base, tree, sharing, .. } = &*self.drive;
        let is_full_listing = self.drive.is_full_listing;
        let hints = sharing.hints;
        let earlier = base.tree.sharing.clone();
        let has_news =
            is_full_listing || tree.root_page != base.tree.root_page || hints.root_may_have_changed;
        let is_due = has_news || hints.was_refused || base.has_unread_sharing;
        if !is_due || self.drive.new_delta_link().is_none() {
            self.drive.sharing.stage = SharingStage::Done;
            return Ok(false);
        }
        let mut recorded = match &earlier {
            Some(earlier) if !is_full_listing => earlier.clone(),
            _ => DriveSharing {
                root: earlier.as_ref().map(|earlier| earlier.root.clone()).unwrap_or_default(),
                listed_at: params.started_at,
                follows_changes: sharing.follows_changes(),
                scopes_are_unclear: false,
                inheritance_is_confirmed: earlier
                    .as_ref()
                    .is_some_and(|earlier| earlier.inheritance_is_confirmed),
            },
        };
        let root_id = tree.root_id.clone();
        recorded.root = match self.read(&root_id).await? {
            ListRead::List(list) => {
                self.note_change(&root_id, &recorded.root, &list);
                Sharing::Own(list)
            }
            ListRead::Hidden => {
                self.drive.sharing.has_stopped = true;
                recorded.root.to_pending(false)
            }
            ListRead::Failed => recorded.root.to_pending(false),
        };
        // A root that is shared is marked so in delta, unless the service is leaving the marks out.
        let has_lost_marks = is_full_listing
            && hints.root_is_unmarked
            && recorded.root.list().is_none_or(AccessList::can_be_narrowed);
        recorded.scopes_are_unclear |= hints.was_refused || has_lost_marks;
        recorded.follows_changes &= !hints.was_refused;
        let summed_up =
            |it: &DriveSharing| (it.root.clone(), it.follows_changes, it.scopes_are_unclear);
        let has_changed = earlier.as_ref().map(summed_up) != Some(summed_up(&recorded));
        self.drive.tree.sharing = Some(recorded);
        self.drive.sharing.stage = SharingStage::Reading { after: None };
        Ok(has_changed)
    }

    /// Reads the lists of one round of pending items.
    async fn read_pending(&mut self, after: Option<String>) -> StepResult<()> {
        self.test_inheritance().await?;
        let tree = self.tree();
        let limit = self.step.limits.items_per_round;
        let records = if self.drive.sharing.has_stopped {
            Vec::new()
        } else {
            tree.pending(after.as_deref(), limit).await?
        };
        let Some(last_id) = records.last().map(|last| last.id.clone()) else {
            let has_changes = !self.drive.sharing.changed_folders.is_empty();
            self.drive.sharing.stage = if has_changes {
                SharingStage::Marking { after: None }
            } else {
                SharingStage::Done
            };
            return Ok(());
        };
        let mut pending = Vec::new();
        for record in records {
            pending.push((tree.ancestors(&record).await?, record));
        }
        // Parents first, since a list is compared with the one above it.
        pending.sort_by_key(|(ancestors, _)| ancestors.len());
        let mut edits = BTreeMap::new();
        let mut halted = Ok(());
        let mut remaining = pending.into_iter().peekable();
        while let Some((ancestors, record)) = remaining.next() {
            match self.read(&record.id).await {
                Ok(ListRead::List(list)) => {
                    let sharing = self.judge(&record, list, &ancestors, &edits).await?;
                    edits.insert(record.id.clone(), Record { sharing, ..record });
                    if remaining.peek().is_some() {
                        halted = self.step.yield_if_late();
                    }
                }
                Ok(ListRead::Hidden | ListRead::Failed) => {}
                Err(halt) => halted = Err(halt),
            }
            if halted.is_err() {
                break;
            }
        }
        // What has been read is no longer pending, so a round that is cut short goes on from the
        // same place.
        self.put(edits.into_values()).await?;
        halted?;
        self.drive.sharing.stage = SharingStage::Reading { after: Some(last_id) };
        Ok(())
    }

    /// Reads the list of one item that delta has not marked, below a shared list. It is shared too
    /// if delta marks only scopes, and closed if delta marks whatever is shared.
    async fn test_inheritance(&mut self) -> StepResult<()> {
        let is_due = self.drive.tree.sharing.as_ref().is_some_and(|recorded| {
            !recorded.follows_changes
                && !recorded.scopes_are_unclear
                && (self.drive.is_full_listing || !recorded.inheritance_is_confirmed)
        });
        if !is_due || self.drive.sharing.has_tested_inheritance {
            return Ok(());
        }
        let Some(id) = self.unmarked_item().await? else { return Ok(()) };
        let read = self.read(&id).await?;
        self.drive.sharing.has_tested_inheritance = true;
        if let (ListRead::List(list), Some(recorded)) = (read, &mut self.drive.tree.sharing) {
            recorded.inheritance_is_confirmed = list.is_shared();
            recorded.scopes_are_unclear = !list.is_shared();
        }
        Ok(())
    }

    /// Returns an item that this run has listed without a mark, and that seems to inherit a shared
    /// list.
    async fn unmarked_item(&self) -> Result<Option<String>> {
        let (tree, drive) = (self.tree(), &self.drive.tree);
        let is_shared = |sharing: &Sharing| matches!(sharing, Sharing::Own(it) if it.is_shared());
        let is_root_shared = drive.sharing.as_ref().is_some_and(|it| is_shared(&it.root));
        if !self.drive.is_full_listing {
            let base = self.step.repository.tree(self.drive.base.tree.root_page);
            let changed = tree.differences(base, None, ITEMS_SAMPLED).await?;
            for record in changed.into_iter().filter_map(|difference| difference.new) {
                if record.sharing != Sharing::Inherited {
                    continue;
                }
                let ancestors = tree.ancestors(&record).await?;
                let scope = ancestors.iter().find(|folder| folder.sharing != Sharing::Inherited);
                if scope.map_or(is_root_shared, |scope| is_shared(&scope.sharing)) {
                    return Ok(Some(record.id));
                }
            }
            return Ok(None);
        }
        let scopes = tree.scopes(None, ITEMS_SAMPLED).await?;
        let shared = scopes.iter().filter(|scope| !scope.is_file() && is_shared(&scope.sharing));
        let root = if is_root_shared { Some(&drive.root_id) } else { None };
        for folder_id in root.into_iter().chain(shared.map(|folder| &folder.id)) {
            if let Some(id) = self.inheriting_child(folder_id, ITEMS_SAMPLED).await? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Returns what a list says of a pending item. `read` has the records that this round has
    /// settled.
    async fn judge(
        &mut self,
        record: &Record,
        list: AccessList,
        ancestors: &[Record],
        read: &BTreeMap<String, Record>,
    ) -> Result<Sharing> {
        let root = self.drive.tree.sharing.iter().map(|recorded| &recorded.root);
        let above = ancestors
            .iter()
            .map(|folder| &read.get(&folder.id).unwrap_or(folder).sharing)
            .chain(root);
        let above: Vec<&Sharing> =
            above.filter(|sharing| **sharing != Sharing::Inherited).collect();
        let is_as_parent =
            matches!(above.first(), Some(Sharing::Own(parent)) if parent.is_same_access(&list));
        let inherits =
            is_as_parent && matches!(record.sharing, Sharing::Pending { may_inherit: true, .. });
        let is_copy = above
            .iter()
            .find_map(|sharing| sharing.list())
            .is_some_and(|it| it.is_same_access(&list));
        if !record.is_file() && (!inherits || record.sharing.list().is_some()) {
            self.note_change(&record.id, &record.sharing, &list);
        }
        if inherits {
            return Ok(Sharing::Inherited);
        }
        let may_be_ignored = !self.drive.sharing.follows_changes();
        if may_be_ignored
            && is_copy
            && list.is_shared()
            && self.inheriting_child(&record.parent_id, SIBLINGS_SAMPLED).await?.is_none()
        {
            let SharingState { suspect_copies, reads, .. } = &mut self.drive.sharing;
            *suspect_copies += 1;
            if let Some(recorded) = &mut self.drive.tree.sharing {
                recorded.scopes_are_unclear |=
                    *suspect_copies >= SUSPECT_COPIES && *suspect_copies * 2 > *reads;
            }
        }
        Ok(Sharing::Own(list))
    }

    /// Returns one of a folder's first `limit` items that is recorded as inheriting.
    async fn inheriting_child(&self, folder_id: &str, limit: usize) -> Result<Option<String>> {
        let mut after = None;
        for _ in 0..limit {
            match self.tree().next_child(folder_id, after.as_deref()).await? {
                Some(child) if child.sharing == Sharing::Inherited => return Ok(Some(child.id)),
                Some(child) => after = Some(child.id),
                None => break,
            }
        }
        Ok(None)
    }

    /// A full listing has already made every scope pending.
    fn note_change(&mut self, folder_id: &str, old: &Sharing, new: &AccessList) {
        if !self.drive.is_full_listing && old.list().is_none_or(|old| !old.is_same_access(new)) {
            self.drive.sharing.changed_folders.insert(folder_id.to_owned());
        }
    }

    /// Makes one round of the scopes below the changed folders pending.
    async fn mark_below(&mut self, after: Option<String>) -> Result<()> {
        let tree = self.tree();
        let scopes = tree.scopes(after.as_deref(), self.step.limits.items_per_round).await?;
        let Some(last_id) = scopes.last().map(|last| last.id.clone()) else {
            self.drive.sharing.changed_folders.clear();
            self.drive.sharing.stage = SharingStage::Reading { after: None };
            return Ok(());
        };
        let changed = &self.drive.sharing.changed_folders;
        let mut marked = Vec::new();
        for record in scopes.into_iter().filter(|record| !record.sharing.is_pending()) {
            let ancestors = tree.ancestors(&record).await?;
            if ancestors.iter().chain([&record]).any(|item| changed.contains(&item.parent_id)) {
                marked.push(Record { sharing: record.sharing.to_pending(false), ..record });
            }
        }
        self.put(marked).await?;
        self.drive.sharing.stage = SharingStage::Marking { after: Some(last_id) };
        Ok(())
    }

    async fn put(&mut self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        self.drive.tree.root_page = self.tree().apply(put_edits(records)).await?;
        Ok(())
    }

    /// Reads an item's list. Only a wait that the snapshot can afford is an error.
    async fn read(&mut self, item_id: &str) -> StepResult<ListRead> {
        let is_unclear =
            self.drive.tree.sharing.as_ref().is_some_and(|recorded| recorded.scopes_are_unclear);
        self.drive.sharing.has_stopped |=
            is_unclear && self.drive.sharing.reads >= MAX_READS_WHEN_UNCLEAR;
        if self.drive.sharing.has_stopped {
            return Ok(ListRead::Failed);
        }
        // The first read is always tried, so that one drive with many scopes cannot leave the
        // others unknown.
        if self.drive.sharing.reads > 0 && self.step.now() > self.until {
            return Ok(self.stop("there was not time for them all"));
        }
        let source = self.step.source().briefly(ATTEMPTS);
        let grants = match source.grants(self.drive.id(), item_id).await {
            Err(wait @ SourceError::Wait { until, .. }) if until <= self.until => {
                return Err(wait.into());
            }
            grants => grants,
        };
        let sharing = &mut self.drive.sharing;
        sharing.reads += 1;
        Ok(match grants {
            Ok(grants) => {
                sharing.failures_in_a_row = 0;
                grants.map_or(ListRead::Hidden, |grants| ListRead::List(AccessList::new(grants)))
            }
            // The item may have been deleted since it was listed. The next run hears of that, or
            // asks again.
            Err(error) if error.is_not_found() => {
                sharing.is_unfinished = true;
                ListRead::Failed
            }
            Err(SourceError::Wait { .. }) => self.stop("Graph is busy"),
            Err(error)
                if error.is_local() && sharing.failures_in_a_row + 1 < MAX_FAILURES_IN_A_ROW =>
            {
                sharing.failures_in_a_row += 1;
                self.leave_unfinished(&error.to_string());
                ListRead::Failed
            }
            Err(error) => self.stop(&error.to_string()),
        })
    }

    fn stop(&mut self, why: &str) -> ListRead {
        self.drive.sharing.has_stopped = true;
        self.leave_unfinished(why);
        ListRead::Failed
    }

    fn leave_unfinished(&mut self, why: &str) {
        if !self.drive.sharing.is_unfinished {
            self.drive.sharing.is_unfinished = true;
            let name = self.drive.name();
            self.summary.warn(format!(
                "{name}: some permissions were not read ({why}). The next backup reads them."
            ));
        }
    }
}
