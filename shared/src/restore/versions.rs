//! Putting older versions back, beside their files or over them.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::drive_writer::DriveWriter;
use super::item_failure::{ItemFailure, containing_damage, failure_of, outcome_of};
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::live_folder::{FolderOrFailure, LiveFolder};
use super::live_item::LiveItem;
use super::live_listing::LiveListing;
use super::names::{duplicate_name, with_suffix};
use super::reservations::TargetFolder;
use super::sharing::{Original, OtherVersion, SharingPolicy};
use super::sources::{VersionChoice, VersionSources};
use super::stats::{Count, RestoreStats};
use super::unreported::repeated_run;
use super::upload_batch::{release_uploads, upload_batch};
use super::upload_task::{BlobRef, UploadTask};
use crate::browse::{MergedVersion, versions_of};
use crate::error::Result;
use crate::format::{Record, fold_name};
use crate::jobs::{Admission, BatchId, JobRecord, Step, StepResult};
use crate::model::{
    Action, Conflict, FileProblem, JobReport, Owner, RestoreVersionResult, extend_listed,
};
use crate::repository::{DriveSelection, Repository, SnapshotWalker, WalkEntry, Workspace};
use crate::source::{SourceResult, Target};

/// A restore of versions, as it was settled at admission.
#[derive(Serialize, Deserialize)]
pub struct VersionRestore {
    snapshot_ids: Vec<String>,
    /// A file is dealt with in the first of these that has it.
    selections: Vec<DriveSelection>,
    choice: VersionChoice,
    /// One file is looked up by itself, and many in a listing of the drive.
    is_one_file: bool,
    in_place: bool,
    sharing: SharingPolicy,
    /// What a copy has after its name.
    copy_suffix: String,
    /// When the run began that this one repeats, because its result never reached the user.
    first_run_at: Option<Timestamp>,
    /// The path, for each snapshot in which damage hides it.
    #[serde(default)]
    unreadable: Vec<FileProblem>,
}

/// How far the planning of a restore of versions has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VersionsPosition {
    listing: LiveListing,
    walker: SnapshotWalker<()>,
    /// The id of the single file that the listing has been told of.
    looked_up: Option<String>,
}

#[async_trait]
impl SnapshotVisitor for VersionRestore {
    type Position = VersionsPosition;
    type File = UploadTask;

    async fn choose(
        admission: &Admission<'_>,
        repository: &Repository,
    ) -> StepResult<(Self, Vec<String>)> {
        let Action::RestoreVersion(options) = &admission.job.action else {
            return Err(wrong_action());
        };
        let choice = match (&options.version_id, options.before) {
            (Some(label), _) => VersionChoice::Labelled(label.trim().to_owned()),
            (None, cutoff) => VersionChoice::LastBy(cutoff.ok_or_else(wrong_action)?),
        };
        let VersionSources { snapshot_ids, selections, caveats, unreadable } =
            match (&options.file, &choice) {
                (Some(file), _) => {
                    VersionSources::of_file(repository, file, &choice, &*admission.services.clock)
                        .await?
                }
                (None, VersionChoice::LastBy(cutoff)) => {
                    VersionSources::around(repository, *cutoff, options.path.as_slice()).await?
                }
                (None, VersionChoice::Labelled(_)) => return Err(wrong_action()),
            };
        let first_run_at =
            repeated_run(admission, repository).await?.map(|(run, _)| run.status.created_at);
        // Copies are named after the time in the job's row, where a run that repeats this one finds
        // it.
        let began_at = match (first_run_at, &admission.job.job_id) {
            (Some(time), _) => time,
            (None, Some(job_id)) => {
                JobRecord::load(admission.services, job_id).await?.status.created_at
            }
            (None, None) => admission.services.now(),
        };
        let copy_suffix = began_at.strftime("(restored %Y-%m-%dT%H-%M-%SZ)").to_string();
        Ok((
            Self {
                snapshot_ids,
                selections,
                choice,
                is_one_file: options.file.is_some(),
                in_place: options.in_place,
                sharing: SharingPolicy::new(options.sharing, repository.owner().clone(), began_at),
                copy_suffix,
                first_run_at,
                unreadable,
            },
            caveats,
        ))
    }

    fn snapshots(&self) -> &[String] {
        &self.snapshot_ids
    }

