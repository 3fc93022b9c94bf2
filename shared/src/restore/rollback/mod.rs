//! Rolling live drives back to a snapshot, in three stages: listing them, putting back whatever the
//! snapshot has, and setting aside whatever it has not.
//!
//! Items are matched by id, so a rename costs one request and no upload. The planner makes every
//! move itself, parents first, and only then hands out the upload that goes to the item's final
//! name.
//!
//! It may import the rest of `restore`, and whatever that may.

mod forecast;
mod put_back;
mod request;
mod set_aside;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::request::ASIDE_FORMAT;
pub use self::request::Rollback;
use self::set_aside::SetAsideWalk;
use super::drive_writer::DriveWriter;
use super::job::{JobEnding, SnapshotVisitor, wrong_action};
use super::live_folder::FolderOrFailure;
use super::live_listing::LiveListing;
use super::reservations::TargetFolder;
use super::sharing::SharingPolicy;
use super::stats::{Count, RestoreStats};
use super::upload_batch::{release_uploads, upload_batch};
use super::upload_task::UploadTask;
use crate::error::Result;
use crate::format::Scope;
use crate::jobs::{Admission, BatchId, Step, StepResult};
use crate::model::{Action, JobReport, Owner, RollbackResult};
use crate::repository::{Repository, SnapshotWalker, Workspace};

/// How far the planning of a rollback has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RollbackPosition {
    listing: LiveListing,
    stage: RollbackStage,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RollbackStage {
    #[default]
    Listing,
    PuttingBack(SnapshotWalker<FolderOrFailure>),
    SettingAside(SetAsideWalk),
}

#[async_trait]
impl SnapshotVisitor for Rollback {
    type Position = RollbackPosition;
    type File = UploadTask;

    async fn choose(
        admission: &Admission<'_>,
        repository: &Repository,
    ) -> StepResult<(Self, Vec<String>)> {
        let Action::Rollback(options) = &admission.job.action else { return Err(wrong_action()) };
        let manifest = repository.manifest(&options.snapshot_id).await?;
        let selections = manifest.select(repository, options.path.as_slice()).await?;
        let aside = admission.services.now().strftime(ASIDE_FORMAT).to_string();
        let is_whole = options.path.as_deref().and_then(Scope::parse).is_none();
        let sharing =
            SharingPolicy::new(options.sharing, repository.owner().clone(), manifest.created_at);
        let caveats = manifest.caveats(&options.snapshot_id);
        Ok((
            Self { snapshot_id: manifest.snapshot_id, selections, is_whole, aside, sharing },
            caveats,
        ))
    }

    fn snapshots(&self) -> &[String] {
        std::slice::from_ref(&self.snapshot_id)
    }

    fn target_folder(&self, owner: &Owner) -> Option<TargetFolder> {
        Some(TargetFolder::new(owner.id(), ""))
    }

    fn has_several_targets(&self) -> bool {
        self.selections.len() > 1
    }

    async fn advance(
        &self,
        writer: &mut DriveWriter<'_>,
        RollbackPosition { listing, stage }: &mut RollbackPosition,
    ) -> StepResult<bool> {
        match stage {
            RollbackStage::Listing => {
                if !listing.read_page(writer, &self.selections).await? {
                    *stage = RollbackStage::PuttingBack(SnapshotWalker::default());
                }
            }
            RollbackStage::PuttingBack(walker) => {
                if !self.put_back_next(writer, listing, walker).await? {
                    *stage = RollbackStage::SettingAside(SetAsideWalk::default());
                }
            }
            RollbackStage::SettingAside(walk) => {
                return self.set_aside_next(writer, listing, walk).await;
            }
        }
        Ok(true)
    }

    async fn pause(workspace: &Workspace, position: &mut RollbackPosition) -> Result<()> {
        position.listing.flush(workspace).await
    }

    async fn work(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
        upload_batch(step, batch).await
    }

    async fn release(step: &Step<'_>) -> Result<()> {
        release_uploads(step).await
    }

    async fn conclude(&self, step: &Step<'_>, report: &mut JobReport) -> Result<()> {
        if let JobReport::Rollback(result) = report
            && self.is_whole
            && !result.dry_run
            && result.errors.is_empty()
            && let Some(manifest) = step.repository.find_manifest(&self.snapshot_id).await?
        {
            let began_at = step.job.status.created_at;
            result.incidents_closed =
                step.repository.close_incidents_undone_by(&manifest, began_at, step.now()).await?;
        }
        Ok(())
    }

    fn report(&self, mut stats: RestoreStats, ending: JobEnding) -> JobReport {
        JobReport::Rollback(RollbackResult {
            owner: ending.owner,
            sharing: stats.take_sharing(self.sharing.mode),
            dry_run: ending.estimated_cost.is_some(),
            snapshot_id: self.snapshot_id.clone(),
            files_reverted: stats.get(Count::Overwritten),
            files_recreated: stats.get(Count::Files) - stats.get(Count::Overwritten),
            bytes_restored: stats.get(Count::Bytes),
            files_unchanged: stats.get(Count::Unchanged),
            folders_created: stats.get(Count::Folders),
            items_moved_back: stats.get(Count::MovedBack),
            items_set_aside: stats.get(Count::SetAside),
            items_not_restored: stats.get(Count::Problems),
            files_stale: stats.get(Count::Stale),
            set_aside_in: (stats.get(Count::SetAside) > 0).then(|| format!("/{}", self.aside)),
            incidents_closed: Vec::new(),
            changes: stats.changes,
            errors: stats.errors,
            skipped: stats.skipped,
            warnings: stats.warnings,
            graph_cost: ending.graph_cost,
            estimated_cost: ending.estimated_cost,
            usage: Default::default(),
        })
    }
}
