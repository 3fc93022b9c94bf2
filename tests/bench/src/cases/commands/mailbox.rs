//! Commands on one mailbox.

use anyhow::{Result, ensure};

use super::table::{Limit, Table};
use crate::arguments::Arguments;
use crate::drives::{SOURCE, TARGET};
use crate::mailboxes;
use crate::svc::{expect, expect_length};

pub fn run(arguments: &Arguments, table: &Table) -> Result<()> {
    let messages = arguments.scaled(200);
    table.begin(&format!("A mailbox of {messages} messages."));
    let tenant = &table.testbed.tenant;
    let source = tenant.add_user(SOURCE).mailbox();
    let target = tenant.add_user(TARGET).mailbox();
    mailboxes::fill(&source, messages);
    let line = |words: &str| format!("mail {words} -o {SOURCE}");
    let row = |name, words: &str, pointer, count| {
        table.job(name, &line(words), Limit::None, |run| expect(run, pointer, count));
    };

    row("`mail backup`, the first", "backup", "/summary/files_stored", messages);
    row("`mail backup`, no change", "backup", "/summary/files_stored", 0);
    table.local("`mail find`", &line("find --subject needle"), Limit::None, |run| {
        expect_length(run, "/matches", 1)
    });
    row("`mail verify`", "verify -s latest", "/passed", messages);
    let restore = line(&format!("restore -s latest --target-owner {TARGET}"));
    table.job("`mail restore`", &restore, Limit::None, |_| {
        ensure!(mailboxes::summary(&target) == mailboxes::summary(&source), "the copy differs");
        Ok(())
    });
    Ok(())
}
