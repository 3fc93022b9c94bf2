//! Composing a drive's next page: of repairs, of earlier failures, of what delta lists, or of what
//! lies in the scope.

use super::arrivals::add_arrivals;
use super::entries::{CheckedEntry, CheckedPage, LiveEntry, check_page};
use super::page::{PlanNotes, PlanPage, PlanStep};
use super::scope_changes::changes_in_scope;
use super::seen_items::SeenItems;
use crate::backup::records::{needs_fetching, record_of};
use crate::backup::state::{DriveStage, DriveState, RunParams, ScopeWalk, SharingHints};
use crate::backup::work::{FetchPurpose, FetchTask};
use crate::error::{Error, Result};
use crate::format::{DriveCursor, Record, Sharing, Totals};
use crate::jobs::{Step, StepResult, WorkItem, WorkPage, lock};
use crate::model::{BackupOptions, VersionPolicy};
use crate::repository::{Edit, RunMap, Walk};
use crate::source::{Delta, DeltaPage, NextPage, Source, SourceError, SourceItem, SourceResult};

/// Composes one page for one drive. It changes no state: the page says what comes next.
pub struct Planner<'a> {
    pub step: &'a Step<'a>,
    pub source: &'a dyn Source,
    pub options: &'a BackupOptions,
    pub params: &'a RunParams,
    pub drive: &'a DriveState,
    pub seen: &'a SeenItems,
    pub kept: Option<&'a RunMap>,
}

