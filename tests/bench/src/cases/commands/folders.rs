//! Commands whose work is in folders and names, and not in content.

use anyhow::Result;

use super::table::{Limit, Table};
use crate::arguments::Arguments;
use crate::drives::{self, SOURCE, TARGET};
use crate::svc::expect;

const RENAMER: &str = "renamer@example.com";

pub fn run(arguments: &Arguments, table: &Table) -> Result<()> {
    let (folders, files) = (arguments.scaled(1111), arguments.scaled(300));
    table.begin(&format!(
        "A drive of {folders} folders, ten to a folder, with one file. Another of {files} files, \
         all of which are renamed."
    ));
    restore(table, folders)?;
    roll_back(table, files)
}

fn restore(table: &Table, folders: u64) -> Result<()> {
    let testbed = table.testbed;
    let [source, target] = [SOURCE, TARGET].map(|user| testbed.tenant.add_user(user).drive());
    (0..folders).try_for_each(|folder| source.mkdir(&path_of(folder)).map(drop))?;
    let file = format!("{}/file.txt", path_of(folders - 1));
    source.write(&file, "first")?;
    let backup = format!("drive backup --owner {SOURCE} --folder /{}", path_of(0));
    testbed.set_up(&backup)?;

    source.edit(&file, "second")?;
    table.job("`backup --folder`, one edit", &backup, Limit::None, |run| {
        expect(run, "/summary/files_stored", 1)
    });
    let line =
        format!("drive restore --owner {SOURCE} -s latest --target-owner {TARGET} --destination /");
    table.job("`restore` of the folders", &line, Limit::GraphTrips(120), |_| {
        drives::check_restored(&target, &source)
    });
    Ok(())
}

/// Folder 0 holds folders 1 to 10, folder 1 holds 11 to 20, and so on.
fn path_of(folder: u64) -> String {
    match folder {
        0 => "top".into(),
        _ => format!("{}/folder-{folder}", path_of((folder - 1) / 10)),
    }
}

fn roll_back(table: &Table, files: u64) -> Result<()> {
    let testbed = table.testbed;
    let [drive, original] =
        [RENAMER, "original@example.com"].map(|user| testbed.tenant.add_user(user).drive());
    drives::fill(&drive, drives::tiny(files))?;
    drives::fill(&original, drives::tiny(files))?;
    testbed.set_up(&format!("drive backup --owner {RENAMER} --versions none"))?;
    for (number, file) in drives::tiny(files).enumerate() {
        drive.rename(&file.path, &format!("renamed-{number}.bin"))?;
    }
    let line = format!("drive rollback --owner {RENAMER} -s latest --yes");
    table.job("`rollback` of the renamed files", &line, Limit::GraphTrips(50), |run| {
        expect(run, "/items_moved_back", files)?;
        drives::check_restored(&drive, &original)
    });
    Ok(())
}
