//! Getting files back, and checking that they can be.

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use svc_shared::{Conflict, Percent, SharingMode};

use super::workload::example;
use super::{Moment, Runner, Which, WorkloadFlags};

#[derive(Subcommand)]
pub enum RecoveryCommand<W: WorkloadFlags> {
    /// Put a snapshot's files back, by default into a new folder
    #[command(after_help = example::<W>("restore", " --at 2026-12-22 -f /Projects/2026"))]
    Restore {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        #[command(flatten)]
        target: W::Target,
        #[command(flatten)]
        flags: RestoreFlags,
        /// Do not ask before `--conflict replace` in another user's drive or another site
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        runner: Runner,
    },
    /// List the stored versions of a file, newest first
    #[command(after_help = example::<W>("list-versions", " -f /Projects/plan.docx"))]
    ListVersions {
        #[command(flatten)]
        owner: W,
        /// The file's path or id. It may have been deleted since
        #[arg(short = 'f', long, alias = "file")]
        path: String,
    },
    /// Put older versions of files back, by default as copies beside them
    #[command(after_help = example::<W>("restore-version", " -f /Projects/plan.docx --version 3.0"))]
    RestoreVersion {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        flags: VersionFlags,
        #[command(flatten)]
        runner: Runner,
    },
    /// Make the live files match a snapshot, changing only what differs and deleting nothing
    #[command(after_help = example::<W>("rollback", " --at \"2026-12-22 18:00\" --dry-run"))]
    Rollback {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// Only this file or folder, by its path in the snapshot or its id
        #[arg(short = 'f', long)]
        path: Option<String>,
        #[command(flatten)]
        sharing: SharingFlag,
        /// Show what would be done and what it would cost, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Go ahead without asking
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        runner: Runner,
    },
    /// Decrypt and check the files of a snapshot
    #[command(after_help = example::<W>("verify", " -s latest"))]
    Verify {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// Check only this share of the files, a different one each time
        #[arg(long, value_name = "PERCENT")]
        sample: Option<Percent>,
        #[command(flatten)]
        runner: Runner,
    },
}

#[derive(Args)]
pub struct RestoreFlags {
    /// The folder to restore into, made if need be [default: /Restore-<time>]
    #[arg(long, value_name = "PATH")]
    pub destination: Option<String>,
    /// Restore to the original paths instead
    #[arg(long, conflicts_with = "destination")]
    pub in_place: bool,
    /// Only this file or folder, by its path or id. May be repeated
    #[arg(short = 'f', long = "path", alias = "file-filter", value_name = "PATH", num_args = 1..)]
    pub paths: Vec<String>,
    /// Another name for the file, where exactly one is restored
    #[arg(long, value_name = "FILENAME")]
    pub name: Option<String>,
    /// When a file's name is taken: keep both, overwrite it, or leave it and report an error
    #[arg(short, long, value_name = "MODE", default_value = "rename", ignore_case = true)]
    pub conflict: ConflictMode,
    #[command(flatten)]
    pub sharing: SharingFlag,
    /// Show what would be done and what it would cost, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("choice").required(true).args(["version", "before"]))]
pub struct VersionFlags {
    /// The file's path or id. With --before, a file or a folder
    #[arg(short = 'f', long, group = "selected")]
    pub path: Option<String>,
    /// As --path, but only ever one file: the last that had the path
    #[arg(long, value_name = "PATH", group = "selected", hide = true)]
    pub file: Option<String>,
    /// The version of that file, as list-versions shows it
    #[arg(long, value_name = "ID", requires = "selected")]
    pub version: Option<String>,
    /// Of each file, the last version saved by this time. A date alone means the start of that day
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    pub before: Option<Moment>,
    /// Upload over each file, as a new version of it
    #[arg(long)]
    pub in_place: bool,
    #[command(flatten)]
    pub sharing: SharingFlag,
    /// Show what would be done and what it would cost, and change nothing
    #[arg(long)]
    pub dry_run: bool,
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

/// The flag that the commands which write to a drive have in common.
#[derive(Args)]
pub struct SharingFlag {
    /// Who can read what comes back
    #[arg(long, value_name = "MODE", default_value = "safe", ignore_case = true)]
    sharing: SharingChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum SharingChoice {
    /// Nobody who could not read it both in the snapshot and now
    Safe,
    /// The people and groups that the snapshot has, without mail or links
    Restore,
    /// Everyone who can read the folder that it lands in
    Inherit,
}

impl From<SharingFlag> for SharingMode {
    fn from(flag: SharingFlag) -> Self {
        match flag.sharing {
            SharingChoice::Safe => Self::Safe,
            SharingChoice::Restore => Self::Restore,
            SharingChoice::Inherit => Self::Inherit,
        }
    }
}
