//! Counting a mailbox's messages by its folders, and sampling their sizes.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::folders::{FolderWalk, TOP};
use super::items;
use crate::graph::Graph;
use crate::source::{MailCensus, MailCount, SourceResult};

#[async_trait]
impl MailCensus for Graph {
    async fn count_mail(&self, user_id: &str, with_recoverable: bool) -> SourceResult<MailCount> {
        // Counting needs neither the folders' roles nor the id of their root.
        let (mailbox, roles) = (self.mailbox(user_id), BTreeMap::new());
        let mut walk = FolderWalk::read(&mailbox, TOP, &roles).await?;
        if with_recoverable {
            walk.add_recoverable().await?;
        }
        let counts = walk.counts.values().map(|count| u64::try_from(*count).unwrap_or(0));
        let messages = counts.fold(0, u64::saturating_add);
        Ok(MailCount { folders: walk.folders.len() as u64, messages })
    }

    async fn message_sizes(&self, user_id: &str, limit: usize) -> SourceResult<Vec<u64>> {
        let mailbox = self.mailbox(user_id);
        let url = mailbox.url(&format!("/messages?{}&$top={limit}", items::message_query()));
        let entries = mailbox.page(&url).await?.entries;
        Ok(entries.iter().filter_map(|entry| items::message(entry, None).ok()?.size).collect())
    }
}
