//! The one retry policy: how many attempts each kind of call gets, and how long they are apart.

use std::time::Duration;

use jiff::Timestamp;

use super::client::Graph;
use crate::clock::TimeExt;
use crate::model::WaitReason;
use crate::source::{CallFailures, ErrorResponse, NOT_FOUND_ATTEMPTS, SourceError, SourceResult};
use crate::util::lock;

const BASE_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(32);
/// A function is paid for while it sleeps, so a longer wait is left to the queue.
const MAX_SLEEP: Duration = Duration::from_secs(5);
/// What a slow upload leaves of its step, for the checkpoint.
const TIME_TO_CHECKPOINT: Duration = Duration::from_secs(15);

/// A 400 on a read can be throttling in disguise.
const BAD_REQUEST: (u16, u32) = (400, 3);
/// For something that is known to exist. These attempts take over five seconds.
const NOT_FOUND: (u16, u32) = (404, NOT_FOUND_ATTEMPTS);

/// How many attempts a call gets.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// For a transient error. Any other gets one attempt.
    attempts: u32,
    /// After this many, the delays start again from the shortest.
    round: u32,
    /// The statuses that get another number of attempts than that.
    by_status: &'static [(u16, u32)],
    /// More attempts for throttling and write conflicts, which say nothing against the call itself.
    attempts_when_busy: Option<u32>,
}

impl Policy {
    pub const WRITE: Self =
        Self { attempts: 13, round: 13, by_status: &[], attempts_when_busy: None };
    pub const READ: Self = Self { by_status: &[BAD_REQUEST], ..Self::WRITE };
    /// Five attempts at the download URL, then five at the content endpoint.
    pub const DOWNLOAD: Self = Self { attempts: 10, round: 5, ..Self::READ };
    /// For an item that has just been seen.
    pub const KNOWN_ITEM: Self = Self { by_status: &[NOT_FOUND], ..Self::WRITE };
    /// For a page of the changes of a drive that has just been seen.
    pub const DELTA: Self = Self { by_status: &[BAD_REQUEST, NOT_FOUND], ..Self::WRITE };
    /// A stored link that gives 504 may never recover, and each attempt takes a whole timeout.
    pub const STORED_DELTA_LINK: Self =
        Self { by_status: &[BAD_REQUEST, NOT_FOUND, (504, 6)], ..Self::WRITE };
    /// Believing a 404 too soon has a file set aside that could have been overwritten.
    pub const PUT: Self = Self { by_status: &[(404, 2)], ..Self::WRITE };
    /// Giving a very large folder a list of its own draws a 429 that never clears.
    pub const SHARING: Self = Self { attempts_when_busy: Some(5), ..Self::KNOWN_ITEM };
    pub const CANCEL: Self = Self { attempts: 4, ..Self::WRITE };
    /// Believing a 404 too soon throws away every chunk so far.
    pub const CHUNK: Self = Self {
        by_status: &[(404, 2)],
        attempts_when_busy: Some(Self::WRITE.attempts),
        ..Self::CANCEL
    };
    /// Exchange gives a 500 for a corrupt item, every time.
    pub const MAILBOX: Self = Self { by_status: &[(500, 4), (504, 4)], ..Self::WRITE };
    /// Exchange can deny for a moment that an item exists which it has just made.
    pub const NEW_MAIL_ITEM: Self =
        Self { by_status: &[NOT_FOUND, (500, 4), (504, 4)], ..Self::WRITE };
    /// Short, because this is where a mistyped address shows.
    pub const SIGN_IN: Self = Self { attempts: 3, ..Self::WRITE };

    /// Whether the delays have started again from the shortest.
    pub fn is_past_first_round(self, failures: u32) -> bool {
        failures >= self.round
    }

    fn attempts_for(self, error: &SourceError) -> u32 {
        let Some(response) = error.refusal() else { return self.attempts };
        if response.is_unreadable_item() {
            return 1;
        }
        if response.status == 429 || response.is_write_conflict() {
            return self.attempts_when_busy.unwrap_or(self.attempts);
        }
        match self.by_status.iter().find(|(status, _)| *status == response.status) {
            Some(_) if response.status == 404 && is_expired_token(response) => 1,
            Some((_, attempts)) => *attempts,
            None if response.is_transient() => self.attempts,
            None => 1,
        }
    }

