//! Looking into snapshots, and saving them to this machine.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use svc_shared::SaveOptions;

use super::snapshot::IdOrTime;
use super::workload::example;
use super::{Which, WorkloadFlags};

#[derive(Subcommand)]
pub enum BrowseCommand<W: WorkloadFlags> {
    /// List a folder of a snapshot, by default the latest
    #[command(after_help = example::<W>("ls", " --at 2026-12-22 /Documents"))]
    #[command(mut_group("Which", |group| group.required(false)))]
    Ls {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// The path or id of a folder or a file
        #[arg(default_value = "/")]
        path: String,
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
        #[arg(long)]
        path: Option<String>,
    },
    /// List who had access in a snapshot, by default the latest
    #[command(after_help = example::<W>("sharing", " --at 2026-12-22 /Documents"))]
    #[command(mut_group("Which", |group| group.required(false)))]
    Sharing {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// The path or id of a folder or a file
        #[arg(default_value = "/")]
        path: String,
    },
    /// Decrypt a snapshot's files into a zip archive
    #[command(after_help = example::<W>("save", " -s latest --output files.zip"))]
    Save {
        #[command(flatten)]
        owner: W,
        #[command(flatten)]
        snapshot: Which,
        /// Save only these files and folders, by path or id
        #[arg(long, value_name = "PATH", num_args = 1..)]
        file_filter: Vec<String>,
        #[command(flatten)]
        archive: ArchiveFlags,
    },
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
