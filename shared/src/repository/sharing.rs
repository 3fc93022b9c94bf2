//! Finding the permissions that were in force for an item.

use std::collections::BTreeSet;

use super::Repository;
use crate::error::Result;
use crate::format::{AccessList, DriveSharing, DriveTree, Record, Sharing};

/// The list that was in force for an item.
#[derive(Debug, Clone)]
pub struct ListInForce {
    /// The item whose own list it is: that item, a folder above it, or the root.
    pub scope_id: String,
    pub list: AccessList,
    /// Whether the list may have changed, and the backup could not read it again.
    pub is_outdated: bool,
}

impl Repository {
    /// Returns the list that was in force for an item or the root, or `None` if that is unknown. It
    /// reads the item's record and those of the folders above it, as far as the first that does not
    /// inherit.
    pub async fn list_in_force(
        &self,
        drive: &DriveTree,
        item_id: &str,
    ) -> Result<Option<ListInForce>> {
        let Some(of_drive) = &drive.sharing else { return Ok(None) };
        let (mut id, mut passed) = (item_id.to_owned(), BTreeSet::new());
        let sharing = loop {
            if id == drive.root_id {
                break of_drive.root.clone();
            }
            match self.tree(drive.root_page).get(&id).await? {
                Some(record) if record.sharing != Sharing::Inherited => break record.sharing,
                Some(record) if passed.insert(id) => id = record.parent_id,
                _ => return Ok(None),
            }
        };
        let Some(list) = sharing.list().cloned() else { return Ok(None) };
        if id != item_id && !of_drive.trusts_inheritance() && list.can_be_narrowed() {
            return Ok(None);
        }
        Ok(Some(ListInForce { scope_id: id, list, is_outdated: sharing.is_pending() }))
    }

    /// As [`Self::list_in_force`], for an item whose record is at hand.
    pub async fn list_in_force_for(
        &self,
        drive: &DriveTree,
        record: &Record,
    ) -> Result<Option<ListInForce>> {
        let is_trusted = drive.sharing.as_ref().is_some_and(DriveSharing::trusts_inheritance);
        let inherits = record.sharing == Sharing::Inherited && is_trusted;
        self.list_in_force(drive, if inherits { &record.parent_id } else { &record.id }).await
    }
}
