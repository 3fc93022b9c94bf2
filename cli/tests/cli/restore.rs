//! `restore`, `list-versions`, `restore-version`, `rollback` and `verify`.

use std::collections::BTreeMap;
use std::fs;

use svc_graph_sim::sample::SITE_URL;
use svc_graph_sim::{Link, LinkScope, Options, Reader, Simulator, Tenant, User};

use crate::harness::{BACKUP, Bench, RESTORE, Run, VERIFY, length};

#[test]
fn a_snapshot_verifies_and_comes_back_byte_for_byte() {
    let bench = Bench::backed_up();
    bench.svc(VERIFY).exits(0).says("is intact: 32 files").ends_with_status("HEALTHY");
    assert_eq!(bench.json(VERIFY, 0)["total_checked"], 32);
    bench.assert_restores_exactly();
    bench
        .svc(RESTORE)
        .exits(0)
        .says("[+] Restored 32 files")
        .says("/Restore-20")
        .ends_with_status("HEALTHY");
}

#[test]
fn the_conflict_mode_decides_what_happens_to_a_file_in_the_way() {
    let bench = Bench::backed_up();
    let drive = bench.sample.ada.drive();
    let original = drive.read("Welcome.txt").unwrap();
    drive.write("Back/Welcome.txt", "in the way").unwrap();
    let restore = format!("{RESTORE} --destination /Back -c");

    let refused = bench.svc(&restore).arg("fail").exits(2);
    refused.says("[x] Not restored: /Welcome.txt -- ").ends_with_status("UNHEALTHY");
    assert_eq!(drive.read("Back/Welcome.txt").unwrap(), "in the way".into());

    let replaced = bench.json(&format!("{restore} replace"), 0);
    assert_eq!([&replaced["files_restored"], &replaced["files_unchanged"]], [1, 31]);
    assert_eq!(drive.read("Back/Welcome.txt").unwrap(), original);
}

#[test]
fn a_site_is_restored_into_another() {
    let bench = Bench::new();
    let target = bench.sample.tenant.add_site("rescue");
    let designs = target.add_library("Designs");
    bench.svc(&format!("site backup --site {SITE_URL}")).exits(0);
    bench.svc(&format!("site verify --site {SITE_URL} -s latest")).exits(0);
    let restore = format!(
        "site restore --site {SITE_URL} -s latest --destination /Copy --target-site {}",
        target.url()
    );
    assert_eq!(bench.json(&restore, 0)["target_id"], target.id());
    assert_eq!(designs.contents("Copy").unwrap(), bench.sample.designs.contents("").unwrap());
    assert_eq!(
        target.drive().contents("Copy").unwrap(),
        bench.sample.site.drive().contents("").unwrap()
    );
}

#[test]
fn a_damaged_file_fails_verification_and_is_not_restored() {
    let bench = Bench::backed_up();
    let (video, mut bytes) =
        bench.stored().into_iter().max_by_key(|(_, bytes)| bytes.len()).unwrap();
    bytes[1 << 20] ^= 1;
    fs::write(video, bytes).unwrap();

    let output = bench.svc(VERIFY).exits(1);
    output
        .says("[x] Failed: /Videos/Site visit.mp4 -- ")
        .says("1 of 32 files failed")
        .ends_with_status("UNHEALTHY");
    assert_eq!(length(&bench.json(VERIFY, 1)["failed_file_ids"]), 1);

    assert_eq!(bench.json(&format!("{RESTORE} --destination /Back"), 2)["files_restored"], 31);
    assert!(!bench.sample.ada.drive().exists("Back/Videos/Site visit.mp4"));
}

#[test]
fn a_dry_run_shows_the_plan_for_the_files_that_are_picked() {
    let bench = Bench::backed_up();
    let (drive, stored) = (bench.sample.ada.drive(), bench.stored());
    let original = drive.read("Welcome.txt").unwrap();
    drive.edit("Welcome.txt", "edited").unwrap();
    let (before, restore) =
        (drive.listing(), format!("{RESTORE} --in-place --file-filter welcome.txt"));

    let plan = bench.svc(&restore).args(["\\videos", "--dry-run"]).exits(0);
    plan.says("/Welcome.txt -> /Welcome 1.txt")
        .says("Would restore 1 file ")
        .says("1 file unchanged");
    plan.says("Graph cost of doing it: ");
    assert_eq!((drive.listing(), bench.stored()), (before, stored));

    bench
        .svc(&restore)
        .args(["Videos", "--name", "Hello.txt"])
        .exits(1)
        .only_complains("exactly one file");
    bench.svc(&restore).arg("nothing.txt").exits(1).only_complains("matches nothing");
    bench.svc(&restore).args(["--name", "Hello.txt"]).exits(0);
    assert_eq!(drive.read("Hello.txt").unwrap(), original);
}

