//! What mail costs in requests, time and memory.

use anyhow::{Context, Result, ensure};
use svc_graph_sim::NewMessage;

use crate::arguments::Arguments;
use crate::drives::{SOURCE, TARGET};
use crate::mailboxes;
use crate::measure::Run;
use crate::network::{GRAPH_LATENCY, STORE_LATENCY};
use crate::report::{self, COUNT, MEBIBYTES, SECONDS, Target, Unit};
use crate::svc::{expect, expect_length};
use crate::testbed::Testbed;

const MAILBOXES: u64 = 16;

pub fn run(arguments: &Arguments) -> Result<()> {
    let description = format!(
        "A request takes {STORE_LATENCY:?} to MinIO and {GRAPH_LATENCY:?} to Graph. Exchange admits \
         four requests at once to a mailbox; its limits for ten and five minutes are off."
    );
    report::heading("mail", &description);
    targets(arguments)?;
    report::columns(&[
        "Mailbox",
        "Command",
        "Graph requests",
        "Store requests",
        "Time",
        "CPU",
        "Memory",
    ]);
    for messages in [2_000, 20_000].map(|messages| arguments.scaled(messages)) {
        let testbed = testbed(arguments, &format!("mail-{messages}"))?;
        mailboxes::fill(&testbed.tenant.add_user(SOURCE).mailbox(), messages);
        commands(&testbed, &format!("{} messages", COUNT.show(messages as f64)), messages)?;
    }
    let (testbed, megabytes) = (testbed(arguments, "mail-large")?, arguments.scaled(150));
    let message = NewMessage::generated(megabytes * 1_000_000, 0).field("subject", "Needle");
    testbed.tenant.add_user(SOURCE).mailbox().deliver("Inbox", message);
    commands(&testbed, &format!("One message of {megabytes} MB"), 1)
}

fn testbed(arguments: &Arguments, name: &str) -> Result<Testbed> {
    let testbed = Testbed::new(arguments, name)?;
    testbed.graph.configure(|options| {
        options.mail.limits = true;
        options.mail.requests_per_window = u64::MAX;
        options.mail.upload_bytes_per_window = u64::MAX;
    });
    Ok(testbed)
}

fn targets(arguments: &Arguments) -> Result<()> {
    let (testbed, messages) = (testbed(arguments, "mail-targets")?, arguments.scaled(300));
    let mailbox = testbed.tenant.add_user(SOURCE).mailbox();
    mailboxes::fill(&mailbox, messages);
    let backup = testbed.svc.line(&format!("mail backup -o {SOURCE}"));
    testbed.graph.configure(|options| options.keep_log = true);
    let count_throttled = || {
        testbed.graph.requests().iter().filter(|request| request.status == Some(429)).count() as f64
    };
    let one = testbed.measure(&backup)?;
    expect(&one, "/summary/files_stored", messages)?;
    let mut throttled = count_throttled();
    let quiet = testbed.measure(&backup)?;

    for user in 0..MAILBOXES {
        let address = format!("user-{user}@example.com");
        mailboxes::fill(&testbed.tenant.add_user(&address).mailbox(), messages);
    }
    let all =
        testbed.measure(&testbed.svc.line("backup --all --workloads mail --include user-*"))?;
    expect(&all, "/summary/mail_items_stored", MAILBOXES * messages)?;
    throttled += count_throttled();

    report::figures();
    let (first, folders) = (format!("{messages} messages"), mailbox.folders().len());
    report::figure(&format!("{first}: requests"), requests(&one), COUNT, Target::AtMost(400.0));
    report::figure(&format!("{first}: time"), one.seconds, SECONDS, Target::None);
    let no_change = format!("No change in {folders} folders: requests");
    report::figure(&no_change, requests(&quiet), COUNT, Target::None);
    report::figure(&format!("{MAILBOXES} mailboxes: time"), all.seconds, SECONDS, Target::None);
    let speed = MAILBOXES as f64 * one.seconds / all.seconds;
    report::figure("Their speed, against one", speed, Unit(1, " times"), Target::AtLeast(6.0));
    report::figure("Requests that were throttled", throttled, COUNT, Target::AtMost(0.0));
    Ok(())
}

fn commands(testbed: &Testbed, mailbox: &str, messages: u64) -> Result<()> {
    let row = |name: &str, flags: &str| -> Result<Run> {
        let run =
            testbed.measure(&testbed.svc.line(&format!("mail {name} {flags} -o {SOURCE}")))?;
        report::cells([
            mailbox.to_owned(),
            format!("`{name}`"),
            COUNT.show(requests(&run)),
            COUNT.show(testbed.network.traffic().store_requests as f64),
            SECONDS.show(run.seconds),
            SECONDS.show(run.cpu_seconds),
            MEBIBYTES.show(run.peak_mib),
        ]);
        Ok(run)
    };
    let source = testbed.tenant.user(SOURCE).context("the source has no user")?.mailbox();
    let target = testbed.tenant.add_user(TARGET).mailbox();
    expect(&row("backup", "")?, "/summary/files_stored", messages)?;
    expect_length(&row("find", "--subject needle")?, "/matches", 1)?;
    expect(&row("save", "-s latest")?, "/files_saved", messages)?;
    row("restore", &format!("-s latest --target-owner {TARGET}"))?;
    ensure!(mailboxes::summary(&target) == mailboxes::summary(&source), "the copy differs");
    Ok(())
}

fn requests(run: &Run) -> f64 {
    run.traffic.total.requests as f64
}
