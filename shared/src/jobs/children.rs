//! Jobs that another job starts, each for one owner.

use std::time::Duration;

use super::{JobRecord, JobStep, Services, publish};
use crate::clock::TimeExt;
use crate::error::Result;
use crate::model::{Action, Job, JobReport, JobState, Owner, Progress, TenantProgress};
use crate::repository::RunObjects;

/// A job's message can be lost, and only whoever started the job can send it again.
const RESEND_AFTER: Duration = Duration::from_secs(30 * 60);

/// A job for [`start_child`] to start.
pub struct ChildJob {
    /// The parent's id, a dot, and a part that every invocation of the parent chooses alike.
    pub job_id: String,
    pub owner: Owner,
    pub action: Action,
    /// Whom the child's audit record names as having asked for it.
    pub requested_by: Option<String>,
}

/// Returns the job that has started this one, if one has.
pub async fn parent_of(services: &Services, job_id: &str) -> Result<Option<JobRecord>> {
    match job_id.rsplit_once('.') {
        Some((parent, _)) => JobRecord::find(services, parent).await,
        None => Ok(None),
    }
}

/// Records a child job, with its parent's tenant and sender, and queues it. It does not wait for
/// the child. A repeat sends the message again if the child is still queued.
pub async fn start_child(services: &Services, parent: &JobRecord, child: ChildJob) -> Result<()> {
    let ChildJob { job_id, owner, action, requested_by } = child;
    let job = Job {
        requested_by,
        sender: parent.status.sender.clone(),
        ..Job::new(parent.status.tenant_id.clone(), owner.workload(), owner.id(), action)
    };
    publish(services, &job_id, &job, Some(owner)).await.map(drop)
}

/// Returns the report of a child job that has ended, or `None` if it has none. That of a job without
/// work is in its row, and takes no request.
pub async fn report_of_child(step: &JobStep<'_>, job: &JobRecord) -> Result<Option<JobReport>> {
    let Some(sealed) = &job.sealed_report else {
        return JobStep::open(step.context, job).await?.report().await;
    };
    RunObjects::new(&step.bucket, job.status.owner.as_ref(), job.id()).open_report(sealed).map(Some)
}

impl JobRecord {
    /// Whether a child job has been queued for so long that it should be started again.
    pub fn is_overdue(&self, services: &Services) -> bool {
        self.status.state == JobState::Queued
            && self.status.created_at.after(RESEND_AFTER) < services.now()
    }
}

impl JobStep<'_> {
    /// Tells the observer, and whoever reads the job's row, how far its children have got.
    pub async fn report_owners(&self, progress: TenantProgress) -> Result<()> {
        self.report_progress(Progress::Owners(progress));
        if self.job.status.progress == Some(progress) {
            return Ok(());
        }
        let note = |job: &mut JobRecord| {
            if job.status.state == JobState::Running {
                job.status.progress = Some(progress);
            }
        };
        JobRecord::update(self, self.job.id(), note).await.map(drop)
    }
}
