//! Tenants, workloads, and the users and sites that own files.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A Microsoft 365 tenant's id, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TenantId(String);

impl TenantId {
    /// Lower-cases and checks an id, which becomes part of a bucket name, a secret's name and the
    /// key derivation. Fails with `InvalidInput` if it is malformed.
    pub fn new(id: &str) -> Result<Self> {
        let id = id.trim().to_ascii_lowercase();
        let well_formed = id.len() <= 59
            && id
                .split(['.', '-'])
                .all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric()));
        if !well_formed {
            return Err(Error::invalid(format!(
                "{id:?} is not a tenant id. Use the Directory (tenant) ID shown on the app \
                 registration."
            )));
        }
        Ok(Self(id))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TenantId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self> {
        Self::new(&id)
    }
}

impl fmt::Display for TenantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The kind of thing that is backed up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Workload {
    /// The drives of one OneDrive user.
    Drive,
    /// The document libraries of one SharePoint site.
    Site,
    /// The mail, calendars and contacts of one user, or of a shared or room mailbox.
    Mail,
}

impl Workload {
    /// Every workload, in the order of their names. No part of the SDK, since the list may grow.
    #[doc(hidden)]
    pub const ALL: [Self; 3] = [Self::Drive, Self::Mail, Self::Site];

    /// `drive`, `site` or `mail`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Drive => "drive",
            Self::Site => "site",
            Self::Mail => "mail",
        }
    }

    /// Whether its items have older versions, and so each an index.
    pub(crate) fn has_versions(self) -> bool {
        self != Self::Mail
    }

    /// Whether its items have permissions that are backed up.
    pub(crate) fn has_sharing(self) -> bool {
        self != Self::Mail
    }

    /// Whether a listing gives an item's exact size, so that a download can be checked against it.
    pub(crate) fn lists_sizes(self) -> bool {
        self != Self::Mail
    }

    /// Whether only a look-up by id proves a deletion. Otherwise only the feed of changes does.
    pub(crate) fn looks_up_deletions(self) -> bool {
        self == Self::Mail
    }

    /// Whether each owner has a few connections of its own, in place of the tenant's budget.
    pub(crate) fn is_limited_by_owner(self) -> bool {
        self == Self::Mail
    }

    /// Returns `owner`, `site` or `mailbox`, which is what messages call the owner in this workload.
    pub(crate) fn owner_noun(self) -> &'static str {
        match self {
            Self::Drive => "owner",
            Self::Site => "site",
            Self::Mail => "mailbox",
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A user, a site or a mailbox, by its id in lower case. In JSON it is an `owner_id`, a `site_id`
/// or a `mailbox_id` field.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Owner {
    /// A user's directory object id.
    #[serde(rename = "owner_id")]
    User(String),
    /// A site's id: `hostname,guid,guid`.
    #[serde(rename = "site_id")]
    Site(String),
    /// The directory object id of a mailbox's user.
    #[serde(rename = "mailbox_id")]
    Mailbox(String),
}

impl Owner {
    /// Makes the owner that has this id in a workload. The id is lower-cased.
    pub(crate) fn new(workload: Workload, id: &str) -> Self {
        let id = id.to_lowercase();
        match workload {
            Workload::Drive => Self::User(id),
            Workload::Site => Self::Site(id),
            Workload::Mail => Self::Mailbox(id),
        }
    }

    /// The workload that this owner's files belong to.
    pub fn workload(&self) -> Workload {
        match self {
            Self::User(_) => Workload::Drive,
            Self::Site(_) => Workload::Site,
            Self::Mailbox(_) => Workload::Mail,
        }
    }

    /// The id as text.
    pub fn id(&self) -> &str {
        match self {
            Self::User(id) | Self::Site(id) | Self::Mailbox(id) => id,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.workload().owner_noun(), self.id())
    }
}
