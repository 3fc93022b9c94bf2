//! Admission, which turns a job message into a running job. From then on the request is stored
//! encrypted, and messages hold only ids.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use tracing::Instrument;

use super::chain::Arrival;
use super::checkpoint::{CheckpointBody, CheckpointSlot};
use super::known_stores::{KnownStore, StoreRole};
use super::message::{function_for, retry_json};
use super::record::AdmissionAttempts;
use super::runner::{MAX_FAILURES, retry_delay};
use super::step::{priority, run_objects};
use super::{
    Context, Delivery, Halt, JobRecord, LedgerSlot, Services, StepResult, StoreSlot, TaskId, Tasks,
    Tenant, audit, authority, ending, erasure_block, lookup, slots,
};
use crate::clock::TimeExt;
use crate::crypto::{Checksum, DataKey};
use crate::error::{Error, ErrorKind, Result};
use crate::graph::Graph;
use crate::meter;
use crate::model::{
    Action, GraphCost, Job, JobKind, JobReport, JobState, Owner, Progress, Subject,
};
use crate::repository::{Bucket, Repository};

/// What a workflow needs to check a request.
pub struct Admission<'a> {
    pub services: &'a Services,
    pub job: &'a Job,
    pub tenant: &'a Tenant,
    /// That of the target's tenant, for a restore into another.
    pub graph: &'a Graph,
    /// Whether the store had backups and has none now. Only a rehydration of the whole tenant is
    /// admitted then.
    pub is_store_lost: bool,
    /// The ledger's record of the tenant's store.
    pub known_store: &'a KnownStore<'a>,
    /// The tenant's key, `None` if the store has none, or the error of reading it. A purge and a
    /// rehydration can do without one.
    pub key: Result<Option<Arc<DataKey>>>,
}

impl Admission<'_> {
    /// Returns the user or site as the message names it. Fails for a job on the whole tenant.
    pub fn subject(&self) -> Result<&Subject> {
        self.job.subject.as_ref().ok_or_else(|| Error::internal("a job lacks its owner"))
    }

    /// Returns the user or site whose backups in `bucket` the job names.
    pub async fn owner(&self, bucket: &Bucket) -> StepResult<Owner> {
        let subject = self.subject()?;
        let (graph, workload, name) = (self.graph, subject.workload, &subject.owner);
        Ok(match &self.job.action {
            Action::Restore(options) => {
                lookup::restore_source(bucket, graph, workload, name, options).await?
            }
            _ if self.job.needs_exact_link() => {
                lookup::exact_owner(bucket, graph, workload, name).await?
            }
            _ => lookup::stored_owner(bucket, graph, workload, name).await?,
        })
    }

    /// Returns the tenant's store, opened with `key`.
    pub fn bucket(&self, key: Arc<DataKey>) -> Bucket {
        Bucket::new(self.tenant.store.clone(), key, self.services.limits.requests_at_once)
            .with_clock(self.services.clock.clone())
    }

    /// Returns the tenant's store. Fails with `NoBackups` if it has no key.
    pub fn existing_bucket(&self) -> Result<Bucket> {
        let no_backups = || self.tenant.key_cache.no_backups(&*self.tenant.store);
        Ok(self.bucket(self.key.clone()?.ok_or_else(no_backups)?))
    }

    /// Returns what is stored for the job's owner. Fails with `NoBackups` if the store has no key.
    pub async fn open(&self) -> StepResult<Repository> {
        let bucket = self.existing_bucket()?;
        Ok(bucket.repository(self.owner(&bucket).await?))
    }
}

/// A job whose request has passed its workflow's checks.
pub struct Admitted {
    bucket: Bucket,
    owner: Option<Owner>,
    starting_point: StartingPoint,
}

enum StartingPoint {
    Checkpoint(Box<RawValue>),
    Done(Box<dyn FnOnce(GraphCost) -> JobReport + Send>),
}

impl Admitted {
    /// Admits a job that starts from the checkpoint `state`.
    pub fn new(bucket: &Bucket, owner: Option<&Owner>, state: &impl Serialize) -> Result<Self> {
        let state = serde_json::value::to_raw_value(state).map_err(Error::internal)?;
        Ok(Self {
            bucket: bucket.clone(),
            owner: owner.cloned(),
            starting_point: StartingPoint::Checkpoint(state),
        })
    }

