//! Uploads whose requests fail, or whose replies are lost.

use std::time::Duration;

use jiff::Timestamp;
use svc_graph_sim::{Content, Fault, Kind, Refusal, When};
use svc_shared::{Conflict, RestoreOptions};
use svc_tests::world::{ADA, World};

use crate::moving::{MIB, for_file, requests, restore_to};

const ONE_CHUNK: u64 = 4 * MIB + 1;
const TWO_CHUNKS: u64 = 10 * MIB + 1000;

fn names_in(world: &World, folder: &str) -> Vec<String> {
    world.drive.contents(folder).unwrap().into_keys().collect()
}

/// Has someone else write a file into `back` after the restore has looked there, and before its
/// upload arrives.
fn take_name_at_the_last_moment(world: &World, name: &str, content: Content, modified: Timestamp) {
    let (drive, path) = (world.drive.clone(), format!("back/{name}"));
    world.graph.before(
        for_file(When::kinds([Kind::Upload, Kind::CreateSession]), name).once(),
        move |_| {
            drive.write_at(&path, content.clone(), modified).unwrap();
        },
    );
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_copy_even_of_a_rewritten_file_or_after_a_pause() {
    let world = World::with_certificate(|_| {}).await;
    world.graph.configure(|options| options.upload.rewrite_office_files = true);
    for (name, size) in
        [("a.bin", 9), ("a.docx", 9), ("empty", 0), ("b.bin", ONE_CHUNK), ("b.docx", ONE_CHUNK)]
    {
        world.drive.write(&format!("folder/{name}"), Content::generated(size, 1)).unwrap();
    }
    let (expected, names) = (names_in(&world, "/"), names_in(&world, "folder"));
    world.backup().await;
    for (folder, conflict, has_hashes, pauses) in [
        ("plain", Conflict::Rename, true, 0),
        ("paused", Conflict::Rename, true, 1),
        ("unhashed", Conflict::Rename, false, 0),
        ("fail", Conflict::Fail, true, 0),
        ("replace", Conflict::Replace, true, 0),
    ] {
        world.graph.configure(|options| options.hashes = has_hashes);
        world.graph.inject(When::kind(Kind::CreateFolder).name("folder").once(), Fault::LoseReply);
        for name in &names {
            world.graph.inject(
                for_file(When::kinds([Kind::Upload, Kind::Chunk]), name).once(),
                Fault::LoseReply,
            );
            world.graph.inject(
                for_file(When::kind(Kind::Item), name).times(pauses),
                Fault::throttle(429, 30),
            );
        }
        let result =
            restore_to(&world, folder, |options| options.conflict_behavior = conflict).await;
        world.graph.clear_rules();

        assert_eq!(names_in(&world, folder), expected, "{folder}");
        assert_eq!((result.files_restored, result.folders_created), (5, 2), "{result:#?}");
    }
}

#[tokio::test]
async fn someone_elses_file_is_not_taken_for_a_lost_upload() {
    let world = World::new().await;
    let cases = [
        ("a.txt", Fault::Disconnect),
        ("old.docx", Fault::Disconnect),
        ("new.docx", Fault::status(429)),
    ];
    for (name, fault) in cases {
        world.drive.write(name, "ours").unwrap();
        world.graph.inject(When::kind(Kind::Upload).name(name).once(), fault);
    }
    world.backup().await;
    world.clock.skip(Duration::from_secs(600));
    world.drive.write("back/old.docx", "them").unwrap();
    world.clock.skip(Duration::from_secs(600));
    for name in ["a.txt", "new.docx"] {
        take_name_at_the_last_moment(&world, name, "them".into(), world.graph.now());
    }

    assert_eq!(restore_to(&world, "/back", |_| {}).await.files_restored, 3);
    for name in ["back/a 1.txt", "back/old 1.docx", "back/new 1.docx"] {
        assert_eq!(world.drive.read(name).unwrap(), "ours".into());
    }
}

#[tokio::test]
async fn a_chunk_that_arrived_unseen_gets_416_and_the_session_goes_on_from_where_it_is() {
    let world = World::with_certificate(|_| {}).await;
    world.drive.write("a.bin", Content::generated(TWO_CHUNKS, 1)).unwrap();
    world.backup().await;
    for (number, (skip, fault)) in [
        (0, Fault::LoseReply),
        (0, Fault::RefuseAfterwards(Refusal::status(500))),
        (0, Fault::KeepPartOfChunk(MIB + 1)),
        (1, Fault::KeepPartOfChunk(10)),
    ]
    .into_iter()
    .enumerate()
    {
        world.graph.reset_traffic();
        world.graph.inject(When::kind(Kind::Chunk).skip(skip).once(), fault);
        restore_to(&world, &number.to_string(), |_| {}).await;

        assert_eq!(
            world.drive.read(&format!("{number}/a.bin")).unwrap(),
            world.drive.read("a.bin").unwrap()
        );
        assert!(
            requests(&world, Kind::Chunk, "a.bin").iter().any(|chunk| chunk.status == Some(416))
        );
        assert_eq!(world.graph.counters().of(Kind::CreateSession).requests, 1);
    }
}

#[tokio::test]
async fn a_session_that_vanishes_is_begun_again_and_one_that_fails_is_cancelled() {
    let world = World::with_certificate(|_| {}).await;
    for name in ["blinks", "vanishes", "failing", "refused", "never there"] {
        world.drive.write(name, Content::generated(ONE_CHUNK, 1)).unwrap();
    }
    world.backup().await;
    let chunk = |name| for_file(When::kind(Kind::Chunk), name);
    world.graph.inject(chunk("blinks").once(), Fault::status(404));
    world.graph.inject(chunk("vanishes").times(2), Fault::status(404));
    world.graph.inject(chunk("failing"), Fault::status(503));
    world.graph.inject(chunk("refused"), Fault::status(400));
    world.graph.inject(chunk("never there"), Fault::status(404));
    let result = restore_to(&world, "/back", |_| {}).await;

    assert_eq!((result.errors.len(), world.graph.open_upload_sessions()), (1, 0));
    // A file whose sessions all fail at the first chunk is small enough for a single request.
    assert_eq!(names_in(&world, "back"), ["blinks", "failing", "never there", "vanishes"]);
    assert_eq!(
        ["blinks", "vanishes"].map(|name| requests(&world, Kind::CreateSession, name).len()),
        [1, 2]
    );
    for (name, attempts) in [("failing", 12), ("refused", 1), ("never there", 6)] {
        assert_eq!(requests(&world, Kind::Chunk, name).len(), attempts, "{name}");
    }
}

#[tokio::test]
async fn a_name_that_is_taken_during_a_session_ends_in_a_rename_with_no_second_upload() {
    let world = World::with_certificate(|_| {}).await;
    world.graph.configure(|options| options.upload.late_conflicts = true);
    world.drive.write("a.bin", Content::generated(ONE_CHUNK, 1)).unwrap();
    world.backup().await;
    let pause = world.graph.inject(When::kind(Kind::Update).once(), Fault::throttle(429, 30));
    take_name_at_the_last_moment(&world, "a.bin", "theirs".into(), world.graph.now());

    assert_eq!(restore_to(&world, "/back", |_| {}).await.errors, []);
    assert_eq!(names_in(&world, "back"), ["a 1.bin", "a.bin"]);
    assert_eq!((pause.fired(), world.graph.counters().of(Kind::Chunk).requests), (1, 1));
}

#[tokio::test]
async fn a_full_drive_ends_the_restore_at_once_and_leaves_no_session_of_any_file() {
    let world = World::with_certificate(|overrides| overrides.limits.files_at_once = 1).await;
    for name in ["a", "b", "c"] {
        world.drive.write(name, Content::generated(ONE_CHUNK, 1)).unwrap();
    }
    world.backup().await;
    // The first file is waiting for its next attempt, with its session open, when the second finds
    // the drive full.
    world.graph.inject(When::kind(Kind::Chunk).once(), Fault::throttle(500, 60));
    world.drive.set_capacity(Some(3 * ONE_CHUNK));
    let error = world.svc.drive().restore(ADA, RestoreOptions::new("latest")).await.unwrap_err();

    assert!(error.to_string().contains("The target drive is full"), "{error}");
    assert_eq!(
        (world.graph.counters().of(Kind::Chunk).requests, world.graph.open_upload_sessions()),
        (2, 0)
    );
}

#[tokio::test]
async fn with_a_fifth_of_requests_failing_a_restore_makes_each_file_exactly_once() {
    let world = World::new().await;
    for number in 0..100 {
        world
            .drive
            .write(&format!("{}/{}/{number}.txt", number % 3, number % 7), format!("file {number}"))
            .unwrap();
    }
    let original = world.drive.listing();
    world.backup().await;
    let failures = [
        world.graph.fail_randomly(10, 20),
        world.graph.inject(When::graph().percent(10), Fault::LoseReply),
    ];
    let result = restore_to(&world, "/back", |_| {}).await;

    assert!(failures.iter().all(|rule| rule.fired() > 5));
    assert_eq!((result.files_restored, result.is_complete()), (100, true), "{result:#?}");
    let restored = world.drive.listing_under("back").unwrap();
    assert!(restored.keys().eq(original.keys()), "{:#?}", restored.keys());
    for (back, file) in
        restored.values().zip(original.values()).filter(|(_, file)| file.content.is_some())
    {
        assert_eq!((&back.content, back.modified), (&file.content, file.modified));
    }
}

#[tokio::test]
async fn a_new_document_is_only_taken_for_a_lost_upload_if_nothing_speaks_against_it_and_keeps_its_times()
 {
    let world = World::new().await;
    let names = ["larger.docx", "dated.docx", "a 1.docx", "alike.docx"];
    for name in names {
        world.drive.write(name, "ours").unwrap();
        world.graph.inject(When::kind(Kind::Upload).name(name).once(), Fault::Disconnect);
    }
    world.drive.write("a.docx", "could have become a 1.docx").unwrap();
    world.backup().await;
    take_name_at_the_last_moment(
        &world,
        "larger.docx",
        Content::generated(200_000, 1),
        world.graph.now(),
    );
    take_name_at_the_last_moment(&world, "dated.docx", "them".into(), Timestamp::UNIX_EPOCH);
    for name in ["a 1.docx", "alike.docx"] {
        take_name_at_the_last_moment(&world, name, "them".into(), world.graph.now());
    }

    let result = restore_to(&world, "/back", |_| {}).await;
    for name in ["back/larger 1.docx", "back/dated 1.docx", "back/a 1 1.docx"] {
        assert_eq!(world.drive.read(name).unwrap(), "ours".into());
    }
    assert!(
        result.is_complete() && result.warnings[0].starts_with("/alike.docx is taken to have"),
        "{result:#?}"
    );
    assert!(requests(&world, Kind::Update, "alike.docx").is_empty());
}
