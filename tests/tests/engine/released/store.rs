//! A store that a release has written is verified, restored, backed up on top of, copied and pruned.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use svc_shared::internals::ledger::{Ledger, RowKey};
use svc_shared::{
    DiffOptions, Freshness, JobState, ListOptions, ReplicaOptions, RestoreVersionOptions,
    Selection, Settings, SharingOptions, Standing, Timestamp,
};
use svc_tests::world::{ADA, World, keep_last, within_a_day};
use walkdir::WalkDir;

use super::story::{BOB, FAILING, PLACE, PLAN, SITE_FOLDERS, Story, checksums};
use super::{freezing_into, releases};

/// Copies the objects, and not a directory store's own locks and drafts.
pub fn copy_objects(from: &Path, to: &Path) {
    for entry in WalkDir::new(from).into_iter().filter_entry(|entry| entry.file_name() != ".svc") {
        let entry = entry.unwrap();
        let copy = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_file() {
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(entry.path(), copy).unwrap();
        }
    }
}

/// The tenant, a day or more after a release has written its store.
pub async fn thaw(release: &Path) -> (Story, Value) {
    let story = Story::without_backups().await;
    let facts = thaw_into(&story.world, &release.join("store"), &release.join("store.json")).await;
    (story, facts)
}

/// Gives the world a frozen store, and a clock that is past its writing. Returns the facts.
pub async fn thaw_into(world: &World, store: &Path, facts: &Path) -> Value {
    let facts: Value = serde_json::from_slice(&fs::read(facts).unwrap()).unwrap();
    assert_eq!(
        facts["tenant_id"],
        world.tenant.id(),
        "the simulator no longer gives the ids that it gave"
    );
    world.store().provision().await.unwrap();
    copy_objects(store, &world.bucket());
    let written_at: Timestamp = facts["written_at"].as_str().unwrap().parse().unwrap();
    let ahead = Duration::try_from(Timestamp::now().duration_until(written_at));
    world.clock.skip(ahead.unwrap_or_default());
    world.skip_days(1);
    facts
}

pub async fn assert_snapshots_restore(story: &Story, facts: &Value) {
    for (id, expected) in facts["snapshots"].as_object().unwrap() {
        assert_eq!(checksums(&story.world.restored(id).await), *expected, "{id}");
    }
}

#[tokio::test]
async fn this_release_writes_both_envelopes_and_restores_what_it_would_freeze() {
    let (story, facts) = Story::with_backups().await;
    if let Some(directory) = freezing_into() {
        copy_objects(&story.world.bucket(), &directory.join("store"));
        fs::write(directory.join("store.json"), format!("{facts:#}\n")).unwrap();
    }
    let blobs = story.world.keys("drive/data/").await;
    let versions: Vec<u8> =
        blobs.iter().map(|key| fs::read(story.world.bucket().join(key)).unwrap()[4]).collect();
    assert!(versions.contains(&1) && versions.contains(&2), "{versions:?}");
    assert!(story.world.keys("site/tree/").await.len() > 4);
    assert_snapshots_restore(&story, &facts).await;
}

#[tokio::test]
async fn every_snapshot_version_name_and_record_is_read() {
    for release in releases() {
        let (story, facts) = thaw(&release).await;
        let (svc, drive, site) = (&story.world.svc, story.world.svc.drive(), story.site.url());

        let health: Vec<_> =
            drive.list_snapshots(ADA).await.unwrap().iter().map(|it| it.healthy).collect();
        assert_eq!(health, [false, true, true]);
        assert_snapshots_restore(&story, &facts).await;
        for (name, expected) in FAILING.into_iter().zip([Freshness::NeverStored, Freshness::Stale])
        {
            let listed = drive.ls(ADA, ListOptions::new("latest", name)).await.unwrap();
            assert_eq!(listed.items[0].freshness, Some(expected));
        }

        assert_eq!(drive.list_versions(ADA, PLAN).await.unwrap().len(), 3);
        let mut oldest = RestoreVersionOptions::version(PLAN, "1.0");
        oldest.in_place = true;
        assert!(drive.restore_version(ADA, oldest).await.unwrap().is_complete());
        assert_eq!(story.world.drive.read(PLAN).unwrap().bytes().unwrap(), "A first plan");

        assert!(svc.site().verify(&site, "latest").await.unwrap().is_intact());
        let archive = svc.site().ls(&site, ListOptions::new("latest", "/Archive")).await.unwrap();
        assert_eq!(archive.items.len(), SITE_FOLDERS);

        let first_record = svc.audit(Default::default()).await.unwrap().pop().unwrap();
        assert_eq!(first_record.requested_by.as_deref(), Some("admin@example.com"));
        assert_eq!(first_record.outcome.unwrap().result["files_restored"], 1);

        story.world.ada.remove();
        assert_eq!(drive.list_snapshots(ADA).await.unwrap().len(), 3);
        let report = svc.report(within_a_day(Selection::default())).await.unwrap();
        let ada = report.owners.iter().find(|owner| owner.name.as_deref() == Some(ADA)).unwrap();
        assert_eq!((ada.status, ada.failure_count), (Standing::Departed, 2));
    }
}

