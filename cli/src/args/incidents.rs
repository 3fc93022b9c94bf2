//! The arguments of `svc incidents`.

use clap::{Args, Subcommand};

use super::directory::Whose;
use super::{Tenant, example};

#[derive(Args)]
pub struct Incidents {
    #[command(subcommand)]
    pub command: Option<IncidentsCommand>,
    #[command(flatten)]
    pub tenant: Tenant,
}

#[derive(Subcommand)]
pub enum IncidentsCommand {
    /// Close an incident without a rollback, so that a prune may remove its last clean snapshot
    #[command(after_help = example("incidents dismiss -o ada@example.com"))]
    Dismiss {
        #[command(flatten)]
        which: WhichIncident,
        /// Do not ask first; needed when there is no terminal
        #[arg(short, long)]
        yes: bool,
    },
}

/// The ways to name an incident, of which exactly one is given.
#[derive(Args)]
#[command(mut_group("whose", |group| group.arg("incident_id").required(true)))]
pub struct WhichIncident {
    /// An id from `svc incidents`
    pub incident_id: Option<String>,
    #[command(flatten)]
    pub whose: Whose,
}