    /// Admits a job that has succeeded by finding nothing to do. Its report must fit in a ledger
    /// row.
    pub fn done(
        repository: &Repository,
        report: impl FnOnce(GraphCost) -> JobReport + Send + 'static,
    ) -> Self {
        let (bucket, owner) = (Bucket::clone(repository), Some(repository.owner().clone()));
        Self { bucket, owner, starting_point: StartingPoint::Done(Box::new(report)) }
    }
}

/// Records a job and puts its message on the queue. Returns the job's row. It is safe to repeat.
pub async fn publish(
    services: &Services,
    job_id: &str,
    job: &Job,
    owner: Option<Owner>,
) -> Result<JobRecord> {
    let record = JobRecord::register(services, job_id, job, owner).await?;
    if record.status.state == JobState::Queued {
        send(services, job_id, job, None, Duration::ZERO).await?;
    }
    Ok(record)
}

/// Handles a job message, which has a `serial` if it is a retry. A bad request is recorded as a
/// failed job. An error means that the message should be delivered again.
pub async fn admit(
    context: &Context<'_>,
    job: Job,
    serial: Option<u32>,
    delivery: Delivery<'_>,
) -> Result<()> {
    let job = &with_sender(job, delivery.sender);
    let job_id = job_id_for(context, job, delivery.id).await?;
    let arrival = Arrival { serial, message_id: delivery.id };
    let handling =
        handle_job(context, job, &job_id, arrival).instrument(tracing::info_span!("job", job_id));
    meter::metered(&job_id, context.now(), handling).await
}

/// Adds the sender that SQS reports. `requested_by` stays in the message when it is sent again, and
/// so lists every sender.
fn with_sender(mut job: Job, sender: Option<&str>) -> Job {
    let Some(sender) = sender else { return job };
    let (claimed, via) = (job.requested_by.unwrap_or_default(), format!("via {sender}"));
    job.requested_by = Some(if claimed.ends_with(&via) {
        claimed
    } else {
        format!("{claimed} {via}").trim().to_owned()
    });
    job.sender = Some(sender.to_owned());
    job
}

async fn handle_job(
    context: &Context<'_>,
    job: &Job,
    job_id: &str,
    arrival: Arrival<'_>,
) -> Result<()> {
    let mut record = JobRecord::register(context, job_id, job, None).await?;
    if let Some(sender) = &job.sender {
        tracing::info!(job_id, kind = %job.action.kind(), sender, "a job message has arrived");
    }
    if record.status.state == JobState::Queued {
        // The sweep cannot send a queued job's message again, so one is only dropped for a newer
        // one that is known to be on its way.
        if arrival.serial.is_some_and(|serial| serial < record.admission.last_sent) {
            return Ok(());
        }
        record = bind(context, record, job).await?;
        record = try_to_start(context, job, record, arrival).await?;
    }
    match record.status.state {
        JobState::Queued => Ok(()),
        JobState::Running => {
            authority::check_step(context, &record, TaskId::Plan)?;
            Tasks::new(context, &record).enqueue(&[TaskId::Plan], Duration::ZERO).await?;
            JobRecord::update_with_usage(context, job_id, |_| {}).await.map(drop)
        }
        // Another function's role may be unable to remove the job's objects.
        _ if record.may_have_objects
            && authority::check_step(context, &record, TaskId::Plan).is_err() =>
        {
            Ok(())
        }
        _ => {
            audit::refusal(context, &record, job).await?;
            ending::clean_up(context, &record).await
        }
    }
}

/// Ties a queued job's row to the first message that arrives for it. A message that uses the id for
/// another request is an error, since that request would run under the row's kind and be attributed
/// to the row's sender.
async fn bind(services: &Services, mut record: JobRecord, job: &Job) -> Result<JobRecord> {
    if services.authority.is_none() {
        return Ok(record);
    }
    let is_alike = record.status.kind == job.action.kind()
        && record.status.tenant_id == job.tenant_id
        && record.status.target_tenant_id.as_ref() == job.target_tenant()
        && record.is_read_only == job.action.is_read_only()
        && record.runner.is_none();
    // The row may come from another release's command line, which spells a request differently.
    if is_alike && record.status.sender.is_none() && job.sender.is_some() {
        let note_sender = |record: &mut JobRecord| {
            if record.status.sender.is_none() && !record.is_erased {
                record.status.sender.clone_from(&job.sender);
                record.request = job.fingerprint();
            }
        };
        record = JobRecord::update(services, record.id(), note_sender).await?;
    }
    if !is_alike
        || (record.status.sender.is_some()
            && record.request != job.fingerprint()
            && !record.is_erased)
    {
        return Err(Error::invalid(format!(
            "Another job is queued under the id {}. Choose a new id.",
            record.id()
        )));
    }
    Ok(record)
}