    fn delay(self, failures: u32) -> Duration {
        let full = MAX_DELAY.min(BASE_DELAY * (1 << ((failures - 1) % self.round)));
        full.mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

/// Whether Graph says in so many words that it has forgotten a delta link.
pub(super) fn is_expired_token(response: &ErrorResponse) -> bool {
    response.has_code("syncStateNotFound")
}

impl Graph {
    /// Repeats `attempt` as the policy allows, and returns its last result. `call` names it, so
    /// that its attempts are counted across invocations.
    pub(super) async fn retrying<T, F>(
        &self,
        call: &str,
        policy: Policy,
        attempt: impl Fn() -> F,
    ) -> SourceResult<T>
    where
        F: Future<Output = SourceResult<T>>,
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

    /// Counts a failure, and returns once it is time for another attempt. Fails with `error` if
    /// none is left.
    pub(super) async fn back_off(
        &self,
        call: &str,
        policy: Policy,
        mut error: SourceError,
    ) -> SourceResult<()> {
        if !error.is_local() {
            return Err(error);
        }
        let earlier = lock(&self.attempts).of(call);
        let failures = earlier.count + 1;
        let is_throttled = error.status() == Some(429);
        let is_over_callers_limit = failures >= self.max_attempts && !is_throttled;
        if is_over_callers_limit || failures >= policy.attempts_for(&error) {
            self.clear_failures(call);
            if let SourceError::Refused(response) = &mut error {
                response.after_retry = earlier.in_doubt;
            }
            return Err(error);
        }
        let in_doubt = earlier.in_doubt || !is_throttled;
        lock(&self.attempts).set(call, CallFailures { count: failures, in_doubt });
        tracing::debug!(%error, failures, "retrying a Graph request");
        match error.refusal().and_then(|response| response.retry_at) {
            Some(retry_at) => self.wait(retry_at, WaitReason::Throttled).await,
            None => self.wait(self.now().after(policy.delay(failures)), WaitReason::Retrying).await,
        }
    }

    /// Sleeps if the wait is short and there is time. Otherwise fails with [`SourceError::Wait`].
    pub(super) async fn wait(&self, until: Timestamp, reason: WaitReason) -> SourceResult<()> {
        let wait = self.now().wait_until(until);
        if self.deadline.as_ref().is_some_and(|deadline| wait > MAX_SLEEP || deadline.is_near()) {
            return Err(SourceError::Wait { until, reason });
        }
        self.client.clock.sleep(wait).await;
        Ok(())
    }

    /// Returns how long the next attempt at an upload may take. It grows with each failure: uploads
    /// share the line, and on a slow one they time out together.
    pub(super) fn upload_timeout(&self, call: &str, usual: Duration) -> Duration {
        stretched(usual, self.failures(call), self.time_left())
    }

    /// Returns the longest that an upload may take, if its step is still to be checkpointed in
    /// time.
    pub fn time_for_upload(&self) -> Duration {
        self.time_left().saturating_sub(TIME_TO_CHECKPOINT)
    }

    fn time_left(&self) -> Duration {
        match &self.deadline {
            Some(deadline) => self.now().wait_until(deadline.ends_at()),
            None => Duration::MAX,
        }
    }

    /// Whether an earlier attempt at a call that is being retried may have taken effect.
    pub(super) fn is_in_doubt(&self, call: &str) -> bool {
        lock(&self.attempts).of(call).in_doubt
    }

    /// Returns how often a call that is being retried has failed.
    pub(super) fn failures(&self, call: &str) -> u32 {
        lock(&self.attempts).of(call).count
    }

    /// Gives a call all its attempts again.
    pub(super) fn clear_failures(&self, call: &str) {
        lock(&self.attempts).clear(call);
    }
}

fn stretched(usual: Duration, failures: u32, left: Duration) -> Duration {
    (usual * (1 << failures.min(2))).min(left.saturating_sub(TIME_TO_CHECKPOINT)).max(usual)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upload_that_has_failed_gets_longer_as_far_as_its_step_allows() {
        for (failures, left, expected) in
            [(0, 300, 70), (1, 300, 140), (2, 300, 280), (40, 900, 280), (2, 115, 100), (2, 0, 70)]
        {
            let timeout = stretched(Duration::from_secs(70), failures, Duration::from_secs(left));
            assert_eq!(timeout.as_secs(), expected, "after {failures} failures, {left} s left");
        }
    }
}
