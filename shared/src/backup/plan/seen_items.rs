//! Telling news from repeats. Delta repeats items, and a repeat must not be fetched twice.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::page::{PlanPage, PlanStep};
use crate::format::Record;
use crate::repository::Edit;

const REMEMBERED_ITEMS: usize = 200_000;

/// What this invocation's pages last said of each item, by hash. Forgetting only repeats work.
#[derive(Default)]
pub struct SeenItems {
    hasher: RandomState,
    records: HashMap<u64, u64>,
}

impl SeenItems {
    /// Notes the items of a stored page.
    pub fn remember(&mut self, page: &PlanPage) {
        let starts_over = matches!(page.notes.next, PlanStep::Resync { .. });
        if starts_over || self.records.len() > REMEMBERED_ITEMS {
            self.records.clear();
            return;
        }
        for task in page.batches.iter().flatten().filter(|task| !task.is_repair()) {
            self.note(&task.record.id, Some(&task.record));
        }
        for edit in &page.notes.edits {
            self.note(edit.id(), edit.record());
        }
        for amendment in &page.notes.folders.amendments {
            self.records.remove(&self.hasher.hash_one(amendment.id()));
        }
    }

    fn note(&mut self, id: &str, record: Option<&Record>) {
        self.records.insert(self.hasher.hash_one(id), self.fingerprint(record));
    }

    /// Whether an edit differs from the last that a page had for its item.
    pub fn is_news(&self, edit: &Edit) -> bool {
        self.records.get(&self.hasher.hash_one(edit.id())) != Some(&self.fingerprint(edit.record()))
    }

    fn fingerprint(&self, record: Option<&Record>) -> u64 {
        self.hasher.hash_one(serde_json::to_vec(&record).unwrap_or_default())
    }
}
