//! The commands that `svc drive` and `svc site` share, and the few flags in which they differ.

use clap::{Args, Subcommand, ValueEnum};
use svc_shared::{Action, BackupOptions, Conflict, RestoreOptions, VerifyOptions, Versions, Workload};

use super::Tenant;

/// The flags that name a user or a site, and with them all else that depends on which it is.
pub trait WorkloadFlags: Args {
    const WORKLOAD: Workload;
    /// How the examples in the help name an owner.
    const EXAMPLE: &str;
    /// What a backup covers.
    type Scope: Args + Into<BackupOptions>;
    /// Who else may receive a restore.
    type Target: Args + Into<Option<String>>;

    fn into_owner(self) -> String;
}

#[derive(Args)]
pub struct Drive {
    /// The user's address or directory object id
    #[arg(short, long, value_name = "USER")]
    owner: String,
}

#[derive(Args)]
pub struct DriveScope {
    /// Back up this folder only
    #[arg(long, value_name = "PATH")]
    folder: Option<String>,
}

#[derive(Args)]
pub struct DriveTarget {
    /// Restore into this user's drive instead
    #[arg(long, value_name = "USER")]
    target_owner: Option<String>,
}

impl WorkloadFlags for Drive {
    const WORKLOAD: Workload = Workload::Drive;
    const EXAMPLE: &str = "-o ada@example.com";
    type Scope = DriveScope;
    type Target = DriveTarget;

    fn into_owner(self) -> String {
        self.owner
    }
}

impl From<DriveScope> for BackupOptions {
    fn from(scope: DriveScope) -> Self {
        let mut options = Self::default();
        options.folder = scope.folder;
        options
    }
}

impl From<DriveTarget> for Option<String> {
    fn from(target: DriveTarget) -> Self {
        target.target_owner
    }
}

#[derive(Args)]
pub struct Site {
    /// The site's URL or id
    #[arg(long)]
    site: String,
}

#[derive(Args)]
pub struct SiteScope {
    /// Also back up every site below this one, each into a snapshot of its own
    #[arg(long)]
    include_subsites: bool,
}

#[derive(Args)]
pub struct SiteTarget {
    /// Restore into this site's libraries instead, matched by name
    #[arg(long, value_name = "SITE")]
    target_site: Option<String>,
}

impl WorkloadFlags for Site {
    const WORKLOAD: Workload = Workload::Site;
    const EXAMPLE: &str = "--site https://example.sharepoint.com/sites/finance";
    type Scope = SiteScope;
    type Target = SiteTarget;

    fn into_owner(self) -> String {
        self.site
    }
}

impl From<SiteScope> for BackupOptions {
    fn from(scope: SiteScope) -> Self {
        let mut options = Self::default();
        options.include_subsites = scope.include_subsites;
        options
    }
}

impl From<SiteTarget> for Option<String> {
    fn from(target: SiteTarget) -> Self {
        target.target_site
    }
}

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
    /// Take a snapshot, downloading only what has changed
    #[command(after_help = example::<W>("backup", ""))]
    Backup {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        scope: W::Scope,
        /// List and download every file again
        #[arg(long)]
        full: bool,
        /// Which older versions of each file to store
        #[arg(long, value_name = "all|none|N", default_value = "all")]
        versions: Versions,
        #[command(flatten)]
        runner: Runner,
    },
    /// Put a snapshot's files back, by default into a new folder
    #[command(after_help = example::<W>("restore", " -s latest"))]
    Restore {
        #[command(flatten)]
        owner: W,
        /// A snapshot's id, or `latest`
        #[arg(short, long, value_name = "ID")]
        snapshot: String,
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
        /// A snapshot's id, or `latest`
        #[arg(short, long, value_name = "ID")]
        snapshot: String,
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

#[derive(Clone, Copy, ValueEnum)]
pub enum ConflictMode {
    Rename,
    Replace,
    Fail,
}

/// What a command asks for, in the SDK's terms.
pub enum Request {
    Job(Action, Runner),
    ListSnapshots,
    Status,
}

impl<W: WorkloadFlags> FilesCommand<W> {
    /// The owner or site as it was typed, and what is asked of it.
    pub fn into_request(self) -> (String, Request) {
        let (owner, request) = match self {
            Self::Backup { owner, scope, full, versions, runner } => {
                let mut options: BackupOptions = scope.into();
                options.force_full = full;
                options.versions = versions;
                (owner, Request::Job(Action::Backup(options), runner))
            }
            Self::Restore { owner, snapshot, destination, target, conflict, runner } => {
                let mut options = RestoreOptions::new(snapshot);
                options.destination = destination;
                options.target = target.into();
                options.conflict_behavior = match conflict {
                    ConflictMode::Rename => Conflict::Rename,
                    ConflictMode::Replace => Conflict::Replace,
                    ConflictMode::Fail => Conflict::Fail,
                };
                (owner, Request::Job(Action::Restore(options), runner))
            }
            Self::Verify { owner, snapshot, runner } => {
                (owner, Request::Job(Action::Verify(VerifyOptions::new(snapshot)), runner))
            }
            Self::ListSnapshots { owner } => (owner, Request::ListSnapshots),
            Self::Status { owner } => (owner, Request::Status),
        };
        (owner.into_owner(), request)
    }
}

fn example<W: WorkloadFlags>(command: &str, flags: &str) -> String {
    super::example(&format!("{} {command} {}{flags}", W::WORKLOAD, W::EXAMPLE))
}