/// Returns the id that a job names. Without one, equal requests get the same id if they have the
/// same scheduled time or the same `delivery`.
pub fn job_id(job: &Job, delivery: &str) -> String {
    let occasion = job.scheduled_time.as_deref().unwrap_or(delivery);
    let derived = || {
        format!(
            "job-{}",
            Checksum::of(format!("{occasion} {}", job.fingerprint()).as_bytes()).short()
        )
    };
    job.job_id.clone().unwrap_or_else(derived)
}

async fn job_id_for(services: &Services, job: &Job, delivery: &str) -> Result<String> {
    let mut id = job_id(job, delivery);
    let is_safe_to_repeat = matches!(
        job.action.kind(),
        JobKind::Backup
            | JobKind::BackupAll
            | JobKind::Prune
            | JobKind::PruneAll
            | JobKind::Replicate
            | JobKind::Rehydrate
    ) || job.action.is_read_only();
    let is_another_job = |known: JobRecord| match &job.scheduled_time {
        Some(slot) => slots::is_misused(&known, job, slot, services.now()),
        // Someone who invokes a function twice with one event file means two jobs.
        None => is_safe_to_repeat && known.is_cleaned_up,
    };
    while job.job_id.is_none() && JobRecord::find(services, &id).await?.is_some_and(is_another_job)
    {
        id = format!("job-{}", Checksum::of(id.as_bytes()).short());
    }
    Ok(id)
}

/// Starts or refuses a job, and returns its row. If that is still queued, the message has been sent
/// again.
async fn try_to_start(
    context: &Context<'_>,
    job: &Job,
    record: JobRecord,
    arrival: Arrival<'_>,
) -> Result<JobRecord> {
    let mut progress = record.admission.clone();
    let outcome = async {
        authority::check_job(context, &record, job).await?;
        let tenant = context.tenants.get(&job.tenant_id).await?;
        let client = context.tenants.graph_for(&job.tenant_id, job.target_tenant()).await?;
        tenant.check_clock_by(client.clone(), &*context.clock).await?;
        // This comes first, since a backup could otherwise create a new key.
        erasure_block::check(context, &record, &*tenant.store, None).await?;
        let known =
            KnownStore::read(&*context.ledger, &job.tenant_id, &*tenant.store, StoreRole::Primary)
                .await?;
        let key = tenant.key_cache.find(&*tenant.store).await;
        if let Err(error) = check_store(&known, job, &key).await {
            // A purge that has begun since is the better explanation.
            erasure_block::check(context, &record, &*tenant.store, None).await?;
            return Err(error.into());
        }
        let deadline = Some(context.deadline.clone());
        let graph =
            Graph::new(client, priority(record.status.kind), deadline, progress.attempts.clone())
                .with_requests_at_once(context.limits.requests_at_once);
        let is_store_lost = known.had_backups() && matches!(key, Ok(None));
        let admission = Admission {
            services: context,
            job,
            tenant: &tenant,
            graph: &graph,
            is_store_lost,
            known_store: &known,
            key,
        };
        let admitted = (context.workflows)(record.status.kind).admit(&admission).await;
        graph.leave_mailboxes().await;
        progress.attempts = graph.attempts();
        progress.cost.add(&graph.take_cost());
        let admitted = admitted?;
        if record.status.kind != JobKind::Purge {
            known.record(&admitted.bucket).await?;
        }
        StepResult::Ok(start(context, record.id(), job, admitted, progress.cost.clone()).await?)
    };
    let delay = match outcome.await {
        Ok(record) => return Ok(record),
        Err(Halt::Wait { until, reason }) => {
            context.report_progress(Progress::Waiting { until, reason });
            context.now().wait_until(until)
        }
        // Someone who is waiting at a terminal would rather hear of a bad address at once.
        Err(Halt::Failed(error))
            if error.is_transient()
                && context.runner.is_none()
                && progress.failures < MAX_FAILURES =>
        {
            tracing::warn!(
                job_id = record.id(),
                %error,
                "a job could not be started, and is tried again"
            );
            progress.failures += 1;
            retry_delay(progress.failures)
        }
        Err(Halt::Failed(error)) => return ending::refuse(context, &record, error).await,
        Err(Halt::Continue | Halt::Poll(_)) => Duration::ZERO,
    };
    let record = JobRecord::update_with_usage(context, record.id(), |record| {
        let AdmissionAttempts { messages, last_sent, .. } = record.admission.clone();
        record.admission = AdmissionAttempts { messages, last_sent, ..progress.clone() };
        record.admission.messages.pass_to(arrival);
    })
    .await?;
    let serial = record.admission.messages.serial();
    send(context, record.id(), job, Some(serial), delay).await?;
    JobRecord::update(context, record.id(), |record| {
        record.admission.last_sent = record.admission.last_sent.max(serial);
    })
    .await?;
    Ok(record)
}

