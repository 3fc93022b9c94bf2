//! `svc mail`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use svc_graph_sim::{Mailbox, NewMessage};

use crate::harness::{Bench, Run, length};

const BACKUP: &str = "mail backup -o ada@example.com";

fn backed_up() -> (Bench, Mailbox) {
    let bench = Bench::new();
    let mailbox = bench.sample.add_mail().unwrap();
    bench.svc(BACKUP).exits(0).ends_with_status("HEALTHY");
    (bench, mailbox)
}

#[test]
fn the_command_that_find_suggests_brings_deleted_mail_back() {
    let (bench, mailbox) = backed_up();
    mailbox.purge_folder("Inbox/Invoices").unwrap();
    bench.svc("mail status -o ada@example.com").exits(0).ends_with_status("BACKUP NEEDED");
    bench.svc(BACKUP).exits(0);

    let found = bench.svc("mail find -o ada@example.com invoice").exits(0);

    found.says("Found 3 messages in 2 snapshots").says("deleted");
    let command = found.stdout.lines().find_map(|line| line.trim().strip_prefix("svc ")).unwrap();
    bench.with_settings(bench.shell(&format!("exec \"$0\" {command}"))).exits(0).says("3 items");
    assert_eq!(mailbox.messages_in("Inbox/Invoices").unwrap().len(), 3);
    assert_eq!(mailbox.sent_mail(), []);
}

#[test]
fn a_subject_stays_text_in_the_terminal() {
    let (bench, mailbox) = backed_up();
    mailbox.deliver("Inbox", NewMessage::new("Pay\u{1b}[2J\nnow\u{202e}").from("x@evil.example"));
    bench.svc(BACKUP).exits(0);
    for command in ["ls inbox", "find --from evil"] {
        let output = bench.svc(&format!("mail {command} -o ada@example.com")).exits(0);
        assert!(!output.says("Pay").stdout.contains(['\u{1b}', '\u{202e}']), "{output:#?}");
        assert!(!output.stdout.contains("\nnow"), "{output:#?}");
    }
}

#[test]
fn a_dry_run_changes_nothing_and_upkeep_works_as_for_a_drive() {
    let (bench, mailbox) = backed_up();
    let json = |command: &str| bench.json(&format!("mail {command} -o ada@example.com"), 0);
    assert_eq!(json("restore -s latest --dry-run")["files_restored"], 22);
    assert_eq!(mailbox.messages().len(), 16);
    assert_eq!(json("verify -s latest")["passed"], 22);

    mailbox.deliver("Inbox", NewMessage::new("One more"));
    json("backup");
    assert_eq!(length(&json("list-snapshots")), 2);
    json("prune --keep-last 1 --yes");
    assert_eq!(length(&json("list-snapshots")), 1);
    assert_eq!(json("verify -s latest")["passed"], 23);
}
