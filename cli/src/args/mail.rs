//! The commands of `svc mail`, and the search that several of them take.

use clap::{Args, Subcommand, ValueEnum};
use svc_shared::{MailFormat, MailSearch, Percent};

use super::browse::{ArchiveFlags, OnePath, PATH_ALIASES};
use super::snapshot::IdOrTime;
use super::workload::{Mailbox, MailboxTarget, example};
use super::{BackupCommand, DeleteCommand, Moment, PruneCommand, Runner, Tenant, Which};
use crate::text::flag_with;

const SEARCH: &str = "Search (all must match; texts match in part and in any case, with * and ?)";

#[derive(Args)]
#[command(after_help = example::<Mailbox>("backup", ""))]
pub struct Mail {
    #[command(subcommand)]
    pub command: MailCommand,
    #[command(flatten)]
    pub tenant: Tenant,
}

#[derive(Subcommand)]
pub enum MailCommand {
    #[command(flatten)]
    Backup(BackupCommand<Mailbox>),
    /// List a folder of a snapshot, by default the latest
    #[command(after_help = example::<Mailbox>("ls", " --at 2026-12-22 -f Inbox"))]
    #[command(mut_group("Which", |group| group.required(false)))]
    Ls {
        #[command(flatten)]
        owner: Mailbox,
        #[command(flatten)]
        snapshot: Which,
        #[command(flatten)]
        path: OnePath,
    },
    /// Search every snapshot for messages, events and contacts, deleted ones included
    #[command(after_help = example::<Mailbox>("find", " invoice --since 2026-12-01"))]
    #[command(mut_arg("include_recoverable_items", |always| always.hide(true)))]
    Find {
        #[command(flatten)]
        owner: Mailbox,
        /// Short for --mentions
        #[arg(conflicts_with = "mentions")]
        text: Option<String>,
        #[command(flatten)]
        search: Box<Search>,
    },
    /// Show what changed from one snapshot to another
    #[command(after_help = example::<Mailbox>("diff", " 2026-12-22 latest"))]
    Diff {
        #[command(flatten)]
        owner: Mailbox,
        /// A snapshot's id, `latest`, or a time for the last snapshot by then
        #[arg(value_parser = IdOrTime::parse)]
        from: IdOrTime,
        /// The snapshot to compare it with
        #[arg(value_parser = IdOrTime::parse, default_value = "latest")]
        to: IdOrTime,
        /// Show only what is in or below this folder, named as ls shows it
        #[arg(short = 'f', long, aliases = PATH_ALIASES)]
        path: Option<String>,
    },
    /// Decrypt a snapshot's messages, events and contacts into a zip archive
    #[command(after_help = example::<Mailbox>("save", " -s latest --output mail.zip"))]
    Save {
        #[command(flatten)]
        owner: Mailbox,
        #[command(flatten)]
        snapshot: Which,
        /// How messages are written. Events are .ics files, and contacts .vcf
        #[arg(long, default_value = "eml", ignore_case = true)]
        format: Format,
        #[command(flatten)]
        archive: ArchiveFlags,
        #[command(flatten)]
        search: Box<Search>,
    },
    /// Put messages, events and contacts back, by default into a new folder; nothing is sent
    #[command(after_help = example::<Mailbox>("restore", " --at 2026-12-22 -f Inbox --in-place"))]
    Restore {
        #[command(flatten)]
        owner: Mailbox,
        #[command(flatten)]
        snapshot: Which,
        #[command(flatten)]
        target: MailboxTarget,
        /// The folder to restore into, made if need be [default: /Restore-<time>]
        #[arg(long, value_name = "PATH")]
        destination: Option<String>,
        /// Restore what is missing to the original folders instead
        #[arg(long, conflicts_with = "destination")]
        in_place: bool,
        /// Show what would be done and what it would cost, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Accepted as for drives. This restore overwrites nothing, and never asks
        #[arg(short = 'y', long = "yes", hide = true)]
        _yes: bool,
        #[command(flatten)]
        runner: Runner,
        #[command(flatten)]
        search: Box<Search>,
    },
    /// Decrypt and check the messages, events and contacts of a snapshot
    #[command(after_help = example::<Mailbox>("verify", " -s latest"))]
    Verify {
        #[command(flatten)]
        owner: Mailbox,
        #[command(flatten)]
        snapshot: Which,
        /// Check only this share of them, a different one each time
        #[arg(long, value_name = "PERCENT")]
        sample: Option<Percent>,
        #[command(flatten)]
        runner: Runner,
    },
    #[command(flatten)]
    Prune(PruneCommand<Mailbox>),
    #[command(flatten)]
    Delete(DeleteCommand<Mailbox>),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// One file for each message
    Eml,
    /// One file for each folder
    Mbox,
}

