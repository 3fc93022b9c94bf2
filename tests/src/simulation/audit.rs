//! The invariants: those that hold after every write, and those that hold once everything has come to rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use jiff::Timestamp;
use svc_shared::internals::clock::Clock;
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::jobs::Message;
use svc_shared::internals::repository::{Cursor, Manifest};
use svc_shared::internals::store::Store;
use svc_shared::{JobKind, JobState};

use super::model::{Model, NAME_MARK};
use super::needs::check_nothing_is_missing;
use super::removals::Licence;
use super::restores::Restore;
use super::snapshot::Stored;
use super::{Simulation, Stage};
use crate::world::PASSPHRASE;

#[derive(Default)]
pub struct Auditor {
    cursor: Option<Cursor>,
    /// The jobs whose cursor has been written.
    committed: BTreeSet<String>,
    /// The times from which runs without changes have vouched for the cursor.
    renewals: Vec<Timestamp>,
    /// Every snapshot that has been written, and those of them that have been removed since.
    manifests: BTreeSet<String>,
    pub removed: BTreeSet<String>,
    /// The snapshot that was written last, unless the cursor has been erased since.
    newest: Option<String>,
    /// For each job that removes snapshots, which it may.
    pub licences: BTreeMap<String, Licence>,
    /// The keys that were needed when something was last removed, or a snapshot or the cursor was last written.
    needed: BTreeSet<String>,
    pub restores: Vec<Restore>,
}

impl Auditor {
    /// To be called after every call to the store.
    pub async fn check_writes(&mut self, stage: &Stage, model: &Mutex<Model>) {
        let mut has_news = false;
        for key in stage.store.take_written() {
            assert!(!key.contains(NAME_MARK), "the key {key} holds a name");
            if is_landmark(&key) && is_being_rehydrated(stage).await {
                self.note_rehydrated(stage, &key).await;
                has_news = true;
            } else if key.ends_with("/delta.json") {
                self.check_cursor(stage, model).await;
                has_news = true;
            } else if let Some(id) = snapshot_in(&key) {
                assert!(self.manifests.insert(id.to_owned()), "a manifest was written twice");
                self.newest = Some(id.to_owned());
                let manifest = stage.repository.manifest(id).await.unwrap();
                check_manifest(stage, model, &manifest, manifest.created_at).await;
                has_news = true;
            }
        }
        for key in stage.store.take_removed() {
            if let Some(id) = snapshot_in(&key) {
                self.check_removal(stage, id).await;
            } else if key.ends_with("/delta.json") {
                assert!(self.has_erasure(), "the cursor has been removed");
                (self.cursor, self.newest) = (None, None);
            } else {
                assert!(!self.needed.contains(&key), "{key} is needed, and has been removed");
            }
            has_news |= !key.contains("/runs/") && !key.contains("/staging/");
        }
        if has_news {
            self.needed = check_nothing_is_missing(&stage.repository).await;
        }
        if stage.replica_store.take_written().iter().any(|key| is_landmark(key)) {
            check_nothing_is_missing(&stage.replica).await;
        }
    }

    /// A copy was held against the drive when it was first written.
    async fn note_rehydrated(&mut self, stage: &Stage, key: &str) {
        if let Some(id) = snapshot_in(key) {
            return assert!(self.removed.contains(id), "{id} was rehydrated, and had never been lost");
        }
        assert!(self.cursor.is_none(), "a cursor was rehydrated over another");
        let (cursor, _) = stage.repository.cursor().await.unwrap().unwrap();
        self.newest = cursor.snapshot.as_ref().map(|last| last.snapshot_id.clone());
        self.cursor = Some(cursor);
    }

