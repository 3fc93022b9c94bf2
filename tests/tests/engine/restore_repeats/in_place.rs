//! Restoring over files that are still there.

use jiff::Timestamp;
use svc_graph_sim::{Content, Fault, Kind, OfficeOverwrites, Quirks, When};
use svc_shared::{Conflict, RestoreResult};
use svc_tests::world::{ADA, World, fill, in_tiny_steps};

use super::{back_up_files, in_place, paths_in};
use crate::moving::{MIB, restore_to, uploads};

/// Restores in place, and checks that a dry run predicts the result.
async fn restore_in_place(world: &World, conflict: Conflict) -> RestoreResult {
    let mut options = in_place();
    options.conflict_behavior = conflict;
    options.dry_run = true;
    let plan = world.svc.drive().restore(ADA, options.clone()).await.unwrap();
    options.dry_run = false;
    let result = world.svc.drive().restore(ADA, options).await.unwrap();
    let figures = |it: &RestoreResult| {
        [it.files_restored, it.files_unchanged, it.files_renamed, it.files_not_restored]
    };
    assert_eq!(figures(&plan), figures(&result));
    result
}

#[tokio::test]
async fn after_one_deletion_one_file_is_uploaded_in_every_mode() {
    let world = World::new().await;
    fill(&world.drive, &["protected.docx"]);
    world
        .drive
        .set_quirks("protected.docx", Quirks { listed_size: Some(3), ..Quirks::default() })
        .unwrap();
    back_up_files(&world, 20).await;
    let original = world.live();
    for conflict in [Conflict::Rename, Conflict::Replace, Conflict::Fail] {
        world.drive.delete("0/0.txt").unwrap();
        world.graph.reset_traffic();
        let result = restore_in_place(&world, conflict).await;

        assert_eq!(
            (result.files_restored, result.files_unchanged, result.is_complete()),
            (1, 20, true)
        );
        assert_eq!(
            (&world.live(), uploads(&world), world.graph.counters().of(Kind::Download).requests),
            (&original, 1, 0)
        );
    }
}

#[tokio::test]
async fn an_upload_whose_reply_is_lost_is_found_although_its_repeat_is_refused() {
    let world = World::new().await;
    world.drive.write("plans/a.docx", "plan").unwrap();
    world.backup().await;
    let original = world.live();
    world.drive.delete("plans").unwrap();
    world.graph.configure(|options| {
        options.upload.rewrite_office_files = false;
        options.upload.office_overwrites = OfficeOverwrites::AllFail;
    });
    let loss = world.graph.inject(When::kind(Kind::Upload).once(), Fault::LoseReply);
    let mut options = in_place();
    options.conflict_behavior = Conflict::Replace;
    let result = world.svc.drive().restore(ADA, options).await.unwrap();

    assert_eq!((loss.fired(), result.files_restored, result.is_complete()), (1, 1, true));
    assert_eq!(world.live(), original);
}

#[tokio::test]
async fn a_folder_that_is_found_on_the_second_try_does_not_pass_for_a_new_one() {
    let world = World::new().await;
    fill(&world.drive, &["plans/a.txt", "plans/b.txt"]);
    world.backup().await;
    let original = world.live();
    let refusal = world.graph.inject(When::kind(Kind::CreateFolder).once(), Fault::status(503));
    let result = world.svc.drive().restore(ADA, in_place()).await.unwrap();

    assert_eq!((refusal.fired(), result.files_unchanged), (1, 2));
    assert_eq!(world.live(), original);
}

#[tokio::test]
async fn a_file_that_was_copied_back_is_unchanged_and_one_that_only_has_the_hash_is_not() {
    let world = World::with(in_tiny_steps).await;
    // Bytes that are 160 apart land on the same bits of Graph's hash.
    let text = |first: char, last: char| format!("{first}{}{last}", "-".repeat(159));
    let time = Timestamp::from_second(1_000_000).unwrap();
    let copies = [
        ("large", Content::generated(5 * MIB, 1)),
        ("empty", "".into()),
        ("unhashed", "text".into()),
    ];
    world.drive.write_at("swapped", text('a', 'b'), time).unwrap();
    for (name, content) in &copies {
        world.drive.write(name, content.clone()).unwrap();
    }
    let original = world.live();
    world.backup().await;
    world.drive.write_at("swapped", text('b', 'a'), time).unwrap();
    for (name, content) in copies {
        world.drive.delete(name).unwrap();
        world.drive.write_at(name, content, time).unwrap();
    }
    world.drive.set_quirks("unhashed", Quirks { no_hash: true, ..Quirks::default() }).unwrap();
    world.skip_days(1);

    let result = restore_in_place(&world, Conflict::Replace).await;
    assert_eq!((result.files_restored, result.files_unchanged, world.live()), (1, 3, original));
}

