//! Mail in the commands that are about a whole tenant.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use serde_json::json;
use svc_graph_sim::NewMessage;

use crate::harness::{Bench, Run, length};

const ALL: &str = "backup --all --include ada@example.com";

/// A bench in which Ada has a dozen messages, and their ids.
fn with_mail() -> (Bench, Vec<String>) {
    let bench = Bench::new();
    bench.sample.ada.drive().delete("Videos").unwrap();
    let mailbox = bench.sample.ada.mailbox();
    let deliver = |n| mailbox.deliver("Inbox", NewMessage::new(&format!("Offer {n}")));
    let ids = (0..12).map(deliver).collect();
    (bench, ids)
}

#[test]
fn a_mailbox_is_backed_up_with_the_tenant_and_has_a_line_in_every_report() {
    let (bench, _) = with_mail();
    let report = |format: &str| bench.svc(&format!("report --include *@* {format}"));
    bench.svc("backup --all --dry-run").exits(0).says("2 OneDrives, 1 mailbox and 4 sites");
    report("").exits(2).says("ada@example.com (mail)");

    let all = bench.svc("backup --all --include *@*").exits(0);

    all.says("2 users, 1 mailbox and").says("1 without a mailbox").says("12 mail items");
    let id = bench.sample.ada.id();
    let owners = report("--workloads mail --json").exits(0).json()["owners"].clone();
    assert_eq!((&owners[0]["mailbox_id"], &owners[0]["files"]), (&json!(id), &json!(12)));
    report("--csv").exits(0).says(r#""healthy","mail","ada@example.com","Ada Okafor""#);
    report("--html").exits(0).says("ada@example.com (mail)").says("12 items");
    for command in ["stats", "list-owners"] {
        bench.svc(command).exits(0).says("ada@example.com (mail)");
    }
    bench.svc("jobs list").exits(0).says(&format!("{id} (mail)"));
    bench.svc("stats --mailbox ada@example.com").exits(0).says("in 12 items");
    bench.svc("stats --mailbox ada@example.com -o ada@example.com").exits(1);
    bench.svc("backup --all --workloads post").exits(1).notes("drive, mail, site");
}

#[test]
fn a_tenant_without_the_grant_is_told_once_and_stays_healthy() {
    let (bench, _) = with_mail();
    bench.sample.tenant.set_roles(&["User.Read.All", "Files.Read.All", "Sites.Read.All"]);
    for command in ["backup --all --include *@*", "report --include *@*"] {
        let output = bench.svc(command).exits(0);
        output.ends_with_status("HEALTHY");
        assert_eq!(output.stdout.matches("Mail is not covered").count(), 1, "{output:#?}");
    }
    bench.svc("report --include *@* --csv").exits(0).notes("Mail is not covered");
    bench.svc("report --include *@* --html").exits(0).says("Mail is not covered");
}

#[test]
fn deleted_mail_is_an_incident_that_its_command_undoes_and_a_person_closes() {
    let (bench, ids) = with_mail();
    let mailbox = bench.sample.ada.mailbox();
    bench.svc(ALL).exits(0);
    ids.iter().for_each(|id| mailbox.purge(id).unwrap());

    bench.svc(ALL).exits(2).says("The mailbox of ada@example.com looks attacked");

    let undo = bench.json("incidents", 0)[0]["undo_command"].as_str().unwrap().to_owned();
    bench.svc("report --include ada@*").exits(2).says("ATTACKED").says(&undo);
    bench.svc(undo.trim_start_matches("svc")).exits(0);
    assert_eq!(mailbox.messages().len(), 12);
    bench.svc(ALL).exits(2);
    bench.svc("incidents dismiss -o ada@example.com --yes").exits(1).only_complains("--mailbox");
    bench.svc("incidents dismiss --mailbox ada@example.com --yes").exits(0);
    assert_eq!(length(&bench.json("incidents", 0)), 0);
    bench.svc(ALL).exits(0);
}

#[test]
fn erasing_files_says_that_mail_is_still_stored_and_the_reverse() {
    let (bench, _) = with_mail();
    let endpoint = format!("file://{}", bench.path("far").display());
    std::fs::write(bench.path("far.json"), json!({"store_endpoint": endpoint}).to_string())
        .unwrap();
    bench.svc(ALL).exits(0);
    let copy = bench.svc("replicate --mailbox ada@example.com --target-config far.json").exits(0);
    copy.says("Snapshot mail-snap-");

    let erased = bench.svc("mail delete -o ada@example.com --yes").exits(0);
    erased.says("files are still stored here. `svc drive delete`");
    bench.svc("rehydrate --mailbox ada@example.com --source-config far.json").exits(0);
    let erased = bench.svc("drive delete -o ada@example.com --yes").exits(0);
    erased.says("mail is still stored here. `svc mail delete`");
    bench.svc("mail verify -o ada@example.com -s latest").exits(0);
}
