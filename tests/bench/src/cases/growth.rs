//! How time, memory and writes grow with the number of files.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use svc_graph_sim::Simulator;

use super::options;
use crate::arguments::Arguments;
use crate::drives::{self, SOURCE};
use crate::measure::{bytes_written_since, directory_in_memory};
use crate::report::{self, COUNT, MEBIBYTES, SECONDS, Target, Unit};
use crate::svc::{Store, Svc, expect};

const FOLDER: &str = "folder-0";
/// How much longer each file may take than at the last size, for growth to count as linear.
const LINEAR: f64 = 1.2;

/// The results at one size, which the next size is compared with.
#[derive(Clone, Copy)]
struct Step {
    files: u64,
    seconds: f64,
    peak_mib: f64,
    change_cpu_seconds: f64,
    erase_seconds: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    report::heading(
        "growth",
        "Files of 64 bytes, 100 to a folder. No added latency, plain HTTP, a directory store.",
    );
    report::figures();
    let mut last = None;
    for &files in &arguments.sizes {
        last = Some(step(arguments, arguments.scaled(files), last)?);
    }
    Ok(())
}

fn step(arguments: &Arguments, files: u64, last: Option<Step>) -> Result<Step> {
    let graph = Simulator::start(options(Duration::ZERO))?;
    let tenant = graph.add_tenant("growth");
    let drive = tenant.add_user(SOURCE).drive();
    drives::fill(&drive, drives::tiny(files))?;
    // A million writes to a disk, or to MinIO, would measure only that.
    let store = directory_in_memory()?;
    let svc = Svc::new(arguments, &graph, &tenant, None, Store::Directory(store.path()))?;
    let row = |measure: &str, value, unit, target| {
        report::figure(
            &format!("{} files: {measure}", COUNT.show(files as f64)),
            value,
            unit,
            target,
        );
    };
    let times = |factor, read: fn(Step) -> f64| {
        last.map_or(Target::None, |last| {
            Target::Relative(factor, "the last size", Some(read(last)))
        })
    };

    let first = svc.backup(&[], files)?;
    let growth = last.map_or(1.0, |last| files as f64 / last.files as f64);
    row("first backup, time", first.seconds, SECONDS, times(LINEAR * growth, |last| last.seconds));
    row("first backup, CPU", first.cpu_seconds, SECONDS, Target::None);
    let memory = match times(2.0, |last| last.peak_mib) {
        doubled @ Target::Relative(_, _, Some(before)) if 2.0 * before < 256.0 => doubled,
        _ => Target::Under(256.0),
    };
    row("first backup, peak memory", first.peak_mib, MEBIBYTES, memory);

    let unchanged = svc.backup(&[], 0)?;
    row("no change, time", unchanged.seconds, SECONDS, Target::Under(1.0));
    row("no change, Graph units", unchanged.units(), COUNT, Target::AtMost(5.0));

    drive.edit(&format!("{FOLDER}/file-0.bin"), "changed")?;
    let before = SystemTime::now();
    let changed = svc.backup(&[], 1)?;
    expect(&changed, "/snapshot/total_files", files)?;
    row(
        "one file changed, CPU",
        changed.cpu_seconds,
        SECONDS,
        times(2.0, |last| last.change_cpu_seconds),
    );
    // An object that was written twice counts once, and one that is gone again not at all.
    let kib = bytes_written_since(store.path(), before)? as f64 / 1024.0;
    row("one file changed, written to the store", kib, Unit(0, " KiB"), Target::Under(1024.0));

    let listing = svc.run(&["ls", FOLDER])?;
    let listed = listing.json()?["items"].as_array().map_or(0, Vec::len);
    ensure!(listed as u64 == files.min(100), "ls shows {listed} files");
    row("`ls` of one folder", listing.seconds, SECONDS, Target::Under(1.0));
    svc.save(SOURCE, &drive, FOLDER)?;

    let erase = svc.run(&["delete", "--yes"])?;
    expect(&erase, "/deleted_manifests", 2)?;
    let linear = times(LINEAR * growth, |last| last.erase_seconds);
    row("`delete` of the owner, time", erase.seconds, SECONDS, linear);
    Ok(Step {
        files,
        seconds: first.seconds,
        peak_mib: first.peak_mib,
        change_cpu_seconds: changed.cpu_seconds,
        erase_seconds: erase.seconds,
    })
}
