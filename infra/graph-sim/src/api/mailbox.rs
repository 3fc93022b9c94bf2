//! The handle to a mailbox: its messages, its state, and the record of its use.

use serde_json::{Value, json};

use crate::model::Shared;
use crate::model::mailbox::{Address, Class, MAIL_ROOT, MailboxState, RECOVERABLE_ROOT, event};
use crate::{Error, Message, NewMessage, NoMailbox, Result, SentMail};

/// A user's mailbox, changed as its user or Exchange would. Nothing done here sends mail.
///
/// Items are named by their immutable ids, and a call fails if there is no such item. Folders are
/// named by paths such as `Inbox/Projects`, in any case, where `%2F` stands for a slash within a
/// name. A path may start with a folder's id, a well-known name or `Recoverable Items`.
#[derive(Clone)]
pub struct Mailbox {
    pub(super) world: Shared,
    pub(super) user: usize,
}

impl Mailbox {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut MailboxState) -> T) -> T {
        work(self.world.lock().ensure_mailbox(self.user))
    }

    pub(super) fn with_item<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut MailboxState, Address) -> T,
    ) -> Result<T> {
        self.with(|mailbox| {
            let at = mailbox.find_item(id).ok_or_else(|| Error::NotFound(id.into()))?;
            Ok(work(mailbox, at))
        })
    }

    /// Returns the object id of the mailbox's user.
    pub fn user_id(&self) -> String {
        self.world.lock().users[self.user].id.clone()
    }

    /// Puts a message in a folder, which is made if it is missing, and returns the message's id.
    pub fn deliver(&self, folder: &str, message: NewMessage) -> String {
        self.with(|mailbox| {
            let folder = mailbox.ensure_folder(Class::Mail, folder);
            let key = mailbox.deliver(folder, message);
            mailbox.item_id(key.into(), None)
        })
    }

    /// Returns one message, wherever it is.
    pub fn message(&self, id: &str) -> Result<Message> {
        self.with_item(id, |mailbox, at| mailbox.view_message(at.key))
    }

    /// Returns every message outside Recoverable Items, in the order in which they were made.
    pub fn messages(&self) -> Vec<Message> {
        self.with(|mailbox| messages_below(mailbox, MAIL_ROOT))
    }

    /// Returns the messages in a folder and below it, in the same order.
    pub fn messages_in(&self, folder: &str) -> Result<Vec<Message>> {
        self.with_folder(folder, |mailbox, key| messages_below(mailbox, key))
    }

    /// Returns the messages in Recoverable Items.
    pub fn recoverable_messages(&self) -> Vec<Message> {
        self.with(|mailbox| messages_below(mailbox, RECOVERABLE_ROOT))
    }

    /// Moves a message, an event or a contact to a folder, which is made if it is missing.
    pub fn move_to(&self, id: &str, folder: &str) -> Result<()> {
        self.with_item(id, |mailbox, at| {
            let folder = mailbox.ensure_folder(class_of(mailbox, at), folder);
            mailbox.move_to(at.key, folder);
        })
    }

    /// Copies an item, and returns the id of the copy. A message keeps its `Message-ID`.
    pub fn copy(&self, id: &str, folder: &str) -> Result<String> {
        self.with_item(id, |mailbox, at| {
            let folder = mailbox.ensure_folder(class_of(mailbox, at), folder);
            let key = mailbox.add(folder, mailbox.items[at.key].clone());
            mailbox.item_id(key.into(), None)
        })
    }

    /// Moves a message to Deleted Items. An event or a contact goes for good.
    pub fn delete(&self, id: &str) -> Result<()> {
        self.with_item(id, |mailbox, at| match class_of(mailbox, at) {
            Class::Mail => mailbox.move_to(at.key, mailbox.default_folder("deleteditems")),
            _ => mailbox.remove(at),
        })
    }

    /// Moves a message to Recoverable Items, as emptying Deleted Items does. Returns its id there.
    pub fn soft_delete(&self, id: &str) -> Result<String> {
        self.with_item(id, |mailbox, at| {
            let key = mailbox.soft_delete(at.key);
            mailbox.item_id(key.into(), None)
        })
    }

    /// Removes an item for good. A move to the In-Place Archive looks the same.
    pub fn purge(&self, id: &str) -> Result<()> {
        self.with_item(id, MailboxState::remove)
    }

    /// Marks a message as read or unread, which leaves its modified time alone.
    pub fn set_read(&self, id: &str, is_read: bool) -> Result<()> {
        self.with_item(id, |mailbox, at| mailbox.set_read(at.key, is_read))
    }

    /// Sets or clears a message's follow-up flag.
    pub fn set_flag(&self, id: &str, is_flagged: bool) -> Result<()> {
        let status = if is_flagged { "flagged" } else { "notFlagged" };
        self.set_fields(id, json!({ "flag": { "flagStatus": status } }))
    }

    /// Replaces an item's categories.
    pub fn set_categories(&self, id: &str, categories: &[&str]) -> Result<()> {
        self.set_fields(id, json!({ "categories": categories }))
    }

    /// Replaces the properties of Graph's that the object `fields` has, on any item. An occurrence
    /// becomes an exception. Fails if an event's times or recurrence would not be valid.
    pub fn set_fields(&self, id: &str, fields: Value) -> Result<()> {
        self.with_item(id, |mailbox, at| {
            let mut item = mailbox.item(at).ok_or(Error::NotFound(id.into()))?.into_owned();
            item.merge(&fields);
            if ["start", "end", "recurrence"].iter().any(|name| fields.get(name).is_some()) {
                event::settle(&mut item).map_err(|why| Error::InvalidEvent(why.message))?;
            }
            mailbox.edit(at, |stored| *stored = item);
            Ok(())
        })?
    }

    /// Gives a message new content under the same id: the attachments of `message`, and the
    /// fields that it sets.
    pub fn edit(&self, id: &str, message: NewMessage) -> Result<()> {
        self.with_item(id, |mailbox, at| mailbox.rewrite(at.key, message))
    }

    /// Makes a message's `$value` fail with 500 `ErrorMimeContentConversionFailed`. Its JSON can
    /// still be read.
    pub fn fail_mime(&self, id: &str) -> Result<()> {
        self.set_failure(id, Some("ErrorMimeContentConversionFailed"))
    }

    /// Makes every read of an item fail with 500 `ErrorCorruptData`. It is still listed.
    pub fn corrupt(&self, id: &str) -> Result<()> {
        self.set_failure(id, Some("ErrorCorruptData"))
    }

    /// Makes `$value` fail with 500 and this code, or with `None` mends the item. Delta reports
    /// neither. The codes that are known to defeat the JSON read do so here.
    pub fn set_failure(&self, id: &str, code: Option<&str>) -> Result<()> {
        self.with_item(id, |mailbox, at| mailbox.items[at.key].failure = code.map(String::from))
    }

    /// Kills every next link and delta link that was given out so far.
    pub fn reset_tokens(&self) {
        self.with(|mailbox| {
            for folder in &mut mailbox.folders {
                folder.reset_generation = folder.generation;
            }
        });
    }

    /// While the mailbox is full, writes and delta are 403 `ErrorQuotaExceeded`.
    pub fn set_full(&self, is_full: bool) {
        self.with(|mailbox| mailbox.is_full = is_full);
    }

    /// While an access policy leaves the mailbox out, every request is 403 `ErrorAccessDenied`.
    pub fn set_denied(&self, is_denied: bool) {
        self.with(|mailbox| mailbox.is_denied = is_denied);
    }

    /// Makes Graph deny, in the given form, that there is a mailbox. `None` brings it back.
    pub fn set_no_mailbox(&self, form: Option<NoMailbox>) {
        self.with(|mailbox| mailbox.absence = form);
    }

    /// Sets what the usage report says under `Has Archive`.
    pub fn set_has_archive(&self, has_archive: bool) {
        self.with(|mailbox| mailbox.has_archive = has_archive);
    }

    /// Returns each mail that a client's requests would have sent.
    pub fn sent_mail(&self) -> Vec<SentMail> {
        self.with(|mailbox| mailbox.sent.clone())
    }

    /// Returns the most requests that were under way at once, refused ones included, since the
    /// traffic was last reset. Requests that are sent together only overlap if there is latency.
    pub fn most_at_once(&self) -> usize {
        self.with(|mailbox| mailbox.limits.most_at_once)
    }
}

fn class_of(mailbox: &MailboxState, at: Address) -> Class {
    mailbox.folders[mailbox.items[at.key].folder].class
}

fn messages_below(mailbox: &MailboxState, folder: usize) -> Vec<Message> {
    mailbox.keys_below(folder).into_iter().map(|key| mailbox.view_message(key)).collect()
}
