//! The bytes that svc and restic store for documents that are saved again and again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use svc_bench::sandbox::{Sandbox, setting};
use svc_graph_sim::{Content, Drive, Simulator};

use super::options;
use crate::arguments::Arguments;
use crate::drives::SOURCE;
use crate::measure::{self, bytes_written_since, directory_in_memory};
use crate::report::{self, Failures, MEGABYTES, SECONDS, Target};
use crate::restic::Restic;
use crate::svc::{Store, Svc, expect};

const WRITER: &str = "infra/local-stack.d/documents.py";
const PRESENTATION: &str = "pptx";
/// The most that svc may store of an input, for each byte that restic stores.
const TARGETS: [(&str, f64); 2] = [(PRESENTATION, 0.5), ("csv", 1.1)];

/// One entry of the list that [`WRITER`] makes.
#[derive(Deserialize)]
struct Input {
    name: String,
    description: String,
    writer: String,
    /// For each save, the directory that has the files as they were then.
    saves: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Backups {
    /// svc meets the earlier saves as older versions.
    AtTheEnd,
    AfterEachSave,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let directory = Path::new(&setting("SVC_BENCH_DOCUMENTS")?).join(arguments.scale.to_string());
    let description = format!(
        "Every byte in a directory store, and in a repository of restic {} with its defaults. \
         restic takes a snapshot after each save. svc backs up once at the end, and finds the \
         earlier saves as versions. The inputs and restic's repositories are kept for the next \
         run. These writers leave the unchanged parts of a file as they were, which Office may \
         not.",
        Restic::new()?.version()?
    );
    report::heading("storage", &description);
    let (inputs, failures) = (write_inputs(arguments, &directory)?, Failures::default());
    report::columns(&[
        "Input",
        "Written by",
        "Saves",
        "As saved",
        "svc's CPU",
        "svc",
        "restic",
        "Target",
        "Verdict",
    ]);
    for input in &inputs {
        let name = &input.description;
        failures.check(name, row(arguments, &directory, name, input, Backups::AtTheEnd));
        if input.name == PRESENTATION {
            let name = "The same, with a backup after each save";
            failures.check(name, row(arguments, &directory, name, input, Backups::AfterEachSave));
        }
    }
    failures.finish()
}

fn write_inputs(arguments: &Arguments, directory: &Path) -> Result<Vec<Input>> {
    let list = directory.join("inputs.json");
    if !list.exists() {
        let sandbox = Sandbox::new(None)?;
        let mut python = sandbox.command(setting("SVC_BENCH_PYTHON")?);
        python.arg(fs::canonicalize(WRITER)?).arg(directory).arg(arguments.scale.to_string());
        measure::run(&python)?;
    }
    let mut inputs: Vec<Input> = serde_json::from_slice(&fs::read(list)?)?;
    for save in inputs.iter_mut().flat_map(|input| &mut input.saves) {
        *save = directory.join(&save);
    }
    Ok(inputs)
}

fn row(
    arguments: &Arguments,
    directory: &Path,
    name: &str,
    input: &Input,
    backups: Backups,
) -> Result<()> {
    let saved = input.saves.iter().map(|save| megabytes(save)).sum::<Result<f64>>()?;
    let (stored, cpu_seconds) = stored_by_svc(arguments, input, backups)?;
    let peer = stored_by_restic(directory, input)?;
    let target = match TARGETS.iter().find(|(name, _)| *name == input.name) {
        Some(&(_, factor)) if backups == Backups::AtTheEnd => {
            Target::Relative(factor, "restic", Some(peer))
        }
        _ => Target::None,
    };
    let figures = [
        name.into(),
        input.writer.clone(),
        input.saves.len().to_string(),
        MEGABYTES.show(saved),
        SECONDS.show(cpu_seconds),
        MEGABYTES.show(stored),
        MEGABYTES.show(peer),
    ];
    report::cells(figures.into_iter().chain(target.cells(stored, MEGABYTES)));
    Ok(())
}

/// Returns the megabytes in the store, and the CPU seconds that the backups took.
fn stored_by_svc(arguments: &Arguments, input: &Input, backups: Backups) -> Result<(f64, f64)> {
    let (graph, store) = (Simulator::start(options(Duration::ZERO))?, directory_in_memory()?);
    let tenant = graph.add_tenant("storage");
    let drive = tenant.add_user(SOURCE).drive();
    let svc = Svc::new(arguments, &graph, &tenant, None, Store::Directory(store.path()))?;
    let (mut names, mut cpu_seconds) = (Vec::new(), 0.0);
    for save in &input.saves {
        names = upload(save, &drive)?;
        if backups == Backups::AfterEachSave || Some(save) == input.saves.last() {
            cpu_seconds += svc.backup(&[], names.len() as u64)?.cpu_seconds;
        }
    }
    let stored = megabytes(store.path())?;

    let verify = svc.run(&["verify", "-s", "latest"])?;
    expect(&verify, "/passed", names.len() as u64)?;
    expect(&verify, "/versions_checked", (names.len() * (input.saves.len() - 1)) as u64)?;
    if input.saves.len() == 1 {
        svc.save(SOURCE, &drive, "")?;
    } else {
        names.iter().try_for_each(|name| check_first_version(&svc, &drive, name))?;
    }
    Ok((stored, cpu_seconds))
}

/// Writes the files of a directory to the drive, and returns their names.
fn upload(save: &Path, drive: &Drive) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for file in fs::read_dir(save)? {
        let file = file?;
        let name = file.file_name().display().to_string();
        drive.write(&name, Content::file(file.path())?)?;
        names.push(name);
    }
    Ok(names)
}

fn check_first_version(svc: &Svc, drive: &Drive, name: &str) -> Result<()> {
    let first = drive.versions(name)?.into_iter().next().context("it has no version")?;
    svc.run(&["restore-version", "--file", name, "--version", &first.id(), "--in-place"])?;
    ensure!(drive.read(name)? == first.content, "the first version came back with other bytes");
    Ok(())
}

/// restic derives its key again for every snapshot, which would be most of this case's time. So its
/// repository is kept.
fn stored_by_restic(directory: &Path, input: &Input) -> Result<f64> {
    let restic = Restic::new()?;
    let repository = directory.join(format!("{}-restic-{}", input.name, restic.version()?));
    if !repository.exists() {
        restic.back_up(&input.saves, &repository)?;
    }
    megabytes(&repository)
}

fn megabytes(directory: &Path) -> Result<f64> {
    Ok(bytes_written_since(directory, UNIX_EPOCH)? as f64 / 1e6)
}
