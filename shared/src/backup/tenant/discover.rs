//! Finds the owners to back up: gives way to an earlier run, lists the tenant, and queues those who
//! are selected.

use std::mem;

use super::leavers;
use super::state::{Lane, OwnerQueue, SelectedOwner, TenantBackupState, TenantPhase};
use crate::error::{Error, Result};
use crate::jobs::{Checkpoint, JobStep, StepResult, predecessors};
use crate::model::{Aliases, DirectorySite, Workload, extend_listed};
use crate::repository::{RunObjects, Slot};
use crate::source::DirectoryListing;
use crate::util::in_parallel;

/// Ends this run if an earlier one still has owners to start. One that only waits for a few large
/// owners is not in the way, or they would keep everyone else from being backed up for days.
pub async fn check_predecessors(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<()> {
    for job_id in predecessors(step, step.job).await? {
        let objects = RunObjects::new(&step.bucket, None, &job_id);
        let Some(Checkpoint { state: earlier, .. }) =
            Checkpoint::<TenantBackupState>::find(&objects, Slot::State).await?
        else {
            continue;
        };
        if !earlier.has_started_everyone() {
            run.result.gave_way_to = Some(job_id);
            run.phase = TenantPhase::Done;
            return Ok(());
        }
        run.earlier_children
            .extend(earlier.children.into_iter().map(|child| (job_id.clone(), child)));
    }
    if let TenantPhase::Starting(listing) = &mut run.phase {
        run.phase = TenantPhase::Listing(mem::take(listing));
    }
    Ok(())
}

/// Lists users and sites, and then asks for the sites that have snapshots and were not listed. The
/// listing can be megabytes, so it is only saved when the step has to stop.
pub async fn list(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<()> {
    let has_upkeep_for_leavers = run.upkeep().any(|action| leavers::get(&action));
    let is_adding_unlisted = matches!(run.phase, TenantPhase::AddingUnlisted(_));
    let (TenantPhase::Listing(listing) | TenantPhase::AddingUnlisted(listing)) = &mut run.phase
    else {
        return Ok(());
    };
    while !listing.is_done() {
        listing.advance(step.directory()).await?;
        step.yield_if_late()?;
    }
    let selection = run.policy.selection();
    if is_adding_unlisted || !selection.covers(Workload::Site) {
        if selection.covers(Workload::Mail) {
            let known = step.bucket.visited(Workload::Mail).await?;
            run.mailboxes.known = known.iter().map(|owner| owner.id().to_owned()).collect();
        }
        if has_upkeep_for_leavers {
            run.leavers = leavers::find(step, listing, &selection).await?;
        }
        run.phase = TenantPhase::Listed(mem::take(listing));
    } else {
        unlisted_sites(step, listing).await?.into_iter().for_each(|site| listing.recall(site));
        run.phase = TenantPhase::AddingUnlisted(mem::take(listing));
    }
    Ok(())
}

/// Returns the unlisted sites that have snapshots, under their recorded URLs, so that the patterns
/// hold even if Graph will not describe them.
async fn unlisted_sites(
    step: &JobStep<'_>,
    listing: &DirectoryListing,
) -> Result<Vec<DirectorySite>> {
    let mut owners = Vec::from_iter(step.bucket.visited(Workload::Site).await?);
    owners.retain(|owner| !listing.has_site(owner.id()));
    owners.sort_by(|a, b| a.id().cmp(b.id()));
    let sites = owners.into_iter().map(|owner| async move {
        let repository = step.bucket.repository(owner.clone());
        if repository.snapshot_ids().await?.is_empty() {
            return Ok(None);
        }
        let names = match repository.names().await {
            Err(error) if error.is_unreadable() => None,
            names => names?,
        };
        let url = names.and_then(|names| names.profile.names.into_iter().next());
        Ok::<_, Error>(Some(DirectorySite::unlisted(owner.id(), url)))
    });
    Ok(in_parallel(step.limits.requests_at_once, sites).await?.into_iter().flatten().collect())
}

/// Writes the selected owners to the run's pages, which hold the queue of each lane.
pub async fn write_queue(step: &JobStep<'_>, run: &mut TenantBackupState) -> StepResult<()> {
    let TenantPhase::Listed(listing) = &mut run.phase else { return Ok(()) };
    let mut owners = select(&mem::take(listing), run);
    let known = mem::take(&mut run.mailboxes.known);
    let is_mail = |it: &SelectedOwner| Lane::of(&it.owner) == Lane::Mail;
    let is_new_mail = |it: &SelectedOwner| is_mail(it) && !known.contains(it.owner.id());
    // Nightly backups do not wait behind first ones.
    owners.sort_by_key(|it| (is_mail(it), is_new_mail(it)));
    let page_size = step.limits.items_per_round;
    for (number, page) in (0..).zip(owners.chunks(page_size)) {
        // If a duplicate invocation has written the page, it is the same page.
        let _outcome = step.objects.write(Slot::Page(number), &page, None).await?;
    }
    let files = owners.partition_point(|it| !is_mail(it));
    run.mailboxes.first_new = owners.partition_point(|it| !is_new_mail(it));
    run.mailboxes.queue = OwnerQueue { length: owners.len(), page_size, next: files };
    run.phase = TenantPhase::Dispatching(OwnerQueue { length: files, page_size, next: 0 });
    Ok(())
}

/// Returns the next owners in the queue: at least one, and up to `most`.
pub async fn next_owners(
    step: &JobStep<'_>,
    queue: OwnerQueue,
    most: usize,
) -> Result<Vec<SelectedOwner>> {
    let (page, _) = step
        .objects
        .require::<Vec<SelectedOwner>>(Slot::Page((queue.next / queue.page_size) as u32))
        .await?;
    let most = most.min(queue.length - queue.next);
    Ok(page.into_iter().skip(queue.next % queue.page_size).take(most).collect())
}

/// Returns the owners that the policy selects. Also puts into the result how many were found, and
/// any sign that someone was missed.
fn select(listing: &DirectoryListing, run: &mut TenantBackupState) -> Vec<SelectedOwner> {
    let users = listing.users();
    let sites = listing.sites();
    let selection = run.policy.selection();
    let result = &mut run.result;
    result.summary.users_found = users.len() as u64;
    result.summary.sites_found = sites.len() as u64;
    result.errors.extend(listing.failures.iter().map(ToString::to_string));
    let gaps = sites.iter().filter(|site| selection.has_site(site));
    let gaps = gaps
        .filter_map(|site| Some(format!("{}: {}", site.address(), site.subsites_error.as_ref()?)));
    extend_listed(&mut result.errors, gaps);

    let found: Vec<_> =
        users.iter().map(Aliases::from).chain(sites.iter().map(Aliases::from)).collect();
    // After a listing that failed, nobody can say what the patterns would have matched.
    if listing.failures.is_empty() {
        result.errors.extend(selection.errors(&found));
        result.warnings.extend(selection.warnings(&found));
    }
    result.summary.excluded = found.iter().filter(|names| !selection.has(names)).count() as u64;

    let describe = |owner, name: &str, is_guest| SelectedOwner {
        owner,
        name: name.to_owned(),
        is_guest,
        has_left: false,
    };
    let users = users.iter().flat_map(|user| {
        [user.owner(), user.mailbox()]
            .into_iter()
            .filter(|owner| selection.has_user_in(user, owner.workload()))
            .map(|owner| describe(owner, user.address(), user.is_guest()))
    });
    let sites = sites.iter().filter(|site| selection.has_site(site));
    let owners = users.chain(sites.map(|site| describe(site.owner(), site.address(), false)));
    let workloads = selection.covered_workloads();
    owners.filter(|it| workloads.contains(&it.owner.workload())).collect()
}
