//! An attack is noticed, shown and held.

mod office;
mod rates;

use svc_graph_sim::{Content, Fault, When};
use svc_shared::{
    BackupOptions, ErrorKind, Incident, KeepReason, ReplicaOptions, RestoreOptions,
    RollbackOptions, Selection, Settings, Standing,
};
use svc_tests::world::{ADA, World, keep_last, snapshot_id, within_a_day};

use self::office::{Attack, Office};

/// A drive of 40 files with one snapshot, and the paths of those whose type can be detected.
async fn backed_up(world: &World) -> (Office, String, Vec<String>) {
    let mut office = Office::new(&world.drive, 1, 40);
    let files = office.files().into_iter().filter(|path| !path.ends_with(".dat")).collect();
    (office, snapshot_id(&world.backup().await), files)
}

/// The same, after a backup has found eight files encrypted.
async fn attacked(world: &World) -> (Office, String, Vec<String>, Incident) {
    let (mut office, clean, files) = backed_up(world).await;
    office.attack(Attack::OverwriteAndRename, &files[..8]);
    let incident = world.backup().await.summary.incident.unwrap();
    (office, clean, files, incident)
}

async fn kept_by_a_prune(world: &World) -> Vec<(String, Vec<KeepReason>)> {
    let kept = world.svc.drive().prune(ADA, keep_last(1)).await.unwrap().kept;
    kept.into_iter().skip(1).map(|kept| (kept.snapshot.snapshot_id, kept.reasons)).collect()
}

async fn suspects(world: &World) -> Vec<bool> {
    world
        .svc
        .drive()
        .list_snapshots(ADA)
        .await
        .unwrap()
        .iter()
        .map(|snapshot| snapshot.suspect)
        .collect()
}

#[tokio::test]
async fn no_version_is_pruned_while_an_incident_is_open() {
    let world = World::new().await;
    for text in ["draft", "final"] {
        world.drive.write("notes.dat", text).unwrap();
    }
    attacked(&world).await;
    let mut options = keep_last(1);
    options.policy.keep_versions = 1;

    let result = world.svc.drive().prune(ADA, options).await.unwrap();

    assert!(result.versions_removed == 0 && result.warnings[0].contains("attack"), "{result:#?}");
    assert_eq!(world.svc.drive().list_versions(ADA, "notes.dat").await.unwrap().len(), 2);
}

#[tokio::test]
async fn an_incident_stays_in_every_summary_and_a_second_night_does_not_move_its_mark() {
    let world = World::new().await;
    let (mut office, clean, files, first) = attacked(&world).await;
    assert_eq!(
        (first.name.as_deref(), first.last_clean_snapshot.as_ref()),
        (Some(ADA), Some(&clean))
    );
    assert_eq!(first.undo_command, Some(format!("svc drive rollback -o {ADA} -s {clean}")));

    world.skip_days(1);
    office.attack(Attack::OverwriteAndRename, &files[8..20]);
    let second = world.backup().await;
    assert!(second.healthy && second.snapshot.unwrap().suspect);
    assert_eq!(second.summary.snapshot_before_mass_change.as_ref(), Some(&clean));
    let incident = second.summary.incident.unwrap();
    assert_eq!((&incident.incident_id, incident.since), (&first.incident_id, first.since));
    let evidence =
        "of 40 files, 20 replaced by bytes that do not fit their type, 20 renamed to .locked";
    assert_eq!(incident.evidence.to_string(), evidence);

    world.skip_days(60);
    assert_eq!(world.backup().await.summary.incident.as_ref(), Some(&incident));
    assert_eq!(world.svc.jobs().list().await.unwrap()[0].open_incidents, 1);
    let all = world.svc.backup_all(Default::default()).await.unwrap();
    assert_eq!(
        (all.healthy, all.failures.len(), &all.incidents[..]),
        (false, 0, &[incident.clone()][..])
    );
    let report = world.svc.report(within_a_day(Selection::default())).await.unwrap();
    assert_eq!((report.exit_code(), report.owners[0].status), (2, Standing::Attacked));
    assert_eq!(world.svc.incidents().await.unwrap(), [incident]);
    assert_eq!(suspects(&world).await, [true, true, false]);
    assert_eq!(kept_by_a_prune(&world).await, [(clean, vec![KeepReason::Incident])]);
}

