//! A job's row in the ledger, and the lists of jobs that the sweep reads.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Services;
use super::chain::MessageChain;
use super::rows::{self, RowChange};
use crate::clock::TimeExt;
use crate::error::{Error, Result};
use crate::ledger::RowKey;
use crate::meter;
use crate::model::{GraphCost, Job, JobReport, JobState, JobStatus, JobUsage, Owner, Progress};
use crate::source::Attempts;

const JOBS: &str = "jobs";
/// Has a row for each job that may still need attention, so that the sweep need not read a month of
/// history.
const ACTIVE: &str = "active";
/// Has a row for each ended job that awaits its final clean-up, in the order in which they fall
/// due.
const FINAL_CLEAN_UPS: &str = "resting";
/// How long the ledger keeps the rows of an ended job.
pub(super) const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long a job may run. The bucket expires a run's objects after 30 days.
pub const LONGEST_JOB: Duration = Duration::from_secs(25 * 24 * 3600);

/// Everything that the ledger knows about a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobRecord {
    pub status: JobStatus,
    /// The embedded runner that is driving it, if one is.
    pub runner: Option<String>,
    /// The fingerprint of its request, which equal requests share.
    pub request: String,
    /// Whether it changes nothing in the store, so that an embedded runner keeps its run objects
    /// elsewhere.
    pub is_read_only: bool,
    /// Set before its first run object is written.
    pub may_have_objects: bool,
    /// The time of its audit record, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audited_at: Option<Timestamp>,
    /// The epoch at which it took the owner lock, once it has.
    pub lock_epoch: Option<u64>,
    /// When it last wrote the owner's lease, once it has.
    pub lease_renewed_at: Option<Timestamp>,
    /// Why it has been asked to stop.
    pub stop: Option<Error>,
    /// Whether it has ended and everything it held has been released.
    #[serde(rename = "wound_up")]
    pub is_cleaned_up: bool,
    /// What admission carries from one attempt to the next.
    pub admission: AdmissionAttempts,
    /// The report of an erasure.
    pub report: Option<JobReport>,
    /// The report, encrypted, of a job that was done on admission. Any other job's is in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_report: Option<String>,
    /// Whether its owner has been erased. The row then only serves to drop the job's late messages.
    pub is_erased: bool,
}

/// The state of a queued job whose admission has had to wait or has failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AdmissionAttempts {
    pub failures: u32,
    pub attempts: Attempts,
    pub cost: GraphCost,
    pub messages: MessageChain,
    /// The number of the newest retry that is known to have been sent.
    pub last_sent: u32,
}

/// Returns the id of a job's `number`th child, counted from 1.
pub fn child_id(parent: &str, number: u32) -> String {
    format!("{parent}.{number}")
}

impl JobRecord {
    pub fn id(&self) -> &str {
        &self.status.job_id
    }

    /// Returns whether the job is worth waiting for. A function cannot tell whether an embedded
    /// runner is alive, and must not wait for a dead one, so to a function no embedded job is live.
    pub fn is_live(&self, services: &Services) -> bool {
        let is_alive = |runner: &str| services.runner.is_some() && !(services.is_dead)(runner);
        !self.status.state.has_ended() && self.runner.as_deref().is_none_or(is_alive)
    }

    /// Removes everything that says whose job this was. An error can name the owner, so it is
    /// replaced by `why`.
    pub(super) fn erase(&mut self, why: &Error) {
        self.status.owner = None;
        self.status.snapshot_id = None;
        self.status.error = Some(why.clone());
        self.may_have_objects = false;
        self.stop = None;
        self.is_erased = true;
        self.request.clear();
        self.sealed_report = None;
    }

    /// Records a job as queued, unless it is known already. Returns its row.
    pub async fn register(
        services: &Services,
        job_id: &str,
        job: &Job,
        owner: Option<Owner>,
    ) -> Result<Self> {
        if let Some(known) = Self::find(services, job_id).await? {
            return Ok(known);
        }
        let status = JobStatus {
            job_id: job_id.to_owned(),
            kind: job.action.kind(),
            tenant_id: job.tenant_id.clone(),
            target_tenant_id: job.target_tenant().cloned(),
            workload: job.subject.as_ref().map(|subject| subject.workload),
            owner,
            sender: job.sender.clone(),
            state: JobState::Queued,
            created_at: services.now(),
            ended_at: None,
            exit_code: None,
            snapshot_id: None,
            error: None,
            open_incidents: 0,
            acknowledged: false,
            progress: None,
            waiting_for: None,
            child_jobs: 0,
            usage: JobUsage::default(),
        };
        let record = Self {
            status,
            runner: services.runner.clone(),
            request: job.fingerprint(),
            is_read_only: job.action.is_read_only(),
            may_have_objects: false,
            audited_at: None,
            lock_epoch: None,
            lease_renewed_at: None,
            stop: None,
            is_cleaned_up: false,
            admission: AdmissionAttempts::default(),
            report: None,
            sealed_report: None,
            is_erased: false,
        };
        Self::activate(services, job_id).await?;
        match services
            .ledger
            .put(&RowKey::new(JOBS, job_id), rows::encode(&record)?, None, None)
            .await?
        {
            Some(_) => Ok(record),
            None => Self::load(services, job_id).await,
        }
    }

