//! Undoing every open incident at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use svc_graph_sim::{Fault, Kind, When};
use svc_shared::{ErrorKind, Progress, RollbackCounts, Svc, TenantResult, Workload};
use svc_tests::world::{ADA, in_tiny_steps};

use super::{BOB, NOTES, Office, back_up, encrypt, names, note, parsed};

async fn undo(svc: &Svc, options: serde_json::Value) -> TenantResult<RollbackCounts> {
    svc.rollback_incidents(parsed(options)).await.unwrap()
}

#[tokio::test]
async fn each_goes_back_to_its_own_clean_snapshot_and_nobody_else_is_touched() {
    let office = Office::new().await;
    let clean_ada = office.live();
    encrypt(&office.drive);
    office.site.drive().write("late.txt", "From after Ada was hit").unwrap();
    office.skip_days(1);
    back_up(&office.svc).await;
    let clean_site = office.site.drive().contents("/").unwrap();
    encrypt(&office.site.drive());
    let mailbox = office.ada.mailbox();
    office.messages[..12].iter().for_each(|id| mailbox.purge(id).unwrap());
    office.skip_days(1);
    assert_eq!(back_up(&office.svc).await.incidents.len(), 3);
    office.bob.drive().write("new.txt", "Not backed up yet").unwrap();
    let (bobs, attacked) = (office.bob.drive().contents("/").unwrap(), office.live());

    let plan = undo(&office.svc, json!({"dry_run": true})).await;

    let everyone =
        [format!("drive {ADA}"), format!("mail {ADA}"), format!("site {}", office.site.url())];
    assert_eq!(names(&plan, |_| true), everyone);
    let files = |result: &TenantResult<RollbackCounts>| {
        Vec::from_iter(result.owners.iter().map(|it| it.counts.files_restored))
    };
    assert_eq!(files(&plan), [NOTES, 12, NOTES]);
    assert!(plan.owners[0].counts.back_to < plan.owners[2].counts.back_to);
    assert_eq!((office.live(), office.svc.incidents().await.unwrap().len()), (attacked, 3));

    office.graph.reset_traffic();
    let result = undo(&office.svc, json!({})).await;

    assert!(result.is_complete() && !result.dry_run, "{result:#?}");
    assert_eq!(names(&result, |it| it.counts.incident_closed), everyone);
    assert_eq!(files(&result), files(&plan));
    assert_eq!(
        (office.live(), office.site.drive().contents("/").unwrap()),
        (clean_ada, clean_site)
    );
    assert_eq!(office.bob.drive().contents("/").unwrap(), bobs);
    // The plan's time is that of the units that the rollback then uses, at 1,250 a minute.
    let seconds = (result.usage.graph_units * 60).div_ceil(1250);
    assert!(plan.estimated_seconds.unwrap().abs_diff(seconds) <= 2, "{plan:#?} {seconds}");

    office.skip_days(1);
    assert!(back_up(&office.svc).await.healthy);
    assert_eq!(office.svc.mail().snapshot(ADA, "latest").await.unwrap().total_files, 16);
    assert_eq!(undo(&office.svc, json!({})).await.owners, []);
    let audit = office.svc.audit(Default::default()).await.unwrap();
    let count = |operation| audit.iter().filter(|it| it.operation == operation).count();
    assert_eq!(["rollback_incidents", "rollback", "restore"].map(count), [2, 2, 1]);
}

async fn attacked() -> Office {
    let office = Office::new().await;
    [&office.drive, &office.bob.drive(), &office.site.drive()].into_iter().for_each(encrypt);
    assert_eq!(back_up(&office.svc).await.incidents.len(), 3);
    office
}

#[tokio::test]
async fn patterns_and_an_agreed_plan_limit_it_and_a_mistyped_pattern_stops_it() {
    let office = attacked().await;

    let mistyped = undo(&office.svc, json!({"exclude": ["bbo@example.com"]})).await;
    assert!(!mistyped.is_complete() && mistyped.owners.is_empty());
    assert!(mistyped.errors[0].contains("'bbo@example.com'"), "{mistyped:#?}");

    let users = undo(&office.svc, json!({"include": ["*@*"], "exclude": [ADA]})).await;
    assert_eq!(names(&users, |_| true), [format!("drive {BOB}")]);

    let open = office.svc.incidents().await.unwrap();
    let site = open.iter().find(|it| it.owner.workload() == Workload::Site).unwrap();
    let agreed = undo(&office.svc, json!({"incident_ids": [site.incident_id]})).await;
    assert_eq!(names(&agreed, |_| true), [format!("site {}", office.site.url())]);
    let open = office.svc.incidents().await.unwrap();
    assert_eq!(Vec::from_iter(open.iter().map(|it| it.label())), [ADA]);
}

#[tokio::test]
async fn one_that_cannot_be_undone_stays_open_and_stops_no_other() {
    let office = attacked().await;
    let clean = office.svc.drive().incident(ADA).await.unwrap().unwrap().last_clean_snapshot;
    office.delete_manifest(&clean.unwrap()).await;
    let rule = office.graph.inject(
        When::kind(Kind::Upload).drive(&office.bob.drive()).name("secret-3.txt"),
        Fault::status(423),
    );

    let result = undo(&office.svc, json!({})).await;

    let [ada, bob, site] = &result.owners[..] else { panic!("{result:#?}") };
    assert!(
        ada.problem.as_ref().unwrap().contains("No snapshot from before") && ada.job_id.is_none()
    );
    assert!(bob.problem.as_ref().unwrap().contains(&note(3)), "{bob:#?}");
    assert_eq!([ada, bob, site].map(|it| it.counts.incident_closed), [false, false, true]);

    rule.remove();
    let again = undo(&office.svc, json!({"include": [BOB]})).await;
    assert!(again.is_complete() && again.owners[0].counts.files_restored == 1, "{again:#?}");
}

#[tokio::test]
async fn after_an_interruption_the_same_command_does_the_rest() {
    let office = attacked().await;
    let svc = office.with(|_, overrides| in_tiny_steps(overrides)).await;
    let (stopper, done) = (svc.clone(), Arc::new(AtomicU32::new(0)));
    svc.on_progress(move |progress| {
        if matches!(progress, Progress::Advanced { files: 1, .. })
            && done.fetch_add(1, Ordering::Relaxed) == 4
        {
            stopper.interrupt();
        }
    });
    let error = svc.rollback_incidents(Default::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);

    let result = undo(&office.svc, json!({})).await;

    let rest: u64 = result.owners.iter().map(|it| it.counts.files_restored).sum();
    assert!(result.is_complete() && (1..=3 * NOTES - 5).contains(&rest), "{result:#?}");
    for drive in [&office.drive, &office.bob.drive(), &office.site.drive()] {
        assert_eq!(drive.contents("/").unwrap().len() as u64, NOTES + 1);
        assert_eq!(drive.read(&note(7)).unwrap().bytes().unwrap(), "Note 7");
    }
    assert_eq!(office.svc.incidents().await.unwrap(), []);
    assert!(office.svc.jobs().list().await.unwrap().iter().all(|job| job.state.has_ended()));
}
