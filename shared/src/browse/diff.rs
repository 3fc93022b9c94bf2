//! Comparing two snapshots, whatever lies between them and whichever is the older.

use super::{Differences, folder_item, has_moved, item, root_item};
use crate::error::Result;
use crate::format::{DriveTree, Manifest, Record, Scope, fold_name};
use crate::model::{
    ChangeType, DiffResult, Freshness, ItemChange, SharingChange, SnapshotItem, extend_listed,
};
use crate::repository::{Difference, DriveSelection, Paths, Repository};

/// Returns the changes from the first snapshot to the second, at or below `path`. Fails with
/// `NotFound` if either snapshot is missing, or neither has the path.
pub async fn diff(
    repository: &Repository,
    references: [&str; 2],
    path: &str,
) -> Result<DiffResult> {
    let timeline = repository.timeline().await?;
    let incidents = repository.incidents().await?;
    let from = repository.annotated_manifest(&timeline, &incidents, references[0]).await?;
    let to = repository.annotated_manifest(&timeline, &incidents, references[1]).await?;
    let within = Scope::parse(path);
    // A mistyped path must not be reported as "no differences".
    if let Some(filter) = within.as_ref().map(|within| [within.to_string()])
        && to.select(repository, &filter).await.is_err()
    {
        from.select(repository, &filter).await?;
    }
    let result = DiffResult {
        owner: repository.owner().clone(),
        from_snapshot_id: from.snapshot_id.clone(),
        to_snapshot_id: to.snapshot_id.clone(),
        created: 0,
        updated: 0,
        moved: 0,
        deleted: 0,
        changes: Vec::new(),
        sharing_changed: 0,
        sharing_changes: Vec::new(),
        warnings: warnings([&from, &to], references),
    };
    let scopes = from.scope.iter().chain(&to.scope).collect();
    let mut comparison =
        SnapshotDiff { repository, scopes, within, result, has_unknown_sharing: false };
    let old = from.selections();
    let new = to.selections();
    for selection in &new {
        comparison.compare_drive(same_drive(&old, selection), Some(selection)).await?;
    }
    for selection in old.iter().filter(|selection| same_drive(&new, selection).is_none()) {
        comparison.compare_drive(Some(selection), None).await?;
    }
    comparison.result.changes.sort_by_cached_key(|change| fold_name(&change.item.path));
    comparison.result.sharing_changes.sort_by_cached_key(|change| fold_name(&change.item.path));
    if comparison.has_unknown_sharing {
        let warning =
            "The sharing of some items is known in only one of the snapshots, and is not compared.";
        comparison.result.warnings.push(warning.to_owned());
    }
    Ok(comparison.result)
}

fn same_drive<'a>(
    selections: &'a [DriveSelection],
    as_in: &DriveSelection,
) -> Option<&'a DriveSelection> {
    selections.iter().find(|selection| selection.tree.drive.id == as_in.tree.drive.id)
}

fn warnings([from, to]: [&Manifest; 2], references: [&str; 2]) -> Vec<String> {
    let mut warnings = [from.caveats(references[0]), to.caveats(references[1])].concat();
    warnings.dedup();
    if from.scope != to.scope {
        warnings.push(
            "The snapshots cover different folders. Only what both cover is compared.".to_owned(),
        );
    }
    warnings
}

struct SnapshotDiff<'a> {
    repository: &'a Repository,
    /// A path is only compared if it is in the scopes of both snapshots.
    scopes: Vec<&'a Scope>,
    within: Option<Scope>,
    result: DiffResult,
    has_unknown_sharing: bool,
}

/// An item on one side of the comparison.
struct DiffItem {
    record: Record,
    item: SnapshotItem,
    is_asked_for: bool,
}

