//! Saving a snapshot as a zip archive, and the file filters that pick from one.

mod get;

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use svc_graph_sim::{Content, Fault, When};
use svc_shared::internals::format::new_snapshot_id;
use svc_shared::internals::repository::Edit;
use svc_shared::{
    BackupOptions, ErrorKind, Files, Progress, Result, SaveOptions, SaveResult, Workload,
};
use svc_tests::archive::extracted;
use svc_tests::world::{ADA, World, fill, snapshot_id};

use crate::moving::{MIB, blob_path};

/// An empty directory.
fn place(world: &World) -> PathBuf {
    tempfile::tempdir_in(world.directory()).unwrap().keep()
}

async fn save_into(
    output: &Path,
    files: Files<'_>,
    owner: &str,
    change: impl FnOnce(&mut SaveOptions),
) -> Result<SaveResult> {
    let mut options = SaveOptions::new("latest");
    options.output_path = Some(output.to_owned());
    change(&mut options);
    files.save(owner, options).await
}

async fn save(world: &World, change: impl FnOnce(&mut SaveOptions)) -> SaveResult {
    save_into(&place(world), *world.svc.drive(), ADA, change).await.unwrap()
}

fn names(result: &SaveResult) -> Vec<String> {
    extracted(&result.output_path).into_keys().collect()
}

fn only(filters: &[&str]) -> impl FnOnce(&mut SaveOptions) {
    |options| options.file_filter = filters.iter().map(ToString::to_string).collect()
}

fn flip_last_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn an_archive_is_the_drive_as_it_stood_and_only_the_audit_trail_is_written_to() {
    let world = World::new().await;
    fill(
        &world.drive,
        &["/a/b/Ada's #1 + 10%.txt", "/会議/Re\u{301}sume\u{301} 💡", "/gone later"],
    );
    (0..70).for_each(|number| fill(&world.drive, &[&format!("/many/{number}")]));
    world.drive.write("/empty", "").unwrap();
    world.drive.write("/several pieces", Content::generated(8 * MIB + 1, 1)).unwrap();
    world.drive.write("/prose", &*"so it goes ".repeat(200_000)).unwrap();
    world.drive.mkdir("/a/empty folder").unwrap();
    let (first, then) = (snapshot_id(&world.backup().await), world.live());
    world.drive.delete("/gone later").unwrap();
    world.drive.rename("/a", "renamed").unwrap();
    world.backup().await;
    let keys = world.keys("").await;

    let result = save(&world, |options| options.snapshot_id = first.clone()).await;
    assert_eq!(extracted(&result.output_path), then);
    assert_eq!(
        (result.files_saved, result.bytes_saved),
        (76, then.values().flatten().map(Content::size).sum())
    );
    assert!(
        result.is_complete() && result.warnings.is_empty() && result.renamed.is_empty(),
        "{result:#?}"
    );
    assert!(result.output_path.ends_with(format!("{first}.zip")));
    assert!(
        fs::metadata(&result.output_path).unwrap().len() < 9 * MIB,
        "the prose was not compressed"
    );
    assert_eq!(extracted(&save(&world, |_| {}).await.output_path), world.live());
    assert_eq!(world.keys("").await, [world.keys("_meta/audit/").await, keys].concat());
}

#[tokio::test]
async fn unzip_gives_files_their_own_times() {
    let world = World::new().await;
    let times = ["2001-02-03T04:05:07Z", "1975-01-01T00:00:01Z"]
        .map(|time| time.parse::<Timestamp>().unwrap());
    for time in times {
        world.drive.write_at(&time.as_second().to_string(), "content", time).unwrap();
    }
    world.backup().await;
    let (archive, directory) = (save(&world, |_| {}).await.output_path, place(&world));
    assert!(
        std::process::Command::new("unzip")
            .arg("-q")
            .arg(archive)
            .current_dir(&directory)
            .status()
            .unwrap()
            .success()
    );
    for time in times {
        let modified =
            fs::metadata(directory.join(time.as_second().to_string())).unwrap().modified().unwrap();
        assert_eq!(Timestamp::try_from(modified).unwrap(), time);
    }
}

