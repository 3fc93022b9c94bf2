//! The report in a few sentences, for a reader who does not run the backups.

use svc_shared::{HealthReport, OwnerHealth, Standing};

use super::days::{Day, Days};
use super::facts::{day, is_empty};
use crate::text::{Mark, count, duration, grouped, size};

/// The answer to one of an auditor's questions.
pub struct Finding {
    /// What it is about, in a word or two.
    pub topic: &'static str,
    /// `None` if it is neither good nor bad.
    pub mark: Option<Mark>,
    /// The answer, in whole sentences.
    pub words: String,
}

type Answer = (Option<Mark>, String);

/// Sums up the owners that the report is about, which leaves out the excluded and the erased, apart
/// from their holds and incidents.
pub fn findings(report: &HealthReport) -> Vec<Finding> {
    let is_covered =
        |it: &&OwnerHealth| !matches!(it.status, Standing::Excluded | Standing::Erased);
    let owners = &Owners(report.owners.iter().filter(is_covered).collect());
    if owners.0.is_empty() {
        return Vec::new();
    }
    let stored = &Owners(owners.0.iter().copied().filter(|it| it.snapshots > 0).collect());
    let answers = [
        ("Recovery", recovery(owners, report)),
        ("Daily backups", regularity(owners, report)),
        ("Verification", verification(stored)),
        ("Restore drills", drills(report)),
        ("Second copy", replicas(stored, report)),
        ("Locks", locks(stored)),
        ("Holds", holds(report)),
        ("Incidents", incidents(report)),
    ];
    answers.into_iter().map(|(topic, (mark, words))| Finding { topic, mark, words }).collect()
}

struct Owners<'a>(Vec<&'a OwnerHealth>);

impl Owners<'_> {
    fn count(&self, test: impl Fn(&OwnerHealth) -> bool) -> u64 {
        self.0.iter().filter(|it| test(it)).count() as u64
    }

    fn all(&self) -> u64 {
        self.0.len() as u64
    }

    /// Returns `3 of 5`.
    fn share(&self, number: u64) -> String {
        format!("{} of {}", grouped(number), grouped(self.all()))
    }

    fn mark(&self, good: u64, bad: u64) -> Option<Mark> {
        Some(match bad {
            0 if good == self.all() => Mark::Success,
            0 => Mark::Warning,
            _ => Mark::Failure,
        })
    }
}

/// Returns a further sentence such as ` 2 have no backup.`, or nothing if the number is zero.
fn having(number: u64, what: &str) -> String {
    match number {
        0 => String::new(),
        1 => format!(" 1 has {what}."),
        _ => format!(" {} have {what}.", grouped(number)),
    }
}

fn recovery(owners: &Owners, report: &HealthReport) -> Answer {
    let fresh_since = Some(report.max_age.before(report.created_at));
    let as_of = |it: &OwnerHealth| match &it.recovery_point {
        Some(point) => Some(point.as_of),
        None => it.last_good_run_at.filter(|_| is_empty(it)),
    };
    let has_left = |it: &OwnerHealth| it.status == Standing::Departed;
    let fresh = owners.count(|it| as_of(it) >= fresh_since);
    let left = owners.count(|it| as_of(it) < fresh_since && has_left(it));
    let none = owners.count(|it| as_of(it).is_none() && !has_left(it));
    let partial = owners.count(|it| it.failure_count > 0 && !has_left(it));
    let (share, max_age) = (owners.share(fresh), max_age(report));
    let words = [
        format!("{share} had a backup in the last {max_age}."),
        having(owners.all() - fresh - left - none, "only an older backup"),
        having(none, "no backup"),
        having(partial, "something missing or damaged"),
        having(left, "left the organisation, and what was backed up is kept"),
        having(owners.count(is_empty), "nothing to back up"),
    ];
    let uncovered = owners.count(|it| as_of(it) < fresh_since && it.status.needs_attention());
    (owners.mark((fresh + left).saturating_sub(partial), uncovered), words.concat())
}

fn regularity(owners: &Owners, report: &HealthReport) -> Answer {
    let active = owners.0.iter().filter(|it| it.status != Standing::Departed);
    let days: Vec<Days> = active.map(|it| Days::of(it, report)).collect();
    let number = |test: fn(&Days) -> bool| days.iter().filter(|it| test(it)).count() as u64;
    let steady = grouped(number(|it| it.backed_up() > 0 && it.missed() == 0));
    let (missed, unknown) = (number(|it| it.missed() > 0), number(|it| it.count(Day::Unknown) > 0));
    let all = grouped(days.len() as u64);
    let words = [
        format!("{steady} of the {all} in use had a backup on every day that is on record."),
        having(missed, "missed at least one day"),
        having(unknown, "no record of some or all of the period"),
    ];
    let mark =
        if missed > 0 { Some(Mark::Warning) } else { (unknown == 0).then_some(Mark::Success) };
    (mark, words.concat())
}