impl Planner<'_> {
    /// Whether the drive is about to hand out earlier failures, and has none. That only depends on
    /// the base, so it needs no page.
    pub async fn has_nothing_to_retry(&self) -> StepResult<bool> {
        let base = self.step.repository.tree(self.drive.base.tree.root_page);
        Ok(matches!(self.drive.stage, DriveStage::Retrying { .. })
            && (self.params.scope.is_some() || base.failures(None, 1).await?.is_empty()))
    }

    /// Returns the next page of the drive's stage. A failure of this drive alone is a page too.
    pub async fn compose(&self) -> StepResult<PlanPage> {
        match &self.drive.stage {
            DriveStage::Repairing { after, then } => self.repairs(after.as_deref(), then).await,
            DriveStage::Retrying { after } => self.retries(after.as_deref()).await,
            DriveStage::Listing => match self.changes().await {
                Err(error) if error.is_local() => Ok(self.decision(PlanStep::Failed(error.into()))),
                page => Ok(page?),
            },
            DriveStage::Selecting(walk) => self.selection(walk.clone()).await,
            DriveStage::FillingHistory { after } => self.history(after.as_deref()).await,
            _ => Err(Error::internal("a drive that is planned was planned again").into()),
        }
    }

    fn page(&self, work: Vec<FetchTask>, next: PlanStep) -> PlanPage {
        WorkPage::new(work, PlanNotes::then(next), &self.step.limits)
    }

    fn decision(&self, next: PlanStep) -> PlanPage {
        self.page(Vec::new(), next)
    }

    fn needs_fetching(&self, record: &Record) -> bool {
        let force = self.options.force_full && !record.was_fetched_for(&self.params.snapshot_id);
        needs_fetching(record, force, self.params.started_at)
    }

    fn versions(&self) -> VersionPolicy {
        if self.step.repository.has_indexes() { self.options.versions } else { VersionPolicy::None }
    }

    /// `listed` is the item as delta has just listed it. Without that, a file that failed before is
    /// read again by its worker.
    fn task(&self, record: Record, listed: Option<&SourceItem>) -> FetchTask {
        FetchTask {
            drive_id: self.drive.id().to_owned(),
            snapshot_id: self.params.snapshot_id.clone(),
            url: listed.and_then(|item| item.download_url.clone()),
            listed_at: self.step.now(),
            is_outdated: listed.is_none() && record.failure.is_some(),
            force: self.options.force_full,
            versions: self.versions(),
            owner_was_erased: self.params.owner_was_erased,
            purpose: FetchPurpose::Backup,
            kept: self.kept.cloned(),
            record,
        }
    }

    async fn repairs(&self, after: Option<&str>, then: &DriveStage) -> StepResult<PlanPage> {
        let repairs = self.step.repository.repairs(after, self.step.limits.items_per_round).await?;
        let blobs = repairs.blobs.into_iter().map(|damage| FetchTask {
            drive_id: damage.drive_id,
            versions: VersionPolicy::None,
            purpose: FetchPurpose::RepairBlob,
            ..self.task(damage.record, None)
        });
        let indexes = repairs.indexes.into_iter().map(|damage| FetchTask {
            drive_id: damage.drive_id.clone(),
            purpose: FetchPurpose::RepairIndex(Box::new(damage.clone())),
            ..self.task(damage.record, None)
        });
        let next = match repairs.next {
            None => then.clone(),
            after => DriveStage::Repairing { after, then: Box::new(then.clone()) },
        };
        Ok(self.page(blobs.chain(indexes).collect(), PlanStep::Stage(next)))
    }

    async fn retries(&self, after: Option<&str>) -> StepResult<PlanPage> {
        let limit = self.step.limits.items_per_round;
        let base = self.step.repository.tree(self.drive.base.tree.root_page);
        let failed = base.failures(after, limit).await?;
        let next = match failed.get(limit - 1) {
            Some(last) => DriveStage::Retrying { after: Some(last.id.clone()) },
            None => DriveStage::Listing,
        };
        let due = failed.into_iter().filter(|record| self.needs_fetching(record));
        Ok(self.page(due.map(|record| self.task(record, None)).collect(), PlanStep::Stage(next)))
    }

    async fn history(&self, after: Option<&str>) -> StepResult<PlanPage> {
        let until = self.params.history.map_or(self.params.started_at, |history| history.until);
        // Every job does something, or the series would end.
        if self.drive.end > 0 && (self.step.now() >= until || lock::is_wanted(self.step).await?) {
            return Ok(self.decision(PlanStep::Stage(DriveStage::Planned)));
        }
        let limit = self.step.limits.items_per_round;
        let base = self.step.repository.tree(self.drive.base.tree.root_page);
        let files = base.lacking_history(after, limit).await?;
        let next = match files.get(limit - 1) {
            Some((last, _)) => DriveStage::FillingHistory { after: Some(last.clone()) },
            None => DriveStage::Planned,
        };
        let task = |(_, record)| FetchTask {
            purpose: FetchPurpose::History { until },
            ..self.task(record, None)
        };
        Ok(self.page(files.into_iter().map(task).collect(), PlanStep::Stage(next)))
    }

    /// Leaves the history of a new drive's files to history jobs, unless they are the last few.
    fn defer_history(&self, work: &mut [FetchTask], is_last: bool) {
        let limits = &self.step.limits;
        let bytes = work.iter().map(WorkItem::bytes).fold(0, u64::saturating_add);
        let is_little = is_last && work.len() <= limits.few_files && bytes <= limits.batch_bytes;
        if !self.drive.is_new
            || self.versions() == VersionPolicy::None
            || (is_little && !self.options.defer_history)
        {
            return;
        }
        for task in work {
            task.purpose = FetchPurpose::ContentOnly;
            task.versions = VersionPolicy::None;
        }
    }

    async fn changes(&self) -> SourceResult<PlanPage> {
        let mut delta = match self.drive.reader.read(self.source).await? {
            Delta::Page(delta) => delta,
            Delta::ResyncRequired => {
                return self.resync("Graph could not go on from where the last listing stopped");
            }
            Delta::Failed(failure) => return Ok(self.decision(PlanStep::Failed(failure))),
        };
        add_arrivals(self.step, self.source, self.drive, &mut delta).await?;
        let CheckedPage { mut root_id, entries, malformed } =
            check_page(self.step, self.params, self.drive, &delta).await?;
        let mut work = Vec::new();
        let mut edits = Vec::new();
        for entry in entries {
            let (edit, item) = match entry {
                CheckedEntry::Deleted { id, is_folder } => (Edit::Remove { id, is_folder }, None),
                CheckedEntry::Live(live) => {
                    let record = self.record_of(&live)?;
                    let is_new_folder = live.known.is_none() && !record.is_file();
                    // Delta need not list what is in a folder that comes back from the recycle bin.
                    if is_new_folder && self.has_come_back(&live.item).await? {
                        return self.resync("a deleted folder has come back");
                    }
                    (Edit::Put(Box::new(record)), Some(live.item))
                }
            };
            if !self.seen.is_news(&edit) {
                continue;
            }
            match edit {
                Edit::Put(record)
                    if self.params.scope.is_none() && self.needs_fetching(&record) =>
                {
                    work.push(self.task(*record, item.as_ref()))
                }
                edit => edits.push(edit),
            }
        }

        let has_news =
            !work.is_empty() || !edits.is_empty() || !delta.folders.amendments.is_empty();
        let next = match self.drive.reader.after(&delta, has_news) {
            NextPage::At(reader) => PlanStep::Read(reader),
            NextPage::Loop => return self.resync("its list of changes went round in a loop"),
            NextPage::End => {
                if root_id.is_none() && self.drive.tree.root_id.is_empty() {
                    root_id = Some(self.source.root_id(self.drive.id()).await?);
                }
                PlanStep::Listed { delta_link: delta.link.clone() }
            }
        };
        self.defer_history(&mut work, delta.is_last);
        let sharing = self.hints(&delta);
        let notes = PlanNotes { edits, root_id, next, malformed, sharing, folders: delta.folders };
        Ok(WorkPage::new(work, notes, &self.step.limits))
    }

    fn record_of(&self, live: &LiveEntry) -> Result<Record> {
        let record = record_of(&live.item, live.known.as_ref(), self.params.started_at);
        let mut record =
            record.ok_or_else(|| Error::internal("an item without a place was taken as listed"))?;
        if self.step.repository.owner().workload().has_sharing() {
            record.sharing = self.sharing_of(live, &record.sharing);
        }
        Ok(record)
    }

    /// Returns what an entry makes of the sharing that was `known`. The commit step reads the
    /// permissions of whatever is pending.
    fn sharing_of(&self, live: &LiveEntry, known: &Sharing) -> Sharing {
        let item = &live.item;
        // Outside delta, the mark does not tell a scope from an item that inherits.
        if live.was_looked_up {
            return known.to_pending(true);
        }
        if !item.may_have_own_sharing {
            // The mark has been seen to vanish, so only the list itself shows that a scope is gone.
            let must_be_read = known.is_scope() || item.has_sharing_changed;
            return if must_be_read { known.to_pending(true) } else { Sharing::Inherited };
        }
        // The folders above a changed scope may come with the mark too.
        let may_be_only_above =
            self.drive.sharing.follows_changes() && !self.drive.is_full_listing && !item.is_file();
        let may_inherit =
            may_be_only_above && *known == Sharing::Inherited && !item.has_sharing_changed;
        known.to_pending(may_inherit)
    }

    fn hints(&self, delta: &DeltaPage) -> SharingHints {
        let root = delta.items().rfind(|item| item.is_root());
        SharingHints {
            root_may_have_changed: root.is_some() && self.drive.sharing.follows_changes(),
            root_is_unmarked: root.is_some_and(|root| !root.may_have_own_sharing),
            was_refused: delta.is_sharing_refused,
        }
    }

    /// Whether a folder that the base lacks is not new. The base remembers deleted folders back to
    /// its last full listing, and one that was deleted before that is older than the listing.
    async fn has_come_back(&self, folder: &SourceItem) -> Result<bool> {
        if self.drive.is_full_listing {
            return Ok(false);
        }
        let DriveCursor { tree, enumerated_at, .. } = &self.drive.base;
        // Graph's times are in whole seconds. Nothing is allowed for clock skew: a needless listing
        // only costs time, but a folder that is taken for new stays empty.
        if let (Some(created_at), Some(listed_at)) = (folder.created_at, enumerated_at)
            && created_at.as_second() < listed_at.as_second()
        {
            return Ok(true);
        }
        self.step.repository.tree(tree.root_page).had_folder(&folder.id).await
    }

    fn resync(&self, why: &str) -> SourceResult<PlanPage> {
        match self.drive.reader.resync() {
            Some(reader) => Ok(self.decision(PlanStep::Resync { reader, why: why.to_owned() })),
            None => Err(SourceError::broken(format!("{why}, time after time"))),
        }
    }

    async fn selection(&self, so_far: Option<ScopeWalk>) -> StepResult<PlanPage> {
        let tree = &self.drive.tree;
        let scope = self.params.scope.as_ref();
        if let (None, Some(scope)) = (&so_far, scope)
            && let Some((totals, files)) = changes_in_scope(self.step, self.drive, scope).await?
        {
            let due = files.into_iter().filter(|record| self.needs_fetching(record));
            let work = due.map(|record| self.task(record, None)).collect();
            return Ok(self.page(work, PlanStep::Selected { totals, is_found: true }));
        }
        let ScopeWalk { mut walk, mut totals, mut is_found } = so_far.unwrap_or_else(|| {
            ScopeWalk { walk: Walk::new(tree, ()), totals: Totals::default(), is_found: false }
        });
        let mut work = Vec::new();
        for _ in 0..self.step.limits.items_per_round {
            let Some((mut visit, ())) = walk.peek(&self.step.repository, tree, scope).await? else {
                self.defer_history(&mut work, true);
                return Ok(self.page(work, PlanStep::Selected { totals, is_found }));
            };
            is_found |= scope.is_some_and(|scope| scope.contains(&visit.path));
            let Some(record) = visit.file.take() else {
                walk.enter(visit, ());
                continue;
            };
            walk.pass(&visit);
            totals.replace(None, record.stored_size());
            if self.needs_fetching(&record) {
                work.push(self.task(record, None));
            }
        }
        self.defer_history(&mut work, false);
        let stage = DriveStage::Selecting(Some(ScopeWalk { walk, totals, is_found }));
        Ok(self.page(work, PlanStep::Stage(stage)))
    }
}
