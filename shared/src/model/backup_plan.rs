//! What a backup of a whole tenant would cover.

use serde::{Deserialize, Serialize};

use super::{Owner, TenantId};

/// What a backup of a whole tenant would cover.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackupAllPlan {
    /// The tenant.
    pub tenant_id: TenantId,
    /// The OneDrives, the mailboxes and the sites, each sorted by name.
    pub owners: Vec<PlannedOwner>,
    /// Why someone may be missing.
    pub errors: Vec<String>,
    /// What would not be covered, without affecting health.
    pub warnings: Vec<String>,
}

/// A OneDrive, a mailbox or a site that would be backed up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedOwner {
    /// Whose data.
    #[serde(flatten)]
    pub owner: Owner,
    /// The user's address or the site's URL, or else the id.
    pub name: String,
    /// Whether it has no snapshot yet.
    pub is_first: bool,
}