#[tokio::test]
async fn a_site_and_an_owner_of_several_drives_get_a_top_folder_for_each() {
    let world = World::new().await;
    let site = world.tenant.add_site("works");
    fill(&site.drive(), &["/plan"]);
    let saved = async |filters: &[&str]| {
        world.svc.site().backup(&site.url(), BackupOptions::default()).await.unwrap();
        names(
            &save_into(&place(&world), *world.svc.site(), &site.url(), only(filters))
                .await
                .unwrap(),
        )
    };
    assert_eq!(saved(&[]).await, ["Documents", "Documents/plan"]);

    let (slashed, duplicate) = (site.add_library("HR"), site.add_library("Twin"));
    slashed.set_name("HR/Pay");
    duplicate.set_name("Documents");
    fill(&duplicate, &["/plan"]);
    fill(&slashed, &["/plan", "/rates"]);
    let duplicates = ["Documents", "Documents (2)", "Documents (2)/plan", "Documents/plan"];
    let all = [&duplicates[..], &["HR_Pay", "HR_Pay/plan", "HR_Pay/rates"]].concat();
    assert_eq!(saved(&[]).await, all);
    assert_eq!(saved(&["/hr/pay"]).await, all[4..]);
    assert_eq!(saved(&["HR/Pay/plan"]).await, all[4..6]);
    assert_eq!(saved(&["/plan"]).await, all[..6]);

    fill(&world.drive, &["/one"]);
    fill(&world.ada.add_drive("Second"), &["/two"]);
    world.backup().await;
    let own = world.drive.name();
    assert_eq!(
        names(&save(&world, |_| {}).await),
        [&own, &format!("{own}/one"), "Second", "Second/two"]
    );
}

#[tokio::test]
async fn a_filter_takes_ids_paths_and_folders_as_people_type_them() {
    let world = World::new().await;
    fill(
        &world.drive,
        &["/Cafe\u{301}/Menu.txt", "/Cafe\u{301}/Old/list", "/Cafe\u{301} 2/other", "/top"],
    );
    world.backup().await;
    let id = |path| world.drive.entry(path).unwrap().id;
    let menu = ["Cafe\u{301}", "Cafe\u{301}/Menu.txt"];
    let folder = [&menu[..], &["Cafe\u{301}/Old", "Cafe\u{301}/Old/list"]].concat();
    for (filters, expected) in [
        (&["/CAF\u{c9}/menu.TXT"][..], &menu[..]),
        (&["caf\u{e9}\\Menu.txt", &id("/Cafe\u{301}/Menu.txt").to_lowercase()], &menu),
        (&["Caf\u{e9}/", "Caf\u{e9}/Old/list"], &folder),
        (&[&id("/Cafe\u{301}")], &folder),
        (&["top", "Caf\u{e9}/Menu.txt"], &[menu[0], menu[1], "top"]),
    ] {
        assert_eq!(names(&save(&world, only(filters)).await), expected, "{filters:?}");
    }
    assert_eq!(save(&world, only(&["/"])).await.files_saved, 4);

    let directory = place(&world);
    for miss in ["/Caf", "Menu.txt", "/top/below", "", " ", "01NOSUCHID", "/Caf\u{e9}/../top"] {
        let error = save_into(&directory, *world.svc.drive(), ADA, only(&["/top", miss]))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound, "{miss:?}");
        assert!(error.to_string().starts_with(&format!("\"{miss}\" matches nothing")), "{error}");
    }
    assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
}

#[tokio::test]
async fn a_snapshot_of_one_folder_gives_that_folder_and_says_so() {
    let world = World::new().await;
    fill(&world.drive, &["/a/b/inside", "/a/beside", "/outside"]);
    world.backup().await;
    world.backup_with(|options| options.folder = Some("/a/b".into())).await;
    for filters in [&[][..], &["/a"], &["/a/b"], &["/a/b/inside"]] {
        let result = save(&world, only(filters)).await;
        assert_eq!(names(&result), ["a", "a/b", "a/b/inside"], "{filters:?}");
        assert!(result.warnings[0].contains("only holds the folder /a/b"));
    }
    for outside in ["/a/beside", &world.drive.entry("/outside").unwrap().id] {
        let saved = save_into(&place(&world), *world.svc.drive(), ADA, only(&[outside])).await;
        let error = saved.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
        assert!(
            error.to_string().starts_with(&format!("\"{outside}\" matches nothing")),
            "{error}"
        );
    }
}

