//! Reading, recording and closing an owner's incidents.
//!
//! Backups open incidents under the owner's lock. A rollback or a person closes one without it, so
//! the record is an object of its own. The cursor has a copy of the open one, from which a lost or
//! damaged record is written anew.

use jiff::Timestamp;

use super::update::Replacement;
use super::{Bucket, Repository};
use crate::error::Result;
use crate::format::layout::{META, ObjectKind};
use crate::format::{Closure, IncidentRecord, Incidents, Manifest};
use crate::model::{Incident, Workload};
use crate::util::in_parallel;

/// How far back a whole snapshot is looked for, past damaged ones and those of single folders.
const MAX_CANDIDATES: usize = 100;

impl Repository {
    /// Returns the owner's incidents. If the record is damaged, only the one that the cursor has a
    /// copy of is left.
    pub async fn incidents(&self) -> Result<Incidents> {
        match self.read(&self.layout.incidents()).await {
            Err(damage) if damage.is_corrupt() => {
                tracing::warn!(
                    "The record of incidents is damaged, so the cursor's copy is used. {damage}"
                );
                self.incidents_in_cursor().await
            }
            found => Ok(found?.map(|(incidents, _)| incidents).unwrap_or_default()),
        }
    }

    async fn incidents_in_cursor(&self) -> Result<Incidents> {
        let cursor = self.read_cursor().await?.and_then(|(cursor, _)| cursor.ok());
        Ok(Incidents { incidents: cursor.and_then(|cursor| cursor.incident).into_iter().collect() })
    }

    /// Merges incidents into the record. Safe to repeat, and writes only what is new.
    pub async fn record_incidents(&self, records: &[IncidentRecord]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let key = &self.layout.incidents();
        self.update(key, |stored| async move {
            let mut merged: Incidents = Option::clone(&stored.body).unwrap_or_default();
            records.iter().for_each(|record| merged.merge(record));
            if stored.body.as_ref() == Some(&merged) {
                return Ok(Replacement::Keep(()));
            }
            Ok(Replacement::Write(self.encode(key, &merged)?, ()))
        })
        .await
    }

    /// Closes an incident without a rollback, unless it is closed already.
    pub async fn close_incident(&self, incident_id: &str, now: Timestamp) -> Result<()> {
        let open =
            self.incidents().await?.get(incident_id).filter(|it| it.closed.is_none()).cloned();
        let closed = Some(Closure { at: now, rolled_back_to: None });
        self.record_incidents(open.map(|open| IncidentRecord { closed, ..open }).as_slice()).await
    }

    /// Closes the open incidents that a whole rollback to this snapshot has undone. Returns their
    /// ids, and those that an earlier attempt has closed since the rollback `began`.
    pub async fn close_incidents_undone_by(
        &self,
        manifest: &Manifest,
        began: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<String>> {
        let closure = Closure { at: now, rolled_back_to: Some(manifest.snapshot_id.clone()) };
        let is_ours = |closed: &Closure| {
            closed.at >= began && closed.rolled_back_to == closure.rolled_back_to
        };
        let incidents = self.incidents().await?;
        if incidents.suspecting(&manifest.snapshot_id).is_some() {
            return Ok(Vec::new());
        }
        let mut undone = incidents.incidents;
        undone.retain(|incident| {
            manifest.snapshot_id <= incident.suspicion.clean_snapshot_id
                && incident.is_covered_by(manifest)
                && incident.closed.as_ref().is_none_or(is_ours)
        });
        undone.iter_mut().for_each(|incident| incident.closed = Some(closure.clone()));
        self.record_incidents(&undone).await?;
        Ok(undone.into_iter().map(|incident| incident.incident_id).collect())
    }

    /// Returns the newest snapshot from before an incident that is readable, is not suspect, and
    /// holds all that it is about.
    pub async fn last_clean_snapshot(&self, incident: &IncidentRecord) -> Result<Option<Manifest>> {
        let timeline = self.timeline().await?;
        let incidents = self.incidents().await?;
        let earlier = timeline.0.iter().rev().filter(|date| {
            date.snapshot_id <= incident.suspicion.clean_snapshot_id
                && incidents.suspecting(&date.snapshot_id).is_none()
        });
        for date in earlier.take(MAX_CANDIDATES) {
            let manifest = match self.find_manifest(&date.snapshot_id).await {
                Err(damage) if damage.is_corrupt() => None,
                manifest => manifest?,
            };
            if let Some(manifest) = manifest.filter(|manifest| incident.is_covered_by(manifest)) {
                return Ok(Some(manifest.dated_by(&timeline)));
            }
        }
        Ok(None)
    }

    /// Returns an incident in the form that results show, with the command that undoes it.
    pub async fn describe_incident(&self, record: &IncidentRecord) -> Result<Incident> {
        let names = match self.names().await {
            Err(damage) if damage.is_corrupt() => None,
            names => names?,
        };
        let name = names.and_then(|names| names.profile.names.into_iter().next());
        let clean = self.last_clean_snapshot(record).await?;
        let reference = name.as_deref().unwrap_or(self.owner.id());
        let undo_command = clean.as_ref().map(|clean| {
            let command = match self.owner.workload() {
                Workload::Drive => "svc drive rollback -o",
                Workload::Site => "svc site rollback --site",
                Workload::Mail => "svc mail restore --in-place -o",
            };
            let quoted = crate::util::shell_word(reference);
            format!("{command} {quoted} -s {}", clean.snapshot_id)
        });
        Ok(Incident {
            incident_id: record.incident_id.clone(),
            owner: self.owner.clone(),
            name,
            since: record.suspicion.since,
            opened_at: record.opened_at,
            evidence: record.suspicion.evidence.summary(),
            last_clean_at: clean.as_ref().map(|clean| clean.created_at),
            last_clean_snapshot: clean.map(|clean| clean.snapshot_id),
            undo_command,
        })
    }

    /// Returns the owner's open incidents, oldest first.
    pub async fn open_incidents(&self) -> Result<Vec<Incident>> {
        let incidents = self.incidents().await?;
        in_parallel(1, incidents.open().map(|record| self.describe_incident(record))).await
    }
}

impl Bucket {
    /// Returns the open incidents of every owner and site, newest first. Owners that never had one
    /// cost no request.
    pub async fn tenant_incidents(&self) -> Result<Vec<Incident>> {
        let mut repositories = Vec::new();
        for workload in Workload::ALL {
            self.each_key(workload, META, |owner, object| {
                if object.kind == ObjectKind::Incidents {
                    repositories.push(self.repository(owner.clone()));
                }
            })
            .await?;
        }
        let mut incidents =
            in_parallel(self.width, repositories.iter().map(Repository::open_incidents))
                .await?
                .concat();
        incidents.sort_by_key(|incident| std::cmp::Reverse(incident.opened_at));
        Ok(incidents)
    }
}
