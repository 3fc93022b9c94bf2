//! Applies a retention policy to a list of snapshots.
//!
//! A snapshot is in force from its time until the next one's, since a backup that finds no change
//! writes none.

use jiff::Timestamp;
use jiff::civil::Date;

use crate::clock::TimeExt;
use crate::format::Scope;
use crate::model::{KeepPolicy, KeepReason, Snapshot};

/// Names the day, week, month or year that a date is in.
type PeriodOf = fn(Date) -> (i16, i16);

/// A snapshot that stays whatever the policy, by its id. If it is gone, the last clean one before
/// it does.
pub type HeldSnapshot = (String, KeepReason);

/// Returns the reasons to keep each snapshot. One that is to be removed has none. `snapshots` must
/// be newest first.
///
/// A snapshot competes with those that cover all that it does, and with no others. So backups of
/// one folder, however many, push out no backup of the whole drive.
pub fn reasons(
    policy: &KeepPolicy,
    held: &[HeldSnapshot],
    snapshots: &[&Snapshot],
    now: Timestamp,
) -> Vec<Vec<KeepReason>> {
    let scopes: Vec<_> =
        snapshots.iter().map(|snapshot| snapshot.scope.as_deref().and_then(Scope::parse)).collect();
    let mut distinct = Vec::new();
    for scope in &scopes {
        if !distinct.contains(&scope) {
            distinct.push(scope);
        }
    }
    let mut reasons = vec![Vec::new(); snapshots.len()];
    for scope in distinct {
        let competing: Vec<usize> = (0..snapshots.len())
            .filter(|&at| Scope::covers(scopes[at].as_ref(), scope.as_ref()))
            .collect();
        let last_by = |(id, reason): &HeldSnapshot| {
            let clean = competing
                .iter()
                .find(|&&at| snapshots[at].snapshot_id <= *id && !snapshots[at].suspect)?;
            Some((*clean, *reason))
        };
        for (at, reason) in choose(policy, snapshots, &competing, now)
            .into_iter()
            .chain(held.iter().filter_map(last_by))
        {
            if scopes[at] == *scope && !reasons[at].contains(&reason) {
                reasons[at].push(reason);
            }
        }
    }
    reasons
}

