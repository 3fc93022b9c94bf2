//! One thing going wrong at a time around jobs that remove backups, on the simulation's fakes and
//! under its audits.

use std::time::Duration;

use svc_shared::internals::clock::Clock;
use svc_shared::internals::store::Store;
use svc_shared::{Action, ErrorKind, JobState, ReplicaOptions};
use svc_tests::simulation::{Fault, Simulation};

use crate::recovery::{HOUR, MANIFEST, backup, ends_well, outcome, simulation, snapshots, strike};

const DELETE_BLOB: &str = "store.delete_versions data/";

async fn back_up(simulation: &mut Simulation, deployment: usize, job_id: &str) -> String {
    simulation.publish(deployment, job_id, backup()).await;
    simulation.run_to_end_of(job_id).await.snapshot_id.unwrap()
}

async fn start_prune(simulation: &mut Simulation, deployment: usize, job_id: &str) {
    let prune = simulation.prune(job_id, 1);
    simulation.publish(deployment, job_id, prune).await;
}

/// Two snapshots, of which only the first has `/one.txt`. Returns the first.
async fn with_two_snapshots() -> (Simulation, String) {
    let mut simulation = simulation().await;
    let first = back_up(&mut simulation, 0, "first").await;
    simulation.delete("/one.txt");
    back_up(&mut simulation, 0, "second").await;
    simulation.settle().await;
    (simulation, first)
}

async fn blobs(simulation: &Simulation) -> usize {
    simulation.store.list_versions("drive/data/", None, 99).await.unwrap().len()
}

#[tokio::test]
async fn a_prune_that_dies_at_any_call_goes_on_to_the_same_end() {
    for fatal_call in 0.. {
        let (mut simulation, _) = with_two_snapshots().await;
        let mut calls = 0..;
        simulation.on_call = Box::new(move |call| {
            let is_fatal = call.starts_with("store.")
                && !call.contains(".get")
                && calls.next() == Some(fatal_call);
            if is_fatal { Fault::Die } else { Fault::None }
        });
        start_prune(&mut simulation, 0, "prune").await;
        ends_well(&mut simulation, "prune").await;
        assert_eq!(
            (snapshots(&simulation).await, blobs(&simulation).await),
            (1, 2),
            "call {fatal_call}"
        );
        if simulation.trace.count("=> Die") == 0 {
            return assert!(fatal_call > 30);
        }
    }
}

#[tokio::test]
async fn a_prune_of_versions_that_dies_at_any_write_leaves_no_index_without_its_blobs() {
    for fatal_call in 0.. {
        let (mut simulation, _) = with_two_snapshots().await;
        simulation.write("/again.txt", "draft");
        back_up(&mut simulation, 0, "third").await;
        simulation.write("/again.txt", "final");
        back_up(&mut simulation, 0, "fourth").await;
        let mut calls = 0..;
        simulation.on_call = Box::new(move |call| {
            let is_write = call.starts_with("store.delete") || call.starts_with("store.put index/");
            if is_write && calls.next() == Some(fatal_call) { Fault::Die } else { Fault::None }
        });
        let mut prune = simulation.prune("prune", 1);
        if let Action::Prune(options) = &mut prune {
            options.policy.keep_versions = 1;
        }
        simulation.publish(0, "prune", prune).await;
        // The audits check after each removal that no index names a missing blob.
        assert_eq!(outcome(&mut simulation, "prune").await.exit_code, Some(0));
        assert_eq!(blobs(&simulation).await, 3, "call {fatal_call}");
        if simulation.trace.count("=> Die") == 0 {
            return assert!(fatal_call > 4);
        }
    }
}

#[tokio::test]
async fn a_late_delete_does_not_take_a_blob_that_a_newer_backup_counts_on() {
    // The prune loses its lock to another stack, or is cancelled while its request is on its way.
    for (fault, deployment) in
        [(Fault::Suspend(5 * HOUR), 1), (Fault::Freeze(Duration::from_secs(100)), 0)]
    {
        let (mut simulation, _) = with_two_snapshots().await;
        start_prune(&mut simulation, 0, "prune").await;
        strike(&mut simulation, DELETE_BLOB, fault).await;
        // As for every role but maintain's: the successor cannot finish the batch itself.
        simulation.store.deny_deletes(Some("drive/data/"));
        simulation.cancel(0, "prune").await;
        simulation.write("/again.txt", "one");
        simulation.publish(deployment, "third", backup()).await;
        let soon = simulation.clock.now()
            + Duration::from_secs(if deployment == 0 { 50 } else { 2 * 3600 });
        while simulation.clock.now() < soon && simulation.trace.count(MANIFEST) < 3 {
            simulation.step().await;
        }
        simulation.store.deny_deletes(None);
        ends_well(&mut simulation, "third").await;
    }
}

