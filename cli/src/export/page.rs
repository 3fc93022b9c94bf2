//! The report as one web page, which runs no script and loads nothing. The template escapes every
//! value.

use askama::Template;
use svc_shared::{HealthReport, OwnerHealth, Result, Standing, Workload};

use crate::outcome::cannot;
use crate::text::coverage::days::{Day, Days};
use crate::text::coverage::facts::{self, FACTS, Fact};
use crate::text::coverage::{self, summary};
use crate::text::{self, Mark, count, grouped, size};

const SECTIONS: [&str; 5] = [
    "Need attention",
    "Known failures",
    "Healthy, with a hold or an incident",
    "Healthy",
    "Kept, but no longer backed up",
];

/// Renders the report, whose owners must be sorted worst first.
pub fn html(report: &HealthReport) -> Result<String> {
    Page { report }.render().map_err(cannot("write the page"))
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a HealthReport,
}

struct Section<'a> {
    title: &'static str,
    owners: Vec<&'a OwnerHealth>,
}

/// Days in a row that went alike. One element for each keeps a large tenant's page small.
struct Stretch {
    class: String,
    length: usize,
    title: String,
}

impl Page<'_> {
    fn number_of(&self, test: fn(Standing) -> bool) -> u64 {
        self.report.owners.iter().filter(|it| test(it.status)).count() as u64
    }

    fn headline(&self) -> String {
        let active = self.number_of(|status| status <= Standing::Healthy);
        let (all, known) = (
            grouped(self.number_of(|status| status <= Standing::Departed)),
            self.number_of(|it| it == Standing::Acknowledged),
        );
        let (each, kinds) = if self.has_mail() {
            ("OneDrive, mailbox and site", "OneDrives, mailboxes and sites")
        } else {
            ("user and site", "users and sites")
        };
        match self.number_of(Standing::needs_attention) {
            0 if self.report.needs_drill() => "No recent restore drill has passed".to_owned(),
            0 if !self.report.healthy => "This report is incomplete".to_owned(),
            0 if active == 0 => "There is nothing to back up".to_owned(),
            0 if known > 0 => {
                format!("Nothing needs attention, apart from {}", count(known, "known failure"))
            }
            0 => format!("Every {each} is backed up"),
            1 => format!("1 of {all} {kinds} needs attention"),
            troubled => format!("{} of {all} {kinds} need attention", grouped(troubled)),
        }
    }

    fn has_mail(&self) -> bool {
        self.report.owners.iter().any(|it| it.owner.workload() == Workload::Mail)
    }

    fn volume(&self) -> String {
        let sum = |figure: fn(&OwnerHealth) -> u64| {
            self.report.owners.iter().map(figure).fold(0, u64::saturating_add)
        };
        let noun = if self.has_mail() { "item" } else { "file" };
        format!("{} in {}", size(sum(|it| it.bytes)), count(sum(|it| it.files), noun))
    }

    fn sections(&self) -> Vec<Section<'_>> {
        let mut sections = SECTIONS.map(|title| Section { title, owners: Vec::new() });
        for owner in &self.report.owners {
            let [troubled, known, noted, healthy, retired] = &mut sections;
            let section = match owner.status {
                status if status.needs_attention() => troubled,
                Standing::Acknowledged => known,
                Standing::Healthy if facts::notes(owner).is_empty() => healthy,
                Standing::Healthy => noted,
                _ => retired,
            };
            section.owners.push(owner);
        }
        sections.into_iter().filter(|section| !section.owners.is_empty()).collect()
    }

    fn days(&self, owner: &OwnerHealth) -> Days {
        Days::of(owner, self.report)
    }
}

fn headings() -> [&'static str; FACTS.len()] {
    FACTS.map(|(heading, _)| heading)
}

fn facts_of(owner: &OwnerHealth) -> [(&'static str, Vec<Fact>); FACTS.len()] {
    FACTS.map(|(heading, describe)| (heading, describe(owner)))
}

/// Returns the lines below an owner's row.
fn remarks(owner: &OwnerHealth) -> Vec<String> {
    let mut lines = Vec::new();
    if owner.status < Standing::Healthy {
        lines.extend(owner.problems.iter().cloned().chain(facts::more_failures(owner)));
    }
    lines.extend(facts::notes(owner));
    if owner.history_pending > 0 {
        let files = count(owner.history_pending, "file");
        lines.push(format!("The older versions of {files} are still to be stored."));
    }
    lines
}

fn stretches(days: &Days) -> Vec<Stretch> {
    let stretch = |alike: &[(svc_shared::Date, Day)]| {
        let ((first, day), (last, _)) = (alike[0], alike[alike.len() - 1]);
        let class = match day {
            Day::Ran(status) => class(status),
            Day::Missed => "missed".to_owned(),
            Day::Unknown => "unknown".to_owned(),
            Day::Open => "pending".to_owned(),
        };
        let dates = if first == last { first.to_string() } else { format!("{first} to {last}") };
        Stretch { title: format!("{dates}: {class}"), class, length: alike.len() }
    };
    days.0.chunk_by(|a, b| a.1 == b.1).map(stretch).collect()
}

/// What a screen reader says for the strip.
fn days_in_words(days: &Days) -> String {
    let outcomes = [Standing::Healthy, Standing::Unhealthy, Standing::Failed];
    outcomes.map(|it| format!("{} {it}", count(days.count(Day::Ran(it)), "day"))).join(", ")
}

fn sign(mark: &Option<Mark>) -> &'static str {
    match mark {
        Some(Mark::Success) => "healthy",
        Some(Mark::Warning) => "unhealthy",
        Some(Mark::Failure) => "failed",
        None => "neutral",
    }
}

fn class(status: Standing) -> String {
    status.to_string().replace(' ', "-")
}

fn meaning(status: Standing) -> &'static str {
    match status {
        Standing::Attacked => "The files look attacked",
        Standing::NeverBackedUp => "No backup has ended yet",
        Standing::Failed => "The last backup ended in an error",
        Standing::Stale => "The last backup is too old",
        Standing::Unhealthy => "Something is missing, damaged or not copied",
        Standing::Acknowledged => "A known failure, accepted for now",
        Standing::Healthy => "Recent and complete",
        Standing::Departed => "No longer in the directory",
        Standing::Excluded => "Left out by a pattern",
        Standing::Erased => "Erased, and left out until it is named",
        _ => "",
    }
}
