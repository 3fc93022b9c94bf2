//! Mailboxes as a [`MailTarget`].
//!
//! `message`, `event` and `contact` each turn a blob into a [`NewItem`](new_item::NewItem), without
//! a request. `delivery` makes that in the mailbox, with the help of `attachments` and `series`.

mod attachments;
mod contact;
mod delivery;
mod event;
mod folders;
mod message;
mod mime;
mod new_item;
mod read_back;
mod series;
mod stamp;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;

use super::items::{id_of, text};
use crate::format::{Envelope, MailTree, Message, PayloadFormat};
use crate::graph::{Mailbox, encode_id};
use crate::source::{
    FolderOrigin, LiveMailFolder, LiveMailItem, MailItem, MailListPosition, MailOutcome,
    MailProgress, MailTarget, RestoredCopy, SourceResult, Stamp, WantedMailFolder, delivery_key,
};

/// Writes to one mailbox through Graph.
pub struct GraphMailTarget(pub Mailbox);

#[async_trait]
impl MailTarget for GraphMailTarget {
    async fn find_known_folder(
        &self,
        wanted: &WantedMailFolder<'_>,
    ) -> SourceResult<Option<String>> {
        folders::find_known(&self.0, wanted).await
    }

    async fn find_child_folder(
        &self,
        wanted: &WantedMailFolder<'_>,
    ) -> SourceResult<Option<String>> {
        folders::find_child(&self.0, wanted).await
    }

    async fn make_folder(
        &self,
        wanted: &WantedMailFolder<'_>,
    ) -> SourceResult<(String, FolderOrigin)> {
        folders::make(&self.0, wanted).await
    }

    async fn list(
        &self,
        folder: &LiveMailFolder,
        position: &MailListPosition,
    ) -> SourceResult<(Vec<LiveMailItem>, Option<MailListPosition>)> {
        let fields = match folder.tree {
            MailTree::Messages => "id,internetMessageId,receivedDateTime,isDraft",
            _ => "id",
        };
        let first = format!("{}?$top=500&$select={fields}&{}", items_path(folder), stamp::expand());
        let url = position.page.link.clone().unwrap_or_else(|| self.0.url(&first));
        let page = self.0.page(&url).await?;
        let items = page.entries.iter().map(live_item).collect::<SourceResult<_>>()?;
        let mut next = position.clone();
        let has_news = page.differs_from(&mut next.last_page_hash);
        match page.next_link {
            Some(link) => next.page = position.page.follow(link, has_news)?,
            // Pages are counted off by number, so a deletion can have hidden another item.
            None if position.page.link.is_some() && !position.is_second_pass => {
                next = MailListPosition { is_second_pass: true, ..MailListPosition::default() };
            }
            None => return Ok((items, None)),
        }
        Ok((items, Some(next)))
    }

    async fn holds(&self, folder: &LiveMailFolder, id: &str) -> SourceResult<bool> {
        let field = if folder.tree == MailTree::Calendars { "id" } else { "parentFolderId" };
        let path = format!("{}/{}?$select={field}", items_path(folder), encode_id(id));
        match self.0.get(&path).await {
            Ok(item) => Ok(item["parentFolderId"].as_str().is_none_or(|it| it == folder.id)),
            // One that is corrupt is as good as missing.
            Err(error) if error.refusal().is_some_and(|it| it.is_unreadable_item()) => Ok(false),
            Err(error) if matches!(error.status(), Some(400 | 404)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn find_copy(
        &self,
        folder: &LiveMailFolder,
        stamp: &Stamp,
    ) -> SourceResult<Option<RestoredCopy>> {
        stamp::find(&self.0, folder, stamp).await
    }

    async fn restore(
        &self,
        item: &MailItem,
        content: Bytes,
        progress: &mut MailProgress,
    ) -> SourceResult<MailOutcome> {
        delivery::deliver(&self.0, item, content, progress).await
    }

    async fn difference(
        &self,
        copy: &RestoredCopy,
        message: &Message,
        format: PayloadFormat,
        content: Bytes,
    ) -> SourceResult<Option<String>> {
        read_back::difference(&self.0, copy, message, format, &content).await
    }

    async fn delete_folder_for_good(&self, id: &str) -> SourceResult<()> {
        folders::delete_for_good(&self.0, id).await
    }
}

/// Returns the path of the list of a folder's items.
fn items_path(folder: &LiveMailFolder) -> String {
    let (folders, items) = collections(folder.tree);
    format!("/{folders}/{}/{items}", encode_id(&folder.id))
}

/// Returns the path of one item.
fn item_path(tree: MailTree, id: &str) -> String {
    format!("/{}/{}", collections(tree).1, encode_id(id))
}

/// Returns Graph's names for the folders and for the items of a tree.
fn collections(tree: MailTree) -> (&'static str, &'static str) {
    match tree {
        MailTree::Messages => ("mailFolders", "messages"),
        MailTree::Calendars => ("calendars", "events"),
        MailTree::Contacts => ("contactFolders", "contacts"),
    }
}

fn live_item(entry: &Value) -> SourceResult<LiveMailItem> {
    let envelope = Envelope {
        internet_message_id: text(&entry["internetMessageId"]),
        received_at: entry["receivedDateTime"].as_str().and_then(|time| time.parse().ok()),
        is_draft: entry["isDraft"] == true,
        ..Envelope::default()
    };
    let (id, copy) = (id_of(entry)?, stamp::copy_in(entry));
    Ok(LiveMailItem { id, delivery_key: delivery_key(&envelope), copy })
}
