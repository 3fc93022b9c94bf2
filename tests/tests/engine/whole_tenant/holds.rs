//! A hold stops every removal, on any store.

use std::sync::{Arc, Mutex};

use serde_json::json;
use svc_shared::{ErrorKind, ReplicaOptions, Svc, Workload};
use svc_tests::counting_store::{CountingStore, WriteFault};
use svc_tests::world::{ADA, in_tiny_steps, keep_last};

use super::{BOB, Office, back_up, names, parsed};

async fn assert_ada_is_held(svc: &Svc) {
    let mut errors = vec![svc.purge().await.unwrap_err()];
    for files in [Workload::Drive, Workload::Mail].map(|workload| svc.files(workload)) {
        errors.push(files.prune(ADA, keep_last(1)).await.unwrap_err());
        errors.push(files.delete_snapshot(ADA, "latest").await.unwrap_err());
        errors.push(files.delete_data(ADA).await.unwrap_err());
        assert_eq!(files.list_snapshots(ADA).await.unwrap().len(), 2);
    }
    for error in errors {
        assert!(
            error.kind() == ErrorKind::Held && error.to_string().contains("svc hold"),
            "{error}"
        );
    }
}

async fn with_two_snapshots() -> Office {
    let office = Office::new().await;
    office.work_for_a_day().await;
    office
}

