//! Resumes or cancels orphans, which are the jobs of embedded runners that have died on this
//! machine.

use super::{Embedded, RunnerLock};
use crate::backup::is_worth_resuming;
use crate::clock::TimeExt;
use crate::error::{Error, ErrorKind, Result};
use crate::jobs::{self, CheckpointSlot, JobRecord, JobStep, LedgerSlot, Tasks, lock};
use crate::model::{Action, Job, JobKind, JobState, Progress};
use crate::repository::Slot;
use crate::restore::{RESUMABLE_FOR, makes_copies};

const MAX_ACTIVE_JOBS: usize = 10_000;

impl Embedded {
    /// Takes over an interrupted job with exactly the same request, and returns its id. That never
    /// applies to a backup, which must also store what has changed since.
    pub async fn resume(&self, job: &Job) -> Result<Option<String>> {
        let has_fixed_id = job.job_id.is_some() || job.scheduled_time.is_some();
        if job.action.kind() == JobKind::Backup || (has_fixed_id && !makes_copies(job)) {
            return Ok(None);
        }
        for orphan in self.active(job).await? {
            if has_fixed_id && orphan.id() != jobs::job_id(job, "") {
                continue;
            }
            let rolls_back = |kind| matches!(kind, JobKind::Rollback | JobKind::RollbackIncidents);
            let kinds = [orphan.status.kind, job.action.kind()];
            if (kinds.into_iter().all(rolls_back) && !job.action.is_read_only())
                || kinds == [JobKind::Drill; 2]
            {
                self.cancel_orphan(&orphan).await?;
            }
            let is_same = orphan.request == job.fingerprint()
                && self.is_orphan(&orphan)
                && self.can_resume(&orphan);
            if !is_same || !self.is_in_our_store(&orphan).await? {
                continue;
            }
            // Its report cannot be changed any more. It ends with that, and a new job checks what
            // it has restored.
            if makes_copies(job)
                && JobStep::open(&self.context(), &orphan).await?.report().await?.is_some()
            {
                self.cancel_orphan(&orphan).await?;
                continue;
            }
            if !self.adopt(&orphan).await? {
                continue;
            }
            self.restart_tasks(&orphan).await?;
            for child in JobRecord::family(&self.services, orphan.id()).await?.iter().skip(1) {
                if !child.status.state.has_ended()
                    && self.is_orphan(child)
                    && self.adopt(child).await?
                {
                    self.restart_tasks(child).await?;
                }
            }
            return Ok(Some(orphan.id().to_owned()));
        }
        Ok(None)
    }

    /// Cancels the orphans that cannot be resumed, and those that hold a lock which one of our jobs
    /// needs. A backup that is doing the same as ours is resumed instead. Returns the ids of those.
    pub(super) async fn handle_orphans(&self, job: &Job) -> Result<Vec<String>> {
        if job.action.is_read_only() || job.action.kind().writes_to_drives() {
            return Ok(Vec::new());
        }
        let active = self.active(job).await?;
        let is_ours = |job: &&JobRecord| {
            job.runner == self.services.runner && job.status.state == JobState::Running
        };
        let owners: Vec<_> =
            active.iter().filter(is_ours).filter_map(|job| job.status.owner.as_ref()).collect();
        let mut resumed = Vec::new();
        for orphan in active.iter().filter(|job| self.is_orphan(job)) {
            let kinds = [orphan.status.kind, job.action.kind()];
            // A purge comes to every owner's lock.
            let are_rivals =
                kinds.iter().all(|kind| kind.erases()) && kinds.contains(&JobKind::Purge);
            let shares_owner =
                orphan.status.owner.as_ref().is_some_and(|owner| owners.contains(&owner));
            let may_be_in_the_way =
                are_rivals || (shares_owner && !orphan.status.kind.writes_to_drives());
            let is_left_alone = self.can_resume(orphan)
                && !(may_be_in_the_way && self.is_in_our_store(orphan).await?);
            if is_left_alone || !self.adopt(orphan).await? {
                continue;
            }
            if self.is_doing_the_same(orphan, job).await? {
                self.restart_tasks(orphan).await?;
                resumed.push(orphan.id().to_owned());
            } else {
                jobs::request_stop(&self.services, orphan, not_resumed()).await?;
            }
        }
        Ok(resumed)
    }

