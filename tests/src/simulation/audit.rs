//! The invariants that hold after every write. Each account is checked separately.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use svc_shared::JobKind;
use svc_shared::internals::clock::Clock;
use svc_shared::internals::crypto::{Checksum, DataKey};
use svc_shared::internals::format::{BlobId, Cursor, Manifest, Record};
use svc_shared::internals::repository::BlobReader;

use super::calendar::{Calendar, Fate, Point};
use super::fakes::START;
use super::model::{Model, NAME_MARK};
use super::needs::Needs;
use super::removals::AllowedRemovals;
use super::restores::Restore;
use super::snapshot::Stored;
use super::{Account, Stage};

/// How late a snapshot may be dated, so that it comes after the one before it.
const DATE_TOLERANCE: Duration = Duration::from_secs(1);

pub struct Audit {
    pub account: Account,
    pub model: Arc<Mutex<Model>>,
    pub calendar: Calendar,
    pub needs: Needs,
    /// Which snapshots each job may remove, by job id.
    pub allowed_removals: BTreeMap<String, AllowedRemovals>,
    /// The snapshot that was written last, unless the cursor has been erased since.
    pub newest: Option<String>,
    pub recent: Recent,
    cursor: Option<Cursor>,
    /// When the backup began that has last read the drive into the cursor's tree.
    listed_since: Timestamp,
    /// The keys that were needed when something was last removed, or a snapshot or the cursor was
    /// last written.
    needed: BTreeSet<String>,
}

/// What has happened since the last time that no job was running.
#[derive(Default)]
pub struct Recent {
    /// That time. No running job began before it.
    pub since: Timestamp,
    /// The jobs whose cursor has been written.
    pub committed: BTreeSet<String>,
    /// The times at which backups without changes have confirmed the cursor.
    pub renewals: Vec<Timestamp>,
    /// The ids of the snapshots that have been written.
    pub written: BTreeSet<String>,
    pub removed: BTreeSet<String>,
    /// Whether anything has been written or removed that snapshots need.
    pub has_news: bool,
    pub restores: Vec<Restore>,
}

/// Checks what has been written and removed. Call it after every call to the store.
pub async fn check_writes(stage: &Stage, audits: &mut [Audit]) {
    let written = stage.store.take_written();
    let removed = stage.store.take_removed();
    let replicated = stage.replica_store.take_written();
    assert_eq!(stage.graph.mail(), [], "sharing has sent mail");
    for key in &written {
        assert!(!key.contains(NAME_MARK), "the key {key} holds a name");
    }
    for audit in audits {
        audit.check_readers();
        let mut has_news = false;
        for key in audit.own(&written).into_iter().filter(|key| is_manifest_or_cursor(key)) {
            audit.check_manifest_or_cursor(stage, key).await;
            has_news = true;
        }
        for key in audit.own(&removed) {
            audit.check_removal(stage, key).await;
            has_news |= !key.contains("/runs/") && !key.contains("/staging/");
        }
        if has_news {
            audit.needed = audit.needs.check_nothing_is_missing(&*stage.store).await;
            audit.recent.has_news = true;
        }
        if audit.own(&replicated).into_iter().any(is_manifest_or_cursor) {
            audit.needs.check_nothing_is_missing(&*stage.replica_store).await;
        }
    }
}

impl Audit {
    pub fn new(account: Account, model: Model, key: Arc<DataKey>) -> Self {
        Self {
            needs: Needs::new(account.clone(), key),
            account,
            model: Arc::new(Mutex::new(model)),
            calendar: Calendar::default(),
            allowed_removals: BTreeMap::new(),
            newest: None,
            recent: Recent { since: START, ..Recent::default() },
            cursor: None,
            listed_since: START,
            needed: BTreeSet::new(),
        }
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap()
    }

