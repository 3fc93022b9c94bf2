//! Commands on one drive that has many snapshots.

use anyhow::{Context, Result, ensure};
use svc_graph_sim::Drive;

use super::table::{Limit, Table};
use crate::arguments::Arguments;
use crate::drives::{self, EDITS, SOURCE, TARGET};
use crate::svc::{expect, expect_length};

/// Only the first snapshot has it.
const DELETED: &str = "/deleted.txt";

struct History {
    drive: Drive,
    files: u64,
    snapshots: u64,
}

pub fn run(arguments: &Arguments, table: &Table) -> Result<()> {
    let (files, snapshots) = (arguments.scaled(200).max(EDITS), arguments.scaled(50).max(4));
    table.begin(&format!(
        "One drive of {files} small files. It gets {snapshots} snapshots, most with one edit."
    ));
    let history = History { drive: table.testbed.add_source(files)?, files, snapshots };
    history.back_up(table)?;
    history.browse(table)?;
    history.restore(table)?;
    history.maintain(table);
    Ok(())
}

/// Returns the line of a command on the drive.
fn on_drive(words: &str) -> String {
    format!("drive {words} --owner {SOURCE}")
}

impl History {
    fn back_up(&self, table: &Table) -> Result<()> {
        let backup = on_drive("backup");
        let row = |name, limit, files| {
            table.job(name, &backup, limit, |run| expect(run, "/summary/files_stored", files));
        };
        self.drive.write(DELETED, "first")?;
        self.drive.edit(DELETED, "second")?;
        row("`backup`, the first", Limit::None, self.files + 1);
        self.drive.delete(DELETED)?;
        for night in 2..self.snapshots {
            drives::edit(&self.drive, self.files, night, 1)?;
            table.testbed.set_up(&backup)?;
        }
        drives::edit(&self.drive, self.files, self.snapshots, EDITS)?;
        table.local("`status`", &on_drive("status"), Limit::None, |run| {
            expect(run, "/drives/0/pending_changes", EDITS)
        });
        row("`backup`, 10 edits", Limit::StoreWrites(34), EDITS);
        row("`backup`, no change", Limit::None, 0);
        Ok(())
    }

    fn browse(&self, table: &Table) -> Result<()> {
        let list = |name, words: &str, limit, pointer, length| {
            table.local(name, &on_drive(words), limit, |run| expect_length(run, pointer, length));
        };
        list("`list-snapshots`", "list-snapshots", Limit::None, "", self.snapshots);
        list("`ls`", "ls", Limit::None, "/items", drives::PARTS);
        list("`find`", "find deleted.txt", Limit::RoundTrips(40), "/matches", 1);
        let words = format!("list-versions --file {DELETED}");
        list("`list-versions` of a deleted file", &words, Limit::RoundTrips(40), "", 2);

        let words = format!("diff {}", self.first_snapshot(table)?);
        table.local("`diff` of the first and the last", &on_drive(&words), Limit::None, |run| {
            expect(run, "/deleted", 1)
        });
        let words = "save -s latest --output saved.zip";
        table.local("`save`", &on_drive(words), Limit::None, |_| {
            drives::check_saved(&table.testbed.svc.path("saved.zip"), &self.drive, "")
        });
        table.job("`verify`", &on_drive("verify -s latest"), Limit::None, |run| {
            expect(run, "/passed", self.files)
        });
        Ok(())
    }

    fn first_snapshot(&self, table: &Table) -> Result<String> {
        let list = table.testbed.set_up(&on_drive("list-snapshots"))?.json()?;
        let first = list.as_array().and_then(|list| list.last()?["snapshot_id"].as_str());
        Ok(first.context("there is no snapshot")?.into())
    }

    fn restore(&self, table: &Table) -> Result<()> {
        let target = table.testbed.tenant.add_user(TARGET).drive();
        let words = format!("restore -s latest --target-owner {TARGET} --destination /");
        table.job("`restore`", &on_drive(&words), Limit::None, |_| {
            drives::check_restored(&target, &self.drive)
        });

        let path = drives::small_path(0);
        let first = self.drive.versions(&path)?.into_iter().next().context("it has no version")?;
        let words = format!("restore-version --file /{path} --version {} --in-place", first.id());
        table.job("`restore-version`", &on_drive(&words), Limit::None, |_| {
            ensure!(self.drive.read(&path)? == first.content, "another version came back");
            Ok(())
        });
        Ok(())
    }

    fn maintain(&self, table: &Table) {
        let row = |name, line: &str, limit, pointer, count| {
            table.job(name, line, limit, |run| expect(run, pointer, count));
        };
        let (all, half) = (self.snapshots, self.snapshots / 2);
        let prune = |kept| on_drive(&format!("prune --keep-last {kept} --yes"));
        row("`prune`, nothing to do", &prune(all), Limit::RoundTrips(70), "/snapshots_kept", all);

        let copy = format!("replicate --owner {SOURCE} {}", table.replica_as("target"));
        row("`replicate`, the first", &copy, Limit::RoundTrips(400), "/snapshots_copied", all);
        row("`replicate`, no change", &copy, Limit::None, "/snapshots_copied", 0);

        row("`prune` of half", &prune(half), Limit::None, "/snapshots_kept", half);
        let delete = on_drive("delete -s latest --yes");
        row("`delete` of one snapshot", &delete, Limit::None, "/deleted_manifests", 1);
        let delete = on_drive("delete --yes");
        row("`delete` of the owner", &delete, Limit::None, "/deleted_manifests", half - 1);

        let copy = format!("rehydrate --owner {SOURCE} {}", table.replica_as("source"));
        row("`rehydrate`", &copy, Limit::None, "/snapshots_copied", all);
    }
}
