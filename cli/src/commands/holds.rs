//! Runs `svc hold` and `svc acknowledge`.

use svc_shared::{Error, ErrorKind, Hold, HoldResult, Result, Settings, Svc, Workload};

use super::replica::name_of;
use super::{connect, questions, settings};
use crate::args::{Acknowledge, HoldCommand, Holds, ReplicaFiles, Tenant};
use crate::outcome::Outcome;
use crate::terminal;
use crate::text::{self, Text};

/// Adds, lists or removes holds. It exits with 2 if a replica could not be told.
pub async fn run(Holds { command, tenant }: Holds) -> Result<Outcome> {
    match command {
        HoldCommand::Add { whose, reason, replicas } => {
            let svc = connect_with(tenant, replicas).await?;
            let (workload, named) = whose.subject().ok_or_else(nobody)?;
            let added = svc.files(workload).add_hold(&named, &reason).await?;
            outcome(&svc, &added, text::added_hold(&added)).await
        }
        HoldCommand::List => {
            let svc = connect(tenant).await?;
            let holds = svc.holds().await?;
            Outcome::new(&holds, text::holds(&holds))?.in_store_of(&svc).await
        }
        HoldCommand::Remove { hold_id, whose, replicas, yes } => {
            let svc = connect_with(tenant, replicas).await?;
            let hold = match whose.subject() {
                Some((workload, named)) => only_hold_of(&svc, workload, &named).await?,
                None => svc.hold(&hold_id.unwrap_or_default()).await?,
            };
            if !yes {
                confirm_removal(&svc, &hold).await?;
            }
            let removed = svc.remove_hold(&hold.hold_id).await?;
            outcome(&svc, &removed, text::removed_hold(&removed)).await
        }
    }
}

async fn connect_with(tenant: Tenant, replicas: ReplicaFiles) -> Result<Svc> {
    let mut settings = settings(tenant)?;
    for file in &replicas.files {
        settings.replicas.insert(name_of(file), Settings::from_file(file)?);
    }
    Svc::connect(settings).await
}

async fn outcome(svc: &Svc, result: &HoldResult, text: Text) -> Result<Outcome> {
    let exit_code = if result.errors.is_empty() { 0 } else { 2 };
    Outcome::new(result, text)?.exiting_with(exit_code).in_store_of(svc).await
}

async fn only_hold_of(svc: &Svc, workload: Workload, named: &str) -> Result<Hold> {
    match <[Hold; 1]>::try_from(svc.files(workload).holds(named).await?) {
        Ok([hold]) => Ok(hold),
        Err(holds) if holds.is_empty() => Err(Error::new(
            ErrorKind::NotFound,
            format!("{named} is not on hold. `svc hold list` shows who is."),
        )),
        Err(holds) => {
            let choices = holds.iter().map(|it| format!("{} ({})", it.hold_id, it.reason));
            let choices = Vec::from_iter(choices).join(", ");
            let message = format!("{named} has several holds: {choices}. Give the id of one.");
            Err(Error::new(ErrorKind::InvalidInput, message))
        }
    }
}

async fn confirm_removal(svc: &Svc, hold: &Hold) -> Result<()> {
    terminal::require_someone_to_ask()?;
    let mut facts = text::Facts::of_tenant(svc.tenant_id()?);
    questions::add_place(svc, &mut facts).await?;
    terminal::aside(&facts.text().to_string());
    terminal::aside(&text::holds(std::slice::from_ref(hold)).to_string());
    terminal::confirm("End this hold? The next prune may then remove what it has kept.").await
}

/// Acknowledges an owner's failure, or ends its acknowledgement.
pub async fn acknowledge(args: Acknowledge) -> Result<Outcome> {
    let svc = connect(args.tenant).await?;
    let (workload, named) = args.whose.subject().ok_or_else(nobody)?;
    let files = svc.files(workload);
    let outcome = match args.reason.zip(args.until) {
        Some((reason, until)) => {
            let terms = files.acknowledge(&named, &reason, until.instant()).await?;
            Outcome::new(&terms, text::acknowledged(&named, &terms))
        }
        None => {
            let terms = files.remove_acknowledgement(&named).await?;
            Outcome::new(&terms, text::unacknowledged(&named))
        }
    };
    outcome?.in_store_of(&svc).await
}

fn nobody() -> Error {
    Error::new(ErrorKind::InvalidInput, "Name a user with -o, or a site with --site.")
}
