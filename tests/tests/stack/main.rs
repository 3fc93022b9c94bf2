//! Tests against the local stack. `infra/local-stack test` starts one and runs them; without one
//! they fail.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod authority;
mod doctor;
mod dynamodb;
mod eventbridge;
mod functions;
mod owner_lock;
mod protection;
mod prune;
mod replicas;
// Tests start in the order of their names. This waits out a Graph budget, so it starts before the
// busy ones of `s3`.
mod routine;
mod s3;
mod s3_checksums;
mod s3_classes;
mod s3_quirks;
mod secrets;
mod signals;
mod sqs;
mod user;

use svc_shared::internals::aws::{self, SdkConfig};

/// A variable that `infra/local-stack env` exports.
fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!("{name} is not set; run these tests with `infra/local-stack test`")
    })
}

/// The configuration for the local stack. Insisting on its endpoints keeps the tests away from a
/// real account.
async fn aws_config() -> SdkConfig {
    setting("AWS_ENDPOINT_URL");
    setting("AWS_ENDPOINT_URL_DYNAMODB");
    aws::load_config().await
}

/// A name for a bucket or a stack that no other test uses.
fn unique_name() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}

/// A tenant id that no other test uses.
fn unique_tenant() -> String {
    format!("00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48))
}
