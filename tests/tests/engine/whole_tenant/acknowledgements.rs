//! An acknowledgement covers one known failure, for a while.

use svc_graph_sim::{Fault, When};
use svc_shared::internals::clock::Clock;
use svc_shared::{Age, ErrorKind, OwnerHealth, Standing, Timestamp};
use svc_tests::world::{ADA, within_a_day};

use super::{BOB, Office, back_up};

fn from_now(office: &Office, age: &str) -> Timestamp {
    age.parse::<Age>().unwrap().after(office.clock.now())
}

/// Backs everyone up, and returns the report's worst owner. Both must agree on the tenant's health.
async fn worst_after_a_night(office: &Office) -> OwnerHealth {
    office.skip_days(1);
    let result = back_up(&office.svc).await;
    let report = office.svc.report(within_a_day(Default::default())).await.unwrap();
    assert_eq!(result.healthy, report.healthy, "{result:#?} {report:#?}");
    let is_acknowledged = report.owners[0].status == Standing::Acknowledged;
    assert_eq!(result.acknowledged.len(), usize::from(is_acknowledged));
    assert_eq!(result.summary.backups_acknowledged, u64::from(is_acknowledged));
    report.owners[0].clone()
}

#[tokio::test]
async fn a_failing_file_is_accepted_night_after_night_until_another_fails_or_the_time_is_up() {
    let office = Office::new().await;
    let fail = |name: &str| {
        office.drive.write(name, name.to_owned()).unwrap();
        office.graph.inject(When::content().name(name), Fault::status(501))
    };
    fail("bad");
    assert_eq!(worst_after_a_night(&office).await.status, Standing::Unhealthy);
    let until = from_now(&office, "10d");
    office.svc.drive().acknowledge(ADA, "Ticket 4711", until).await.unwrap();

    // Its line changes with each attempt, and when svc gives up on it.
    for _ in 0..5 {
        let ada = worst_after_a_night(&office).await;
        assert_eq!(ada.status, Standing::Acknowledged);
        assert_eq!(ada.acknowledgement.unwrap().reason, "Ticket 4711");
        assert!(ada.problems[0].contains("bad"), "it stays in the report");
    }

    let other = fail("worse");
    assert_eq!(worst_after_a_night(&office).await.status, Standing::Unhealthy);
    other.remove();
    assert_eq!(worst_after_a_night(&office).await.status, Standing::Acknowledged);
    office.skip_days(2);
    let stale = office.svc.report(within_a_day(Default::default())).await.unwrap();
    assert!(stale.owners.iter().all(|it| it.status == Standing::Stale));
    office.skip_days(1);
    assert_eq!(worst_after_a_night(&office).await.status, Standing::Unhealthy);
}

#[tokio::test]
async fn one_failure_does_not_stand_in_for_another_that_takes_its_place() {
    let office = Office::new().await;
    (0..12).for_each(|n| _ = office.drive.write(&format!("bad-{n:02}"), n.to_string()).unwrap());
    (0..13).for_each(|n| {
        office.graph.inject(When::content().name(&format!("bad-{n:02}")), Fault::status(501));
    });
    worst_after_a_night(&office).await;
    office.svc.drive().acknowledge(ADA, "Known", from_now(&office, "30d")).await.unwrap();
    office.drive.delete("bad-11").unwrap();
    assert_eq!(worst_after_a_night(&office).await.status, Standing::Acknowledged);

    office.drive.write("bad-12", "new").unwrap();

    assert_eq!(worst_after_a_night(&office).await.status, Standing::Unhealthy);
}

#[tokio::test]
async fn a_backup_that_cannot_start_can_be_acknowledged_and_that_can_be_undone() {
    let office = Office::new().await;
    let (files, url) = (office.svc.site(), office.site.url());
    office.site.set_blocked(true);
    assert!(worst_after_a_night(&office).await.status.needs_attention());

    for (reason, until) in [("", "1d"), ("Locked", "2y")] {
        let error = files.acknowledge(&url, reason, from_now(&office, until)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    let healthy = office.svc.drive().acknowledge(BOB, "Why not", from_now(&office, "1d")).await;
    assert!(healthy.unwrap_err().to_string().contains("nothing to acknowledge"));

    files.acknowledge(&url, "Locked by legal", from_now(&office, "30d")).await.unwrap();
    assert_eq!(worst_after_a_night(&office).await.status, Standing::Acknowledged);
    files.remove_acknowledgement(&url).await.unwrap();
    assert!(worst_after_a_night(&office).await.status.needs_attention());
    assert_eq!(files.remove_acknowledgement(&url).await.unwrap_err().kind(), ErrorKind::NotFound);
    let audit = office.svc.audit(Default::default()).await.unwrap();
    let operations = Vec::from_iter(audit.iter().map(|it| &*it.operation));
    assert_eq!(operations, ["remove_acknowledgement", "acknowledge"]);
}
