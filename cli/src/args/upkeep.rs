//! The arguments of `prune` and `stats`.

use clap::{Args, Subcommand};
use svc_shared::{Age, KeepPolicy};

use super::directory::Whose;
use super::workload::{example, only_with_versions};
use super::{Runner, Tenant, WorkloadFlags};

#[derive(Subcommand)]
pub enum PruneCommand<W: WorkloadFlags> {
    /// Remove what a policy does not keep, and free its space
    #[command(after_help = example::<W>("prune", " --keep-daily 14 --keep-monthly 12 --dry-run"))]
    #[command(mut_arg("keep_versions", only_with_versions::<W>()))]
    #[command(mut_arg("keep_versions_within", only_with_versions::<W>()))]
    Prune {
        #[command(flatten)]
        owner: W,
        /// Show what would be kept and removed, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask first; needed when there is no terminal
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        runner: Runner,
        #[command(flatten)]
        keep: Keep,
    },
}

/// The rules of a policy.
#[derive(Args, Default, PartialEq)]
pub struct Keep {
    /// Keep the newest N snapshots
    #[arg(long, value_name = "N", help_heading = POLICY)]
    keep_last: Option<u32>,
    /// Keep the newest of each of the last N days that have one
    #[arg(long, value_name = "N", help_heading = POLICY)]
    keep_daily: Option<u32>,
    /// Keep the newest of each of the last N weeks that have one
    #[arg(long, value_name = "N", help_heading = POLICY)]
    keep_weekly: Option<u32>,
    /// Keep the newest of each of the last N months that have one
    #[arg(long, value_name = "N", help_heading = POLICY)]
    keep_monthly: Option<u32>,
    /// Keep the newest of each of the last N years that have one
    #[arg(long, value_name = "N", help_heading = POLICY)]
    keep_yearly: Option<u32>,
    /// Keep every snapshot that was in force within this time, such as 36h, 30d, 2w, 6mo or 1y
    #[arg(long, value_name = "DURATION", help_heading = POLICY)]
    keep_within: Option<Age>,
    /// Keep the newest N versions of each file, counting the current one
    #[arg(long, value_name = "N", help_heading = VERSIONS)]
    keep_versions: Option<u32>,
    /// Keep every version that a backup had not yet seen replaced this long ago
    #[arg(long, value_name = "DURATION", help_heading = VERSIONS)]
    keep_versions_within: Option<Age>,
}

impl Keep {
    /// Whether any rule was typed.
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }
}

const POLICY: &str = "Policy (a snapshot stays if any rule keeps it)";
const VERSIONS: &str = "Policy for versions (without one, all versions stay)";

impl From<Keep> for KeepPolicy {
    fn from(keep: Keep) -> Self {
        let mut policy = Self::default();
        policy.keep_last = keep.keep_last.unwrap_or(0);
        policy.keep_daily = keep.keep_daily.unwrap_or(0);
        policy.keep_weekly = keep.keep_weekly.unwrap_or(0);
        policy.keep_monthly = keep.keep_monthly.unwrap_or(0);
        policy.keep_yearly = keep.keep_yearly.unwrap_or(0);
        policy.keep_within = keep.keep_within;
        policy.keep_versions = keep.keep_versions.unwrap_or(0);
        policy.keep_versions_within = keep.keep_versions_within;
        policy
    }
}

#[derive(Args)]
pub struct Stats {
    #[command(flatten)]
    pub whose: Whose,
    #[command(flatten)]
    pub tenant: Tenant,
}
