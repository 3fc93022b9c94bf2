//! Where a restore puts files, and what it reports about those that it cannot restore.

mod deleted_sites;
mod libraries;
mod other_tenants;
mod queued_elsewhere;
mod selecting;

use jiff::Timestamp;
use svc_graph_sim::{Content, Fault, Kind, Quirks, Site, When};
use svc_shared::{
    BackupOptions, Conflict, DiffOptions, ErrorKind, RestoreOptions, RestoreResult,
    RestoreVersionOptions, SaveOptions,
};
use svc_tests::archive::extracted;
use svc_tests::world::{ADA, World};

use crate::moving::{MIB, restore_to};

const SESSION: u64 = 4 * MIB + 1;

#[tokio::test]
async fn a_restore_goes_to_a_new_folder_or_to_the_one_named_or_to_another_owner() {
    let world = World::new().await;
    world.drive.write("a/b/c.txt", "text").unwrap();
    world.drive.mkdir("empty").unwrap();
    let original = world.live();
    world.backup().await;

    let result = world.svc.drive().restore(ADA, RestoreOptions::new("latest")).await.unwrap();
    jiff::civil::DateTime::strptime("/Restore-%Y-%m-%dT%H-%M-%S", &result.destination).unwrap();
    assert_eq!((result.files_restored, result.folders_created, result.is_complete()), (1, 4, true));
    assert_eq!(world.drive.contents(&result.destination).unwrap(), original);

    let result = restore_to(&world, "A\\new one/", |_| {}).await;
    assert_eq!((result.destination.as_str(), result.folders_created), ("/A/new one", 4));
    assert_eq!(world.drive.contents("a/new one").unwrap(), original);

    let (bob, before) = (world.tenant.add_user("bob@example.com"), world.live());
    let result =
        restore_to(&world, "/from Ada", |options| options.target = Some("Bob@example.com".into()))
            .await;
    assert_eq!((result.target_id, bob.drive().contents("from Ada").unwrap()), (bob.id(), original));

    for (target, destination, kind) in [
        ("nobody@example.com", "/a", ErrorKind::NotFound),
        (ADA, "/fine/not?", ErrorKind::InvalidInput),
        (ADA, " ", ErrorKind::InvalidInput),
    ] {
        let mut options = RestoreOptions::new("latest");
        (options.target, options.destination) = (Some(target.into()), Some(destination.into()));
        assert_eq!(world.svc.drive().restore(ADA, options).await.unwrap_err().kind(), kind);
    }
    assert_eq!(world.live(), before);
}

#[tokio::test]
async fn an_owners_other_drives_go_into_folders_of_their_own() {
    let world = World::new().await;
    world.drive.write("a.txt", "primary").unwrap();
    world.ada.add_drive("Archive").write("a.txt", "archived").unwrap();
    let namesake = world.ada.add_drive("Other");
    namesake.set_name("Archive");
    namesake.write("a.txt", "archived").unwrap();
    world.backup().await;

    assert_eq!(restore_to(&world, "/back", |_| {}).await.files_restored, 3);
    assert!(world.drive.exists("back/Archive 1/a.txt"));
    assert_eq!(world.drive.read("back/a.txt").unwrap(), "primary".into());
    assert_eq!(world.drive.read("back/Archive/a.txt").unwrap(), "archived".into());
}

async fn restore_site(
    world: &World,
    source: &Site,
    target: &Site,
) -> svc_shared::Result<RestoreResult> {
    let mut options = RestoreOptions::new("latest");
    (options.target, options.destination) = (Some(target.url()), Some("/back".into()));
    world.svc.site().restore(&source.url(), options).await
}

