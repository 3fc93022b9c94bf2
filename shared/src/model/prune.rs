//! The retention policy, the options and the result of a prune.

use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::{JobUsage, Owner, Snapshot};
use crate::error::{Error, Result};
use crate::util::is_default;

/// Which snapshots, and which versions of files, to keep. Each stays if any rule keeps it, and a
/// count of 0 turns its rule off. Without a rule for snapshots all snapshots stay, and likewise for
/// versions.
///
/// A snapshot is in force from its time until the next one's. Days, weeks, months and years are
/// those of UTC, and only count if they have a snapshot, so the snapshot in force at the end of
/// each of the last N always stays. Weeks begin on Monday. A snapshot of one folder never takes the
/// place of one that covers more.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct KeepPolicy {
    /// Keep the newest N snapshots.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_last: u32,
    /// Keep the newest snapshot of each of the last N days.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_daily: u32,
    /// Keep the newest snapshot of each of the last N weeks.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_weekly: u32,
    /// Keep the newest snapshot of each of the last N months.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_monthly: u32,
    /// Keep the newest snapshot of each of the last N years.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_yearly: u32,
    /// Keep every snapshot that was in force at any moment within this age.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_within: Option<Age>,
    /// Keep the newest N versions of each file, counting the current one. The versions that a kept
    /// snapshot has always stay.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_versions: u32,
    /// Keep every version that may have been the current one within this age. It counts from the
    /// first backup that stored a later version, and not from the version's own date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_versions_within: Option<Age>,
}

impl KeepPolicy {
    /// Fails with `InvalidInput` if the policy has no rule.
    pub fn validate(&self) -> Result<()> {
        if is_default(self) {
            return Err(Error::invalid(
                "The policy is empty, and would keep nothing. Set keep-within or \
                 keep-versions-within, or one of keep-last, keep-daily, keep-weekly, keep-monthly, \
                 keep-yearly and keep-versions to 1 or more.",
            ));
        }
        Ok(())
    }

    /// Whether it can remove snapshots.
    pub(crate) fn has_snapshot_rule(&self) -> bool {
        !is_default(&Self { keep_versions: 0, keep_versions_within: None, ..*self })
    }

    /// Whether it can remove versions of files that stay.
    pub(crate) fn has_version_rule(&self) -> bool {
        self.keep_versions > 0 || self.keep_versions_within.is_some()
    }

    /// Whether it keeps at least as much as `other`, rule by rule.
    pub(crate) fn keeps_all_that(&self, other: &Self, now: Timestamp) -> bool {
        // Every field is named, so that a new rule cannot be forgotten.
        let Self {
            keep_last,
            keep_daily,
            keep_weekly,
            keep_monthly,
            keep_yearly,
            keep_within,
            keep_versions,
            keep_versions_within,
        } = *other;
        let covers = |own: Option<Age>, theirs: Option<Age>| {
            theirs.is_none_or(|age| own.is_some_and(|own| own.before(now) <= age.before(now)))
        };
        let keeps_the_snapshots = other.has_snapshot_rule()
            && self.keep_last >= keep_last
            && self.keep_daily >= keep_daily
            && self.keep_weekly >= keep_weekly
            && self.keep_monthly >= keep_monthly
            && self.keep_yearly >= keep_yearly
            && covers(self.keep_within, keep_within);
        let keeps_the_versions = other.has_version_rule()
            && self.keep_versions >= keep_versions
            && covers(self.keep_versions_within, keep_versions_within);
        (keeps_the_snapshots || !self.has_snapshot_rule())
            && (keeps_the_versions || !self.has_version_rule())
    }
}

/// A length of time by the calendar, written like `36h`, `30d`, `2w`, `6mo` or `1y6mo`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age(Span);

impl Age {
    /// Returns the time that lies this long after `now`.
    pub fn after(self, now: Timestamp) -> Timestamp {
        now.to_zoned(TimeZone::UTC)
            .checked_add(self.0)
            .map_or(Timestamp::MAX, |then| then.timestamp())
    }

