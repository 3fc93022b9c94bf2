//! Applications that cannot use upload sessions.

use svc_graph_sim::{Content, Fault, Kind, Refusal, TransferOptions, Urls, When};
use svc_shared::RestoreOptions;
use svc_shared::internals::repository::STREAMING_THRESHOLD;
use svc_tests::world::{ADA, World};

use super::{COMMANDS, LONG_AGO, assert_files_have_their_times, back_up_and_attack, count};
use crate::moving::{blob_path, restore_to};

const REFUSALS: [fn(&World); 4] = [
    |_| {},
    |world| world.graph.configure(|options| options.transfer.useless_tokens = false),
    |world| world.graph.configure(|options| options.transfer.urls = Urls::Disabled),
    |world| {
        world.graph.configure(|options| options.transfer = TransferOptions::pre_authenticated());
        world.tenant.set_roles(&["User.Read.All", "Files.ReadWrite.All"]);
    },
];

/// Returns a world in which svc signs in with a secret, and pre-authenticated URLs are retired.
async fn retired_world() -> World {
    World::with(|overrides| {
        overrides.limits.small_upload = 16;
        overrides.limits.files_at_once = 1;
    })
    .await
}

#[tokio::test]
async fn files_go_in_one_request_after_one_failed_try_which_blocks_no_name() {
    for (number, refuse) in REFUSALS.into_iter().enumerate() {
        for (command, has_placeholders) in
            COMMANDS.into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            let world = retired_world().await;
            let original = back_up_and_attack(&world).await;
            let id = world.drive.entry("a/large.docx").unwrap().id;
            world.graph.configure(|options| options.upload.placeholders = has_placeholders);
            world.graph.configure(|options| options.upload.held_names_refuse_renames = true);
            refuse(&world);

            let case = format!("{number} {command:?} {has_placeholders}");
            assert_eq!(command.run(&world).await.warnings, [""; 0], "{case}");
            assert_eq!(
                (world.live(), world.drive.entry("a/large.docx").unwrap().id),
                (original, id),
                "{case}"
            );
            assert_eq!(count(&world, Kind::CreateSession), 1, "{case}");
            assert_files_have_their_times(&world);
        }
    }
}

#[tokio::test]
async fn a_session_that_is_denied_along_with_every_other_write_is_not_held_against_the_app() {
    let world = super::world().await;
    super::back_up(&world, &[("a.bin", super::LARGE)]).await;
    world
        .graph
        .inject(When::kinds([Kind::CreateSession, Kind::Upload]).times(2), Fault::status(403));

    assert_eq!(restore_to(&world, "protected", |_| {}).await.errors.len(), 1);
    assert!(restore_to(&world, "open", |_| {}).await.is_complete());
    assert_eq!(count(&world, Kind::Chunk), 1);
}

#[tokio::test]
async fn a_file_that_is_too_large_to_hold_is_streamed_and_only_if_it_is_sound() {
    let world = retired_world().await;
    let content = Content::generated(STREAMING_THRESHOLD + 5, 1);
    world.drive.write_at("large", content.clone(), LONG_AGO).unwrap();
    world.backup().await;
    world.graph.inject(When::kind(Kind::Upload).once(), Fault::status(401));
    world.graph.inject(When::kind(Kind::Upload).once(), Fault::throttle(503, 30));

    assert!(restore_to(&world, "back", |_| {}).await.is_complete());
    assert_eq!(world.drive.read("back/large").unwrap(), content);
    assert_files_have_their_times(&world);

    let mut blob = std::fs::read(blob_path(&world, &content)).unwrap();
    *blob.last_mut().unwrap() ^= 1;
    std::fs::write(blob_path(&world, &content), blob).unwrap();
    world.graph.reset_traffic();
    let result = restore_to(&world, "damaged", |_| {}).await;
    assert!(result.errors[0].reason.contains("Decryption failed"), "{result:#?}");
    assert_eq!(count(&world, Kind::Upload), 0);
}

#[tokio::test]
async fn an_upload_whose_every_attempt_is_refused_counts_only_if_it_has_arrived() {
    let refused_afterwards = Fault::RefuseAfterwards(Refusal::status(503));
    for (fault, arrives) in [(refused_afterwards, true), (Fault::status(503), false)] {
        let world = retired_world().await;
        world.drive.write_at("notes.txt", "minutes", LONG_AGO).unwrap();
        world.backup().await;
        world.graph.inject(When::kind(Kind::Upload), fault);

        let result = restore_to(&world, "back", |_| {}).await;

        assert_eq!(result.is_complete(), arrives, "{result:#?}");
        assert_eq!(world.drive.read("back/notes.txt").is_ok(), arrives);
        assert_files_have_their_times(&world);
    }
}

#[tokio::test]
async fn a_file_above_250_mb_fails_with_what_to_do_before_it_is_read_and_the_rest_goes_on() {
    let world = retired_world().await;
    let content = Content::generated(250_000_001, 1);
    world.drive.write("huge", content.clone()).unwrap();
    world.drive.write("small", "small").unwrap();
    world.backup().await;
    // Any read of it would now be reported as damage.
    std::fs::remove_file(blob_path(&world, &content)).unwrap();

    for (number, refuse) in REFUSALS.into_iter().enumerate() {
        refuse(&world);
        let svc = world.connect(|_, _| {}).await.unwrap();
        let mut options = RestoreOptions::new("latest");
        options.destination = Some(number.to_string());
        let result = svc.drive().restore(ADA, options).await.unwrap();

        assert_eq!(
            Vec::from_iter(world.drive.contents(&number.to_string()).unwrap().into_keys()),
            ["small"]
        );
        let error = &result.errors[0];
        let advice = ["above 250 MB", "certificate", "Sites.ReadWrite.All"];
        assert!(
            error.path == "/huge" && advice.iter().all(|part| error.reason.contains(part)),
            "{result:#?}"
        );
    }
}
