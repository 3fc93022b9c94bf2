//! Restoring a snapshot: making its folders on the way, and handing out its files.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Route;
use super::delivery::{Delivery, Origin, Parcel, deliver, keep_apart};
use super::destination::Destination;
use super::hands::{Folder, Hands, Landing};
use super::journey::{Ending, wrong_action};
use super::setback::{Setback, WRITE_GRANTS, outcome_of, setback_of};
use super::tally::{Count, Tally};
use crate::error::Error;
use crate::jobs::{Admission, BatchId, Step, StepResult};
use crate::model::{Action, Conflict, JobReport, RestoreResult};
use crate::repository::{Extent, Record, Repository, Stop, Tour, Walk, first_files};

#[derive(Serialize, Deserialize)]
pub struct Restore {
    snapshot_id: String,
    extents: Vec<Extent>,
    destination: Destination,
    conflict: Conflict,
    /// For the only file.
    name: Option<String>,
}

#[async_trait]
impl Route for Restore {
    type Position = Tour<Landing>;
    type File = Delivery;

    async fn choose(admission: &Admission<'_>, repository: &Repository) -> StepResult<(Self, Vec<String>)> {
        let Action::Restore(options) = &admission.job.action else { return Err(wrong_action()) };
        let manifest = repository.manifest(&options.snapshot_id).await?;
        let extents = manifest.select(repository, &options.file_filter).await?;
        if options.name.is_some() && first_files(repository, &extents, 2).await?.len() != 1 {
            let message = "A new name can only be given to a restore of exactly one file. Pick it with a file filter.";
            return Err(Error::invalid(message).into());
        }
        let destination = Destination::choose(admission, repository, options, &manifest, &extents).await?;
        let (caveats, conflict) = (manifest.caveats(&options.snapshot_id), options.conflict_behavior);
        Ok((
            Self { snapshot_id: manifest.snapshot_id, extents, destination, conflict, name: options.name.clone() },
            caveats,
        ))
    }

    fn snapshots(&self) -> &[String] {
        std::slice::from_ref(&self.snapshot_id)
    }

    async fn advance(&self, hands: &mut Hands<'_>, tour: &mut Tour<Landing>) -> StepResult<bool> {
        let repository = &hands.step.repository;
        match tour.next_readable(repository, &self.extents, |folder| hands.tally.note_error(folder)).await? {
            Stop::End => return Ok(false),
            Stop::Drive(extent) => match extent.peek(repository, &mut Walk::new(&extent.tree, ())).await {
                Err(error) if !error.is_damage() => return Err(error.into()),
                // The tour reports the damage, and goes on beyond it.
                Ok(Some(_)) | Err(_) => {
                    let landing = self.make_destination(hands, tour.index()).await?;
                    if landing.as_ref().is_err_and(|setback| setback.is_denied) {
                        hands.tally.count(Count::Denied, 1);
                    }
                    tour.begin(extent, landing.map_err(Setback::inherited));
                }
                // A drive with nothing to restore gets no folder either.
                Ok(None) => {
                    if let Some(drive) = extent.never_read() {
                        hands.tally.miss(&drive.file_id, &drive.path, Setback::skip(drive.reason));
                    }
                    tour.skip_drive();
                }
            },
            Stop::Item(extent, mut visit, landing) => match visit.file.take() {
                Some(record) => {
                    self.hand_out(hands, extent, record, extent.path(&visit.path), landing);
                    tour.pass(&visit);
                }
                None => {
                    let inner = match landing {
                        Ok(parent) => outcome_of(hands.make_folder(&parent, &visit.name).await)?,
                        refused => refused,
                    };
                    if let Err(setback) = &inner {
                        hands.tally.note(&visit.id, &extent.path(&visit.path), setback.clone());
                    }
                    tour.enter(*visit, inner.map_err(Setback::inherited));
                }
            },
        }
        Ok(true)
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        deliver(step, batch).await
    }

    fn report(&self, tally: Tally, ending: Ending) -> JobReport {
        let Destination { target_id, folder, .. } = &self.destination;
        JobReport::Restore(RestoreResult {
            owner: ending.owner,
            dry_run: ending.estimated_cost.is_some(),
            snapshot_id: self.snapshot_id.clone(),
            target_id: target_id.clone(),
            destination: if folder.is_empty() { "/".to_owned() } else { folder.clone() },
            files_restored: tally.get(Count::Files),
            bytes_restored: tally.get(Count::Bytes),
            files_renamed: tally.get(Count::Renamed),
            folders_created: tally.get(Count::Folders),
            files_not_restored: tally.get(Count::Missed),
            files_stale: tally.get(Count::Stale),
            files_never_stored: tally.get(Count::NeverStored),
            changes: tally.changes,
            errors: tally.errors,
            skipped: tally.skipped,
            warnings: tally.warnings,
            graph_cost: ending.graph_cost,
            estimated_cost: ending.estimated_cost,
            usage: Default::default(),
        })
    }
}

impl Restore {
    async fn make_destination(&self, hands: &mut Hands<'_>, extent: usize) -> StepResult<Landing> {
        let target = match &self.destination.drives[extent] {
            Ok(target) => target,
            Err(reason) => return Ok(Err(Setback::error(reason))),
        };
        let mut folder = match hands.step.graph.root_id(&target.drive_id).await {
            Ok(id) => Folder { drive_id: target.drive_id.clone(), id, path: target.root_path.clone(), is_new: false },
            Err(error) => return setback_of(error).map(Err),
        };
        for name in self.destination.folder.split('/').skip(1).chain(target.subfolder.as_deref()) {
            folder = match hands.make_folder(&folder, name).await {
                Ok(folder) => folder,
                // Of several libraries, one may be read-only.
                Err(error) if error.status() == Some(403) && self.extents.len() == 1 => {
                    return Err(error.essential("make the destination folder", WRITE_GRANTS).into());
                }
                Err(error) => return setback_of(error).map(Err),
            };
        }
        Ok(Ok(folder))
    }

    fn hand_out(&self, hands: &mut Hands<'_>, extent: &Extent, record: Record, path: String, landing: Landing) {
        let (parcel, folder) =
            match Parcel::of(&record, &path, &mut hands.tally).and_then(|parcel| Ok((parcel, landing?))) {
                Ok(both) => both,
                Err(setback) => return hands.tally.miss(&record.id, &path, setback),
            };
        let origin = Origin::of(extent, &record);
        let name = self.name.clone().unwrap_or(record.name);
        let mut file = Delivery {
            file_id: record.id,
            path,
            origin,
            parcel,
            folder,
            name,
            conflict: self.conflict,
            is_taken: None,
        };
        if file.conflict == Conflict::Replace {
            keep_apart(&mut file, hands);
        }
        hands.work.push(file);
    }
}
