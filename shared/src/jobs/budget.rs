//! One Graph budget and one throttle pause per tenant, in a ledger row that all its workers share.
//!
//! Workers take units in short-lived blocks. The row remembers the grants of the last minute and
//! the last day, so that no window of either length holds more than its share, wherever Graph
//! starts counting.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Services;
use super::mailbox_budget::MailboxBudget;
use super::rows::{self, RowChange};
use crate::clock::{Clock, MAX_SKEW, TimeExt};
use crate::crypto::Checksum;
use crate::error::Result;
use crate::ledger::{Ledger, RowKey};
use crate::model::{GraphBudget, TenantId};
use crate::source::{MailboxPacer, Pacer, Priority};
use crate::util::lock;

/// How long a block can be used. It is also the longest that a worker takes to learn of a pause
/// that another has begun.
const BLOCK_LIFE: Duration = Duration::from_secs(2);
/// A pause that ends later than this was set by a clock that was ahead.
const LONGEST_PAUSE: Duration = Duration::from_secs(2 * 24 * 3600);
const SMALLEST_BLOCK: u32 = 4;
/// A grant counts until the last request that it can pay for has left the window.
const MINUTE: i64 = 60 + BLOCK_LIFE.as_secs() as i64 + 1;
const HOUR: i64 = 3600;
const DAY: i64 = 25 * HOUR;
/// While a restore is asking, backups only get units when less than this part of the minute is
/// spent.
const BACKGROUND_DIVISOR: u32 = 4;
/// A restore counts as asking until this many seconds after it was last served, or is due to ask
/// again.
const URGENCY: i64 = 5;

/// Paces one tenant's Graph requests in this process.
pub struct Budget {
    ledger: Arc<dyn Ledger>,
    clock: Arc<dyn Clock>,
    key: RowKey,
    /// 0 turns pacing off.
    per_minute: u32,
    paused_until: Mutex<Timestamp>,
    background: tokio::sync::Mutex<UnitBlock>,
    urgent: tokio::sync::Mutex<UnitBlock>,
    /// Names this process in the leases of mailboxes.
    process: u64,
    /// Those that some step is using, by user id.
    mailboxes: Mutex<HashMap<String, Weak<MailboxBudget>>>,
}

/// Units that this process has taken from the shared budget.
#[derive(Default)]
struct UnitBlock {
    size: u32,
    left: u32,
    good_until: Timestamp,
    /// The ledger has no units to give before this time.
    denied_until: Timestamp,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct BudgetRow {
    /// Units granted, by the Unix second or hour in which they were.
    #[serde(with = "delta_encoded")]
    seconds: BTreeMap<i64, u32>,
    #[serde(with = "delta_encoded")]
    hours: BTreeMap<i64, u32>,
    paused_until: Timestamp,
    urgent_until: i64,
    /// The last Unix minute in which units were refused. The short name keeps the row small.
    #[serde(rename = "s")]
    spent_in: i64,
}

/// Each time is written as its distance from the one before, which keeps the busiest row within the
/// 1 KB of one write unit.
mod delta_encoded {
    use super::*;

    pub fn serialize<S: serde::Serializer>(
        grants: &BTreeMap<i64, u32>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut last = 0;
        serializer.collect_seq(
            grants.iter().map(|(&at, units)| (at - std::mem::replace(&mut last, at), units)),
        )
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<i64, u32>, D::Error> {
        let mut at = 0_i64;
        let advance = |(step, units)| {
            at = at.saturating_add(step);
            (at, units)
        };
        Ok(Vec::deserialize(deserializer)?.into_iter().map(advance).collect())
    }
}

impl BudgetRow {
    /// Grants from `least` up to `most` units, or `least` if that is more. If the budget cannot pay
    /// for `least`, returns the Unix second at which to ask again.
    fn grant(
        &mut self,
        least: u32,
        most: u32,
        per_minute: u32,
        priority: Priority,
        now: i64,
    ) -> Result<u32, i64> {
        // What a clock that was ahead has recorded would otherwise count until that time comes.
        let latest = now + MAX_SKEW.as_secs() as i64;
        self.seconds.retain(|&second, _| second + MINUTE > now && second <= latest);
        self.hours.retain(|&hour, _| hour + DAY > now && hour <= latest);
        if self.urgent_until > latest + DAY {
            self.urgent_until = 0;
        }
        let gives_way = priority == Priority::Background && self.urgent_until > now;
        let minute_limit = if gives_way { per_minute / BACKGROUND_DIVISOR } else { per_minute };
        let day_limit = per_minute.saturating_mul(GraphBudget::MINUTES_PER_DAY);
        let mut units = most.max(least);
        let mut ask_again = now;
        for (spent, limit, window) in
            [(&self.hours, day_limit, DAY), (&self.seconds, minute_limit, MINUTE)]
        {
            units = units.min(limit.max(least).saturating_sub(spent.values().sum()));
            if units < least {
                ask_again = spent.keys().next().map_or(now, |oldest| oldest + window);
                break;
            }
        }
        if priority == Priority::Urgent {
            self.urgent_until = self.urgent_until.max(ask_again + URGENCY);
        }
        if units < least {
            self.spent_in = now / 60;
            return Err(if gives_way { ask_again.min(self.urgent_until) } else { ask_again });
        }
        *self.seconds.entry(now).or_default() += units;
        *self.hours.entry(now - now.rem_euclid(HOUR)).or_default() += units;
        Ok(units)
    }
}

impl Budget {
    /// `per_minute` is in Graph's resource units. 0 turns pacing off, but not the throttle pause.
    pub fn new(
        ledger: Arc<dyn Ledger>,
        clock: Arc<dyn Clock>,
        tenant: &TenantId,
        per_minute: u32,
    ) -> Self {
        let (paused_until, background, urgent, mailboxes) = Default::default();
        let (key, process) = (key_of(tenant), fastrand::u64(..));
        Self {
            ledger,
            clock,
            key,
            per_minute,
            paused_until,
            background,
            urgent,
            process,
            mailboxes,
        }
    }

