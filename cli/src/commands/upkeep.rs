//! Runs `prune` and `stats`.

use svc_shared::{Action, PruneOptions, Result};

use super::{Session, connect};
use crate::args::{PruneCommand, Stats, WorkloadFlags};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::text;

/// Prunes one owner or site. Without `--yes` or `--dry-run`, it shows the plan and asks first.
pub async fn prune<W: WorkloadFlags>(
    command: PruneCommand<W>,
    mut session: Session<'_>,
) -> Result<Outcome> {
    let PruneCommand::Prune { owner, dry_run, yes, runner, keep } = command;
    let mut options = PruneOptions::new(keep.into());
    options.policy.validate()?;
    options.dry_run = dry_run;
    session
        .run_if_confirmed(session.job(owner, Action::Prune(options))?, runner, yes || dry_run)
        .await
}

/// Prints the storage statistics of the tenant, or of one OneDrive, mailbox or site.
pub async fn stats(args: Stats) -> Result<Outcome> {
    let svc = connect(args.tenant).await?;
    let _meter = Meter::spinner("Counting");
    if let Some((workload, owner)) = args.whose.subject() {
        let stats = svc.files(workload).stats(&owner).await?;
        return Outcome::new(&stats, text::owner_stats(&stats))?.in_store_of(&svc).await;
    }
    let stats = svc.stats().await?;
    Outcome::new(&stats, text::stats(&stats))?.in_store_of(&svc).await
}
