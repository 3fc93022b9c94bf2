//! Restoring a mailbox's snapshot: making its folders on the way, and handing out the items that
//! those lack.
//!
//! `folders` says where each stored folder goes, `contents` what is there already, and `worker`
//! restores the items of a batch.

mod contents;
mod folders;
mod worker;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use self::contents::{Found, Lookup};
use self::folders::{FolderChain, Layout};
pub use self::worker::read_mail_item;
use self::worker::{MailTask, MailWorker};
use super::destination::RestoreDestination;
use super::item_failure::{ItemFailure, mail_failure_of};
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::page::PageBuilder;
use super::reservations::TargetFolder;
use super::snapshot::warning_if_superseded;
use super::stats::{Count, RestoreStats};
use super::unreported::repeat_unreported_restore;
use super::upload_task::BlobRef;
use crate::browse::mail::MailFilter;
use crate::error::{Error, Result};
use crate::format::{MailDetails, MailFolder, MailTree, Record};
use crate::jobs::{Admission, BatchId, Step, StepResult, run_batch};
use crate::model::{
    Action, DriveAction, DriveChange, JobReport, MailSearch, Owner, RestoredSharing,
};
use crate::repository::{DriveSelection, Repository, SnapshotWalker, Visit, WalkEntry, Workspace};
use crate::source::{MailItem, Stamp};
use crate::util::is_default;

type Planner<'a> = PageBuilder<'a, MailTask>;

/// A restore of mail, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct MailRestore {
    snapshot_id: String,
    /// How the snapshot was asked for: by its id, as `latest`, or by a time.
    reference: String,
    selections: Vec<DriveSelection>,
    destination: RestoreDestination,
    search: MailSearch,
    #[serde(skip)]
    filter: OnceCell<MailFilter>,
}

/// How far the planning of a restore of mail has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MailPosition {
    /// It keeps with each folder how much of `folders` leads there.
    walker: SnapshotWalker<usize>,
    folders: FolderChain,
    /// Whether the search has picked anything, or may have on a damaged page.
    has_picked: bool,
}

#[async_trait]
impl SnapshotVisitor for MailRestore {
    type Position = MailPosition;
    type File = MailTask;

    async fn choose(
        admission: &Admission<'_>,
        repository: &Repository,
    ) -> StepResult<(Self, Vec<String>)> {
        let Action::Restore(options) = &admission.job.action else { return Err(wrong_action()) };
        let mut options = options.clone();
        let reference = options.snapshot_id.clone();
        let first_run_at = repeat_unreported_restore(admission, repository, &mut options).await?;
        let manifest = repository.manifest(&options.snapshot_id).await?;
        let selections = manifest.selections();
        check_ids(repository, &selections, &options.search.ids, &manifest.snapshot_id).await?;
        let destination =
            RestoreDestination::choose(admission, repository, &options, &manifest, &selections)
                .await?;
        let mut caveats = manifest.caveats(&options.snapshot_id);
        let restore = Self {
            snapshot_id: manifest.snapshot_id,
            reference,
            selections,
            destination,
            search: options.search,
            filter: OnceCell::new(),
        };
        if first_run_at.is_some() {
            caveats.extend(restore.warning_on_resuming(repository).await?);
        }
        Ok((restore, caveats))
    }

    fn snapshots(&self) -> &[String] {
        std::slice::from_ref(&self.snapshot_id)
    }

    fn target_folder(&self, _: &Owner) -> Option<TargetFolder> {
        Some(self.destination.target_folder())
    }

    async fn prepare(&mut self, step: &Step<'_>) -> StepResult<()> {
        self.destination.make_unique(step).await
    }

    async fn warning_on_resuming(&self, repository: &Repository) -> Result<Option<String>> {
        warning_if_superseded(repository, &self.reference, &self.snapshot_id).await
    }