#[tokio::test]
async fn a_library_is_restored_to_itself_its_namesake_or_its_translation_and_never_by_guess() {
    let world = World::new().await;
    let site = |name| world.tenant.add_site(name);
    let (source, single) = (site("source"), site("single"));
    let plans = source.add_library("Plans");
    source.drive().write("document", "text").unwrap();
    plans.write("plan", "text").unwrap();
    single.add_library("Odd").write("odd", "text").unwrap();
    for site in [&source, &single] {
        world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap();
    }

    assert!(restore_site(&world, &source, &source).await.unwrap().is_complete());
    assert!(source.drive().exists("back/document") && plans.exists("back/plan"));

    let german = site("german");
    let namesake = german.add_library("Other");
    german.drive().set_name("Dokumente");
    namesake.set_name(" PLANS ");
    assert!(restore_site(&world, &source, &german).await.unwrap().is_complete());
    assert!(german.drive().exists("back/document") && namesake.exists("back/plan"));

    let (plain, ambiguous) = (site("plain"), site("ambiguous"));
    ambiguous.add_library("Plans");
    ambiguous.add_library("Second").set_name("plans");
    for (target, expected) in
        [(&plain, "no library called Plans; it has Documents"), (&ambiguous, "several libraries")]
    {
        let result = restore_site(&world, &source, target).await.unwrap();
        assert_eq!((result.files_restored, result.errors[0].path.as_str()), (1, "/Plans/plan"));
        assert!(result.errors[0].reason.contains(expected), "{result:#?}");
    }
    assert_eq!(plans.contents("back").unwrap().len(), 1);

    assert!(restore_site(&world, &single, &plain).await.unwrap().is_complete());
    assert!(plain.drive().exists("back/odd"));
    plain.drive().set_removed(true);
    assert_eq!(
        restore_site(&world, &single, &plain).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn site_assets_does_not_count_as_one_of_a_sites_libraries() {
    let world = World::new().await;
    let [source, target, bare] =
        ["source", "target", "bare"].map(|name| world.tenant.add_site(name));
    let assets = target.add_system_library("SiteAssets");
    source.add_library("Plans").write("plan", "text").unwrap();
    source.add_system_library("SiteAssets").write("logo", "image").unwrap();
    world.svc.site().backup(&source.url(), BackupOptions::default()).await.unwrap();

    let result = restore_site(&world, &source, &target).await.unwrap();
    assert!(result.is_complete(), "{result:#?}");
    assert!(target.drive().exists("back/plan") && assets.exists("back/logo"));

    let result = restore_site(&world, &source, &bare).await.unwrap();
    assert_eq!((result.files_restored, result.errors[0].path.as_str()), (1, "/SiteAssets/logo"));
    assert!(!bare.drive().exists("back/logo"));

    target.drive().set_removed(true);
    assert_eq!(
        restore_site(&world, &source, &target).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn the_conflict_mode_holds_for_small_and_session_uploads_however_late_the_clash_shows() {
    let world = World::with_certificate(|_| {}).await;
    let files = [("small", Content::from("ours")), ("large", Content::generated(SESSION, 1))];
    for (stem, content) in files.clone() {
        world.drive.write(&format!("{stem}.bin"), content).unwrap();
    }
    world.backup().await;
    for is_late in [false, true] {
        world.graph.configure(|options| options.upload.late_conflicts = is_late);
        for conflict in [Conflict::Rename, Conflict::Replace, Conflict::Fail] {
            let folder = format!("{conflict:?} {is_late}");
            for name in ["small.bin", "small 1.bin", "large.bin", "large 1.bin"] {
                world.drive.write(&format!("{folder}/{name}"), "theirs").unwrap();
            }
            let mut expected = world.drive.contents(&folder).unwrap();
            for (stem, content) in files.clone() {
                match conflict {
                    Conflict::Rename => expected.insert(format!("{stem} 2.bin"), Some(content)),
                    Conflict::Replace => expected.insert(format!("{stem}.bin"), Some(content)),
                    _ => None,
                };
            }
            let result =
                restore_to(&world, &folder, |options| options.conflict_behavior = conflict).await;
            assert_eq!(world.drive.contents(&folder).unwrap(), expected, "{folder}");
            assert_eq!(
                result.errors.len(),
                if conflict == Conflict::Fail { 2 } else { 0 },
                "{folder}"
            );
            assert_eq!(world.graph.open_upload_sessions(), 0, "{folder}");
        }
    }
}

#[tokio::test]
async fn restored_files_get_their_times_back_and_a_rewritten_one_is_no_failure() {
    let world = World::with_certificate(|_| {}).await;
    world.graph.configure(|options| options.upload.rewrite_office_files = true);
    let [created, modified] =
        [1_000_000, 2_000_000].map(|second| Timestamp::from_second(second).unwrap());
    let files = [("empty", 0), ("small.docx", 4 * MIB), ("large.docx", SESSION), ("untimed", 1)];
    for (name, size) in files {
        world.drive.write(name, Content::generated(size, 1)).unwrap();
        world.drive.set_times(name, created, modified).unwrap();
    }
    world.backup_with(|options| options.versions = svc_shared::VersionPolicy::None).await;
    world.graph.inject(When::kind(Kind::Update).name("untimed"), Fault::status(403));

    assert_eq!(restore_to(&world, "/back", |_| {}).await.files_restored, 4);
    for (name, _) in files {
        let entry = world.drive.entry(&format!("back/{name}")).unwrap();
        assert_eq!(
            (entry.created, entry.modified) == (created, modified),
            name != "untimed",
            "{name}"
        );
    }
    assert_eq!(world.graph.counters().of(Kind::CreateSession).requests, 1);
}

#[tokio::test]
async fn odd_names_come_back_as_they_were() {
    let world = World::with_certificate(|_| {}).await;
    let names = [
        "a #1",
        "50% + 1",
        "%2F",
        "it's (so)",
        "a&b=c;d",
        "caf\u{e9}",
        "cafe\u{301}",
        "日本 🙂",
        ".x",
        "..x",
    ];
    for name in names {
        world.drive.write(&format!("{name}/{name}"), name).unwrap();
    }
    world.drive.write(&format!("{}.bin", names.concat()), Content::generated(SESSION, 1)).unwrap();
    world.backup_exactly().await;
}

#[tokio::test]
async fn stale_and_never_stored_files_are_named_by_restore_and_verify() {
    let world = World::new().await;
    world.drive.write("stale", "old").unwrap();
    world.backup().await;
    world.drive.edit("stale", "new").unwrap();
    world.drive.write("never", "new").unwrap();
    world.drive.mkdir("a change worth a snapshot").unwrap();
    world.graph.inject(When::content(), Fault::status(501));
    world.backup().await;

    let restored = restore_to(&world, "/back", |_| {}).await;
    assert_eq!(
        (world.drive.read("back/stale").unwrap(), world.drive.exists("back/never")),
        ("old".into(), false)
    );
    assert_eq!((restored.is_complete(), restored.skipped[0].path.as_str()), (false, "/never"));
    let verified = world.svc.drive().verify(ADA, "latest").await.unwrap();
    let counts = [
        restored.files_stale,
        restored.files_never_stored,
        verified.files_stale,
        verified.files_never_stored,
    ];
    assert_eq!(counts, [1; 4]);
    for (warnings, expected) in [
        (&restored.warnings, "/stale is an older copy"),
        (&restored.warnings, "could not store everything"),
        (&verified.warnings, "/stale is an older copy"),
        (&verified.warnings, "/never was never stored"),
    ] {
        assert!(warnings.iter().any(|warning| warning.contains(expected)), "{warnings:#?}");
    }
}

#[tokio::test]
async fn a_locked_file_an_overlong_path_or_a_blocked_folder_holds_back_nothing_else() {
    let world = World::new().await;
    let (long, destination) = ("n".repeat(200), "d".repeat(200));
    for path in
        ["fine", "locked", "blocked/inside", &format!("{long}.txt"), &format!("{long}/inside")]
    {
        world.drive.write(path, "ours").unwrap();
    }
    world.backup().await;
    for name in ["locked", "blocked"] {
        world.drive.write(&format!("{destination}/{name}"), "theirs").unwrap();
    }
    world
        .drive
        .set_quirks(&format!("{destination}/locked"), Quirks { locked: true, ..Quirks::default() })
        .unwrap();
    let result =
        restore_to(&world, &destination, |options| options.conflict_behavior = Conflict::Replace)
            .await;

    assert_eq!((result.files_restored, result.files_not_restored, result.skipped.len()), (2, 3, 3));
    assert!(result.skipped.iter().all(|problem| problem.reason.contains("too long")));
    assert!(
        result.errors[0].path == "/locked" && result.errors[0].reason.contains("locked or"),
        "{result:#?}"
    );
}

#[tokio::test]
async fn two_libraries_are_not_restored_into_one() {
    let world = World::new().await;
    let site = world.tenant.add_site("works");
    let [old, new] = ["Docs", "Newer"].map(|name| site.add_library(name));
    old.write("plan", "old").unwrap();
    new.write("plan", "new").unwrap();
    world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap();
    old.set_removed(true);
    new.set_name("Docs");

    let result = restore_site(&world, &site, &site).await.unwrap();
    assert_eq!((result.files_restored, result.errors[0].path.as_str()), (1, "/Docs/plan"));
    assert!(result.errors[0].reason.contains("library Newer goes into Docs"), "{result:#?}");
    assert_eq!(new.read("back/plan").unwrap(), "new".into());
}

#[tokio::test]
async fn a_library_that_no_backup_has_read_does_not_pass_for_an_empty_one() {
    let world = World::new().await;
    let site = world.tenant.add_site("works");
    let unread = site.add_library("Unread");
    for library in [&site.drive(), &unread] {
        library.write("plan", "text").unwrap();
    }
    let fault = world.graph.inject(When::kind(Kind::Delta).drive(&unread), Fault::status(501));
    let (files, url) = (world.svc.site(), site.url());
    files.backup(&url, BackupOptions::default()).await.unwrap();
    fault.remove();

    let restored = restore_site(&world, &site, &site).await.unwrap();
    let mut options = SaveOptions::new("latest");
    options.output_path = Some(world.directory().to_owned());
    let saved = files.save(&url, options).await.unwrap();
    let versions = files
        .restore_version(&url, RestoreVersionOptions::before(world.graph.now()))
        .await
        .unwrap();

    assert_eq!(
        [restored.files_not_restored, saved.files_not_saved, versions.files_not_restored],
        [1; 3]
    );
    assert_eq!([restored.is_complete(), saved.is_complete(), versions.is_complete()], [false; 3]);
    for problems in [&restored.skipped, &saved.skipped, &versions.errors] {
        assert!(matches!(&problems[..], [only] if only.path == "/Unread/"), "{problems:#?}");
    }
    let entries: Vec<_> = extracted(&saved.output_path).into_keys().collect();
    assert_eq!(entries, ["Documents", "Documents/plan", "INCOMPLETE.txt"]);
    assert_eq!(files.verify(&url, "latest").await.unwrap().drives_never_read, 1);
    assert!(
        files.find(&url, "plan").await.unwrap().errors[0].starts_with("/Unread/ was not searched")
    );

    files.backup(&url, BackupOptions::default()).await.unwrap();
    assert_eq!(files.find(&url, "plan").await.unwrap().errors, [""; 0]);
    let difference =
        files.diff(&url, DiffOptions::new("latest", &saved.snapshot_id)).await.unwrap();
    assert!(
        difference.changes.iter().all(|change| !change.item.path.starts_with("/Unread")),
        "{difference:#?}"
    );
    assert!(difference.warnings[0].contains("holds nothing of it"), "{difference:#?}");
}
