//! Giving an item a list of its own that admits nobody who should not read it.

use super::audience::{Audience, may_be_administrator};
use crate::format::AccessList;
use crate::jobs::Step;
use crate::model::AccessRole;
use crate::source::{Inherited, PermissionEntry, SourceError, SourceResult};

/// What closing an item costs in requests for permissions: a link is made and deleted, and the
/// list is read back.
pub const REQUESTS_TO_CLOSE: u64 = 3;
/// The same for an item that keeps the list that it inherited.
pub const REQUESTS_TO_KEEP: u64 = 2;

/// An item that has a list of its own, as that was last read.
pub struct PermissionScope<'a> {
    step: &'a Step<'a>,
    drive: &'a str,
    item: &'a str,
    entries: Vec<PermissionEntry>,
}

impl<'a> PermissionScope<'a> {
    /// Stops an item from inheriting, and reads its list back. Safe to repeat.
    pub async fn make(
        step: &'a Step<'a>,
        drive: &'a str,
        item: &'a str,
        inherited: Inherited,
    ) -> SourceResult<Self> {
        step.target().stop_inheriting(drive, item, inherited).await?;
        Self::read(step, drive, item).await
    }

    /// Reads the list of an item that has one already. Fails if the application may not see it all.
    pub async fn read(step: &'a Step<'a>, drive: &'a str, item: &'a str) -> SourceResult<Self> {
        let entries = step.target().permissions_of_known_item(drive, item).await?;
        let entries = entries.ok_or_else(|| refusal("its permissions cannot be read"))?;
        Ok(Self { step, drive, item, entries })
    }

    /// Returns its grants.
    pub fn list(&self) -> AccessList {
        AccessList::new(self.entries.iter().flat_map(|entry| entry.grants.clone()).collect())
    }

    /// Whether the list has an entry of this id.
    pub fn has_entry(&self, id: &str) -> bool {
        self.entries.iter().any(|entry| entry.id == id)
    }

    /// Whether all on the list may be administrators. They are if the list has been emptied, but
    /// Graph may also copy the inherited one although it is told not to.
    pub fn has_only_owners(&self) -> bool {
        self.entries.iter().flat_map(|entry| &entry.grants).all(may_be_administrator)
    }

    /// Takes everyone but `allowed` off the list and reads it back. Fails if someone else is left.
    pub async fn restrict_to(&mut self, allowed: &Audience) -> SourceResult<()> {
        // An owner cannot be taken off. Failing first leaves a repeat the same list to judge.
        let (list, now) = (self.list(), self.step.now());
        if allowed.outsiders(&list, now).iter().any(|grant| grant.role == AccessRole::Owner) {
            return Err(refusal("it keeps an owner whom Microsoft 365 lets no app remove"));
        }
        self.revoke_all_but(allowed).await?;
        if allowed.outsiders(&self.list(), now).is_empty() {
            Ok(())
        } else {
            Err(refusal("it keeps a grant or a link that cannot be removed"))
        }
    }

    /// Takes everyone but `allowed` off the list, as far as Graph lets it, and reads it back.
    pub async fn revoke_all_but(&mut self, allowed: &Audience) -> SourceResult<()> {
        let mut has_changed = false;
        for entry in &self.entries {
            let is_owner = entry.grants.iter().any(|grant| grant.role == AccessRole::Owner);
            if is_owner || entry.grants.iter().all(|grant| allowed.admits(grant)) {
                continue;
            }
            match self.step.target().revoke(self.drive, self.item, &entry.id).await {
                // The list that is read back shows what has stayed.
                Err(error) if error.is_final() => {}
                outcome => outcome?,
            }
            has_changed = true;
        }
        if has_changed {
            *self = Self::read(self.step, self.drive, self.item).await?;
        }
        Ok(())
    }
}

fn refusal(why: &str) -> SourceError {
    SourceError::Broken(why.to_owned())
}
