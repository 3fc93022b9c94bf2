//! How long work takes when Graph's budget sets the pace.

use std::time::Duration;

use super::GRAPH_SERVICE_LIMITS;

/// The resource units that svc may use of a tenant's limits for OneDrive and SharePoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GraphBudget {
    per_minute: u32,
}

impl GraphBudget {
    /// The budget of Microsoft's smallest tier.
    pub(crate) const DEFAULT_PER_MINUTE: u32 =
        GRAPH_SERVICE_LIMITS.sharepoint_onedrive.tiers[0].resource_units_per_minute;
    /// The daily budget, in minutes of the budget per minute.
    pub(crate) const MINUTES_PER_DAY: u32 = GRAPH_SERVICE_LIMITS.sharepoint_onedrive.tiers[0]
        .resource_units_per_day
        / Self::DEFAULT_PER_MINUTE;

    /// Returns the budget that a setting stands for. With pacing off, Microsoft's own limits still
    /// hold, and are taken to be those of the smallest tier.
    pub(crate) fn of(setting: Option<u32>) -> Self {
        Self { per_minute: setting.filter(|units| *units > 0).unwrap_or(Self::DEFAULT_PER_MINUTE) }
    }

    /// The resource units of one minute.
    pub fn per_minute(self) -> u32 {
        self.per_minute
    }

    /// Returns the least time in which this many units can be used, with the wait for the next day
    /// whenever a day's budget is spent.
    pub fn time_for(self, units: u64) -> Duration {
        let per_minute = u64::from(self.per_minute);
        let per_day = per_minute * u64::from(Self::MINUTES_PER_DAY);
        let days = units.saturating_sub(1) / per_day;
        let seconds = ((units - days * per_day) * 60).div_ceil(per_minute);
        Duration::from_secs(days.saturating_mul(24 * 3600).saturating_add(seconds))
    }

    /// Estimates how long a job still needs, if a `share` of it has taken `elapsed` and used
    /// `units`: the longer of what its pace so far and this budget allow. `share` is above 0.
    pub fn time_left(self, share: f64, elapsed: Duration, units: u64) -> Duration {
        let rest = (1.0 - share).max(0.0) / share;
        let by_pace = Duration::try_from_secs_f64(elapsed.as_secs_f64() * rest);
        let all = units.saturating_add((units as f64 * rest) as u64);
        by_pace
            .unwrap_or(Duration::MAX)
            .max(self.time_for(all).saturating_sub(self.time_for(units)))
    }
}

/// Returns the least time in which one mailbox takes this many requests.
pub(crate) fn time_in_mailbox(requests: u64) -> Duration {
    let limits = GRAPH_SERVICE_LIMITS.outlook;
    let window = limits.window_duration_ms / 1000;
    Duration::from_secs(requests.saturating_mul(window).div_ceil(limits.requests_per_window.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600;

    #[test]
    fn a_day_holds_sixteen_hours_of_units() {
        let seconds = |units| GraphBudget::of(None).time_for(units).as_secs();
        assert_eq!([0, 1, 1250, 1_200_000].map(seconds), [0, 1, 60, 16 * HOUR]);
        assert_eq!(seconds(2_475_000), 49 * HOUR);
        assert_eq!(GraphBudget::of(Some(0)), GraphBudget::of(None));
    }

    #[test]
    fn an_estimate_is_no_shorter_than_the_budget_allows() {
        let left = |share, hours, units| {
            GraphBudget::of(None).time_left(share, Duration::from_secs(hours * HOUR), units)
        };
        assert_eq!(left(0.25, 1, 100).as_secs(), 3 * HOUR);
        // At its pace so far it would need 31 hours, but it has to wait out one night.
        assert_eq!(left(1.0 / 32.0, 1, 75_000).as_secs(), 39 * HOUR);
        assert_eq!(left(1.0, 1, 75_000), Duration::ZERO);
    }
}
