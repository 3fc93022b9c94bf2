//! Verifying and pruning everyone, the upkeep of leavers, and how far such a job has got.

use std::sync::{Arc, Mutex};

use serde_json::json;
use svc_shared::{ErrorKind, JobKind, Progress};
use svc_tests::world::ADA;

use super::{BOB, NOTES, Office, back_up, names, parsed};

#[tokio::test]
async fn verify_all_reads_everyone_and_names_whose_snapshot_is_damaged() {
    let office = Office::new().await;
    office.bob.remove();
    office.graph.reset_traffic();

    let result = office.svc.verify_all(Default::default()).await.unwrap();

    assert!(result.is_complete(), "{result:#?}");
    let checked = Vec::from_iter(result.owners.iter().map(|it| it.counts.passed));
    assert_eq!((checked, result.usage.graph_units), (vec![NOTES, NOTES, 16, NOTES], 0));

    office.erase(&office.keys(&format!("drive/data/{}/", office.bob.id())).await[0]).await;
    std::fs::write(office.bucket().join(&office.keys("mail/manifests/").await[0]), "junk").unwrap();
    let result = office.svc.verify_all(Default::default()).await.unwrap();
    assert_eq!(
        names(&result, |it| it.problem.is_some()),
        [format!("drive {BOB}"), format!("mail {ADA}")]
    );
    assert_eq!(result.owners[1].counts.passed, NOTES - 1);

    let sites = office.svc.verify_all(parsed(json!({"workloads": ["site"]}))).await.unwrap();
    assert!(sites.is_complete() && sites.owners.len() == 1);
}

#[tokio::test]
async fn prune_all_goes_by_its_rules_or_else_by_the_policy_and_its_plan_changes_nothing() {
    let office = Office::new().await;
    office.work_for_a_day().await;
    office.work_for_a_day().await;
    let error = office.svc.prune_all(Default::default()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("--keep-daily"));

    let before = office.keys("").await;
    let plan =
        office.svc.prune_all(parsed(json!({"keep_last": 1, "dry_run": true}))).await.unwrap();
    assert_eq!(names(&plan, |it| it.counts.snapshots_removed == 2).len(), 4);
    assert_eq!((plan.dry_run, office.keys("").await), (true, before));

    let svc = office.with_policy(json!({"prune": {"keep_last": 2}, "exclude": [BOB]})).await;
    let result = svc.prune_all(Default::default()).await.unwrap();
    assert_eq!(names(&result, |it| it.counts.snapshots_removed == 1).len(), 3);
    assert_eq!(svc.drive().list_snapshots(BOB).await.unwrap().len(), 3);

    assert!(svc.prune_all(parsed(json!({"keep_last": 1}))).await.unwrap().is_complete());
    assert_eq!(svc.drive().list_snapshots(BOB).await.unwrap().len(), 1);
    assert_eq!(office.restored("latest").await, office.live());
}

#[tokio::test]
async fn a_leavers_backups_are_replicated_and_verified_and_not_pruned() {
    let office = Office::new().await;
    office.work_for_a_day().await;
    office.bob.remove();
    office.site.remove();
    let policy = json!({"prune": {"keep_last": 1}, "replicate_to": ["far"], "verify_sample": 100});
    let svc = office.with_policy(policy).await;

    let partial = svc.backup_all(parsed(json!({"upkeep": true, "include": [ADA]}))).await.unwrap();
    assert_eq!(partial.summary.departed, 0);
    let result = back_up(&svc).await;

    assert!(result.healthy && result.summary.departed == 2, "{result:#?}");
    let far = office.at_far().await;
    assert_eq!(far.drive().list_snapshots(BOB).await.unwrap().len(), 2);
    assert!(far.site().verify(&office.site.url(), "latest").await.unwrap().is_intact());
    assert_eq!(svc.drive().list_snapshots(BOB).await.unwrap().len(), 2);
    assert_eq!(office.snapshots_of_ada().await, [1, 1]);

    office.erase(&format!("drive/data/{}/", office.bob.id())).await;
    let failures = back_up(&svc).await.failures;
    assert!(
        failures.iter().any(|it| (it.kind, &*it.name) == (JobKind::Verify, BOB)),
        "{failures:#?}"
    );
}

#[tokio::test]
async fn a_job_for_the_tenant_tells_how_many_owners_are_done() {
    let office = Office::new().await;
    let svc = office.with(|_, overrides| overrides.limits.owners_at_once = 1).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    svc.on_progress(move |progress| {
        if let Progress::Owners(it) = progress {
            sink.lock().unwrap().push((it.owners_done, it.owners, it.files));
        }
    });
    let counts = || {
        let mut counts = std::mem::take(&mut *seen.lock().unwrap());
        counts.dedup();
        counts
    };

    svc.verify_all(Default::default()).await.unwrap();
    assert_eq!(counts(), [(0, 4, 0), (1, 4, 8), (2, 4, 16), (3, 4, 32), (4, 4, 40)]);

    office.drive.write("new.txt", "New").unwrap();
    back_up(&svc).await;
    let counts = counts();
    let (done, owners, files) = *counts.last().unwrap();
    assert!(counts.is_sorted() && counts[0].0 < done && done == owners && files == 1, "{counts:?}");
}

#[tokio::test]
async fn a_replica_that_was_filled_under_another_name_is_soon_on_record_as_up_to_date() {
    let office = Office::new().await;
    let by_hand =
        office.with(|settings, _| _ = settings.replicas.insert("old".into(), office.far()));
    by_hand.await.replicate(svc_shared::ReplicaOptions::new("old")).await.unwrap();
    let svc = office.with_policy(json!({"replicate_to": ["far"]})).await;
    office.skip_days(3);
    assert!(back_up(&svc).await.healthy);
    let report = svc.report(svc_tests::world::within_a_day(Default::default())).await.unwrap();
    assert!(report.healthy, "{report:#?}");
}

#[tokio::test]
async fn a_policys_exclusion_spares_someone_who_has_been_renamed_since_their_last_backup() {
    let office = Office::new().await;
    office.work_for_a_day().await;
    office.ada.rename("ada@legal.example");
    let svc =
        office.with_policy(json!({"exclude": ["*@legal.example"], "prune": {"keep_last": 1}}));

    let result = svc.await.prune_all(Default::default()).await.unwrap();

    assert_eq!(result.owners.len(), 2, "{result:#?}");
    let snapshots = office.svc.drive().list_snapshots(&office.ada.id()).await.unwrap();
    assert_eq!(snapshots.len(), 2);
}
