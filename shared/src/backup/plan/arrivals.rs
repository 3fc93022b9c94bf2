//! Finding the items that have come and moved on since the last backup. A source need not list an
//! item in the folder that it was moved to, and an amendment is then the only sign of it.

use std::collections::{BTreeSet, HashMap};

use crate::backup::state::DriveState;
use crate::format::Kind;
use crate::jobs::Step;
use crate::source::{Amendment, DeltaPage, PartialItem, Source, SourceChange, SourceResult};
use crate::util::in_parallel;

/// Looks up each item that a page only amends, and lists those that exist. The commit step does
/// that for what the base has, unless it has failed and so has to be fetched.
pub async fn add_arrivals(
    step: &Step<'_>,
    source: &dyn Source,
    drive: &DriveState,
    page: &mut DeltaPage,
) -> SourceResult<()> {
    let base = step.repository.tree(drive.base.tree.root_page);
    let mut unknown = BTreeSet::new();
    for amendment in &page.folders.amendments {
        let id = amendment.id();
        let listed = page.items().rfind(|item| item.id == id);
        let is_listed = listed.is_some_and(|item| match amendment {
            Amendment::Left { folder_id, .. } => item.parent_id.as_ref() != Some(folder_id),
            Amendment::Marked { .. } => true,
        });
        if !is_listed && base.get(id).await?.is_none_or(|known| known.failure.is_some()) {
            unknown.insert(id.to_owned());
        }
    }

    let look_ups = unknown.iter().map(|id| async move {
        match source.find(drive.id(), id, Kind::File).await {
            Err(error) if !error.is_local() => Err(error),
            answer => Ok(answer),
        }
    });
    let answers = in_parallel(step.limits.files_at_once, look_ups).await?;
    let mut is_covered = HashMap::new();
    for (id, answer) in unknown.into_iter().zip(answers) {
        let item = match answer {
            Ok(Some(item)) => item,
            Ok(None) => continue,
            // Such an entry is asked for again, and named if that fails too.
            Err(_) => {
                let entry = PartialItem { id: Some(id), ..PartialItem::default() };
                page.changes.push(SourceChange::Malformed(entry));
                continue;
            }
        };
        let folder = item.parent_id.clone().unwrap_or_default();
        if !is_covered.contains_key(&folder) {
            let found = source.find(drive.id(), &folder, Kind::Folder).await?;
            is_covered.insert(folder.clone(), found.is_some());
        }
        if is_covered[&folder] {
            page.folders.amendments.retain(|amendment| amendment.id() != id);
            page.changes.push(SourceChange::Upsert(Box::new(item)));
        }
    }
    Ok(())
}
