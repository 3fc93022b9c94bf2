//! Downloads that break, are misreported, expire or change on the way.

use std::time::Duration;

use svc_graph_sim::{Content, Fault, Kind, Quirks, Refusal, TransferOptions, When};
use svc_tests::world::World;

use crate::moving::{MIB, download_of, reason, requests};

const RANGED: u64 = 4 * MIB + 1000;

async fn pre_authenticated() -> World {
    let world = World::new().await;
    world.graph.configure(|options| options.transfer = TransferOptions::pre_authenticated());
    world
}

fn ranges(world: &World, name: &str) -> Vec<String> {
    requests(world, Kind::Download, name)
        .into_iter()
        .map(|request| request.range.unwrap_or_default())
        .collect()
}

#[tokio::test]
async fn a_response_that_fails_a_check_fails_its_file_alone_until_the_next_run() {
    let world = World::new().await;
    let range = |text: &str| Fault::ContentRange(Some(text.into()));
    let cases = [
        ("short.bin", RANGED, Fault::ShortBody(MIB), "not as long as its Content-Range"),
        ("no range.bin", RANGED, Fault::ContentRange(None), "not the range asked for"),
        ("odd range.bin", RANGED, range("all of it"), "not the range asked for"),
        (
            "open range.bin",
            RANGED,
            range(&format!("bytes 0-{}/*", RANGED - 1)),
            "not the range asked for",
        ),
        (
            "other range.bin",
            RANGED,
            range(&format!("bytes 1-{RANGED}/{}", RANGED + 1)),
            "not the range asked for",
        ),
        ("restart.bin", RANGED, Fault::IgnoreRange, "stopped honouring Range"),
        ("page.txt", 100, Fault::HtmlPage, "a web page"),
        ("page.html", 100, Fault::HtmlPage, "a web page"),
        ("infected.txt", 100, Fault::Header("x-virus-infected", "Virus".into()), "malwareDetected"),
        ("locked.txt", 100, Fault::status(423), "resourceLocked"),
    ];
    world.drive.write("sound.txt", "sound").unwrap();
    world.graph.inject(download_of("restart.bin").once(), Fault::CutAfter(MIB));
    for (seed, (name, size, fault, _)) in (0..).zip(cases.clone()) {
        world.drive.write(name, Content::generated(size, seed)).unwrap();
        world.graph.inject(download_of(name), fault);
    }
    let result = world.backup().await;
    for (name, _, _, expected) in cases {
        assert!(reason(&result, name).contains(expected), "{name}: {result:#?}");
    }
    assert_eq!(world.keys("drive/data/").await.len(), 1);

    world.graph.clear_rules();
    world.drive.delete("infected.txt").unwrap();
    world.backup_exactly().await;
}

#[tokio::test]
async fn a_passing_fault_leaves_no_mark_on_what_is_stored() {
    let world = World::new().await;
    let faults = [
        Fault::Disconnect,
        Fault::CutHalfway,
        Fault::Corrupt,
        Fault::ShortBody(10),
        Fault::HtmlPage,
        Fault::status(400),
        Refusal::status(502).html().into(),
        Refusal::status(509).empty().into(),
    ];
    for (seed, fault) in (0..).zip(faults) {
        world.drive.write(&format!("{seed}.bin"), Content::generated(1000, seed)).unwrap();
        world.graph.inject(download_of(&format!("{seed}.bin")).once(), fault);
    }
    assert_eq!(world.backup_exactly().await.summary.warnings, [""; 0]);
}

#[tokio::test]
async fn a_download_is_one_long_response_and_resumes_from_the_last_good_byte() {
    let world =
        World::with(|overrides| overrides.limits.stall_budget = Duration::from_secs(2)).await;
    let resumed = ["bytes=0-", "bytes=1048576-"];
    let cases = [
        ("whole", vec![], &["bytes=0-"][..]),
        ("ignored", vec![Fault::IgnoreRange], &["bytes=0-"]),
        ("cut", vec![Fault::CutAfter(MIB)], &resumed),
        ("stalled", vec![Fault::StallAfter(MIB)], &resumed),
        (
            "page between",
            vec![Fault::CutAfter(MIB), Fault::HtmlPage],
            &[resumed[0], resumed[1], resumed[1]],
        ),
    ];
    for (seed, (name, faults, _)) in (0..).zip(cases.clone()) {
        world.drive.write(name, Content::generated(RANGED, seed)).unwrap();
        faults
            .into_iter()
            .for_each(|fault| drop(world.graph.inject(download_of(name).once(), fault)));
    }
    world.backup_exactly().await;
    for (name, _, expected) in cases {
        assert_eq!(ranges(&world, name), expected, "{name}");
    }
}

