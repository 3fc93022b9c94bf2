//! Recovery points, verifications, replicas, locks, holds and acknowledgements in the report.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{from_value, json};
use svc_graph_sim::{Fault, Kind, NewMessage, When};
use svc_shared::Standing::{Acknowledged, Departed, Excluded, Failed, Healthy, Unhealthy};
use svc_shared::internals::clock::Clock;
use svc_shared::{LockMode, OwnerHealth, ReplicaOptions, Selection, Settings, Svc, Workload};
use svc_tests::counting_store::{CountingStore, RoundTrips};
use svc_tests::world::{ADA, World, fill, keep_last, snapshot_id, within_a_day};

use super::{ada, report, user_with_a_file};
use crate::protection::lockable;

const DAY: u64 = 24 * 3600;

/// Gives the settings a policy that covers every user, and copies to the replica `offsite`.
fn add_replica(world: &World, settings: &mut Settings) {
    let mut replica = Settings::default();
    replica.store_endpoint = Some(format!("file://{}/offsite", world.directory().display()));
    settings.replicas.insert("offsite".into(), replica);
    let policy = json!({"include": ["*@*"], "replicate_to": ["offsite"], "verify_sample": 100});
    settings.policy = Some(from_value(policy).unwrap());
}

async fn with_replica(world: &World) -> Svc {
    world.connect(|settings, _| add_replica(world, settings)).await.unwrap()
}

async fn replicate(svc: &Svc) {
    assert!(svc.replicate(ReplicaOptions::new("offsite")).await.unwrap().is_complete());
}

/// Returns the worst owner, after checking that the report's verdict follows from it.
async fn worst(svc: &Svc) -> OwnerHealth {
    let mut report = report(svc).await;
    assert_eq!(report.healthy, !report.owners[0].status.needs_attention(), "{report:#?}");
    report.owners.swap_remove(0)
}

#[tokio::test]
async fn a_quiet_night_moves_the_recovery_point_and_one_that_read_nothing_does_not() {
    let world = World::new().await;
    assert_eq!(ada(&world).await.recovery_point, None);
    fill(&world.drive, &["/one"]);
    let first = snapshot_id(&world.backup().await);
    world.skip_days(3);
    assert!(world.backup().await.snapshot.is_none());
    let quiet = ada(&world).await;
    let point = quiet.recovery_point.unwrap();
    assert_eq!((&point.snapshot_id, Some(point.as_of)), (&first, quiet.last_run_at));
    assert_eq!(point.as_of.duration_since(point.taken_at).as_hours(), 72);

    world.skip_days(1);
    let refusal = world.graph.inject(When::kind(Kind::Delta), Fault::status(501));
    assert!(!world.backup().await.healthy);
    assert_eq!(ada(&world).await.recovery_point.as_ref(), Some(&point));

    refusal.remove();
    fill(&world.drive, &["/two"]);
    world.delete_manifest(&snapshot_id(&world.backup().await)).await;
    let older = ada(&world).await.recovery_point.unwrap();
    assert_eq!((&older.snapshot_id, older.as_of), (&first, point.taken_at));

    let cursor = format!("drive/_meta/{}/delta.json", world.ada.id());
    std::fs::write(world.bucket().join(cursor), "damaged").unwrap();
    let damaged = ada(&world).await;
    assert_eq!((damaged.status, damaged.days_known_since), (Failed, None));
    assert_eq!(damaged.recovery_point, Some(older));
}

#[tokio::test]
async fn a_verification_that_found_damage_counts_until_one_finds_none() {
    let world = World::new().await;
    fill(&world.drive, &["/file"]);
    world.backup().await;
    assert_eq!(ada(&world).await.verification, None);
    world.erase("drive/data/").await;
    world.svc.drive().verify(ADA, "latest").await.unwrap();
    world.backup().await;
    let repaired = ada(&world).await;
    assert_eq!((repaired.status, repaired.verification.unwrap().intact), (Unhealthy, false));
    assert!(repaired.problems[0].contains("verify again"));

    world.svc.drive().verify(ADA, "latest").await.unwrap();
    let verified = ada(&world).await;
    let last = verified.verification.unwrap();
    assert!(verified.status == Healthy && last.intact && last.all_read_since.is_some(), "{last:?}");

    let note = format!("drive/_meta/{}/verified.json", world.ada.id());
    std::fs::write(world.bucket().join(note), "damaged").unwrap();
    let unknown = ada(&world).await;
    assert_eq!((unknown.status, unknown.verification), (Healthy, None));
}

