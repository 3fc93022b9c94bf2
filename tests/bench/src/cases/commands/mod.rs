//! The requests and round trips of every command, embedded and queued.

mod administration;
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

const EMBEDDED: &str =
    "Each command runs on this machine. CPU and memory include unwrapping the key.";

pub fn embedded(arguments: &Arguments) -> Result<()> {
    run(arguments, ("commands", Mode::Embedded), EMBEDDED, &GROUPS)
}

pub fn owners(arguments: &Arguments) -> Result<()> {
    let groups: [(&str, Group); 2] = [
        ("few", |arguments, table| administration::run(arguments.scaled(50), table)),
        ("many", |arguments, table| administration::run(arguments.scaled(500), table)),
    ];
    run(arguments, ("owners", Mode::Embedded), EMBEDDED, &groups)
}

pub fn queued(arguments: &Arguments) -> Result<()> {
    let description = "Each command is queued on the local stack, and waited for. The counts \
        include the jobs that it starts and their first clean-up. DynamoDB and SQS are emulated, \
        which adds to the times, and their requests are not part of the round trips.";
    let owners: (&str, Group) =
        ("owners", |arguments, table| administration::run(arguments.scaled(10), table));
    run(arguments, ("queued", Mode::Queued), description, &[&GROUPS[..], &[owners]].concat())
}

fn run(
    arguments: &Arguments,
    (case, mode): (&str, Mode),
    description: &str,
    groups: &[(&str, Group)],
) -> Result<()> {
    let description = format!(
        "{description} A request takes {STORE_LATENCY:?} to MinIO and {GRAPH_LATENCY:?} to Graph. \
         Round trips are the longest chain of requests, to either, of which each arrived after the \
         one before was answered. A busy machine makes that chain longer. Writes include listings."
    );
    report::heading(case, &description);
    let failures = Failures::default();
    for (name, group) in groups {
        let testbed = Testbed::new(arguments, &format!("{case}-{name}"))?;
        let table = Table::new(arguments, mode, &testbed, &failures);
        failures.check(&format!("setting up {name}"), table.and_then(|it| group(arguments, &it)));
    }
    failures.finish()
}
