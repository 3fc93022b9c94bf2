//! The tenant's record of its drills.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::DrillSummary;

/// More than a year of daily drills.
const KEPT_DRILLS: usize = 400;

/// The drills that have ended, and the folders that drills may have left.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DrillLog {
    /// Newest first.
    pub drills: Vec<DrillSummary>,
    pub folders: Vec<DrillFolderRecord>,
}

/// The folder of one drill in its test account.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DrillFolderRecord {
    pub job_id: String,
    pub began_at: Timestamp,
    pub user_id: String,
    pub is_in_drive: bool,
    pub is_in_mailbox: bool,
}

impl DrillLog {
    /// Adds a drill, unless it is there already.
    pub fn add(&mut self, drill: DrillSummary) {
        self.drills.retain(|it| (&it.job_id, it.began_at) != (&drill.job_id, drill.began_at));
        self.drills.insert(0, drill);
        self.drills.truncate(KEPT_DRILLS);
    }

    /// Adds a folder, unless it is there already.
    pub fn announce(&mut self, folder: DrillFolderRecord) {
        if !self.folders.contains(&folder) {
            self.folders.push(folder);
        }
    }
}