#[tokio::test]
async fn a_replica_lags_from_the_first_snapshot_that_it_lacks_and_need_not_be_reachable() {
    let world = World::new().await;
    let svc = with_replica(&world).await;
    let night = async |days, path: &str| {
        world.skip_days(days);
        fill(&world.drive, &[path]);
        snapshot_id(&world.backup().await)
    };
    let copied = night(0, "/one").await;
    let new = worst(&svc).await;
    assert_eq!((new.status, &new.replicas[0].snapshot_id), (Healthy, &None));
    replicate(&svc).await;
    std::fs::remove_dir_all(world.directory().join("offsite")).unwrap();
    world.skip_days(9);
    world.backup().await;
    let quiet = worst(&svc).await.replicas.remove(0);
    assert_eq!((quiet.snapshot_id, quiet.behind_since), (Some(copied), None));

    night(1, "/two").await;
    let recent = worst(&svc).await;
    assert!(recent.status == Healthy && recent.replicas[0].behind_since.is_some(), "{recent:#?}");
    night(2, "/three").await;
    let late = worst(&svc).await;
    assert_eq!((late.status, late.replicas[0].lag_seconds / DAY), (Unhealthy, 2));
    assert!(late.replicas[0].overdue && late.problems[0].contains("offsite"), "{late:#?}");

    let without_policy = ada(&world).await;
    assert_eq!((without_policy.status, without_policy.replicas[0].in_policy), (Healthy, false));
}

#[tokio::test]
async fn a_replica_that_never_got_anything_is_overdue_however_little_is_kept() {
    let world = World::new().await;
    let svc = with_replica(&world).await;
    for path in ["/one", "/two"] {
        world.skip_days(3);
        fill(&world.drive, &[path]);
        world.backup().await;
    }
    world.svc.drive().prune(ADA, keep_last(1)).await.unwrap();
    let bare = worst(&svc).await;
    assert_eq!((bare.snapshots, bare.status, &bare.replicas[0].snapshot_id), (1, Unhealthy, &None));

    world.ada.remove();
    world.tenant.add_user("bob@example.com");
    assert_eq!(report(&svc).await.owners[1].status, Unhealthy);
    let patterns = Selection::new(Vec::new(), vec![ADA.parse().unwrap()]);
    assert_eq!(svc.report(within_a_day(patterns)).await.unwrap().owners[1].status, Departed);
    replicate(&svc).await;
    assert_eq!(report(&svc).await.owners[1].status, Departed);
}

#[tokio::test]
async fn a_hold_covers_both_of_a_users_lines_and_a_copy_only_its_own() {
    let world = World::new().await;
    let svc = with_replica(&world).await;
    fill(&world.drive, &["/one"]);
    world.ada.mailbox().deliver("Inbox", NewMessage::new("Offer"));
    let bob = user_with_a_file(&world, "bob");
    assert!(svc.backup_all(Default::default()).await.unwrap().healthy);
    svc.files(Workload::Mail).replicate(ADA, ReplicaOptions::new("offsite")).await.unwrap();
    let hold = svc.drive().add_hold(ADA, "Case 114").await.unwrap().hold;
    let ended = svc.drive().add_hold(&bob.id(), "Case 9").await.unwrap().hold;
    svc.remove_hold(&ended.hold_id).await.unwrap();

    let patterns = Selection::new(Vec::new(), vec!["bob@*".parse().unwrap()]);
    let report = svc.report(within_a_day(patterns)).await.unwrap();

    let [drive, mail, bob] = &report.owners[..] else { panic!("{report:#?}") };
    assert!(drive.holds == [hold] && mail.holds == drive.holds, "{report:#?}");
    assert!(drive.replicas[0].snapshot_id.is_none() && mail.replicas[0].behind_since.is_none());
    assert_eq!((bob.status, bob.holds.len(), bob.replicas.len()), (Excluded, 0, 0));
}

