//! The report on a whole tenant.

mod estimate;
mod period;
mod safeguards;

use std::sync::Arc;

use serde_json::{from_value, json};
use svc_graph_sim::{Fault, Kind, NoDrive, User, When};
use svc_shared::Standing::{Departed, Excluded, Failed, Healthy, NeverBackedUp, Stale, Unhealthy};
use svc_shared::{
    BackupOptions, BackupResult, HealthReport, OwnerHealth, Result, Selection, Standing, Svc,
};
use svc_tests::counting_store::CountingStore;
use svc_tests::world::{ADA, World, fill, snapshot_id, within_a_day};

/// SharePoint's own search site has no title.
const SEARCH: &str = "untitled";

async fn report(svc: &Svc) -> HealthReport {
    svc.report(within_a_day(Selection::default())).await.unwrap()
}

async fn back_up(world: &World, user: &User) -> Result<BackupResult> {
    world.svc.drive().backup(&user.id(), BackupOptions::default()).await
}

fn user_with_a_file(world: &World, name: &str) -> User {
    let user = world.tenant.add_user(&format!("{name}@example.com"));
    fill(&user.drive(), &[&format!("/{name}")]);
    user
}

async fn ada(world: &World) -> OwnerHealth {
    report(&world.svc).await.owners.into_iter().find(|it| it.owner.id() == world.ada.id()).unwrap()
}

fn standings(report: &HealthReport) -> Vec<(Standing, &str)> {
    report
        .owners
        .iter()
        .map(|it| (it.status, it.display_name.as_deref().unwrap_or(SEARCH)))
        .collect()
}

#[tokio::test]
async fn everyone_is_named_for_what_they_are_worst_first() {
    let world = World::new().await;
    let [stale, left, spared, blocked, partial] = ["stale", "left", "spared", "blocked", "partial"]
        .map(|name| user_with_a_file(&world, name));
    fill(&world.drive, &["/four"]);
    for user in [&world.ada, &stale, &left, &spared, &blocked] {
        back_up(&world, user).await.unwrap();
    }
    world.skip_days(2);
    left.remove();
    blocked.site().set_blocked(true);
    let refusal = world.graph.inject(When::content().name("partial"), Fault::status(403));
    world.tenant.add_user("new@example.com");
    world.tenant.add_user("spared-too@example.com");
    world.tenant.add_user("room@example.com").set_no_drive(Some(NoDrive::MysiteNotFound));
    assert!(world.backup().await.snapshot.is_none());
    let error = back_up(&world, &blocked).await.unwrap_err();
    assert!(
        error.kind() == svc_shared::ErrorKind::Graph && error.to_string().contains("423"),
        "{error:?}"
    );
    assert!(!back_up(&world, &partial).await.unwrap().healthy);
    assert!(refusal.fired() > 0);

    let selection = Selection::new(Vec::new(), vec!["spared*".parse().unwrap()]);
    let before = world.keys("").await;
    let report = world.svc.report(within_a_day(selection)).await.unwrap();
    assert_eq!(
        standings(&report),
        [
            (NeverBackedUp, "new"),
            (NeverBackedUp, "Communication site"),
            (NeverBackedUp, SEARCH),
            (Failed, "blocked"),
            (Stale, "stale"),
            (Unhealthy, "partial"),
            (Healthy, "ada"),
            (Departed, "left"),
            (Excluded, "spared"),
        ]
    );
    let [_, _, _, blocked, _, partial, ada, ..] = &report.owners[..] else { unreachable!() };
    assert!(
        blocked.problems[0].contains("423") && blocked.last_good_run_at < blocked.last_run_at,
        "{blocked:#?}"
    );
    assert!(partial.failure_count == 1 && partial.problems[0].contains("partial"), "{partial:#?}");
    assert_eq!((ada.name.as_deref(), ada.snapshots, ada.files, ada.bytes), (Some(ADA), 1, 1, 5));
    assert_eq!((report.exit_code(), report.discovery_errors.len()), (2, 0));
    assert_eq!(world.keys("").await, before);
}

