//! `svc find` with the commands that it suggests, and `get`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;

use svc_graph_sim::NewMessage;

use super::{ADA, entries};
use crate::harness::{BACKUP, Bench, Output, Run, length};

/// Backs up a tenant whose drives hold nothing but what `fill` adds.
fn backed_up(fill: impl FnOnce(&Bench)) -> Bench {
    let bench = Bench::new();
    for large in ["Videos", "Photos", "Finance"] {
        bench.sample.ada.drive().delete(large).unwrap();
    }
    fill(&bench);
    bench.svc("backup --all").exits(0);
    bench
}

/// Pastes into a shell each command that follows `label`, and returns how many there were.
fn paste(bench: &Bench, found: &Output, label: &str) -> usize {
    let labelled = found.stdout.lines().filter_map(|line| line.trim().strip_prefix(label));
    let commands = labelled.map(|command| command.trim().strip_prefix("svc ").unwrap());
    let run = |command| bench.with_settings(bench.shell(&format!("\"$0\" {command}"))).exits(0);
    commands.map(run).count()
}

#[test]
fn the_commands_that_find_prints_bring_each_kind_of_item_back() {
    let names = ["-lost it's $(touch x) `y` !;&.txt", "lost \u{202e}fdp.txt", "Lost folder/in"];
    let mut message = String::new();
    let bench = backed_up(|bench| {
        names.iter().for_each(|name| _ = bench.sample.ada.drive().write(name, *name).unwrap());
        bench.sample.designs.write("lost.dwg", "lines").unwrap();
        message = bench.sample.ada.mailbox().deliver("Inbox", NewMessage::new("Lost\u{1b}[2J"));
    });
    let (drive, mailbox) = (bench.sample.ada.drive(), bench.sample.ada.mailbox());
    let before = drive.contents("").unwrap();
    [names[0], names[1], "Lost folder"].iter().for_each(|name| drive.delete(name).unwrap());
    bench.sample.designs.delete("lost.dwg").unwrap();
    mailbox.purge(&message).unwrap();
    bench.svc("backup --all").exits(0);

    let found = bench.svc("find lost --deleted --since 10d").exits(0);

    found.says("OneDrive of Ada Okafor (ada@example.com)").says("Deleted. Last there 20");
    found.says("Found 5 items in 3 of").notes("Reading 10d as");
    assert!(!found.stdout.contains(['\u{1b}', '\u{202e}']), "{found:#?}");
    assert_eq!(paste(&bench, &found, "Download:"), 5);
    assert_eq!(fs::read_to_string(bench.path(names[0])).unwrap(), names[0]);
    assert_eq!(paste(&bench, &found, "Restore:"), 5);
    assert_eq!(drive.contents("").unwrap(), before);
    assert!(bench.sample.designs.exists("lost.dwg") && !bench.path("x").exists());
    assert_eq!(mailbox.messages_in("Inbox").unwrap().len(), 1);
}

#[test]
fn a_leavers_files_come_back_although_someone_else_has_the_address() {
    let bench = backed_up(|bench| {
        bench.sample.ada.drive().write("Handover/notes.txt", "The key is under the mat.").unwrap();
    });
    bench.sample.ada.remove();
    bench.sample.tenant.add_user("ada@example.com");

    let tenant = bench.sample.tenant.id();
    let found = bench.svc(&format!("find handover/* --workload drive -t {tenant}")).exits(0);

    found.says("(ada@example.com)").says("--target-owner").says(&format!("--tenant {tenant}"));
    assert_eq!(paste(&bench, &found, "Download:"), 1);
    assert_eq!(fs::read_to_string(bench.path("notes.txt")).unwrap(), "The key is under the mat.");
    let listed = bench.json("find handover --include ada@example.com", 0);
    let folder = &listed["owners"][0]["matches"][0];
    let run = |field: &str, more: &str| {
        let command = folder[field].as_str().unwrap().strip_prefix("svc ").unwrap();
        bench.with_settings(bench.shell(&format!("\"$0\" {command} {more}"))).exits(0);
    };
    run("download_command", "--output handover.zip");
    assert_eq!(entries(&bench, "handover.zip"), ["Handover/", "Handover/notes.txt"]);
    run("restore_command", "--target-owner bob@example.com");
    assert!(bench.sample.bob.drive().listing().keys().any(|path| path.ends_with("/notes.txt")));
}

