//! Keeps erased owners out of copies.
//!
//! A copy that names the owner brings back what it asks for. Any other leaves out an owner who is
//! erased, and of one who has been backed up again, the snapshots from before.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::copier::Copier;
use super::is_outbound;
use super::state::OwnerWork;
use crate::error::{Error, Result};
use crate::jobs::{JobStep, erasures};
use crate::model::{Owner, RemainingReplica, ReplicaResult, extend_listed};
use crate::repository::{Bucket, ErasureHistory, Reached, SealedErasureEvent};
use crate::util::in_parallel;

/// Gives the target the record of every erasure, ahead of any backups.
pub async fn copy_erasures(step: &JobStep<'_>, source: &Bucket, target: &Bucket) -> Result<()> {
    if is_outbound(step) {
        return source.copy_erasure_events(target).await;
    }
    // The job for the tenant has done this.
    if erasures::is_child_job(step, step.job.id()).await? {
        return Ok(());
    }
    let present = target.erasure_keys().await?;
    let mut events = erasures::copies(step, &step.job.status.tenant_id).await?;
    events.retain(|event| !present.contains(&event.key));
    let keys = source.erasure_keys().await?;
    let reads = keys.difference(&present).map(|key| source.erasure_event(key));
    events.extend(in_parallel(step.limits.requests_at_once, reads).await?.into_iter().flatten());
    in_parallel(step.limits.requests_at_once, events.iter().map(|event| adopt(target, event)))
        .await
        .map(drop)
}

/// Adds an event to the primary, unless that still has the owner. Someone who is only erased in a
/// replica goes on being backed up.
async fn adopt(primary: &Bucket, event: &SealedErasureEvent) -> Result<()> {
    let Some(details) = primary.open_erasure_event(event) else { return Ok(()) };
    if primary.repository(details.owner).snapshot_ids().await?.is_empty() {
        primary.add_erasure_event(event).await?;
    }
    Ok(())
}

/// Returns what both stores know of an owner's erasures.
pub async fn joint_history(
    source: &Bucket,
    target: &Bucket,
    owner: &Owner,
) -> Result<ErasureHistory> {
    let ours = source.repository(owner.clone()).erasure_history().await?;
    Ok(ours.with(target.repository(owner.clone()).erasure_history().await?))
}

/// Returns the message that an owner was not copied, with the command that would copy it.
pub fn left_out(step: &JobStep<'_>, replica: &str, owner: &Owner, erased_at: Timestamp) -> String {
    format!(
        "The {owner} was erased at {erased_at:.0}, and was left out. {}",
        how_to_ask(step, replica, owner)
    )
}

fn how_to_ask(step: &JobStep<'_>, replica: &str, owner: &Owner) -> String {
    let flag = owner.tenant_flag();
    let command = if is_outbound(step) {
        format!("replicate {flag} --target-config {replica}.json")
    } else {
        format!("rehydrate {flag} --source-config {replica}.json")
    };
    format!("To copy what was erased, ask for it by name: `svc {command}`.")
}

/// Warns of each owner who is erased in the primary and still has snapshots in the replica.
pub async fn warn_of_remains(
    step: &JobStep<'_>,
    primary: &Bucket,
    replica: &Bucket,
    result: &mut ReplicaResult,
) -> Result<()> {
    let mut keys = Vec::from_iter(primary.erasure_keys().await?);
    // Any of an owner's events says whose they are.
    keys.dedup_by_key(|key| key.rsplit_once('/').map(|(directory, _)| directory.to_owned()));
    let checks = keys.iter().map(|key| async move {
        let event = primary.erasure_event(key).await?;
        let Some(details) = event.and_then(|event| primary.open_erasure_event(&event)) else {
            return Ok(None);
        };
        let owner = details.owner;
        let remains = !replica.repository(owner.clone()).snapshot_ids().await?.is_empty()
            && joint_history(primary, replica, &owner).await?.erased_since().is_some();
        Ok::<_, Error>(if remains { Some(owner) } else { None })
    });
    let owners = in_parallel(step.limits.requests_at_once, checks).await?;
    let warnings = owners.iter().flatten().map(|owner| {
        let command = RemainingReplica::command(&result.replica, Some(owner));
        format!(
            "The replica still holds the {owner}, who has been erased. `{command}` erases them \
             there."
        )
    });
    let warnings: Vec<String> = warnings.collect();
    extend_listed(&mut result.warnings, warnings);
    Ok(())
}

