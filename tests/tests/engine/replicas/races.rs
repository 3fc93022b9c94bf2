//! Copies that meet a prune or a backup, or are cut short.

use std::sync::Mutex;

use svc_shared::internals::clock::Clock;
use svc_shared::internals::repository::{Holder, Lease};
use svc_shared::{BackupOptions, ErrorKind, JobKind, Progress, WaitReason};
use svc_tests::world::in_tiny_steps;

use super::*;

/// Holds up the jobs of `svc` at the first such progress event, until `work` is done.
pub(super) fn meanwhile(
    svc: &Svc,
    at: fn(&Progress) -> bool,
    work: impl Future<Output = ()> + Send + 'static,
) {
    let work = Mutex::new(Some(work));
    svc.on_progress(move |progress| {
        if let Some(work) = work.lock().unwrap().take_if(|_| at(&progress)) {
            std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(work))
                .join()
                .unwrap();
        }
    });
}

/// A round has been read, and its blobs are next.
pub(super) fn before_blobs(progress: &Progress) -> bool {
    matches!(progress, Progress::Planned { files: 1.., .. })
}

fn at_a_lock(progress: &Progress) -> bool {
    matches!(progress, Progress::Waiting { reason: WaitReason::Locked, .. })
}

#[tokio::test]
async fn a_snapshot_that_is_pruned_on_the_way_does_not_arrive_in_part() {
    let (pair, first) = Pair::backed_up(&["/kept.txt", "/gone.txt"]).await;
    pair.drive.delete("/gone.txt").unwrap();
    let second = snapshot_id(&pair.backup().await);
    let (other, ada) = (pair.with(|_, _| {}).await, pair.ada.id());
    meanwhile(&pair.svc, before_blobs, async move {
        assert_eq!(other.drive().prune(&ada, keep_last()).await.unwrap().snapshots_removed, 1);
    });

    let result = pair.replicate().await;

    assert!(result.is_complete() && result.owners[0].warnings[0].contains(&first), "{result:#?}");
    assert_eq!(result.owners[0].snapshot_ids, [second]);
    assert_eq!(keys_under(&*pair.replica_store(), "_meta/replication/").await, [""; 0]);
    assert_eq!(pair.restored_from_replica("latest").await, pair.live());
}

#[tokio::test]
async fn a_backup_is_not_held_up_and_its_snapshot_goes_along() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    pair.drive.write("/a.txt", "changed").unwrap();
    let other = pair.with(|_, _| {}).await;
    meanwhile(&pair.svc, before_blobs, async move {
        other.drive().backup(ADA, BackupOptions::default()).await.unwrap();
    });

    assert_eq!(pair.replicate().await.copied.snapshots_copied, 2);

    pair.assert_stores_are_alike().await;
}

#[tokio::test]
async fn a_snapshot_whose_index_rows_are_still_to_come_is_waited_for() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    let repository = pair.repository(&pair.replicate().await.owners[0].owner).await;
    let before = objects_in(&pair.bucket()).await;
    pair.change("/a.txt", "changed").await;
    let (bucket, after) = (pair.bucket(), objects_in(&pair.bucket()).await);
    let put_back = move |objects: &BTreeMap<String, Vec<u8>>| {
        let late = objects
            .iter()
            .filter(|(key, _)| key.contains("/index/") || key.starts_with("drive/_meta/"));
        late.for_each(|(key, bytes)| std::fs::write(bucket.join(key), bytes).unwrap());
    };
    put_back(&before);
    let hold = async |expires_at| {
        let holder = Some(Holder { job_id: "elsewhere".into(), kind: JobKind::Backup, expires_at });
        let _ = repository
            .replace_lease(&Lease { epoch: 1, holder }, repository.lease().await.unwrap().1)
            .await;
    };

    hold(jiff::Timestamp::UNIX_EPOCH).await;
    let of_a_dead_backup = pair.replicate().await;
    assert!(of_a_dead_backup.owners[0].errors[0].contains("has not finished"));
    assert_eq!(of_a_dead_backup.copied.snapshots_copied, 0);
    hold(jiff::Timestamp::MAX).await;
    meanwhile(&pair.svc, at_a_lock, async move { put_back(&after) });
    assert!(pair.replicate().await.is_complete());

    assert_eq!(pair.restored_from_replica("latest").await, pair.live());
}

#[tokio::test]
async fn a_prune_of_the_replica_waits_for_the_copy_however_long_that_takes() {
    let (pair, _) = Pair::backed_up(&["/a.txt"]).await;
    pair.replicate().await;
    fill(&pair.drive, &["/b.txt", "/c.txt", "/d.txt", "/e.txt", "/f.txt", "/g.txt"]);
    pair.backup().await;
    let svc = pair.with(|_, overrides| in_tiny_steps(overrides)).await;
    let (clock, pruner, ada) = (pair.clock.clone(), pair.at_replica().await, pair.ada.id());
    let rounds = Arc::new(Mutex::new(0));
    let counted = rounds.clone();
    svc.on_progress(move |progress| {
        if !before_blobs(&progress) {
            return;
        }
        // By the third round, a lease that had not been renewed would have run out.
        clock.skip(std::time::Duration::from_mins(20));
        *counted.lock().unwrap() += 1;
        if *counted.lock().unwrap() == 3 {
            let (pruner, impatient, ada) = (pruner.clone(), pruner.clone(), ada.clone());
            meanwhile(&pruner, at_a_lock, async move { impatient.interrupt() });
            let prune =
                async move { pruner.drive().prune(&ada, keep_last()).await.unwrap_err().kind() };
            let outcome =
                std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(prune))
                    .join();
            assert_eq!(outcome.unwrap(), ErrorKind::Interrupted);
        }
    });

    assert!(svc.drive().replicate(ADA, offsite()).await.unwrap().is_complete());

    assert!(*rounds.lock().unwrap() >= 3);
    assert_eq!(pair.restored_from_replica("latest").await, pair.live());
}

#[tokio::test]
async fn an_interrupted_copy_shows_no_snapshot_and_the_next_goes_on_at_once() {
    let (pair, _) = Pair::backed_up(&["/a.txt", "/b.txt", "/c.txt", "/d.txt"]).await;
    let svc = pair.with(|_, overrides| in_tiny_steps(overrides)).await;
    let impatient = svc.clone();
    meanwhile(&svc, before_blobs, async move { impatient.interrupt() });
    assert_eq!(svc.replicate(offsite()).await.unwrap_err().kind(), ErrorKind::Interrupted);
    let so_far = backups_in(&pair.replica()).await;
    assert!(
        so_far.keys().any(|key| key.contains("/data/"))
            && !so_far.keys().any(|key| key.contains("/manifests/"))
    );
    let started = pair.clock.now();

    let result = pair.replicate().await;

    let waited = pair.clock.now().duration_since(started);
    assert!(waited.as_mins() < 30, "it waited for the lease to run out");
    assert_eq!(
        result.copied.objects_copied as usize,
        backups_in(&pair.replica()).await.len() - so_far.len()
    );
    pair.assert_stores_are_alike().await;
    assert_eq!([pair.keys("drive/runs/").await, pair.keys("_meta/runs/").await].concat(), [""; 0]);
}
