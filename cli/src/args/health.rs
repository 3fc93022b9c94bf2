//! Seeing who has backups, and who needs attention.

use clap::Args;
use svc_shared::Age;

use super::Tenant;
use super::directory::{Patterns, Workloads};

#[derive(Args)]
pub struct Report {
    /// How old an owner's last run may be, such as 36h, 1d or 2w
    #[arg(long, value_name = "DURATION", default_value = "1d")]
    pub max_age: Age,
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

#[derive(Args)]
pub struct ListOwners {
    #[command(flatten)]
    pub tenant: Tenant,
}