#[tokio::test]
async fn no_stored_name_leaves_the_archive_or_takes_another_entrys_place() {
    let world = World::new().await;
    let long = "語".repeat(120);
    let renames = [
        ("/up", ".."),
        ("/up/1", "../../evil"),
        ("/2", "/etc/passwd"),
        ("/3", "C:\\boot.ini"),
        ("/4", "same"),
        ("/5", "same"),
        ("/6", "SAME"),
        ("/folder", "Same"),
        ("/7", &long),
        ("/folder/8", "\x1b[2J\r\nforged\u{7}"),
    ];
    fill(&world.drive, &["/up/1", "/2", "/3", "/4", "/5", "/6", "/7", "/folder/8"]);
    // The simulator refuses such names, as OneDrive does, so they are put into a snapshot directly.
    let repository = world.repository(&world.backup().await.owner).await;
    let mut manifest = repository.manifest("latest").await.unwrap();
    let tree = repository.tree(manifest.drives[0].root_page);
    let mut edits = std::collections::BTreeMap::new();
    for (path, name) in renames {
        let mut record = tree.get(&world.drive.entry(path).unwrap().id).await.unwrap().unwrap();
        record.name = name.to_owned();
        edits.insert(record.id.clone(), Edit::Put(record.into()));
    }
    manifest.drives[0].root_page = tree.apply(edits).await.unwrap();
    manifest.snapshot_id = new_snapshot_id(Workload::Drive, manifest.created_at, "by hand", None);
    repository.publish(&manifest).await.unwrap();

    let result = save(&world, |options| options.snapshot_id = manifest.snapshot_id.clone()).await;
    let (found, live) = (extracted(&result.output_path), world.live());
    assert_eq!((found.len(), result.renamed.len()), (live.len(), renames.len() - 1), "{result:#?}");
    assert!(live.values().all(|content| found.values().any(|other| other == content)));
    assert_eq!(found["_/.._.._evil"], live["up/1"]);
    assert!(
        result
            .renamed
            .iter()
            .all(|renamed| found.contains_key(renamed.entry.trim_end_matches('/')))
    );

    world.erase("drive/data/").await;
    let result = save(&world, |options| options.snapshot_id = manifest.snapshot_id).await;
    let note = extracted(&result.output_path).remove("INCOMPLETE.txt").flatten().unwrap();
    let note = String::from_utf8(note.bytes().unwrap().to_vec()).unwrap();
    assert!(result.errors.iter().any(|error| error.path.contains(char::is_control)), "{result:#?}");
    assert!(!note.replace("\r\n", "").contains(char::is_control), "{note:?}");
    assert_eq!(note.lines().count(), 2 + result.errors.len(), "{note:?}");
}

#[tokio::test]
async fn damaged_files_are_left_out_and_named_and_only_a_wrong_checksum_can_be_waved_through() {
    let world = World::new().await;
    fill(
        &world.drive,
        &["/incomplete.txt", "/flipped", "/missing", "/swapped", "/resized swap", "/sibling"],
    );
    world.backup().await;
    let blob = |name| blob_path(&world, &world.drive.read(name).unwrap());
    flip_last_bit(&blob("flipped"));
    fs::remove_file(blob("missing")).unwrap();
    fs::copy(blob("sibling"), blob("swapped")).unwrap();
    fs::copy(blob("sibling"), blob("resized swap")).unwrap();

    let result = save(&world, |_| {}).await;
    assert_eq!((result.files_saved, result.files_not_saved, result.is_complete()), (2, 4, false));
    let found = extracted(&result.output_path);
    assert_eq!(
        found.keys().collect::<Vec<_>>(),
        ["INCOMPLETE (2).txt", "incomplete.txt", "sibling"]
    );
    let note =
        String::from_utf8(found["INCOMPLETE (2).txt"].as_ref().unwrap().bytes().unwrap().to_vec())
            .unwrap();
    for name in ["/flipped", "/missing", "/swapped", "/resized swap"] {
        assert!(
            result.errors.iter().any(|error| error.path == name) && note.contains(name),
            "{note}"
        );
        assert!(result.integrity_failures.contains(&world.drive.entry(name).unwrap().id));
    }

    let result = save(&world, |options| options.skip_verify = true).await;
    let found = extracted(&result.output_path);
    assert_eq!(
        (result.files_saved, result.errors.len(), result.warnings.len()),
        (4, 2, 2),
        "{result:#?}"
    );
    assert_eq!([&found["swapped"], &found["resized swap"]], [&found["sibling"]; 2]);
    assert!(
        !found.contains_key("flipped")
            && result.warnings[0].contains("does not match its checksum")
    );
}

#[tokio::test]
async fn a_large_file_is_streamed_and_taken_back_if_its_end_is_wrong() {
    let world = World::new().await;
    let large = Content::generated(64 * MIB + 5, 1);
    fill(&world.drive, &["/before"]);
    world.drive.write("/large", large.clone()).unwrap();
    fill(&world.drive, &["/past it"]);
    world.backup().await;
    assert_eq!(extracted(&save(&world, |_| {}).await.output_path), world.live());

    // Every frame of this is authentic, so only the hash of the whole can tell.
    let other = Content::generated(large.size(), 2);
    let first = world.svc.drive().list_snapshots(ADA).await.unwrap().remove(0).snapshot_id;
    world.drive.edit("/large", other.clone()).unwrap();
    world.backup().await;
    fs::rename(blob_path(&world, &other), blob_path(&world, &large)).unwrap();
    let result = save(&world, |options| options.snapshot_id = first.clone()).await;
    assert_eq!(names(&result), ["INCOMPLETE.txt", "before", "past it"]);
    assert!(fs::metadata(&result.output_path).unwrap().len() < 2000);

    let result =
        save(&world, |options| (options.snapshot_id, options.skip_verify) = (first, true)).await;
    assert_eq!((extracted(&result.output_path), result.warnings.len()), (world.live(), 1));
}

