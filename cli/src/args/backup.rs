//! Taking snapshots, and seeing which there are.

use clap::Subcommand;
use svc_shared::VersionPolicy;

use super::workload::{example, only_with_versions};
use super::{Lock, Runner, WorkloadFlags};

#[derive(Subcommand)]
pub enum BackupCommand<W: WorkloadFlags> {
    /// Take a snapshot, downloading only what has changed
    #[command(after_help = example::<W>("backup", ""))]
    #[command(mut_arg("lock_mode", |mode| mode.requires("retention_days")))]
    #[command(mut_arg("versions", only_with_versions::<W>()))]
    Backup {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        scope: W::Scope,
        /// List and download everything again
        #[arg(long)]
        full: bool,
        /// Which older versions of each file to store
        #[arg(long, value_name = "all|none|N", default_value = "all")]
        versions: VersionPolicy,
        #[command(flatten)]
        lock: Lock,
        #[command(flatten)]
        runner: Runner,
    },
    /// List the snapshots, newest first
    #[command(after_help = example::<W>("list-snapshots", ""))]
    ListSnapshots {
        #[command(flatten)]
        owner: W,
    },
    /// Count what has changed since the last backup
    #[command(after_help = example::<W>("status", ""))]
    Status {
        #[command(flatten)]
        owner: W,
    },
}
