//! How a backup handles the changes that delta lists.

use jiff::Timestamp;
use svc_graph_sim::{Fault, KeptTags, Kind, Options, Quirks, When};
use svc_shared::internals::format::Change;
use svc_shared::{BackupResult, ChangeType, NoSnapshotReason, RollbackOptions};
use svc_tests::world::{ADA, World, fill, in_tiny_steps, snapshot_id};

async fn changes(world: &World, result: &BackupResult) -> Vec<Change> {
    let repository = world.repository(&result.owner).await;
    let manifest = repository.manifest(&snapshot_id(result)).await.unwrap();
    manifest.changes.page(&repository, 0).await.unwrap().unwrap()
}

/// Takes Ada's drive, which has to be empty, through every kind of change and back to empty.
async fn live_through_every_change(world: &World, case: &str) {
    let drive = &world.drive;
    fill(drive, &["/a/one", "/a/deep/two", "/b/three", "/b/sub/four", "/left", "/right"]);
    drive.mkdir("/empty/inside").unwrap();
    drive.add_notebook("/notes").unwrap();
    drive.add_shortcut("/shortcut", drive, "/a").unwrap();
    let (first, downloads) = world.count_downloads(world.backup()).await;
    assert_eq!(
        (first.healthy, downloads, first.snapshot.unwrap().total_files),
        (true, 6, 6),
        "{case}"
    );

    drive.delete("/shortcut").unwrap();
    drive.move_to("/a", "/empty/inside/moved").unwrap();
    drive.move_to("/b/three", "/three").unwrap();
    drive.delete("/b").unwrap();
    for (from, to) in [("/left", "aside"), ("/right", "left"), ("/aside", "right")] {
        drive.rename(from, to).unwrap();
    }
    drive.delete("/empty/inside/moved/one").unwrap();
    drive.write("/empty/inside/moved/one", "made again").unwrap();
    drive.write("/brief", "never seen").unwrap();
    drive.delete("/brief").unwrap();
    let status = world.svc.drive().check_status(ADA).await.unwrap();
    assert!(status.total_pending_changes() >= 7, "{case}: {status:?}");
    let (second, downloads) = world.count_downloads(world.backup()).await;
    let summary = &second.summary;
    assert_eq!((downloads, summary.items_moved, summary.items_deleted), (1, 4, 4), "{case}");
    assert_eq!((&summary.warnings, second.snapshot.unwrap().total_files), (&vec![], 5), "{case}");
    assert_eq!(world.restored("latest").await, world.live(), "{case}");

    for path in world.live().keys().filter(|path| !path.contains('/')) {
        drive.delete(path).unwrap();
    }
    let emptied = world.backup().await.snapshot.unwrap();
    assert_eq!((emptied.total_files, emptied.total_bytes), (0, 0), "{case}");
}

#[tokio::test]
async fn paths_follow_from_the_tree_and_moves_download_nothing_however_delta_behaves() {
    type Choice = fn(&mut Options);
    let cases: [(&str, Choice); 9] = [
        ("default", |_| {}),
        ("one a page", |options| options.delta.max_page_size = 1),
        ("no ancestors", |options| {
            (options.delta.ancestors, options.delta.max_page_size) = (false, 2)
        }),
        ("parents first, paths", |options| {
            (options.delta.parents_first, options.delta.paths) = (true, true)
        }),
        ("cTags, no hashes", |options| (options.delta.ctags, options.hashes) = (true, false)),
        ("child tombstones", |options| {
            (options.delta.child_tombstones, options.delta.max_page_size) = (true, 3)
        }),
        ("repeats, empty pages", |options| {
            (options.delta.repeats, options.delta.empty_pages) = (true, true)
        }),
        ("packages, shortcuts", |options| {
            (options.delta.packages_as_folders, options.delta.shortcuts) = (true, true)
        }),
        ("no download URLs", |options| options.delta.download_urls = false),
    ];
    let world = World::new().await;
    for (case, change) in cases {
        world.graph.configure(|options| {
            *options = Options::default();
            change(options);
        });
        live_through_every_change(&world, case).await;
    }
}

#[tokio::test]
async fn planning_and_committing_span_many_invocations() {
    let world = World::with(in_tiny_steps).await;
    world.graph.configure(|options| options.delta.max_page_size = 2);
    live_through_every_change(&world, "tiny steps").await;
    assert_eq!(world.keys("drive/runs/").await, [""; 0]);
}

