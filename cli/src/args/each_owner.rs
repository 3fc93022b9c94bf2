//! The arguments of `svc verify --all`, `svc prune --all`, `svc rollback --incidents` and
//! `svc drill`.

use clap::Args;
use svc_shared::{Percent, Selection};

use super::directory::Workloads;
use super::recovery::SharingFlag;
use super::upkeep::Keep;
use super::{Patterns, Runner, Tenant};

/// The flags that choose among those who have backups, and say where the job runs.
#[derive(Args)]
#[command(mut_arg("workloads", |flag| flag.help("Only these kinds of data, joined by commas")))]
pub struct Owners {
    #[command(flatten)]
    patterns: Patterns,
    #[command(flatten)]
    kinds: Workloads,
    #[command(flatten)]
    runner: Runner,
    #[command(flatten)]
    tenant: Tenant,
}

impl Owners {
    /// Returns who is selected, where the job runs, and for which tenant.
    pub fn into_parts(self) -> (Selection, Runner, Tenant) {
        let mut selection = Selection::from(self.patterns);
        selection.workloads = self.kinds.workloads;
        (selection, self.runner, self.tenant)
    }
}

#[derive(Args)]
pub struct VerifyAll {
    /// Every OneDrive, mailbox and site that has backups, those of leavers included
    #[arg(long, required = true)]
    all: bool,
    /// Check only about this share of the files; the samples take turns through all of them
    #[arg(long, value_name = "PERCENT")]
    pub sample: Option<Percent>,
    #[command(flatten)]
    pub owners: Owners,
}

#[derive(Args)]
pub struct PruneAll {
    /// Every OneDrive, mailbox and site that has backups and is not on hold, leavers included
    #[arg(long, required = true)]
    all: bool,
    /// Show what would be removed, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first; needed when there is no terminal
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub owners: Owners,
    #[command(flatten)]
    pub keep: Keep,
}

#[derive(Args)]
pub struct RollbackIncidents {
    /// Everyone who has an open incident, each to their own last clean snapshot
    #[arg(long, required = true)]
    incidents: bool,
    #[command(flatten)]
    pub sharing: SharingFlag,
    /// Show what would be done and how long it would take, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first; needed when there is no terminal
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub owners: Owners,
}

#[derive(Args)]
pub struct Drill {
    /// The test account whose OneDrive and mailbox receive the sample [default: the policy's]
    #[arg(long, value_name = "USER")]
    pub target_owner: Option<String>,
    /// How many OneDrives, mailboxes and sites to sample [default: 10]
    #[arg(long = "owners", value_name = "N")]
    pub sampled_owners: Option<u32>,
    /// How many files or messages to take from each [default: 10]
    #[arg(long, value_name = "N")]
    pub items: Option<u32>,
    #[command(flatten)]
    pub owners: Owners,
}
