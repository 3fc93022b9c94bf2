//! Chooses the base of a walk: trees that the target has whole, so that only what differs from them
//! is looked at.

use super::copier::{Copier, unless_damaged};
use super::state::{CopyPhase, CopyWalk, OwnerWork, WalkRoot};
use crate::format::DriveTree;
use crate::jobs::StepResult;
use crate::repository::ReachableWalk;

/// The trees of a snapshot in the target, or of its cursor.
pub struct Base {
    /// For the log.
    name: String,
    pub trees: Vec<DriveTree>,
}

impl Copier<'_> {
    /// Returns the base for a snapshot or, without one, for the cursor. That is the target's
    /// snapshot that is nearest in time, if it is readable. It need not be in the source any more.
    ///
    /// The target's cursor takes its place if it lies between the two. A backup that fills in
    /// history makes no snapshot, and can leave the cursor different from the last in every record.
    pub async fn base_for(
        &self,
        work: &OwnerWork,
        snapshot_id: Option<&str>,
    ) -> StepResult<Option<Base>> {
        if self.options.full {
            let Some(last) = &work.last_copied else { return Ok(None) };
            return self.snapshot_as_base(last).await;
        }
        let target = &self.mirror.target;
        let ids = target.visible_snapshot_ids().await?;
        let earlier = ids.partition_point(|id| snapshot_id.is_none_or(|ours| id.as_str() <= ours));
        let Some(nearest) = ids.get(earlier.saturating_sub(1)) else { return Ok(None) };
        if let Ok(Some((cursor, _))) = unless_damaged(target.cursor().await)?
            && let Some(last) = &cursor.snapshot
            && *nearest <= last.snapshot_id
            && snapshot_id.is_none_or(|ours| last.snapshot_id.as_str() < ours)
        {
            let trees = cursor.drives.into_iter().map(|drive| drive.tree).collect();
            return Ok(Some(Base { name: "the cursor".to_owned(), trees }));
        }
        self.snapshot_as_base(nearest).await
    }

    async fn snapshot_as_base(&self, snapshot_id: &str) -> StepResult<Option<Base>> {
        let manifest = unless_damaged(self.mirror.target.find_manifest(snapshot_id).await)?;
        Ok(manifest.ok().flatten().map(|it| Base { name: it.snapshot_id, trees: it.drives }))
    }
}

/// Returns the phase that walks `root` where it differs from `base`.
pub fn walk_beyond(root: WalkRoot, reachable: ReachableWalk, base: Option<Base>) -> CopyPhase {
    let reachable = reachable.beyond(base.iter().flat_map(|base| &base.trees));
    CopyPhase::Walking(CopyWalk { root, reachable, base: base.map(|base| base.name) })
}
