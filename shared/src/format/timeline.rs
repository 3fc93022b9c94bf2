//! The order of an owner's snapshots, and when each was taken.
//!
//! Ids sort in the order of the backups, and normally that is by their time. Release 0.1 believed
//! any clock, and dated no snapshot before its predecessor, so a store can hold snapshots of a
//! future year. Their successors sort after them and keep their true time, and their own time is
//! estimated.

use std::time::Duration;

use jiff::Timestamp;

use crate::clock::{MAX_SKEW, TimeExt};
use crate::crypto::Checksum;
use crate::model::Workload;

const TICK: Duration = Duration::from_millis(1);
/// In 2001. A smaller number at the end of a name counts copies, and is no time.
const EARLIEST: Timestamp = Timestamp::constant(1_000_000_000, 0);

/// Returns the id of a snapshot that is taken `at`, and sorts after `previous`. A hash of the job's
/// id tells snapshots of the same time apart.
pub fn new_snapshot_id(
    workload: Workload,
    at: Timestamp,
    job_id: &str,
    previous: Option<&str>,
) -> String {
    let prefix = match workload {
        Workload::Drive => "drv",
        Workload::Site => "site",
        Workload::Mail => "mail",
    };
    let (time, job) = (at.as_millisecond(), Checksum::of(job_id.as_bytes()).short());
    match previous.and_then(|id| time_field(id, 2)).map(|order| order.after(TICK).as_millisecond())
    {
        Some(order) if order > time => format!("{prefix}-snap-{order:013}-{job:.6}-{time}"),
        _ => format!("{prefix}-snap-{time:013}-{job:.6}"),
    }
}

/// Returns whether it has the form that [`new_snapshot_id`] gives. A sync tool's copy of a manifest
/// has more in its name.
pub(super) fn is_snapshot_id(id: &str) -> bool {
    let is_job =
        |field: &str| field.len() == 6 && field.bytes().all(|byte| byte.is_ascii_hexdigit());
    let has_form = match id.split('-').collect::<Vec<_>>()[..] {
        ["drv" | "site" | "mail", "snap", _, job] => is_job(job),
        ["drv" | "site" | "mail", "snap", _, job, _] => {
            is_job(job) && time_field(id, 4).is_some_and(|at| at > EARLIEST)
        }
        _ => false,
    };
    has_form && time_field(id, 2).is_some()
}

/// Returns the time that a snapshot's id records. A [`Timeline`] knows whether it can be true.
pub fn snapshot_time(snapshot_id: &str) -> Option<Timestamp> {
    time_field(snapshot_id, 4).or_else(|| time_field(snapshot_id, 2))
}

fn time_field(snapshot_id: &str, position: usize) -> Option<Timestamp> {
    Timestamp::from_millisecond(snapshot_id.split('-').nth(position)?.parse().ok()?).ok()
}

/// When one snapshot was taken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SnapshotDate {
    pub snapshot_id: String,
    pub taken_at: Timestamp,
    /// Whether the recorded time was impossible, so that this is the best guess.
    pub is_estimated: bool,
}

/// An owner's snapshots, oldest first. Their times never go back.
#[derive(Debug, Clone, Default)]
pub struct Timeline(pub Vec<SnapshotDate>);

/// What a listing says of a manifest.
pub struct ListedManifest {
    pub snapshot_id: String,
    pub recorded: Timestamp,
    pub written: Timestamp,
}

impl ListedManifest {
    /// Returns whether it has the time that 0.1 gave a snapshot whose clock was behind the last
    /// one's.
    fn was_forced_after(&self, previous: &Self) -> bool {
        time_field(&self.snapshot_id, 4).is_none() && previous.recorded.after(TICK) == self.recorded
    }
}

impl Timeline {
    /// Dates the manifests, which are in the order of their ids.
    pub fn new(listed: &[ListedManifest], now: Timestamp) -> Self {
        let known = believable_times(listed, now);
        let mut dates: Vec<SnapshotDate> = Vec::new();
        for (at, snapshot) in listed.iter().enumerate() {
            let earliest = dates.last().map(|previous| previous.taken_at);
            let taken_at = known[at].unwrap_or_else(|| interpolate(earliest, &known[at..], now));
            let taken_at = taken_at.max(earliest.unwrap_or(Timestamp::MIN));
            let is_estimated = known[at] != Some(snapshot.recorded);
            dates.push(SnapshotDate {
                snapshot_id: snapshot.snapshot_id.clone(),
                taken_at,
                is_estimated,
            });
        }
        Self(dates)
    }

    /// Returns the snapshots that had been taken by an instant. The last of them was in force then.
    pub fn until(&self, instant: Timestamp) -> &[SnapshotDate] {
        &self.0[..self.0.partition_point(|date| date.taken_at <= instant)]
    }

    /// Returns the time to use in place of the one that a snapshot records, if that cannot be true.
    pub fn estimate(&self, snapshot_id: &str) -> Option<Timestamp> {
        let at = self.0.binary_search_by(|date| date.snapshot_id.as_str().cmp(snapshot_id)).ok()?;
        self.0[at].is_estimated.then_some(self.0[at].taken_at)
    }
}

