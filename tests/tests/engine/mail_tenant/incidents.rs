//! Mass deletion of mail.

use serde_json::json;
use svc_shared::Standing;
use svc_tests::world::{ADA, World, keep_last, snapshot_id};

use super::{back_up, back_up_users, deliver, mail, report, verified_items};

#[tokio::test]
async fn mass_deletion_opens_an_incident_that_keeps_the_clean_snapshot_until_it_is_closed() {
    let world = World::new().await;
    let (mailbox, ids) = (world.ada.mailbox(), deliver(&world.ada, 20));
    let clean = snapshot_id(&back_up(&world).await);
    ids[..12].iter().for_each(|id| _ = mailbox.soft_delete(id).unwrap());

    let result = back_up_users(&world.svc, json!({})).await;

    let [incident] = &result.incidents[..] else { panic!("{result:#?}") };
    let undo = format!("svc mail restore --in-place -o {ADA} -s {clean}");
    assert_eq!((result.healthy, incident.undo_command.as_ref()), (false, Some(&undo)));
    assert!(incident.to_string().starts_with("The mailbox looks attacked"), "{incident}");
    assert_eq!(world.svc.drive().incident(ADA).await.unwrap(), None);
    assert_eq!(report(&world.svc).await.owners[0].status, Standing::Attacked);
    let prune = async || mail(&world.svc).prune(ADA, keep_last(1)).await.unwrap();
    assert_eq!(prune().await.snapshots_removed, 0);
    assert_eq!(verified_items(&world.svc, &clean).await, 20);

    world.svc.dismiss_incident(&incident.incident_id).await.unwrap();
    deliver(&world.ada, 1);
    assert!(back_up_users(&world.svc, json!({})).await.healthy);
    assert_eq!(prune().await.snapshots_removed, 2);
    assert_eq!(verified_items(&world.svc, "latest").await, 9);
}

#[tokio::test]
async fn deletion_counts_even_while_recoverable_items_still_hold_the_mail() {
    let world = World::new().await;
    let (mailbox, ids) = (world.ada.mailbox(), deliver(&world.ada, 12));
    let options = json!({"workloads": ["mail"], "include_recoverable_items": true});
    back_up_users(&world.svc, options.clone()).await;
    ids.iter().for_each(|id| _ = mailbox.soft_delete(id).unwrap());
    assert_eq!(back_up_users(&world.svc, options).await.incidents.len(), 1);
}

#[tokio::test]
async fn moves_and_emptied_junk_are_no_evidence() {
    let world = World::new().await;
    let (mailbox, ids) = (world.ada.mailbox(), deliver(&world.ada, 36));
    let (junk, kept) = ids.split_at(12);
    junk.iter().for_each(|id| mailbox.move_to(id, "Junk Email").unwrap());
    back_up(&world).await;

    junk.iter().for_each(|id| _ = mailbox.soft_delete(id).unwrap());
    kept[..12].iter().for_each(|id| mailbox.move_to(id, "Archive/2026").unwrap());
    kept[12..].iter().for_each(|id| mailbox.move_to(id, "Deleted Items").unwrap());
    back_up(&world).await;

    assert_eq!(world.svc.incidents().await.unwrap(), []);
    assert_eq!(mail(&world.svc).prune(ADA, keep_last(1)).await.unwrap().snapshots_removed, 1);
    assert_eq!(verified_items(&world.svc, "latest").await, 24);
}
