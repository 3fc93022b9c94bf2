//! The arguments of `svc hold` and `svc acknowledge`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use svc_shared::Age;

use super::directory::Whose;
use super::{Moment, Tenant, example};

#[derive(Args)]
pub struct Holds {
    #[command(subcommand)]
    pub command: HoldCommand,
    #[command(flatten)]
    pub tenant: Tenant,
}

#[derive(Subcommand)]
pub enum HoldCommand {
    /// Keep all the backups of a user or a site, here and in the replicas
    #[command(after_help = example("hold add -o ada@example.com --reason 'Case 2026-114'"))]
    #[command(mut_group("whose", |group| group.required(true)))]
    #[command(mut_arg("owner", |flag| flag.help(USER_HELP)))]
    #[command(mut_arg("mailbox", |flag| flag.hide(true)))]
    Add {
        #[command(flatten)]
        whose: Whose,
        /// Why they are kept
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        replicas: ReplicaFiles,
    },
    /// List the holds that are in force
    #[command(after_help = example("hold list"))]
    List,
    /// End a hold, so that the backups can be pruned and erased again
    #[command(after_help = example("hold remove -o ada@example.com"))]
    #[command(mut_group("whose", |group| group.arg("hold_id").required(true)))]
    #[command(mut_arg("owner", |flag| flag.help(USER_HELP)))]
    #[command(mut_arg("mailbox", |flag| flag.hide(true)))]
    Remove {
        /// An id from `svc hold list`
        hold_id: Option<String>,
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        replicas: ReplicaFiles,
        /// Do not ask first; needed when there is no terminal
        #[arg(short, long)]
        yes: bool,
    },
}

const USER_HELP: &str = "This user's OneDrive and mailbox, by address or directory object id";

#[derive(Args)]
pub struct ReplicaFiles {
    /// Also tell the replica that this file of settings describes; may be repeated
    #[arg(long = "target-config", value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
#[command(mut_group("whose", |group| group.required(true)))]
pub struct Acknowledge {
    #[command(flatten)]
    pub whose: Whose,
    /// Why the failure is accepted
    #[arg(long, value_name = "TEXT", required_unless_present = "remove")]
    pub reason: Option<String>,
    /// When it needs attention again: a date, or a time from now such as 30d. A year at the most
    #[arg(long, value_name = "TIME", required_unless_present = "remove", value_parser = Expiry::parse)]
    pub until: Option<Expiry>,
    /// End the acknowledgement now
    #[arg(long, conflicts_with_all = ["reason", "until"])]
    pub remove: bool,
    #[command(flatten)]
    pub tenant: Tenant,
}

/// A time in the future.
#[derive(Clone)]
pub enum Expiry {
    In(Age),
    At(Box<Moment>),
}

impl Expiry {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map(Self::In).or_else(|_| Moment::parse(text).map(|at| Self::At(at.into())))
    }

    /// Returns the instant. A date means the end of that day.
    pub fn instant(&self) -> Timestamp {
        match self {
            Self::In(age) => age.after(Timestamp::now()),
            Self::At(moment) => moment.end(),
        }
    }
}
