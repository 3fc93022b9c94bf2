//! Restores and rollbacks send their folders and moves together, and each only once.

use std::time::Duration;

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::{RollbackOptions, RollbackResult, VersionPolicy};
use svc_tests::world::{ADA, World};

use crate::moving::restore_to;

/// Returns the paths of the deepest folders of a tree that has three levels.
fn leaves(width: u32) -> impl Iterator<Item = String> {
    (0..width.pow(3))
        .map(move |it| format!("{}/{}/{}", it / width / width, it / width % width, it % width))
}

/// Backs Ada up, and from then on counts requests that take long enough to overlap.
async fn back_up_and_start_counting(world: &World) {
    world.backup_with(|options| options.versions = VersionPolicy::None).await;
    world.graph.configure(|options| options.latency = Duration::from_millis(30));
    world.graph.reset_traffic();
}

/// Checks that `count` requests of a kind were made, and at most 16 but at least 3 at a time.
fn assert_overlapped(world: &World, what: &str, kind: Kind, count: u64) {
    let counters = world.graph.counters();
    println!("{what}: {} round trips, {} units", counters.round_trips, counters.total.units);
    assert_eq!(counters.of(kind).requests, count);
    assert!((count / 16..count / 3).contains(&counters.round_trips), "{counters:#?}");
}

/// Rolls back, and checks that a dry run has predicted the changes and their cost.
async fn roll_back(world: &World) -> RollbackResult {
    let mut options = RollbackOptions::new("latest");
    options.dry_run = true;
    let plan = world.svc.drive().rollback(ADA, options).await.unwrap();
    world.graph.reset_traffic();
    let result = world.svc.drive().rollback(ADA, RollbackOptions::new("latest")).await.unwrap();
    let changes = |it: &RollbackResult| {
        format!("{:?}", it.changes).replace(it.set_aside_in.as_deref().unwrap_or("?"), "")
    };
    assert!(result.is_complete(), "{result:#?}");
    assert_eq!(changes(&plan), changes(&result));
    assert_eq!(plan.estimated_cost, Some(result.graph_cost.total()));
    result
}

#[tokio::test]
async fn a_restore_makes_its_folders_together() {
    let world = World::new().await;
    leaves(10).for_each(|path| _ = world.drive.mkdir(&path).unwrap());
    let original = world.live();
    back_up_and_start_counting(&world).await;

    assert_eq!(restore_to(&world, "/back", |_| {}).await.folders_created, 1111);
    assert_overlapped(&world, "restore of 1,111 folders", Kind::CreateFolder, 1111);
    assert_eq!(world.drive.contents("back").unwrap(), original);
}

#[tokio::test]
async fn a_rollback_moves_files_back_and_sets_them_aside_together() {
    let world = World::new().await;
    let paths: Vec<String> = (0..300).map(|it| format!("{}/{it}.txt", it % 30)).collect();
    paths.iter().for_each(|path| _ = world.drive.write(path, "text").unwrap());
    let original = world.live();
    back_up_and_start_counting(&world).await;

    paths.iter().for_each(|path| world.drive.move_to(path, &format!("{path}.locked")).unwrap());
    assert_eq!(roll_back(&world).await.items_moved_back, 300);
    assert_overlapped(&world, "rollback of 300 renamed files", Kind::Update, 300);
    assert_eq!(world.live(), original);

    for (number, path) in paths.iter().enumerate() {
        world.drive.move_to(path, &format!("0/moved {number}")).unwrap();
    }
    assert_eq!(roll_back(&world).await.items_moved_back, 300);
    assert_overlapped(&world, "rollback of 300 moved files", Kind::Update, 300);
    assert_eq!(world.live(), original);

    (0..300).for_each(|number| _ = world.drive.write(&format!("0/new {number}"), "new").unwrap());
    let result = roll_back(&world).await;
    assert_overlapped(&world, "rollback of 300 new files", Kind::Update, 300);
    let aside = world.drive.contents(&format!("{}/0", result.set_aside_in.unwrap())).unwrap();
    assert_eq!((result.items_set_aside, aside.len()), (300, 300));
}

#[tokio::test]
async fn no_folder_is_asked_for_again_after_a_wait_or_the_end_of_a_page() {
    let world = World::with(|overrides| overrides.limits.items_per_round = 7).await;
    leaves(4).for_each(|path| _ = world.drive.mkdir(&path).unwrap());
    world.drive.mkdir("refused").unwrap();
    world.backup().await;
    world.drive.delete("refused").unwrap();
    let expected = world.live();
    let making = || When::kind(Kind::CreateFolder);
    let refusal = world.graph.inject(making().name("refused"), Fault::status(403));
    let throttle = world.graph.inject(making().percent(20), Fault::throttle(429, 60));

    let result = restore_to(&world, "/back", |_| {}).await;
    assert_eq!((result.folders_created, result.errors.len(), refusal.fired()), (85, 1, 1));
    assert!(throttle.fired() > 0);
    assert_eq!(world.graph.counters().of(Kind::CreateFolder).requests, 86 + throttle.fired());
    assert_eq!(world.drive.contents("back").unwrap(), expected);
}

#[tokio::test]
async fn folders_that_are_made_together_have_their_attempts_counted_apart() {
    let world = World::new().await;
    (0..16).for_each(|number| _ = world.drive.mkdir(&number.to_string()).unwrap());
    back_up_and_start_counting(&world).await;
    // Together they fail more often than one request may.
    let lost =
        world.graph.inject(When::kind(Kind::CreateFolder).skip(1).times(16), Fault::LoseReply);

    let result = restore_to(&world, "/back", |_| {}).await;
    assert_eq!((lost.fired(), result.folders_created, result.errors), (16, 17, vec![]));
}
