//! One command for the whole tenant, holds, and a policy in a file.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;

use serde_json::{Value, json};
use svc_graph_sim::{Content, Fault, When};

use crate::harness::{BACKUP, Bench, LIST, PASSPHRASE, RESTORE, Run, length};

const NIGHTLY: &str = "backup --all --upkeep";

/// A bench on which Ada and Bob have a few invoices, and everyone has a snapshot.
fn office() -> Bench {
    let bench = Bench::new();
    bench.sample.ada.drive().delete("Videos").unwrap();
    bench.sample.ada.drive().delete("Photos").unwrap();
    change_invoices(&bench, |number| format!("Invoice {number}").into());
    bench.svc("backup --all").exits(0);
    bench
}

fn change_invoices(bench: &Bench, content: impl Fn(u64) -> Content) {
    for drive in [bench.sample.ada.drive(), bench.sample.bob.drive()] {
        (0..8).for_each(|n| _ = drive.write(&format!("Invoices/{n}.txt"), content(n)).unwrap());
    }
}

fn configure(bench: &Bench, name: &str, config: &Value) {
    fs::write(bench.path(name), config.to_string()).unwrap();
}

fn offsite(bench: &Bench) -> Value {
    json!({"store_endpoint": format!("file://{}", bench.path("offsite").display())})
}

#[test]
fn an_attack_on_many_is_undone_after_one_plan_and_one_question() {
    let bench = office();
    bench.svc("rollback --incidents --yes").exits(0).says("Nobody who is selected has an open");
    change_invoices(&bench, |number| Content::generated(500, number));
    bench.svc("backup --all").exits(2).says("To undo all 2 at once: svc rollback --incidents");
    bench.svc("verify --all").exits(0).says("ada@example.com: the snapshot holds data that looks");
    configure(&bench, "own.json", &json!({}));
    bench
        .svc("incidents --config own.json")
        .exits(0)
        .says("svc rollback --incidents --config own.json");
    bench.svc("rollback --incidents").exits(1).only_complains("Add --yes");
    bench
        .at_terminal("rollback --incidents --exclude bbo@example.com")
        .exits(2)
        .notes("Nothing was done");

    let mut asked = bench.at_terminal("rollback --incidents").start();
    let shown = asked.wait_for_prompt("[y/N] ");
    for fact in
        ["Back to", "ada@example.com", "bob@example.com", "16 items", "under the Graph budget"]
    {
        assert!(shown.contains(fact), "{fact:?} is not in:\n{shown}");
    }
    asked.answer("y").exits(0).notes("Closed 2 incidents");

    assert_eq!(
        bench.sample.bob.drive().read("Invoices/3.txt").unwrap().bytes().unwrap(),
        "Invoice 3"
    );
    bench.svc("backup --all").exits(0);
}

#[test]
fn a_policy_in_the_file_prunes_replicates_and_verifies_each_night() {
    let bench = office();
    let policy =
        json!({"prune": {"keep_last": 1}, "replicate_to": ["offsite"], "verify_sample": 50});
    configure(
        &bench,
        "svc.config.json",
        &json!({"policy": policy, "replicas": {"offsite": offsite(&bench)}}),
    );
    change_invoices(&bench, |number| format!("Paid {number}").into());

    let night = bench.json(NIGHTLY, 0);

    assert_eq!(night["summary"]["upkeep_succeeded"], 12, "{night:#}");
    assert_eq!(length(&bench.json(LIST, 0)), 1);
    let copy = bench.json("replicate --all --target offsite", 0);
    assert_eq!(copy["snapshots_present"], 4, "{copy:#}");
    bench.svc("verify --all --sample 25").exits(0).says("4 of 4 newest snapshots intact");
    bench
        .svc("prune --all --dry-run")
        .exits(0)
        .says("Keeping 1 newest")
        .says("Would remove 0 of 4");
    bench.svc("prune --all --keep-last 0 --yes").exits(1).only_complains("would keep nothing");
}