#[tokio::test]
async fn every_snapshot_is_whole_whichever_others_are_deleted() {
    let world = World::new().await;
    let mut history = Vec::new();
    for path in ["/a/one", "/a/two", "/b/three"] {
        fill(&world.drive, &[path]);
        history.push((snapshot_id(&world.backup().await), world.live()));
    }
    let listed = world.svc.drive().list_snapshots(ADA).await.unwrap();
    let listed: Vec<_> =
        listed.iter().map(|it| (&it.snapshot_id, it.total_files, it.total_bytes)).collect();
    assert_eq!(listed, [(&history[2].0, 3, 20), (&history[1].0, 2, 12), (&history[0].0, 1, 6)]);

    world.delete_manifest(&history[0].0).await;
    world.delete_manifest(&history[2].0).await;
    assert_eq!(world.restored(&history[1].0).await, history[1].1);

    assert!(!world.svc.drive().check_status(ADA).await.unwrap().is_up_to_date());
    let (replacement, downloads) = world.count_downloads(world.backup_exactly()).await;
    assert_eq!((replacement.snapshot.unwrap().total_changes, downloads), (0, 0));
}

#[tokio::test]
async fn a_run_without_a_snapshot_says_why() {
    let world = World::new().await;
    let reason = async || world.backup().await.summary.no_snapshot_reason;
    assert_eq!(reason().await, Some(NoSnapshotReason::NoContent));
    assert_eq!(reason().await, Some(NoSnapshotReason::NoContent));
    fill(&world.drive, &["/file"]);
    assert_eq!(reason().await, None);
    world.drive.touch("/file").unwrap();
    assert_eq!(reason().await, Some(NoSnapshotReason::NoChanges));

    world.drive.delete("/file").unwrap();
    world.erase(&format!("drive/_meta/{}/delta.json", world.ada.id())).await;
    assert_eq!(world.backup().await.snapshot.unwrap().total_files, 0);
    assert_eq!(reason().await, Some(NoSnapshotReason::NoChanges));
}

#[tokio::test]
async fn equal_content_is_stored_once_for_each_owner() {
    let world = World::new().await;
    let bob = world.tenant.add_user("bob@example.com");
    for drive in [&world.drive, &bob.drive()] {
        drive.write("/one", "the same").unwrap();
    }
    world.backup().await;
    world.drive.write("/two", "the same").unwrap();
    let adas = world.backup_exactly().await.summary;
    let bobs = world.svc.drive().backup(&bob.id(), Default::default()).await.unwrap().summary;
    assert_eq!((adas.files_stored, adas.files_deduplicated, bobs.files_stored), (0, 1, 1));
    assert_eq!(world.keys("drive/data/").await.len(), 2);
}

#[tokio::test]
async fn a_dead_link_leads_to_a_full_listing_that_fetches_what_differs_and_deletes_what_is_missing()
{
    let world = World::new().await;
    world.graph.configure(|options| options.delta.max_page_size = 1);
    let delta = || When::kind(Kind::Delta);
    let faults = [
        (delta().once(), Fault::error(410, "resyncChangesApplyDifferences")),
        (delta().skip(1).once(), Fault::status(410)),
        (delta().times(3), Fault::status(400)),
        (delta().once(), Fault::error(404, "syncStateNotFound")),
    ];
    fill(&world.drive, &["/kept", "/0/gone", "/1/gone", "/2/gone", "/3/gone"]);
    world.backup().await;
    for (round, (when, fault)) in faults.into_iter().enumerate() {
        world.drive.delete_without_tombstone(&format!("/{round}")).unwrap();
        world.drive.touch("/kept").unwrap();
        world.drive.write("/edited", format!("round {round}").as_str()).unwrap();
        world.graph.inject(when, fault);
        let (result, downloads) = world.count_downloads(world.backup_exactly()).await;
        assert_eq!(
            (downloads, result.summary.items_deleted, result.summary.warnings.len()),
            (1, 2, 1),
            "{round}"
        );
    }
    world.drive.reset_delta();
    assert_eq!(world.backup().await.summary.no_snapshot_reason, Some(NoSnapshotReason::NoChanges));
}

