//! Writes that a planner has sent before its walk has come to them, and what came of each.
//!
//! The outcomes are stored with each page. So a folder that is made early still counts as new after
//! a wait or in a later page, and no request is made twice.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::live_folder::LiveFolder;
use super::stats::{Count, RestoreStats};
use crate::jobs::Step;
use crate::model::WaitReason;
use crate::source::{ErrorResponse, FolderOrigin, Placement, SourceError, SourceResult};

/// The most writes that a planner sends together.
pub const WRITES_AT_ONCE: usize = 16;

/// The id of the item that a write has given its name, and how that came to be there. `None` if a
/// folder was wanted and something else has the name.
pub type Written = Option<(String, FolderOrigin)>;

/// The making of a folder or the move of an item, with no change of permissions. Safe to repeat.
pub struct PlainWrite {
    drive_id: String,
    parent_id: String,
    name: String,
    /// `None` for a folder that is to be made.
    moved_id: Option<String>,
}

impl PlainWrite {
    /// Returns the write that finds or makes a folder in `parent`.
    pub fn folder(parent: &LiveFolder, name: &str) -> Self {
        Self {
            drive_id: parent.drive_id.clone(),
            parent_id: parent.id.clone(),
            name: name.to_owned(),
            moved_id: None,
        }
    }

    /// Returns the write that moves an item into `folder`, under `name`.
    pub fn move_of(id: &str, folder: &LiveFolder, name: &str) -> Self {
        Self { moved_id: Some(id.to_owned()), ..Self::folder(folder, name) }
    }

    async fn send(&self, step: &Step<'_>) -> SourceResult<Written> {
        let Self { drive_id: drive, parent_id: parent, name, moved_id } = self;
        let Some(id) = moved_id else {
            return step.target().ensure_folder(drive, parent, name).await;
        };
        let to = Placement { drive, parent, name, overwrite: false, item: None };
        step.target().move_item(id, &to, None).await?;
        Ok(Some((id.clone(), FolderOrigin::Found)))
    }

    fn key(&self) -> String {
        let Self { drive_id, parent_id, name, moved_id } = self;
        format!("{drive_id}/{parent_id}/{}/{name}", moved_id.as_deref().unwrap_or_default())
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum WriteOutcome {
    Written(Written),
    Refused(ErrorResponse),
    Broken(String),
    /// It is to be sent again, and no sooner.
    Waiting {
        until: Timestamp,
        reason: WaitReason,
    },
}

/// The outcomes that the walk has yet to come to. Writes are sent in the walk's order, so there are
/// at most [`WRITES_AT_ONCE`] for each folder that it is inside.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EarlyWrites(BTreeMap<String, WriteOutcome>);

impl EarlyWrites {
    /// Whether a write has not been sent, or has had to wait and may now be sent again.
    pub fn is_due(&self, write: &PlainWrite, now: Timestamp) -> bool {
        match self.0.get(&write.key()) {
            Some(WriteOutcome::Waiting { until, .. }) => *until <= now,
            outcome => outcome.is_none(),
        }
    }

    /// Returns the item that a write has given its name, if it was sent early and has succeeded.
    pub fn written(&self, write: &PlainWrite) -> Option<(&str, FolderOrigin)> {
        match self.0.get(&write.key()) {
            Some(WriteOutcome::Written(Some((id, origin)))) => Some((id, *origin)),
            _ => None,
        }
    }

    /// Sends writes that do not depend on each other, and keeps their outcomes. A folder is counted
    /// as soon as it is made, since a job that is resumed begins its walk again. Fails only if the
    /// step cannot go on.
    pub async fn send(
        &mut self,
        step: &Step<'_>,
        writes: &[PlainWrite],
        stats: &mut RestoreStats,
    ) -> SourceResult<()> {
        let requests: Vec<_> = writes.iter().map(|write| write.send(step)).collect();
        let width = step.limits.requests_at_once.clamp(1, WRITES_AT_ONCE);
        let results: Vec<_> = stream::iter(requests).buffered(width).collect().await;
        for (write, result) in writes.iter().zip(results) {
            let is_made =
                matches!(&result, Ok(Some((_, origin))) if *origin != FolderOrigin::Found);
            let outcome = match result {
                Ok(written) => WriteOutcome::Written(written),
                Err(SourceError::Refused(response)) => WriteOutcome::Refused(response),
                Err(SourceError::Broken(why)) => WriteOutcome::Broken(why),
                Err(SourceError::Wait { until, reason }) => WriteOutcome::Waiting { until, reason },
                Err(fatal @ SourceError::Fatal(_)) => return Err(fatal),
            };
            if !matches!(outcome, WriteOutcome::Waiting { .. }) {
                // Even a count of 0 has the page stored if the step must wait next.
                stats.count(Count::Folders, u64::from(is_made));
            }
            self.0.insert(write.key(), outcome);
        }
        Ok(())
    }

    /// Returns the outcome of a write that the walk has come to. One that is due is sent now.
    pub async fn take(&mut self, step: &Step<'_>, write: &PlainWrite) -> SourceResult<Written> {
        let key = write.key();
        match self.0.remove(&key) {
            Some(WriteOutcome::Written(written)) => Ok(written),
            Some(WriteOutcome::Refused(response)) => Err(SourceError::Refused(response)),
            Some(WriteOutcome::Broken(why)) => Err(SourceError::Broken(why)),
            Some(WriteOutcome::Waiting { until, reason }) if until > step.now() => {
                self.0.insert(key, WriteOutcome::Waiting { until, reason });
                Err(SourceError::Wait { until, reason })
            }
            Some(WriteOutcome::Waiting { .. }) | None => write.send(step).await,
        }
    }
}
