//! The resource units that one tenant has used this minute, and how long it has been told to wait.

use std::time::Duration;

use jiff::Timestamp;

use super::later;

#[derive(Default)]
pub(crate) struct Throttle {
    minute_ends: Option<Timestamp>,
    spent: u64,
    wait_ends: Option<Timestamp>,
}

impl Throttle {
    /// Returns the units spent this minute, and the seconds left of it. A minute starts with its
    /// first request.
    pub fn spend(&mut self, units: u64, now: Timestamp) -> (u64, u32) {
        if seconds_until(self.minute_ends, now) == 0 {
            self.minute_ends = Some(later(now, Duration::from_secs(60)));
            self.spent = 0;
        }
        self.spent += units;
        (self.spent, seconds_until(self.minute_ends, now))
    }

    pub fn told_to_wait_until(&mut self, time: Timestamp) {
        self.wait_ends = self.wait_ends.max(Some(time));
    }

    pub fn seconds_to_wait(&self, now: Timestamp) -> u32 {
        seconds_until(self.wait_ends, now)
    }
}

pub(super) fn seconds_until(time: Option<Timestamp>, now: Timestamp) -> u32 {
    // The cast turns a time in the past into zero.
    time.map_or(0, |time| time.duration_since(now).as_secs_f64().ceil() as u32)
}