#[tokio::test]
async fn a_backup_builds_on_it_and_it_is_copied_and_pruned() {
    for release in releases() {
        let (story, facts) = thaw(&release).await;
        let (world, site) = (&story.world, story.site.url());

        world.drive.edit("/New.txt", "Edited since the release").unwrap();
        let (result, downloads) = world.count_downloads(world.backup()).await;
        assert_eq!((result.healthy, downloads), (true, 1 + FAILING.len() as u64), "{result:#?}");
        assert_eq!(world.restored("latest").await, world.live());
        assert_snapshots_restore(&story, &facts).await;
        let (results, downloads) =
            world.count_downloads(world.svc.site().backup(&site, Default::default())).await;
        assert_eq!((results.unwrap()[0].healthy, downloads), (true, 0));

        // The run that died is finished by one that has never heard of it.
        assert_eq!(
            world.count_downloads(world.svc.drive().backup(BOB, Default::default())).await.1,
            0
        );
        assert_eq!(world.svc.drive().verify(BOB, "latest").await.unwrap().passed, 1);

        let mut replica = Settings::default();
        replica.store_endpoint =
            Some(format!("file://{}", world.directory().join("replica").display()));
        let svc = world
            .connect(|settings, _| drop(settings.replicas.insert("copy".into(), replica)))
            .await
            .unwrap();
        let copied = svc.replicate(ReplicaOptions::new("copy")).await.unwrap();
        let snapshots =
            world.keys("drive/manifests/").await.len() + world.keys("site/manifests/").await.len();
        assert_eq!(
            (copied.is_complete(), copied.copied.snapshots_copied),
            (true, snapshots as u64),
            "{copied:#?}"
        );

        assert_eq!(svc.drive().prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 3);
        assert_eq!(world.restored("latest").await, world.live());
    }
}

#[tokio::test]
async fn the_sharing_of_the_first_is_unknown_until_a_backup_that_downloads_nothing() {
    for release in releases().into_iter().filter(|release| release.ends_with("0.1")) {
        let (story, _) = thaw(&release).await;
        let (world, site) = (&story.world, story.site.url());
        let sharing = async |id: &str| {
            world.svc.site().sharing(&site, SharingOptions::new(id, "/Archive")).await.unwrap()
        };
        let old = sharing("latest").await;
        assert!(old.items[0].grants.is_none() && old.warnings[0].contains("no record"), "{old:#?}");

        let (results, downloads) =
            world.count_downloads(world.svc.site().backup(&site, Default::default())).await;
        assert_eq!((results.unwrap()[0].snapshot.is_some(), downloads), (true, 0));
        assert!(sharing("latest").await.items[0].grants.is_some());
        assert_eq!(sharing(&old.snapshot_id).await, old);
        let diff = world
            .svc
            .site()
            .diff(&site, DiffOptions::new(&old.snapshot_id, "latest"))
            .await
            .unwrap();
        assert!(
            diff.sharing_changed == 0 && diff.warnings[0].contains("not compared"),
            "{diff:#?}"
        );
    }
}

#[tokio::test]
async fn its_jobs_are_listed_with_their_results_and_the_unfinished_one_goes_on() {
    for release in releases() {
        let (story, facts) = thaw(&release).await;
        let place = story.world.directory().join(PLACE);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        fs::write(place, facts["place"].as_str().unwrap()).unwrap();
        let rows: Vec<[String; 3]> = serde_json::from_value(facts["ledger"].clone()).unwrap();
        for [partition, name, value] in rows {
            story
                .ledger()
                .put(&RowKey::new(partition, name), value, None, None)
                .await
                .unwrap()
                .unwrap();
        }
        let (svc, jobs) = (&story.world.svc, story.world.svc.jobs().list().await.unwrap());
        assert_eq!((jobs.len(), jobs[0].state), (7, JobState::Interrupted));
        for job in &jobs[1..] {
            assert_eq!(Some(svc.jobs().report(job).await.unwrap().exit_code()), job.exit_code);
        }

        assert!(svc.drive().backup(BOB, Default::default()).await.unwrap().healthy);
        assert_eq!(svc.jobs().get(&jobs[0].job_id).await.unwrap().exit_code, Some(0));
        assert_eq!(svc.drive().verify(BOB, "latest").await.unwrap().passed, 1);
    }
}

#[tokio::test]
async fn an_erasure_takes_the_owners_address_out_of_its_audit_records() {
    for release in releases() {
        let (story, _) = thaw(&release).await;
        let (store, tenant_id) = (story.world.store(), story.world.tenant.id());
        let holders = async || crate::erased_owners::keys_that_hold(&*store, &tenant_id, ADA).await;
        assert!(holders().await.iter().any(|key| key.starts_with("_meta/audit/")));

        assert!(story.world.svc.drive().delete_data(ADA).await.unwrap().is_complete());

        assert!(!holders().await.iter().any(|key| key.starts_with("_meta/")));
        let restore = story.world.svc.audit(Default::default()).await.unwrap().pop().unwrap();
        assert_eq!(
            (restore.redacted, restore.requested_by.as_deref()),
            (true, Some("admin@example.com"))
        );
        assert_eq!(restore.outcome.unwrap().result["files_restored"], 1);
    }
}
