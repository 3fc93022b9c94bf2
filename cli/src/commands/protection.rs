//! `delete`, `keys` and `storage-check`.

use svc_shared::{Action, DeleteOptions, Job, PurgeOptions, Result};

use super::Session;
use crate::args::{DeleteCommand, Purge, Runner, WorkloadFlags};
use crate::outcome::Outcome;
use crate::signals::Signals;
use crate::terminal;

pub async fn delete<W: WorkloadFlags>(command: DeleteCommand<W>, session: Session<'_>) -> Result<Outcome> {
    let DeleteCommand::Delete { owner, snapshot, yes, runner } = command;
    let owner = owner.into_owner();
    let (question, options) = match snapshot {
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