#[tokio::test]
async fn a_listing_that_starts_over_downloads_nothing_twice_and_counts_one_attempt() {
    for world in [World::new().await, World::with(in_tiny_steps).await] {
        world.graph.configure(|options| options.delta.max_page_size = 2);
        fill(&world.drive, &["/bad", "/1", "/2", "/3", "/4", "/5", "/6", "/7"]);
        world.graph.inject(When::content().name("bad"), Fault::status(501));
        for (attempts, is_full) in [(1, false), (2, true)] {
            // The first listing dies at its fourth page, and the next at its second.
            world.graph.inject(When::kind(Kind::Delta).skip(3).once(), Fault::status(410));
            world.graph.inject(When::kind(Kind::Delta).skip(4).once(), Fault::status(410));
            world.graph.reset_traffic();
            let result = world.backup_with(|options| options.force_full = is_full).await;

            let served = |status| {
                world.graph.requests().into_iter().filter(move |it| it.status == Some(status))
            };
            assert_eq!(served(410).count(), 2);
            assert_eq!(
                served(200)
                    .chain(served(206))
                    .filter(|request| request.kind == Kind::Download)
                    .count(),
                7
            );
            let summary = &result.summary;
            assert_eq!(
                (
                    summary.files_stored + summary.files_deduplicated,
                    summary.failed_items[0].attempts
                ),
                (7, attempts)
            );
            assert_eq!(changes(&world, &result).await.len(), 7);
        }
        world.graph.clear_rules();
        world.backup_exactly().await;
    }
}

#[tokio::test]
async fn looping_links_and_partial_listings_fail_the_drive_and_delete_nothing() {
    let world = World::new().await;
    fill(&world.drive, &["/one", "/two", "/three"]);
    world.backup().await;
    world.graph.configure(|options| {
        (options.delta.looping_links, options.delta.max_page_size) = (true, 1)
    });
    world.drive.delete("/one").unwrap();
    world.drive.delete("/two").unwrap();
    world.drive.reset_delta();
    let looped = world.backup().await;

    world.graph.configure(|options| options.delta.looping_links = false);
    let rule = world.graph.inject(When::kind(Kind::Delta).skip(2), Fault::status(423));
    let cut_short = world.backup().await;
    for (result, reason) in [(looped, "loop"), (cut_short, "423")] {
        assert!(!result.healthy && result.summary.problems[0].contains(reason), "{result:#?}");
        assert_eq!(
            (result.snapshot, result.summary.items_deleted, result.summary.warnings),
            (None, 0, vec![])
        );
    }
    rule.remove();
    assert_eq!(world.backup_exactly().await.summary.items_deleted, 2);
}

#[tokio::test]
async fn a_lost_tombstone_is_made_up_for_monthly_and_by_a_full_backup() {
    let world = World::new().await;
    fill(&world.drive, &["/kept", "/one", "/two"]);
    world.backup().await;
    world.drive.delete_without_tombstone("/one").unwrap();
    world.skip_days(29);
    assert_eq!(world.backup().await.snapshot, None);
    world.skip_days(2);
    let (monthly, downloads) = world.count_downloads(world.backup_exactly()).await;
    assert_eq!((monthly.summary.items_deleted, downloads), (1, 0));

    world.drive.delete_without_tombstone("/two").unwrap();
    let (full, downloads) =
        world.count_downloads(world.backup_with(|options| options.force_full = true)).await;
    assert_eq!((full.summary.items_deleted, full.summary.files_deduplicated, downloads), (1, 1, 1));
    assert_eq!(world.restored("latest").await, world.live());
}

#[tokio::test]
async fn a_folder_back_from_the_recycle_bin_brings_its_files_whenever_it_was_deleted() {
    let world = World::new().await;
    world.graph.configure(|options| options.delta.restored_children = false);
    fill(&world.drive, &["/early/sub/one", "/late/sub/two"]);
    world.drive.delete("/early").unwrap();
    world.skip_days(1);
    world.backup().await;
    world.drive.restore("/early").unwrap();
    world.backup_exactly().await;

    fill(&world.drive, &["/new/three"]);
    assert_eq!(world.backup().await.summary.warnings, [""; 0]);
    world.drive.delete("/new").unwrap();
    world.backup().await;
    world.drive.restore("/new").unwrap();
    world.backup_exactly().await;
}

#[tokio::test]
async fn a_folder_made_and_deleted_just_before_a_full_listing_comes_back_with_its_files() {
    let world = World::new().await;
    world.graph.configure(|options| options.delta.restored_children = false);
    fill(&world.drive, &["/kept", "/brief/one"]);
    world.drive.delete("/brief").unwrap();
    world.clock.skip(std::time::Duration::from_secs(2));
    world.backup().await;
    world.drive.restore("/brief").unwrap();
    world.backup_exactly().await;
}

