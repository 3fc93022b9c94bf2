//! The command line's arguments and help text.
//!
//! It may import the SDK's types, and `terminal` and `text` to say how it read a time.

mod audit;
mod backup;
mod browse;
mod config;
mod directory;
mod each_owner;
mod files;
mod health;
mod holds;
mod incidents;
mod mail;
mod moment;
mod protection;
mod recovery;
mod replica;
mod snapshot;
mod store;
mod tenants;
mod upkeep;
mod workload;

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};
use clap_complete::Shell;
use svc_shared::TenantId;

pub use self::audit::Audit;
pub use self::backup::BackupCommand;
pub use self::browse::*;
pub use self::config::{Config, ConfigCommand};
pub use self::directory::{ListUsers, Patterns};
pub use self::each_owner::{Drill, PruneAll, RollbackIncidents, VerifyAll};
pub use self::files::{Files, FilesCommand};
pub use self::health::{ListOwners, Report};
pub use self::holds::{Acknowledge, HoldCommand, Holds, ReplicaFiles};
pub use self::incidents::{Incidents, IncidentsCommand, WhichIncident};
pub use self::mail::{Mail, MailCommand};
pub use self::moment::Moment;
pub use self::protection::{DeleteCommand, Keys, KeysCommand, Lock, Purge, StorageCheck};
pub use self::recovery::{RecoveryCommand, RestoreFlags, VersionFlags};
pub use self::replica::{Copying, Rehydrate, Replicate};
pub use self::snapshot::Which;
pub use self::store::{Store, StoreCommand};
pub use self::tenants::{AddTenant, BackupAll, Coverage, TenantCommand};
pub use self::upkeep::{PruneCommand, Stats};
pub use self::workload::{Drive, RestoreTarget, Site, WorkloadFlags};

const OVERVIEW: &str = "\
Examples:
  svc demo
  svc doctor
  svc drive backup -o ada@example.com
  svc drive restore -o ada@example.com -s latest
  svc mail find -o ada@example.com invoice

Settings come from the environment, .env, svc.config.json or `svc config`. A backup needs
SVC_TENANT_ID, SVC_CLIENT_ID, SVC_CLIENT_SECRET or SVC_CLIENT_CERTIFICATE, and
SVC_ENCRYPTION_PASSPHRASE; SVC_STORE_ENDPOINT says where it goes.

Exit codes: 0 success, 1 failure, 2 finished with some items left out.";

/// Encrypted backups of OneDrive, SharePoint and Exchange mailboxes
#[derive(Parser)]
#[command(name = "svc", version, after_help = OVERVIEW)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Take the settings from this file first, in place of svc.config.json
    #[arg(long = "config", value_name = "FILE", global = true, display_order = 101)]
    pub config_file: Option<PathBuf>,
    /// Print one JSON document instead of text
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// Log more to standard error; twice for still more
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Back up and restore a user's OneDrive
    Drive(Files<Drive>),
    /// Back up and restore a SharePoint site's document libraries
    Site(Files<Site>),
    /// Back up and restore a mailbox, with its calendars and contacts
    Mail(Mail),
    /// Search the backups of every OneDrive, mailbox and site, those of leavers included
    #[command(after_help = example("find 'budget*.xlsx' --deleted --since 10d"))]
    Find(FindAll),
    /// Back up every OneDrive, mailbox and site of the tenant
    #[command(after_help = example("backup --all --exclude 'room-*@example.com'"))]
    Backup(BackupAll),
    /// Decrypt and check everyone's newest snapshot
    #[command(after_help = example("verify --all --sample 5"))]
    Verify(VerifyAll),
    /// Remove from everyone's backups what a policy does not keep; by default, the tenant's
    #[command(after_help = example("prune --all --keep-daily 30 --keep-monthly 12 --dry-run"))]
    Prune(PruneAll),
    /// Undo every open incident: roll the files back, and restore the missing mail
    #[command(after_help = example("rollback --incidents --exclude bob@example.com"))]
    Rollback(RollbackIncidents),
    /// Prove that the backups restore: put a sample into a test account, compare it, and remove it
    #[command(after_help = example("drill --target-owner restore-test@example.com"))]
    Drill(Drill),
    /// Keep the backups of a user or a site from every prune, erasure and purge
    #[command(after_help = example("hold add -o ada@example.com --reason 'Case 2026-114'"))]
    Hold(Holds),
    /// Accept a known failure of an owner's backups for a while
    #[command(after_help = example(
        "acknowledge -o ada@example.com --reason 'Ticket 4711' --until 30d"
    ))]
    Acknowledge(Acknowledge),
    /// Choose the tenants that the deployed stack (SVC_STACK) backs up on schedule
    #[command(subcommand, after_help = example("tenant list"))]
    Tenant(TenantCommand),
    /// List the users in the tenant's directory
    #[command(after_help = example("list-users --include '*@example.com'"))]
    ListUsers(ListUsers),
    /// Copy to a replica in another store the snapshots that it lacks, or only one
    Replicate(Replicate),
    /// Copy snapshots back from a replica, even if the bucket and its key are gone
    Rehydrate(Rehydrate),
    /// Say who is protected and who needs attention, worst first; exits 2 if anyone does
    #[command(
        after_help = "Examples:\n  svc report --max-age 36h\n  svc report --html > backups.html"
    )]
    Report(Report),
    /// List the OneDrives, mailboxes and sites that look attacked, with the command that undoes it
    #[command(
        after_help = "Examples:\n  svc incidents\n  svc incidents dismiss -o ada@example.com"
    )]
    Incidents(Incidents),
    /// List the OneDrives, mailboxes and sites that have backups, even if they no longer exist
    #[command(after_help = example("list-owners"))]
    ListOwners(ListOwners),
    /// Count snapshots, logical and stored bytes, and deduplication
    #[command(after_help = "Examples:\n  svc stats\n  svc stats --mailbox ada@example.com")]
    Stats(Stats),
    /// Test whether the store enforces conditional writes, keeps versions and can lock backups
    #[command(after_help = example("storage-check --retention-days 30"))]
    StorageCheck(StorageCheck),
    /// Start again when a store that svc has used is gone
    #[command(after_help = example("store forget"))]
    Store(Store),
    /// Manage the tenant's data key and its passphrase
    #[command(after_help = example("keys rewrap --new-passphrase"))]
    Keys(Keys),
    /// Erase the whole tenant for good
    #[command(after_help = example("delete --purge"))]
    Delete(Purge),
    /// List who restored, saved, rolled back, pruned, erased or rewrapped what
    #[command(after_help = example("audit --since 2026-12-01 --operation restore"))]
    Audit(Audit),
    /// List, follow and cancel jobs
    #[command(after_help = example("jobs list"))]
    Jobs(Jobs),
    /// Run the job that a JSON file describes
    #[command(
        after_help = "Examples:\n  svc run nightly.json\n  svc run nightly.json --queue --wait"
    )]
    Run(JobFile),
    /// Check sign-in, permissions, a download, the store, the passphrase, the clock and the stack
    #[command(after_help = "Examples:\n  svc doctor\n  svc doctor --round-trip test@example.com")]
    Doctor(Doctor),
    /// Keep settings in an encrypted store on this machine
    #[command(after_help = "Examples:\n  svc config set client_secret\n  svc config list")]
    Config(Config),
    /// See svc work on a simulated tenant; needs no settings and no network
    #[command(
        after_help = "Examples:\n  svc demo\n  svc demo --serve --from ~/Documents > demo.env"
    )]
    Demo(Demo),
    /// Print the script that completes svc's commands and flags in a shell
    #[command(after_help = example(
        "completions bash > ~/.local/share/bash-completion/completions/svc"
    ))]
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

