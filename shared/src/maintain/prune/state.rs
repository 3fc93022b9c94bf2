//! A prune's checkpoint.

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::marks::Marks;
use super::spill::{SpillId, SpillStore};
use super::versions::VersionRules;
use crate::error::Error;
use crate::model::{
    KeepReason, KeptSnapshot, Owner, PruneOptions, PruneResult, Snapshot, Volume, extend_listed,
};
use crate::repository::{InventoryKind, StoredObject, UnionWalk};

/// Everything that a prune has found out and has yet to do.
#[derive(Serialize, Deserialize)]
pub struct PruneState {
    pub options: PruneOptions,
    pub phase: PrunePhase,
    /// Newest first, once they have all been read.
    pub snapshots: Vec<PruneCandidate>,
    /// `None` if every version stays.
    pub version_rules: Option<VersionRules>,
    /// Whether versions have been left to the next prune, for another job's sake.
    pub has_postponed_versions: bool,
    /// Whether a backup is still writing the newest snapshot's indexes, which only a dry run meets.
    pub is_being_indexed: bool,
    /// Holds the marks and the batches, which are too large for the checkpoint.
    pub spill_store: SpillStore,
    pub plan: PrunePlan,
    /// What has been removed so far.
    pub freed: Volume,
    pub versions_removed: u64,
    /// The keys of manifests and indexes that the store would not delete although it had reported
    /// no lock. They are under a legal hold.
    pub held: BTreeSet<String>,
    /// Set while a batch is being deleted: the time by which every attempt at it will have been
    /// given up.
    pub deleting_until: Option<Timestamp>,
    /// Why it must not go on: the job has ended or has lost the lock, or a deletion has failed.
    pub fenced: Option<Error>,
    pub warnings: Vec<String>,
}

/// The phases, in order. Nothing is deleted before `Removing`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PrunePhase {
    /// Waiting for the owner lock.
    Waiting,
    /// Reading the manifests.
    ReadingManifests {
        after: Option<String>,
    },
    /// Walking the roots: the cursor and the kept snapshots.
    Marking(Marking),
    /// Comparing the store's listing with the marks.
    FindingUnused {
        space: InventoryKind,
        after: Option<String>,
    },
    Removing,
    Done,
}

/// How far the marking has got.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Marking {
    /// How many roots have been begun. The first is the cursor, and the others are `snapshots`.
    pub begun: usize,
    pub walk: UnionWalk,
    /// How far the downloads of unfinished backups, which come last, have been marked.
    pub kept_after: Option<String>,
}

/// A snapshot that the prune keeps or removes.
#[derive(Serialize, Deserialize)]
pub struct PruneCandidate {
    pub snapshot: Snapshot,
    pub manifest: StoredObject,
    /// Why it is kept. Empty if it is to be removed.
    pub reasons: Vec<KeepReason>,
    pub locked_until: Option<Timestamp>,
    pub is_removed: bool,
}

/// What is to be deleted, and what cannot be.
#[derive(Default, Serialize, Deserialize)]
pub struct PrunePlan {
    pub marks: Marks,
    /// In the order of deletion. Each is a list of `StoredObject`.
    pub batches: VecDeque<(InventoryKind, SpillId)>,
    /// The batches of indexes that are to lose versions, after the manifests have been deleted.
    pub index_edits: VecDeque<SpillId>,
    /// How many versions those lose.
    pub expired_versions: u64,
    /// The total of the objects that are to be deleted.
    pub unused: Volume,
    /// The total of the unused objects that a lock or a legal hold keeps.
    pub retained: Volume,
    pub retained_until: Option<Timestamp>,
    /// How many objects are missing that something kept refers to, but that no restore needs.
    pub missing: u64,
    /// Blobs that a restore needs, and that are known to be lost.
    pub beyond_repair: u64,
    /// Whether an object that was to be deleted has turned out to stay, so that what it refers to
    /// has to stay too.
    pub is_outdated: bool,
}

impl PrunePlan {
    /// Returns whether anything is left to delete or to rewrite.
    pub fn has_work(&self) -> bool {
        !self.batches.is_empty() || !self.index_edits.is_empty()
    }

    /// Counts an unused object that cannot be deleted before `until`, if that is known.
    pub fn retain(&mut self, object: &StoredObject, until: Option<Timestamp>) {
        self.retained.add(object.volume());
        self.retained_until = self.retained_until.max(until);
    }
}

impl PruneState {
    pub fn new(options: PruneOptions) -> Self {
        Self {
            options,
            phase: PrunePhase::Waiting,
            snapshots: Vec::new(),
            version_rules: None,
            has_postponed_versions: false,
            is_being_indexed: false,
            spill_store: SpillStore::default(),
            plan: PrunePlan::default(),
            freed: Volume::default(),
            versions_removed: 0,
            held: BTreeSet::new(),
            deleting_until: None,
            fenced: None,
            warnings: Vec::new(),
        }
    }

    /// Drops the plan, and returns the phase that makes a new one. It is for when an object that
    /// was to be deleted turns out to stay, and with it all that it refers to.
    pub fn plan_again(&mut self) -> PrunePhase {
        self.plan = PrunePlan::default();
        PrunePhase::Marking(Marking::default())
    }

    /// Keeps the versions that are still there, because another job may be reading them.
    pub fn postpone_versions(&mut self) {
        self.version_rules = None;
        self.has_postponed_versions = true;
        self.warnings.push(
            "Expired versions were kept, because another job is reading these backups. Prune \
             again when it has ended."
                .to_owned(),
        );
    }

    /// Makes the report of a prune that is done.
    pub fn into_result(self, owner: Owner) -> PruneResult {
        let Self { options, snapshots, plan, freed, versions_removed, mut warnings, .. } = self;
        if plan.missing > 0 {
            warnings.push(format!(
                "{} object(s) that only a file's history or a list of changes names are missing \
                 from the store. No restore of a snapshot needs them.",
                plan.missing
            ));
        }
        if plan.beyond_repair > 0 {
            let count = plan.beyond_repair;
            warnings.push(format!(
                "{count} blob(s) of kept snapshots are damaged beyond repair. verify names the \
                 files."
            ));
        }
        let (gone, stay): (Vec<_>, Vec<_>) =
            snapshots.into_iter().partition(|candidate| candidate.reasons.is_empty());
        let mut result = PruneResult {
            owner,
            dry_run: options.dry_run,
            kept: Vec::new(),
            removed: Vec::new(),
            snapshots_kept: stay.len() as u64,
            snapshots_removed: gone.len() as u64,
            versions_removed: if options.dry_run {
                plan.expired_versions
            } else {
                versions_removed
            },
            deferred_until: None,
            freed: if options.dry_run { plan.unused } else { freed },
            retained: plan.retained,
            retained_until: plan.retained_until,
            warnings,
            usage: Default::default(),
        };
        let kept = |PruneCandidate { snapshot, reasons, locked_until, .. }| KeptSnapshot {
            snapshot,
            reasons,
            locked_until,
        };
        extend_listed(&mut result.kept, stay.into_iter().map(kept));
        extend_listed(&mut result.removed, gone.into_iter().map(|candidate| candidate.snapshot));
        result
    }
}
