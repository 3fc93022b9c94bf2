//! Runs `svc incidents`.

use svc_shared::{Error, ErrorKind, Incident, Result, Svc, Workload};

use super::{connect, links, questions};
use crate::args::{Incidents, IncidentsCommand, WhichIncident};
use crate::outcome::Outcome;
use crate::{terminal, text};

/// Lists the open incidents, or dismisses one after asking.
pub async fn run(args: Incidents) -> Result<Outcome> {
    let svc = connect(args.tenant).await?;
    let Some(IncidentsCommand::Dismiss { which, yes }) = args.command else {
        let incidents = svc.incidents().await?;
        return Outcome::new(&incidents, text::incidents(&incidents))?.in_store_of(&svc).await;
    };
    let incident = find(&svc, which).await?;
    if !yes {
        terminal::require_someone_to_ask()?;
        let mut facts = text::Facts::of_tenant(svc.tenant_id()?);
        questions::add_place(&svc, &mut facts).await?;
        terminal::aside(&facts.text().to_string());
        terminal::aside(&text::incidents(std::slice::from_ref(&incident)).to_string());
        let question = match incident.owner.workload() {
            Workload::Mail => "Close it? A prune may then remove its last clean snapshot.",
            _ => "Close it without a rollback? A prune may then remove its last clean snapshot.",
        };
        terminal::confirm(question).await?;
    }
    let incident = svc.dismiss_incident(&incident.incident_id).await?;
    Outcome::new(&incident, text::dismissed(&incident))?.in_store_of(&svc).await
}

async fn find(svc: &Svc, which: WhichIncident) -> Result<Incident> {
    let Some((workload, named)) = which.whose.subject() else {
        return svc.incident(&which.incident_id.unwrap_or_default()).await;
    };
    if workload == Workload::Site {
        links::require_site(svc, &named, None).await?;
    }
    let none = || {
        let hint = match workload {
            Workload::Drive => ", and --mailbox names one about a user's mail",
            _ => "",
        };
        let message = format!("{named} has no open incident. `svc incidents` lists them{hint}.");
        Error::new(ErrorKind::NotFound, message)
    };
    svc.files(workload).incident(&named).await?.ok_or_else(none)
}