#[test]
fn the_version_column_is_what_restore_version_takes() {
    let bench = Bench::new();
    let drive = bench.sample.ada.drive();
    drive.write_at("plan.txt", "draft", "2020-01-01T12:00:00Z".parse().unwrap()).unwrap();
    drive.edit("plan.txt", "final").unwrap();
    bench.svc(BACKUP).exits(0);
    let (list, restore) =
        ("drive list-versions -o ada@example.com", "drive restore-version -o ada@example.com");

    bench.svc(list).args(["-f", "plan.txt"]).exits(0).says("1.0      2020-01-01 12:00:00 UTC");
    assert_eq!(bench.json(&format!("{list} -f plan.txt"), 0)[1]["version_id"], "1.0");
    bench
        .svc(restore)
        .args(["-f", "plan.txt", "--version", "1.0"])
        .exits(0)
        .says("/plan (restored 20");
    bench.svc(restore).args(["--version", "1.0"]).exits(1).notes("--file");

    let output = bench.svc(restore).args(["--before", "2020-01-02", "--in-place"]).exits(0);
    output
        .notes("Reading 2020-01-02 as 2020-01-02 00:00:00 UTC")
        .says("Restored 1 version")
        .says("files skipped");
    assert_eq!(drive.read("plan.txt").unwrap(), "draft".into());
}

#[test]
fn a_rollback_needs_a_yes() {
    let bench = Bench::backed_up();
    let (drive, rollback) =
        (bench.sample.ada.drive(), "drive rollback -o ada@example.com -s latest");
    let original = drive.read("Welcome.txt").unwrap();
    drive.edit("Welcome.txt", "encrypted").unwrap();
    drive.rename("Welcome.txt", "Welcome.locked").unwrap();
    drive.write("PAY US.txt", "or else").unwrap();
    let before = drive.listing();

    bench.svc(rollback).exits(1).only_complains("--yes");
    let plan = bench.svc(rollback).arg("--dry-run").exits(0);
    plan.says("/Welcome.locked -> /Welcome.txt")
        .says("Would roll back")
        .says("1 item added since, set aside in /Rollback-");
    assert_eq!(drive.listing(), before);

    assert_eq!(bench.json(&format!("{rollback} --yes"), 0)["files_reverted"], 1);
    assert_eq!((drive.read("Welcome.txt").unwrap(), drive.exists("PAY US.txt")), (original, false));
    bench.svc(rollback).arg("--yes").exits(0).says("Nothing differs").ends_with_status("HEALTHY");
}

#[test]
fn a_sample_says_that_it_is_one() {
    let bench = Bench::backed_up();
    bench
        .svc(VERIFY)
        .args(["--sample", "25%"])
        .exits(0)
        .says("A sample of snapshot")
        .says("8 files")
        .says("24 not");
    bench.svc(VERIFY).args(["--sample", "0"]).exits(1).notes("above 0 and up to 100");
}

#[test]
fn the_audit_trail_says_who_restored_what() {
    let bench = Bench::backed_up();
    bench.svc("audit").exits(0).says("Nothing of the kind");
    bench.svc(RESTORE).args(["--file-filter", "Welcome.txt"]).exits(0);
    bench
        .svc("audit --since 2020-01-01")
        .exits(0)
        .says("restore    ada@example.com")
        .says("complete");
    assert_eq!(bench.json("audit", 0)[0]["request"]["file_filter"][0], "Welcome.txt");
    assert_eq!(length(&bench.json("audit --operation save", 0)), 0);
}

#[test]
fn a_restore_into_a_shared_folder_says_what_is_closed_and_how_to_open_it() {
    let bench = Bench::backed_up();
    let drive = bench.sample.ada.drive();
    drive.mkdir("Shared").unwrap();
    drive.add_link("Shared", Link::view(LinkScope::Anonymous)).unwrap();
    let restore =
        |folder: &str| format!("{RESTORE} --file-filter /Finance --destination /Shared/{folder}");
    let why = "/Shared/Safe/ -- its folder admits people who could not read it then";
    let plan = bench.svc(&format!("{} --dry-run", restore("Safe"))).exits(0);
    plan.says(&format!("[!] Would close: {why}"));
    bench
        .svc(&restore("Safe"))
        .exits(0)
        .says(&format!("[!] Closed: {why}"))
        .says("To open an item");
    assert!(!drive.readers("Shared/Safe/Finance").unwrap().contains(&Reader::Anyone));

    let result = bench.json(&format!("{} --sharing inherit", restore("Open")), 0);
    assert_eq!(result["sharing"]["mode"], "inherit");
    assert!(drive.readers("Shared/Open/Finance").unwrap().contains(&Reader::Anyone));
}

