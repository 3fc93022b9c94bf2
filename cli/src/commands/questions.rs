//! Asks for confirmation before a job changes or removes something. The job is then limited to the
//! snapshots that the prompt has shown.

use svc_shared::{
    Action, DeleteOptions, ErrorKind, Job, JobReport, Result, StoredOwner, Svc, Workload,
};

use super::Session;
use crate::args::Runner;
use crate::progress::Meter;
use crate::terminal;
use crate::text::{self, Facts, Mark};

/// Shows what the job would do, where and to whom, and succeeds if the user agrees. If a job for the
/// whole tenant has nobody to do it for, it asks nothing and returns the plan that says so.
pub async fn confirm(
    session: &mut Session<'_>,
    job: &mut Job,
    runner: Runner,
) -> Result<Option<JobReport>> {
    terminal::require_someone_to_ask()?;
    let mut facts = Facts::as_typed(job);
    let plan = if runner.queue {
        facts.stack = Some(session.svc.stack_name()?.to_owned());
        // Whoever only queues jobs may have no way to read the store.
        let gathered = gather_on_stack(session, job, &mut facts).await;
        unless_unreadable(gathered, "What the job would touch cannot be looked up from here.")?
            .flatten()
    } else {
        let plan = dry_run(session, job).await?;
        session.signals.or_stop(gather(&session.svc, job, plan.as_ref(), &mut facts)).await?;
        plan
    };
    if plan.as_ref().is_some_and(is_for_nobody) {
        return Ok(plan);
    }
    if let Some((target, tenant)) = facts.target.as_mut().zip(job.target_tenant()) {
        target.push_str(&format!(", in tenant {tenant}"));
    }
    terminal::aside(&facts.text().to_string());
    ask(session, job, &facts).await.map(|()| None)
}

fn is_for_nobody(plan: &JobReport) -> bool {
    match plan {
        JobReport::PruneAll(plan) => plan.owners.is_empty(),
        JobReport::RollbackIncidents(plan) => plan.owners.is_empty(),
        _ => false,
    }
}

async fn ask(session: &mut Session<'_>, job: &Job, facts: &Facts) -> Result<()> {
    let question = text::question(&job.action);
    if matches!(job.action, Action::Purge(_)) {
        let id = job.tenant_id.as_str();
        let name = facts.tenant_name.as_deref().unwrap_or(id);
        return session.signals.or_stop(terminal::confirm_by_typing(question, name, id)).await;
    }
    session.signals.or_stop(terminal::confirm(question)).await
}

/// Adds the tenant's name and its store to the facts.
pub async fn add_place(svc: &Svc, facts: &mut Facts) -> Result<()> {
    facts.tenant_name = svc.tenant_name().await;
    facts.store = Some(svc.store_address().await?);
    Ok(())
}

/// Adds the number of snapshots, users and sites in the tenant's store to the facts.
pub async fn add_totals(svc: &Svc, facts: &mut Facts) -> Result<()> {
    facts.affects = Some(match svc.list_owners().await {
        Ok(owners) => text::tenant_summary(&owners),
        Err(error) if error.kind() == ErrorKind::NoBackups => text::tenant_summary(&[]),
        // Backups that have lost their key can still be purged.
        Err(error) if error.kind() == ErrorKind::Corrupt => format!("cannot be counted. {error}"),
        Err(error) => return Err(error),
    });
    Ok(())
}

