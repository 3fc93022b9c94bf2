//! The queues of the embedded runner, which last as long as its process.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::{Function, Outgoing, Queue, limits};
use crate::clock::{Clock, TimeExt};
use crate::error::Result;

/// Every function's queue. Each message is delivered once, after its delay.
pub struct MemoryQueue {
    clock: Arc<dyn Clock>,
    pending: Mutex<PendingMessages>,
    arrival: Notify,
}

#[derive(Default)]
struct PendingMessages {
    /// Bodies by the time they are due, then in the order they were sent.
    queues: HashMap<Function, BTreeMap<(Timestamp, u64), String>>,
    sent: u64,
}

impl MemoryQueue {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, pending: Mutex::default(), arrival: Notify::new() }
    }

    /// Removes and returns the message that has been due the longest, if any is due.
    pub fn try_receive(&self, from: Function) -> Option<String> {
        let now = self.clock.now();
        let mut pending = self.pending();
        let first = pending.queues.get_mut(&from)?.first_entry()?;
        if first.key().0 <= now { Some(first.remove()) } else { None }
    }

    /// As [`Self::try_receive`], for the first message that `is_wanted`.
    pub fn try_receive_if(
        &self,
        from: Function,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let now = self.clock.now();
        let mut pending = self.pending();
        let queue = pending.queues.get_mut(&from)?;
        let (&key, _) = queue.range(..=(now, u64::MAX)).find(|(_, body)| is_wanted(body))?;
        queue.remove(&key)
    }

    /// Ends the delay of the first message that `is_wanted`. Returns `false` if none is delayed.
    pub fn end_delay(&self, to: Function, is_wanted: impl Fn(&str) -> bool) -> bool {
        let now = self.clock.now();
        let mut pending = self.pending();
        let queue = pending.queues.entry(to).or_default();
        let delayed = queue.range((now, u64::MAX)..).find(|(_, body)| is_wanted(body));
        let Some((&(due, number), _)) = delayed else { return false };
        let body = queue.remove(&(due, number));
        queue.extend(body.map(|body| ((now, number), body)));
        true
    }

    /// Returns the earliest time at which a message is due, which may have passed.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.pending()
            .queues
            .values()
            .filter_map(|queue| queue.keys().next())
            .map(|&(due, _)| due)
            .min()
    }

    /// Resolves after a send, and at once if there was one while nobody waited. It may also resolve
    /// early.
    pub async fn changed(&self) {
        self.arrival.notified().await;
    }

    fn pending(&self) -> MutexGuard<'_, PendingMessages> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, to: Function, messages: Vec<Outgoing>) -> Result<()> {
        messages.iter().try_for_each(limits::check)?;
        let now = self.clock.now();
        let mut pending = self.pending();
        for message in messages {
            pending.sent += 1;
            let place = (now.after(message.delay), pending.sent);
            pending.queues.entry(to).or_default().insert(place, message.body);
        }
        // The first wakes those who wait now; the second is kept for whoever waits next.
        self.arrival.notify_waiters();
        self.arrival.notify_one();
        Ok(())
    }
}