    /// Ends a job at once if it is an orphan, so that its upload sessions hold no name that ours
    /// needs.
    async fn cancel_orphan(&self, job: &JobRecord) -> Result<()> {
        if self.is_orphan(job) && self.is_in_our_store(job).await? && self.adopt(job).await? {
            jobs::request_stop(&self.services, job, not_resumed()).await?;
            self.step_once().await?;
        }
        Ok(())
    }

    async fn active(&self, job: &Job) -> Result<Vec<JobRecord>> {
        let mut active = Vec::new();
        for (id, _) in JobRecord::active(&self.services, None, MAX_ACTIVE_JOBS).await? {
            active.extend(JobRecord::find_readable(&self.services, &id).await?);
        }
        active.retain(|other| other.status.tenant_id == job.tenant_id);
        Ok(active)
    }

    fn is_orphan(&self, job: &JobRecord) -> bool {
        let is_dead = |runner: &String| RunnerLock::is_dead(&self.state_directory, runner);
        job.runner != self.services.runner && job.runner.as_ref().is_some_and(is_dead)
    }

    /// What a job has only read may be out of date by now, and so may a rollback's listing of the
    /// drive. A new copy, or job for a whole tenant, finds for itself what an earlier one has done.
    fn can_resume(&self, job: &JobRecord) -> bool {
        let kind = job.status.kind;
        if kind.polls_children()
            || matches!(kind, JobKind::Rollback | JobKind::Replicate | JobKind::Rehydrate)
        {
            return false;
        }
        let is_recent = self.services.now() < job.status.created_at.after(RESUMABLE_FOR);
        job.status.state == JobState::Running
            && !job.is_read_only
            && (is_recent || job.status.kind == JobKind::Backup)
    }

    async fn is_doing_the_same(&self, orphan: &JobRecord, job: &Job) -> Result<bool> {
        let options = match &job.action {
            _ if orphan.status.kind != JobKind::Backup || !self.can_resume(orphan) => {
                return Ok(false);
            }
            Action::Backup(options) => Some(options),
            // Whatever the backup is doing, a prune would otherwise throw away all that it has
            // stored.
            Action::Prune(_) | Action::PruneAll(_) => None,
            // It runs unattended, and must not undo what someone has begun by hand.
            Action::BackupAll(_) => None,
            _ => return Ok(false),
        };
        is_worth_resuming(&JobStep::open(&self.context(), orphan).await?.objects, options).await
    }

    /// Makes this runner the orphan's. Returns `false` if another runner was quicker.
    async fn adopt(&self, orphan: &JobRecord) -> Result<bool> {
        let take = |job: &mut JobRecord| {
            if job.runner == orphan.runner {
                job.runner.clone_from(&self.services.runner);
            }
        };
        Ok(JobRecord::update(&self.services, orphan.id(), take).await?.runner
            == self.services.runner)
    }

    async fn restart_tasks(&self, orphan: &JobRecord) -> Result<()> {
        self.services.report_progress(Progress::Resuming { job_id: orphan.id().to_owned() });
        Tasks::new(&self.services, orphan).resend_all().await
    }

    /// Returns whether the job works on this runner's store. One state directory can serve several.
    async fn is_in_our_store(&self, job: &JobRecord) -> Result<bool> {
        let context = self.context();
        let step = match JobStep::open(&context, job).await {
            Err(error) if error.kind() == ErrorKind::NoBackups => return Ok(false),
            step => step?,
        };
        if job.status.kind.erases() {
            return Ok(LedgerSlot::of_job(&step).read::<serde_json::Value>().await?.is_some());
        }
        if step.objects.exists(Slot::State).await? {
            return Ok(true);
        }
        Ok(job.status.owner.is_some()
            && lock::holder(&step.of_owner()?).await?.as_deref() == Some(job.id()))
    }
}

fn not_resumed() -> Error {
    Error::new(ErrorKind::Cancelled, "The job was interrupted, and was not resumed.")
}
