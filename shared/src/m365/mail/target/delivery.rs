//! Making an item exactly once, and then giving it what did not fit into that request.
//!
//! Exchange makes a new item for every request. So after one whose outcome is unknown, the folder
//! is asked for the item's stamp before another is sent.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use reqwest::Method;
use serde_json::{Value, json};

use super::attachments::{Attacher, note_refusal};
use super::new_item::{Attachment, NewItem};
use super::series::{Series, check_has_no_attendees};
use super::stamp::{self, PROPERTIES, property, stamp_property, state_property};
use super::{contact, event, item_path, items_path, message};
use crate::crypto::Checksum;
use crate::format::MailTree;
use crate::graph::Mailbox;
use crate::m365::mail::items::{elements, id_of};
use crate::source::{MailItem, MailOutcome, MailProgress, RestoredCopy, SourceError, SourceResult};
use crate::util::run_blocking;

/// See [`MailTarget::restore`](crate::source::MailTarget::restore).
pub async fn deliver(
    mailbox: &Mailbox,
    item: &MailItem,
    blob: Bytes,
    progress: &mut MailProgress,
) -> SourceResult<MailOutcome> {
    let delivery = Delivery { mailbox, item, blob };
    let mut new =
        delivery.compose(progress.copy.as_ref().is_some_and(|it| it.is_simplified)).await?;
    let (copy, is_fresh) = match progress.copy.clone() {
        Some(copy) => (copy, false),
        None => delivery.create_in_any_form(&mut new, progress).await?,
    };
    progress.copy = Some(copy.clone());
    if copy.is_simplified != new.is_simplified {
        drop(new);
        new = delivery.compose(copy.is_simplified).await?;
    }
    if !copy.is_finished
        && let Err(error) = delivery.finish(&new, &copy, is_fresh, progress).await
    {
        note_refusal(progress, "some of its parts", error)?;
    }
    let refusals = progress.refusals.clone();
    Ok(MailOutcome { has_original: new.has_original, refusals, warnings: new.warnings })
}

struct Delivery<'a> {
    mailbox: &'a Mailbox,
    item: &'a MailItem,
    blob: Bytes,
}