/// Turns an error into a warning, unless the request itself is at fault or the user has stopped it.
fn unless_unreadable<T>(outcome: Result<T>, warning: &str) -> Result<Option<T>> {
    let is_final = |kind| {
        matches!(kind, ErrorKind::NotFound | ErrorKind::InvalidInput | ErrorKind::Interrupted)
    };
    match outcome {
        Err(error) if !is_final(error.kind()) => {
            terminal::note(Mark::Warning, format!("{warning} {error}"));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// A queued job uses the stack's settings, and this machine's could name another store.
async fn gather_on_stack(
    session: &mut Session<'_>,
    job: &mut Job,
    facts: &mut Facts,
) -> Result<Option<JobReport>> {
    let svc = session.signals.or_stop(session.svc.as_on_stack()).await?;
    let mut session = Session { svc, signals: session.signals };
    let plan = unless_unreadable(
        dry_run(&mut session, job).await,
        "The plan cannot be worked out from here.",
    )?
    .flatten();
    session.signals.or_stop(gather(&session.svc, job, plan.as_ref(), facts)).await?;
    Ok(plan)
}

/// Shows and returns the result of a dry run, for a job that has one.
async fn dry_run(session: &mut Session<'_>, job: &Job) -> Result<Option<JobReport>> {
    let mut trial = job.clone();
    // With either of these, the real job would count as done already.
    trial.job_id = None;
    trial.scheduled_time = None;
    match &mut trial.action {
        Action::Restore(options) => options.dry_run = true,
        Action::RestoreVersion(options) => options.dry_run = true,
        Action::Rollback(options) => options.dry_run = true,
        Action::Prune(options) => options.dry_run = true,
        Action::PruneAll(options) => options.dry_run = true,
        Action::RollbackIncidents(options) => options.dry_run = true,
        _ => return Ok(None),
    }
    let plan = session.run_here(trial).await?;
    if !is_for_nobody(&plan) {
        terminal::aside(&text::plan(&plan).to_string());
    }
    Ok(Some(plan))
}

async fn gather(
    svc: &Svc,
    job: &mut Job,
    plan: Option<&JobReport>,
    facts: &mut Facts,
) -> Result<()> {
    let _meter = Meter::spinner("Looking");
    match job.target_tenant() {
        // Asking for the tenant's name would be a request to it, and it may be gone.
        Some(_) => facts.store = Some(svc.store_address().await?),
        None => add_place(svc, facts).await?,
    }
    if let Some(plan) = plan {
        facts.affects = text::plan_summary(plan);
        limit_to_plan(&mut job.action, plan);
    }
    // The backups that a rehydration copies are in the replica, so the store cannot describe them.
    if matches!(job.action, Action::Rehydrate(_)) {
        return Ok(());
    }
    let Some(subject) = &job.subject else {
        return if plan.is_some() { Ok(()) } else { add_totals(svc, facts).await };
    };
    let files = svc.files(subject.workload);
    let owner = match &job.action {
        Action::Restore(options) => {
            let parties = files.describe_restore(&subject.owner, options).await?;
            facts.target = parties.target.as_ref().map(text::owner_name);
            parties.source
        }
        _ => files.describe(&subject.owner).await?,
    };
    facts.owner = Some(text::owner_name(&owner));

    let id = owner.owner.id();
    match &mut job.action {
        Action::Restore(options) => pin(svc, &owner, &mut options.snapshot_id, facts).await,
        Action::Rollback(options) => pin(svc, &owner, &mut options.snapshot_id, facts).await,
        Action::Delete(DeleteOptions { snapshot_id: Some(reference), .. }) => {
            *reference = files.snapshot_to_delete(id, reference).await?;
            facts.snapshot =
                Some(describe_even_if_damaged(svc, subject.workload, id, reference).await?);
            facts.affects = Some(format!(
                "this snapshot; the store has {}",
                text::count(owner.snapshots, "snapshot")
            ));
            Ok(())
        }
        Action::Delete(_) | Action::Replicate(_) => {
            let mut affects = text::count(owner.snapshots, "snapshot");
            if owner.snapshots > 0 {
                let newest = describe_even_if_damaged(svc, subject.workload, id, "latest").await?;
                affects = format!("{affects}; the newest is {newest}");
            }
            facts.affects = Some(affects);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Limits a job to the snapshots of its dry run, because a backup can finish while the prompt is
/// waiting.
fn limit_to_plan(action: &mut Action, plan: &JobReport) {
    match (action, plan) {
        (Action::Restore(options), JobReport::Restore(plan)) => {
            options.snapshot_id.clone_from(&plan.snapshot_id)
        }
        (Action::Rollback(options), JobReport::Rollback(plan)) => {
            options.snapshot_id.clone_from(&plan.snapshot_id)
        }
        (Action::Prune(options), JobReport::Prune(plan)) => {
            options.remove_only =
                Some(plan.removed.iter().map(|snapshot| snapshot.snapshot_id.clone()).collect());
        }
        (Action::RollbackIncidents(options), JobReport::RollbackIncidents(plan)) => {
            options.incident_ids =
                Some(plan.owners.iter().map(|it| it.counts.incident_id.clone()).collect());
        }
        _ => {}
    }
}

/// Replaces `latest` or a time by the id that it means now.
async fn pin(
    svc: &Svc,
    owner: &StoredOwner,
    reference: &mut String,
    facts: &mut Facts,
) -> Result<()> {
    let snapshot = svc.files(owner.owner.workload()).snapshot(owner.owner.id(), reference).await?;
    facts.snapshot = Some(text::snapshot_summary(owner.owner.workload(), &snapshot));
    *reference = snapshot.snapshot_id;
    Ok(())
}

/// Damage must not block a deletion, which may be the way to remove it.
async fn describe_even_if_damaged(
    svc: &Svc,
    workload: Workload,
    owner: &str,
    reference: &str,
) -> Result<String> {
    match svc.files(workload).snapshot(owner, reference).await {
        Ok(snapshot) => Ok(text::snapshot_summary(workload, &snapshot)),
        Err(error) => match error.kind() {
            ErrorKind::Corrupt | ErrorKind::UnsupportedVersion => {
                Ok(format!("{reference}, which cannot be read"))
            }
            ErrorKind::NotFound => Ok(format!("{reference}, which is partly deleted already")),
            _ => Err(error),
        },
    }
}