    fn target_folder(&self, owner: &Owner) -> Option<TargetFolder> {
        self.in_place.then(|| TargetFolder::new(owner.id(), ""))
    }

    fn has_several_targets(&self) -> bool {
        self.selections.windows(2).any(|pair| pair[0].tree.drive.id != pair[1].tree.drive.id)
    }

    async fn advance(
        &self,
        writer: &mut DriveWriter<'_>,
        VersionsPosition { listing, walker, looked_up }: &mut VersionsPosition,
    ) -> StepResult<bool> {
        if !self.is_one_file && listing.read_page(writer, &self.selections).await? {
            return Ok(true);
        }
        match walker
            .next_readable(&writer.step.repository, &self.selections, |folder| {
                writer.stats.note_error(folder)
            })
            .await?
        {
            WalkEntry::End => return Ok(false),
            WalkEntry::Drive(selection) => {
                if let Some(drive) = self.never_read(walker.index()) {
                    writer.stats.miss(
                        &drive.file_id,
                        &drive.path,
                        ItemFailure::error(drive.reason),
                    );
                }
                walker.begin(selection, ());
            }
            WalkEntry::Item(selection, visit, ()) => match &visit.file {
                None => walker.enter(*visit, ()),
                // Waiting out a 404 takes several requests, which a later wait must not repeat.
                Some(record) if self.is_one_file && looked_up.as_ref() != Some(&record.id) => {
                    match outcome_of(
                        look_up(writer, listing, &selection.tree.drive.id, record).await,
                    )? {
                        Ok(()) => *looked_up = Some(record.id.clone()),
                        Err(failure) => {
                            writer.stats.miss(&record.id, &selection.path(&visit.path), failure);
                            walker.pass(&visit);
                        }
                    }
                }
                Some(record) => {
                    let outcome = match self
                        .is_met_earlier(&writer.step.repository, walker.index(), record)
                        .await
                    {
                        Ok(true) => Ok(Ok(())),
                        Ok(false) => {
                            self.restore(writer, listing, selection, record, &visit.path).await
                        }
                        Err(error) => Err(error.into()),
                    };
                    if let Err(failure) = containing_damage(outcome)? {
                        writer.stats.miss(&record.id, &selection.path(&visit.path), failure);
                    }
                    walker.pass(&visit);
                }
            },
        }
        Ok(true)
    }

    async fn pause(workspace: &Workspace, position: &mut VersionsPosition) -> Result<()> {
        position.listing.flush(workspace).await
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        upload_batch(step, batch).await
    }

    async fn release(step: &Step<'_>) -> Result<()> {
        release_uploads(step).await
    }

    fn report(&self, mut stats: RestoreStats, ending: JobEnding) -> JobReport {
        for path in &self.unreadable {
            stats.miss(&path.file_id, &path.path, ItemFailure::error(&path.reason));
        }
        // A path that is too long is a failure here, where no other destination can be chosen.
        extend_listed(&mut stats.errors, stats.skipped.drain(..));
        JobReport::RestoreVersion(RestoreVersionResult {
            owner: ending.owner,
            sharing: stats.take_sharing(self.sharing.mode),
            dry_run: ending.estimated_cost.is_some(),
            files_restored: stats.get(Count::Files),
            bytes_restored: stats.get(Count::Bytes),
            files_unchanged: stats.get(Count::Unchanged),
            files_skipped: stats.get(Count::PassedOver),
            files_not_restored: stats.get(Count::Missed),
            files_stale: stats.get(Count::Stale),
            folders_created: stats.get(Count::Folders),
            changes: stats.changes,
            skipped: stats.passed_over,
            errors: stats.errors,
            warnings: stats.warnings,
            graph_cost: ending.graph_cost,
            estimated_cost: ending.estimated_cost,
            usage: Default::default(),
        })
    }
}

impl VersionRestore {
    fn selections_of<'a>(&'a self, drive: &'a str) -> impl Iterator<Item = &'a DriveSelection> {
        self.selections.iter().filter(move |selection| selection.tree.drive.id == drive)
    }

