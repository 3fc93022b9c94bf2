//! What a copy must still notice where it saves itself work.

use svc_shared::JobKind;
use svc_shared::internals::clock::Clock;
use svc_tests::counting_store::CountingStore;
use svc_tests::world::in_tiny_steps;

use super::races::{before_blobs, meanwhile};
use super::*;

impl Pair {
    /// Copies the tenant, and also returns whether any owner got a job.
    async fn replicate_tenant(&self) -> (ReplicaResult, bool) {
        let copies = async || {
            let jobs = self.svc.jobs().list().await.unwrap();
            jobs.iter().filter(|job| job.kind == JobKind::Replicate).count()
        };
        let before = copies().await;
        let result = self.svc.replicate(offsite()).await.unwrap();
        (result, copies().await > before + 1)
    }

    /// Adds a snapshot for each of four new files, and returns their ids.
    async fn four_more_snapshots(&self) -> Vec<String> {
        let mut ids = Vec::new();
        for path in ["/1.txt", "/2.txt", "/3.txt", "/4.txt"] {
            ids.push(self.change(path, path).await);
        }
        ids
    }
}

#[tokio::test]
async fn an_owner_with_nothing_to_copy_gets_no_job_and_no_lock() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    assert!(pair.replicate_tenant().await.1);
    let mut expected = objects_in(&pair.replica()).await;

    let (result, has_job) = pair.replicate_tenant().await;
    assert_eq!((has_job, result.owners.len(), result.copied.snapshots_present), (false, 1, 1));
    assert_eq!(pair.replicate().await.copied, result.copied);
    assert!(objects_in(&pair.replica()).await == expected);

    pair.backup().await;
    let (result, has_job) = pair.replicate_tenant().await;
    assert_eq!((has_job, result.owners[0].cursor_copied), (false, true));
    expected.insert(pair.cursor(), std::fs::read(pair.bucket().join(pair.cursor())).unwrap());
    assert!(objects_in(&pair.replica()).await == expected);
}

#[tokio::test]
async fn a_new_name_a_dismissed_incident_and_a_gap_are_noticed_without_a_new_snapshot() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    let incident = crate::erased_owners::attack(&pair).await;
    let lost =
        pair.bucket().join(pair.blob(&"The minutes in /notes-0.txt are plain text. ".repeat(200)));
    flip_a_bit(&lost);
    assert!(!pair.replicate_tenant().await.0.is_complete());
    flip_a_bit(&lost);
    assert_eq!(pair.replicate_tenant().await.0.copied.blobs_mended, 1);
    assert!(!pair.replicate_tenant().await.1);
    let replica = pair.at_replica().await;

    pair.svc.dismiss_incident(&incident.incident_id).await.unwrap();
    assert_eq!(replica.incidents().await.unwrap().len(), 1);
    let owner = pair.replicate_tenant().await.0.owners.remove(0).owner;
    assert_eq!(replica.incidents().await.unwrap(), []);

    let repository = pair.repository(&owner).await;
    let mut names = repository.names().await.unwrap().unwrap();
    names.profile.names = vec!["lovelace@example.com".to_owned()];
    repository.record_names(&names.profile, pair.clock.now()).await.unwrap();
    pair.replicate_tenant().await;
    assert_eq!(replica.drive().list_snapshots("lovelace@example.com").await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_cursor_that_is_far_from_the_last_snapshot_costs_what_has_changed_since_its_last_copy() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    pair.replicate().await;
    let paths = Vec::from_iter((0..100).map(|number| format!("/{number}.txt")));
    fill(&pair.drive, &Vec::from_iter(paths.iter().map(String::as_str)));
    // Without its manifest, a backup has only moved the cursor and the indexes.
    pair.delete_manifest(&snapshot_id(&pair.backup().await)).await;
    assert!(pair.replicate_tenant().await.0.owners[0].cursor_copied);
    pair.assert_stores_are_alike().await;
    let replica = Arc::new(CountingStore::new(pair.replica_store()));
    let svc = pair.with(|_, overrides| overrides.replica_store = Some(replica.clone())).await;

    for keeps_snapshot in [false, true] {
        pair.drive.write("/7.txt", format!("only the index names this {keeps_snapshot}")).unwrap();
        let snapshot = pair.change("/7.txt", &keeps_snapshot.to_string()).await;
        if !keeps_snapshot {
            pair.delete_manifest(&snapshot).await;
        }
        let before = replica.requests();

        let result = svc.drive().replicate(ADA, offsite()).await.unwrap();

        assert!(result.is_complete() && result.owners[0].cursor_copied, "{result:#?}");
        let requests = replica.requests() - before;
        assert!(requests < 100, "{requests} requests");
        pair.assert_stores_are_alike().await;
    }
}

#[tokio::test]
async fn a_damaged_snapshot_in_a_group_is_no_base_for_the_next() {
    for kind in ["drive/tree/", "drive/manifests/"] {
        let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
        let before = pair.keys(kind).await;
        let damaged = pair.change("/b.txt", "b").await;
        let key = pair.keys(kind).await.into_iter().find(|key| !before.contains(key)).unwrap();
        let next = pair.four_more_snapshots().await.remove(0);
        flip_a_bit(&pair.bucket().join(key));

        let result = pair.replicate().await;

        let errors = &result.owners[0].errors;
        assert!(matches!(&errors[..], [error] if error.contains(&damaged)), "{errors:?}");
        assert_eq!(result.copied.snapshots_copied, 5);
        assert_eq!(pair.restored_from_replica(&next).await.len(), 3);
    }
}

#[tokio::test]
async fn a_group_that_is_pruned_on_the_way_leaves_no_snapshot_and_no_gap() {
    let (pair, _) = Pair::backed_up(&["/kept.txt", "/gone.txt"]).await;
    pair.drive.delete("/gone.txt").unwrap();
    let newest = pair.four_more_snapshots().await.pop().unwrap();
    let (other, ada) = (pair.with(|_, _| {}).await, pair.ada.id());
    meanwhile(&pair.svc, before_blobs, async move {
        assert_eq!(other.drive().prune(&ada, keep_last()).await.unwrap().snapshots_removed, 4);
    });

    let result = pair.replicate().await;

    assert!(result.is_complete(), "{result:#?}");
    assert_eq!(result.owners[0].snapshot_ids, [newest]);
    assert_eq!(keys_under(&*pair.replica_store(), "_meta/replication/").await, [""; 0]);
    assert_eq!(pair.restored_from_replica("latest").await, pair.live());
}

#[tokio::test]
async fn a_bad_blob_in_a_group_is_left_out_and_filled_in_later() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    pair.four_more_snapshots().await;
    let blob = pair.bucket().join(pair.blob("/1.txt"));
    let svc = pair.with(|_, overrides| in_tiny_steps(overrides)).await;
    flip_a_bit(&blob);

    let result = svc.drive().replicate(ADA, offsite()).await.unwrap();

    assert_eq!((result.owners[0].errors.len(), result.copied.snapshots_copied), (1, 5));
    flip_a_bit(&blob);
    assert_eq!(pair.replicate().await.copied.blobs_mended, 1);
    pair.assert_stores_are_alike().await;
}
