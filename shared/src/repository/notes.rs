//! Reading and writing the notes beside the backups. No backup needs them, so one that cannot be
//! read counts as absent.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::update::Replacement;
use super::{Bucket, Repository};
use crate::error::Result;
use crate::format::layout::DRILLS;
use crate::format::{AcknowledgementRecord, DrillLog, VerificationRecord};

impl Repository {
    /// Returns how far the owner's verifications have got.
    pub async fn verification(&self) -> Result<Option<VerificationRecord>> {
        self.note(&self.layout.verification()).await
    }

    /// Replaces that record by what `change` makes of it, and returns the new one. `change` must be
    /// safe to repeat.
    pub async fn update_verification(
        &self,
        change: impl Fn(Option<VerificationRecord>) -> VerificationRecord,
    ) -> Result<VerificationRecord> {
        self.update_note(&self.layout.verification(), change).await
    }

    /// Returns the owner's acknowledgement, even if it has expired.
    pub async fn acknowledgement(&self) -> Result<Option<AcknowledgementRecord>> {
        self.note(&self.layout.acknowledgement()).await
    }

    /// Records an acknowledgement, in place of any earlier one.
    pub async fn acknowledge(&self, record: &AcknowledgementRecord) -> Result<()> {
        self.update_note(&self.layout.acknowledgement(), |_| record.clone()).await.map(drop)
    }
}

impl Bucket {
    /// Returns the record of the tenant's drills.
    pub async fn drill_log(&self) -> Result<DrillLog> {
        Ok(self.note(DRILLS).await?.unwrap_or_default())
    }

    /// Changes that record. `change` must be safe to repeat.
    pub async fn update_drill_log(&self, change: impl Fn(&mut DrillLog)) -> Result<()> {
        let changed = |log: Option<DrillLog>| {
            let mut log = log.unwrap_or_default();
            change(&mut log);
            log
        };
        self.update_note(DRILLS, changed).await.map(drop)
    }

    pub(super) async fn note<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        match self.read(key).await {
            Err(error) if error.is_unreadable() => Ok(None),
            found => Ok(found?.map(|(note, _)| note)),
        }
    }

    pub(super) async fn update_note<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> T,
    ) -> Result<T> {
        let change = &change;
        self.update(key, |found| async move {
            let note = change(found.body);
            Ok(Replacement::Write(self.encode(key, &note)?, note))
        })
        .await
    }
}