impl Copier<'_> {
    /// Returns what both stores know of this owner's erasures.
    pub async fn erasure_history(&self) -> Result<ErasureHistory> {
        joint_history(&self.mirror.source, &self.mirror.target, self.mirror.target.owner()).await
    }

    /// Returns `true`, and says why in the outcome, if the owner is erased and nobody has named it.
    pub async fn leave_out_if_erased(
        &self,
        work: &mut OwnerWork,
        history: &ErasureHistory,
    ) -> Result<bool> {
        let Some(erased_at) = history.erased_since() else { return Ok(false) };
        if !erasures::is_child_job(self.step, self.step.job.id()).await? {
            return Ok(false);
        }
        let line =
            left_out(self.step, &self.options.replica, self.mirror.target.owner(), erased_at);
        // Backups that are still being made would go without a copy.
        if self.is_outbound()
            && self.mirror.source.erasure_history().await?.erased_since().is_none()
        {
            work.fail(line);
        } else {
            work.warn(line);
        }
        Ok(true)
    }

    /// If the job names an owner who has been erased, records in the target what it brings back.
    pub async fn recall_if_named(
        &self,
        work: &mut OwnerWork,
        history: &ErasureHistory,
    ) -> Result<()> {
        let Some(erased_at) = history.last_erased_at() else { return Ok(()) };
        work.has_been_erased = true;
        if erasures::is_child_job(self.step, self.step.job.id()).await? {
            return Ok(());
        }
        let recalled = self.erased_among(history, &self.snapshots_asked_for().await?).await?;
        if history.erased_since().is_some() || !recalled.is_empty() {
            erasures::resume(
                self.step,
                &self.mirror.target,
                history,
                recalled.into_iter().collect(),
            )
            .await?;
            work.warn(format!(
                "These backups were erased at {erased_at:.0}, and are copied because they were \
                 named."
            ));
        }
        Ok(())
    }

    /// Takes the snapshots that stay erased off a list of the source's.
    pub async fn withhold_erased(&self, work: &mut OwnerWork, ids: &mut Vec<String>) -> Result<()> {
        if !work.has_been_erased {
            return Ok(());
        }
        let erased = self.erased_among(&self.erasure_history().await?, ids).await?;
        ids.retain(|id| !erased.contains(id));
        if !erased.is_empty() {
            let advice = how_to_ask(self.step, &self.options.replica, self.mirror.target.owner());
            work.warn(format!(
                "{} snapshot(s) from before an erasure were left out. {advice}",
                erased.len()
            ));
        }
        work.withheld.extend(erased);
        Ok(())
    }

    async fn erased_among(
        &self,
        history: &ErasureHistory,
        ids: &[String],
    ) -> Result<BTreeSet<String>> {
        let ids = BTreeSet::from_iter(ids);
        let mut dates = self.mirror.source.timeline().await?.0;
        dates.retain(|date| {
            let is_older = history.was_erased_after(date.taken_at, self.step.now());
            ids.contains(&date.snapshot_id) && history.covers(&date.snapshot_id, is_older)
        });
        Ok(dates.into_iter().map(|date| date.snapshot_id).collect())
    }

    /// Takes the rows of erased snapshots out of a round's indexes. The index of a file that was
    /// backed up again can still list what those snapshots held of it.
    pub async fn withhold_erased_history(
        &self,
        work: &OwnerWork,
        round: &mut Reached,
    ) -> Result<()> {
        if !work.has_been_erased || round.indexes.is_empty() {
            return Ok(());
        }
        let history = self.erasure_history().await?;
        if history.has_recalled_snapshots() {
            return Ok(());
        }
        // Whatever an unfinished erasure has left in the primary, its later backups have built on.
        let is_erased = |id: &str| {
            work.withheld.contains(id) || (!self.is_outbound() && history.covers(id, false))
        };
        self.mirror.drop_rows_up_to(round, is_erased)
    }

    /// Returns whether a cursor that was written at this time describes backups that stay erased.
    pub async fn is_cursor_erased(&self, work: &OwnerWork, written_at: Timestamp) -> Result<bool> {
        if !work.has_been_erased {
            return Ok(false);
        }
        Ok(self.erasure_history().await?.covers_time(written_at, self.step.now()))
    }
}
