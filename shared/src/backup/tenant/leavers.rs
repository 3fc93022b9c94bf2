//! The upkeep of leavers: users and sites that have backups, and that the directory no longer lists.
//! Their backups are the only copy, so they are still replicated and verified, and not pruned.

use std::collections::{HashSet, VecDeque};

use super::children::{free_slots, next_stage};
use super::state::{Lane, OwnerJob, SelectedOwner, TenantBackupState, TenantPhase};
use crate::error::Result;
use crate::health::named_owners;
use crate::jobs::JobStep;
use crate::model::{Action, Owner, Selection};
use crate::source::DirectoryListing;

/// Whether leavers get this part of the upkeep.
pub fn get(action: &Action) -> bool {
    !matches!(action, Action::Prune(_))
}

/// Returns the leavers that the patterns select, by the names that their backups have recorded.
pub async fn find(
    step: &JobStep<'_>,
    listing: &DirectoryListing,
    selection: &Selection,
) -> Result<VecDeque<SelectedOwner>> {
    let users = listing.users().into_iter().flat_map(|user| [user.owner(), user.mailbox()]);
    let listed: HashSet<_> = users.chain(listing.sites().iter().map(|site| site.owner())).collect();
    let has_left = |owner: &Owner| selection.covers(owner.workload()) && !listed.contains(owner);
    let mut leavers = named_owners(&step.bucket, step.limits.requests_at_once, has_left).await?;
    leavers.retain(|it| selection.has_owner(&it.owner, &it.names));
    let selected = leavers.into_iter().map(|it| SelectedOwner {
        name: it.label().to_owned(),
        owner: it.owner,
        is_guest: false,
        has_left: true,
    });
    Ok(selected.collect())
}

/// Starts the upkeep of as many leavers as there is room for, once every drive and site has been
/// taken from the queue. Returns whether there were any.
pub async fn advance(step: &JobStep<'_>, run: &mut TenantBackupState) -> Result<bool> {
    if !matches!(run.phase, TenantPhase::Dispatching(queue) if queue.next == queue.length) {
        return Ok(false);
    }
    let departed = run.result.summary.departed;
    while let Some(leaver) = run.leavers.front().cloned()
        && free_slots(step, run, Lane::of(&leaver.owner)) > 0
    {
        let number = run.mailboxes.queue.length + run.result.summary.departed as usize + 1;
        let backup = OwnerJob::backup(leaver, number, step.now(), run);
        let first = next_stage(step, run, &backup).await?;
        run.children.extend(first);
        run.leavers.pop_front();
        run.result.summary.departed += 1;
    }
    Ok(run.result.summary.departed > departed)
}
