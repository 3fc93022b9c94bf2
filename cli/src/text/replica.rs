//! Formats the result of a copy to or from a replica.

use svc_shared::{OwnerCopy, ReplicaResult};

use super::coverage::marked;
use super::{Mark, Text, count, grouped, size};

/// Adds what was copied, with a table if there are several owners.
pub(super) fn copy(text: &mut Text, result: &ReplicaResult) {
    let copied = &result.copied;
    let source = &result.source;
    let target = &result.target;
    let mark = if result.is_complete() { Mark::Success } else { Mark::Warning };
    text.line(
        mark,
        format!("Copied {} from {source} to {target}.", count(copied.snapshots_copied, "snapshot")),
    );
    match &result.owners[..] {
        [] => {}
        [one] => {
            text.list(Mark::Success, one.snapshot_ids.iter().map(|id| format!("Snapshot {id}.")))
        }
        many => {
            text.table(["Owner or site", "Copied", "Already there", "Size"], many.iter().map(row))
        }
    }
    if copied.snapshots_present > 0 {
        text.success(format!(
            "The target already had {}.",
            count(copied.snapshots_present, "snapshot")
        ));
    }
    text.success(format!(
        "Wrote {} ({}).",
        count(copied.objects_copied, "object"),
        size(copied.bytes_copied)
    ));
    if copied.blobs_mended > 0 {
        text.success(format!(
            "Repaired {}.",
            count(copied.blobs_mended, "missing or damaged blob")
        ));
    }
    text.list(Mark::Warning, &result.warnings);
    text.list(Mark::Warning, lines(result, |copy| &copy.warnings));
    text.list(Mark::Failure, lines(result, |copy| &copy.errors));
}

fn row(OwnerCopy { owner, copied, .. }: &OwnerCopy) -> [String; 4] {
    let new = grouped(copied.snapshots_copied);
    let present = grouped(copied.snapshots_present);
    [marked(owner, owner.id()), new, present, size(copied.bytes_copied)]
}

/// Collects every owner's warnings or errors. Each names its owner if there is more than one.
fn lines(result: &ReplicaResult, list: fn(&OwnerCopy) -> &Vec<String>) -> Vec<String> {
    let lead = |copy: &OwnerCopy| {
        if result.owners.len() > 1 {
            marked(&copy.owner, copy.owner.id()) + ": "
        } else {
            String::new()
        }
    };
    result
        .owners
        .iter()
        .flat_map(|copy| list(copy).iter().map(move |line| format!("{}{line}", lead(copy))))
        .collect()
}
