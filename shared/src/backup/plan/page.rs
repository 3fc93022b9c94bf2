//! A page of work, as the planner stores it.

use serde::{Deserialize, Serialize};

use crate::backup::state::{DriveStage, MalformedEntry, SharingHints};
use crate::backup::work::FetchTask;
use crate::format::Totals;
use crate::jobs::WorkPage;
use crate::repository::Edit;
use crate::source::{DeltaReader, DriveFailure, FolderNotes};
use crate::util::is_default;

/// Batches of files to fetch, with the notes that go with them. No item is in a page twice.
pub type PlanPage = WorkPage<FetchTask, PlanNotes>;

/// What a page holds besides its files to fetch.
#[derive(Serialize, Deserialize)]
pub struct PlanNotes {
    /// The changes to the tree that need no worker.
    pub edits: Vec<Edit>,
    pub root_id: Option<String>,
    pub next: PlanStep,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub malformed: Vec<MalformedEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sharing: SharingHints,
    #[serde(default, skip_serializing_if = "is_default")]
    pub folders: FolderNotes,
}

impl PlanNotes {
    /// Makes the notes of a page that only says what comes next.
    pub fn then(next: PlanStep) -> Self {
        Self {
            edits: Vec::new(),
            root_id: None,
            next,
            malformed: Vec::new(),
            sharing: SharingHints::default(),
            folders: FolderNotes::default(),
        }
    }
}

/// What comes after a page.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanStep {
    Stage(DriveStage),
    /// The listing goes on here.
    Read(DeltaReader),
    /// The listing is given up for a full one.
    Resync {
        reader: DeltaReader,
        why: String,
    },
    /// The listing has come to its end.
    Listed {
        delta_link: String,
    },
    /// All files of the scope have been handed out.
    Selected {
        totals: Totals,
        is_found: bool,
    },
    Failed(DriveFailure),
}
