//! What AWS charges, in US dollars in us-east-1, for x86-64 and without the free tier.

use svc_shared::S3_PRICES;

use crate::usage::{Count, Usage};

pub const GIB: f64 = (1 << 30) as f64;
pub const S3_GB_MONTH: f64 = S3_PRICES.gib_month;
pub const DYNAMODB_GB_MONTH: f64 = 0.25;
pub const SQS_REQUEST: f64 = 0.40 / 1e6;
pub const SECRET_MONTH: f64 = 0.40;
pub const ALARM_METRIC_MONTH: f64 = 0.10;
pub const CUSTOM_METRIC_MONTH: f64 = 0.30;
pub const DASHBOARD_MONTH: f64 = 3.0;

const GB_SECOND: f64 = 0.000_016_666_7;
const EVENT: f64 = 1.0 / 1e6;
/// To take it in, and to keep it for a month.
const LOG_BYTE: f64 = (0.50 + 0.03) / GIB;
/// The lines that Lambda itself logs for an invocation.
pub const LAMBDA_LOG_BYTES: f64 = 400.0;

/// Returns the price of the requests and the function time.
pub fn of_work(usage: &Usage, memory_mb: f64) -> f64 {
    let prices = [
        (Count::FunctionMs, memory_mb / 1024.0 * GB_SECOND / 1000.0),
        // Lambda receives and deletes the message.
        (Count::Invocations, 0.20 / 1e6 + 2.0 * SQS_REQUEST),
        (Count::SqsRequests, SQS_REQUEST),
        (Count::DynamodbReads, 0.125 / 1e6),
        (Count::DynamodbWrites, 0.625 / 1e6),
        (Count::S3Reads, S3_PRICES.thousand_reads / 1e3),
        (Count::S3Writes, S3_PRICES.thousand_writes / 1e3),
        (Count::SecretReads, 0.05 / 1e4),
    ];
    prices.iter().map(|&(count, price)| usage.get(count) * price).sum()
}

/// Returns the price of the logs and the events.
pub fn of_logs(usage: &Usage) -> f64 {
    let bytes = usage.get(Count::LogBytes) + usage.get(Count::Invocations) * LAMBDA_LOG_BYTES;
    bytes * LOG_BYTE + usage.get(Count::Events) * EVENT
}