#[tokio::test]
async fn the_days_show_each_kind_of_run_and_only_the_last_thirty() {
    let world = World::new().await;
    let days = async || ada(&world).await.days.iter().map(|day| day.status).collect::<Vec<_>>();
    fill(&world.drive, &["/one"]);
    world.backup().await;

    world.skip_days(1);
    fill(&world.drive, &["/two"]);
    let refusal = world.graph.inject(When::content(), Fault::status(500));
    world.backup().await;
    refusal.remove();

    world.skip_days(2);
    world.tenant.set_secret_expired(true);
    world.svc.drive().backup(ADA, BackupOptions::default()).await.unwrap_err();
    assert!(ada(&world).await.problems[0].contains("secret has expired"));
    assert_eq!(days().await, [Healthy, Unhealthy, Failed]);

    world.tenant.set_secret_expired(false);
    world.backup().await;
    assert_eq!(days().await, [Healthy, Unhealthy, Healthy]);
    let repaired = ada(&world).await;
    assert_eq!((repaired.status, repaired.failure_count, repaired.problems.len()), (Healthy, 0, 0));

    world.skip_days(28);
    assert_eq!(days().await, [Healthy]);
    world.skip_days(400);
    assert_eq!(
        (ada(&world).await.last_good_run_at, days().await),
        (repaired.last_good_run_at, vec![])
    );
}

#[tokio::test]
async fn a_run_that_fails_after_it_has_begun_shows_too() {
    let world = World::new().await;
    world.backup().await;
    let (graph, tenant) = (world.graph.clone(), world.tenant.clone());
    world.graph.before(When::kind(Kind::Delta).once(), move |_| {
        tenant.set_secret_expired(true);
        graph.expire_tokens();
    });
    world.svc.drive().backup(ADA, BackupOptions::default()).await.unwrap_err();
    let stalled = ada(&world).await;
    assert!(stalled.status == Failed && stalled.last_good_run_at.is_some(), "{stalled:#?}");

    world.tenant.set_secret_expired(false);
    world.backup().await;
    assert_eq!(ada(&world).await.status, Healthy);
    world.graph.inject(When::kind(Kind::Delta), Fault::status(403));
    let error = world.svc.drive().backup(ADA, BackupOptions::default()).await.unwrap_err();
    assert_eq!(ada(&world).await.problems, [error.to_string()]);
}

#[tokio::test]
async fn all_is_not_well_unless_graph_has_said_who_exists() {
    let world = World::new().await;
    assert_eq!(
        standings(&report(&world.svc).await),
        [(NeverBackedUp, "ada"), (NeverBackedUp, "Communication site"), (NeverBackedUp, SEARCH)]
    );
    assert!(!world.bucket().exists());
    world.backup().await;
    for site in world.svc.site().list_sites().await.unwrap() {
        world.svc.site().backup(&site.id, BackupOptions::default()).await.unwrap();
    }
    assert_eq!(report(&world.svc).await.exit_code(), 0);

    let assert_incomplete = async |svc: &Svc| {
        let report = report(svc).await;
        assert!(report.exit_code() == 2 && !report.discovery_errors.is_empty(), "{report:#?}");
        assert_eq!(
            standings(&report),
            [(Healthy, "ada"), (Healthy, "Communication site"), (Healthy, SEARCH)]
        );
    };
    for when in [
        When::graph(),
        When::kind(Kind::Users),
        When::kind(Kind::Sites),
        When::kind(Kind::Sites).skip(2),
    ] {
        let rule = world.graph.inject(when, Fault::status(503));
        assert_incomplete(&world.svc).await;
        assert!(rule.fired() < 12);
        rule.remove();
    }
    assert_incomplete(&world.connect(|settings, _| settings.client_id = None).await.unwrap()).await;
}

