//! The confirmation prompts at a real terminal, and which tenant, store and site a command takes to
//! be meant.

#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

use std::fs;

use serde_json::json;
use svc_graph_sim::When;
use svc_graph_sim::sample::SITE_URL;

use crate::harness::{BACKUP, Bench, LIST, PASSPHRASE, RESTORE, Run, Running, length};

const ADA: &str = "Owner:    Ada Okafor (ada@example.com)";
const YES_OR_NO: &str = "[y/N] ";

fn bucket(bench: &Bench, directory: &str) -> String {
    bench.path(directory).join(format!("svc-{}", bench.sample.tenant.id())).display().to_string()
}

/// Starts a command at a terminal, and asserts that its question names the tenant, the store and
/// all of `facts`.
#[track_caller]
fn asked(bench: &Bench, arguments: &str, prompt: &str, facts: &[&str]) -> Running {
    let mut running = bench.at_terminal(arguments).start();
    let shown = running.wait_for_prompt(prompt);
    let tenant = format!("Tenant:   example ({})", bench.sample.tenant.id());
    let store = format!("Store:    {}", bucket(bench, "store"));
    for fact in [&tenant, &store].map(String::as_str).iter().chain(facts) {
        assert!(shown.contains(fact), "{fact:?} is not in:\n{shown}");
    }
    running
}

/// Changes a file and backs up. Returns the snapshot's id.
fn new_snapshot(bench: &Bench, content: &str) -> String {
    bench.sample.ada.drive().write("Welcome.txt", content).unwrap();
    bench.json(BACKUP, 0)["snapshot"]["snapshot_id"].as_str().unwrap().to_owned()
}

