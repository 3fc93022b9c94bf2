//! Restoring a snapshot: making its folders on the way, and handing out its files.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::destination::RestoreDestination;
use super::drive_writer::DriveWriter;
use super::item_failure::{ItemFailure, WRITE_GRANTS, failure_of, outcome_of};
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::live_folder::{FolderOrFailure, LiveFolder};
use super::live_listing::LiveListing;
use super::look_ahead::{Forecast, LookAhead, UpcomingItem};
use super::namesakes::Namesakes;
use super::permissions::protection::ItemProtection;
use super::reservations::TargetFolder;
use super::sharing::{Original, SharingPolicy, WantedFolder};
use super::stats::{Count, RestoreStats};
use super::unreported::repeat_unreported_restore;
use super::upload_batch::{release_uploads, upload_batch};
use super::upload_task::{BlobRef, UploadTask};
use crate::error::{Error, Result};
use crate::jobs::{Admission, BatchId, Step, StepResult};
use crate::model::{Action, Conflict, JobReport, Owner, SharingMode};
use crate::repository::{
    DriveSelection, Repository, SnapshotWalker, Visit, Walk, WalkEntry, Workspace, first_files,
};
use crate::source::SourceResult;

/// So many items can be listed in the time that it takes to make sure that one is deleted.
const LISTED_FOR_ONE_LOOK_UP: u64 = 5000;

const NO_SHARING_ELSEWHERE: &str = "No sharing carries over to another tenant, so whatever its \
    folder would show to others is closed. `--sharing inherit` leaves it open to them.";

/// A restore, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct Restore {
    snapshot_id: String,
    selections: Vec<DriveSelection>,
    destination: RestoreDestination,
    conflict: Conflict,
    sharing: SharingPolicy,
    /// Whether so few files of so large a drive are wanted that it is not worth listing.
    has_few_files: bool,
    /// The new name, if a single file is restored.
    name: Option<String>,
    /// How the snapshot was asked for: by its id, as `latest`, or by a time.
    #[serde(default)]
    reference: String,
    /// When the run began that this one repeats, because its result never reached the user.
    first_run_at: Option<Timestamp>,
}

/// How far the planning of a restore has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RestorePosition {
    #[serde(flatten)]
    walker: SnapshotWalker<FolderOrFailure>,
    #[serde(default)]
    namesakes: Namesakes,
    /// The drives that the snapshot is of, as far as their sharing has to be known.
    listing: LiveListing,
}

#[async_trait]
impl SnapshotVisitor for Restore {
    type Position = RestorePosition;
    type File = UploadTask;

