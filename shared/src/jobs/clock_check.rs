//! Checks the machine's clock. No job runs by a wrong one, since jobs date snapshots, set locks and
//! decide what has expired.

use std::sync::Arc;

use jiff::SignedDuration;

use super::Tenant;
use crate::clock::{Clock, MAX_SKEW, clock_lead};
use crate::error::{Error, Result};
use crate::graph::{Graph, GraphClient};

/// What is known of a clock that has not been found wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClockCheck {
    /// A service agrees with it.
    Confirmed,
    /// Microsoft 365 is out of reach, and the store has no clock of its own.
    Unconfirmed,
}

impl Tenant {
    /// Returns how far `clock` is ahead of the services, or `None` if none tells its time.
    /// Microsoft's time is preferred, since the store may run on this machine.
    pub async fn clock_lead(&self, clock: &dyn Clock) -> Result<Option<SignedDuration>> {
        self.lead_by(self.graph.clone(), clock).await
    }

    async fn lead_by(
        &self,
        graph: Arc<GraphClient>,
        clock: &dyn Clock,
    ) -> Result<Option<SignedDuration>> {
        if let Some(lead) = Graph::unhurried(graph).clock_lead().await {
            return Ok(Some(lead));
        }
        let sent = clock.now();
        let store_time = self.store.server_time().await?;
        Ok(store_time.map(|store_time| clock_lead(sent, clock.now(), store_time)))
    }

    /// Fails with `Config` if `clock` is wrong.
    pub async fn check_clock(&self, clock: &dyn Clock) -> Result<ClockCheck> {
        self.check_clock_by(self.graph.clone(), clock).await
    }

    /// As [`Self::check_clock`], for a job whose Graph may be another tenant's.
    pub async fn check_clock_by(
        &self,
        graph: Arc<GraphClient>,
        clock: &dyn Clock,
    ) -> Result<ClockCheck> {
        let Some(lead) = self.lead_by(graph, clock).await? else {
            return Ok(ClockCheck::Unconfirmed);
        };
        if lead.unsigned_abs() <= MAX_SKEW {
            return Ok(ClockCheck::Confirmed);
        }
        let ours = clock.now();
        let theirs = ours.checked_sub(lead).unwrap_or_default();
        Err(Error::config(format!(
            "This machine's clock is wrong: it says {ours:.0}, and the services say {theirs:.0}. \
             Snapshots, locks and retention go by the time, so set the clock, turn on time \
             synchronisation, and run the command again."
        )))
    }
}