#[tokio::test]
async fn an_orphan_is_kept_in_lost_and_found_until_its_fate_is_known() {
    // Planning waits for each batch before it reads on.
    let world = World::with(|overrides| overrides.limits.pending_batches = 1).await;
    world
        .graph
        .configure(|options| (options.delta.ancestors, options.delta.max_page_size) = (false, 1));
    fill(&world.drive, &["/folder/orphan"]);
    world.drive.touch("/folder").unwrap();
    // The folder is deleted after its file has been fetched, and before its own turn in the
    // listing.
    let (drive, folder) = (world.drive.clone(), world.drive.entry("/folder").unwrap().id);
    world.graph.after(When::kind(Kind::Download).once(), move |_| drive.delete("/folder").unwrap());
    let first = world.backup().await;
    assert!(first.healthy && first.summary.warnings[0].contains("/lost+found"), "{first:#?}");
    assert!(world.restored("latest").await.contains_key(&format!("lost+found/{folder}/orphan")));
    assert_eq!(world.backup_exactly().await.summary.warnings, [""; 0]);
}

#[tokio::test]
async fn an_orphan_whose_folder_gets_no_tombstone_is_gone_after_the_next_run() {
    let world = World::with(|overrides| overrides.limits.pending_batches = 1).await;
    world
        .graph
        .configure(|options| (options.delta.ancestors, options.delta.max_page_size) = (false, 1));
    fill(&world.drive, &["/outer/inner/orphan"]);
    world.drive.touch("/outer/inner").unwrap();
    world.drive.move_to("/outer/inner", "/later/inner").unwrap();
    let drive = world.drive.clone();
    world.graph.after(When::kind(Kind::Download).once(), move |_| drive.delete("/later").unwrap());
    assert!(world.backup().await.summary.warnings[0].contains("/lost+found"));
    world.backup_exactly().await;
}

#[tokio::test]
async fn names_are_kept_as_given_and_shown_in_nfc_with_authors_and_client_times() {
    let world = World::new().await;
    let (path, modified) =
        ("/Cafe\u{301}/Re\u{301}sume\u{301}", "2001-02-03T04:05:06Z".parse::<Timestamp>().unwrap());
    world.drive.write_at(path, "first", Timestamp::UNIX_EPOCH).unwrap();
    world.drive.set_author("grace@example.com");
    world.drive.write_at(path, "second", modified).unwrap();
    let result = world.backup_exactly().await;

    let changes = changes(&world, &result).await;
    let Change { path, change_type, record, .. } =
        changes.iter().find(|change| change.record.is_file()).unwrap();
    assert_eq!((&**path, *change_type), ("/Caf\u{e9}/R\u{e9}sum\u{e9}", ChangeType::Created));
    let authors = [&record.created_by, &record.last_modified_by]
        .map(|author| author.clone().unwrap().email.unwrap());
    assert_eq!(authors, [ADA, "grace@example.com"]);
    let times = record.file_system_info;
    assert_eq!(
        (times.created_at, times.modified_at),
        (Some(Timestamp::UNIX_EPOCH), Some(modified))
    );
}

#[tokio::test]
async fn two_live_ids_at_one_path_are_both_kept() {
    let world = World::new().await;
    world.drive.write("/twin", "older").unwrap();
    world.backup().await;
    world.drive.delete_without_tombstone("/twin").unwrap();
    world.drive.write("/twin", "newer").unwrap();
    world.backup().await;
    let restored: Vec<_> = world.restored("latest").await.into_values().flatten().collect();
    assert!(
        restored.len() == 2
            && restored.contains(&"older".into())
            && restored.contains(&"newer".into())
    );
}