#[test]
fn a_damaged_owner_is_named_and_exits_2() {
    let bench = backed_up(|bench| _ = bench.sample.bob.drive().write("Welcome.txt", "Hi").unwrap());
    let trees = format!("/drive/tree/{}/", bench.sample.ada.id());
    for page in bench.stored().keys().filter(|path| path.to_string_lossy().contains(&trees)) {
        fs::write(page, "rot").unwrap();
    }
    let found = bench.svc("find welcome").exits(2);
    found.says("[x] Not searched in full: OneDrive of Ada Okafor").says("(bob@example.com)");
    let listed = bench.json("find welcome", 2);
    assert_eq!((length(&listed["owners"]), &listed["total_matches"]), (2, &1.into()));
    bench.svc("find welcome --include nobody@*").exits(1).only_complains("list-owners");
}

#[test]
fn standard_output_gets_the_file_alone_and_a_terminal_only_plain_text() {
    let bench = Bench::new();
    let drive = bench.sample.ada.drive();
    drive.write("note", "first\r\n\tdraft").unwrap();
    drive.write("note", "\u{1b}[2Jsecond").unwrap();
    bench.svc(BACKUP).exits(0);
    let get = format!("drive get {ADA} --output - -f");

    let piped = bench.svc(&format!("{get} note")).exits(0);
    assert_eq!(piped.notes("Got /note (10 B) from snapshot drv-").stdout, "\u{1b}[2Jsecond");
    bench.at_terminal(&format!("{get} note --version 1.0")).exits(0).notes("\tdraft");
    let shown = bench.at_terminal(&format!("{get} note")).exits(1);
    assert!(!shown.notes("not plain text").stderr.contains("second"), "{shown:#?}");
    bench.at_terminal(&format!("{get} Finance/Budget.xlsx")).exits(1).notes("not plain text");
    assert_eq!(bench.json(&format!("{get} note"), 1)["error"]["code"], "SVC_INVALID_INPUT");

    let to_file = format!("drive get {ADA} -f note --at today --output copy");
    assert_eq!(bench.json(&to_file, 0)["output_path"], "copy");
    bench.svc(&to_file).exits(1).notes("already exists");
}

#[test]
fn every_spelling_of_the_path_selects_the_same() {
    let bench = backed_up(|bench| _ = bench.sample.add_mail().unwrap());
    for (command, path, field) in [
        ("drive ls", "/Documents", "items"),
        ("drive sharing", "/Documents", "items"),
        ("drive save -s latest", "/Documents", "files_saved"),
        ("mail ls", "Inbox/Invoices", "items"),
        ("mail save -s latest", "Inbox/Invoices", "files_saved"),
    ] {
        let picked =
            |flags: &str| bench.json(&format!("{command} {ADA} {flags}"), 0)[field].clone();
        let expected = picked(&format!("-f {path}"));
        assert_ne!(expected, picked(""), "{command}");
        let bare = (field == "items").then_some("");
        for flag in ["--path", "--file", "--file-filter", "--folder"].into_iter().chain(bare) {
            assert_eq!(picked(&format!("{flag} {path}")), expected, "{command} {flag}");
        }
    }
    let two = format!("drive save {ADA} -s latest -f Welcome.txt -f Documents/Plan.md");
    assert_eq!(bench.json(&two, 0)["files_saved"], 2);
    bench.svc(&format!("drive ls {ADA} /a -f /b")).exits(1).notes("cannot be used with");
    bench.svc(&format!("drive diff {ADA} today -f /Documents")).exits(0).says("No differences");
}
