//! Writing manifests, and finding the one that a snapshot reference names.

use jiff::Timestamp;

use super::Repository;
use super::document::NEWEST_FORMAT;
use crate::crypto::Checksum;
use crate::error::{Error, Result};
use crate::format::layout::is_own;
use crate::format::{Change, ChangeLog, Incidents, Manifest, Timeline, snapshot_id_in};
use crate::model::Snapshot;
use crate::store::{LIST_PAGE, ObjectVersion, Store};
use crate::util::in_parallel;

const CHANGES_PER_PAGE: usize = 250;

impl ChangeLog {
    /// Adds a change, and stores the entries before it as a page once they fill one.
    pub async fn push(&mut self, repository: &Repository, change: Change) -> Result<()> {
        if self.entries.len() >= CHANGES_PER_PAGE {
            self.pages.push(repository.write_page(&self.entries).await?);
            self.entries.clear();
        }
        self.entries.push(change);
        self.count += 1;
        Ok(())
    }

    /// Returns the hashes of the full pages.
    pub fn pages(&self) -> &[Checksum] {
        &self.pages
    }

    /// Returns page `number` of the changes, or `None` after the last.
    pub async fn page(
        &self,
        repository: &Repository,
        number: usize,
    ) -> Result<Option<Vec<Change>>> {
        match self.pages.get(number) {
            Some(hash) => repository.read_page(hash).await.map(Some),
            None => Ok((number == self.pages.len()).then(|| self.entries.clone())),
        }
    }
}

impl Repository {
    /// Writes a manifest, unless a duplicate invocation has. From then on the snapshot exists.
    pub async fn publish(&self, manifest: &Manifest) -> Result<()> {
        let key = self.layout.manifest(&manifest.snapshot_id);
        // Release 0.1 would take the snapshot's compressed blobs for damage.
        let sealed = self.encode_as(NEWEST_FORMAT, &key, manifest)?;
        self.write_sealed(&key, sealed, None).await.map(drop)
    }

    /// Reads the manifest of a snapshot that is named by its id, as `latest`, or by an instant: the
    /// last one by then.
    pub async fn manifest(&self, reference: &str) -> Result<Manifest> {
        self.annotated_manifest(&self.timeline().await?, &self.incidents().await?, reference).await
    }

    /// As [`Self::manifest`], for a caller that reads several.
    pub async fn annotated_manifest(
        &self,
        timeline: &Timeline,
        incidents: &Incidents,
        reference: &str,
    ) -> Result<Manifest> {
        let id = self.snapshot_id(timeline, reference)?;
        let mut manifest = self.find_manifest(&id).await?.ok_or_else(|| self.no_snapshot(&id))?;
        if let Some(incident) = incidents.suspecting(&id) {
            let clean = self.last_clean_snapshot(incident).await?.map(|clean| clean.snapshot_id);
            manifest.notes.suspected_in = Some((incident.incident_id.clone(), clean));
        }
        Ok(manifest.dated_by(timeline))
    }

    /// Returns the id of a snapshot of whose manifest some version is left, readable or not.
    pub async fn stored_snapshot_id(&self, reference: &str) -> Result<String> {
        let id = self.snapshot_id(&self.timeline().await?, reference)?;
        if self.store.versions_of(&self.layout.manifest(&id)).await?.is_empty() {
            return Err(self.no_snapshot(&id));
        }
        Ok(id)
    }

    /// Turns `latest` or an instant into a snapshot id. Any other reference is taken to be an id.
    pub fn snapshot_id(&self, timeline: &Timeline, reference: &str) -> Result<String> {
        let reference = reference.trim();
        match reference.parse::<Timestamp>() {
            Ok(instant) => self.last_snapshot_by(timeline, instant),
            Err(_) if reference.eq_ignore_ascii_case("latest") => {
                self.last_snapshot_by(timeline, Timestamp::MAX)
            }
            Err(_) => Ok(reference.to_owned()),
        }
    }

    /// Returns the error for a snapshot that is not there.
    pub fn no_snapshot(&self, id: &str) -> Error {
        Error::not_found(format!(
            "There is no snapshot {id:?} of {}. list-snapshots shows those there are.",
            self.owner
        ))
    }

    fn last_snapshot_by(&self, timeline: &Timeline, instant: Timestamp) -> Result<String> {
        if let Some(found) = timeline.until(instant).last() {
            return Ok(found.snapshot_id.clone());
        }
        let owner = &self.owner;
        Err(Error::not_found(match timeline.0.first().map(|first| first.taken_at) {
            None => format!("There is no snapshot of {owner} yet."),
            Some(first) => {
                format!(
                    "There is no snapshot of {owner} as old as {instant:.0}. The oldest is from \
                     {first:.0}."
                )
            }
        }))
    }

    /// Returns whether a snapshot's manifest is there with no delete marker over it. It is not
    /// read.
    pub async fn has_snapshot(&self, snapshot_id: &str) -> Result<bool> {
        Ok(self.store.size(&self.layout.manifest(snapshot_id)).await?.is_some())
    }

    /// Lists the snapshots, newest first. One whose manifest is unreadable is left out, with a
    /// warning.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let (timeline, incidents) = futures::try_join!(self.timeline(), self.incidents())?;
        let summaries = timeline.0.iter().rev().map(|date| async {
            match self.find_manifest(&date.snapshot_id).await {
                Err(damage) if damage.is_unreadable() => {
                    tracing::warn!(
                        "Snapshot {} is damaged, and is not listed. {damage}",
                        date.snapshot_id
                    );
                    Ok(None)
                }
                found => Ok(found?.map(|found| Snapshot {
                    suspect: incidents.suspecting(&date.snapshot_id).is_some(),
                    ..found.dated_by(&timeline).summary()
                })),
            }
        });
        Ok(in_parallel::<_, Error, _>(self.width, summaries).await?.into_iter().flatten().collect())
    }

    /// Returns the ids of the snapshots, oldest first. A delete marker only hides a snapshot that
    /// has never been locked.
    pub async fn snapshot_ids(&self) -> Result<Vec<String>> {
        Ok(self.timeline().await?.0.into_iter().map(|date| date.snapshot_id).collect())
    }

    /// Returns the ids of the snapshots with no delete marker over them. Nothing may be built on
    /// the others, which expire once their lock ends.
    pub async fn visible_snapshot_ids(&self) -> Result<Vec<String>> {
        let (prefix, mut ids) = (self.layout.manifests(), Vec::new());
        self.store.each_entry(&prefix, |entry| ids.extend(snapshot_id_in(&entry.key))).await?;
        Ok(ids)
    }

    /// Reads a manifest by its exact id. Returns `None` if the snapshot has been deleted.
    pub async fn find_manifest(&self, snapshot_id: &str) -> Result<Option<Manifest>> {
        self.read_unhidden(&self.layout.manifest(snapshot_id)).await
    }
}

/// Visits, in order, the newest version of every manifest under a prefix that is current, or is
/// locked behind a delete marker.
pub(super) async fn each_manifest(
    store: &dyn Store,
    prefix: &str,
    mut visit: impl FnMut(&ObjectVersion),
) -> Result<()> {
    let mut after = None;
    loop {
        let (versions, next) = store.list_whole_keys(prefix, after, LIST_PAGE).await?;
        for newest in versions.iter().filter(|version| version.is_latest && is_own(&version.key)) {
            if !newest.is_delete_marker || store.locked_version(&newest.key).await?.is_some() {
                visit(newest);
            }
        }
        after = next;
        if after.is_none() {
            return Ok(());
        }
    }
}
