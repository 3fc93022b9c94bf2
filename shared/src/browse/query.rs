//! What a search of all snapshots looks for: files by a pattern, or mail by its conditions.

use std::borrow::Cow;

use super::mail::{MailFilter, folder_of, tree_of};
use super::pattern::Pattern;
use crate::error::{Error, Result};
use crate::format::Record;
use crate::model::MailSearch;
use crate::repository::{DriveSelection, Repository};

/// An item has to pass both [`Self::matches_record`] and [`Self::matches_path`].
#[derive(Clone)]
pub enum Query {
    Files(Pattern),
    Mail(Box<MailFilter>),
}

impl Query {
    /// Prepares a search of a mailbox, which also looks in Recoverable Items. Fails with
    /// `InvalidInput` if it has no condition.
    pub fn of_mail(search: &MailSearch) -> Result<Self> {
        let filter = MailFilter::new(search);
        if !filter.is_about_items() && !filter.is_about_folders() {
            return Err(Error::invalid(
                "There is nothing to look for. Give a text, or a sender, a recipient, a subject, \
                 an attachment, a folder or a date.",
            ));
        }
        Ok(Self::Mail(Box::new(filter)))
    }

    /// Returns the query for one state of a drive, whose folders may have other names than now.
    pub(super) async fn in_drive(
        &self,
        repository: &Repository,
        selection: &DriveSelection,
    ) -> Result<Cow<'_, Self>> {
        Ok(match self {
            Self::Mail(filter) if filter.is_about_folders() => {
                let filter = filter.clone().with_roles_in(repository, &selection.tree).await?;
                Cow::Owned(Self::Mail(Box::new(filter)))
            }
            _ => Cow::Borrowed(self),
        })
    }

    /// Whether an item can come to match because a folder above it has moved.
    pub(super) fn is_about_folders(&self) -> bool {
        match self {
            Self::Files(pattern) => pattern.is_about_folders(),
            Self::Mail(filter) => filter.is_about_folders(),
        }
    }

    /// Whether all that needs no path matches. A path takes requests to work out.
    pub(super) fn matches_record(&self, record: &Record) -> bool {
        match self {
            Self::Files(pattern) => pattern.matches_record(record),
            Self::Mail(filter) => filter.matches_item(record),
        }
    }

    /// Whether the folders of an item's path in its drive match.
    pub(super) fn matches_path(&self, selection: &DriveSelection, path: &str) -> bool {
        match self {
            Self::Files(pattern) => {
                pattern.matches_folders_of(path)
                    || pattern.matches_folders_of(&selection.path(path))
            }
            Self::Mail(filter) => {
                filter.is_within_folder(tree_of(&selection.tree), folder_of(path))
            }
        }
    }
}