#[tokio::test]
async fn a_slow_attack_adds_up_though_every_night_is_pruned() {
    for (attack, per_night, keep) in [(Attack::Overwrite, 1, 1), (Attack::Delete, 3, 2)] {
        let world = World::with(|overrides| overrides.limits.items_per_round = 2).await;
        let (mut office, clean, files) = backed_up(&world).await;
        let before = world.live();
        for victims in files.chunks(per_night).take(4) {
            world.skip_days(1);
            office.attack(attack, victims);
            world.backup().await;
            world.svc.drive().prune(ADA, keep_last(keep)).await.unwrap();
        }
        assert_eq!(
            world.svc.incidents().await.unwrap()[0].last_clean_snapshot.as_ref(),
            Some(&clean)
        );
        assert_eq!(world.restored(&clean).await, before);
    }
}

#[tokio::test]
async fn a_slow_deletion_has_a_clean_snapshot_though_the_one_before_its_first_night_is_pruned() {
    let world = World::new().await;
    let (mut office, _, files) = backed_up(&world).await;
    office.attack(Attack::Delete, &files[..3]);
    let clean = snapshot_id(&world.backup().await);
    assert_eq!(kept_by_a_prune(&world).await, []);

    office.attack(Attack::Delete, &files[3..11]);

    assert_eq!(
        world.backup().await.summary.incident.unwrap().last_clean_snapshot.as_ref(),
        Some(&clean)
    );
    assert_eq!(kept_by_a_prune(&world).await, [(clean, vec![KeepReason::Incident])]);
}

#[tokio::test]
async fn a_mass_deletion_after_a_small_one_names_the_snapshot_that_has_the_newest_files() {
    let world = World::new().await;
    let (mut office, _, files) = backed_up(&world).await;
    office.attack(Attack::Delete, &files[..3]);
    world.backup().await;
    let imported: Vec<String> = (0..12).map(|_| office.add("Import", "md")).collect();
    let clean = snapshot_id(&world.backup().await);

    office.attack(Attack::Delete, &imported);

    assert_eq!(world.backup().await.summary.snapshot_before_mass_change, Some(clean));
}

#[tokio::test]
async fn new_files_do_not_hide_a_later_mass_deletion() {
    let world = World::new().await;
    let (mut office, _, files) = backed_up(&world).await;
    world.drive.delete(&files[0]).unwrap();
    let imported: Vec<String> = (0..30).map(|_| office.add("Import", "md")).collect();
    let clean = snapshot_id(&world.backup().await);

    office.attack(Attack::Delete, &imported[..20]);

    assert_eq!(world.backup().await.summary.snapshot_before_mass_change, Some(clean));
}

#[tokio::test]
async fn an_encryption_does_not_hide_the_deletions_of_the_night_before() {
    let world = World::new().await;
    let mut office = Office::new(&world.drive, 1, 90);
    let (clean, files) = (snapshot_id(&world.backup().await), office.files());
    office.attack(Attack::Delete, &files[..12]);
    assert_eq!(world.backup().await.summary.incident, None);

    office.attack(Attack::Overwrite, &files[12..22]);

    assert_eq!(world.backup().await.summary.snapshot_before_mass_change, Some(clean));
}

#[tokio::test]
async fn a_file_that_changes_back_and_forth_counts_once() {
    let world = World::new().await;
    let (mut office, ..) = backed_up(&world).await;
    let report = office.add("Reports", "xlsx");
    for _ in 0..5 {
        world.backup().await;
        world.drive.edit(&report, "<html>An export</html>").unwrap();
        assert_eq!(world.backup().await.summary.incident, None);
        office.save_again(&report);
    }
}

#[tokio::test]
async fn a_backup_that_fails_after_a_rollback_does_not_bring_the_incident_back() {
    let world = World::new().await;
    let (_, clean, ..) = attacked(&world).await;
    world.svc.drive().rollback(ADA, RollbackOptions::new(&clean)).await.unwrap();
    world.graph.inject(When::content(), Fault::status(501));

    let result = world.backup().await;

    assert_eq!((result.healthy, result.summary.incident), (false, None));
}

#[tokio::test]
async fn a_suspect_snapshot_is_never_named_as_the_last_clean_one() {
    let world = World::new().await;
    let (mut office, clean, files, _) = attacked(&world).await;
    world.svc.drive().rollback(ADA, RollbackOptions::new(&clean)).await.unwrap();
    world.delete_manifest(&snapshot_id(&world.backup().await)).await;
    office.attack(Attack::Overwrite, &files[..8]);

    assert_eq!(world.backup().await.summary.snapshot_before_mass_change.as_ref(), Some(&clean));
    assert_eq!(kept_by_a_prune(&world).await, [(clean, vec![KeepReason::Incident])]);
}

