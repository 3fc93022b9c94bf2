//! The few flags in which `svc drive`, `svc site` and `svc mail` differ.

use std::convert::Infallible;
use std::path::PathBuf;

use clap::{Arg, Args, Subcommand};
use svc_shared::{BackupOptions, TenantId, Workload};

use super::Patterns;

/// The flags that name a user, a site or a mailbox. Its associated types are the other flags that depend on
/// the workload.
pub trait WorkloadFlags: Args {
    const WORKLOAD: Workload;
    /// How the examples in the help name an owner.
    const EXAMPLE: &str;
    /// What a backup covers.
    type Scope: Args + Into<BackupOptions>;
    /// Who else may receive a restore.
    type Target: Args + Into<RestoreTarget>;
    /// The command that lists them, if it is in this group. Users have `svc list-users`.
    type List: Subcommand + Into<Patterns>;

    /// Returns the address, URL or id as it was typed.
    fn into_owner(self) -> String;
}

/// Where the flags of any workload say that a restore goes.
pub struct RestoreTarget {
    /// The user, site or mailbox, as it was typed.
    pub owner: Option<String>,
    /// Each library of the snapshot that is mapped, and the name of the one that it goes into.
    pub libraries: Vec<(String, String)>,
    /// The tenant that it is in.
    pub tenant: TargetTenant,
}

/// The flags that name another tenant as the one that a restore goes to.
#[derive(Args)]
pub struct TargetTenant {
    /// Restore into another tenant, whose tenant_id, client_id and secret are in this file like
    /// svc.config.json. The tenant that was backed up is not contacted
    #[arg(long, value_name = "FILE")]
    pub target_config: Option<PathBuf>,
    /// With --queue: restore into this other tenant, which is registered in the stack
    #[arg(long, value_name = "ID", value_parser = TenantId::new, conflicts_with = "target_config")]
    pub target_tenant: Option<TenantId>,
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
    #[command(flatten)]
    other_tenant: TargetTenant,
}

impl WorkloadFlags for Drive {
    const WORKLOAD: Workload = Workload::Drive;
    const EXAMPLE: &str = "-o ada@example.com";
    type Scope = DriveScope;
    type Target = DriveTarget;
    type List = Infallible;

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

impl From<DriveTarget> for RestoreTarget {
    fn from(target: DriveTarget) -> Self {
        Self { owner: target.target_owner, libraries: Vec::new(), tenant: target.other_tenant }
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
    /// Restore into this site instead. Libraries that it lacks are made, if the app may
    #[arg(long, value_name = "SITE")]
    target_site: Option<String>,
    /// Restore the snapshot's library OLD into the library NEW. May be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_mapping)]
    library: Vec<(String, String)>,
    #[command(flatten)]
    other_tenant: TargetTenant,
}

fn parse_mapping(text: &str) -> Result<(String, String), &'static str> {
    let (old, new) =
        text.split_once('=').ok_or("give two libraries' names, as in Plans=Archive")?;
    Ok((old.to_owned(), new.to_owned()))
}

#[derive(Subcommand)]
pub enum SiteList {
    /// List the tenant's sites and subsites
    #[command(after_help = super::example("site list"))]
    List(Patterns),
}

impl WorkloadFlags for Site {
    const WORKLOAD: Workload = Workload::Site;
    const EXAMPLE: &str = "--site https://example.sharepoint.com/sites/finance";
    type Scope = SiteScope;
    type Target = SiteTarget;
    type List = SiteList;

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

impl From<SiteTarget> for RestoreTarget {
    fn from(target: SiteTarget) -> Self {
        Self { owner: target.target_site, libraries: target.library, tenant: target.other_tenant }
    }
}

impl From<SiteList> for Patterns {
    fn from(SiteList::List(patterns): SiteList) -> Self {
        patterns
    }
}

#[derive(Args)]
pub struct Mailbox {
    /// The mailbox's address, or its user's directory object id
    #[arg(short, long, value_name = "USER")]
    owner: String,
}

#[derive(Args)]
pub struct MailboxScope {
    /// Also back up the deleted mail that Exchange still keeps
    #[arg(long)]
    include_recoverable_items: bool,
}

#[derive(Args)]
pub struct MailboxTarget {
    /// Restore into this mailbox instead
    #[arg(long, value_name = "USER")]
    target_owner: Option<String>,
    #[command(flatten)]
    other_tenant: TargetTenant,
}

impl WorkloadFlags for Mailbox {
    const WORKLOAD: Workload = Workload::Mail;
    const EXAMPLE: &str = "-o ada@example.com";
    type Scope = MailboxScope;
    type Target = MailboxTarget;
    type List = Infallible;

    fn into_owner(self) -> String {
        self.owner
    }
}

impl From<MailboxScope> for BackupOptions {
    fn from(scope: MailboxScope) -> Self {
        let mut options = Self::default();
        options.include_recoverable_items = scope.include_recoverable_items;
        options
    }
}

impl From<MailboxTarget> for RestoreTarget {
    fn from(target: MailboxTarget) -> Self {
        Self { owner: target.target_owner, libraries: Vec::new(), tenant: target.other_tenant }
    }
}

impl From<Infallible> for Patterns {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

/// Returns the help's example for a command that is about one owner or site.
pub fn example<W: WorkloadFlags>(command: &str, flags: &str) -> String {
    super::example(&format!("{} {command} {}{flags}", W::WORKLOAD, W::EXAMPLE))
}

/// Returns a function that keeps a flag about versions out of the help for mail, which has none.
pub fn only_with_versions<W: WorkloadFlags>() -> impl Fn(Arg) -> Arg {
    |flag| flag.hide(W::WORKLOAD == Workload::Mail)
}
