//! The name, the period and the incidents of a report.

use jiff::ToSpan;
use jiff::tz::TimeZone;
use svc_graph_sim::{Fault, When};
use svc_shared::Standing::{Attacked, Healthy, Unhealthy};
use svc_shared::internals::clock::Clock;
use svc_shared::{Date, ErrorKind, HealthReport, Result, RollbackOptions, Selection};
use svc_tests::world::{ADA, World, fill, snapshot_id, within_a_day};

use super::{ada, report};

fn days_ago(world: &World, days: i32) -> Date {
    world.clock.now().to_zoned(TimeZone::UTC).date() - days.days()
}

/// Reports on Ada, from and until so many days ago.
async fn between(world: &World, since: i32, until: i32) -> Result<HealthReport> {
    let mut options = within_a_day(Selection::new(vec![ADA.parse().unwrap()], Vec::new()));
    (options.since, options.until) = (Some(days_ago(world, since)), Some(days_ago(world, until)));
    world.svc.report(options).await
}

#[tokio::test]
async fn the_organisation_is_the_one_given_or_else_the_tenants_name() {
    let world = World::new().await;
    let named = async |name: &str| {
        let mut options = within_a_day(Selection::default());
        options.organisation = Some(name.to_owned());
        world.svc.report(options).await.map(|report| report.organisation.unwrap())
    };
    assert_eq!(report(&world.svc).await.organisation.as_deref(), Some("contoso"));
    assert_eq!(named(" Contoso Ltd ").await.unwrap(), "Contoso Ltd");
    for bad in [" ", &"x".repeat(201)] {
        assert_eq!(named(bad).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn a_period_has_one_to_a_hundred_days_and_ends_today_at_the_latest() {
    let world = World::new().await;
    let usual = report(&world.svc).await;
    assert_eq!((usual.days().len(), usual.period.until), (30, days_ago(&world, 0)));
    assert_eq!(between(&world, 99, -20).await.unwrap().days().len(), 100);
    assert_eq!(between(&world, 7, 7).await.unwrap().days(), [days_ago(&world, 7)]);
    for (since, until, words) in [(100, 0, "at most 100"), (3, 4, "after"), (-1, -5, "after")] {
        let error = between(&world, since, until).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words));
    }
}

#[tokio::test]
async fn a_past_quarter_shows_its_days_and_where_the_record_begins() {
    let world = World::new().await;
    fill(&world.drive, &["/one"]);
    let refusal = world.graph.inject(When::content(), Fault::status(500));
    world.backup().await;
    refusal.remove();
    for _ in 0..40 {
        world.skip_days(3);
        world.backup().await;
    }

    let quarter = between(&world, 125, 34).await.unwrap();

    let ada = &quarter.owners[0];
    let expected = (12..=40).rev().map(|run| (days_ago(&world, 3 * run), run < 40));
    let expected =
        expected.map(|(day, is_whole)| (day, if is_whole { Healthy } else { Unhealthy }));
    let days = ada.days.iter().map(|day| (day.date, day.status));
    assert_eq!(Vec::from_iter(days), Vec::from_iter(expected));
    assert_eq!((ada.days_known_since, ada.status), (Some(days_ago(&world, 120)), Healthy));
}

#[tokio::test]
async fn closed_incidents_stay_in_the_reports_of_their_period() {
    let world = World::new().await;
    let wipe = async |folder: &str| {
        (0..40).for_each(|number| fill(&world.drive, &[&format!("{folder}/{number}.txt")]));
        let clean = snapshot_id(&world.backup().await);
        world.drive.delete(folder).unwrap();
        (clean, world.backup().await.summary.incident.unwrap().incident_id)
    };
    let (_, dismissed) = wipe("/first").await;
    world.skip_days(2);
    world.svc.dismiss_incident(&dismissed).await.unwrap();
    world.skip_days(8);
    let (clean, undone) = wipe("/second").await;
    let attacked = ada(&world).await;
    assert_eq!((attacked.status, attacked.incidents[0].closed_at), (Attacked, None));
    world.svc.drive().rollback(ADA, RollbackOptions::new(&clean)).await.unwrap();
    world.backup().await;

    let ada = ada(&world).await;

    let endings = ada.incidents.iter().map(|it| {
        (&it.incident_id, it.evidence.files_deleted, it.closed_at.is_some(), &it.rolled_back_to)
    });
    let expected = [(&undone, 40, true, &Some(clean)), (&dismissed, 40, true, &None)];
    assert_eq!((ada.status, Vec::from_iter(endings)), (Healthy, expected.to_vec()));
    for (since, until, expected) in [(20, 11, 0), (9, 9, 1), (7, 1, 0), (0, 0, 1)] {
        let report = between(&world, since, until).await.unwrap();
        assert_eq!(report.owners[0].incidents.len(), expected, "{since} to {until} days ago");
    }
}