impl From<Format> for MailFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Eml => Self::Eml,
            Format::Mbox => Self::Mbox,
        }
    }
}

/// The flags that pick items from a mailbox.
#[derive(Args)]
pub struct Search {
    /// In the subject, the sender, a recipient or the name of an attachment
    #[arg(long, value_name = "TEXT", help_heading = SEARCH)]
    pub mentions: Option<String>,
    /// In the name or address of the sender, or of an event's organiser
    #[arg(long, value_name = "TEXT", help_heading = SEARCH)]
    from: Option<String>,
    /// In the name or address of any recipient, or in an address of a contact
    #[arg(long, value_name = "TEXT", help_heading = SEARCH)]
    to: Option<String>,
    /// In the subject, or in a contact's name
    #[arg(long, value_name = "TEXT", help_heading = SEARCH)]
    subject: Option<String>,
    /// In the name of any attachment
    #[arg(long, value_name = "TEXT", help_heading = SEARCH)]
    attachment: Option<String>,
    /// In or below this folder, such as Inbox/Invoices, /Calendars or /Contacts
    #[arg(short = 'f', long, aliases = PATH_ALIASES, help_heading = SEARCH)]
    path: Option<String>,
    /// Received, or starting, on or after this date or time
    #[arg(long, value_name = "TIME", value_parser = Moment::parse, help_heading = SEARCH)]
    since: Option<Moment>,
    /// Received, or starting, on or before this date or time
    #[arg(long, value_name = "TIME", value_parser = Moment::parse, help_heading = SEARCH)]
    until: Option<Moment>,
    /// With one of these ids, as find shows them
    #[arg(long = "id", value_name = "ID", num_args = 1.., help_heading = SEARCH)]
    ids: Vec<String>,
    /// Also from Recoverable Items, if the snapshot has them
    #[arg(long, help_heading = SEARCH)]
    include_recoverable_items: bool,
}

impl Search {
    /// Returns the conditions as a shell would have to be given them, each after a space. Returns
    /// `None` if it names ids.
    pub fn as_typed(&self) -> Option<String> {
        let flags = [
            ("mentions", self.mentions.as_deref()),
            ("from", self.from.as_deref()),
            ("to", self.to.as_deref()),
            ("subject", self.subject.as_deref()),
            ("attachment", self.attachment.as_deref()),
            ("path", self.path.as_deref()),
            ("since", self.since.as_ref().map(Moment::repeatable)),
            ("until", self.until.as_ref().map(Moment::repeatable)),
        ];
        let given = flags.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        self.ids.is_empty().then(|| given.map(|(flag, value)| flag_with(flag, value)).collect())
    }
}

impl From<Search> for MailSearch {
    fn from(flags: Search) -> Self {
        let mut search = Self::default();
        (search.mentions, search.from, search.to) = (flags.mentions, flags.from, flags.to);
        (search.subject, search.attachment) = (flags.subject, flags.attachment);
        (search.folder, search.ids) = (flags.path, flags.ids);
        search.since = flags.since.map(|moment| moment.start());
        search.until = flags.until.map(|moment| moment.end());
        search.include_recoverable_items = flags.include_recoverable_items;
        search
    }
}
