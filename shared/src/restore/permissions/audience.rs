//! Sets of readers, as far as lists of permissions show them.
//!
//! Graph does not tell who is in a site's groups, so readers are compared by grantee and never by
//! member: a group is only covered by the same group.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::AccessList;
use crate::model::{AccessRole, Grant, GranteeKind, Owner};

/// The grantees who may read something in the site that is restored to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience(BTreeSet<AudienceMember>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct AudienceMember {
    kind: GranteeKind,
    /// `None` for anyone, and for all staff.
    id: Option<String>,
    /// Why they have less than a plain grant to read would give them.
    limits: BTreeSet<AccessLimit>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AccessLimit {
    /// Of all those whom the grant names, only whoever has been given this link gets in.
    Link(Option<u32>),
    Password,
    NoDownload,
}

impl AudienceMember {
    /// Returns `None` for a grantee who cannot be told from others.
    fn of(grant: &Grant) -> Option<Self> {
        let (kind, id) = grant.grantee.identity();
        let is_everyone = matches!(kind, GranteeKind::Anyone | GranteeKind::AllStaff);
        if id.is_none() && !is_everyone {
            return None;
        }
        let link = grant.link.unwrap_or_default();
        let limits = [
            (AccessLimit::Link(link.fingerprint), is_everyone && grant.link.is_some()),
            (AccessLimit::Password, link.has_password),
            (AccessLimit::NoDownload, link.prevents_download || grant.role == AccessRole::Other),
        ];
        let limits = limits.into_iter().filter(|(_, applies)| *applies).map(|(limit, _)| limit);
        Some(Self { kind, id, limits: limits.collect() })
    }
}

impl Audience {
    /// Returns those whom a list admits at the time `now`.
    pub fn of(list: &AccessList, now: Timestamp) -> Self {
        let in_force = list.grants().iter().filter(|grant| !grant.has_expired(now));
        Self(in_force.filter_map(AudienceMember::of).collect())
    }

    /// Returns the user whose drive it is, or nobody for a site.
    pub fn owner_of(target: &Owner) -> Self {
        let Owner::User(id) = target else { return Self::default() };
        let id = Some(id.to_lowercase());
        Self([AudienceMember { kind: GranteeKind::User, id, limits: BTreeSet::new() }].into())
    }

    /// Drops the grantees whose names stand for other people in another site.
    pub fn in_another_site(mut self) -> Self {
        self.0.retain(|it| !matches!(it.kind, GranteeKind::SiteGroup | GranteeKind::Other));
        self
    }

    /// Returns those who are in either.
    pub fn union(mut self, other: &Self) -> Self {
        self.0.extend(other.0.iter().cloned());
        self
    }

    /// Returns those who are in both, each with the lesser access.
    pub fn intersection(&self, other: &Self) -> Self {
        let in_both = self.0.union(&other.0).filter(|it| self.covers(it) && other.covers(it));
        Self(in_both.cloned().collect())
    }

    /// Whether a grant gives nobody more to read than this audience has.
    pub fn admits(&self, grant: &Grant) -> bool {
        AudienceMember::of(grant).is_some_and(|reader| self.covers(&reader))
    }

    /// Returns the grants of a list that let in someone else.
    pub fn outsiders<'a>(&self, list: &'a AccessList, now: Timestamp) -> Vec<&'a Grant> {
        let is_outsider = |grant: &&Grant| !grant.has_expired(now) && !self.admits(grant);
        list.grants().iter().filter(is_outsider).collect()
    }

    fn covers(&self, reader: &AudienceMember) -> bool {
        let unlimited = AudienceMember { limits: BTreeSet::new(), ..reader.clone() };
        self.0
            .range(unlimited..)
            .take_while(|ours| ours.kind == reader.kind && ours.id == reader.id)
            .any(|ours| ours.limits.is_subset(&reader.limits))
    }
}

/// Whether a grant may be that of a site's administrator, who is listed as an owner of every item
/// and cannot be kept out. A site's own groups are never administrators.
pub fn may_be_administrator(grant: &Grant) -> bool {
    grant.role == AccessRole::Owner && grant.grantee.kind != GranteeKind::SiteGroup
}