#[tokio::test]
async fn a_deleted_snapshot_and_a_damaged_cursor_are_faults_and_a_missing_cursor_is_not() {
    let world = World::new().await;
    fill(&world.drive, &["/file"]);
    world.delete_manifest(&snapshot_id(&world.backup().await)).await;
    assert_eq!(ada(&world).await.status, Unhealthy);

    world.backup().await;
    let cursor = format!("drive/_meta/{}/delta.json", world.ada.id());
    std::fs::write(world.bucket().join(&cursor), "damaged").unwrap();
    assert_eq!(ada(&world).await.status, Failed);

    world.erase(&cursor).await;
    let ada = ada(&world).await;
    assert_eq!((ada.status, ada.files), (Healthy, 1));
}

#[tokio::test]
async fn each_further_owner_costs_one_store_request_and_a_probe_for_mail() {
    let world = World::new().await;
    let store = Arc::new(CountingStore::new(world.store()));
    let svc = world.connect(|_, overrides| overrides.store = Some(store.clone())).await.unwrap();
    world.backup().await;
    let cost = async || {
        let before = store.requests();
        world.graph.reset_traffic();
        report(&svc).await;
        let graph = world.graph.counters();
        (store.requests() - before, graph.total.requests - graph.of(Kind::Token).requests)
    };
    let (store_requests, graph_requests) = cost().await;
    for number in 0..5 {
        back_up(&world, &user_with_a_file(&world, &format!("user{number}"))).await.unwrap();
    }
    // Graph has no list of mailboxes, so it is asked about each user whose mail has no backup.
    assert_eq!(cost().await, (store_requests + 5, graph_requests + 5));
}

#[tokio::test]
async fn the_policy_says_who_is_missed_and_a_kind_that_it_leaves_out_is_not_listed() {
    let world = World::new().await;
    world.backup().await;
    world
        .svc
        .site()
        .backup(&world.tenant.root_site().id(), BackupOptions::default())
        .await
        .unwrap();
    world.tenant.add_user("room@example.com");
    world.graph.inject(When::kind(Kind::Sites), Fault::status(403));
    for policy in [
        json!({"include": ["*@*"], "exclude": ["room@*"]}),
        json!({"exclude": ["room@*", "https://*"]}),
    ] {
        let svc = world
            .connect(|settings, _| settings.policy = Some(from_value(policy).unwrap()))
            .await
            .unwrap();
        let whole = report(&svc).await;
        assert_eq!(standings(&whole), [(Healthy, "ada"), (Excluded, "Communication site")]);
        assert_eq!(whole.exit_code(), 0);

        for (include, fault) in [("adda@*", "to include by 'adda@*'"), ("room@*", "leave nobody")] {
            let patterns = Selection::new(vec![include.parse().unwrap()], Vec::new());
            let report = svc.report(within_a_day(patterns)).await.unwrap();
            assert!(
                report.exit_code() == 2 && report.discovery_errors[0].contains(fault),
                "{report:#?}"
            );
        }
    }
}

#[tokio::test]
async fn damage_that_verify_has_found_is_outstanding_until_it_is_repaired() {
    let world = World::new().await;
    fill(&world.drive, &["/file"]);
    world.backup().await;
    world.erase("drive/data/").await;
    assert!(!world.svc.drive().verify(ADA, "latest").await.unwrap().is_intact());
    let damaged = ada(&world).await;
    assert!(damaged.status == Unhealthy && damaged.failure_count == 1, "{damaged:#?}");

    world.backup_exactly().await;
    assert_eq!(ada(&world).await.status, Healthy);
}

#[tokio::test]
async fn an_older_snapshot_does_not_stand_in_for_a_run_that_went_wrong() {
    let world = World::new().await;
    fill(&world.drive, &["/a.txt"]);
    world.backup().await;
    world.erase(&format!("drive/_meta/{}/delta.json", world.ada.id())).await;
    world.graph.inject(When::kind(Kind::Delta), Fault::status(501));
    assert!(!world.backup().await.healthy);
    assert_eq!(ada(&world).await.status, Unhealthy);
}
