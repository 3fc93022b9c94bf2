//! Runs `verify --all`, `prune --all`, `rollback --incidents` and `drill`.

use svc_shared::{
    Action, DrillOptions, Job, PruneAllOptions, Result, RollbackIncidentsOptions, Selection,
    VerifyAllOptions,
};

use super::Session;
use crate::args::{Drill, PruneAll, RollbackIncidents, Runner, Tenant, VerifyAll};
use crate::outcome::Outcome;
use crate::signals::Signals;

/// Verifies everyone's newest snapshot.
pub async fn verify(args: VerifyAll, signals: &mut Signals) -> Result<Outcome> {
    let (Selection { include, exclude, workloads, .. }, runner, tenant) = args.owners.into_parts();
    let mut options = VerifyAllOptions::default();
    (options.include, options.exclude, options.workloads) = (include, exclude, workloads);
    options.sample = args.sample;
    run(Action::VerifyAll(options), true, (runner, tenant), signals).await
}

/// Prunes everyone. Without `--yes` or `--dry-run`, it shows the plan and asks first.
pub async fn prune(args: PruneAll, signals: &mut Signals) -> Result<Outcome> {
    let (Selection { include, exclude, workloads, .. }, runner, tenant) = args.owners.into_parts();
    let mut options = PruneAllOptions::default();
    (options.include, options.exclude, options.workloads) = (include, exclude, workloads);
    // A rule of 0 is a mistake, and must not stand for the tenant's policy.
    if args.keep.is_given() {
        options.policy = args.keep.into();
        options.policy.validate()?;
    }
    options.dry_run = args.dry_run;
    run(Action::PruneAll(options), args.yes || args.dry_run, (runner, tenant), signals).await
}

/// Undoes the open incidents. Without `--yes` or `--dry-run`, it shows the plan and asks first.
pub async fn roll_back(args: RollbackIncidents, signals: &mut Signals) -> Result<Outcome> {
    let (Selection { include, exclude, workloads, .. }, runner, tenant) = args.owners.into_parts();
    let mut options = RollbackIncidentsOptions::default();
    (options.include, options.exclude, options.workloads) = (include, exclude, workloads);
    options.sharing = args.sharing.into();
    options.dry_run = args.dry_run;
    let is_confirmed = args.yes || args.dry_run;
    run(Action::RollbackIncidents(options), is_confirmed, (runner, tenant), signals).await
}

/// Runs a drill. It changes nothing but a folder of its own, and so does not ask.
pub async fn drill(args: Drill, signals: &mut Signals) -> Result<Outcome> {
    let (Selection { include, exclude, workloads, .. }, runner, tenant) = args.owners.into_parts();
    let mut options = DrillOptions::default();
    (options.include, options.exclude, options.workloads) = (include, exclude, workloads);
    (options.owners, options.items) = (args.sampled_owners, args.items);
    options.target_owner = args.target_owner;
    run(Action::Drill(options), true, (runner, tenant), signals).await
}

async fn run(
    action: Action,
    is_confirmed: bool,
    (runner, tenant): (Runner, Tenant),
    signals: &mut Signals,
) -> Result<Outcome> {
    let mut session = Session::connect(tenant, signals).await?;
    let job = Job::for_tenant(session.svc.tenant_id()?.clone(), action);
    session.run_if_confirmed(job, runner, is_confirmed).await
}
