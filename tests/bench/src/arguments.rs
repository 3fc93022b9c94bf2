//! The command line, and the servers that each case needs.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

/// Measures svc against the Graph simulator, and prints Markdown tables
#[derive(Parser)]
#[command(bin_name = "infra/local-stack bench")]
pub struct Arguments {
    /// All of them by default
    #[arg(value_name = "CASE")]
    cases: Vec<Case>,
    /// Multiply every count, size and duration by this
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub scale: f64,
    /// Leave out the runs of rclone, and the targets that depend on them
    #[arg(long)]
    pub no_rclone: bool,
    /// Stop a command of the cases commands, owners, queued and cost after this long, times the scale if
    /// that is above 1
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    time_limit: u64,
    /// The numbers of files for growth
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "5000,50000,500000")]
    pub sizes: Vec<u64>,
    /// Draw small and large as an SVG file, at a path from the repository
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// The directory of svc and the functions
    #[arg(long, hide = true)]
    pub binaries: PathBuf,
    #[arg(long, hide = true, default_value = "alone")]
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Case {
    /// 2,000 small files, beside rclone
    Small,
    /// Two files of 512 MiB, beside rclone
    Large,
    /// Drives of more and more files
    Growth,
    /// 1, 4 and 16 processes under an enforced Graph quota
    Quota,
    /// One file of 512 MiB over connections of 10 MB/s
    Capped,
    /// The memory that one file of 2 GiB takes
    Single,
    /// The functions' sizes and start-up times
    Functions,
    /// The bytes stored for documents and their versions, beside restic
    Storage,
    /// The requests and round trips of every command
    Commands,
    /// The commands for a whole tenant, with 50 and 500 owners
    Owners,
    /// Mailboxes of 300, 2,000 and 20,000 messages, 16 at once, and one message of 150 MB
    Mail,
    /// The requests and round trips of the commands that can be queued, on the local stack
    Queued,
    /// A month's jobs on the local stack, and what they would cost on AWS
    Cost,
}

/// The local stack is busy even when idle, so it starts only after the cases that can do without
/// it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stage {
    /// Only print what the cases need.
    Needs,
    Alone,
    /// MinIO has its data in memory, so that the disk adds nothing to a round trip.
    InMemory,
    OnStack,
}

impl Arguments {
    /// Returns the cases that were asked for, in their usual order.
    pub fn cases(&self) -> Vec<Case> {
        let all = Case::value_variants().iter().copied();
        all.filter(|case| self.cases.is_empty() || self.cases.contains(case)).collect()
    }

    /// Multiplies a count by `--scale`. The result is at least 1.
    pub fn scaled(&self, full: u64) -> u64 {
        ((full as f64 * self.scale).round() as u64).max(1)
    }

    /// Returns how long one command may take.
    pub fn time_limit(&self) -> Duration {
        Duration::from_secs(self.scaled(self.time_limit).max(self.time_limit))
    }
}

impl Case {
    /// Returns the servers and tools that must be there before the case runs.
    pub fn needs(self, arguments: &Arguments) -> &'static [&'static str] {
        match self {
            Self::Small | Self::Large if !arguments.no_rclone => &["minio-on-disk", "rclone"],
            Self::Small | Self::Large | Self::Capped | Self::Single => &["minio-on-disk"],
            Self::Growth | Self::Quota | Self::Functions => &[],
            Self::Storage => &["restic", "writers"],
            Self::Commands | Self::Owners | Self::Mail => &["minio-in-memory"],
            Self::Queued | Self::Cost => &["minio-in-memory", "stack"],
        }
    }

    /// Returns the stage in which the case runs.
    pub fn stage(self) -> Stage {
        match self {
            Self::Commands | Self::Owners | Self::Mail => Stage::InMemory,
            Self::Queued | Self::Cost => Stage::OnStack,
            _ => Stage::Alone,
        }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&number: &f64| number > 0.0 && number.is_finite())
        .ok_or("it must be a number above 0")
}