    async fn check_cursor(&mut self, stage: &Stage, model: &Mutex<Model>) {
        let (cursor, _) = stage.repository.cursor().await.unwrap().unwrap();
        if let Some(before) = &self.cursor {
            let snapshot_time = |cursor: &Cursor| cursor.snapshot.as_ref().map(|snapshot| snapshot.created_at);
            let is_onward = cursor.updated_at >= before.updated_at && snapshot_time(&cursor) >= snapshot_time(before);
            assert!(is_onward, "the cursor went back, from that of {} to that of {}", before.job_id, cursor.job_id);
        }
        let named = cursor.snapshot.as_ref().map(|snapshot| &snapshot.snapshot_id);
        assert!(named.is_none_or(|id| self.manifests.contains(id)), "the cursor is ahead of its manifest");
        let renewed = self.cursor.as_ref().filter(|before| before.job_id == cursor.job_id);
        let since = match renewed {
            // A run that has taken the lock meanwhile may have written its manifest, and a deletion may have removed one.
            Some(before) => {
                let trees = |cursor: &Cursor| cursor.drives.iter().map(|it| it.tree.root_page).collect::<Vec<_>>();
                assert_eq!(trees(&cursor), trees(before), "a run without changes has changed the tree");
                let at = cursor.runs.last_good_at.unwrap();
                self.renewals.push(at);
                at
            }
            None => {
                assert_eq!(named, self.newest.as_ref(), "the cursor does not name the newest snapshot");
                stage.status(&cursor.job_id).await.unwrap().created_at
            }
        };
        let named = named.filter(|id| renewed.is_none() || !self.removed.contains(*id));
        for tree in cursor.drives.iter().map(|drive| &drive.tree).filter(|tree| tree.stale.is_none()) {
            let stored = Stored::read(&stage.repository, tree, cursor.scope.as_ref()).await;
            let states = model.lock().unwrap().states_since(since);
            stored.check("the cursor's tree", &states);
            for (id, file) in &stored.files {
                let Some(content) = &file.content else { continue };
                let index = stage.repository.index(id).await.unwrap();
                let indexed = index.row(&tree.drive.id, &content.snapshot_id).and_then(|row| row.checksum);
                assert_eq!(indexed, Some(content.checksum), "the cursor is ahead of the index of {}", file.name);
            }
            // A run that found nothing new vouches for the snapshot before it.
            if let Some(id) = named.filter(|_| cursor.scope.is_none() && !stored.has_failures()) {
                check_manifest(stage, model, &stage.repository.manifest(id).await.unwrap(), since).await;
            }
        }
        self.committed.insert(cursor.job_id.clone());
        self.cursor = Some(cursor);
    }
}

/// Whether it is a manifest or the cursor, which vouch for other objects.
fn is_landmark(key: &str) -> bool {
    key.ends_with("/delta.json") || snapshot_in(key).is_some()
}

async fn is_being_rehydrated(stage: &Stage) -> bool {
    stage.repository.lease().await.unwrap().0.holder.is_some_and(|holder| holder.kind == JobKind::Rehydrate)
}

fn snapshot_in(key: &str) -> Option<&str> {
    key.strip_prefix("drive/manifests/")?.rsplit('/').next()?.strip_suffix(".json")
}

async fn check_manifest(stage: &Stage, model: &Mutex<Model>, manifest: &Manifest, since: Timestamp) {
    let states = model.lock().unwrap().states_since(since);
    assert_eq!(manifest.drives.len(), 1);
    let tree = &manifest.drives[0];
    let stored = Stored::read(&stage.repository, tree, manifest.scope.as_ref()).await;
    let has_gaps = tree.stale.is_some() || stored.has_failures();
    assert!(!(manifest.healthy && has_gaps), "a snapshot with gaps says that it is healthy");
    if tree.stale.is_none() {
        stored.check("a snapshot", &states);
    }
    for file in stored.files.values() {
        if let Some(content) = &file.content {
            assert!(has_blob(stage, &content.checksum).await, "a manifest is ahead of the blob of {}", file.name);
        }
    }
}

async fn has_blob(stage: &Stage, checksum: &Checksum) -> bool {
    let key = format!("drive/data/{}/{checksum}", stage.repository.owner().id());
    stage.store.size(&key).await.unwrap().is_some()
}

impl Simulation {
    /// Lets everything come to rest, and checks what must hold then.
    pub async fn settle_and_audit(&mut self) {
        self.settle().await;
        self.check_verdicts().await;
        self.check_nothing_is_left().await;
        self.check_nothing_has_leaked();
        self.check_restores().await;
        check_nothing_is_missing(&self.repository).await;
        check_nothing_is_missing(&self.replica).await;
    }

