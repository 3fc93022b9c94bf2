//! The requests and round trips of every command, embedded and queued.

mod folders;
mod history;
mod mailbox;
mod table;
mod tenant;

use anyhow::Result;

use self::table::{Mode, Table};
use crate::arguments::Arguments;
use crate::network::{GRAPH_LATENCY, STORE_LATENCY};
use crate::report::{self, Failures};
use crate::testbed::Testbed;

/// Sets up a tenant, and prints a table of commands on it.
type Group = fn(&Arguments, &Table) -> Result<()>;

const GROUPS: [(&str, Group); 4] = [
    ("history", history::run),
    ("folders", folders::run),
    ("tenant", tenant::run),
    ("mailbox", mailbox::run),
];

pub fn embedded(arguments: &Arguments) -> Result<()> {
    let description =
        "Each command runs on this machine. CPU and memory include unwrapping the key.";
    run(arguments, Mode::Embedded, description)
}

pub fn queued(arguments: &Arguments) -> Result<()> {
    let description = "Each command is queued on the local stack, and waited for. The counts \
        include the jobs that it starts and their first clean-up. DynamoDB and SQS are emulated, \
        which adds to the times, and their requests are not part of the round trips.";
    run(arguments, Mode::Queued, description)
}

fn run(arguments: &Arguments, mode: Mode, description: &str) -> Result<()> {
    let description = format!(
        "{description} A request takes {STORE_LATENCY:?} to MinIO and {GRAPH_LATENCY:?} to Graph. \
         Round trips are the longest chain of requests, to either, of which each arrived after the \
         one before was answered. A busy machine makes that chain longer. Writes include listings."
    );
    report::heading(mode.case(), &description);
    let failures = Failures::default();
    for (name, group) in GROUPS {
        let testbed = Testbed::new(arguments, &format!("{}-{name}", mode.case()))?;
        let table = Table::new(arguments, mode, &testbed, &failures);
        failures.check(&format!("setting up {name}"), table.and_then(|it| group(arguments, &it)));
    }
    failures.finish()
}
