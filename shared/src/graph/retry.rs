//! The one retry policy.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::client::Graph;
use super::error::Refusal;
use super::{GraphError, GraphResult};
use crate::clock::TimeExt;
use crate::crypto::Checksum;
use crate::model::WaitReason;
use crate::util::lock;

const BASE_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(32);
/// A function is paid for while it sleeps, so a longer wait is left to the queue.
const MAX_SLEEP: Duration = Duration::from_secs(5);
/// Calls that were given up on without a verdict would otherwise pile up in the ledger.
const MAX_REMEMBERED_CALLS: usize = 64;

/// How often each unfinished call has failed. It outlives an invocation, so a call is named by a hash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempts(BTreeMap<String, u32>);

/// How many attempts a call gets.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    attempts: u32,
    /// After this many, the delays start again from the shortest.
    round: u32,
    /// For a 400, which on a read is sometimes passing and sometimes throttling in disguise.
    attempts_if_bad_request: u32,
}

impl Policy {
    pub const WRITE: Self = Self { attempts: 13, round: 13, attempts_if_bad_request: 1 };
    pub const READ: Self = Self { attempts_if_bad_request: 3, ..Self::WRITE };
    /// Five attempts at the download URL, then five at the content endpoint.
    pub const DOWNLOAD: Self = Self { attempts: 10, round: 5, ..Self::READ };
    pub const CHUNK: Self = Self { attempts: 4, ..Self::WRITE };
    /// Short, because this is where a mistyped address shows.
    pub const SIGN_IN: Self = Self { attempts: 3, ..Self::WRITE };

    pub fn is_past_first_round(self, failures: u32) -> bool {
        failures >= self.round
    }

    fn attempts_for(self, error: &GraphError) -> u32 {
        match error.refusal() {
            Some(refusal) if is_passing(refusal) => self.attempts,
            Some(refusal) if refusal.status == 400 => self.attempts_if_bad_request,
            Some(_) => 1,
            None => self.attempts,
        }
    }

    fn delay(self, failures: u32) -> Duration {
        let full = MAX_DELAY.min(BASE_DELAY * (1 << ((failures - 1) % self.round)));
        full.mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

pub(super) fn is_passing(refusal: &Refusal) -> bool {
    matches!(refusal.status, 429 | 500 | 502 | 503 | 504 | 509)
}

impl Graph {
    /// Repeats `attempt` as the policy allows. `call` names it, for counting across invocations.
    pub(super) async fn retrying<T, F>(&self, call: &str, policy: Policy, attempt: impl Fn() -> F) -> GraphResult<T>
    where
        F: Future<Output = GraphResult<T>>,
    {
        loop {
            match attempt().await {
                Ok(value) => {
                    self.clear_failures(call);
                    return Ok(value);
                }
                Err(error) => self.back_off(call, policy, error).await?,
            }
        }
    }

    /// Counts a failure, and returns once it is time for another attempt; or gives the error back.
    pub(super) async fn back_off(&self, call: &str, policy: Policy, mut error: GraphError) -> GraphResult<()> {
        if !error.is_local() {
            return Err(error);
        }
        let failures = self.failures(call) + 1;
        if failures >= policy.attempts_for(&error) {
            self.clear_failures(call);
            if let GraphError::Refused(refusal) = &mut error {
                refusal.after_retry = failures > 1;
            }
            return Err(error);
        }
        self.set_failures(call, failures);
        tracing::debug!(%error, failures, "retrying a Graph request");
        match error.refusal().and_then(|refusal| refusal.retry_at) {
            Some(retry_at) => self.wait(retry_at, WaitReason::Throttled).await,
            None => self.wait(self.now().after(policy.delay(failures)), WaitReason::Retrying).await,
        }
    }

    /// Sleeps if that is short and there is time, and otherwise asks the caller to come back.
    pub(super) async fn wait(&self, until: Timestamp, reason: WaitReason) -> GraphResult<()> {
        let wait = self.now().wait_until(until);
        if self.deadline.as_ref().is_some_and(|deadline| wait > MAX_SLEEP || deadline.is_near()) {
            return Err(GraphError::Wait { until, reason });
        }
        self.client.clock.sleep(wait).await;
        Ok(())
    }

    pub(super) fn failures(&self, call: &str) -> u32 {
        let attempts = lock(&self.attempts);
        if attempts.0.is_empty() { 0 } else { attempts.0.get(&name_of(call)).copied().unwrap_or(0) }
    }

    pub(super) fn clear_failures(&self, call: &str) {
        let mut attempts = lock(&self.attempts);
        if !attempts.0.is_empty() {
            attempts.0.remove(&name_of(call));
        }
    }

    fn set_failures(&self, call: &str, failures: u32) {
        let mut attempts = lock(&self.attempts);
        if attempts.0.len() >= MAX_REMEMBERED_CALLS {
            attempts.0.clear();
        }
        attempts.0.insert(name_of(call), failures);
    }
}

fn name_of(call: &str) -> String {
    Checksum::of(call.as_bytes()).short()
}
