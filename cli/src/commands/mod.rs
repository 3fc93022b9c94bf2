//! The commands: each calls the SDK and returns what to print. It may import any other module of
//! the CLI but `demo`.

pub mod audit;
mod backup;
pub mod browse;
pub mod completions;
pub mod config;
pub mod directory;
pub mod doctor;
pub mod each_owner;
pub mod files;
pub mod health;
pub mod holds;
pub mod incidents;
pub mod job_file;
pub mod jobs;
mod links;
pub mod mail;
pub mod protection;
mod questions;
mod recovery;
pub mod replica;
mod result_json;
mod session;
pub mod store;
pub mod tenants;
pub mod upkeep;

use svc_shared::{Result, Svc};

use self::config::settings;
use self::result_json::{BareResult, WithHealth};
use self::session::Session;
use crate::args::Tenant;

async fn connect(tenant: Tenant) -> Result<Svc> {
    Svc::connect(settings(tenant)?).await
}
