//! How the embedded runner handles runs that stop early.

use svc_graph_sim::{Kind, When};
use svc_shared::{Action, BackupOptions, ErrorKind, Job, JobState, Workload};
use svc_tests::world::{ADA, World};

const FILES: u64 = 12;

/// One file to a batch and one batch to a page, so that a run can be stopped between any two files.
async fn world_of_small_batches() -> World {
    let world = World::with(|overrides| {
        (overrides.limits.batch_files, overrides.limits.pending_batches) = (1, 1)
    })
    .await;
    world.graph.configure(|options| options.delta.max_page_size = 1);
    for number in 0..FILES {
        world.drive.write(&format!("/{number}.txt"), number.to_string()).unwrap();
    }
    world
}

#[tokio::test]
async fn a_backup_whose_secret_expires_goes_on_once_it_is_renewed() {
    let world = world_of_small_batches().await;
    let (graph, tenant) = (world.graph.clone(), world.tenant.clone());
    world.graph.after(When::kind(Kind::Download).skip(FILES / 2).once(), move |_| {
        tenant.set_secret_expired(true);
        graph.expire_tokens();
    });

    let error = world.svc.drive().backup(ADA, BackupOptions::default()).await.unwrap_err();
    assert!(error.to_string().contains("AADSTS7000222"), "{error}");
    assert_eq!(world.svc.jobs().list().await.unwrap()[0].state, JobState::Interrupted);

    world.tenant.set_secret_expired(false);
    assert_eq!(world.backup_exactly().await.summary.files_stored, FILES);
    assert_eq!(world.graph.counters().of(Kind::Download).requests, FILES);
}

#[tokio::test]
async fn a_backup_to_another_store_leaves_an_interrupted_one_resumable() {
    let world = world_of_small_batches().await;
    let svc = world.svc.clone();
    world.graph.after(When::kind(Kind::Download).skip(FILES / 2).once(), move |_| svc.interrupt());
    let error = world.svc.drive().backup(ADA, BackupOptions::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);

    let elsewhere = world
        .connect(|settings, _| settings.store_bucket = Some("elsewhere".into()))
        .await
        .unwrap();
    assert!(elsewhere.drive().backup(ADA, BackupOptions::default()).await.unwrap().healthy);
    let again = world.connect(|_, _| {}).await.unwrap();
    let result = again.drive().backup(ADA, BackupOptions::default()).await.unwrap();

    assert_eq!(result.summary.files_stored, FILES);
    assert_eq!(world.graph.counters().of(Kind::Download).requests, 2 * FILES);
}

#[tokio::test]
async fn equal_jobs_for_one_time_run_once_from_any_task() {
    let world = world_of_small_batches().await;
    let backup = Action::Backup(BackupOptions::default());
    let mut job = Job::new(world.svc.tenant_id().unwrap().clone(), Workload::Drive, ADA, backup);
    job.scheduled_time = Some("2030-01-01T02:00:00Z".into());

    let first = world.svc.run(job.clone()).await.unwrap();
    let svc = world.svc.clone();
    let second = tokio::spawn(async move { svc.run(job).await }).await.unwrap().unwrap();

    assert_eq!(first, second);
    // The backup, and the job that fills in its history.
    assert_eq!(world.svc.jobs().list().await.unwrap().len(), 2);
}
