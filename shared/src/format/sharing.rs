//! What a tree knows of permissions. Only a scope, an item with its own list, stores one.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{AccessRole, Grant};
use crate::util::is_default;

/// Where an item's permissions come from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// Nothing was recorded, as by release 0.1. It must never be taken to inherit.
    #[default]
    Unknown,
    Inherited,
    Own(AccessList),
    /// It may have its own list, which is still to be read.
    Pending {
        /// The list that it had when it was last read.
        #[serde(skip_serializing_if = "Option::is_none")]
        last: Option<AccessList>,
        /// Whether it inherits if its list turns out to be its parent's.
        #[serde(default, skip_serializing_if = "is_default")]
        may_inherit: bool,
    },
}

impl Sharing {
    /// Returns the item's own list, as it was last read.
    pub fn list(&self) -> Option<&AccessList> {
        match self {
            Self::Own(list) => Some(list),
            Self::Pending { last, .. } => last.as_ref(),
            Self::Unknown | Self::Inherited => None,
        }
    }

    /// Whether it has its own list, or may have.
    pub fn is_scope(&self) -> bool {
        matches!(self, Self::Own(_) | Self::Pending { .. })
    }

    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending { .. })
    }

    /// Returns the same item's sharing, marked as still to be read.
    pub fn to_pending(&self, may_inherit: bool) -> Self {
        Self::Pending { last: self.list().cloned(), may_inherit }
    }
}

/// All the grants that are in force for an item, in a fixed order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AccessList(Vec<Grant>);

impl AccessList {
    pub fn new(mut grants: Vec<Grant>) -> Self {
        grants.sort();
        grants.dedup();
        Self(grants)
    }

    pub fn grants(&self) -> &[Grant] {
        &self.0
    }

    /// Returns the grants that `other` lacks, going by grantee, role and terms. A new name or
    /// address is no difference.
    pub fn not_in(&self, other: &Self) -> Vec<Grant> {
        let key =
            |grant: &Grant| (grant.grantee.identity(), grant.role, grant.link, grant.expires_at);
        let theirs: BTreeSet<_> = other.0.iter().map(key).collect();
        self.0.iter().filter(|grant| !theirs.contains(&key(grant))).cloned().collect()
    }

    pub fn is_same_access(&self, other: &Self) -> bool {
        self.not_in(other).is_empty() && other.not_in(self).is_empty()
    }

    /// Whether it admits anyone but owners.
    pub fn is_shared(&self) -> bool {
        self.0.iter().any(|grant| grant.role != AccessRole::Owner)
    }

    /// Whether an item below it could have fewer readers. Every list has an administrator, but a
    /// second owner need not be one.
    pub fn can_be_narrowed(&self) -> bool {
        self.is_shared() || self.0.len() > 1
    }
}

/// What is recorded of the sharing of a drive as a whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DriveSharing {
    /// That of the root, which has no record. It never inherits.
    pub root: Sharing,
    /// When the drive was last listed in full.
    pub listed_at: Timestamp,
    /// Whether delta has reported changes of sharing alone since then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows_changes: bool,
    /// Whether delta has failed to tell scopes from other items. One that seems to inherit may then
    /// be closed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scopes_are_unclear: bool,
    /// Whether an item that delta has not marked as a scope has been seen to inherit a shared list.
    /// Where delta ignores the request for those marks, the unmarked items are the closed ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inheritance_is_confirmed: bool,
}

impl DriveSharing {
    /// Whether an item that is recorded as inheriting a shared list can be taken to do so.
    pub fn trusts_inheritance(&self) -> bool {
        !self.scopes_are_unclear && (self.follows_changes || self.inheritance_is_confirmed)
    }
}
