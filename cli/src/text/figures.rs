//! Formats numbers, sizes and times.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;
use svc_shared::PoolCost;

/// Formats a number as `12,345`.
pub fn grouped(number: u64) -> String {
    HumanCount(number).to_string()
}

/// Formats a number with its noun: `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    let plural = if noun.ends_with('x') { "es" } else { "s" };
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { plural })
}

/// Formats a size as `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// Formats an estimate, rounded up: `3 minutes`, `4.5 hours`, `2.1 days`.
pub fn duration(length: Duration) -> String {
    let in_tenths = |unit: f64| (length.as_secs_f64() / unit * 10.0).ceil() / 10.0;
    match length.as_secs() {
        seconds @ ..60 => count(seconds.max(1), "second"),
        seconds @ ..5400 => count(seconds.div_ceil(60), "minute"),
        ..172_800 => format!("{} hours", in_tenths(3600.0)),
        _ => format!("{} days", in_tenths(86_400.0)),
    }
}

/// Formats a time in UTC, which the JSON and the functions' logs use too.
pub fn time(instant: Timestamp) -> String {
    instant.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Formats a Graph cost as `3 requests, 5 resource units`.
pub fn cost(cost: PoolCost) -> String {
    format!("{}, {}", count(cost.requests, "request"), count(cost.resource_units, "resource unit"))
}
