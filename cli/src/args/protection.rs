//! Erasing backups, locking them, and looking after their key.

use clap::{Args, Subcommand};

use super::workload::example;
use super::{Runner, Tenant, WorkloadFlags};

#[derive(Subcommand)]
pub enum DeleteCommand<W: WorkloadFlags> {
    /// Erase all of its backups for good, or delete one snapshot
    #[command(after_help = example::<W>("delete", " -s latest"))]
    Delete {
        #[command(flatten)]
        owner: W,
        /// Delete only this snapshot: an id, or `latest`. Its files' content stays until a prune
        #[arg(short, long, value_name = "ID")]
        snapshot: Option<String>,
        /// Do not ask first; needed when there is no terminal
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        runner: Runner,
    },
}

#[derive(Args)]
pub struct Purge {
    /// Everything in the tenant's bucket, and at last its key
    #[arg(long, required = true)]
    purge: bool,
    /// Do not ask first; needed when there is no terminal
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub runner: Runner,
    #[command(flatten)]
    pub tenant: Tenant,
}
