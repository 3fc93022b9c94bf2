//! Which of the items that match a query are listed, by what has become of them and when.

use std::collections::HashSet;

use jiff::Timestamp;

use super::Query;
use super::drive_search::{ItemIdentity, Match, identity_of};
use super::fate::{LaterSnapshots, SnapshotState, is_recoverable};
use crate::error::Result;
use crate::format::{SnapshotDate, Timeline};
use crate::model::{ItemFate, Workload};
use crate::repository::Repository;

/// The default lets everything through.
#[derive(Default)]
pub(super) struct Sieve {
    /// Only what was still there at this time, or later.
    pub since: Option<Timestamp>,
    /// Only what has been deleted.
    pub deletions: Option<Deletions>,
    /// Only these items.
    pub among: Option<HashSet<ItemIdentity>>,
}

/// Which deletions are wanted. A deletion is only known to lie between two snapshots, so it counts
/// if any of that span is in the range.
pub(super) struct Deletions {
    until: Option<Timestamp>,
    /// A mailbox's last snapshot before the range, and its first one after it. They tell when an
    /// item came to Recoverable Items.
    before: Option<SnapshotState>,
    after: Option<SnapshotState>,
}

impl Sieve {
    /// Lets through what may have been deleted in a range of time.
    pub async fn for_deletions(
        repository: &Repository,
        timeline: &Timeline,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    ) -> Result<Self> {
        let mut deletions = Deletions { until, before: None, after: None };
        if repository.owner().workload() == Workload::Mail {
            let before = since.and_then(|since| timeline.until(since).last());
            let after = until.and_then(|until| timeline.0.get(timeline.until(until).len()));
            deletions.before = state_of(repository, timeline, before).await?;
            deletions.after = state_of(repository, timeline, after).await?;
        }
        Ok(Self { since, deletions: Some(deletions), among: None })
    }
}

/// A damaged snapshot sets no bound, and is left for the search to report.
async fn state_of(
    repository: &Repository,
    timeline: &Timeline,
    date: Option<&SnapshotDate>,
) -> Result<Option<SnapshotState>> {
    let Some(date) = date else { return Ok(None) };
    match repository.find_manifest(&date.snapshot_id).await {
        Err(damage) if damage.is_unreadable() => Ok(None),
        found => Ok(found?.map(|manifest| SnapshotState::of(&manifest.dated_by(timeline)))),
    }
}

/// A sieve, as it applies to the matches in one snapshot.
pub(super) struct SnapshotSieve<'a> {
    pub repository: &'a Repository,
    pub query: &'a Query,
    pub sieve: &'a Sieve,
    pub taken_at: Timestamp,
    pub later: LaterSnapshots,
}

impl SnapshotSieve<'_> {
    /// Whether a match in this drive is to be listed.
    pub async fn passes(&self, drive_id: &str, found: &Match) -> Result<bool> {
        let Sieve { since, deletions, among } = self.sieve;
        let next = self.later.next_covering(drive_id, &found.place.path);
        let was_gone_before = since.zip(next).is_some_and(|(since, next)| next.taken_at < since);
        if was_gone_before || among.as_ref().is_some_and(|it| !it.contains(&found.identity)) {
            return Ok(false);
        }
        let Some(deletions) = deletions else { return Ok(true) };
        let is_in_range = if is_recoverable(&found.place) {
            self.became_recoverable_in_range(deletions, drive_id, &found.record.id).await?
        } else {
            deletions.until.is_none_or(|until| self.taken_at <= until)
        };
        if !is_in_range {
            return Ok(false);
        }
        let fate = self.later.fate(self.repository, drive_id, &found.record.id, &found.place);
        Ok(fate.await?.0 == ItemFate::Deleted && !self.is_still_in(next, drive_id, found).await?)
    }

    /// Whether the item was only edited here. The sieve has then judged it in a later snapshot.
    async fn is_still_in(
        &self,
        next: Option<&SnapshotState>,
        drive_id: &str,
        found: &Match,
    ) -> Result<bool> {
        let Some(next) = next else { return Ok(false) };
        let located = next.locate(self.repository, drive_id, &found.record.id).await?;
        Ok(located.is_some_and(|(drive, record, place)| {
            identity_of(drive, &record) == found.identity
                && self.query.matches_record(&record)
                && drive.holds(&place.path)
                && self.query.matches_path(drive, &place.path)
        }))
    }

    async fn became_recoverable_in_range(
        &self,
        Deletions { before, after, .. }: &Deletions,
        drive_id: &str,
        id: &str,
    ) -> Result<bool> {
        if let Some(before) = before
            && self.was_recoverable_by(before, drive_id, id).await?
        {
            return Ok(false);
        }
        match after {
            Some(after) => self.was_recoverable_by(after, drive_id, id).await,
            None => Ok(true),
        }
    }

    async fn was_recoverable_by(
        &self,
        snapshot: &SnapshotState,
        drive_id: &str,
        id: &str,
    ) -> Result<bool> {
        if self.taken_at <= snapshot.taken_at {
            return Ok(true);
        }
        let located = snapshot.locate(self.repository, drive_id, id).await?;
        Ok(located.is_some_and(|(_, _, place)| is_recoverable(&place)))
    }
}
