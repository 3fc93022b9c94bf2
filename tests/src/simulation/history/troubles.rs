//! The days on which something is wrong with the drive, the machine or the store.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use svc_shared::internals::store::Store;
use svc_shared::{Action, ErrorKind, FileProblem, JobReport, JobStatus, VerifyOptions};

use super::{Year, is_unavoidable};
use crate::foreign::names_beside;
use crate::simulation::calendar::Point;
use crate::simulation::model::Model;

/// In hours: a time zone, a day, a month, a year and 16 years.
const CLOCK_ERRORS: [i64; 5] = [2, 24, 31 * 24, 365 * 24, 16 * 365 * 24];

#[derive(Clone, Copy, PartialEq)]
enum Attack {
    Encrypt,
    EncryptAndRename,
    Delete,
}

impl Attack {
    fn strike(self, model: &mut Model, path: &str) {
        if self == Self::Delete {
            return model.delete_for_good(path);
        }
        model.encrypt(path);
        if self == Self::EncryptAndRename {
            model.relocate(path, &format!("{path}.locked"));
        }
    }
}

impl Year {
    /// The attack goes on for a second night, and weeks may pass before anyone rolls it back.
    pub(super) async fn attack(&mut self) {
        let attack =
            self.rng.choice([Attack::Encrypt, Attack::EncryptAndRename, Attack::Delete]).unwrap();
        let count = if attack == Attack::Delete { 12 } else { 6 };
        let documents = self.simulation.model().add_documents(count);
        self.back_up().await;
        self.rest().await;
        let before_attack = self.simulation.audit().newest.clone().unwrap();
        let mut named = BTreeSet::new();
        for victims in documents.chunks(count - 1) {
            victims.iter().for_each(|path| attack.strike(&mut self.simulation.model(), path));
            self.back_up().await;
            self.rest().await;
            named.insert(self.check_incident(&before_attack).await);
            self.pass_time();
        }
        self.prune().await;
        let clean = self.check_incident(&before_attack).await;
        assert_eq!(named, BTreeSet::from([clean.clone()]), "the last clean snapshot has moved");

        if self.simulation.audit().calendar.find(&clean).unwrap().has_gaps {
            return drop(
                self.run(async |simulation, job_id| simulation.restore(job_id, &clean).await).await,
            );
        }
        self.roll_back_to(&clean).await;
        self.back_up().await;
        assert_eq!(
            self.simulation.repository.open_incidents().await.unwrap(),
            [],
            "a rollback has left an incident"
        );
    }

    /// An incident is open, and names the last snapshot before the attack. It may only name an
    /// earlier one if files were being lost already, which can be the slow start of an attack.
    /// Returns the one that it names.
    async fn check_incident(&self, before_attack: &str) -> String {
        let incidents = self.simulation.repository.open_incidents().await.unwrap();
        let [incident] = &incidents[..] else { panic!("an attack has opened {incidents:?}") };
        let named =
            incident.last_clean_snapshot.clone().expect("an incident has no clean snapshot");
        let points = &self.simulation.audit().calendar.points;
        let since: Vec<_> = points.iter().skip_while(|point| point.snapshot_id != named).collect();
        let clean = since.iter().position(|point| point.snapshot_id == before_attack);
        let clean = clean
            .unwrap_or_else(|| panic!("{named} is called clean, and is from after the attack"));
        let has_lost =
            |pair: &[&Point]| pair[0].items.keys().any(|id| !pair[1].items.contains_key(id));
        let is_right = clean == 0 || since[..=clean].windows(2).any(has_lost);
        assert!(is_right, "{named} is called the last clean snapshot, and that is {before_attack}");
        named
    }

