//! The work that restore, restore-version and rollback hand out in batches.

use super::dry_run::DryRunUploader;
use super::permissions::staging::StagingFolders;
use super::upload::Uploader;
use crate::error::Result;
use crate::jobs::{BatchId, Step, StepResult, run_batch};

/// Uploads a batch or, in a dry run, finds out what that would do.
pub async fn upload_batch(step: &Step<'_>, batch: BatchId) -> StepResult<()> {
    if step.job.is_read_only {
        run_batch(step, batch, &DryRunUploader { step, staging: StagingFolders::new(step) }).await
    } else {
        run_batch(step, batch, &Uploader::new(step)).await
    }
}

/// Cleans up after the uploads that were under way when a job ended early.
pub async fn release_uploads(step: &Step<'_>) -> Result<()> {
    Uploader::new(step).release_all().await
}