#[test]
fn every_command_selects_files_with_one_flag_and_keeps_its_older_ones() {
    let bench = Bench::backed_up();
    let drive = bench.sample.ada.drive();
    let (ada, id) = ("-o ada@example.com", drive.entry("Welcome.txt").unwrap().id);
    for flags in [
        format!("-f {id} --path /Documents/Plan.md"),
        "--file-filter Welcome.txt /Documents/Plan.md".to_owned(),
    ] {
        assert_eq!(bench.json(&format!("{RESTORE} --dry-run {flags}"), 0)["files_restored"], 2);
    }
    let versions = bench.json(&format!("drive list-versions {ada} -f Welcome.txt"), 0);
    let version = versions[0]["version_id"].as_str().unwrap();
    for path in ["Welcome.txt", "Documents/Plan.md"] {
        drive.edit(path, "spoilt").unwrap();
    }
    let restore_version = format!("drive restore-version {ada} --dry-run");
    let before = format!("{restore_version} --before 2100-01-01");
    for flag in ["-f", "--path", "--file"] {
        assert_eq!(bench.json(&format!("drive list-versions {ada} {flag} {id}"), 0), versions);
        for command in [&format!("{restore_version} --version {version}"), &before] {
            let result = bench.json(&format!("{command} {flag} /Welcome.txt"), 0);
            assert_eq!(result["files_restored"], 1, "{command} {flag}");
        }
    }
    for flag in ["-f", "--path"] {
        assert_eq!(bench.json(&format!("{before} {flag} /Documents"), 0)["files_restored"], 1);
        let rollback = format!("drive rollback {ada} -s latest --dry-run {flag} {id}");
        assert_eq!(bench.json(&rollback, 0)["files_reverted"], 1);
    }
    bench.svc(&format!("{before} --file /Documents")).exits(1).notes("That is a folder");
    bench.svc(&format!("{before} --file a --path b")).exits(1).notes("cannot be used with");
    bench.svc(&format!("{restore_version} --version 1.0")).exits(1).notes("--path");
}

#[test]
fn a_deleted_site_comes_back_into_a_new_one_at_the_same_url() {
    let bench = Bench::new();
    let tenant = &bench.sample.tenant;
    bench.svc("site backup --site").arg(SITE_URL).exits(0);
    bench.sample.site.remove();
    let new = tenant.add_site("engineering");
    let restore = format!("site restore --site {SITE_URL} -s latest --in-place");
    bench.svc(&restore).exits(1).only_complains("name the new one with --target-site");

    // Any other mode takes seconds to make sure that the old libraries are gone.
    let restore = format!("{restore} --target-site {SITE_URL} --sharing inherit");
    let refused = bench.svc(&restore).exits(2);
    refused.says("Sites.Manage.All").says("--library 'Designs=NAME'").notes("which had it before");
    for (flags, words) in [
        ("--library Designs", "as in Plans=Archive"),
        ("--library Designs=A --library Designs=B", "\"Designs\" is mapped twice"),
    ] {
        bench.svc(&format!("{restore} {flags}")).exits(1).notes(words);
    }
    let mapped = bench.json(&format!("{restore} --library Designs=Documents"), 0);
    assert!(mapped["libraries_created"].is_null() && new.drive().exists("Designs"));

    tenant.set_roles(&["Sites.ReadWrite.All", "Sites.Manage.All"]);
    bench.svc(&restore).arg("--dry-run").exits(0).says("Would create the library Designs.");
    assert!(new.library("Designs").is_none());
    bench.svc(&restore).exits(0).says("Created the library Designs.").ends_with_status("HEALTHY");
    let contents = |site: &svc_graph_sim::Site| site.library("Designs").unwrap().contents("/");
    assert_eq!(contents(&new).unwrap(), contents(&bench.sample.site).unwrap());
}

