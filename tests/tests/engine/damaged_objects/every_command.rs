//! Each kind of stored object is damaged in each way, and every command is run.

use std::path::PathBuf;

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::{
    DiffOptions, ErrorKind, ListOptions, ReplicaOptions, RestoreOptions, RestoreVersionOptions,
    Result, RollbackOptions, SaveOptions, Standing,
};
use svc_tests::world::{ADA, World, fill, keep_last, snapshot_id, within_a_day};

use super::{Harm, index_key, key, object, with_replica};
use crate::moving::blob_path;

/// Two snapshots, a replica that has only the first, and a run that has failed.
struct Backups {
    world: World,
    first: String,
    last: String,
}

impl Backups {
    async fn new() -> Self {
        let mut world = World::new().await;
        world.svc = with_replica(&world).await;
        fill(&world.drive, &["/b.txt"]);
        let first = snapshot_id(&world.backup().await);
        world.svc.drive().replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap();
        let fault = world.graph.inject(When::kind(Kind::Delta), Fault::status(403));
        world.svc.drive().backup(ADA, Default::default()).await.unwrap_err();
        fault.remove();
        world.drive.write("/docs/a.txt", "older").unwrap();
        world.drive.edit("/docs/a.txt", "current").unwrap();
        let last = snapshot_id(&world.backup().await);
        Self { world, first, last }
    }

    async fn first_under(&self, prefix: &str) -> PathBuf {
        self.world.bucket().join(self.world.keys(prefix).await.remove(0))
    }

    fn manifest(&self, snapshot_id: &str) -> PathBuf {
        object(&self.world, "manifests", &format!("{snapshot_id}.json"))
    }

    /// Runs every command but backup and delete. Returns those that did not go as on an intact
    /// store: `name!` has done the rest and named the damage, and `name?` has been refused.
    async fn run_commands(&self, snapshot: &str) -> String {
        let Self { world, first, .. } = self;
        let (svc, drive) = (&world.svc, world.svc.drive());
        let mut outcomes = Vec::new();
        let mut note = |name: &str, is_whole: Result<bool>| match is_whole {
            Ok(true) => {}
            Ok(false) => outcomes.push(format!("{name}!")),
            Err(error) => {
                assert!(
                    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound),
                    "{name}: {error}"
                );
                outcomes.push(format!("{name}?"));
            }
        };
        let listed = drive.list_snapshots(ADA).await;
        note("list-snapshots", listed.map(|all| all.iter().any(|it| it.snapshot_id == snapshot)));
        note("list-owners", svc.list_owners().await.map(|owners| owners[0].name.is_some()));
        note("stats", svc.stats().await.map(|_| true));
        note("status", drive.check_status(ADA).await.map(|_| true));
        note("report", is_reported_healthy(world).await);
        note("incidents", svc.incidents().await.map(|open| open.is_empty()));
        note(
            "audit",
            svc.audit(Default::default()).await.map(|all| all.iter().all(|it| it.damage.is_none())),
        );
        note(
            "ls",
            drive
                .ls(ADA, ListOptions::new(snapshot, "/"))
                .await
                .map(|found| found.items.len() >= 2),
        );
        note("find", drive.find(ADA, "*.txt").await.map(|found| found.errors.is_empty()));
        note("diff", drive.diff(ADA, DiffOptions::new(snapshot, first)).await.map(|_| true));
        note(
            "list-versions",
            drive.list_versions(ADA, "/docs/a.txt").await.map(|all| all.len() == 2),
        );

