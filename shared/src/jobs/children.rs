//! Jobs that another job starts, each for one owner.

use super::{JobRecord, Services, publish};
use crate::error::Result;
use crate::model::{Action, Job, Owner};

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