    async fn choose(
        admission: &Admission<'_>,
        repository: &Repository,
    ) -> StepResult<(Self, Vec<String>)> {
        let Action::Restore(options) = &admission.job.action else { return Err(wrong_action()) };
        let mut options = options.clone();
        let reference = options.snapshot_id.clone();
        let first_run_at = repeat_unreported_restore(admission, repository, &mut options).await?;
        let manifest = repository.manifest(&options.snapshot_id).await?;
        let selections = manifest.select(repository, &options.file_filter).await?;
        if options.name.is_some() && first_files(repository, &selections, 2).await?.len() != 1 {
            let message = "A new name can only be given to a restore of exactly one file. Pick it \
                with a file filter.";
            return Err(Error::invalid(message).into());
        }
        let destination =
            RestoreDestination::choose(admission, repository, &options, &manifest, &selections)
                .await?;
        let mut caveats = manifest.caveats(&options.snapshot_id);
        let stored: u64 = selections.iter().map(|selection| selection.tree.totals.files).sum();
        let few = (stored / LISTED_FOR_ONE_LOOK_UP) as usize;
        let has_few_files = few > 0
            && first_files(repository, &selections, few + 1).await.is_ok_and(|it| it.len() <= few);
        let mut sharing =
            SharingPolicy::new(options.sharing, destination.target.clone(), manifest.created_at);
        sharing.is_other_tenant = destination.tenant.is_some();
        let restore = Self {
            sharing,
            has_few_files,
            snapshot_id: manifest.snapshot_id,
            selections,
            destination,
            conflict: options.conflict_behavior,
            name: options.name,
            reference,
            first_run_at,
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

    fn has_several_targets(&self) -> bool {
        self.destination.has_several_drives()
    }

    async fn prepare(&mut self, step: &Step<'_>) -> StepResult<()> {
        self.destination.make_unique(step).await
    }

    async fn warning_on_resuming(&self, repository: &Repository) -> Result<Option<String>> {
        warning_if_superseded(repository, &self.reference, &self.snapshot_id).await
    }

    async fn advance(
        &self,
        writer: &mut DriveWriter<'_>,
        RestorePosition { walker, namesakes, listing }: &mut RestorePosition,
    ) -> StepResult<bool> {
        if self.conflict == Conflict::Replace
            && namesakes.scan(writer, &self.selections, &self.destination).await?
        {
            return Ok(true);
        }
        let repository = &writer.step.repository;
        match walker
            .next_readable(repository, &self.selections, |folder| writer.stats.note_error(folder))
            .await?
        {
            WalkEntry::End => return Ok(false),
            WalkEntry::Drive(selection) => {
                match selection.peek(repository, &mut Walk::new(&selection.tree, ())).await {
                    Err(error) if !error.is_unreadable() => return Err(error.into()),
                    // The walk reports the damage, and goes on beyond it.
                    Ok(Some(_)) | Err(_) => {
                        let target = self.make_destination(writer, listing, walker.index()).await?;
                        if target.as_ref().is_err_and(|failure| failure.is_denied) {
                            writer.stats.count(Count::Denied, 1);
                        }
                        walker.begin(selection, target.map_err(ItemFailure::inherited));
                    }
                    // A drive with nothing to restore gets no folder either.
                    Ok(None) => {
                        if let Some(drive) = selection.never_read() {
                            writer.stats.miss(
                                &drive.file_id,
                                &drive.path,
                                ItemFailure::skip(drive.reason),
                            );
                        }
                        walker.skip_drive();
                    }
                }
            }
            WalkEntry::Item(selection, visit, target) => {
                if let Ok(folder) = &target
                    && self.needs_listing(writer, listing, selection, folder).await?
                    && listing.read_page(writer, std::slice::from_ref(selection)).await?
                {
                    return Ok(true);
                }
                if visit.file.is_some() {
                    self.add_upload(writer, listing, namesakes, walker.index(), &visit, target)
                        .await?;
                    walker.pass(&visit);
                    return Ok(true);
                }
                let inner = match target {
                    Ok(parent) => {
                        self.look_ahead(writer, listing, walker, &visit, &parent).await?;
                        outcome_of(
                            self.make_folder(writer, listing, selection, &visit, &parent).await,
                        )?
                    }
                    refused => refused,
                };
                if let Err(failure) = &inner {
                    writer.stats.note(&visit.id, &selection.path(&visit.path), failure.clone());
                }
                walker.enter(*visit, inner.map_err(ItemFailure::inherited));
            }
        }
        Ok(true)
    }

    async fn pause(workspace: &Workspace, position: &mut RestorePosition) -> Result<()> {
        position.listing.flush(workspace).await?;
        position.namesakes.flush(workspace).await
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        upload_batch(step, batch).await
    }

    async fn release(step: &Step<'_>) -> Result<()> {
        release_uploads(step).await
    }

    fn report(&self, mut stats: RestoreStats, ending: JobEnding) -> JobReport {
        if self.sharing.is_other_tenant && stats.get(Count::Closed) > 0 {
            stats.warnings.insert(0, NO_SHARING_ELSEWHERE.to_owned());
        }
        let sharing = stats.take_sharing(self.sharing.mode);
        self.destination.report(&self.snapshot_id, stats, sharing, ending)
    }
}

/// Returns the warning for a resumed restore of snapshot `ours`, if `reference` now means another.
pub async fn warning_if_superseded(
    repository: &Repository,
    reference: &str,
    ours: &str,
) -> Result<Option<String>> {
    let reference = reference.trim();
    match repository.stored_snapshot_id(reference).await {
        Ok(now) if now != ours => Ok(Some(format!(
            "This went on with an interrupted restore of snapshot {ours}. `{reference}` is \
                 now {now}; to restore that, run the command again."
        ))),
        Err(error) if error.is_transient() => Err(error),
        _ => Ok(None),
    }
}

#[async_trait]
impl LookAhead for Restore {
    fn selections(&self) -> &[DriveSelection] {
        &self.selections
    }

    async fn forecast(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        item: UpcomingItem<'_>,
    ) -> SourceResult<Forecast> {
        let UpcomingItem { selection, visit, folder, .. } = item;
        if visit.file.is_some() {
            return Ok(Forecast::Pass);
        }
        if visit.is_salvaged
            || (!listing.has_ended(&selection.tree.drive.id)
                && self.needs_listing(writer, listing, selection, folder).await?)
        {
            return Ok(Forecast::Stop);
        }
        self.sharing.forecast_folder(writer, listing, item).await
    }
}

impl Restore {
    /// Whether the snapshot's drive is listed before anything goes into `folder`. That shows which
    /// of its items are still there and have permissions of their own, which spares asking of each.
    async fn needs_listing(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        selection: &DriveSelection,
        folder: &LiveFolder,
    ) -> SourceResult<bool> {
        if self.has_few_files
            || self.sharing.is_other_tenant
            || self.sharing.mode == SharingMode::Inherit
        {
            return Ok(false);
        }
        let is_recorded = selection.tree.sharing.is_some();
        let may_overwrite = self.conflict == Conflict::Replace && !folder.is_new;
        if self.is_in_place(selection, folder) || (is_recorded && may_overwrite) {
            return Ok(true);
        }
        Ok(is_recorded && self.sharing.needs_live_lists(writer, listing, folder).await?)
    }

    fn is_in_place(&self, selection: &DriveSelection, folder: &LiveFolder) -> bool {
        self.destination.folder.is_empty() && folder.drive_id == selection.tree.drive.id
    }

    /// Returns the folder that stands for the root of a drive of the snapshot.
    async fn make_destination(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        index: usize,
    ) -> StepResult<FolderOrFailure> {
        let target = match &self.destination.drives[index] {
            Ok(target) => target,
            Err(reason) => return Ok(Err(ItemFailure::error(reason))),
        };
        let mut folder = match target.root(writer, &self.destination.target).await? {
            Ok(root) => root,
            failed => return Ok(failed),
        };
        let selection = &self.selections[index];
        let root = Original::folder(selection, &selection.tree.root_id);
        let names = self.destination.folder.split('/').skip(1).chain(target.subfolder.as_deref());
        let names: Vec<&str> = names.collect();
        for (depth, name) in (1..).zip(&names) {
            let wanted = if depth == names.len() {
                self.sharing.wanted_folder(writer, listing, root, &folder, name).await?
            } else {
                WantedFolder::inheriting(name)
            };
            folder = match writer.make_folder(&folder, &wanted).await {
                Ok(folder) => folder,
                // Of several libraries, one may be read-only.
                Err(error) if error.status() == Some(403) && self.selections.len() == 1 => {
                    return Err(error
                        .essential("make the destination folder", WRITE_GRANTS)
                        .into());
                }
                Err(error) => return failure_of(error).map(Err),
            };
        }
        Ok(Ok(folder))
    }

    /// Returns where the contents of a folder go. In place, one whose name is on a damaged page is
    /// the folder itself, if that is still there.
    async fn make_folder(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        selection: &DriveSelection,
        visit: &Visit,
        parent: &LiveFolder,
    ) -> SourceResult<LiveFolder> {
        if visit.is_salvaged && self.is_in_place(selection, parent) {
            match writer.step.target().listed_item(&parent.drive_id, &visit.id).await {
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
                Ok(None) => {}
                Ok(Some(live)) => {
                    return Ok(parent.child(&live.id, live.name.as_deref().unwrap_or(&visit.name)));
                }
            }
        }
        let original = Original::folder(selection, &visit.id);
        let wanted =
            self.sharing.wanted_folder(writer, listing, original, parent, &visit.name).await?;
        if !visit.is_salvaged && self.conflict != Conflict::Fail {
            return writer.make_folder_beside_file(parent, &wanted).await;
        }
        let folder = writer.make_folder(parent, &wanted).await?;
        if visit.is_salvaged {
            let path = &folder.path;
            let warning = format!("{path} stands for a folder whose name is on a damaged page.");
            writer.stats.warnings.push(warning);
        }
        Ok(folder)
    }

    async fn add_upload(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &LiveListing,
        namesakes: &mut Namesakes,
        index: usize,
        visit: &Visit,
        target: FolderOrFailure,
    ) -> StepResult<()> {
        let Some(record) = &visit.file else { return Ok(()) };
        let selection = &self.selections[index];
        // It may have to wait, so it comes before anything is counted.
        let protection = match &target {
            Ok(folder) if record.content.is_some() => {
                let original = Original::file(selection, record);
                let may_overwrite = self.conflict == Conflict::Replace && !folder.is_new;
                self.sharing.decide(writer, listing, original, folder, may_overwrite).await?
            }
            _ => ItemProtection::default(),
        };
        let path = selection.path(&visit.path);
        let mut file = match (BlobRef::of(record, &path, &mut writer.stats), target) {
            (Ok(blob), Ok(folder)) => UploadTask::new(selection, record, path, blob, folder),
            (Err(failure), _) | (_, Err(failure)) => {
                writer.stats.miss(&record.id, &path, failure);
                return Ok(());
            }
        };
        file.protection = protection;
        if let Some(name) = &self.name {
            file.name.clone_from(name);
        }
        file.conflict = self.conflict;
        // Ids and tags say nothing of the items of another drive.
        if file.folder.drive_id == selection.tree.drive.id {
            file.seen = Some(record.seen.clone());
        }
        file.first_run_at = self.first_run_at;
        if let (Conflict::Replace, Ok(target)) = (self.conflict, &self.destination.drives[index]) {
            namesakes.keep_apart(writer, (index, target), &visit.path, &mut file).await?;
        }
        Ok(writer.add_upload(file).await?)
    }
}
