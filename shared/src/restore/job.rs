//! The workflow of every job that walks a snapshot: planning it page by page, and adding up the
//! outcomes.

use std::marker::PhantomData;

use async_trait::async_trait;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::check_in::CheckIns;
use super::page::{PageBuilder, PlannerMemory};
use super::permissions::staging::StagingFolders;
use super::reservations::{self, TargetFolder};
use super::stats::{Count, RestoreStats, check_write_access};
use crate::error::{Error, Result};
use crate::jobs::{
    Admission, Admitted, BatchId, Checkpoint, Halt, JobStep, Outcomes, SnapshotsInUse, Step,
    StepResult, TaskId, WorkItem, WorkPage, WorkPager, Workflow,
};
use crate::model::{GraphCost, JobReport, JobState, Owner, PoolCost};
use crate::repository::{Repository, RunMap, Slot, Workspace};

/// So many denied writes, with none allowed, end a job that still has others to try in the same
/// drive.
const DENIALS_TO_STOP_EARLY: u64 = 10;

/// What one kind of job does on its way through a snapshot. The value holds what was settled at
/// admission.
#[async_trait]
pub trait SnapshotVisitor: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// How far the walk has got. It is checkpointed with each page.
    type Position: Clone + Default + Serialize + DeserializeOwned + Send + Sync;
    /// One file's work.
    type File: WorkItem + Serialize + DeserializeOwned + Send + Sync;

    /// Checks the request. Also returns warnings about the snapshot.
    async fn choose(
        admission: &Admission<'_>,
        repository: &Repository,
    ) -> StepResult<(Self, Vec<String>)>;

    /// Returns the ids of the snapshots that it reads.
    fn snapshots(&self) -> &[String];

    /// Returns the folder that it writes to, if no other job may write there meanwhile.
    fn target_folder(&self, _owner: &Owner) -> Option<TargetFolder> {
        None
    }

    /// Whether it writes to several drives, of which some may be read-only.
    fn has_several_targets(&self) -> bool {
        false
    }

    /// Settles what depends on other jobs, before anything is planned. Safe to repeat.
    async fn prepare(&mut self, _step: &Step<'_>) -> StepResult<()> {
        Ok(())
    }

    /// Returns what the user should know when the job is resumed after an interruption.
    async fn warning_on_resuming(&self, _repository: &Repository) -> Result<Option<String>> {
        Ok(None)
    }

    /// Deals with one item, or returns `false` at the end. After a wait or a crash the item is
    /// dealt with again, so whatever this does to a drive has to be safe to repeat.
    async fn advance(
        &self,
        builder: &mut PageBuilder<'_, Self::File>,
        position: &mut Self::Position,
    ) -> StepResult<bool>;

    /// Flushes what a position holds in memory, before the position is stored.
    async fn pause(_workspace: &Workspace, _position: &mut Self::Position) -> Result<()> {
        Ok(())
    }

    /// Does the work of one batch of files.
    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()>;

    /// Cleans up after the files that were under way when a job that writes ended early.
    async fn release(_step: &Step<'_>) -> Result<()> {
        Ok(())
    }

    /// Acts on the report of a job that is done, and may add to it. It must be safe to repeat.
    async fn conclude(&self, _step: &Step<'_>, _report: &mut JobReport) -> Result<()> {
        Ok(())
    }

    /// Turns the job's stats into its report.
    fn report(&self, stats: RestoreStats, ending: JobEnding) -> JobReport;
}

/// What every report has besides the stats.
pub struct JobEnding {
    pub owner: Owner,
    pub graph_cost: GraphCost,
    pub estimated_cost: Option<PoolCost>,
}