    async fn advance(
        &self,
        planner: &mut Planner<'_>,
        position: &mut MailPosition,
    ) -> StepResult<bool> {
        let repository = &planner.step.repository;
        let filter = self.filter(repository).await?;
        let entry = position.walker.next_readable(repository, &self.selections, |folder| {
            position.has_picked = true;
            planner.stats.note_error(folder);
        });
        match entry.await? {
            WalkEntry::End if position.has_picked || is_default(&self.search) => return Ok(false),
            WalkEntry::End => {
                let message = format!(
                    "The search picks nothing in snapshot {}. `svc mail ls` shows what a snapshot \
                     holds, and `svc mail find` searches them all.",
                    self.snapshot_id
                );
                return Err(Error::not_found(message).into());
            }
            WalkEntry::Drive(selection) => self.begin_tree(planner, position, filter, selection),
            WalkEntry::Item(selection, mut visit, depth) => {
                position.folders.go_up_to(depth);
                match visit.file.take() {
                    None => self.visit_folder(planner, position, filter, selection, *visit).await?,
                    Some(record) => {
                        let folder_path = visit.path.rsplit_once('/').unwrap_or_default().0;
                        let is_picked = filter.picks(tree_of(selection), folder_path, &record);
                        position.has_picked |= is_picked;
                        let path = selection.path(&visit.path);
                        let folders = &mut position.folders;
                        if !is_picked
                            || self.visit_item(planner, folders, selection, &record, path).await?
                        {
                            position.walker.pass(&visit);
                        }
                    }
                }
            }
        }
        Ok(true)
    }

    async fn pause(workspace: &Workspace, position: &mut MailPosition) -> Result<()> {
        position.folders.flush(workspace).await
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        run_batch(step, batch, &MailWorker::new(step)).await
    }

    fn report(&self, stats: RestoreStats, ending: JobEnding) -> JobReport {
        let sharing = RestoredSharing::default();
        self.destination.report(&self.snapshot_id, stats, sharing, ending)
    }
}

impl MailRestore {
    async fn filter(&self, repository: &Repository) -> Result<&MailFilter> {
        let prepare = || async {
            let manifest = repository.manifest(&self.snapshot_id).await?;
            MailFilter::new(&self.search).with_roles(repository, &manifest).await
        };
        self.filter.get_or_try_init(prepare).await
    }

