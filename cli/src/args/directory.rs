//! Listing a tenant's users and sites, and choosing among them.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use svc_shared::{OwnerPattern, Selection, Workload};

use super::Tenant;

#[derive(Args)]
pub struct ListUsers {
    #[command(flatten)]
    pub patterns: Patterns,
    #[command(flatten)]
    pub tenant: Tenant,
}

/// The flags that select users and sites by pattern.
#[derive(Args)]
pub struct Patterns {
    /// Only the users and sites that match, such as '*@example.com' or '/sites/hr-*'; may be
    /// repeated
    #[arg(long, value_name = "PATTERN")]
    pub include: Vec<OwnerPattern>,
    /// Leave out the users and sites that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<OwnerPattern>,
}

impl From<Patterns> for Selection {
    fn from(patterns: Patterns) -> Self {
        Self::new(patterns.include, patterns.exclude)
    }
}

/// The flag that selects kinds of data.
#[derive(Args)]
pub struct Workloads {
    /// Only these kinds of data, joined by commas [default: as registered, or all]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = workload())]
    pub workloads: Vec<Workload>,
}

/// Parses the name of a workload.
pub(super) fn workload() -> impl TypedValueParser<Value = Workload> {
    PossibleValuesParser::new(Workload::ALL.map(Workload::name))
        .try_map(|name| serde_json::from_value::<Workload>(name.into()))
}

/// The flags by which a command for the whole tenant names one OneDrive, mailbox or site.
#[derive(Args)]
#[group(id = "whose", multiple = false)]
pub struct Whose {
    /// This user's OneDrive, by address or directory object id
    #[arg(short, long, value_name = "USER")]
    owner: Option<String>,
    /// This user's mailbox, by address or directory object id
    #[arg(long, value_name = "USER")]
    mailbox: Option<String>,
    /// This site, by URL or id
    #[arg(long)]
    site: Option<String>,
}

impl Whose {
    /// Returns the one that was named, if any was.
    pub fn subject(self) -> Option<(Workload, String)> {
        let Self { owner, mailbox, site } = self;
        let named = [(Workload::Drive, owner), (Workload::Mail, mailbox), (Workload::Site, site)];
        named.into_iter().find_map(|(workload, name)| Some((workload, name?)))
    }
}
