//! Copying backups to a replica, and back from one.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::directory::Whose;
use super::{Runner, Tenant, Which};

#[derive(Args)]
#[command(group = ArgGroup::new("replica").required(true))]
#[command(after_help = "Examples:
  svc replicate --all --target-config offsite.json
  svc replicate -o ada@example.com -s latest --target offsite --queue --wait")]
pub struct Replicate {
    /// A file like svc.config.json, with the replica's store_endpoint, store_bucket and keys
    #[arg(long, value_name = "FILE", group = "replica")]
    target_config: Option<PathBuf>,
    /// A replica that svc.config.json or the tenant's secret defines
    #[arg(long, value_name = "NAME", group = "replica")]
    target: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Args)]
#[command(group = ArgGroup::new("replica").required(true))]
#[command(after_help = "Examples:
  svc rehydrate --all --source-config offsite.json
  svc rehydrate -o ada@example.com -s latest --source offsite --queue --wait")]
pub struct Rehydrate {
    /// A file like svc.config.json, with the replica's store_endpoint, store_bucket and keys
    #[arg(long, value_name = "FILE", group = "replica")]
    source_config: Option<PathBuf>,
    /// A replica that svc.config.json or the tenant's secret defines
    #[arg(long, value_name = "NAME", group = "replica")]
    source: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

/// What is copied, and where the job runs.
#[derive(Args)]
#[command(mut_group("whose", |group| group.arg("all").required(true)))]
#[command(mut_group("Which", |group| group.required(false).conflicts_with("all")))]
pub struct Selection {
    #[command(flatten)]
    pub whose: Whose,
    /// The backups of every OneDrive, mailbox and site
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub snapshot: Which,
    /// Look for every object, even of snapshots that have been copied before
    #[arg(long)]
    pub full: bool,
    #[command(flatten)]
    pub runner: Runner,
    #[command(flatten)]
    pub tenant: Tenant,
}

/// The arguments of `replicate` or `rehydrate`, which differ only in their direction.
pub struct Copying {
    /// What the flags call the replica: `target` or `source`.
    pub role: &'static str,
    pub config: Option<PathBuf>,
    pub name: Option<String>,
    pub selection: Selection,
}

impl From<Replicate> for Copying {
    fn from(Replicate { target_config, target, selection }: Replicate) -> Self {
        Self { role: "target", config: target_config, name: target, selection }
    }
}

impl From<Rehydrate> for Copying {
    fn from(Rehydrate { source_config, source, selection }: Rehydrate) -> Self {
        Self { role: "source", config: source_config, name: source, selection }
    }
}
