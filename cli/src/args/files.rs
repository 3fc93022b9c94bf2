//! The commands that `svc drive` and `svc site` share, a group to a file.

use clap::{Args, Subcommand};
use svc_shared::Workload;

use super::workload::example;
use super::{
    BackupCommand, BrowseCommand, DeleteCommand, Patterns, PruneCommand, RecoveryCommand, Tenant, WorkloadFlags,
};

#[derive(Args)]
#[command(after_help = example::<W>("backup", ""))]
pub struct Files<W: WorkloadFlags> {
    #[command(subcommand)]
    pub command: FilesCommand<W>,
    #[command(flatten)]
    pub tenant: Tenant,
}

#[derive(Subcommand)]
pub enum FilesCommand<W: WorkloadFlags> {
    /// List the tenant's sites and subsites
    #[command(hide = W::WORKLOAD == Workload::Drive, after_help = super::example("site list"))]
    List(Patterns),
    #[command(flatten)]
    Backup(BackupCommand<W>),
    #[command(flatten)]
    Browse(BrowseCommand<W>),
    #[command(flatten)]
    Recovery(RecoveryCommand<W>),
    #[command(flatten)]
    Prune(PruneCommand<W>),
    #[command(flatten)]
    Delete(DeleteCommand<W>),
}
