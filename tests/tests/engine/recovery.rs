//! One thing going wrong at a time, on the simulation's fakes and under its audits.

use std::time::Duration;

use svc_graph_sim::{Principal, Role};
use svc_shared::internals::clock::{Clock, Deadline};
use svc_shared::internals::crypto::Checksum;
use svc_shared::internals::jobs::{Context, Delivery, Internal, TaskId};
use svc_shared::internals::queue::Function;
use svc_shared::internals::store::Store;
use svc_shared::internals::{handle, handle_in_time};
use svc_shared::{
    Action, BackupOptions, ErrorKind, JobReport, JobState, JobStatus, RestoreOptions,
};
use svc_tests::simulation::{Fault, MessageFault, Reply, Simulation, Trace};

pub const HOUR: Duration = Duration::from_secs(3600);
const CURSOR: &str = "store.put _meta/delta.json";
const BLOB: &str = "store.put data/";
pub const MANIFEST: &str = "store.put manifests";

/// Three files, which make one batch.
pub async fn simulation() -> Simulation {
    let simulation = Simulation::new(0, Trace::default()).await;
    for name in ["one", "two", "three"] {
        simulation.write(&format!("/{name}.txt"), name);
    }
    simulation
}

pub fn backup() -> Action {
    Action::Backup(BackupOptions::default())
}

/// Gives the next call with this label a fault, and runs until it has had it.
pub async fn strike(simulation: &mut Simulation, label: &'static str, fault: Fault) {
    let (mut fault, before) = (Some(fault), simulation.trace.count("=>"));
    simulation.on_call =
        Box::new(move |call| fault.take_if(|_| call.starts_with(label)).unwrap_or(Fault::None));
    while simulation.trace.count("=>") == before {
        assert!(simulation.step().await, "nobody has come to {label}");
    }
}

pub async fn outcome(simulation: &mut Simulation, job_id: &str) -> JobStatus {
    simulation.settle_and_audit().await;
    simulation.status(job_id).await.unwrap()
}

pub async fn ends_well(simulation: &mut Simulation, job_id: &str) {
    assert_eq!(outcome(simulation, job_id).await.exit_code, Some(0));
    simulation.check_backup_is_exact().await;
}

pub async fn snapshots(simulation: &Simulation) -> usize {
    simulation.repository.snapshot_ids().await.unwrap().len()
}

#[tokio::test]
async fn a_poison_file_becomes_a_failed_item_and_its_mates_are_stored() {
    let mut simulation = simulation().await;
    let poison = format!("{BLOB}{}", Checksum::of(b"two"));
    simulation.on_call =
        Box::new(move |call| if call == poison { Fault::Die } else { Fault::None });
    simulation.publish(0, "poisoned", backup()).await;

    assert_eq!(outcome(&mut simulation, "poisoned").await.exit_code, Some(2));
    let Some(JobReport::Backup(results)) = simulation.report("poisoned").await else {
        panic!("no report")
    };
    let (summary, snapshot) = (&results[0].summary, results[0].snapshot.as_ref().unwrap());
    assert_eq!(
        summary.failed_items.iter().map(|item| &item.path).collect::<Vec<_>>(),
        ["/two.txt"]
    );
    assert_eq!(
        (snapshot.healthy, snapshot.total_files, simulation.trace.count("=> Die")),
        (false, 2, 4)
    );

    simulation.calm();
    simulation.publish(0, "cured", backup()).await;
    ends_well(&mut simulation, "cured").await;
}

#[tokio::test]
async fn a_repeated_batch_does_not_take_a_file_that_was_just_saved_for_its_own_upload() {
    let mut simulation = simulation().await;
    simulation.graph.configure(|options| options.delta.ctags = false);
    simulation.publish(0, "job", backup()).await;
    simulation.run_to_end_of("job").await;
    // This changes its eTag, so only its content says that it is unchanged.
    simulation.drive.grant("/one.txt", Principal::all_staff(), Role::Read).unwrap();
    let mut options = RestoreOptions::new("latest");
    options.in_place = true;
    simulation.publish(0, "back", Action::Restore(options)).await;
    strike(&mut simulation, "store.put runs/back/outcomes", Fault::Reply(Reply::Refused)).await;
    simulation.settle().await;

    let Some(JobReport::Restore(result)) = simulation.report("back").await else {
        panic!("no report")
    };
    assert_eq!((result.files_restored, result.files_unchanged), (0, 3));
}

#[tokio::test]
async fn the_sweep_makes_up_for_a_dead_letter() {
    let mut simulation = simulation().await;
    simulation.sweeps = false;
    simulation.on_call = Box::new(|call| if call == MANIFEST { Fault::Die } else { Fault::None });
    simulation.publish(0, "job", backup()).await;
    simulation.settle().await;
    assert_eq!(simulation.deployments[0].queue.dead_letters().len(), 1);
    assert_eq!(simulation.status("job").await.unwrap().state, JobState::Running);

    simulation.calm();
    simulation.sweeps = true;
    ends_well(&mut simulation, "job").await;
}