    /// Returns a job's row, or `None` if the ledger has none.
    pub async fn find(services: &Services, job_id: &str) -> Result<Option<Self>> {
        Ok(rows::read(&*services.ledger, &RowKey::new(JOBS, job_id))
            .await?
            .map(|(record, _)| record))
    }

    /// As [`Self::find`], but a row that this release cannot read counts as absent. That is for
    /// another job's row, which must not stop the caller's own.
    pub async fn find_readable(services: &Services, job_id: &str) -> Result<Option<Self>> {
        match Self::find(services, job_id).await {
            Err(error) if error.is_corrupt() => Ok(None),
            found => found,
        }
    }

    /// Returns a job's row. Fails with `NotFound` if the ledger has none.
    pub async fn load(services: &Services, job_id: &str) -> Result<Self> {
        Self::find(services, job_id).await?.ok_or_else(|| unknown(job_id))
    }

    /// Applies `change` to the newest state of the row, and returns the result. `change` may be
    /// called several times. Fails with `NotFound` if there is no such job.
    pub async fn update(
        services: &Services,
        job_id: &str,
        change: impl Fn(&mut Self),
    ) -> Result<Self> {
        let apply = |before: Option<&Self>| {
            let Some(before) = before else { return RowChange::Keep };
            let mut record = before.clone();
            change(&mut record);
            match record.status.ended_at {
                _ if record == *before => RowChange::Keep,
                Some(at) => RowChange::PutUntil(record, at.after(KEPT_FOR)),
                None => RowChange::Put(record),
            }
        };
        let row = rows::update(&*services.ledger, &RowKey::new(JOBS, job_id), apply).await?;
        row.map(|(record, _)| record).ok_or_else(|| unknown(job_id))
    }

    /// As [`Self::update`], and adds what this invocation has used for the job so far.
    pub(super) async fn update_with_usage(
        services: &Services,
        job_id: &str,
        change: impl Fn(&mut Self),
    ) -> Result<Self> {
        let used = meter::read(job_id, services.now());
        if used.graph_units > 0 {
            services.report_progress(Progress::Spent { graph_units: used.graph_units });
        }
        Self::update(services, job_id, |job| {
            job.status.usage.add(used);
            change(job);
        })
        .await
    }

    /// Returns a job and then its descendants, each before its own children.
    pub async fn family(services: &Services, job_id: &str) -> Result<Vec<Self>> {
        let (mut family, mut ids) = (Vec::new(), vec![job_id.to_owned()]);
        while let Some(id) = ids.pop() {
            let job = Self::load(services, &id).await?;
            ids.extend((1..=job.status.child_jobs).rev().map(|number| child_id(&id, number)));
            family.push(job);
        }
        Ok(family)
    }

    /// Returns every job that this release can read. A stack may be newer than the command line
    /// that lists its jobs.
    pub async fn all(services: &Services) -> Result<Vec<Self>> {
        let read = |row| {
            rows::decode(row).inspect_err(|error| tracing::warn!("A job is left out. {error}")).ok()
        };
        Ok(rows::read_partition(&*services.ledger, JOBS).await?.iter().filter_map(read).collect())
    }

    /// Returns up to `limit` jobs whose ids come after `after`.
    pub(super) async fn page(
        services: &Services,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Self>> {
        services.ledger.list(JOBS, after, limit).await?.iter().map(rows::decode).collect()
    }

    /// Returns up to `limit` ids of jobs that may need attention, each with the time at which it
    /// was listed.
    pub async fn active(
        services: &Services,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Timestamp)>> {
        let rows = services.ledger.list(ACTIVE, after, limit).await?;
        rows.into_iter().map(|row| Ok((row.name.clone(), rows::decode(&row)?))).collect()
    }

    async fn activate(services: &Services, job_id: &str) -> Result<()> {
        services
            .ledger
            .put(&RowKey::new(ACTIVE, job_id), rows::encode(&services.now())?, None, None)
            .await
            .map(drop)
    }

    /// Arranges for the job to come back to the active list at `until`.
    pub(super) async fn reactivate_at(&self, services: &Services, until: Timestamp) -> Result<()> {
        let key = RowKey::new(FINAL_CLEAN_UPS, format!("{:012}-{}", until.as_second(), self.id()));
        services.ledger.put(&key, rows::encode(&(self.id(), until))?, None, None).await.map(drop)
    }

    /// Makes the job whose final clean-up is due first active again. Returns `false` if none is
    /// due.
    pub async fn reactivate_next(services: &Services) -> Result<bool> {
        let Some(row) = services.ledger.list(FINAL_CLEAN_UPS, None, 1).await?.pop() else {
            return Ok(false);
        };
        let (job_id, until): (String, Timestamp) = rows::decode(&row)?;
        if until > services.now() {
            return Ok(false);
        }
        Self::activate(services, &job_id).await?;
        services.ledger.delete(&RowKey::new(FINAL_CLEAN_UPS, row.name)).await?;
        Ok(true)
    }

    /// Takes a job off the list of those that may need attention.
    pub async fn retire(services: &Services, job_id: &str) -> Result<()> {
        services.ledger.delete(&RowKey::new(ACTIVE, job_id)).await
    }
}

fn unknown(job_id: &str) -> Error {
    Error::not_found(format!(
        "There is no job {job_id:?}. `svc jobs list` shows those of the last 30 days."
    ))
}