    /// Returns the time that lies this long before `now`.
    pub fn before(self, now: Timestamp) -> Timestamp {
        now.to_zoned(TimeZone::UTC)
            .checked_sub(self.0)
            .map_or(Timestamp::MIN, |then| then.timestamp())
    }
}

impl FromStr for Age {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowered = text.trim().to_ascii_lowercase();
        // Backup tools differ on `m`, and the wrong guess would turn six months into six minutes.
        if !lowered.starts_with('p')
            && lowered.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "m")
        {
            return Err(Error::invalid(format!(
                "{text:?} could be months or minutes: write mo or min"
            )));
        }
        let span = lowered.parse::<Span>().ok().filter(|span| span.is_positive());
        span.map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} is not a length of time above zero, such as 36h, 30d, 2w, 6mo or 1y"
            ))
        })
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:#}", self.0);
        let units = text
            .split(' ')
            .map(|unit| if unit.ends_with('m') { format!("{unit}in") } else { unit.to_owned() });
        f.write_str(&units.collect::<String>())
    }
}

impl PartialEq for Age {
    fn eq(&self, other: &Self) -> bool {
        self.0.fieldwise() == other.0.fieldwise()
    }
}

impl Eq for Age {}

impl TryFrom<String> for Age {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        age.to_string()
    }
}

/// How to prune.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Which snapshots and versions to keep.
    #[serde(flatten)]
    pub policy: KeepPolicy,
    /// Work out what would be removed, and remove nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// If given, a snapshot is only removed if its id is among these: those of a plan that someone
    /// has agreed to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remove_only: Option<Vec<String>>,
    /// Do nothing until enough has expired to be worth a prune, or for 30 days after the last prune
    /// that had this option and the same policy. The prunes of a tenant's policy have it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when_due: bool,
}

impl PruneOptions {
    /// Removes whatever the policy does not keep.
    pub fn new(policy: KeepPolicy) -> Self {
        Self { policy, dry_run: false, remove_only: None, when_due: false }
    }

    /// Returns the options of a prune that a tenant's policy starts.
    pub(crate) fn routine(policy: KeepPolicy) -> Self {
        Self { when_due: true, ..Self::new(policy) }
    }

    /// Whether [`Self::remove_only`] allows this snapshot to be removed.
    pub(crate) fn may_remove(&self, snapshot_id: &str) -> bool {
        self.remove_only.as_ref().is_none_or(|ids| ids.iter().any(|id| id == snapshot_id))
    }
}

/// What a prune removed or, in a dry run, would remove.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PruneResult {
    /// Whose backups.
    #[serde(flatten)]
    pub owner: Owner,
    /// Whether this is only a plan.
    pub dry_run: bool,
    /// The snapshots that stay, newest first.
    pub kept: Vec<KeptSnapshot>,
    /// The snapshots that are removed, newest first.
    pub removed: Vec<Snapshot>,
    /// How many snapshots stay.
    pub snapshots_kept: u64,
    /// How many snapshots are removed.
    pub snapshots_removed: u64,
    /// How many versions are removed from the history of files that stay.
    #[serde(default)]
    pub versions_removed: u64,
    /// Set if the prune was [not due](PruneOptions::when_due): the time at which it will be, at the
    /// latest. It has then removed nothing, and `kept` is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deferred_until: Option<Timestamp>,
    /// Everything that is removed: manifests, version indexes, pages and blobs, each with all its
    /// versions.
    pub freed: Volume,
    /// What Object Lock kept from being removed. A later prune removes it.
    pub retained: Volume,
    /// When the last of those locks ends. A legal hold has no date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_until: Option<Timestamp>,
    /// Notes that do not make the prune fail.
    pub warnings: Vec<String>,
    /// What the job used of Graph and AWS.
    pub usage: JobUsage,
}

