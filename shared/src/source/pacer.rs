//! The request budget that a source asks before each request.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;

use crate::error::Result;

/// Who goes first when the budget is short.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Background,
    Urgent,
}

/// A tenant's request budget and throttle pause, shared by all of its workers.
#[async_trait]
pub trait Pacer: Send + Sync {
    /// Takes `units` from the budget, or returns when to ask again.
    async fn admit(&self, units: u32, priority: Priority) -> Result<Option<Timestamp>>;

    /// Holds back all of the tenant's requests until then.
    async fn pause(&self, until: Timestamp) -> Result<()>;

    /// Returns the limits of one mailbox, which are apart from the tenant's.
    fn mailbox(&self, user_id: &str) -> Arc<dyn MailboxPacer>;
}

/// One mailbox's connections, request budget and throttle pause, shared by all of its workers.
#[async_trait]
pub trait MailboxPacer: Send + Sync {
    /// Waits for one of the mailbox's connections, which is held until the permit is dropped.
    async fn connection(&self) -> Result<OwnedSemaphorePermit>;

    /// Takes one request and its upload from the budget, or returns when to ask again.
    async fn admit(&self, upload_bytes: u64) -> Result<Option<Timestamp>>;

    /// Keeps other processes away from the mailbox while a response takes long.
    async fn renew(&self) -> Result<()>;

    /// Holds back the mailbox's requests until then.
    async fn pause(&self, until: Timestamp) -> Result<()>;

    /// Leaves the mailbox to other processes, unless another step of this one is using it.
    async fn leave(self: Arc<Self>) -> Result<()>;
}
