//! Restores and rollbacks that Graph does not let write.

use svc_graph_sim::{Fault, Kind, When};
use svc_shared::{BackupOptions, Error, ErrorKind, RestoreOptions, RestoreVersionOptions, RollbackOptions};
use svc_tests::world::{ADA, World, fill, in_tiny_steps};

use crate::moving::restore_to;

const READ_ONLY: &[&str] = &["Files.Read.All", "Sites.Read.All", "User.Read.All"];

fn in_place() -> RestoreOptions {
    let mut options = RestoreOptions::new("latest");
    options.in_place = true;
    options
}

#[track_caller]
fn assert_names_the_grant(error: Error) {
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    assert!(error.to_string().contains("Add Files.ReadWrite.All"), "{error}");
}

#[tokio::test]
async fn every_way_of_writing_fails_and_names_the_grant() {
    let world = World::new().await;
    fill(&world.drive, &["a.txt"]);
    world.backup().await;
    world.drive.rename("a.txt", "b.txt").unwrap();
    world.tenant.set_roles(READ_ONLY);

    let drive = world.svc.drive();
    assert_names_the_grant(drive.restore(ADA, RestoreOptions::new("latest")).await.unwrap_err());
    assert_names_the_grant(drive.restore(ADA, in_place()).await.unwrap_err());
    assert_names_the_grant(
        drive.restore_version(ADA, RestoreVersionOptions::version("a.txt", "1.0")).await.unwrap_err(),
    );
    assert_names_the_grant(drive.rollback(ADA, RollbackOptions::new("latest")).await.unwrap_err());
}

#[tokio::test]
async fn a_long_restore_stops_soon_unless_some_writes_go_through() {
    let world = World::new().await;
    (0..40).for_each(|number| fill(&world.drive, &[&format!("{number}.txt")]));
    world.backup().await;
    let svc = world.connect(|_, overrides| in_tiny_steps(overrides)).await.unwrap();

    let rule = world.graph.inject(When::kind(Kind::Upload), Fault::status(403));
    assert_names_the_grant(svc.drive().restore(ADA, in_place()).await.unwrap_err());
    assert!((10..30).contains(&rule.fired()), "{}", rule.fired());

    world.graph.clear_rules();
    world.graph.inject(When::kind(Kind::Upload).skip(1), Fault::status(403));
    let result = restore_to(&world, "/", |options| options.conflict_behavior = svc_shared::Conflict::Replace).await;
    assert_eq!((result.files_restored, result.errors.len()), (1, 39));
    assert!(result.errors[0].reason.contains("Files.ReadWrite.All"), "{result:#?}");
}

#[tokio::test]
async fn one_library_or_folder_that_is_read_only_holds_back_no_other() {
    let world = World::with(in_tiny_steps).await;
    let site = world.tenant.add_site("works");
    (0..14).for_each(|number| fill(&site.drive(), &[&format!("folder/{number}.txt")]));
    fill(&site.add_library("Open"), &["a.txt"]);
    world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap();
    world.graph.inject(When::kind(Kind::CreateFolder).drive(&site.drive()), Fault::status(403));

    for options in [RestoreOptions::new("latest"), in_place()] {
        let result = world.svc.site().restore(&site.url(), options).await.unwrap();
        assert_eq!((result.files_restored, result.files_not_restored), (1, 14), "{result:#?}");
    }
    world.tenant.set_roles(READ_ONLY);
    assert_names_the_grant(world.svc.site().restore(&site.url(), RestoreOptions::new("latest")).await.unwrap_err());
}