#[tokio::test]
async fn an_acknowledgement_is_shown_and_does_not_excuse_a_replica() {
    let world = World::new().await;
    fill(&world.drive, &["/one", "/locked"]);
    world.graph.inject(When::content().name("locked"), Fault::status(403));
    world.backup().await;
    let until = world.clock.now() + SignedDuration::from_hours(24 * 10);
    let terms = world.svc.drive().acknowledge(ADA, "Ticket 7", until).await.unwrap();
    world.skip_days(3);
    world.backup().await;

    let known = ada(&world).await;
    assert_eq!((known.status, known.acknowledgement.as_ref()), (Acknowledged, Some(&terms)));
    assert_eq!(known.recovery_point.map(|point| point.as_of), known.last_run_at);
    let lagging = worst(&with_replica(&world).await).await;
    assert_eq!((lagging.status, lagging.acknowledgement), (Unhealthy, Some(terms)));
    assert!(lagging.problems[0].contains("offsite"));
}

#[tokio::test]
async fn a_lock_is_shown_while_it_is_in_force_and_only_in_the_store_that_has_it() {
    let world = lockable().await;
    world.two_snapshots().await;
    assert_eq!(ada(&world).await.lock, None);
    let until = world.backup_locked(20, LockMode::Compliance).await.summary.locked_until.unwrap();
    let lock = ada(&world).await.lock.unwrap();
    assert_eq!((lock.mode, lock.until, lock.confirmed), (LockMode::Compliance, until, true));

    let primary = world.connect(|settings, overrides| {
        add_replica(&world, settings);
        overrides.store = Some(world.store.clone());
    });
    replicate(&primary.await.unwrap()).await;
    let at_replica = world.connect(|settings, _| {
        settings.store_endpoint = Some(format!("file://{}/offsite", world.directory().display()));
        settings.state_dir = Some(world.directory().join("elsewhere"));
    });
    let copy = report(&at_replica.await.unwrap()).await.owners.pop().unwrap();
    assert_eq!((copy.snapshots, copy.lock), (2, None));

    world.skip_days(30);
    assert_eq!(ada(&world).await.lock, None);
}

#[tokio::test]
async fn verified_and_replicated_owners_cost_two_reads_each_side_by_side() {
    let world = World::new().await;
    let trips = RoundTrips::default();
    let store = Arc::new(CountingStore::new(world.store()).with_round_trips(&trips));
    let counted = world.connect(|settings, overrides| {
        add_replica(&world, settings);
        overrides.store = Some(store.clone());
    });
    let (counted, svc) = (counted.await.unwrap(), with_replica(&world).await);
    let cost = async || {
        let night = svc.backup_all(from_value(json!({"upkeep": true})).unwrap()).await.unwrap();
        assert!(night.healthy, "{night:#?}");
        report(&counted).await;
        let (before, _) = (store.requests(), trips.take());
        let report = report(&counted).await;
        let is_safe =
            |it: &OwnerHealth| it.verification.is_some() && it.replicas[0].lag_seconds == 0;
        assert!(report.healthy && report.owners.iter().all(is_safe), "{report:#?}");
        (store.requests() - before, trips.take())
    };
    fill(&world.drive, &["/one"]);
    let (requests, round_trips) = cost().await;
    (0..24).for_each(|number| _ = user_with_a_file(&world, &format!("user{number}")));
    let (more_requests, more_round_trips) = cost().await;

    assert_eq!(more_requests, requests + 2 * 24);
    assert!(round_trips <= 8 && more_round_trips <= 10, "{round_trips}, {more_round_trips}");
}