    fn own<'a>(&self, keys: &'a [String]) -> Vec<&'a str> {
        let owner = self.account.owner();
        // A user's drive and mailbox have the same id.
        let is_own = |key: &&str| {
            key.starts_with(&format!("{}/", owner.workload()))
                && key.split('/').nth(2) == Some(owner.id())
        };
        keys.iter().map(String::as_str).filter(is_own).collect()
    }

    async fn check_manifest_or_cursor(&mut self, stage: &Stage, key: &str) {
        let holder = self.account.repository.lease().await.unwrap().0.holder;
        if holder.is_some_and(|holder| holder.kind == JobKind::Rehydrate) {
            return self.note_rehydrated(key).await;
        }
        match snapshot_in(key) {
            Some(id) => self.check_new_snapshot(stage, id).await,
            None => self.check_cursor(stage).await,
        }
    }

    /// Records a snapshot or cursor that came back from the replica. It was compared with the drive
    /// when it was first written, so it is not compared again.
    async fn note_rehydrated(&mut self, key: &str) {
        if let Some(id) = snapshot_in(key) {
            let is_lost = self.calendar.find(id).is_some_and(|point| point.fate != Fate::Stored);
            assert!(is_lost, "{id} was rehydrated, and had never been lost");
            return self.calendar.set_fate(id, Fate::Stored);
        }
        assert!(self.cursor.is_none(), "a cursor was rehydrated over another");
        let (cursor, _) = self.account.repository.cursor().await.unwrap().unwrap();
        self.newest = cursor.snapshot.as_ref().map(|last| last.snapshot_id.clone());
        self.listed_since = START;
        self.cursor = Some(cursor);
    }

    async fn check_new_snapshot(&mut self, stage: &Stage, id: &str) {
        assert!(self.calendar.find(id).is_none(), "a manifest was written twice");
        let manifest = self.account.repository.manifest(id).await.unwrap();
        self.check_date("a snapshot", manifest.created_at, stage);
        let stored = self.check_manifest(&manifest, manifest.created_at).await;
        // Without full control, a change of sharing alone is not seen until the next full listing.
        let changed_at = self.model().sharing_changed_at();
        let is_fresh = manifest
            .drives
            .iter()
            .flat_map(|drive| &drive.sharing)
            .all(|sharing| sharing.follows_changes || changed_at < sharing.listed_at);
        let readers = self.model().all_readers_since(manifest.created_at - DATE_TOLERANCE);
        self.calendar.points.push(Point {
            readers: (is_fresh && manifest.healthy).then_some(readers),
            snapshot_id: id.to_owned(),
            taken_at: manifest.created_at,
            is_scoped: manifest.scope.is_some(),
            has_gaps: !manifest.healthy || stored.has_misplaced_items(),
            items: stored.into_restorable(),
            fate: Fate::Stored,
        });
        self.recent.written.insert(id.to_owned());
        self.newest = Some(id.to_owned());
    }

    fn check_date(&self, what: &str, date: Timestamp, stage: &Stage) {
        let truth = self.recent.since..=stage.clock.now() + DATE_TOLERANCE;
        assert!(truth.contains(&date), "{what} is dated {date}, and its job ran within {truth:?}");
    }

    async fn check_cursor(&mut self, stage: &Stage) {
        let repository = &self.account.repository;
        let (cursor, _) = repository.cursor().await.unwrap().unwrap();
        if let Some(before) = &self.cursor {
            let snapshot_time =
                |cursor: &Cursor| cursor.snapshot.as_ref().map(|snapshot| snapshot.created_at);
            let is_onward = cursor.updated_at >= before.updated_at
                && snapshot_time(&cursor) >= snapshot_time(before);
            assert!(
                is_onward,
                "the cursor went back, from that of {} to that of {}",
                before.job_id, cursor.job_id
            );
        }
        let named = cursor.snapshot.as_ref().map(|snapshot| &snapshot.snapshot_id);
        assert!(
            named.is_none_or(|id| self.calendar.find(id).is_some()),
            "the cursor is ahead of its manifest"
        );
        let renewed = self.cursor.as_ref().filter(|before| before.job_id == cursor.job_id);
        // A history job is not logged as a run.
        let is_history = cursor.runs.recent.last().is_some_and(|run| run.at != cursor.updated_at);
        let since = match renewed {
            None if is_history => {
                let links = |cursor: &Cursor| {
                    cursor.drives.iter().map(|it| it.delta_link.clone()).collect::<Vec<_>>()
                };
                let before = self.cursor.as_ref().expect("a history job has made a cursor");
                // It may write over the renewal of a backup that took no lock.
                let was_renewed = self.recent.renewals.last().is_some();
                assert!(was_renewed || links(&cursor) == links(before), "history has moved a link");
                self.listed_since
            }
            // A run that has taken the lock meanwhile may have written its manifest, and a deletion
            // may have removed one.
            Some(before) => {
                let trees = |cursor: &Cursor| {
                    cursor.drives.iter().map(|it| it.tree.root_page).collect::<Vec<_>>()
                };
                assert_eq!(
                    trees(&cursor),
                    trees(before),
                    "a run without changes has changed the tree"
                );
                let at = cursor.runs.last_good_at.unwrap();
                self.check_date("a run without changes", at, stage);
                self.recent.renewals.push(at);
                at
            }
            None => {
                assert_eq!(
                    named,
                    self.newest.as_ref(),
                    "the cursor does not name the newest snapshot"
                );
                self.check_date("the cursor", cursor.updated_at, stage);
                stage.status(&cursor.job_id).await.unwrap().created_at
            }
        };
        let named = match renewed {
            None if is_history => None,
            None => {
                self.listed_since = since;
                named
            }
            Some(_) => named.filter(|id| !self.recent.removed.contains(*id)),
        };
        for tree in
            cursor.drives.iter().map(|drive| &drive.tree).filter(|tree| tree.stale.is_none())
        {
            let stored = Stored::read(repository, tree, cursor.scope.as_ref()).await;
            let states = self.model().states_since(since);
            stored.check("the cursor's tree", &states);
            for (id, file) in &stored.files {
                let Some(content) = &file.content else { continue };
                let index = repository.index(id).await.unwrap();
                let indexed =
                    index.row(&tree.drive.id, &content.snapshot_id).and_then(|row| row.checksum);
                assert_eq!(
                    indexed,
                    Some(content.checksum),
                    "the cursor is ahead of the index of {}",
                    file.name
                );
            }
            // A backup that found no change claims that the snapshot before it is still exact.
            if let Some(id) = named.filter(|_| cursor.scope.is_none() && !stored.has_failures()) {
                self.check_manifest(&repository.manifest(id).await.unwrap(), since).await;
            }
        }
        self.recent.committed.insert(cursor.job_id.clone());
        self.cursor = Some(cursor);
    }

    async fn check_removal(&mut self, stage: &Stage, key: &str) {
        if let Some(id) = snapshot_in(key) {
            self.check_licence(id, stage.clock.now()).await;
        } else if is_manifest_or_cursor(key) {
            assert!(self.has_erasure(), "the cursor has been removed");
            self.cursor = None;
            self.newest = None;
        } else {
            assert!(!self.needed.contains(key), "{key} is needed, and has been removed");
        }
    }

    async fn check_manifest(&self, manifest: &Manifest, since: Timestamp) -> Stored {
        let states = self.model().states_since(since);
        assert_eq!(manifest.drives.len(), 1);
        let tree = &manifest.drives[0];
        let stored = Stored::read(&self.account.repository, tree, manifest.scope.as_ref()).await;
        let has_gaps = tree.stale.is_some() || stored.has_failures();
        assert!(!(manifest.healthy && has_gaps), "a snapshot with gaps says that it is healthy");
        if tree.stale.is_none() {
            stored.check("a snapshot", &states);
        }
        stored
    }

    /// Checks that the newest snapshot matches the whole live drive, and that every older version
    /// of its files is stored. After faults, a history job may have left a file for later, or have
    /// named it.
    pub async fn check_backup_is_exact(&self, now: Timestamp, had_faults: bool) {
        let Account { drive, repository, .. } = &self.account;
        let Some(newest) = &self.newest else {
            return assert!(drive.listing().is_empty(), "there is no snapshot");
        };
        let manifest = repository.manifest(newest).await.unwrap();
        assert!(manifest.healthy && manifest.scope.is_none(), "the newest snapshot is not whole");
        let stored = self.check_manifest(&manifest, now).await;
        let (cursor, _) = repository.cursor().await.unwrap().unwrap();
        let latest = Stored::read(repository, &cursor.drives[0].tree, None).await;
        let lacking = latest.files.values().filter(|file| file.lacks_history).count();
        assert_eq!(cursor.files_lacking_history(), lacking as u64, "history is miscounted");
        for (path, entry) in
            drive.listing().into_iter().filter(|(_, entry)| entry.content.is_some())
        {
            let record = &latest.files[&entry.id];
            if had_faults && (record.lacks_history || record.failure.is_some()) {
                continue;
            }
            assert!(!record.lacks_history, "{path} lacks its history");
            let index = repository.index(&entry.id).await.unwrap();
            let rows =
                index.rows.iter().filter_map(|row| Some((row.version.as_ref()?, row.checksum)));
            let held: Vec<_> = index
                .versions
                .iter()
                .map(|older| (&older.version, older.checksum))
                .chain(rows)
                .collect();
            let versions = drive.versions(&path).unwrap();
            // Without cTags, a file that has been given back its content and its time looks as if
            // it was only moved. The versions in between are found when it next changes.
            let last_fetched = if has_ctags(&stored.files[&entry.id]) {
                0
            } else {
                versions.iter().rposition(|version| version.content == versions[0].content).unwrap()
            };
            let fetched = record.content.as_ref().and_then(|content| content.version.as_ref());
            let is_trimmed = fetched
                .is_some_and(|mark| versions.iter().all(|version| version.id() != mark.version_id));
            if !has_ctags(record) && is_trimmed {
                continue;
            }
            for version in &versions[last_fetched + 1..] {
                let id = version.id();
                let checksum = self.model().checksum(&version.content);
                let is_indexed = held
                    .iter()
                    .any(|(mark, held)| mark.version_id == id && *held == Some(checksum));
                assert!(is_indexed, "version {id} of {path} is not in the index: {index:?}");
                let patched = index.versions.iter().find(|it| it.checksum == Some(checksum));
                let blob = BlobId { checksum, size: version.content.size() };
                let is_there = match patched.and_then(|older| older.patch) {
                    Some(patch) => {
                        let from = Default::default();
                        BlobReader::open_patched(repository, blob, patch, from).await.is_ok()
                    }
                    None => self.has_blob(&checksum).await,
                };
                assert!(is_there, "version {id} of {path} has no blob");
            }
        }
    }

    /// Returns whether the cursor claims that the older versions of a live file are stored.
    pub async fn has_history_of(&self, path: &str) -> bool {
        let Account { drive, repository, .. } = &self.account;
        let (cursor, _) = repository.cursor().await.unwrap().unwrap();
        let latest = Stored::read(repository, &cursor.drives[0].tree, None).await;
        let record = &latest.files[&drive.entry(path).unwrap().id];
        !record.lacks_history && record.failure.is_none()
    }

    /// Checks that the newest snapshot, and all that it needs, is under Object Lock until `until`.
    pub async fn check_newest_is_locked(&mut self, until: Timestamp) {
        let Some(newest) = &self.newest else { return };
        let store = self.account.repository.store();
        for key in self.needs.of_snapshot(store, newest).await {
            let lock = store.lock_of(&key, None).await.unwrap();
            assert!(
                lock.is_some_and(|lock| lock.until >= until),
                "{key} is not locked until {until}: {lock:?}"
            );
        }
    }

    async fn has_blob(&self, checksum: &Checksum) -> bool {
        self.account
            .repository
            .store()
            .size(&self.account.key("data", checksum))
            .await
            .unwrap()
            .is_some()
    }
}

/// Returns whether the file had a cTag both when it was stored and when it was last listed. A
/// look-up gives one even where delta does not, and one alone cannot show a change.
fn has_ctags(file: &Record) -> bool {
    file.seen.ctag.is_some() && file.content.as_ref().is_some_and(|it| it.tags.ctag.is_some())
}

/// Returns whether the key is that of a manifest or the cursor. Writing one claims that other
/// objects are there.
fn is_manifest_or_cursor(key: &str) -> bool {
    key.ends_with("/delta.json") || snapshot_in(key).is_some()
}

fn snapshot_in(key: &str) -> Option<&str> {
    key.split_once("/manifests/")?.1.rsplit('/').next()?.strip_suffix(".json")
}
