//! Giving recorded grants back, and reporting where a live list differs from a recorded one.
//!
//! Only people and directory groups are invited, by their ids and without mail. No link is made.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::audience::may_be_administrator;
use super::lists::read_list;
use crate::format::AccessList;
use crate::jobs::Step;
use crate::model::{AccessRole, DifferenceKind, Grant, GranteeKind, SharingDifference};
use crate::source::SourceResult;

/// After so many refused invitations to one item, no more are tried.
const MAX_REFUSALS: usize = 20;

/// The list that an item had in its snapshot, which it is to have again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Regrant {
    /// The id, in the snapshot, of the item whose own list it was.
    pub scope_id: String,
    /// Whether that is the item itself.
    pub is_own: bool,
    pub list: AccessList,
    /// What the item's list is expected to be before anyone is invited.
    pub starts_as: AccessList,
    /// Whether the item stays in its site, so that the site's own groups are the same people.
    pub is_same_site: bool,
}

impl Regrant {
    /// Returns the grants that an item with the list `live` lacks and can be given, users first:
    /// Graph drops a user's grant if a group of theirs has the role already.
    pub fn invitations(&self, live: &AccessList, now: Timestamp) -> Vec<&Grant> {
        let mut missing = self.missing(live);
        missing.retain(|grant| why_not_granted(grant, now).is_none());
        missing.sort_by_key(|grant| grant.grantee.kind == GranteeKind::Group);
        missing
    }

    /// Invites those whom an item lacks, reads its list back, and returns what still differs.
    /// Safe to repeat. A grant on a folder also reaches the closed items below it, so a folder has
    /// to be empty.
    pub async fn apply(
        &self,
        step: &Step<'_>,
        drive: &str,
        item: &str,
        path: &str,
    ) -> SourceResult<(Option<AccessList>, Vec<SharingDifference>)> {
        let mut live = read_list(step, drive, item).await?;
        let invitations = match &live {
            Some(live) => self.invitations(live, step.now()),
            None => Vec::new(),
        };
        let mut refusals = BTreeMap::new();
        let mut last_refusal = None;
        for grant in &invitations {
            // A wait makes this start over, so what has failed must stay cheap to repeat.
            if let Some(reason) = &last_refusal {
                refusals.insert(*grant, format!("it was not tried, since {reason}"));
                continue;
            }
            match step.target().invite(drive, item, grant).await {
                Err(error) if error.is_local() => {
                    let reason = format!("Microsoft 365 refused a grant ({error})");
                    if !error.is_final() || refusals.len() >= MAX_REFUSALS {
                        last_refusal = Some(reason.clone());
                    }
                    refusals.insert(*grant, reason);
                }
                outcome => outcome?,
            }
        }
        if !invitations.is_empty() {
            live = read_list(step, drive, item).await?;
        }
        let differences = self.differences(live.as_ref(), path, step.now(), |grant| {
            let dropped = "Microsoft 365 took the grant and did not make it, as it does where a \
                           group of theirs has the role";
            refusals.get(grant).cloned().unwrap_or_else(|| dropped.to_owned())
        });
        Ok((live, differences))
    }

    /// Returns how the list of an item that the job has not made differs. Nothing is changed.
    pub fn compare(
        &self,
        live: Option<&AccessList>,
        path: &str,
        now: Timestamp,
    ) -> Vec<SharingDifference> {
        let reason = "the item was there already, and its sharing is left alone";
        self.differences(live, path, now, |_| reason.to_owned())
    }

    /// Returns the list that a new item gets if every invitation is accepted.
    pub fn expected_list(&self, now: Timestamp) -> AccessList {
        let mut grants = self.starts_as.grants().to_vec();
        grants.extend(self.invitations(&self.starts_as, now).into_iter().cloned());
        AccessList::new(grants)
    }

    fn differences(
        &self,
        live: Option<&AccessList>,
        path: &str,
        now: Timestamp,
        why_missing: impl Fn(&Grant) -> String,
    ) -> Vec<SharingDifference> {
        let difference = |kind, grant: &Grant, reason| SharingDifference {
            path: path.to_owned(),
            kind,
            grant: grant.clone(),
            reason,
        };
        let Some(live) = live else {
            let reason = "the item's permissions cannot be read";
            let grants = self.list.grants().iter();
            return grants
                .map(|it| difference(DifferenceKind::Missing, it, reason.into()))
                .collect();
        };
        let mut differences = Vec::new();
        for grant in self.missing(live) {
            let reason = why_not_granted(grant, now).map_or_else(|| why_missing(grant), Into::into);
            differences.push(difference(DifferenceKind::Missing, grant, reason));
        }
        for grant in live.grants() {
            if !may_be_administrator(grant) && !self.includes(&self.list, grant) {
                let reason = "the snapshot does not have this grant".to_owned();
                differences.push(difference(DifferenceKind::Extra, grant, reason));
            }
        }
        differences
    }

    fn missing(&self, live: &AccessList) -> Vec<&Grant> {
        self.list.grants().iter().filter(|grant| !self.includes(live, grant)).collect()
    }

    /// A link for chosen people comes back as a grant to each of them, so those count as the same.
    fn includes(&self, list: &AccessList, grant: &Grant) -> bool {
        let identity = grant.grantee.identity();
        if identity.0 == GranteeKind::SiteGroup && !self.is_same_site {
            return false;
        }
        list.grants().iter().any(|it| it.role == grant.role && it.grantee.identity() == identity)
    }
}

/// Returns why svc does not make a grant, if it does not. Each would give more than was recorded,
/// or is beyond what Graph lets an app do.
fn why_not_granted(grant: &Grant, now: Timestamp) -> Option<&'static str> {
    let link = grant.link.unwrap_or_default();
    let reason = match grant.grantee.kind {
        _ if grant.has_expired(now) => "it has expired",
        GranteeKind::Anyone => "svc makes no anonymous link",
        GranteeKind::AllStaff => "svc shares nothing with the whole organisation",
        _ if grant.role == AccessRole::Owner => "Graph lets no app make an owner",
        _ if grant.role == AccessRole::Other => "Graph has no role for its permission level",
        GranteeKind::SiteGroup => "Graph lets no app share with a site's own groups",
        GranteeKind::GroupOwners => "a grant to a group's owners would admit all its members",
        GranteeKind::Application | GranteeKind::Other => "svc only shares with people and groups",
        _ if grant.grantee.id.is_none() => "they are not in the directory",
        _ if grant.expires_at.is_some() || link.prevents_download || link.has_password => {
            "a grant cannot have its expiry, password or block on downloads"
        }
        _ => return None,
    };
    Some(reason)
}