#[tokio::test]
async fn status_counts_changes_against_the_tree_and_moves_no_link() {
    let world = World::new().await;
    world
        .graph
        .configure(|options| (options.delta.repeats, options.delta.max_page_size) = (true, 2));
    fill(&world.drive, &["/a/b/c/edited", "/a/b/renamed", "/a/deleted", "/a/touched"]);
    let snapshot = snapshot_id(&world.backup().await);
    let status = async || world.svc.drive().check_status(ADA).await.unwrap();
    assert!(status().await.is_up_to_date());

    world.drive.edit("/a/b/c/edited", "anew").unwrap();
    world.drive.rename("/a/b/renamed", "other").unwrap();
    world.drive.delete("/a/deleted").unwrap();
    world.drive.touch("/a/touched").unwrap();
    for _ in 0..2 {
        let json = serde_json::to_value(status().await).unwrap();
        assert_eq!(
            (&json["total_pending_changes"], &json["is_up_to_date"]),
            (&3.into(), &false.into())
        );
        assert_eq!(
            (&json["last_snapshot_id"], &json["total_drives"]),
            (&snapshot.as_str().into(), &1.into())
        );
    }
    assert_eq!(world.backup().await.snapshot.unwrap().total_changes, 3);

    world.drive.reset_delta();
    assert!(!status().await.is_up_to_date());
}

#[tokio::test]
async fn a_file_whose_folder_is_deleted_and_undeleted_under_its_download_is_not_lost() {
    for is_back_before_we_ask in [false, true] {
        let world = World::new().await;
        world.graph.configure(|options| options.delta.restored_children = false);
        world.drive.mkdir("/folder").unwrap();
        world.backup().await;
        world.drive.write("/folder/new.txt", "new").unwrap();
        let (going, coming) = (world.drive.clone(), world.drive.clone());
        world.graph.before(When::content().once(), move |_| going.delete("/folder").unwrap());
        // The second round of delta is the one that asks what has become of the file.
        let asked = When::kind(Kind::Delta).skip(1).once();
        let undelete = move |_: &_| coming.restore("/folder").unwrap();
        if is_back_before_we_ask {
            world.graph.before(asked, undelete)
        } else {
            world.graph.after(asked, undelete)
        };
        assert_eq!(world.backup().await.healthy, !is_back_before_we_ask);

        world.backup_exactly().await;
        assert!(world.drive.exists("/folder/new.txt"));
    }
}

#[tokio::test]
async fn a_new_size_or_hash_is_a_change_whatever_the_tags_say() {
    let world = World::new().await;
    world.graph.configure(|options| options.delta.ctags = true);
    world.drive.write("/file", "first").unwrap();
    world.backup().await;
    for (tags, hashes, content) in [
        (KeptTags::CTag, true, "longer"),
        (KeptTags::CTag, true, "LONGER"),
        (KeptTags::Both, true, "Longer"),
        (KeptTags::Both, false, "short"),
        // Only the modified time gives this one away.
        (KeptTags::CTag, false, "SHORT"),
    ] {
        world.skip_days(1);
        world.graph.configure(|options| options.hashes = hashes);
        world.drive.edit_keeping(tags, "/file", content).unwrap();
        assert_eq!(
            world.svc.drive().check_status(ADA).await.unwrap().total_pending_changes(),
            1,
            "{content}"
        );
        assert_eq!(world.backup_exactly().await.summary.files_stored, 1, "{content}");
    }
}

#[tokio::test]
async fn a_rollback_undoes_an_edit_that_kept_its_tags() {
    let world = World::new().await;
    world.graph.configure(|options| options.delta.ctags = true);
    world.drive.write("/file", "first").unwrap();
    world.backup().await;
    world.drive.edit_keeping(KeptTags::Both, "/file", "FIRST").unwrap();
    world.svc.drive().rollback(ADA, RollbackOptions::new("latest")).await.unwrap();
    assert_eq!(world.drive.read("/file").unwrap(), "first".into());
}

#[tokio::test]
async fn a_file_that_is_always_listed_wrongly_is_fetched_once() {
    let world = World::new().await;
    world.graph.configure(|options| options.delta.ctags = true);
    fill(&world.drive, &["/file"]);
    let quirks =
        Quirks { listed_size: Some(99), listed_hash: Some("wrong".into()), ..Quirks::default() };
    world.drive.set_quirks("/file", quirks).unwrap();
    assert_eq!(world.backup_exactly().await.summary.warnings.len(), 1);
    // The second time, the drive is listed in full.
    for days in [1, 31] {
        world.skip_days(days);
        world.drive.touch("/file").unwrap();
        assert!(world.svc.drive().check_status(ADA).await.unwrap().is_up_to_date());
        let (result, downloads) = world.count_downloads(world.backup()).await;
        assert_eq!(
            (result.summary.no_snapshot_reason, downloads),
            (Some(NoSnapshotReason::NoChanges), 0)
        );
    }
}
