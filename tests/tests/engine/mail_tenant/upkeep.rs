//! Prunes, replicas, locks and erasure of mail.

use serde_json::{from_value, json};
use svc_shared::internals::store::Store;
use svc_shared::{JobKind, Owner, ReplicaOptions, Standing, Svc, Workload};
use svc_tests::world::{ADA, World, fill, keep_last, snapshot_id};

use super::{BOB, add_mailbox, back_up, back_up_users, deliver, mail, report, verified_items};
use crate::protection::lockable;

fn far(world: &World) -> Option<String> {
    Some(format!("file://{}", world.directory().join("far").display()))
}

/// An svc whose policy prunes, copies to the replica `far`, and verifies.
async fn with_upkeep(world: &World) -> Svc {
    let policy = json!({"prune": {"keep_last": 1}, "replicate_to": ["far"], "verify_sample": 100});
    let svc = world.connect(|settings, _| {
        settings.policy = Some(from_value(policy).unwrap());
        settings.replicas.entry("far".into()).or_default().store_endpoint = far(world);
    });
    svc.await.unwrap()
}

#[tokio::test]
async fn the_policy_prunes_copies_and_verifies_mail_and_the_replica_brings_it_back() {
    let world = World::new().await;
    let ids = deliver(&world.ada, 3);
    back_up(&world).await;
    world.ada.mailbox().purge(&ids[0]).unwrap();
    let svc = with_upkeep(&world).await;
    let upkeep = async || back_up_users(&svc, json!({"workloads": ["mail"], "upkeep": true})).await;

    let result = upkeep().await;

    assert!(result.healthy && result.summary.upkeep_succeeded == 3, "{result:#?}");
    assert_eq!(mail(&svc).list_snapshots(ADA).await.unwrap().len(), 1);
    assert_eq!(world.keys("mail/data/").await.len(), 2);

    std::fs::remove_dir_all(world.bucket()).unwrap();
    assert!(svc.rehydrate(ReplicaOptions::new("far")).await.unwrap().is_complete());
    assert_eq!(verified_items(&svc, "latest").await, 2);
    assert_eq!(svc.mail().backup(ADA, Default::default()).await.unwrap().snapshot, None);

    world.erase(&world.keys("mail/data/").await[0]).await;
    let damaged = upkeep().await;
    assert!(damaged.failures.iter().any(|it| it.kind == JobKind::Verify), "{damaged:#?}");
    svc.mail().backup(ADA, Default::default()).await.unwrap();
    assert_eq!(verified_items(&svc, "latest").await, 2);
}

#[tokio::test]
async fn locked_mail_outlasts_a_prune_an_erasure_and_a_purge() {
    let world = lockable().await;
    let ids = deliver(&world.ada, 3);
    back_up(&world).await;
    deliver(&world.ada, 1);
    assert!(back_up_users(&world.svc, json!({"retention_days": 1})).await.healthy);
    let locked = mail(&world.svc).snapshot(ADA, "latest").await.unwrap().snapshot_id;
    world.ada.mailbox().purge(&ids[0]).unwrap();
    assert_ne!(snapshot_id(&back_up(&world).await), locked);

    assert_eq!(mail(&world.svc).prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 1);
    assert_eq!(mail(&world.svc).delete_data(ADA).await.unwrap().retained_manifests, 1);
    assert_eq!(world.svc.purge().await.unwrap().key_deleted, Some(false));
    world.store.delete_versions(&world.versions("").await).await.unwrap();
    assert_eq!(verified_items(&world.svc, &locked).await, 4);

    world.skip_days(3);
    assert_eq!(world.svc.purge().await.unwrap().key_deleted, Some(true));
    assert_eq!(world.versions("").await, []);
}

#[tokio::test]
async fn a_users_mail_and_files_are_erased_apart_and_stay_erased() {
    for (erased, other) in [(Workload::Mail, Workload::Drive), (Workload::Drive, Workload::Mail)] {
        let world = World::new().await;
        fill(&world.drive, &["a.txt"]);
        deliver(&world.ada, 1);
        add_mailbox(&world, BOB);
        back_up_users(&world.svc, json!({})).await;
        let keys_of_ada = async |workload| {
            let keys = world.keys(&format!("{workload}/")).await;
            Vec::from_iter(keys.into_iter().filter(|key| key.contains(&world.ada.id())))
        };
        let kept = keys_of_ada(other).await;

        let result = world.svc.files(erased).delete_data(ADA).await.unwrap();

        assert_eq!((result.is_complete(), result.still_stored), (true, vec![other]));
        assert_eq!((keys_of_ada(erased).await, keys_of_ada(other).await), (vec![], kept));
        let next = back_up_users(&world.svc, json!({})).await;
        assert!(next.healthy && next.summary.erased == 1, "{next:#?}");
        assert_eq!((next.summary.backups_healthy, keys_of_ada(erased).await), (3, vec![]));
        let report = report(&world.svc).await;
        let listed = report.owners.iter().filter(|it| it.status == Standing::Erased);
        assert_eq!(Vec::from_iter(listed.map(|it| it.owner.workload())), [erased]);

        assert_eq!(world.svc.files(other).delete_data(ADA).await.unwrap().still_stored, []);
        let audit = json!(world.svc.audit(Default::default()).await.unwrap()).to_string();
        assert!(!audit.contains(ADA), "{audit}");
        assert_eq!(mail(&world.svc).list_snapshots(BOB).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn an_erased_mailbox_does_not_come_back_from_a_replica_unless_it_is_named() {
    let world = World::new().await;
    fill(&world.drive, &["a.txt"]);
    deliver(&world.ada, 1);
    let (svc, id) = (with_upkeep(&world).await, world.ada.id());
    assert!(back_up_users(&svc, json!({"upkeep": true})).await.healthy);

    let erased = mail(&svc).delete_data(ADA).await.unwrap();
    assert_eq!(
        erased.replicas[0].command,
        format!("svc mail delete -o {id} --target-config far.json")
    );

    let all = svc.rehydrate(ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(all.erased, [Owner::Mailbox(id.clone())]);
    assert!(all.warnings.concat().contains(&format!("rehydrate --mailbox {id}")), "{all:#?}");
    assert_eq!(world.keys("mail/data/").await, [""; 0]);
    mail(&svc).rehydrate(ADA, ReplicaOptions::new("far")).await.unwrap();
    assert_eq!(verified_items(&svc, "latest").await, 1);
}