/// Returns the error for a job whose action does not fit its visitor.
pub fn wrong_action() -> Halt {
    Error::internal("a workflow was handed another kind of job").into()
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct SnapshotJob<V: SnapshotVisitor> {
    reading: SnapshotsInUse,
    visitor: V,
    /// `None` once the end is reached.
    position: Option<V::Position>,
    #[serde(default)]
    memory: PlannerMemory,
    /// How many pages have been planned, and how many of those are in the stats.
    pages: u32,
    counted: u32,
    stats: RestoreStats,
    /// The warnings from admission.
    #[serde(default)]
    caveats: Vec<String>,
    /// The embedded runner under which the walk was last begun.
    runner: Option<String>,
    #[serde(default)]
    receipts: RunMap,
    /// How many pages have had their receipts collected.
    #[serde(default)]
    receipted: u32,
}

#[derive(Serialize, Deserialize)]
struct PageNotes<P> {
    stats: RestoreStats,
    /// Where the next page starts, if there is one.
    then: Option<P>,
    #[serde(default)]
    memory: PlannerMemory,
}

/// A page, read only for its stats and the number of its batches.
type PlannedPage = WorkPage<IgnoredAny, PageNotes<IgnoredAny>>;

/// The workflow of the jobs that have the visitor `V`.
pub struct SnapshotWorkflow<V>(PhantomData<V>);

impl<V> SnapshotWorkflow<V> {
    pub const NEW: Self = Self(PhantomData);
}

#[async_trait]
impl<V: SnapshotVisitor> Workflow for SnapshotWorkflow<V> {
    async fn admit(&self, admission: &Admission<'_>) -> StepResult<Admitted> {
        let repository = admission.open().await?;
        let (visitor, warnings) = V::choose(admission, &repository).await?;
        let mut job = SnapshotJob {
            reading: SnapshotsInUse { snapshot_ids: visitor.snapshots().to_vec() },
            visitor,
            position: Some(Default::default()),
            memory: PlannerMemory::default(),
            pages: 0,
            counted: 0,
            stats: RestoreStats::default(),
            caveats: warnings.clone(),
            runner: admission.services.runner.clone(),
            receipts: RunMap::default(),
            receipted: 0,
        };
        job.stats.warnings = warnings;
        Ok(Admitted::new(&repository, Some(repository.owner()), &job)?)
    }

    async fn plan(&self, step: &JobStep<'_>) -> StepResult<()> {
        let step = &step.of_owner()?;
        let mut job = Checkpoint::<SnapshotJob<V>>::load(step).await?;
        if job.state.is_resumed(step) {
            // The last task begins the walk again, once the batches that were under way are done.
            return Ok(());
        }
        if !step.job.is_read_only {
            job.state.visitor.prepare(step).await?;
            job.save(step).await?;
            job.state.wait_for_turn(step).await?;
        }
        let planned = job.state.plan(step, &mut job.cost).await;
        job.save_after(step, planned).await
    }

    async fn work(&self, step: &JobStep<'_>, batch: BatchId) -> StepResult<()> {
        let step = &step.of_owner()?;
        if !step.job.is_read_only && !reservations::is_fresh(step).await? {
            Checkpoint::<SnapshotJob<V>>::load(step).await?.state.wait_for_turn(step).await?;
        }
        V::work(step, batch).await
    }

    async fn finish(&self, step: &JobStep<'_>) -> StepResult<Option<JobReport>> {
        let step = &step.of_owner()?;
        let mut job = Checkpoint::<SnapshotJob<V>>::load(step).await?;
        if job.state.is_resumed(step) {
            let begun = job.state.begin_again(step, &mut job.cost).await;
            if !job.save_after(step, begun).await? {
                return Ok(None);
            }
        }
        match job.state.add_up(step, &mut job.cost).await {
            Ok(true) => {
                let Checkpoint { state: SnapshotJob { visitor, stats, .. }, cost, .. } = job;
                let estimated_cost = step.job.is_read_only.then(|| stats.estimate(cost.total()));
                let ending = JobEnding {
                    owner: step.repository.owner().clone(),
                    graph_cost: cost,
                    estimated_cost,
                };
                let mut report = visitor.report(stats, ending);
                visitor.conclude(step, &mut report).await?;
                Ok(Some(report))
            }
            unfinished => job.save_after(step, unfinished.map(|_| None)).await,
        }
    }

    async fn release(&self, step: &JobStep<'_>) -> Result<()> {
        if !step.job.is_read_only && step.job.status.state != JobState::Finished {
            V::release(&step.of_owner()?).await?;
        }
        if !step.job.is_read_only {
            // Nothing waits for Graph once a job has ended. What is left is empty and closed.
            if StagingFolders::remove_all(&step.of_owner()?).await.is_err() {
                tracing::info!("a staging folder could not be deleted");
            }
            reservations::release(step).await?;
        }
        step.objects.remove_all().await
    }
}

impl<V: SnapshotVisitor> SnapshotJob<V> {
    async fn wait_for_turn(&self, step: &Step<'_>) -> StepResult<()> {
        match self.visitor.target_folder(step.repository.owner()) {
            Some(folder) => reservations::wait_for_turn(step, folder).await,
            None => Ok(()),
        }
    }

    /// Whether another process has taken the job over. Days may have passed, and what it had
    /// restored may be gone.
    fn is_resumed(&self, step: &Step<'_>) -> bool {
        !step.job.is_read_only && step.job.runner != self.runner
    }

    /// Goes back to the start of the walk, keeping only which items the job has made. Each file is
    /// then counted if it is still there, and uploaded if not. Returns `false` if a batch is not
    /// done yet.
    async fn begin_again(&mut self, step: &Step<'_>, cost: &mut GraphCost) -> StepResult<bool> {
        // The planner may have stored pages beyond its checkpoint.
        while step.objects.exists(Slot::Page(self.pages)).await? {
            self.pages += 1;
        }
        if !self.add_pages(step, cost).await? {
            return Ok(false);
        }
        let workspace = step.objects.workspace(step.repository.owner());
        while self.receipted < self.pages {
            self.collect_receipts(step).await?;
            let is_late = step.yield_if_late();
            if is_late.is_err() || self.receipts.unflushed() >= step.limits.edits_per_flush {
                self.receipts.flush(&workspace).await?;
            }
            is_late?;
        }
        self.receipts.flush(&workspace).await?;
        let mut stats = RestoreStats::default();
        stats.count(Count::Folders, self.stats.get(Count::Folders));
        stats.warnings.extend(self.visitor.warning_on_resuming(&step.repository).await?);
        stats.warnings.extend(self.caveats.iter().cloned());
        self.stats = stats;
        self.position = Some(Default::default());
        self.memory = PlannerMemory::default();
        self.runner.clone_from(&step.job.runner);
        Ok(true)
    }

    /// Takes the receipts of one more page, whose batches are all done.
    async fn collect_receipts(&mut self, step: &Step<'_>) -> Result<()> {
        let (page, _) = step.objects.require::<PlannedPage>(Slot::Page(self.receipted)).await?;
        let batches =
            Outcomes::<RestoreStats>::collect(step, page.batch_ids(self.receipted).collect())
                .await?;
        for receipt in batches
            .into_iter()
            .flatten()
            .flat_map(|batch| batch.files)
            .filter_map(|file| file.receipt)
        {
            self.receipts.put(receipt.file_key, &receipt.upload)?;
        }
        self.receipted += 1;
        Ok(())
    }

    async fn plan(&mut self, step: &Step<'_>, cost: &mut GraphCost) -> StepResult<()> {
        let mut pager = WorkPager::new(step);
        let workspace = &step.objects.workspace(step.repository.owner());
        while let Some(position) = self.position.clone() {
            if !self.visitor.has_several_targets() {
                self.watch_first_writes(step, cost).await?;
            }
            let check_ins = &CheckIns::new(step);
            let staging = &StagingFolders::new(step);
            let builder = PageBuilder {
                step,
                workspace,
                receipts: &self.receipts,
                check_ins,
                staging,
                memory: self.memory.clone(),
                work: Vec::new(),
                stats: RestoreStats::default(),
            };
            let notes = pager.page(self.pages, self.build_page(builder, position)).await?.notes;
            (self.position, self.memory) = (notes.then, notes.memory);
            self.pages += 1;
            step.yield_if_late()?;
        }
        Ok(())
    }

    /// Adds up the pages that are done, until one shows that the drive can be written to.
    async fn watch_first_writes(
        &mut self,
        step: &Step<'_>,
        cost: &mut GraphCost,
    ) -> StepResult<()> {
        while !step.job.is_read_only && !self.stats.has_written() && self.counted < self.pages {
            let page = self.uncounted_page(step).await?;
            for id in page.batch_ids(self.counted) {
                if !step.objects.exists(Slot::Outcomes(id.page, id.batch)).await? {
                    return Ok(());
                }
            }
            if !self.add_page(step, page, cost).await? {
                break;
            }
            check_write_access(
                &self.stats,
                DENIALS_TO_STOP_EARLY,
                step.repository.owner().workload(),
            )?;
            step.yield_if_late()?;
        }
        Ok(())
    }

    async fn build_page(
        &self,
        mut builder: PageBuilder<'_, V::File>,
        mut position: V::Position,
    ) -> StepResult<WorkPage<V::File, PageNotes<V::Position>>> {
        let mut has_more = true;
        for visited in 0..builder.step.limits.items_per_round {
            match self.visitor.advance(&mut builder, &mut position).await {
                // What is done so far is kept, and the next page meets the wait again.
                Err(Halt::Wait { .. }) if visited > 0 || builder.has_news() => break,
                outcome => has_more = outcome?,
            }
            if !has_more || builder.step.yield_if_late().is_err() {
                break;
            }
        }
        if has_more {
            V::pause(builder.workspace, &mut position).await?;
            builder.memory.lists.flush(builder.workspace).await?;
        }
        Ok(WorkPage::new(
            builder.work,
            PageNotes {
                stats: builder.stats,
                then: has_more.then_some(position),
                memory: builder.memory,
            },
            &builder.step.limits,
        ))
    }

    /// Adds up all outcomes. Returns `false` if something is not done yet, and has been handed out
    /// again.
    async fn add_up(&mut self, step: &Step<'_>, cost: &mut GraphCost) -> StepResult<bool> {
        if self.position.is_some() {
            step.tasks().start(&[TaskId::Plan]).await?;
            return Ok(false);
        }
        if !self.add_pages(step, cost).await? {
            return Ok(false);
        }
        if !step.job.is_read_only {
            check_write_access(&self.stats, 1, step.repository.owner().workload())?;
            self.stats.warnings.extend(StagingFolders::remove_all(step).await?);
            cost.add(&step.target().take_cost());
        }
        Ok(true)
    }

    async fn add_pages(&mut self, step: &Step<'_>, cost: &mut GraphCost) -> StepResult<bool> {
        while self.counted < self.pages {
            let page = self.uncounted_page(step).await?;
            if !self.add_page(step, page, cost).await? {
                return Ok(false);
            }
            step.yield_if_late()?;
        }
        Ok(true)
    }

    async fn uncounted_page(&self, step: &Step<'_>) -> Result<PlannedPage> {
        Ok(step.objects.require(Slot::Page(self.counted)).await?.0)
    }

    async fn add_page(
        &mut self,
        step: &Step<'_>,
        page: PlannedPage,
        cost: &mut GraphCost,
    ) -> Result<bool> {
        let batches =
            Outcomes::<RestoreStats>::collect(step, page.batch_ids(self.counted).collect()).await?;
        let Some(batches) = batches else { return Ok(false) };
        self.stats.add(page.notes.stats);
        for batch in batches {
            cost.add(&batch.cost);
            batch.files.into_iter().for_each(|file| self.stats.add(file));
        }
        self.counted += 1;
        Ok(true)
    }
}
