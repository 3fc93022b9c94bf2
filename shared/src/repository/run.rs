//! The objects that a run keeps while it lasts, and the report that outlives it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::update::Replacement;
use super::{Bucket, Replaceable, Workspace};
use crate::error::{Error, ErrorKind, Result};
use crate::format::layout::run_keys;
use crate::model::{JobReport, Owner};
use crate::store::{ETag, ListedObject, Put};

const MAX_BATCHES: usize = 1_000_000;

/// One of a run's objects.
#[derive(Debug, Clone, Copy)]
pub enum Slot {
    /// The checkpoint of planning and committing.
    State,
    /// A page of planned work.
    Page(u32),
    /// The checkpoint of one batch of a page.
    Progress(u32, u32),
    /// What came of that batch.
    Outcomes(u32, u32),
    /// The folders in which a restore closes files.
    Staging,
}

/// The encrypted working objects of one job, and its report.
#[derive(Clone)]
pub struct RunObjects {
    bucket: Bucket,
    directory: String,
    report: String,
}

impl RunObjects {
    /// Returns the objects of an owner's job or, without an owner, of a job of the whole tenant.
    pub fn new(bucket: &Bucket, owner: Option<&Owner>, job_id: &str) -> Self {
        let (directory, report) = run_keys(owner, job_id);
        Self { bucket: bucket.clone(), directory, report }
    }

    /// Returns an object and its ETag, or `None` if it is absent.
    pub async fn read<T: DeserializeOwned>(&self, slot: Slot) -> Result<Option<(T, ETag)>> {
        self.bucket.read(&self.key(slot)).await
    }

    /// Reads an object that an earlier step must have written. Fails with `Cancelled` if it is
    /// gone.
    pub async fn require<T: DeserializeOwned>(&self, slot: Slot) -> Result<(T, ETag)> {
        self.read(slot).await?.ok_or_else(|| {
            let key = self.key(slot);
            let message = format!(
                "{key} is gone: another run has taken its place, or it was deleted. Start \
                     the job again."
            );
            Error::new(ErrorKind::Cancelled, message)
        })
    }

    /// Returns whether an object is there, without reading it.
    pub async fn exists(&self, slot: Slot) -> Result<bool> {
        Ok(self.bucket.store.size(&self.key(slot)).await?.is_some())
    }

    /// Replaces the object that was read as `from`, or creates it.
    pub async fn write<T: Serialize>(
        &self,
        slot: Slot,
        body: &T,
        from: Option<ETag>,
    ) -> Result<Put> {
        self.bucket.write(&self.key(slot), body, from).await
    }

    /// Reads an object and asks `decide` for what to put in its place, if anything, and for a
    /// result. After a conflict it starts again, so `decide` must be safe to repeat. Fails with
    /// `UnsupportedVersion` if the object has a newer format.
    pub async fn update<T, R, F>(
        &self,
        slot: Slot,
        decide: impl Fn(Replaceable<T>) -> F,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<(Option<T>, R)>>,
    {
        let key = &self.key(slot);
        let replace = |found| {
            let decision = decide(found);
            async move {
                Ok(match decision.await? {
                    (Some(body), result) => {
                        Replacement::Write(self.bucket.encode(key, &body)?, result)
                    }
                    (None, result) => Replacement::Keep(result),
                })
            }
        };
        self.bucket.update(key, replace).await
    }

    /// Returns the checkpoint of every batch that has one.
    pub async fn progress_slots(&self) -> Result<Vec<Slot>> {
        self.batch_slots("progress-", Slot::Progress).await
    }

    /// Returns the outcomes of every batch that is done.
    pub async fn outcome_slots(&self) -> Result<Vec<Slot>> {
        self.batch_slots("outcomes-", Slot::Outcomes).await
    }

    /// Returns the number after that of the last page that has been written.
    pub async fn next_page(&self) -> Result<u32> {
        let prefix = format!("{}page-", self.directory);
        let entries = self.bucket.store.list(&prefix, None, usize::MAX).await?;
        let number = |entry: &ListedObject| entry.key.strip_prefix(&prefix)?.parse::<u32>().ok();
        Ok(entries.iter().filter_map(number).max().map_or(0, |last| last.saturating_add(1)))
    }

    async fn batch_slots(&self, name: &str, slot_of: fn(u32, u32) -> Slot) -> Result<Vec<Slot>> {
        let prefix = format!("{}{name}", self.directory);
        let slot = |entry: &ListedObject| {
            let (page, batch) = entry.key.strip_prefix(&prefix)?.split_once('-')?;
            Some(slot_of(page.parse().ok()?, batch.parse().ok()?))
        };
        Ok(self
            .bucket
            .store
            .list(&prefix, None, MAX_BATCHES)
            .await?
            .iter()
            .filter_map(slot)
            .collect())
    }

    /// Removes every version of an object.
    pub async fn remove(&self, slot: Slot) -> Result<()> {
        let store = &self.bucket.store;
        store.discard(&store.versions_of(&self.key(slot)).await?).await.map(drop)
    }

    /// Returns the place for the pages of the run's maps, which are removed with its other objects.
    pub fn workspace(&self, owner: &Owner) -> Workspace {
        let mut repository = self.bucket.repository(owner.clone());
        repository.layout = repository.layout.with_pages_in(&self.directory);
        Workspace::new(repository)
    }

    /// Removes every version of every object but the report.
    pub async fn remove_all(&self) -> Result<()> {
        self.bucket.erase(&self.directory).await
    }

    /// Returns the job's report, or `None` if it has none or that has expired.
    pub async fn report(&self) -> Result<Option<JobReport>> {
        Ok(self.bucket.read(&self.report).await?.map(|(report, _)| report))
    }

    /// Writes the report, unless there is one already.
    pub async fn write_report(&self, report: &JobReport) -> Result<()> {
        self.bucket.write(&self.report, report, None).await.map(drop)
    }

    /// Encrypts a report as text, for keeping outside the store.
    pub fn seal_report(&self, report: &JobReport) -> Result<String> {
        Ok(BASE64_STANDARD.encode(self.bucket.encode(&self.report, report)?))
    }

    /// Undoes [`Self::seal_report`]. Fails with `Corrupt` if the text is not this job's report.
    pub fn open_report(&self, sealed: &str) -> Result<JobReport> {
        self.bucket.decode(&self.report, BASE64_STANDARD.decode(sealed).unwrap_or_default().into())
    }

    pub(super) fn key(&self, slot: Slot) -> String {
        let directory = &self.directory;
        match slot {
            Slot::State => format!("{directory}state"),
            Slot::Staging => format!("{directory}staging"),
            Slot::Page(page) => format!("{directory}page-{page}"),
            Slot::Progress(page, batch) => format!("{directory}progress-{page}-{batch}"),
            Slot::Outcomes(page, batch) => format!("{directory}outcomes-{page}-{batch}"),
        }
    }
}