    /// Returns whether a tenant's requests have had to wait in the last few minutes, for its budget
    /// or because Graph asked.
    pub async fn is_spent(services: &Services, tenant: &TenantId) -> Result<bool> {
        let row = rows::read::<BudgetRow>(&*services.ledger, &key_of(tenant)).await?;
        let minute = services.now().as_second() / 60;
        Ok(row.is_some_and(|(row, _)| {
            minute.abs_diff(row.spent_in) <= 2 || row.paused_until.as_second() / 60 + 2 >= minute
        }))
    }

    fn current_pause(&self) -> Option<Timestamp> {
        Some(*lock(&self.paused_until)).filter(|until| *until > self.clock.now())
    }

    /// Pauses this process until then. Returns whether that is later than it knew.
    fn extend_pause(&self, until: Timestamp) -> bool {
        let mut paused_until = lock(&self.paused_until);
        let is_later = until > *paused_until;
        *paused_until = until.max(*paused_until);
        is_later
    }

    async fn refill(&self, block: &mut UnitBlock, least: u32, priority: Priority) -> Result<()> {
        let now = self.clock.now();
        // A block that ran out in its lifetime was too small; what is left of one that did not is
        // wasted.
        let size = if now < block.good_until {
            block.size.saturating_mul(2)
        } else {
            block.size - block.left.min(block.size)
        };
        let size = size.min(self.per_minute / 20).max(SMALLEST_BLOCK);
        let mut granted = Ok(0);
        self.update(|row| {
            granted = match self.per_minute {
                0 => Ok(u32::MAX),
                _ if least == 0 || row.paused_until > now => Ok(0),
                per_minute => row.grant(least, size, per_minute, priority, now.as_second()),
            }
        })
        .await?;
        match granted {
            Ok(left) => {
                let carried = if now < block.good_until { block.left } else { 0 };
                *block = UnitBlock {
                    size,
                    left: left.saturating_add(carried),
                    good_until: now.after(BLOCK_LIFE),
                    ..*block
                };
            }
            Err(second) => block.denied_until = Timestamp::from_second(second).unwrap_or(now),
        }
        Ok(())
    }

    /// Applies `change` to the tenant's row, and adopts any pause that is recorded there.
    async fn update(&self, mut change: impl FnMut(&mut BudgetRow)) -> Result<()> {
        let apply = |before: Option<&BudgetRow>| {
            let before = before.cloned().unwrap_or_default();
            let mut row = before.clone();
            if row.paused_until > self.clock.now().after(LONGEST_PAUSE) {
                row.paused_until = Timestamp::default();
            }
            change(&mut row);
            self.extend_pause(row.paused_until);
            if row == before { RowChange::Keep } else { RowChange::Put(row) }
        };
        rows::update(&*self.ledger, &self.key, apply).await.map(drop)
    }
}

fn key_of(tenant: &TenantId) -> RowKey {
    RowKey::new("budget", tenant.as_str())
}

#[async_trait]
impl Pacer for Budget {
    async fn admit(&self, units: u32, priority: Priority) -> Result<Option<Timestamp>> {
        let mut block =
            if priority == Priority::Urgent { &self.urgent } else { &self.background }.lock().await;
        if self.current_pause().is_none()
            && self.clock.now() >= block.denied_until
            && (block.left < units || self.clock.now() >= block.good_until)
        {
            self.refill(&mut block, units, priority).await?;
        }
        let now = self.clock.now();
        let is_spent = units > 0
            && (block.left < units || (now >= block.good_until && now < block.denied_until));
        if let Some(until) = self.current_pause() {
            return Ok(Some(until));
        }
        if is_spent {
            return Ok(Some(block.denied_until.max(now)));
        }
        block.left -= units;
        Ok(None)
    }