impl SnapshotDiff<'_> {
    async fn compare_drive(
        &mut self,
        old: Option<&DriveSelection>,
        new: Option<&DriveSelection>,
    ) -> Result<()> {
        // Its files are unknown on one side, as the warnings say, rather than all created or all
        // deleted.
        if old.iter().chain(&new).any(|selection| selection.never_read().is_some()) {
            return Ok(());
        }
        self.compare_top_folders(old, new);
        let trees = old.zip(new).map(|(old, new)| [&old.tree, &new.tree]);
        if let (Some([before, after]), Some(selection)) = (trees, new)
            && affects(self.within.as_ref(), &selection.path(""), false)
        {
            self.compare_sharing(
                [(before, &before.root_id), (after, &after.root_id)],
                &root_item(selection),
            )
            .await?;
        }
        let repository = self.repository;
        let new_tree = new.map(|selection| &selection.tree);
        let [mut old_side, mut new_side] = [old, new]
            .map(|side| side.map(|selection| (selection, Paths::new(repository, &selection.tree))));
        let mut differences = Differences::new(repository, old, new);
        while let Some(Difference { old, new, .. }) = differences.next().await? {
            let old = self.locate(&mut old_side, old).await?;
            let new = self.locate(&mut new_side, new).await?;
            if old.iter().chain(&new).any(|side| side.is_asked_for) {
                match (&old, &new, trees, new_tree) {
                    (Some(old), Some(new), Some([before, after]), _)
                        if old.record.sharing != new.record.sharing
                            || old.record.parent_id != new.record.parent_id =>
                    {
                        self.compare_sharing(
                            [(before, &old.record.id), (after, &new.record.id)],
                            &new.item,
                        )
                        .await?;
                    }
                    (None, Some(DiffItem { record, item, .. }), _, Some(tree))
                        if record.sharing.is_scope() =>
                    {
                        self.compare_sharing([(tree, &record.parent_id), (tree, &record.id)], item)
                            .await?;
                    }
                    _ => {}
                }
                self.record_change(change_between(old, new));
            }
        }
        Ok(())
    }

    /// Records how the effective permissions of two items differ. Each is given by its tree and its
    /// id.
    async fn compare_sharing(
        &mut self,
        [old, new]: [(&DriveTree, &str); 2],
        item: &SnapshotItem,
    ) -> Result<()> {
        let old = self.repository.list_in_force(old.0, old.1).await?;
        let new = self.repository.list_in_force(new.0, new.1).await?;
        self.has_unknown_sharing |= old.is_some() != new.is_some();
        let Some((old, new)) = old.zip(new) else { return Ok(()) };
        let added = new.list.not_in(&old.list);
        let removed = old.list.not_in(&new.list);
        if !added.is_empty() || !removed.is_empty() {
            self.result.sharing_changed += 1;
            extend_listed(
                &mut self.result.sharing_changes,
                [SharingChange { item: item.clone(), added, removed }],
            );
        }
        Ok(())
    }

    /// A library has no record, but it too can be created, deleted and renamed.
    fn compare_top_folders(&mut self, old: Option<&DriveSelection>, new: Option<&DriveSelection>) {
        let top = |selection: &DriveSelection| {
            selection
                .top_folder
                .as_ref()
                .map(|_| folder_item(selection, &selection.tree.root_id, ""))
        };
        let (change_type, item, previous_path) = match (old.map(top), new.map(top)) {
            (None, Some(Some(new))) => (ChangeType::Created, new, None),
            (Some(Some(old)), None) => (ChangeType::Deleted, old, None),
            (Some(Some(old)), Some(Some(new))) if old.path != new.path => {
                (ChangeType::Moved, new, Some(old.path))
            }
            _ => return,
        };
        if previous_path
            .iter()
            .chain([&item.path])
            .any(|path| affects(self.within.as_ref(), path, false))
        {
            self.record_change(Some(ItemChange {
                change_type,
                item,
                previous_path,
                previous_size: None,
            }));
        }
    }

    async fn locate(
        &self,
        side: &mut Option<(&DriveSelection, Paths<'_>)>,
        record: Option<Record>,
    ) -> Result<Option<DiffItem>> {
        let (Some((selection, paths)), Some(record)) = (side, record) else { return Ok(None) };
        let path = paths.of(&record).await?.path;
        let item = item(selection, &record, &path);
        let affects = |scope, path| affects(scope, path, record.is_file());
        let is_asked_for =
            affects(self.within.as_ref(), &path) || affects(self.within.as_ref(), &item.path);
        let is_covered = self.scopes.iter().all(|scope| affects(Some(scope), &path));
        Ok(if is_covered { Some(DiffItem { record, item, is_asked_for }) } else { None })
    }

    fn record_change(&mut self, change: Option<ItemChange>) {
        let Some(change) = change else { return };
        *match change.change_type {
            ChangeType::Created => &mut self.result.created,
            ChangeType::Updated => &mut self.result.updated,
            ChangeType::Moved => &mut self.result.moved,
            ChangeType::Deleted => &mut self.result.deleted,
        } += 1;
        extend_listed(&mut self.result.changes, [change]);
    }
}

/// Whether an item matters to a scope. The folders above a scope do, since moving one of them moves
/// it.
fn affects(scope: Option<&Scope>, path: &str, is_file: bool) -> bool {
    scope.is_none_or(|scope| if is_file { scope.contains(path) } else { scope.touches(path) })
}

/// Returns `None` if only times, tags or authors differ.
fn change_between(old: Option<DiffItem>, new: Option<DiffItem>) -> Option<ItemChange> {
    let plain = |change_type, item| ItemChange {
        change_type,
        item,
        previous_path: None,
        previous_size: None,
    };
    match (old, new) {
        (None, new) => Some(plain(ChangeType::Created, new?.item)),
        (old, None) => Some(plain(ChangeType::Deleted, old?.item)),
        (Some(old), Some(new)) => {
            let is_updated = is_updated(&old, &new);
            let previous_path =
                if has_moved(&old.record, &new.record) { Some(old.item.path) } else { None };
            if is_updated {
                Some(ItemChange {
                    previous_path,
                    previous_size: old.item.size,
                    ..plain(ChangeType::Updated, new.item)
                })
            } else if previous_path.is_some() {
                Some(ItemChange { previous_path, ..plain(ChangeType::Moved, new.item) })
            } else {
                None
            }
        }
    }
}

/// A change that a backup saw, and could not store, is still a change.
fn is_updated(old: &DiffItem, new: &DiffItem) -> bool {
    let is_behind = |side: &DiffItem| {
        side.item.freshness.is_some_and(|freshness| freshness != Freshness::Current)
    };
    let details = old.record.mail.as_ref().zip(new.record.mail.as_ref());
    old.item.checksum != new.item.checksum
        || details.is_some_and(|(old, new)| !old.is_same_state(new))
        || ((is_behind(old) || is_behind(new))
            && !old.record.seen.is_same_content(&new.record.seen))
}
