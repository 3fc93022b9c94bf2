//! What the planner has decided about the permissions of one item.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::audience::{Audience, may_be_administrator};
use super::close::REQUESTS_TO_CLOSE;
use super::regrant::Regrant;
use crate::format::AccessList;
use crate::model::{ClosedItem, ClosedReason, ItemKind};
use crate::restore::stats::{Count, RestoreStats};
use crate::source::{Inherited, SourceError};

/// By default the item inherits from its folder, and may overwrite any file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ItemProtection {
    /// Why the item may not inherit, if it may not.
    pub close: Option<ClosedReason>,
    /// What becomes of the list that it would inherit.
    pub inherited: Inherited,
    /// Who may read it, besides administrators. `None` if nothing has to be checked.
    pub allowed: Option<Audience>,
    /// Whether the item itself is still there, and admits someone whom the snapshot did not.
    pub is_wider_now: bool,
    pub regrant: Option<Regrant>,
    /// Whether its folder admits someone who is no administrator, and whom closing must take off.
    pub loses_a_reader: bool,
    /// Whether it inherits a shared list because of what the live lists said when it was planned.
    pub rests_on_live_lists: bool,
}

impl ItemProtection {
    /// Whether the item's folder would show it to someone new.
    pub fn must_close(&self) -> bool {
        self.close.is_some()
    }

    /// Whether a new item has to be closed, or to be given grants.
    pub fn needs_own_list(&self, now: Timestamp) -> bool {
        self.must_close()
            || self
                .regrant
                .as_ref()
                .is_some_and(|it| !it.invitations(&it.starts_as, now).is_empty())
    }

    /// Returns how many requests for permissions it takes to give a new item its list.
    pub fn requests(&self, now: Timestamp) -> u64 {
        let closing = if self.must_close() { REQUESTS_TO_CLOSE } else { 0 };
        let invitations = self.regrant.as_ref().map(|it| it.invitations(&it.starts_as, now).len());
        match invitations {
            None => closing,
            Some(0) => closing + 1,
            Some(invitations) => closing + 2 + invitations as u64,
        }
    }

    /// Lists an item as closed if it had to be, unless its `list` has since been given grants.
    pub fn report_closed(
        &self,
        stats: &mut RestoreStats,
        (kind, path): (ItemKind, &str),
        list: Option<&AccessList>,
    ) {
        let is_closed = list.is_none_or(|list| list.grants().iter().all(may_be_administrator));
        if let Some(reason) = self.close
            && is_closed
        {
            stats.count(Count::Closed, 1);
            stats.closed.push(ClosedItem { path: path.to_owned(), kind, reason });
        }
    }

    /// Reports what a dry run expects of a new item, and returns the list that it would be given.
    pub fn foresee(
        &self,
        stats: &mut RestoreStats,
        (kind, path): (ItemKind, &str),
        now: Timestamp,
    ) -> Option<AccessList> {
        let list = self.regrant.as_ref().map(|regrant| regrant.expected_list(now));
        if let Some(regrant) = &self.regrant {
            stats.note_differences(regrant.compare(list.as_ref(), path, now));
        }
        self.report_closed(stats, (kind, path), list.as_ref());
        stats.count(Count::ForeseenPermissions, self.requests(now));
        list
    }
}

/// Returns the error of an item that is not restored because it cannot be closed. An error that
/// concerns more than this item is passed on.
pub fn held_back(cause: SourceError) -> SourceError {
    let lacks_permission = cause.refusal().is_some_and(|it| it.has_code("accessDenied"));
    if !cause.is_local() || lacks_permission {
        return cause;
    }
    SourceError::Broken(format!(
        "it is held back, since its folder would show it to more people and it cannot be closed \
         ({cause}). Restore it to a folder that they cannot read, or use `--sharing inherit`"
    ))
}