/// A snapshot that stays.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeptSnapshot {
    /// The snapshot.
    #[serde(flatten)]
    pub snapshot: Snapshot,
    /// Why it stays.
    pub reasons: Vec<KeepReason>,
    /// When its lock ends, if that is why it stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locked_until: Option<Timestamp>,
}

/// Why a snapshot stays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeepReason {
    /// No newer snapshot covers all that it does.
    Latest,
    /// Every newer snapshot that covers all that it does is unhealthy.
    LatestHealthy,
    /// See [`KeepPolicy::keep_last`].
    Last,
    /// See [`KeepPolicy::keep_daily`].
    Daily,
    /// See [`KeepPolicy::keep_weekly`].
    Weekly,
    /// See [`KeepPolicy::keep_monthly`].
    Monthly,
    /// See [`KeepPolicy::keep_yearly`].
    Yearly,
    /// See [`KeepPolicy::keep_within`].
    Within,
    /// It is the last clean snapshot before an incident.
    Incident,
    /// It is the last before changes that may be the start of a slow attack.
    Suspicion,
    /// Object Lock retains its manifest.
    Locked,
    /// An unfinished job, such as a restore, is reading it.
    InUse,
    /// See [`PruneOptions::remove_only`].
    NotConfirmed,
    /// Something other than svc has put a delete marker over its manifest, which can still be
    /// undone.
    Hidden,
    /// The policy only has rules for versions.
    NoRule,
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Latest => "latest",
            Self::LatestHealthy => "latest healthy",
            Self::Last => "last",
            Self::Daily => "daily",
            Self::Weekly => "weekly",
            Self::Monthly => "monthly",
            Self::Yearly => "yearly",
            Self::Incident => "last clean before an incident",
            Self::Suspicion => "last before unusual changes",
            Self::Within => "within",
            Self::Locked => "locked",
            Self::InUse => "in use",
            Self::NotConfirmed => "not confirmed",
            Self::Hidden => "hidden",
            Self::NoRule => "no rule for snapshots",
        })
    }
}

/// A number of stored objects and their total size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Volume {
    /// How many objects there are.
    pub objects: u64,
    /// Their size in the store.
    pub bytes: u64,
}

impl Volume {
    /// Makes the volume of a single object.
    pub(crate) fn of_one(bytes: u64) -> Self {
        Self { objects: 1, bytes }
    }

    /// Adds the objects and the bytes of `more`.
    pub(crate) fn add(&mut self, more: Self) {
        self.objects += more.objects;
        self.bytes += more.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_goes_by_the_calendar_and_reads_back_as_written() {
        let now: Timestamp = "2026-03-31T12:00:00Z".parse().unwrap();
        for (text, then) in [
            ("90min", "2026-03-31T10:30:00Z"),
            ("36H", "2026-03-30T00:00:00Z"),
            ("30 days", "2026-03-01T12:00:00Z"),
            ("2w", "2026-03-17T12:00:00Z"),
            ("1mo", "2026-02-28T12:00:00Z"),
            ("1y6mo", "2024-09-30T12:00:00Z"),
            ("P6M", "2025-09-30T12:00:00Z"),
        ] {
            let age: Age = text.parse().unwrap();
            assert_eq!(age.before(now).to_string(), then, "{text}");
            assert_eq!(age.to_string().parse::<Age>().unwrap(), age);
        }
        assert_eq!("19000y".parse::<Age>().unwrap().before(now), Timestamp::MIN);
    }

    #[test]
    fn an_age_that_could_be_misread_is_refused() {
        for text in
            ["", "30", "0d", "-3d", "3d ago", "6m", "6M", "1y 6m", "soon", "99999999999999999999d"]
        {
            let error = text.parse::<Age>().unwrap_err().to_string();
            let is_ambiguous = text.ends_with(['m', 'M']);
            let expected = if is_ambiguous { "months or minutes" } else { "not a length of time" };
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