#[tokio::test]
async fn files_that_the_backup_could_not_store_are_named() {
    let world = World::new().await;
    fill(&world.drive, &["/stale"]);
    let first = snapshot_id(&world.backup().await);
    world.drive.edit("/stale", "newer").unwrap();
    fill(&world.drive, &["/never"]);
    world.drive.mkdir("/worth a snapshot").unwrap();
    world.graph.inject(When::content(), Fault::status(501));
    world.backup().await;

    let result = save(&world, |_| {}).await;
    assert_eq!(extracted(&result.output_path)["stale"], Some("/stale".into()));
    assert_eq!(
        (result.files_saved, result.files_not_saved, &*result.skipped[0].path),
        (1, 1, "/never")
    );
    assert_eq!((result.files_stale, result.files_never_stored), (1, 1));
    assert!(result.skipped[0].reason.contains("never stored: HTTP 501"), "{result:#?}");
    assert!(result.warnings[0].contains("could not store everything"));
    assert!(result.warnings[1].starts_with(&format!("/stale is an older copy, from {first}")));
}

#[tokio::test]
async fn a_save_that_fails_or_is_stopped_leaves_nothing() {
    let world = World::new().await;
    fill(&world.drive, &["/one", "/two"]);
    world.backup().await;
    let directory = place(&world);
    let stopped = world.connect(|_, _| {}).await.unwrap();
    let (svc, watched) = (stopped.clone(), directory.clone());
    stopped.on_progress(move |progress| {
        if matches!(progress, Progress::Advanced { files: 1, .. }) {
            let underway: Vec<_> =
                fs::read_dir(&watched).unwrap().map(|file| file.unwrap().path()).collect();
            assert!(
                matches!(&underway[..], [file] if file.extension().unwrap() == "partial"),
                "{underway:?}"
            );
            svc.interrupt();
        }
    });
    assert_eq!(
        save_into(&directory, *stopped.drive(), ADA, |_| {}).await.unwrap_err().kind(),
        ErrorKind::Interrupted
    );

    assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
}

#[tokio::test]
async fn nothing_on_this_machine_is_overwritten() {
    let world = World::new().await;
    fill(&world.drive, &["/file"]);
    let (id, directory) = (snapshot_id(&world.backup().await), place(&world));
    let save_as =
        async |name: &str| save_into(&directory.join(name), *world.svc.drive(), ADA, |_| {}).await;
    fs::write(directory.join("taken"), "precious").unwrap();
    for (name, complaint) in
        [("taken", "already exists"), ("no/such.zip", "Cannot create"), ("new/", "Cannot save")]
    {
        assert!(save_as(name).await.unwrap_err().to_string().contains(complaint), "{name}");
    }
    assert_eq!(fs::read_to_string(directory.join("taken")).unwrap(), "precious");

    fs::write(directory.join("empty"), "").unwrap();
    assert_eq!(names(&save_as("empty").await.unwrap()), ["file"]);
    for expected in [format!("{id}.zip"), format!("{id}-2.zip")] {
        assert_eq!(save_as("").await.unwrap().output_path, directory.join(expected));
    }
}

#[tokio::test]
async fn an_archive_does_not_get_the_name_of_another_type_of_file_or_one_that_is_too_long() {
    let world = World::new().await;
    fill(&world.drive, &["/plan.docx"]);
    world.backup().await;
    let directory = place(&world);
    let save_as = async |name: &str| {
        save_into(&directory.join(name), *world.svc.drive(), ADA, only(&["/plan.docx"])).await
    };
    for (name, complaint) in
        [("plan.docx", "plan.zip"), ("plan.tar.gz", "zip archive"), (&"a".repeat(300), "too long")]
    {
        let error = save_as(name).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(complaint),
            "{error}"
        );
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
    for name in ["plan.docx.ZIP", "plan", "plan.2026", "tmp.Xq3ZkP81Lm"] {
        assert_eq!(save_as(name).await.unwrap().files_saved, 1, "{name}");
    }
}
