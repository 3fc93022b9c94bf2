//! Holds, which keep backups from being removed, and acknowledgements of known failures.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Owner;
use crate::error::{Error, Result};

const MAX_REASON_CHARS: usize = 1000;

/// An order to keep all the backups of one user or site. A user's hold covers both their OneDrive
/// and their mailbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hold {
    /// `hold-…`.
    pub hold_id: String,
    /// The user or the site.
    #[serde(flatten)]
    pub owner: Owner,
    /// The user's sign-in name or the site's URL, as it was when the hold was added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Why the backups are kept.
    pub reason: String,
    /// When it was added.
    pub added_at: Timestamp,
    /// Who added it, as `user@machine`.
    pub added_by: String,
}

impl Hold {
    /// The address or URL, or failing that the id.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(self.owner.id())
    }
}

/// A hold that has been added or removed, and how far that has got.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HoldResult {
    /// The hold.
    #[serde(flatten)]
    pub hold: Hold,
    /// The replicas that have been told.
    pub replicas: Vec<String>,
    /// Why a replica that has these backups could not be told, which the next copy to it does. Or
    /// that an erasure came before the hold.
    pub errors: Vec<String>,
}

/// Someone's word that an owner's backups fail for a known reason. Until it expires, the same
/// failure needs no attention. Any other does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acknowledgement {
    /// Why the failure is accepted.
    pub reason: String,
    /// When it needs attention again.
    pub until: Timestamp,
    /// When it was acknowledged.
    pub acknowledged_at: Timestamp,
    /// By whom, as `user@machine`.
    pub acknowledged_by: String,
}

/// Returns a reason without the blanks around it. Fails with `InvalidInput` if it is empty or long.
pub(crate) fn checked_reason(reason: &str) -> Result<String> {
    let reason = reason.trim();
    if reason.is_empty() || reason.chars().count() > MAX_REASON_CHARS {
        return Err(Error::invalid(format!(
            "Give a reason of 1 to {MAX_REASON_CHARS} characters, such as a case number."
        )));
    }
    Ok(reason.to_owned())
}