#[test]
fn a_mistake_in_the_policy_or_a_replica_is_named_and_stops_no_restore() {
    let bench = office();
    for (config, command, words) in [
        (json!({"policy": {"prune": {"keep_dayly": 3}}}), NIGHTLY, "unknown field `keep_dayly`"),
        (json!({"policy": {"verify_sample": 0}}), NIGHTLY, "verify_sample: a percentage"),
        (json!({"policy": {"ping_url": "http://ping.example/s3cret"}}), NIGHTLY, "https://"),
        (json!({"policy": "s3cret"}), NIGHTLY, "\"policy\" in svc.config.json is wrong"),
        (json!({"replicas": ["s3cret"]}), "replicate --all --target far", "must name each replica"),
        (
            json!({"replicas": {"far": {"store_secret": "s3cret"}}}),
            "replicate --all --target far",
            "Did you mean \"store_secret_key\"",
        ),
    ] {
        configure(&bench, "svc.config.json", &config);
        let refused = bench.svc(command).exits(1);
        assert!(!refused.notes(words).stderr.contains("s3cret"));
        bench.svc(RESTORE).args(["--dry-run"]).exits(0);
        bench.svc("doctor").exits(1).says("[x] policy");
    }
    configure(&bench, "svc.config.json", &json!({"polcy": {}}));
    bench.svc(NIGHTLY).exits(1).only_complains("Did you mean \"policy\"");
}

#[test]
fn a_named_file_comes_first_and_borrows_nothing_from_another_tenant() {
    let bench = office();
    let other = bench.sample.simulator.add_tenant("fabrikam");
    other.add_user("eve@fabrikam.example").drive().write("plan.txt", "Plan").unwrap();
    let mut config = offsite(&bench);
    for (name, value) in other.settings() {
        config[name.trim_start_matches("SVC_").to_lowercase()] = json!(value);
    }
    configure(&bench, "fabrikam.json", &config);
    let ours = json!({"tenant_id": bench.sample.tenant.id(), "policy": {"exclude": ["*"]}});
    configure(&bench, "svc.config.json", &ours);

    let lacking = bench.svc("--config fabrikam.json backup --all").exits(1);
    lacking.notes("SVC_ENCRYPTION_PASSPHRASE is not set for tenant");
    config["encryption_passphrase"] = json!(format!("{PASSPHRASE} of Fabrikam"));
    configure(&bench, "fabrikam.json", &config);
    assert_eq!(bench.json("backup --all --config fabrikam.json", 0)["tenant_id"], other.id());
    bench.svc("find plan --config fabrikam.json").exits(0).says("svc drive get --config");
    bench.svc("list-owners --config absent.json").exits(1).only_complains("is not a file");
}

#[test]
fn a_hold_is_added_listed_obeyed_and_removed_by_name() {
    let bench = office();
    configure(&bench, "offsite.json", &offsite(&bench));
    bench.svc("replicate --all --target-config offsite.json").exits(0);

    let add = "hold add -o ada@example.com --reason Case-114";
    bench.svc(add).exits(2).says("is on hold").says("replica offsite has not been told");

    bench.svc("hold list").exits(0).says("ada@example.com").says("Case-114");
    for command in [
        "drive delete -o ada@example.com --yes",
        "drive delete -o ada@example.com --target-config offsite.json --yes",
        "drive prune -o ada@example.com --keep-last 1 --yes",
        "delete --purge --yes",
    ] {
        bench.svc(command).exits(1).notes("on hold");
    }
    bench.svc("prune --all --keep-last 1 --yes").exits(0).says("ada@example.com is on hold");
    bench.svc("hold remove -o bob@example.com --yes").exits(1).only_complains("is not on hold");
    bench.svc("hold remove -o ada@example.com").exits(1).only_complains("Add --yes");
    let remove = "hold remove -o ada@example.com --target-config offsite.json --yes";
    bench.svc(remove).exits(0).says("has ended").says("offsite has been told");
    bench.svc("audit --operation hold").exits(0).says("hold");
    bench.svc("drive delete -o ada@example.com --target-config offsite.json --yes").exits(0);
}

#[test]
fn an_acknowledged_failure_is_still_shown_and_leaves_the_night_healthy() {
    let bench = office();
    bench.sample.ada.drive().write("bad.bin", "Bad").unwrap();
    bench.sample.simulator.inject(When::content().name("bad.bin"), Fault::status(501));
    bench.svc(BACKUP).exits(2);
    let acknowledge = "acknowledge -o ada@example.com --reason Ticket-4711 --until";

    bench.svc(acknowledge).arg("2020-01-01").exits(1).notes("must expire in the future");
    bench.svc(acknowledge).arg("30d").exits(0).says("is acknowledged until");

    bench.svc("backup --all").exits(0).says("bad.bin").says("Ticket-4711");
    bench.svc("report").exits(0).says("1 acknowledged");
    bench.svc("acknowledge -o ada@example.com --remove").exits(0);
    bench.svc("report").exits(2);
}
