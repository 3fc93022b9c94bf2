//! Looking into snapshots, and saving them to this machine.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use svc_shared::{FindAllOptions, GetOptions, SaveOptions, Selection, Workload};

use super::directory::workload;
use super::snapshot::IdOrTime;
use super::workload::example;
use super::{Moment, Patterns, Tenant, Which, WorkloadFlags};

/// The other spellings of `-f, --path`, which the help does not show.
pub const PATH_ALIASES: [&str; 3] = ["file", "folder", "file-filter"];

#[derive(Subcommand)]
pub enum BrowseCommand<W: WorkloadFlags> {
    /// List a folder of a snapshot, by default the latest
    #[command(after_help = example::<W>("ls", " --at 2026-12-22 -f /Documents"))]
    #[command(mut_group("Which", |group| group.required(false)))]
    Ls {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        #[command(flatten)]
        path: OnePath,
    },
    /// Search every snapshot for files and folders, deleted ones included
    #[command(after_help = example::<W>("find", " 'budget*.xlsx'"))]
    Find {
        #[command(flatten)]
        owner: W,
        /// A part of a name, a name or path with * and ?, or an id
        pattern: String,
    },
    /// Show what changed from one snapshot to another
    #[command(after_help = example::<W>("diff", " 2026-12-22 latest"))]
    Diff {
        #[command(flatten)]
        owner: W,
        /// A snapshot's id, `latest`, or a time for the last snapshot by then
        #[arg(value_parser = IdOrTime::parse)]
        from: IdOrTime,
        /// The snapshot to compare it with
        #[arg(value_parser = IdOrTime::parse, default_value = "latest")]
        to: IdOrTime,
        /// Show only what is at or below this path
        #[arg(short = 'f', long, aliases = PATH_ALIASES)]
        path: Option<String>,
    },
    /// List who had access in a snapshot, by default the latest
    #[command(after_help = example::<W>("sharing", " --at 2026-12-22 -f /Documents"))]
    #[command(mut_group("Which", |group| group.required(false)))]
    Sharing {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        #[command(flatten)]
        path: OnePath,
    },
    /// Decrypt one file, by default from the latest snapshot that has it
    #[command(after_help = example::<W>("get", " -f /Projects/plan.docx --output plan.docx"))]
    #[command(mut_group("Which", |group| group.required(false)))]
    Get {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        flags: GetFlags,
    },
    /// Decrypt a snapshot's files into a zip archive
    #[command(after_help = example::<W>("save", " -s latest --output files.zip"))]
    Save {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// Save only these files and folders, by path or id; may be repeated
        #[arg(short = 'f', long = "path", aliases = PATH_ALIASES)]
        #[arg(value_name = "PATH", num_args = 1..)]
        paths: Vec<String>,
        #[command(flatten)]
        archive: ArchiveFlags,
    },
}

/// The one folder or file that a command is about, with or without its flag.
#[derive(Args)]
pub struct OnePath {
    /// The path or id of a folder or an item [default: /]
    #[arg(short = 'f', long, aliases = PATH_ALIASES)]
    path: Option<String>,
    #[arg(value_name = "PATH", hide = true, conflicts_with = "path")]
    bare_path: Option<String>,
}

impl OnePath {
    /// Returns the path or id, with the top as the default.
    pub fn or_top(self) -> String {
        self.path.or(self.bare_path).unwrap_or_else(|| "/".to_owned())
    }
}

/// The flags of `get`.
#[derive(Args)]
pub struct GetFlags {
    /// The file's path or id. It may have been deleted since
    #[arg(short = 'f', long, aliases = PATH_ALIASES)]
    path: String,
    #[command(flatten)]
    snapshot: Which,
    /// This version of the file, as list-versions shows it
    #[arg(long, value_name = "ID")]
    version: Option<String>,
    /// A new file, a directory for one, or - for standard output
    #[arg(long, value_name = "FILE", default_value = ".")]
    pub output: PathBuf,
    /// Whether the global --json is given
    #[arg(from_global)]
    pub json: bool,
}

impl From<GetFlags> for GetOptions {
    fn from(flags: GetFlags) -> Self {
        let mut options = Self::new(flags.path);
        (options.snapshot_id, options.version_id) = (flags.snapshot.given(), flags.version);
        options
    }
}

/// The arguments of `svc find`.
#[derive(Args)]
pub struct FindAll {
    /// A part of a name, a name or path with * and ?, or a file's id. In mail, a part of a subject,
    /// of a person or of an attachment's name
    pattern: String,
    /// Only what is no longer in its owner's newest snapshot
    #[arg(long)]
    deleted: bool,
    /// Only what was there, or with --deleted went missing, at or after this time, such as 10d,
    /// tuesday or 2026-12-22
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    since: Option<Moment>,
    /// Only what was there, or with --deleted went missing, at or before this time
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    until: Option<Moment>,
    /// Only these kinds of data, joined by commas [default: all]
    #[arg(long = "workload", alias = "workloads", value_name = "KINDS")]
    #[arg(value_delimiter = ',', value_parser = workload())]
    workloads: Vec<Workload>,
    #[command(flatten)]
    patterns: Patterns,
    #[command(flatten)]
    tenant: Tenant,
}

impl FindAll {
    /// Returns what to search for, and in which tenant.
    pub fn into_parts(self) -> (FindAllOptions, Tenant) {
        let mut options = FindAllOptions::new(self.pattern);
        options.deleted_only = self.deleted;
        options.since = self.since.map(|moment| moment.start());
        options.until = self.until.map(|moment| moment.end());
        options.patterns = Selection::from(self.patterns);
        options.patterns.workloads = self.workloads;
        (options, self.tenant)
    }
}

/// The flags that every `save` has.
#[derive(Args)]
pub struct ArchiveFlags {
    /// A new file, or a directory for one [default: <snapshot>.zip]
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Also save what does not match its checksum, with a warning
    #[arg(long, visible_alias = "skip-integrity-check", overrides_with = "skip_verify")]
    skip_verify: bool,
}

impl ArchiveFlags {
    /// Returns the options that save all of a snapshot.
    pub fn options(self, snapshot: Which) -> SaveOptions {
        let mut options = SaveOptions::new(snapshot.or_latest());
        (options.output_path, options.skip_verify) = (self.output, self.skip_verify);
        options
    }
}