#[tokio::test]
async fn deletions_outside_the_one_folder_that_is_backed_up_name_a_snapshot_that_holds_them() {
    let world = World::new().await;
    let (mut office, whole, files) = backed_up(&world).await;
    let back_up_folder =
        async || world.backup_with(|options| options.folder = Some("/Team 1".into())).await;
    back_up_folder().await;
    office.attack(Attack::Delete, &files[..20]);

    assert_eq!(back_up_folder().await.summary.snapshot_before_mass_change, Some(whole));
}

#[tokio::test]
async fn one_broken_file_is_forgotten_after_two_quiet_weeks() {
    let world = World::new().await;
    let (mut office, clean, files) = backed_up(&world).await;
    office.attack(Attack::Overwrite, &files[..1]);
    let later = snapshot_id(&world.backup().await);
    assert_eq!(kept_by_a_prune(&world).await, [(clean, vec![KeepReason::Suspicion])]);

    world.skip_days(15);
    world.backup().await;

    assert_eq!(kept_by_a_prune(&world).await, []);
    office.attack(Attack::Overwrite, &files[1..9]);
    assert_eq!(world.backup().await.summary.snapshot_before_mass_change, Some(later));
}

#[tokio::test]
async fn whatever_picks_a_suspect_snapshot_says_so() {
    let world = World::new().await;
    let (_, clean, _, incident) = attacked(&world).await;
    let drive = world.svc.drive();
    let mut restore = RestoreOptions::new("latest");
    restore.dry_run = true;

    let rollback = drive.rollback(ADA, RollbackOptions::new("latest")).await.unwrap();

    let restore = drive.restore(ADA, restore).await.unwrap();
    for warnings in [
        &rollback.warnings,
        &restore.warnings,
        &drive.verify(ADA, "latest").await.unwrap().warnings,
    ] {
        assert!(warnings[0].contains("is suspect") && warnings[0].contains(&clean), "{warnings:?}");
    }
    assert_eq!(world.svc.incidents().await.unwrap(), [incident]);
}

#[tokio::test]
async fn only_a_whole_rollback_to_a_clean_snapshot_closes_an_incident() {
    let world = World::new().await;
    let (_, clean, _, incident) = attacked(&world).await;
    let (mut dry, mut partial) = (RollbackOptions::new(&clean), RollbackOptions::new(&clean));
    dry.dry_run = true;
    partial.path = Some("/Team 1".into());
    for options in [dry, partial] {
        assert_eq!(
            world.svc.drive().rollback(ADA, options).await.unwrap().incidents_closed,
            [""; 0]
        );
    }

    let rollback = world.svc.drive().rollback(ADA, RollbackOptions::new(&clean)).await.unwrap();

    assert_eq!(rollback.incidents_closed, [incident.incident_id]);
    assert_eq!(world.svc.incidents().await.unwrap(), []);
    assert_eq!(kept_by_a_prune(&world).await, [(clean, vec![KeepReason::Incident])]);
    let after = world.backup_exactly().await;
    assert_eq!((after.summary.incident, after.summary.warnings), (None, vec![]));
    assert_eq!(suspects(&world).await, [false, true, false]);
    assert_eq!(kept_by_a_prune(&world).await, []);
}

#[tokio::test]
async fn files_that_are_encrypted_again_before_the_next_backup_open_a_new_incident() {
    let world = World::new().await;
    let (mut office, clean, files, first) = attacked(&world).await;
    world.svc.drive().rollback(ADA, RollbackOptions::new(&clean)).await.unwrap();
    office.attack(Attack::OverwriteAndRename, &files[..8]);

    let second = world.backup().await.summary.incident.unwrap();

    assert_ne!(second.incident_id, first.incident_id);
    assert_eq!(second.last_clean_snapshot, Some(clean));
}

