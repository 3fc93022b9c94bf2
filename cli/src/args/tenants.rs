//! The arguments of `svc backup --all` and `svc tenant`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use svc_shared::{Percent, TenantId, VersionPolicy};

use super::directory::Workloads;
use super::upkeep::Keep;
use super::{Lock, Patterns, Runner, Tenant, example};

#[derive(Args)]
pub struct BackupAll {
    /// Every OneDrive, mailbox, site and subsite, each into a snapshot of its own
    #[arg(long, required = true)]
    all: bool,
    #[command(flatten)]
    pub coverage: Coverage,
    /// List and download every file again
    #[arg(long)]
    pub full: bool,
    /// After each backup, prune, replicate and verify by the tenant's policy, as the schedule does
    #[arg(long)]
    pub upkeep: bool,
    /// List what would be backed up, and write nothing
    #[arg(long, conflicts_with = "queue")]
    pub dry_run: bool,
    #[command(flatten)]
    pub runner: Runner,
    #[command(flatten)]
    pub tenant: Tenant,
}

/// The flags that apply both to one run and to a tenant's policy.
#[derive(Args)]
pub struct Coverage {
    #[command(flatten)]
    pub patterns: Patterns,
    #[command(flatten)]
    pub kinds: Workloads,
    /// Also back up the deleted mail that Exchange still keeps [default: as registered, or false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    pub include_recoverable_items: Option<bool>,
    /// Which older versions of each file to store [default: as registered, or all]
    #[arg(long, value_name = "all|none|N")]
    pub versions: Option<VersionPolicy>,
    #[command(flatten)]
    pub lock: Lock,
}

#[derive(Subcommand)]
pub enum TenantCommand {
    /// Have the stack's schedule back up the tenant that the settings describe, or change how it
    /// does
    #[command(after_help = example(
        "tenant add --exclude 'room-*@example.com' --keep-daily 30 --verify-sample 1"
    ))]
    Add(Box<AddTenant>),
    /// List the registered tenants and their policies
    #[command(after_help = example("tenant list"))]
    List,
    /// End a tenant's scheduled backups; what is stored stays
    #[command(after_help = example("tenant remove <TENANT_ID> --yes"))]
    Remove {
        /// An id from `svc tenant list`
        #[arg(value_parser = TenantId::new)]
        tenant_id: TenantId,
        /// Do not ask first; needed when there is no terminal
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct AddTenant {
    /// Graph resource units a minute; 0 turns pacing off [default: the stack's]
    #[arg(long, value_name = "UNITS")]
    pub budget: Option<u32>,
    #[command(flatten)]
    pub coverage: Coverage,
    /// Copy snapshots to the store that this file of settings describes; may be repeated
    #[arg(long, value_name = "FILE")]
    pub replica: Vec<PathBuf>,
    /// Verify this share of the newest snapshot's files after each backup
    #[arg(long, value_name = "PERCENT")]
    pub verify_sample: Option<Percent>,
    /// Drop the registered policy first; otherwise what is not given stays as it is
    #[arg(long)]
    pub reset: bool,
    /// Allow the settings to name another store than the one that holds the backups, which are not
    /// copied
    #[arg(long)]
    pub move_store: bool,
    #[command(flatten)]
    pub tenant: Tenant,
    #[command(flatten)]
    pub keep: Keep,
}
