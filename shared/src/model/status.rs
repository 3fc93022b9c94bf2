//! How far a backup lags behind the live files.

use jiff::Timestamp;
use serde::ser::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{GraphCost, Owner};

/// What has changed since the last backup. A site's JSON says `libraries` where an owner's says
/// `drives`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BackupStatus {
    /// Whose files.
    pub owner: Owner,
    /// When the newest snapshot was taken.
    pub last_backup_at: Option<Timestamp>,
    /// Its id.
    pub last_snapshot_id: Option<String>,
    /// Each drive or library.
    pub drives: Vec<DriveStatus>,
    /// What it cost in Graph requests to look.
    pub graph_cost: GraphCost,
}

/// What has changed in one drive or library.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DriveStatus {
    /// Its id.
    pub drive_id: String,
    /// Its name.
    pub name: String,
    /// Whether a backup has ever listed it.
    pub has_backup: bool,
    /// Files and folders that differ from the backup, or that it failed to store.
    pub pending_changes: u64,
    /// Why the changes could not be counted.
    pub error: Option<String>,
}

impl DriveStatus {
    /// Whether it is known that a backup would find nothing to do.
    pub fn is_up_to_date(&self) -> bool {
        self.has_backup && self.pending_changes == 0 && self.error.is_none()
    }
}

impl BackupStatus {
    /// Whether every drive or library is up to date.
    pub fn is_up_to_date(&self) -> bool {
        self.drives.iter().all(DriveStatus::is_up_to_date)
    }

    /// The pending changes of all drives or libraries.
    pub fn total_pending_changes(&self) -> u64 {
        self.drives.iter().map(|drive| drive.pending_changes).sum()
    }
}

impl Serialize for BackupStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (id_key, list_key, total_key, name_key) = match self.owner {
            Owner::User(_) => ("owner_id", "drives", "total_drives", "drive_name"),
            Owner::Site(_) => ("site_id", "libraries", "total_libraries", "library_name"),
            Owner::Mailbox(_) => ("mailbox_id", "parts", "total_parts", "part_name"),
        };
        let drives = self.drives.iter().map(|drive| {
            without_nulls(json!({
                "drive_id": drive.drive_id,
                name_key: drive.name,
                "has_backup": drive.has_backup,
                "pending_changes": drive.pending_changes,
                "is_up_to_date": drive.is_up_to_date(),
                "error": drive.error,
            }))
        });
        without_nulls(json!({
            id_key: self.owner.id(),
            "last_backup_at": self.last_backup_at,
            "last_snapshot_id": self.last_snapshot_id,
            total_key: self.drives.len(),
            list_key: drives.collect::<Vec<_>>(),
            "is_up_to_date": self.is_up_to_date(),
            "total_pending_changes": self.total_pending_changes(),
            "graph_cost": self.graph_cost,
        }))
        .serialize(serializer)
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
