//! Files go in, and come back.

use svc_graph_sim::{Content, Kind};
use svc_shared::NoSnapshotReason;
use svc_tests::world::{World, snapshot_id};

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn every_size_strategy_comes_back_byte_for_byte_and_leaves_nothing_behind() {
    let world = World::new().await;
    for size in [0, 1, 4 * MIB, 4 * MIB + 1, 64 * MIB - 1, 64 * MIB, 70 * MIB + 3] {
        world.drive.write(&format!("/sizes/{size}.bin"), Content::generated(size, size)).unwrap();
    }
    world.drive.mkdir("/empty/inside").unwrap();

    assert_eq!(world.backup_exactly().await.summary.files_stored, 7);
    assert_eq!(world.graph.counters().of(Kind::Download).requests, 7);
    for leftovers in ["drive/runs/", "drive/staging/"] {
        assert_eq!(world.keys(leftovers).await, [""; 0]);
    }
}

#[tokio::test]
async fn each_snapshot_is_the_whole_drive_as_it_stood() {
    let world = World::new().await;
    for path in ["/a/one.txt", "/a/deep/two.txt", "/b/three.txt", "/b/sub/four.txt", "/five.txt"] {
        world.drive.write(path, path).unwrap();
    }
    let (first, before) = (snapshot_id(&world.backup_exactly().await), world.live());

    world.drive.rename("/a", "renamed").unwrap();
    world.drive.move_to("/b/three.txt", "/renamed/three.txt").unwrap();
    world.drive.delete("/b").unwrap();
    world.drive.edit("/five.txt", "edited").unwrap();
    world.graph.reset_traffic();
    let second = world.backup_exactly().await.summary;

    assert_eq!((second.files_stored, second.items_moved, second.items_deleted), (1, 2, 3));
    assert_eq!(world.graph.counters().of(Kind::Download).requests, 1);
    assert_eq!(world.restored(&first).await, before);
    assert_eq!(world.backup().await.summary.no_snapshot_reason, Some(NoSnapshotReason::NoChanges));
}