    /// The job is refused and changes nothing, or else the audits find all that it dates, locks and
    /// removes right.
    pub(super) async fn wrong_clock(&mut self) {
        self.edit(3);
        let hours = self.rng.choice(CLOCK_ERRORS).unwrap() * self.rng.choice([-1, 1]).unwrap();
        let policy = self.habits.policy;
        let backup = Action::Backup(self.backup_options());
        let is_prune =
            self.rng.u8(..3) == 0 && !self.simulation.audit().calendar.stored().is_empty();
        let before = self.simulation.store.list_versions("", None, usize::MAX).await.unwrap();

        self.simulation.note(format_args!("the machine's clock is {hours} hours ahead"));
        self.simulation.machine_clock.set_lead(SignedDuration::from_hours(hours));
        let job = self
            .run(
                async |it, job_id| {
                    if is_prune { it.prune_by(job_id, policy) } else { backup.clone() }
                },
            )
            .await;
        let is_refused = self.excuse_if(job, ErrorKind::Config);
        self.rest().await;
        self.simulation.machine_clock.set_lead(SignedDuration::ZERO);

        let after = self.simulation.store.list_versions("", None, usize::MAX).await.unwrap();
        let new: Vec<_> = after.iter().filter(|version| !before.contains(version)).collect();
        assert!(
            !is_refused || before == after,
            "a job that was refused has changed the store: {new:?}"
        );
        self.night().await;
    }

    /// A file that Microsoft 365 does not hand over is named by every backup, until it does.
    pub(super) async fn quarantine(&mut self) {
        let path = self.simulation.model().save();
        self.simulation.model().quarantine(&path, true);
        let file_id = self.simulation.drive.entry(&path).unwrap().id;
        let backup = Action::Backup(self.backup_options());
        for _ in 0..2 {
            let job = self.run(async |_, _| backup.clone()).await;
            if let Some(JobReport::Backup(results)) = self.simulation.report(&job.job_id).await {
                let summary = &results[0].summary;
                let is_named = summary.failed_items.iter().any(|item| item.file_id == file_id);
                assert!(
                    is_named || !summary.problems.is_empty(),
                    "{} does not name {path}: {summary:?}",
                    job.job_id
                );
                assert_eq!(job.exit_code, Some(2), "{} has not stored {path}", job.job_id);
            }
            self.rest().await;
            self.pass_time();
        }
        self.simulation.model().quarantine(&path, false);
        self.night().await;
    }

    /// One bit flips in one object. It is found and named, costs only what depends on it, and the
    /// next backup repairs it.
    pub(super) async fn damage(&mut self) {
        self.simulation.model().save();
        self.back_up().await;
        self.rest().await;
        let snapshot = self.simulation.audit().newest.clone().unwrap();
        let store = self.simulation.store.clone();
        let needed = self.simulation.audit_mut().needs.of_snapshot(&*store, &snapshot).await;
        if self.rng.u8(..3) == 0 {
            let blobs = needed.iter().filter(|key| key.contains("/data/"));
            let key = self.rng.choice(blobs.collect::<Vec<_>>()).unwrap();
            self.archive(&snapshot, key).await;
        }
        let purpose = self
            .rng
            .choice(["data", "data", "data", "index", "tree", "manifests", "_meta"])
            .unwrap();
        let mut keys =
            Vec::from(["delta.json", "lease.json"].map(|name| self.simulation.key("_meta", name)));
        keys.extend(needed.iter().cloned());
        keys.retain(|key| key.starts_with(&self.simulation.key(purpose, "")));
        let key = self.rng.choice(keys).unwrap();
        self.simulation.note(format_args!("a bit flips in {purpose}"));
        // The version byte is a case of its own, since it could pass for a newer release's.
        store.flip_bit(&key, if self.rng.u8(..4) == 0 { 4 } else { self.rng.u64(..) });

        if self.rng.bool() {
            let job = self
                .run(async |simulation, job_id| simulation.restore(job_id, &snapshot).await)
                .await;
            self.check_damage_is_contained(&job, &key).await;
        }
        if self.rng.u8(..3) == 0 {
            let policy = self.habits.policy;
            let job =
                self.run(async |simulation, job_id| simulation.prune_by(job_id, policy)).await;
            self.excuse_if(job, ErrorKind::Corrupt);
        }
        loop {
            let job = self.run(async |_, _| Action::Verify(VerifyOptions::new(&snapshot))).await;
            assert!(
                job.exit_code != Some(0) || !needed.contains(&key),
                "{} has not found {key} damaged",
                job.job_id
            );
            if !self.check_damage_is_contained(&job, &key).await.iter().any(is_unavoidable) {
                break;
            }
        }

        if self.rng.bool() {
            self.simulation.model().save();
        }
        self.back_up().await;
        self.succeed(async |_, _| Action::Verify(VerifyOptions::new("latest"))).await;
        let is_repaired = !store.is_damaged(&key);
        assert!(
            is_repaired || matches!(purpose, "tree" | "manifests"),
            "a healthy backup has not repaired {key}"
        );
        self.rest().await;
        store.put_back_damaged();
    }