#[tokio::test]
async fn the_sweep_makes_up_for_the_loss_of_every_task_message() {
    let mut simulation = simulation().await;
    let mut seen = std::collections::HashSet::new();
    simulation.on_message = Box::new(move |body| {
        if body.contains(r#""task""#) && seen.insert(body.to_owned()) {
            MessageFault::Lose
        } else {
            MessageFault::None
        }
    });
    simulation.publish(0, "job", backup()).await;
    ends_well(&mut simulation, "job").await;
    assert_eq!(simulation.trace.count("=> Lose"), 3);
}

#[tokio::test]
async fn a_job_whose_own_message_is_lost_is_ended() {
    let mut simulation = simulation().await;
    simulation.on_message =
        Box::new(
            |body| if body.contains("backup") { MessageFault::Lose } else { MessageFault::None },
        );
    simulation.publish(0, "job", backup()).await;
    assert!(
        outcome(&mut simulation, "job").await.error.unwrap().to_string().contains("not picked up")
    );
}

#[tokio::test]
async fn a_run_that_has_been_dead_for_weeks_is_ended_and_frees_the_lock() {
    let mut simulation = simulation().await;
    simulation.publish(0, "job", backup()).await;
    strike(&mut simulation, BLOB, Fault::Die).await;
    simulation.on_message =
        Box::new(
            |body| if body.contains("work-") { MessageFault::Lose } else { MessageFault::None },
        );
    simulation.clock.advance(26 * 24 * HOUR);
    assert!(outcome(&mut simulation, "job").await.error.unwrap().to_string().contains("25 days"));
}

#[tokio::test]
async fn hops_without_progress_are_capped() {
    for (label, fault) in [
        ("store.put runs/job/page-0", Fault::Reply(Reply::Refused)),
        ("store.put tree", Fault::Die),
    ] {
        let mut simulation = simulation().await;
        simulation.on_call = Box::new(move |call| if call == label { fault } else { Fault::None });
        simulation.publish(0, "job", backup()).await;
        assert!(
            outcome(&mut simulation, "job")
                .await
                .error
                .unwrap()
                .to_string()
                .contains("no progress")
        );
        assert!((20..=100).contains(&simulation.trace.count("=>")));
    }
}

#[tokio::test]
async fn a_job_message_that_is_delivered_twice_runs_once() {
    // With neither an id nor a slot, a message that comes back after its job has ended is taken for
    // a new request.
    for (id, slot, delay) in
        [(Some("job"), None, HOUR), (None, Some("tonight"), HOUR), (None, None, Duration::ZERO)]
    {
        let mut simulation = simulation().await;
        let mut job = simulation.job(backup());
        (job.job_id, job.scheduled_time) = (id.map(str::to_owned), slot.map(str::to_owned));
        let mut mishap = Some(MessageFault::Duplicate(delay));
        simulation.on_message = Box::new(move |_| mishap.take().unwrap_or(MessageFault::None));
        for _ in 0..if delay.is_zero() { 1 } else { 2 } {
            simulation.send(0, Function::Plan, job.to_json()).await;
        }
        simulation.settle_and_audit().await;
        assert_eq!((simulation.jobs().await.len(), simulation.trace.count(CURSOR)), (1, 1));
    }
}

#[tokio::test]
async fn a_message_for_an_unknown_or_ended_job_is_dropped() {
    let mut simulation = simulation().await;
    simulation.publish(0, "ended", backup()).await;
    let (before, writes) =
        (outcome(&mut simulation, "ended").await, simulation.trace.count("store.put"));
    for job_id in ["ended", "unknown"] {
        for task in [TaskId::Plan, TaskId::Finish] {
            simulation
                .send(
                    0,
                    Function::Plan,
                    Internal::Task { job_id: job_id.into(), task, serial: None }.to_json(),
                )
                .await;
        }
    }
    simulation.settle_and_audit().await;
    let mut after = simulation.jobs().await;
    after[0].usage = before.usage;
    assert_eq!((after, simulation.trace.count("store.put")), (vec![before], writes));
    assert!(simulation.deployments[0].queue.dead_letters().is_empty());
}

#[tokio::test]
async fn a_cancellation_holds_until_the_point_of_no_return_and_no_longer() {
    for (label, state, written) in [
        (BLOB, JobState::Cancelled, 0),
        ("store.put tree", JobState::Cancelled, 0),
        (MANIFEST, JobState::Finished, 1),
    ] {
        let mut simulation = simulation().await;
        simulation.publish(0, "job", backup()).await;
        strike(&mut simulation, label, Fault::Freeze(HOUR)).await;
        simulation.cancel(0, "job").await;
        assert_eq!(
            (outcome(&mut simulation, "job").await.state, snapshots(&simulation).await),
            (state, written)
        );
    }
}

