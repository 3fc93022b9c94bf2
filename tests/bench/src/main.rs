//! The benchmarks of `docs/performance.md`. `infra/local-stack bench` starts the servers and runs
//! this.

mod arguments;
mod cases;
mod chart;
mod drives;
mod mailboxes;
mod measure;
mod network;
mod report;
mod restic;
mod stack;
mod svc;
mod testbed;
mod usage;

use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::arguments::{Arguments, Case, Stage};

fn main() -> ExitCode {
    let outcome = if measure::is_wrapper() { measure::wrap() } else { run(&Arguments::parse()) };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("svc-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A missed target is a finding, not a failure. A wrong result is one, but the other cases still
/// run.
fn run(arguments: &Arguments) -> Result<()> {
    let mut cases = arguments.cases();
    let can_chart =
        !arguments.no_rclone && cases.iter().any(|case| matches!(case, Case::Small | Case::Large));
    ensure!(
        arguments.chart.is_none() || can_chart,
        "--chart needs the case small or large, with rclone"
    );
    match arguments.stage {
        Stage::Needs => {
            cases.iter().flat_map(|case| case.needs(arguments)).for_each(|need| println!("{need}"));
            return Ok(());
        }
        Stage::Alone => introduce(arguments),
        Stage::InMemory | Stage::OnStack => {}
    }
    cases.retain(|case| case.stage() == arguments.stage);
    let (mut pairs, mut failed) = (Vec::new(), Vec::new());
    for case in cases {
        match cases::run(case, arguments) {
            Ok(more) => pairs.extend(more),
            Err(error) => {
                eprintln!("svc-bench: {case:?} FAILED: {error:#}");
                failed.push(case);
            }
        }
    }
    ensure!(failed.is_empty(), "these cases failed: {failed:?}");
    if let Some(path) = arguments.chart.as_ref().filter(|_| !pairs.is_empty()) {
        fs::write(path, chart::svg(&pairs))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn introduce(arguments: &Arguments) {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!(
        "Simulator figures. Clients and servers share {cores} cores: {}.",
        model.unwrap_or(env::consts::ARCH)
    );
    if arguments.scale != 1.0 {
        println!("The scale is {}, and the targets are for a scale of 1.", arguments.scale);
    }
    if cfg!(debug_assertions) {
        println!("The simulator is a debug build, which slows every client.");
    }
}