#[tokio::test]
async fn a_late_backup_does_not_bring_back_what_has_been_pruned() {
    for late_call in [MANIFEST, "store.put index/"] {
        let mut simulation = simulation().await;
        simulation.publish(0, "first", backup()).await;
        strike(&mut simulation, late_call, Fault::Freeze(5 * HOUR)).await;
        simulation.run_to_end_of("first").await;
        ["/one.txt", "/two.txt", "/three.txt"].iter().for_each(|path| simulation.delete(path));
        back_up(&mut simulation, 0, "second").await;
        start_prune(&mut simulation, 0, "prune").await;

        ends_well(&mut simulation, "prune").await;
        assert_eq!(snapshots(&simulation).await, 1);
        assert_eq!(simulation.store.list("drive/index/", None, 9).await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_job_that_has_lost_the_lock_does_not_take_a_prune_for_damage() {
    let (mut simulation, _) = with_two_snapshots().await;
    simulation.write("/four.txt", "four");
    simulation.publish(0, "sleeper", backup()).await;
    strike(&mut simulation, "store.get tree", Fault::Suspend(5 * HOUR)).await;
    back_up(&mut simulation, 1, "third").await;
    start_prune(&mut simulation, 1, "prune").await;

    assert_eq!(
        outcome(&mut simulation, "sleeper").await.error.unwrap().kind(),
        ErrorKind::Cancelled
    );
}

#[tokio::test]
async fn a_restore_that_begins_while_a_prune_plans_keeps_its_snapshot() {
    let (mut simulation, first) = with_two_snapshots().await;
    start_prune(&mut simulation, 0, "prune").await;
    strike(&mut simulation, "store.list_versions data/", Fault::Freeze(Duration::from_secs(60)))
        .await;
    let restore = simulation.restore("restore", &first).await;
    simulation.publish(0, "restore", restore).await;
    strike(&mut simulation, "store.get_range data/", Fault::Freeze(Duration::from_secs(200))).await;

    assert_eq!(simulation.run_to_end_of("prune").await.state, JobState::Finished);
    ends_well(&mut simulation, "restore").await;
    assert_eq!(snapshots(&simulation).await, 2);
}

#[tokio::test]
async fn a_late_first_cursor_does_not_outlive_an_erasure() {
    let mut simulation = simulation().await;
    simulation.publish(0, "first", backup()).await;
    strike(&mut simulation, "store.put _meta/delta.json", Fault::Freeze(5 * HOUR)).await;
    simulation.run_to_end_of("first").await;
    let erase = simulation.erase("erase");
    simulation.publish(0, "erase", erase).await;

    assert_eq!(outcome(&mut simulation, "erase").await.exit_code, Some(0));
    assert!(simulation.repository.cursor().await.unwrap().is_none());
}

#[tokio::test]
async fn a_replica_gets_the_index_rows_that_a_cancelled_erasure_has_left() {
    let mut simulation = simulation().await;
    let first = back_up(&mut simulation, 0, "first").await;
    let erase = simulation.erase("erase");
    simulation.publish(0, "erase", erase).await;
    while snapshots(&simulation).await > 0 {
        assert!(simulation.step().await);
    }
    strike(&mut simulation, "", Fault::Die).await;
    simulation.cancel(0, "erase").await;
    assert_eq!(outcome(&mut simulation, "erase").await.state, JobState::Cancelled);
    back_up(&mut simulation, 0, "second").await;
    simulation.publish(0, "replicate", Action::Replicate(ReplicaOptions::new("offsite"))).await;
    ends_well(&mut simulation, "replicate").await;

    let file_id = simulation.drive.entry("/one.txt").unwrap().id;
    let index = simulation.replica.index(&file_id).await.unwrap();
    assert!(index.row(&simulation.drive.id(), &first).is_some(), "{index:?}");
}