#[tokio::test]
async fn a_successor_rolls_a_half_published_run_forward() {
    for is_cancelled in [false, true] {
        let mut simulation = simulation().await;
        simulation.publish(0, "first", backup()).await;
        strike(&mut simulation, "store.put index/", Fault::Suspend(5 * HOUR)).await;
        simulation.write("/two.txt", "edited");
        simulation.publish(1, "second", backup()).await;
        simulation.run_to_end_of("second").await;
        assert_eq!((simulation.trace.count(CURSOR), snapshots(&simulation).await), (2, 2));

        if is_cancelled {
            simulation.cancel(0, "first").await;
            // The frozen handler never comes back to report that it has finished.
            strike(&mut simulation, "ledger.put tasks/first", Fault::Die).await;
        }
        ends_well(&mut simulation, "first").await;
    }
}

#[tokio::test]
async fn a_former_holder_that_wakes_late_does_no_harm() {
    for (label, state) in [(BLOB, JobState::Cancelled), (CURSOR, JobState::Finished)] {
        let mut simulation = simulation().await;
        simulation.publish(0, "first", backup()).await;
        strike(&mut simulation, label, Fault::Suspend(5 * HOUR)).await;
        simulation.write("/two.txt", "edited");
        simulation.publish(1, "second", backup()).await;
        ends_well(&mut simulation, "second").await;
        assert_eq!(simulation.status("first").await.unwrap().state, state);
    }
}

#[tokio::test]
async fn what_a_worker_writes_long_after_the_end_is_removed() {
    let mut simulation = simulation().await;
    simulation.publish(0, "job", backup()).await;
    strike(&mut simulation, "store.put runs/job/outcomes", Fault::Freeze(5 * HOUR)).await;
    let thaws_at = simulation.clock.now() + 5 * HOUR;
    simulation.run_to_end_of("job").await;
    while simulation.clock.now() < thaws_at {
        simulation.step().await;
    }
    strike(&mut simulation, "ledger.delete tasks/", Fault::Die).await;
    assert_eq!(simulation.store.list("drive/runs/", None, 9).await.unwrap().len(), 1);
    ends_well(&mut simulation, "job").await;
}

#[tokio::test]
async fn a_second_job_waits_its_turn() {
    for deployment in [0, 1] {
        let mut simulation = simulation().await;
        simulation.publish(0, "first", backup()).await;
        strike(&mut simulation, BLOB, Fault::Freeze(Duration::from_secs(200))).await;
        simulation.write("/four.txt", "four");
        simulation.publish(deployment, "second", backup()).await;
        assert_eq!(simulation.run_to_end_of("first").await.exit_code, Some(0));
        assert!(simulation.trace.count("store.get runs/second/state") > 1);
        assert_eq!(simulation.trace.count("runs/second/page"), 0);

        ends_well(&mut simulation, "second").await;
        assert_eq!(snapshots(&simulation).await, 2);
    }
}

#[tokio::test]
async fn a_warm_key_cache_notices_that_the_key_is_gone() {
    let mut simulation = simulation().await;
    simulation.publish(0, "job", backup()).await;
    simulation.run_up_to("queue.send 1 to transfer").await;
    simulation.store.hide("_meta/dek.enc");
    simulation.settle().await;

    let error = simulation.status("job").await.unwrap().error.unwrap();
    assert_eq!((error.kind(), simulation.trace.count(BLOB)), (ErrorKind::Corrupt, 0), "{error}");
}

#[tokio::test]
async fn a_version_that_is_replaced_while_the_listing_starts_over_is_kept() {
    let mut simulation = simulation().await;
    simulation.graph.configure(|options| options.delta.max_page_size = 2);
    simulation.publish(0, "job", backup()).await;
    simulation.run_up_to("store.put runs/job/page-0").await;
    simulation.drive.reset_delta();
    simulation.run_up_to("store.put tree").await;
    assert!(simulation.trace.count(&format!("{BLOB}{}", Checksum::of(b"one"))) > 0);
    simulation.write("/one.txt", "edited");
    ends_well(&mut simulation, "job").await;
}

#[tokio::test]
async fn a_step_that_outlasts_its_function_is_taken_up_again_without_the_queue_or_the_sweep() {
    let mut simulation = simulation().await;
    simulation.sweeps = false;
    simulation.publish(0, "job", backup()).await;
    let (services, queue) = (simulation.services(0), simulation.deployments[0].queue.clone());
    let take_message = || {
        let copy = queue.visible()[0];
        let body = queue.receive(copy).unwrap().body;
        queue.delete(copy);
        body
    };
    let invocation = || {
        let deadline =
            Deadline::after(services.clock.clone(), Duration::from_secs(300), Default::default());
        Context { services: &services, deadline }
    };
    handle(&invocation(), &take_message(), Delivery::default()).await.unwrap();

    // Outside the scheduler, the first wait for Graph lets the virtual clock run to the deadline.
    let began_at = simulation.clock.now();
    handle_in_time(&invocation(), &take_message(), Delivery::default()).await.unwrap();
    assert_eq!(simulation.clock.now(), began_at + Duration::from_secs(295));

    simulation.settle().await;
    assert_eq!(simulation.status("job").await.unwrap().exit_code, Some(0));
    simulation.sweeps = true;
    ends_well(&mut simulation, "job").await;
}