    /// The newest snapshot is the whole drive as it is now, and every older version of its files is stored.
    pub async fn check_backup_is_exact(&self) {
        let Some(newest) = &self.auditor.newest else {
            return assert!(self.drive.listing().is_empty(), "there is no snapshot");
        };
        let manifest = self.repository.manifest(newest).await.unwrap();
        assert!(manifest.healthy && manifest.scope.is_none(), "the newest snapshot is not whole");
        check_manifest(self, &self.model, &manifest, self.clock.now()).await;
        for (path, entry) in self.drive.listing().into_iter().filter(|(_, entry)| entry.content.is_some()) {
            let index = self.repository.index(&entry.id).await.unwrap();
            let rows = index.rows.iter().filter_map(|row| Some((row.version.as_ref()?, row.checksum)));
            let held: Vec<_> =
                index.versions.iter().map(|older| (&older.version, older.checksum)).chain(rows).collect();
            for version in &self.drive.versions(&path).unwrap()[1..] {
                let (id, checksum) =
                    (format!("{}.0", version.number), self.model.lock().unwrap().checksum(&version.content));
                let is_indexed = held.iter().any(|(mark, held)| mark.version_id == id && *held == Some(checksum));
                assert!(is_indexed, "version {id} of {path} is not in the index: {held:?}");
                assert!(has_blob(self, &checksum).await, "version {id} of {path} has no blob");
            }
        }
    }

    /// Every job has ended, and says truly whether it took effect.
    async fn check_verdicts(&self) {
        // An erasure takes reports with it, and what the ledger knows of a job.
        let (mut claimed, has_erasure) = (BTreeSet::new(), self.auditor.has_erasure());
        for job in self.jobs().await {
            assert!(job.state.has_ended(), "{job:?} has not ended");
            let (is_finished, report) = (job.state == JobState::Finished, self.report(&job.job_id).await);
            assert!(!is_finished || report.is_some() || has_erasure, "{job:?} has no report");
            if job.kind == JobKind::Backup {
                let record = self.record(&job.job_id).await.unwrap();
                let found_no_change = record.sealed_report.is_some() || (record.is_erased && is_finished);
                let has_renewed = found_no_change && self.auditor.renewals.iter().any(|at| *at >= job.created_at);
                let has_committed = has_renewed || self.auditor.committed.contains(&job.job_id);
                assert!(has_committed == is_finished || (has_committed && has_erasure), "the commit of {job:?}");
                claimed.extend(job.snapshot_id);
            }
            report.inspect(|report| self.auditor.check_claims_of(report));
        }
        let manifests = &self.auditor.manifests;
        let is_true = if has_erasure { claimed.is_subset(manifests) } else { claimed == *manifests };
        assert!(is_true, "jobs name the snapshots {claimed:?}, and have written {manifests:?}");
    }

    async fn check_nothing_is_left(&self) {
        let (lease, _) = self.repository.lease().await.unwrap();
        assert!(lease.holder.is_none(), "the lock is left with {:?}", lease.holder);
        assert_eq!(self.store.list_uploads("").await.unwrap(), [], "uploads are left");
        for prefix in ["drive/runs/", "drive/staging/"] {
            assert_eq!(self.store.list_versions(prefix, None, 5).await.unwrap(), [], "objects are left");
        }
        for deployment in &self.deployments {
            let mut rows = deployment.ledger.keys();
            rows.retain(|row| {
                !matches!(row.partition.as_str(), "jobs" | "budget") && !row.partition.starts_with("bars/")
            });
            assert_eq!(rows, [], "rows are left");
        }
    }

    /// A job message is its sender's own words, and may name a folder.
    fn check_nothing_has_leaked(&self) {
        for deployment in &self.deployments {
            let mut messages = deployment.queue.sent();
            messages.retain(|body| !matches!(Message::parse(body), Ok(Message::Job(_))));
            for text in deployment.ledger.written().into_iter().chain(messages) {
                for secret in [NAME_MARK, "http://", "token=", PASSPHRASE, &self.directory.client_secret()] {
                    assert!(!text.contains(secret), "{secret:?} has leaked into {text}");
                }
            }
        }
    }
}
