//! `ls`, `find`, `diff` and `save`, and naming snapshots by time.

#[cfg(unix)]
mod fetching;

use std::fs;

use jiff::Timestamp;
use jiff::tz::{TimeZone, offset};
use serde_json::json;
use svc_graph_sim::sample::SITE_URL;
use svc_graph_sim::{Link, LinkScope};

use crate::harness::{BACKUP, Bench, LIST, Run, files_under, length};

const ADA: &str = "-o ada@example.com";

/// Backs up again after a deletion, an edit and a move. Returns the snapshots' ids and times,
/// oldest first.
fn two_snapshots(bench: &Bench) -> [(String, Timestamp); 2] {
    let drive = bench.sample.ada.drive();
    drive.delete("Finance/Budget.xlsx").expect("a sample file");
    drive.edit("Welcome.txt", "Hello").expect("a sample file");
    drive.rename("Photos", "Pictures").expect("a sample folder");
    bench.svc(BACKUP).exits(0);
    let listed = bench.json(LIST, 0);
    let text = |index: usize, field| listed[index][field].as_str().expect("text").to_owned();
    [1, 0].map(|index| {
        (text(index, "snapshot_id"), text(index, "created_at").parse().expect("a time"))
    })
}

#[cfg(unix)]
fn entries(bench: &Bench, archive: &str) -> Vec<String> {
    let script = format!("PATH=/usr/bin:/bin; unzip -tqq {archive} && unzip -Z1 {archive} | sort");
    bench.shell(&script).exits(0).stdout.lines().map(str::to_owned).collect()
}

#[test]
fn sharing_lists_who_had_access_and_diff_shows_who_gained_it() {
    let bench = Bench::backed_up();
    bench
        .sample
        .ada
        .drive()
        .add_link("Finance", Link::view(LinkScope::Anonymous))
        .expect("a sample folder");
    let [(first, taken), _] = two_snapshots(&bench);
    let listed = bench.svc(&format!("drive sharing {ADA}")).exits(0);
    listed
        .says("ANYONE           read   ANONYMOUS LINK  /Finance/\n")
        .says("[!] 1 item had an anonymous link.");
    listed
        .says("ada@example.com  owner  grant           /\n")
        .says("only with Sites.FullControl.All");
    let anyone = &bench.json(&format!("drive sharing {ADA} /Finance"), 0)["items"][0]["grants"][0];
    let link = json!({ "fingerprint": anyone["link"]["fingerprint"].as_u64().unwrap() });
    assert_eq!(*anyone, json!({ "grantee": { "kind": "anyone" }, "role": "read", "link": link }));
    for then in [format!("-s {first}"), format!("--at {taken}")] {
        assert_eq!(
            bench.json(&format!("drive sharing {ADA} {then} /Finance"), 0)["items"][0]["inherited_from"],
            "/"
        );
    }
    bench.svc(&format!("drive sharing {ADA} /Nope")).exits(1).only_complains("`find` searches");

    let diff = bench.svc(&format!("drive diff {ADA} {first}")).exits(0);
    diff.says("granted  ANYONE  read  ANONYMOUS LINK  /Finance/\n")
        .says("The sharing of 1 item changed");
    bench.svc(&format!("site backup --site {SITE_URL}")).exits(0);
    bench.svc(&format!("site sharing --site {SITE_URL}")).exits(0).says("Members (site group)");
}

#[test]
fn a_deleted_file_is_found_and_saved_from_the_snapshot_that_find_names() {
    let bench = Bench::backed_up();
    let [(first, _), (second, _)] = two_snapshots(&bench);
    let ls = bench.svc(&format!("drive ls {ADA}")).exits(0);
    ls.says("/Pictures/\n")
        .says("5 B   /Welcome.txt\n")
        .says(&format!("[+] 6 items in snapshot {second}"));
    assert_eq!(length(&bench.json(&format!("drive ls {ADA} -s {first} finance"), 0)["items"]), 3);
    bench
        .svc(&format!("drive ls {ADA} /Finance/Budget.xlsx"))
        .exits(1)
        .only_complains("`find` searches");

    let find = bench.svc(&format!("drive find {ADA} budget")).exits(0);
    find.says(&first)
        .says("deleted  42.48 KiB  /Finance/Budget.xlsx\n")
        .says("Found 1 item in 2 snapshots.");
    bench
        .svc(&format!("drive find {ADA} nothing"))
        .exits(0)
        .says("[!] Nothing matches in 2 snapshots.");
    let found = &bench.json(&format!("drive find {ADA} *.xlsx"), 0)["matches"][0];
    assert_eq!((&found["fate"], &found["last_snapshot_id"]), (&json!("deleted"), &json!(first)));

    let diff = bench.svc(&format!("drive diff {ADA} {first}")).exits(0);
    diff.says("/Photos -> /Pictures/\n")
        .says("45 B -> 5 B")
        .says("0 created, 1 updated, 1 moved and 1 deleted");
    let changes =
        &bench.json(&format!("drive diff {ADA} latest {first} --path /Finance"), 0)["changes"];
    assert_eq!((length(changes), &changes[0]["change_type"]), (1, &json!("created")));

    let save = format!(
        "drive save {ADA} -s {first} --file-filter {} /welcome.txt",
        found["file_id"].as_str().unwrap()
    );
    bench
        .svc(&save)
        .exits(0)
        .says("[+] Saved 2 files")
        .says(&format!("Archive: {first}.zip"))
        .ends_with_status("HEALTHY");
    #[cfg(unix)]
    assert_eq!(
        entries(&bench, &format!("{first}.zip")),
        ["Finance/", "Finance/Budget.xlsx", "Welcome.txt"]
    );
}

