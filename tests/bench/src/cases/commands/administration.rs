//! What an administrator asks of a whole tenant: finding, upkeep, holds, undoing an attack, proof.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use svc_graph_sim::{Content, Drive, Fault, When};

use super::table::{Limit, Table};
use crate::measure::Run;
use crate::svc::{REPLICA, expect, expect_length};
use crate::testbed::USERS_ONLY;

const NOTES: u64 = 10;
const FIRST: &str = "-o user-0@example.com";

pub fn run(owners: u64, table: &Table) -> Result<()> {
    table.begin(&format!("{owners} owners, each with {NOTES} files."));
    let testbed = table.testbed;
    let add = |user| testbed.tenant.add_user(&format!("user-{user}@example.com")).drive();
    let drives: Vec<_> = (0..owners).map(add).collect();
    for (drive, number) in drives.iter().flat_map(|it| (0..NOTES).map(move |n| (it, n))) {
        drive.write(&note(number), format!("Note {number}"))?;
    }
    let backup = format!("backup --all {USERS_ONLY}");
    let has_everyone = |run: &Run| expect_length(run, "/owners", owners);
    table.local(
        "`backup --all --dry-run`",
        &format!("{backup} --dry-run"),
        Limit::None,
        has_everyone,
    );

    drives[0].write("Budget.txt", "Too small")?;
    expect(&testbed.set_up(&backup)?, "/summary/snapshots", owners)?;
    drives[0].delete("Budget.txt")?;
    drives.iter().try_for_each(|drive| drive.edit(&note(0), "Edited"))?;
    testbed.set_up(&backup)?;

    find(table);
    table.job("`verify --all`", "verify --all", Limit::None, has_everyone);
    table.job("`prune --all`", "prune --all --keep-last 1 --yes", Limit::None, |run| {
        expect(run, "/owners/0/snapshots_removed", 1)
    });
    undo_an_attack(table, &drives[..drives.len().div_ceil(10)])?;
    drill(table, owners)?;
    if table.is_queued() {
        return Ok(());
    }
    restore_elsewhere(table)?;
    keep_up(table, owners)?;
    table.local("`report`", &format!("report {USERS_ONLY}"), Limit::None, has_everyone);
    note_down(table, &drives[0])
}

fn note(number: u64) -> String {
    format!("Notes/{number}.txt")
}

fn find(table: &Table) {
    for (name, line) in [("`find`", "find budget"), ("`find --deleted`", "find budget --deleted")] {
        table.local(name, line, Limit::None, |run| expect_length(run, "/owners/0/matches", 1));
    }
    let get = format!("drive get {FIRST} -f {} --output got.txt", note(1));
    table.local("`drive get`", &get, Limit::None, |_| {
        ensure!(fs::read_to_string(table.testbed.svc.path("got.txt"))? == "Note 1");
        Ok(())
    });
}

fn undo_an_attack(table: &Table, victims: &[Drive]) -> Result<()> {
    for drive in victims {
        (0..NOTES).try_for_each(|n| drive.edit(&note(n), Content::generated(500, n)))?;
    }
    let backup = table.testbed.set_up(&format!("backup --all {USERS_ONLY}"));
    ensure!(backup.is_err(), "the attack was not noticed");
    table.job(
        "`rollback --incidents`, of a tenth",
        "rollback --incidents --yes",
        Limit::None,
        |run| {
            for drive in victims {
                ensure!(drive.read(&note(1))?.bytes()? == "Note 1", "a file is not back");
            }
            expect_length(run, "/owners", victims.len() as u64)
        },
    );
    Ok(())
}

fn drill(table: &Table, owners: u64) -> Result<()> {
    let testbed = table.testbed;
    testbed.set_up(&format!("backup --all {USERS_ONLY}"))?;
    let tester = testbed.tenant.add_user("tester@example.com");
    tester.drive();
    table.job("`drill`", "drill --target-owner tester@example.com", Limit::None, |run| {
        expect(run, "/summary/items_identical", owners.min(10) * NOTES)
    });
    tester.remove();
    Ok(())
}

fn restore_elsewhere(table: &Table) -> Result<()> {
    let testbed = table.testbed;
    let other = testbed.graph.add_tenant("other");
    other.add_user("new@example.org").drive();
    let key = |name: &str| name.trim_start_matches("SVC_").to_lowercase();
    let settings = BTreeMap::from_iter(other.settings().map(|(name, value)| (key(name), value)));
    fs::write(testbed.svc.path("other.json"), serde_json::to_vec(&settings)?)?;
    let restore = "-s latest --target-config other.json --target-owner new@example.org";
    table.local(
        "`restore --target-config`",
        &format!("drive restore {FIRST} {restore}"),
        Limit::None,
        |run| expect(run, "/files_restored", NOTES),
    );
    Ok(())
}

/// Measures an ordinary night: the replica is filled, and no prune is due.
fn keep_up(table: &Table, owners: u64) -> Result<()> {
    let svc = &table.testbed.svc;
    let replica: Value = serde_json::from_slice(&fs::read(svc.path(&format!("{REPLICA}.json")))?)?;
    let policy = json!({
        "exclude": ["https://*"], "prune": {"keep_daily": 30}, "replicate_to": [REPLICA],
        "verify_sample": 5,
    });
    let config = json!({"policy": policy, "replicas": {REPLICA: replica}});
    fs::write(svc.path("svc.config.json"), config.to_string())?;
    table.testbed.set_up("backup --all --upkeep")?;
    table.local(
        "`backup --all --upkeep`, no change",
        "backup --all --upkeep",
        Limit::None,
        |run| expect(run, "/summary/upkeep_succeeded", 3 * owners),
    );
    Ok(())
}

fn note_down(table: &Table, drive: &Drive) -> Result<()> {
    table.local("`hold add`", &format!("hold add {FIRST} --reason Case"), Limit::None, |run| {
        expect_length(run, "/replicas", 1)
    });
    drive.write("Refused.txt", "Never stored")?;
    table.testbed.graph.inject(When::content().name("Refused.txt"), Fault::status(403));
    let backup = table.testbed.set_up(&format!("drive backup {FIRST}"));
    ensure!(backup.is_err(), "the backup did not fail");
    let acknowledge = format!("acknowledge {FIRST} --reason Known --until 30d");
    table.local("`acknowledge`", &acknowledge, Limit::None, |run| {
        run.json()?.get("until").map(drop).context("it has no expiry")
    });
    Ok(())
}
