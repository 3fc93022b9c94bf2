//! Numbers, sizes and times as people read them.

use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;
use svc_shared::PoolCost;

/// `12,345`.
pub fn grouped(number: u64) -> String {
    HumanCount(number).to_string()
}

/// `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// In UTC, as in the JSON and the functions' logs.
pub fn time(instant: Timestamp) -> String {
    instant.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub fn cost(cost: PoolCost) -> String {
    format!("{}, {}", count(cost.requests, "request"), count(cost.resource_units, "resource unit"))
}
