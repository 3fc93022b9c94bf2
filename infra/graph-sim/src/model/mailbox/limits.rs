//! What one mailbox has been asked for lately, and whether that is too much.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::later;
use crate::model::throttle::{Throttle, seconds_until};
use crate::{MailOptions, Refusal, RetryAfter};

const REQUEST_WINDOW: Duration = Duration::from_secs(600);
const UPLOAD_WINDOW: Duration = Duration::from_secs(300);

/// A request counts as under way for as long as it holds one.
pub(crate) type Slot = Arc<()>;

/// The use of one mailbox.
#[derive(Default)]
pub(crate) struct Limits {
    /// Only its `Retry-After` is used.
    pub throttle: Throttle,
    /// Refused requests included.
    pub most_at_once: usize,
    slots: Slot,
    requests: Window,
    upload_bytes: Window,
}

impl Limits {
    /// Counts a request that has just arrived with `bytes` of body, or refuses it with 429.
    pub fn admit(
        &mut self,
        bytes: u64,
        options: &MailOptions,
        now: Timestamp,
    ) -> Result<Slot, Refusal> {
        // The reference held here stands in for the new request.
        let at_once = Arc::strong_count(&self.slots);
        self.most_at_once = self.most_at_once.max(at_once);
        if !options.limits {
            return Ok(self.slots.clone());
        }
        let waits = [
            ("MailboxConcurrency", u32::from(at_once > options.concurrent_requests)),
            ("Requests", self.requests.wait(1, options.requests_per_window, now)),
            ("IncomingBytes", self.upload_bytes.wait(bytes, options.upload_bytes_per_window, now)),
        ];
        if let Some((limit, seconds)) = waits.into_iter().find(|&(_, seconds)| seconds > 0) {
            let refusal = Refusal::new(429, "ApplicationThrottled")
                .message(format!("Application is over its {limit} limit."));
            let retry_after = options.retry_after.then_some(RetryAfter::Seconds(seconds));
            return Err(Refusal { retry_after, ..refusal });
        }
        self.requests.add(1, later(now, REQUEST_WINDOW));
        self.upload_bytes.add(bytes, later(now, UPLOAD_WINDOW));
        Ok(self.slots.clone())
    }
}

/// Amounts that each count until some time.
#[derive(Default)]
struct Window {
    entries: VecDeque<(Timestamp, u64)>,
    total: u64,
}

impl Window {
    fn add(&mut self, amount: u64, until: Timestamp) {
        self.entries.push_back((until, amount));
        self.total += amount;
    }

    /// The seconds until `amount` more fits under `limit`, or else until the window is empty.
    fn wait(&mut self, amount: u64, limit: u64, now: Timestamp) -> u32 {
        while let Some(&(_, expired)) = self.entries.front().filter(|(until, _)| *until <= now) {
            self.total -= expired;
            self.entries.pop_front();
        }
        let (mut total, mut fits_at) = (self.total, None);
        for &(until, freed) in &self.entries {
            if total + amount <= limit || total == 0 {
                break;
            }
            (total, fits_at) = (total - freed, Some(until));
        }
        seconds_until(fits_at, now)
    }
}
