//! The operations on mailboxes.

use std::ops::Deref;

use super::Files;
use super::files::wrong_report;
use crate::browse::{self, Query};
use crate::error::Result;
use crate::model::{BackupOptions, BackupResult, FindResult, MailSearch};

/// The operations on mailboxes, each named by its user's address or object id. Most are those of
/// [`Files`], whose results count messages, events and contacts as files. Mail has no versions, no
/// sharing and no rollback.
#[derive(Debug, Clone, Copy)]
pub struct Mail<'a>(pub(super) Files<'a>);

impl<'a> Deref for Mail<'a> {
    type Target = Files<'a>;

    fn deref(&self) -> &Files<'a> {
        &self.0
    }
}

impl Mail<'_> {
    /// Backs up a mailbox's mail, calendars and contacts.
    pub async fn backup(&self, owner: &str, options: BackupOptions) -> Result<BackupResult> {
        self.0.backup(owner, options).await?.pop().ok_or_else(wrong_report)
    }

    /// Searches every snapshot, and its Recoverable Items too, without reading a message. Fails
    /// with `InvalidInput` if the search has no condition.
    pub async fn find(&self, owner: &str, search: &MailSearch) -> Result<FindResult> {
        let query = Query::of_mail(search)?;
        browse::find(&self.open(owner).await?, &query).await
    }
}