/// Returns each of the competing snapshots that a rule keeps, once for every such rule.
fn choose(
    policy: &KeepPolicy,
    snapshots: &[&Snapshot],
    competing: &[usize],
    now: Timestamp,
) -> Vec<(usize, KeepReason)> {
    let mut chosen = Vec::new();
    let mut keep = |wanted: &[usize], count: u32, reason| {
        chosen.extend(wanted.iter().take(count as usize).map(|&at| (at, reason)));
    };
    keep(competing, 1, KeepReason::Latest);
    if let Some(place @ 1..) = competing.iter().position(|&at| snapshots[at].healthy) {
        keep(&competing[place..], 1, KeepReason::LatestHealthy);
    }
    keep(competing, policy.keep_last, KeepReason::Last);

    let rules: [(u32, KeepReason, PeriodOf); 4] = [
        (policy.keep_daily, KeepReason::Daily, |date| (date.year(), date.day_of_year())),
        (policy.keep_weekly, KeepReason::Weekly, |date| {
            (date.iso_week_date().year(), date.iso_week_date().week().into())
        }),
        (policy.keep_monthly, KeepReason::Monthly, |date| (date.year(), date.month().into())),
        (policy.keep_yearly, KeepReason::Yearly, |date| (date.year(), 0)),
    ];
    for (count, reason, period) in rules {
        let mut newest_of_each = competing.to_vec();
        let period_of = |at: usize| period(snapshots[at].created_at.utc_date());
        newest_of_each.dedup_by_key(|at| period_of(*at));
        // That is the one in force at the end of its period, and through any periods that have none
        // of their own.
        newest_of_each.truncate(count as usize);
        // Snapshots that were given one day by an estimate may well be of different nights.
        let is_in_doubt =
            |at: usize| reason == KeepReason::Daily && snapshots[at].date_is_estimated;
        let is_in_kept_period =
            |at: usize| newest_of_each.iter().any(|&kept| period_of(kept) == period_of(at));
        let in_doubt: Vec<usize> = competing
            .iter()
            .copied()
            .filter(|&at| is_in_doubt(at) && is_in_kept_period(at))
            .collect();
        keep(&[newest_of_each, in_doubt].concat(), u32::MAX, reason);
    }
    if let Some(since) = policy.keep_within.map(|age| age.before(now)) {
        let taken_since = competing.partition_point(|&at| snapshots[at].created_at > since);
        // The next older one was in force when that time began.
        keep(competing, taken_since as u32 + 1, KeepReason::Within);
    }
    chosen
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const NOW: &str = "2027-01-05T12:00:00Z";

    fn snapshot(created_at: Timestamp, scope: Option<&str>, healthy: bool) -> Snapshot {
        let (snapshot_id, scope) = (created_at.to_string(), scope.map(str::to_owned));
        Snapshot {
            snapshot_id,
            created_at,
            date_is_estimated: false,
            suspect: false,
            healthy,
            scope,
            total_files: 0,
            total_bytes: 0,
            total_changes: 0,
        }
    }

    fn kept<'a>(policy: &KeepPolicy, snapshots: &[&'a Snapshot]) -> Vec<&'a Snapshot> {
        let reasons = reasons(policy, &[], snapshots, NOW.parse().unwrap());
        snapshots
            .iter()
            .zip(reasons)
            .filter(|(_, why)| !why.is_empty())
            .map(|(snapshot, _)| *snapshot)
            .collect()
    }

    #[test]
    fn each_rule_keeps_the_newest_of_its_periods_and_passes_over_empty_ones() {
        let expected = [
            ("2027-01-04T00:00:00Z", "latest, last, daily, weekly, monthly, yearly, within"),
            ("2027-01-03T23:59:59Z", "last, daily, weekly, within"),
            ("2027-01-03T12:00:00Z", "within"),
            ("2027-01-03T11:59:59Z", ""),
            // The same week as the third of January.
            ("2026-12-31T09:00:00Z", "daily, monthly, yearly"),
            ("2026-12-27T09:00:00Z", "weekly"),
            ("2026-12-01T00:00:00Z", ""),
            ("2026-06-30T00:00:00Z", "monthly"),
            ("2026-05-31T00:00:00Z", ""),
            ("2023-01-01T00:00:00Z", "yearly"),
        ];
        let policy = r#"{"keep_last":2,"keep_daily":3,"keep_weekly":3,"keep_monthly":3,
                         "keep_yearly":9,"keep_within":"2d"}"#;
        let snapshots = expected.map(|(at, _)| snapshot(at.parse().unwrap(), None, true));
        let found = reasons(
            &serde_json::from_str(policy).unwrap(),
            &[],
            &snapshots.each_ref(),
            NOW.parse().unwrap(),
        );
        for ((at, expected), found) in expected.into_iter().zip(found) {
            assert_eq!(
                found.iter().map(KeepReason::to_string).collect::<Vec<_>>().join(", "),
                expected,
                "{at}"
            );
        }
    }

    #[test]
    fn the_snapshot_that_was_in_force_at_any_moment_that_a_rule_covers_stays() {
        let now: Timestamp = NOW.parse().unwrap();
        let hours_ago = |hours: u32| now - Duration::from_secs(3600 * u64::from(hours));
        for seed in 0..300 {
            let (policy, snapshots) = random_case(&mut fastrand::Rng::with_seed(seed));
            let whole: Vec<_> =
                snapshots.iter().filter(|snapshot| snapshot.scope.is_none()).collect();
            let stay = kept(&policy, &snapshots.iter().collect::<Vec<_>>());

            let since = policy.keep_within.map_or(now, |age| age.before(now));
            let mut moments: Vec<Timestamp> =
                (0..).map(hours_ago).take_while(|at| *at >= since).collect();
            // It is noon on a Tuesday.
            let second = Duration::from_secs(1);
            moments.extend((1..policy.keep_daily).map(|day| hours_ago(24 * day - 12) - second));
            moments
                .extend((1..policy.keep_weekly).map(|week| hours_ago(168 * week - 132) - second));
            for moment in moments {
                let in_force = whole.iter().find(|snapshot| snapshot.created_at <= moment);
                assert!(
                    in_force.is_none_or(|snapshot| stay.contains(snapshot)),
                    "seed {seed}: {moment}"
                );
            }
        }
    }

    fn random_case(random: &mut fastrand::Rng) -> (KeepPolicy, Vec<Snapshot>) {
        let mut at: Timestamp = NOW.parse().unwrap();
        let snapshots = (0..random.usize(1..40)).map(|_| {
            let longest = [5, 50, 500, 5000][random.usize(..4)];
            at -= Duration::from_secs(3600 * random.u64(1..longest));
            let scope = [None, None, None, Some("/a"), Some("/A"), Some("/a/b"), Some("/c")]
                [random.usize(..7)];
            snapshot(at, scope, random.u8(..3) > 0)
        });
        let snapshots = snapshots.collect();
        let [keep_last, keep_daily, keep_weekly, keep_monthly, keep_yearly, days] =
            [(); 6].map(|()| random.u32(..8).saturating_sub(3));
        let keep_within = format!("{}d", 9 * days).parse().ok();
        (
            KeepPolicy {
                keep_last,
                keep_daily,
                keep_weekly,
                keep_monthly,
                keep_yearly,
                keep_within,
                ..KeepPolicy::default()
            },
            snapshots,
        )
    }

    #[test]
    fn any_policy_on_any_history_keeps_its_promises() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (policy, snapshots) = random_case(&mut random);
            let all: Vec<_> = snapshots.iter().collect();
            let stay = kept(&policy, &all);
            let is_whole = |snapshot: &&Snapshot| snapshot.scope.is_none();
            let whole: Vec<_> = all.iter().copied().filter(is_whole).collect();

            assert_eq!(stay[0], all[0], "seed {seed}: the last snapshot stays");
            let last_good = whole.iter().find(|snapshot| snapshot.healthy);
            assert!(
                last_good.is_none_or(|good| stay.contains(good)),
                "seed {seed}: the last good one stays"
            );
            let whole_that_stay: Vec<_> = stay.iter().copied().filter(is_whole).collect();
            assert_eq!(
                whole_that_stay,
                kept(&policy, &whole),
                "seed {seed}: folders displace nothing whole"
            );
            let allowance =
                policy.keep_last + policy.keep_daily + policy.keep_weekly + policy.keep_monthly;
            let is_bounded = whole_that_stay.len() as u32 <= allowance + policy.keep_yearly + 2;
            assert!(
                is_bounded || policy.keep_within.is_some(),
                "seed {seed}: no more stay than were asked for"
            );

            let half_pruned: Vec<_> =
                all.iter().copied().filter(|it| stay.contains(it) || random.bool()).collect();
            assert_eq!(
                kept(&policy, &half_pruned),
                stay,
                "seed {seed}: a second prune agrees with the first"
            );
            let wider = KeepPolicy { keep_weekly: policy.keep_weekly + 1, ..policy };
            assert!(
                stay.iter().all(|it| kept(&wider, &all).contains(it)),
                "seed {seed}: asking more loses nothing"
            );
        }
    }
}
