//! Runs `backup --all` and `tenant`.

use serde_json::json;
use svc_shared::{
    Action, BackupAllOptions, Job, KeepPolicy, Result, Settings, Stack, TenantId, TenantPolicy,
};

use super::replica::name_of;
use super::{Session, connect, questions, settings};
use crate::args::{AddTenant, BackupAll, Coverage, Tenant, TenantCommand};
use crate::outcome::Outcome;
use crate::progress::Meter;
use crate::signals::Signals;
use crate::terminal;
use crate::text::{self, Facts, Mark};

/// Backs up every OneDrive, mailbox and site that the flags and the tenant's policy select.
pub async fn back_up_all(args: BackupAll, signals: &mut Signals) -> Result<Outcome> {
    let Coverage { patterns, kinds, include_recoverable_items, versions, lock } = args.coverage;
    let mut options = BackupAllOptions::default();
    options.include = patterns.include;
    options.exclude = patterns.exclude;
    options.workloads = kinds.workloads;
    options.include_recoverable_items = include_recoverable_items;
    options.versions = versions;
    options.retention_days = lock.retention_days;
    options.lock_mode = lock.mode();
    options.force_full = args.full;
    options.upkeep = args.upkeep;
    if args.dry_run {
        return signals.or_stop(preview(options, args.tenant)).await;
    }
    let mut session = Session::connect(args.tenant, signals).await?;
    session
        .run(
            Job::for_tenant(session.svc.tenant_id()?.clone(), Action::BackupAll(options)),
            args.runner,
        )
        .await
}

/// Lists what a backup of the whole tenant would cover, with an estimate. Exits with 2 if the list
/// may not be whole.
async fn preview(options: BackupAllOptions, tenant: Tenant) -> Result<Outcome> {
    let svc = connect(tenant).await?;
    let _meter = Meter::spinner("Looking at every owner");
    let plan = svc.plan_backup_all(options).await?;
    let exit_code = if plan.errors.is_empty() { 0 } else { 2 };
    Ok(Outcome::new(&plan, text::backup_all_plan(&plan))?.exiting_with(exit_code))
}

/// Adds, lists or removes the stack's tenants. A listing exits with 2 if a secret is broken.
pub async fn run(command: TenantCommand) -> Result<Outcome> {
    let stack = async || Stack::connect(&settings(Tenant { id: None })?).await;
    match command {
        TenantCommand::Add(args) => add(*args).await,
        TenantCommand::List => {
            let tenants = stack().await?.tenants().await?;
            let exit_code = if tenants.iter().any(|tenant| tenant.error.is_some()) { 2 } else { 0 };
            Ok(Outcome::new(&tenants, text::tenants(&tenants))?.exiting_with(exit_code))
        }
        TenantCommand::Remove { tenant_id, yes } => {
            let stack = stack().await?;
            if !yes {
                confirm_removal(&tenant_id).await?;
            }
            stack.remove_tenant(&tenant_id).await?;
            Outcome::new(
                &json!({"tenant_id": tenant_id, "removed": true}),
                text::removed_tenant(&tenant_id),
            )
        }
    }
}

async fn confirm_removal(id: &TenantId) -> Result<()> {
    terminal::require_someone_to_ask()?;
    let svc = connect(Tenant { id: Some(id.clone()) }).await;
    let mut facts = Facts::of_tenant(id);
    // A tenant whose secret is broken must still be removable.
    let look_up = async {
        let svc = svc?;
        facts.stack = Some(svc.stack_name()?.to_owned());
        let svc = svc.as_on_stack().await?;
        questions::add_place(&svc, &mut facts).await?;
        questions::add_totals(&svc, &mut facts).await
    };
    if let Err(error) = look_up.await {
        terminal::note(Mark::Warning, format!("The tenant's backups cannot be looked up. {error}"));
    }
    terminal::aside(&facts.text().to_string());
    let question = "Stop backing up this tenant, and delete the stack's copy of its passphrase? \
        Its backups stay, but cannot be read without another copy.";
    terminal::confirm(question).await
}

async fn add(args: AddTenant) -> Result<Outcome> {
    let AddTenant { budget, coverage, replica, verify_sample, reset, move_store, tenant, keep } =
        args;
    let mut settings = settings(tenant)?;
    settings.graph_ru_per_minute = budget.or(settings.graph_ru_per_minute);
    for file in &replica {
        settings.replicas.insert(name_of(file), Settings::from_file(file)?);
    }
    let _meter = Meter::spinner("Checking the tenant");
    let stack = Stack::connect(&settings).await?;

    let mut policy = match (settings.checked_policy()?, &settings.tenant_id) {
        (Some(in_file), _) => in_file.clone(),
        (None, Some(id)) if !reset => stack.policy(id).await?,
        _ => TenantPolicy::default(),
    };
    replace_if_given(&mut policy.include, coverage.patterns.include);
    replace_if_given(&mut policy.exclude, coverage.patterns.exclude);
    replace_if_given(&mut policy.workloads, coverage.kinds.workloads);
    policy.include_recoverable_items =
        coverage.include_recoverable_items.unwrap_or(policy.include_recoverable_items);
    replace_if_given(&mut policy.replicate_to, replica.iter().map(|it| name_of(it)).collect());
    policy.versions = coverage.versions.unwrap_or(policy.versions);
    policy.retention_days = coverage.lock.retention_days.or(policy.retention_days);
    policy.lock_mode = coverage.lock.mode().or(policy.lock_mode);
    policy.prune =
        Some(KeepPolicy::from(keep)).filter(|keep| *keep != KeepPolicy::default()).or(policy.prune);
    policy.verify_sample = verify_sample.or(policy.verify_sample);
    settings.policy = Some(policy);

    let added = if move_store {
        stack.move_tenant(&settings).await?
    } else {
        stack.add_tenant(&settings).await?
    };
    Outcome::new(&added, text::added_tenant(&added))
}

fn replace_if_given<T>(list: &mut Vec<T>, given: Vec<T>) {
    if !given.is_empty() {
        *list = given;
    }
}
