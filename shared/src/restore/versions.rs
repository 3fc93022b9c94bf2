//! Putting older versions back, beside their files or over them.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Route;
use super::census::{Census, Live};
use super::delivery::{Delivery, deliver, with_suffix};
use super::hands::{Folder, Hands, Landing, setback_of};
use super::history::{Version, find_file, versions_of};
use super::journey::{Ending, wrong_action};
use super::tally::{Count, Setback, Tally, is_damage};
use super::tour::{Stop, Tour};
use crate::error::{Error, ErrorKind, Result};
use crate::graph::GraphResult;
use crate::jobs::{Admission, BatchId, Step, StepResult};
use crate::model::{Action, Conflict, JobReport, VersionRestoreResult};
use crate::repository::{Extent, Record, Repository, Workspace, snapshot_time};

#[derive(Serialize, Deserialize)]
pub struct VersionRestore {
    snapshot_ids: Vec<String>,
    /// A file is dealt with in the first of these that has it.
    extents: Vec<Extent>,
    choice: Choice,
    /// One file is looked up by itself, and many in a listing of the drive.
    is_one_file: bool,
    /// What a copy has after its name. `None` to overwrite.
    copy_suffix: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Labelled(String),
    LastBy(Timestamp),
}

impl Choice {
    /// `versions` are newest first.
    fn among(&self, versions: Vec<Version>) -> Option<Version> {
        versions.into_iter().find(|version| match self {
            Self::Labelled(label) => version.label == *label,
            Self::LastBy(cutoff) => version.saved_at.is_some_and(|saved_at| saved_at <= *cutoff),
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    census: Census,
    tour: Tour<()>,
}

#[async_trait]
impl Route for VersionRestore {
    type Position = Position;
    type File = Delivery;

    async fn choose(admission: &Admission<'_>, repository: &Repository) -> StepResult<(Self, Vec<String>)> {
        let Action::RestoreVersion(options) = &admission.job.action else { return Err(wrong_action()) };
        let choice = match (&options.version_id, options.before) {
            (Some(label), _) => Choice::Labelled(label.trim().to_owned()),
            (None, cutoff) => Choice::LastBy(cutoff.ok_or_else(wrong_action)?),
        };
        let (snapshot_ids, extents) = match (&options.file, &choice) {
            (Some(file), _) => extent_of_file(repository, file, &choice).await?,
            (None, Choice::LastBy(cutoff)) => extents_around(repository, *cutoff, options.path.as_slice()).await?,
            (None, Choice::Labelled(_)) => return Err(wrong_action()),
        };
        let suffix = admission.services.now().strftime("(restored %Y-%m-%dT%H-%M-%SZ)").to_string();
        let (is_one_file, copy_suffix) = (options.file.is_some(), (!options.in_place).then_some(suffix));
        Ok((Self { snapshot_ids, extents, choice, is_one_file, copy_suffix }, Vec::new()))
    }

    fn snapshots(&self) -> &[String] {
        &self.snapshot_ids
    }

    async fn advance(&self, hands: &mut Hands<'_>, Position { census, tour }: &mut Position) -> StepResult<bool> {
        if !self.is_one_file && census.take(hands, &self.extents).await? {
            return Ok(true);
        }
        match tour.next_readable(&hands.step.repository, &self.extents, &mut hands.tally).await? {
            Stop::End => return Ok(false),
            Stop::Drive(extent) => tour.begin(extent, ()),
            Stop::Item(extent, visit, ()) => match &visit.file {
                None => tour.enter(*visit, ()),
                Some(record) => {
                    if !self.is_met_earlier(&hands.step.repository, tour.index(), record).await?
                        && let Err(setback) = self.restore(hands, census, extent, record, &visit.path).await?
                    {
                        hands.tally.miss(&record.id, &extent.path(&visit.path), Setback::error(setback.reason));
                    }
                    tour.pass(&visit);
                }
            },
        }
        Ok(true)
    }

    async fn pause(workspace: &Workspace, position: &mut Position) -> Result<()> {
        position.census.flush(workspace).await
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        deliver(step, batch).await
    }

    fn report(&self, mut tally: Tally, ending: Ending) -> JobReport {
        // A path that is too long is a failure here, where no other destination can be chosen.
        tally.errors.extend(tally.skipped.extract_if(.., |file| !file.reason.starts_with(TOO_NEW)));
        JobReport::RestoreVersion(VersionRestoreResult {
            owner: ending.owner,
            files_restored: tally.get(Count::Files),
            bytes_restored: tally.get(Count::Bytes),
            files_unchanged: tally.get(Count::Unchanged),
            files_skipped: tally.get(Count::PassedOver),
            files_not_restored: tally.get(Count::Missed),
            folders_created: tally.get(Count::Folders),
            changes: tally.changes,
            skipped: tally.skipped,
            errors: tally.errors,
            warnings: tally.warnings,
            graph_cost: ending.graph_cost,
            estimated_cost: ending.estimated_cost,
        })
    }
}

const TOO_NEW: &str = "no stored version is that old";

impl VersionRestore {
    async fn is_met_earlier(&self, repository: &Repository, extent: usize, record: &Record) -> Result<bool> {
        let drive_id = &self.extents[extent].tree.drive.id;
        for earlier in self.extents[..extent].iter().filter(|earlier| earlier.tree.drive.id == *drive_id) {
            if let Some(record) =
                repository.tree(earlier.tree.root_page).get_near(&record.id, &record.parent_id).await?
                && earlier.wants_record(repository, &record).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn restore(
        &self,
        hands: &mut Hands<'_>,
        census: &mut Census,
        extent: &Extent,
        record: &Record,
        path_in_drive: &str,
    ) -> StepResult<Result<(), Setback>> {
        let (drive, path) = (&extent.tree.drive.id, extent.path(path_in_drive));
        if self.is_one_file
            && let Err(error) = look_up(hands, census, drive, record).await
        {
            return setback_of(error).map(Err);
        }
        let mut live = census.find(hands, drive, &record.id, &record.parent_id).await?;
        let is_untouched = live.as_ref().is_some_and(|live| live.is_still(&record.seen));
        if let Choice::LastBy(cutoff) = self.choice
            && is_untouched
            && record.last_modified_at.is_some_and(|saved_at| saved_at <= cutoff)
        {
            hands.tally.count(Count::Unchanged, 1);
            return Ok(Ok(()));
        }
        let versions = match hands.step.repository.index(&record.id).await {
            Err(damage) if is_damage(&damage) => return Ok(Err(Setback::error(damage))),
            index => versions_of(&index?, drive, record),
        };
        if versions.is_empty() {
            return Ok(Err(Setback::error("it was never stored")));
        }
        let Some(version) = self.choice.among(versions) else {
            hands.tally.count(Count::PassedOver, 1);
            hands.tally.note(&record.id, &path, Setback::skip(TOO_NEW));
            return Ok(Ok(()));
        };
        let folder = match folder_for(hands, census, extent, record, live.as_ref(), path_in_drive).await? {
            Ok(folder) => folder,
            Err(setback) => return Ok(Err(setback)),
        };
        if live.is_none() {
            // An earlier restore may have made it anew.
            live = census.holder(hands, &folder, &record.name).await?.filter(|holder| holder.tags.is_some());
        }
        let parcel = version.parcel(record);
        let is_current = live.as_ref().is_some_and(|live| live.holds(&parcel))
            || (is_untouched && record.is_current() && version.is_content_of(record));
        if is_current && matches!(self.choice, Choice::LastBy(_)) {
            hands.tally.count(Count::Unchanged, 1);
            return Ok(Ok(()));
        }
        let (name, conflict, is_taken) = match (&self.copy_suffix, live) {
            (Some(suffix), _) => (with_suffix(&record.name, suffix), Conflict::Rename, false),
            (None, Some(live)) => (live.name, Conflict::Replace, true),
            (None, None) => (record.name.clone(), Conflict::Replace, false),
        };
        let file_id = record.id.clone();
        hands.work.push(Delivery { file_id, path, parcel, folder, name, conflict, is_taken: Some(is_taken) });
        Ok(Ok(()))
    }
}

/// Tells the census of one file or, if that is gone, of whatever has its name; and of the folders above.
async fn look_up(hands: &Hands<'_>, census: &mut Census, drive: &str, record: &Record) -> GraphResult<()> {
    let graph = &hands.step.graph;
    let root_id = graph.root_id(drive).await?;
    census.forgo(drive, root_id.clone());
    let mut item = match graph.item(drive, &record.id).await? {
        None => graph.child(drive, &record.parent_id, &record.name).await?,
        found => found,
    };
    if item.is_none() {
        item = graph.item(drive, &record.parent_id).await?;
    }
    while let Some(live) = item.as_ref().and_then(Live::of) {
        let is_known = census.find(hands, drive, &live.parent_id, "").await?.is_some();
        census.add(drive, &live)?;
        item = if is_known || live.parent_id == root_id { None } else { graph.item(drive, &live.parent_id).await? };
    }
    Ok(())
}

/// Wherever the file is now, or else wherever its folder is, or else that folder's path made anew.
async fn folder_for(
    hands: &mut Hands<'_>,
    census: &mut Census,
    extent: &Extent,
    record: &Record,
    live: Option<&Live>,
    path_in_drive: &str,
) -> StepResult<Landing> {
    let root = match census.root(extent) {
        Ok(root) => root,
        refused => return Ok(refused),
    };
    let parent_path = path_in_drive.rsplit_once('/').unwrap_or_default().0;
    let id = live.map_or(&record.parent_id, |live| &live.parent_id).clone();
    let path = match census.find(hands, &root.drive_id, &id, "").await? {
        Some(parent) => census.path(hands, &root.drive_id, &parent).await?,
        None if id == root.id => String::new(),
        // A listing that things were moved under can lack a folder that is there.
        None if live.is_some() => parent_path.to_owned(),
        None => return census.make_path(hands, root, parent_path).await,
    };
    Ok(Ok(Folder { id, path: extent.path(&path), ..root }))
}

/// Some snapshots' ids, and what is wanted of them.
type Sources = (Vec<String>, Vec<Extent>);

async fn extent_of_file(repository: &Repository, reference: &str, choice: &Choice) -> Result<Sources> {
    let found = find_file(repository, reference).await?;
    if let Choice::Labelled(_) = choice {
        let index = repository.index(&found.record.id).await?;
        if choice.among(versions_of(&index, &found.extent.tree.drive.id, &found.record)).is_none() {
            return Err(Error::not_found(
                "That version of the file is not stored. list-versions shows those that are.",
            ));
        }
    }
    Ok((vec![found.snapshot_id], vec![found.extent]))
}

/// Whatever existed at the cutoff is in the snapshot before it or in the one after, even if it has been deleted since.
/// The latest adds the files that are too new, so that they can be named.
async fn extents_around(repository: &Repository, cutoff: Timestamp, path: &[String]) -> Result<Sources> {
    let ids = repository.snapshot_ids().await?;
    let after = ids.partition_point(|id| snapshot_time(id).is_some_and(|taken| taken <= cutoff));
    let mut around: Vec<String> =
        ids.iter().take(after + 1).skip(after.saturating_sub(1)).chain(ids.last()).cloned().collect();
    around.dedup();
    let (mut extents, mut miss) = (Vec::new(), Error::not_found("There is no snapshot yet."));
    for snapshot_id in &around {
        match repository.manifest(snapshot_id).await?.select(repository, path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => miss = error,
            selected => extents.extend(selected?),
        }
    }
    if extents.is_empty() { Err(miss) } else { Ok((around, extents)) }
}