fn snapshot_ids(bench: &Bench) -> Vec<String> {
    let list = bench.json(LIST, 0);
    list.as_array()
        .unwrap()
        .iter()
        .map(|snapshot| snapshot["snapshot_id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_snapshot_that_is_deleted_is_the_one_that_was_shown() {
    let bench = Bench::new();
    let shown = new_snapshot(&bench, "one");
    let delete = format!("drive delete -o {} -s latest", bench.sample.ada.id());
    let question = asked(&bench, &delete, YES_OR_NO, &[ADA, &shown, "with 32 files"]);
    let newer = new_snapshot(&bench, "two");

    question.answer("y").exits(0).notes(&format!("Deleted snapshot {shown}"));

    assert_eq!(snapshot_ids(&bench), [newer]);
}

#[test]
fn a_damaged_snapshot_is_asked_about_and_an_owner_is_only_erased_on_a_yes() {
    let bench = Bench::new();
    let intact = new_snapshot(&bench, "one");
    let damaged = new_snapshot(&bench, "two");
    let manifest =
        bench.stored().into_keys().find(|path| path.ends_with(format!("{damaged}.json"))).unwrap();
    fs::write(manifest, "garbage").unwrap();
    let delete = format!("drive delete -o ada@example.com -s {damaged}");
    asked(&bench, &delete, YES_OR_NO, &[ADA, "cannot be read"]).answer("yes").exits(0);

    let erase = "drive delete -o ada@example.com";
    let before = bench.stored();
    asked(&bench, erase, YES_OR_NO, &[ADA, "1 snapshot; the newest is", &intact])
        .answer("")
        .exits(1)
        .notes("Not confirmed");
    assert!(bench.stored() == before);
    asked(&bench, erase, YES_OR_NO, &[]).answer("Y").exits(0).notes("Erased 1 snapshot");
}

#[test]
fn a_prune_removes_only_what_its_plan_showed() {
    let bench = Bench::new();
    new_snapshot(&bench, "one");
    let shown_as_kept = new_snapshot(&bench, "two");
    let prune = "drive prune -o ada@example.com --keep-last 1";
    let question = asked(&bench, prune, YES_OR_NO, &[ADA, "1 of 2 snapshots to remove"]);
    let newer = new_snapshot(&bench, "three");

    question.answer("y").exits(0).notes("not confirmed");

    assert_eq!(snapshot_ids(&bench), [newer, shown_as_kept]);
}

#[test]
fn a_rollback_from_a_job_file_goes_to_the_snapshot_that_was_shown() {
    let bench = Bench::new();
    let drive = bench.sample.ada.drive();
    let shown = new_snapshot(&bench, "one");
    drive.write("Welcome.txt", "two").unwrap();
    let facts = [ADA, &shown, "1 file (3 B) to put back"];
    asked(&bench, "drive rollback -o ada@example.com -s latest", YES_OR_NO, &facts)
        .answer("n")
        .exits(1);

    let job = json!({
        "version": 1, "type": "rollback", "tenant_id": bench.sample.tenant.id(), "job_id": "by-hand",
        "workload": "drive", "owner": bench.sample.ada.id(), "snapshot": "latest",
    });
    fs::write(bench.path("job.json"), job.to_string()).unwrap();
    let question = asked(&bench, "run job.json", YES_OR_NO, &facts);
    new_snapshot(&bench, "three");

    question.answer("y").exits(0);

    assert_eq!(drive.read("Welcome.txt").unwrap(), "one".into());
}

#[test]
fn a_purge_takes_the_tenants_name_and_no_yes() {
    let bench = Bench::backed_up();
    bench.svc("site backup --site /sites/engineering").exits(0);
    let job = json!({"version": 1, "type": "purge", "tenant_id": bench.sample.tenant.id()});
    fs::write(bench.path("job.json"), job.to_string()).unwrap();
    let prompt = "Type the tenant's name, example, to go ahead: ";
    let before = bench.stored();
    for purge in ["delete --purge", "run job.json"] {
        asked(&bench, purge, prompt, &["2 snapshots of 1 user and 1 site"])
            .answer("y")
            .exits(1)
            .notes("Not confirmed");
    }
    assert!(bench.stored() == before);

    asked(&bench, "delete --purge", prompt, &[])
        .answer("Example")
        .exits(0)
        .notes("the data key is gone");
}

#[test]
fn replacing_files_asks_only_in_someone_elses_drive() {
    let bench = Bench::backed_up();
    let bobs = bench.sample.bob.drive();
    for name in ["Notes.txt", "Welcome.txt"] {
        bobs.write(name, "Bob's own").unwrap();
    }
    let replace =
        format!("{RESTORE} --destination / --file-filter /Welcome.txt -c replace --target-owner");
    let into_bobs = format!("{replace} bob@example.com");
    let facts = [ADA, "Into:     Bob Lindqvist (bob@example.com)", "1 file to overwrite"];

    asked(&bench, &into_bobs, YES_OR_NO, &facts).answer("n").exits(1);
    assert_eq!(bobs.read("Welcome.txt").unwrap(), "Bob's own".into());
    asked(&bench, &into_bobs, YES_OR_NO, &facts).answer("y").exits(0);
    assert_eq!(
        bobs.read("Welcome.txt").unwrap(),
        bench.sample.ada.drive().read("Welcome.txt").unwrap()
    );

    for unasked in [format!("{replace} {}", bench.sample.ada.id()), format!("{into_bobs} --yes")] {
        let output = bench.at_terminal(&unasked).start().answer("n").exits(0);
        assert!(!output.stderr.contains(YES_OR_NO), "{output:#?}");
    }
    bench.svc(&into_bobs).exits(0);
}

#[test]
fn cancelling_names_whose_job_it_is() {
    let bench = Bench::new();
    let gate = bench.gate(When::content());
    let backup = bench.svc(BACKUP).start();
    gate.wait_for_request();
    let id = bench.json("jobs list", 0)[0]["job_id"].as_str().unwrap().to_owned();

    asked(&bench, &format!("jobs cancel {id}"), YES_OR_NO, &[ADA, &id, "a drive backup"])
        .answer("y")
        .exits(0);

    drop(gate);
    backup.exits(1).notes("cancelled");
}

#[test]
fn an_unmounted_store_is_an_error_until_it_is_forgotten() {
    let bench = Bench::backed_up();
    fs::remove_dir_all(bucket(&bench, "store")).unwrap();
    bench.svc(BACKUP).exits(1).only_complains("run `svc store forget`");
    bench.svc("doctor").exits(1).says("The store is gone");
    bench.svc("store forget").exits(1).only_complains("--yes");
    assert_eq!(fs::read_dir(bench.path("store")).unwrap().count(), 0);

    asked(&bench, "store forget", YES_OR_NO, &[]).answer("y").exits(0);

    bench.svc(BACKUP).exits(0).says("Snapshot drv-snap-");
}

#[test]
fn a_replica_is_erased_in_and_forgotten_by_its_file() {
    let bench = Bench::backed_up();
    let replica = json!({"store_endpoint": format!("file://{}", bench.path("offsite").display())});
    fs::write(bench.path("offsite.json"), replica.to_string()).unwrap();
    fs::write(bench.path("empty.json"), "{}").unwrap();
    let replicate = "replicate --all --target-config offsite.json";
    bench.svc(replicate).exits(0);

    fs::remove_dir_all(bench.path("offsite")).unwrap();
    bench.svc(replicate).exits(1).only_complains("The replica is gone");
    bench.svc("store forget --target-config offsite.json --yes").exits(0);
    bench.svc(replicate).exits(0);

    bench
        .svc("delete --purge --yes --target-config empty.json")
        .exits(1)
        .only_complains("store_endpoint is not set");
    let mut question =
        bench.at_terminal("drive delete -o ada@example.com --target-config offsite.json").start();
    assert!(question.wait_for_prompt(YES_OR_NO).contains(&bucket(&bench, "offsite")));
    question.answer("y").exits(0).notes("Erased 1 snapshot");
    assert_eq!(
        bench.json("delete --purge --yes --target-config offsite.json", 0)["store"],
        bucket(&bench, "offsite")
    );
    assert_eq!(length(&bench.json(LIST, 0)), 1);
    bench.svc(replicate).exits(0);
}

#[test]
fn a_bucket_without_an_endpoint_is_no_reason_to_use_this_machines_disk() {
    let bench = Bench::new();
    for arguments in [BACKUP, "backup --all"] {
        let mut svc = bench.svc(arguments);
        svc.env_remove("SVC_STORE_ENDPOINT").env("SVC_STORE_BUCKET", "backups");
        svc.env("SVC_STORE_ACCESS_KEY", "key").env("SVC_STORE_SECRET_KEY", "secret");
        svc.exits(1).only_complains("SVC_STORE_ENDPOINT is not set");
    }
    assert!(!bench.path("state/store").exists());
}

#[test]
fn one_tenants_files_never_go_to_the_store_of_another() {
    let bench = Bench::empty();
    let id = bench.sample.tenant.id();
    let theirs = format!(
        "SVC_TENANT_ID=other\nSVC_STORE_ENDPOINT=file://theirs\nSVC_ENCRYPTION_PASSPHRASE={PASSPHRASE}"
    );
    fs::write(bench.path(".env"), theirs).unwrap();
    let refusal = "on line 2 of .env belongs to tenant other";
    bench.svc(BACKUP).env_remove("SVC_STORE_ENDPOINT").exits(1).notes(refusal);
    bench
        .svc(BACKUP)
        .env_remove("SVC_ENCRYPTION_PASSPHRASE")
        .exits(1)
        .notes("line 3 of .env belongs to tenant other");

    let job = json!({"version": 1, "type": "backup", "tenant_id": id, "workload": "drive", "owner": "ada@example.com"});
    fs::write(bench.path("job.json"), job.to_string()).unwrap();
    for arguments in ["run job.json", &format!("{BACKUP} -t {id}")] {
        bench
            .svc(arguments)
            .env_remove("SVC_TENANT_ID")
            .env_remove("SVC_STORE_ENDPOINT")
            .exits(1)
            .notes(refusal);
        bench
            .svc(arguments)
            .env("SVC_TENANT_ID", "other")
            .exits(1)
            .notes("in the environment belongs to tenant other");
    }
    for unused in ["theirs", "store", "state/store"] {
        assert!(!bench.path(unused).exists(), "{unused}");
    }
}

#[test]
fn results_name_the_tenant_and_the_store() {
    let bench = Bench::backed_up();
    let id = bench.sample.tenant.id();
    let store = bucket(&bench, "store");
    for (command, exit_code) in
        [(BACKUP, 0), ("drive ls -o ada@example.com", 0), ("stats", 0), ("report", 2)]
    {
        let output = bench.svc(command).exits(exit_code);
        assert_eq!(output.stdout.lines().next().unwrap(), format!("Tenant {id}, store {store}"));
        let output = bench.svc(command).arg("--json").exits(exit_code);
        assert_eq!(
            (&output.json()["tenant_id"], &output.json()["store"]),
            (&json!(id), &json!(store))
        );
        assert_eq!(output.stdout.matches("\n  \"tenant_id\"").count(), 1);
    }
    assert_eq!(length(&bench.json(LIST, 0)), 1);

    let output = bench.svc(LIST).env("SVC_ENCRYPTION_PASSPHRASE", "not the passphrase").exits(1);
    assert!(output.stderr.starts_with("[x] Wrong passphrase"), "{output:#?}");
}

#[test]
fn a_link_to_one_file_is_refused_with_the_command_that_was_meant() {
    let bench = Bench::new();
    bench.svc("site backup --site").arg(SITE_URL).exits(0);
    let link = format!("{SITE_URL}/Shared%20Documents/Minutes/January.txt");
    let before = bench.stored();

    let delete = bench.svc(&format!("site delete --yes --site={link}")).exits(1);
    assert!(
        delete.stderr.ends_with(&format!("run: svc site delete --site={SITE_URL}\n")),
        "{delete:#?}"
    );
    let rollback = bench
        .svc(&format!("site rollback --site {SITE_URL}/Designs/Forms/AllItems.aspx -s latest"))
        .exits(1);
    rollback.only_complains(&format!(
        "svc site rollback --site {SITE_URL} -s latest --path /Designs\n"
    ));
    bench
        .svc(&format!("site restore --site {SITE_URL} -s latest --target-site {link}"))
        .exits(1)
        .notes("inside");
    let refusal = bench.svc(&format!("site restore --site {link} -s latest")).exits(1);
    assert!(bench.stored() == before);

    let (_, meant) = refusal.stderr.split_once("run: svc ").unwrap();
    assert!(meant.ends_with("--path /Documents/Minutes/January.txt\n"), "{meant}");
    assert_eq!(bench.json(meant, 0)["files_restored"], 1);
}
