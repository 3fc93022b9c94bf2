//! Giving a restored series its exceptions and its cancelled occurrences.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::Value;

use super::attachments::Attacher;
use super::item_path;
use super::new_item::Attachment;
use crate::format::MailTree;
use crate::graph::Mailbox;
use crate::m365::mail::items::{elements, id_of, zoned_time};
use crate::source::{MailProgress, SourceError, SourceResult};

/// No zone's day is further than this from noon in UTC.
const WINDOW: SignedDuration = SignedDuration::from_hours(36);
/// An occurrence that starts further from the expected time belongs to another day.
const MAX_SHIFT: SignedDuration = SignedDuration::from_hours(20);

/// An occurrence that does not follow the pattern of its series.
pub enum ChangedOccurrence {
    /// On this day in the zone of the series.
    Cancelled(Date),
    Edited {
        planned_at: Timestamp,
        fields: Value,
        attachments: Vec<Attachment>,
    },
}

impl ChangedOccurrence {
    /// Returns what is not restored if the change fails.
    pub fn describe(&self) -> String {
        match self {
            Self::Cancelled(day) => format!("the cancellation of {day}"),
            Self::Edited { planned_at, .. } => format!("the exception of {planned_at:.0}"),
        }
    }
}

/// A series that a restore has made.
pub struct Series<'a> {
    pub mailbox: &'a Mailbox,
    pub path: &'a str,
    pub zone: &'a str,
}

impl Series<'_> {
    /// Changes one occurrence. It is safe to repeat.
    pub async fn change(
        &self,
        change: &ChangedOccurrence,
        progress: &mut MailProgress,
    ) -> SourceResult<()> {
        match change {
            ChangedOccurrence::Cancelled(day) => self.cancel(*day).await,
            ChangedOccurrence::Edited { planned_at, fields, attachments } => {
                let path = self.edit(*planned_at, fields).await?;
                // It may have inherited some from the series.
                let attacher = Attacher { mailbox: self.mailbox, path: &path };
                attacher.add_missing(attachments, None, progress).await
            }
        }
    }

    async fn cancel(&self, day: Date) -> SourceResult<()> {
        let Ok(noon) = Offset::UTC.to_timestamp(day.at(12, 0, 0, 0)) else { return Ok(()) };
        let prefix = day.to_string();
        let is_that_day = |it: &&Value| {
            it["type"] == "occurrence"
                && it["start"]["dateTime"].as_str().is_some_and(|start| start.starts_with(&prefix))
        };
        let instances = self.instances_around(noon).await?;
        let Some(occurrence) = instances.iter().find(is_that_day) else { return Ok(()) };
        let url = self.mailbox.url(&path_of(occurrence)?);
        let attempt =
            || async { self.mailbox.send(Method::DELETE, &url, "", None).await.map(drop) };
        match self.mailbox.retrying(&url, attempt).await {
            Err(error) if error.is_not_found() => Ok(()),
            deleted => deleted,
        }
    }

    /// Returns the path of the exception.
    async fn edit(&self, planned_at: Timestamp, fields: &Value) -> SourceResult<String> {
        // An earlier attempt may have moved it already.
        for time in [Some(planned_at), zoned_time(&fields["start"])].into_iter().flatten() {
            let instances = self.instances_around(time).await?;
            let shifts = instances.iter().filter_map(|it| {
                let start: Timestamp = it["originalStart"].as_str()?.parse().ok()?;
                Some((start.duration_since(planned_at).abs(), it))
            });
            let nearest = shifts.filter(|it| it.0 < MAX_SHIFT).min_by_key(|it| it.0);
            if let Some((_, occurrence)) = nearest {
                let path = path_of(occurrence)?;
                self.mailbox.patch(&path, fields).await?;
                return Ok(path);
            }
        }
        Err(SourceError::broken("the series has no occurrence at that time"))
    }

    /// Lists the occurrences near a time, with their starts in the zone of the series.
    async fn instances_around(&self, time: Timestamp) -> SourceResult<Vec<Value>> {
        let [from, to] = [-WINDOW, WINDOW].map(|span| time.checked_add(span).unwrap_or(time));
        let url = self.mailbox.url(&format!(
            "{}/instances?startDateTime={from:.0}&endDateTime={to:.0}&$top=100\
             &$select=id,type,start,originalStart,attendees",
            self.path
        ));
        let preference = format!("outlook.timezone=\"{}\"", self.zone);
        let attempt = || async {
            self.mailbox.send(Method::GET, &url, &preference, None).await?.json::<Value>().await
        };
        let page = self.mailbox.retrying_on_new_item(&url, attempt).await?;
        Ok(elements(&page["value"]).cloned().collect())
    }
}

fn path_of(occurrence: &Value) -> SourceResult<String> {
    check_has_no_attendees(occurrence)?;
    Ok(item_path(MailTree::Calendars, &id_of(occurrence)?))
}

/// Fails if somebody has invited people to a restored event, since any change would be sent to them.
pub fn check_has_no_attendees(event: &Value) -> SourceResult<()> {
    match elements(&event["attendees"]).next() {
        Some(_) => Err(SourceError::broken(
            "people have since been invited to it, and a change would be sent to them",
        )),
        None => Ok(()),
    }
}
