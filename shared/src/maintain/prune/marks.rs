//! An external merge sort of the names of the objects that are needed, of which there can be
//! millions.
//!
//! Marks are sorted in memory, spilled as sorted runs in small pieces when memory or time runs out,
//! and merged in the order of a listing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use serde::{Deserialize, Serialize};

use super::spill::{SpillId, SpillStore};
use crate::crypto::Checksum;
use crate::error::Result;
use crate::jobs::Step;
use crate::repository::{InventoryKind, RunObjects};
use crate::util::in_parallel;

/// A merge holds one piece of every sorted run in memory, and so this fraction of all marks.
const PIECES_PER_RUN: usize = 200;
const MIN_PIECE: usize = 4;

/// An object's name within its directory, and whether a restore needs it.
pub type Mark = (String, bool);

/// Marks that have not been spilled yet, and that a checkpoint would lose.
#[derive(Default)]
pub struct MarkBuffer(BTreeMap<InventoryKind, BTreeMap<String, bool>>);

impl MarkBuffer {
    /// Marks an object. It is vital if any of its marks says that a restore needs it.
    pub fn add(&mut self, space: InventoryKind, name: &str, is_vital: bool) {
        *self.0.entry(space).or_default().entry(name.to_owned()).or_default() |= is_vital;
    }

    /// Marks a blob that no restore of a snapshot needs.
    pub fn add_history(&mut self, blob: &Checksum) {
        self.add(InventoryKind::Blobs, &blob.to_string(), false);
    }

    /// Returns whether an object has been marked since the last spill.
    pub fn has(&self, space: InventoryKind, name: &str) -> bool {
        self.0.get(&space).is_some_and(|marks| marks.contains_key(name))
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }
}

/// For each kind of object, the sorted runs of marks. Each is a list of the pieces that are still
/// to be merged.
#[derive(Default, Serialize, Deserialize)]
pub struct Marks(BTreeMap<InventoryKind, Vec<VecDeque<SpillId>>>);

impl Marks {
    /// Spills `buffer` as one more sorted run for each kind of object.
    pub async fn spill(
        &mut self,
        step: &Step<'_>,
        spill_store: &mut SpillStore,
        buffer: MarkBuffer,
    ) -> Result<()> {
        let piece_size = (step.limits.keys_in_memory / PIECES_PER_RUN).max(MIN_PIECE);
        for (space, marks) in buffer.0.into_iter().filter(|(_, marks)| !marks.is_empty()) {
            let mut sorted_run = VecDeque::new();
            for piece in Vec::from_iter(marks).chunks(piece_size) {
                sorted_run.push_back(spill_store.put(&step.objects, &piece).await?);
            }
            self.0.entry(space).or_default().push(sorted_run);
        }
        Ok(())
    }

    /// Starts or resumes a merge after the name `after`. It drops each piece that it has used up.
    /// It also takes the marks of this kind out of `buffer`, until [`MarkMerge::end`].
    pub async fn merge<'a>(
        &'a mut self,
        step: &'a Step<'_>,
        space: InventoryKind,
        after: Option<&str>,
        buffer: &mut MarkBuffer,
    ) -> Result<MarkMerge<'a>> {
        let sorted_runs = self.0.entry(space).or_default();
        sorted_runs.retain(|sorted_run| !sorted_run.is_empty());
        let firsts = sorted_runs
            .iter()
            .map(|sorted_run| sorted_run[0].fetch::<VecDeque<Mark>>(&step.objects));
        let mut pieces = in_parallel(step.limits.requests_at_once, firsts).await?;
        for piece in &mut pieces {
            piece.retain(|(name, _)| Some(name.as_str()) > after);
        }
        let mut merge = MarkMerge {
            objects: &step.objects,
            space,
            unspilled: buffer.0.remove(&space).unwrap_or_default(),
            sorted_runs,
            pieces,
            heads: BinaryHeap::new(),
        };
        for sorted_run in 0..merge.pieces.len() {
            merge.refill(sorted_run).await?;
        }
        Ok(merge)
    }
}

/// Yields the marks of one kind of object in the order of their names.
pub struct MarkMerge<'a> {
    objects: &'a RunObjects,
    space: InventoryKind,
    unspilled: BTreeMap<String, bool>,
    sorted_runs: &'a mut Vec<VecDeque<SpillId>>,
    /// What is left of the first piece of each sorted run.
    pieces: Vec<VecDeque<Mark>>,
    /// The next mark of each sorted run.
    heads: BinaryHeap<Reverse<(Mark, usize)>>,
}

impl MarkMerge<'_> {
    /// Returns the next mark, unless its name comes after `last`. Each name comes once.
    pub async fn next_up_to(&mut self, last: Option<&str>) -> Result<Option<Mark>> {
        let spilled = self.heads.peek().map(|Reverse(((name, _), _))| name);
        let first = spilled.into_iter().chain(self.unspilled.keys().next()).min();
        let Some(name) =
            first.filter(|name| last.is_none_or(|last| name.as_str() <= last)).cloned()
        else {
            return Ok(None);
        };
        let mut is_vital = self.unspilled.remove(&name).unwrap_or(false);
        while self.heads.peek().is_some_and(|Reverse(((next, _), _))| *next == name)
            && let Some(Reverse(((_, is_vital_there), sorted_run))) = self.heads.pop()
        {
            is_vital |= is_vital_there;
            self.refill(sorted_run).await?;
        }
        Ok(Some((name, is_vital)))
    }

    /// Gives back the marks that were taken from the buffer and have not been used.
    pub fn end(self, buffer: &mut MarkBuffer) {
        buffer.0.insert(self.space, self.unspilled);
    }

    /// Moves the next mark of one sorted run to the heap.
    async fn refill(&mut self, sorted_run: usize) -> Result<()> {
        if self.pieces[sorted_run].is_empty() {
            self.sorted_runs[sorted_run].pop_front();
            if let Some(spill_id) = self.sorted_runs[sorted_run].front() {
                self.pieces[sorted_run] = spill_id.fetch(self.objects).await?;
            }
        }
        self.heads
            .extend(self.pieces[sorted_run].pop_front().map(|mark| Reverse((mark, sorted_run))));
        Ok(())
    }
}