#[tokio::test]
async fn a_second_restore_finds_the_numbered_copy_that_the_first_has_made() {
    let world = World::new().await;
    for name in ["a.txt", "a 1.txt"] {
        world.drive.write(name, "text").unwrap();
    }
    world.backup().await;
    world.drive.edit("a.txt", "edited").unwrap();

    assert_eq!(restore_in_place(&world, Conflict::Rename).await.files_renamed, 1);
    let second = restore_in_place(&world, Conflict::Rename).await;
    assert_eq!(paths_in(&world, "/"), ["a 1.txt", "a 2.txt", "a.txt"]);
    assert!(
        second.files_unchanged == 2 && second.warnings[0].contains("beside it as a 2.txt"),
        "{second:#?}"
    );
}

#[tokio::test]
async fn files_of_one_path_do_not_overwrite_each_other_however_far_apart_they_are_planned() {
    let world = World::new().await;
    let at = |second| Timestamp::from_second(second).unwrap();
    // The newest is neither the first nor the last to be made, and the folders share a name too.
    for (content, second) in [("old", 2), ("newest", 3), ("oldest", 1)] {
        if world.drive.exists("folder") {
            world.drive.delete_without_tombstone("folder").unwrap();
        }
        world.drive.write_at("folder/a.txt", content, at(second)).unwrap();
        fill(&world.drive, &[&format!("folder/{content} 1"), &format!("folder/{content} 2")]);
        world.backup().await;
    }
    world.drive.write("folder/a (duplicate).txt", "its own").unwrap();
    world.backup().await;
    let svc = world.connect(|_, overrides| in_tiny_steps(overrides)).await.unwrap();
    let mut options = super::latest();
    options.conflict_behavior = Conflict::Replace;
    let result = svc.drive().restore(ADA, options).await.unwrap();

    let read = |name: &str| {
        world.drive.read(&format!("{}/folder/{name}.txt", result.destination)).unwrap()
    };
    assert_eq!([read("a"), read("a (duplicate)")], ["newest".into(), "its own".into()]);
    let others = [read("a (duplicate 2)"), read("a (duplicate 3)")];
    assert!(others.contains(&"old".into()) && others.contains(&"oldest".into()), "{others:?}");
    assert_eq!((result.files_restored, result.warnings.len()), (10, 2), "{result:#?}");
}

#[tokio::test]
async fn a_drive_that_goes_into_a_folder_does_not_overwrite_the_files_of_that_folder() {
    let world = World::new().await;
    world.drive.write("Archive/a.txt", "the folder's").unwrap();
    world.skip_days(1);
    world.ada.add_drive("Archive").write("a.txt", "the drive's").unwrap();
    world.backup().await;

    restore_to(&world, "back", |options| options.conflict_behavior = Conflict::Replace).await;
    assert_eq!(world.drive.read("back/Archive/a.txt").unwrap(), "the folder's".into());
    assert_eq!(world.drive.read("back/Archive/a (duplicate).txt").unwrap(), "the drive's".into());
}

#[tokio::test]
async fn a_file_of_another_drive_is_not_unchanged_for_having_the_same_id() {
    let world = World::new().await;
    let bob = world.tenant.add_user("bob@example.com").drive();
    assert_eq!(world.drive.write("a.txt", "Ada's").unwrap(), bob.write("a.txt", "Bob's").unwrap());
    world.backup().await;

    let result =
        restore_to(&world, "/", |options| options.target = Some("bob@example.com".into())).await;
    assert_eq!((result.files_unchanged, bob.read("a 1.txt").unwrap()), (0, "Ada's".into()));
}
