//! One owner's facts in words, for the terminal and the web page alike. A fact that every owner has
//! is an entry of [`FACTS`], and one that few have is one of their [`notes`].

use std::time::Duration;

use jiff::Timestamp;
use svc_shared::{Hold, OwnerHealth, ReplicaLag, ReportedIncident};

use crate::text::{acknowledgement, count, duration, item_noun};

/// The heading of each column, and what it says of an owner. The recovery point comes first.
pub const FACTS: [(&str, Describe); 4] = [
    ("Recovery point", recovery_point),
    ("Last verified", checks),
    ("Replicas", replicas),
    ("Locked until", lock),
];

type Describe = fn(&OwnerHealth) -> Vec<Fact>;

/// One statement about an owner.
pub struct Fact {
    /// A few words that stand by themselves.
    pub brief: String,
    /// What there is to add, if anything. A page begins a new line at each semicolon.
    pub detail: String,
    /// Whether it is bad news.
    pub is_fault: bool,
}

impl Fact {
    fn new(brief: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { brief: brief.into(), detail: detail.into(), is_fault: false }
    }

    /// Returns it with its detail, on one line.
    pub fn in_full(&self) -> String {
        let Self { brief, detail, .. } = self;
        if detail.is_empty() { brief.clone() } else { format!("{brief} ({detail})") }
    }
}

/// Whether its backups have found nothing to store, and so have written no snapshot.
pub fn is_empty(owner: &OwnerHealth) -> bool {
    let is_good = owner.last_good_run_at.is_some() && owner.last_good_run_at == owner.last_run_at;
    is_good && owner.snapshots == 0 && owner.files == 0 && owner.problems.is_empty()
}

fn recovery_point(owner: &OwnerHealth) -> Vec<Fact> {
    let Some(point) = &owner.recovery_point else {
        return vec![Fact::new(if is_empty(owner) { "empty" } else { "none" }, "")];
    };
    let is_older = day(point.taken_at) != day(point.as_of);
    let detail = is_older.then(|| format!("same since {}", day(point.taken_at)));
    vec![Fact::new(minute(point.as_of), detail.unwrap_or_default())]
}

fn checks(owner: &OwnerHealth) -> Vec<Fact> {
    let drill = owner.drill.map(|drill| {
        let outcome = if drill.passed { "passed" } else { "FAILED" };
        let brief = format!("drill {}, {outcome}", day(drill.drilled_at));
        Fact { is_fault: !drill.passed, ..Fact::new(brief, "") }
    });
    verification(owner).into_iter().chain(drill).collect()
}

fn verification(owner: &OwnerHealth) -> Vec<Fact> {
    let Some(last) = &owner.verification else {
        return Vec::from_iter(owner.recovery_point.as_ref().map(|_| Fact::new("never", "")));
    };
    let outcome = if last.intact { "intact" } else { "DAMAGED" };
    let sample = last.sample.map(|share| format!("a sample of {share}"));
    let all_read = last.all_read_since.map(|since| format!("all read since {}", day(since)));
    let detail = Vec::from_iter(sample.into_iter().chain(all_read)).join("; ");
    let brief = format!("{}, {outcome}", day(last.verified_at));
    vec![Fact { is_fault: !last.intact, ..Fact::new(brief, detail) }]
}

fn replicas(owner: &OwnerHealth) -> Vec<Fact> {
    let fact = |lag: &ReplicaLag| {
        let detail = if lag.in_policy { "" } else { "not required" };
        Fact { is_fault: lag.overdue, ..Fact::new(replica(lag), detail) }
    };
    owner.replicas.iter().map(fact).collect()
}

fn lock(owner: &OwnerHealth) -> Vec<Fact> {
    Vec::from_iter(owner.lock.map(|lock| {
        let detail = if lock.confirmed { "" } else { ", unconfirmed" };
        Fact::new(day(lock.until), format!("{}{detail}", lock.mode))
    }))
}

/// Returns a sentence for the acknowledgement, for each hold and for each incident of the period.
pub fn notes(owner: &OwnerHealth) -> Vec<String> {
    let known = owner.acknowledgement.iter().map(acknowledgement);
    known
        .chain(owner.holds.iter().map(hold))
        .chain(owner.incidents.iter().map(|it| incident(owner, it)))
        .collect()
}

/// Returns a phrase such as `offsite: 3 hours behind`.
pub fn replica(lag: &ReplicaLag) -> String {
    let state = match (&lag.snapshot_id, lag.behind_since) {
        (None, _) => "nothing yet".to_owned(),
        (_, None) => "up to date".to_owned(),
        _ => format!("{} behind", duration(Duration::from_secs(lag.lag_seconds))),
    };
    format!("{}: {state}", lag.replica)
}

/// Returns a hold as a sentence.
pub fn hold(hold: &Hold) -> String {
    let Hold { hold_id, added_at, added_by, reason, .. } = hold;
    // A hold whose record is damaged has no date.
    if *added_at == Timestamp::UNIX_EPOCH {
        return format!("On hold ({hold_id}): {reason}");
    }
    format!("On hold since {} by {added_by} ({hold_id}): {reason}", day(*added_at))
}

/// Returns an incident as a sentence or two, which name no file.
pub fn incident(owner: &OwnerHealth, incident: &ReportedIncident) -> String {
    let ending = match (incident.closed_at, &incident.rolled_back_to) {
        (None, _) => "It is still open.".to_owned(),
        (Some(at), Some(snapshot)) => format!("Rolled back to {snapshot} on {}.", day(at)),
        (Some(at), None) => format!("Dismissed on {}.", day(at)),
    };
    let ReportedIncident { incident_id, since, evidence, .. } = incident;
    let evidence = evidence.to_string().replacen("file", item_noun(&owner.owner), 1);
    format!("Incident {incident_id} began on {}: {evidence}. {ending}", day(*since))
}

/// Says what a page adds below an owner whose problems are listed only in part.
pub fn more_failures(owner: &OwnerHealth) -> Option<String> {
    (owner.failure_count > owner.problems.len() as u64).then(|| {
        format!(
            "{} in all. The backup's own result names them.",
            count(owner.failure_count, "failure")
        )
    })
}

pub(super) fn day(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d").to_string()
}

fn minute(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M").to_string()
}
