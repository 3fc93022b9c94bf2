//! The cases. Each prints its own tables.

mod capped;
mod commands;
mod cost;
mod functions;
mod growth;
mod mail;
mod quota;
mod side_by_side;
mod single;
mod storage;

use std::time::Duration;

use anyhow::Result;
use svc_graph_sim::{Options, TransferOptions};

use crate::arguments::{Arguments, Case};
use crate::chart::Pair;
use crate::network::GRAPH_LATENCY as LATENCY;

const FUNCTIONS: [&str; 5] = ["plan", "transfer", "commit", "restore", "maintain"];

/// Returns what the case adds to the chart.
pub fn run(case: Case, arguments: &Arguments) -> Result<Vec<Pair>> {
    match case {
        Case::Small => return side_by_side::small(arguments),
        Case::Large => return side_by_side::large(arguments),
        Case::Growth => growth::run(arguments)?,
        Case::Quota => quota::run(arguments)?,
        Case::Capped => capped::run(arguments)?,
        Case::Single => single::run(arguments)?,
        Case::Functions => functions::run(arguments)?,
        Case::Storage => storage::run(arguments)?,
        Case::Commands => commands::embedded(arguments)?,
        Case::Owners => commands::owners(arguments)?,
        Case::Mail => mail::run(arguments)?,
        Case::Queued => commands::queued(arguments)?,
        Case::Cost => cost::run(arguments)?,
    }
    Ok(Vec::new())
}

/// The URLs are pre-authenticated, so that every case meets the service that rclone needs.
pub fn options(latency: Duration) -> Options {
    Options {
        latency,
        keep_log: false,
        transfer: TransferOptions::pre_authenticated(),
        ..Options::default()
    }
}
