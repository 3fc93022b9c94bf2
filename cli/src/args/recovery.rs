//! Getting files back, and checking that they can be.

use clap::{Subcommand, ValueEnum};
use svc_shared::Conflict;

use super::workload::example;
use super::{Runner, Which, WorkloadFlags};

#[derive(Subcommand)]
pub enum RecoveryCommand<W: WorkloadFlags> {
    /// Put a snapshot's files back, by default into a new folder
    #[command(after_help = example::<W>("restore", " -s latest"))]
    Restore {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// The folder to restore into, made if need be [default: /Restore-<time>]
        #[arg(long, value_name = "PATH")]
        destination: Option<String>,
        #[command(flatten)]
        target: W::Target,
        /// When a file's name is taken: keep both, overwrite it, or leave it and report an error
        #[arg(short, long, value_name = "MODE", default_value = "rename", ignore_case = true)]
        conflict: ConflictMode,
        #[command(flatten)]
        runner: Runner,
    },
    /// Decrypt and check every file of a snapshot
    #[command(after_help = example::<W>("verify", " -s latest"))]
    Verify {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        #[command(flatten)]
        runner: Runner,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ConflictMode {
    Rename,
    Replace,
    Fail,
}

impl From<ConflictMode> for Conflict {
    fn from(mode: ConflictMode) -> Self {
        match mode {
            ConflictMode::Rename => Self::Rename,
            ConflictMode::Replace => Self::Replace,
            ConflictMode::Fail => Self::Fail,
        }
    }
}
