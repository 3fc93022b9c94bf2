//! Putting older versions back, beside their files or over them.
//!
//! `sources` chooses the snapshots to walk. For each file, `file` chooses the version and its name,
//! and `place` its folder.

mod file;
mod place;
mod request;
mod sources;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::place::look_up;
pub use self::request::VersionRestore;
use self::sources::{VersionChoice, VersionSources};
use super::drive_writer::DriveWriter;
use super::item_failure::{ItemFailure, containing_damage, outcome_of};
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::live_listing::LiveListing;
use super::reservations::TargetFolder;
use super::sharing::SharingPolicy;
use super::stats::{Count, RestoreStats};
use super::unreported::repeated_run;
use super::upload_batch::{release_uploads, upload_batch};
use super::upload_task::UploadTask;
use crate::error::Result;
use crate::jobs::{Admission, BatchId, JobRecord, Step, StepResult};
use crate::model::{Action, JobReport, Owner, RestoreVersionResult, extend_listed};
use crate::repository::{Repository, SnapshotWalker, WalkEntry, Workspace};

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
        let clock = &*admission.services.clock;
        let sources = match (&options.file, &options.path, &choice) {
            (Some(file), ..) => VersionSources::of_file(repository, file, &choice, clock).await?,
            (None, Some(path), VersionChoice::LastBy(cutoff)) => {
                VersionSources::of_path(repository, path, *cutoff, clock).await?
            }
            (None, None, VersionChoice::LastBy(cutoff)) => {
                VersionSources::around(repository, *cutoff, &[]).await?
            }
            (None, _, VersionChoice::Labelled(_)) => return Err(wrong_action()),
        };
        let VersionSources { snapshot_ids, selections, mut caveats, unreadable, is_one_file } =
            sources;
        caveats.extend(repository.history_caveat().await?);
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
                is_one_file,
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