/// Returns for each snapshot the time that it records or, failing that, the time at which the store
/// got its manifest. Neither can be in the future, or later than the next snapshot.
fn believable_times(listed: &[ListedManifest], now: Timestamp) -> Vec<Option<Timestamp>> {
    let mut known = vec![None; listed.len()];
    // A backup may have begun since `now` was read.
    let mut latest = now.after(MAX_SKEW);
    for (at, snapshot) in listed.iter().enumerate().rev() {
        let previous = listed[..at].last();
        let written = Some(snapshot.written).filter(|written| !written.lies_ahead_of(latest));
        let has_forced_next =
            listed.get(at + 1).is_some_and(|next| next.was_forced_after(snapshot));
        known[at] = if let Some(previous) =
            previous.filter(|previous| snapshot.was_forced_after(previous))
        {
            // A directory's files are dated by the same clock, which was behind unless the previous
            // one was ahead.
            let earliest = previous.written.min(previous.recorded);
            written.filter(|written| {
                earliest.lies_ahead_of(latest) || !earliest.lies_ahead_of(*written)
            })
        } else if snapshot.recorded.lies_ahead_of(latest)
            || (has_forced_next && snapshot.recorded.lies_ahead_of(snapshot.written))
        {
            written
        } else {
            Some(snapshot.recorded)
        };
        latest = latest.min(known[at].unwrap_or(latest));
    }
    known
}

/// Spreads the undated snapshots at the start of `rest` evenly between their neighbours, as nightly
/// backups are.
fn interpolate(
    previous: Option<Timestamp>,
    rest: &[Option<Timestamp>],
    now: Timestamp,
) -> Timestamp {
    let undated = rest.iter().take_while(|time| time.is_none()).count();
    let next = rest.get(undated).copied().flatten().unwrap_or(now);
    let steps = u32::try_from(undated).unwrap_or(u32::MAX);
    match previous {
        Some(previous) => previous.after(previous.wait_until(next) / steps.saturating_add(1)),
        None => next.checked_sub(Duration::from_secs(24 * 3600) * steps).unwrap_or(next),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUTURE: i64 = 16 * 365;

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + number * 24 * 3600).unwrap()
    }

    /// The days of snapshots that 0.1 took by these clocks, and whose manifests the store got on
    /// these days.
    fn days_of(nights: &[(i64, i64)], today: i64) -> Vec<(i64, bool)> {
        let mut listed: Vec<ListedManifest> = Vec::new();
        for &(clock, written) in nights {
            let recorded = day(clock)
                .max(listed.last().map_or(Timestamp::MIN, |last| last.recorded.after(TICK)));
            let snapshot_id = new_snapshot_id(Workload::Drive, recorded, "job", None);
            listed.push(ListedManifest { snapshot_id, recorded, written: day(written) });
        }
        let dates = Timeline::new(&listed, day(today)).0;
        dates
            .iter()
            .map(|date| (date.taken_at.duration_since(day(0)).as_hours() / 24, date.is_estimated))
            .collect()
    }

    #[test]
    fn impossible_dates_are_estimated_and_the_rest_are_believed() {
        let recovered = [(1, false), (2, false), (3, true), (4, true), (5, true)];
        assert_eq!(days_of(&[(1, 1), (2, 2), (FUTURE, 3), (4, 4), (5, 5)], 6), recovered);
        // A directory's files are dated by the same wrong clock.
        assert_eq!(days_of(&[(1, 1), (2, 2), (FUTURE, FUTURE), (4, 4), (5, 5)], 6), recovered);
        assert_eq!(
            days_of(&[(1, 1), (-FUTURE, 2), (3, 3)], 6),
            [(1, false), (2, true), (3, false)]
        );
        assert_eq!(days_of(&[(FUTURE, FUTURE), (2, 2)], 6), [(1, true), (2, true)]);
        assert_eq!(
            days_of(&[(1, 1), (-FUTURE, -FUTURE), (3, 3)], 6),
            [(1, false), (2, true), (3, false)]
        );
        // The calendar has since caught up with a clock that was a month ahead.
        assert_eq!(days_of(&[(1, 1), (2, 2), (33, 3), (4, 4), (5, 5)], 35), recovered);
        // A replica got its manifests long after they were written.
        assert_eq!(days_of(&[(1, 9), (2, 9)], 9), [(1, false), (2, false)]);
    }

    #[test]
    fn an_id_sorts_after_its_predecessor_and_keeps_its_own_time() {
        let misdated = new_snapshot_id(Workload::Site, day(FUTURE), "a", None);
        let next = new_snapshot_id(Workload::Site, day(1), "b", Some(&misdated));
        let last = new_snapshot_id(Workload::Site, day(2), "c", Some(&next));
        assert!(misdated < next && next < last);
        assert_eq!([&next, &last].map(|id| snapshot_time(id)), [Some(day(1)), Some(day(2))]);
    }
}