impl Delivery<'_> {
    async fn compose(&self, is_simplified: bool) -> SourceResult<NewItem> {
        let MailItem { folder, format, message, .. } = self.item;
        let (tree, format, message, blob) =
            (folder.tree, *format, message.clone().unwrap_or_default(), self.blob.clone());
        let compose = move || match tree {
            MailTree::Messages => message::compose(&message, format, &blob, is_simplified),
            MailTree::Calendars => event::compose(&blob, is_simplified),
            MailTree::Contacts => contact::compose(&blob, is_simplified),
        };
        run_blocking(self.blob.len(), compose).await?
    }

    /// Falls back on ever simpler forms while Exchange objects to the item itself.
    async fn create_in_any_form(
        &self,
        new: &mut NewItem,
        progress: &mut MailProgress,
    ) -> SourceResult<(RestoredCopy, bool)> {
        loop {
            match self.create(new, progress).await {
                Err(error) if is_about_form(&error) && new.headers.is_some() => new.headers = None,
                Err(error) if is_about_form(&error) && !new.is_simplified => {
                    *new = NewItem::default();
                    *new = self.compose(true).await?;
                }
                made => return made,
            }
        }
    }

    /// Also returns whether the copy has only just been made, and so has nothing more.
    async fn create(
        &self,
        new: &NewItem,
        progress: &mut MailProgress,
    ) -> SourceResult<(RestoredCopy, bool)> {
        let Self { mailbox, item, .. } = *self;
        let (path, body) = (items_path(&item.folder), self.request(new));
        // The step may halt at any point from here on.
        let may_exist = AtomicBool::new(std::mem::replace(&mut progress.may_exist, true));
        let attempt = || async {
            if may_exist.swap(true, Ordering::Relaxed)
                && let Some(copy) = stamp::find(mailbox, &item.folder, &item.stamp).await?
            {
                return Ok((copy, false));
            }
            let made = mailbox.write(Method::POST, &path, &body).await;
            if made.as_ref().is_err_and(|error| matches!(error.status(), Some(400..500))) {
                may_exist.store(false, Ordering::Relaxed);
            }
            let copy = RestoredCopy {
                id: id_of(&made?)?,
                stamp: item.stamp.clone(),
                is_finished: new.takes_one_request(),
                is_simplified: new.is_simplified,
            };
            Ok((copy, true))
        };
        let form = (new.is_simplified, new.headers.is_some());
        let made =
            mailbox.retrying(&format!("POST {path} {} {form:?}", item.stamp.0), attempt).await;
        progress.may_exist = may_exist.into_inner();
        made
    }

    fn request(&self, new: &NewItem) -> Value {
        let MailItem { folder, stamp, job_id, .. } = self.item;
        let mut body = new.fields.clone();
        let state = state_property(new.takes_one_request(), new.is_simplified);
        let headers = new.headers.iter().map(|headers| property(message::HEADERS, headers));
        let properties = elements(&new.fields[PROPERTIES]).cloned().chain(headers);
        body[PROPERTIES] = properties.chain([stamp_property(stamp), state]).collect();
        if new.attached_at_once > 0 {
            let files = new.attachments.iter().take(new.attached_at_once);
            body["attachments"] = files.map(Attachment::to_json).collect();
        }
        if folder.tree == MailTree::Calendars {
            let transaction = format!("{job_id} {} {}", folder.id, stamp.0);
            body["transactionId"] = Checksum::of(transaction.as_bytes()).to_string().into();
        }
        body
    }

    /// Adds what the copy lacks, and marks it as finished unless some of that was refused.
    async fn finish(
        &self,
        new: &NewItem,
        copy: &RestoredCopy,
        is_fresh: bool,
        progress: &mut MailProgress,
    ) -> SourceResult<()> {
        let (mailbox, tree) = (self.mailbox, self.item.folder.tree);
        let path = &item_path(tree, &copy.id);
        if tree == MailTree::Calendars && !is_fresh {
            check_has_no_attendees(&mailbox.get(&format!("{path}?$select=attendees")).await?)?;
        }
        if progress.parts_done == 0 {
            let known = is_fresh.then_some(new.attached_at_once);
            Attacher { mailbox, path }.add_missing(&new.attachments, known, progress).await?;
            if let Some(photo) = &new.photo
                && let Err(error) = self.put_photo(path, photo).await
            {
                note_refusal(progress, "its photo", error)?;
            }
            (progress.parts_done, progress.attachments_done) = (1, 0);
        }
        let zone = new.fields["start"]["timeZone"].as_str().unwrap_or("UTC");
        let series = Series { mailbox, path, zone };
        for change in new.occurrences.iter().skip(progress.parts_done - 1) {
            if let Err(error) = series.change(change, progress).await {
                note_refusal(progress, &change.describe(), error)?;
            }
            (progress.parts_done, progress.attachments_done) = (progress.parts_done + 1, 0);
            mailbox.yield_if_late()?;
        }
        if !progress.refusals.is_empty() {
            return Ok(());
        }
        let state = json!({ PROPERTIES: [state_property(true, copy.is_simplified)] });
        match mailbox.patch(path, &state).await {
            // It is whole. Another run only has to look at it again.
            Err(error) if error.is_local() => Ok(()),
            marked => marked,
        }
    }

    async fn put_photo(&self, path: &str, photo: &Bytes) -> SourceResult<()> {
        let url = self.mailbox.url(&format!("{path}/photo/$value"));
        let attempt = || async {
            let body = Some(("image/jpeg", photo.clone()));
            self.mailbox.send(Method::PUT, &url, "", body).await.map(drop)
        };
        self.mailbox.retrying_on_new_item(&url, attempt).await
    }
}

fn is_about_form(error: &SourceError) -> bool {
    matches!(error.status(), Some(400 | 413))
        || error.has_code("ErrorItemSavePropertyError")
        || error.refusal().is_some_and(|response| response.is_unreadable_item())
}