    fn layout(&self, planner: &Planner<'_>, selection: &DriveSelection) -> Layout<'_> {
        let RestoreDestination { target, tenant, folder, .. } = &self.destination;
        let is_own_mailbox = tenant.is_none() && target == planner.step.repository.owner();
        Layout { tree: tree_of(selection), destination: folder, is_own_mailbox }
    }

    fn begin_tree(
        &self,
        planner: &mut Planner<'_>,
        position: &mut MailPosition,
        filter: &MailFilter,
        selection: &DriveSelection,
    ) {
        if !filter.may_hold(tree_of(selection), "", None) {
            return position.walker.skip_drive();
        }
        if let Some(tree) = selection.never_read() {
            planner.stats.miss(&tree.file_id, &tree.path, ItemFailure::skip(tree.reason));
            position.has_picked = true;
        }
        position.folders = FolderChain::new(&self.layout(planner, selection));
        position.walker.begin(selection, position.folders.depth());
    }

    async fn visit_folder(
        &self,
        planner: &mut Planner<'_>,
        position: &mut MailPosition,
        filter: &MailFilter,
        selection: &DriveSelection,
        visit: Visit,
    ) -> StepResult<()> {
        let details = folder_details(&planner.step.repository, selection, &visit).await?;
        let (layout, role) = (self.layout(planner, selection), details.role.as_deref());
        if !filter.may_hold(layout.tree, &visit.path, role) {
            position.walker.pass(&visit);
            return Ok(());
        }
        position.folders.enter(&layout, &visit, &details);
        if filter.picks_folder(layout.tree, &visit.path, role) {
            position.has_picked = true;
            // Every mailbox has a calendar and contacts. An empty copy of those is of no use.
            if role != Some(MailFolder::DEFAULT) {
                let target = planner.step.mail_target(self.destination.target.id());
                position.folders.make(planner, &*target).await?;
            }
        }
        position.walker.enter(visit, position.folders.depth());
        Ok(())
    }

    /// Counts an item or hands it out. Returns `false` if it has only got closer to that.
    async fn visit_item(
        &self,
        planner: &mut Planner<'_>,
        folders: &mut FolderChain,
        selection: &DriveSelection,
        record: &Record,
        path: String,
    ) -> StepResult<bool> {
        let step = planner.step;
        let target = &*step.mail_target(self.destination.target.id());
        folders.make(planner, target).await?;
        let (folder, live_path, contents) = match folders.innermost() {
            Ok(place) => place,
            Err(failure) => {
                planner.stats.miss(&record.id, &path, failure);
                return Ok(true);
            }
        };
        let stamp = Stamp::of(step.repository.owner().id(), record);
        let mut found = Found::Nothing;
        if let Some(folder) = &folder {
            let is_in_place = self.destination.folder.is_empty();
            let lookup = Lookup { planner, target, folder, selection, is_in_place };
            if contents.read_page(&lookup).await? {
                return Ok(false);
            }
            found = match contents.find(&lookup, record, &stamp).await {
                Ok(found) => found,
                Err(error) => {
                    planner.stats.miss(&record.id, &path, mail_failure_of(error, folder.tree)?);
                    return Ok(true);
                }
            };
        }
        let copy = match found {
            Found::Nothing => None,
            Found::Copy(copy) if !copy.is_finished || is_own(planner, record).await? => Some(copy),
            Found::Copy(_) | Found::Original => {
                planner.stats.count(Count::Unchanged, 1);
                return Ok(true);
            }
        };
        let blob = match BlobRef::of(record, &path, &mut planner.stats) {
            Ok(blob) => blob.id(),
            Err(failure) => {
                planner.stats.miss(&record.id, &path, failure);
                return Ok(true);
            }
        };
        let Some(folder) = folder.filter(|_| !step.job.is_read_only) else {
            let name = path.rsplit('/').next().unwrap_or_default();
            foresee(&mut planner.stats, format!("{live_path}/{name}"), blob.size);
            return Ok(true);
        };
        let stored = record.content.as_ref().and_then(|content| content.mail.as_ref());
        let item = MailItem {
            folder,
            stamp,
            format: stored.map(|it| it.payload_format).unwrap_or_default(),
            message: record.message().cloned(),
            job_id: step.job.id().to_owned(),
        };
        planner.work.push(MailTask {
            item_id: record.id.clone(),
            path,
            mailbox_id: self.destination.target.id().to_owned(),
            blob,
            item,
            copy,
            planned_by: step.job.runner.clone(),
        });
        Ok(true)
    }
}

fn tree_of(selection: &DriveSelection) -> MailTree {
    MailTree::of_drive(&selection.tree.drive.id).map_or(MailTree::Messages, |(tree, _)| tree)
}

/// Fails if the snapshot has no item for one of the ids.
async fn check_ids(
    repository: &Repository,
    selections: &[DriveSelection],
    ids: &[String],
    snapshot_id: &str,
) -> Result<()> {
    'ids: for (number, id) in (1..).zip(ids) {
        for selection in selections {
            match repository.tree(selection.tree.root_page).get(id.trim()).await {
                Ok(Some(record)) if record.is_file() => continue 'ids,
                Ok(_) => {}
                // The walk may still come to it, and reports the damage if not.
                Err(damage) if damage.is_unreadable() => continue 'ids,
                Err(error) => return Err(error),
            }
        }
        return Err(Error::not_found(format!(
            "Id {number} of the search is that of no message, event or contact in snapshot \
             {snapshot_id}. Ids are case-sensitive, and `svc mail find` shows which snapshot has one."
        )));
    }
    Ok(())
}

/// A folder whose record cannot be read is taken for an ordinary one.
async fn folder_details(
    repository: &Repository,
    selection: &DriveSelection,
    visit: &Visit,
) -> Result<MailFolder> {
    let record = match repository.tree(selection.tree.root_page).get(&visit.id).await {
        Err(damage) if damage.is_unreadable() => None,
        record => record?,
    };
    Ok(match record.and_then(|record| record.mail) {
        Some(MailDetails::Folder(details)) => details,
        _ => MailFolder::default(),
    })
}

/// Whether this job restored the item before it was interrupted. A worker then counts it again.
async fn is_own(planner: &Planner<'_>, record: &Record) -> Result<bool> {
    let receipt = planner.receipts.get::<serde::de::IgnoredAny>(planner.workspace, &record.id);
    Ok(receipt.await?.is_some())
}

/// Counts an item that a dry run would restore.
fn foresee(stats: &mut RestoreStats, path: String, size: u64) {
    stats.count(Count::Files, 1);
    stats.count(Count::Bytes, size);
    stats.count(Count::ForeseenMailWrites, 1);
    let action = DriveAction::Upload;
    stats.changes.push(DriveChange { action, path, previous_path: None, size: Some(size) });
}
