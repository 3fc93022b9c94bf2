//! Lists the areas that are being cleared, and cuts them into batches.
//!
//! A directory store reads the whole directory for every listing. So an area that does not fit in
//! one batch is listed many batches ahead, and those are kept for the rest of the step.

use std::collections::{HashMap, VecDeque};
use std::mem;

use super::state::Clearing;
use crate::error::Result;
use crate::jobs::JobStep;
use crate::model::Owner;
use crate::repository::ErasureRole;
use crate::store::{LIST_PAGE, ObjectVersion};
use crate::util::in_parallel;

/// How many full batches are deleted at once. S3 slows down a client that deletes many more.
const FULL_BATCHES_AT_ONCE: usize = 4;

/// The versions of some keys of one area.
pub struct Batch {
    pub role: ErasureRole,
    /// Oldest first, so that an old version does not become the current one while they are deleted.
    pub versions: Vec<ObjectVersion>,
    /// The key to go on after, or `None` at the end of the area.
    pub next: Option<String>,
}

/// The batches that have been listed and not handed out, by the owner of their clearing.
#[derive(Default)]
pub struct Batches(HashMap<Option<Owner>, VecDeque<Batch>>);

impl Batches {
    /// Returns the next batch of at least one of the clearings, each with its place among them. The
    /// caller must move those clearings on before it calls again.
    pub async fn next(
        &mut self,
        step: &JobStep<'_>,
        clearings: &[Clearing],
    ) -> Result<Vec<(usize, Batch)>> {
        // Only one long listing is held at a time, which bounds the memory.
        let mut has_long = self.0.values().any(|batches| batches.len() > 1);
        let mut unlisted = Vec::new();
        for clearing in clearings.iter().filter(|it| !self.0.contains_key(&it.owner)) {
            if clearing.after.is_none() || !mem::replace(&mut has_long, true) {
                unlisted.push(clearing);
            }
        }
        let listings = unlisted.iter().map(|clearing| list(step, clearing));
        let listed = in_parallel(step.limits.requests_at_once, listings).await?;
        self.0.extend(unlisted.iter().map(|clearing| clearing.owner.clone()).zip(listed));

        let mut room = FULL_BATCHES_AT_ONCE * step.limits.items_per_round;
        let mut taken = Vec::new();
        for (place, clearing) in clearings.iter().enumerate() {
            if room > 0
                && let Some(batch) = self.0.get_mut(&clearing.owner).and_then(VecDeque::pop_front)
            {
                room = room.saturating_sub(batch.versions.len());
                taken.push((place, batch));
            }
        }
        self.0.retain(|_, batches| !batches.is_empty());
        Ok(taken)
    }
}

/// Lists the next batches of a clearing's first area. All versions of a key are in one batch.
async fn list(step: &JobStep<'_>, clearing: &Clearing) -> Result<VecDeque<Batch>> {
    let Some(area) = clearing.areas.front() else { return Ok(VecDeque::new()) };
    let batch_size = step.limits.items_per_round;
    let limit = match clearing.after {
        None => batch_size,
        Some(_) => LIST_PAGE.min(step.limits.keys_in_memory).max(batch_size),
    };
    let (listed, end) =
        step.bucket.store().list_whole_keys(&area.prefix, clearing.after.clone(), limit).await?;
    let batch = |mut versions: Vec<ObjectVersion>, next| {
        versions.reverse();
        Batch { role: area.role, versions, next }
    };
    let (mut batches, mut versions) = (VecDeque::new(), Vec::<ObjectVersion>::new());
    for version in listed.into_iter().filter(|version| area.contains(&version.key)) {
        if versions.len() >= batch_size && versions.last().is_some_and(|it| it.key != version.key) {
            let next = versions.last().map(|last| last.key.clone());
            batches.push_back(batch(mem::take(&mut versions), next));
        }
        versions.push(version);
    }
    batches.push_back(batch(versions, end));
    Ok(batches)
}
