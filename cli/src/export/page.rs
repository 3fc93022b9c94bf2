//! The report as one web page, which runs no script and loads nothing. The template escapes every
//! value.

use askama::Template;
use jiff::civil::Date;
use svc_shared::{HealthReport, OwnerHealth, Result, Standing, Workload};

use crate::outcome::cannot;
use crate::text::{self, count, grouped, size};

/// A longer list of healthy owners starts collapsed, which also keeps a large tenant's page quick
/// to open.
const MAX_UNFOLDED: usize = 200;

/// Renders the report, whose owners must be sorted worst first.
pub fn html(report: &HealthReport) -> Result<String> {
    let (troubled, rest) =
        report.owners.split_at(report.owners.partition_point(|it| it.status.needs_attention()));
    let (healthy, retired) =
        rest.split_at(rest.partition_point(|it| it.status == Standing::Healthy));
    Page { report, days: report.days(), troubled, healthy, retired }
        .render()
        .map_err(cannot("write the page"))
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a HealthReport,
    days: Vec<Date>,
    troubled: &'a [OwnerHealth],
    healthy: &'a [OwnerHealth],
    retired: &'a [OwnerHealth],
}

struct Section<'a> {
    title: &'static str,
    owners: &'a [OwnerHealth],
    is_open: bool,
}

impl Section<'_> {
    fn size(&self) -> String {
        grouped(self.owners.len() as u64)
    }
}

impl Page<'_> {
    fn headline(&self) -> String {
        let all = grouped((self.troubled.len() + self.healthy.len()) as u64);
        let (each, kinds) = if self.has_mail() {
            ("OneDrive, mailbox and site", "OneDrives, mailboxes and sites")
        } else {
            ("user and site", "users and sites")
        };
        match self.troubled.len() as u64 {
            0 if !self.report.healthy => "This report is incomplete".to_owned(),
            0 if self.healthy.is_empty() => "There is nothing to back up".to_owned(),
            0 => format!("Every {each} is backed up"),
            1 => format!("1 of {all} {kinds} needs attention"),
            troubled => format!("{} of {all} {kinds} need attention", grouped(troubled)),
        }
    }

    fn has_mail(&self) -> bool {
        self.report.owners.iter().any(|it| it.owner.workload() == Workload::Mail)
    }

    fn volume(&self) -> String {
        let owners = || self.report.owners.iter();
        format!(
            "{} in {}",
            size(owners().map(|it| it.bytes).sum()),
            count(owners().map(|it| it.files).sum(), if self.has_mail() { "item" } else { "file" })
        )
    }

    fn sections(&self) -> Vec<Section<'_>> {
        let section =
            |title, owners| Section { title, owners, is_open: owners.len() <= MAX_UNFOLDED };
        let sections = [
            Section { is_open: true, ..section("Need attention", self.troubled) },
            section("Healthy", self.healthy),
            section("Kept, but no longer backed up", self.retired),
        ];
        sections.into_iter().filter(|section| !section.owners.is_empty()).collect()
    }

    fn strip(&self, owner: &OwnerHealth) -> Vec<(Date, Option<Standing>)> {
        let status_on = |date| owner.days.iter().find(|day| day.date == date).map(|day| day.status);
        self.days.iter().map(|&date| (date, status_on(date))).collect()
    }
}

/// What a screen reader says for the strip.
fn days_in_words(owner: &OwnerHealth) -> String {
    let days_with =
        |status| count(owner.days.iter().filter(|day| day.status == status).count() as u64, "day");
    let outcomes = [Standing::Healthy, Standing::Unhealthy, Standing::Failed];
    outcomes.map(|status| format!("{} {status}", days_with(status))).join(", ")
}

fn class(status: Standing) -> String {
    status.to_string().replace(' ', "-")
}

fn meaning(status: Standing) -> &'static str {
    match status {
        Standing::Attacked => "The files look attacked",
        Standing::NeverBackedUp => "No run has ended yet",
        Standing::Failed => "The last run ended in an error",
        Standing::Stale => "The last run is too old",
        Standing::Unhealthy => "Something was left out",
        Standing::Healthy => "Recent and complete",
        Standing::Departed => "No longer in the directory",
        Standing::Excluded => "Left out by a pattern",
        Standing::Erased => "Erased, and left out until it is named",
        _ => "",
    }
}
