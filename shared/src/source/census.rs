//! Sizing up a mailbox without listing its messages.

use async_trait::async_trait;

use super::SourceResult;

/// What the folders of a mailbox say of themselves.
#[derive(Clone, Copy)]
pub struct MailCount {
    pub folders: u64,
    /// It includes the few items in mail folders that are no messages.
    pub messages: u64,
}

/// Counts and samples mail. A mailbox that has been asked stays leased until it is left.
#[async_trait]
pub trait MailCensus: Sync {
    /// Walks through the folders that a backup would cover.
    async fn count_mail(&self, user_id: &str, with_recoverable: bool) -> SourceResult<MailCount>;

    /// Returns the sizes of up to `limit` messages, in one request.
    async fn message_sizes(&self, user_id: &str, limit: usize) -> SourceResult<Vec<u64>>;
}