#[test]
fn a_site_is_listed_and_saved_by_library() {
    let bench = Bench::new();
    bench.svc(&format!("site backup --site {SITE_URL}")).exits(0);
    bench
        .svc(&format!("site ls --site {SITE_URL}"))
        .exits(0)
        .says("/Designs/\n")
        .says("/Documents/\n");
    bench
        .svc(&format!("site find --site {SITE_URL} *.dwg"))
        .exits(0)
        .says("/Designs/Footbridge/Deck.dwg");
    bench
        .svc(&format!("site diff --site {SITE_URL} latest latest"))
        .exits(0)
        .says("No differences");
    let saved = bench.json(&format!("site save --site {SITE_URL} -s latest --output site.zip"), 0);
    assert_eq!((&saved["files_saved"], &saved["output_path"]), (&json!(5), &json!("site.zip")));
    #[cfg(unix)]
    assert_eq!(
        entries(&bench, "site.zip")[..3],
        ["Designs/", "Designs/Footbridge/", "Designs/Footbridge/Deck.dwg"]
    );
}

#[test]
fn a_wrong_checksum_is_a_partial_save_unless_either_flag_waves_it_through() {
    let bench = Bench::backed_up();
    let blob = |path: &str| {
        let listed = bench.json(&format!("drive ls {ADA} {path}"), 0);
        bench
            .stored()
            .into_keys()
            .find(|key| key.ends_with(listed["items"][0]["checksum"].as_str().unwrap()))
            .unwrap()
    };
    fs::copy(blob("/Documents/Plan.md"), blob("/Welcome.txt")).unwrap();
    let save = format!("drive save {ADA} -s latest");
    bench
        .svc(&save)
        .exits(2)
        .says("Saved 31 files")
        .says("[x] Not saved: /Welcome.txt -- ")
        .ends_with_status("UNHEALTHY");
    for flags in ["--skip-verify", "--skip-integrity-check", "--skip-verify --skip-integrity-check"]
    {
        let waved = bench.svc(&format!("{save} --file-filter Welcome.txt {flags}")).exits(0);
        waved.says("[!] /Welcome.txt does not match its checksum");
    }
}

#[cfg(unix)]
#[test]
fn a_disk_that_fills_up_leaves_no_archive() {
    let bench = Bench::backed_up();
    fs::create_dir(bench.path("out")).unwrap();
    let save = bench.svc("");
    let mut limited = bench.shell(&format!(
        "trap '' XFSZ; ulimit -f 2000; exec $0 drive save {ADA} -s latest --output out"
    ));
    limited.envs(save.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.exits(1).only_complains("Cannot write the archive");
    assert!(files_under(&bench.path("out")).is_empty());
}

#[test]
fn at_names_the_last_snapshot_by_a_time_wherever_a_snapshot_is_named() {
    let bench = Bench::backed_up();
    let [(first, taken), (second, last_taken)] = two_snapshots(&bench);
    let between = taken + last_taken.duration_since(taken) / 2;
    let with_offset = between.display_with_offset(offset(-5));
    for command in ["ls", "verify", "save", "restore"] {
        let output =
            bench.svc(&format!("drive {command} {ADA} --at {with_offset} --json")).exits(0);
        assert_eq!(output.json()["snapshot_id"], first, "{command}");
        assert!(!output.stderr.contains("Reading"), "{output:#?}");
    }

    let local = |time: Timestamp| time.to_zoned(TimeZone::fixed(offset(9))).datetime();
    let in_japan = |arguments: String| bench.svc(&arguments).env("TZ", "JST-9").exits(0);
    let day = local(last_taken).date();
    in_japan(format!("drive ls {ADA} --at {}", local(between)))
        .says(&first)
        .notes("+09:00, which is");
    in_japan(format!("drive ls {ADA} --at {day}"))
        .says(&second)
        .notes(&format!("which is {day} 14:59:59 UTC"));
    in_japan(format!("drive diff {ADA} {} {day}", local(between)))
        .says(&format!("from {first} to {second}"));
}

#[test]
fn a_time_that_is_unclear_or_too_early_is_refused() {
    let bench = Bench::backed_up();
    for (arguments, complaint) in [
        ("ls --at 03/04/2026", "write 2026-04-03 or 2026-03-04"),
        ("diff 03/04/2026", "ambiguous"),
        ("restore --at soon", "write it like 2026-12-22"),
        ("restore --at yesterday", "The oldest is from 20"),
        ("diff Tue", "The oldest is from 20"),
        ("ls --at 6m", "write mo or min"),
        ("verify --at 2001-01-01T00:00Z", "The oldest is from 20"),
        ("save --at 2026-12-22 -s latest", "cannot be used with"),
        ("ls --at 2026-12-22 -s latest", "cannot be used with"),
        ("save", "--snapshot <ID>|--at <TIME>"),
    ] {
        bench.svc(&format!("drive {arguments} {ADA}")).exits(1).notes(complaint);
    }
}
