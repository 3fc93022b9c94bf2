//! One mailbox's limits, in a ledger row that all its workers share.
//!
//! Exchange allows four requests at once. Counting those in the ledger would cost two writes for
//! each, so one process at a time leases all four, and its steps share them. The row also remembers
//! the requests and the uploads of the last minutes, which the holder takes in blocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::rows::{self, RowChange};
use crate::clock::{Clock, MAX_SKEW, TimeExt};
use crate::error::{Error, Result};
use crate::ledger::{Ledger, RowKey};
use crate::model::GRAPH_SERVICE_LIMITS;
use crate::source::MailboxPacer;

/// Also the longest that a process which has died keeps the others waiting.
const LEASE: Duration = Duration::from_secs(20);
const RENEW_AFTER: Duration = Duration::from_secs(5);
const SHORTEST_WAIT: Duration = Duration::from_millis(200);
/// Longer than any window. A row outlives its last use by this much.
const ROW_LIFE: Duration = Duration::from_secs(3600);
/// Grants are counted in steps of this many seconds.
const STEP: i64 = 10;

/// A limit on what is used within a window.
struct Allowance {
    /// Exchange's limit, less room for the blocks that are not used at once.
    limit: u64,
    window: i64,
    block: u64,
}

const REQUESTS: Allowance = Allowance { limit: 9_600, window: 600, block: 200 };
const UPLOAD_BYTES: Allowance = Allowance { limit: 140_000_000, window: 300, block: 8_000_000 };

/// What has been granted, by the Unix second that ends each step.
type Grants = BTreeMap<i64, u64>;

