//! Reading and listing messages, events and contacts.

use std::borrow::Cow;
use std::cmp::Reverse;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::query::{Filter, Shape};
use super::{Visit, bad, not_found};
use crate::Refusal;
use crate::http::reply::{Outcome, Reply};
use crate::model::mailbox::{Address, Class, MAIL_ROOT, MailItem, mime};

const LONGEST_PERIOD: SignedDuration = SignedDuration::from_hours(1825 * 24);

impl Visit<'_> {
    /// An item, unless it is corrupt.
    pub(super) fn readable(&self, at: Address) -> Result<Cow<'_, MailItem>, Refusal> {
        let item = self.mailbox.item(at).ok_or_else(not_found)?;
        if let Some(code) = item.corruption() {
            return Err(Refusal::new(500, code).message("The item cannot be read."));
        }
        Ok(item)
    }

    pub(super) fn get(&self, at: Address) -> Outcome {
        let (shape, item) = (Shape::of(self.call, self.class)?, self.readable(at)?);
        let mut json = self.render(at, &item, &shape)?;
        if shape.exceptions && shape.selection.names("exceptionOccurrences") {
            let exceptions = item.exceptions.iter().map(|(&day, exception)| {
                self.render(Address { day: Some(day), ..at }, exception, &shape)
            });
            json["exceptionOccurrences"] = exceptions.collect::<Result<_, _>>()?;
        }
        Ok(Reply::json(200, &json))
    }

    /// Without a folder: all mail, the default calendar, or the default contact folder.
    pub(super) fn list(&self, folder: Option<usize>) -> Outcome {
        let mailbox = &*self.mailbox;
        let shape = Shape::of(self.call, self.class)?;
        let filter = Filter::of(self.call, self.class)?;
        let folder = folder.or((self.class != Class::Mail).then(|| self.default_folder()));
        let folder = folder.map(|key| mailbox.folders[key].shows.unwrap_or(key));
        let entry = |key| self.entry(key, &shape);
        let mut keys = match (&filter, folder) {
            (None, Some(folder)) => return self.page(mailbox.folders[folder].keys(), entry),
            (Some(Filter::Equals(field, value)), _) => Vec::from_iter(mailbox.search(field, value)),
            (_, Some(folder)) => Vec::from_iter(mailbox.folders[folder].keys()),
            (_, None) => mailbox.keys_below(MAIL_ROOT),
        };
        keys.retain(|&key| {
            let item = &mailbox.items[key];
            let is_inside = match folder {
                Some(folder) => item.folder == folder,
                None => mailbox.is_within(item.folder, MAIL_ROOT),
            };
            let is_old =
                matches!(filter, Some(Filter::ReceivedSince(time)) if item.received < time);
            is_inside && !is_old
        });
        keys.sort_by_key(|&key| Reverse(mailbox.items[key].received));
        self.page(keys.into_iter(), entry)
    }

    /// Sends the MIME in chunks, whatever `Range` asks for.
    pub(super) fn mime(&mut self, at: Address) -> Outcome {
        let options = self.mailbox.options;
        let item = &mut self.mailbox.items[at.key];
        if let Some(code) = &item.failure {
            return Err(Refusal::new(500, code).message("The item cannot be converted to MIME."));
        }
        item.renderings += u64::from(options.unstable_mime);
        Ok(Reply {
            is_chunked: true,
            ..Reply::new(200, "text/plain", mime::render(item, &options))
        })
    }

    pub(super) fn instances(&self, at: Address) -> Outcome {
        let shape = Shape::of(self.call, self.class)?;
        let (from, to) = (self.bound("startDateTime")?, self.bound("endDateTime")?);
        if to < from || to.duration_since(from) > LONGEST_PERIOD {
            return Err(bad("ErrorInvalidRequest", "The period must be of 0 to 1825 days."));
        }
        if self.readable(at)?.fields["type"] != "seriesMaster" {
            return Err(bad("ErrorInvalidRequest", "Only a series has instances."));
        }
        let instances = self.mailbox.instances(at.key, from, to).into_iter();
        self.page(instances, |(at, event)| self.render(at, &event, &shape))
    }

    /// A time without an offset is in UTC, whichever zone the request prefers.
    fn bound(&self, name: &str) -> Result<Timestamp, Refusal> {
        let given = self.call.query(name).unwrap_or_default();
        let in_utc = |_| TimeZone::UTC.to_timestamp(given.parse::<DateTime>()?);
        let time = given.parse().or_else(in_utc);
        time.map_err(|_| bad("ErrorInvalidParameter", format!("{name} must be a time.")))
    }

    pub(super) fn photo(&self, at: Address) -> Outcome {
        let photo = self.readable(at)?.photo.clone().ok_or_else(not_found)?;
        Ok(Reply::new(200, "image/jpeg", photo))
    }
}
