//! Tells whether a backup has failed in a way that someone has acknowledged.

use super::{Context, JobRecord, JobStep};
use crate::error::Result;
use crate::format::RunFailure;
use crate::model::{Acknowledgement, JobKind, JobState};

/// Returns the acknowledgement that covers how a job has ended, if one does. A store that cannot be
/// read acknowledges nothing.
pub async fn acknowledgement_of(context: &Context<'_>, job: &JobRecord) -> Option<Acknowledgement> {
    let has_failed = matches!(job.status.state, JobState::Finished | JobState::Failed)
        && job.status.exit_code != Some(0);
    if job.status.kind != JobKind::Backup || !has_failed {
        return None;
    }
    find(context, job).await.ok().flatten()
}

async fn find(context: &Context<'_>, job: &JobRecord) -> Result<Option<Acknowledgement>> {
    let step = JobStep::open(context, job).await?;
    let repository = step.of_owner()?.repository;
    let Some(record) = repository.acknowledgement().await? else { return Ok(None) };
    let failure = match &job.status.error {
        Some(error) => Some(RunFailure::of_error(error)),
        None => repository.cursor().await?.and_then(|(cursor, _)| cursor.runs.failure()),
    };
    let is_covered = failure.is_some_and(|failure| record.covers(&failure, context.now()));
    Ok(is_covered.then_some(record.terms))
}
