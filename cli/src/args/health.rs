//! Seeing who has backups, and who needs attention.

use clap::Args;
use svc_shared::{Age, Date};

use super::directory::{Patterns, Workloads};
use super::{Moment, Tenant};

#[derive(Args)]
pub struct Report {
    /// How old an owner's last run may be, and how far a replica may lag, such as 36h, 1d or 2w
    #[arg(long, value_name = "DURATION", default_value = "1d")]
    pub max_age: Age,
    /// The first day of the period, which has at most 100 days in UTC [default: 30 days in all]
    #[arg(long, value_name = "DATE", value_parser = day)]
    pub since: Option<Date>,
    /// The last day of the period [default: today]
    #[arg(long, value_name = "DATE", value_parser = day)]
    pub until: Option<Date>,
    /// The name at the top of the report [default: the tenant's name in its SharePoint addresses]
    #[arg(long, value_name = "TEXT", alias = "organization")]
    pub organisation: Option<String>,
    #[command(flatten)]
    pub patterns: Patterns,
    #[command(flatten)]
    pub kinds: Workloads,
    /// Print CSV instead of text
    #[arg(long, conflicts_with_all = ["json", "html"], help_heading = "Output")]
    pub csv: bool,
    /// Print one self-contained web page instead of text
    #[arg(long, conflicts_with = "json", help_heading = "Output")]
    pub html: bool,
    #[command(flatten)]
    pub tenant: Tenant,
}

/// Returns the date as it was typed. Converting it to UTC would move a quarter's first day into the
/// quarter before.
fn day(text: &str) -> Result<Date, String> {
    Moment::parse(text).map(|moment| moment.cutoff.date())
}

#[derive(Args)]
pub struct ListOwners {
    #[command(flatten)]
    pub tenant: Tenant,
}
