//! A restore of versions that is limited to a path, which may be a file's or a folder's.

use svc_graph_sim::Kind;
use svc_shared::{ErrorKind, RestoreVersionOptions};
use svc_tests::world::{ADA, World, fill};

#[tokio::test]
async fn a_path_takes_a_file_or_a_folder_by_name_or_id_and_one_file_needs_no_listing() {
    let world = World::new().await;
    let paths = ["a/one.txt", "a/two.txt", "b/three.txt", "four.txt", "five.txt"];
    fill(&world.drive, &paths);
    world.backup().await;
    world.skip_days(1);
    let cutoff = world.graph.now();
    world.skip_days(1);
    for path in paths {
        world.drive.edit(path, "spoilt").unwrap();
    }
    world.backup().await;
    // Only a snapshot in the middle has this name.
    world.drive.rename("five.txt", "briefly.txt").unwrap();
    world.backup().await;
    world.drive.rename("briefly.txt", "five.txt").unwrap();
    world.backup().await;
    let restore = async |path: &str| {
        let mut options = RestoreVersionOptions::before(cutoff);
        (options.path, options.in_place) = (Some(path.into()), true);
        world.svc.drive().restore_version(ADA, options).await
    };

    let id = |path| world.drive.entry(path).unwrap().id;
    for (path, files, is_listed) in [
        ("/A/One.txt", &["a/one.txt"][..], false),
        ("/a", &["a/two.txt"], true),
        (&id("b"), &["b/three.txt"], true),
        (&id("four.txt"), &["four.txt"], false),
        ("briefly.txt", &["five.txt"], false),
    ] {
        let mut expected = world.live();
        expected.extend(files.iter().map(|&file| (file.to_owned(), Some(file.into()))));
        world.graph.reset_traffic();
        assert!(restore(path).await.unwrap().is_complete());
        assert_eq!(world.live(), expected, "{path}");
        assert_eq!(world.graph.counters().of(Kind::Delta).requests > 0, is_listed, "{path}");
    }
    for path in ["/nothing", ""] {
        assert_eq!(restore(path).await.unwrap_err().kind(), ErrorKind::NotFound, "{path:?}");
    }
}