/// Refuses a store that is gone or has been replaced, before any job can write to it.
async fn check_store(
    known: &KnownStore<'_>,
    job: &Job,
    key: &Result<Option<Arc<DataKey>>>,
) -> Result<()> {
    match key {
        // This is how a lost store is filled again. Rehydrating one owner would leave a store that
        // looks complete.
        Ok(None) if job.action.kind() == JobKind::Rehydrate && job.subject.is_none() => Ok(()),
        Ok(key) => known.check(key.as_deref()).await,
        // The workflow reports these, unless it is one that repairs or removes the key.
        Err(error) if error.is_unreadable() || error.kind() == ErrorKind::WrongPassphrase => Ok(()),
        Err(error) => Err(error.clone()),
    }
}

async fn start(
    services: &Services,
    job_id: &str,
    job: &Job,
    admitted: Admitted,
    cost: GraphCost,
) -> Result<JobRecord> {
    let Admitted { bucket, owner, starting_point } = admitted;
    let has_work = matches!(starting_point, StartingPoint::Checkpoint(_));
    let is_audited = audit::is_due(services, job, has_work).await?;
    // The owner goes first, so that whatever follows can be found and removed.
    let note_owner = |record: &mut JobRecord| {
        if record.status.state == JobState::Queued {
            record.status.owner = owner.clone();
            record.may_have_objects = record.may_have_objects || has_work;
            record.audited_at =
                if is_audited { Some(audit::time_of(services, record)) } else { None };
        }
    };
    let record = JobRecord::update(services, job_id, note_owner).await?;
    if record.status.state != JobState::Queued {
        return Ok(record);
    }
    erasure_block::admit(services, &record, bucket.store()).await?;
    audit::begin(&bucket, &record, job).await?;
    let objects = run_objects(services, &record, &bucket).await?;
    let state = match starting_point {
        StartingPoint::Checkpoint(state) => state,
        StartingPoint::Done(report) => {
            return ending::finish_unstarted(
                services,
                job_id,
                &objects.seal_report(&report(cost))?,
            )
            .await;
        }
    };
    // If a duplicate invocation has written the first checkpoint already, that one stays.
    let body = CheckpointBody { state, cost };
    if record.status.kind.erases() {
        LedgerSlot::new(services, job_id, bucket.store()).write(&body, None).await?;
    } else {
        StoreSlot::state_of(&objects).write(&body, None).await?;
    }
    Tasks::new(services, &record).create(TaskId::Plan).await?;
    let record = JobRecord::update(services, job_id, |record| {
        if record.status.state == JobState::Queued {
            record.status.state = JobState::Running;
            record.admission = Default::default();
        }
    })
    .await?;
    // The erasure has removed the owner from the row, so nobody else can find this checkpoint.
    if record.is_erased {
        objects.remove_all().await?;
    }
    Ok(record)
}

async fn send(
    services: &Services,
    job_id: &str,
    job: &Job,
    serial: Option<u32>,
    delay: Duration,
) -> Result<()> {
    let job = Job { job_id: Some(job_id.to_owned()), ..job.clone() };
    let body = match serial {
        Some(serial) => retry_json(&job, serial),
        None => job.to_json(),
    };
    let function = function_for(job.action.kind(), TaskId::Plan);
    services.send(function, job.tenant_id.as_str(), vec![body], delay).await
}