    /// Returns a drive that none of the snapshots has read, the first time that it is met.
    fn never_read(&self, selection: usize) -> Option<FileProblem> {
        let drive = &self.selections[selection].tree.drive.id;
        let is_first =
            self.selections[..selection].iter().all(|earlier| earlier.tree.drive.id != *drive);
        let is_unread =
            self.selections_of(drive).all(|selection| selection.tree.never_read().is_some());
        if is_first && is_unread { self.selections[selection].never_read() } else { None }
    }

    /// Returns what to say of a version that is only the last by the cutoff among those that could
    /// be stored.
    async fn staleness(
        &self,
        repository: &Repository,
        drive: &str,
        record: &Record,
        version: &MergedVersion,
    ) -> Result<Option<String>> {
        let VersionChoice::LastBy(cutoff) = self.choice else { return Ok(None) };
        for selection in self.selections_of(drive) {
            let seen = match repository
                .tree(selection.tree.root_page)
                .get_near(&record.id, &record.parent_id)
                .await
            {
                // The walk reports that when it gets there.
                Err(damage) if damage.is_unreadable() => None,
                seen => seen?,
            };
            let Some(seen) = seen else { continue };
            let why = seen.why_not_stored();
            if seen.last_modified_at.is_some_and(|saved_at| saved_at <= cutoff) {
                if !seen.is_current() && version.saved_at < seen.last_modified_at {
                    return Ok(Some(format!(
                        "is an older version. The last by then was not stored: {why}"
                    )));
                }
            } else if seen.failure.is_some() {
                return Ok(Some(format!(
                    "may be an older version. Not all of its versions were stored: {why}"
                )));
            }
        }
        Ok(None)
    }