/// The `--tenant` flag, which most commands share.
#[derive(Args)]
pub struct Tenant {
    /// The tenant's directory id [default: SVC_TENANT_ID]
    #[arg(short = 't', long = "tenant", value_name = "ID", global = true)]
    #[arg(value_parser = TenantId::new, display_order = 100)]
    pub id: Option<TenantId>,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub tenant: Tenant,
    /// Instead, write test files to this user's OneDrive and to the store, read them back and
    /// remove them. The report holds no names or secrets.
    #[arg(long, value_name = "USER")]
    pub round_trip: Option<String>,
}

/// Where a job runs.
#[derive(Args, Clone, Copy)]
pub struct Runner {
    /// Hand the job to the deployed stack (SVC_STACK) and print its id
    #[arg(long)]
    pub queue: bool,
    /// Follow the queued job, and exit as it did
    #[arg(long, requires = "queue")]
    pub wait: bool,
}

#[derive(Args)]
pub struct Jobs {
    #[command(subcommand)]
    pub command: JobsCommand,
    #[command(flatten)]
    pub tenant: Tenant,
}

#[derive(Subcommand)]
pub enum JobsCommand {
    /// List the jobs of the last 30 days, newest first; with -t, only that tenant's
    #[command(after_help = example("jobs list --json"))]
    List,
    /// Show how far a job has got, and its result once it has one
    #[command(after_help = example("jobs show <JOB_ID>"))]
    Show {
        /// An id from `svc jobs list`
        job_id: String,
    },
    /// Wait for a job to end, and exit as it did
    #[command(after_help = example("jobs wait <JOB_ID>"))]
    Wait {
        /// An id from `svc jobs list`
        job_id: String,
    },
    /// Stop a job for good
    #[command(after_help = example("jobs cancel <JOB_ID> --yes"))]
    Cancel {
        /// An id from `svc jobs list`
        job_id: String,
        /// Do not ask first; needed when there is no terminal
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct JobFile {
    /// A job message, of up to 256 KiB
    pub file: PathBuf,
    /// Do not ask before a job that changes or removes something; needed when there is no terminal
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub runner: Runner,
}

#[derive(Args)]
pub struct Demo {
    /// Keep the simulated tenant up until Ctrl+C, and print the settings that point svc at it
    #[arg(long)]
    pub serve: bool,
    /// Serve this directory as ada@example.com's drive; it is only read
    #[arg(long, value_name = "DIR", requires = "serve")]
    pub from: Option<PathBuf>,
}

fn example(arguments: &str) -> String {
    format!("Example:\n  svc {arguments}")
}
