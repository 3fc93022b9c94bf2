//! Time, behind a trait so that tests can let hours pass in an instant.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

/// The source of the current time and of pauses.
#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    async fn sleep(&self, duration: Duration);
}

/// The machine's clock.
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// Arithmetic that saturates, because some of the times come from outside.
pub(crate) trait TimeExt {
    fn after(self, duration: Duration) -> Timestamp;

    /// How long from `self` to `later`; zero if that has passed.
    fn wait_until(self, later: Timestamp) -> Duration;
}

impl TimeExt for Timestamp {
    fn after(self, duration: Duration) -> Timestamp {
        self.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    fn wait_until(self, later: Timestamp) -> Duration {
        self.duration_until(later).try_into().unwrap_or_default()
    }
}