impl Allowance {
    /// Tops `left` up to a block, if it is below `needed`. Returns the Unix second at which to ask
    /// again if the window has no room for that much.
    fn top_up(&self, grants: &mut Grants, left: &mut u64, needed: u64, now: i64) -> Option<i64> {
        let latest = now + STEP + MAX_SKEW.as_secs() as i64;
        grants.retain(|&at, _| at + self.window > now && at <= latest);
        if *left >= needed {
            return None;
        }
        let room = self.limit.max(needed).saturating_sub(grants.values().sum());
        if *left + room < needed {
            return grants.keys().next().map(|oldest| oldest + self.window);
        }
        let granted = room.min(self.block.max(needed) - *left);
        *grants.entry(now - now.rem_euclid(STEP) + STEP).or_default() += granted;
        *left += granted;
        None
    }
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct MailboxRow {
    lease: Option<Lease>,
    paused_until: Timestamp,
    requests: Grants,
    upload_bytes: Grants,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Lease {
    process: u64,
    /// Tells one process's leases apart, so that giving up one does not end the next.
    number: u64,
    since: Timestamp,
    until: Timestamp,
}

/// What this process has taken from the row.
#[derive(Default, Clone, Copy)]
struct Share {
    renew_at: Timestamp,
    requests: u64,
    upload_bytes: u64,
    /// The row has nothing to give before this time.
    denied_until: Timestamp,
}

/// Paces one mailbox's requests in this process.
pub struct MailboxBudget {
    ledger: Arc<dyn Ledger>,
    clock: Arc<dyn Clock>,
    key: RowKey,
    process: u64,
    number: u64,
    /// If not, only the connections and the throttle pause are kept to.
    is_paced: bool,
    connections: Arc<Semaphore>,
    share: Mutex<Share>,
}

impl MailboxBudget {
    /// `process` is the same for all budgets that cannot be in use at the same time.
    pub fn new(
        ledger: Arc<dyn Ledger>,
        clock: Arc<dyn Clock>,
        key: RowKey,
        process: u64,
        is_paced: bool,
    ) -> Self {
        let connections = GRAPH_SERVICE_LIMITS.outlook.concurrent_requests as usize;
        Self {
            ledger,
            clock,
            key,
            process,
            number: fastrand::u64(..),
            is_paced,
            connections: Arc::new(Semaphore::new(connections)),
            share: Mutex::default(),
        }
    }

    /// Takes or renews the lease, and tops the share up to what is needed.
    async fn refill(&self, share: &mut Share, requests: u64, upload_bytes: u64) -> Result<()> {
        let before = *share;
        self.update(|row| {
            *share = before;
            if let Some(until) = self.claim(row, share, requests, upload_bytes) {
                share.denied_until = until;
            }
        })
        .await
        .inspect_err(|_| *share = before)
    }

    /// Returns when to ask again, unless the share now has all that is needed.
    fn claim(
        &self,
        row: &mut MailboxRow,
        share: &mut Share,
        requests: u64,
        upload_bytes: u64,
    ) -> Option<Timestamp> {
        let now = self.clock.now();
        // What a clock that was ahead has recorded would otherwise hold until that time comes.
        let lease = row.lease.take().filter(|it| now < it.until && it.until < now.after(ROW_LIFE));
        let since = match lease {
            Some(lease) if lease.process != self.process => {
                // Whoever has been busy for long will be for a while yet.
                let wait = (lease.since.wait_until(now) / 4).max(SHORTEST_WAIT);
                let until = now.after(wait).min(lease.until);
                row.lease = Some(lease);
                share.renew_at = until;
                return Some(until);
            }
            Some(lease) => lease.since,
            None => now,
        };
        let Self { process, number, .. } = *self;
        row.lease = Some(Lease { process, number, since, until: now.after(LEASE) });
        share.renew_at = now.after(RENEW_AFTER);
        if now < row.paused_until && row.paused_until < now.after(ROW_LIFE) {
            return Some(row.paused_until);
        }
        if !self.is_paced {
            (share.requests, share.upload_bytes) = (u64::MAX, u64::MAX);
            return None;
        }
        let second = now.as_second();
        let requests = REQUESTS.top_up(&mut row.requests, &mut share.requests, requests, second);
        let uploads = &mut row.upload_bytes;
        let uploads = UPLOAD_BYTES.top_up(uploads, &mut share.upload_bytes, upload_bytes, second);
        Timestamp::from_second(requests.max(uploads)?).ok()
    }

    async fn update(&self, mut change: impl FnMut(&mut MailboxRow)) -> Result<()> {
        let apply = |before: Option<&MailboxRow>| {
            let mut row = before.cloned().unwrap_or_default();
            change(&mut row);
            if before == Some(&row) {
                return RowChange::Keep;
            }
            RowChange::PutUntil(row, self.clock.now().after(ROW_LIFE))
        };
        rows::update(&*self.ledger, &self.key, apply).await.map(drop)
    }
}

#[async_trait]
impl MailboxPacer for MailboxBudget {
    async fn connection(&self) -> Result<OwnedSemaphorePermit> {
        self.connections.clone().acquire_owned().await.map_err(Error::internal)
    }

    async fn admit(&self, upload_bytes: u64) -> Result<Option<Timestamp>> {
        let mut share = self.share.lock().await;
        let now = self.clock.now();
        let is_short = share.requests == 0 || share.upload_bytes < upload_bytes;
        if now >= share.denied_until && (is_short || now >= share.renew_at) {
            self.refill(&mut share, 1, upload_bytes).await?;
        }
        if now < share.denied_until {
            return Ok(Some(share.denied_until));
        }
        share.requests = share.requests.saturating_sub(1);
        share.upload_bytes = share.upload_bytes.saturating_sub(upload_bytes);
        Ok(None)
    }

    async fn renew(&self) -> Result<()> {
        let mut share = self.share.lock().await;
        let now = self.clock.now();
        if now >= share.renew_at {
            self.refill(&mut share, 0, 0).await?;
        }
        Ok(())
    }

    async fn pause(&self, until: Timestamp) -> Result<()> {
        let mut share = self.share.lock().await;
        if until > share.denied_until {
            share.denied_until = until;
            self.update(|row| row.paused_until = until).await?;
        }
        Ok(())
    }

    async fn leave(self: Arc<Self>) -> Result<()> {
        let Some(budget) = Arc::into_inner(self) else { return Ok(()) };
        let share = *budget.share.lock().await;
        let give_back = |grants: &mut Grants, left: u64| {
            if let Some(mut last) = grants.last_entry() {
                *last.get_mut() = last.get().saturating_sub(left);
            }
        };
        let leaving = budget.update(|row| {
            if row.lease.take_if(|lease| lease.number == budget.number).is_some() && budget.is_paced
            {
                give_back(&mut row.requests, share.requests);
                give_back(&mut row.upload_bytes, share.upload_bytes);
            }
        });
        leaving.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ten_minutes_hold_more_requests_than_exchange_allows_and_few_are_left_unused() {
        let (mut grants, mut left) = (Grants::new(), 0);
        let mut used = [0_u64; 3600];
        for (now, used) in (0..).zip(&mut used) {
            while *used < 130 && REQUESTS.top_up(&mut grants, &mut left, 1, now).is_none() {
                left -= 1;
                *used += 1;
            }
        }
        assert!(used.windows(600).all(|window| window.iter().sum::<u64>() <= 10_000));
        assert!(used.iter().sum::<u64>() >= 6 * 9_600);
    }

    #[test]
    fn an_upload_waits_until_the_oldest_has_left_the_window() {
        let (mut grants, mut left) = (Grants::new(), 0);
        assert_eq!(UPLOAD_BYTES.top_up(&mut grants, &mut left, 139_000_000, 3), None);
        left = 0;
        assert_eq!(UPLOAD_BYTES.top_up(&mut grants, &mut left, 3_000_000, 20), Some(310));
        assert_eq!(UPLOAD_BYTES.top_up(&mut grants, &mut left, 3_000_000, 310), None);
    }
}