    async fn is_met_earlier(
        &self,
        repository: &Repository,
        selection: usize,
        record: &Record,
    ) -> Result<bool> {
        let drive_id = &self.selections[selection].tree.drive.id;
        for earlier in
            self.selections[..selection].iter().filter(|earlier| earlier.tree.drive.id == *drive_id)
        {
            if let Some(record) = repository
                .tree(earlier.tree.root_page)
                .get_near(&record.id, &record.parent_id)
                .await?
                && earlier.wants_record(repository, &record).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn holder(
        &self,
        writer: &DriveWriter<'_>,
        listing: &LiveListing,
        folder: &LiveFolder,
        name: &str,
    ) -> SourceResult<Option<LiveItem>> {
        if !self.is_one_file {
            return Ok(listing.holder(writer, folder, name).await?);
        }
        let item = if folder.is_new {
            None
        } else {
            writer.step.target().child(&folder.drive_id, &folder.id, name).await?
        };
        Ok(item.as_ref().and_then(LiveItem::of))
    }

    /// Whether what has a deleted file's name is a file with a history of its own.
    async fn is_another(
        &self,
        repository: &Repository,
        drive: &str,
        holder: &LiveItem,
    ) -> Result<bool> {
        for selection in self.selections_of(drive) {
            if repository.tree(selection.tree.root_page).get(&holder.id).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn restore(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        selection: &DriveSelection,
        record: &Record,
        path_in_drive: &str,
    ) -> StepResult<Result<(), ItemFailure>> {
        let drive = &selection.tree.drive.id;
        let path = selection.path(path_in_drive);
        let mut live = listing.find(writer, drive, &record.id, &record.parent_id).await?;
        // The file that has taken its place stands for it now.
        live.take_if(|live| live.was_replaced() && live.name != record.name);
        let is_untouched = live.as_ref().is_some_and(|live| live.is_still(&record.seen));
        if let (VersionChoice::LastBy(cutoff), Some(live)) = (&self.choice, &live)
            && is_untouched
            && record.last_modified_at.is_some_and(|saved_at| saved_at <= *cutoff)
        {
            return writer.count_unchanged(drive, live, record, &path).await;
        }
        let index = writer.step.repository.index(&record.id).await?;
        let versions = versions_of(&index, drive, record);
        if versions.is_empty() {
            return Ok(Err(ItemFailure::error("it was never stored")));
        }
        let snapshot_ids: Vec<_> =
            versions.iter().map(|it| (it.label.clone(), it.snapshot_id.clone())).collect();
        let version = self.choice.among(versions);
        if let VersionChoice::LastBy(cutoff) = self.choice
            && index.last_pruned_by(drive, cutoff) > version.as_ref().and_then(|it| it.saved_at)
        {
            let reason = "its version of that time has been pruned. list-versions shows the others";
            return Ok(Err(ItemFailure::error(reason)));
        }
        let Some(version) = version else {
            writer.stats.count(Count::PassedOver, 1);
            let reason = "no stored version is that old".to_owned();
            writer.stats.passed_over.push(FileProblem { file_id: record.id.clone(), path, reason });
            return Ok(Ok(()));
        };
        let folder = match self
            .folder_for(writer, listing, selection, record, live.as_ref(), path_in_drive)
            .await?
        {
            Ok(folder) => folder,
            Err(failure) => return Ok(Err(failure)),
        };
        let is_gone = live.is_none();
        if is_gone {
            // An earlier restore may have made it anew.
            live = match self.holder(writer, listing, &folder, &record.name).await {
                Ok(holder) => holder,
                Err(error) => return failure_of(error).map(Err),
            };
        }
        // It may have to wait, so it comes before anything is counted.
        let may_overwrite = self.in_place && !folder.is_new;
        let blob = BlobRef::of_version(&version, record);
        let mut original = Original::file(selection, record);
        if !version.is_content_of(record) {
            // One that came and went between two backups was stored with the next that did not.
            let position = snapshot_ids.iter().position(|(label, _)| *label == version.label);
            let since = &snapshot_ids[..position.map_or(0, |position| position + 1)];
            let snapshot_id = since.iter().rev().find_map(|(_, id)| id.as_deref());
            original.version = Some(OtherVersion { blob: &blob, snapshot_id });
        }
        let protection =
            self.sharing.decide(writer, listing, original, &folder, may_overwrite).await?;
        let holder_id = live.as_ref().map(|live| live.id.clone());
        if let Some(staleness) =
            self.staleness(&writer.step.repository, drive, record, &version).await?
        {
            writer.stats.count(Count::Stale, 1);
            writer.stats.warnings.push(format!("{path} {staleness}."));
        }
        let is_current = live.as_ref().is_some_and(|live| live.holds(&blob))
            || (is_untouched && record.is_current() && version.is_content_of(record));
        // Another deleted file may have had the name too, and must not take it from this one.
        let claim = if is_gone { holder_id.clone() } else { None };
        if let (VersionChoice::LastBy(_), Some(live), true) = (&self.choice, &live, is_current) {
            let outcome = writer.count_unchanged(drive, live, record, &path).await?;
            claim.iter().try_for_each(|id| listing.mark_taken(drive, id))?;
            return Ok(outcome);
        }
        let copy = with_suffix(&record.name, &self.copy_suffix);
        let (name, is_taken) = match live {
            _ if !self.in_place => (copy, Some(false)),
            // It gets a number. The upload looks at the names, and so finds the copy that an
            // earlier job has made.
            Some(holder) if holder.tags.is_none() => (record.name.clone(), None),
            Some(holder)
                if is_gone && self.is_another(&writer.step.repository, drive, &holder).await? =>
            {
                writer.stats.warnings.push(format!(
                    "{path} was deleted, and something else has its name. It is now {copy}."
                ));
                (copy, Some(false))
            }
            Some(live) => {
                claim.iter().try_for_each(|id| listing.mark_taken(drive, id))?;
                (live.name, Some(true))
            }
            None => (record.name.clone(), Some(false)),
        };
        let mut file = UploadTask::new(selection, record, path, blob, folder);
        file.name = name;
        file.conflict = if is_taken == Some(true) { Conflict::Replace } else { Conflict::Rename };
        file.is_taken = is_taken;
        if is_taken == Some(true) {
            file.holder_id = holder_id;
        }
        file.protection = protection;
        file.first_run_at = self.first_run_at;
        if is_gone && self.in_place {
            keep_apart(&mut file, writer);
        }
        writer.add_upload(file).await?;
        Ok(Ok(()))
    }
}

/// Adds one file to the listing, if it is still there, and the folders above it.
async fn look_up(
    writer: &DriveWriter<'_>,
    listing: &mut LiveListing,
    drive: &str,
    record: &Record,
) -> SourceResult<()> {
    let target = &*writer.step.target();
    let root_id = target.root_id(drive).await?;
    listing.skip_listing(drive, root_id.clone());
    let mut item = live_item(target, drive, &record.id).await?;
    if item.is_none() {
        item = live_item(target, drive, &record.parent_id).await?;
    }
    while let Some(live) = item {
        let is_known = listing.find(writer, drive, &live.parent_id, "").await?.is_some();
        listing.add(drive, &live)?;
        if is_known || live.parent_id == root_id {
            break;
        }
        item = live_item(target, drive, &live.parent_id).await?;
    }
    Ok(())
}

/// Returns `None` for the root, and for an item whose 404 has lasted.
async fn live_item(target: &dyn Target, drive: &str, id: &str) -> SourceResult<Option<LiveItem>> {
    match target.listed_item(drive, id).await {
        // A drive that is out of reach gives 404 too, and that is a failure.
        Err(error) if error.is_not_found() => target.root_id(drive).await.map(|_| None),
        item => Ok(item?.as_ref().and_then(LiveItem::of)),
    }
}

/// Two deleted files can share a path, where one has followed the other. The newer file gets the
/// name, and the older one must not overwrite it.
fn keep_apart(file: &mut UploadTask, writer: &mut DriveWriter<'_>) {
    let name = fold_name(&file.name);
    let folder = &file.folder;
    let has_same_path = |other: &&mut UploadTask| {
        (&other.folder.id, &other.folder.drive_id) == (&folder.id, &folder.drive_id)
            && fold_name(&other.name) == name
            // The folders that a dry run would make have no ids.
            && fold_name(&other.folder.path) == fold_name(&folder.path)
    };
    let Some(first) = writer.work.iter_mut().find(has_same_path) else { return };
    // The first to come has seen what holds the name.
    file.conflict = first.conflict;
    file.is_taken = first.is_taken;
    file.holder_id.clone_from(&first.holder_id);
    let is_first_older = first.blob.times.modified_at < file.blob.times.modified_at;
    let older = if is_first_older { first } else { file };
    let warning = older.give_way(duplicate_name(&older.name, 1));
    writer.stats.warnings.push(warning);
}

impl VersionRestore {
    /// Returns the folder that the file is in now, or else the one that it was in, wherever that is
    /// now, or else that folder's path made anew.
    async fn folder_for(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        selection: &DriveSelection,
        record: &Record,
        live: Option<&LiveItem>,
        path_in_drive: &str,
    ) -> StepResult<FolderOrFailure> {
        let root = match listing.root(selection) {
            Ok(root) => root,
            refused => return Ok(refused),
        };
        let parent_path = path_in_drive.rsplit_once('/').unwrap_or_default().0;
        let id = live.map_or(&record.parent_id, |live| &live.parent_id);
        let path = match listing.find(writer, &root.drive_id, id, "").await? {
            Some(parent) => listing.path(writer, &root.drive_id, &parent).await?,
            None if *id == root.id => String::new(),
            // A listing that things were moved under can lack a folder that is there.
            None if live.is_some() => parent_path.to_owned(),
            None => {
                let original = Original::file(selection, record);
                return outcome_of(
                    self.make_path(writer, listing, original, root, parent_path).await,
                );
            }
        };
        Ok(Ok(LiveFolder::existing(&root.drive_id, id, selection.path(&path))))
    }

    /// Makes whatever is missing of the folders that a file was in, which are at `path` below
    /// `folder`. Graph is asked once for each.
    async fn make_path(
        &self,
        writer: &mut DriveWriter<'_>,
        listing: &mut LiveListing,
        file: Original<'_>,
        mut folder: LiveFolder,
        path: &str,
    ) -> SourceResult<LiveFolder> {
        let tree = writer.step.repository.tree(file.selection.tree.root_page);
        let ancestors = match file.record {
            Some(record) => tree.ancestors(record).await?,
            None => Vec::new(),
        };
        let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
        for (depth, name) in (1..).zip(&names) {
            if let Some(known) = listing.known_folder(writer, &folder, name).await? {
                folder = known;
                continue;
            }
            // The path of a file that has lost its place begins with folders that have no record.
            let id = ancestors.get(names.len() - depth).map_or("", |record| &record.id);
            let original = Original::folder(file.selection, id);
            let wanted =
                self.sharing.wanted_folder(writer, listing, original, &folder, name).await?;
            let made = writer.make_folder_beside_file(&folder, &wanted).await?;
            listing.remember_folder(&folder, name, &made)?;
            folder = made;
        }
        Ok(folder)
    }
}