    /// A blob is in an archive class. It costs only its own files, and is as good as ever once it
    /// has been brought back.
    async fn archive(&mut self, snapshot: &str, key: &str) {
        let store = self.simulation.store.clone();
        let before = store.list_versions(key, None, usize::MAX).await.unwrap();
        self.simulation.note(format_args!("a blob is archived"));
        store.set_archived(key, true);
        let job =
            self.run(async |simulation, job_id| simulation.restore(job_id, snapshot).await).await;
        self.check_damage_is_contained(&job, key).await;
        let job = self.run(async |_, _| Action::Verify(VerifyOptions::new(snapshot))).await;
        let problems = self.check_damage_is_contained(&job, key).await;
        let is_explained =
            |problem: &FileProblem| problem.reason.contains("archived") || is_unavoidable(problem);
        assert!(
            !problems.is_empty() && problems.iter().all(is_explained),
            "{key} is archived: {problems:?}"
        );
        self.back_up().await;
        self.rest().await;
        assert_eq!(
            store.list_versions(key, None, usize::MAX).await.unwrap(),
            before,
            "an archived blob was replaced"
        );
        store.set_archived(key, false);
    }

    /// macOS, a NAS or a sync tool has been in the account's directories. What they add stays until
    /// an erasure.
    pub(super) async fn add_foreign_files(&mut self) {
        self.simulation.note(format_args!("foreign files appear"));
        let store = self.simulation.store.clone();
        for purpose in ["manifests", "index", "tree", "data", "_meta"] {
            let mut entries =
                store.list(&self.simulation.key(purpose, ""), None, usize::MAX).await.unwrap();
            entries.retain(|entry| !store.is_foreign(&entry.key));
            if let Some(entry) = entries.first() {
                store.add_foreign(&self.rng.choice(names_beside(&entry.key)).unwrap());
            }
        }
    }

    /// Whether the job has failed in this way, as it may.
    fn excuse_if(&mut self, job: JobStatus, kind: ErrorKind) -> bool {
        let has_failed = job.error.is_some_and(|error| error.kind() == kind);
        self.excused.extend(has_failed.then_some(job.job_id));
        has_failed
    }

    /// The ids of the drive's files that have a blob's content, or had it in a version that is
    /// still there.
    fn files_with(&self, key: &str) -> BTreeSet<String> {
        let drive = &self.simulation.drive;
        let mut files = drive.listing();
        files.retain(|path, _| {
            let mut versions = drive.versions(path).unwrap_or_default().into_iter();
            versions.any(|version| {
                key.ends_with(&self.simulation.model().checksum(&version.content).to_string())
            })
        });
        files.into_values().map(|entry| entry.id).collect()
    }

    /// Only a damaged manifest stops a job, and a blob or an index costs only its own files.
    /// Returns the job's problems.
    async fn check_damage_is_contained(&mut self, job: &JobStatus, key: &str) -> Vec<FileProblem> {
        self.excused.insert(job.job_id.clone());
        let problems = match self.simulation.report(&job.job_id).await {
            Some(JobReport::Verify(result)) => result.errors,
            Some(JobReport::Restore(result)) => result.errors,
            _ => {
                let is_told =
                    job.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Corrupt);
                assert!(
                    is_told && key.contains("/manifests/"),
                    "damage in {key} has stopped {job:?}"
                );
                Vec::new()
            }
        };
        let files = self.files_with(key);
        for problem in problems.iter().filter(|problem| !is_unavoidable(problem)) {
            let is_hit = match key.split('/').nth(1) {
                Some("data") if files.contains(&problem.file_id) => true,
                // A patch is no content that the drive has ever had.
                Some("data") if problem.reason.contains("older version") => {
                    let store = self.simulation.store.clone();
                    let needs = &self.simulation.audit().needs;
                    needs.of_file(&*store, &problem.file_id).await.iter().any(|it| it == key)
                }
                Some("data") => false,
                Some("index") => key.contains(&problem.file_id),
                purpose => purpose != Some("_meta"),
            };
            assert!(is_hit, "{} blames {key} for {problem:?}", job.job_id);
        }
        problems
    }
}
