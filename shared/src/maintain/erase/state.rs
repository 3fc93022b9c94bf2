//! An erasure's checkpoint.

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{DeleteResult, Owner};
use crate::repository::{ErasureArea, ErasureRole, NameTags, ReplicaNote, SharedRecords};

/// The result is kept in a ledger row, which has to stay small.
const MAX_FAILURES_LISTED: usize = 20;

/// What an erasure is to remove, and how far it has got.
#[derive(Serialize, Deserialize)]
pub struct ErasureState {
    /// Names what is to be erased. The counts of what is gone add up over all passes, and the
    /// counts of what is left are this pass's.
    pub result: DeleteResult,
    pub phase: ErasurePhase,
    /// How many passes are over.
    pub passes: u32,
    /// Whether this pass has removed anything.
    pub has_removed: bool,
    /// Set while a batch is being deleted: no attempt at it goes on after this.
    pub deleting_until: Option<Timestamp>,
    /// Set once the job has been stopped, or has lost its lock.
    pub is_fenced: bool,
    /// How the snapshot was named, if only one is to go.
    pub reference: String,
    /// What the owner is called, which is taken before the record of that is erased.
    pub names: NameTags,
    /// Those that have been given any of what is erased.
    pub replicas: BTreeSet<ReplicaNote>,
}

/// What the erasure does next.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErasurePhase {
    /// Stopping the other jobs whose ids come after this one.
    Stopping {
        after: Option<String>,
    },
    /// Finding the next owners of this pass.
    FindingOwners {
        after: Option<Owner>,
    },
    Clearing(ClearingGroup),
    /// This phase and the next follow the last pass over one owner.
    NotifyingReplicas,
    Redacting {
        records: SharedRecords,
        after: Option<String>,
    },
    Done,
}

/// The clearings that go on side by side.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClearingGroup {
    /// The owners whose locks have yet to be taken.
    pub waiting: Vec<Owner>,
    pub clearings: Vec<Clearing>,
    /// In a purge, the owner after whom the next group begins.
    pub last: Option<Owner>,
}

impl ClearingGroup {
    /// Returns the owners whose clearing has begun, under their lock.
    pub fn locked(&self) -> impl Iterator<Item = &Owner> {
        self.clearings.iter().flat_map(|clearing| &clearing.owner)
    }
}

impl ErasurePhase {
    /// Returns the phase that clears areas which belong to no owner.
    pub fn clearing(areas: impl Into<VecDeque<ErasureArea>>) -> Self {
        let clearings = vec![Clearing::new(None, areas)];
        Self::Clearing(ClearingGroup { clearings, ..ClearingGroup::default() })
    }
}

/// The progress through one owner's objects, or through those that belong to no owner.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clearing {
    pub owner: Option<Owner>,
    pub areas: VecDeque<ErasureArea>,
    /// The last key of the first area that has been dealt with.
    pub after: Option<String>,
    /// Whether a snapshot stays that is locked with all it needs.
    pub has_locked_snapshot: bool,
    /// Whether something stays that may need objects which no lock keeps.
    pub must_spare: bool,
    /// Whether a page or a blob stays, for whatever reason.
    pub has_content: bool,
}

impl Clearing {
    pub fn new(owner: Option<Owner>, areas: impl Into<VecDeque<ErasureArea>>) -> Self {
        Self {
            owner,
            areas: areas.into(),
            after: None,
            has_locked_snapshot: false,
            must_spare: false,
            has_content: false,
        }
    }

    /// Returns whether objects of this role have to stay for the sake of something that could not
    /// be deleted.
    pub fn spares(&self, role: ErasureRole) -> bool {
        match role {
            ErasureRole::Index | ErasureRole::Content => self.must_spare,
            // Or the next backup would rely on a damaged blob.
            ErasureRole::DamageNote => self.has_content,
            _ => false,
        }
    }
}

impl ErasureState {
    pub fn new(owner: Option<Owner>, snapshot_id: Option<String>) -> Self {
        // One snapshot is no reason to stop other jobs.
        let phase = if snapshot_id.is_some() {
            ErasurePhase::FindingOwners { after: None }
        } else {
            ErasurePhase::Stopping { after: None }
        };
        let result = DeleteResult { owner, snapshot_id, ..DeleteResult::default() };
        Self {
            result,
            phase,
            passes: 0,
            has_removed: false,
            deleting_until: None,
            is_fenced: false,
            reference: String::new(),
            names: NameTags::default(),
            replicas: BTreeSet::new(),
        }
    }

    /// Returns the phase that follows the last pass.
    pub fn after_passes(&self) -> ErasurePhase {
        if self.result.owner.is_some() && self.result.snapshot_id.is_none() {
            ErasurePhase::NotifyingReplicas
        } else {
            ErasurePhase::Done
        }
    }

    /// Returns the owners whose locks the job may hold.
    pub fn current_owners(&self) -> Vec<Owner> {
        match &self.phase {
            ErasurePhase::Clearing(group) => {
                group.locked().chain(&group.waiting).cloned().collect()
            }
            _ => Vec::from_iter(self.result.owner.clone()),
        }
    }

    /// Resets the counts of what is left, which the new pass will find again, and returns its first
    /// phase.
    pub fn start_pass(&mut self) -> ErasurePhase {
        let result = &mut self.result;
        result.retained_manifests = 0;
        result.retained_objects = 0;
        result.retained_until = None;
        result.spared_objects = 0;
        result.failed_objects = 0;
        result.retained_snapshots.clear();
        result.errors.clear();
        ErasurePhase::FindingOwners { after: None }
    }

    /// Counts an object that could not be removed, and lists the reason if there is room.
    pub fn fail(&mut self, why: String) {
        self.result.failed_objects += 1;
        if self.result.errors.len() < MAX_FAILURES_LISTED {
            self.result.errors.push(why);
        }
    }
}