/// Starts another tenant with a user, and writes its settings to `new.json`.
#[allow(clippy::unwrap_used, reason = "a failure here is a failed test")]
fn other_tenant(bench: &Bench) -> (Simulator, Tenant, User) {
    let simulator = Simulator::start(Options { seed: 77, ..Options::default() }).unwrap();
    let tenant = simulator.add_tenant("fabrikam");
    let key = |variable: &str| variable.trim_start_matches("SVC_").to_lowercase();
    let mut settings = BTreeMap::from(tenant.settings().map(|(name, value)| (key(name), value)));
    settings.insert("graph_ru_per_minute".into(), "0".into());
    // The tenant's own file would have these too.
    settings.insert("store_endpoint".into(), format!("file://{}", bench.path("theirs").display()));
    settings.insert("encryption_passphrase".into(), "the other tenant's passphrase".into());
    fs::write(bench.path("new.json"), serde_json::to_string(&settings).unwrap()).unwrap();
    let user = tenant.add_user("ada@fabrikam.example");
    (simulator, tenant, user)
}

#[test]
fn files_and_mail_come_back_in_another_tenant_without_a_request_to_the_first() {
    let bench = Bench::new();
    bench.sample.add_mail().unwrap();
    bench.sample.ada.drive().delete("Videos").unwrap();
    bench.svc(BACKUP).exits(0);
    bench.svc("mail backup -o ada@example.com").exits(0);
    bench.svc("site backup --include-subsites --site").arg(SITE_URL).exits(0);
    let (_simulator, tenant, ada) = other_tenant(&bench);
    let (site, mailbox) = (tenant.add_site("lab"), ada.mailbox());
    bench.sample.simulator.reset_traffic();
    let to_ada = "--in-place --target-config new.json --target-owner ada@fabrikam.example";

    let mut drive = bench.svc(&format!("{RESTORE} {to_ada} -vv"));
    let output = drive.env_remove("SVC_CLIENT_ID").env_remove("SVC_CLIENT_SECRET").exits(0);
    output.says(&format!("{}, in tenant {}.", ada.id(), tenant.id())).ends_with_status("HEALTHY");
    assert!(!format!("{output:?}").contains(&tenant.client_secret()));
    assert_eq!(ada.drive().contents("/").unwrap(), bench.sample.ada.drive().contents("/").unwrap());

    let mail = bench.json(&format!("mail restore -o ada@example.com -s latest {to_ada}"), 0);
    assert_eq!(mail["target_tenant_id"], tenant.id());
    assert_eq!(mailbox.messages().len(), bench.sample.ada.mailbox().messages().len());

    // A subsite's URL looks like a link into its site, and overwriting is asked about.
    let restore = format!(
        "site restore --site {} -s latest -c replace --target-config new.json --target-site {}",
        bench.sample.subsite.url(),
        site.url()
    );
    let mut asking = bench.at_terminal(&restore).start();
    let shown = asking.wait_for_prompt("[y/N] ");
    assert!(shown.contains(&format!("({}), in tenant {}", site.url(), tenant.id())), "{shown}");
    asking.answer("y").exits(0).notes("No sharing carries over to another tenant");
    assert!(!site.drive().listing().is_empty() && !bench.path("theirs").exists());
    assert_eq!(bench.sample.simulator.counters().total.requests, 0);
}

#[test]
fn a_restore_into_another_tenant_says_what_it_lacks() {
    let bench = Bench::backed_up();
    let (_simulator, _, ada) = other_tenant(&bench);
    fs::write(bench.path("bare.json"), r#"{"client_id": "a"}"#).unwrap();
    bench.sample.simulator.reset_traffic();
    let to_ada = format!("{RESTORE} --target-owner ada@fabrikam.example");
    for (command, words) in [
        (format!("{RESTORE} --target-config new.json"), "Name it with --target-owner"),
        (format!("{to_ada} --target-config new.json --sharing restore"), "Sharing cannot be"),
        (format!("{to_ada} --target-config absent.json"), "absent.json is not a file"),
        (format!("{to_ada} --target-config bare.json"), "have no tenant_id"),
        (format!("{to_ada} --target-config new.json --queue"), "takes --target-tenant ID"),
        (format!("{to_ada} --target-tenant other"), "takes --target-config FILE"),
        (format!("{to_ada} --target-tenant other --queue"), "SVC_STACK is not set"),
    ] {
        bench.svc(&command).exits(1).notes(words);
    }
    assert_eq!((ada.drive().listing().len(), bench.sample.simulator.requests().len()), (0, 0));
}