    async fn pause(&self, until: Timestamp) -> Result<()> {
        if self.extend_pause(until) {
            self.update(|row| row.paused_until = row.paused_until.max(until)).await?;
        }
        Ok(())
    }

    fn mailbox(&self, user_id: &str) -> Arc<dyn MailboxPacer> {
        let mut mailboxes = lock(&self.mailboxes);
        if let Some(budget) = mailboxes.get(user_id).and_then(Weak::upgrade) {
            return budget;
        }
        // The row may outlive an erasure by an hour, so it does not name the user.
        let name = format!("{}/{}", self.key.name, Checksum::of(user_id.as_bytes()).short());
        let key = RowKey::new("budget", name);
        let (ledger, clock) = (self.ledger.clone(), self.clock.clone());
        let budget =
            Arc::new(MailboxBudget::new(ledger, clock, key, self.process, self.per_minute > 0));
        mailboxes.retain(|_, budget| budget.strong_count() > 0);
        mailboxes.insert(user_id.to_owned(), Arc::downgrade(&budget));
        budget
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what a worker is granted in each second if it asks for 50 units as often as it may.
    fn greedy(row: &mut BudgetRow, priority: Priority, seconds: std::ops::Range<i64>) -> Vec<u32> {
        seconds
            .map(|now| std::iter::from_fn(|| row.grant(1, 50, 1250, priority, now).ok()).sum())
            .collect()
    }

    #[test]
    fn no_minute_exceeds_the_budget_and_little_of_it_is_left_unused() {
        let granted = greedy(&mut BudgetRow::default(), Priority::Background, 0..3600);
        assert!(granted.windows(62).all(|window| window.iter().sum::<u32>() <= 1250));
        assert!(granted.iter().sum::<u32>() >= 1250 * 60 * 95 / 100);
    }

    #[test]
    fn a_request_that_costs_more_than_a_block_is_granted_at_once_until_the_minute_is_spent() {
        let mut row = BudgetRow::default();
        let mut ask = |now| row.grant(5, SMALLEST_BLOCK, 1250, Priority::Background, now);
        for _ in 0..250 {
            assert_eq!(ask(0), Ok(5));
        }
        assert_eq!(ask(1), Err(MINUTE));
        assert_eq!(ask(MINUTE), Ok(5));
    }

    #[test]
    fn no_day_exceeds_the_daily_budget() {
        let granted = greedy(&mut BudgetRow::default(), Priority::Background, 0..24 * HOUR);
        assert_eq!(granted.iter().sum::<u32>(), 1_200_000);
    }

    #[test]
    fn the_busiest_row_reads_back_and_is_one_write_unit() {
        let (mut row, start) = (BudgetRow::default(), 1_800_000_000);
        for now in start..start + DAY + HOUR {
            assert_eq!(row.grant(1, 60, 6250, Priority::Urgent, now), Ok(60));
        }
        let json = rows::encode(&row).unwrap();
        // The rest is for the keys and the revision.
        assert!(json.len() < 900, "{}", json.len());
        assert!(serde_json::from_str::<BudgetRow>(&json).unwrap() == row);
    }

    #[test]
    fn what_was_granted_by_a_clock_that_was_ahead_does_not_use_up_the_budget() {
        let mut row = BudgetRow::default();
        assert_eq!(row.grant(1, 1250, 1250, Priority::Urgent, 5000 * DAY), Ok(1250));
        assert_eq!(greedy(&mut row, Priority::Background, 0..1), [1250]);
    }

    #[test]
    fn backups_leave_three_quarters_to_a_restore() {
        let mut row = BudgetRow::default();
        assert_eq!(row.grant(1, 2, 1250, Priority::Urgent, 0), Ok(2));
        assert_eq!(greedy(&mut row, Priority::Background, 1..2), [310]);
        assert_eq!(greedy(&mut row, Priority::Urgent, 2..3), [938]);
    }

    #[test]
    fn a_restore_goes_first_for_as_long_as_it_waits_and_no_longer() {
        let mut row = BudgetRow::default();
        assert_eq!(row.grant(1, 400, 1250, Priority::Urgent, 0), Ok(400));
        assert_eq!(row.grant(1, 50, 1250, Priority::Background, 1), Err(URGENCY));
        assert_eq!(greedy(&mut row, Priority::Background, URGENCY..URGENCY + 1), [850]);

        assert_eq!(row.grant(1, 50, 1250, Priority::Urgent, 10), Err(MINUTE));
        assert_eq!(greedy(&mut row, Priority::Background, MINUTE..MINUTE + 1), [0]);
        assert_eq!(greedy(&mut row, Priority::Urgent, MINUTE..MINUTE + 1), [400]);
    }
}
