//! The jobs for each owner on a stack: under faults, cancelled, and within the stack's limits.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use svc_shared::{Action, ErrorKind, JobKind, JobReport, JobState, JobStatus};
use svc_tests::simulation::{Fault, MessageFault, Reply, Simulation, Trace};

use super::{NOTES, encrypt, note, parsed, write_notes};

async fn run(stack: &mut Simulation, job_id: &str, action: Action) -> JobStatus {
    stack.publish_for_tenant(job_id, action).await;
    stack.settle().await;
    stack.status(job_id).await.unwrap()
}

/// Two users and a site, each with an open incident.
async fn attacked(seed: u64) -> Simulation {
    let mut stack = Simulation::new(seed, Trace::default()).await;
    for (job_id, change) in [("clean", write_notes as fn(&_)), ("attacked", encrypt)] {
        stack.change_everyone(change);
        run(&mut stack, job_id, Action::BackupAll(Default::default())).await;
    }
    assert_eq!(stack.status("attacked").await.unwrap().open_incidents, 3);
    stack
}

#[tokio::test]
async fn crashes_and_duplicate_messages_change_nothing_of_the_outcome() {
    for seed in 0..3 {
        let mut stack = attacked(seed).await;
        let (mut calls, mut messages) = (Rng::with_seed(seed), Rng::with_seed(seed));
        stack.on_call = Box::new(move |_| match calls.u32(..150) {
            0 => Fault::Die,
            1 => Fault::Reply(Reply::Lost),
            _ => Fault::None,
        });
        stack.on_message = Box::new(move |_| match messages.u32(..6) {
            0 => MessageFault::Duplicate(Duration::from_secs(messages.u64(..3))),
            _ => MessageFault::None,
        });

        for (job_id, action) in [
            ("undo", Action::RollbackIncidents(Default::default())),
            ("prune", Action::PruneAll(parsed(json!({"keep_last": 1})))),
            ("verify", Action::VerifyAll(Default::default())),
        ] {
            let status = run(&mut stack, job_id, action).await;
            assert_eq!(status.exit_code, Some(0), "{seed}: {:#?}", stack.report(job_id).await);
        }

        assert!(stack.trace.count("=> Die") > 0);
        for account in &stack.accounts {
            assert_eq!(account.drive.contents("/").unwrap().len() as u64, NOTES + 1);
            assert_eq!(account.drive.read(&note(5)).unwrap().bytes().unwrap(), "Note 5");
        }
        let jobs = stack.jobs().await;
        let started = |kind| jobs.iter().filter(|job| job.kind == kind).count();
        assert_eq!([JobKind::Rollback, JobKind::Prune, JobKind::Verify].map(started), [3; 3]);
        let Some(JobReport::VerifyAll(result)) = stack.report("verify").await else { panic!() };
        assert!(result.owners.iter().all(|it| it.counts.passed == NOTES));
    }
}

#[tokio::test]
async fn cancelling_it_stops_the_jobs_that_it_has_started() {
    let mut stack = attacked(0).await;
    stack.publish_for_tenant("undo", Action::RollbackIncidents(Default::default())).await;
    while stack.status("undo").await.unwrap().progress.is_none() {
        assert!(stack.step().await);
    }

    stack.cancel(0, "undo").await;
    stack.settle().await;

    let mut jobs = stack.jobs().await;
    jobs.retain(|job| job.job_id.starts_with("undo"));
    assert!(jobs.len() > 1 && jobs.iter().all(|job| job.state == JobState::Cancelled), "{jobs:#?}");
}

#[tokio::test]
async fn a_stack_that_may_not_erase_prunes_everyone_only_by_the_registered_policy() {
    let mut stack = attacked(0).await;
    stack.authority.allow_erase = false;
    stack.register_policy(parsed(json!({"prune": {"keep_last": 2}})));

    let stricter = run(&mut stack, "one", Action::PruneAll(parsed(json!({"keep_last": 1})))).await;
    assert_eq!(stricter.error.unwrap().kind(), ErrorKind::NotAllowed);
    let routine = run(&mut stack, "two", Action::PruneAll(Default::default())).await;
    assert_eq!(routine.exit_code, Some(0));
}

#[tokio::test]
async fn a_drill_on_a_stack_survives_crashes_and_needs_leave_to_restore_to_others() {
    for seed in 0..3 {
        let mut stack = Simulation::new(seed, Trace::default()).await;
        stack.change_everyone(write_notes);
        run(&mut stack, "night", Action::BackupAll(Default::default())).await;
        let target = stack.accounts[0].owner().id().to_owned();
        let drill = Action::Drill(parsed(json!({"target_owner": target, "items": 5})));
        let before = stack.accounts[0].drive.contents("/").unwrap();

        stack.authority.allow_restore_to_others = false;
        let refused = run(&mut stack, "refused", drill.clone()).await.error.unwrap();
        assert!(refused.to_string().contains("AllowRestoreToOthers"), "{refused}");

        stack.authority.allow_restore_to_others = true;
        let mut calls = Rng::with_seed(seed);
        stack.on_call = Box::new(move |_| match calls.u32(..100) {
            0 => Fault::Die,
            1 => Fault::Reply(Reply::Lost),
            _ => Fault::None,
        });
        run(&mut stack, "drill", drill).await;

        let Some(JobReport::Drill(result)) = stack.report("drill").await else { panic!() };
        assert!(result.summary.passed, "{seed}: {result:#?}");
        assert_eq!((result.summary.items, result.summary.items_identical), (15, 15));
        assert_eq!(stack.accounts[0].drive.contents("/").unwrap(), before);
    }
}