        let mut save = SaveOptions::new(snapshot);
        save.output_path = Some(world.directory().join(format!("{snapshot}.zip")));
        note("save", drive.save(ADA, save).await.map(|saved| saved.is_complete()));
        let mut restore = RestoreOptions::new(snapshot);
        restore.target =
            Some(world.tenant.add_user(&format!("{snapshot}@example.com")).principal_name());
        note("restore", drive.restore(ADA, restore).await.map(|restored| restored.is_complete()));
        let version = RestoreVersionOptions::version("/docs/a.txt", "1.0");
        let before = world.live();
        note(
            "restore-version",
            drive.restore_version(ADA, version).await.map(|restored| restored.is_complete()),
        );
        for copy in world.live().keys().filter(|path| !before.contains_key(*path)) {
            world.drive.delete(copy).unwrap();
        }
        note(
            "rollback",
            drive.rollback(ADA, RollbackOptions::new(snapshot)).await.map(|it| it.is_complete()),
        );
        assert_eq!(world.live(), before, "a rollback has taken damage for a deletion");

        note("verify", drive.verify(ADA, snapshot).await.map(|verified| verified.is_intact()));
        let offsite = || ReplicaOptions::new("offsite");
        note("replicate", drive.replicate(ADA, offsite()).await.map(|copied| copied.is_complete()));
        note("prune", drive.prune(ADA, keep_last(9)).await.map(|_| true));
        outcomes.join(" ")
    }
}

pub async fn is_reported_healthy(world: &World) -> Result<bool> {
    let report = world.svc.report(within_a_day(Default::default())).await?;
    Ok(report
        .owners
        .iter()
        .any(|it| it.owner.id() == world.ada.id() && it.status == Standing::Healthy))
}

/// `damaged` and `missing` are what [`Backups::run_commands`] has to return. Futures are boxed,
/// since together they would overflow a test's stack.
async fn check(locate: impl AsyncFn(&Backups) -> PathBuf, damaged: &str, missing: &str) {
    for harm in Harm::ALL {
        let backups = Box::pin(Backups::new()).await;
        let (world, drive) = (&backups.world, backups.world.svc.drive());
        let path = Box::pin(locate(&backups)).await;
        harm.apply(&path);
        let expected = if harm == Harm::Missing { missing } else { damaged };
        assert_eq!(Box::pin(backups.run_commands(&backups.last)).await, expected, "{harm:?}");

        // A backup repairs it. Only a snapshot whose own manifest or page is damaged has to be
        // deleted.
        world.skip_days(1);
        world.drive.rename("/b.txt", "c.txt").unwrap();
        let next = snapshot_id(&world.backup_exactly().await);
        if !drive.verify(ADA, &backups.last).await.is_ok_and(|verified| verified.is_intact()) {
            assert!(
                path == backups.manifest(&backups.last)
                    || path.starts_with(object(world, "tree", ""))
            );
            if backups.manifest(&backups.last).exists() {
                assert!(drive.delete_snapshot(ADA, &backups.last).await.unwrap().is_complete());
            }
            world.backup().await;
        }
        let is_audit_damaged = expected.contains("audit!");
        assert_eq!(
            Box::pin(backups.run_commands(&next)).await,
            if is_audit_damaged { "audit!" } else { "" },
            "{harm:?}"
        );
    }
    // Backups and erasures go on though nothing has found the damage first.
    for harm in [Harm::FlippedVersion, Harm::Missing] {
        let backups = Box::pin(Backups::new()).await;
        let (world, drive) = (&backups.world, backups.world.svc.drive());
        let path = Box::pin(locate(&backups)).await;
        harm.apply(&path);
        world.drive.rename("/docs/a.txt", "renamed.txt").unwrap();
        assert!(world.backup().await.healthy, "{harm:?}");
        assert!(world.backup_with(|options| options.force_full = true).await.healthy, "{harm:?}");
        if path.exists() {
            harm.apply(&path);
        }
        drive.rehydrate(ADA, ReplicaOptions::new("offsite")).await.unwrap();
        assert!(drive.delete_data(ADA).await.unwrap().is_complete(), "{harm:?}");
        assert!(world.svc.purge().await.unwrap().is_complete(), "{harm:?}");
    }
}