#[tokio::test]
async fn a_dismissed_incident_stays_closed_holds_nothing_and_is_audited() {
    let world = World::new().await;
    let (mut office, _, files, incident) = attacked(&world).await;

    assert_eq!(world.svc.dismiss_incident(&incident.incident_id).await.unwrap(), incident);

    assert_eq!(
        world.svc.dismiss_incident(&incident.incident_id).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(world.svc.audit(Default::default()).await.unwrap()[0].operation, "dismiss");
    assert_eq!((kept_by_a_prune(&world).await, suspects(&world).await), (vec![], vec![false]));
    assert_eq!(world.backup().await.summary.incident, None);
    let accepted = world.svc.drive().list_snapshots(ADA).await.unwrap().remove(0).snapshot_id;
    office.attack(Attack::Overwrite, &files[8..16]);
    assert_eq!(world.backup().await.summary.snapshot_before_mass_change, Some(accepted));
}

#[tokio::test]
async fn an_incident_outlasts_the_loss_of_its_record_or_of_the_cursor() {
    for (name, is_damaged) in
        [("incidents.json", true), ("incidents.json", false), ("delta.json", false)]
    {
        let world = World::new().await;
        let (_, clean, _, incident) = attacked(&world).await;
        let key = format!("drive/_meta/{}/{name}", world.ada.id());
        if is_damaged {
            std::fs::write(world.bucket().join(key), "damaged").unwrap();
        } else {
            world.erase(&key).await;
        }

        assert_eq!(kept_by_a_prune(&world).await[0].0, clean, "{name}");
        assert_eq!(world.backup().await.summary.incident.as_ref(), Some(&incident), "{name}");
        assert_eq!(world.svc.incidents().await.unwrap(), [incident], "{name}");
    }
}

#[tokio::test]
async fn an_attack_is_noticed_by_a_backup_that_has_lost_its_cursor() {
    let world = World::new().await;
    let (mut office, clean, files) = backed_up(&world).await;
    world.erase(&format!("drive/_meta/{}/delta.json", world.ada.id())).await;
    office.attack(Attack::Overwrite, &files[..8]);

    assert_eq!(world.backup().await.summary.snapshot_before_mass_change, Some(clean));
}

#[tokio::test]
async fn the_last_clean_snapshot_is_a_whole_one_and_not_that_of_a_folder() {
    let world = World::new().await;
    let (mut office, whole, files) = backed_up(&world).await;
    world.backup_with(|options| options.folder = Some("/Team 1".into())).await;
    office.attack(Attack::Overwrite, &files[..8]);

    assert_eq!(world.backup().await.summary.snapshot_before_mass_change.as_ref(), Some(&whole));
    assert!(kept_by_a_prune(&world).await.contains(&(whole, vec![KeepReason::Incident])));
}

#[tokio::test]
async fn large_files_count_too() {
    let world = World::with(|overrides| overrides.limits.large_from = 1000).await;
    let (mut office, clean, files) = backed_up(&world).await;
    files.iter().for_each(|path| office.save_again(path));
    let saved = world.backup().await;
    assert_eq!(saved.summary.incident, None);
    (0..8).for_each(|seed| {
        world.drive.edit(&files[seed], Content::generated(5000, seed as u64)).unwrap()
    });

    let named = world.backup().await.summary.snapshot_before_mass_change.unwrap();

    assert!(named == snapshot_id(&saved) && named > clean);
}

#[tokio::test]
async fn in_a_site_one_wiped_library_is_an_incident_and_a_move_between_libraries_is_not() {
    let world = World::new().await;
    let site = world.tenant.add_site("R&D");
    let (small, large) = (site.add_library("Small"), site.add_library("Large"));
    let (mut office, _) = (Office::new(&small, 1, 12), Office::new(&large, 2, 100));
    let back_up = async || {
        world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap().remove(0)
    };
    back_up().await;
    let (files, spare) = (office.files(), site.add_library("Spare"));
    for path in &files {
        spare.write(path, small.read(path).unwrap()).unwrap();
        small.delete(path).unwrap();
    }
    let moved = back_up().await;
    assert_eq!(moved.summary.incident, None);

    files.iter().for_each(|path| spare.delete(path).unwrap());

    let command = back_up().await.summary.incident.unwrap().undo_command.unwrap();
    assert_eq!(
        command,
        format!(
            "svc site rollback --site '{}' -s {}",
            site.url().replace('&', "%26"),
            snapshot_id(&moved)
        )
    );
}

#[tokio::test]
async fn a_replica_knows_of_an_incident_and_of_its_end() {
    let world = World::new().await;
    let (_, _, _, incident) = attacked(&world).await;
    let endpoint = Some(format!("file://{}", world.directory().join("replica").display()));
    let mut replica = Settings::default();
    replica.store_endpoint.clone_from(&endpoint);
    let svc = world
        .connect(|settings, _| _ = settings.replicas.insert("far".into(), replica))
        .await
        .unwrap();
    let in_replica = world.connect(|settings, _| settings.store_endpoint = endpoint).await.unwrap();

    svc.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(in_replica.incidents().await.unwrap(), std::slice::from_ref(&incident));

    svc.dismiss_incident(&incident.incident_id).await.unwrap();
    svc.drive().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(in_replica.incidents().await.unwrap(), []);
}