fn verification(stored: &Owners) -> Answer {
    let found =
        |intact| stored.count(|it| it.verification.as_ref().is_some_and(|it| it.intact == intact));
    let (intact, damaged) = (found(true), found(false));
    if intact + damaged == 0 {
        return (Some(Mark::Warning), "No backup has been read back to check it.".to_owned());
    }
    let share = stored.share(intact);
    let words = [
        format!(
            "Of those with stored data, {share} passed their last check, in full or by a sample."
        ),
        having(damaged, "failed it"),
        having(stored.all() - intact - damaged, "never been checked"),
    ];
    (stored.mark(intact, damaged), words.concat())
}

fn drills(report: &HealthReport) -> Answer {
    let (mark, words) = past_drills(report);
    if report.drill_overdue {
        return (Some(Mark::Failure), words + " The policy's drill is overdue.");
    }
    (mark, words)
}

fn past_drills(report: &HealthReport) -> Answer {
    let Some(last) = &report.last_drill else {
        return (None, "No sample has been restored to a test account.".to_owned());
    };
    let passed = report.drills.iter().filter(|it| it.passed).count() as u64;
    let (mark, outcome) = match (last.passed, passed) {
        (false, _) => (Mark::Failure, format!("did not pass (job {})", last.job_id)),
        (true, 0) => (Mark::Warning, "passed".to_owned()),
        (true, _) => (Mark::Success, "passed".to_owned()),
    };
    let words = format!(
        "{} of {} in the period passed. The last, on {}, {outcome}: {} of {} came back, {} in \
         {:.1} s.",
        grouped(passed),
        count(report.drills.len() as u64, "drill"),
        day(last.began_at),
        grouped(last.items_identical + last.items_rewritten),
        count(last.items, "item"),
        size(last.bytes_restored),
        last.restore_seconds
    );
    (Some(mark), words)
}

fn replicas(stored: &Owners, report: &HealthReport) -> Answer {
    if stored.count(|it| !it.replicas.is_empty()) == 0 {
        return (None, "No copy to a second store is on record.".to_owned());
    }
    let current = stored.count(|it| it.replicas.iter().any(|lag| lag.behind_since.is_none()));
    let overdue = stored.count(|it| it.replicas.iter().any(|lag| lag.overdue));
    let words = [
        format!(
            "The newest backup has been copied to a second store for {}.",
            stored.share(current)
        ),
        having(overdue, &format!("a replica that lags by more than {}", max_age(report))),
    ];
    (stored.mark(current, overdue), words.concat())
}

fn locks(stored: &Owners) -> Answer {
    match stored.count(|it| it.lock.is_some()) {
        0 => (None, "The newest backups are not locked against deletion.".to_owned()),
        locked => (
            stored.mark(locked, 0),
            format!("The newest backup is locked against deletion for {}.", stored.share(locked)),
        ),
    }
}

fn holds(report: &HealthReport) -> Answer {
    match report.owners.iter().filter(|it| !it.holds.is_empty()).count() as u64 {
        0 => (None, "Nothing is on hold.".to_owned()),
        held => (None, having(held, "a hold, which keeps every backup").trim_start().to_owned()),
    }
}

fn incidents(report: &HealthReport) -> Answer {
    let all: u64 = report.owners.iter().map(|it| it.incidents.len() as u64).sum();
    let open = report.owners.iter().filter(|it| it.incident.is_some()).count() as u64;
    let found = match all {
        0 => "No incident of ransomware or mass deletion was detected in the period.".to_owned(),
        _ => format!(
            "Signs of ransomware or mass deletion led to {} in the period.",
            count(all, "incident")
        ),
    };
    match (all, open) {
        (0, 0) => (Some(Mark::Success), found),
        (_, 0) => (Some(Mark::Warning), found + " None is still open."),
        _ => (Some(Mark::Failure), format!("{found} Still open: {}.", grouped(open))),
    }
}

/// Returns the report's `max_age` as `24 hours`.
fn max_age(report: &HealthReport) -> String {
    let since = report.max_age.before(report.created_at);
    duration(report.created_at.duration_since(since).unsigned_abs())
}