#[tokio::test]
async fn a_manifest() {
    let readers = "diff? list-versions? save? restore? restore-version? rollback? verify?";
    let damaged = format!("list-snapshots! ls? find! {readers} replicate! prune?");
    check(
        async |it| it.manifest(&it.last),
        &damaged,
        &format!("list-snapshots! report! ls? {readers}"),
    )
    .await;
}

#[tokio::test]
async fn a_tree_page() {
    let top_page = async |it: &Backups| {
        let owner = it.world.svc.list_owners().await.unwrap().remove(0).owner;
        let manifest = it.world.repository(&owner).await.manifest(&it.last).await.unwrap();
        object(&it.world, "tree", &manifest.drives[0].root_page.unwrap().to_string())
    };
    let expected = "status? ls? find! diff? list-versions? save! restore! restore-version? rollback! verify! replicate! prune?";
    check(top_page, expected, expected).await;
}

#[tokio::test]
async fn the_content_of_a_file() {
    let expected = "save! restore! verify! replicate! prune?";
    check(async |it| blob_path(&it.world, &"current".into()), expected, expected).await;
}

#[tokio::test]
async fn an_older_version() {
    let expected = "restore-version! verify! replicate!";
    check(async |it| blob_path(&it.world, &"older".into()), expected, expected).await;
}

#[tokio::test]
async fn a_version_index() {
    let damaged = "list-versions? restore-version? verify! replicate! prune?";
    let missing = "list-versions! restore-version? verify! replicate! prune?";
    check(async |it| it.world.bucket().join(index_key(&it.world, "/docs/a.txt")), damaged, missing)
        .await;
}

#[tokio::test]
async fn the_cursor() {
    check(
        async |it| object(&it.world, "_meta", "delta.json"),
        "status? report! replicate! prune?",
        "",
    )
    .await;
}

#[tokio::test]
async fn the_lease() {
    check(async |it| object(&it.world, "_meta", "lease.json"), "", "").await;
}

#[tokio::test]
async fn the_record_of_names() {
    check(async |it| object(&it.world, "_meta", "names.json"), "list-owners!", "list-owners!")
        .await;
}

#[tokio::test]
async fn the_record_of_an_incident_that_is_over() {
    let record = async |Backups { world, .. }: &Backups| {
        (0..12).for_each(|number| fill(&world.drive, &[&format!("/wiped/{number}")]));
        world.backup().await;
        world.drive.delete("/wiped").unwrap();
        let incident = world.backup().await.summary.incident.unwrap();
        world.svc.dismiss_incident(&incident.incident_id).await.unwrap();
        world.backup().await;
        object(world, "_meta", "incidents.json")
    };
    check(record, "", "").await;
}

#[tokio::test]
async fn the_tag_of_a_name() {
    check(async |it| it.first_under(&key(&it.world, "_meta", "name-")).await, "", "").await;
}

#[tokio::test]
async fn the_note_of_a_failed_run() {
    // It may have been the day's last run.
    check(async |it| it.first_under("drive/failures/").await, "report!", "").await;
}

#[tokio::test]
async fn the_result_of_a_job() {
    check(async |it| it.first_under("drive/reports/").await, "", "").await;
}

#[tokio::test]
async fn the_status_of_a_copy() {
    check(async |it| it.first_under("_meta/replication/").await, "", "").await;
}

#[tokio::test]
async fn an_audit_record() {
    let record = async |it: &Backups| {
        it.world.svc.drive().prune(ADA, keep_last(9)).await.unwrap();
        it.first_under("_meta/audit/").await
    };
    check(record, "audit!", "").await;
}

#[tokio::test]
async fn the_mark_on_a_blob_that_has_been_put_back() {
    let mark = async |it: &Backups| {
        let blob = blob_path(&it.world, &"current".into());
        let intact = Harm::Missing.apply(&blob);
        it.world.svc.drive().verify(ADA, "latest").await.unwrap();
        std::fs::write(blob, intact).unwrap();
        it.first_under("drive/damage/").await
    };
    // The verification that has failed counts until another passes.
    check(mark, "report!", "report!").await;
}