#[tokio::test]
async fn a_users_hold_keeps_their_files_and_mail_until_the_last_one_is_removed() {
    let office = with_two_snapshots().await;
    let svc = &office.svc;
    let first = svc.drive().add_hold(ADA, " Case 114 ").await.unwrap().hold;
    office.skip_days(1);
    let second = svc.mail().add_hold(ADA, "Tax audit").await.unwrap().hold;
    assert_eq!((first.label(), &*first.reason, &first.owner), (ADA, "Case 114", &second.owner));
    assert_eq!(svc.holds().await.unwrap(), [second.clone(), first.clone()]);
    assert_ada_is_held(svc).await;

    let nightly = back_up(&office.with_policy(json!({"prune": {"keep_last": 1}})).await).await;
    assert!(nightly.healthy, "{nightly:#?}");
    assert_eq!(svc.drive().list_snapshots(BOB).await.unwrap().len(), 1);
    let all = svc.prune_all(parsed(json!({"keep_last": 1}))).await.unwrap();
    assert_eq!(names(&all, |it| it.counts.held), [format!("drive {ADA}"), format!("mail {ADA}")]);
    assert!(all.is_complete() && svc.drive().delete_data(BOB).await.unwrap().is_complete());

    svc.remove_hold(&first.hold_id).await.unwrap();
    assert_ada_is_held(svc).await;
    svc.remove_hold(&second.hold_id).await.unwrap();
    assert_eq!(svc.remove_hold(&second.hold_id).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(svc.mail().prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 1);
    let audit = async || json!(svc.audit(Default::default()).await.unwrap()).to_string();
    let trail = audit().await;
    assert!(["\"hold\"", "\"remove_hold\"", "Case 114"].iter().all(|word| trail.contains(word)));

    assert!(svc.drive().delete_data(ADA).await.unwrap().is_complete());
    assert!(office.keys("_meta/holds/").await.is_empty() && !audit().await.contains("Case 114"));
}

#[tokio::test]
async fn a_leaver_and_a_site_can_be_held_and_damage_lifts_no_hold() {
    let office = with_two_snapshots().await;
    office.ada.remove();
    office.svc.drive().add_hold(ADA, "Left in a hurry").await.unwrap();
    let url = office.site.url();
    office.svc.site().add_hold(&url, "Merger").await.unwrap();
    for key in office.keys("_meta/holds/").await {
        std::fs::write(office.bucket().join(key), "junk").unwrap();
    }

    assert_ada_is_held(&office.svc).await;
    assert_eq!(office.svc.site().delete_data(&url).await.unwrap_err().kind(), ErrorKind::Held);
    let [hold] = &office.svc.site().holds(&url).await.unwrap()[..] else { panic!() };
    assert!(hold.reason.contains("cannot be read") && hold.owner.workload() == Workload::Site);
    office.svc.remove_hold(&hold.hold_id).await.unwrap();
    assert!(office.svc.site().delete_data(&url).await.unwrap().is_complete());

    for (owner, reason, kind) in
        [(BOB, " ", ErrorKind::InvalidInput), ("nobody@example.com", "Case", ErrorKind::NotFound)]
    {
        assert_eq!(office.svc.drive().add_hold(owner, reason).await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_hold_reaches_a_replica_at_once_and_comes_back_with_it() {
    let office = with_two_snapshots().await;
    let (svc, far) = (office.with(|_, _| {}).await, office.at_far().await);
    svc.replicate(ReplicaOptions::new("far")).await.unwrap();

    let added = svc.drive().add_hold(ADA, "Case 114").await.unwrap();

    assert_eq!((&added.replicas[..], added.errors.len()), (&["far".to_owned()][..], 0));
    assert_ada_is_held(&far).await;
    std::fs::remove_dir_all(office.bucket()).unwrap();
    assert!(svc.rehydrate(ReplicaOptions::new("far")).await.unwrap().is_complete());
    assert_ada_is_held(&svc).await;

    svc.remove_hold(&added.hold.hold_id).await.unwrap();
    assert_eq!(far.holds().await.unwrap(), []);
}

#[tokio::test]
async fn a_replica_that_was_not_told_is_named_and_is_told_before_it_is_copied_to_or_erased() {
    let office = with_two_snapshots().await;
    let (svc, far) = (office.with(|_, _| {}).await, office.at_far().await);
    svc.replicate(ReplicaOptions::new("far")).await.unwrap();

    let added = office.svc.drive().add_hold(ADA, "Case 114").await.unwrap();
    assert!(added.errors[0].contains("replica far has not been told"), "{added:#?}");
    assert_ada_is_held(&office.svc.at_replica("far", office.far()).await.unwrap()).await;

    let bobs = office.svc.drive().add_hold(BOB, "Case 115").await.unwrap().hold;
    svc.drive().replicate(BOB, ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(far.holds().await.unwrap().len(), 2);

    // Whoever can write to the replica cannot lift the primary's hold.
    far.remove_hold(&bobs.hold_id).await.unwrap();
    svc.rehydrate(ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(svc.holds().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_hold_stops_a_prune_an_erasure_and_a_purge_that_are_under_way() {
    for job in ["prune", "erase", "purge"] {
        let office = with_two_snapshots().await;
        office.drive.delete("Notes/secret-0.txt").unwrap();
        office.work_for_a_day().await;
        office.svc.drive().add_hold(ADA, "Case 114").await.unwrap();
        let (holds, aside) =
            (office.bucket().join("_meta/holds"), office.directory().join("aside"));
        std::fs::rename(&holds, &aside).unwrap();
        // The hold arrives while the first manifest is being deleted.
        let arrival = Mutex::new(Some(move || std::fs::rename(aside, holds).unwrap()));
        let store = CountingStore::new(office.store()).with_faults(move |verb, key| {
            let is_due = verb == "delete" && key.starts_with("drive/manifests/");
            arrival.lock().unwrap().take_if(|_| is_due).into_iter().for_each(|arrive| arrive());
            WriteFault::None
        });
        let svc = office.with(|_, overrides| {
            in_tiny_steps(overrides);
            overrides.store = Some(Arc::new(store));
        });
        let (svc, blobs) = (svc.await, format!("drive/data/{}/", office.ada.id()));
        let before = office.keys(&blobs).await;

        let error = match job {
            "prune" => svc.drive().prune(ADA, keep_last(1)).await.unwrap_err(),
            "erase" => svc.drive().delete_data(ADA).await.unwrap_err(),
            _ => svc.purge().await.unwrap_err(),
        };

        assert_eq!((error.kind(), office.keys(&blobs).await), (ErrorKind::Held, before), "{job}");
    }
}

#[tokio::test]
async fn a_hold_names_a_replica_that_has_only_the_mail_and_an_erasure_that_came_before_it() {
    let office = Office::new().await;
    let svc = office.with(|_, _| {}).await;
    svc.mail().replicate(ADA, ReplicaOptions::new("far")).await.unwrap();
    office.svc.drive().delete_data(ADA).await.unwrap();

    let errors = office.svc.drive().add_hold(ADA, "Case 114").await.unwrap().errors;

    assert!(errors[0].contains("replica far") && errors[1].contains("drive backup"), "{errors:?}");
    let report = svc.report(svc_tests::world::within_a_day(Default::default())).await.unwrap();
    assert!(!report.healthy);
}
