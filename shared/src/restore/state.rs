//! The checkpoint of a restore or a verification, and the work that it hands out.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};
use crate::graph::FileSystemInfo;
use crate::jobs::Weighed;
use crate::model::{Conflict, FileProblem, extend_listed};
use crate::repository::{Content, DriveTree, Scope, Walk};

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub snapshot_id: String,
    pub scope: Option<Scope>,
    pub drives: Vec<DriveTree>,
    pub goal: Goal,
    pub position: Position,
    /// How many pages have been planned, and how many of those are in the tally.
    pub pages: u32,
    pub tallied: u32,
    pub tally: Tally,
}

impl Reading {
    pub fn is_planned(&self) -> bool {
        self.position.drive >= self.drives.len()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    Verify,
    Restore(Destination),
}

#[derive(Serialize, Deserialize)]
pub struct Destination {
    pub target_id: String,
    /// The path of the folder that is restored into. Empty for the root.
    pub folder: String,
    pub conflict: Conflict,
    /// For each drive of the snapshot, where it goes, or why it can go nowhere.
    pub drives: Vec<Result<DriveTarget, String>>,
}

#[derive(Serialize, Deserialize)]
pub struct DriveTarget {
    pub drive_id: String,
    /// A folder of its own, where several drives are restored into one.
    pub subfolder: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub drive: usize,
    pub walk: Option<Walk<Landing>>,
}

/// What becomes of the files of a folder.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Landing {
    Checked,
    Uploaded(Parent),
    /// The folder could not be made.
    Refused(Setback),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parent {
    pub drive_id: String,
    pub folder_id: String,
    pub conflict: Conflict,
}

/// Why a file is not restored, or not intact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setback {
    pub reason: String,
    /// Nothing failed, but the file cannot be restored as things stand.
    pub is_skip: bool,
}

impl Setback {
    pub fn error(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_skip: false }
    }
}

/// Whether an error is the fault of one file's objects. One flipped bit can pass for a newer format.
pub fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::UnsupportedVersion)
}

/// One file's work.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub drive_id: String,
    pub file_id: String,
    pub name: String,
    pub path: String,
    pub content: Content,
    pub times: FileSystemInfo,
    /// `None` for a verification.
    pub parent: Option<Parent>,
}

impl Weighed for Delivery {
    fn bytes(&self) -> u64 {
        self.content.size
    }
}

impl Delivery {
    pub fn outcome(&self, outcome: Result<(), Setback>) -> Tally {
        let mut tally = Tally::default();
        match outcome {
            Ok(()) => (tally.files, tally.bytes) = (1, self.content.size),
            Err(setback) => {
                tally.note(&self.file_id, &self.path, setback);
                tally.files_missed = 1;
            }
        }
        tally
    }
}

/// What has come of one file, one page, or the whole job.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
    pub folders: u64,
    pub files_missed: u64,
    pub errors: Vec<FileProblem>,
    pub skipped: Vec<FileProblem>,
    pub warnings: Vec<String>,
}

impl Tally {
    pub fn note(&mut self, id: &str, path: &str, setback: Setback) {
        let problem = FileProblem { file_id: id.to_owned(), path: path.to_owned(), reason: setback.reason };
        if setback.is_skip { &mut self.skipped } else { &mut self.errors }.push(problem);
    }

    pub fn add(&mut self, more: Self) {
        self.files += more.files;
        self.bytes += more.bytes;
        self.folders += more.folders;
        self.files_missed += more.files_missed;
        extend_listed(&mut self.errors, more.errors);
        extend_listed(&mut self.skipped, more.skipped);
        extend_listed(&mut self.warnings, more.warnings);
    }
}
