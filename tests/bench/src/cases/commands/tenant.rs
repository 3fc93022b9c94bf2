//! Commands on a tenant with many owners.

use anyhow::{Result, ensure};

use super::table::{Limit, Table};
use crate::arguments::Arguments;
use crate::svc::{expect, expect_length};
use crate::testbed::USERS_ONLY;

pub fn run(arguments: &Arguments, table: &Table) -> Result<()> {
    // The emulators take about half a second of CPU for each queued job.
    let owners = arguments.scaled(if table.is_queued() { 10 } else { 100 });
    table.begin(&format!("{owners} owners, each with one snapshot of a few files."));
    table.testbed.add_owners(owners)?;
    let row = |name, line: &str, most, pointer, count| {
        table.job(name, line, Limit::RoundTrips(most), |run| expect(run, pointer, count));
    };
    let list = |name, line: &str, limit| {
        table.local(name, line, limit, |run| expect_length(run, "/owners", owners));
    };

    let backup = format!("backup --all {USERS_ONLY}");
    row("`backup --all`, no change", &backup, 200, "/summary/backups_healthy", owners);
    list("`stats`", "stats", Limit::RoundTrips(40));
    list("`report`", &format!("report {USERS_ONLY}"), Limit::None);

    let copy = format!("replicate --all {}", table.replica_as("target"));
    row("`replicate --all`, the first", &copy, 1000, "/snapshots_copied", owners);
    row("`replicate --all`, no change", &copy, 200, "/snapshots_present", owners);

    table.job("`delete --purge`", "delete --purge --yes", Limit::RoundTrips(200), |run| {
        ensure!(run.json()?["key_deleted"] == true, "the key is still there");
        expect(run, "/deleted_manifests", owners)
    });
    Ok(())
}
