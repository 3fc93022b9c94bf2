//! Making, changing and deleting messages, events and contacts.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use super::query::Shape;
use super::{Access, Visit, bad, denied, input};
use crate::http::reply::{Outcome, Reply};
use crate::model::mailbox::{Address, Class, MailItem, event, property, text};
use crate::{NewMessage, Refusal, SentKind, SentMail};

const READ_BIT: i32 = 1;
const DRAFT_BIT: i32 = 8;

impl Visit<'_> {
    pub(super) fn create(&mut self, folder: Option<usize>) -> Outcome {
        let target = folder.unwrap_or(self.default_folder());
        self.check_writable(target)?;
        let is_text =
            self.call.header("content-type").is_some_and(|kind| kind.starts_with("text/"));
        let item = || input::item(self.call, self.class);
        let key = match self.class {
            Class::Mail if is_text && folder.is_none() => self.import_mime(target)?,
            Class::Mail => self.create_message(target, item()?)?,
            Class::Calendar => self.create_event(target, item()?)?,
            Class::Contacts => self.mailbox.add(target, item()?),
        };
        self.written(201, key.into())
    }

    fn written(&self, status: u16, at: Address) -> Outcome {
        Ok(Reply::json(status, &self.render(at, &*self.readable(at)?, &Shape::default())?))
    }

    /// The result is a draft for good.
    fn import_mime(&mut self, drafts: usize) -> Result<usize, Refusal> {
        let bytes = STANDARD
            .decode(&self.call.body)
            .map_err(|_| bad("ErrorMimeContentInvalidBase64String", "The body is not base64."))?;
        let message = NewMessage::from_mime(bytes).received_at(self.mailbox.now).draft();
        Ok(self.mailbox.deliver(drafts, message))
    }

    /// It is a draft that is dated now, unless extended properties say otherwise.
    fn create_message(&mut self, folder: usize, mut item: MailItem) -> Result<usize, Refusal> {
        let class = item.properties.get(property::MESSAGE_CLASS).map(String::as_str);
        if matches!(class, Some("IPM.Schedule.Meeting.Request" | "IPM.Schedule.Meeting.Canceled")) {
            return Err(Refusal::new(500, "ErrorItemSavePropertyError"));
        }
        let mut take = |id: &str| item.properties.remove(id);
        let flags = take(property::FLAGS).and_then(|flags| flags.parse::<i32>().ok());
        let [received, sent] = [property::RECEIVED, property::SENT]
            .map(|id| take(id).and_then(|time| time.parse().ok()).unwrap_or(self.mailbox.now));
        item.fields["conversationIndex"] = take(property::THREAD_INDEX).into();
        (item.received, item.sent) = (received, sent);
        let flags = flags.unwrap_or(DRAFT_BIT | READ_BIT);
        let is_read = item.fields["isRead"].as_bool().unwrap_or(flags & READ_BIT != 0);
        item.merge(&json!({ "isDraft": flags & DRAFT_BIT != 0, "isRead": is_read }));
        if flags & DRAFT_BIT == 0 && item.fields["isReadReceiptRequested"] == true {
            self.send_receipt(&item);
        }
        Ok(self.mailbox.add_message(folder, item))
    }

    fn send_receipt(&mut self, message: &MailItem) {
        let to = vec![text(&message.fields["from"]["emailAddress"]["address"]).into()];
        let subject = message.title().into();
        self.mailbox.sent.push(SentMail { kind: SentKind::Receipt, subject, to });
    }

    fn create_event(&mut self, calendar: usize, event: MailItem) -> Result<usize, Refusal> {
        let mailbox = &mut *self.mailbox;
        let earlier = event.fields["transactionId"].as_str().and_then(|id| {
            mailbox.search("transactionId", id).find(|&key| mailbox.items[key].folder == calendar)
        });
        if let Some(key) = earlier {
            return Ok(key);
        }
        let key = mailbox.add_event(calendar, event.clone())?;
        mailbox.notify(SentKind::Invitation, &event);
        Ok(key)
    }

    pub(super) fn update(&mut self, at: Address) -> Outcome {
        let changes = input::item(self.call, self.class)?;
        let before = self.readable(at)?.into_owned();
        self.check_writable(before.folder)?;
        let sets = |names: &str| names.split(' ').any(|name| changes.fields.get(name).is_some());
        let mut after = before.clone();
        after.merge(&changes.fields);
        after.properties.extend(changes.properties.clone());
        if self.class == Class::Mail && before.fields["isDraft"] != true {
            let rewrites = sets("subject body toRecipients ccRecipients bccRecipients");
            if rewrites && self.access < Access::Advanced {
                return Err(denied("Only a draft's subject, body and recipients can be changed."));
            }
            let is_opened = before.fields["isRead"] != true && after.fields["isRead"] == true;
            if is_opened && after.fields["isReadReceiptRequested"] == true {
                self.send_receipt(&after);
            }
        }
        if self.class == Class::Calendar {
            if at.day.is_some() && !after.fields["recurrence"].is_null() {
                return Err(bad("ErrorInvalidPropertySet", "An occurrence cannot recur."));
            }
            event::settle(&mut after)?;
            if sets("start end recurrence") {
                after.exceptions.clear();
                after.cancelled.clear();
            }
            let had_attendees = before.fields["attendees"].get(0).is_some();
            match (had_attendees, after.fields["attendees"].get(0).is_some()) {
                (true, true) => self.mailbox.notify(SentKind::Update, &after),
                (true, false) => self.mailbox.notify(SentKind::Cancellation, &before),
                (false, _) => self.mailbox.notify(SentKind::Invitation, &after),
            }
        }
        self.mailbox.edit(at, |item| *item = after);
        self.written(200, at)
    }

    pub(super) fn delete(&mut self, at: Address) -> Outcome {
        let item = self.readable(at)?.into_owned();
        self.check_writable(item.folder)?;
        self.mailbox.notify(SentKind::Cancellation, &item);
        if self.class == Class::Mail {
            self.mailbox.soft_delete(at.key);
        } else {
            self.mailbox.remove(at);
        }
        Ok(Reply::empty(204))
    }

    pub(super) fn delete_folder_for_good(&mut self, key: usize) -> Outcome {
        self.check_writable(key)?;
        self.mailbox.remove_folder(key);
        Ok(Reply::empty(204))
    }

    pub(super) fn set_photo(&mut self, at: Address) -> Outcome {
        let is_image =
            self.call.header("content-type").is_some_and(|kind| kind.starts_with("image/"));
        if !is_image || self.call.body.is_empty() {
            return Err(bad("ErrorInvalidRequest", "The body must be an image."));
        }
        self.mailbox.set_photo(at.key, self.call.body.clone().into());
        Ok(Reply::empty(200))
    }
}
