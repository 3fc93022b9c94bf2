//! `delete`, `keys` and `storage-check`.

use svc_shared::{Action, DeleteOptions, Job, PurgeOptions, Result, Retention};

use super::{Session, connect};
use crate::args::{DeleteCommand, Keys, KeysCommand, Purge, Runner, StorageCheck, WorkloadFlags};
use crate::outcome::Outcome;
use crate::signals::Signals;
use crate::{terminal, text};

pub async fn delete<W: WorkloadFlags>(command: DeleteCommand<W>, session: Session<'_>) -> Result<Outcome> {
    let DeleteCommand::Delete { owner, snapshot, yes, runner } = command;
    let owner = owner.into_owner();
    let (question, options) = match snapshot.given() {
        Some(id) => (format!("Delete the snapshot {id} of {owner}?"), DeleteOptions::snapshot(id)),
        None => (format!("Erase every backup of {owner}?"), DeleteOptions::everything()),
    };
    let job = Job::new(session.svc.tenant_id()?.clone(), W::WORKLOAD, owner, Action::Delete(options));
    run_if_meant(session, job, runner, (!yes).then_some(question)).await
}

pub async fn purge(args: Purge, signals: &mut Signals) -> Result<Outcome> {
    let session = Session::connect(args.tenant, signals).await?;
    let tenant = session.svc.tenant_id()?.clone();
    let question = format!("Erase everything in the bucket of tenant {tenant}: every owner, every site and the key?");
    let job = Job::for_tenant(tenant, Action::Purge(PurgeOptions::default()));
    run_if_meant(session, job, args.runner, (!args.yes).then_some(question)).await
}

async fn run_if_meant(mut session: Session<'_>, job: Job, runner: Runner, question: Option<String>) -> Result<Outcome> {
    if let Some(question) = question {
        session.signals.or_stop(terminal::confirm(&format!("{question} This cannot be undone."))).await?;
    }
    session.run(job, runner).await
}

pub async fn keys(args: Keys, signals: &mut Signals) -> Result<Outcome> {
    let KeysCommand::Rewrap { new_passphrase } = args.command;
    let svc = signals.or_stop(connect(args.tenant)).await?;
    let passphrase = if new_passphrase { Some(signals.or_stop(terminal::new_passphrase()).await?) } else { None };
    // Not to be stopped between the write and its check.
    let result = svc.rewrap_key(passphrase).await?;
    Outcome::new(&result, text::rewrap(&result))
}

/// Fails only if locks were asked about, and the store has none.
pub async fn storage_check(StorageCheck { lock, tenant }: StorageCheck) -> Result<Outcome> {
    let retention = lock.retention_days.map(|days| Retention::new(days, lock.mode().unwrap_or_default()));
    let check = connect(tenant).await?.check_storage(retention).await?;
    let falls_short = !check.object_lock && (retention.is_some() || lock.mode().is_some());
    Ok(Outcome::new(&check, text::storage_check(&check))?.exiting_with(falls_short.into()))
}
