//! What a month's jobs use on the local stack, and what that would cost on AWS.

mod bill;
mod parts;
mod prices;
mod template;

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use svc_bench::sandbox::setting;

use self::parts::{Part, Parts};
use self::template::Template;
use super::FUNCTIONS;
use crate::arguments::Arguments;
use crate::drives::EDITS;
use crate::measure::Status;
use crate::network::{GRAPH_LATENCY, STORE_LATENCY};
use crate::report::{self, COUNT, Failures, MEBIBYTES, Target, Unit};
use crate::stack::BUDGET_SETTING;
use crate::usage::Count;

const COLUMNS: [(&str, Count); 12] = [
    ("Graph units", Count::GraphUnits),
    ("S3 reads", Count::S3Reads),
    ("S3 writes and listings", Count::S3Writes),
    ("S3 deletes", Count::S3Deletes),
    ("SQS requests", Count::SqsRequests),
    ("DynamoDB reads", Count::DynamodbReads),
    ("DynamoDB writes", Count::DynamodbWrites),
    ("Invocations", Count::Invocations),
    ("Function time, ms", Count::FunctionMs),
    ("Secrets read", Count::SecretReads),
    ("Events", Count::Events),
    ("Log bytes", Count::LogBytes),
];

pub fn run(arguments: &Arguments) -> Result<()> {
    let (template, failures) = (Template::load("template.yaml")?, Failures::default());
    let budget = match env::var(BUDGET_SETTING) {
        Ok(units) => format!("The Graph budget is {units} units a minute."),
        Err(_) => format!(
            "The Graph budget is too large to wait for, so the first backup lacks the invocations \
             that follow waits. `{BUDGET_SETTING}=1250` adds them, and six minutes."
        ),
    };
    let description = format!(
        "Jobs on the local stack, with {STORE_LATENCY:?} to MinIO and {GRAPH_LATENCY:?} to Graph. \
         Function time includes the waits for the emulators of DynamoDB and SQS. {budget}"
    );
    report::heading("cost", &description);

    let names = COLUMNS.map(|(name, _)| name);
    report::columns(&[&["Part"], &names[..]].concat());
    let parts = Parts::measure(arguments, &failures, |part, usage| {
        let show = |value: f64| Unit(usize::from(value.fract() != 0.0), "").show(value);
        let counts = COLUMNS.map(|(_, count)| show(usage.get(count)));
        report::cells([part.name().into()].into_iter().chain(counts));
    });
    print_targets(&parts);
    failures.check("the functions' memory", print_memory(&template));
    bill::print(&parts, &template)?;
    failures.finish()
}

fn print_targets(parts: &Parts) {
    report::figures();
    let row = |name: &str, part, counts: &[Count], most| {
        if let Some(usage) = parts.get(part) {
            let sum = counts.iter().map(|&count| usage.get(count)).sum();
            report::figure(name, sum, COUNT, Target::AtMost(most));
        }
    };
    let s3_requests = [Count::S3Reads, Count::S3Writes, Count::S3Deletes];
    row("no change: invocations", Part::Unchanged, &[Count::Invocations], 3.0);
    row("no change: S3 requests", Part::Unchanged, &s3_requests, 12.0);
    row(&format!("{EDITS} edits: S3 writes and listings"), Part::Backup, &[Count::S3Writes], 34.0);
}

/// The largest of each function's copies, which are the children of the stack's runner.
fn print_memory(template: &Template) -> Result<()> {
    let runner = fs::read_to_string(Path::new(&setting("SVC_BENCH_STATE")?).join("functions.pid"))?;
    let runner = runner.split(' ').next();
    let status = |entry: fs::DirEntry| Status::of(entry.file_name().to_str()?.parse().ok()?).ok();
    let processes = fs::read_dir("/proc")?.flatten().filter_map(status);
    let copies: Vec<_> = processes.filter(|status| status.field("PPid") == runner).collect();
    report::columns(&["Function", "Peak memory on this stack", "Memory in the template"]);
    for name in FUNCTIONS {
        let peaks = copies
            .iter()
            .filter(|copy| copy.field("Name") == Some(name))
            .flat_map(|copy| copy.mib("VmHWM"));
        let peak = peaks.reduce(f64::max).with_context(|| format!("{name} is not running"))?;
        report::cells([
            name.into(),
            MEBIBYTES.show(peak),
            COUNT.show(template.memory_mb(name)?) + " MB",
        ]);
    }
    Ok(())
}