#[tokio::test]
async fn an_expired_url_is_renewed_as_often_as_progress_is_made_and_a_token_too() {
    let world = pre_authenticated().await;
    world.drive.write("long.bin", Content::generated(16 * MIB, 1)).unwrap();
    let graph = world.graph.clone();
    world.graph.inject(download_of("long.bin"), Fault::CutAfter(2 * MIB));
    world.graph.after_bytes(download_of("long.bin"), MIB, move |_| {
        graph.expire_download_urls();
        graph.expire_tokens();
    });
    assert!(world.backup().await.healthy);
    world.graph.clear_rules();

    let renewals = requests(&world, Kind::Content, "long.bin");
    assert_eq!(renewals.iter().filter(|request| request.status == Some(302)).count(), 7);
    assert!(world.graph.counters().of(Kind::Token).requests >= 8);
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn a_url_that_is_missing_refused_or_failing_gives_way_to_the_content_endpoint() {
    let world = pre_authenticated().await;
    for (name, status, times) in
        [("expired", 403, 1), ("failing", 503, 5), ("never valid", 401, 99)]
    {
        world.drive.write(name, name).unwrap();
        world.graph.inject(download_of(name).times(times), Fault::status(status));
    }
    let result = world.backup().await;
    assert_eq!(
        (result.summary.errors, reason(&result, "never valid")),
        (1, "HTTP 401 -- unauthenticated")
    );

    world.graph.clear_rules();
    world.graph.configure(|options| options.delta.download_urls = false);
    world.drive.write("unlisted", "unlisted").unwrap();
    world.backup_exactly().await;
    for name in ["expired", "failing", "never valid", "unlisted"] {
        assert_eq!(requests(&world, Kind::Content, name).len(), 1, "{name}");
    }
}

#[tokio::test]
async fn an_edit_in_mid_download_never_splices_two_revisions_even_of_equal_size() {
    let world = World::new().await;
    world.graph.configure(|options| options.hashes = false);
    for (name, size, new_size) in [
        ("equal", RANGED, RANGED),
        ("longer", RANGED, RANGED + 1),
        ("shorter", RANGED, 5),
        ("small", 9000, 9000),
    ] {
        world.drive.write(name, Content::generated(size, 1)).unwrap();
        let drive = world.drive.clone();
        world.graph.inject(download_of(name).once(), Fault::CutHalfway);
        world.graph.after(download_of(name).once(), move |_| {
            drive.edit(name, Content::generated(new_size, 2)).unwrap()
        });
    }
    assert_eq!(world.backup_exactly().await.summary.warnings, [""; 0]);
}

#[tokio::test]
async fn a_file_that_is_emptied_deleted_or_never_still_after_its_listing_is_taken_as_it_is() {
    let world = World::new().await;
    for name in ["emptied", "deleted", "restless"] {
        world.drive.write(name, Content::generated(RANGED, 1)).unwrap();
    }
    let [emptied, deleted, restless] = [(); 3].map(|()| world.drive.clone());
    world
        .graph
        .before(download_of("emptied").once(), move |_| emptied.edit("emptied", "").unwrap());
    world.graph.before(download_of("deleted").once(), move |_| deleted.delete("deleted").unwrap());
    world.graph.before(download_of("restless"), move |request| {
        restless.edit("restless", &*request.target).unwrap()
    });
    let result = world.backup().await;
    assert_eq!(
        (result.summary.errors, reason(&result, "restless")),
        (1, "it kept changing, or breaking off, while it was downloaded")
    );

    world.graph.clear_rules();
    world.backup_exactly().await;
}

#[tokio::test]
async fn a_misreported_file_is_stored_as_served_with_a_warning_and_not_fetched_again() {
    let world = World::new().await;
    let sized = |size| Quirks { listed_size: Some(size), ..Quirks::default() };
    let cases = [
        ("longer.docx", sized(10)),
        ("live photo.heic", sized(9 * MIB)),
        ("listed empty.html", sized(0)),
        (
            "other hash.xlsx",
            Quirks {
                listed_hash: Some("YRDDGAAAAAAAAAAAAwAAAAAAAAA=".into()),
                ..Quirks::default()
            },
        ),
    ];
    for (seed, (name, quirks)) in (0..).zip(cases.clone()) {
        world.drive.write(name, Content::generated(5000, seed)).unwrap();
        world.drive.set_quirks(name, quirks).unwrap();
    }
    let result = world.backup_exactly().await;
    assert_eq!(result.snapshot.unwrap().total_bytes, 4 * 5000);
    for (name, _) in cases {
        assert!(result.summary.warnings.iter().any(|warning| warning.starts_with(name)), "{name}");
        world.drive.touch(name).unwrap();
    }
    world.graph.reset_traffic();
    world.backup().await;
    assert_eq!(world.graph.counters().of(Kind::Download).requests, 0);
}

#[tokio::test]
async fn bytes_that_differ_each_time_are_only_believed_from_one_whole_response_of_an_unlisted_length()
 {
    let world = World::new().await;
    for (name, listed_size) in [("protected", Some(10)), ("pieced", Some(10)), ("garbled", None)] {
        world.drive.write(name, Content::generated(5000, 1)).unwrap();
        world
            .drive
            .set_quirks(name, Quirks { listed_size, varying_content: true, ..Quirks::default() })
            .unwrap();
    }
    world.graph.inject(When::content().name("pieced").skip(1).once(), Fault::CutHalfway);
    let result = world.backup().await;

    assert_eq!((result.summary.files_stored, result.summary.warnings.len()), (1, 1));
    for name in ["pieced", "garbled"] {
        assert!(reason(&result, name).contains("two downloads differ"));
    }
}
